"""torch.nn.functional's norms. Each result has the type and memory layout that PyTorch's has."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, empty_like
from torch._prims_common import suggest_memory_format
from torch.autograd import profiler
from torch.compiler import is_dynamo_compiling
from torch.jit import is_scripting
from torch.nn import functional

from .. import _native
from .._abi import ALIGN_CHANNELS, L2, L2_CLAMP, LAYER, RMS
from .._tensors import check_storage
from ._eager import NO_PLANS, Allocator, Plan, can_train, remember, run
from ._formula import Formula
from ._operators import default_rms_eps

_plans: dict[object, Plan | None] = {}  # None leaves the call to PyTorch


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
    if not is_scripting():
        if not is_dynamo_compiling() and p == 2 and out is None:
            y = _try(_plan_l2, input, dim, None, None, eps)
            if y is not None:
                return y
        elif not is_dynamo_compiling():
            _check_storages(input=input, out=out)
    return functional.normalize(input, p, dim, eps, out)


def _try(
    planner: Callable[..., Plan | None],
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
    plans = NO_PLANS if profiler._is_profiler_enabled else _plans
    result = _native.try_planned(plans, context, x, weight, bias, None)
    if result is None:
        _check_storages(input=x, weight=weight, bias=bias)
    if type(result) is not bytes:
        return result
    if result[0] and not can_train():
        return None
    key = result, context
    try:
        plan = _plans[key]
    except KeyError:
        plan = remember(_plans, key, planner(x, over, weight, bias, eps))
    except TypeError:  # an argument that cannot be hashed
        return None
    if plan is None:
        return None
    if result[0] and planner is _plan_rms and weight is not None and weight.requires_grad:
        # For the weight's gradient, PyTorch saves only the normalized x.
        plan = Plan(plan.formula, plan.allocate, True, not x.requires_grad)
    return run(result, plan, x, weight, bias)


def _check_storages(**tensors: Any) -> None:
    """PyTorch's own norms crash on freed storage. A signature has checked, if there is one."""
    if torch.jit.is_tracing() or torch._C._are_functorch_transforms_active():
        return
    with torch._C.DisableTorchFunction():
        for name, tensor in tensors.items():
            is_plain = type(tensor) in (Tensor, torch.nn.Parameter) and tensor.is_cpu
            is_dense = is_plain and tensor.layout == torch.strided and not tensor.is_nested
            if is_dense and torch._C._has_storage(tensor) and not tensor._is_zerotensor():
                check_storage(name, tensor)


def _plan_rms(
    x: Tensor, shape: Any, weight: Tensor | None, _: None, eps: float | None
) -> Plan | None:
    if not _is_trailing(x, shape) or not _fit(x, shape, weight):
        return None
    eps = default_rms_eps(x.dtype) if eps is None else eps
    formula = Formula(RMS, axes=tuple(range(-len(shape), 0)), eps=eps)
    return Plan(formula, _suggested_allocator(x), copies_x=x.itemsize == 2)  # PyTorch saves fp32


def _plan_layer(
    x: Tensor, shape: Any, weight: Tensor | None, bias: Tensor | None, eps: float
) -> Plan | None:
    if not _is_trailing(x, shape) or not _fit(x, shape, weight, bias):
        return None
    formula = Formula(LAYER, axes=tuple(range(-len(shape), 0)), eps=eps)
    return Plan(formula, _allocator(x, torch.contiguous_format))


def _plan_group(
    x: Tensor, groups: Any, weight: Tensor | None, bias: Tensor | None, eps: float
) -> Plan | None:
    if x.ndim < 2 or type(groups) is not int or groups < 1 or x.shape[1] % groups:
        return None
    if x.numel() <= groups or not _fit(x, x.shape[1:2], weight, bias):  # PyTorch refuses one value
        return None
    axes = tuple(range(2, x.ndim + 1))
    formula = Formula(LAYER, axes=axes, eps=eps, alignment=ALIGN_CHANNELS, groups=groups)
    allocate = _suggested_allocator(x)
    # PyTorch saves an x and a weight that it has made contiguous.
    copies_weight = weight is not None and not weight.is_contiguous()
    return Plan(formula, allocate, allocate is not empty_like, copies_weight)


def _plan_l2(_x: Tensor, dim: Any, _weight: None, _bias: None, eps: float) -> Plan | None:
    return Plan(Formula(L2, L2_CLAMP, dim, eps), empty_like)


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
