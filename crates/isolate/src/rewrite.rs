//! Turning the bytes of a library into those of a private copy. Nothing here touches the system.
//!
//! New names do not fit into the old string table. So a segment is appended, with new program
//! headers, dynamic entries and strings. No address in the library moves.

use std::collections::{HashMap, HashSet};
use std::ffi::{CStr, CString};

use object::elf;
use zerocopy::{Immutable, IntoBytes};

use crate::elf::{ABSOLUTE, Flaw, Header, Library, Relocation, Segment, Symbol};

/// The largest page of any supported system.
const PAGE: u64 = 0x10000;

pub struct Plan<'a> {
    pub soname: &'a CStr,
    /// New texts for dependencies' names and for search paths, by the old ones.
    pub renamed: &'a HashMap<CString, CString>,
    /// Symbols that lead to a given address, whoever defines them.
    pub pinned: &'a HashMap<CString, usize>,
    /// Unique symbols that remain one for the whole process.
    pub unique: &'a HashSet<CString>,
    /// Tells this copy's context from the others.
    pub context: u32,
}

/// `library` is what was read from `bytes`.
pub fn rewrite(mut bytes: Vec<u8>, library: &Library, plan: &Plan) -> Result<Vec<u8>, Flaw> {
    let mut strings = library.strings.clone();
    let mut add = |text: &CStr| {
        strings.extend(text.to_bytes_with_nul());
        (strings.len() - text.count_bytes() - 1) as u32
    };
    let mut dynamic = vec![[elf::DT_SONAME.into(), add(plan.soname).into()]];
    let absent = add(c"wakeline.absent");
    let mut rename = |old: u64| plan.renamed.get(library.string(old)).map(|new| add(new));
    for &[tag, value] in &library.dynamic {
        match u32::try_from(tag) {
            Ok(elf::DT_SONAME) => {}
            Ok(elf::DT_NEEDED | elf::DT_RPATH | elf::DT_RUNPATH) => {
                dynamic.push([tag, rename(value).map_or(value, u64::from)]);
            }
            _ => dynamic.push([tag, value]),
        }
    }
    dynamic.push([0, 0]);
    for &(at, mut need) in &library.version_needs {
        need.file = rename(need.file.into()).unwrap_or(need.file);
        put(&mut bytes, at, &need);
    }

    for (at, symbol) in &library.symbols {
        // The loader keeps one of each unique symbol, such as an inline function's static.
        if symbol.binding() == elf::STB_GNU_UNIQUE
            && !plan.unique.contains(library.string(symbol.name.into()))
        {
            put(&mut bytes, *at, &symbol.with_binding(elf::STB_GLOBAL));
        }
    }
    pin(&mut bytes, library, plan, absent);
    rename_registries(&mut bytes, library, plan.context);
    append(bytes, library, dynamic, &strings)
}

/// A weak symbol that nobody defines is 0, so its relocation gives just the addend. This way the
/// address is in place before any constructor runs.
fn pin(bytes: &mut [u8], library: &Library, plan: &Plan, absent: u32) {
    for (name, &(at, old)) in library.references().filter(|(_, (_, it))| it.gives_an_address()) {
        if let Some(&address) = plan.pinned.get(name) {
            let addend = old.addend.wrapping_add(address as u64);
            put(bytes, at, &Relocation { kind: ABSOLUTE, addend, ..old });
            put(bytes, library.symbols[old.symbol as usize].0, &Symbol::optional(absent));
        }
    }
}

/// nanobind and pybind11 keep their types and modules in the interpreter under fixed keys. A second
/// copy would be refused, or be handed the first one's. Only a key's start changes, since the linker
/// may have made its end another string.
fn rename_registries(bytes: &mut [u8], library: &Library, context: u32) {
    const KEYS: [&str; 3] = ["__nb_internals_", "__pybind11_internals_", "__pybind11_module_cache"];
    let tag = format!("__c{context:08x}");
    for load in library.loads().filter(|load| load.flags & elf::PF_W == 0) {
        let constants = &mut bytes[load.offset as usize..][..load.file_size as usize];
        let places = KEYS.iter().flat_map(|key| memchr::memmem::find_iter(constants, key));
        for at in places.collect::<Vec<_>>() {
            constants[at..][..tag.len()].copy_from_slice(tag.as_bytes());
        }
    }
}

fn append(
    mut bytes: Vec<u8>,
    library: &Library,
    mut dynamic: Vec<[u64; 2]>,
    strings: &[u8],
) -> Result<Vec<u8>, Flaw> {
    let mut header: Header = library.header;
    header.segment_count = header.segment_count.checked_add(1).ok_or(Flaw::Damaged)?;
    // On a page of its own, or the loader may look for the headers in the zeroed end of the data.
    let offset = (bytes.len() as u64).next_multiple_of(PAGE);
    let end = library.loads().map(|load| load.address + load.memory_size).max();
    let address = end.ok_or(Flaw::Damaged)?.next_multiple_of(PAGE);
    let part = |kind, start: usize, size: usize, alignment| Segment {
        kind,
        flags: elf::PF_R | elf::PF_W,
        offset: offset + start as u64,
        address: address + start as u64,
        physical_address: address + start as u64,
        file_size: size as u64,
        memory_size: size as u64,
        alignment,
    };
    let dynamic_at = usize::from(header.segment_count) * size_of::<Segment>();
    let strings_at = dynamic_at + dynamic.as_bytes().len();

    let mut segments = library.segments.clone();
    for segment in &mut segments {
        match segment.kind {
            elf::PT_PHDR => *segment = part(elf::PT_PHDR, 0, dynamic_at, 8),
            elf::PT_DYNAMIC => {
                *segment = part(elf::PT_DYNAMIC, dynamic_at, strings_at - dynamic_at, 8);
            }
            _ => {}
        }
    }
    // Aligned as the others are, since a wider alignment only wastes address space.
    let alignment = library.loads().map(|load| load.alignment).fold(PAGE, u64::min);
    segments.push(part(elf::PT_LOAD, 0, strings_at + strings.len(), alignment));
    for [tag, value] in &mut dynamic {
        match u32::try_from(*tag) {
            Ok(elf::DT_STRTAB) => *value = address + strings_at as u64,
            Ok(elf::DT_STRSZ) => *value = strings.len() as u64,
            _ => {}
        }
    }
    header.segments_at = offset;
    put(&mut bytes, 0, &header);
    bytes.reserve_exact(offset as usize + strings_at + strings.len() - bytes.len());
    bytes.resize(offset as usize, 0);
    for table in [segments.as_bytes(), dynamic.as_bytes(), strings] {
        bytes.extend_from_slice(table);
    }
    Ok(bytes)
}

/// Replaces an entry that was read from there.
fn put<T: IntoBytes + Immutable>(bytes: &mut [u8], at: usize, entry: &T) {
    bytes[at..][..size_of::<T>()].copy_from_slice(entry.as_bytes());
}

#[cfg(test)]
mod tests {
    use std::sync::LazyLock;

    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::loader::Handle;

    static ORIGINAL: LazyLock<Vec<u8>> = LazyLock::new(|| {
        std::fs::read(Handle::if_loaded(c"libgcc_s.so.1").unwrap().path()).unwrap()
    });

    fn copy_of(bytes: Vec<u8>) -> Result<Vec<u8>, Flaw> {
        let library = Library::read(&bytes)?;
        let plan = Plan {
            soname: c"copy",
            renamed: &[(c"libc.so.6".into(), c"a much longer name".into())].into(),
            pinned: &[(c"abort".into(), 0x1234)].into(),
            unique: &HashSet::new(),
            context: 7,
        };
        rewrite(bytes, &library, &plan)
    }

    #[test]
    fn a_copy_has_the_new_names_and_the_old_exports() {
        let old = Library::read(&ORIGINAL).unwrap();
        let new = Library::read(&copy_of(ORIGINAL.clone()).unwrap()).unwrap();
        assert_eq!(new.texts(elf::DT_SONAME).collect::<Vec<_>>(), [c"copy"]);
        assert!(new.texts(elf::DT_NEEDED).any(|name| name == c"a much longer name"));
        assert!(new.version_needs.iter().all(|(_, it)| new.string(it.file.into()) != c"libc.so.6"));
        assert!(new.references().any(|(_, (_, it))| it.addend == 0x1234));
        assert!(new.exports().map(|(name, _)| name).eq(old.exports().map(|(name, _)| name)));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 2000,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn damage_never_panics(
            blows in prop::collection::vec(
                (0..4usize, any::<Index>(), prop_oneof![any::<u64>(), 0..70_000u64, Just(!0)]),
                1..4,
            ),
            cut in prop::option::weighted(0.1, any::<Index>()),
        ) {
            let mut bytes = ORIGINAL.clone();
            let segments = Library::read(&bytes).unwrap().segments;
            let dynamic = segments.iter().find(|it| it.kind == elf::PT_DYNAMIC).unwrap();
            // The headers, the hash table, all tables, and the dynamic entries.
            let targets = [(0, 640), (640, 256), (0, 12_000), (dynamic.offset as usize, 480)];
            for (target, place, value) in blows {
                let (start, size) = targets[target];
                put(&mut bytes, start + place.index(size / 4) * 4, &value);
            }
            bytes.truncate(cut.map_or(usize::MAX, |cut| cut.index(bytes.len())));
            let _ = copy_of(bytes);
        }
    }
}
