"""A mistake names its cause and changes nothing."""

import sys

import numpy as np
import pytest
from reference import draw

from normops import fused_add_rms_norm, group_norm, l2_norm, layer_norm, rms_norm, set_num_threads

NINE_AXES = (4, 1, 1, 1, 1, 1, 1, 1, 6)


def frozen(array):
    return np.broadcast_to(array, array.shape)


def swapped(array):
    return array.view(array.dtype.newbyteorder())


def torn(array):
    return np.ndarray((4, 6), array.dtype, array, strides=(0, 5))


MISTAKES = [
    (ValueError, "weight", lambda x, y: rms_norm(x, draw(5), out=y)),
    (ValueError, "bias", lambda x, y: layer_norm(x, None, draw(4), out=y)),
    (ValueError, "out", lambda x, y: rms_norm(x, out=y[:3])),
    (ValueError, "gate", lambda x, y: rms_norm(x, gate=draw(4), out=y)),
    (ValueError, "out.*read-only", lambda x, y: rms_norm(x, out=frozen(y))),
    (ValueError, "out.*byte order", lambda x, y: rms_norm(x, out=swapped(y))),
    (ValueError, "out.*whole elements", lambda x, y: rms_norm(x, out=torn(y))),
    (ValueError, "overlap|share", lambda x, y: rms_norm(x[:3], out=x[1:])),
    (TypeError, "out.*list", lambda x, y: rms_norm(x, out=y.tolist())),
    (TypeError, "out.*int32", lambda x, y: rms_norm(x, out=y.view(np.int32))),
    (TypeError, "x.*complex", lambda x, y: rms_norm(x * 1j, out=y)),
    (TypeError, "weight.*complex", lambda x, y: rms_norm(x, [1j] * 6, out=y)),
    (TypeError, "x.*<U", lambda x, y: l2_norm(["1"])),
    (TypeError, "x.*object", lambda x, y: l2_norm(None)),
    (TypeError, "masked", lambda x, y: l2_norm(np.ma.masked_less(x, 0), out=y)),
    (ValueError, "x is not an array", lambda x, y: l2_norm([[1], [1, 2]])),
    (ValueError, "eps", lambda x, y: rms_norm(x, eps=-1, out=y)),
    (TypeError, "eps", lambda x, y: rms_norm(x, eps=None, out=y)),
    (ValueError, "axis 2", lambda x, y: rms_norm(x, axis=2, out=y)),
    (ValueError, "out of range", lambda x, y: rms_norm(x, axis=2**32, out=y)),
    (ValueError, "twice", lambda x, y: rms_norm(x, axis=(1, -1), out=y)),
    (ValueError, "empty", lambda x, y: rms_norm(x, axis=(), out=y)),
    (TypeError, "axis", lambda x, y: rms_norm(x, axis=1.0, out=y)),
    (TypeError, "wieght", lambda x, y: rms_norm(x, wieght=None, out=y)),
    (ValueError, "activation", lambda x, y: rms_norm(x, activation="relu", out=y)),
    (ValueError, "quantize", lambda x, y: rms_norm(x, quantize="int4", out=y)),
    (ValueError, "quantize", lambda x, y: rms_norm(x, block=2, out=y)),
    (ValueError, "blocks of 32", lambda x, y: rms_norm(x, quantize="q8_0", out=y)),
    (ValueError, "zero", lambda x, y: rms_norm(x, quantize="int8", scale=1, zero=200, out=y)),
    (ValueError, "4 groups", lambda x, y: group_norm(x, 4, out=y)),
    (ValueError, "weight", lambda x, y: group_norm(x, 2, draw(3), out=y)),
    (ValueError, r"\[N, C", lambda x, y: group_norm(x[0], 2)),
    (TypeError, "x.*list", lambda x, y: fused_add_rms_norm(x.tolist(), y)),
    (TypeError, "residual", lambda x, y: fused_add_rms_norm(x, None)),
    (ValueError, "residual.*read-only", lambda x, y: fused_add_rms_norm(x, frozen(y))),
    (ValueError, "x.*byte order", lambda x, y: fused_add_rms_norm(swapped(x), y)),
    (ValueError, "residual", lambda x, y: fused_add_rms_norm(x, y[0])),
    (ValueError, "residual", lambda x, y: fused_add_rms_norm(x, x)),
    (ValueError, "overlaps", lambda x, y: fused_add_rms_norm(*[x.reshape(NINE_AXES)] * 2)),
    (ValueError, "out", lambda x, y: rms_norm(x.reshape(NINE_AXES), out=y)),
    (ValueError, "at least 1", lambda x, y: set_num_threads(0)),
]


@pytest.mark.parametrize(("error", "cause", "call"), MISTAKES)
def test_mistake(error, cause, call):
    x, y = draw(4, 6), draw(4, 6, seed=1)
    with pytest.raises(error, match=cause):
        call(x, y)
    np.testing.assert_array_equal([x, y], [draw(4, 6), draw(4, 6, seed=1)])


def test_no_reference_is_kept():
    x, weight = draw(4, 6), draw(5)
    before = sys.getrefcount(x), sys.getrefcount(weight)
    rms_norm(x, out=x)
    with pytest.raises(ValueError, match="weight"):
        rms_norm(x, weight)
    assert (sys.getrefcount(x), sys.getrefcount(weight)) == before
