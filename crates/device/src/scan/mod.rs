//! Counts the NaNs in arrays and takes their fingerprints, where the arrays are.

mod arithmetic;
mod hash;
mod host;
mod scalar;
mod threads;

pub use scalar::Scalar;

use crate::memory::{Context, Place, Result};

/// A run of scalars, aligned only as one of them is. It may be empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Piece {
    pub address: u64,
    pub count: u64,
    pub scalar: Scalar,
}

impl Piece {
    pub fn bytes(&self) -> u64 {
        self.count * self.scalar.size()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Want {
    /// Only `nans` and `infinities`.
    NonFinite,
    Fingerprint,
}

/// The counts and the hash are the same everywhere. The statistics are over the finite values, and
/// are summed in an order that is fixed for one kind of device.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tally {
    pub nans: u64,
    pub infinities: u64,
    pub hash: u64,
    pub min: f64,
    pub max: f64,
    pub sum: f64,
    pub absolute_sum: f64,
}

impl Default for Tally {
    fn default() -> Self {
        let (min, max) = (f64::INFINITY, f64::NEG_INFINITY);
        Self { nans: 0, infinities: 0, hash: 0, min, max, sum: 0.0, absolute_sum: 0.0 }
    }
}

impl Tally {
    fn add(&mut self, part: &Self) {
        self.nans += part.nans;
        self.infinities += part.infinities;
        self.hash = self.hash.wrapping_add(part.hash);
        self.min = self.min.min(part.min);
        self.max = self.max.max(part.max);
        self.sum += part.sum;
        self.absolute_sum += part.absolute_sum;
    }

    /// Once all of a piece's parts have been added.
    fn finish(mut self, bytes: u64, want: Want) -> Self {
        if want == Want::Fingerprint {
            self.hash = self.hash.wrapping_add(hash::of_length(bytes));
            // Which zero a comparison keeps depends on the order; this makes both positive.
            (self.min, self.max) = (self.min + 0.0, self.max + 0.0);
        }
        self
    }
}

/// Whether a scan has to read such scalars at all.
fn is_read(scalar: Scalar, want: Want) -> bool {
    want == Want::Fingerprint || scalar.is_float()
}

/// On the calling thread alone. Bytes after the last whole scalar are ignored.
pub fn of_bytes(bytes: &[u8], scalar: Scalar, want: Want) -> Tally {
    let bytes = &bytes[..bytes.len() - bytes.len() % scalar.size() as usize];
    arithmetic::quietly(|| {
        let mut tally = Tally::default();
        host::chunks(bytes, 0, scalar).for_each(|chunk| tally.add(&chunk.scan(want)));
        tally.finish(bytes.len() as u64, want)
    })
}

/// The scalar that `bytes` start with. NaN and the infinities stay what they are.
pub fn value(bytes: &[u8], scalar: Scalar) -> f64 {
    arithmetic::quietly(|| scalar.read(bytes))
}

/// Keeps what makes the next scan quick. A forked child needs a new one.
#[derive(Default)]
pub struct Scanner {
    /// For a device that cannot scan its own memory.
    copy: Vec<u8>,
}

impl Scanner {
    /// One tally for each piece.
    ///
    /// # Safety
    /// The pieces are readable at `place`. The caller has synchronised the device, and has blocked all
    /// asynchronous signals, since threads may be started.
    pub unsafe fn scan(
        &mut self,
        place: Place,
        pieces: &[Piece],
        want: Want,
    ) -> Result<Vec<Tally>> {
        arithmetic::quietly(|| {
            let sums = match place {
                // SAFETY: the caller's promise.
                Place::Host => unsafe { on_host(pieces, want) },
                Place::Device(context) => pieces
                    .iter()
                    .map(|it| self.by_copy(context, it, want))
                    .collect::<Result<_>>()?,
            };
            Ok(sums.into_iter().zip(pieces).map(|(sum, it)| sum.finish(it.bytes(), want)).collect())
        })
    }

    fn by_copy(&mut self, context: Context, piece: &Piece, want: Want) -> Result<Tally> {
        const AT_ONCE: usize = 16 * host::CHUNK;
        let bytes = if is_read(piece.scalar, want) { piece.bytes() as usize } else { 0 };
        self.copy.resize(self.copy.len().max(bytes.min(AT_ONCE)), 0);
        let mut tally = Tally::default();
        for offset in (0..bytes).step_by(AT_ONCE) {
            let copy = &mut self.copy[..AT_ONCE.min(bytes - offset)];
            context.read(piece.address + offset as u64, copy)?;
            host::chunks(copy, offset, piece.scalar).for_each(|it| tally.add(&it.scan(want)));
        }
        Ok(tally)
    }
}

/// # Safety
/// The pieces are readable.
unsafe fn on_host(pieces: &[Piece], want: Want) -> Vec<Tally> {
    let (mut chunks, mut total) = (Vec::new(), 0);
    for (index, piece) in pieces.iter().enumerate() {
        if piece.count > 0 && is_read(piece.scalar, want) {
            // SAFETY: the caller's promise.
            let bytes =
                unsafe { std::slice::from_raw_parts(piece.address as _, piece.bytes() as usize) };
            chunks.extend(host::chunks(bytes, 0, piece.scalar).map(|chunk| (index, chunk)));
            total += bytes.len();
        }
    }
    // A thread must have enough to read to be worth its start.
    let parts = threads::map(&chunks, total / (4 << 20), |(_, chunk)| chunk.scan(want));
    let mut tallies = vec![Tally::default(); pieces.len()];
    chunks.iter().zip(parts).for_each(|((index, _), part)| tallies[*index].add(&part));
    tallies
}

/// Sets memory to zero, and waits until that is done.
///
/// # Safety
/// The range is writable at `place`, and nothing else is using it.
pub unsafe fn clear(place: Place, address: u64, bytes: u64) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe {
        match place {
            _ if bytes == 0 => {}
            Place::Host => std::ptr::write_bytes(address as *mut u8, 0, bytes as usize),
            Place::Device(context) => {
                let zeros = vec![0u8; bytes.min(16 << 20) as usize];
                for offset in (0..bytes).step_by(zeros.len()) {
                    let length = (bytes - offset).min(zeros.len() as u64);
                    context.start_copy(address + offset, zeros.as_ptr() as u64, length)?;
                    context.synchronize()?;
                }
            }
        }
    }
    Ok(())
}
