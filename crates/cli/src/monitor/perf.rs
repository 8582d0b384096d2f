//! Having the kernel copy a thread's registers and stack at even steps of its processor time.
//!
//! The thread gets no signal, so none of its system calls is cut short.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering};

use perf_event_open_sys::bindings::{self, perf_event_attr, perf_event_mmap_page};
use rustix::mm::{self, MapFlags, ProtFlags};
use wakeline_format::crash::Registers;

/// A ring holds seven copies of a stack. It is locked memory, so it may have to be halved a few times.
const RING_BYTES: usize = 256 << 10;
pub const MOST_HALVINGS: u32 = 5;

/// In their order: `rbx` and the frame pointer, or that and the link register; the stack pointer; the instruction.
const REGISTERS: u64 = if cfg!(target_arch = "x86_64") { 0b111 << 6 | 0b10 } else { 0b1111 << 29 };

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// A sample that falls in the kernel is dropped.
    ProgramOnly,
    WithKernel,
}

#[derive(Clone, Copy)]
pub struct Request {
    pub access: Access,
    pub period_ns: u64,
    pub halvings: u32,
}

pub struct Ring {
    event: OwnedFd,
    page: NonNull<perf_event_mmap_page>,
    bytes: usize,
    pub halvings: u32,
}

// SAFETY: the mapping belongs to the ring alone.
unsafe impl Send for Ring {}

pub enum Record<'a> {
    Sample(Sample<'a>),
    /// The thread has mapped new code.
    Mapped,
    Lost,
}

pub struct Sample<'a> {
    pub time_ns: u64,
    /// The thread's processor time since the ring was opened.
    pub cpu_ns: u64,
    pub is_in_kernel: bool,
    pub registers: Registers,
    pub stack: &'a [u8],
}

/// The event that comes with the answer keeps later ones quick to open. The first takes 15 ms.
pub fn probe() -> io::Result<(Access, OwnedFd)> {
    let open = |access| Ok((access, open(0, Request { access, period_ns: 1 << 50, halvings: 0 })?));
    open(Access::WithKernel).or_else(|_: io::Error| open(Access::ProgramOnly))
}

fn open(thread: u32, request: Request) -> io::Result<OwnedFd> {
    let mut attributes = perf_event_attr {
        type_: bindings::PERF_TYPE_SOFTWARE,
        config: bindings::PERF_COUNT_SW_TASK_CLOCK.into(),
        sample_type: u64::from(
            bindings::PERF_SAMPLE_TIME
                | bindings::PERF_SAMPLE_READ
                | bindings::PERF_SAMPLE_REGS_USER
                | bindings::PERF_SAMPLE_STACK_USER,
        ),
        sample_regs_user: REGISTERS,
        sample_stack_user: (RING_BYTES / 8) as u32 >> request.halvings,
        clockid: libc::CLOCK_MONOTONIC,
        size: bindings::PERF_ATTR_SIZE_VER3,
        ..Default::default()
    };
    attributes.__bindgen_anon_1.sample_period = request.period_ns;
    attributes.__bindgen_anon_2.wakeup_events = 1;
    attributes.set_exclude_kernel((request.access == Access::ProgramOnly).into());
    attributes.set_exclude_hv(1);
    attributes.set_use_clockid(1);
    attributes.set_mmap(1);
    let flags = bindings::PERF_FLAG_FD_CLOEXEC.into();
    // SAFETY: the kernel only reads the attributes, and a descriptor that it gives is ours.
    unsafe {
        match perf_event_open_sys::perf_event_open(&mut attributes, thread as i32, -1, -1, flags) {
            descriptor @ 0.. => Ok(OwnedFd::from_raw_fd(descriptor)),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

pub enum Refusal {
    Event(io::Error),
    LockedMemory,
}

impl Ring {
    pub fn open(thread: u32, request: Request) -> Result<Self, Refusal> {
        let (event, page) = (open(thread, request).map_err(Refusal::Event)?, page_size());
        let (bytes, access) =
            (page.max(RING_BYTES >> request.halvings), ProtFlags::READ | ProtFlags::WRITE);
        // SAFETY: a new mapping disturbs nothing.
        let start = unsafe {
            mm::mmap(std::ptr::null_mut(), page + bytes, access, MapFlags::SHARED, &event, 0)
        };
        let page =
            start.ok().and_then(|it| NonNull::new(it.cast())).ok_or(Refusal::LockedMemory)?;
        Ok(Self { event, page, bytes, halvings: request.halvings })
    }

    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.event.as_fd()
    }

    /// The thread's processor time since the ring was opened.
    pub fn cpu_ns(&self) -> Option<u64> {
        let mut count = [0; 8];
        rustix::io::read(&self.event, &mut count).ok().map(|_| u64::from_ne_bytes(count))
    }

    pub fn drain(&mut self, mut take: impl FnMut(Record)) {
        // SAFETY: the two words are in the mapping, and the kernel uses them atomically too. It leaves
        // what is between them alone until the tail has moved.
        let (head, tail, data) = unsafe {
            let page = self.page.as_ptr();
            let word = |at: *mut u64| AtomicU64::from_ptr(at);
            let data = page.cast::<u8>().add(page_size());
            (word(&raw mut (*page).data_head), word(&raw mut (*page).data_tail), data)
        };
        // SAFETY: as above. The callers keep within the ring.
        let piece = |at: usize, length| unsafe { std::slice::from_raw_parts(data.add(at), length) };
        let (end, mut next) = (head.load(Ordering::Acquire), tail.load(Ordering::Relaxed));
        while next < end {
            let at = next as usize % self.bytes;
            let length = usize::from(u16::from_ne_bytes([piece(at, 8)[6], piece(at, 8)[7]])).max(8);
            let before_end = length.min(self.bytes - at);
            match length - before_end {
                0 => parse(piece(at, length)).map(&mut take),
                rest => parse(&[piece(at, before_end), piece(0, rest)].concat()).map(&mut take),
            };
            next += length as u64;
            tail.store(next, Ordering::Release);
        }
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // SAFETY: nothing refers to the mapping any more.
        let _ = unsafe { mm::munmap(self.page.as_ptr().cast(), page_size() + self.bytes) };
    }
}

fn page_size() -> usize {
    rustix::param::page_size()
}

fn parse(mut record: &[u8]) -> Option<Record<'_>> {
    fn word(bytes: &mut &[u8]) -> Option<u64> {
        Some(u64::from_ne_bytes(*bytes.split_off(..8)?.first_chunk()?))
    }
    let rest = &mut record;
    let header = word(rest)?;
    match header as u32 {
        bindings::PERF_RECORD_SAMPLE => {}
        bindings::PERF_RECORD_MMAP => return Some(Record::Mapped),
        bindings::PERF_RECORD_LOST | bindings::PERF_RECORD_THROTTLE => return Some(Record::Lost),
        _ => return None,
    }
    let mode = (header >> 32) as u32 & bindings::PERF_RECORD_MISC_CPUMODE_MASK;
    let (time_ns, cpu_ns) = (word(rest)?, word(rest)?);
    word(rest).filter(|abi| *abi == u64::from(bindings::PERF_SAMPLE_REGS_ABI_64))?;
    let (first, second) = (word(rest)?, word(rest)?);
    let [base, frame, link] =
        if cfg!(target_arch = "x86_64") { [first, second, 0] } else { [0, first, second] };
    let registers = Registers { base, frame, link, stack: word(rest)?, instruction: word(rest)? };
    let room = word(rest)? as usize;
    let stack = rest.split_off(..room)?;
    let stack = stack.get(..word(rest).unwrap_or(0) as usize)?;
    let is_in_kernel = mode == bindings::PERF_RECORD_MISC_KERNEL;
    Some(Record::Sample(Sample { time_ns, cpu_ns, is_in_kernel, registers, stack }))
}
