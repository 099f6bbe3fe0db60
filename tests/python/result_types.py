"""What a type checker makes of each kind of call. mypy checks this file; nothing runs it."""

from typing import Any, assert_type

import numpy as np
from numpy.typing import NDArray

import normops
from normops import Quantized, fused_add_rms_norm, group_norm, l2_norm, layer_norm, rms_norm


class Tensor:
    def resolve_neg(self) -> "Tensor":
        return self


class Parameter(Tensor):
    pass


def arrays(x: NDArray[np.float32], half: NDArray[np.float16], counts: NDArray[np.int64]) -> None:
    assert_type(rms_norm(x), NDArray[np.float32])
    assert_type(layer_norm(half, x, x, eps=0, axis=(0, 1)), NDArray[np.float16])
    assert_type(l2_norm(x, clamp=True, out=half), NDArray[np.float16])
    assert_type(group_norm(x, 2, mean_out=half, out=None), NDArray[np.float32])
    assert_type(fused_add_rms_norm(half, x), NDArray[np.float16])
    assert_type(rms_norm([[1, 2]]), NDArray[np.floating])
    assert_type(rms_norm(counts), NDArray[np.floating])
    assert_type(rms_norm(b"1234"), NDArray[np.floating])
    assert_type(rms_norm(x, quantize="int8"), Quantized[NDArray[Any]])
    assert_type(rms_norm(x, quantize="q8_0", out=x).dequantize(), NDArray[Any])


def tensors(x: Tensor, parameter: Parameter, array: NDArray[np.float32]) -> None:
    assert_type(rms_norm(x, parameter), Tensor)
    assert_type(layer_norm(parameter), Tensor)
    assert_type(l2_norm(x, out=array), NDArray[np.float32])
    assert_type(group_norm(array, 2, out=x), Tensor)
    assert_type(fused_add_rms_norm(x, x, quantize="int8").dequantize(), Tensor)
    values, scale, _ = l2_norm(x, quantize="int8")
    assert_type((values, scale), tuple[Tensor, Tensor | None])


def options_in_a_variable(x: NDArray[np.float32], options: normops.Options) -> None:
    rms_norm(x, **options)


def mistakes(x: NDArray[np.float32]) -> None:
    """Strict mode reports an ignore that nothing needs, so each of these has to be an error."""
    rms_norm(x, quantize="int4")  # type: ignore[call-overload]
    rms_norm(x, dim=0)  # type: ignore[call-overload]
    rms_norm(x).dequantize()  # type: ignore[attr-defined]
