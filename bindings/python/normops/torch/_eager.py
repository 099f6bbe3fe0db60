"""Calls the library on tensors, with autograd, when that is invisible to the rest of PyTorch."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor, empty_like
from torch._C._autograd import _top_saved_tensors_default_hooks
from torch._C._profiler import _RecordFunctionFast
from torch.autograd import profiler

from .. import _abi, _native
from .._tensors import connect_torch_threads
from ._formula import Formula

connect_torch_threads()

Allocator = Callable[[Tensor], Tensor]
Value = TypeVar("Value")

NO_PLANS: dict[object, Any] = {}
"""Makes _native.try_planned return the signature, for a call that has to go through run."""

_MAX_REMEMBERED = 256
_PROFILED_NAMES = {
    _abi.RMS: "normops::rms_norm",
    _abi.LAYER: "normops::layer_norm",
    _abi.L2: "normops::l2_norm",
}


class Plan(NamedTuple):
    """How to run one kind of call. _native.try_planned reads the first two fields."""

    formula: Formula
    allocate: Allocator
    copies_x: bool = False
    """Whether backward needs a copy: some gradient of PyTorch's would survive a change to x."""
    copies_weight: bool = False


def remember(table: dict[object, Value], key: object, value: Value) -> Value:
    """Stores a value in a table that never grows large."""
    if len(table) >= _MAX_REMEMBERED:
        table.clear()
    table[key] = value
    return value


def can_train() -> bool:
    """Whether a call that needs a gradient may use our autograd node.

    Checkpointing works through hooks on saved tensors, and its second pass has to save what the
    first did. A mode around one pass alone would give only that pass to PyTorch.
    """
    return _top_saved_tensors_default_hooks(True) is None and not torch.is_inference_mode_enabled()


def run(
    signature: bytes,
    plan: Plan,
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    gate: Tensor | None = None,
) -> Tensor | None:
    """The norm of tensors that have a signature. None leaves PyTorch to compute it, or to raise.

    A call that needs a gradient has no gate, and has passed can_train.
    """
    y = plan.allocate(x)
    if not _profiled(_native.try_forward, "", plan.formula, x, y, weight, bias, gate):
        return None
    if not signature[0]:
        return y
    if plan.copies_x or x.is_inference():
        x = x.clone()
    if weight is not None and (plan.copies_weight or weight.is_inference()):
        weight = weight.clone()
    return _apply(x, weight, bias, plan.formula, (y,))


def _profiled(call: Callable[..., Any], suffix: str, formula: Formula, *tensors: Any) -> Any:
    if not profiler._is_profiler_enabled:
        return call(formula, *tensors)
    with _RecordFunctionFast(_PROFILED_NAMES[formula.kind] + suffix):
        return call(formula, *tensors)


class NormopsNorm(torch.autograd.Function):
    """Gives a result that the library has computed its gradient."""

    @staticmethod
    def forward(
        context: Any,
        x: Tensor,
        weight: Tensor | None,
        bias: Tensor | None,
        formula: Formula,
        result: tuple[Tensor],  # in a tuple, so that autograd does not take it for an input
    ) -> Tensor:
        context.save_for_backward(x, weight)  # backward recomputes the statistics
        context.set_materialize_grads(False)
        context.formula, context.bias = formula, bias  # only the bias's shape and type matter
        return result[0]

    @staticmethod
    def backward(context: Any, dy: Tensor | None) -> tuple[Tensor | None, ...]:
        if dy is None:
            return None, None, None, None, None
        (x, weight), bias = context.saved_tensors, context.bias
        compiling = torch.compiler.is_dynamo_compiling()
        if compiling or not _native.signature(x, weight, dy) or torch.is_grad_enabled():
            return *context.formula.gradients(x, weight, bias, dy.to_dense()), None, None
        for_x, for_weight, for_bias, _, _ = context.needs_input_grad
        dx = empty_like(x) if for_x else None
        dweight = empty_like(weight) if for_weight else None
        dbias = empty_like(bias) if for_bias else None
        _profiled(_native.backward, "_backward", context.formula, x, dy, weight, dx, dweight, dbias)
        return dx, dweight, dbias, None, None


# Function.apply adds microseconds of preparation for torch.func, which a signature rules out.
_apply = super(torch.autograd.Function, NormopsNorm).apply
