//! Telling a signal sent to us alone from one sent to the whole job.
//!
//! The kernel does not say which it was, and passing on the second kind would deliver it twice: many
//! programs save their work at one SIGTERM and give up at the next. So an idle process sits in the
//! job with all signals blocked. If it has had the signal, so has the program.

use std::ffi::c_int;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitCode, Stdio};
use std::time::Duration;

/// Without "wakeline" in it, or `pkill wakeline` would look like a signal to the whole job.
pub const NAME: &str = "signal-witness";

/// A batch system signals a job's processes one after another.
const GRACE: libc::timespec = libc::timespec { tv_sec: 0, tv_nsec: 10_000_000 };

pub struct Witness {
    process: Child,
    line: UnixStream,
}

impl Witness {
    /// The caller has all signals blocked, and the witness inherits that.
    pub fn start() -> io::Result<Self> {
        let (line, far_end) = UnixStream::pair()?;
        line.set_read_timeout(Some(Duration::from_secs(1)))?;
        let far_end = OwnedFd::from(far_end);
        let mut command = Command::new("/proc/self/exe");
        command
            .arg0(NAME)
            .env_remove("LD_PRELOAD")
            .stdin(far_end.try_clone()?)
            .stdout(far_end)
            .stderr(Stdio::null());
        Ok(Self { process: command.spawn()?, line })
    }

    pub fn has_had(&mut self, signal: c_int) -> io::Result<bool> {
        let mut answer = [0];
        self.line.write_all(&[signal as u8])?;
        self.line.read_exact(&mut answer)?;
        Ok(answer == [1])
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// The witness's own life. It ends with its supervisor.
pub fn serve() -> ExitCode {
    let mut answers = io::stdout();
    for signal in io::stdin().lock().bytes().map_while(Result::ok) {
        // SAFETY: the call only takes a pending signal of our own.
        let had = unsafe {
            libc::sigtimedwait(&super::signals::only(signal.into()), std::ptr::null_mut(), &GRACE)
        } > 0;
        let _ = answers.write_all(&[had.into()]).and_then(|()| answers.flush());
    }
    ExitCode::SUCCESS
}
