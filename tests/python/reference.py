"""The formula in NumPy's long double, for the tests to compare with."""

import ml_dtypes
import numpy as np

import normops

FUNCTIONS = {"rms": normops.rms_norm, "layer": normops.layer_norm, "l2": normops.l2_norm}
EPS = {"rms": 1e-6, "layer": 1e-5, "l2": 0.0}
DTYPES = (np.float16, ml_dtypes.bfloat16, np.float32, np.float64)


def draw(*shape, dtype=np.float32, seed=0):
    return np.asarray(np.random.default_rng([seed, *shape]).normal(0.3, 1, shape)).astype(dtype)


def wide(array):
    return np.asarray(array).astype(np.float64).astype(np.longdouble)


def formula(kind, x, weight=1, bias=0, axis=-1, eps=None):
    x = wide(x)
    if kind == "layer":
        x = x - x.mean(axis, keepdims=True)
    variance = (np.sum if kind == "l2" else np.mean)(x * x, axis, keepdims=True)
    return x / np.sqrt(variance + (EPS[kind] if eps is None else eps)) * wide(weight) + wide(bias)


def assert_close(result, expected):
    """Within the rounding of result's type, and the summing error of the arithmetic behind it."""
    assert result.shape == expected.shape
    rounding = float(ml_dtypes.finfo(result.dtype).eps) / 2
    summing = 1e-13 if result.dtype == np.float64 else 1e-5
    np.testing.assert_allclose(wide(result), expected, rtol=rounding + summing, atol=summing)
