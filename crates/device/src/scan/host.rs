//! The scan on the CPU. Its loops are shaped for the compiler to vectorise, and are compiled once for
//! each set of instructions. Every set gives the same result, to the bit.

use super::scalar::{brain_half, half};
use super::{Scalar, Tally, Want, hash};

/// What one thread takes at a time. It is fixed, so that no sum depends on the number of threads.
pub const CHUNK: usize = 1 << 20;
/// Each loop in turn reads this much, all but the first from the nearest cache.
const BLOCK: usize = 1024;
/// Floating-point sums that are kept apart, since the compiler may not reorder one.
const LANES: usize = 16;

pub struct Chunk<'a> {
    bytes: &'a [u8],
    /// From the start of the piece.
    offset: usize,
    scalar: Scalar,
}

pub fn chunks(bytes: &[u8], start: usize, scalar: Scalar) -> impl Iterator<Item = Chunk<'_>> {
    let offsets = (start..).step_by(CHUNK);
    bytes.chunks(CHUNK).zip(offsets).map(move |(bytes, offset)| Chunk { bytes, offset, scalar })
}

impl Chunk<'_> {
    pub fn scan(&self, want: Want) -> Tally {
        #[cfg(target_arch = "x86_64")]
        {
            use std::arch::is_x86_feature_detected as has;
            if has!("avx512bw") && has!("avx512dq") && has!("avx512vl") {
                // SAFETY: the CPU has them.
                return unsafe { self.with_avx512(want) };
            } else if has!("avx2") {
                // SAFETY: the CPU has it.
                return unsafe { self.with_avx2(want) };
            }
        }
        self.portably(want)
    }

    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx512bw,avx512dq,avx512vl")]
    fn with_avx512(&self, want: Want) -> Tally {
        self.portably(want)
    }

    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2")]
    fn with_avx2(&self, want: Want) -> Tally {
        self.portably(want)
    }

    #[inline(always)]
    fn portably(&self, want: Want) -> Tally {
        /// Those whose sum over a block is exact in a wider integer.
        macro_rules! narrow {
            ($type:ty, $wide:ty) => {{
                let mut tally = Tally::default();
                for (block, offset) in self.blocks() {
                    look_ahead(block);
                    let (mut min, mut max) = (<$type>::MAX, <$type>::MIN);
                    let (mut sum, mut absolute): ($wide, $wide) = (0, 0);
                    for bytes in block.as_chunks().0 {
                        let value = <$type>::from_le_bytes(*bytes);
                        (min, max) = (min.min(value), max.max(value));
                        sum = sum.wrapping_add(value.into());
                        absolute = absolute.wrapping_add(<$wide>::from(value).abs());
                    }
                    tally.add(&Tally {
                        hash: hash::of_words(block, offset),
                        min: min.into(),
                        max: max.into(),
                        sum: sum as f64,
                        absolute_sum: absolute as f64,
                        ..Tally::default()
                    });
                }
                tally
            }};
        }
        /// A float is not finite if it has all the bits of infinity.
        macro_rules! float {
            ($bits:ty, $infinity:expr, $value:expr) => {{
                let value = |bytes| f64::from($value(<$bits>::from_le_bytes(bytes)));
                let is_odd = |bytes| <$bits>::from_le_bytes(bytes) & $infinity == $infinity;
                match want {
                    Want::NonFinite => self.non_finite(is_odd, value),
                    Want::Fingerprint => self.fingerprint(value),
                }
            }};
        }
        match self.scalar {
            Scalar::F16 => float!(u16, 0x7c00, half),
            Scalar::Bf16 => float!(u16, 0x7f80, brain_half),
            Scalar::F32 => float!(u32, 0xff << 23, f32::from_bits),
            Scalar::F64 => float!(u64, 0x7ff << 52, f64::from_bits),
            Scalar::F80 => self.extended(want),
            _ if want == Want::NonFinite => Tally::default(),
            Scalar::I8 => narrow!(i8, i32),
            Scalar::U8 => narrow!(u8, i32),
            Scalar::I16 => narrow!(i16, i32),
            Scalar::U16 => narrow!(u16, i32),
            Scalar::I32 => narrow!(i32, i64),
            Scalar::U32 => narrow!(u32, i64),
            Scalar::I64 => self.fingerprint(|bytes| i64::from_le_bytes(bytes) as f64),
            Scalar::U64 => self.fingerprint(|bytes| u64::from_le_bytes(bytes) as f64),
        }
    }

    #[inline(always)]
    fn blocks(&self) -> impl Iterator<Item = (&[u8], usize)> {
        self.bytes.chunks(BLOCK).enumerate().map(|(at, block)| (block, self.offset + at * BLOCK))
    }

    #[inline(always)]
    fn non_finite<const N: usize>(
        &self,
        is_odd: impl Fn([u8; N]) -> bool,
        value: impl Fn([u8; N]) -> f64,
    ) -> Tally {
        let mut tally = Tally::default();
        for (block, _) in self.blocks() {
            look_ahead(block);
            let (scalars, mut any) = (block.as_chunks().0, false);
            for bytes in scalars {
                any |= is_odd(*bytes);
            }
            if any {
                count(scalars, &value, &mut tally);
            }
        }
        tally
    }

    #[inline(always)]
    fn fingerprint<const N: usize>(&self, value: impl Fn([u8; N]) -> f64) -> Tally {
        let (mut tally, mut lanes) = (Tally::default(), Lanes::EMPTY);
        for (block, offset) in self.blocks() {
            look_ahead(block);
            tally.hash = tally.hash.wrapping_add(hash::of_words(block, offset));
            // Most blocks are all finite. The sums show when one was not, and it is read again.
            let (scalars, before) = (block.as_chunks().0, lanes);
            lanes.take::<N, false>(scalars, &value);
            if !lanes.absolute_sum.iter().fold(true, |all, sum| all & sum.is_finite()) {
                lanes = before;
                lanes.take::<N, true>(scalars, &value);
                count(scalars, &value, &mut tally);
            }
        }
        lanes.add_to(&mut tally);
        tally
    }

    fn extended(&self, want: Want) -> Tally {
        let (mut tally, mut lanes) = (Tally::default(), Lanes::EMPTY);
        let value = |bytes: [u8; 16]| Scalar::F80.read(&bytes);
        let scalars = self.bytes.as_chunks().0;
        count(scalars, &value, &mut tally);
        if want == Want::Fingerprint {
            lanes.take::<16, true>(scalars, &value);
            lanes.add_to(&mut tally);
            for (mut bytes, offset) in scalars.iter().copied().zip((self.offset..).step_by(16)) {
                bytes[10..].fill(0);
                tally.hash = tally.hash.wrapping_add(hash::of_words(&bytes, offset));
            }
        }
        tally
    }
}

/// The CPU's own prefetching stops at the end of each page, and while a block is read again.
#[inline(always)]
fn look_ahead(_block: &[u8]) {
    #[cfg(target_arch = "x86_64")]
    for line in 0..BLOCK / 64 {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: a prefetch never faults.
        unsafe {
            _mm_prefetch::<_MM_HINT_T0>(_block.as_ptr().wrapping_add(4096 + line * 64).cast())
        };
    }
}

#[inline(always)]
fn count<const N: usize>(scalars: &[[u8; N]], value: &impl Fn([u8; N]) -> f64, tally: &mut Tally) {
    for bytes in scalars {
        tally.nans += u64::from(value(*bytes).is_nan());
        tally.infinities += u64::from(value(*bytes).is_infinite());
    }
}

#[derive(Clone, Copy)]
struct Lanes {
    min: [f64; LANES],
    max: [f64; LANES],
    sum: [f64; LANES],
    absolute_sum: [f64; LANES],
}

impl Lanes {
    const EMPTY: Self = Self {
        min: [f64::INFINITY; LANES],
        max: [f64::NEG_INFINITY; LANES],
        sum: [0.0; LANES],
        absolute_sum: [0.0; LANES],
    };

    #[inline(always)]
    fn take<const N: usize, const ONLY_FINITE: bool>(
        &mut self,
        scalars: &[[u8; N]],
        value: &impl Fn([u8; N]) -> f64,
    ) {
        let (rows, rest) = scalars.as_chunks::<LANES>();
        for row in rows {
            for (lane, bytes) in row.iter().enumerate() {
                self.take_one::<ONLY_FINITE>(lane, value(*bytes));
            }
        }
        if !rest.is_empty() {
            // A copy, because lanes that are indexed at run time cannot stay in registers.
            let mut copy = *self;
            for (lane, bytes) in rest.iter().enumerate() {
                copy.take_one::<ONLY_FINITE>(lane, value(*bytes));
            }
            *self = copy;
        }
    }

    #[inline(always)]
    fn take_one<const ONLY_FINITE: bool>(&mut self, lane: usize, value: f64) {
        let counts = !ONLY_FINITE || value.is_finite();
        self.min[lane] = if counts & (value < self.min[lane]) { value } else { self.min[lane] };
        self.max[lane] = if counts & (value > self.max[lane]) { value } else { self.max[lane] };
        let value = if counts { value } else { 0.0 };
        self.sum[lane] += value;
        self.absolute_sum[lane] += value.abs();
    }

    #[inline(always)]
    fn add_to(self, tally: &mut Tally) {
        for lane in 0..LANES {
            let (min, max) = (self.min[lane], self.max[lane]);
            let (sum, absolute_sum) = (self.sum[lane], self.absolute_sum[lane]);
            tally.add(&Tally { min, max, sum, absolute_sum, ..Tally::default() });
        }
    }
}
