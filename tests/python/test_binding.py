"""What the binding adds to the library: argument order, its own checks, and exceptions."""

import numpy as np
import pytest

import normops
from normops import Flag, Kind


def array(*values):
    return np.array(values, np.float32)


def test_row_calls():
    x, weight, y = array([3, -4]), array(1, 2), array([0, 0])
    normops.l2_norm(x, 75, y)
    np.testing.assert_allclose(y, [[0.3, -0.4]], 1e-6)
    normops.rms_norm(x, weight, 3.5, y)
    np.testing.assert_allclose(y, [[0.75, -2]], 1e-6)
    normops.layer_norm(x, weight, array(10, 20), 0, y)
    np.testing.assert_allclose(y, [[11, 18]], 1e-6)
    residual = array([-1, 2])
    normops.fused_add_rms_norm(x, residual, weight, 0)
    np.testing.assert_allclose(residual, [[2, -2]])
    np.testing.assert_allclose(x, [[1, -2]], 1e-6)


def test_forward_fills_every_field():
    x, residual = array([0], [4]), array([1], [3])
    outputs = {"residual_out": array([0], [0])}
    outputs |= {name: array(0) for name in ("mean", "variance", "rstd", "norm")}
    affine = {"weight": array(4, 9), "weight_offset": 1, "bias": array(10, 20)}
    normops.forward(Kind.LAYER, x, x, eps=16, axes=[0], residual=residual, **affine, **outputs)
    results = np.concatenate([x, *outputs.values()], axis=None)
    np.testing.assert_allclose(results, [7, 26, 1, 7, 4, 9, 0.2, 5], 1e-6)


def test_backward_fills_every_field():
    outputs = {name: array(0, 0) for name in ("dx", "dweight", "dbias")}
    inputs = {"weight": array(125, 1), "dresidual_out": array(1, 2)}
    normops.backward(Kind.L2, array(3, 4), array(1, 0), eps=0, **inputs, **outputs)
    np.testing.assert_allclose(list(outputs.values()), [[17, -10], [0.6, 0], [1, 0]], 1e-5)


def test_given_statistics_may_be_read_only():
    x, variance = array([2, 4]), np.broadcast_to(4.0, 1)
    normops.forward(Kind.RMS, x, x, eps=0, flags=Flag.GIVEN_STATS, variance=variance)
    np.testing.assert_allclose(x, [[1, 2]])


@pytest.mark.parametrize(
    ("name", "bad"),
    [
        ("x", np.ones((2, 8), np.float32)[:, ::2]),
        ("weight", np.ones(3, np.float32)),
        ("weight", np.ones(4, np.float16)),
        ("y", np.ones((1, 4), np.float32)),
        ("y", np.frombuffer(bytes(32), np.float32).reshape(2, 4)),
        ("eps", -1),
    ],
)
def test_row_call_refuses(name, bad):
    x = np.ones((2, 4), np.float32)
    with pytest.raises(ValueError, match=rf"^{name}\b"):
        normops.rms_norm(**{"x": x, "weight": None, "eps": 0, "y": x.copy(), name: bad})


@pytest.mark.parametrize(
    ("name", "bad", "error"),
    [
        ("x", np.ones(4, np.int32), normops.UnsupportedError),
        ("x", np.ones(4, np.dtype(np.float32).newbyteorder()), normops.UnsupportedError),
        ("x", np.ones((1,) * 9, np.float32), ValueError),
        ("x", np.ones(4, "f4,i1")["f0"], ValueError),
        ("y", np.frombuffer(bytes(16), np.float32), ValueError),
        ("weight", np.ones(3, np.float32), ValueError),
        ("axes", [], ValueError),
        ("axes", [2**32], ValueError),
        ("flags", 8, normops.UnsupportedError),
        ("gamma", np.ones(4, np.float32), TypeError),
    ],
)
def test_tensor_call_refuses(name, bad, error):
    with pytest.raises(error, match=rf"\b{name}\b"):
        normops.forward(Kind.RMS, **{"x": np.ones(4, np.float32), "eps": 0, name: bad})
