//! The types of array elements that Wakeline knows.

use serde::{Deserialize, Serialize};

/// Named as in NumPy. The numbers are those of `enum wakeline_type` in `wakeline.h`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Element {
    Bool = 1,
    Int8,
    Uint8,
    Int16,
    Uint16,
    Int32,
    Uint32,
    Int64,
    Uint64,
    Float16,
    Bfloat16,
    Float32,
    Float64,
    Complex64,
    Complex128,
    /// x86-64's `long double`: 80 bits in 16 bytes.
    Float128,
}

use Element::*;

impl Element {
    pub fn from_code(code: i32) -> Option<Self> {
        let all = [
            Bool, Int8, Uint8, Int16, Uint16, Int32, Uint32, Int64, Uint64, Float16, Bfloat16,
            Float32, Float64, Complex64, Complex128, Float128,
        ];
        all.into_iter().find(|element| *element as i32 == code)
    }

    /// As a log has it, which unlike `wakeline.h` knows every one.
    pub fn from_number(number: u32) -> Option<Self> {
        Self::from_code(number as i32).or((number == Float128 as u32).then_some(Float128))
    }

    pub fn is_floating(self) -> bool {
        self as u32 >= Float16 as u32
    }

    pub fn size(self) -> u64 {
        match self {
            Bool | Int8 | Uint8 => 1,
            Int16 | Uint16 | Float16 | Bfloat16 => 2,
            Int32 | Uint32 | Float32 => 4,
            Int64 | Uint64 | Float64 | Complex64 => 8,
            Complex128 | Float128 => 16,
        }
    }

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

/// Which index varies fastest in memory: the last in C, the first in Fortran.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    #[default]
    C,
    F,
}
