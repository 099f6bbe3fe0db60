"""Compares a recording with the library's formula, and says what a module computes in its terms."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import _abi
from ._formula import Formula
from ._recording import Recording
from ._terms import (
    STATISTICS,
    Biased,
    Centred,
    Factor,
    FlooredRoot,
    Gate,
    Input,
    Parameter,
    Product,
    Reduction,
    Run,
    Runs,
    Shape,
    UnrecognizedError,
    dense_steps,
    merged,
    require,
)

_MAX_SCALE = 2.0**10  # the root of a width, in the modules that have one
_MAX_FURTHER_ROUNDINGS = 2.5  # in half ulps: that of an RMS norm with every step in bf16
_EPS_RANGE = 2.0**-100, 2.0**10  # outside it, fp32's own limits show in a module's result


class Recipe(NamedTuple):
    formula: Formula
    weight: str | None = None
    """The name of the module's parameter or buffer that plays this part."""
    bias: str | None = None
    scale: float = 1.0
    """A constant factor of the weight."""
    gated: bool = False

    def __str__(self) -> str:
        formula, flags = self.formula, self.formula.flags
        channels = formula.alignment == _abi.ALIGN_CHANNELS
        name = {_abi.RMS: "RMS norm", _abi.LAYER: "layer norm", _abi.L2: "L2 norm"}[formula.kind]
        if channels and formula.axes != (1,) and formula.kind == _abi.LAYER:
            name = "group norm"
        elif formula.groups:
            name = f"grouped {name}"
        elif formula.axes == (1,):
            name += " over channels"
        parts = [name, f"eps {formula.eps:g}"]
        if formula.weight_offset:
            parts.append(f"{formula.weight_offset:g} + weight")
        if flags & _abi.ROUND_BEFORE_WEIGHT:
            parts.append("rounded before the weight")
        if self.gated:
            shape = "SiLU " if flags & _abi.SILU else "sigmoid " if flags & _abi.SIGMOID else ""
            parts.append(f"{shape}gate {'before' if flags & _abi.GATE_FIRST else 'after'}")
        return ", ".join(parts)


def match(
    recording: Recording, inputs: tuple[Tensor, ...], parameters: dict[str, Tensor], y: Any
) -> Recipe:
    """The recipe whose algebra is exactly that of the recorded y. Raises UnrecognizedError."""
    require(not recording.failure, recording.failure)
    x = inputs[0]
    require(type(y) is Tensor and y.shape == x.shape, "does not return a tensor of x's shape")
    value = recording.value_of(y)
    require(not value.is_parameter and value.steps == dense_steps(x.shape))

    # y = (s / size * weight + bias) * gate, where s is x, perhaps gated and perhaps centred.
    product, bias = value.product, None
    if biased := _find(product, Biased):
        require(_without_gate(product) == Product.of(biased))
        product, bias = biased.of, biased.bias
    size, weight = _find(product, *STATISTICS), _find(product, Parameter)
    require(size, "does not normalize its input")
    squares = size.of if isinstance(size, FlooredRoot) else size
    require(all(power == 2 for _, power in squares.of.powers) and squares.of.coefficient == 1)
    s = Product(frozenset((factor, 1) for factor, _ in squares.of.powers))
    centred = s.single() if isinstance(s.single(), Centred) else None
    uncentred = centred.of if isinstance(centred, Centred) else s
    require(_without_gate(uncentred) == Product.of(Input()))
    require(not isinstance(centred, Centred) or (centred.over == squares.over and squares.is_mean))
    require(not (isinstance(size, FlooredRoot) and squares.is_mean))

    z = s.times(Product.of(size, -1 if isinstance(size, FlooredRoot) else -0.5))
    expected = (z.times(Product.of(weight)) if weight else z).scaled(product.coefficient)
    expected = Product.of(Biased(expected, bias)) if bias else expected
    gate = first_gate = _find(uncentred, Gate)
    if not first_gate and (gate := _find(value.product, Gate)):
        expected = expected.times(Product.of(gate))
    require(value.product == expected)
    require(bool(gate) == (len(inputs) == 2), "does not use its second input as a gate")

    kind = _abi.LAYER if centred else _abi.RMS if squares.is_mean else _abi.L2
    scale, offset = product.coefficient, weight.offset if weight else 0.0
    require(scale == 1 or (kind == _abi.L2 and weight and not offset and 1 < scale <= _MAX_SCALE))
    flags = (gate.activation if gate else 0) | (_abi.GATE_FIRST if first_gate else 0)
    flags |= _abi.L2_CLAMP if isinstance(size, FlooredRoot) else 0
    # Without eps, a row of zeros gives NaN in PyTorch and zeros in the library.
    squared_eps = size.eps * abs(size.eps) if flags & _abi.L2_CLAMP else size.eps
    require(_EPS_RANGE[0] <= squared_eps <= _EPS_RANGE[1], "has no eps, or an extreme one")
    if _rounds_before_weight(recording, z, value.product, x.dtype, y.dtype, bool(weight or bias)):
        flags |= _abi.ROUND_BEFORE_WEIGHT

    placed = [(each.placement, parameters[each.name].shape) for each in (weight, bias) if each]
    axes, alignment, groups = _locate(tuple(x.shape), squares.over, placed)
    formula = Formula(kind, flags, axes, size.eps, offset, alignment, groups)
    return Recipe(formula, weight and weight.name, bias and bias.name, scale, bool(gate))


def _find(product: Product, *kinds: type[Factor]) -> Any:
    """The product's only factor of these kinds, or None."""
    found = [factor for factor, _ in product.powers if isinstance(factor, kinds)]
    require(len(found) < 2)
    return found[0] if found else None


def _without_gate(product: Product) -> Product:
    gate = _find(product, Gate)
    require(not gate or (gate, 1) in product.powers)
    return product.without(gate).scaled(product.coefficient)


def _rounds_before_weight(
    recording: Recording,
    z: Product,
    y: Product,
    x_type: torch.dtype,
    y_type: torch.dtype,
    has_parameters: bool,
) -> bool:
    """Also requires that the module's other roundings come to little."""
    reason = f"rounds too coarsely in {str(x_type).removeprefix('torch.')}"
    coarse = {each for each in recording.roundings if each[1].itemsize < max(4, x_type.itemsize)}
    require(all(t in (x_type, y_type) and t.itemsize == 2 for _, t in coarse), reason)
    z_rounded = z, x_type if x_type.itemsize < y_type.itemsize else y_type
    rounds_z = has_parameters and z_rounded in coarse
    further = coarse - {(y, y_type), z_rounded if rounds_z else None}
    require(sum(_rounding_error(*each) for each in further) <= _MAX_FURTHER_ROUNDINGS, reason)
    return rounds_z


def _rounding_error(product: Product, dtype: torch.dtype) -> float:
    """What rounding this to 16 bits can do to y, in half ulps."""
    powers, size = dict(product.powers), _find(product, *STATISTICS)
    smallest = torch.finfo(dtype).smallest_normal
    has_range = smallest == torch.finfo(torch.float32).smallest_normal
    if isinstance(size, Reduction) and any(power != 2 for _, power in size.of.powers):
        return math.inf  # a mean, whose error the subtraction magnifies
    if size and len(powers) == 1:
        if isinstance(size, Reduction) and abs(powers[size]) == 1:
            return 0.5 if has_range else math.inf  # the root halves it
        floor = size.eps if isinstance(size, FlooredRoot) else math.sqrt(abs(size.eps))
        return 1 if has_range or floor >= smallest else math.inf
    if product == Product.of(Input(), 2):
        return 0.5 if has_range else math.inf
    is_normalized = size or not any(isinstance(factor, (Input, Centred)) for factor in powers)
    return 1 if is_normalized else math.inf


def _locate(
    shape: Shape, over: Runs, placed: list[tuple[Runs, Shape]]
) -> tuple[tuple[int, ...], int, int]:
    """The axes, alignment and groups that give these rows, and put each parameter where it was."""
    require(over, "has rows of one element")
    ndim, steps = len(shape), dense_steps(shape)
    edges = {edge for run in over for edge in (run.step, run.step * run.extent)}
    cuts = edges - {*steps, *(step * extent for step, extent in zip(steps, shape, strict=True))}
    alignments = [(_abi.ALIGN_TRAILING, ndim - 1), (_abi.ALIGN_CHANNELS, 1)][:ndim]
    for alignment, split in alignments:
        axes, groups = list(map(Run, steps, shape)), 0
        if cuts:  # rows end inside an axis, which the library splits in two
            step, whole = steps[split], steps[split] * shape[split]
            cut = min(cuts)
            if not step or cut % step or whole % cut:
                continue
            groups = whole // cut
            axes[split : split + 1] = Run(cut, groups), Run(step, cut // step)
        inside = [
            axis
            for axis, (step, extent, _) in enumerate(axes)
            if extent > 1 and any(run.step <= step < run.step * run.extent for run in over)
        ]
        if merged(axes[axis] for axis in inside) == over and all(
            placement == _placement(shape, own, alignment) for placement, own in placed
        ):
            is_whole = over == (Run(1, math.prod(shape)),)
            require(inside[0] > 0 or is_whole or ndim == 1, "normalizes across the batch")
            if alignment == _abi.ALIGN_TRAILING and (inside != [1] or ndim == 2 or groups):
                inside = [axis - len(axes) for axis in inside]
            return tuple(inside), alignment, groups
    raise UnrecognizedError("has rows or parameters in a layout that normops lacks")


def _placement(shape: Shape, own: Shape, alignment: int) -> Runs | None:
    """Where the library puts a parameter of the shape own."""
    first = 1 if alignment == _abi.ALIGN_CHANNELS else len(shape) - len(own)
    if first < 0 or first + len(own) > len(shape):
        return None
    if any(n not in (1, extent) for n, extent in zip(own, shape[first:], strict=False)):
        return None
    return merged(map(Run, dense_steps(shape)[first:], own, dense_steps(own)))
