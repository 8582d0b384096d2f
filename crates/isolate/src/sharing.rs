//! Which libraries the whole process has one copy of.

use std::ffi::CString;
use std::path::Path;

/// By short name. A star stands for any ending.
const PROGRAMS: &str = "ld ld-linux* python2* python3* wakeline wakeline-*";
/// Only with `lib` in front.
const LIBRARIES: &str = "\
    stdc++ gcc_s c++ c++abi asan tsan lsan ubsan \
    mpi mpich* mpicxx mpifort open-pal open-rte pmi pmi2 pmix fabric ucp ucs uct ucm \
    cuda nvidia-* cupti hsa-runtime64 hsakmt amdhip64 rocprofiler-* drm drm_* ze_loader";
/// Only with a version too, since a project may well have a `libutil.so` of its own.
const VERSIONED: &str = "c m mvec dl pthread rt util resolv nsl anl unwind atomic mpi_*";

pub struct Sharing {
    added: Vec<String>,
}

impl Sharing {
    pub fn new(added: &[CString]) -> Self {
        Self { added: added.iter().map(|name| name.to_string_lossy().into()).collect() }
    }

    pub fn includes(&self, library: &Path) -> bool {
        let name = short_name(library);
        let matches = |pattern: &str| match pattern.strip_suffix('*') {
            Some(start) => name.starts_with(start),
            None => name == pattern,
        };
        let file = library.file_name().unwrap_or_default().to_string_lossy();
        let is_among = |patterns: &str| patterns.split(' ').any(matches);
        is_among(PROGRAMS)
            || file.starts_with("lib")
                && (is_among(LIBRARIES) || file.contains(".so.") && is_among(VERSIONED))
            || self.added.iter().any(|added| *added == name || short_name(added.as_ref()) == name)
    }
}

/// `gomp` for `/lib/libgomp.so.1`, and for a wheel's `libgomp-870cb1d0.so.1.0.0`.
fn short_name(library: &Path) -> String {
    let file = library.file_name().unwrap_or_default().to_string_lossy();
    let name = file.split(".so").next().unwrap_or_default();
    let name = name.strip_prefix("lib").unwrap_or(name);
    let is_hash = |it: &str| it.len() == 8 && it.bytes().all(|digit| digit.is_ascii_hexdigit());
    name.rsplit_once('-').filter(|(_, end)| is_hash(end)).map_or(name, |(name, _)| name).into()
}
