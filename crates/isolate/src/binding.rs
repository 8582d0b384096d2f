//! Seeing to it that the copies' symbols lead to each other, and checking that they do.

use std::collections::{HashMap, HashSet};
use std::ffi::{CStr, CString};
use std::ops::Range;

use object::elf;

use crate::elf::Library;
use crate::loader::{Handle, provider};
use crate::sharing::Sharing;

pub struct Binder<'a> {
    /// What the context's libraries export.
    pub private: HashSet<&'a CStr>,
    /// The shared libraries that they need.
    pub dependencies: &'a [Handle],
    pub sharing: &'a Sharing,
}

impl Binder<'_> {
    /// Whether the global scope, which the loader searches first, would take one of the context's
    /// symbols. It does when the original was loaded with `RTLD_GLOBAL`.
    pub fn is_shadowed(&self, library: &Library) -> bool {
        let global = Handle::global();
        let own = library.references().map(|(name, _)| name).filter(|it| self.private.contains(it));
        own.filter_map(|name| global.find(name)).any(|address| !self.is_shared(address))
    }

    /// `RTLD_DEEPBIND` cures that, but passes over preloaded libraries and the program's own copies
    /// of variables such as `environ`. These are the symbols that it must leave as they were.
    pub fn interposed(&self, library: &Library) -> HashMap<CString, usize> {
        let global = Handle::global();
        let references = library.references().filter(|(_, (_, it))| it.gives_an_address());
        let names = references.map(|(name, _)| name).filter(|name| !self.private.contains(name));
        names
            .filter_map(|name| Some((name, global.find(name)?)))
            .filter(|(name, address)| self.in_dependencies(name).is_some_and(|it| it != *address))
            .map(|(name, address)| (name.into(), address))
            .collect()
    }

    /// Unique symbols that a shared library has too, such as libstdc++'s empty string.
    pub fn unique(&self, library: &Library) -> HashSet<CString> {
        let unique = library.exports().filter(|(_, it)| it.binding() == elf::STB_GNU_UNIQUE);
        let is_shared = |name| self.in_dependencies(name).is_some_and(|it| self.is_shared(it));
        unique.filter(|(name, _)| is_shared(name)).map(|(name, _)| name.into()).collect()
    }

    /// A symbol of the context that the loader has bound outside it, and that address.
    ///
    /// # Safety
    /// A copy of `library` is loaded with this bias.
    pub unsafe fn leak<'l>(
        &self,
        library: &'l Library,
        bias: usize,
        inside: &[Range<usize>],
    ) -> Option<(&'l CStr, usize)> {
        library.references().find_map(|(name, (_, it))| {
            // A constructor may have changed a plain pointer, but not the loader's own tables.
            let is_slot = it.gives_an_address() && it.kind != crate::elf::ABSOLUTE;
            if !is_slot || !self.private.contains(name) {
                return None;
            }
            // SAFETY: the loader has written there.
            let address =
                unsafe { ((bias + it.address as usize) as *const usize).read_unaligned() };
            let is_fine =
                inside.iter().any(|range| range.contains(&address)) || self.is_shared(address);
            (!is_fine).then_some((name, address))
        })
    }

    fn in_dependencies(&self, name: &CStr) -> Option<usize> {
        self.dependencies.iter().find_map(|library| library.find(name))
    }

    fn is_shared(&self, address: usize) -> bool {
        // A preloaded library, such as an allocator, is meant to stand in for everybody.
        let is_preloaded = |path: &std::path::Path| {
            let list = std::env::var("LD_PRELOAD").unwrap_or_default();
            list.split([':', ' ']).any(|entry| !entry.is_empty() && path.ends_with(entry))
        };
        provider(address).is_some_and(|path| self.sharing.includes(&path) || is_preloaded(&path))
    }
}
