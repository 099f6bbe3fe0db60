"""The arrays of a quantized result."""

import operator
from typing import Any, NamedTuple

import numpy as np

from . import _abi
from ._operands import Array, as_input, library_of, new_array

# The dtype in C, and for ggml's formats the elements and bytes of a block.
_FORMATS = {
    "int8": (_abi.I8, 0, 0),
    "fp8_e4m3": (_abi.F8_E4M3, 0, 0),
    "q8_0": (_abi.Q8_0, 32, 34),
    "q8_k": (_abi.Q8_K, 256, 292),
}


class Quantized(NamedTuple):
    """The result of quantize=. It stands for (values - zero) * scale, block by block."""

    values: Array
    """int8; for fp8_e4m3, that type of PyTorch's or NumPy's uint8; for ggml's blocks, uint8."""
    scale: Array | None
    """float32, with one element for each block of a row. ggml's blocks hold their own."""
    zero: Array | None
    """int8, of scale's shape. None unless the call was asymmetric or was given one."""


def make_quantized(
    x: Array,
    quantize: str | None = None,
    block: int | None = None,
    asymmetric: bool = False,
    scale: Any = None,
    zero: Any = None,
) -> Quantized:
    """Allocates what the call will write, and converts what it was given."""
    if quantize not in _FORMATS:
        raise ValueError(f"quantize must be one of {', '.join(_FORMATS)}, not {quantize!r}")
    if x.ndim == 0:
        raise ValueError("quantize needs an x with at least one axis")
    library, (*rows, cols) = library_of(x), x.shape
    _, block_elements, block_bytes = _FORMATS[quantize]

    if block_elements:
        if block is not None or asymmetric or scale is not None or zero is not None:
            raise ValueError(f"{quantize} takes no block, asymmetric, scale or zero")
        shape = (*rows, _count_blocks(cols, block_elements) * block_bytes)
        return Quantized(new_array(x, shape, library.uint8), None, None)

    fp8 = getattr(library, "float8_e4m3fn", library.uint8)
    values = new_array(x, x.shape, library.int8 if quantize == "int8" else fp8)
    if scale is None:
        if zero is not None:
            raise ValueError("zero needs scale; asymmetric=True computes both")
        shape = (*rows, 1 if block is None else _count_blocks(cols, operator.index(block)))
        zero = new_array(x, shape, library.int8) if asymmetric else None
        return Quantized(values, new_array(x, shape, library.float32), zero)

    if block is not None or (asymmetric and zero is None):
        raise ValueError(
            "a given scale sets the block by its shape, and only a given zero shifts it"
        )
    scale = _given("scale", scale, x.ndim)
    scale = library_of(scale).asarray(scale, dtype=library_of(scale).float32)
    if zero is not None:
        zero = _given("zero", zero, x.ndim)
        if not ((zero >= -128) & (zero <= 127) & (zero == zero.round())).all():
            raise ValueError("zero must hold integers from -128 to 127")
        zero = library_of(zero).asarray(zero, dtype=library_of(zero).int8)
    return Quantized(values, scale, zero)


def with_formats(operands: dict[str, Any], quantize: str) -> dict[str, Any]:
    """Pairs the operands that are not floats with their dtypes in C."""
    dtypes = {"q": _FORMATS[quantize][0], "zero": _abi.I8}
    return operands | {name: (operands[name], dtypes[name]) for name in operands.keys() & dtypes}


def _count_blocks(cols: int, block: int) -> int:
    if block < 1 or cols % block:
        raise ValueError(f"a row of {cols} elements is not made of blocks of {block}")
    return cols // block


def _given(name: str, value: Any, ndim: int) -> Array:
    array = as_input(name, value)
    return array[(np.newaxis,) * (ndim - array.ndim)]
