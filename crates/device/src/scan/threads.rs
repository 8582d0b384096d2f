//! Threads that last for one scan. They are plain pthreads, because the standard library's would leave
//! thread-local destructors on the program's thread.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use rustix::fs::{Dir, Mode, OFlags};

/// More would add starts, and no bandwidth.
const MOST: usize = 64;

/// The results are in the items' order. The calling thread works too, alone if no other starts.
pub fn map<I: Sync, T: Send + Sync>(
    items: &[I],
    most: usize,
    work: impl Fn(&I) -> T + Sync,
) -> Vec<T> {
    let Some(cpus) = (most > 1).then(allowed_cpus).flatten() else {
        return items.iter().map(work).collect();
    };
    let results: Vec<_> = items.iter().map(|_| OnceLock::new()).collect();
    let next = AtomicUsize::new(0);
    let share = || {
        let indices = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        for index in indices.take_while(|index| *index < items.len()) {
            results[index].get_or_init(|| work(&items[index]));
        }
    };
    // SAFETY: it only reads the set.
    let count = most.min(MOST).min(unsafe { libc::CPU_COUNT(&cpus) } as usize);
    together(count, &cpus, &share);
    results.into_iter().filter_map(OnceLock::into_inner).collect()
}

fn together<F: Fn() + Sync>(count: usize, cpus: &libc::cpu_set_t, work: &F) {
    extern "C" fn body<F: Fn()>(work: *mut c_void) -> *mut c_void {
        // SAFETY: the work outlives the thread.
        unsafe { (*work.cast::<F>())() };
        null_mut()
    }
    let mut threads = Joined(Vec::with_capacity(count));
    // SAFETY: the attributes are initialised before use, and the threads are joined before returning.
    unsafe {
        let mut attributes = std::mem::zeroed();
        libc::pthread_attr_init(&mut attributes);
        libc::pthread_attr_setaffinity_np(&mut attributes, size_of_val(cpus), cpus);
        for _ in 1..count {
            let (mut thread, work) = (0, std::ptr::from_ref(work).cast_mut().cast());
            if libc::pthread_create(&mut thread, &attributes, body::<F>, work) != 0 {
                break;
            }
            threads.0.push(thread);
        }
        libc::pthread_attr_destroy(&mut attributes);
    }
    work();
}

struct Joined(Vec<libc::pthread_t>);

impl Drop for Joined {
    fn drop(&mut self) {
        for thread in &self.0 {
            // SAFETY: it is ours, and joined once.
            unsafe { libc::pthread_join(*thread, null_mut()) };
        }
    }
}

/// Those of any of the process's threads: OpenMP may have bound the calling one to a single core.
fn allowed_cpus() -> Option<libc::cpu_set_t> {
    type Mask = [u64; 16];
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let tasks = rustix::fs::open(c"/proc/self/task", flags, Mode::empty()).and_then(Dir::new);
    let ids = tasks.into_iter().flatten().flatten();
    let mut all = Mask::default();
    for id in ids.filter_map(|it| it.file_name().to_str().ok()?.parse().ok()).chain([0]) {
        let mut one = Mask::default();
        // SAFETY: the mask has the size given.
        unsafe { libc::sched_getaffinity(id, size_of::<Mask>(), one.as_mut_ptr().cast()) };
        all.iter_mut().zip(one).for_each(|(all, one)| *all |= one);
    }
    // SAFETY: a set is such a mask.
    (all != Mask::default()).then(|| unsafe { std::mem::transmute::<Mask, libc::cpu_set_t>(all) })
}
