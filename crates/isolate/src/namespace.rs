//! The private libraries of one context.

use std::collections::HashMap;
use std::ffi::{CStr, CString};
use std::fs::{self, File};
use std::io::{self, Write};
use std::mem;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use object::elf;

use crate::binding::Binder;
use crate::elf::{Flaw, Library};
use crate::environment::Environment;
use crate::error::Error;
use crate::loader::{self, Handle, name_of, path_of};
use crate::rewrite::{Plan, rewrite};
use crate::search;
use crate::sharing::Sharing;

pub struct Namespace {
    number: u32,
    environment: &'static Environment,
    stand_ins: Vec<(CString, usize)>,
    copies: Vec<Copy>,
    dependencies: Vec<Handle>,
}

struct Copy {
    original: PathBuf,
    /// The original's device and inode.
    identity: (u64, u64),
    library: Library,
    /// The `DT_RPATH` of those that needed it.
    inherited: Vec<PathBuf>,
    renamed: HashMap<CString, CString>,
    /// The original's contents, until the copy is written.
    bytes: Vec<u8>,
    handle: Option<Handle>,
    name: CString,
    file: File,
}

impl Namespace {
    pub fn new(variables: Vec<CString>) -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        Self {
            number: COUNT.fetch_add(1, Relaxed),
            environment: Environment::new(variables),
            stand_ins: Vec::new(),
            copies: Vec::new(),
            dependencies: Vec::new(),
        }
    }

    /// Gives the name of the loaded copy. After a failure, nothing of the attempt is left.
    pub fn load(&mut self, path: &Path, sharing: &Sharing) -> Result<String, Error> {
        let (copies, dependencies) = (self.copies.len(), self.dependencies.len());
        let outcome = self.try_load(path, sharing);
        if outcome.is_err() {
            self.copies.truncate(copies);
            self.dependencies.truncate(dependencies);
        }
        outcome
    }

    pub fn address(&self, index: usize) -> Option<usize> {
        Some(self.copies.get(index)?.handle.as_ref()?.an_address_inside())
    }

    fn try_load(&mut self, path: &Path, sharing: &Sharing) -> Result<String, Error> {
        if sharing.includes(path) {
            return Err(Error::Shared(path.into()));
        }
        let name = name_of(path);
        let path = match name.to_bytes().contains(&b'/') {
            true => path.into(),
            false => search::find(&name, &self.library_path()).ok_or(Error::NotFound)?,
        };
        let first = self.copies.len();
        let root = self.add(&path, &[])?;
        let mut next = first;
        while next < self.copies.len() {
            self.add_dependencies(next, sharing)?;
            next += 1;
        }
        if root == first {
            self.link(first, sharing)?;
        }
        Ok(self.copies[root].name.to_string_lossy().into())
    }

    /// Gives the index of this file's copy, which is new unless the context has one.
    fn add(&mut self, path: &Path, inherited: &[PathBuf]) -> Result<usize, Error> {
        let unreadable = |why: io::Error| Error::Unreadable(path.into(), why);
        let status = fs::metadata(path).map_err(unreadable)?;
        let identity = (status.dev(), status.ino());
        if let Some(known) = self.copies.iter().position(|copy| copy.identity == identity) {
            return Ok(known);
        }
        if !status.is_file() {
            return Err(Error::Flawed(path.into(), Flaw::NotElf));
        }
        let bytes = fs::read(path).map_err(unreadable)?;
        let library = Library::read(&bytes).map_err(|flaw| Error::Flawed(path.into(), flaw))?;
        let (file, name) = loader::memory_file(path).map_err(Error::NoCopy)?;
        self.copies.push(Copy {
            original: std::path::absolute(path).map_err(unreadable)?,
            identity,
            library,
            inherited: inherited.into(),
            renamed: HashMap::new(),
            bytes,
            handle: None,
            name,
            file,
        });
        Ok(self.copies.len() - 1)
    }

    fn add_dependencies(&mut self, index: usize, sharing: &Sharing) -> Result<(), Error> {
        let Copy { original, library, inherited, .. } = &self.copies[index];
        let original = original.clone();
        let spelled = |tag| -> Vec<(CString, CString)> {
            let new = |old| CString::new(search::with_origin(old, &original)).unwrap_or_default();
            library.texts(tag).map(|old| (old.into(), new(old))).collect()
        };
        let folders = |lists: &[(CString, CString)]| -> Vec<PathBuf> {
            lists.iter().flat_map(|(_, list)| search::folders(list.as_bytes())).collect()
        };
        let [needed, rpath, runpath] =
            [elf::DT_NEEDED, elf::DT_RPATH, elf::DT_RUNPATH].map(spelled);
        let (handed_down, order) = if runpath.is_empty() {
            let handed_down = [folders(&rpath), inherited.clone()].concat();
            (handed_down.clone(), [handed_down, self.library_path()].concat())
        } else {
            (inherited.clone(), [self.library_path(), folders(&runpath)].concat())
        };

        let mut renamed: HashMap<_, _> = rpath.into_iter().chain(runpath).collect();
        for (old, name) in needed {
            let missing = || Error::Missing(original.clone(), path_of(&name).into());
            let new = if let Some(copy) = self.by_soname(&name) {
                copy.name.clone()
            } else if sharing.includes(path_of(&name)) {
                // Loaded now and on its own, or its symbols would bind to this context's copies.
                let handle = match Handle::if_loaded(&name) {
                    Some(handle) => handle,
                    None => {
                        let path = search::find(&name, &order).ok_or_else(missing)?;
                        Handle::open(&name_of(&path), libc::RTLD_LAZY).map_err(Error::Loader)?
                    }
                };
                let loaded_as = name_of(&handle.path());
                self.dependencies.push(handle);
                loaded_as
            } else {
                let path = search::find(&name, &order).ok_or_else(missing)?;
                let added = self.add(&path, &handed_down)?;
                self.copies[added].name.clone()
            };
            renamed.insert(old, new);
        }
        self.copies[index].renamed = renamed;
        Ok(())
    }

    /// Writes, loads and checks the copies from `first` on.
    fn link(&mut self, first: usize, sharing: &Sharing) -> Result<(), Error> {
        if self.stand_ins.is_empty() {
            self.stand_ins = self.environment.stand_ins().map_err(Error::NoCode)?;
        }
        self.environment.refresh();
        let contents: Vec<_> =
            self.copies[first..].iter_mut().map(|copy| mem::take(&mut copy.bytes)).collect();
        let new = &self.copies[first..];
        let exports = self.copies.iter().flat_map(|copy| copy.library.exports());
        let private = exports.map(|(name, _)| name).collect();
        let binder = Binder { private, dependencies: &self.dependencies, sharing };

        let is_shadowed = new.iter().any(|copy| binder.is_shadowed(&copy.library));
        for (copy, bytes) in new.iter().zip(contents) {
            let mut pinned =
                if is_shadowed { binder.interposed(&copy.library) } else { HashMap::new() };
            let stand_ins = self.stand_ins.iter().cloned();
            pinned.extend(stand_ins.filter(|(name, _)| !binder.private.contains(&**name)));
            let plan = Plan {
                soname: &copy.name,
                renamed: &copy.renamed,
                pinned: &pinned,
                unique: &binder.unique(&copy.library),
                context: self.number,
            };
            let bytes = rewrite(bytes, &copy.library, &plan)
                .map_err(|flaw| Error::Flawed(copy.original.clone(), flaw))?;
            (&copy.file).write_all(&bytes).map_err(Error::NoCopy)?;
        }

        // The first brings in all the others.
        let flags = libc::RTLD_NOW | if is_shadowed { libc::RTLD_DEEPBIND } else { 0 };
        let handles = new.iter().map(|copy| Handle::open(&copy.name, flags));
        let handles: Vec<_> = handles.collect::<Result<_, _>>().map_err(|it| self.explain(it))?;

        let all = self.copies.iter().flat_map(|copy| &copy.handle).chain(&handles);
        let inside: Vec<_> = self.copies.iter().zip(all).map(|(it, at)| it.range(at)).collect();
        for (copy, handle) in new.iter().zip(&handles) {
            // SAFETY: that is the handle of this library's copy.
            let leak = unsafe { binder.leak(&copy.library, handle.bias(), &inside) };
            if let Some((symbol, at)) = leak {
                return Err(Error::Leak {
                    library: copy.original.clone(),
                    symbol: symbol.to_string_lossy().into(),
                    provider: loader::provider(at).unwrap_or("an unknown library".into()),
                });
            }
        }
        for (copy, handle) in self.copies[first..].iter_mut().zip(handles) {
            copy.handle = Some(handle);
        }
        Ok(())
    }

    /// Puts the originals' names into a message of the loader.
    fn explain(&self, mut message: String) -> Error {
        for copy in &self.copies {
            for ending in [":", ")"] {
                let name = format!("{}{ending}", copy.name.to_string_lossy());
                message = message.replace(&name, &format!("{}{ending}", copy.original.display()));
            }
        }
        if message.contains("static TLS") {
            Error::StaticTls(message)
        } else {
            Error::Loader(message)
        }
    }

    fn by_soname(&self, name: &CStr) -> Option<&Copy> {
        self.copies.iter().find(|copy| copy.library.texts(elf::DT_SONAME).any(|it| it == name))
    }

    fn library_path(&self) -> Vec<PathBuf> {
        search::folders(self.environment.get(c"LD_LIBRARY_PATH").unwrap_or_default().to_bytes())
    }
}

impl Copy {
    fn range(&self, handle: &Handle) -> Range<usize> {
        let start = self.library.loads().map(|load| load.address).min().unwrap_or(0);
        let end = self.library.loads().map(|load| load.address + load.memory_size).max();
        let [start, end] =
            [start, end.unwrap_or(0)].map(|it| handle.bias().wrapping_add(it as usize));
        start..end + 1
    }
}
