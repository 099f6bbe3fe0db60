"""Calls with more axes than C takes: every operand is folded into a matrix, through copies."""

import itertools
import math
from collections.abc import Callable, Collection

import numpy as np

from . import _abi
from ._operands import Array, library_of, new_array


def call_as_matrices(
    call: Callable[[dict[str, Array], tuple[int, ...]], None],
    arrays: dict[str, Array],
    written: Collection[str],
    axes: tuple[int, ...],
) -> None:
    """Has call normalize the rows of matrices, and copies back what it has written.

    A last axis that is rotated stays apart from any other normalized axes, as a third.
    """
    shape = tuple(arrays["x"].shape)
    kept = tuple(axis for axis in range(len(shape)) if axis not in axes)
    order = kept + axes
    rows = math.prod(shape[axis] for axis in kept)
    if "q" in arrays and axes != (len(shape) - 1,):
        raise ValueError("quantize needs the last axis to be the only normalized one")
    if "cos" in arrays and len(shape) - 1 not in axes:
        raise ValueError("rotary is given, but axis lacks the last axis, which is the one rotated")
    folded_end = len(shape) - ("cos" in arrays and len(axes) > 1)
    for first, second in itertools.combinations(written, 2):
        if _may_overlap(arrays[first], arrays[second]):
            raise ValueError(f"{first} overlaps {second}")

    matrices, targets = {}, {}
    for name, array in arrays.items():
        library = library_of(array)
        view = _with_all_axes(name, array, shape, axes)
        view = library.moveaxis(view, order, tuple(range(len(shape))))
        folded = (rows, math.prod(view.shape[len(kept) : folded_end]), *view.shape[folded_end:])
        if name in written:
            matrices[name], targets[name] = new_array(array, folded, array.dtype), view
        else:
            matrices[name] = view.reshape(folded)
    call(matrices, tuple(range(1, matrices["x"].ndim)))
    for name, target in targets.items():
        target[...] = matrices[name].reshape(target.shape)


def _with_all_axes(name: str, array: Array, shape: tuple[int, ...], axes: tuple[int, ...]) -> Array:
    """A view of x's rank, by the library's rules for that operand."""
    own, ndim = tuple(array.shape), len(shape)
    per_row = tuple(1 if axis in axes else shape[axis] for axis in range(ndim))
    per_column = tuple(shape[axis] if axis in axes else 1 for axis in range(ndim))
    full = shape
    if name in _abi.STATISTICS:
        full = per_row
        if own == tuple(shape[axis] for axis in range(ndim) if axis not in axes):
            own = per_row
    elif name in ("q", "scale", "zero", *_abi.TABLES):
        full = shape[:-1] + own[-1:]
    elif name in _abi.PARAMETERS:
        if own == tuple(shape[axis] for axis in axes):
            own = per_column
        elif axes[0] == ndim - len(axes) and len(own) <= len(axes):
            own = (1,) * (ndim - len(own)) + own

    if own == full:
        return array.reshape(own)
    if (
        name in (*_abi.PARAMETERS, *_abi.TABLES, "gate", "scale", "zero")
        and len(own) == ndim
        and all(extent in (1, whole) for extent, whole in zip(own, full, strict=True))
    ):
        return library_of(array).broadcast_to(array.reshape(own), full)
    raise ValueError(f"{name} has shape {tuple(array.shape)}, which does not fit x's {shape}")


def _may_overlap(a: Array, b: Array) -> bool:
    if library_of(a) is not library_of(b):
        return False
    if isinstance(a, np.ndarray):
        return np.shares_memory(a, b)
    return bool(a.numel() and a.untyped_storage().data_ptr() == b.untyped_storage().data_ptr())
