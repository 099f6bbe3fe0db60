"""normops.h over PyTorch tensors, so that a test spells a recipe as docs/frameworks.md does."""

import ctypes
import os
from ctypes import POINTER, c_double, c_int32, c_int64, c_uint32, c_void_p

import torch

RMS, LAYER, L2 = 1, 2, 3
L2_CLAMP, ROUND_BEFORE_WEIGHT, GIVEN_STATS, SILU = 1, 2, 4, 8
SIGMOID, GATE_FIRST, UNROUNDED_SUM, GIVEN_SCALE = 16, 32, 64, 128
RELU, GELU, GELU_TANH, ROTARY_ADJACENT = 256, 512, 1024, 2048
FROZEN_STATS = 1
Q8_0, Q8_K = 7, 8
DTYPES = {
    torch.float32: 1,
    torch.float16: 2,
    torch.bfloat16: 3,
    torch.float64: 4,
    torch.int8: 5,
    torch.float8_e4m3fn: 6,
}
MAX_DIMS = 8

library = ctypes.CDLL(os.environ["NORMOPS_LIBRARY"])
library.normops_last_error.restype = ctypes.c_char_p


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("dtype", c_int32),
        ("ndim", c_int32),
        ("shape", c_int64 * MAX_DIMS),
        ("strides", c_int64 * MAX_DIMS),
    )


def tensor_fields(names):
    return [(name, POINTER(Tensor)) for name in names.split()]


class Args(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_uint32),
        ("kind", c_int32),
        ("flags", c_uint32),
        ("num_axes", c_int32),
        ("axes", c_int32 * MAX_DIMS),
        ("eps", c_double),
        ("weight_offset", c_double),
        *tensor_fields("x y weight bias residual residual_out mean variance rstd norm"),
        ("executor", c_void_p),
        ("reserved", c_void_p),
        *tensor_fields("gate q q_scale q_zero input_bias rotary_cos rotary_sin"),
        ("rotary_dim", c_int64),
    )


class Grads(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_uint32),
        ("flags", c_uint32),
        *tensor_fields("dy dresidual_out dx dweight dbias"),
    )


def describe(tensor):
    shape = tuple(tensor.shape)
    return Tensor(tensor.data_ptr(), DTYPES[tensor.dtype], len(shape), shape, tensor.stride())


def fill(struct_type, **fields):
    struct = struct_type(ctypes.sizeof(struct_type))
    for name, value in fields.items():
        assert hasattr(struct_type, name), name
        if isinstance(value, torch.Tensor):
            value = describe(value)
        setattr(struct, name, ctypes.pointer(value) if isinstance(value, Tensor) else value)
    return ctypes.byref(struct)


def make_args(kind, x, axes=(), **fields):
    return fill(Args, kind=kind, x=x, num_axes=len(axes), axes=tuple(axes), **fields)


def check(status):
    if status:
        raise RuntimeError(library.normops_last_error().decode())


def forward(kind, x, dtype=None, **fields):
    """Returns y. Unless it is among the fields, it is new, and of dtype or else x's type."""
    fields.setdefault("y", torch.full_like(x, torch.nan, dtype=dtype))
    check(library.normops_forward(make_args(kind, x, **fields)))
    return fields["y"]


def backward(kind, x, grads, **fields):
    check(library.normops_backward(make_args(kind, x, **fields), fill(Grads, **grads)))
