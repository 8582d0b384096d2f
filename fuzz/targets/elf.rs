//! Any bytes as a shared library, read and rewritten.

#![no_main]

// `wakeline-isolate` is built only as a C library.
#[allow(dead_code)]
#[path = "../../crates/isolate/src/elf.rs"]
mod elf;
#[path = "../../crates/isolate/src/rewrite.rs"]
mod rewrite;

use object::elf::{DT_NEEDED, DT_RUNPATH};
use wakeline_fuzz::faults;

use crate::elf::Library;
use crate::rewrite::{Plan, rewrite};

libfuzzer_sys::fuzz_target!(|input: &[u8]| faults::attempt(input, || run(input)));

fn run(bytes: &[u8]) {
    let Ok(library) = Library::read(bytes) else { return };
    let names = library.texts(DT_NEEDED).chain(library.texts(DT_RUNPATH));
    let plan = Plan {
        soname: c"copy",
        renamed: &names.map(|old| (old.into(), c"/proc/self/fd/100".into())).collect(),
        pinned: &library.references().step_by(2).map(|(name, _)| (name.into(), 4096)).collect(),
        unique: &library.exports().step_by(2).map(|(name, _)| name.into()).collect(),
        context: 7,
    };
    if let Ok(copy) = rewrite(bytes.into(), &library, &plan) {
        let _ = Library::read(&copy);
    }
}
