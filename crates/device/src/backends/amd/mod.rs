//! AMD's GPUs: the kernel driver's topology, amd-smi, HIP and rocprofiler-sdk.

mod abi;
mod dies;
mod hip;
pub mod hsa;
mod management;
pub mod memory;
pub mod sdk;
mod search;
mod topology;
mod visibility;

use crate::model::backend::Backend;
use crate::model::counters::Component;
use crate::model::drivers::{ToolKind, ToolVariable, Toolkit};
use crate::model::inventory::Device;
use crate::model::problem::Problem;
use crate::model::self_test::Runtime;
use crate::model::telemetry::Sensor;
use crate::os::loaded;

pub use self::topology::NODE;

pub const VENDOR: &str = "amd";

pub(crate) struct Amd;

/// Whether this machine has an AMD GPU that compute programs can use. Loads nothing.
pub fn has_gpus() -> bool {
    topology::has_gpus()
}

/// Whether this process has loaded ROCm's runtime.
pub fn is_in_use() -> bool {
    ["libhsa-runtime64", "libamdhip64"].iter().any(|name| loaded::has_named(name))
}

impl Backend for Amd {
    fn vendor(&self) -> &'static str {
        VENDOR
    }

    fn has_gpus(&self) -> bool {
        has_gpus()
    }

    fn lists_gpus_in_files(&self) -> bool {
        true
    }

    fn visibility_variables(&self) -> &'static [&'static str] {
        &visibility::VARIABLES
    }

    fn devices(&self, may_start_driver: bool, problems: &mut Vec<Problem>) -> Vec<Device> {
        let mut devices = topology::devices(problems);
        devices.iter_mut().for_each(management::complete_from_files);
        dies::share_meters(&mut devices);
        if may_start_driver {
            devices.iter_mut().for_each(management::complete_from_library);
            hip::complete(&mut devices);
        }
        devices
    }

    fn number_visible(&self, devices: &mut [&mut Device]) {
        visibility::number(devices, |variable| std::env::var(variable).ok());
    }

    fn toolkit(&self) -> Option<&'static Toolkit> {
        Some(&Toolkit {
            tracer: "rocm",
            tracer_title: "rocprofiler-sdk",
            tracing_ns: None,
            listener: None,
            folder: "/opt/rocm",
            libraries: &["libamdhip", "librocprofiler"],
            functions: &["__device_stub__"],
            files: &["hip_runtime"],
            static_runtime: None,
            blocking_launches: "HIP_LAUNCH_BLOCKING=1",
            core_opener: None,
            memory_checker: None,
        })
    }

    fn tool_variables(&self) -> &'static [ToolVariable] {
        &[ToolVariable { name: sdk::TOOLS, kind: ToolKind::TracerList }]
    }

    fn has_unnamed_threads(&self) -> bool {
        is_in_use()
    }

    fn runtime(&self) -> Option<&'static dyn Runtime> {
        Some(&hip::Hip)
    }

    fn counters(&self) -> &'static dyn Component {
        &sdk::Rocm
    }

    /// The partitions of one GPU have one UUID, and one sensor.
    fn sensors(&self, devices: &[&Device], _: &mut Vec<Problem>) -> Vec<Box<dyn Sensor>> {
        let own = devices.iter().filter_map(|device| management::Gpu::open(device));
        let meters = devices.iter().filter_map(|device| device.meter.as_deref());
        let mut seen = std::collections::HashSet::new();
        own.chain(meters.map(management::Gpu::shared_meter))
            .filter(|sensor| seen.insert(sensor.name().to_owned()))
            .map(|sensor| Box::new(sensor) as _)
            .collect()
    }
}
