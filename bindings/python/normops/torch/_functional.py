"""torch.nn.functional's norms. Each result has the type and memory layout that PyTorch's has."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, empty_like
from torch._prims_common import suggest_memory_format
from torch.compiler import is_dynamo_compiling
from torch.jit import is_scripting
from torch.nn import functional

from .. import _native
from .._abi import ALIGN_CHANNELS, L2, L2_CLAMP, LAYER, RMS
from ._eager import Allocator, remember, run
from ._formula import Formula

Plan = tuple[Formula, Allocator] | None  # None leaves the call to PyTorch

_plans: dict[object, Plan] = {}


def rms_norm(
    input: Tensor,
    normalized_shape: list[int],
    weight: Tensor | None = None,
    eps: float | None = None,
) -> Tensor:
    """torch.nn.functional.rms_norm, computed by normops."""
    if not is_scripting():  # noqa: SIM102 (TorchScript skips only a branch of this form)
        if not is_dynamo_compiling():
            y = _try(_plan_rms, input, normalized_shape, weight, None, eps)
            if y is not None:
                return y
    return functional.rms_norm(input, normalized_shape, weight, eps)


def layer_norm(
    input: Tensor,
    normalized_shape: list[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """torch.nn.functional.layer_norm, computed by normops."""
    if not is_scripting():  # noqa: SIM102
        if not is_dynamo_compiling():
            y = _try(_plan_layer, input, normalized_shape, weight, bias, eps)
            if y is not None:
                return y
    return functional.layer_norm(input, normalized_shape, weight, bias, eps)


def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """torch.nn.functional.group_norm, computed by normops."""
    if not is_scripting():  # noqa: SIM102
        if not is_dynamo_compiling():
            y = _try(_plan_group, input, num_groups, weight, bias, eps)
            if y is not None:
                return y
    return functional.group_norm(input, num_groups, weight, bias, eps)


def normalize(
    input: Tensor, p: float = 2.0, dim: int = 1, eps: float = 1e-12, out: Tensor | None = None
) -> Tensor:
    """torch.nn.functional.normalize, computed by normops if p is 2 and there is no out."""
    if not is_scripting():  # noqa: SIM102
        if not is_dynamo_compiling() and p == 2 and out is None:
            y = _try(_plan_l2, input, dim, None, None, eps)
            if y is not None:
                return y
    return functional.normalize(input, p, dim, eps, out)


def _try(
    planner: Callable[..., Plan],
    x: Tensor,
    over: Any,
    weight: Tensor | None,
    bias: Tensor | None,
    eps: Any,
) -> Tensor | None:
    """Checks each kind of call once, since that takes longer than the norm of a row."""
    if type(over) is list:
        over = tuple(over)
    context = planner, over, eps
    result = _native.try_planned(_plans, context, x, weight, bias, None)
    if type(result) is not bytes:
        return result
    key = result, context
    try:
        plan = _plans[key]
    except KeyError:
        plan = remember(_plans, key, planner(x, over, weight, bias, eps))
    except TypeError:  # an argument that cannot be hashed
        return None
    if plan is None:
        return None
    return run(result, plan[0], plan[1], x, weight, bias)


def _plan_rms(x: Tensor, shape: Any, weight: Tensor | None, _: None, eps: float | None) -> Plan:
    if not _is_trailing(x, shape) or not _fit(x, shape, weight):
        return None
    if eps is None:
        eps = torch.finfo(torch.promote_types(x.dtype, torch.float32)).eps
    return Formula(RMS, axes=tuple(range(-len(shape), 0)), eps=eps), _suggested_allocator(x)


def _plan_layer(
    x: Tensor, shape: Any, weight: Tensor | None, bias: Tensor | None, eps: float
) -> Plan:
    if not _is_trailing(x, shape) or not _fit(x, shape, weight, bias):
        return None
    formula = Formula(LAYER, axes=tuple(range(-len(shape), 0)), eps=eps)
    return formula, _allocator(x, torch.contiguous_format)


def _plan_group(
    x: Tensor, groups: Any, weight: Tensor | None, bias: Tensor | None, eps: float
) -> Plan:
    if x.ndim < 2 or type(groups) is not int or groups < 1 or x.shape[1] % groups:
        return None
    if x.numel() <= groups or not _fit(x, x.shape[1:2], weight, bias):  # PyTorch refuses one value
        return None
    axes = tuple(range(2, x.ndim + 1))
    formula = Formula(LAYER, axes=axes, eps=eps, alignment=ALIGN_CHANNELS, groups=groups)
    return formula, _suggested_allocator(x)


def _plan_l2(_x: Tensor, dim: Any, _weight: None, _bias: None, eps: float) -> Plan:
    return Formula(L2, L2_CLAMP, dim, eps), empty_like


def _is_trailing(x: Tensor, shape: object) -> bool:
    return isinstance(shape, tuple) and bool(shape) and x.shape[-len(shape) :] == shape


def _fit(x: Tensor, shape: tuple[int, ...], *parameters: Tensor | None) -> bool:
    """Whether PyTorch takes these parameters too: all of x's type, or all fp32 beside 16 bits."""
    given = {(p.shape, p.dtype) for p in parameters if p is not None}
    return given <= {(shape, x.dtype)} or (x.itemsize == 2 and given == {(shape, torch.float32)})


def _suggested_allocator(x: Tensor) -> Allocator:
    """Channels last if x is, and otherwise contiguous."""
    layout = torch.contiguous_format if x.is_contiguous() else suggest_memory_format(x)
    return _allocator(x, layout)


def _allocator(x: Tensor, layout: torch.memory_format) -> Allocator:
    return (
        empty_like
        if x.is_contiguous(memory_format=layout)
        else partial(empty_like, memory_format=layout)
    )
