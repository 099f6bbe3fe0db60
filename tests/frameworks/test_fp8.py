"""F8_E4M3 output against ml_dtypes."""

import ml_dtypes
import numpy as np
import pytest
import torch

from abi import GIVEN_SCALE, RMS, forward
from support import EPS, MODEL_TYPES, random

FP8 = ml_dtypes.float8_e4m3fn
LARGEST = 448


def encode(values):
    """ml_dtypes turns what is too large into NaN, where normops saturates."""
    return np.clip(values, -LARGEST, LARGEST).astype(FP8)


def quantize(x, scale, **fields):
    q = torch.zeros(x.shape, dtype=torch.float8_e4m3fn)
    y = forward(RMS, x, torch.float32, q=q, q_scale=scale, **fields)
    return y.numpy(), q.view(torch.uint8).numpy().view(FP8)


@pytest.mark.parametrize("scale", [1, 2**-20, 2**20])
def test_every_value_and_tie_has_the_same_bits(scale):
    """bf16 holds every fp8 value and every midpoint. Each comes with its two fp32 neighbours."""
    upper = np.arange(2**16, dtype=np.uint32) << 16
    values = np.concatenate([upper - 1, upper, upper + 1]).view(np.float32)
    weight = torch.tensor(values[np.isfinite(values)])
    given = torch.full((1,), scale, dtype=torch.float32)
    y, q = quantize(torch.ones_like(weight), given, weight=weight, flags=GIVEN_SCALE)
    np.testing.assert_array_equal(y, weight.numpy())
    with np.errstate(over="ignore"):
        expected = encode(y / np.float32(scale))
    np.testing.assert_array_equal(q.view(np.uint8), expected.view(np.uint8))


def test_nan_stays_nan_and_infinity_saturates():
    weight = torch.tensor([torch.nan, torch.inf, -torch.inf] * 15)
    y, q = quantize(torch.ones_like(weight), torch.ones(1), weight=weight, flags=GIVEN_SCALE)
    np.testing.assert_array_equal(q.astype(np.float32), encode(y).astype(np.float32))


@pytest.mark.parametrize("dtype", MODEL_TYPES)
@pytest.mark.parametrize(("width", "blocks"), [(77, 1), (5000, 1), (1152, 9), (48, 3)])
def test_computed_scales(width, blocks, dtype):
    weight = random(width, dtype) ** 5  # spread out, to reach fp8's subnormals
    scale = torch.zeros(7, blocks)
    results = quantize(random((7, width), dtype), scale, weight=weight, eps=EPS)
    y, q = (array.reshape(7, blocks, -1) for array in results)
    d = np.abs(y).max(axis=-1, keepdims=True) / np.float32(LARGEST)
    np.testing.assert_array_equal(scale.numpy(), d[..., 0])
    below, above = (encode(y / d * np.float32(1 + error)) for error in (-(2**-20), 2**-20))
    assert ((q == below) | (q == above)).all()
