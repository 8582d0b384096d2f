//! One executable or library. Its unwind tables are read an entry at a time, because they can take a
//! hundred megabytes, and a mapping would kill us if the file were written over.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::{Arc, Mutex, PoisonError};

use foldhash::HashMap;
use gimli::{BaseAddresses, EhFrameHdr};
use object::elf::{FileHeader64, PF_X, PT_GNU_EH_FRAME, PT_LOAD, SHT_DYNSYM};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader, Sym};
use object::{NativeEndian, ReadCache};
use wakeline_format::samples;

use crate::rule::Rule;

const LONGEST_ENTRY: u32 = 1 << 20;
const RULES_KEPT: usize = 1 << 18;

pub struct Module {
    pub description: samples::Module,
    file: File,
    segments: Vec<Segment>,
    /// In the agent, the code that only passes the program's calls on.
    pub wrappers: Range<u64>,
    /// The address and the bytes of `.eh_frame_hdr`, which lists the functions.
    index: Option<(u64, Vec<u8>)>,
    rules: Mutex<HashMap<u64, Option<Arc<Rule>>>>,
}

struct Segment {
    address: u64,
    offset: u64,
    bytes: u64,
    is_code: bool,
}

impl Module {
    /// `path` is what the program calls the file. `None` unless that is a 64-bit ELF file.
    pub fn open(file: File, path: &str) -> Option<Self> {
        let (entry, contents) = (file.metadata().ok()?, ReadCache::new(&file));
        let header = FileHeader64::<NativeEndian>::parse(&contents).ok()?;
        let (mut segments, mut index) = (Vec::new(), None);
        for it in header.program_headers(NativeEndian, &contents).ok()? {
            let (address, (offset, bytes)) =
                (it.p_vaddr(NativeEndian), it.file_range(NativeEndian));
            let is_code = it.p_flags(NativeEndian) & PF_X != 0;
            match it.p_type(NativeEndian) {
                PT_LOAD => segments.push(Segment { address, offset, bytes, is_code }),
                PT_GNU_EH_FRAME => {
                    index = it.data(NativeEndian, &contents).ok().map(|it| (address, it.to_vec()))
                }
                _ => {}
            }
        }
        let description = Self::describe(path, &entry);
        let wrappers = || {
            let sections = header.sections(NativeEndian, &contents).ok()?;
            let (_, it) = sections.section_by_name(NativeEndian, b"wakeline_wrappers")?;
            Some(
                it.sh_addr(NativeEndian)
                    ..it.sh_addr(NativeEndian).checked_add(it.sh_size(NativeEndian))?,
            )
        };
        let wrappers =
            path.ends_with("/libwakeline.so").then(wrappers).flatten().unwrap_or_default();
        Some(Self { description, file, segments, wrappers, index, rules: Mutex::default() })
    }

    pub fn describe(path: &str, file: &std::fs::Metadata) -> samples::Module {
        let modified_ns = file.mtime().wrapping_mul(1_000_000_000).wrapping_add(file.mtime_nsec());
        samples::Module { path: path.into(), bytes: file.len(), modified_ns }
    }

    pub fn name(&self) -> &str {
        self.description.path.rsplit('/').next().unwrap_or_default()
    }

    /// What a process adds to the file's own addresses, if it has mapped the code at `offset` there.
    pub(crate) fn bias(&self, start: u64, offset: u64) -> Option<u64> {
        let holds = |it: &&Segment| it.is_code && offset < it.offset.saturating_add(it.bytes);
        let segment = self.segments.iter().find(holds)?;
        Some(start.wrapping_sub(offset).wrapping_add(segment.offset).wrapping_sub(segment.address))
    }

    /// Where each of these exported names is defined, and how far it reaches.
    pub(crate) fn exports<const N: usize>(&self, names: [&str; N]) -> [Option<Range<u64>>; N] {
        let contents = ReadCache::new(&self.file);
        let table = || {
            let header = FileHeader64::<NativeEndian>::parse(&contents).ok()?;
            let sections = header.sections(NativeEndian, &contents).ok()?;
            let symbols = sections.symbols(NativeEndian, &contents, SHT_DYNSYM).ok()?;
            let strings = sections.section(symbols.string_section()).ok()?;
            Some((symbols.symbols(), strings.data(NativeEndian, &contents).ok()?))
        };
        let (symbols, strings) = table().unwrap_or_default();
        names.map(|name| {
            let is_named = |at: u32| {
                let rest =
                    strings.get(at as usize..).and_then(|it| it.strip_prefix(name.as_bytes()));
                rest.is_some_and(|rest| rest.first() == Some(&0))
            };
            let mut defined = symbols.iter().filter(|it| !it.is_undefined(NativeEndian));
            let symbol = defined.find(|it| is_named(it.st_name(NativeEndian)))?;
            let start = symbol.st_value(NativeEndian);
            Some(start..start.saturating_add(symbol.st_size(NativeEndian)))
        })
    }

    pub(crate) fn rule(&self, address: u64) -> Option<Arc<Rule>> {
        let mut rules = self.rules.lock().unwrap_or_else(PoisonError::into_inner);
        if rules.len() >= RULES_KEPT {
            rules.clear();
        }
        rules.entry(address).or_insert_with(|| self.read_rule(address).map(Arc::new)).clone()
    }

    fn read_rule(&self, address: u64) -> Option<Rule> {
        // Linkers count the functions in 32 bits. A larger count would overflow gimli's search.
        let is_countable = |it: &&(u64, Vec<u8>)| it.1.get(2) == Some(&gimli::DW_EH_PE_udata4.0);
        let (position, index) = self.index.as_ref().filter(is_countable)?;
        let bases = BaseAddresses::default().set_eh_frame_hdr(*position);
        let index = EhFrameHdr::new(index, gimli::NativeEndian).parse(&bases, 8).ok()?;
        let position = index.table()?.lookup(address, &bases).ok()?.direct().ok()?;

        // A function's entry says how far back its common entry is. Here they stand side by side.
        let mut own = self.entry(position)?;
        let distance = own.get_mut(4..)?.first_chunk_mut()?;
        let mut entries = self
            .entry(position.checked_add(4)?.checked_sub(u32::from_ne_bytes(*distance).into())?)?;
        let offset = entries.len();
        *distance = (offset as u32 + 4).to_ne_bytes();
        entries.extend(own);
        Rule::read(&entries, offset, position.wrapping_sub(offset as u64), address)
    }

    fn entry(&self, address: u64) -> Option<Vec<u8>> {
        let mut length = [0; 4];
        self.read(address, &mut length)?;
        let length = Some(u32::from_ne_bytes(length)).filter(|it| *it < LONGEST_ENTRY)?;
        let mut entry = vec![0; 4 + length as usize];
        self.read(address, &mut entry).map(|()| entry)
    }

    pub(crate) fn read(&self, address: u64, into: &mut [u8]) -> Option<()> {
        let segment =
            self.segments.iter().find(|it| address.wrapping_sub(it.address) < it.bytes)?;
        let offset = segment.offset.checked_add(address.wrapping_sub(segment.address))?;
        self.file.read_exact_at(into, offset).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_index_that_claims_too_many_functions_gives_no_rule() {
        let open = || Module::open(File::open("/proc/self/exe").unwrap(), "test").unwrap();
        let (whole, mut forged) = (open(), open());
        let code = whole.segments.iter().find(|it| it.is_code).unwrap();
        let mut addresses = (code.address..code.address + code.bytes).step_by(4096);
        let address = addresses.find(|it| whole.rule(*it).is_some()).unwrap();

        let (_, index) = forged.index.as_mut().unwrap();
        index[2] = gimli::DW_EH_PE_udata8.0;
        index[8..16].fill(0xff);
        assert!(forged.rule(address).is_none());
    }
}
