//! The process beside the program: it starts it, passes signals on, and sees how it ends.

pub mod arrays;
mod descriptors;
mod sampler;
mod signals;
mod terminal;
pub mod witness;

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, anyhow};
use wakeline_analysis::{crash, origins};
use wakeline_format::clock::monotonic_ns;
use wakeline_format::dump::Wishes;
use wakeline_format::folder::{ProcessFolder, Recording};
use wakeline_format::identity::Identity;
use wakeline_format::log;
use wakeline_format::metadata::{Devices, End, Run, SeenEnd, Warning};
use wakeline_format::text::{decode, shown};

use self::arrays::Socket;
use self::sampler::{Running, Sampler};
pub use self::signals::end_like;
use self::signals::{Blocked, Relay};
use crate::launch::counters::CounterOptions;
use crate::launch::destination::Destination;
use crate::launch::environment::{Environment, Gpu};
use crate::launch::{agent, destination, inventory, program};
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
    /// For a command that has more to print there once the program has ended.
    #[arg(skip)]
    pub keeps_stdout: bool,

    #[command(flatten)]
    pub counters: CounterOptions,
}

pub struct Finished {
    pub recording: Recording,
    pub end: End,
}

/// Runs `executable` to its end. `command` is its whole argument list, with its name first.
/// An error means that it never started.
pub fn record(
    executable: PathBuf,
    command: &[OsString],
    options: &Options,
    wishes: Wishes,
) -> Result<Finished> {
    let inherited = descriptors::inherited();
    let mut environment = Environment::new(&agent::while_we_live()?, options.gpu, command);
    let socket = wishes.any().then(|| Socket::bind(&wishes)).transpose();
    let socket = socket
        .map_err(|why| anyhow!("cannot open the socket over which arrays are written: {why}"))?;
    environment.brief(socket.as_ref().map(|socket| &socket.briefing));
    let mut run = Run::new(command.iter().map(|word| decode(word.as_bytes())).collect());
    run.warnings =
        program::obstacle(&executable).into_iter().chain(environment.warnings.drain(..)).collect();
    run.wishes = wishes;
    let counters = options.counters.settle(options.gpu, &mut run.warnings)?;
    run.counted_kernels = options.counters.counters_kernel.clone();
    environment.count(&counters, &run.counted_kernels);
    let inventory = inventory::has_gpus().then(inventory::take).unwrap_or_default();
    run.warnings.extend(
        inventory.warnings.into_iter().map(|it| Warning { code: it.code, message: it.message }),
    );
    (run.boot_id, run.devices) = (Some(Identity::own().boot_id), Devices::of(&inventory.devices));
    let Destination { recording, replaced } =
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
    // The agent copies the inventory from wakeline.json, so a recording that is being replaced gets
    // the new one first, and its own back if the program does not start.
    let earlier = replaced.as_ref().and_then(|_| recording.run().ok());
    let _ = earlier.as_ref().map(|earlier| {
        recording.write_run(&Run {
            boot_id: run.boot_id.clone(),
            devices: run.devices.clone(),
            ..earlier.clone()
        })
    });
    // Before a vendor's library starts threads, which would otherwise take the program's signals.
    let blocked = Blocked::all();
    let sampler = descriptors::silenced(|| Sampler::new(&inventory.devices));
    let mut relay = match Relay::start(blocked, child, || {
        descriptors::let_go(&inherited, options.keeps_stdout)
    }) {
        Ok(relay) => relay,
        Err(why) => {
            match earlier {
                Some(earlier) => _ = recording.write_run(&earlier),
                None if replaced.is_none() => recording.discard(),
                None => {}
            }
            return Err(program::Error::CannotRun(executable, why).into());
        }
    };
    run.program = Identity::of(relay.child());
    // From here on nothing that befalls the recording may disturb the program.
    let _ = recording.write_run(&run);
    if let Err(why) = replaced.iter().flatten().try_for_each(ProcessFolder::remove) {
        output::complain(&format!("a part of the earlier recording could not be deleted: {why}"));
    }

    recording.remove_telemetry();
    let sampler = sampler.start(recording.clone());
    let keeper = socket.map(|socket| socket.serve(&recording, run.program.clone()));

    let end = relay.wait();
    run.end = Some(SeenEnd { end, monotonic_ns: monotonic_ns() });
    sampler.into_iter().for_each(Running::finish);
    if let Err(why) = recording.write_run(&run) {
        output::complain(&match why.is_not_found() {
            true => format!(
                "{} was deleted during the run, and the recording with it",
                shown(recording.root())
            ),
            false => format!("could not note how the program ended: {why}"),
        });
    }
    // Signals are still blocked: a batch system's SIGTERM must not cost the snapshot.
    keeper.iter().for_each(|keeper| keeper.finish(&run));
    tidy_up(&recording, &run);
    Ok(Finished { recording, end })
}

/// Nothing is lost if this fails: a log is only larger, and the report reads a raw trace too.
fn tidy_up(recording: &Recording, run: &Run) {
    for folder in recording.processes().unwrap_or_default() {
        if let Some(metadata) =
            folder.metadata().ok().filter(|metadata| metadata.identity.has_ended_here())
        {
            let _ = log::trim(&folder.log_path());
            let _ = std::panic::catch_unwind(|| origins::settle(&folder, metadata.clone()));
            match end_of(run, &metadata.identity, &folder) {
                End::Exit { .. } => crash::discard(&folder),
                _ => _ = std::panic::catch_unwind(|| crash::settle(&folder)),
            }
        }
    }
}

/// Of a process that has ended: what we saw if it was our child, else its own last word.
fn end_of(run: &Run, process: &Identity, folder: &ProcessFolder) -> End {
    let seen = run.end.filter(|_| run.program.as_ref() == Some(process)).map(|seen| seen.end);
    seen.or_else(|| log::read_header(&folder.log_path())?.own_end()).unwrap_or(End::Unknown)
}
