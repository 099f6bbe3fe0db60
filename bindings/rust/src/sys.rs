//! The raw declarations of `normops.h`, which documents them.
#![allow(missing_docs, non_camel_case_types)]

use std::os::raw::{c_char, c_void};

pub type normops_status = i32;
pub const NORMOPS_OK: normops_status = 0;
pub const NORMOPS_INVALID_ARGUMENT: normops_status = 1;
pub const NORMOPS_UNSUPPORTED: normops_status = 2;
pub const NORMOPS_OUT_OF_MEMORY: normops_status = 3;

pub type normops_dtype = i32;
pub const NORMOPS_F32: normops_dtype = 1;
pub const NORMOPS_F16: normops_dtype = 2;
pub const NORMOPS_BF16: normops_dtype = 3;
pub const NORMOPS_F64: normops_dtype = 4;
pub const NORMOPS_I8: normops_dtype = 5;
pub const NORMOPS_F8_E4M3: normops_dtype = 6;
pub const NORMOPS_Q8_0: normops_dtype = 7;
pub const NORMOPS_Q8_K: normops_dtype = 8;

pub type normops_kind = i32;
pub const NORMOPS_RMS: normops_kind = 1;
pub const NORMOPS_LAYER: normops_kind = 2;
pub const NORMOPS_L2: normops_kind = 3;

pub const NORMOPS_L2_CLAMP: u32 = 1;
pub const NORMOPS_ROUND_BEFORE_WEIGHT: u32 = 2;
pub const NORMOPS_GIVEN_STATS: u32 = 4;
pub const NORMOPS_SILU: u32 = 8;
pub const NORMOPS_SIGMOID: u32 = 16;
pub const NORMOPS_GATE_FIRST: u32 = 32;
pub const NORMOPS_UNROUNDED_SUM: u32 = 64;
pub const NORMOPS_GIVEN_SCALE: u32 = 128;
pub const NORMOPS_RELU: u32 = 256;
pub const NORMOPS_GELU: u32 = 512;
pub const NORMOPS_GELU_TANH: u32 = 1024;
pub const NORMOPS_ROTARY_ADJACENT: u32 = 2048;

/// A flag of [`normops_grads`].
pub const NORMOPS_FROZEN_STATS: u32 = 1;

pub const NORMOPS_MAX_DIMS: usize = 8;

#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct normops_tensor {
    pub data: *mut c_void,
    pub dtype: normops_dtype,
    pub ndim: i32,
    pub shape: [i64; NORMOPS_MAX_DIMS],
    pub strides: [i64; NORMOPS_MAX_DIMS],
}

pub type normops_task = unsafe extern "C" fn(arg: *mut c_void, index: usize);
pub type normops_parallel_for =
    unsafe extern "C" fn(context: *mut c_void, task: normops_task, arg: *mut c_void, count: usize);

#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct normops_executor {
    pub parallel_for: Option<normops_parallel_for>,
    pub context: *mut c_void,
    pub threads: usize,
}

#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct normops_args {
    pub struct_size: u32,
    pub kind: normops_kind,
    pub flags: u32,
    pub num_axes: i32,
    pub axes: [i32; NORMOPS_MAX_DIMS],
    pub eps: f64,
    pub weight_offset: f64,
    pub x: *const normops_tensor,
    pub y: *const normops_tensor,
    pub weight: *const normops_tensor,
    pub bias: *const normops_tensor,
    pub residual: *const normops_tensor,
    pub residual_out: *const normops_tensor,
    pub mean: *const normops_tensor,
    pub variance: *const normops_tensor,
    pub rstd: *const normops_tensor,
    pub norm: *const normops_tensor,
    pub executor: *const normops_executor,
    pub reserved: *const c_void,
    pub gate: *const normops_tensor,
    pub q: *const normops_tensor,
    pub q_scale: *const normops_tensor,
    pub q_zero: *const normops_tensor,
    pub input_bias: *const normops_tensor,
    pub rotary_cos: *const normops_tensor,
    pub rotary_sin: *const normops_tensor,
    pub rotary_dim: i64,
}

#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct normops_grads {
    pub struct_size: u32,
    pub flags: u32,
    pub dy: *const normops_tensor,
    pub dresidual_out: *const normops_tensor,
    pub dx: *const normops_tensor,
    pub dweight: *const normops_tensor,
    pub dbias: *const normops_tensor,
}

extern "C" {
    pub fn normops_version() -> *const c_char;
    pub fn normops_isa() -> *const c_char;
    pub fn normops_set_isa(name: *const c_char) -> normops_status;
    pub fn normops_last_error() -> *const c_char;

    pub fn normops_rms_norm(
        dtype: normops_dtype,
        rows: usize,
        cols: usize,
        x: *const c_void,
        weight: *const c_void,
        eps: f64,
        y: *mut c_void,
    ) -> normops_status;
    pub fn normops_fused_add_rms_norm(
        dtype: normops_dtype,
        rows: usize,
        cols: usize,
        x: *mut c_void,
        residual: *mut c_void,
        weight: *const c_void,
        eps: f64,
    ) -> normops_status;
    pub fn normops_layer_norm(
        dtype: normops_dtype,
        rows: usize,
        cols: usize,
        x: *const c_void,
        weight: *const c_void,
        bias: *const c_void,
        eps: f64,
        y: *mut c_void,
    ) -> normops_status;
    pub fn normops_l2_norm(
        dtype: normops_dtype,
        rows: usize,
        cols: usize,
        x: *const c_void,
        eps: f64,
        y: *mut c_void,
    ) -> normops_status;

    pub fn normops_forward(args: *const normops_args) -> normops_status;
    pub fn normops_forward_part(
        args: *const normops_args,
        part: usize,
        parts: usize,
    ) -> normops_status;
    pub fn normops_backward(
        args: *const normops_args,
        grads: *const normops_grads,
    ) -> normops_status;
}
