//! The process beside the program: it starts it, passes signals on, and sees how it ends.

mod signals;
pub mod witness;

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use wakeline_format::clock::monotonic_ns;
use wakeline_format::folder::Recording;
use wakeline_format::identity::Identity;
use wakeline_format::metadata::{End, Run, SeenEnd};
use wakeline_format::text::{decode, shown};

use self::signals::Relay;
pub use self::signals::end_like;
use crate::launch::environment::{Environment, Gpu};
use crate::launch::{agent, destination, program};
use crate::output;

/// The options that `run` and `demo` share.
#[derive(clap::Args)]
pub struct Options {
    /// The folder to record into [default: a new one, wakeline-PROGRAM]
    #[arg(short, long, value_name = "RUN")]
    pub output: Option<PathBuf>,
    /// Replace an earlier recording in that folder
    #[arg(long)]
    pub force: bool,
    /// Trace GPU work. `off` never loads a vendor's tracing library
    #[arg(long, value_enum, default_value = "on")]
    pub gpu: Gpu,
}

pub struct Finished {
    pub recording: Recording,
    pub end: End,
}

/// Runs `executable` to its end. `command` is its whole argument list, with its name first.
/// An error means that it never started.
pub fn record(executable: PathBuf, command: &[OsString], options: &Options) -> Result<Finished> {
    let mut environment = Environment::new(&agent::while_we_live()?, options.gpu, command);
    let mut run = Run::new(command.iter().map(|word| decode(word.as_bytes())).collect());
    run.warnings =
        program::obstacle(&executable).into_iter().chain(environment.warnings.drain(..)).collect();
    let recording =
        destination::create(options.output.as_deref(), &run.command[0], options.force, &run)?;
    environment.record_into(recording.root());

    let mut child = Command::new(&executable);
    child.arg0(&command[0]).args(&command[1..]);
    for (variable, value) in &environment.changes {
        match value {
            Some(value) => child.env(variable, value),
            None => child.env_remove(variable),
        };
    }
    let mut relay = match Relay::start(child) {
        Ok(relay) => relay,
        Err(why) => {
            recording.discard();
            return Err(program::Error::CannotRun(executable, why).into());
        }
    };
    run.program = Identity::of(relay.child());
    // From here on nothing that befalls the recording may disturb the program.
    let _ = recording.write_run(&run);

    let end = relay.wait();
    run.end = Some(SeenEnd { end, monotonic_ns: monotonic_ns() });
    if let Err(why) = recording.write_run(&run) {
        output::complain(&match why.is_not_found() {
            true => format!(
                "{} was deleted during the run, and the recording with it",
                shown(recording.root())
            ),
            false => format!("could not note how the program ended: {why}"),
        });
    }
    trim_logs(&recording);
    Ok(Finished { recording, end })
}

fn trim_logs(recording: &Recording) {
    for folder in recording.processes().unwrap_or_default() {
        if folder.metadata().is_ok_and(|metadata| metadata.identity.has_ended_here()) {
            // A log that cannot be trimmed is only larger than it need be.
            let _ = wakeline_format::log::trim(&folder.log_path());
        }
    }
}
