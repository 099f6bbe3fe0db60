use normops::{Bf16, BlockQ8K, BlockQ8_0, F16, F8E4M3};
use std::mem::size_of;

/// The definition of a binary float, for bits without a sign.
fn value(bits: u16, fraction_bits: u32, bias: i32) -> f64 {
    let one = 1 << fraction_bits;
    let fraction = f64::from(bits % one) / f64::from(one);
    match i32::from(bits / one) {
        0 => fraction * 2f64.powi(1 - bias),
        exponent => (1.0 + fraction) * 2f64.powi(exponent - bias),
    }
}

/// Every finite value, every tie, and the f32 on each side of every tie.
fn check_half(narrow: fn(f32) -> u16, widen: fn(u16) -> f32, fraction_bits: u32, bias: i32) {
    let infinity = 0x7FFF >> fraction_bits << fraction_bits;
    for (sign_bit, sign) in [(0, 1.0), (0x8000, -1.0)] {
        let exact = |bits| sign * value(bits, fraction_bits, bias);
        for bits in 0..infinity {
            let own = exact(bits) as f32;
            assert_eq!(widen(sign_bit | bits).to_bits(), own.to_bits());
            let tie = (((exact(bits) + exact(bits + 1)) / 2.0) as f32).to_bits();
            let rounded = [own.to_bits(), tie - 1, tie, tie + 1]
                .map(f32::from_bits)
                .map(narrow);
            let expected = [bits, bits, bits + bits % 2, bits + 1];
            assert_eq!(rounded, expected.map(|bits| sign_bit | bits));
        }
        assert_eq!(widen(sign_bit | infinity), sign as f32 * f32::INFINITY);
        for huge in [f32::MAX, f32::INFINITY] {
            assert_eq!(narrow(sign as f32 * huge), sign_bit | infinity);
        }
    }
    for nan in [0x7F80_0001, 0x7FFF_FFFF, 0xFFFF_FFFF] {
        assert!(widen(narrow(f32::from_bits(nan))).is_nan());
    }
}

#[test]
fn halves_widen_exactly_and_round_to_nearest_even() {
    check_half(|v| F16::from_f32(v).0, |bits| F16(bits).to_f32(), 10, 15);
    check_half(|v| Bf16::from_f32(v).0, |bits| Bf16(bits).to_f32(), 7, 127);
}

#[test]
fn fp8_widens_exactly() {
    for bits in 0..0x7F {
        let exact = value(bits.into(), 3, 7) as f32;
        assert_eq!(
            [bits, 0x80 | bits].map(|b| F8E4M3(b).to_f32()),
            [exact, -exact]
        );
    }
    assert_eq!(F8E4M3(0x7E).to_f32(), 448.0);
    assert!(F8E4M3(0x7F).to_f32().is_nan() && F8E4M3(0xFF).to_f32().is_nan());
}

#[test]
fn blocks_have_ggmls_sizes() {
    assert_eq!((size_of::<BlockQ8_0>(), size_of::<BlockQ8K>()), (34, 292));
}
