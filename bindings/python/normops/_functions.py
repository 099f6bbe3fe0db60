"""The array functions. Their overloads tell a type checker what each kind of call returns."""

# Any object is an operand, so each tensor or array also matches a later overload.
# mypy: disable-error-code="overload-overlap"

import operator
from typing import Any, TypeVar, Unpack, overload

import numpy as np
from numpy.typing import NDArray

from . import _abi
from ._call import general_call
from ._native import try_arrays
from ._operands import as_output
from ._quantized import Format, Quantized
from ._types import (
    Axes,
    FusedKeywords,
    GroupKeywords,
    L2Keywords,
    LayerKeywords,
    Operand,
    Options,
    RMSKeywords,
    TensorOf,
)

Tensor = TypeVar("Tensor")
Out = TypeVar("Out")
Float = TypeVar("Float", bound=np.floating[Any])


@overload
def rms_norm(
    x: TensorOf[Tensor],
    weight: Operand = None,
    *,
    quantize: Format,
    out: Operand = None,
    **options: Unpack[RMSKeywords],
) -> Quantized[Tensor]: ...
@overload
def rms_norm(
    x: Operand,
    weight: Operand = None,
    *,
    quantize: Format,
    out: Operand = None,
    **options: Unpack[RMSKeywords],
) -> Quantized[NDArray[Any]]: ...
@overload
def rms_norm(
    x: TensorOf[Tensor],
    weight: Operand = None,
    *,
    quantize: None = None,
    out: None = None,
    **options: Unpack[RMSKeywords],
) -> Tensor: ...
@overload
def rms_norm(
    x: NDArray[Float],
    weight: Operand = None,
    *,
    quantize: None = None,
    out: None = None,
    **options: Unpack[RMSKeywords],
) -> NDArray[Float]: ...
@overload
def rms_norm(
    x: Operand,
    weight: Operand = None,
    *,
    quantize: None = None,
    out: None = None,
    **options: Unpack[RMSKeywords],
) -> NDArray[np.floating[Any]]: ...
@overload
def rms_norm(
    x: Operand,
    weight: Operand = None,
    *,
    quantize: None = None,
    out: Out,
    **options: Unpack[RMSKeywords],
) -> Out: ...
@overload
def rms_norm(
    x: Operand,
    weight: Operand = None,
    *,
    quantize: Format | None,
    out: Operand = None,
    **options: Unpack[RMSKeywords],
) -> Any: ...
def rms_norm(
    x: Operand,
    weight: Operand = None,
    *,
    eps: float = 1e-6,
    axis: Axes = -1,
    out: Operand = None,
    bias: Operand = None,
    residual: Operand = None,
    **options: Unpack[Options],
) -> Any:
    """x / sqrt(mean(x**2) + eps) * weight, over axis.

    weight has the extents of those axes, or x's rank. out may be x. help(normops) has the options.
    """
    if not options and residual is None:
        y = try_arrays(_abi.RMS, eps, axis, x, out, weight, bias, None)
        if y is not None:
            return y
    return general_call(
        _abi.RMS, eps, axis, x=x, out=out, weight=weight, bias=bias, residual=residual, **options
    )


@overload
def layer_norm(
    x: TensorOf[Tensor],
    weight: Operand = None,
    bias: Operand = None,
    *,
    quantize: Format,
    out: Operand = None,
    **options: Unpack[LayerKeywords],
) -> Quantized[Tensor]: ...
@overload
def layer_norm(
    x: Operand,
    weight: Operand = None,
    bias: Operand = None,
    *,
    quantize: Format,
    out: Operand = None,
    **options: Unpack[LayerKeywords],
) -> Quantized[NDArray[Any]]: ...
@overload
def layer_norm(
    x: TensorOf[Tensor],
    weight: Operand = None,
    bias: Operand = None,
    *,
    quantize: None = None,
    out: None = None,
    **options: Unpack[LayerKeywords],
) -> Tensor: ...
@overload
def layer_norm(
    x: NDArray[Float],
    weight: Operand = None,
    bias: Operand = None,
    *,
    quantize: None = None,
    out: None = None,
    **options: Unpack[LayerKeywords],
) -> NDArray[Float]: ...
@overload
def layer_norm(
    x: Operand,
    weight: Operand = None,
    bias: Operand = None,
    *,
    quantize: None = None,
    out: None = None,
    **options: Unpack[LayerKeywords],
) -> NDArray[np.floating[Any]]: ...
@overload
def layer_norm(
    x: Operand,
    weight: Operand = None,
    bias: Operand = None,
    *,
    quantize: None = None,
    out: Out,
    **options: Unpack[LayerKeywords],
) -> Out: ...
@overload
def layer_norm(
    x: Operand,
    weight: Operand = None,
    bias: Operand = None,
    *,
    quantize: Format | None,
    out: Operand = None,
    **options: Unpack[LayerKeywords],
) -> Any: ...
def layer_norm(
    x: Operand,
    weight: Operand = None,
    bias: Operand = None,
    *,
    eps: float = 1e-5,
    axis: Axes = -1,
    out: Operand = None,
    residual: Operand = None,
    **options: Unpack[Options],
) -> Any:
    """(x - mean(x)) / sqrt(var(x) + eps) * weight + bias, over axis.

    weight and bias have the extents of those axes, or x's rank. out may be x. help(normops) has the
    options.
    """
    if not options and residual is None:
        y = try_arrays(_abi.LAYER, eps, axis, x, out, weight, bias, None)
        if y is not None:
            return y
    return general_call(
        _abi.LAYER, eps, axis, x=x, out=out, weight=weight, bias=bias, residual=residual, **options
    )


@overload
def l2_norm(
    x: TensorOf[Tensor], *, quantize: Format, out: Operand = None, **options: Unpack[L2Keywords]
) -> Quantized[Tensor]: ...
@overload
def l2_norm(
    x: Operand, *, quantize: Format, out: Operand = None, **options: Unpack[L2Keywords]
) -> Quantized[NDArray[Any]]: ...
@overload
def l2_norm(
    x: TensorOf[Tensor], *, quantize: None = None, out: None = None, **options: Unpack[L2Keywords]
) -> Tensor: ...
@overload
def l2_norm(
    x: NDArray[Float],
    *,
    quantize: None = None,
    out: None = None,
    **options: Unpack[L2Keywords],
) -> NDArray[Float]: ...
@overload
def l2_norm(
    x: Operand,
    *,
    quantize: None = None,
    out: None = None,
    **options: Unpack[L2Keywords],
) -> NDArray[np.floating[Any]]: ...
@overload
def l2_norm(
    x: Operand, *, quantize: None = None, out: Out, **options: Unpack[L2Keywords]
) -> Out: ...
@overload
def l2_norm(
    x: Operand, *, quantize: Format | None, out: Operand = None, **options: Unpack[L2Keywords]
) -> Any: ...
def l2_norm(
    x: Operand,
    *,
    eps: float = 0.0,
    axis: Axes = -1,
    out: Operand = None,
    clamp: bool = False,
    weight: Operand = None,
    bias: Operand = None,
    residual: Operand = None,
    **options: Unpack[Options],
) -> Any:
    """x / sqrt(sum(x**2) + eps), over axis. A row of zeros stays zeros.

    With clamp the divisor is max(sqrt(sum(x**2)), eps), as in PyTorch. out may be x. help(normops)
    has the options.
    """
    if not options and not clamp and residual is None:
        y = try_arrays(_abi.L2, eps, axis, x, out, weight, bias, None)
        if y is not None:
            return y
    operands = {"x": x, "out": out, "weight": weight, "bias": bias, "residual": residual}
    return general_call(_abi.L2, eps, axis, clamp=clamp, **operands, **options)


@overload
def group_norm(
    x: TensorOf[Tensor],
    groups: int,
    weight: Operand = None,
    bias: Operand = None,
    *,
    quantize: Format,
    out: Operand = None,
    **options: Unpack[GroupKeywords],
) -> Quantized[Tensor]: ...
@overload
def group_norm(
    x: Operand,
    groups: int,
    weight: Operand = None,
    bias: Operand = None,
    *,
    quantize: Format,
    out: Operand = None,
    **options: Unpack[GroupKeywords],
) -> Quantized[NDArray[Any]]: ...
@overload
def group_norm(
    x: TensorOf[Tensor],
    groups: int,
    weight: Operand = None,
    bias: Operand = None,
    *,
    quantize: None = None,
    out: None = None,
    **options: Unpack[GroupKeywords],
) -> Tensor: ...
@overload
def group_norm(
    x: NDArray[Float],
    groups: int,
    weight: Operand = None,
    bias: Operand = None,
    *,
    quantize: None = None,
    out: None = None,
    **options: Unpack[GroupKeywords],
) -> NDArray[Float]: ...
@overload
def group_norm(
    x: Operand,
    groups: int,
    weight: Operand = None,
    bias: Operand = None,
    *,
    quantize: None = None,
    out: None = None,
    **options: Unpack[GroupKeywords],
) -> NDArray[np.floating[Any]]: ...
@overload
def group_norm(
    x: Operand,
    groups: int,
    weight: Operand = None,
    bias: Operand = None,
    *,
    quantize: None = None,
    out: Out,
    **options: Unpack[GroupKeywords],
) -> Out: ...
@overload
def group_norm(
    x: Operand,
    groups: int,
    weight: Operand = None,
    bias: Operand = None,
    *,
    quantize: Format | None,
    out: Operand = None,
    **options: Unpack[GroupKeywords],
) -> Any: ...
def group_norm(
    x: Operand,
    groups: int,
    weight: Operand = None,
    bias: Operand = None,
    *,
    eps: float = 1e-5,
    out: Operand = None,
    residual: Operand = None,
    **options: Unpack[Options],
) -> Any:
    """The layer norm of each group of channels of each sample. x is [N, C, ...], in any layout.

    weight and bias are [C], or have x's rank. Statistics are [N, groups]. out may be x.
    help(normops) has the options.
    """
    operands = {"x": x, "out": out, "weight": weight, "bias": bias, "residual": residual}
    return general_call(_abi.LAYER, eps, None, operator.index(groups), **operands, **options)


@overload
def fused_add_rms_norm(
    x: TensorOf[Tensor],
    residual: Operand,
    weight: Operand = None,
    *,
    quantize: Format,
    **options: Unpack[FusedKeywords],
) -> Quantized[Tensor]: ...
@overload
def fused_add_rms_norm(
    x: Operand,
    residual: Operand,
    weight: Operand = None,
    *,
    quantize: Format,
    **options: Unpack[FusedKeywords],
) -> Quantized[NDArray[Any]]: ...
@overload
def fused_add_rms_norm(
    x: Out,
    residual: Operand,
    weight: Operand = None,
    *,
    quantize: None = None,
    **options: Unpack[FusedKeywords],
) -> Out: ...
@overload
def fused_add_rms_norm(
    x: Out,
    residual: Operand,
    weight: Operand = None,
    *,
    quantize: Format | None,
    **options: Unpack[FusedKeywords],
) -> Out | Quantized[Any]: ...
def fused_add_rms_norm(
    x: Operand,
    residual: Operand,
    weight: Operand = None,
    *,
    eps: float = 1e-6,
    bias: Operand = None,
    **options: Unpack[Options],
) -> Any:
    """In place: adds x to residual, then writes the sum's RMS norm over the last axis to x.

    Returns x. help(normops) has the options.
    """
    if residual is None or "residual_out" in options:
        raise TypeError("residual must be an array, and is itself the residual_out")
    if "out" in options:
        raise TypeError("x is itself the out. For another, use rms_norm with residual_out")
    if not options and try_arrays(_abi.RMS, eps, -1, x, x, weight, bias, residual) is not None:
        return x
    # Checked under their own names first, so that an error speaks of what the caller passed.
    as_output("x", x)
    as_output("residual", residual)
    options["residual_out"] = residual
    operands = {"x": x, "out": x, "weight": weight, "bias": bias, "residual": residual}
    aliases = {"y": "x", "residual_out": "residual"}
    return general_call(_abi.RMS, eps, -1, None, aliases, **operands, **options)
