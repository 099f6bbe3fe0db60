//! The types that tensors hold. None has padding, and any bits are a valid value of each.

use crate::sys;

pub(crate) mod sealed {
    pub trait Format {
        const DTYPE: crate::sys::normops_dtype;
        /// How many of a tensor's elements one value holds.
        const ELEMENTS: usize;
    }
}

/// What a tensor's slice may hold: a [`Float`], or a quantized type or block.
pub trait Element: sealed::Format + Copy + Default + Send + Sync {}

/// `f32`, `f64`, [`F16`] or [`Bf16`]; with the feature `half`, also that crate's `f16` and `bf16`.
pub trait Float: Element {}

macro_rules! elements {
    ($($type:ty: $dtype:ident, $elements:literal;)*) => {$(
        impl sealed::Format for $type {
            const DTYPE: sys::normops_dtype = sys::$dtype;
            const ELEMENTS: usize = $elements;
        }
        impl Element for $type {}
    )*};
}

elements! {
    f32: NORMOPS_F32, 1;
    f64: NORMOPS_F64, 1;
    F16: NORMOPS_F16, 1;
    Bf16: NORMOPS_BF16, 1;
    i8: NORMOPS_I8, 1;
    F8E4M3: NORMOPS_F8_E4M3, 1;
    BlockQ8_0: NORMOPS_Q8_0, 32;
    BlockQ8K: NORMOPS_Q8_K, 256;
}

impl Float for f32 {}
impl Float for f64 {}
impl Float for F16 {}
impl Float for Bf16 {}

#[cfg(feature = "half")]
elements! {
    half::f16: NORMOPS_F16, 1;
    half::bf16: NORMOPS_BF16, 1;
}
#[cfg(feature = "half")]
impl Float for half::f16 {}
#[cfg(feature = "half")]
impl Float for half::bf16 {}

/// The bits of an IEEE binary16. `==` compares the bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct F16(pub u16);

/// The bits of a bfloat16. `==` compares the bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct Bf16(pub u16);

/// The bits of an OCP e4m3fn, which has no infinities and ends at 448. `==` compares the bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct F8E4M3(pub u8);

/// ggml's Q8_0: 32 elements, each `d * q[i]`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct BlockQ8_0 {
    /// The scale.
    pub d: F16,
    /// The quantized elements.
    pub q: [i8; 32],
}

/// ggml's Q8_K: 256 elements, each `d * q[i]`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C)]
pub struct BlockQ8K {
    /// The scale.
    pub d: f32,
    /// The quantized elements.
    pub q: [i8; 256],
    /// The sum of each 16 of `q`.
    pub sums: [i16; 16],
}

impl Default for BlockQ8K {
    fn default() -> Self {
        Self {
            d: 0.0,
            q: [0; 256],
            sums: [0; 16],
        }
    }
}

/// Drops the low bits of a number, rounding to nearest even.
fn round_off(bits: u32, dropped: u32) -> u32 {
    (bits + (1 << (dropped - 1)) - 1 + ((bits >> dropped) & 1)) >> dropped
}

/// The value of a narrow float's exponent and fraction fields, read as a finite number.
fn finite(fields: u32, fraction_bits: u32, bias: u32) -> f32 {
    let exponent = (fields >> fraction_bits).max(1);
    let significand = fields - ((exponent - 1) << fraction_bits);
    significand as f32 * f32::from_bits((127 + exponent - bias - fraction_bits) << 23)
}

fn signed(magnitude: f32, sign_bit: u32) -> f32 {
    f32::from_bits(magnitude.to_bits() | (sign_bit << 31))
}

impl F16 {
    /// Rounds to nearest even.
    pub fn from_f32(value: f32) -> Self {
        const SMALLEST_NORMAL: f32 = 1.0 / 16384.0;
        let magnitude = value.abs();
        let fields = if magnitude.is_nan() {
            0x7E00
        } else if magnitude >= SMALLEST_NORMAL {
            round_off(magnitude.to_bits() - ((127 - 15) << 23), 13).min(0x7C00)
        } else {
            // Just above 0.5, f32 has the spacing of binary16's subnormals.
            (magnitude + 0.5).to_bits() - 0.5f32.to_bits()
        };
        Self((((value.to_bits() >> 16) & 0x8000) | fields) as u16)
    }

    /// The exact value.
    pub fn to_f32(self) -> f32 {
        let magnitude = match self.0 & 0x7FFF {
            0x7C00 => f32::INFINITY,
            0x7C01.. => f32::NAN,
            fields => finite(fields.into(), 10, 15),
        };
        signed(magnitude, (self.0 >> 15).into())
    }
}

impl Bf16 {
    /// Rounds to nearest even.
    pub fn from_f32(value: f32) -> Self {
        if value.is_nan() {
            return Self((value.to_bits() >> 16) as u16 | 0x40);
        }
        Self(round_off(value.to_bits(), 16) as u16)
    }

    /// The exact value.
    pub fn to_f32(self) -> f32 {
        f32::from_bits(u32::from(self.0) << 16)
    }
}

impl F8E4M3 {
    /// The exact value.
    pub fn to_f32(self) -> f32 {
        let magnitude = match self.0 & 0x7F {
            0x7F => f32::NAN,
            fields => finite(fields.into(), 3, 7),
        };
        signed(magnitude, (self.0 >> 7).into())
    }
}
