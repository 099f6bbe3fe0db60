"""The calls that replace a recognized module's forward.

A recipe found in fp32 says nothing of how the module rounds in bf16, which type it returns under
autocast, or what it does at another rank. So each new kind of input is first tried on a probe, and
one on which the module and the recipe differ is left to the module.
"""

import inspect
import math
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, empty_like, nn
from torch._C import _is_any_autocast_enabled

from .. import _abi, _native
from ._eager import Allocator, remember, run
from ._formula import Formula
from ._probe import Layout, Probe, ProbeError, isolated, memory_order, own_tensors
from ._recipe import Recipe
from ._recognize import Shape, UnrecognizedError, recognize

# PyTorch has a fused layer norm whose autograd node is in C++. Below this size, a node in Python
# costs more than our kernels save.
MIN_LAYER_NORM_ELEMENTS_IN_TRAINING = 1 << 17

_PROBED_EXTENT = 4


class Plan(NamedTuple):
    formula: Formula
    allocate: Allocator


class Replacement:
    """Serves every module of one class and configuration, and refers to none of them."""

    def __init__(self, module: nn.Module, cls: type[nn.Module]) -> None:
        self._class = cls
        self._argument_names = _positional_names(cls)
        self._has_buffers = bool(module._buffers)
        self._absent = tuple(name for name, value in module._parameters.items() if value is None)
        self._by_input: dict[object, Plan | None] = {}
        self._by_layout: dict[object, Plan | None] = {}
        self._recipes: dict[bool, tuple[Recipe, Shape]] = {}
        self.failure = UnrecognizedError("takes no positional input")
        # A module that is not a norm may draw random numbers.
        with isolated(), torch.random.fork_rng(devices=[]), torch.autocast("cpu", enabled=False):
            for gated in (True, False)[-min(len(self._argument_names), 2) :]:
                try:
                    self._recipes[gated] = recognize(module, cls, gated)
                except UnrecognizedError as error:
                    if not self.failure.normalizes:
                        self.failure = error

    def __reduce__(self) -> tuple[type[None], tuple[()]]:
        """A copy of the module finds its replacement anew."""
        return type(None), ()

    def describe(self, module: nn.Module) -> str:
        """What the module computes in the type that it has now. Raises UnrecognizedError."""
        if not self._recipes:
            raise UnrecognizedError(str(self.failure), self.failure.normalizes)
        gated = True in self._recipes
        recipe, shape = self._recipes[gated]
        parameter = recipe.weight or recipe.bias
        dtype = own_tensors(module)[parameter].dtype if parameter else torch.float32
        layout = Layout(shape, dtype)
        plan = self._plan_for_layouts(module, layout, layout if gated else None)
        if plan is None:
            name = str(dtype).removeprefix("torch.")
            raise UnrecognizedError(f"is not within one more rounding in {name}", True)
        recipe = recipe._replace(formula=plan.formula)
        return f"{recipe}, {recipe.describe_gate()}" if gated else str(recipe)

    def forward(
        self, module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Tensor | None:
        """The module's result, or None if its own forward has to run."""
        if kwargs:
            names = self._argument_names[len(args) : len(args) + len(kwargs)]
            if kwargs.keys() != set(names):
                return None
            args += tuple(kwargs[name] for name in names)
        if len(args) == 1:
            x, gate = args[0], None
        elif len(args) == 2 and (args[1] is not None or self._argument_names[1:] == ("gate",)):
            x, gate = args
        else:
            return None
        found = self._recipes.get(gate is not None)
        if found is None:
            return None

        _, weight_name, bias_name, scale = found[0]
        parameters = own_tensors(module) if self._has_buffers else module._parameters
        for name in self._absent:
            if parameters.get(name) is not None:
                return None
        # A parameter that has gone, as under parametrize, leaves a value that has no signature.
        weight: Any = weight_name and parameters.get(weight_name, False)
        bias = bias_name and parameters.get(bias_name, False)
        autocast = _autocast_type() if _is_any_autocast_enabled() else None
        plans = self._by_input if scale == 1 else {}  # a scaled weight has yet to be computed
        result = _native.try_planned(plans, autocast, x, weight, bias, gate)
        if type(result) is not bytes:
            return result
        key = result, autocast
        try:
            plan = self._by_input[key]
        except KeyError:
            plan = remember(self._by_input, key, self._plan_for_input(module, x, gate, result))
        if plan is None:
            return None
        if scale != 1:
            weight = weight.to(torch.promote_types(weight.dtype, torch.float32)) * scale
        return run(result, plan.formula, plan.allocate, x, weight, bias, gate)

    def _plan_for_input(
        self, module: nn.Module, x: Tensor, gate: Tensor | None, tensors: bytes
    ) -> Plan | None:
        recipe, _ = self._recipes[gate is not None]
        if x.ndim == 0 or x.numel() == 0 or (gate is not None and gate.shape != x.shape):
            return None
        small = x.numel() < MIN_LAYER_NORM_ELEMENTS_IN_TRAINING
        if tensors[0] and (gate is not None or (small and recipe.formula.kind == _abi.LAYER)):
            return None
        shape = _probed_shape(recipe, own_tensors(module), tuple(x.shape))
        return self._plan_for_layouts(
            module,
            Layout(shape, x.dtype, memory_order(x)),
            None if gate is None else Layout(shape, gate.dtype, memory_order(gate)),
        )

    def _plan_for_layouts(self, module: nn.Module, x: Layout, gate: Layout | None) -> Plan | None:
        types = tuple((t.dtype, t.shape) for t in own_tensors(module).values())
        key = x, gate, types, _autocast_type()
        try:
            return self._by_layout[key]
        except KeyError:
            with isolated():
                return remember(self._by_layout, key, self._verify(module, x, gate))

    def _verify(self, module: nn.Module, x: Layout, gate: Layout | None) -> Plan | None:
        recipe = self._recipes[gate is not None][0].for_rank(len(x.shape))
        formula, probe = recipe.formula, Probe(module, self._class, None)
        try:
            samples = probe.samples(x, gate, formula.eps, formula.flags)
        except ProbeError:
            return None
        y = samples[0].y
        variants = [recipe]
        if min(x.dtype.itemsize, y.itemsize) == 2 and (recipe.weight or recipe.bias):
            variants.append(recipe.replace(flags=formula.flags | _abi.ROUND_BEFORE_WEIGHT))
        if formula.eps == torch.finfo(torch.float32).eps:  # it may be that of x's type
            variants += [each.replace(eps=torch.finfo(x.dtype).eps) for each in variants]
        mismatch, best = min((probe.mismatch(each, samples), i) for i, each in enumerate(variants))
        if mismatch == math.inf:
            return None
        return Plan(variants[best].formula, _allocator(x, y))


def _positional_names(cls: type[nn.Module]) -> tuple[str, ...]:
    parameters = list(inspect.signature(cls.forward).parameters.values())[1:]
    return tuple(p.name for p in parameters if p.kind <= p.VAR_POSITIONAL)


def _autocast_type() -> torch.dtype | None:
    return torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else None


def _probed_shape(recipe: Recipe, tensors: dict[str, Tensor], shape: Shape) -> Shape:
    """shape, with the axes cut short that the module cannot know. Extents of 1 stay so."""
    formula, ndim = recipe.formula, len(shape)
    channels = formula.alignment == _abi.ALIGN_CHANNELS
    if channels and formula.groups:
        return tuple(n if axis == 1 else min(n, _PROBED_EXTENT) for axis, n in enumerate(shape))
    axes = formula.axes if isinstance(formula.axes, tuple) else (formula.axes,)
    known = {axis % ndim for axis in axes}
    for tensor in () if channels else tensors.values():
        known |= {ndim - i for i, extent in enumerate(reversed(tensor.shape), 1) if extent > 1}
    # Some modules look at their input to see whether the channels are first or last.
    if ndim > 2 and shape[1] == shape[-1]:
        known |= {1, ndim - 1}
    return tuple(n if axis in known else min(n, _PROBED_EXTENT) for axis, n in enumerate(shape))


def _allocator(x: Layout, y: Tensor) -> Allocator:
    """Makes results with y's type and memory order, which a later view() may rely on."""
    order = memory_order(y)
    if order is None and x.order is None:
        return empty_like if y.dtype == x.dtype else partial(empty_like, dtype=y.dtype)
    order, dtype = order or tuple(range(y.ndim)), y.dtype
    return lambda x: torch.empty_permuted(x.shape, order, dtype=dtype, device="cpu")
