"""Quantized results: with few axes, and with more than C takes."""

import copy
import pickle

import ml_dtypes
import numpy as np
import pytest
from reference import assert_close, draw, formula

import normops

FORMATS = ["int8", "fp8_e4m3", "q8_0", "q8_k"]


@pytest.fixture(params=[(2, 3, 256), (2, 1, 1, 1, 1, 1, 1, 3, 256)], ids=["3 axes", "9 axes"])
def x(request):
    return draw(*request.param)


@pytest.mark.parametrize("block", [None, 64])
@pytest.mark.parametrize("asymmetric", [False, True])
def test_int8(x, block, asymmetric):
    out = np.empty_like(x)
    q, scale, zero = normops.rms_norm(
        x, out=out, quantize="int8", block=block, asymmetric=asymmetric
    )
    assert_close(out, formula("rms", x))
    assert (q.dtype, q.shape, zero is not None) == (np.int8, x.shape, asymmetric)
    y = out.reshape(*scale.shape, block or 256)
    np.testing.assert_allclose(
        scale, np.ptp(y, -1) / 255 if asymmetric else abs(y).max(-1) / 127, 1e-5
    )
    steps = q.reshape(y.shape).astype(int) - (zero[..., None] if asymmetric else 0)
    assert abs(steps - y / scale[..., None]).max() <= (1 if asymmetric else 0.501)


def test_given_scale(x):
    y = normops.rms_norm(x)
    q, _, _ = normops.rms_norm(x, quantize="int8", scale=2**-6, zero=-3)
    np.testing.assert_array_equal(q, np.clip(np.rint(y * 64) - 3, -128, 127))
    q, _, _ = normops.rms_norm(x, quantize="fp8_e4m3", scale=0.25)
    np.testing.assert_array_equal(q, (y * 4).astype(ml_dtypes.float8_e4m3fn).view(np.uint8))


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("q8_0", [("d", "f2"), ("q", "i1", 32)]),
        ("q8_k", [("d", "f4"), ("q", "i1", 256), ("sums", "i2", 16)]),
    ],
)
def test_ggml_blocks(x, name, fields):
    values, scale, zero = normops.rms_norm(x, [1.0] * 256, quantize=name)
    assert (values.dtype, scale, zero) == (np.uint8, None, None)
    blocks = values.view(fields)
    restored = blocks["q"] * blocks["d"].astype(np.float64)[..., None]
    np.testing.assert_allclose(restored.reshape(x.shape), np.float64(formula("rms", x)), atol=0.02)


def test_the_zero_point_does_not_wrap():
    result = normops.l2_norm([[1, 2, 3, 4, -1, 0.5]], quantize="int8", asymmetric=True)
    values, scale, zero = result
    for restored in (values - zero) * scale, result.dequantize():
        np.testing.assert_allclose(restored[0, 2:4], [0.537, 0.716], atol=0.002)
    given = normops.l2_norm([[1.0, 0]], quantize="int8", scale=2**-7, zero=np.int8(-100))
    assert (zero.dtype, given.zero.dtype) == (np.int32, np.int32)
    assert ((given.values - given.zero) * given.scale).tolist() == [[1, 0]]


@pytest.mark.parametrize(
    ("options", "relative", "absolute"),
    [
        ({"quantize": "int8"}, 0, 0.02),
        ({"quantize": "int8", "block": 32, "asymmetric": True}, 0, 0.03),
        ({"quantize": "int8", "scale": 0.05}, 0, 0.0251),
        ({"quantize": "int8", "scale": 0.05, "zero": [-9, 0, 4, 20]}, 0, 0.0251),
        ({"quantize": "int8", "scale": [0.04, 0.05], "zero": 7}, 0, 0.0251),
        ({"quantize": "fp8_e4m3", "block": 64}, 2**-4, 1e-4),
        ({"quantize": "q8_0"}, 2**-11, 0.02),
        ({"quantize": "q8_k"}, 0, 0.02),
    ],
)
def test_dequantize(x, options, relative, absolute):
    x = np.concatenate([x, x / 3], -1)
    result = normops.rms_norm(x.astype(np.float16), **options)
    restored = result.dequantize()
    assert (restored.dtype, restored.shape) == (np.float32, x.shape)
    assert result.format == options["quantize"]
    expected = np.float64(formula("rms", x.astype(np.float16)))
    np.testing.assert_allclose(restored, expected, rtol=relative, atol=absolute)


def test_dequantize_every_fp8_code():
    codes = np.arange(256, dtype=np.uint8)
    restored = normops.Quantized(codes, np.float32([2]), None).dequantize()
    np.testing.assert_array_equal(restored, np.float32(codes.view(ml_dtypes.float8_e4m3fn)) * 2)


@pytest.mark.parametrize("name", FORMATS)
def test_no_rows(name):
    empty = np.empty((0, 256), np.float32)
    assert normops.rms_norm(empty, quantize=name).dequantize().shape == (0, 256)


@pytest.mark.parametrize("name", FORMATS)
def test_copies_keep_the_format(name):
    result = normops.rms_norm(draw(2, 256), quantize=name)
    replaced = result._replace(values=result.values.copy())
    for other in copy.deepcopy(result), pickle.loads(pickle.dumps(result)), replaced:
        assert other.format == name
        np.testing.assert_array_equal(other.dequantize(), result.dequantize())


def test_blocks_without_a_format():
    rebuilt = normops.Quantized(*normops.rms_norm(draw(256), quantize="q8_k"))
    with pytest.raises(ValueError, match="format"):
        rebuilt.dequantize()


def test_a_quantized_that_was_put_together_again():
    result = normops.rms_norm(draw(3, 32), quantize="int8")
    assert np.array_equal(normops.Quantized._make(result).dequantize(), result.dequantize())
    with pytest.raises(TypeError, match=r"int32.*8 bits"):
        result._replace(values=result.values.astype(np.int32)).dequantize()
