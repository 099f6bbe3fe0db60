from contextlib import contextmanager
from unittest import mock

import pytest
import torch
from torch import nn

from normops import _native

needs_torchscript = pytest.mark.skipif(
    not hasattr(torch.jit, "script"), reason="this PyTorch has no TorchScript"
)


class Llama(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))

    def forward(self, x):
        z = x.float() * torch.rsqrt(x.float().square().mean(-1, keepdim=True) + 1e-6)
        return self.weight * z.to(x.dtype)


def draw(*shape, dtype=torch.float32, seed=0):
    return (torch.randn(shape, generator=torch.Generator().manual_seed(seed)) + 0.3).to(dtype)


def randomized(module):
    """Norms start as ones and zeros, which would hide a weight that is misapplied."""
    with torch.no_grad():
        for seed, parameter in enumerate(module.parameters()):
            if parameter.squeeze().ndim == 1:
                parameter += 0.2 * draw(*parameter.shape, seed=seed)
    return module


@contextmanager
def library_calls():
    """Lists the calls that the library completed. A silent hand-over would pass other checks."""
    calls = []

    def counting(name, label, is_done):
        function = getattr(_native, name)

        def counted(*args):
            result = function(*args)
            calls.extend([label] * is_done(result))
            return result

        return mock.patch.object(_native, name, counted)

    with (
        counting("try_planned", "forward", torch.is_tensor),
        counting("try_forward", "forward", bool),
        counting("backward", "backward", lambda _: True),
    ):
        yield calls
