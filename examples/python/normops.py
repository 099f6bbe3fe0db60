"""A ctypes binding of libnormops for NumPy arrays and PyTorch CPU tensors.

Nothing is copied or allocated: as in C, the caller passes the outputs. NORMOPS_LIBRARY is the
library's path; without it the dynamic loader looks for the installed one.
"""

import ctypes
import enum
import math
import os
from collections.abc import Sequence
from ctypes import POINTER, c_char_p, c_double, c_int32, c_int64, c_size_t, c_uint32, c_void_p
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any  # numpy.ndarray or torch.Tensor; naming the latter would require PyTorch

MAX_DIMS = 8
TIERS = ("scalar", "sse4", "avx2", "avx512", "avx512bf16", "neon")
DTYPES = {"float32": 1, "float16": 2, "bfloat16": 3, "float64": 4}


class Kind(enum.IntEnum):
    RMS = 1
    LAYER = 2
    L2 = 3


class Flag(enum.IntFlag):
    NONE = 0
    L2_CLAMP = 1
    ROUND_BEFORE_WEIGHT = 2
    GIVEN_STATS = 4


class UnsupportedError(ValueError):
    """A dtype, kind, flag or tier that this library or CPU lacks."""


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("dtype", c_int32),
        ("ndim", c_int32),
        ("shape", c_int64 * MAX_DIMS),
        ("strides", c_int64 * MAX_DIMS),
    )


_INPUTS_AND_OUTPUTS = ("x", "y", "weight", "bias", "residual", "residual_out")
_STATISTICS = ("mean", "variance", "rstd", "norm")
_GRADIENTS = ("dy", "dresidual_out", "dx", "dweight", "dbias")


class Args(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_uint32),
        ("kind", c_int32),
        ("flags", c_uint32),
        ("num_axes", c_int32),
        ("axes", c_int32 * MAX_DIMS),
        ("eps", c_double),
        ("weight_offset", c_double),
        *((name, POINTER(Tensor)) for name in _INPUTS_AND_OUTPUTS + _STATISTICS),
        ("executor", c_void_p),
        ("reserved", c_void_p),
    )


class Grads(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_uint32),
        ("flags", c_uint32),
        *((name, POINTER(Tensor)) for name in _GRADIENTS),
    )


lib = ctypes.CDLL(os.environ.get("NORMOPS_LIBRARY", "libnormops.so.1"))

_ROWS = (c_int32, c_size_t, c_size_t)  # dtype, rows, cols
lib.normops_version.restype = lib.normops_isa.restype = lib.normops_last_error.restype = c_char_p
lib.normops_set_isa.argtypes = (c_char_p,)
lib.normops_rms_norm.argtypes = (*_ROWS, c_void_p, c_void_p, c_double, c_void_p)
lib.normops_fused_add_rms_norm.argtypes = (*_ROWS, c_void_p, c_void_p, c_void_p, c_double)
lib.normops_layer_norm.argtypes = (*_ROWS, c_void_p, c_void_p, c_void_p, c_double, c_void_p)
lib.normops_l2_norm.argtypes = (*_ROWS, c_void_p, c_double, c_void_p)
lib.normops_forward.argtypes = (POINTER(Args),)
lib.normops_backward.argtypes = (POINTER(Args), POINTER(Grads))


def check(status: int) -> None:
    """Raises the exception for a status, with the library's message."""
    if status != 0:
        error = {2: UnsupportedError, 3: MemoryError}.get(status, ValueError)
        raise error(lib.normops_last_error().decode())


def version() -> str:
    return str(lib.normops_version().decode())


def isa() -> str:
    return str(lib.normops_isa().decode())


def set_isa(name: str | None) -> None:
    """Switches the process to a tier; None restores the load-time choice."""
    check(lib.normops_set_isa(None if name is None else name.encode()))


def _describe(name: str, array: Array, *, written: bool) -> Tensor:
    dtype = str(array.dtype).removeprefix("torch.")
    if dtype not in DTYPES:
        raise UnsupportedError(f"{name} has dtype {dtype}")
    if array.ndim > MAX_DIMS:
        raise ValueError(f"{name} has more than {MAX_DIMS} axes")
    if isinstance(array, np.ndarray):
        if written and not array.flags.writeable:
            raise ValueError(f"{name} is read-only")
        if any(stride % array.itemsize for stride in array.strides):
            raise ValueError(f"{name} has strides that are not whole elements")
        data = array.ctypes.data
        strides = tuple(stride // array.itemsize for stride in array.strides)
    elif array.is_cpu:
        data, strides = array.data_ptr(), array.stride()
    else:
        raise UnsupportedError(f"{name} is on {array.device}")
    return Tensor(data, DTYPES[dtype], array.ndim, tuple(array.shape), strides)


def _rows(x: Array) -> tuple[int, int, int]:
    if x.ndim == 0:
        raise ValueError("x has no axes")
    return _describe("x", x, written=False).dtype, math.prod(x.shape[:-1]), x.shape[-1]


def _address(name: str, array: Array | None, x: Array, *, written: bool = False) -> int | None:
    """A row call sees bare pointers, so the type, shape and layout must be checked here."""
    if array is None:
        return None
    shape = tuple(x.shape[-1:] if name in ("weight", "bias") else x.shape)
    dense = array.flags.c_contiguous if isinstance(array, np.ndarray) else array.is_contiguous()
    if array.dtype != x.dtype or tuple(array.shape) != shape or not dense:
        raise ValueError(f"{name} must be contiguous {x.dtype} of shape {shape}")
    address: int | None = _describe(name, array, written=written).data
    return address


def rms_norm(x: Array, weight: Array | None, eps: float, y: Array) -> None:
    inputs = _address("x", x, x), _address("weight", weight, x)
    check(lib.normops_rms_norm(*_rows(x), *inputs, eps, _address("y", y, x, written=True)))


def fused_add_rms_norm(x: Array, residual: Array, weight: Array | None, eps: float) -> None:
    """Writes x + residual to residual and its norm to x."""
    outputs = _address("x", x, x, written=True), _address("residual", residual, x, written=True)
    check(lib.normops_fused_add_rms_norm(*_rows(x), *outputs, _address("weight", weight, x), eps))


def layer_norm(x: Array, weight: Array | None, bias: Array | None, eps: float, y: Array) -> None:
    inputs = _address("x", x, x), _address("weight", weight, x), _address("bias", bias, x)
    check(lib.normops_layer_norm(*_rows(x), *inputs, eps, _address("y", y, x, written=True)))


def l2_norm(x: Array, eps: float, y: Array) -> None:
    output = _address("y", y, x, written=True)
    check(lib.normops_l2_norm(*_rows(x), _address("x", x, x), eps, output))


def _attach(
    struct: Args | Grads, arrays: dict[str, Array | None], outputs: tuple[str, ...]
) -> None:
    for name, array in arrays.items():
        if (name, POINTER(Tensor)) not in struct._fields_:
            raise TypeError(f"unknown tensor {name}")
        if array is not None:
            setattr(struct, name, ctypes.pointer(_describe(name, array, written=name in outputs)))


def make_args(
    kind: Kind,
    *,
    eps: float,
    axes: Sequence[int] = (-1,),
    flags: Flag = Flag.NONE,
    weight_offset: float = 0.0,
    **tensors: Array | None,
) -> Args:
    """A normops_args, with tensors named as its fields. Keep them alive while it is in use."""
    if not 1 <= len(axes) <= MAX_DIMS or any(abs(axis) > MAX_DIMS for axis in axes):
        raise ValueError(f"axes {tuple(axes)} are not 1 to {MAX_DIMS} axes of a tensor")
    args = Args(ctypes.sizeof(Args), kind, flags, len(axes), tuple(axes), eps, weight_offset)
    statistics = ("rstd", "norm") if flags & Flag.GIVEN_STATS else _STATISTICS
    _attach(args, tensors, outputs=("y", "residual_out", *statistics))
    return args


def forward(kind: Kind, x: Array, y: Array | None = None, **options: Any) -> None:
    """normops_forward, with the options of make_args."""
    check(lib.normops_forward(make_args(kind, x=x, y=y, **options)))


def backward(kind: Kind, x: Array, dy: Array, **options: Any) -> None:
    """normops_backward, with the forward call's options and dresidual_out, dx, dweight, dbias."""
    grads = Grads(ctypes.sizeof(Grads))
    gradients = {name: options.pop(name, None) for name in _GRADIENTS} | {"dy": dy}
    _attach(grads, gradients, outputs=("dx", "dweight", "dbias"))
    check(lib.normops_backward(make_args(kind, x=x, **options), grads))
