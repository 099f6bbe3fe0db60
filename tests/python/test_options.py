"""The rest of the formula, as keywords: with few axes, and with more than C takes."""

import math

import ml_dtypes
import numpy as np
import pytest
from reference import FUNCTIONS, assert_close, draw, formula, wide

import normops

ACTIVATIONS = {
    None: lambda t: t,
    "silu": lambda t: t / (1 + np.exp(-t)),
    "sigmoid": lambda t: 1 / (1 + np.exp(-t)),
    "relu": lambda t: np.maximum(t, 0),
    "gelu": lambda t: t / 2 * (1 + np.vectorize(math.erf)(t / math.sqrt(2))),
    "gelu_tanh": lambda t: t / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (t + 0.044715 * t**3))),
}


@pytest.fixture(params=[(2, 3, 256), (2, 1, 1, 1, 1, 1, 1, 3, 256)], ids=["3 axes", "9 axes"])
def x(request):
    return draw(*request.param)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_gates(x, activation):
    a, gate, weight = ACTIVATIONS[activation], draw(3, 256), draw(256)
    plain = formula("rms", x, weight)
    assert_close(normops.rms_norm(x, weight, activation=activation), a(plain))
    result = normops.rms_norm(x, weight, gate=gate, activation=activation)
    assert_close(result, plain * a(wide(gate)))
    result = normops.rms_norm(x, weight, gate=gate, activation=activation, gate_first=True)
    assert_close(result, formula("rms", x * a(wide(gate)), weight))


def test_residual_with_a_multiplier(x):
    residual, total = draw(*x.shape, seed=1), np.empty_like(x)
    y = normops.layer_norm(x, gate=0.22, gate_first=True, residual=residual, residual_out=total)
    np.testing.assert_array_equal(total, x * np.float32(0.22) + residual)
    assert_close(y, formula("layer", total))


@pytest.mark.parametrize("kind", FUNCTIONS)
def test_input_bias(x, kind):
    input_bias, total = draw(256), np.empty_like(x)
    y = FUNCTIONS[kind](x, input_bias=input_bias, residual_out=total)
    np.testing.assert_array_equal(total, x + input_bias)
    assert_close(y, formula(kind, total))


def test_input_bias_of_a_fused_add_and_of_groups():
    x, residual, input_bias = draw(2, 6, 6), draw(2, 6, 6, seed=1), draw(6)
    expected = formula("layer", (x + input_bias[:, None]).reshape(2, 3, 12)).reshape(x.shape)
    y = normops.group_norm(x, 3, input_bias=input_bias, activation="relu")
    assert_close(y, np.maximum(expected, 0))
    total = x + input_bias + residual
    assert_close(
        normops.fused_add_rms_norm(x, residual, input_bias=input_bias), formula("rms", total)
    )
    np.testing.assert_array_equal(residual, total)


def rotated(v, cos, sin, adjacent=False):
    """Multiplies each pair by its table entries, as complex numbers."""
    pairs = cos.shape[-1]
    first = np.arange(pairs) * (2 if adjacent else 1)
    second = first + (1 if adjacent else pairs)
    turned = (v[..., first] + 1j * v[..., second]) * (wide(cos) + 1j * wide(sin))
    y = v.copy()
    y[..., first], y[..., second] = turned.real, turned.imag
    return y


@pytest.mark.parametrize("axis", [-1, (-2, -1)])
@pytest.mark.parametrize("adjacent", [False, True])
@pytest.mark.parametrize("rotary_dim", [None, 64])
def test_rotary(x, axis, adjacent, rotary_dim):
    angles = draw(2, *[1] * (x.ndim - 2), (rotary_dim or 256) // 2)
    tables, weight = (np.cos(angles), np.sin(angles)), draw(256)
    call = {"axis": axis, "rotary": tables, "rotary_dim": rotary_dim, "rotary_adjacent": adjacent}
    expected = rotated(formula("rms", x, weight, axis=axis), *tables, adjacent)
    if axis == -1:
        q = normops.rms_norm(x, weight, quantize="q8_0", **call)
        assert np.abs(q.dequantize() - expected).max() <= np.abs(expected).max() / 127
    assert_close(normops.rms_norm(x, weight, out=x, **call), expected)


def test_rotary_after_a_group_norm():
    x, tables = draw(2, 4, 6), tuple(draw(2, 1, 4, 3))
    v = formula("layer", x.reshape(2, 2, 12)).reshape(x.shape)
    assert_close(normops.group_norm(x, 2, rotary=tables), rotated(v, *tables))


def test_offset_and_bias(x):
    weight, bias = draw(256), draw(*x.shape, seed=1)
    result = normops.rms_norm(x, weight, weight_offset=1, bias=bias)
    assert_close(result, formula("rms", x, wide(weight) + 1, bias))


def test_statistics_written_then_given(x):
    mean, variance, rstd, norm = np.empty((4, *x.shape[:-1]))
    normops.layer_norm(x, mean_out=mean, variance_out=variance, rstd=rstd, norm=norm)
    spread = wide(x).var(-1)
    expected = wide(x).mean(-1), spread, (spread + 1e-5) ** -0.5, (spread + 1e-5) ** 0.5
    np.testing.assert_allclose([mean, variance, rstd, norm], np.float64(expected), rtol=1e-5)

    mean, variance = (np.broadcast_to(value, mean.shape) for value in (1.0, 4.0))
    result = normops.layer_norm(x, eps=0, mean=mean, variance=variance, given_stats=True)
    assert_close(result, (wide(x) - 1) / 2)


def test_rounding_and_clamp():
    def bf16(*values):
        return np.array(values, ml_dtypes.bfloat16)

    assert normops.rms_norm(bf16(2, 3), bf16(5, 5), eps=0)[1] == 5.875
    assert normops.rms_norm(bf16(2, 3), bf16(5, 5), eps=0, round_before_weight=True)[1] == 5.90625
    np.testing.assert_allclose(normops.l2_norm([3e-4, 4e-4], eps=1e-6, clamp=True), [0.6, 0.8])
    for unrounded, total in (False, [1, 3]), (True, [1 + 2**-8, 3]):
        residual, y = bf16(2**-8, 0), np.empty(2, np.float32)
        sums = {"residual": residual, "residual_out": residual, "unrounded_sum": unrounded}
        assert_close(normops.rms_norm(bf16(1, 3), out=y, **sums), formula("rms", total))
