//! Letting go of the descriptors that we inherited only to pass on.

use std::fs::File;
use std::os::fd::{AsRawFd, RawFd};

/// Asked before a vendor's library is loaded: all that our own code opens is closed on exec.
pub fn inherited() -> Vec<RawFd> {
    let open = wakeline_format::folder::names_in("/proc/self/fd".as_ref()).unwrap_or_default();
    // SAFETY: the call only reads a flag.
    let survives_exec =
        |descriptor: &RawFd| unsafe { libc::fcntl(*descriptor, libc::F_GETFD) } == 0;
    open.iter().filter_map(|name| name.to_str()?.parse().ok()).filter(survives_exec).collect()
}

/// Whoever is at the other end of a pipe then sees it close when the program closes it. Stderr stays,
/// for the summary.
pub fn let_go(inherited: &[RawFd], keeps_stdout: bool) {
    let nothing = File::options().read(true).write(true).open("/dev/null");
    for &descriptor in inherited {
        // SAFETY: nothing of ours refers to a descriptor that we inherited.
        unsafe {
            match (descriptor, &nothing) {
                (libc::STDOUT_FILENO, _) if keeps_stdout => {}
                (libc::STDIN_FILENO | libc::STDOUT_FILENO, Ok(nothing)) => {
                    _ = libc::dup2(nothing.as_raw_fd(), descriptor)
                }
                (3.., _) => _ = libc::close(descriptor),
                _ => {}
            }
        }
    }
}
