//! The agent's own heap.
//!
//! An event may arrive from inside the program's allocator, which would deadlock if we called it.
//! A heap of our own also still works after the program has corrupted its one.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::UnsafeCell;
use std::sync::{Mutex, MutexGuard, PoisonError};

use dlmalloc::Dlmalloc;

struct Heap(UnsafeCell<Mutex<Dlmalloc>>);

// SAFETY: the cell is replaced only while the process has one thread; the mutex guards the rest.
unsafe impl Sync for Heap {}

#[global_allocator]
static HEAP: Heap = Heap(UnsafeCell::new(Mutex::new(Dlmalloc::new())));

/// Starts an empty heap, since a thread that the fork left behind may have been changing the old.
///
/// # Safety
/// The process has one thread, and nothing allocated so far is ever freed or resized.
pub unsafe fn abandon() {
    // SAFETY: no other thread exists to hold a reference.
    unsafe { HEAP.0.get().write(Mutex::new(Dlmalloc::new())) };
}

/// Keeps every other thread out of the heap, if none is in it now. That includes the caller, whom a
/// signal may have interrupted there.
pub fn try_hold() -> Option<impl Drop> {
    // SAFETY: see `Sync` above.
    unsafe { &*HEAP.0.get() }.try_lock().ok()
}

impl Heap {
    fn lock(&self) -> MutexGuard<'_, Dlmalloc> {
        // SAFETY: see `Sync` above.
        unsafe { &*self.0.get() }.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

// SAFETY: each method hands its caller's guarantees on to dlmalloc, which asks for the same.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as for the impl.
        unsafe { self.lock().malloc(layout.size(), layout.align()) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as for the impl.
        unsafe { self.lock().free(block, layout.size(), layout.align()) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as for the impl.
        unsafe { self.lock().realloc(block, layout.size(), layout.align(), size) }
    }
}
