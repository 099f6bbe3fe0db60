mod common;

use common::{assert_invalid, assert_near, combine, normalized, Random};
use normops::{fused_add_rms_norm, l2_norm, layer_norm, rms_norm};
use normops::{Bf16, ErrorKind, Float, Kind, F16};

fn check_every_call<T: Float>(narrow: fn(f64) -> T, widen: fn(T) -> f64, tolerance: f64) {
    let typed = |values: &[f64]| values.iter().map(|&v| narrow(v)).collect::<Vec<_>>();
    let check = |actual: &[T], expected: &[f64]| {
        let actual: Vec<_> = actual.iter().map(|&v| widen(v)).collect();
        assert_near(&actual, expected, tolerance);
    };
    let mut random = Random(1);
    for _ in 0..100 {
        let (rows, cols, eps) = (random.below(5), 1 + random.below(300), 0.125);
        let [x, residual, weight, bias] = [rows, rows, 1, 1].map(|n| random.values(n * cols));
        let weighted = |kind, x| combine(&normalized(kind, x, cols, eps), &weight, |z, w| z * w);
        let [mut xs, mut sums, weights, biases] = [&x, &residual, &weight, &bias].map(|v| typed(v));
        let mut y = vec![T::default(); x.len()];

        rms_norm(&xs, None, cols, eps, &mut y).unwrap();
        check(&y, &normalized(Kind::Rms, &x, cols, eps));
        rms_norm(&xs, Some(&weights), cols, eps, &mut y).unwrap();
        check(&y, &weighted(Kind::Rms, &x));
        layer_norm(&xs, Some(&weights), Some(&biases), cols, eps, &mut y).unwrap();
        check(
            &y,
            &combine(&weighted(Kind::Layer, &x), &bias, |v, b| v + b),
        );
        l2_norm(&xs, cols, eps, &mut y).unwrap();
        check(&y, &normalized(Kind::L2, &x, cols, eps));

        fused_add_rms_norm(&mut xs, &mut sums, Some(&weights), cols, eps).unwrap();
        let sum = combine(&x, &residual, |x, r| x + r);
        check(&sums, &sum);
        check(&xs, &weighted(Kind::Rms, &sum));
    }
}

#[test]
fn every_call_and_type_follows_the_formula() {
    check_every_call(|v| v, |v| v, 1e-12);
    check_every_call(|v| v as f32, f64::from, 1e-5);
    check_every_call(|v| F16::from_f32(v as f32), |v| v.to_f32().into(), 5e-4);
    check_every_call(|v| Bf16::from_f32(v as f32), |v| v.to_f32().into(), 4e-3);
}

#[test]
fn a_slice_of_the_wrong_length_is_refused() {
    let x = [1.0f32; 6];
    let (mut y, mut other) = ([9.0; 7], [9.0; 7]);
    for length in [0, 3, 5, 7] {
        let y = &mut y[..length];
        assert_invalid(rms_norm(&x, None, 3, 0.0, y), "y has");
        assert_invalid(layer_norm(&x, None, None, 3, 0.0, y), "y has");
        assert_invalid(l2_norm(&x, 3, 0.0, y), "y has");
        assert_invalid(
            fused_add_rms_norm(&mut other[..6], y, None, 3, 0.0),
            "residual has",
        );
    }
    let (y, other) = (&mut y[..6], &mut other[..6]);
    for length in [0, 2, 4, 6] {
        let bad = Some(&x[..length]);
        assert_invalid(rms_norm(&x, bad, 3, 0.0, y), "weight has");
        assert_invalid(layer_norm(&x, bad, None, 3, 0.0, y), "weight has");
        assert_invalid(layer_norm(&x, None, bad, 3, 0.0, y), "bias has");
        assert_invalid(fused_add_rms_norm(other, y, bad, 3, 0.0), "weight has");
    }
    for cols in [0, 4, 7, usize::MAX] {
        assert_invalid(l2_norm(&x, cols, 0.0, y), "whole rows");
    }
    assert_eq!([y, other], [[9.0; 6]; 2]);
}

#[test]
fn the_librarys_refusals_keep_their_kind_and_cause() {
    assert_invalid(l2_norm(&[1.0f32], 1, -1.0, &mut [0.0]), "eps");
    assert_invalid(normops::set_isa(Some("a\0b")), "NUL");
    let error = normops::set_isa(Some("abacus")).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    assert!(error.to_string().contains("abacus"));
}

#[test]
fn the_tier_can_be_switched_and_restored() {
    let first = normops::isa();
    normops::set_isa(Some("scalar")).unwrap();
    assert_eq!(normops::isa(), "scalar");
    normops::set_isa(None).unwrap();
    assert_eq!(normops::isa(), first);
}
