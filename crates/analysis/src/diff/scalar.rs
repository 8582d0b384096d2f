//! The numbers that elements are made of. A complex element is two.

use wakeline_format::element::Element;

use crate::arrays::values::{Value, decode};

#[derive(Clone, Copy, PartialEq)]
pub struct Scalar(Element);

impl Scalar {
    pub fn of(element: Element) -> Self {
        Self(match element {
            Element::Complex64 => Element::Float32,
            Element::Complex128 => Element::Float64,
            other => other,
        })
    }

    pub fn size(self) -> usize {
        self.0.size() as usize
    }

    /// The bytes of each scalar, without the padding of a `long double`.
    pub fn split(self, bytes: &[u8]) -> impl ExactSizeIterator<Item = &[u8]> {
        bytes.chunks_exact(self.size()).map(|scalar| &scalar[..scalar.len().min(10)])
    }

    pub fn value(self, bytes: &[u8]) -> Value {
        match self.0 {
            Element::Bfloat16 => decode(Element::Float32, &[0, 0, bytes[0], bytes[1]]),
            element => decode(element, bytes),
        }
    }

    pub fn real(self, bytes: &[u8]) -> f64 {
        match self.value(bytes) {
            Value::Integer(integer) => integer as f64,
            Value::Real(real) | Value::Complex(real, _) => real,
        }
    }

    /// How many steps from one floating-point number to the next lead from `a` to `b`.
    pub fn ulps(self, a: &[u8], b: &[u8]) -> u64 {
        let place = |bytes: &[u8]| {
            let bits = bytes.iter().rfold(0, |bits, byte| bits << 8 | i128::from(*byte));
            let sign = 1 << (8 * bytes.len() - 1);
            let magnitude = match bits & (sign - 1) {
                // x87's format spells out the leading one.
                it if self.0 == Element::Float128 => it >> 64 << 63 | it & i128::from(i64::MAX),
                it => it,
            };
            if bits & sign == 0 { magnitude } else { -magnitude }
        };
        place(a).abs_diff(place(b)).try_into().unwrap_or(u64::MAX)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ulps_count_across_zero_and_across_exponents() {
        let ulps = |a: f32, b: f32| {
            Scalar::of(Element::Complex64).ulps(&a.to_le_bytes(), &b.to_le_bytes())
        };
        let least = f32::from_bits(1);
        assert_eq!([ulps(0.0, -0.0), ulps(least, -least), ulps(1.0, 2.0)], [0, 2, 1 << 23]);
        let (one, just_below) = (0x3fff_8000_0000_0000_0000_u128, 0x3ffe_ffff_ffff_ffff_ffff_u128);
        let extended = Scalar::of(Element::Float128);
        assert_eq!(extended.ulps(&one.to_le_bytes()[..10], &just_below.to_le_bytes()[..10]), 1);
    }
}
