"""The one general call behind the array functions."""

import operator
from collections.abc import Mapping
from typing import Any

from . import _abi, _native
from ._many_axes import call_as_matrices
from ._messages import check_parameter, in_python_terms, unknown_keyword
from ._operands import Array, as_input, as_output, is_foreign_bfloat16, new_result
from ._quantized import DTYPES_IN_C, as_result, quantized_operands
from ._tensors import mark_written
from ._types import Options

_FLAGS = {
    "clamp": _abi.L2_CLAMP,
    "round_before_weight": _abi.ROUND_BEFORE_WEIGHT,
    "given_stats": _abi.GIVEN_STATS,
    "gate_first": _abi.GATE_FIRST,
    "unrounded_sum": _abi.UNROUNDED_SUM,
    "rotary_adjacent": _abi.ROTARY_ADJACENT,
}
_ACTIVATIONS = {
    None: 0,
    "silu": _abi.SILU,
    "sigmoid": _abi.SIGMOID,
    "relu": _abi.RELU,
    "gelu": _abi.GELU,
    "gelu_tanh": _abi.GELU_TANH,
}
_STATISTICS_OUT = {"mean_out": "mean", "variance_out": "variance"}
_OUTPUTS = ("out", "residual_out", *_STATISTICS_OUT, "rstd", "norm")
_QUANTIZING = ("quantize", "block", "asymmetric", "scale", "zero")
_KEYWORDS = {*Options.__annotations__, "x", "out", "weight", "bias", "residual", "clamp"}


def general_call(
    kind: int,
    eps: float,
    axis: Any,
    groups: int | None = None,
    aliases: Mapping[str, str] | None = None,
    /,
    **given: Any,
) -> Any:
    """Takes the operands and options by name. With groups, x is [N, C, ...] and axis is ignored.

    aliases has what errors should call an operand, by its name in C.
    """
    for name in given.keys() - _KEYWORDS:
        raise unknown_keyword(name, _KEYWORDS)
    options = {name: value for name, value in given.items() if value is not None}
    flags = _take_flags(options)
    weight_offset = options.pop("weight_offset", 0.0)
    rotary_dim = _take_rotation(options)
    quantizing = {name: options.pop(name) for name in _QUANTIZING if name in options}
    if not quantizing.get("asymmetric", True):
        del quantizing["asymmetric"]
    _check_statistics(options, given_stats=bool(flags & _abi.GIVEN_STATS))

    written = [name for name in _OUTPUTS if name in options]
    users_outputs = [options[name] for name in written]
    arrays = _convert(options, written, single=bool(quantizing))
    x, names = arrays["x"], dict(aliases or {})
    for name in arrays.keys() & _STATISTICS_OUT:
        arrays[_STATISTICS_OUT[name]] = arrays.pop(name)
        names[_STATISTICS_OUT[name]] = name
    written = [_STATISTICS_OUT.get(name, name) for name in written]

    dtypes = {name: _abi.BF16 for name, array in arrays.items() if is_foreign_bfloat16(array)}
    if quantizing:
        parts = quantized_operands(x, **quantizing)
        arrays |= parts
        dtypes |= {"q": DTYPES_IN_C[quantizing["quantize"]], "zero": _abi.I8}
        if "scale" in quantizing:
            written.append("q")
            flags |= _abi.GIVEN_SCALE
        else:
            written += parts
            names |= {"q_scale": "the scale for that block", "q_zero": "asymmetric=True"}
    elif "out" in options:
        result = options["out"]
    else:
        result = arrays["out"] = new_result(x)
        written.append("out")

    if groups is None:
        axes = _resolve_axes(axis, x.ndim)
    elif quantizing:
        raise ValueError("quantize needs the last axis to be the only normalized one")
    else:
        _split_channels(arrays, groups)
        axes = tuple(range(2, x.ndim + 1))

    touched: list[Array] = []

    def run(operands: dict[str, Array], over: tuple[int, ...]) -> None:
        typed = {name: (operands[name], dtypes[name]) for name in operands.keys() & dtypes}
        settings = (kind, flags, over, eps, weight_offset, _abi.ALIGN_AS_IN_C, 0, False, rotary_dim)
        touched.extend(users_outputs)
        try:
            _native.forward(settings, *map((operands | typed).get, _abi.OPERANDS))
        except (BufferError, _native.RefusalError) as error:
            touched.clear()
            raise ValueError(in_python_terms(str(error), names)) from None

    try:
        if arrays["x"].ndim > _abi.MAX_DIMS:
            call_as_matrices(run, arrays, written, axes)
        else:
            run(arrays, axes)
    finally:  # a signal's handler may raise just after the write
        for output in touched:
            mark_written(output)
    return as_result(arrays, quantizing["quantize"]) if quantizing else result


def _take_flags(options: dict[str, Any]) -> int:
    activation = options.pop("activation", None)
    if activation not in _ACTIVATIONS:
        choices = ", ".join(map(repr, _ACTIVATIONS))
        raise ValueError(f"activation must be one of {choices}, not {activation!r}")
    flags = _ACTIVATIONS[activation]
    for name in options.keys() & _FLAGS:
        if options.pop(name):
            flags |= _FLAGS[name]
    return flags


def _take_rotation(options: dict[str, Any]) -> int:
    """Makes an operand of each table, and returns rotary_dim as C takes it."""
    if "rotary" in options:
        tables = options.pop("rotary")
        if not isinstance(tables, (tuple, list)) or len(tables) != len(_abi.TABLES):
            raise TypeError("rotary must be a pair of arrays, (cos, sin)")
        options.update(zip(_abi.TABLES, tables, strict=True))
    rotary_dim = options.pop("rotary_dim", 0)
    try:
        return operator.index(rotary_dim)
    except TypeError:
        raise TypeError(f"rotary_dim must be an int or None, not {rotary_dim!r}") from None


def _check_statistics(options: dict[str, Any], given_stats: bool) -> None:
    """C reads or writes the same two fields. Here each direction has keywords of its own."""
    for output, statistic in _STATISTICS_OUT.items():
        if given_stats and output in options:
            raise ValueError(f"with given_stats=True, nothing is computed for {output}")
        if not given_stats and statistic in options:
            raise ValueError(
                f"{statistic} is an input, and needs given_stats=True. To receive it, use {output}"
            )


def _convert(values: dict[str, Any], written: list[str], single: bool) -> dict[str, Array]:
    """single asks for float32 in place of float64, since a quantizing call cannot be in double."""
    default = "float32" if single else "float64"
    x = as_input("x", values.get("x"), default)
    arrays = {"x": x}
    for name, value in values.items():
        if name in written:
            arrays[name] = as_output(name, value)
        elif name != "x":
            if name in _abi.PARAMETERS and isinstance(value, (int, float, tuple, list, range)):
                check_parameter(name, value, tuple(x.shape))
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
    if len(shape) == 2 and "cos" in arrays:
        raise ValueError("rotary needs x to have an axis after the channels, to rotate along")
    for name, array in arrays.items():
        if name in _abi.STATISTICS:
            continue
        own = tuple(array.shape)
        if name in _abi.PARAMETERS and own == (channels,):
            own = (1, channels) + (1,) * (len(shape) - 2)
        full = shape[:-1] + own[-1:] if name in _abi.TABLES else shape
        fits = len(own) == len(shape) and all(a in (1, b) for a, b in zip(own, full, strict=True))
        if not fits:
            raise ValueError(f"{name} has shape {own}, which does not fit x's {shape}")
        split = (groups, channels // groups) if own[1] == channels else (1, 1)
        arrays[name] = array.reshape(own[:1] + split + own[2:])
