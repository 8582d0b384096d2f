//! What ends a run: a panic, even one that Wakeline catches, or a huge allocation.

use std::alloc::{GlobalAlloc, Layout, System};
use std::collections::BTreeSet;
use std::panic::{self, AssertUnwindSafe};
use std::path::PathBuf;
use std::sync::{LazyLock, Mutex};

const LARGEST_ALLOCATION: usize = 256 << 20;

/// libFuzzer's own limit needs a sanitizer.
struct Frugal;

#[global_allocator]
static ALLOCATOR: Frugal = Frugal;

fn unless_huge(size: usize, allocate: impl FnOnce() -> *mut u8) -> *mut u8 {
    if size > LARGEST_ALLOCATION {
        eprintln!("{size} bytes were asked for\n{}", std::backtrace::Backtrace::force_capture());
        std::process::abort();
    }
    allocate()
}

// SAFETY: every call is passed on to the system's allocator as it came.
unsafe impl GlobalAlloc for Frugal {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        unless_huge(layout.size(), || unsafe { System.alloc(layout) })
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promise.
        unless_huge(size, || unsafe { System.realloc(block, layout, size) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }
}

/// Runs one input. With `WAKELINE_FUZZ_SURVEY=DIR` a panic does not end the run: the first input to
/// panic at each line is kept there.
pub fn attempt(input: &[u8], run: impl FnOnce()) {
    static LINES: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    static NEW_LINES: Mutex<Vec<String>> = Mutex::new(Vec::new());
    static SURVEY: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
        let folder = std::env::var_os("WAKELINE_FUZZ_SURVEY")?;
        std::fs::create_dir_all(&folder).unwrap();
        panic::set_hook(Box::new(|panic| {
            let at = panic.location().unwrap();
            let line = format!("{}-{}", at.file().rsplit("src/").next().unwrap(), at.line());
            if LINES.lock().unwrap().insert(line.clone()) {
                eprintln!("{panic}");
                NEW_LINES.lock().unwrap().push(line.replace('/', "-"));
            }
        }));
        Some(folder.into())
    });
    let Some(folder) = &*SURVEY else { return run() };
    let _ = panic::catch_unwind(AssertUnwindSafe(run));
    for line in NEW_LINES.lock().unwrap().drain(..) {
        std::fs::write(folder.join(line), input).unwrap();
    }
}
