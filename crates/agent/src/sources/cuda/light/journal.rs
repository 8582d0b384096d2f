//! What the program has asked of its GPUs, in order, and the thread that makes operations of that.

use std::sync::atomic::Ordering::Relaxed;

use wakeline_device::nvidia::attributes;
use wakeline_format::clock::Ticks;

use super::Listener;
use super::timer::{Reading, Sample};
use crate::gpu::estimate::log::{Job, Length, OperationLog, Work};
use crate::gpu::estimate::timeline::{Finished, Point, Queue, Timeline};
use crate::os::lock::lock;
use crate::recorder::devices;
use crate::recorder::process::Process;
use crate::sources::cuda::calls::HAS_FAULTED;

pub enum Entry {
    Launch {
        queue: Queue,
        ready: Ticks,
        correlation: u32,
        job: Job,
    },
    /// These two are of the launch just before.
    Sample(Sample),
    Guess(Length),
    /// Of no launch: an empty one, or one of a call that failed.
    Spare(Sample),
    SetEvent {
        event: u64,
        queue: Queue,
        time: Ticks,
    },
    FollowEvent {
        event: u64,
        queue: Queue,
        time: Ticks,
    },
    /// With the start and the end of the call that saw it.
    Finished(Finished, [Ticks; 2]),
}

/// Asks for the places of the next entries. The reader's core had them last, and a store that waits for
/// one would hold up the next lock, ours or the driver's.
#[inline(always)]
pub fn warm(_journal: &[Entry]) {
    #[cfg(target_arch = "x86_64")]
    for line in 2..5 {
        let place = _journal.as_ptr_range().end.cast::<u8>().wrapping_add(64 * line);
        // SAFETY: a prefetch never faults.
        unsafe { std::arch::asm!("prefetchw [{}]", in(reg) place, options(nostack, readonly)) };
    }
}

pub struct Reader {
    /// Empty, for the program's threads to fill next.
    spare: Vec<Entry>,
    timeline: Timeline<Work>,
    samples: Vec<(Option<Point>, Sample)>,
    log: OperationLog,
}

impl Reader {
    pub fn new(process: &'static Process) -> Self {
        let log = OperationLog::new(process);
        Self { spare: Vec::new(), timeline: Timeline::default(), samples: Vec::new(), log }
    }

    /// Logs all that is known to have finished. At the process's end, so has all that is not known to run.
    pub fn read(&mut self, listener: &Listener, is_last: bool) {
        // The journal comes first: the events of whatever a wait in it has covered are complete.
        let mut entries = std::mem::take(&mut self.spare);
        std::mem::swap(&mut entries, &mut lock(&listener.journal));
        let mut last = None;
        entries.drain(..).for_each(|entry| self.add(entry, &mut last));
        self.spare = entries;

        let ended = self.read_samples(listener);
        let now = self.log.on_timeline(listener.process.log.clock().now());
        ended.into_iter().for_each(|point| self.timeline.reach(point, now));
        if is_last && !HAS_FAULTED.load(Relaxed) {
            self.timeline.finish_all(now, |it| it.is_running);
        }
        let known = self.log.devices.len();
        self.log.write_finished(&mut self.timeline);
        (self.log.devices[known..].iter())
            .filter_map(|it| attributes::describe((*it).into()))
            .for_each(|it| devices::note_use(listener.process, it));
    }

    fn add(&mut self, entry: Entry, last: &mut Option<Point>) {
        let (timeline, at) = (&mut self.timeline, |time| self.log.on_timeline(time));
        match entry {
            Entry::Launch { queue, ready, correlation, job } => {
                let work = Work { job, correlation, is_running: false, length: None };
                *last = Some(timeline.run(queue, at(ready), work));
            }
            Entry::Sample(sample) => {
                if let Some(work) = last.and_then(|it| timeline.work_at(it)) {
                    work.is_running = true;
                }
                self.samples.push((*last, sample));
            }
            Entry::Guess(length) => {
                if let Some(work) = last.and_then(|it| timeline.work_at(it)) {
                    work.length = Some(length);
                }
            }
            Entry::Spare(sample) => self.samples.push((None, sample)),
            Entry::SetEvent { event, queue, time } => timeline.set_event(event, queue, at(time)),
            Entry::FollowEvent { event, queue, time } => {
                timeline.follow_event(queue, event, at(time))
            }
            Entry::Finished(finished, times) => timeline.finish(finished, times.map(at)),
        }
    }

    /// Gives the launches that have ended.
    fn read_samples(&mut self, listener: &Listener) -> Vec<Point> {
        let (following, mut ended) = (&listener.following, Vec::new());
        let mut is_pending = |(point, sample): &(Option<Point>, Sample)| {
            let reading = lock(&listener.timers).read(following, sample);
            if let (Reading::Read(length), Some(point)) = (&reading, *point)
                && let Some(work) = self.timeline.work_at(point)
            {
                (work.is_running, work.length) = (false, Some(*length));
                ended.push(point);
            }
            matches!(reading, Reading::NotYet)
        };
        if !self.samples.is_empty() {
            following.beside_captures(|| self.samples.retain(|it| is_pending(it)));
        }
        ended
    }
}
