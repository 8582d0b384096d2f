//! Letting go of the descriptors that we inherited only to pass on.

use std::fs::File;
use std::os::fd::AsRawFd;

/// Whoever is at the other end of a pipe then sees it close when the program closes it. Stderr stays,
/// for the summary.
pub fn let_go(keeps_stdout: bool) {
    let open = wakeline_format::folder::names_in("/proc/self/fd".as_ref()).unwrap_or_default();
    let nothing = File::options().read(true).write(true).open("/dev/null");
    for descriptor in open.iter().filter_map(|name| name.to_str()?.parse().ok()) {
        // SAFETY: all our own descriptors are closed on exec, so nothing of ours refers to the others.
        unsafe {
            match (descriptor, &nothing) {
                (libc::STDOUT_FILENO, _) if keeps_stdout => {}
                (libc::STDIN_FILENO | libc::STDOUT_FILENO, Ok(nothing)) => {
                    _ = libc::dup2(nothing.as_raw_fd(), descriptor)
                }
                (3.., _) if libc::fcntl(descriptor, libc::F_GETFD) == 0 => {
                    _ = libc::close(descriptor)
                }
                _ => {}
            }
        }
    }
}
