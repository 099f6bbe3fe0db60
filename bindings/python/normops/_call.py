"""The one general call behind the array functions."""

import operator
import re
from typing import Any, Literal, TypedDict

from . import _abi, _native
from ._many_axes import call_as_matrices
from ._operands import Array, as_input, as_output, library_of
from ._quantized import make_quantized, with_formats
from ._tensors import mark_written


class Options(TypedDict, total=False):
    """The keywords that every array function takes. help(normops) describes them."""

    weight_offset: float
    round_before_weight: bool
    residual_out: Array
    unrounded_sum: bool
    gate: Array
    gate_first: bool
    activation: Literal["silu", "sigmoid"] | None
    mean: Array
    variance: Array
    rstd: Array
    norm: Array
    given_stats: bool
    quantize: Literal["int8", "fp8_e4m3", "q8_0", "q8_k"] | None
    block: int | None
    asymmetric: bool
    scale: Array
    zero: Array


_FLAGS = {
    "clamp": _abi.L2_CLAMP,
    "round_before_weight": _abi.ROUND_BEFORE_WEIGHT,
    "given_stats": _abi.GIVEN_STATS,
    "gate_first": _abi.GATE_FIRST,
    "unrounded_sum": _abi.UNROUNDED_SUM,
}
_ACTIVATIONS = {None: 0, "silu": _abi.SILU, "sigmoid": _abi.SIGMOID}
_QUANTIZING = ("quantize", "block", "asymmetric", "scale", "zero")
_KEYWORDS = {*Options.__annotations__, "x", "out", "weight", "bias", "residual", "clamp"}
_NAMES_IN_PYTHON = {"y": "out", "q_scale": "scale", "q_zero": "zero"}


def general_call(
    kind: int, eps: float, axis: Any, groups: int | None = None, /, **given: Any
) -> Any:
    """Takes the operands and options by name. With groups, x is [N, C, ...] and axis is ignored."""
    for name in given.keys() - _KEYWORDS:
        raise TypeError(f"unexpected keyword argument {name!r}")
    options = {name: value for name, value in given.items() if value is not None}
    flags = _take_flags(options)
    weight_offset = options.pop("weight_offset", 0.0)
    quantizing = {name: options.pop(name) for name in _QUANTIZING if name in options}
    if not quantizing.get("asymmetric", True):
        del quantizing["asymmetric"]

    written = ["out", "residual_out", *_abi.STATISTICS[2 if flags & _abi.GIVEN_STATS else 0 :]]
    written = [name for name in written if name in options]
    users_outputs = [options[name] for name in written]
    arrays = _convert(options, written, single=bool(quantizing))
    x = arrays["x"]

    if quantizing:
        result = make_quantized(x, **quantizing)
        parts = {n: a for n, a in zip(("q", "scale", "zero"), result, strict=True) if a is not None}
        arrays |= parts
        written += ["q"] if "scale" in quantizing else parts
        flags |= _abi.GIVEN_SCALE if "scale" in quantizing else 0
    elif "out" in options:
        result = options["out"]
    else:
        result = arrays["out"] = library_of(x).empty_like(x)
        written.append("out")

    if groups is None:
        axes = _resolve_axes(axis, x.ndim)
    elif quantizing:
        raise ValueError("quantize needs the last axis to be the only normalized one")
    else:
        _split_channels(arrays, groups)
        axes = tuple(range(2, x.ndim + 1))

    def run(operands: dict[str, Array], over: int | tuple[int, ...] = -1) -> None:
        if quantizing:
            operands = with_formats(operands, quantizing["quantize"])
        settings = (kind, flags, over, eps, weight_offset, _abi.ALIGN_AS_IN_C, 0, False)
        try:
            _native.forward(settings, *map(operands.get, _abi.OPERANDS))
        except (BufferError, ValueError) as error:
            message = re.sub(
                r"\w+", lambda word: _NAMES_IN_PYTHON.get(word[0], word[0]), str(error)
            )
            raise ValueError(message) from None

    if arrays["x"].ndim > _abi.MAX_DIMS:
        call_as_matrices(run, arrays, written, axes)
    else:
        run(arrays, axes)
    for output in users_outputs:
        mark_written(output)
    return result


def _take_flags(options: dict[str, Any]) -> int:
    activation = options.pop("activation", None)
    if activation not in _ACTIVATIONS:
        raise ValueError(f"activation must be 'silu' or 'sigmoid', not {activation!r}")
    flags = _ACTIVATIONS[activation]
    for name in options.keys() & _FLAGS:
        if options.pop(name):
            flags |= _FLAGS[name]
    return flags


def _convert(values: dict[str, Any], written: list[str], single: bool) -> dict[str, Array]:
    """single asks for float32 in place of float64, since a quantizing call cannot be in double."""
    default = "float32" if single else "float64"
    x = as_input("x", values.get("x"), default)
    arrays = {"x": x}
    for name, value in values.items():
        if name in written:
            arrays[name] = as_output(name, value)
        elif name != "x":
            # As in NumPy, a Python number does not widen the arithmetic.
            narrow = type(value) in (int, float) and x.dtype.itemsize < 8
            arrays[name] = as_input(name, value, "float32" if narrow else default)
    if "gate" in arrays and arrays["gate"].ndim < x.ndim:
        arrays["gate"] = arrays["gate"][(None,) * (x.ndim - arrays["gate"].ndim)]
    return arrays


def _resolve_axes(axis: Any, ndim: int) -> tuple[int, ...]:
    if type(axis) is int and -ndim <= axis < ndim:
        return (axis % ndim,)
    try:
        axes = [
            operator.index(each)
            for each in (axis if isinstance(axis, (tuple, list, range)) else [axis])
        ]
    except TypeError:
        raise TypeError(f"axis must be an int or a tuple of ints, not {axis!r}") from None
    if ndim == 0 and axes == [-1]:
        return (-1,)
    if not all(-ndim <= each < ndim for each in axes):
        raise ValueError(f"axis {axis} is out of range for an x with {ndim} axes")
    resolved = sorted({each % ndim for each in axes})
    if not axes or len(resolved) < len(axes):
        raise ValueError(f"axis {axis} is empty or names an axis twice")
    return tuple(resolved)


def _split_channels(arrays: dict[str, Array], groups: int) -> None:
    """Views [N, C, ...] as [N, groups, C / groups, ...], which never takes a copy."""
    shape = tuple(arrays["x"].shape)
    if len(shape) < 2:
        raise ValueError(f"x must have shape [N, C, ...], not {shape}")
    channels = shape[1]
    if groups < 1 or channels % groups:
        raise ValueError(f"{groups} groups do not divide x's {channels} channels")
    for name, array in arrays.items():
        if name in _abi.STATISTICS:
            continue
        own = tuple(array.shape)
        if name in ("weight", "bias") and own == (channels,):
            own = (1, channels) + (1,) * (len(shape) - 2)
        fits = len(own) == len(shape) and all(a in (1, b) for a, b in zip(own, shape, strict=True))
        if not fits:
            raise ValueError(f"{name} has shape {own}, which does not fit x's {shape}")
        split = (groups, channels // groups) if own[1] == channels else (1, 1)
        arrays[name] = array.reshape(own[:1] + split + own[2:])
