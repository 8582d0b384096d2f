//! Reading and writing a recording's small JSON files.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use rustix::fs::{Mode, OFlags};
use rustix::process::{Resource, getrlimit};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Error;

/// Opens a plain file of a recording. A recording may come from someone else, so a link is not
/// followed out of it, and a pipe is not waited on.
pub fn open_plain(path: &Path) -> Result<File, Error> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let not_plain = || Error::Damaged { path: path.into(), why: "it is not a plain file".into() };
    let file = match rustix::fs::open(path, flags, Mode::empty()) {
        Ok(descriptor) => File::from(descriptor),
        Err(rustix::io::Errno::LOOP) => return Err(not_plain()),
        Err(errno) => return Err(Error::at(path)(errno.into())),
    };
    if file.metadata().map_err(Error::at(path))?.is_file() { Ok(file) } else { Err(not_plain()) }
}

pub fn read<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
    const LONGEST: u64 = 1 << 30;
    let text = io::BufReader::new(open_plain(path)?.take(LONGEST));
    serde_json::from_reader(text)
        .map_err(|why| Error::Damaged { path: path.into(), why: why.to_string() })
}

/// Replaces the file in one step, so that neither a reader nor a kill finds half of it.
pub fn write(path: &Path, value: &impl Serialize) -> Result<(), Error> {
    write_as(path, value, 0o666)
}

/// As [`write`], with these permissions.
pub fn write_as(path: &Path, value: &impl Serialize, mode: u32) -> Result<(), Error> {
    let mut text = serde_json::to_vec_pretty(value).map_err(|why| Error::at(path)(why.into()))?;
    text.push(b'\n');
    let draft =
        path.with_extension(format!("{}-{}.draft", std::process::id(), crate::clock::unix_ns()));
    let written = within_file_size_limit(text.len() as u64)
        .and_then(|()| {
            File::options().write(true).create_new(true).mode(mode).open(&draft)?.write_all(&text)
        })
        .and_then(|()| fs::rename(&draft, path));
    if written.is_err() {
        let _ = fs::remove_file(&draft);
    }
    written.map_err(Error::at(path))
}

/// Growing a file past `ulimit -f` raises SIGXFSZ, which would kill the program, so ask first.
pub fn within_file_size_limit(size: u64) -> io::Result<()> {
    match getrlimit(Resource::Fsize).current {
        Some(limit) if size > limit => Err(rustix::io::Errno::FBIG.into()),
        _ => Ok(()),
    }
}
