//! Asking glibc's heap how far an allocation reaches, which Kokkos does not say.

use std::ffi::c_void;
use std::hint::black_box;

use crate::arrays::access::peek;

const WORD: u64 = size_of::<usize>() as u64;
/// Older Kokkos aligns a block itself, and keeps the block's address just before its own start.
const MOST_SHIFT: u64 = 64 + WORD;
/// The largest header, the alignment, and what `malloc` does not split off.
const MOST_SPARE: u64 = 256 + MOST_SHIFT + 64;
/// Flags in the word before a block, which holds its size.
const PREVIOUS_IS_IN_USE: u64 = 1;
const IS_MAPPED: u64 = 2;
const FLAGS: u64 = 7;

type Malloc = unsafe extern "C" fn(usize) -> *mut c_void;

unsafe extern "C" {
    fn __libc_malloc(bytes: usize) -> *mut c_void;
}

/// How much of the same block follows these bytes. `None` for another allocator's, and for a block
/// with a mapping of its own, which starts out as zeros.
pub fn spare_after(address: u64, bytes: u64) -> Option<u64> {
    // The compiler takes two functions for different, but these may be one.
    let [in_use, glibcs] = black_box([libc::malloc as Malloc, __libc_malloc as Malloc]);
    if !std::ptr::fn_addr_eq(in_use, glibcs) {
        return None;
    }
    let before = word_at(address.checked_sub(WORD)?)?;
    let is_shifted = (WORD..=MOST_SHIFT).contains(&address.wrapping_sub(before));
    let block = if is_shifted { before } else { address };
    let size = word_at(block.checked_sub(WORD)?).filter(|size| size & IS_MAPPED == 0)?;
    let end = (block - WORD).checked_add(size & !FLAGS)?;
    let spare = end.checked_sub(address + bytes).filter(|spare| *spare <= MOST_SPARE)?;
    (size & !FLAGS).is_multiple_of(2 * WORD).then_some(())?;
    (word_at(end)? & PREVIOUS_IS_IN_USE != 0).then_some(spare)
}

fn word_at(address: u64) -> Option<u64> {
    let mut word = [0; 8];
    (peek(address, &mut word) == word.len()).then(|| u64::from_ne_bytes(word))
}
