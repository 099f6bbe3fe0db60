//! The row calls: contiguous rows of `cols` elements, and one type throughout.

use crate::error::{check, Error};
use crate::{sys, Float};
use std::ffi::c_void;

/// How many rows x holds, if the slice named has as many elements.
fn count_rows<T>(x: &[T], cols: usize, name: &str, other: &[T]) -> Result<usize, Error> {
    let (length, other) = (x.len(), other.len());
    let rows = length.checked_div(cols).unwrap_or(0);
    if rows * cols != length {
        let cause = format!("x has {length} elements, which are not whole rows of {cols} cols");
        return Err(Error::invalid(cause));
    }
    if other != length {
        let cause = format!("{name} has {other} elements, but x has {length}");
        return Err(Error::invalid(cause));
    }
    Ok(rows)
}

/// A weight or bias, as a pointer to `cols` elements or null.
fn parameter<T>(name: &str, slice: Option<&[T]>, cols: usize) -> Result<*const c_void, Error> {
    match slice {
        None => Ok(std::ptr::null()),
        Some(slice) if slice.len() == cols => Ok(slice.as_ptr().cast()),
        Some(slice) => Err(Error::invalid(format!(
            "{name} has {} elements, but cols is {cols}",
            slice.len()
        ))),
    }
}

/// `y = x / sqrt(avg(x²) + eps) * weight`, for each row of `cols` elements.
///
/// ```
/// let mut y = [0.0f32; 4];
/// normops::rms_norm(&[2.0, 2.0, -4.0, 4.0], Some(&[1.0, 3.0]), 2, 0.0, &mut y)?;
/// assert_eq!(y, [1.0, 3.0, -1.0, 3.0]);
/// # Ok::<(), normops::Error>(())
/// ```
pub fn rms_norm<T: Float>(
    x: &[T],
    weight: Option<&[T]>,
    cols: usize,
    eps: f64,
    y: &mut [T],
) -> Result<(), Error> {
    let rows = count_rows(x, cols, "y", y)?;
    let weight = parameter("weight", weight, cols)?;
    let (x, y) = (x.as_ptr().cast(), y.as_mut_ptr().cast());
    // SAFETY: every length has been checked, and the output is borrowed exclusively.
    check(unsafe { sys::normops_rms_norm(T::DTYPE, rows, cols, x, weight, eps, y) })
}

/// Adds `x` to `residual`, then writes the RMS norm of that sum to `x`.
///
/// ```
/// let (mut x, mut residual) = ([1.0f32, -3.0], [3.0, -1.0]);
/// normops::fused_add_rms_norm(&mut x, &mut residual, None, 2, 0.0)?;
/// assert_eq!((x, residual), ([1.0, -1.0], [4.0, -4.0]));
/// # Ok::<(), normops::Error>(())
/// ```
pub fn fused_add_rms_norm<T: Float>(
    x: &mut [T],
    residual: &mut [T],
    weight: Option<&[T]>,
    cols: usize,
    eps: f64,
) -> Result<(), Error> {
    let rows = count_rows(x, cols, "residual", residual)?;
    let weight = parameter("weight", weight, cols)?;
    let (x, sum) = (x.as_mut_ptr().cast(), residual.as_mut_ptr().cast());
    // SAFETY: every length has been checked, and both outputs are borrowed exclusively.
    check(unsafe { sys::normops_fused_add_rms_norm(T::DTYPE, rows, cols, x, sum, weight, eps) })
}

/// `y = (x - mean) / sqrt(variance + eps) * weight + bias`, for each row of `cols` elements.
///
/// ```
/// let mut y = [0.0f64; 2];
/// normops::layer_norm(&[1.0, 5.0], None, Some(&[10.0, 20.0]), 2, 0.0, &mut y)?;
/// assert_eq!(y, [9.0, 21.0]);
/// # Ok::<(), normops::Error>(())
/// ```
pub fn layer_norm<T: Float>(
    x: &[T],
    weight: Option<&[T]>,
    bias: Option<&[T]>,
    cols: usize,
    eps: f64,
    y: &mut [T],
) -> Result<(), Error> {
    let rows = count_rows(x, cols, "y", y)?;
    let weight = parameter("weight", weight, cols)?;
    let bias = parameter("bias", bias, cols)?;
    let (x, y) = (x.as_ptr().cast(), y.as_mut_ptr().cast());
    // SAFETY: every length has been checked, and the output is borrowed exclusively.
    check(unsafe { sys::normops_layer_norm(T::DTYPE, rows, cols, x, weight, bias, eps, y) })
}

/// `y = x / sqrt(sum(x²) + eps)`, for each row of `cols` elements.
///
/// ```
/// use normops::Bf16;
/// let mut y = [Bf16::default(); 4];
/// normops::l2_norm(&[Bf16::from_f32(3.0); 4], 4, 0.0, &mut y)?;
/// assert_eq!(y.map(Bf16::to_f32), [0.5; 4]);
/// # Ok::<(), normops::Error>(())
/// ```
pub fn l2_norm<T: Float>(x: &[T], cols: usize, eps: f64, y: &mut [T]) -> Result<(), Error> {
    let rows = count_rows(x, cols, "y", y)?;
    let (x, y) = (x.as_ptr().cast(), y.as_mut_ptr().cast());
    // SAFETY: every length has been checked, and the output is borrowed exclusively.
    check(unsafe { sys::normops_l2_norm(T::DTYPE, rows, cols, x, eps, y) })
}
