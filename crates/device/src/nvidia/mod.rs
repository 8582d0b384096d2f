//! NVIDIA's driver and its tracing library, CUPTI.

mod abi;
pub mod cupti;
pub mod driver;
pub mod memory;
mod search;

/// CUDA loads the library that this names, as it starts.
pub const CUDA_INJECTION: &str = "CUDA_INJECTION64_PATH";
/// NVTX loads the library that this names, at its first call.
pub const NVTX_INJECTION: &str = "NVTX_INJECTION64_PATH";
