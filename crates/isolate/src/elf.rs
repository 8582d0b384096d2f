//! Reading a shared library as the loader does, by its program headers. Any bytes may come in.

use std::ffi::CStr;

use object::elf;
use zerocopy::{FromBytes, Immutable, IntoBytes};

#[cfg(target_arch = "x86_64")]
mod machine {
    use object::elf::*;
    pub const NUMBER: u16 = EM_X86_64;
    pub const ABSOLUTE: u32 = R_X86_64_64;
    pub const GIVING_AN_ADDRESS: [u32; 3] = [ABSOLUTE, R_X86_64_GLOB_DAT, R_X86_64_JUMP_SLOT];
}
#[cfg(target_arch = "aarch64")]
mod machine {
    use object::elf::*;
    pub const NUMBER: u16 = EM_AARCH64;
    pub const ABSOLUTE: u32 = R_AARCH64_ABS64;
    pub const GIVING_AN_ADDRESS: [u32; 3] = [ABSOLUTE, R_AARCH64_GLOB_DAT, R_AARCH64_JUMP_SLOT];
}
pub use machine::ABSOLUTE;

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Flaw {
    #[error("is not an ELF file. Give a shared library, as built with -shared -fPIC")]
    NotElf,
    #[error("was built for another kind of processor")]
    Foreign,
    #[error("is not a shared library. Build it with -shared -fPIC")]
    NotLibrary,
    #[error("is damaged or cut short. Build or install it again")]
    Damaged,
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Header {
    identity: [u8; 16],
    kind: u16,
    machine: u16,
    version: u32,
    entry: u64,
    pub segments_at: u64,
    sections_at: u64,
    flags: u32,
    size: u16,
    segment_size: u16,
    pub segment_count: u16,
    sections: [u16; 3],
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Segment {
    pub kind: u32,
    pub flags: u32,
    pub offset: u64,
    pub address: u64,
    pub physical_address: u64,
    pub file_size: u64,
    pub memory_size: u64,
    pub alignment: u64,
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Symbol {
    pub name: u32,
    info: u8,
    visibility: u8,
    section: u16,
    value: u64,
    size: u64,
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Relocation {
    pub address: u64,
    pub kind: u32,
    pub symbol: u32,
    pub addend: u64,
}

/// The versions wanted of one dependency.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct VersionNeed {
    version_and_count: u32,
    pub file: u32,
    first: u32,
    next: u32,
}

/// An entry of a table, and its offset in the file.
pub type Placed<T> = (usize, T);

pub struct Library {
    pub header: Header,
    pub segments: Vec<Segment>,
    /// Tags and values, without the closing null.
    pub dynamic: Vec<[u64; 2]>,
    pub strings: Vec<u8>,
    pub symbols: Vec<Placed<Symbol>>,
    /// Those that name a symbol.
    pub relocations: Vec<Placed<Relocation>>,
    pub version_needs: Vec<Placed<VersionNeed>>,
}

impl Header {
    pub fn read(bytes: &[u8]) -> Result<Self, Flaw> {
        if !bytes.starts_with(&elf::ELFMAG) {
            return Err(Flaw::NotElf);
        }
        let header: Self = read(bytes, 0).ok_or(Flaw::Damaged)?;
        if header.identity[4..6] != [elf::ELFCLASS64, elf::ELFDATA2LSB]
            || header.machine != machine::NUMBER
        {
            return Err(Flaw::Foreign);
        }
        if header.kind == elf::ET_DYN { Ok(header) } else { Err(Flaw::NotLibrary) }
    }
}

impl Symbol {
    pub fn binding(&self) -> u8 {
        self.info >> 4
    }

    pub fn kind(&self) -> u8 {
        self.info & 0xf
    }

    pub fn with_binding(self, binding: u8) -> Self {
        Self { info: binding << 4 | self.kind(), ..self }
    }

    /// Code or data that others can bind to. Marks such as `_end` have no kind.
    pub fn is_exported(&self) -> bool {
        self.section != elf::SHN_UNDEF
            && self.binding() != elf::STB_LOCAL
            && self.kind() != elf::STT_NOTYPE
    }

    /// A weak reference, whose address is 0 if nothing has that name.
    pub fn optional(name: u32) -> Self {
        Self { name, info: elf::STB_WEAK << 4, visibility: 0, section: 0, value: 0, size: 0 }
    }
}

impl Relocation {
    pub fn gives_an_address(&self) -> bool {
        machine::GIVING_AN_ADDRESS.contains(&self.kind)
    }
}

impl Library {
    pub fn read(bytes: &[u8]) -> Result<Self, Flaw> {
        let library = Self::read_tables(bytes, Header::read(bytes)?).ok_or(Flaw::Damaged)?;
        let flags = library.value(elf::DT_FLAGS_1).unwrap_or(0);
        if flags & u64::from(elf::DF_1_PIE) == 0 { Ok(library) } else { Err(Flaw::NotLibrary) }
    }

    pub fn loads(&self) -> impl Iterator<Item = &Segment> {
        self.segments.iter().filter(|segment| segment.kind == elf::PT_LOAD)
    }

    pub fn string(&self, offset: u64) -> &CStr {
        let rest = self.strings.get(offset as usize..).unwrap_or_default();
        CStr::from_bytes_until_nul(rest).unwrap_or_default()
    }

    /// The strings of all dynamic entries with this tag.
    pub fn texts(&self, tag: u32) -> impl Iterator<Item = &CStr> {
        self.values(tag).map(|offset| self.string(offset))
    }

    pub fn exports(&self) -> impl Iterator<Item = (&CStr, &Symbol)> {
        let exported = self.symbols.iter().filter(|(_, symbol)| symbol.is_exported());
        exported.map(|(_, symbol)| (self.string(symbol.name.into()), symbol))
    }

    /// Each relocation that names a symbol, with that name.
    pub fn references(&self) -> impl Iterator<Item = (&CStr, &Placed<Relocation>)> {
        self.relocations.iter().map(|placed| {
            let (_, symbol) = self.symbols[placed.1.symbol as usize];
            (self.string(symbol.name.into()), placed)
        })
    }

    fn read_tables(bytes: &[u8], header: Header) -> Option<Self> {
        let segments: Vec<Segment> =
            table(bytes, header.segments_at as usize, header.segment_count.into())?
                .map(|(_, segment)| segment)
                .collect();
        let dynamic = segments.iter().find(|segment| segment.kind == elf::PT_DYNAMIC)?;
        let dynamic = table(bytes, dynamic.offset as usize, dynamic.file_size as usize / 16)?
            .map(|(_, entry): Placed<[u64; 2]>| entry)
            .take_while(|[tag, _]| *tag != 0)
            .collect();
        let mut library = Self {
            header,
            segments,
            dynamic,
            strings: Vec::new(),
            symbols: Vec::new(),
            relocations: Vec::new(),
            version_needs: Vec::new(),
        };
        for load in library.loads() {
            // The loader would map past the end of the file, and die of SIGBUS.
            bytes.get(load.offset as usize..)?.get(..load.file_size as usize)?;
            load.address.checked_add(load.memory_size).filter(|end| *end < 1 << 47)?;
        }
        let (at, size) = (library.place(elf::DT_STRTAB)?, library.value(elf::DT_STRSZ)?);
        library.strings = bytes.get(at..)?.get(..size as usize)?.to_vec();

        for (start, size) in [(elf::DT_RELA, elf::DT_RELASZ), (elf::DT_JMPREL, elf::DT_PLTRELSZ)] {
            let count = library.value(size).unwrap_or(0) as usize / size_of::<Relocation>();
            if count > 0 {
                let all = table::<Relocation>(bytes, library.place(start)?, count)?;
                library.relocations.extend(all.filter(|(_, it)| it.symbol != 0));
            }
        }
        let referenced = library.relocations.iter().map(|(_, it)| it.symbol as usize + 1);
        let count = referenced.fold(library.hashed_symbols(bytes)?, usize::max);
        library.symbols = table(bytes, library.place(elf::DT_SYMTAB)?, count)?.collect();

        let mut next = library.place(elf::DT_VERNEED);
        while let Some(at) = next {
            let need: VersionNeed = read(bytes, at)?;
            library.version_needs.push((at, need));
            next = (need.next != 0).then_some(at + need.next as usize);
        }
        Some(library)
    }

    /// In GNU's hash table, the last symbol ends the chain of the highest bucket.
    fn hashed_symbols(&self, bytes: &[u8]) -> Option<usize> {
        let Some(at) = self.place(elf::DT_GNU_HASH) else {
            return read::<u32>(bytes, self.place(elf::DT_HASH)? + 4).map(|count| count as usize);
        };
        let [buckets, first, filter_words] = read::<[u32; 3]>(bytes, at)?.map(|it| it as usize);
        let at = at + 16 + 8 * filter_words;
        let mut last = table::<u32>(bytes, at, buckets)?.map(|(_, it)| it as usize).max()?;
        if last < first.max(1) {
            return Some(0);
        }
        while read::<u32>(bytes, at + 4 * (buckets + last - first))? & 1 == 0 {
            last += 1;
        }
        Some(last + 1)
    }

    fn values(&self, tag: u32) -> impl Iterator<Item = u64> {
        self.dynamic.iter().filter(move |[it, _]| *it == u64::from(tag)).map(|[_, value]| *value)
    }

    fn value(&self, tag: u32) -> Option<u64> {
        self.values(tag).next()
    }

    /// Where in the file the table is that this tag points to.
    fn place(&self, tag: u32) -> Option<usize> {
        let address = self.value(tag)?;
        self.loads().find_map(|load| {
            let within = address.checked_sub(load.address).filter(|it| *it < load.file_size)?;
            Some((load.offset + within) as usize)
        })
    }
}

fn read<T: FromBytes>(bytes: &[u8], at: usize) -> Option<T> {
    T::read_from_prefix(bytes.get(at..)?).ok().map(|(value, _)| value)
}

fn table<T: FromBytes>(
    bytes: &[u8],
    at: usize,
    count: usize,
) -> Option<impl Iterator<Item = Placed<T>>> {
    let size = size_of::<T>();
    let entries = bytes.get(at..)?.get(..count.checked_mul(size)?)?.chunks_exact(size);
    Some(entries.enumerate().filter_map(move |(i, it)| Some((at + i * size, read(it, 0)?))))
}
