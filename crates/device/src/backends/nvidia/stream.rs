//! A program's streams, and the events and waits that time its work on them.

use std::ffi::c_int;

use super::abi;
use super::driver::Following;
use super::memory::{Context, Result, call, check};

/// A handle that the program has passed to the driver.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Stream(pub u64);

/// One of ours. It goes with its context.
#[derive(Clone, Copy)]
pub struct Event(usize);

impl Stream {
    /// The default stream that all threads share.
    pub const LEGACY: Self = Self(1);
    pub const PER_THREAD: Self = Self(2);

    /// Some variants of a function take stream 0 for the calling thread's own.
    #[inline]
    pub fn passed(handle: u64, is_per_thread: bool) -> Self {
        match handle {
            0 if is_per_thread => Self::PER_THREAD,
            0 => Self::LEGACY,
            _ => Self(handle),
        }
    }

    /// One that waits for no other, and lasts as long as the context.
    pub fn create(context: Context) -> Result<Self> {
        let mut stream = 0;
        // SAFETY: the call only writes the handle.
        let create = || unsafe { call!(cuStreamCreate(&mut stream, abi::STREAM_NON_BLOCKING)) };
        context.within(create)?;
        Ok(Self(stream as u64))
    }

    pub fn context(self) -> Result<Context> {
        let mut context = 0;
        // SAFETY: the call only writes the handle.
        unsafe { call!(cuStreamGetCtx(self.0, &mut context)) }.map(|()| Context(context))
    }
}

impl Following {
    /// No other stream of the process ever has it. Not to be asked during a capture.
    #[inline]
    pub fn id_of_stream(&self, stream: Stream) -> Result<u64> {
        let mut id = 0;
        // SAFETY: the call only writes the number.
        check(unsafe { (self.0.cuStreamGetId)(stream.0, &mut id) }).map(|()| id)
    }

    pub fn id_of_context(&self, context: Context) -> Result<u64> {
        let mut id = 0;
        // SAFETY: the call only writes the number.
        check(unsafe { (self.0.cuCtxGetId)(context.0, &mut id) }).map(|()| id)
    }

    pub fn has_primary_context(&self, device: c_int) -> bool {
        let mut is_active = 0;
        // SAFETY: the call only writes the two numbers.
        unsafe { (self.0.cuDevicePrimaryCtxGetState)(device, &mut 0, &mut is_active) };
        is_active != 0
    }

    /// Whether it and the legacy stream do not wait for each other.
    pub fn is_independent(&self, stream: Stream) -> bool {
        let mut flags = 0;
        // SAFETY: the call only writes the flags.
        unsafe { (self.0.cuStreamGetFlags)(stream.0, &mut flags) };
        flags & abi::STREAM_NON_BLOCKING != 0
    }

    /// Also true of the legacy stream while using it would spoil another's capture.
    pub fn is_capturing(&self, stream: Stream) -> bool {
        let mut state = 0;
        // SAFETY: the call only writes the state.
        unsafe { (self.0.cuStreamIsCapturing)(stream.0, &mut state) != 0 || state != 0 }
    }

    /// By default, some calls spoil a capture that any other thread is making.
    pub fn beside_captures<T>(&self, work: impl FnOnce() -> T) -> T {
        let mut mode = abi::STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: the call only swaps the thread's mode.
        let mut swap = || unsafe { (self.0.cuThreadExchangeStreamCaptureMode)(&mut mode) } == 0;
        let is_swapped = swap();
        let result = work();
        is_swapped.then(swap);
        result
    }

    pub fn create_event(&self, context: Context) -> Result<Event> {
        let mut event = 0;
        // SAFETY: the call only writes the handle.
        context.within(|| check(unsafe { (self.0.cuEventCreate)(&mut event, 0) }))?;
        Ok(Event(event))
    }

    /// # Safety
    /// The event's context still exists.
    pub unsafe fn record(&self, event: Event, stream: Stream) -> Result<()> {
        // SAFETY: the caller's promise.
        check(unsafe { (self.0.cuEventRecord)(event.0, stream.0) })
    }

    /// # Safety
    /// As for [`Self::record`].
    pub unsafe fn has_passed(&self, event: Event) -> Result<bool> {
        // SAFETY: the caller's promise.
        match unsafe { (self.0.cuEventQuery)(event.0) } {
            abi::ERROR_NOT_READY => Ok(false),
            status => check(status).map(|()| true),
        }
    }

    /// # Safety
    /// As for [`Self::record`].
    pub unsafe fn ns_between(&self, [first, second]: [Event; 2]) -> Result<f64> {
        let mut milliseconds = 0.0;
        // SAFETY: the caller's promise.
        check(unsafe { (self.0.cuEventElapsedTime)(&mut milliseconds, first.0, second.0) })?;
        Ok(f64::from(milliseconds) * 1e6)
    }

    /// Lets the GPU read the host's memory, and gives the address at which it does.
    ///
    /// # Safety
    /// The memory stays mapped for good.
    pub unsafe fn share(&self, context: Context, address: u64, bytes: u64) -> Result<u64> {
        let mut on_device = 0;
        // SAFETY: the caller's promise.
        context.within(|| unsafe {
            call!(cuMemHostRegister_v2(address, bytes, abi::MEMHOSTREGISTER_DEVICEMAP))?;
            check((self.0.cuMemHostGetDevicePointer_v2)(&mut on_device, address, 0))
        })?;
        Ok(on_device)
    }

    /// Holds back the stream's later work until a word has reached `value`, counting round.
    ///
    /// # Safety
    /// [`Self::share`] gave the address, and the word will get there.
    pub unsafe fn hold(&self, stream: Stream, word: u64, value: u32) -> Result<()> {
        // SAFETY: the caller's promise.
        check(unsafe {
            (self.0.cuStreamWaitValue32_v2)(stream.0, word, value, abi::STREAM_WAIT_VALUE_GEQ)
        })
    }
}
