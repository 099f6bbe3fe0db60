"""A mistake names its cause and changes nothing."""

import re
import sys

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from reference import assert_close, draw, formula

from normops import fused_add_rms_norm, group_norm, l2_norm, layer_norm, rms_norm, set_num_threads

NAMES_IN_C = (
    r"NORMOPS_|NULL|\b(y|q|q_scale|q_zero|rotary_cos|rotary_sin|flags|kind|F64|I8|F8_E4M3)\b"
)
NINE_AXES = (4, 1, 1, 1, 1, 1, 1, 1, 6)
TABLES = (draw(4, 3), draw(4, 3))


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
    (ValueError, "activation", lambda x, y: rms_norm(x, activation="tanh", out=y)),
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
    (TypeError, "x is itself the out", lambda x, y: fused_add_rms_norm(x, y, out=y)),
    # Another argument where the weight goes.
    (TypeError, "weight.*axis=", lambda x, y: layer_norm(x, [-1], out=y)),
    (TypeError, "weight.*axis=", lambda x, y: rms_norm(x, [1], out=y)),
    (TypeError, "weight.*axis=", lambda x, y: rms_norm(x, range(1, 2), out=y)),
    (TypeError, "weight.*normalized_shape", lambda x, y: layer_norm([[1.0, 2, 3, 4]], (4,))),
    (TypeError, "weight.*normalized_shape", lambda x, y: layer_norm(x, [6], out=y)),
    (TypeError, "weight.*normalized_shape", lambda x, y: rms_norm(x, [4, 6], out=y)),
    (TypeError, "weight.*normalized_shape", lambda x, y: rms_norm(x, 6, out=y)),
    (TypeError, "weight.*axis=", lambda x, y: rms_norm(x, -1, out=y)),
    (TypeError, "weight.*axis=", lambda x, y: rms_norm(x, (np.int64(1),), out=y)),
    (TypeError, "weight.*eps=1e-06", lambda x, y: rms_norm(x, 1e-6, out=y)),
    (TypeError, "bias.*eps=1e-05", lambda x, y: layer_norm(x, draw(6), 1e-5, out=y)),
    (TypeError, "bias.*None", lambda x, y: layer_norm(x, bias=True, out=y)),
    (TypeError, "bias.*None", lambda x, y: l2_norm(x, bias=False, out=y)),
    (TypeError, "weight must", lambda x, y: group_norm(x, 2, 6, out=y)),
    (TypeError, "weight.*eps=", lambda x, y: fused_add_rms_norm(x, y, 1e-6)),
    (TypeError, "mean 'axis'", lambda x, y: l2_norm(x, dim=1, out=y)),
    (TypeError, "mean 'residual'", lambda x, y: l2_norm(x, residul=y)),
    # An input taken for an output, and the reverse.
    (
        ValueError,
        "given_stats.*mean_out",
        lambda x, y: layer_norm(x, axis=0, mean=y[0], variance=y[1]),
    ),
    (ValueError, "given_stats.*variance_out", lambda x, y: rms_norm(x, axis=0, variance=y[1])),
    (ValueError, "variance_out", lambda x, y: rms_norm(x, variance_out=y[:, 0], given_stats=True)),
    # What the library refuses, in Python's words.
    (ValueError, "^mean_out has shape", lambda x, y: layer_norm(x, mean_out=y[0])),
    (ValueError, "^mean_out .*only layer_norm", lambda x, y: rms_norm(x, mean_out=y[:, 0])),
    (ValueError, "^variance is missing.*given_stats=", lambda x, y: rms_norm(x, given_stats=True)),
    (ValueError, "^gate_first=True.*no gate", lambda x, y: rms_norm(x, gate_first=True)),
    (ValueError, "^unrounded_sum=True", lambda x, y: rms_norm(x, unrounded_sum=True)),
    (ValueError, "^clamp=True.*l2_norm", lambda x, y: rms_norm(x, clamp=True)),
    (ValueError, "^quantize.*last axis", lambda x, y: rms_norm(x, axis=0, quantize="int8")),
    (ValueError, "^quantize.*float32", lambda x, y: rms_norm(x, np.ones(6), quantize="int8")),
    (ValueError, "block.*multiple of 16", lambda x, y: rms_norm(x, quantize="int8", block=2)),
    (
        ValueError,
        "^asymmetric.*'int8'",
        lambda x, y: rms_norm(x, quantize="fp8_e4m3", asymmetric=True),
    ),
    (ValueError, "^scale has shape", lambda x, y: rms_norm(x, quantize="int8", scale=y[:3, :1])),
    (
        ValueError,
        "^x is an output",
        lambda x, y: fused_add_rms_norm(as_strided(x, strides=(0, 4)), y),
    ),
    (ValueError, "^input_bias has shape", lambda x, y: rms_norm(x, input_bias=draw(4), out=y)),
    (TypeError, "input_bias must", lambda x, y: rms_norm(x, input_bias=True, out=y)),
    (TypeError, r"\(cos, sin\)", lambda x, y: rms_norm(x, rotary=TABLES[0], out=y)),
    (TypeError, "sin", lambda x, y: rms_norm(x, rotary=(TABLES[0], None), out=y)),
    (TypeError, "rotary_dim", lambda x, y: rms_norm(x, rotary=TABLES, rotary_dim=6.0, out=y)),
    (ValueError, "^rotary_dim", lambda x, y: rms_norm(x, rotary=TABLES, rotary_dim=2**70, out=y)),
    (ValueError, "^rotary_dim.*no rotary$", lambda x, y: rms_norm(x, rotary_dim=2, out=y)),
    (ValueError, "^rotary_adjacent=True", lambda x, y: rms_norm(x, rotary_adjacent=True, out=y)),
    (ValueError, "^cos has .*extent of 3", lambda x, y: rms_norm(x, rotary=(x, x), out=y)),
    (ValueError, "^rotary .*last axis", lambda x, y: rms_norm(x, rotary=TABLES, axis=0, out=y)),
    (ValueError, "last axis", lambda x, y: rms_norm(x.reshape(NINE_AXES), rotary=TABLES, axis=0)),
    (ValueError, "^rotary .*gate_first", lambda x, y: rms_norm(x, rotary=TABLES, gate=x, out=y)),
    (ValueError, "after the norm$", lambda x, y: rms_norm(x, rotary=TABLES, activation="relu")),
    (ValueError, "^rotary .*channels", lambda x, y: group_norm(x, 1, rotary=TABLES, out=y)),
    # How to convert what is refused.
    (TypeError, r"x\.filled", lambda x, y: l2_norm(np.ma.masked_less(x, 0))),
    (TypeError, r"np\.real\(x\)", lambda x, y: l2_norm(x * 1j)),
    (TypeError, r"np\.stack\(x\)", lambda x, y: l2_norm(np.fromiter(x, object))),
    (TypeError, r"generator.*list\(x\)", lambda x, y: l2_norm(row for row in x)),
    (TypeError, r"x\['a'\]", lambda x, y: l2_norm(x.view([("a", "f4")]))),
    (TypeError, r"x\.dequantize\(\)", lambda x, y: l2_norm(l2_norm(x, quantize="int8"))),
]


@pytest.mark.parametrize(("error", "cause", "call"), MISTAKES)
def test_mistake(error, cause, call):
    x, y = draw(4, 6), draw(4, 6, seed=1)
    with pytest.raises(error, match=cause) as caught:
        call(x, y)
    assert not re.search(NAMES_IN_C, str(caught.value))
    np.testing.assert_array_equal([x, y], [draw(4, 6), draw(4, 6, seed=1)])


@pytest.mark.parametrize(
    "weight",
    [np.float64(2), np.int32(3), np.array(2.0), np.array([3]), [2], [3.0], (3.0,), [3, 2, 1]],
    ids=repr,
)
def test_weights_that_are_no_mistake(weight):
    x = draw(2, 3)
    assert_close(layer_norm(x, weight, weight), formula("layer", x, weight, weight))


def test_scipy_s_sparse_matrices():
    sparse = pytest.importorskip("scipy.sparse")
    for matrix in sparse.csr_matrix(draw(4, 6)), sparse.coo_array(draw(4, 6)):
        with pytest.raises(TypeError, match=r"x\.toarray\(\)"):
            l2_norm(matrix)
        assert_close(l2_norm(matrix.toarray()), formula("l2", draw(4, 6)))


def test_pandas():
    pandas = pytest.importorskip("pandas")
    vectors, table = pandas.Series(list(draw(4, 6))), pandas.DataFrame(draw(4, 6))
    with pytest.raises(TypeError, match=r"np\.stack\(x\)"):
        l2_norm(vectors)
    with pytest.raises(TypeError, match=r"x\.to_numpy\(dtype=float\)"):
        l2_norm(table.astype("Float32"))
    for x in np.stack(vectors), table, table.astype("Float32").to_numpy(dtype=float):
        assert_close(l2_norm(x), formula("l2", draw(4, 6)))


def test_no_reference_is_kept():
    x, weight = draw(4, 6), draw(5)
    before = sys.getrefcount(x), sys.getrefcount(weight)
    rms_norm(x, out=x)
    with pytest.raises(ValueError, match="weight"):
        rms_norm(x, weight)
    assert (sys.getrefcount(x), sys.getrefcount(weight)) == before
