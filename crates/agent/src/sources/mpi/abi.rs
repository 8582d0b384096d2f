//! What differs between MPI libraries, and the few questions that we ask of one. None is sent anywhere.
//!
//! A handle is an `int` in MPICH and a pointer in Open MPI. Either fits a register, so it is passed
//! on as a word, and never looked into.

use std::ffi::{CStr, c_int};
use std::path::Path;

use wakeline_device::loaded;

use super::binding;

/// As many as `MPI_Rget_accumulate` takes, which is the most.
pub type Arguments = [usize; 13];

pub type Function = unsafe extern "C-unwind" fn(
    usize,
    usize,
    usize,
    usize,
    usize,
    usize,
    usize,
    usize,
    usize,
    usize,
    usize,
    usize,
    usize,
) -> usize;

/// Larger than any library's `MPI_Status`.
pub type Status = [u64; 8];

type Query = unsafe extern "C" fn(usize, *mut c_int) -> c_int;

pub struct Library {
    pub world: usize,
    pub in_place: usize,
    pub status_ignore: usize,
    /// The bits of a word that a handle fills.
    handle_bits: usize,
    byte: usize,
    type_size: unsafe extern "C" fn(usize, *mut i64) -> c_int,
    get_elements: unsafe extern "C" fn(usize, usize, *mut i64) -> c_int,
    get_version: unsafe extern "C" fn(*mut u8, *mut c_int) -> c_int,
    rank: Query,
    size: Query,
    remote_size: Query,
    is_inter: Query,
}

impl Library {
    /// `None` for a library of neither family, whose calls are then only timed.
    pub fn identify(path: &Path) -> Option<Self> {
        let (world, byte, in_place, status_ignore, handle_bits) =
            if loaded::symbol_in(path, c"MPIR_Dup_fn").is_some() {
                (0x4400_0000, 0x4c00_010d, usize::MAX, 1, u32::MAX as usize)
            } else {
                loaded::symbol_in(path, c"ompi_mpi_comm_world")?;
                let handle = |name| binding::variable(path, name);
                (handle(c"ompi_mpi_comm_world")?, handle(c"ompi_mpi_byte")?, 1, 0, usize::MAX)
            };
        /// # Safety
        /// `F` is the function's signature.
        unsafe fn function<F>(path: &Path, name: &CStr) -> Option<F> {
            // SAFETY: the caller's promise.
            loaded::symbol_in(path, name)
                .map(|address| unsafe { std::mem::transmute_copy(&address) })
        }
        // SAFETY: the signatures are the standard's.
        unsafe {
            Some(Self {
                world,
                in_place,
                status_ignore,
                handle_bits,
                byte,
                type_size: function(path, c"PMPI_Type_size_x")?,
                get_elements: function(path, c"PMPI_Get_elements_x")?,
                get_version: function(path, c"PMPI_Get_library_version")?,
                rank: function(path, c"PMPI_Comm_rank")?,
                size: function(path, c"PMPI_Comm_size")?,
                remote_size: function(path, c"PMPI_Comm_remote_size")?,
                is_inter: function(path, c"PMPI_Comm_test_inter")?,
            })
        }
    }

    pub fn is_world(&self, communicator: usize) -> bool {
        communicator & self.handle_bits == self.world
    }

    /// The first line of what it says of itself, up to any comma.
    pub fn version(&self) -> String {
        const LONGEST: usize = 8192;
        let mut text = vec![0; LONGEST + 1];
        // SAFETY: that is the longest `MPI_MAX_LIBRARY_VERSION_STRING`.
        unsafe { (self.get_version)(text.as_mut_ptr(), &mut 0) };
        let first = text.split(|byte| b"\0\n,".contains(byte)).next().unwrap_or_default();
        String::from_utf8_lossy(first)
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ")
            .replace(" Version:", "")
    }

    /// # Safety
    /// The datatype is valid. An invalid handle, here and below, would end the job.
    #[inline]
    pub unsafe fn size_of(&self, datatype: usize) -> u64 {
        let mut size = 0;
        // SAFETY: the caller's promise.
        unsafe { (self.type_size)(datatype, &mut size) };
        size.max(0) as u64
    }

    /// Both families keep a message's size in bytes. A count of its own datatype may be no whole
    /// number, or too large for an `int`.
    ///
    /// # Safety
    /// The status is that of a message.
    pub unsafe fn bytes_in(&self, status: usize) -> u64 {
        let mut count = 0;
        // SAFETY: the caller's promise.
        unsafe { (self.get_elements)(status, self.byte, &mut count) };
        count.max(0) as u64
    }

    /// # Safety
    /// The communicator is valid.
    pub unsafe fn rank_and_size(&self, communicator: usize) -> [u32; 2] {
        // SAFETY: the caller's promise.
        [self.rank, self.size].map(|query| unsafe { ask(query, communicator) })
    }

    /// How many ranks a collective exchanges data with.
    ///
    /// # Safety
    /// The communicator is valid.
    pub unsafe fn peers(&self, communicator: usize) -> u32 {
        // SAFETY: the caller's promise.
        unsafe {
            ask(
                if ask(self.is_inter, communicator) != 0 { self.remote_size } else { self.size },
                communicator,
            )
        }
    }
}

/// # Safety
/// The communicator is valid.
unsafe fn ask(query: Query, communicator: usize) -> u32 {
    let mut answer = 0;
    // SAFETY: the caller's promise.
    unsafe { query(communicator, &mut answer) };
    answer.max(0) as u32
}
