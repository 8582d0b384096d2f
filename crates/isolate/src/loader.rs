//! The system's dynamic loader.

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::{self, NonNull};

/// One reference to a loaded library.
pub struct Handle(NonNull<c_void>);

/// The public start of `struct link_map`.
#[repr(C)]
struct LinkMap {
    bias: usize,
    name: *const c_char,
    dynamic: usize,
}

impl Handle {
    pub fn open(name: &CStr, flags: c_int) -> Result<Self, String> {
        // SAFETY: running the library's constructors is what the user asked for. After a failure
        // `dlerror` gives a C string or null.
        unsafe {
            NonNull::new(libc::dlopen(name.as_ptr(), flags)).map(Self).ok_or_else(|| {
                let why = NonNull::new(libc::dlerror());
                why.map(|why| CStr::from_ptr(why.as_ptr()).to_string_lossy().into())
                    .unwrap_or_default()
            })
        }
    }

    pub fn if_loaded(name: &CStr) -> Option<Self> {
        Self::open(name, libc::RTLD_LAZY | libc::RTLD_NOLOAD).ok()
    }

    /// The program, what was preloaded, and all that was loaded with `RTLD_GLOBAL`.
    pub fn global() -> Self {
        // SAFETY: this loads nothing.
        let handle = unsafe { libc::dlopen(ptr::null(), libc::RTLD_LAZY) };
        Self(NonNull::new(handle).expect("the program is loaded"))
    }

    pub fn find(&self, symbol: &CStr) -> Option<usize> {
        // SAFETY: the handle is open.
        let address = unsafe { libc::dlsym(self.0.as_ptr(), symbol.as_ptr()) };
        (!address.is_null()).then_some(address.addr())
    }

    /// What is added to the addresses in the file.
    pub fn bias(&self) -> usize {
        self.link_map().bias
    }

    pub fn an_address_inside(&self) -> usize {
        self.link_map().dynamic
    }

    pub fn path(&self) -> PathBuf {
        // SAFETY: the loader keeps the name while the library is loaded.
        path_of(unsafe { CStr::from_ptr(self.link_map().name) }).into()
    }

    fn link_map(&self) -> &LinkMap {
        let mut map: *const LinkMap = ptr::null();
        // SAFETY: this request cannot fail for an open handle, and the map lasts as long as that.
        unsafe {
            libc::dlinfo(self.0.as_ptr(), libc::RTLD_DI_LINKMAP, (&raw mut map).cast());
            &*map
        }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: the handle is open, and is not used again.
        unsafe { libc::dlclose(self.0.as_ptr()) };
    }
}

/// The file of the loaded object that holds this address.
pub fn provider(address: usize) -> Option<PathBuf> {
    // SAFETY: `dladdr` takes any address, and on success gives a C string.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        let is_known = libc::dladdr(address as *const c_void, &mut info) != 0;
        is_known.then(|| path_of(CStr::from_ptr(info.dli_fname)).into())
    }
}

/// An empty file in memory, and the name by which to load it. It must stay open: the loader goes by
/// the name, and would answer the next file of that number with this one.
pub fn memory_file(original: &Path) -> io::Result<(File, CString)> {
    let label = original.file_name().unwrap_or_default().as_bytes();
    let label = CString::new(&label[..label.len().min(200)])?;
    // SAFETY: the label is a C string. Before 2.27, glibc has no wrapper for this call.
    let number =
        unsafe { libc::syscall(libc::SYS_memfd_create, label.as_ptr(), libc::MFD_CLOEXEC) };
    if number < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor is new.
    let file = unsafe { File::from_raw_fd(number as c_int) };
    // Somebody else may have loaded a file of this number and closed it. Spell ours differently.
    let mut folder = String::from("/proc/self/fd/");
    loop {
        let name = CString::new(format!("{folder}{}", file.as_raw_fd()))?;
        if Handle::if_loaded(&name).is_none() {
            return Ok((file, name));
        }
        folder += "./";
    }
}

pub fn path_of(name: &CStr) -> &Path {
    Path::new(OsStr::from_bytes(name.to_bytes()))
}

pub fn name_of(path: &Path) -> CString {
    CString::new(path.as_os_str().as_bytes()).unwrap_or_default()
}
