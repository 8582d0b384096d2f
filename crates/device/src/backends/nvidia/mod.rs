//! NVIDIA's driver, its management library NVML, and its tracing library CUPTI.

pub mod abi;
pub mod attributes;
pub mod code;
pub(crate) mod core_dump;
pub mod cupti;
pub mod driver;
pub(crate) mod guards;
pub(crate) mod handles;
pub mod kernel;
mod management;
pub mod memory;
pub mod profiler;
#[cfg(feature = "code")]
pub(crate) mod replay;
pub(crate) mod scan;
mod search;
mod self_test;
pub mod stream;
mod visibility;
pub mod work;

use std::os::fd::BorrowedFd;
use std::path::Path;

use self::memory::SharedBuffer;
pub use self::scan::SCAN_KERNELS;
use crate::model::backend::Backend;
use crate::model::counters::Component;
use crate::model::drivers::{Import, StaticRuntime, ToolKind, ToolVariable, Toolkit};
use crate::model::inventory::Device;
use crate::model::problem::Problem;
use crate::model::self_test::Runtime;
use crate::model::telemetry::Sensor;
use crate::os::loaded::Object;
use crate::os::sysfs;

/// CUDA loads the library that this names, as it starts.
pub const CUDA_INJECTION: &str = "CUDA_INJECTION64_PATH";
/// NVTX loads the library that this names, at its first call.
pub const NVTX_INJECTION: &str = "NVTX_INJECTION64_PATH";

pub const VENDOR: &str = "nvidia";
/// The source that hooks the driver's own calls.
pub const LISTENER: &str = "cuda";

pub fn is_the_drivers(object: &Object) -> bool {
    ["libcuda.so", "libcudadebugger.so"].iter().any(|it| object.is_named(it))
}

pub(crate) struct Nvidia;

impl Backend for Nvidia {
    fn vendor(&self) -> &'static str {
        VENDOR
    }

    /// The second is how a GPU appears under WSL.
    fn has_gpus(&self) -> bool {
        sysfs::path("module/nvidia").exists()
            || ["/dev/nvidiactl", "/dev/dxg"].iter().any(|node| Path::new(node).exists())
    }

    fn visibility_variables(&self) -> &'static [&'static str] {
        &[visibility::VARIABLE]
    }

    fn devices(&self, may_start_driver: bool, problems: &mut Vec<Problem>) -> Vec<Device> {
        let mut devices = management::devices(problems);
        let known_to_cuda = if may_start_driver { attributes::devices() } else { Vec::new() };
        let sees_all = std::env::var_os(visibility::VARIABLE).is_none();
        // Among GPUs of one model, CUDA's order is that of their PCI addresses, as NVML's is.
        if known_to_cuda.is_empty() || !sees_all {
            devices.iter_mut().zip(0..).for_each(|(device, index)| device.index = Some(index));
        }
        for seen in known_to_cuda {
            let index = seen.ordinal.filter(|_| sees_all);
            match devices.iter_mut().find(|device| device.pci == seen.pci) {
                Some(device) => {
                    (device.compute_units, device.warp_size, device.l2_bytes) =
                        (seen.compute_units, seen.warp_size, seen.l2_bytes);
                    device.index = index.or(device.index);
                }
                None => devices.push(Device { index, ..seen }),
            }
        }
        devices
    }

    fn number_visible(&self, devices: &mut [&mut Device]) {
        visibility::number(devices, std::env::var(visibility::VARIABLE).ok().as_deref());
    }

    fn toolkit(&self) -> Option<&'static Toolkit> {
        Some(&Toolkit {
            tracer: "cupti",
            tracer_title: "CUPTI",
            tracing_ns: Some(1_500),
            listener: Some(LISTENER),
            folder: "/usr/local/cuda",
            libraries: &["libcuda", "libcupti", "libnvidia-"],
            functions: &["__device_stub__", "__wrapper__device_stub"],
            files: &["tmpxft_", "nvtx", "cuda_runtime"],
            static_runtime: Some(StaticRuntime {
                name: "libcudart_static.a",
                public: "cuda",
                hidden: "libcudart_static_",
            }),
            blocking_launches: "CUDA_LAUNCH_BLOCKING=1",
            core_opener: Some(["cuda-gdb", "target cudacore"]),
            memory_checker: Some("compute-sanitizer"),
        })
    }

    fn tool_variables(&self) -> &'static [ToolVariable] {
        &[
            ToolVariable { name: CUDA_INJECTION, kind: ToolKind::Tracer },
            ToolVariable { name: NVTX_INJECTION, kind: ToolKind::Annotations { api: "NVTX" } },
        ]
    }

    fn is_driver_thread(&self, name: &[u8]) -> bool {
        name.starts_with(b"cuda")
    }

    fn import_buffer(&self, uuid: [u8; 16], descriptor: BorrowedFd, bytes: u64) -> Option<Import> {
        Some(match SharedBuffer::import(uuid, descriptor, bytes) {
            Ok(buffer) => Ok(Box::new(buffer)),
            Err(why) => Err(why.to_string()),
        })
    }

    fn runtime(&self) -> Option<&'static dyn Runtime> {
        Some(&self_test::Cuda)
    }

    fn counters(&self) -> &'static dyn Component {
        &profiler::Cuda
    }

    fn sensors(&self, devices: &[&Device], _: &mut Vec<Problem>) -> Vec<Box<dyn Sensor>> {
        devices
            .iter()
            .filter_map(|device| Some(Box::new(management::Gpu::open(device)?) as _))
            .collect()
    }
}
