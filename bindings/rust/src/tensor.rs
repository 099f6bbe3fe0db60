//! Views of slices. Each is checked to lie within its slice, and the library touches nothing else.

use crate::sys::{normops_tensor, NORMOPS_MAX_DIMS};
use crate::{Element, Error};
use std::marker::PhantomData;

/// An input: a view of a slice, with up to 8 axes.
#[derive(Clone, Copy, Debug)]
pub struct Tensor<'a> {
    pub(crate) raw: normops_tensor,
    slice: PhantomData<&'a [u8]>,
}

/// An output: a view of a mutable slice, with up to 8 axes.
#[derive(Debug)]
pub struct TensorMut<'a> {
    pub(crate) raw: normops_tensor,
    slice: PhantomData<&'a mut [u8]>,
}

macro_rules! views {
    ($view:ident, $slice:ty, $pointer:ident) => {
        impl<'a> $view<'a> {
            /// The whole slice, in row-major order. For a slice of blocks, `shape` still counts
            /// elements.
            pub fn new<T: Element>(data: $slice, shape: &[usize]) -> Result<Self, Error> {
                Ok(Self {
                    raw: dense(data.$pointer(), data.len(), shape)?,
                    slice: PhantomData,
                })
            }

            /// Any view that lies within the slice. `offset` is the element at index 0 of every
            /// axis. `strides` count elements and may be negative, or 0 in an input.
            pub fn strided<T: Element>(
                data: $slice,
                offset: usize,
                shape: &[usize],
                strides: &[isize],
            ) -> Result<Self, Error> {
                Ok(Self {
                    raw: strided(data.$pointer(), data.len(), offset, shape, strides)?,
                    slice: PhantomData,
                })
            }

            /// The whole slice, as one axis.
            pub fn vector<T: Element>(data: $slice) -> Self {
                let shape = [data.len() * T::ELEMENTS];
                Self::new(data, &shape).expect("a slice fits its own length")
            }
        }

        // SAFETY: a view stands for a borrowed slice of `Send + Sync` values.
        unsafe impl Send for $view<'_> {}
        // SAFETY: a shared reference to a view allows no write.
        unsafe impl Sync for $view<'_> {}
    };
}

views!(Tensor, &'a [T], as_ptr);
views!(TensorMut, &'a mut [T], as_mut_ptr);

/// A tensor of that shape, with strides of 0.
fn shaped<T: Element>(data: *const T, shape: &[usize]) -> Result<normops_tensor, Error> {
    if shape.len() > NORMOPS_MAX_DIMS {
        let cause = format!("shape {shape:?} has more than {NORMOPS_MAX_DIMS} axes");
        return Err(Error::invalid(cause));
    }
    let mut tensor = normops_tensor {
        data: data as *mut _,
        dtype: T::DTYPE,
        ndim: shape.len() as i32,
        shape: [0; NORMOPS_MAX_DIMS],
        strides: [0; NORMOPS_MAX_DIMS],
    };
    for (to, &extent) in tensor.shape.iter_mut().zip(shape) {
        *to = i64::try_from(extent)
            .map_err(|_| Error::invalid(format!("shape {shape:?} is too large")))?;
    }
    Ok(tensor)
}

fn dense<T: Element>(data: *const T, len: usize, shape: &[usize]) -> Result<normops_tensor, Error> {
    let mut tensor = shaped(data, shape)?;
    // A product that saturates is longer than any slice, unless an extent of 0 follows.
    let mut stride = 1i64;
    for axis in (0..shape.len()).rev() {
        tensor.strides[axis] = stride;
        stride = stride.saturating_mul(tensor.shape[axis]);
    }
    let elements = len * T::ELEMENTS;
    if stride != elements as i64 {
        let cause = format!("shape {shape:?} does not match a slice of {elements} elements");
        return Err(Error::invalid(cause));
    }
    Ok(tensor)
}

fn strided<T: Element>(
    data: *const T,
    len: usize,
    offset: usize,
    shape: &[usize],
    strides: &[isize],
) -> Result<normops_tensor, Error> {
    let refuse = |cause: &str| {
        let view = format!("shape {shape:?} with strides {strides:?} at offset {offset}");
        Err(Error::invalid(format!("{view} {cause}")))
    };
    if strides.len() != shape.len() {
        return refuse("needs one stride for each axis");
    }
    if offset % T::ELEMENTS != 0 {
        return refuse("starts inside a block");
    }
    let mut tensor = shaped(data.wrapping_add(offset / T::ELEMENTS), shape)?;
    let (mut lowest, mut highest) = (offset as i128, offset as i128);
    for (axis, &stride) in strides.iter().enumerate() {
        tensor.strides[axis] = stride as i64;
        let reach = (shape[axis] as i128 - 1) * stride as i128;
        lowest = lowest.saturating_add(reach.min(0));
        highest = highest.saturating_add(reach.max(0));
    }
    let elements = len * T::ELEMENTS;
    if !shape.contains(&0) && (lowest < 0 || highest >= elements as i128) {
        return refuse(&format!("reaches outside a slice of {elements} elements"));
    }
    Ok(tensor)
}

/// An optional field of the C structs.
pub(crate) fn pointer<T>(field: &Option<T>) -> *const T {
    field.as_ref().map_or(std::ptr::null(), |value| value)
}
