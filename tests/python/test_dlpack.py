"""Arrays of other libraries, through DLPack."""

import sys

import ml_dtypes
import numpy as np
import producers
import pytest
from producers import Producer
from reference import DTYPES, assert_close, draw, formula

import normops

pytest.importorskip("numpy", "2.1", "the producers need NumPy to export DLPack 1")

BF16 = ml_dtypes.bfloat16


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(6, 10), (6, 1, 1, 1, 1, 1, 1, 2, 10), (0, 10)])
def test_every_type_in_and_out(dtype, shape):
    x, weight = draw(*shape, dtype=dtype)[::-2, ..., ::2], draw(5, dtype=dtype)
    expected = formula("rms", x, weight)
    result = normops.rms_norm(Producer(x), Producer(weight))
    assert type(result) is np.ndarray
    assert result.dtype == (np.float32 if dtype == BF16 else dtype)
    assert_close(result, expected)
    out = Producer(x)
    assert normops.rms_norm(out, weight, out=out) is out
    assert_close(x, expected)


def test_bfloat16_in_every_role():
    x, residual, gate = (draw(2, 4, 32, dtype=BF16, seed=seed) for seed in range(3))
    rstd = np.zeros((2, 2), BF16)
    y = normops.group_norm(Producer(x), 2, gate=Producer(gate), rstd=Producer(rstd))
    groups = x.reshape(2, 2, -1)
    assert_close(y, formula("layer", groups).reshape(x.shape) * gate.astype(float))
    assert_close(rstd, (groups.astype(float).var(-1) + 1e-5) ** -0.5)

    scale = Producer(np.array(0.125, BF16))
    restored = normops.rms_norm(Producer(x), quantize="int8", scale=scale).dequantize()
    assert abs(restored - formula("rms", x)).max() <= 0.0626

    total = x + residual
    normops.fused_add_rms_norm(Producer(x), Producer(residual))
    np.testing.assert_array_equal(residual, total)
    assert_close(x, formula("rms", total))


@pytest.mark.parametrize(
    ("producer", "x"),
    [
        (producers.WithRawArray, draw(3, 8, dtype=BF16)),
        (producers.Unversioned, draw(3, 8)),
        (producers.MustCopy, draw(3, 8)),
        (Producer, np.arange(-3, 5, dtype=np.int16)),
        (Producer, np.array([True, False])),
        (Producer, np.broadcast_to(draw(8), (3, 8))),
    ],
)
def test_inputs(producer, x):
    assert_close(normops.rms_norm(producer(x)), formula("rms", x))


@pytest.mark.parametrize(
    ("cause", "producer"),
    [
        ("takes a copy", producers.MustCopy),
        ("exports a copy", producers.CopiesInSecret),
        ("exports a copy", lambda y: Producer(y, {producers.FLAGS: 2})),
        ("read-only", lambda y: Producer(y, {producers.FLAGS: 1})),
        ("read-only", producers.Unversioned),
    ],
)
def test_a_write_is_never_lost(cause, producer):
    y = np.zeros(8, np.float32)
    with pytest.raises(ValueError, match=f"^out .*{cause}"):
        normops.rms_norm(draw(8), out=producer(y))
    with pytest.raises(ValueError, match=f"^residual .*{cause}"):
        normops.fused_add_rms_norm(y, producer(draw(8)))
    assert not y.any()


def test_an_output_is_asked_not_to_copy():
    y = np.zeros(8, np.float32)
    normops.rms_norm(draw(8), out=producers.PrefersToCopy(y))
    assert_close(y, formula("rms", draw(8)))


@pytest.mark.parametrize(
    ("cause", "edits"),
    [
        ("not on the CPU", {producers.DEVICE_TYPE: 2}),
        ("type code 10", {producers.TYPE_CODE: 10}),
        ("version is 2", {0: 2}),
    ],
)
def test_exports_that_are_refused(cause, edits):
    with pytest.raises(TypeError, match=f"^x .*{cause}"):
        normops.rms_norm(Producer(draw(8), edits))


def test_exports_are_released():
    x = draw(8)
    producer = Producer(x)
    before = sys.getrefcount(x)
    normops.rms_norm(producer, out=producer)
    assert sys.getrefcount(x) == before
