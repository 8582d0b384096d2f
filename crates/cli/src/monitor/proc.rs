//! Reading a process from outside, through `/proc`. None of it interrupts the process.

use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use wakeline_format::clock::{monotonic_ns, unix_ns};
use wakeline_format::crash::Registers;
use wakeline_format::identity::Identity;
use wakeline_format::launcher::{JobId, RankInfo};
use wakeline_format::metadata::{Cpu, Metadata};
use wakeline_format::text::decode;
use wakeline_unwind::Memory;

const BLOCK: usize = 2048;
const BLOCKS: usize = 64;

/// A process's memory. Each block is read once, until [`Memory::forget`].
pub struct LiveMemory {
    file: Option<File>,
    starts: [Option<u64>; BLOCKS],
    blocks: Vec<[u8; BLOCK]>,
}

impl LiveMemory {
    pub fn of(pid: u32) -> Self {
        Self {
            file: open(live_thread(pid), "mem"),
            starts: [None; BLOCKS],
            blocks: vec![[0; BLOCK]; BLOCKS],
        }
    }
}

impl Memory for LiveMemory {
    fn forget(&mut self) {
        self.starts = [None; BLOCKS];
    }

    #[inline]
    fn read(&mut self, address: u64, into: &mut [u8]) -> Option<()> {
        let (file, within) = (self.file.as_ref()?, address as usize % BLOCK);
        if within + into.len() > BLOCK {
            return file.read_exact_at(into, address).ok();
        }
        let (start, place) = (address - within as u64, address as usize / BLOCK % BLOCKS);
        if self.starts[place] != Some(start) {
            self.starts[place] = None;
            file.read_exact_at(&mut self.blocks[place], start).ok()?;
            self.starts[place] = Some(start);
        }
        into.copy_from_slice(&self.blocks[place][within..within + into.len()]);
        Some(())
    }
}

pub fn open(pid: u32, name: &str) -> Option<File> {
    File::open(format!("/proc/{pid}/{name}")).ok()
}

pub fn text(pid: u32, name: &str) -> Option<String> {
    fs::read(format!("/proc/{pid}/{name}")).ok().map(|bytes| decode(&bytes))
}

/// A short file that is kept open, as it is now.
pub fn reread<'a>(file: &File, buffer: &'a mut [u8; 256]) -> Option<&'a str> {
    let length = file.read_at(buffer, 0).ok()?;
    str::from_utf8(&buffer[..length]).ok()
}

/// The number after `name` in lines such as `VmHWM:  1024 kB`.
pub fn field(text: &str, name: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok())
}

/// From the text of a thread's `syscall`. `None` if it is running, or has ended.
pub fn blocked_at(system_call: &[u8]) -> Option<Registers> {
    let mut words = str::from_utf8(system_call).ok()?.trim_end().rsplit(' ');
    let mut next = || u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok();
    let (instruction, stack) = next().zip(next()).filter(|(_, stack)| *stack != 0)?;
    Some(Registers { instruction, stack, ..Registers::default() })
}

pub fn executable(pid: u32) -> Option<String> {
    let path = fs::read_link(format!("/proc/{pid}/exe")).ok()?;
    let path = path.as_os_str().as_bytes();
    Some(decode(path.strip_suffix(b" (deleted)").unwrap_or(path)))
}

pub fn threads(pid: u32) -> Vec<u32> {
    let names = wakeline_format::folder::names_in(format!("/proc/{pid}/task").as_ref());
    let number = |name: &PathBuf| name.to_str()?.parse().ok();
    names.unwrap_or_default().iter().filter_map(number).collect()
}

/// Once the main thread has ended, only the others lead to the process's memory.
pub fn live_thread(pid: u32) -> u32 {
    let is_live = |id: &u32| executable(*id).is_some();
    Some(pid).filter(is_live).or_else(|| threads(pid).into_iter().find(is_live)).unwrap_or(pid)
}

pub fn children(pid: u32, thread: u32) -> Vec<u32> {
    let list = text(pid, &format!("task/{thread}/children")).unwrap_or_default();
    list.split_whitespace().filter_map(|it| it.parse().ok()).collect()
}

/// 0 for a group from outside our PID namespace, which rustix's function does not allow for.
pub fn group(pid: u32) -> Option<u32> {
    // SAFETY: the call touches no memory.
    unsafe { libc::getpgid(pid as libc::pid_t) }.try_into().ok()
}

/// Also if it has ended, and has not been reaped.
pub fn exists(pid: u32) -> bool {
    std::path::Path::new(&format!("/proc/{pid}")).exists()
}

/// A thread's, such as `R` if it runs or waits for a core.
fn state(status: &str) -> Option<char> {
    status.lines().find_map(|line| line.strip_prefix("State:"))?.trim_start().chars().next()
}

/// Also if it has not been reaped.
pub fn has_ended(thread: u32) -> bool {
    matches!(text(thread, "status").as_deref().and_then(state), None | Some('Z' | 'X'))
}

/// The threads that run or wait for a core, each with how often it has gone to sleep so far.
pub fn awake_threads(pid: u32) -> impl Iterator<Item = (u32, u64)> {
    threads(pid).into_iter().filter_map(move |id| {
        let status = text(pid, &format!("task/{id}/status")).filter(|it| state(it) == Some('R'))?;
        Some((id, field(&status, "voluntary_ctxt_switches:")?))
    })
}

/// With the threads that have ended, and without its children.
pub fn cpu_ns(pid: u32) -> Option<u64> {
    let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: the calls only write the two locals.
    let is_read = unsafe {
        libc::clock_getcpuclockid(pid as libc::pid_t, &mut clock) == 0
            && libc::clock_gettime(clock, &mut time) == 0
    };
    is_read.then_some(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
}

/// Only what is the same for all processes, for one that has ended before it could be looked at.
pub fn describe_vaguely(identity: Identity, start_ns: u64) -> Metadata {
    let system = rustix::system::uname();
    Metadata {
        format: wakeline_format::VERSION,
        host: decode(system.nodename().to_bytes()),
        identity,
        has_no_source: true,
        started_unix_ns: unix_ns().saturating_sub(monotonic_ns().saturating_sub(start_ns)),
        cpu: Cpu { arch: decode(system.machine().to_bytes()), ..Cpu::default() },
        versions: [("wakeline".into(), env!("CARGO_PKG_VERSION").into())].into(),
        ..Metadata::default()
    }
}

/// The executable, arguments and environment of one and the same program. In the middle of an
/// `exec`, a process has the new executable and no arguments yet.
fn program(pid: u32) -> Option<[String; 3]> {
    const TRIES: u32 = 500;
    let mut tries = 0;
    loop {
        let before = executable(pid)?;
        let (line, variables) = (text(pid, "cmdline")?, text(pid, "environ").unwrap_or_default());
        tries += 1;
        if !line.is_empty() && executable(pid)? == before || tries == TRIES {
            return Some([before, line, variables]);
        }
        std::thread::sleep(std::time::Duration::from_micros(100));
    }
}

pub fn describe(pid: u32, start_ns: u64) -> Option<Metadata> {
    let [executable, line, variables] = program(pid)?;
    let variable = |name: &str| {
        variables.split('\0').find_map(|it| Some(it.strip_prefix(name)?.strip_prefix('=')?.into()))
    };
    let rank = RankInfo::from_variables(variable);
    let parent_pid = field(&text(pid, "status")?, "PPid:")? as u32;
    let directory = fs::read_link(format!("/proc/{pid}/cwd")).unwrap_or_default();
    Some(Metadata {
        command: line.trim_end_matches('\0').split('\0').map(String::from).collect(),
        executable,
        directory: decode(directory.as_os_str().as_bytes()),
        parent_pid,
        rank: rank.map(|it| it.rank),
        ranks: rank.and_then(|it| it.size),
        job: rank.and_then(|it| JobId::of(it, variable, parent_pid).if_named()),
        ..describe_vaguely(Identity::of(pid)?, start_ns)
    })
}
