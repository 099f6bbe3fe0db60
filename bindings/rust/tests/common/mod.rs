//! Seeded data, and the formula in f64.
#![allow(dead_code)] // each test program uses a part

use normops::{Error, ErrorKind, Kind};

pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1);
        (self.0 >> 33) as usize % limit
    }

    /// Values that every float type holds exactly, as it does the sum of any two.
    pub fn values(&mut self, count: usize) -> Vec<f64> {
        (0..count)
            .map(|_| self.below(128) as f64 / 16.0 - 3.0)
            .collect()
    }
}

/// The rows of x, normalized.
pub fn normalized(kind: Kind, x: &[f64], cols: usize, eps: f64) -> Vec<f64> {
    let normalize = |row: &[f64]| {
        let count = if kind == Kind::L2 { 1.0 } else { cols as f64 };
        let mean = match kind {
            Kind::Layer => row.iter().sum::<f64>() / count,
            _ => 0.0,
        };
        let variance = row.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / count;
        let norm = (variance + eps).sqrt();
        row.iter().map(|x| (x - mean) / norm).collect::<Vec<_>>()
    };
    x.chunks(cols).flat_map(normalize).collect()
}

/// Applies an operation to each element of `left`, repeating `right` as needed.
pub fn combine(left: &[f64], right: &[f64], operation: impl Fn(f64, f64) -> f64) -> Vec<f64> {
    let pairs = left.iter().zip(right.iter().cycle());
    pairs
        .map(|(&left, &right)| operation(left, right))
        .collect()
}

#[track_caller]
pub fn assert_near<T: Copy + Into<f64>>(actual: &[T], expected: &[f64], tolerance: f64) {
    assert_eq!(actual.len(), expected.len());
    for (index, (&actual, expected)) in actual.iter().zip(expected).enumerate() {
        let actual: f64 = actual.into();
        let near = (actual - expected).abs() <= tolerance * (1.0 + expected.abs());
        assert!(near, "element {index} is {actual}, not {expected}");
    }
}

#[track_caller]
pub fn assert_invalid<T: std::fmt::Debug>(result: Result<T, Error>, cause: &str) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidArgument, "{error}");
    assert!(error.to_string().contains(cause), "{error}");
}
