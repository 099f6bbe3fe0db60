"""Calls the library on tensors, with autograd, when that is invisible to the rest of PyTorch."""

import ctypes
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor, empty_like

from .. import _abi, _native
from .._tensors import connect_torch
from ._formula import Formula

if torch.__version__ < "2.10":  # this string compares as a version
    raise ImportError(f"normops.torch needs PyTorch 2.10 or later, not {torch.__version__}")

_libtorch = ctypes.CDLL(torch._C.__file__)  # a lookup also searches the libraries that it needs
_native.use_torch_threads(
    *(
        ctypes.cast(function, ctypes.c_void_p).value or 0
        for function in (_libtorch.torch_parallel_for, _libtorch.torch_get_num_threads)
    )
)
connect_torch()

Allocator = Callable[[Tensor], Tensor]
Value = TypeVar("Value")

_MAX_REMEMBERED = 512


def remember(table: dict[object, Value], key: object, value: Value) -> Value:
    """Stores a value in a table that never grows large."""
    if len(table) >= _MAX_REMEMBERED:
        table.clear()
    table[key] = value
    return value


def run(
    signature: bytes,
    settings: _abi.Settings,
    allocate: Allocator,
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    gate: Tensor | None = None,
) -> Tensor | None:
    """The norm of tensors that have a signature. None leaves PyTorch to compute it, or to raise."""
    try:
        if not signature[0]:
            y = allocate(x)
            _native.forward(settings, x, y, weight, bias, gate)
            return y
        if gate is None:  # the library has no gradient of a gate
            return _apply(x, weight, bias, settings, allocate)
    except (BufferError, TypeError, ValueError):
        pass
    return None


class NormopsNorm(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any,
        x: Tensor,
        weight: Tensor | None,
        bias: Tensor | None,
        settings: _abi.Settings,
        allocate: Allocator,
    ) -> Tensor:
        y = allocate(x)
        _native.forward(settings, x, y, weight, bias)
        context.save_for_backward(x, weight, bias)  # backward recomputes the statistics
        context.settings = settings
        return y

    @staticmethod
    def backward(context: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, bias = context.saved_tensors
        compiling = torch.compiler.is_dynamo_compiling()
        if compiling or torch.is_grad_enabled() or not _native.signature(x, weight, dy):
            return *Formula(*context.settings).gradients(x, weight, bias, dy), None, None
        for_x, for_weight, for_bias, _, _ = context.needs_input_grad
        dx = empty_like(x) if for_x else None
        dweight = empty_like(weight) if for_weight else None
        dbias = empty_like(bias) if for_bias else None
        _native.backward(context.settings, x, dy, weight, dx, dweight, dbias)
        return dx, dweight, dbias, None, None


# Function.apply adds microseconds of preparation for torch.func, which a signature rules out.
_apply = super(torch.autograd.Function, NormopsNorm).apply
