"""Words the errors for likely mistakes, and puts the library's own into Python's terms."""

import numbers
import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

# Applied in order, before single names are translated.
_PHRASES = (
    (r"kind is not NORMOPS_LAYER", "only layer_norm and group_norm have a mean"),
    (r"kind is not NORMOPS_L2", "only l2_norm has that option"),
    (r"axes has others than the last axis", "it needs the last axis to be the only normalized one"),
    (r"a tensor is F64 .*", "an operand is float64: convert it to float32"),
    (r"^q is given", "quantize is given"),
    (r"q is (\w+) and not I8", r"quantize is \1 and not I8"),
    (r"^rotary_cos is given", "rotary is given"),
    (r"rotary_cos or rotary_sin", "rotary"),
    (r"axes lacks", "axis lacks"),
    (r"(activation after the norm), NORMOPS_\w+", r"\1"),
    (r"flags has ", ""),
    (r"is NULL", "is missing"),
    (r"NORMOPS_(?:L2_)?(\w+)", lambda flag: f"{flag[1].lower()}=True"),
)
_NAMES = {
    "y": "out",
    "q": "the quantized result",
    "q_scale": "scale",
    "q_zero": "zero",
    "rotary_cos": "cos",
    "rotary_sin": "sin",
    "I8": "'int8'",
    "F8_E4M3": "'fp8_e4m3'",
}

_KEYWORDS_ELSEWHERE = {
    "dim": "axis",
    "axes": "axis",
    "normalized_shape": "axis",
    "epsilon": "eps",
    "gamma": "weight",
    "beta": "bias",
}


def in_python_terms(message: str, names: Mapping[str, str]) -> str:
    """Rewords a refusal of the library's. names has what this call's caller knows C's names as."""
    for pattern, replacement in _PHRASES:
        message = re.sub(pattern, replacement, message)
    names = {**_NAMES, **names}
    return re.sub(r"\w+", lambda word: names.get(word[0], word[0]), message)


def unknown_keyword(name: str, known: Collection[str]) -> TypeError:
    import difflib  # slow to import, and needed only here

    likely = _KEYWORDS_ELSEWHERE.get(name) or next(iter(difflib.get_close_matches(name, known)), "")
    hint = f"; did you mean {likely!r}?" if likely else ""
    return TypeError(f"unexpected keyword argument {name!r}{hint}")


def check_parameter(name: str, value: object, x_shape: tuple[int, ...]) -> None:
    """Refuses a weight or bias that would broadcast, but is far more likely another argument."""
    if isinstance(value, np.generic):  # np.float64 is also a float
        return
    if isinstance(value, bool):
        cause = f"Pass the {name} itself, or None for no {name}"
    elif isinstance(value, float):
        cause = f"For an eps, write eps={value}; for a constant {name}, np.float32({value})"
    elif isinstance(value, int):
        cause = (
            "For an axis, write axis=; a normalized_shape is not needed;"
            f" for a constant {name}, write np.float32({value})"
        )
    elif _looks_like_shape_or_axes(value, x_shape):
        cause = (
            "It looks like a shape or axes: a normalized_shape is not needed, and axes go in axis=."
            f" For a {name} of those values, use np.array"
        )
    else:
        return
    raise TypeError(f"{name} must be an array, not {value!r}. {cause}")


def _looks_like_shape_or_axes(value: object, shape: tuple[int, ...]) -> bool:
    if not isinstance(value, (tuple, list, range)):
        return False
    if not all(isinstance(each, numbers.Integral) for each in value):
        return False
    if isinstance(value, tuple) or (value and tuple(value) == shape[-len(value) :]):
        return True
    return len(value) == 1 and -len(shape) <= value[0] < len(shape)


def how_to_convert(name: str, value: object, array: Any) -> str:
    """Advice for a value that became an array or tensor of something other than real numbers."""
    if not isinstance(array, np.ndarray):
        return f"use {name}.real or {name}.abs()" if array.is_complex() else f"use {name}.float()"
    if array.dtype.kind == "c":
        return f"use np.real({name}) or np.abs({name})"
    if array.dtype.kind == "O" and array.ndim == 0:
        advice = f"use list({name})" if hasattr(value, "__iter__") else "pass an array"
        return f"it is a {type(value).__name__}, not an array of numbers: {advice}"
    if array.dtype.kind == "O" and array.size and _is_sequence(array.flat[0]):
        return f"its elements are themselves sequences: use np.stack({name})"
    if array.dtype.names:
        return f"choose a field, as in {name}[{array.dtype.names[0]!r}]"
    if hasattr(type(value), "to_numpy"):
        return f"use {name}.to_numpy(dtype=float) on its numeric columns"
    return f"use np.asarray({name}, dtype=float)"


def _is_sequence(element: object) -> bool:
    return hasattr(element, "__len__") and not isinstance(element, (str, bytes))
