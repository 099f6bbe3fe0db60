from contextlib import contextmanager
from unittest import mock

import torch

from normops import _native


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

    def counting(name):
        function = getattr(_native, name)
        return mock.patch.object(_native, name, lambda *args: calls.append(function(*args) or name))

    def counting_planned(*args, function=_native.try_planned):
        result = function(*args)
        calls.extend(["forward"] * torch.is_tensor(result))
        return result

    planned = mock.patch.object(_native, "try_planned", counting_planned)
    with counting("forward"), counting("backward"), planned:
        yield calls
