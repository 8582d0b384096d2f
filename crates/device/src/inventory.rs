//! What a machine has. A fact that cannot be had is `None`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::backend::{BACKENDS, Problem};
pub use crate::cpu::Host;

/// What `devices --json` prints.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Inventory {
    pub host: Host,
    pub devices: Vec<Device>,
    pub warnings: Vec<Problem>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Device {
    pub vendor: String,
    pub name: Option<String>,
    pub arch: Option<String>,
    pub uuid: Option<String>,
    pub pci: Option<String>,
    pub numa_node: Option<u32>,
    pub memory_bytes: Option<u64>,
    pub compute_units: Option<u32>,
    pub warp_size: Option<u32>,
    pub max_clock_mhz: Option<u32>,
    pub max_memory_clock_mhz: Option<u32>,
    pub l2_bytes: Option<u64>,
    pub power_limit_w: Option<f64>,
    pub ecc: Option<bool>,
    pub mig: Option<bool>,
    pub driver_version: Option<String>,
    /// The newest runtime that the driver supports.
    pub runtime_version: Option<String>,
    /// The runtime's number for it when no device is hidden. It need not be the vendor's tool's.
    pub index: Option<u32>,
    /// This process's number for it. `None` if it is hidden from the process.
    pub ordinal: Option<u32>,
    pub visible: bool,
    /// Whether the process ran anything on it. `None` where that was not traced.
    pub used: Option<bool>,
    /// Further figures, under the vendor's own names.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub details: BTreeMap<String, u64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub links: Vec<Links>,
}

/// A device's links of one kind.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Links {
    /// Such as `xgmi` or `pcie`.
    pub kind: String,
    /// The driver's measure of distance.
    pub weight: Option<u64>,
    pub bytes_per_s: Option<u64>,
    /// The `index` of each GPU at the other end, and each NUMA node.
    pub devices: Vec<u32>,
    pub numa_nodes: Vec<u32>,
}

impl Inventory {
    /// See [`has_gpus`] first: on a machine with one, this takes a good part of a second.
    pub fn take(may_start_driver: bool) -> Self {
        let mut warnings = Vec::new();
        let present = BACKENDS.iter().filter(|backend| backend.has_gpus());
        let mut devices: Vec<_> =
            present.flat_map(|backend| backend.devices(may_start_driver, &mut warnings)).collect();
        mark_visible(&mut devices);
        Self { host: Host::describe(), devices, warnings }
    }
}

pub fn has_gpus() -> bool {
    BACKENDS.iter().any(|backend| backend.has_gpus())
}

/// A process without these sees every device, and so can describe them all.
pub fn visibility_variables() -> impl Iterator<Item = &'static str> {
    BACKENDS.iter().flat_map(|backend| backend.visibility_variables()).copied()
}

/// By this process's environment. It reads only that, and opens no library.
pub fn mark_visible(devices: &mut [Device]) {
    for backend in BACKENDS {
        backend.number_visible(
            &mut devices
                .iter_mut()
                .filter(|device| device.vendor == backend.vendor())
                .collect::<Vec<_>>(),
        );
    }
    devices.iter_mut().for_each(|device| device.visible = device.ordinal.is_some());
}
