//! A context's own environment variables.
//!
//! The process has one environment, and contexts start at once from several threads. So nothing is
//! set there. The copies get their own `getenv` and `environ` instead.

use std::ffi::{CStr, CString, c_char};
use std::os::unix::ffi::OsStringExt;
use std::sync::atomic::{AtomicPtr, Ordering::Release};
use std::{env, io, ptr};

pub struct Environment {
    /// Each is `NAME=value`.
    variables: Vec<CString>,
    environ: AtomicPtr<*const c_char>,
}

impl Environment {
    pub fn new(variables: Vec<CString>) -> &'static Self {
        Box::leak(Box::new(Self { variables, environ: AtomicPtr::default() }))
    }

    pub fn get(&self, name: &CStr) -> Option<&CStr> {
        self.own(name.to_bytes()).or_else(|| {
            // SAFETY: `getenv` gives null or a C string. It gets the very pointer that the library
            // passed, by which the agent tells an old Kokkos.
            unsafe { libc::getenv(name.as_ptr()).as_ref().map(|value| CStr::from_ptr(value)) }
        })
    }

    /// What a copy gets in place of libc's symbols. Without variables of its own, that is nothing.
    pub fn stand_ins(&'static self) -> io::Result<Vec<(CString, usize)>> {
        if self.variables.is_empty() {
            return Ok(Vec::new());
        }
        let (getenv, environ) = (self.bound_getenv()?, self.environ.as_ptr().addr());
        let functions = [c"getenv", c"secure_getenv", c"__secure_getenv"].map(|it| (it, getenv));
        let lists = [c"environ", c"_environ", c"__environ"].map(|it| (it, environ));
        Ok(functions.into_iter().chain(lists).map(|(name, to)| (name.into(), to)).collect())
    }

    /// Brings `environ`, which LLVM's OpenMP reads, up to date. The old list may be in use, and stays.
    pub fn refresh(&self) {
        if self.variables.is_empty() {
            return;
        }
        let inherited = env::vars_os()
            .map(|(name, value)| (name.into_vec(), value.into_vec()))
            .filter(|(name, _)| self.own(name).is_none())
            .filter_map(|(name, value)| CString::new([name, value].join(&b'=')).ok())
            .map(|entry| entry.into_raw().cast_const());
        let own = self.variables.iter().map(|entry| entry.as_ptr());
        let list: Vec<_> = own.chain(inherited).chain([ptr::null()]).collect();
        self.environ.store(list.leak().as_mut_ptr(), Release);
    }

    fn own(&self, name: &[u8]) -> Option<&CStr> {
        self.variables.iter().find_map(|entry| {
            let value = entry.as_bytes_with_nul().strip_prefix(name)?.strip_prefix(b"=")?;
            CStr::from_bytes_with_nul(value).ok()
        })
    }

    /// Makes a function of one argument that calls `getenv` below with this as the second. Telling
    /// the context by the caller's address would fail on a tail call.
    fn bound_getenv(&'static self) -> io::Result<usize> {
        // endbr64; mov rsi, [rip + 13]; jmp [rip + 15]
        #[cfg(target_arch = "x86_64")]
        const CODE: [u8; 24] = [
            0xf3, 0x0f, 0x1e, 0xfa, 0x48, 0x8b, 0x35, 13, 0, 0, 0, 0xff, 0x25, 15, 0, 0, 0, 0, 0,
            0, 0, 0, 0, 0,
        ];
        // ldr x1, +24; ldr x16, +28; br x16
        #[cfg(target_arch = "aarch64")]
        const CODE: [u8; 24] = [
            0xc1, 0, 0, 0x58, 0xf0, 0, 0, 0x58, 0, 0x02, 0x1f, 0xd6, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
            0, 0,
        ];
        #[repr(C)]
        struct Thunk([u8; 24], &'static Environment, Getenv);
        type Getenv = unsafe extern "C" fn(*const c_char, &Environment) -> *const c_char;

        let (size, flags) = (size_of::<Thunk>(), libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: the page is new and ours. Making it executable also syncs the instruction cache.
        unsafe {
            let page =
                libc::mmap(ptr::null_mut(), size, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0);
            if page == libc::MAP_FAILED {
                return Err(io::Error::last_os_error());
            }
            page.cast::<Thunk>().write(Thunk(CODE, self, getenv));
            match libc::mprotect(page, size, libc::PROT_READ | libc::PROT_EXEC) {
                0 => Ok(page.addr()),
                _ => Err(io::Error::last_os_error()),
            }
        }
    }
}

unsafe extern "C" fn getenv(name: *const c_char, environment: &Environment) -> *const c_char {
    // SAFETY: the library passes a C string.
    environment.get(unsafe { CStr::from_ptr(name) }).map_or(ptr::null(), CStr::as_ptr)
}
