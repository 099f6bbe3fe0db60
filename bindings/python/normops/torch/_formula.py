"""The library's settings, and their gradient in PyTorch's operators."""

from typing import NamedTuple

import torch
from torch import Tensor

from .. import _abi


class Formula(NamedTuple):
    """An _abi.Settings, with names."""

    kind: int
    flags: int = 0
    axes: int | tuple[int, ...] = -1
    eps: float = 0.0
    weight_offset: float = 0.0
    alignment: int = _abi.ALIGN_TRAILING
    groups: int = 0
    on_torch: bool = True

    def aligned(self, parameter: Tensor, x: Tensor) -> Tensor:
        """A view of a weight or bias that broadcasts to x."""
        if self.alignment == _abi.ALIGN_CHANNELS:
            return parameter.reshape(*parameter.shape, *[1] * (x.ndim - 1 - parameter.ndim))
        return parameter

    def standardize(self, s: Tensor) -> tuple[Tensor, Tensor]:
        """z, and rstd in s's shape."""
        if self.kind == _abi.LAYER:
            s = s - self.reduce(s)
        variance = self.reduce(s * s)
        if self.flags & _abi.L2_CLAMP:
            rstd = variance.clamp_min(self.eps**2).rsqrt()
        else:
            rstd = (variance + self.eps).rsqrt()
        return s * rstd, rstd

    def reduce(self, t: Tensor) -> Tensor:
        """Each element's row average, or for L2 its row sum."""
        shape = t.shape
        if self.groups:
            axis = 1 if self.alignment == _abi.ALIGN_CHANNELS else t.ndim - 1
            t = t.reshape(
                *shape[:axis], self.groups, shape[axis] // self.groups, *shape[axis + 1 :]
            )
        total = t.sum(self.axes, True) if self.kind == _abi.L2 else t.mean(self.axes, True)
        return total.expand_as(t).reshape(shape)

    def gradients(
        self, x: Tensor, weight: Tensor | None, bias: Tensor | None, dy: Tensor
    ) -> tuple[Tensor, Tensor | None, Tensor | None]:
        """What normops_backward computes, in a form that can be differentiated and batched."""
        wide = torch.promote_types(torch.promote_types(x.dtype, dy.dtype), torch.float32)
        s, dy = x.to(wide), dy.to(wide)
        z, rstd = self.standardize(s)

        def summed_to(parameter: Tensor, terms: Tensor) -> Tensor:
            total = terms.sum_to_size(self.aligned(parameter, x).shape)
            return total.reshape(parameter.shape).to(parameter.dtype)

        dz, dweight = dy, None
        if weight is not None:
            dz = dy * (self.aligned(weight, x).to(wide) + self.weight_offset)
            dweight = summed_to(weight, dy * z)
        through_norm = z * self.reduce(dz * z)
        if self.flags & _abi.L2_CLAMP:
            through_norm = through_norm * (self.reduce(s * s) >= self.eps**2)
        if self.kind == _abi.LAYER:
            dz = dz - self.reduce(dz)
        dx = ((dz - through_norm) * rstd).to(x.dtype)
        return dx, dweight, None if bias is None else summed_to(bias, dy)
