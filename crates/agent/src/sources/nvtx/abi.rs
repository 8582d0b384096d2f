//! NVTX's injection interface, as in `nvtx3/nvToolsExt.h` and `nvtxDetail/nvtxTypes.h`.

use std::ffi::{c_int, c_uint, c_void};

pub const ETID_CALLBACKS: u32 = 1;
pub const CB_MODULE_CORE: u32 = 1;
pub const CB_MODULE_CORE2: u32 = 5;

pub const MESSAGE_TYPE_ASCII: i32 = 1;
pub const MESSAGE_TYPE_UNICODE: i32 = 2;
pub const MESSAGE_TYPE_REGISTERED: i32 = 3;

/// What a push and a pop return when no tool is attached.
pub const NO_PUSH_POP_TRACKING: c_int = -2;

/// For each callback id, where NVTX keeps the function that it calls.
pub type FunctionTable = *const *mut *const ();

#[repr(C)]
pub struct Callbacks {
    pub struct_size: usize,
    pub get_module_function_table:
        unsafe extern "C" fn(u32, *mut FunctionTable, *mut c_uint) -> c_int,
}

#[repr(C)]
pub struct EventAttributes {
    pub version: u16,
    pub size: u16,
    _category_colour_and_payload: [u32; 7],
    pub message_type: i32,
    pub message: *const c_void,
}
