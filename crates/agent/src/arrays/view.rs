//! Learning what Kokkos does not tell a tool: whether an allocation is a View, and of what.
//!
//! A View's allocation starts with a header: a pointer to its record, then its label. The record is
//! on the host. Its first three words are its virtual table, the header's address, and the size with
//! the header. The table leads to the record's C++ type, which names the element type even in a
//! stripped program. If the View was initialised, the record also holds the data's address followed
//! by the number of elements. Any of this may have been overwritten, so no read here can fault.

use wakeline_format::array::{Found, Layout};

use super::access::peek;

/// The second is that of builds for AMD GPUs.
pub const HEADER_SIZES: [u64; 2] = [128, 256];
/// More than any version's record has before its count of elements.
const RECORD_WORDS: usize = 32;
const LONGEST_TYPE: usize = 4096;

/// `array` comes as Kokkos reported it, and is corrected if it is a View. `read_start` reads its
/// first bytes. Returns false if they could not be read, so that nothing was learnt.
pub fn look_into(array: &mut Found, label: &[u8], read_start: impl Fn(&mut [u8]) -> bool) -> bool {
    let mut pointer = [0; 8];
    if !read_start(&mut pointer) {
        return false;
    }
    if from_record(array, u64::from_ne_bytes(pointer)).is_none() && has_label(label, read_start) {
        array.data += HEADER_SIZES[usize::from(wakeline_device::amd::is_in_use())];
        array.layout = Layout::DamagedView;
    }
    true
}

fn from_record(array: &mut Found, record: u64) -> Option<()> {
    let mut bytes = [0; 8 * RECORD_WORDS];
    peek(record, &mut bytes);
    let words: Vec<_> = bytes.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word)).collect();
    let [table, header, size] = *words.first_chunk()?;
    // An empty View reports the size of its header.
    let (header_size, data_size) =
        if size == array.bytes { (size, 0) } else { (size.checked_sub(array.bytes)?, array.bytes) };
    if header != array.data || !HEADER_SIZES.contains(&header_size) {
        return None;
    }
    (array.data, array.bytes) = (header + header_size, data_size);
    let length = words.windows(2).find(|pair| pair[0] == array.data).map(|pair| pair[1]);
    array.layout = Layout::View { record_type: type_name(table).unwrap_or_default(), length };
    Some(())
}

/// In the Itanium ABI the word before a virtual table points to the type's description, whose
/// second word points to its mangled name.
fn type_name(table: u64) -> Option<String> {
    let word = |address| {
        let mut word = [0; 8];
        (peek(address, &mut word) == 8).then(|| u64::from_ne_bytes(word))
    };
    let mut name = vec![0; LONGEST_TYPE];
    peek(word(word(table.wrapping_sub(8))?.wrapping_add(8))?, &mut name);
    name.truncate(memchr::memchr(0, &name)?);
    String::from_utf8(name).ok()
}

fn has_label(label: &[u8], read_start: impl Fn(&mut [u8]) -> bool) -> bool {
    let label = &label[..label.len().min(HEADER_SIZES[0] as usize - 9)];
    let mut start = vec![0; 8 + label.len() + 1];
    !label.is_empty() && read_start(&mut start) && start[8..] == [label, &[0]].concat()
}
