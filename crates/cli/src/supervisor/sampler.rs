//! Sampling energy, the GPUs' state and the processes' use of the machine, beside the program.
//!
//! One read of a GPU's energy takes milliseconds, which is why the program's threads never do it.

use std::collections::{BTreeSet, HashMap};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use wakeline_device::Problem;
use wakeline_device::inventory::Device;
use wakeline_device::telemetry::{self, Kind, Sensor, State};
use wakeline_format::clock::monotonic_ns;
use wakeline_format::folder::Recording;
use wakeline_format::identity::Identity;
use wakeline_format::metadata::Warning;
use wakeline_format::telemetry::{Sample, Writer};

/// Twice the period of NVIDIA's counter, so that each sample finds it moved.
const PERIOD: Duration = Duration::from_millis(200);
/// State, processes and GPUs that are not in use are looked at once in this many periods.
const SLOW_EVERY: u64 = 5;

pub struct Sampler {
    sensors: Vec<Box<dyn Sensor>>,
    /// Taken and not yet written.
    samples: Vec<Sample<Kind, State>>,
    warned: BTreeSet<String>,
    /// The recorded processes, by folder. `None` once one has ended.
    processes: HashMap<String, Option<Identity>>,
    gpus_in_use: BTreeSet<String>,
}

pub struct Running {
    stop: Sender<()>,
    thread: JoinHandle<()>,
}

impl Sampler {
    /// Takes the first sample, so it is called just before the program starts.
    pub fn new(devices: &[Device]) -> Self {
        let mut problems = Vec::new();
        let sensors = telemetry::sensors(devices, &mut problems);
        let mut sampler = Self {
            sensors,
            samples: Vec::new(),
            warned: BTreeSet::new(),
            processes: HashMap::new(),
            gpus_in_use: BTreeSet::new(),
        };
        sampler.warn(problems);
        sampler.read_energy(true);
        sampler
    }

    /// The caller has all signals blocked, and the thread inherits that.
    pub fn start(mut self, recording: Recording) -> Option<Running> {
        let (stop, stopped) = mpsc::channel();
        let work = move || {
            let mut writer = None;
            let mut write = |samples: Vec<_>| {
                // With no room for them, samples are dropped, and the energy covers less of the run.
                if !samples.is_empty()
                    && let Ok(writer) = writer.get_or_insert_with(|| Writer::create(&recording))
                {
                    let _ = writer.append(&samples);
                }
            };
            for round in 0.. {
                write(std::mem::take(&mut self.samples));
                if stopped.recv_timeout(PERIOD) != Err(RecvTimeoutError::Timeout) {
                    break;
                }
                // A short run should not have to wait a second for its first look.
                let is_slow_round = round < SLOW_EVERY || round % SLOW_EVERY == 0;
                if is_slow_round {
                    self.read_processes(&recording);
                    self.read_states();
                }
                self.read_energy(is_slow_round);
            }
            self.read_energy(true);
            write(self.samples);
        };
        Some(Running { stop, thread: thread::Builder::new().spawn(work).ok()? })
    }

    fn read_energy(&mut self, of_all: bool) {
        let mut problems = Vec::new();
        for sensor in self
            .sensors
            .iter_mut()
            .filter(|it| of_all || it.kind() != Kind::Gpu || self.gpus_in_use.contains(it.name()))
        {
            if let Some(joules) = sensor.joules(&mut problems) {
                self.samples.push(Sample::Energy {
                    t: monotonic_ns(),
                    sensor: sensor.name().into(),
                    kind: sensor.kind(),
                    joules,
                    is_estimate: sensor.is_estimate(),
                });
            }
        }
        self.warn(problems);
    }

    fn read_states(&mut self) {
        for sensor in self
            .sensors
            .iter_mut()
            .filter(|it| self.processes.is_empty() || self.gpus_in_use.contains(it.name()))
        {
            self.samples.extend(sensor.state().map(|state| Sample::State {
                t: monotonic_ns(),
                sensor: sensor.name().into(),
                state,
            }));
        }
    }

    fn read_processes(&mut self, recording: &Recording) {
        let names = wakeline_format::folder::names_in(recording.root()).unwrap_or_default();
        for name in names.iter().filter_map(|name| name.to_str()) {
            if self.processes.get(name).is_some_and(Option::is_none) {
                continue;
            }
            let Some(metadata) = recording.process(name).and_then(|folder| folder.metadata().ok())
            else {
                continue;
            };
            let devices = metadata.devices.read::<Device>().into_iter();
            self.gpus_in_use.extend(
                devices.filter(|it| it.used.unwrap_or(it.visible)).filter_map(|it| it.uuid),
            );
            let identity = Some(metadata.identity).filter(Identity::is_running);
            self.samples.extend(identity.as_ref().and_then(|it| usage(it.pid)));
            self.processes.insert(name.into(), identity);
        }
    }

    fn warn(&mut self, problems: Vec<Problem>) {
        let new = problems.into_iter().filter(|problem| self.warned.insert(problem.code.clone()));
        self.samples.extend(
            new.map(|Problem { code, message }| Sample::Warning(Warning { code, message })),
        );
    }
}

impl Running {
    /// Takes the last sample.
    pub fn finish(self) {
        drop(self.stop);
        let _ = self.thread.join();
    }
}

fn usage(pid: u32) -> Option<Sample<Kind, State>> {
    let status =
        String::from_utf8_lossy(&std::fs::read(format!("/proc/{pid}/status")).ok()?).into_owned();
    let kib = |name| {
        status.lines().find_map(|line| {
            line.strip_prefix(name)?.split_whitespace().next()?.parse::<u64>().ok()
        })
    };
    let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: the calls only write the two locals.
    let is_read = unsafe {
        libc::clock_getcpuclockid(pid as libc::pid_t, &mut clock) == 0
            && libc::clock_gettime(clock, &mut time) == 0
    };
    let cpu_ns = is_read.then_some(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)?;
    Some(Sample::Process {
        t: monotonic_ns(),
        pid,
        cpu_ns,
        resident_bytes: kib("VmRSS:")? << 10,
        peak_resident_bytes: kib("VmHWM:")? << 10,
    })
}
