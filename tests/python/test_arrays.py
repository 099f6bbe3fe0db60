"""Arrays as users hold them."""

import array
import importlib.metadata
import tracemalloc

import numpy as np
import pytest
from reference import DTYPES, FUNCTIONS, assert_close, draw, formula, wide

import normops

every_kind = pytest.mark.parametrize("kind", FUNCTIONS)


def unaligned(x):
    shifted = np.empty(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    shifted[...] = x
    return shifted


def read_only(x):
    x.flags.writeable = False
    return x


def field_of_records(x):
    records = np.zeros(x.shape, [("flag", "u1"), ("value", x.dtype)])
    records["value"] = x
    return records["value"]


VIEWS = {
    "dense": lambda x: x,
    "fortran": np.asfortranarray,
    "stepped": lambda x: x[::2, ::3],
    "reversed": lambda x: x[::-1, ::-1],
    "broadcast": lambda x: np.broadcast_to(x[0], x.shape),
    "read-only": read_only,
    "unaligned": unaligned,
}


def test_version_is_the_distribution_s():
    assert normops.__version__ == importlib.metadata.version("normops")


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_views_are_not_copied(view, dtype):
    x = view(draw(256, 1024, dtype=dtype))
    weight, out = view(draw(2, 1024, dtype=dtype))[0], np.empty(x.shape, dtype)
    tracemalloc.start()
    result = normops.rms_norm(x, weight, out=out)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert result is out
    assert peak < x.nbytes / 4
    assert_close(out[:3], formula("rms", x[:3], weight))


@every_kind
@pytest.mark.parametrize("seed", range(40))
def test_random_layouts_axes_and_types(kind, seed):
    random = np.random.default_rng(seed)
    ndim = random.integers(1, 12)
    shape = random.integers(1, 7 if ndim < 5 else 3, ndim).tolist()
    x_type, weight_type = (DTYPES[i] for i in random.integers(4, size=2))
    x = draw(*shape, dtype=x_type, seed=seed).transpose(random.permutation(ndim))
    x = x[tuple(slice(None, None, step) for step in random.choice([1, -1], ndim))]
    axis = tuple(random.permutation(ndim)[: random.integers(1, ndim + 1)])
    weight = draw(*(x.shape[a] for a in sorted(axis)), dtype=weight_type)
    spread = weight.reshape([x.shape[a] if a in axis else 1 for a in range(ndim)])
    expected = formula(kind, x, spread, axis=axis, eps=0.1)

    result = FUNCTIONS[kind](x, weight=weight, axis=axis, eps=0.1)
    assert result.dtype == x_type
    assert_close(result, expected)
    assert FUNCTIONS[kind](x, weight=weight, axis=axis, eps=0.1, out=x) is x
    assert_close(x, expected)


@every_kind
@pytest.mark.parametrize(
    ("x", "dtype"),
    [
        ([[1.5, 2.0, -3.0]], np.float64),
        ((1, 2, 5), np.float64),
        (np.arange(6, dtype=np.uint16).reshape(2, 3), np.float64),
        (np.array([True, False, True]), np.float64),
        (draw(2, 3).astype(np.dtype("f4").newbyteorder()), np.float32),
        (field_of_records(draw(2, 3)), np.float32),
        (array.array("f", [1, 2, 4]), np.float32),
    ],
    ids=["list", "tuple", "integers", "booleans", "swapped", "field", "buffer"],
)
def test_other_inputs_give_numpy_s_formula(kind, x, dtype):
    result = FUNCTIONS[kind](x, weight=[1, 2, 3])
    assert type(result) is np.ndarray
    assert result.dtype == dtype
    assert_close(result, formula(kind, x, [1, 2, 3]))


def test_memory_mapped(tmp_path):
    x = draw(5, 33)
    (tmp_path / "x").write_bytes(b"?" + x.tobytes())
    mapped = np.memmap(tmp_path / "x", x.dtype, "r+", offset=1, shape=x.shape)
    assert normops.l2_norm(mapped, out=mapped) is mapped
    mapped.flush()
    stored = np.memmap(tmp_path / "x", x.dtype, "r", offset=1, shape=x.shape)
    assert_close(stored, formula("l2", x))
    assert_close(normops.rms_norm(stored), formula("rms", stored))


def test_buffers_in_place():
    x, values = draw(7), array.array("f", draw(7))
    normops.rms_norm(values, out=values)
    assert_close(np.asarray(values), formula("rms", x))


def test_no_axes_and_no_elements():
    assert normops.rms_norm(-4.0, eps=9) == pytest.approx(-0.8)
    assert normops.rms_norm(np.float32(-4), eps=9).dtype == np.float32
    for shape in (0, 4), (3, 0), (2,) * 8 + (0,):
        assert normops.layer_norm(np.empty(shape, np.float32)).shape == shape
    assert normops.group_norm(np.empty((0, 4, 3)), 2).shape == (0, 4, 3)


def test_weight_of_lower_rank_aligns_from_the_last_axis():
    x, weight = draw(2, 3, 4), draw(4)
    assert_close(normops.rms_norm(x, weight, axis=(1, 2)), formula("rms", x, weight, axis=(1, 2)))


@pytest.mark.parametrize("shape", [(3, 6), (2, 6, 5), (2, 6, 4, 5), (2, 6, 1, 2, 1, 2, 1, 2)])
@pytest.mark.parametrize("channels_last", [False, True])
def test_group_norm(shape, channels_last):
    x, weight, bias = draw(*shape), draw(6, seed=1), draw(6, seed=2)
    if channels_last:
        x = np.moveaxis(np.moveaxis(x, 1, -1).copy(), -1, 1)
    groups, per_channel = wide(x).reshape(shape[0], 2, -1), (6,) + (1,) * (len(shape) - 2)
    z = formula("layer", groups).reshape(shape)
    mean = np.empty((shape[0], 2), np.float32)
    normops.group_norm(x, 2, weight, bias, out=x, mean_out=mean)
    assert_close(x, z * weight.reshape(per_channel) + bias.reshape(per_channel))
    assert_close(mean, groups.mean(-1))


@pytest.mark.parametrize("dtype", DTYPES)
def test_fused_add(dtype):
    x, residual, weight = (draw(*shape, dtype=dtype) for shape in ((3, 40), (6, 40), (40,)))
    residual = residual[::2]
    total = x + residual
    assert normops.fused_add_rms_norm(x, residual, weight) is x
    np.testing.assert_array_equal(residual, total)
    assert_close(x, formula("rms", total, weight))


def test_set_isa():
    best = normops.isa()
    normops.set_isa("scalar")
    chosen = normops.isa()
    normops.set_isa(None)
    assert (chosen, normops.isa()) == ("scalar", best)
    with pytest.raises(ValueError, match="abacus"):
        normops.set_isa("abacus")
