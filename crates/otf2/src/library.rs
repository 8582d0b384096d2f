//! Finding libotf2, and hearing of its errors.

use std::ffi::{CStr, OsStr, c_char};
use std::io;
use std::sync::atomic::{AtomicI32, Ordering};

use crate::abi::{Functions, Handle, SUCCESS, Status};

const VARIABLE: &str = "WAKELINE_LIBOTF2";
/// Debian has renamed it.
const NAMES: [&str; 4] =
    ["libotf2.so.10", "libopen-trace-format2.so.10", "libotf2.so", "libopen-trace-format2.so"];
/// Came with version 3, which changed some of the functions that we call.
const OF_VERSION_3: &[u8] = b"OTF2_EvtWriter_CommCreate";

/// The library returns success from some calls in which a write failed.
static FIRST_ERROR: AtomicI32 = AtomicI32::new(SUCCESS);

#[derive(Debug, thiserror::Error)]
#[error(
    "OTF2 is written by libotf2 3, which cannot be used: {0}. Install it (on Debian, \
     libopen-trace-format2-10), load its module, or set {VARIABLE} to its path"
)]
pub struct Missing(String);

pub struct Library {
    pub(crate) functions: Functions,
    _loaded: libloading::Library,
}

impl Library {
    pub fn find() -> Result<Self, Missing> {
        if let Some(chosen) = std::env::var_os(VARIABLE).filter(|it| !it.is_empty()) {
            return Self::open(&chosen);
        }
        let [usual, others @ ..] = NAMES.map(OsStr::new);
        Self::open(usual)
            .or_else(|why| others.into_iter().find_map(|it| Self::open(it).ok()).ok_or(why))
    }

    fn open(name: &OsStr) -> Result<Self, Missing> {
        // SAFETY: it is libotf2, or what the user gave as that, whose initialisers are harmless.
        let loaded =
            unsafe { libloading::Library::new(name) }.map_err(|why| Missing(why.to_string()))?;
        // SAFETY: the symbol is not used.
        unsafe { loaded.get::<Handle>(OF_VERSION_3) }
            .map_err(|_| Missing(format!("{} is not OTF2 3", name.display())))?;
        // SAFETY: it is version 3, and is kept beside its functions.
        let functions =
            unsafe { Functions::of(&loaded) }.map_err(|why| Missing(why.to_string()))?;
        // SAFETY: the callback has the declared type, and uses no data.
        unsafe { (functions.Error_RegisterCallback)(note_error, std::ptr::null_mut()) };
        Ok(Self { functions, _loaded: loaded })
    }

    #[inline]
    pub(crate) fn check(&self, status: Status) -> io::Result<()> {
        let status = match FIRST_ERROR.load(Ordering::Relaxed) {
            SUCCESS if status == SUCCESS => return Ok(()),
            SUCCESS => status,
            first => first,
        };
        // SAFETY: it gives a static string for any code.
        let text = unsafe { CStr::from_ptr((self.functions.Error_GetDescription)(status)) };
        Err(io::Error::other(text.to_string_lossy()))
    }

    pub(crate) fn made(&self, handle: Handle) -> io::Result<Handle> {
        self.check(SUCCESS)?;
        if handle.is_null() { Err(io::Error::other("libotf2 refused")) } else { Ok(handle) }
    }
}

/// Also keeps the library from printing. Its warnings have negative codes.
extern "C" fn note_error(
    _: Handle,
    _: *const c_char,
    _: u64,
    _: *const c_char,
    status: Status,
    _: *const c_char,
    _: Handle,
) -> Status {
    let _ = FIRST_ERROR.compare_exchange(
        SUCCESS,
        status.max(SUCCESS),
        Ordering::Relaxed,
        Ordering::Relaxed,
    );
    status
}
