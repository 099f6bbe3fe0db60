"""Turns what users hold into NumPy arrays and PyTorch tensors that the extension can describe."""

import sys
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._dlpack import BFLOAT16_BITS, view_to_read, view_to_write, widened
from ._messages import how_to_convert
from ._tensors import is_tensor, plain_tensor

Array: TypeAlias = Any  # NumPy's or PyTorch's; to name the latter would require PyTorch

# What a DLPack producer may raise when it cannot export.
_EXPORT_ERRORS = (BufferError, RuntimeError, TypeError, ValueError)


def library_of(array: Array) -> ModuleType:
    return np if isinstance(array, np.ndarray) else sys.modules["torch"]


def new_array(like: Array, shape: tuple[int, ...], dtype: Any) -> Array:
    return (
        np.empty(shape, dtype)
        if isinstance(like, np.ndarray)
        else like.new_empty(shape, dtype=dtype)
    )


def new_result(x: Array) -> Array:
    """An array for y. There is no telling how to make a bfloat16 one of another producer's."""
    return np.empty_like(x, np.float32) if is_foreign_bfloat16(x) else library_of(x).empty_like(x)


def is_foreign_bfloat16(array: Array) -> bool:
    return type(array.dtype) is type(BFLOAT16_BITS) and array.dtype == BFLOAT16_BITS


def to_numpy(array: Array) -> NDArray[Any]:
    """The same values, in float32 if NumPy lacks their type."""
    if isinstance(array, np.ndarray):
        return widened(array) if is_foreign_bfloat16(array) else array
    return np.asarray(array.float() if array.dtype is library_of(array).bfloat16 else array)


def in_library_of(model: Array, array: NDArray[Any]) -> Array:
    return array if isinstance(model, np.ndarray) else library_of(model).from_numpy(array)


def as_input(name: str, value: Any, default: str = "float64") -> Array:
    """value itself where possible, or else a copy. Lists and integers take the default type."""
    if is_tensor(value):
        tensor = plain_tensor(name, value).resolve_neg()
        if tensor._is_zerotensor():  # autograd's zeros, which have no memory
            tensor = tensor.clone()
        if tensor.is_floating_point() or tensor.is_complex():
            return _require_float(name, value, tensor)
        return tensor.to(getattr(library_of(tensor), default))
    array = _as_numpy(name, value)
    if array.dtype.kind in "biu" or (
        array.dtype.kind == "f" and type(value) in (list, tuple, float)
    ):
        return array.astype(default, copy=False)
    if _obstacle(_require_float(name, value, array)):
        return array.astype(array.dtype.newbyteorder("="))
    return array


def as_output(name: str, value: Any) -> Array:
    """A view of value's own memory, or an error."""
    refusal = f"{name} cannot be written in place"
    if is_tensor(value):
        array = plain_tensor(name, value)
    elif isinstance(value, np.ndarray):
        array = _as_numpy(name, value)
    elif hasattr(value, "__dlpack__"):
        try:
            array = view_to_write(value)
        except _EXPORT_ERRORS as error:
            raise ValueError(f"{refusal}: {error}. Pass a NumPy array") from error
    else:
        try:
            array = np.asarray(memoryview(value))
        except TypeError:
            kind = type(value).__name__
            raise TypeError(f"{refusal}: it is a {kind}. Pass a NumPy array of floats") from None
    if not _is_float(array):
        raise TypeError(f"{refusal}: it has dtype {array.dtype}. Pass an array of floats")
    if isinstance(array, np.ndarray):
        obstacle = _obstacle(array) or (None if array.flags.writeable else "it is read-only")
    else:
        obstacle = "it is a lazy view" if array.is_neg() or array._is_zerotensor() else None
    if obstacle:
        raise ValueError(f"{refusal}: {obstacle}. Pass a new array")
    return array


def _as_numpy(name: str, value: Any) -> Array:
    if type(value) is np.ndarray:
        return value
    if isinstance(value, np.ma.MaskedArray):
        raise TypeError(
            f"{name} is a masked array, whose mask would be ignored: use {name}.filled(0)"
        )
    for method in "toarray", "todense", "dequantize":
        if hasattr(type(value), method) and not hasattr(value, "__dlpack__"):
            kind = type(value).__name__
            raise TypeError(f"{name} is a {kind}, not a dense array: use {name}.{method}()")
    # DLPack comes first, since some producers' __array__ gives bfloat16 as integers.
    if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray):
        try:
            return view_to_read(value)
        except _EXPORT_ERRORS as error:
            if not hasattr(value, "__array__"):
                raise TypeError(f"{name} cannot be viewed through DLPack: {error}") from error
    try:
        return np.asarray(value)
    except (ValueError, RuntimeError) as error:  # ragged, or a list of tensors with gradients
        raise ValueError(f"{name} is not an array: {error}") from None


def _is_float(array: Array) -> bool:
    dtype = array.dtype
    if isinstance(array, np.ndarray):
        return dtype.char in "efd" or dtype.type.__name__ == "bfloat16" or dtype == BFLOAT16_BITS
    return bool(dtype.is_floating_point and dtype.itemsize > 1)


def _require_float(name: str, value: Any, array: Array) -> Array:
    if _is_float(array):
        return array
    raise TypeError(
        f"{name} has dtype {array.dtype}, not float16, bfloat16, float32 or float64;"
        f" {how_to_convert(name, value, array)}"
    )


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
