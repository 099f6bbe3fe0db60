"""RMS, layer, L2 and group norms of NumPy arrays and CPU tensors. For models, see normops.torch.

Every function computes this, for each row along `axis`, and takes its parts as keywords:

    s = x + residual
    z = (s - mean) / sqrt(variance + eps)
    y = z * (weight + weight_offset) + bias

residual_out: an array that receives s. The norm is of s as rounded to it, unless unrounded_sum.
round_before_weight: rounds z to the narrower of x's and the result's types, as Llama does.
activation: "silu" or "sigmoid". It is applied to the gate if there is one, or else to y.
gate: broadcasts to x. It multiplies y, or with gate_first it multiplies x.
mean, variance, rstd, norm: arrays that receive each row's statistics. With given_stats, mean and
    variance are read instead.
quantize: "int8", "fp8_e4m3", "q8_0" or "q8_k". The result is then a Quantized, and y is written
    only if there is an `out`. For the first two, `block` elements share a scale (by default, a
    row), `asymmetric` adds a zero point, and `scale` and `zero` give those instead.

The result is `out`, or a new array of x's shape and type (float64 for integers and lists). It is a
tensor if x is one. A mistake raises ValueError or TypeError, and nothing has been written.
"""

import importlib
import operator
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from . import _abi, _native
from ._call import Options, general_call
from ._native import isa, set_isa, try_arrays
from ._operands import Array, as_output
from ._quantized import Quantized
from ._tensors import try_tensors
from ._threads import get_num_threads, set_num_threads

_native.use_numpy(np.ndarray, np.empty_like, try_tensors)

__version__: str = _native.version()
__all__ = [
    "Options",
    "Quantized",
    "fused_add_rms_norm",
    "get_num_threads",
    "group_norm",
    "isa",
    "l2_norm",
    "layer_norm",
    "rms_norm",
    "set_isa",
    "set_num_threads",
]

if not TYPE_CHECKING:  # to a type checker, this would make every misspelt name valid

    def __getattr__(name: str) -> object:
        """Imports normops.torch on first use."""
        if name == "torch":
            return importlib.import_module("normops.torch")
        raise AttributeError(f"module 'normops' has no attribute {name!r}")


def rms_norm(
    x: Array,
    weight: Array | None = None,
    *,
    eps: float = 1e-6,
    axis: int | tuple[int, ...] = -1,
    out: Array | None = None,
    bias: Array | None = None,
    residual: Array | None = None,
    **options: Unpack[Options],
) -> Any:
    """x / sqrt(mean(x**2) + eps) * weight, over axis.

    weight has the extents of those axes, or x's rank. out may be x. help(normops) has the options.
    """
    if not options and residual is None:
        y = try_arrays(_abi.RMS, eps, axis, x, out, weight, bias, None)
        if y is not None:
            return y
    return general_call(
        _abi.RMS, eps, axis, x=x, out=out, weight=weight, bias=bias, residual=residual, **options
    )


def layer_norm(
    x: Array,
    weight: Array | None = None,
    bias: Array | None = None,
    *,
    eps: float = 1e-5,
    axis: int | tuple[int, ...] = -1,
    out: Array | None = None,
    residual: Array | None = None,
    **options: Unpack[Options],
) -> Any:
    """(x - mean(x)) / sqrt(var(x) + eps) * weight + bias, over axis.

    weight and bias have the extents of those axes, or x's rank. out may be x. help(normops) has the
    options.
    """
    if not options and residual is None:
        y = try_arrays(_abi.LAYER, eps, axis, x, out, weight, bias, None)
        if y is not None:
            return y
    return general_call(
        _abi.LAYER, eps, axis, x=x, out=out, weight=weight, bias=bias, residual=residual, **options
    )


def l2_norm(
    x: Array,
    *,
    eps: float = 0.0,
    axis: int | tuple[int, ...] = -1,
    out: Array | None = None,
    clamp: bool = False,
    weight: Array | None = None,
    bias: Array | None = None,
    residual: Array | None = None,
    **options: Unpack[Options],
) -> Any:
    """x / sqrt(sum(x**2) + eps), over axis. A row of zeros stays zeros.

    With clamp the divisor is max(sqrt(sum(x**2)), eps), as in PyTorch. out may be x. help(normops)
    has the options.
    """
    if not options and not clamp and residual is None:
        y = try_arrays(_abi.L2, eps, axis, x, out, weight, bias, None)
        if y is not None:
            return y
    operands = {"x": x, "out": out, "weight": weight, "bias": bias, "residual": residual}
    return general_call(_abi.L2, eps, axis, clamp=clamp, **operands, **options)


def group_norm(
    x: Array,
    groups: int,
    weight: Array | None = None,
    bias: Array | None = None,
    *,
    eps: float = 1e-5,
    out: Array | None = None,
    residual: Array | None = None,
    **options: Unpack[Options],
) -> Any:
    """The layer norm of each group of channels of each sample. x is [N, C, ...], in any layout.

    weight and bias are [C], or have x's rank. Statistics are [N, groups]. out may be x.
    help(normops) has the options.
    """
    operands = {"x": x, "out": out, "weight": weight, "bias": bias, "residual": residual}
    return general_call(_abi.LAYER, eps, None, operator.index(groups), **operands, **options)


def fused_add_rms_norm(
    x: Array,
    residual: Array,
    weight: Array | None = None,
    *,
    eps: float = 1e-6,
    bias: Array | None = None,
    **options: Unpack[Options],
) -> Any:
    """In place: adds x to residual, then writes the sum's RMS norm over the last axis to x.

    Returns x. help(normops) has the options.
    """
    if residual is None or "residual_out" in options:
        raise TypeError("residual must be an array, and is itself the residual_out")
    if not options and try_arrays(_abi.RMS, eps, -1, x, x, weight, bias, residual) is not None:
        return x
    # Checked under their own names first, so that an error speaks of what the caller passed.
    as_output("x", x)
    as_output("residual", residual)
    options["residual_out"] = residual
    return general_call(
        _abi.RMS, eps, -1, x=x, out=x, weight=weight, bias=bias, residual=residual, **options
    )
