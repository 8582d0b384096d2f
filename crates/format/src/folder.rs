//! The folders of a recording: making, finding and removing them.
//!
//! ```text
//! RUN/wakeline.json
//! RUN/telemetry.jsonl
//! RUN/HOST-PID/metadata.json
//! RUN/HOST-PID/events.log
//! RUN/HOST-PID/crash.json
//! RUN/HOST-PID/dump/index.json
//! ```

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::fs::{Dir, Mode, OFlags};

use crate::crash::{CRASH_FILE, STACK_FILE, TRACE_FILE};
use crate::dump::{INDEX_FILE, Index};
use crate::metadata::{Metadata, Run};
use crate::{Error, json, text};

const RUN_FILE: &str = "wakeline.json";
const METADATA_FILE: &str = "metadata.json";
const DUMP_FOLDER: &str = "dump";
const LOG_FILE: &str = "events.log";

#[derive(Clone, Debug)]
pub struct Recording {
    root: PathBuf,
}

/// What a path holds, to someone who wants to record there.
#[derive(Debug)]
pub enum Occupant {
    Nothing,
    Recording(Recording),
    Other,
}

impl Recording {
    pub fn open(root: &Path) -> Result<Self, Error> {
        if root.join(RUN_FILE).exists() {
            return Ok(Self { root: root.into() });
        }
        if !root.try_exists().map_err(Error::at(root))? {
            return Err(Error::Missing(root.into()));
        }
        if root.is_dir() {
            names_in(root).map_err(Error::at(root))?;
        }
        Err(match root.ancestors().skip(1).take(2).find(|above| above.join(RUN_FILE).exists()) {
            Some(whole) => {
                Error::PartOfRecording { part: root.into(), whole: Path::new(".").join(whole) }
            }
            None => Error::NotARecording(root.into()),
        })
    }

    pub fn occupant(root: &Path) -> Result<Occupant, Error> {
        let names = match names_in(root) {
            Ok(names) => names,
            Err(why) if why.kind() == io::ErrorKind::NotFound => return Ok(Occupant::Nothing),
            Err(_) if root.is_file() => return Ok(Occupant::Other),
            Err(why) => return Err(Error::at(root)(why)),
        };
        let recording = Self { root: root.into() };
        Ok(match recording.run() {
            Ok(_) | Err(Error::TooNew { .. }) => Occupant::Recording(recording),
            // A draft is another process's `wakeline.json` on its way.
            Err(_) if names.iter().all(|name| is_draft(name)) => Occupant::Nothing,
            Err(_) => Occupant::Other,
        })
    }

    pub fn create(root: &Path, run: &Run) -> Result<Self, Error> {
        fs::create_dir_all(root).map_err(Error::at(root))?;
        let recording = Self { root: root.into() };
        recording.write_run(run)?;
        Ok(recording)
    }

    /// Takes a folder named after the program, which no other run can also get.
    pub fn reserve_default(program: &str) -> Result<PathBuf, Error> {
        let name = text::file_stem(program.rsplit('/').next().unwrap_or_default(), 32);
        create_numbered(Path::new(""), &format!("wakeline-{name}"), 0o777)
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn run(&self) -> Result<Run, Error> {
        #[derive(serde::Deserialize)]
        struct Versioned {
            format: u32,
        }
        let path = self.root.join(RUN_FILE);
        match json::read::<Versioned>(&path)?.format {
            found if found > crate::VERSION => {
                Err(Error::TooNew { path: self.root.clone(), found })
            }
            _ => json::read(&path),
        }
    }

    pub fn write_run(&self, run: &Run) -> Result<(), Error> {
        json::write(&self.root.join(RUN_FILE), run)
    }

    /// Makes a folder that no earlier process has had, even one with the same host and pid.
    pub fn add_process(&self, metadata: &Metadata) -> Result<ProcessFolder, Error> {
        let name = format!("{}-{}", text::file_stem(&metadata.host, 64), metadata.identity.pid);
        let folder = ProcessFolder { path: create_numbered(&self.root, &name, 0o777)? };
        folder.write_metadata(metadata)?;
        Ok(folder)
    }

    pub fn processes(&self) -> Result<Vec<ProcessFolder>, Error> {
        let mut names = names_in(&self.root).map_err(Error::at(&self.root))?;
        names.sort();
        let folders = names.iter().map(|name| ProcessFolder { path: self.root.join(name) });
        Ok(folders.filter(ProcessFolder::is_ours).collect())
    }

    pub fn process(&self, name: &str) -> Option<ProcessFolder> {
        Some(ProcessFolder { path: self.root.join(Path::new(name).file_name()?) })
            .filter(ProcessFolder::is_ours)
    }

    pub fn remove_telemetry(&self) {
        let _ = fs::remove_file(self.root.join(crate::telemetry::FILE));
    }

    /// Takes back a recording in which nothing was ever recorded.
    pub fn discard(self) {
        self.remove_telemetry();
        let _ = fs::remove_file(self.root.join(RUN_FILE));
        let _ = fs::remove_dir(&self.root);
    }
}

#[derive(Clone, Debug)]
pub struct ProcessFolder {
    path: PathBuf,
}

impl ProcessFolder {
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into()
    }

    /// Arrays are the user's data, so the folder is for its owner alone.
    pub fn add_dump(&self) -> Result<DumpFolder, Error> {
        Ok(DumpFolder { path: create_numbered(&self.path, DUMP_FOLDER, 0o700)? })
    }

    pub fn dumps(&self) -> Vec<DumpFolder> {
        let names = names_in(&self.path).unwrap_or_default().into_iter();
        let paths = names
            .filter(|name| name.file_stem() == Some(DUMP_FOLDER.as_ref()))
            .map(|name| self.path.join(name));
        paths.filter(|path| is_plain_folder(path)).map(|path| DumpFolder { path }).collect()
    }

    pub fn log_path(&self) -> PathBuf {
        self.path.join(LOG_FILE)
    }

    pub fn metadata(&self) -> Result<Metadata, Error> {
        json::read(&self.path.join(METADATA_FILE))
    }

    pub fn write_metadata(&self, metadata: &Metadata) -> Result<(), Error> {
        json::write(&self.path.join(METADATA_FILE), metadata)
    }

    /// Other programs also write files with our names, so look inside.
    fn is_ours(&self) -> bool {
        is_plain_folder(&self.path)
            && (crate::log::read_header(&self.log_path()).is_some()
                || self
                    .metadata()
                    .is_ok_and(|it| it.format > 0 && it.versions.contains_key("wakeline")))
    }

    /// Deletes what Wakeline wrote, and leaves anything that the user put beside it.
    pub fn remove(&self) -> Result<(), Error> {
        self.dumps().iter().try_for_each(DumpFolder::remove)?;
        for name in names_in(&self.path).map_err(Error::at(&self.path))? {
            let path = self.path.join(&name);
            if is_draft(&name)
                || [METADATA_FILE, LOG_FILE, CRASH_FILE, STACK_FILE, TRACE_FILE]
                    .iter()
                    .any(|ours| name == Path::new(ours))
            {
                fs::remove_file(&path).map_err(Error::at(&path))?;
            }
        }
        // This fails, rightly, when the user keeps files of their own here.
        let _ = fs::remove_dir(&self.path);
        Ok(())
    }
}

#[derive(Clone, Debug)]
pub struct DumpFolder {
    path: PathBuf,
}

impl DumpFolder {
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn index(&self) -> Result<Index, Error> {
        let path = self.path.join(INDEX_FILE);
        let index: Index = json::read(&path)?;
        match index
            .arrays
            .iter()
            .any(|array| array.file.contains('/') || !array.file.ends_with(".npy"))
        {
            true => Err(Error::Damaged {
                path,
                why: "it names a file that is not one of its arrays".into(),
            }),
            false => Ok(index),
        }
    }

    pub fn write_index(&self, index: &Index) -> Result<(), Error> {
        json::write_as(&self.path.join(INDEX_FILE), index, 0o600)
    }

    /// Deletes the files that the index lists, and drafts.
    pub fn remove(&self) -> Result<(), Error> {
        let Ok(index) = self.index() else { return Ok(()) };
        let drafts =
            names_in(&self.path).unwrap_or_default().into_iter().filter(|name| is_draft(name));
        for name in index
            .arrays
            .iter()
            .map(|array| PathBuf::from(&array.file))
            .chain(drafts)
            .chain([INDEX_FILE.into()])
        {
            let path = self.path.join(name);
            match fs::remove_file(&path) {
                Err(why) if why.kind() != io::ErrorKind::NotFound => {
                    return Err(Error::at(&path)(why));
                }
                _ => {}
            }
        }
        let _ = fs::remove_dir(&self.path);
        Ok(())
    }
}

/// Not a link, which could lead out of the recording.
fn is_plain_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|entry| entry.is_dir())
}

/// Creates `name`, or failing that `name.2`, `name.3` and so on.
fn create_numbered(parent: &Path, name: &str, mode: u32) -> Result<PathBuf, Error> {
    let mut path = parent.join(name);
    for number in 2.. {
        match fs::DirBuilder::new().mode(mode).create(&path) {
            Err(why) if why.kind() == io::ErrorKind::AlreadyExists => {
                path = parent.join(format!("{name}.{number}"));
            }
            Err(why) => return Err(Error::at(&path)(why)),
            Ok(()) => break,
        }
    }
    Ok(path)
}

fn is_draft(name: &Path) -> bool {
    name.extension().is_some_and(|extension| extension == "draft")
}

/// Not `fs::read_dir`: that calls the program's `malloc`, which the agent must stay out of.
pub fn names_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let mut names = Vec::new();
    for entry in Dir::new(rustix::fs::open(folder, flags, Mode::empty())?)? {
        match entry?.file_name().to_bytes() {
            b"." | b".." => {}
            name => names.push(OsStr::from_bytes(name).into()),
        }
    }
    Ok(names)
}
