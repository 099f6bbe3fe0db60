"""Quantized results: their arrays, and the way back to floats."""

import operator
from typing import Any, Generic, Literal, NamedTuple, Self, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from ._abi import F8_E4M3, I8, Q8_0, Q8_K
from ._operands import Array, as_input, in_library_of, library_of, new_array, to_numpy

Format: TypeAlias = Literal["int8", "fp8_e4m3", "q8_0", "q8_k"]
ArrayT_co = TypeVar("ArrayT_co", covariant=True)

DTYPES_IN_C = {"int8": I8, "fp8_e4m3": F8_E4M3, "q8_0": Q8_0, "q8_k": Q8_K}
_GGML_BLOCKS: dict[str, np.dtype[np.void]] = {
    "q8_0": np.dtype([("scale", "f2"), ("values", "i1", 32)]),
    "q8_k": np.dtype([("scale", "f4"), ("values", "i1", 256), ("sums", "i2", 16)]),
}


class _Parts(NamedTuple, Generic[ArrayT_co]):
    values: ArrayT_co
    """int8; for fp8_e4m3, that type of PyTorch's or NumPy's uint8; for ggml's blocks, uint8."""
    scale: ArrayT_co | None
    """float32, with one element for each block of a row. ggml's blocks hold their own."""
    zero: ArrayT_co | None
    """int32, so that values - zero cannot wrap. None unless asymmetric or given."""


class Quantized(_Parts[ArrayT_co]):
    """The result of quantize=. It stands for (values - zero) * scale, block by block."""

    format: Format | None = None
    """The value of quantize. If you build one yourself, only ggml's blocks need it."""

    def __new__(
        cls,
        values: ArrayT_co,
        scale: ArrayT_co | None,
        zero: ArrayT_co | None,
        format: Format | None = None,
    ) -> Self:
        self = tuple.__new__(cls, (values, scale, zero))
        self.format = format
        return self

    def _replace(self, /, **parts: Any) -> Self:
        return type(self)(**{**self._asdict(), "format": self.format, **parts})

    __replace__ = _replace

    def dequantize(self) -> ArrayT_co:
        """The float32 values that this stands for, in x's shape."""
        values: Array = self.values
        if values.dtype.itemsize != 1:
            raise TypeError(f"values has dtype {values.dtype}, not one of 8 bits: convert it back")
        is_signed = values.dtype == library_of(values).int8
        codes = to_numpy(values.view(library_of(values).uint8))
        if self.format in _GGML_BLOCKS:
            blocks = np.ascontiguousarray(codes).view(_GGML_BLOCKS[self.format])
            steps, scale = blocks["values"].astype(np.float32), blocks["scale"]
            steps = steps.reshape(*blocks.shape[:-1], blocks.shape[-1] * steps.shape[-1])
        elif self.scale is None:
            raise ValueError("without a scale, format must be 'q8_0' or 'q8_k'")
        else:
            steps = codes.view(np.int8).astype(np.float32) if is_signed else _e4m3_values()[codes]
            scale = to_numpy(self.scale)
        if self.zero is not None:
            steps -= _for_each_element(to_numpy(self.zero), steps.shape[-1])
        steps *= _for_each_element(scale, steps.shape[-1])
        return cast(ArrayT_co, in_library_of(values, steps))


def _for_each_element(per_block: NDArray[Any], cols: int) -> NDArray[np.float32]:
    floats, blocks = per_block.astype(np.float32), per_block.shape[-1]
    return floats if blocks <= 1 else floats.repeat(cols // blocks, -1)


def _e4m3_values() -> NDArray[np.float32]:
    """The value of each code: a sign, four exponent bits with a bias of 7, and three more."""
    exponent, fraction = np.divmod(np.arange(128), 8)
    positive = np.where(exponent > 0, (8 + fraction) * 2.0 ** (exponent - 10), fraction * 2.0**-9)
    positive[-1] = np.nan
    return np.concatenate([positive, -positive]).astype(np.float32)


def quantized_operands(
    x: Array,
    quantize: str | None = None,
    block: int | None = None,
    asymmetric: bool = False,
    scale: Any = None,
    zero: Any = None,
) -> dict[str, Array]:
    """The library's q, scale and zero: allocates what it will write, and converts what is given."""
    if not isinstance(quantize, str) or quantize not in DTYPES_IN_C:
        raise ValueError(f"quantize must be one of {', '.join(DTYPES_IN_C)}, not {quantize!r}")
    if x.ndim == 0:
        raise ValueError("quantize needs an x with at least one axis")
    library, (*rows, cols) = library_of(x), x.shape

    if quantize in _GGML_BLOCKS:
        if block is not None or asymmetric or scale is not None or zero is not None:
            raise ValueError(f"{quantize} takes no block, asymmetric, scale or zero")
        layout = _GGML_BLOCKS[quantize]
        shape = (*rows, _count_blocks(cols, layout["values"].shape[0]) * layout.itemsize)
        return {"q": new_array(x, shape, library.uint8)}

    fp8 = getattr(library, "float8_e4m3fn", library.uint8)
    parts = {"q": new_array(x, x.shape, library.int8 if quantize == "int8" else fp8)}
    if scale is None:
        if zero is not None:
            raise ValueError("zero needs scale; asymmetric=True computes both")
        shape = (*rows, 1 if block is None else _count_blocks(cols, operator.index(block)))
        parts["scale"] = new_array(x, shape, library.float32)
        if asymmetric:
            parts["zero"] = new_array(x, shape, library.int8)
        return parts

    if block is not None or (asymmetric and zero is None):
        raise ValueError(
            "a given scale sets the block by its shape, and only a given zero shifts it"
        )
    parts["scale"] = in_library_of(x, _given("scale", scale, x.ndim).astype(np.float32))
    if zero is not None:
        zero = _given("zero", zero, x.ndim)
        if not ((zero >= -128) & (zero <= 127) & (zero == zero.round())).all():
            raise ValueError("zero must hold integers from -128 to 127")
        parts["zero"] = in_library_of(x, zero.astype(np.int8))
    return parts


def as_result(operands: dict[str, Array], quantize: Format) -> Quantized[Array]:
    zero = operands.get("zero")
    if zero is not None:
        zero = in_library_of(zero, to_numpy(zero).astype(np.int32))
    return Quantized(operands["q"], operands.get("scale"), zero, quantize)


def _count_blocks(cols: int, block: int) -> int:
    if block < 1 or cols % block:
        raise ValueError(f"a row of {cols} elements is not made of blocks of {block}")
    return cols // block


def _given(name: str, value: Any, ndim: int) -> NDArray[np.float64]:
    array = to_numpy(as_input(name, value)).astype(np.float64)
    return array.reshape((1,) * (ndim - array.ndim) + array.shape)
