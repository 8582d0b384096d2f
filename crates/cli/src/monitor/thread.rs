//! Sampling one thread, so that the samples' weights add up to its wall time.
//!
//! A thread that is blocked when we look gets the time since the last look. Time on the processor
//! comes from perf's samples, which also take on the time spent waiting for a core. Without privilege
//! those that fall in the kernel are dropped, and the gap that they leave is then the kernel's.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use wakeline_format::crash::Registers;
use wakeline_format::samples::{Frame, Sample, StackId, State};

use super::method::{Method, Sampling};
use super::perf::{Record, Ring};
use super::stack_reader::StackReader;
use super::{proc, ptrace};

/// Waking up is most of what sampling costs us. So a thread that has been running, or blocked in one
/// place, for this many looks is looked at only once in [`STEADY_PERIODS`].
const STEADY_LOOKS: u32 = 40;
/// Its ring has room for the samples of that time.
pub const STEADY_PERIODS: u64 = 4;
/// A thread that has not run for this many looks gives up its ring, and is looked at still less.
const IDLE_LOOKS: u32 = 50;
const IDLE_PERIODS: u64 = 16;
const LONGEST_REST_NS: u64 = 200_000_000;
/// A thread that takes less processor time than this share of a look's is not worth a ring.
const BUSY_SHARE: u64 = 50;

pub struct Thread {
    id: u32,
    /// Its time on the processor and in the queue for one.
    times: Option<File>,
    /// Where it is blocked.
    system_call: io::Result<File>,
    name: String,
    looks: u32,
    idle_looks: u32,
    steady_looks: u32,
    looked_at: u64,
    cpu_ns: u64,
    queued_ns: u64,
    /// Time in the queue that no sample has taken on yet.
    owed_ns: u64,
    blocked_in: Option<StackId>,
    sampler: Option<Sampler>,
}

struct Sampler {
    ring: Ring,
    wakes: bool,
    covered: Covered,
}

/// The time and the ring's processor time up to which there are samples, and the last one's stack.
struct Covered {
    time_ns: u64,
    cpu_ns: u64,
    stack: Option<StackId>,
    has_lost: bool,
}

/// Samples that perf dropped, with their share of the time in the queue for a core.
struct Gap {
    dropped: u64,
    period: u64,
    queued: u64,
    until: u64,
}

/// The thread's process.
pub struct Owner<'a> {
    pub pid: u32,
    pub is_our_child: bool,
    pub start_ns: u64,
    pub stacks: &'a mut StackReader,
}

impl Owner<'_> {
    fn add(&mut self, thread: u32, time_ns: u64, weight_ns: u64, state: State, stack: StackId) {
        let time_us = time_ns.saturating_sub(self.start_ns) / 1000;
        if let weight_us @ 1.. = u32::try_from(weight_ns / 1000).unwrap_or(u32::MAX) {
            self.stacks.table.fresh.samples.push(Sample {
                thread,
                time_us,
                weight_us,
                state,
                stack,
            });
        }
    }
}

impl Thread {
    pub fn new(pid: u32, id: u32, since: u64) -> Self {
        let open = |name| File::open(format!("/proc/{pid}/task/{id}/{name}"));
        let (times, system_call) = (open("schedstat").ok(), open("syscall"));
        let (cpu_ns, queued_ns) = (u64::MAX, u64::MAX);
        Self {
            id,
            times,
            system_call,
            name: String::new(),
            looks: 0,
            idle_looks: 0,
            steady_looks: 0,
            looked_at: since,
            cpu_ns,
            queued_ns,
            owed_ns: 0,
            blocked_in: None,
            sampler: None,
        }
    }

    pub fn is_steady(&self) -> bool {
        self.steady_looks >= STEADY_LOOKS
    }

    pub fn look(&mut self, owner: &mut Owner, sampling: &mut Sampling, now: u64) {
        self.drain(owner, sampling);
        let (elapsed, was_steady) = (now.saturating_sub(self.looked_at), self.is_steady());
        let is_idle = self.idle_looks > IDLE_LOOKS && self.id != owner.pid;
        let periods = if is_idle { IDLE_PERIODS } else { STEADY_PERIODS };
        if was_steady && elapsed < (periods * sampling.period_ns).min(LONGEST_REST_NS) * 2 / 3 {
            return;
        }
        let (before, owed_before) = (self.blocked_in, self.owed_ns);
        self.looked_at = now;
        let ran = self.read_times(elapsed);
        let off_cpu = elapsed.saturating_sub(ran.unwrap_or(0) + (self.owed_ns - owed_before));
        self.idle_looks = if ran == Some(0) { self.idle_looks.saturating_add(1) } else { 0 };
        self.read_name(owner);
        if ran != Some(0) || self.blocked_in.is_none() {
            let at = self.blocked_at().unwrap_or_else(|why| {
                let ns = elapsed.saturating_sub(ran.unwrap_or(elapsed));
                owner.add(self.id, now, ns, State::Missed, StackId::default());
                sampling.note_refusal(&why);
                sampling.note_missed(ns);
                None
            });
            self.blocked_in = at.map(|at| owner.stacks.sample(self.id, at, &[]));
        }
        let is_same = self.blocked_in == before
            && (before.is_some() || !matches!(sampling.method, Method::Ptrace))
            && !(was_steady && before.is_none() && off_cpu > elapsed / 2);
        self.steady_looks = if is_same { self.steady_looks.saturating_add(1) } else { 0 };
        // After a long rest, a change may have come at any time within it.
        let has_just_changed = was_steady && !is_same && off_cpu > elapsed / 5;
        if let (true, Some(stack), None) = (has_just_changed, before, self.blocked_in) {
            owner.add(self.id, now - elapsed + off_cpu, off_cpu, State::Blocked, stack);
        }
        let elapsed_blocked = if has_just_changed { off_cpu } else { elapsed };
        match (self.blocked_in, &sampling.method) {
            (Some(stack), _) => owner.add(self.id, now, elapsed_blocked, State::Blocked, stack),
            (None, Method::Ptrace) => {
                let ns = elapsed - if has_just_changed { off_cpu } else { 0 };
                self.stop_and_sample(owner, sampling, now, ns)
            }
            (None, _) => {}
        }
        if !matches!(sampling.method, Method::Ptrace) {
            // A kernel that keeps no times leaves only what we see.
            let ran = ran.unwrap_or(if self.blocked_in.is_none() { elapsed } else { 0 });
            self.tend_ring(owner, sampling, now, ran, ran * BUSY_SHARE > elapsed);
        }
    }

    /// How long it has been on the processor since the last look.
    fn read_times(&mut self, elapsed: u64) -> Option<u64> {
        let mut buffer = [0; 256];
        let mut figures = proc::reread(self.times.as_ref()?, &mut buffer)?.split(' ');
        let mut since = |last: &mut u64| {
            let now: u64 = figures.next()?.parse().ok()?;
            Some(now.checked_sub(std::mem::replace(last, now)).unwrap_or(now.min(elapsed)))
        };
        let (ran, queued) = (since(&mut self.cpu_ns)?, since(&mut self.queued_ns)?);
        self.owed_ns += queued;
        Some(ran).filter(|_| self.cpu_ns > 0)
    }

    /// A thread names itself soon after it starts.
    fn read_name(&mut self, owner: &mut Owner) {
        self.looks = self.looks.saturating_add(1);
        if matches!(self.looks, 1 | 8)
            && let Some(name) = proc::text(owner.pid, &format!("task/{}/comm", self.id))
            && name.trim_end() != self.name
        {
            self.name = name.trim_end().into();
            owner.stacks.table.fresh.thread_names.push((self.id, self.name.clone()));
        }
    }

    /// `None` if it is running, or has ended.
    fn blocked_at(&self) -> io::Result<Option<Registers>> {
        let mut buffer = [0; 256];
        let length = match &self.system_call {
            Ok(file) => file.read_at(&mut buffer, 0)?,
            Err(why) if why.kind() == io::ErrorKind::NotFound => 0,
            Err(why) => return Err(why.kind().into()),
        };
        Ok(proc::blocked_at(&buffer[..length]))
    }

    fn stop_and_sample(&mut self, owner: &mut Owner, sampling: &mut Sampling, now: u64, ns: u64) {
        let is_our_child = owner.is_our_child && self.id == owner.pid;
        let taken = ptrace::while_stopped(self.id, is_our_child, |registers, is_in_kernel| {
            let state = if is_in_kernel { State::Kernel } else { State::Running };
            (state, owner.stacks.sample(self.id, registers, &[]))
        });
        match taken {
            Ok(taken) => taken.into_iter().for_each(|it| owner.add(self.id, now, ns, it.0, it.1)),
            // One that has ended, and has not been reaped, is neither blocked nor running. A main
            // thread stays so until the others have ended.
            Err(_) if self.idle_looks > 0 || proc::has_ended(self.id) => {}
            Err(why) => {
                sampling.note_refusal(&why);
                sampling.note_missed(ns);
                owner.add(self.id, now, ns, State::Missed, StackId::default());
            }
        }
    }

    fn tend_ring(
        &mut self,
        owner: &mut Owner,
        sampling: &mut Sampling,
        now: u64,
        ran: u64,
        is_busy: bool,
    ) {
        const LONGEST_GAP: u64 = 8;
        let Some(sampler) = &mut self.sampler else {
            let ns = ran + std::mem::take(&mut self.owed_ns);
            owner.add(self.id, now, ns, State::Missed, StackId::default());
            sampling.note_missed(ns);
            let wants_ring = is_busy || self.looks == 1 && self.blocked_in.is_none();
            self.sampler = wants_ring.then(|| Sampler::open(self.id, sampling, now)).flatten();
            return;
        };
        if !sampler.wakes && owner.stacks.runs_python {
            sampling.wake_for(&sampler.ring, owner.pid);
            sampler.wakes = true;
        }
        let is_overdue = ran > 0
            && now.saturating_sub(sampler.covered.time_ns) > LONGEST_GAP * sampling.period_ns;
        if is_overdue && let Some(cpu_ns) = sampler.ring.cpu_ns() {
            // A sample may have come just now.
            self.drain(owner, sampling);
            let Some(Sampler { covered, .. }) = &mut self.sampler else { return };
            let dropped = cpu_ns.saturating_sub(covered.cpu_ns) / sampling.period_ns;
            let callers = (dropped > 0).then(|| owner.stacks.python_alone(self.id));
            let gap = Gap {
                dropped,
                period: sampling.period_ns,
                queued: if dropped > 0 { std::mem::take(&mut self.owed_ns) } else { 0 },
                until: now,
            };
            covered.fill(gap, owner, self.id, callers.unwrap_or_default());
            covered.stack = covered.stack.filter(|_| dropped == 0);
        }
        if self.idle_looks > IDLE_LOOKS && self.id != owner.pid {
            self.sampler = None;
        } else if self.sampler.take_if(|it| it.ring.halvings < sampling.halvings).is_some() {
            self.sampler = Sampler::open(self.id, sampling, now);
        }
    }

    /// Takes the samples that are in its ring.
    pub fn drain(&mut self, owner: &mut Owner, sampling: &Sampling) {
        let (Some(Sampler { ring, covered, .. }), period) = (&mut self.sampler, sampling.period_ns)
        else {
            return;
        };
        ring.drain(|record| match record {
            Record::Mapped => owner.stacks.has_new_code = true,
            Record::Lost => covered.has_lost = true,
            Record::Sample(it) => {
                let stack = owner.stacks.sample(self.id, it.registers, it.stack);
                let periods = (it.cpu_ns.saturating_sub(covered.cpu_ns) + period / 2) / period;
                if let dropped @ 1.. = periods.saturating_sub(1) {
                    let callers = owner.stacks.table.shared(covered.stack.unwrap_or(stack), stack);
                    let until = it.time_ns.saturating_sub(period);
                    let queued = self.owed_ns / periods * dropped;
                    self.owed_ns -= queued;
                    covered.fill(Gap { dropped, period, queued, until }, owner, self.id, callers);
                }
                let state = if it.is_in_kernel { State::Kernel } else { State::Running };
                owner.add(
                    self.id,
                    it.time_ns,
                    period + std::mem::take(&mut self.owed_ns),
                    state,
                    stack,
                );
                let (time_ns, cpu_ns, stack) = (it.time_ns, it.cpu_ns, Some(stack));
                *covered = Covered { time_ns, cpu_ns, stack, has_lost: false };
            }
        });
    }
}

impl Sampler {
    fn open(thread: u32, sampling: &mut Sampling, now: u64) -> Option<Self> {
        let covered = Covered { time_ns: now, cpu_ns: 0, stack: None, has_lost: false };
        Some(Self { ring: sampling.open_ring(thread)?, wakes: false, covered })
    }
}

impl Covered {
    /// Stands in for the dropped samples, at even steps.
    fn fill(&mut self, gap: Gap, owner: &mut Owner, thread: u32, callers: StackId) {
        let Gap { dropped, period, queued, until } = gap;
        for number in 1..=dropped {
            let (state, stack) = match self.has_lost {
                true => (State::Missed, StackId::default()),
                false => (State::Kernel, owner.stacks.table.call(callers, Frame::Kernel)),
            };
            let time = self.time_ns + until.saturating_sub(self.time_ns) / dropped * number;
            owner.add(thread, time, period + queued / dropped, state, stack);
        }
        (self.time_ns, self.cpu_ns) = (until, self.cpu_ns + dropped * period);
    }
}
