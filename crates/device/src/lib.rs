//! One vendor-neutral layer for inventory, telemetry and counters, over a back end for each vendor.
//! Vendors' libraries are opened at run time, so that one build runs everywhere.

pub mod amd;
mod backend;
pub mod counters;
pub mod cpu;
pub mod exercise;
pub mod inventory;
pub mod loaded;
pub mod memory;
pub mod nvidia;
pub mod scan;
mod sysfs;
pub mod telemetry;

/// Declares a struct of a library's functions, each field named as its symbol, and how to fill it.
#[macro_export]
macro_rules! function_table {
    ($(#[$doc:meta])* $visibility:vis struct $table:ident {
        $($name:ident: fn($($argument:ty),* $(,)?) -> $result:ty,)*
    }) => {
        $(#[$doc])*
        #[allow(non_snake_case)]
        $visibility struct $table { $(pub $name: unsafe extern "C" fn($($argument),*) -> $result,)* }

        impl $table {
            /// Fails with the name of the first function that is missing.
            ///
            /// # Safety
            /// The library's functions have the declared signatures, and it stays loaded.
            pub unsafe fn find(library: &$crate::Library) -> Result<Self, &'static str> {
                Ok(Self { $($name: {
                    // SAFETY: the caller vouches for the signature.
                    *unsafe { library.get(stringify!($name).as_bytes()) }.map_err(|_| stringify!($name))?
                },)* })
            }
        }
    };
}

pub use backend::Problem;
pub use libloading::Library;

/// A vendor's string.
///
/// # Safety
/// `pointer` is null or a C string.
unsafe fn text(pointer: *const std::ffi::c_char) -> String {
    if pointer.is_null() {
        return String::new();
    }
    // SAFETY: the caller's promise.
    unsafe { std::ffi::CStr::from_ptr(pointer) }.to_string_lossy().into()
}
