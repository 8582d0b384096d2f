//! Reading the program's arrays in ways that cannot fault, and at a crash cannot hang.

use std::ffi::c_void;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use wakeline_device::memory::{self, Context, Place};

use crate::lifecycle::signals::spawn_quiet;
use crate::process::lock;
use crate::thread;

/// How long one call to the GPU's driver may take at a crash.
const PATIENCE: Duration = Duration::from_secs(10);

/// The way to a GPU's memory.
pub enum Access {
    HostOnly,
    /// By calling the driver from this thread.
    Direct,
    /// At a crash this thread, or another, may have stopped inside the driver.
    Through(&'static Deputy),
}

impl Access {
    /// Fails with the reason, as the user is to read it.
    pub fn read(&self, place: Place, address: u64, into: &mut [u8]) -> Result<(), String> {
        let length = into.len();
        match place {
            Place::Host if peek(address, into) == length => Ok(()),
            Place::Host => Err("its memory cannot be read; was it freed?".into()),
            Place::Device(context) => self
                .on_device(move || {
                    let mut bytes = vec![0; length];
                    context.read(address, &mut bytes).map(|()| bytes)
                })
                .map(|bytes| into.copy_from_slice(&bytes)),
        }
    }

    pub fn synchronize(&self, context: Context) -> Result<(), String> {
        self.on_device(move || context.synchronize())
    }

    fn on_device<T: Send + 'static>(
        &self,
        call: impl FnOnce() -> memory::Result<T> + Send + 'static,
    ) -> Result<T, String> {
        let answer = match self {
            Self::HostOnly => None,
            Self::Direct => Some(call()),
            Self::Through(deputy) => deputy.ask(call),
        };
        let answer = answer
            .ok_or("the GPU did not answer in time; --snapshot copies arrays aside beforehand")?;
        answer.map_err(|why| {
            format!("the GPU answers only {why}; --snapshot copies arrays aside beforehand")
        })
    }
}

/// Reads as much as can be read from the start, and returns how much that is.
pub fn peek(address: u64, into: &mut [u8]) -> usize {
    // The kernel copies at most 2 GiB in one call.
    const PIECE: usize = 1 << 30;
    let mut read = 0;
    for piece in into.chunks_mut(PIECE) {
        let got = peek_piece(address.wrapping_add(read as u64), piece);
        read += got;
        if got < piece.len() {
            break;
        }
    }
    read
}

fn peek_piece(address: u64, into: &mut [u8]) -> usize {
    let ours = libc::iovec { iov_base: into.as_mut_ptr().cast(), iov_len: into.len() };
    let theirs = libc::iovec { iov_base: address as *mut c_void, iov_len: into.len() };
    // SAFETY: the kernel checks the source, and the destination is ours for its whole length.
    match unsafe { libc::process_vm_readv(libc::getpid(), &ours, 1, &theirs, 1, 0) } {
        read @ 0.. => read as usize,
        _ if std::io::Error::last_os_error().raw_os_error() == Some(libc::EFAULT) => 0,
        // Some containers forbid that call.
        _ => File::open("/proc/self/mem")
            .and_then(|memory| memory.read_at(into, address))
            .unwrap_or(0),
    }
}

/// A thread that calls the driver for one that cannot afford to get stuck in it.
#[derive(Default)]
pub struct Deputy {
    job: Mutex<Option<Box<dyn FnOnce() + Send>>>,
    posted: Condvar,
    is_stuck: AtomicBool,
}

impl Deputy {
    /// Well before any crash, since starting a thread calls the program's `malloc`.
    pub fn start() -> Option<&'static Self> {
        extern "C" fn serve(deputy: *mut c_void) -> *mut c_void {
            // SAFETY: `start` passes a leaked `Deputy`.
            let deputy = unsafe { &*deputy.cast::<Deputy>() };
            loop {
                let job = deputy
                    .posted
                    .wait_while(lock(&deputy.job), |job| job.is_none())
                    .unwrap_or_else(PoisonError::into_inner)
                    .take();
                thread::unrecorded(|| job.map(|job| job()));
            }
        }
        let deputy: &'static Self = Box::leak(Box::default());
        spawn_quiet(c"wakeline-dump", serve, std::ptr::from_ref(deputy).cast_mut().cast())
            .then_some(deputy)
    }

    fn ask<T: Send + 'static>(&self, call: impl FnOnce() -> T + Send + 'static) -> Option<T> {
        if self.is_stuck.load(Relaxed) {
            return None;
        }
        let answer = Arc::new((Mutex::new(None), Condvar::new()));
        let (place, arrived) = (&answer.0, &answer.1);
        let shared = answer.clone();
        *lock(&self.job) = Some(Box::new(move || {
            let result = call();
            *lock(&shared.0) = Some(result);
            shared.1.notify_one();
        }));
        self.posted.notify_one();
        let result = arrived
            .wait_timeout_while(lock(place), PATIENCE, |result| result.is_none())
            .ok()?
            .0
            .take();
        self.is_stuck.store(result.is_none(), Relaxed);
        result
    }
}
