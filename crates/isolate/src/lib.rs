//! Private copies of native libraries, on a stock loader.
//!
//! The loader tells libraries apart by name and file. So a library and its dependencies are copied
//! into memory files, rewritten to name each other, and loaded from there. `wakeline.Context` calls
//! the functions below through ctypes, one call at a time for each namespace.

mod binding;
mod elf;
mod environment;
mod error;
mod loader;
mod namespace;
mod rewrite;
mod search;
mod sharing;

use std::ffi::{CStr, CString, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use crate::namespace::Namespace;

/// A namespace is never freed, since its libraries stay loaded.
///
/// # Safety
/// `variables` is a null-terminated list of `NAME=value` strings.
#[unsafe(no_mangle)]
unsafe extern "C" fn wakeline_isolate_new(variables: *const *const c_char) -> *mut Namespace {
    // SAFETY: the caller's promise.
    let variables = unsafe { strings(variables) };
    Box::into_raw(Box::new(Namespace::new(variables)))
}

/// Loads a private copy, and says whether that worked. `answer` gets the name by which `dlopen`
/// finds the copy, or else the reason. The caller frees it.
///
/// # Safety
/// `path` is a C string, and `shared` a null-terminated list of them.
#[unsafe(no_mangle)]
unsafe extern "C" fn wakeline_isolate_load(
    namespace: &mut Namespace,
    path: *const c_char,
    shared: *const *const c_char,
    answer: &mut *mut c_char,
) -> bool {
    // SAFETY: the caller's promise.
    let (path, shared) = unsafe { (CStr::from_ptr(path), strings(shared)) };
    let path = Path::new(OsStr::from_bytes(path.to_bytes()));
    let shared = sharing::Sharing::new(&shared);
    let (worked, text) = match catch_unwind(AssertUnwindSafe(|| namespace.load(path, &shared))) {
        Ok(Ok(name)) => (true, name),
        Ok(Err(why)) => (false, why.to_string()),
        Err(_) => (false, "Wakeline has a bug; please report the message above".into()),
    };
    *answer = CString::new(text).unwrap_or_default().into_raw();
    worked
}

/// # Safety
/// `answer` came from `wakeline_isolate_load`.
#[unsafe(no_mangle)]
unsafe extern "C" fn wakeline_isolate_free(answer: *mut c_char) {
    // SAFETY: the caller's promise.
    drop(unsafe { CString::from_raw(answer) });
}

/// An address inside the private library of this number, in the order of loading, or 0 past the last.
#[unsafe(no_mangle)]
extern "C" fn wakeline_isolate_address(namespace: &Namespace, index: usize) -> usize {
    namespace.address(index).unwrap_or(0)
}

/// # Safety
/// `list` is a null-terminated list of C strings.
unsafe fn strings(list: *const *const c_char) -> Vec<CString> {
    // SAFETY: the caller's promise.
    unsafe {
        let entries = (0..).map(|index| *list.add(index)).take_while(|entry| !entry.is_null());
        entries.map(|entry| CStr::from_ptr(entry).into()).collect()
    }
}
