//! Telling the arrays what each launch and copy can touch.

use foldhash::fast::FixedState;
use hashbrown::HashMap;
use wakeline_device::nvidia::driver::{Driver, Residence};
use wakeline_device::nvidia::work::Transfer;
use wakeline_format::cpp::{demangle, parameter_types};
use wakeline_format::dtype;
use wakeline_format::log::{SiteId, SiteKind};

use super::call_kinds::Kind;
use super::calls::{DriverCall, STATE};
use super::transfer::Signature;
use crate::arrays::reach::typing::{self, Pointee};
use crate::arrays::reach::{self, Source};
use crate::gpu::calls;
use crate::os::cpython::PYTHON;
use crate::os::guard::guarded;
use crate::recorder::sites;
use crate::recorder::thread::Thread;

/// Their kernels use scratch memory as one type after another.
const LIBRARIES: [&str; 10] = [
    "Kokkos", "desul", "cublas", "cudnn", "cufft", "cusparse", "cusolver", "cutlass", "cub::",
    "nccl",
];

/// A thread's, by a kernel's handle and site. `None` where the driver does not tell.
#[derive(Default)]
pub struct Known(HashMap<(usize, SiteId), Option<Box<[Parameter]>>, FixedState>);

#[derive(Clone, Copy)]
struct Parameter {
    offset: usize,
    bytes: usize,
    pointee: Pointee,
}

impl DriverCall<'_> {
    #[inline(always)]
    pub fn before_launch(&self, thread: &mut Thread, kernel: Option<SiteId>) {
        if reach::options(thread).is_some() {
            self.type_blocks(thread, kernel);
        }
    }

    /// Python's libraries carve tensors of all types out of one block.
    pub fn type_blocks(&self, thread: &mut Thread, kernel: Option<SiteId>) {
        if thread.call.is_none() && PYTHON.own_thread.is_none() {
            guarded(|| {
                let pointers = self.pointers(thread, kernel?).filter(|_| !calls::is_capturing());
                typing::before_launch(thread, &pointers.unwrap_or_default());
                Some(())
            });
        }
    }

    /// Before the call's span ends, at which the arrays may be checked.
    #[inline(always)]
    pub fn after_work(&self, thread: &mut Thread, kernel: Option<SiteId>) {
        let label = thread.call.map(|it| it.0);
        match (self.call.kind, label.or(kernel)) {
            (Kind::Kernel { .. }, Some(row)) if reach::count(thread, row) => {
                let work = (row, self.stream_of_launch());
                let read = |thread: &mut Thread, words: &mut Vec<u64>| {
                    self.visit_parameters(thread, kernel?, |it, _| reach::add_addresses(words, it))
                };
                guarded(|| reach::launch(thread, work, read, is_foreign));
            }
            (Kind::Transfer(signature), _)
                if reach::options(thread).is_some()
                    || label.is_some_and(|it| reach::is_wanted(thread, it)) =>
            {
                guarded(|| self.after_transfer(thread, &signature, label));
            }
            (Kind::Graph, _) if reach::options(thread).is_some() => {
                let own =
                    || thread.site_of_parts(SiteKind::DeviceGraph, &[calls::GRAPH.to_bytes()]);
                let work = (label.or_else(own).unwrap_or(SiteId::NONE), self.stream(Some(1)));
                guarded(|| reach::unknown_work(thread, work));
            }
            _ => {}
        }
    }

    /// Only after such a copy or fill can the arrays have to look at a View's type.
    pub fn writes_what_a_gpu_can_use(&self, signature: &Signature) -> bool {
        match self.transfer(signature).filter(|_| !signature.is_batch()) {
            Some(Transfer::Fill { to, .. } | Transfer::Copy { to: Some(to), .. }) => is_foreign(to),
            _ => false,
        }
    }

    fn after_transfer(&self, thread: &mut Thread, signature: &Signature, label: Option<SiteId>) {
        let source = |address| match Driver::get().map(|driver| driver.residence(address)) {
            Some(Residence::Device(_)) => Source::Device(address),
            residence => Source::Host { address, is_pinned: residence == Some(Residence::Pinned) },
        };
        let own = || thread.site_of_parts(SiteKind::DeviceCopy, &[signature.name.to_bytes()]);
        let work = (label.or_else(own).unwrap_or(SiteId::NONE), self.stream(signature.stream_at));
        let moved = match self.transfer(signature).filter(|_| !signature.is_batch()) {
            Some(Transfer::Fill { to, bytes }) => (to, Source::Nothing, bytes),
            Some(Transfer::Copy { to: Some(to), from, bytes }) => {
                (to, from.map_or(Source::Nothing, source), bytes)
            }
            Some(Transfer::Copy { to: None, .. }) => return,
            None => return reach::unknown_work(thread, work),
        };
        reach::transfer(thread, work, moved, is_foreign);
    }

    /// Those words of a launch's parameters that may be addresses, each with the type that it points to.
    fn pointers(&self, thread: &mut Thread, kernel: SiteId) -> Option<Vec<(u64, Pointee)>> {
        let mut words = Vec::with_capacity(64);
        self.visit_parameters(thread, kernel, |value, pointee| {
            words.extend(reach::addresses_in(value).map(|it| (it, pointee)))
        })?;
        Some(words)
    }

    /// `None` where the driver does not tell their sizes.
    pub fn visit_parameters(
        &self,
        thread: &mut Thread,
        kernel: SiteId,
        mut visit: impl FnMut(&[u8], Pointee),
    ) -> Option<()> {
        let (handle, list, extra) = self.parameters()?;
        let known = thread.locals.get(STATE).parameters.0.entry((handle, kernel));
        let parameters = known.or_insert_with(|| describe(handle, kernel)).as_ref()?;
        for (index, Parameter { offset, bytes, pointee }) in parameters.iter().enumerate() {
            // SAFETY: the driver reads the same list, or else the same buffer, and that much of each.
            let value = unsafe {
                let start =
                    if list.is_null() { buffer_in(extra)?.add(*offset) } else { *list.add(index) };
                std::slice::from_raw_parts(start.as_ref()?, *bytes)
            };
            visit(value, *pointee);
        }
        Some(())
    }
}

/// A launch can be given all its parameters in one buffer, which a list of keys and values names.
///
/// # Safety
/// `extra` is null, or such a list.
unsafe fn buffer_in(mut extra: *const usize) -> Option<*const u8> {
    const END: usize = 0;
    const BUFFER_POINTER: usize = 1;
    // SAFETY: the caller's promise.
    unsafe {
        while *extra.as_ref().filter(|it| **it != END)? != BUFFER_POINTER {
            extra = extra.add(2);
        }
        Some(*extra.add(1) as *const u8)
    }
}

fn describe(handle: usize, kernel: SiteId) -> Option<Box<[Parameter]>> {
    let places = Driver::get()?.parameters_of(handle)?;
    let name = sites::by_id(kernel).and_then(|it| demangle(str::from_utf8(it.text()).ok()?));
    let name = name.unwrap_or_default();
    let is_a_librarys = LIBRARIES.iter().any(|it| name.contains(it));
    let types =
        Some(parameter_types(&name)).filter(|it| it.len() == places.len()).unwrap_or_default();
    let parameter = |(index, (offset, bytes))| {
        let element = types.get(index).and_then(|it: &&str| dtype::pointed_to(it));
        let pointee = match element {
            _ if is_a_librarys => Pointee::Scratch,
            Some(element) => Pointee::Numbers(element),
            None => Pointee::Unknown,
        };
        Parameter { offset, bytes, pointee }
    };
    Some(places.into_iter().enumerate().map(parameter).collect())
}

fn is_foreign(address: u64) -> bool {
    Driver::get().is_none_or(|driver| driver.residence(address) != Residence::Pageable)
}
