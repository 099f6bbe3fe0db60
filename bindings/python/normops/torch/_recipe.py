"""What a module computes, in the library's terms, and how near its own result has to be."""

from typing import NamedTuple

import torch
from torch import Tensor

from .. import _abi
from ._formula import Formula


class Recipe(NamedTuple):
    formula: Formula
    weight: str | None = None
    """The name of the module's parameter or buffer that plays this part."""
    bias: str | None = None
    scale: float = 1.0
    """A constant factor of the weight."""

    def replace(self, **fields: float | tuple[int, ...]) -> "Recipe":
        """A copy with other values for some of the formula's fields."""
        return self._replace(formula=self.formula._replace(**fields))  # type: ignore[arg-type]

    def for_rank(self, ndim: int) -> "Recipe":
        """A group of channels takes in every later axis, however many there are."""
        if self.formula.groups and self.formula.alignment == _abi.ALIGN_CHANNELS:
            return self.replace(axes=tuple(range(2, ndim + 1)))
        return self

    def evaluate(
        self, tensors: dict[str, Tensor], x: Tensor, gate: Tensor | None, result: torch.dtype
    ) -> tuple[Tensor, Tensor]:
        """y in double, and the error that one rounding beyond y's own could leave in it."""
        formula, s = self.formula, x.double()
        after = s.new_ones(())
        if gate is not None and formula.flags & _abi.GATE_FIRST:
            s = s * formula.activation(gate.double())
        elif gate is not None:
            after = formula.activation(gate.double())
        z, rstd = formula.standardize(s)
        if formula.flags & _abi.ROUND_BEFORE_WEIGHT:
            z = z.to(x.dtype if x.itemsize < result.itemsize else result).double()

        w, b = s.new_ones(()), s.new_zeros(())
        if self.weight:
            w = formula.aligned(tensors[self.weight], x).double() * self.scale
        if self.bias:
            b = formula.aligned(tensors[self.bias], x).double()
        y = (z * (w + formula.weight_offset) + b) * after

        coarse = torch.finfo(
            x.dtype if torch.finfo(x.dtype).eps > torch.finfo(result).eps else result
        )
        summing = 2.0**-47 if coarse.bits == 64 else 2.0**-19
        w = w.abs() + formula.weight_offset
        cancelled = formula.reduce(s.abs()) * rstd if formula.kind == _abi.LAYER else 0.0
        tolerance = coarse.eps * (z.abs() * w + b.abs()) + summing * (z.abs() + cancelled) * w
        underflow = coarse.eps * coarse.smallest_normal * (1 + w) * (1 + after.abs())
        return y, tolerance * after.abs() + underflow

    def __str__(self) -> str:
        formula = self.formula
        channels = formula.alignment == _abi.ALIGN_CHANNELS
        name = {_abi.RMS: "RMS norm", _abi.LAYER: "layer norm", _abi.L2: "L2 norm"}[formula.kind]
        if formula.groups:
            name = "group norm" if channels and formula.kind == _abi.LAYER else f"grouped {name}"
        elif formula.axes == (1,):
            name += " over channels"
        parts = [name, f"eps {formula.eps:g}"]
        if formula.weight_offset:
            parts.append(f"{formula.weight_offset:g} + weight")
        if formula.flags & _abi.ROUND_BEFORE_WEIGHT:
            parts.append("rounded before the weight")
        return ", ".join(parts)

    def describe_gate(self) -> str:
        flags = self.formula.flags
        activation = "SiLU " if flags & _abi.SILU else "sigmoid " if flags & _abi.SIGMOID else ""
        return f"{activation}gate {'before' if flags & _abi.GATE_FIRST else 'after'}"
