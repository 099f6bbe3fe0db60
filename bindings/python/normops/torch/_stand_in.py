"""Records a module's forward on made-up tensors, so that patch can report before any real call."""

import contextlib
import math
import warnings
from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import _disable_current_modes

from .._abi import MAX_DIMS
from ._recipe import Recipe, match
from ._recording import Recording
from ._terms import Shape, UnrecognizedError

_MAX_USUAL_WIDTH = 1 << 14
_MAX_GUESSED_ROW = 1 << 20
_FREE_EXTENTS = ((2, 3), (2, 3, 5), (2, 3, 2, 3), (3,))


def find_recipe(
    module: nn.Module, cls: type[nn.Module], tensors: dict[str, Tensor], inputs: int
) -> tuple[Recipe, Shape]:
    """The recipe of cls.forward in fp32, and a shape of x that it holds for."""
    reason = ""
    for shape in dict.fromkeys(_input_shapes(module, tensors)):
        try:
            return record_stand_in(module, cls, tensors, inputs, shape, torch.float32), shape
        except UnrecognizedError as error:
            reason = reason or (str(error) if error.__cause__ is None else "")
    raise UnrecognizedError(reason or "fails on made-up inputs")


def record_stand_in(
    module: nn.Module,
    cls: type[nn.Module],
    tensors: dict[str, Tensor],
    inputs: int,
    shape: Shape,
    dtype: torch.dtype,
) -> Recipe:
    """The forward must be known to write to nothing, since the stand-in shares the attributes."""
    with _isolated():
        stand_in = object.__new__(cls)
        ones = {name: _ones(tensor.shape, dtype) for name, tensor in tensors.items()}
        vars(stand_in).update(vars(module))
        for table in "_parameters", "_buffers":
            vars(stand_in)[table] = {name: ones.get(name) for name in vars(module)[table]}
        arguments = tuple(_ones(shape, dtype) for _ in range(inputs))
        recording = Recording(arguments, ones, must_finish=False)
        try:
            with recording:
                y = cls.forward(stand_in, *arguments)
        except UnrecognizedError:
            raise
        except Exception as error:
            raise UnrecognizedError("fails on made-up inputs") from error
        return match(recording, arguments, ones, y)


def _ones(shape: Shape, dtype: torch.dtype) -> Tensor:
    return torch.ones(shape, dtype=dtype, device="cpu")


@contextlib.contextmanager
def _isolated() -> Iterator[None]:
    """Keeps the caller's modes out, and the stand-in's warnings and random draws in."""
    with (
        _disable_current_modes(),
        torch.inference_mode(False),
        torch.enable_grad(),  # so that switching it off shows
        torch.autocast("cpu", enabled=False),
        torch.random.fork_rng(devices=[]),
        warnings.catch_warnings(action="ignore"),
    ):
        yield


def _input_shapes(module: nn.Module, tensors: dict[str, Tensor]) -> Iterator[Shape]:
    """Shapes with the module's extents as the last axes or as the channels, at several ranks."""
    extents = [tuple(tensor.shape) for tensor in tensors.values() if tensor.numel() > 1]
    if not extents:  # its attributes may give a shape or a width, or it may take any
        attributes = vars(module).values()
        shapes = [
            tuple(v) for v in attributes if isinstance(v, (tuple, list)) and len(v) < MAX_DIMS
        ]
        widths = sorted(((v,) for v in attributes if type(v) is int and v > 1), reverse=True)
        extents = [
            own
            for own in (*shapes, *widths, (48,))
            if all(type(n) is int and n > 0 for n in own) and 1 < math.prod(own) <= _MAX_GUESSED_ROW
        ]
    for own in extents:
        if own[-1] == 1:  # made to broadcast over pixels
            filled = tuple(extent if extent > 1 else 3 for extent in own)
            yield filled if own[0] == 1 else (2, *filled)
        is_usual = math.prod(own) <= _MAX_USUAL_WIDTH
        for free in _FREE_EXTENTS if is_usual else ((1,), (1, 1), (1, 2)):
            if len(free) + len(own) < MAX_DIMS:
                yield free + own
            if len(own) == 1 and len(free) > 1:
                yield free[:1] + own + free[1:]
