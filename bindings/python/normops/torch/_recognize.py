"""Finds the recipe of a module from what it computes in fp32. Names play no part."""

import itertools
import math
from collections.abc import Iterator

import torch
from torch import nn

from .._abi import (
    ALIGN_CHANNELS,
    GATE_FIRST,
    L2,
    L2_CLAMP,
    LAYER,
    MAX_DIMS,
    RMS,
    SIGMOID,
    SILU,
)
from ._formula import Formula
from ._probe import Layout, Probe, ProbeError, own_attributes
from ._recipe import Recipe

Shape = tuple[int, ...]

_KINDS = ((RMS, 0), (LAYER, 0), (L2, L2_CLAMP), (L2, 0))
_GATES = tuple(a | order for a in (SILU, SIGMOID, 0) for order in (0, GATE_FIRST))
_SWAMPS_EPS = 2.0**20
_SWAMPED_BY_EPS = 2.0**-60
_MAX_USUAL_WIDTH = 1 << 14
_MAX_GUESSED_ROW = 1 << 20
_FREE_EXTENTS = ((2, 3), (2, 3, 5), (2, 3, 2, 3), (3,))


class UnrecognizedError(Exception):
    def __init__(self, reason: str, normalizes: bool = False) -> None:
        super().__init__(reason)
        self.normalizes = normalizes
        """Whether it at least ignores the scale of its input, as a norm does."""


def recognize(module: nn.Module, cls: type[nn.Module], gated: bool) -> tuple[Recipe, Shape]:
    """The recipe of cls.forward(module, x[, gate]), and a shape of x that it holds for."""
    probe = Probe(module, cls, torch.float32)
    attributes = own_attributes(module).values()
    numbers = [v for v in attributes if type(v) in (int, float) and v > 0]
    failure = UnrecognizedError("")
    for shape, own_axes in _input_shapes(probe, list(attributes)):
        try:
            return _search(probe, shape, own_axes, gated, numbers), shape
        except ProbeError as error:
            failure = failure if str(failure) else UnrecognizedError(str(error))
        except UnrecognizedError as error:
            failure = failure if failure.normalizes else error
    raise failure


def _input_shapes(probe: Probe, attributes: list[object]) -> Iterator[tuple[Shape, int]]:
    """Shapes with the module's extents as the last axes or as the channels, at several ranks.

    Each comes with the number of those extents.
    """
    extents = [tuple(tensor.shape) for tensor in probe.tensors.values() if tensor.numel() > 1]
    if not extents:  # its attributes may give a shape or a width, or it may take any
        shapes = [
            tuple(v) for v in attributes if isinstance(v, (tuple, list)) and len(v) < MAX_DIMS
        ]
        widths = [(v,) for v in attributes if type(v) is int and 4 < v <= _MAX_USUAL_WIDTH]
        for own in (*shapes, *widths, (48,)):
            if (
                all(type(n) is int and n > 0 for n in own)
                and 1 < math.prod(own) <= _MAX_GUESSED_ROW
            ):
                extents.append(own)
    for own in dict.fromkeys(extents):
        filled = tuple(extent if extent > 1 else 3 for extent in own)
        if own[-1] == 1:  # made to broadcast over pixels
            yield filled if own[0] == 1 else (2, *filled), len(own)
        for free in _FREE_EXTENTS if math.prod(own) <= _MAX_USUAL_WIDTH else ((2, 2),):
            if len(free) + len(own) < MAX_DIMS:
                yield free + own, len(own)
            if len(own) == 1 and len(free) > 1:
                yield free[:1] + own + free[1:], 1


def _search(probe: Probe, shape: Shape, own_axes: int, gated: bool, numbers: list[float]) -> Recipe:
    layout = Layout(shape)
    gate = layout if gated else None
    large = probe.sample(layout, gate, _SWAMPS_EPS)
    doubled = probe.call(2 * large.x, large.gate)
    if not (doubled - large.y).abs().max() <= 1e-2 * large.y.abs().max() or large.y.std() == 0:
        raise UnrecognizedError("does not normalize its input")

    if not probe.call(torch.full_like(large.x, math.nan), large.gate).isnan().all():
        raise UnrecognizedError("replaces NaNs", normalizes=True)

    reason = "matches no formula of normops"
    for recipe in _candidates(probe, _rows(probe, shape, own_axes, numbers), gated, numbers):
        if probe.mismatch(recipe, [large]) == math.inf:
            continue
        eps = _measure_eps(probe, recipe, layout, gate, numbers)
        recipe = recipe.replace(eps=eps)
        samples = probe.samples(layout, gate, eps, recipe.formula.flags)
        if probe.mismatch(recipe, samples) == math.inf:
            reason = "treats small values or eps in another way"
        elif gated or probe.same_gradients(recipe, layout):
            return recipe
        else:
            reason = "has other gradients than its formula"
    raise UnrecognizedError(reason, normalizes=True)


def _candidates(
    probe: Probe, rows: Iterator[Formula], gated: bool, numbers: list[float]
) -> Iterator[Recipe]:
    """Every recipe that could apply, the usual ones first, all with eps 0."""
    names = (*probe.tensors, None)
    parts = [(w, b) for w, b in itertools.product(names, names) if w != b or w is None]
    for over, (weight, bias), (kind, flags), gate in itertools.product(
        rows, parts, _KINDS, _GATES if gated else (0,)
    ):
        recipe = Recipe(over._replace(kind=kind, flags=flags | gate), weight, bias)
        yield recipe
        if weight:
            yield recipe.replace(weight_offset=1.0)
        if weight and kind == L2:
            yield from (recipe._replace(scale=number) for number in numbers if number > 1)


def _rows(probe: Probe, shape: Shape, own_axes: int, numbers: list[float]) -> Iterator[Formula]:
    """The ways to cut x into rows and to line the parameters up with it."""
    ndim, owns = len(shape), [tuple(tensor.shape) for tensor in probe.tensors.values()]

    def group_counts(extent: int) -> list[int]:
        divisors = [n for n in numbers if isinstance(n, int) and extent % n == 0]
        return list(dict.fromkeys(divisors + [extent // n for n in divisors] + [1, extent]))

    trailing = all(own[-1:] in ((), (1,), shape[-1:]) for own in owns)
    if trailing:
        yield Formula(RMS, axes=tuple(range(-own_axes, 0)))
    # Before the other trailing axes, which equal a single group at this rank alone.
    if ndim > 2 and all(own == shape[1:2] for own in owns):
        channels = Formula(RMS, alignment=ALIGN_CHANNELS)
        for groups in group_counts(shape[1]):
            yield channels._replace(axes=tuple(range(2, ndim + 1)), groups=groups)
        yield channels._replace(axes=(1,))
    if trailing:
        yield from (Formula(RMS, axes=tuple(range(-n, 0))) for n in range(1, ndim) if n != own_axes)
        yield from (Formula(RMS, groups=n) for n in group_counts(shape[-1]) if 1 < n < shape[-1])
        if ndim > 2 and own_axes > 1:
            yield Formula(RMS, axes=(1,))


def _measure_eps(
    probe: Probe, recipe: Recipe, x: Layout, gate: Layout | None, numbers: list[float]
) -> float:
    """Reads eps off the module's gain on data so small that only eps counts."""
    tiny, gate_values = probe.draw(x, _SWAMPED_BY_EPS), gate and probe.draw(gate, 2)
    no_bias = {recipe.bias: torch.zeros_like(probe.tensors[recipe.bias])} if recipe.bias else {}
    y = probe.call(tiny, gate_values, **no_bias).double()
    at_one, _ = recipe.replace(eps=1.0).evaluate(
        probe.tensors | no_bias, tiny, gate_values, x.dtype
    )
    eps = float(at_one.norm() / y.norm()) ** (1 if recipe.formula.flags & L2_CLAMP else 2)
    if not 1e-15 ** (1 if recipe.formula.flags & L2_CLAMP else 2) < eps < math.inf:
        return 0.0
    likely = (*numbers, torch.finfo(torch.float32).eps, float(f"{eps:.4g}"))
    return next((float(known) for known in likely if math.isclose(known, eps, rel_tol=2e-6)), eps)
