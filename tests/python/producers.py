"""Stand-ins for other libraries' arrays, which NumPy can reach only through DLPack."""

import ctypes

import ml_dtypes
import numpy as np

_pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
# Offsets in dlpack.h's structs, on a 64-bit machine.
FLAGS, TENSOR = 24, 32
DEVICE_TYPE, TYPE_CODE = TENSOR + 8, TENSOR + 20


class Producer:
    """Exports an array, with the bytes at some offsets of the versioned struct replaced."""

    def __init__(self, source, edits=()):
        self.source, self.edits = source, dict(edits)
        if source.dtype == ml_dtypes.bfloat16:
            self.source, self.edits[TYPE_CODE] = source.view(np.uint16), 4

    def __dlpack__(self, **options):
        capsule = self.source.__dlpack__(**options)
        for offset, byte in self.edits.items():
            address = _pointer_of(capsule, b"dltensor_versioned") + offset
            ctypes.c_uint8.from_address(address).value = byte
        return capsule


class WithRawArray(Producer):
    """Its __array__ gives the bits of a bfloat16 as integers."""

    def __array__(self, dtype=None, copy=None):
        return self.source


class Unversioned(Producer):
    def __dlpack__(self, stream=None):
        return self.source.__dlpack__()


class MustCopy(Producer):
    def __dlpack__(self, copy=None, **options):
        if copy is False:
            raise BufferError("exporting takes a copy")
        return self.source.copy().__dlpack__(**options)


class PrefersToCopy(Producer):
    def __dlpack__(self, copy=None, **options):
        return (self.source if copy is False else self.source.copy()).__dlpack__(**options)


class CopiesInSecret(Producer):
    def __dlpack__(self, **options):
        return self.source.copy().__dlpack__(**options)
