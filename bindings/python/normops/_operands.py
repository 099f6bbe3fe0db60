"""Turns what users hold into NumPy arrays and PyTorch tensors that the extension can describe."""

import sys
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

from ._tensors import is_tensor, plain_tensor

Array: TypeAlias = Any  # NumPy's or PyTorch's; to name the latter would require PyTorch


def library_of(array: Array) -> ModuleType:
    return np if isinstance(array, np.ndarray) else sys.modules["torch"]


def new_array(like: Array, shape: tuple[int, ...], dtype: Any) -> Array:
    return (
        np.empty(shape, dtype)
        if isinstance(like, np.ndarray)
        else like.new_empty(shape, dtype=dtype)
    )


def as_input(name: str, value: Any, default: str = "float64") -> Array:
    """value itself where possible, or else a copy. Lists and integers take the default type."""
    if is_tensor(value):
        tensor = plain_tensor(name, value).resolve_neg()
        if tensor.is_floating_point() or tensor.is_complex():
            return _require_float(name, tensor)
        return tensor.to(getattr(library_of(tensor), default))
    array = _as_numpy(name, value)
    if array.dtype.kind in "biu" or (
        array.dtype.kind == "f" and type(value) in (list, tuple, float)
    ):
        return array.astype(default, copy=False)
    if _obstacle(_require_float(name, array)):
        return array.astype(array.dtype.newbyteorder("="))
    return array


def as_output(name: str, value: Any) -> Array:
    """A view of value's own memory, or an error."""
    if is_tensor(value):
        tensor = _require_float(name, plain_tensor(name, value))
        if tensor.is_neg():
            raise ValueError(f"{name} cannot be written in place: it is a negated view")
        return tensor
    if isinstance(value, np.ndarray):
        array = _as_numpy(name, value)
    elif hasattr(value, "__dlpack__"):
        array = _from_dlpack(name, value)
    else:
        try:
            array = np.asarray(memoryview(value))
        except TypeError:
            kind = type(value).__name__
            raise TypeError(f"{name} cannot be written in place: it is a {kind}") from None
    obstacle = _obstacle(_require_float(name, array))
    if obstacle or not array.flags.writeable:
        raise ValueError(f"{name} cannot be written in place: {obstacle or 'it is read-only'}")
    return array


def _as_numpy(name: str, value: Any) -> Array:
    if type(value) is np.ndarray:
        return value
    if isinstance(value, np.ma.MaskedArray):
        raise TypeError(f"{name} is a masked array, whose mask would be ignored")
    if hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
        return _from_dlpack(name, value)
    try:
        return np.asarray(value)
    except (ValueError, RuntimeError) as error:  # ragged, or a list of tensors with gradients
        raise ValueError(f"{name} is not an array: {error}") from None


def _from_dlpack(name: str, value: Any) -> Array:
    try:
        return np.from_dlpack(value)
    except (BufferError, RuntimeError) as error:
        raise TypeError(f"{name} cannot be viewed through DLPack: {error}") from None


def _require_float(name: str, array: Array) -> Array:
    dtype = array.dtype
    if isinstance(array, np.ndarray):
        supported = dtype.char in "efd" or dtype.type.__name__ == "bfloat16"
    else:
        supported = dtype.is_floating_point and dtype.itemsize > 1
    if not supported:
        raise TypeError(f"{name} has dtype {dtype}, not float16, bfloat16, float32 or float64")
    return array


def _obstacle(array: Array) -> str | None:
    """Why C cannot describe a NumPy array of floats, if it cannot."""
    if not array.dtype.isnative:
        return "it has the other byte order"
    if array.flags.forc:
        return None
    for extent, stride in zip(array.shape, array.strides, strict=True):
        if extent > 1 and stride % array.itemsize:
            return "its strides are not whole elements"
    return None
