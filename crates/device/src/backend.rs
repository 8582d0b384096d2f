//! What every vendor's back end provides, and the list of them.

use crate::counters::Component;
use crate::exercise::Runtime;
use crate::inventory::Device;
use crate::telemetry::Sensor;
use crate::{amd, cpu, nvidia};

/// A new back end is a folder and a line here.
pub(crate) const BACKENDS: [&dyn Backend; 3] = [&cpu::Cpu, &nvidia::Nvidia, &amd::Amd];

pub(crate) trait Backend: Sync {
    /// As in [`Device::vendor`].
    fn vendor(&self) -> &'static str;

    /// Whether [`Backend::devices`] is worth its time. Loads nothing.
    fn has_gpus(&self) -> bool {
        false
    }

    /// The variables that hide GPUs from a process.
    fn visibility_variables(&self) -> &'static [&'static str] {
        &[]
    }

    /// Creates no context. With `may_start_driver` false, leaves out what only a started driver knows.
    fn devices(&self, _may_start_driver: bool, _problems: &mut Vec<Problem>) -> Vec<Device> {
        Vec::new()
    }

    /// Sets [`Device::ordinal`] of this vendor's devices, as this process's environment has it.
    fn number_visible(&self, _devices: &mut [&mut Device]) {}

    /// For the self-test.
    fn runtime(&self) -> Option<&'static dyn Runtime> {
        None
    }

    fn counters(&self) -> &'static dyn Component;

    /// Those of the host, and of these devices.
    fn sensors(&self, devices: &[&Device], problems: &mut Vec<Problem>) -> Vec<Box<dyn Sensor>>;
}

/// Something that cannot be measured here. The message names the cure.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Problem {
    pub code: String,
    pub message: String,
}

impl Problem {
    pub fn new(code: &str, message: String) -> Self {
        Self { code: code.into(), message }
    }
}
