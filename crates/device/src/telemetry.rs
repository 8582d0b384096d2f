//! Sensors: what a device says of its energy and its state, when asked from outside the program.

use serde::{Deserialize, Serialize};

use crate::backend::{BACKENDS, Problem};
use crate::inventory::Device;

pub trait Sensor: Send {
    /// A GPU's UUID, or a name such as `package-0`.
    fn name(&self) -> &str;

    fn kind(&self) -> Kind;

    /// Since the first call, with wraps of the counter undone.
    fn joules(&mut self, problems: &mut Vec<Problem>) -> Option<f64>;

    /// Whether the joules are added up from samples of power, for want of a counter.
    fn is_estimate(&self) -> bool {
        false
    }

    /// Costs more than the energy, and is asked for less often.
    fn state(&mut self) -> Option<State> {
        None
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Gpu,
    Package,
    Dram,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    pub power_w: Option<f64>,
    pub load_percent: Option<u32>,
    pub memory_bytes: Option<u64>,
    pub clock_mhz: Option<u32>,
    pub memory_clock_mhz: Option<u32>,
    pub temperature_c: Option<u32>,
    /// What holds the clock down: `power cap`, `heat`, `power brake` or `hardware slowdown`.
    pub throttled_by: Vec<String>,
}

/// The host's sensors, and those of the devices that are visible.
pub fn sensors(devices: &[Device], problems: &mut Vec<Problem>) -> Vec<Box<dyn Sensor>> {
    let of = |vendor| {
        devices
            .iter()
            .filter(|device| device.visible && device.vendor == vendor)
            .collect::<Vec<_>>()
    };
    BACKENDS.iter().flat_map(|backend| backend.sensors(&of(backend.vendor()), problems)).collect()
}
