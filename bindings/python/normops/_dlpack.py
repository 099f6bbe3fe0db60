"""Views any DLPack producer's memory as a NumPy array. NumPy's own import has no bfloat16."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native

# Stands in for the type that NumPy lacks. Such arrays never reach the user.
BFLOAT16_BITS = np.dtype([("bfloat16", np.uint16)])

_HOST_DEVICES = (1, 3, 11, 13)  # the CPU, and CUDA's and ROCm's pinned or managed memory
_KINDS = {0: "i", 1: "u", 2: "f", 5: "c", 6: "b"}
_BFLOAT = 4


class _Export:
    """Keeps a capsule alive under an array. It is never marked as used, so it frees its export."""

    def __init__(self, producer: Any, **request: object) -> None:
        try:
            capsule = producer.__dlpack__(max_version=(1, 0), **request)
        except TypeError:  # a producer from before version 1
            capsule = producer.__dlpack__()
        self.owners = producer, capsule
        description = _native.describe_capsule(capsule)
        self.address, device, element, shape, strides, read_only, self.copied = description
        if device not in _HOST_DEVICES:
            raise BufferError("it is not on the CPU; move it there first")
        self.dtype = _dtype_of(*element)
        self.__array_interface__: dict[str, Any] = {
            "version": 3,
            "data": (self.address, read_only),
            "typestr": f"|V{self.dtype.itemsize}",
            "shape": shape,
            "strides": strides and tuple(stride * self.dtype.itemsize for stride in strides),
        }

    def array(self) -> NDArray[Any]:
        if self.address:
            return np.asarray(self).view(self.dtype)
        empty: NDArray[Any] = np.empty(self.__array_interface__["shape"], self.dtype)
        if empty.size:
            raise BufferError("it has elements but no memory")
        return empty


def view_to_read(producer: Any) -> NDArray[Any]:
    return _Export(producer).array()


def view_to_write(producer: Any) -> NDArray[Any]:
    """The producer's own memory. Raises BufferError rather than let a write go to a copy."""
    # Not every producer obeys the request or owns up to a copy, but two copies lie apart.
    first, second = _Export(producer, copy=False), _Export(producer, copy=False)
    array = first.array()
    if first.copied or (array.size and first.address != second.address):
        raise BufferError("it exports a copy, so the result would be lost")
    return array


def widened(array: NDArray[Any]) -> NDArray[np.float32]:
    """The values of an array of BFLOAT16_BITS."""
    return np.asarray(array.view(np.uint16).astype(np.uint32) << np.uint32(16)).view(np.float32)


def _dtype_of(code: int, bits: int, lanes: int) -> np.dtype[Any]:
    if (code, bits, lanes) == (_BFLOAT, 16, 1):
        return BFLOAT16_BITS
    if code not in _KINDS or bits % 8 or lanes != 1:
        raise BufferError(
            f"its elements (type code {code}, {bits} bits) need converting to float32"
        )
    return np.dtype(f"{_KINDS[code]}{bits // 8}")
