"""Runs a module's own forward on made-up data, and compares it with a recipe."""

import copy
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from .. import _abi
from ._recipe import Recipe

MODULE_INTERNALS = frozenset(vars(nn.Module())) - {"training"} | {"_compiled_call_impl", "_normops"}


class Layout(NamedTuple):
    shape: tuple[int, ...]
    dtype: torch.dtype = torch.float32
    order: tuple[int, ...] | None = None
    """The axes from outermost to innermost in memory. None is contiguous."""


class Sample(NamedTuple):
    x: Tensor
    gate: Tensor | None
    y: Tensor


class ProbeError(Exception):
    """The module failed on the data, or did more than return a tensor of its shape."""


def own_tensors(module: nn.Module) -> dict[str, Tensor]:
    both = (*module._parameters.items(), *module._buffers.items())
    return {name: tensor for name, tensor in both if tensor is not None}


def own_attributes(module: nn.Module) -> dict[str, Any]:
    return {name: value for name, value in vars(module).items() if name not in MODULE_INTERNALS}


def memory_order(tensor: Tensor) -> tuple[int, ...] | None:
    if tensor.is_contiguous():
        return None
    strides = tensor.stride()
    return tuple(sorted(range(tensor.ndim), key=lambda axis: -strides[axis]))


@contextmanager
def isolated() -> Iterator[None]:
    """Keeps a probe apart from the caller's autograd state."""
    with torch.inference_mode(False), torch.no_grad():
        yield


class Probe:
    """A stand-in for a module: of its class, on the CPU, without hooks, with random parameters.

    A model's real parameters are often all ones and zeros, which would hide what they do.
    """

    def __init__(self, module: nn.Module, cls: type[nn.Module], dtype: torch.dtype | None) -> None:
        """dtype None keeps the types that the parameters have."""
        self._module, self._class = module, cls
        self._generator = torch.Generator().manual_seed(0)
        self.tensors = {
            name: (2 * self._normal(tuple(tensor.shape))).to(dtype or tensor.dtype)
            for name, tensor in own_tensors(module).items()
        }

    def _normal(self, shape: tuple[int, ...]) -> Tensor:
        return torch.randn(shape, generator=self._generator, dtype=torch.float64, device="cpu")

    def draw(self, layout: Layout, size: float, mean: float = 0.5) -> Tensor:
        order = layout.order or range(len(layout.shape))
        tensor = torch.empty_permuted(layout.shape, tuple(order), dtype=layout.dtype, device="cpu")
        return tensor.copy_((self._normal(layout.shape) + mean) * size)

    def call(self, x: Tensor, gate: Tensor | None, **replaced: Tensor) -> Tensor:
        stand_in = object.__new__(self._class)
        nn.Module.__init__(stand_in)
        attributes = own_attributes(self._module)
        containers = {n: v for n, v in attributes.items() if type(v) in (list, dict, set)}
        vars(stand_in).update(attributes, **{n: copy.copy(v) for n, v in containers.items()})
        tensors = {name: tensor.clone() for name, tensor in (self.tensors | replaced).items()}
        for table in ("_parameters", "_buffers"):
            vars(stand_in)[table] = {name: tensors.get(name) for name in vars(self._module)[table]}

        inputs = [tensor.clone() for tensor in (x, gate) if tensor is not None]
        versions = [tensor._version for tensor in (*inputs, *tensors.values())]
        try:
            y = self._class.forward(stand_in, *inputs)
        except Exception as error:
            raise ProbeError(f"fails on test data: {type(error).__name__}") from error
        if type(y) is not Tensor or y.shape != x.shape or not y.is_floating_point():
            raise ProbeError("does not return a tensor of its input's shape")
        if versions != [tensor._version for tensor in (*inputs, *tensors.values())]:
            raise ProbeError("writes to its input or its parameters")
        if not _same_state(own_attributes(stand_in), attributes) or any(
            tensor is not tensors.get(name) for name, tensor in own_tensors(stand_in).items()
        ):
            raise ProbeError("changes its own state")
        return y

    def sample(self, x: Layout, gate: Layout | None, size: float, gate_size: float = 2) -> Sample:
        values, gates = self.draw(x, size), None
        if gate:  # with zeros, to tell a gate from a mask
            gates = self.draw(gate, gate_size, mean=0)
            gates *= self._normal(gate.shape) > -1
        return Sample(values, gates, self.call(values, gates))

    def samples(
        self, x: Layout, gate: Layout | None, formula_eps: float, flags: int
    ) -> list[Sample]:
        """Ordinary data; large data, to show clamps; and data that eps matters to, and swamps."""
        half = torch.float16 in (x.dtype, *(tensor.dtype for tensor in self.tensors.values()))
        samples = [self.sample(x, gate, 1), self.sample(x, gate, 2**8 if half else 2**20, 16)]
        knee = formula_eps if flags & _abi.L2_CLAMP else math.sqrt(formula_eps)
        if knee:
            samples += [self.sample(x, gate, knee), self.sample(x, gate, knee / 64)]
        return samples

    def mismatch(self, recipe: Recipe, samples: list[Sample]) -> float:
        """The mean error, in tolerances. Infinite unless the module is within them."""
        errors = []
        for x, gate, y in samples:
            try:
                expected, tolerance = recipe.evaluate(self.tensors, x, gate, y.dtype)
            except (IndexError, RuntimeError):  # the recipe does not suit this shape
                return math.inf
            if expected.shape != y.shape:
                return math.inf
            errors.append(((y.double() - expected).abs() / tolerance).flatten())
        error = torch.cat(errors)
        # A z that is all but halfway between two 16-bit values may round either way.
        if not (error.max() <= 2 and (error > 1).sum() <= 1 + error.numel() // 200):
            return math.inf
        return float(error.mean())

    def same_gradients(self, recipe: Recipe, layout: Layout) -> bool:
        """Tells a norm from one that detaches its statistics, or has a backward of its own."""
        x, dy = self.draw(layout, 1), self.draw(layout, 1)

        def gradients(forward: Callable[[Tensor, dict[str, Tensor]], Tensor]) -> list[Tensor]:
            tensors = {name: t.detach().requires_grad_() for name, t in self.tensors.items()}
            leaves = [x.detach().requires_grad_(), *tensors.values()]
            y = forward(leaves[0], tensors)
            return list(torch.autograd.grad(y, leaves, dy.to(y.dtype), materialize_grads=True))

        # Hooks of our own hide these tensors from any that checkpointing has installed.
        with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(Tensor.detach, _as_is):
            try:
                theirs = gradients(lambda x, tensors: self.call(x, None, **tensors))
            except (ProbeError, RuntimeError):
                return False
            ours = gradients(lambda x, tensors: recipe.evaluate(tensors, x, None, x.dtype)[0])
        return all(
            (a - b).abs().max() <= 1e-3 * (b.abs().max() + 1e-2)
            for a, b in zip(theirs, ours, strict=True)
        )


def _as_is(tensor: Tensor) -> Tensor:
    return tensor


def _same_state(after: dict[str, object], before: dict[str, object]) -> bool:
    def same(a: object, b: object) -> bool:
        if isinstance(a, dict) and isinstance(b, dict):
            return a.keys() == b.keys() and all(a[key] is b[key] for key in a)
        if isinstance(a, (list, set)) and isinstance(b, (list, set)):
            return sorted(map(id, a)) == sorted(map(id, b))
        return a is b

    return after.keys() == before.keys() and all(same(after[name], before[name]) for name in after)
