//! A thread's native and Python stack, in a spoilt library and memory that changes at every read.

#![no_main]

use std::fs::File;
use std::io::Write;
use std::process::Command;
use std::sync::{Arc, LazyLock};

use rustix::fs::{MemfdFlags, memfd_create};
use wakeline_format::crash::Registers;
use wakeline_fuzz::dice::Dice;
use wakeline_fuzz::{edits, faults, stage};
use wakeline_unwind::python::Interpreter;
use wakeline_unwind::{AddressSpace, Memory, Module, StackCopy, unwind};

/// Where the library is mapped, and where the stack starts.
const CODE: u64 = 1 << 30;
const STACK: u64 = 1 << 40;
const PATHS: [&str; 4] = ["/libpython3.9.so", "/python", "/ld-linux.so", "/libwakeline.so"];

/// It exports what CPython does. Its frames are plain, of varying size, and realigned.
const SOURCE: &str = r#"
    char _PyRuntime[8];
    long Py_Version;
    static __attribute__((noinline)) int plain(void (*f)(void *)) { f(0); return 1; }
    int varying(void (*f)(void *), int n) { f(__builtin_alloca(n)); return plain(f) + 1; }
    __attribute__((section("wakeline_wrappers")))
    int _PyEval_EvalFrameDefault(void (*f)(void *), int n) {
        _Alignas(64) char aligned[64];
        f(aligned);
        f(__builtin_alloca(n));
        return varying(f, n) + 1;
    }
"#;

static LIBRARY: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let [source, library] = ["library.c", "library.so"].map(stage::vacant);
    std::fs::write(&source, SOURCE).unwrap();
    let flags = ["-O1", "-shared", "-fPIC", "-s", "-nostdlib", "-Wl,-z,noseparate-code", "-o"];
    assert!(Command::new("cc").args(flags).args([&library, &source]).status().unwrap().success());
    std::fs::read(library).unwrap()
});

struct Changing<'a>(Dice<'a>);

impl Memory for Changing<'_> {
    fn read(&mut self, _: u64, into: &mut [u8]) -> Option<()> {
        let dice = Some(&mut self.0).filter(|it| !it.is_empty())?;
        let bytes = match dice.below(16) {
            0..8 => dice.number().to_le_bytes().into(),
            8..12 => address(dice).to_le_bytes().into(),
            12 => vec![0, 0, 8 + dice.byte() % 8],
            13 => b"xdebugpy".into(),
            14 => dice.bytes(into.len().min(16)).into(),
            _ => return None,
        };
        // The rest is left as it was, which is zeros.
        into.iter_mut().zip::<Vec<u8>>(bytes).for_each(|(old, new)| *old = new);
        Some(())
    }
}

/// In the library, on the stack, or anywhere.
fn address(dice: &mut Dice) -> u64 {
    match dice.below(8) {
        0..5 => CODE + dice.below(2048) as u64,
        5 | 6 => STACK + 8 * u64::from(dice.byte()),
        _ => dice.number(),
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| faults::attempt(input, || run(Dice(input))));

fn run(mut dice: Dice) {
    let (mut library, path) = (LIBRARY.clone(), *dice.pick(&PATHS));
    let (edit_count, mut blows) = (dice.below(4), Dice(dice.bytes(24)));
    (0..edit_count).for_each(|_| edits::spoil_bytes(&mut library, &mut blows));
    let mut file = File::from(memfd_create("library", MemfdFlags::empty()).unwrap());
    file.write_all(&library).unwrap();
    let module = Module::open(file, path).map(Arc::new);
    let mut space = AddressSpace::new(move |_| module.clone());
    let mapping = format!("{CODE:x}-{:x} r-xp 0 00:00 0 {path}", CODE + 4096);
    space.update(&mapping);
    if dice.one_in(16) {
        let [start, end, offset] = dice.numbers();
        space.update(&format!("{mapping}\n{start:x}-{end:x} r-xp {offset:x} {}", dice.string()));
    }

    let [instruction, stack, frame, link, base] = [(); 5].map(|()| address(&mut dice));
    let words = (0..dice.below(16)).flat_map(|_| address(&mut dice).to_le_bytes());
    let (bytes, mut of_native) = (Vec::from_iter(words), Changing(Dice(dice.bytes(32))));
    let mut copy = StackCopy { start: stack, bytes: &bytes, rest: &mut of_native };
    let native = unwind(&space, Registers { instruction, stack, frame, link, base }, &mut copy);

    let mut memory = Changing(dice);
    if let Some(Ok(mut interpreter)) = Interpreter::find(&space, &mut memory) {
        for thread in [1, 1, 2] {
            interpreter.stack(thread, &native, &mut memory);
        }
    }
}
