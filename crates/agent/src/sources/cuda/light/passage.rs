//! What happens before and after each call that the hook passes on.

use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;

use wakeline_device::nvidia::abi::LaunchConfig;
use wakeline_device::nvidia::driver::{self, Following};
use wakeline_device::nvidia::memory::Context;
use wakeline_device::nvidia::stream::Stream;
use wakeline_device::nvidia::work::Launch;
use wakeline_format::clock::Ticks;
use wakeline_format::log::{SiteId, SiteKind};

use super::Listener;
use super::jobs::Timing;
use super::journal::{self, Entry};
use super::numbers::Numbers;
use super::timer::{Method, Running};
use crate::arrays::{self, bounds};
use crate::gpu::calls::{self, Wait};
use crate::gpu::estimate::log::{Job, Length};
use crate::gpu::estimate::timeline::{Finished, Queue};
use crate::os::guard::guarded;
use crate::os::lock::lock;
use crate::recorder::entry::enter;
use crate::recorder::thread::Thread;
use crate::sources::cuda::call_kinds::{Call, Closing, Kind};
use crate::sources::cuda::calls::{DriverCall, HAS_FAULTED, STATE, note_context, note_fault};
use crate::sources::cuda::capture::turn::Turn;
use crate::sources::cuda::capture::{Capture, resources};
use crate::sources::cuda::hook::Arguments;
use crate::sources::cuda::transfer::Signature;

/// The driver puts a copy from the host of up to this size into the queue itself, and returns.
const LARGEST_INLINE: u64 = 64 << 10;

pub struct Passage<'a> {
    listener: &'static Listener,
    call: DriverCall<'a>,
    has_begun: bool,
    kernel: Option<SiteId>,
    /// Set where the GPU may work, or finish work, during the call.
    began: Option<Ticks>,
    launched: Option<(Queue, Job)>,
    timer: Option<Running>,
    guess: Option<Length>,
    /// What has finished if the call succeeds.
    awaited: Option<Finished>,
    /// Under `--gpu-core`, how many launches came before the call.
    launches: u64,
    /// Under `--capture`.
    turn: Option<Turn>,
    capture: Option<Box<Capture>>,
}

impl<'a> Passage<'a> {
    #[inline(always)]
    pub fn new(listener: &'static Listener, call: &'a Call, arguments: &'a Arguments) -> Self {
        Self {
            listener,
            call: DriverCall {
                call,
                arguments: arguments.as_ptr(),
                is_packed: false,
                correlation: 0,
            },
            has_begun: false,
            kernel: None,
            began: None,
            launched: None,
            timer: None,
            guess: None,
            awaited: None,
            launches: 0,
            turn: None,
            capture: None,
        }
    }

    /// Under `--check-bounds`.
    #[inline(always)]
    pub fn guarding(&self) -> Option<&'static Following> {
        self.listener.checks_bounds.then_some(&self.listener.following)
    }

    #[inline(always)]
    pub fn begin(&mut self) {
        if self.listener.captures && self.call.call.kind.can_change_memory() {
            self.turn = Turn::shared();
        }
        let begun = enter(|thread| match self.call.call.kind {
            Kind::Kernel { has_config, .. } => self.begin_kernel(thread, has_config),
            _ => self.begin_other(thread),
        });
        self.has_begun = begun.is_some();
    }

    /// If the agent cannot be entered, the gate still opens: when the passage is dropped.
    #[inline(always)]
    pub fn end(&mut self, status: c_int) {
        if self.has_begun {
            enter(|thread| self.log_end(thread, status));
        }
        if self.listener.checks_bounds && (self.awaited.is_some() || status != 0) {
            guarded(|| bounds::gpu::look(self.listener.process));
        }
        if driver::is_fault(status) {
            guarded(|| note_fault(self.listener.process, status));
        }
    }

    #[inline(always)]
    fn begin_kernel(&mut self, thread: &mut Thread, has_config: bool) {
        let (listener, word) = (self.listener, |at| self.call.argument(at));
        let launch = match has_config {
            // SAFETY: the driver reads the same struct, and refuses a null pointer.
            true => unsafe { (word(0) as *const LaunchConfig).as_ref() }
                .map(|config| Launch::configured(word(1) as usize, config)),
            false => {
                let [grid, block] = [[1, 2, 3], [4, 5, 6]].map(|it| it.map(|at| word(at) as u32));
                Some((Launch { handle: word(0) as usize, grid, block }, word(8)))
            }
        };
        self.call.correlation = self.next_correlation(thread);
        let known = launch.and_then(|it| Some((it, listener.identify(thread, it.0.handle)?)));
        let Some(((launch, stream), kernel)) = known else {
            let site = thread.site_of_parts(SiteKind::DeviceKernel, &[b""]);
            return calls::begin_kernel(thread, site, self.call.correlation);
        };
        let stream = Stream::passed(stream, self.call.call.per_thread);
        let queue = self.queue(thread, stream);
        queue.into_iter().for_each(|it| note_context(thread, it.context));
        self.kernel = Some(kernel.1);
        self.call.before_launch(thread, self.kernel);
        calls::begin_kernel(thread, self.kernel, self.call.correlation);
        // Before any timer, whose gate would hold the GPU up.
        if listener.captures && arrays::capture::is_due(thread) {
            self.capture = Capture::begin(thread, &self.call, kernel, &mut self.turn);
        }
        if let Some(queue) = queue {
            if let Some(numbers) = &listener.numbers {
                self.launches = numbers.launch(thread, Some(kernel.1), queue);
            }
            self.began = listener.launches_block.then(|| thread.now());
            self.awaited = listener.launches_block.then_some(Finished::Queue(queue));
            self.launch(queue, stream, listener.kernel_job(thread, queue, kernel, launch));
        }
    }

    #[inline(never)]
    fn begin_other(&mut self, thread: &mut Thread) {
        let (listener, kind) = (self.listener, self.call.call.kind);
        self.call.correlation = match kind {
            Kind::Graph | Kind::Transfer(_) => self.next_correlation(thread),
            _ => 0,
        };
        if let Some(numbers) = &listener.numbers {
            self.launches = numbers.so_far();
            matches!(kind, Kind::Graph | Kind::BeginCapture).then(|| numbers.allow_for(u32::MAX));
        }
        let wait = self.call.begin(thread, listener);
        self.began = (!matches!(kind, Kind::SetEvent | Kind::FollowEvent)).then(|| thread.now());
        match (kind, wait) {
            (Kind::Graph, _) => {
                let stream = self.call.stream(Some(1));
                let queue = self.queue(thread, stream);
                listener
                    .numbers
                    .iter()
                    .zip(queue)
                    .for_each(|(it, queue)| _ = it.launch(thread, None, queue));
                if let Some(queue) = queue
                    && let Some(job) = listener.graph_job(thread, queue, self.call.argument(0))
                {
                    self.launch(queue, stream, job);
                }
            }
            (Kind::Transfer(it), _) => _ = self.begin_transfer(thread, &it, wait.is_some()),
            // Freeing nothing, or a pool's memory, waits for nothing.
            (Kind::Free { .. }, _) => {}
            (_, Some(Wait::Context(context))) => self.awaited = Some(Finished::Context(context)),
            (Kind::WaitForEvent | Kind::QueryEvent, _) => {
                self.awaited = Some(Finished::Event(self.call.argument(0)))
            }
            (Kind::WaitForStream | Kind::QueryStream, _) => {
                self.awaited = self.queue(thread, self.call.stream(Some(0))).map(Finished::Queue)
            }
            (Kind::DestroyGraph, _) => _ = lock(&listener.graphs).remove(&self.call.argument(0)),
            (Kind::Unload, _) => {
                listener.unloads.fetch_add(1, Relaxed);
                listener.captures.then(|| resources::unload(self.call.argument(0) as usize));
            }
            (Kind::Close(_), _) => {
                listener.unloads.fetch_add(1, Relaxed);
                lock(&listener.reader).read(listener, false);
                lock(&listener.timers).closing += 1;
            }
            _ => {}
        }
    }

    fn begin_transfer(
        &mut self,
        thread: &mut Thread,
        signature: &Signature,
        blocks: bool,
    ) -> Option<()> {
        /// A start, a middle and an end, where it is not aligned.
        const MOST_KERNELS: u32 = 3;
        let stream = self.call.stream(signature.stream_at);
        let queue = self.queue(thread, stream)?;
        let transfer = self.call.transfer(signature);
        let moved = transfer.and_then(|it| self.listener.moved(thread, it));
        self.listener.numbers.as_ref().inspect(|numbers| match &moved {
            Some(it) if it.reads_host || it.writes_host => {}
            Some(_) if !signature.is_batch() => numbers.allow_for(MOST_KERNELS),
            _ => numbers.allow_for(u32::MAX),
        });
        let (transfer, moved) = transfer.zip(moved)?;
        let is_async = signature.stream_at.is_some();
        let waits =
            moved.writes_host || moved.reads_host && !is_async && moved.bytes > LARGEST_INLINE;
        self.awaited = (blocks && waits).then_some(Finished::Queue(queue));
        let may_wait =
            !is_async && transfer.addresses().any(|it| self.listener.driver.is_synchronous(it));
        let method =
            if may_wait || self.listener.launches_block { Method::Blocking } else { Method::Held };
        self.launch(queue, stream, self.listener.transfer_job(thread, queue, &moved, method));
        Some(())
    }

    #[inline(always)]
    fn launch(&mut self, queue: Queue, stream: Stream, (job, timing): (Job, Timing)) {
        self.launched = Some((queue, job));
        match timing {
            Timing::None => {}
            Timing::Events(method) => self.start_timer(queue, stream, method),
            Timing::Guess(length) => self.guess = Some(length),
        }
    }

    #[cold]
    fn start_timer(&mut self, queue: Queue, stream: Stream, method: Method) {
        let Listener { timers, following, journal, .. } = self.listener;
        let calibrate = |sample| lock(journal).push(Entry::Spare(sample));
        self.timer = Running::begin((timers, following), (queue, stream), method, calibrate);
    }

    #[inline(always)]
    fn log_end(&mut self, thread: &mut Thread, status: c_int) {
        let (listener, correlation) = (self.listener, self.call.correlation);
        let sample =
            self.timer.take().and_then(|it| it.end((&listener.timers, &listener.following)));
        self.capture.take().into_iter().for_each(|mut it| it.end(thread, status));
        self.turn = None;
        let now = match self.call.has_span(thread) {
            true => {
                (status == 0).then(|| self.call.after_work(thread, self.kernel));
                calls::end(thread, correlation, status != 0)
            }
            false => self.conclude(thread, status),
        };
        // The driver may have passed it over, or have taken another thread's launch first.
        if let Some(numbers) = listener.numbers.as_ref().filter(|_| self.kernel.is_some())
            && (status != 0 || numbers.so_far() != self.launches)
        {
            numbers.allow_for(u32::MAX);
        }
        if status != 0 || self.launched.is_none() && self.awaited.is_none() {
            // Its events are still to be used again.
            return sample
                .into_iter()
                .for_each(|it| lock(&listener.journal).push(Entry::Spare(it)));
        }
        if let Some((finished, _)) = self.awaited.as_ref().zip(listener.numbers.as_ref()) {
            Numbers::drain(thread, finished, self.launches);
        }
        let (began, mut journal) = (self.began.unwrap_or(now), lock(&listener.journal));
        if let Some((queue, job)) = self.launched.take() {
            journal.push(Entry::Launch { queue, ready: began, correlation, job });
            journal.extend(sample.map(Entry::Sample).or(self.guess.map(Entry::Guess)));
        }
        journal.extend(self.awaited.map(|it| Entry::Finished(it, [began, now])));
        journal::warm(&journal);
    }

    /// Of a call that has no span. Gives the time.
    #[inline(never)]
    fn conclude(&self, thread: &mut Thread, status: c_int) -> Ticks {
        let (listener, call, time) = (self.listener, &self.call, thread.now());
        call.conclude(thread, listener, status);
        let mut queue_at = |at| self.queue(thread, call.stream(Some(at)));
        let entry = match call.call.kind {
            Kind::Close(closing) => return self.after_closing(closing, status, time),
            _ if status != 0 => None,
            Kind::SetEvent => {
                queue_at(1).map(|queue| Entry::SetEvent { event: call.argument(0), queue, time })
            }
            Kind::FollowEvent => {
                queue_at(0).map(|queue| Entry::FollowEvent { event: call.argument(1), queue, time })
            }
            Kind::Instantiate { is_update } => {
                let executable = if is_update { call.argument(0) } else { call.result(0) };
                listener.note_graph(thread, executable, call.argument(1));
                None
            }
            _ => None,
        };
        entry.into_iter().for_each(|it| lock(&listener.journal).push(it));
        time
    }

    /// Which of a device's contexts was its primary one can no longer be asked, so all count as gone.
    #[cold]
    fn after_closing(&self, closing: Closing, status: c_int, time: Ticks) -> Ticks {
        let (listener, device) = (self.listener, self.call.device());
        let is_kept = closing == Closing::Release && listener.following.has_primary_context(device);
        let mut timers = lock(&listener.timers);
        timers.closing -= 1;
        let is_gone = |context: Context, on: c_int| match closing {
            _ if status != 0 && !driver::is_fault(status) || is_kept => false,
            Closing::Destroy => context.0 as u64 == self.call.argument(0),
            Closing::Reset | Closing::Release => on == device,
        };
        let gone = timers.forget(|context, on| is_gone(context, on.into()));
        drop(timers);
        listener.checks_bounds.then(|| bounds::gpu::forget(listener.process, is_gone));
        let finished = |context| Entry::Finished(Finished::Context(context), [time; 2]);
        let has_ended = !HAS_FAULTED.load(Relaxed);
        lock(&listener.journal).extend(gone.into_iter().filter(|_| has_ended).map(finished));
        time
    }

    /// A thread takes many at once, which saves it a locked instruction at each launch.
    #[inline(always)]
    fn next_correlation(&self, thread: &mut Thread) -> u32 {
        const TAKEN: u32 = 256;
        let own = &mut thread.locals.get(STATE).light.correlations;
        own.next().unwrap_or_else(|| {
            let first = self.listener.correlations.fetch_add(TAKEN, Relaxed);
            *own = first.saturating_add(1)..first.saturating_add(TAKEN);
            first
        })
    }

    #[inline(always)]
    fn queue(&self, thread: &mut Thread, stream: Stream) -> Option<Queue> {
        self.listener.queue(&mut thread.locals.get(STATE).light.queues, stream)
    }
}
