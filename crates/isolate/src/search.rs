//! Finding a library's file where the loader would, without loading it.

use std::ffi::{CStr, OsStr};
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, iter};

use crate::elf::{Flaw, Header};
use crate::loader::{Handle, path_of};

static CACHE: LazyLock<Vec<u8>> =
    LazyLock::new(|| fs::read("/etc/ld.so.cache").unwrap_or_default());

/// Looks in `folders`, among what is loaded, and then in the system's places.
pub fn find(name: &CStr, folders: &[PathBuf]) -> Option<PathBuf> {
    let file = path_of(name);
    if name.to_bytes().contains(&b'/') {
        return file.exists().then(|| file.into());
    }
    let loaded = iter::once_with(|| Handle::if_loaded(name).map(|it| it.path())).flatten();
    // Conda's Python finds its environment's libraries through its own search path.
    let beside_python = iter::once_with(|| Some(env::current_exe().ok()?.parent()?.join("../lib")));
    let defaults = ["/lib64", "/usr/lib64", "/lib", "/usr/lib"].map(Path::new);
    (folders.iter().map(|folder| folder.join(file)))
        .chain(loaded)
        .chain(beside_python.flatten().map(|folder| folder.join(file)))
        .chain(iter::once_with(|| cached(name)).flatten())
        .chain(defaults.map(|folder| folder.join(file)))
        .find(|path| is_candidate(path))
}

/// The folders of a search path.
pub fn folders(list: &[u8]) -> Vec<PathBuf> {
    let entries = list.split(|byte| *byte == b':').filter(|entry| !entry.is_empty());
    entries.map(|entry| OsStr::from_bytes(entry).into()).collect()
}

/// Spells out `$ORIGIN`, which for a copy would be /proc/self/fd.
pub fn with_origin(text: &CStr, library: &Path) -> Vec<u8> {
    let origin = library.parent().unwrap_or(library).as_os_str().as_bytes();
    let (mut rest, mut result) = (text.to_bytes(), Vec::new());
    while let Some((first, after)) = rest.split_first() {
        let token = rest.strip_prefix(b"$ORIGIN").or(rest.strip_prefix(b"${ORIGIN}"));
        result.extend(if token.is_some() { origin } else { std::slice::from_ref(first) });
        rest = token.unwrap_or(after);
    }
    result
}

/// Every format of the cache holds whole paths as C strings.
fn cached(name: &CStr) -> impl Iterator<Item = PathBuf> {
    let ending = [b"/", name.to_bytes_with_nul()].concat();
    let starts: Vec<_> = memchr::memmem::find_iter(&CACHE, &ending).collect();
    starts.into_iter().filter_map(move |at| {
        let start = memchr::memrchr(0, &CACHE[..at])? + 1;
        let path = Path::new(OsStr::from_bytes(&CACHE[start..at + ending.len() - 1]));
        // Those may need a newer processor, and the plain build is always there too.
        path.iter().all(|part| part != "glibc-hwcaps").then(|| path.into())
    })
}

/// Like the loader, passes over a build for another processor, but not over a broken file.
fn is_candidate(path: &Path) -> bool {
    let mut start = Vec::new();
    path.is_file()
        && File::open(path).and_then(|file| file.take(64).read_to_end(&mut start)).is_ok()
        && Header::read(&start).err() != Some(Flaw::Foreign)
}
