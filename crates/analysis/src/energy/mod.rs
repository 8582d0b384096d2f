//! The supervisor's samples, and each process's share of the energy in them.
//!
//! Between two samples a sensor's power is taken to be constant. At each moment it is split equally
//! among the recorded processes that are alive and use that sensor's device.

mod meter;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use wakeline_device::inventory::Device;
use wakeline_device::telemetry::{Kind, State};
use wakeline_format::folder::Recording;
use wakeline_format::telemetry::{self, Sample};

pub use self::meter::{Joules, Meter};
use crate::render::units::percent;
use crate::report::{Energy, GpuState, SensorEnergy, Usage, Warning};

#[derive(Default)]
pub struct Telemetry {
    sensors: BTreeMap<String, Sensor>,
    usage: BTreeMap<u32, (u64, Usage)>,
    pub warnings: Vec<Warning>,
}

struct Sensor {
    kind: Kind,
    /// Times and joules, both rising.
    readings: Vec<(u64, f64)>,
    /// The last reading, also if the counter had not moved.
    last_time: u64,
    is_estimate: bool,
    states: Vec<State>,
}

/// A process, as far as energy goes.
pub struct Consumer<'a> {
    /// On `CLOCK_MONOTONIC`.
    pub life: Range<u64>,
    pub devices: &'a [Device],
}

impl Consumer<'_> {
    /// Where use was not traced, every GPU that the process could see counts.
    fn uses(&self, name: &str, sensor: &Sensor) -> bool {
        let is_used = |device: &Device| {
            device.uuid.as_deref() == Some(name) && device.used.unwrap_or(device.visible)
        };
        sensor.kind != Kind::Gpu || self.devices.iter().any(is_used)
    }
}

impl Telemetry {
    pub fn read(recording: &Recording) -> Self {
        let mut all = Self::default();
        for sample in telemetry::read::<Kind, State>(recording) {
            let new = |kind| Sensor {
                kind,
                readings: Vec::new(),
                last_time: 0,
                is_estimate: false,
                states: Vec::new(),
            };
            match sample {
                Sample::Energy { t, sensor, kind, joules, is_estimate } => {
                    let sensor = all.sensors.entry(sensor).or_insert_with(|| new(kind));
                    // A counter that has not moved has not been updated: no device draws nothing.
                    if sensor
                        .readings
                        .last()
                        .is_none_or(|(time, before)| t > *time && joules > *before)
                    {
                        sensor.readings.push((t, joules));
                    }
                    (sensor.last_time, sensor.is_estimate) = (sensor.last_time.max(t), is_estimate);
                }
                Sample::State { sensor, state, .. } => {
                    all.sensors.entry(sensor).or_insert_with(|| new(Kind::Gpu)).states.push(state)
                }
                Sample::Process { t, pid, cpu_ns, peak_resident_bytes, .. } => {
                    _ = all
                        .usage
                        .insert(pid, (t, Usage { cpu_ns, sampled_at_ns: 0, peak_resident_bytes }));
                }
                Sample::Warning(warning) => all.warnings.push(warning),
            }
        }
        for sensor in all.sensors.values_mut() {
            match &mut sensor.readings[..] {
                [_, .., last] => last.0 = sensor.last_time,
                _ => sensor.readings.clear(),
            }
        }
        all
    }

    /// As of the last sample in the process's life.
    pub fn usage(&self, pid: u32, life: &Range<u64>) -> Option<Usage> {
        let (time, usage) = self.usage.get(&pid).filter(|(time, _)| *time > life.start)?;
        Some(Usage { sampled_at_ns: time - life.start, ..*usage })
    }

    /// The power that is charged to one of the consumers, over its life.
    pub fn meter(&self, own: &Consumer, consumers: &[Consumer]) -> Meter {
        let mut meter = Meter::default();
        for (name, sensor) in self
            .sensors
            .iter()
            .filter(|(name, sensor)| own.uses(name, sensor) && !sensor.readings.is_empty())
        {
            let sharers = consumers.iter().filter(|it| {
                it.uses(name, sensor)
                    && it.life.start < own.life.end
                    && own.life.start < it.life.end
            });
            let mut changes: Vec<_> =
                sharers.flat_map(|it| [(it.life.start, 1), (it.life.end, -1)]).collect();
            changes.sort_unstable();
            let (mut changes, mut alive) = (changes.into_iter().peekable(), 0i32);
            for (span, watts) in sensor
                .powers()
                .filter(|(span, _)| span.end > own.life.start && span.start < own.life.end)
            {
                let mut from = span.start;
                while from < span.end {
                    while let Some((_, change)) = changes.next_if(|(time, _)| *time <= from) {
                        alive += change;
                    }
                    let to = changes.peek().map_or(span.end, |(time, _)| span.end.min(*time));
                    let since_start = |time: u64| time.saturating_sub(own.life.start);
                    meter.add(
                        since_start(from)..since_start(to),
                        sensor.kind,
                        watts / f64::from(alive.max(1)),
                    );
                    from = to;
                }
            }
            meter.note_period(if sensor.is_estimate { u64::MAX } else { sensor.period() });
        }
        meter
    }

    /// The whole run's, on the devices that some process used. With no process recorded, on those
    /// that the launcher could see.
    pub fn of_run(&self, consumers: &[Consumer], warnings: &mut Vec<Warning>) -> Option<Energy> {
        let mut sensors = Vec::new();
        for (name, sensor) in self
            .sensors
            .iter()
            .filter(|(name, sensor)| consumers.iter().any(|it| it.uses(name, sensor)))
        {
            let measured = sensor
                .readings
                .first()
                .zip(sensor.readings.last())
                .map(|(first, last)| (last.1 - first.1, last.0 - first.0));
            let model = consumers
                .iter()
                .flat_map(|it| it.devices)
                .find(|it| it.uuid.as_ref() == Some(name))
                .and_then(|it| it.name.clone());
            let state = sensor.state();
            if let Some(state) = state.as_ref().filter(|state| state.throttled_samples > 0) {
                let message = format!(
                    "{} was throttled by {} in {} of its samples, so kernels ran slower than they can. See `nvidia-smi -q -d PERFORMANCE`.",
                    model.as_ref().unwrap_or(name),
                    state.throttled_by.iter().cloned().collect::<Vec<_>>().join(" and "),
                    percent(state.throttled_samples, state.samples),
                );
                warnings.push(Warning::new("gpu-throttled", message));
            }
            let (energy_j, mean_w) =
                measured.map(|(joules, ns)| (joules, joules * 1e9 / ns as f64)).unzip();
            sensors.push(SensorEnergy {
                name: name.clone(),
                kind: sensor.kind,
                model,
                energy_j,
                mean_w,
                is_estimate: sensor.is_estimate,
                state,
            });
        }
        let sum = |figure: fn(&SensorEnergy) -> Option<f64>| {
            sensors.iter().filter_map(figure).reduce(|a, b| a + b)
        };
        let (energy_j, mean_w) = (sum(|it| it.energy_j), sum(|it| it.mean_w));
        (!sensors.is_empty()).then_some(Energy { energy_j, mean_w, outside_j: None, sensors })
    }
}

impl Sensor {
    fn powers(&self) -> impl Iterator<Item = (Range<u64>, f64)> {
        self.readings.windows(2).map(|pair| {
            (pair[0].0..pair[1].0, (pair[1].1 - pair[0].1) * 1e9 / (pair[1].0 - pair[0].0) as f64)
        })
    }

    /// The usual time between two readings.
    fn period(&self) -> u64 {
        let mut gaps: Vec<_> = self.powers().map(|(span, _)| span.end - span.start).collect();
        let middle = gaps.len() / 2;
        *gaps.select_nth_unstable(middle).1
    }

    fn state(&self) -> Option<GpuState> {
        let values = |figure: fn(&State) -> Option<u32>| self.states.iter().filter_map(figure);
        let mean = |figure| {
            Some(values(figure).map(f64::from).sum::<f64>() / values(figure).count() as f64)
                .filter(|mean| mean.is_finite())
        };
        (!self.states.is_empty()).then(|| GpuState {
            samples: self.states.len() as u64,
            peak_w: self.states.iter().filter_map(|state| state.power_w).reduce(f64::max),
            mean_load_percent: mean(|state| state.load_percent),
            mean_clock_mhz: mean(|state| state.clock_mhz),
            peak_memory_bytes: self.states.iter().filter_map(|state| state.memory_bytes).max(),
            peak_temperature_c: values(|state| state.temperature_c).max(),
            throttled_samples: self
                .states
                .iter()
                .filter(|state| !state.throttled_by.is_empty())
                .count() as u64,
            throttled_by: self
                .states
                .iter()
                .flat_map(|state| state.throttled_by.clone())
                .collect::<BTreeSet<_>>(),
        })
    }
}
