"""The calls that replace a recognized module's forward.

A stand-in says nothing of what a module does in another type, under autocast or at another rank.
So the first call of each kind runs the module's own forward and records it, and a kind whose
recording matches no formula is left to the module.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor, empty_like, nn
from torch._C import _is_any_autocast_enabled
from torch.autograd import profiler

from .. import _abi, _native
from ._dependencies import Dependencies
from ._eager import NO_PLANS, Allocator, Plan, can_train, remember, run
from ._recipe import Recipe, match
from ._recording import Recording
from ._stand_in import find_recipe, record_stand_in
from ._terms import Shape, UnrecognizedError, dense_steps, require

# PyTorch has a fused layer norm whose autograd node is in C++. Below this size, a node in Python
# costs more than our kernels save.
MIN_LAYER_NORM_ELEMENTS_IN_TRAINING = 1 << 17

_UNKNOWN: Any = object()


class Replacement:
    """Serves every module with the same dependencies, and refers to none of them."""

    def __init__(self, module: nn.Module, cls: type[nn.Module], dependencies: Dependencies) -> None:
        self._class = cls
        self._dependencies = dependencies
        self._by_signature: dict[object, Plan | None] = {}
        self._by_kind: dict[object, Plan | None] = {}
        self._axes_read: dict[object, tuple[int, ...]] = {}
        """For each kind, the axes of x on whose extents any recording has depended."""
        self._descriptions: dict[torch.dtype, str] = {}

        code, defaults = cls.forward.__code__, cls.forward.__defaults__ or ()
        names = code.co_varnames[: code.co_argcount]
        self._keywords = names[1:] if code.co_posonlyargcount <= 1 else ()
        default_of = dict(zip(reversed(names), reversed(defaults), strict=False))
        self._gate_defaults_to_none = len(names) > 2 and default_of.get(names[2], False) is None

        self._recipes: dict[int, tuple[Recipe, Shape]] = {}
        """By the number of inputs: x, or x and a gate."""
        self._failure = ""
        tensors = self._tensors(module)
        for inputs in (1,) if len(names) == 2 else (2, 1):
            try:
                found = find_recipe(module, cls, tensors, inputs)
                require({found[0].weight, found[0].bias} >= {*tensors}, "has a third parameter")
                self._recipes[inputs] = found
            except UnrecognizedError as error:
                if inputs == 2 or not self._failure or self._gate_defaults_to_none:
                    self._failure = str(error)
        self._slots = [self._slots_for(inputs) for inputs in range(3)]

    def _slots_for(self, inputs: int) -> tuple[Any, ...] | None:
        """Where a call finds its weight, bias and plans. A plain tuple unpacks quickest."""
        if inputs not in self._recipes:
            return None
        (_, weight, bias, scale, _), _ = self._recipes[inputs]
        table_of = self._dependencies.tensors.get
        plans = self._by_signature if scale == 1 else NO_PLANS  # the weight has yet to be scaled
        return table_of(weight or ""), weight, table_of(bias or ""), bias, plans

    def _tensors(self, module: nn.Module) -> dict[str, Tensor]:
        tables = self._dependencies.tensors
        return {name: vars(module)[table][name] for name, table in tables.items()}

    def describe(self, module: nn.Module) -> str:
        """What the module computes in the type that it has now. Raises UnrecognizedError."""
        require(self._recipes, self._failure)
        inputs, tensors = max(self._recipes), self._tensors(module)
        recipe, shape = self._recipes[inputs]
        dtype = next((tensor.dtype for tensor in tensors.values()), torch.float32)
        if dtype not in self._descriptions:
            if dtype != torch.float32:
                recipe = record_stand_in(module, self._class, tensors, inputs, shape, dtype)
            self._descriptions[dtype] = str(recipe)
        return self._descriptions[dtype]

    def forward(self, module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """The module's result, or None if its own forward has yet to run."""
        if kwargs or len(args) != 1:
            args = self._inputs(args, kwargs)
            x, gate = (*args, None, None)[:2]
        else:
            x, gate = args[0], None
        slots = self._slots[len(args)]
        if slots is None:
            return None
        weight_table, weight_name, bias_table, bias_name, plans = slots
        attributes = module.__dict__
        weight: Any = weight_name and attributes[weight_table].get(weight_name)
        bias: Any = bias_name and attributes[bias_table].get(bias_name)
        if (weight is None and weight_name) or (bias is None and bias_name):
            attributes["_normops"] = None  # the parameter has gone, so look at the module anew
            return None
        if x is weight or x is bias:
            return None
        context = _autocast_state() if _is_any_autocast_enabled() else None
        plans = NO_PLANS if profiler._is_profiler_enabled else plans
        result = _native.try_planned(plans, context, x, weight, bias, gate)
        if type(result) is not bytes:
            return result
        return self._plan_and_run(module, args, weight, bias, result, context)

    def _inputs(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        """x, or x and a gate. Empty if the call has anything else."""
        names = self._keywords[len(args) : len(args) + len(kwargs)]
        if kwargs.keys() != set(names):
            return ()
        args += tuple(map(kwargs.get, names))
        if len(args) == 2 and args[1] is None:
            return args[:1] if self._gate_defaults_to_none else ()
        return args if len(args) == 1 or (len(args) == 2 and args[0] is not args[1]) else ()

    def _plan_and_run(
        self,
        module: nn.Module,
        inputs: tuple[Tensor, ...],
        weight: Any,
        bias: Tensor | None,
        signature: bytes,
        context: object,
    ) -> Any:
        """The longer way: for a new shape, a gradient, a scaled weight or the profiler."""
        x, gate = inputs[0], inputs[1] if len(inputs) == 2 else None
        recipe, _ = self._recipes[len(inputs)]
        if signature[0]:
            is_small = x.numel() < MIN_LAYER_NORM_ELEMENTS_IN_TRAINING
            if gate is not None or (is_small and recipe.formula.kind == _abi.LAYER):
                return None  # the library has no gradient of a gate
            if not can_train():
                return None
            # What the module saves for backward depends on which gradients are wanted.
            context = context, *[t is not None and t.requires_grad for t in (x, weight, bias)]
        plan = self._by_signature.get((signature, context), _UNKNOWN)
        if plan is _UNKNOWN:
            if not x.numel() or (gate is not None and gate.shape != x.shape):
                return None
            kind = context, *map(_layout, inputs), _parameter_kind(weight), _parameter_kind(bias)
            plan = self._by_kind.get(
                _with_extents(kind, self._axes_read.get(kind, ()), x), _UNKNOWN
            )
            if plan is _UNKNOWN:
                plan, own_result = self._record(module, inputs, recipe, kind)
                if plan is None:
                    return own_result
            remember(self._by_signature, (signature, context), plan)
        if plan is None:
            return None
        if recipe.scale != 1:
            weight = weight.to(torch.promote_types(weight.dtype, torch.float32)) * recipe.scale
        return run(signature, plan, x, weight, bias, gate)

    def _record(
        self, module: nn.Module, inputs: tuple[Tensor, ...], expected: Recipe, kind: object
    ) -> tuple[Plan | None, Any]:
        """Runs the module's own forward. Returns a plan, or else that forward's result."""
        x, tensors = inputs[0], self._tensors(module)
        with Recording(inputs, tensors, must_finish=True) as recording:
            y = self._class.forward(module, *inputs)
        try:
            recipe = match(recording, inputs, tensors, y)
            require(recipe[1:] == expected[1:])  # the same parameters, in the same parts
            saved = _always_saved(y, (x, *tensors.values()))
            copies = (
                tensor is not None and _storage(tensor) not in saved
                for tensor in (x, tensors.get(recipe.weight or ""))
            )
            plan, y = Plan(recipe.formula, _allocator(x, y), *copies), None
        except UnrecognizedError:
            plan = None
        axes = {
            axis
            for axis, step in enumerate(dense_steps(x.shape))
            for run in recording.reads
            if step < run.step * run.extent and run.step < step * x.shape[axis]
        }
        read = remember(
            self._axes_read, kind, tuple(sorted({*axes, *self._axes_read.get(kind, ())}))
        )
        return remember(self._by_kind, _with_extents(kind, read, x), plan), y


def _with_extents(kind: object, axes: tuple[int, ...], x: Tensor) -> object:
    shape = x.shape
    return kind, axes, *[shape[axis] for axis in axes]


def _autocast_state() -> object:
    return tuple(
        (torch.is_autocast_enabled(device), torch.get_autocast_dtype(device))
        for device in ("cpu", "cuda")  # is_autocast_enabled() without an argument means CUDA's
    )


def _layout(tensor: Tensor) -> object:
    """All that PyTorch goes by to broadcast, copy or lay out a result, without the extents."""
    shape, strides = tensor.shape, tensor.stride()
    order = sorted({0, *strides})
    dense = {1, *[n * stride for n, stride in zip(shape, strides, strict=True) if n > 1]}
    return tensor.dtype, *[
        (n == 1, order.index(stride), stride in dense)
        for n, stride in zip(shape, strides, strict=True)
    ]


def _parameter_kind(tensor: Tensor | None) -> object:
    return None if tensor is None else (tensor.dtype, tensor.shape, tensor.stride())


def _storage(tensor: Tensor) -> int:
    return int(tensor.untyped_storage().data_ptr())


def _always_saved(y: Tensor, inputs: tuple[Tensor, ...]) -> set[int]:
    """The memory that y's backward reads whichever input's gradient is asked for."""
    if y.grad_fn is None:
        return set()
    per_input = _saved_towards({t.grad_fn for t in inputs}, y.grad_fn).values()
    return set.intersection(*per_input) if per_input else set()


def _saved_towards(ends: set[Any], node: Any) -> dict[Any, set[int]]:
    """For each end or leaf that the node leads to, the memory that is saved on the way."""
    if node is None or node in ends or not node.next_functions:
        return {node: set()} if node else {}
    try:
        saved = [getattr(node, name) for name in dir(node) if name.startswith("_saved_")]
    except RuntimeError as error:
        raise UnrecognizedError("overwrites what its own backward needs") from error
    own = {_storage(each) for each in saved if isinstance(each, Tensor)}
    result: dict[Any, set[int]] = {}
    for following, _ in node.next_functions:
        for end, storages in _saved_towards(ends, following).items():
            result[end] = result.get(end, own) | storages
    return result


def _allocator(x: Tensor, y: Tensor) -> Allocator:
    """Makes results with y's type and memory order, which a later view() may rely on."""
    dtype, strides = y.dtype, y.stride()
    order = sorted(range(y.ndim), key=lambda axis: (-strides[axis], y.shape[axis] == 1))
    dense = dense_steps(tuple(y.shape[axis] for axis in order))
    require(all(step in (0, strides[axis]) for axis, step in zip(order, dense, strict=True)))
    if strides == x.stride():
        return empty_like if dtype == x.dtype else partial(empty_like, dtype=dtype)
    return lambda x: torch.empty_permuted(x.shape, order, dtype=dtype, device="cpu")
