//! `include/wakeline.h` for Rust: the same table of functions, found in the same way.

use std::ffi::{CStr, c_char};
use std::ops::{Deref, DerefMut};
use std::sync::LazyLock;

#[repr(C)]
struct Table {
    size: usize,
    push: unsafe extern "C" fn(*const c_char),
    pop: extern "C" fn(),
    kernel_begin: unsafe extern "C" fn(*const c_char),
    kernel_end: extern "C" fn(),
    mark: unsafe extern "C" fn(*const c_char),
    declare: unsafe extern "C" fn(*const c_char, *const c_char),
    alloc: unsafe extern "C" fn(*const c_char, *const c_char, *const f64, usize),
    free: extern "C" fn(*const f64),
}

static TABLE: LazyLock<Option<&Table>> = LazyLock::new(|| {
    // SAFETY: the symbol, if there is one, is the agent's table, which starts with its size.
    let table = unsafe {
        libc::dlsym(libc::RTLD_DEFAULT, c"wakeline_api".as_ptr()).cast::<Table>().as_ref()
    };
    table.filter(|table| table.size >= size_of::<Table>())
});

pub fn region<R>(name: &CStr, work: impl FnOnce() -> R) -> R {
    span(name, TABLE.map(|table| (table.push, table.pop)), work)
}

pub fn kernel<R>(name: &CStr, work: impl FnOnce() -> R) -> R {
    span(name, TABLE.map(|table| (table.kernel_begin, table.kernel_end)), work)
}

type Ends = (unsafe extern "C" fn(*const c_char), extern "C" fn());

fn span<R>(name: &CStr, ends: Option<Ends>, work: impl FnOnce() -> R) -> R {
    let Some((begin, end)) = ends else { return work() };
    // SAFETY: the name is a C string.
    unsafe { begin(name.as_ptr()) };
    let result = work();
    end();
    result
}

/// Zeroed doubles that the recording knows by name.
pub struct Array(Box<[f64]>);

impl Array {
    pub fn new(label: &CStr, shape: [usize; 2]) -> Self {
        let values: Box<[f64]> = vec![0.0; shape[0] * shape[1]].into();
        if let Some(table) = *TABLE {
            // SAFETY: both names are C strings.
            unsafe {
                (table.alloc)(
                    c"Host".as_ptr(),
                    label.as_ptr(),
                    values.as_ptr(),
                    size_of_val(&*values),
                )
            };
        }
        Self(values)
    }
}

impl Drop for Array {
    fn drop(&mut self) {
        if let Some(table) = *TABLE {
            (table.free)(self.0.as_ptr());
        }
    }
}

impl Deref for Array {
    type Target = [f64];

    fn deref(&self) -> &[f64] {
        &self.0
    }
}

impl DerefMut for Array {
    fn deref_mut(&mut self) -> &mut [f64] {
        &mut self.0
    }
}
