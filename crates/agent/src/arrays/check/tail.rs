//! The end of a View, which cannot always be cleared when it is allocated.
//!
//! Kokkos reports the header's address with the data's size, and does not say whether there is a header.
//! So unless the heap vouches for them, the last bytes may be somebody else's, and are only read.
//! Whatever there still equals what was read then is taken for garbage.

use wakeline_device::scan::{self, Scalar};

#[derive(Clone)]
pub struct Tail {
    garbage: Vec<u8>,
    pub bytes: Vec<u8>,
    /// A bit for each scalar that has been seen to change.
    pub written: [u64; 4],
    scalar: Scalar,
}

impl Tail {
    pub const LONGEST: usize = 256;

    pub fn new(garbage: &[u8], scalar: Scalar) -> Self {
        Self { garbage: garbage.into(), bytes: garbage.into(), written: [0; 4], scalar }
    }

    pub fn count(&self) -> u64 {
        self.bytes.len() as u64 / self.scalar.size()
    }

    /// Once `bytes` have been read again.
    pub fn note_writes(&mut self) {
        let size = self.scalar.size() as usize;
        for (index, (now, before)) in
            self.bytes.chunks(size).zip(self.garbage.chunks(size)).enumerate()
        {
            self.written[index / 64] |= u64::from(now != before) << (index % 64);
        }
    }

    pub fn is_written(&self, index: u64) -> bool {
        self.written[index as usize / 64] >> (index % 64) & 1 != 0
    }

    /// As the bits of an `f64`.
    pub fn nonfinite_garbage(&self) -> impl Iterator<Item = u64> {
        let all = (0..).zip(self.garbage.chunks(self.scalar.size() as usize));
        all.filter(|(index, _)| self.scalar.is_float() && !self.is_written(*index))
            .map(|(_, bytes)| scan::value(bytes, self.scalar))
            .filter(|value| !value.is_finite())
            .map(f64::to_bits)
    }

    pub fn written_values(&self) -> impl Iterator<Item = (u64, f64)> {
        let all = (0..).zip(self.bytes.chunks(self.scalar.size() as usize));
        all.filter(|(index, _)| self.is_written(*index))
            .map(|(index, bytes)| (index, scan::value(bytes, self.scalar)))
    }
}
