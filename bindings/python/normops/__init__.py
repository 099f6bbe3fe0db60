"""RMS, layer, L2 and group norms of NumPy arrays and CPU tensors. For models, see normops.torch.

Every function computes this, for each row along `axis`, and takes its parts as keywords:

    s = x + input_bias + residual
    z = (s - mean) / sqrt(variance + eps)
    y = z * (weight + weight_offset) + bias

residual_out: an array that receives s. The norm is of s as rounded to it, unless unrounded_sum.
round_before_weight: rounds z to the narrower of x's and the result's types, as Llama does.
activation: "silu", "sigmoid", "relu", "gelu" or "gelu_tanh". It is applied to the gate if there is
    one, or else to y.
gate: broadcasts to x. It multiplies y, or with gate_first it multiplies x + input_bias.
rotary: (cos, sin), which rotate the first rotary_dim elements of y's last axis (by default, all).
    They have x's rank, and one element on that axis for each pair. A pair is elements i and
    i + rotary_dim / 2, or with rotary_adjacent, 2i and 2i + 1.
mean_out, variance_out, rstd, norm: arrays that receive each row's statistics.
mean, variance: with given_stats=True, statistics to use instead of computing them.
quantize: "int8", "fp8_e4m3", "q8_0" or "q8_k". The result is then a Quantized, and y is written
    only if there is an `out`. For the first two, `block` elements share a scale (by default, a
    row), `asymmetric` adds a zero point, and `scale` and `zero` give those instead.

The result is `out`, or a new array of x's shape and type (float64 for integers and lists, and
float32 for bfloat16 that is neither NumPy's nor PyTorch's). It is a tensor if x is one. A mistake
raises ValueError or TypeError, and nothing has been written.
"""

import importlib
from typing import TYPE_CHECKING

import numpy as np

from . import _native
from ._functions import fused_add_rms_norm, group_norm, l2_norm, layer_norm, rms_norm
from ._native import isa, set_isa
from ._quantized import Quantized
from ._tensors import try_tensors
from ._threads import default_threads, get_num_threads, set_num_threads
from ._types import Options

_native.use_numpy(np.ndarray, np.empty_like, try_tensors)
set_num_threads(default_threads())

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
