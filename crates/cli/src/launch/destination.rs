//! Making the folder that a run records into, without ever costing the user a file.

use std::path::Path;

use anyhow::{Result, anyhow, bail};
use wakeline_format::Error;
use wakeline_format::folder::{Occupant, ProcessFolder, Recording};
use wakeline_format::metadata::Run;
use wakeline_format::text::shown;

pub struct Destination {
    pub recording: Recording,
    /// What `--force` is to delete, once the program has really started. `None` for a new recording.
    pub replaced: Option<Vec<ProcessFolder>>,
}

/// With no folder given, takes a new one named after `program`.
pub fn create(folder: Option<&Path>, program: &str, force: bool, run: &Run) -> Result<Destination> {
    let folder = match folder {
        Some(folder) => folder.into(),
        None => {
            Recording::reserve_default(program).map_err(|why| unwritable(Path::new("."), why))?
        }
    };
    match Recording::occupant(&folder).map_err(|why| unwritable(&folder, why))? {
        Occupant::Nothing => {}
        Occupant::Other if force => {
            bail!("{}; --force replaces only recordings", Error::Occupied(folder))
        }
        Occupant::Other => bail!(Error::Occupied(folder)),
        Occupant::Recording(earlier) => {
            if let Some(pid) = running_process(&earlier) {
                bail!(
                    "{} is still being recorded by process {pid}. Wait for it, or give -o another folder",
                    shown(&folder)
                );
            }
            if !force {
                bail!(
                    "{} holds an earlier recording. Give -o another folder, or --force to replace it",
                    shown(&folder)
                );
            }
            let writable = rustix::fs::access(&folder, rustix::fs::Access::WRITE_OK)
                .map_err(|why| Error::at(&folder)(why.into()));
            let replaced = writable
                .and_then(|()| earlier.processes())
                .map_err(|why| unwritable(&folder, why))?;
            return Ok(Destination { recording: earlier, replaced: Some(replaced) });
        }
    }
    let recording = Recording::create(&folder, run).map_err(|why| unwritable(&folder, why))?;
    Ok(Destination { recording, replaced: None })
}

fn running_process(recording: &Recording) -> Option<u32> {
    let recorded = recording
        .processes()
        .unwrap_or_default()
        .into_iter()
        .filter_map(|folder| folder.metadata().ok());
    let program = recording.run().ok().and_then(|run| run.program);
    recorded
        .map(|metadata| metadata.identity)
        .chain(program)
        .find(|it| it.is_running())
        .map(|it| it.pid)
}

fn unwritable(folder: &Path, why: Error) -> anyhow::Error {
    match why {
        Error::Io { source, .. } => anyhow!(
            "cannot record into {}: {source}. Give -o a folder that you can write to",
            shown(folder)
        ),
        other => other.into(),
    }
}
