//! Calling on the supervisor, if this process has one.

use std::borrow::Cow;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use rustix::fs::MemfdFlags;
use rustix::mm::{self, MapFlags, ProtFlags};
use wakeline_format::channel::{
    AgentConfig, Connection, Reply, Request, RequestKind, system_call_filters,
};
use wakeline_format::construct::Origin;
use wakeline_format::crash::Registers;
use wakeline_format::folder::ProcessFolder;
use wakeline_format::log::{Answer, Bound, Urgency};
use wakeline_format::notice::{CallPath, Here, Notice, Purpose, Shared};

use super::start;
use crate::os::guard::guarded;
use crate::os::{c_library, switch};
use crate::settings::settings;

/// A supervisor that has been stopped must not hold the program up for good.
const HELLO_PATIENCE: Duration = Duration::from_secs(2);
const SUMMARY_PATIENCE: Duration = Duration::from_secs(10);
const FOLD_PATIENCE: Duration = Duration::from_secs(60);

/// The process whose agent this is, or 0 if it is to say nothing. A child of `vfork` shares it.
static SPEAKER: AtomicU32 = AtomicU32::new(0);

/// Allocates nothing.
pub fn request(
    folder: &ProcessFolder,
    matter: RequestKind,
    descriptors: &[BorrowedFd],
) -> io::Result<Connection> {
    send(folder.path().file_name().unwrap_or_default().to_string_lossy(), matter, descriptors)
}

fn send(
    folder: Cow<str>,
    matter: RequestKind,
    descriptors: &[BorrowedFd],
) -> io::Result<Connection> {
    let config = settings().config.as_ref().ok_or(io::ErrorKind::NotConnected)?;
    let mut line = Connection::connect(&config.socket)?;
    let start_ns = start::get().counter.monotonic_ns;
    line.send(&Request { folder, start_ns, matter }, descriptors)?;
    Ok(line)
}

/// At the agent's load, and in a forked child. It does not wait.
pub fn announce_start(is_forked: bool) {
    // A filter that the program's parent has set may kill it for opening a socket.
    let may_speak = |config: &AgentConfig| match is_forked {
        true => SPEAKER.load(Relaxed) != 0,
        false => system_call_filters() <= config.filters,
    };
    if !settings().config.as_ref().is_some_and(may_speak) {
        return;
    }
    // SAFETY: all zeros is a value, and the call only fills it in.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        usage
    };
    SPEAKER.store(std::process::id(), Relaxed);
    let inherited_bytes = (usage.ru_maxrss as u64) << 10;
    if notify(Notice::Started { is_forked, inherited_bytes }).is_none() {
        fall_silent();
    }
}

/// For good, and in forked children too.
pub fn fall_silent() {
    SPEAKER.store(0, Relaxed);
}

/// Unlike [`is_listening`] it makes no system call, and so cannot tell a child of `vfork`.
#[inline(always)]
pub fn may_be_listening() -> bool {
    SPEAKER.load(Relaxed) != 0
}

/// Safe in a signal handler.
pub fn is_listening() -> bool {
    let speaker = SPEAKER.load(Relaxed);
    speaker != 0 && speaker == std::process::id()
}

/// Allocates nothing.
pub fn notify(notice: Notice) -> Option<Connection> {
    is_listening().then(|| send("".into(), RequestKind::Notice(notice), &[]).ok())?
}

/// Makes a table that the supervisor can read, also once the process is dead. Allocates nothing.
///
/// # Safety
/// All zeros is a `T`.
pub unsafe fn share<T>(what: Shared) -> Option<&'static T> {
    let (bytes, access) = (size_of::<T>(), ProtFlags::READ | ProtFlags::WRITE);
    wakeline_format::json::within_file_size_limit(bytes as u64).ok()?;
    let _plugs = c_library::plug_closed_streams();
    let file = rustix::fs::memfd_create(c"wakeline", MemfdFlags::CLOEXEC).ok()?;
    rustix::fs::ftruncate(&file, bytes as u64).ok()?;
    let line = send("".into(), RequestKind::Notice(Notice::Sharing(what)), &[file.as_fd()]).ok()?;
    // Otherwise the supervisor might hear of the process's death first.
    let _ = line.wait_unless_stopped(HELLO_PATIENCE);
    // SAFETY: the mapping is new, and stays for good.
    unsafe {
        let start = mm::mmap(std::ptr::null_mut(), bytes, access, MapFlags::SHARED, &file, 0);
        start.ok()?.cast::<T>().as_ref()
    }
}

/// The function and line at the first of these addresses, in a file of the program, that has any.
pub fn ask_for_origin(module: &str, addresses: &str) -> Option<Origin> {
    let matter = RequestKind::Origin { module: module.into(), addresses: addresses.into() };
    let mut line = is_listening().then(|| send("".into(), matter, &[]).ok())??;
    match line.wait_unless_stopped(FOLD_PATIENCE).and_then(|()| line.receive()) {
        Ok((Reply::Origin(origin), _)) => origin,
        _ => None,
    }
}

/// The user's line in a stack that has allocated.
pub fn ask_for_line(folder: &ProcessFolder, stack: u32) -> Option<String> {
    let mut line = request(folder, RequestKind::Line(stack), &[]).ok()?;
    match line.wait_unless_stopped(FOLD_PATIENCE).and_then(|()| line.receive()) {
        Ok((Reply::Line(found), _)) => found,
        _ => None,
    }
}

/// Waits until the supervisor has looked at the process. Allocates nothing.
pub fn tell(notice: Notice) {
    notify(notice).map(|line| line.wait_unless_stopped(HELLO_PATIENCE));
}

pub fn ask_for_path(depth: usize, purpose: Purpose) -> Option<CallPath> {
    let mut line = notify(Notice::Calling { from: here(), depth, purpose })?;
    match line.wait_unless_stopped(HELLO_PATIENCE).and_then(|()| line.receive()) {
        Ok((Reply::Path(path), _)) => Some(path),
        _ => None,
    }
}

/// Good for as long as the caller has not returned.
#[inline(always)]
pub fn here() -> Here {
    let [instruction, stack, frame, link] = switch::registers();
    let thread = rustix::thread::gettid().as_raw_nonzero().get() as u32;
    Here { thread, registers: Registers { instruction, stack, frame, link, base: 0 } }
}

/// `None` if there is no supervisor on this machine, to fold the log and to fetch it from scratch.
pub fn report_in(folder: &ProcessFolder) -> Option<&'static AgentConfig> {
    let line = request(folder, RequestKind::Hello, &[]).ok()?;
    let _ = answer(line, HELLO_PATIENCE);
    settings().config.as_ref()
}

/// Gives the supervisor time for its summary.
pub fn announce_abort(folder: &ProcessFolder) {
    let _ =
        request(folder, RequestKind::Abort, &[]).and_then(|line| answer(line, SUMMARY_PATIENCE));
}

pub fn bound(folder: ProcessFolder, bytes: u64) -> Bound {
    let ask = move |urgency| {
        let line = request(&folder, RequestKind::Fold(urgency), &[])?;
        let has_cleared =
            urgency == Urgency::Now && matches!(answer(line, FOLD_PATIENCE)?, Reply::Cleared);
        Ok(if has_cleared { Answer::Cleared } else { Answer::NotNow })
    };
    // The program may soon have descriptors to spare again.
    let failed = |why: io::Error| match why.raw_os_error() {
        Some(libc::EMFILE | libc::ENFILE | libc::EINTR) => Answer::NotNow,
        _ => Answer::Never,
    };
    Bound {
        bytes,
        ask: Box::new(move |urgency| {
            guarded(|| ask(urgency).unwrap_or_else(failed)).unwrap_or(Answer::Never)
        }),
    }
}

fn answer(mut line: Connection, patience: Duration) -> io::Result<Reply> {
    line.wait(patience)?;
    line.receive().map(|(reply, _)| reply)
}
