#![doc = include_str!("../README.md")]
#![warn(missing_docs, unsafe_op_in_unsafe_fn)]
#![warn(clippy::undocumented_unsafe_blocks)]

mod element;
mod error;
mod executor;
mod grads;
mod norm;
mod parts;
mod rows;
pub mod sys;
mod tensor;

pub use element::{Bf16, BlockQ8K, BlockQ8_0, Element, Float, F16, F8E4M3};
pub use error::{Error, ErrorKind};
pub use executor::{Executor, Threads};
pub use grads::Grads;
pub use norm::{Activation, Kind, Norm};
pub use parts::{Part, Parts};
pub use rows::{fused_add_rms_norm, l2_norm, layer_norm, rms_norm};
pub use tensor::{Tensor, TensorMut};

use std::ffi::{CStr, CString};

/// The C library's version, "major.minor.patch".
pub fn version() -> &'static str {
    // SAFETY: the library returns a string constant.
    let text = unsafe { CStr::from_ptr(sys::normops_version()) };
    text.to_str().expect("a version is ASCII")
}

/// The tier in use, such as "avx2" or "neon".
pub fn isa() -> &'static str {
    // SAFETY: the library returns a string constant.
    let text = unsafe { CStr::from_ptr(sys::normops_isa()) };
    text.to_str().expect("a tier's name is ASCII")
}

/// Switches the whole process to a tier, for tests and benchmarks. `None` restores the first one.
/// It is refused while any [`Part`] of a call is alive.
pub fn set_isa(name: Option<&str>) -> Result<(), Error> {
    let name = name.map(CString::new).transpose();
    let name = name.map_err(|_| Error::invalid("name has a NUL byte"))?;
    let pointer = name.as_deref().map_or(std::ptr::null(), CStr::as_ptr);
    let calls_in_parts = parts::calls_in_parts();
    if *calls_in_parts > 0 {
        return Err(Error::invalid(
            "the tier cannot change while a call has parts",
        ));
    }
    // SAFETY: the pointer is null or a string that outlives the call.
    error::check(unsafe { sys::normops_set_isa(pointer) })
}
