//! The structs of Kokkos's tools interface, as in `impl/Kokkos_Profiling_C_Interface.h`.

/// A memory space's name, passed by value.
#[repr(C)]
pub struct SpaceHandle {
    name: [u8; 64],
}

impl SpaceHandle {
    pub fn name(&self) -> &[u8] {
        &self.name[..memchr::memchr(0, &self.name).unwrap_or(self.name.len())]
    }
}

/// The start of the settings that Kokkos asks a tool for.
#[repr(C)]
pub struct ToolSettings {
    pub requires_global_fencing: bool,
}
