//! A made-up `/sys`: AMD's topology and sensors, powercap zones and processors.

#![no_main]

use std::fmt::Write;

use wakeline_device::inventory::Inventory;
use wakeline_device::telemetry;
use wakeline_fuzz::dice::Dice;
use wakeline_fuzz::faults;
use wakeline_fuzz::stage::{self, Entry, Files};

/// `#` stands for a number.
const FOLDERS: [(&str, &str); 11] = [
    ("class/kfd/kfd/topology/nodes/#", "properties name"),
    ("class/kfd/kfd/topology/nodes/#", "properties"),
    ("class/kfd/kfd/topology/nodes/#", "mem_banks/#/properties caches/#/properties"),
    ("class/kfd/kfd/topology/nodes/#", "io_links/#/properties p2p_links/#/properties"),
    ("class/drm/renderD0/device", "product_name numa_node gpu_busy_percent mem_info_vram_used"),
    ("class/drm/renderD0/device/hwmon/hwmon0", "power1_input power1_cap energy1_input"),
    ("bus/pci/devices/0000:00:00.0/hwmon/hwmon0", "power1_average freq1_input temp1_input"),
    ("class/powercap/intel-rapl:#", "name energy_uj max_energy_range_uj"),
    ("class/powercap/intel-rapl:#:#", "name energy_uj max_energy_range_uj"),
    ("devices/system/cpu/cpu#/topology", "physical_package_id core_id"),
    ("devices/system/node/node#", "cpulist"),
];
const KEYS: &str = "simd_count cpu_cores_count simd_per_cu max_waves_per_simd array_count unique_id \
    simd_arrays_per_engine drm_render_minor gfx_target_version location_id domain local_mem_size \
    wave_front_size max_engine_clk_fcompute heap_type size_in_bytes width mem_clk_max level size \
    node_to type weight max_bandwidth";

libfuzzer_sys::fuzz_target!(
    // SAFETY: nothing else reads the environment before the first input.
    init: unsafe { std::env::set_var("WAKELINE_SYSFS", stage::vacant("sys")) },
    |input: &[u8]| faults::attempt(input, || run(Dice(input)))
);

/// The files go on changing between samples.
fn run(mut dice: Dice) {
    let mut files = Files::new();
    let mut write = |most: usize, dice: &mut Dice| {
        files.extend((0..dice.below(most)).map(|_| file(dice)));
        stage::set("sys", &files);
    };
    write(16, &mut dice);
    let (inventory, mut problems) = (Inventory::take(false), Vec::new());
    serde_json::to_vec(&inventory).unwrap();
    let mut sensors = telemetry::sensors(&inventory.devices, &mut problems);
    let mut so_far = vec![0.0; sensors.len()];
    for _ in 0..if sensors.is_empty() { 0 } else { 3 } {
        for (sensor, before) in sensors.iter_mut().zip(&mut so_far) {
            let joules = sensor.joules(&mut problems).unwrap_or(*before);
            assert!(joules.is_finite() && joules >= *before, "energy went back");
            *before = joules;
            sensor.state();
        }
        write(3, &mut dice);
    }
}

fn file(dice: &mut Dice) -> (std::path::PathBuf, Entry) {
    let one_of =
        |words: &'static str, dice: &mut Dice| *dice.pick(&Vec::from_iter(words.split(' ')));
    let (folder, names) = *dice.pick(&FOLDERS);
    let mut path = format!("{folder}/{}", one_of(names, dice));
    while path.contains('#') {
        path = path.replacen('#', ["0", "1", "2", "01", "4294967295", "x"][dice.below(6)], 1);
    }
    let mut text = String::new();
    match dice.below(8) {
        7 => return (path.into(), Entry::Plain(dice.text())),
        _ if path.ends_with("properties") => (0..dice.below(12))
            .try_for_each(|_| writeln!(text, "{} {}", one_of(KEYS, dice), dice.number())),
        _ if path.ends_with("name") => writeln!(text, "{}", one_of("package-0 dram core", dice)),
        6 => writeln!(text, "-{}", dice.number()),
        _ => writeln!(text, "{}", dice.number()),
    }
    .unwrap();
    (path.into(), Entry::Plain(text.into()))
}
