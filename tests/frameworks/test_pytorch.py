"""The recipes for torch.nn.functional."""

import pytest
import torch
from torch.nn import functional

from abi import (
    FROZEN_STATS,
    GELU,
    GELU_TANH,
    GIVEN_STATS,
    L2,
    L2_CLAMP,
    LAYER,
    RELU,
    RMS,
    ROUND_BEFORE_WEIGHT,
    backward,
    forward,
)
from support import (
    BF16,
    EPS,
    F16,
    F32,
    F64,
    HALVES,
    assert_close,
    assert_differs,
    assert_same,
    random,
)

TYPES = [F64, F32, *HALVES]
# The mixes of x's and the parameters' types that PyTorch accepts.
mixes = pytest.mark.parametrize(
    ("dtype", "weight_type"), [*((dtype, dtype) for dtype in TYPES), (F16, F32), (BF16, F32)]
)
trailing_axes = pytest.mark.parametrize(
    ("shape", "count"), [((999,), 1), ((3, 7, 100), 1), ((5, 9, 35), 2), ((2, 3, 4, 5, 17), 3)]
)
IMAGES = [(3, 12, 50), (3, 12, 7, 9), (2, 12, 3, 5, 7)]
layouts = pytest.mark.parametrize("channels_last", [False, True])


def image(shape, dtype, channels_last):
    x = random(shape, dtype)
    return x.movedim(1, -1).contiguous().movedim(-1, 1) if channels_last else x


def per_channel(parameter, x):
    return parameter.view(1, -1, *[1] * (x.ndim - 2))


def all_but_channels(x):
    return [0, *range(2, x.ndim)]


def agreement(weight_type):
    """PyTorch's batch and instance norms may round their statistics to the parameters' type."""
    return assert_close if weight_type in HALVES else assert_same


@mixes
@trailing_axes
def test_layer_norm(shape, count, dtype, weight_type):
    x = random(shape, dtype)
    weight, bias = random((2, *shape[-count:]), weight_type)
    y, mean, rstd = torch.native_layer_norm(x, weight.shape, weight, bias, EPS)
    call = {"eps": EPS, "axes": range(-count, 0), "weight": weight, "bias": bias}
    our_mean, our_rstd = torch.zeros_like(mean), torch.zeros_like(rstd)
    assert_same(forward(LAYER, x, mean=our_mean, rstd=our_rstd, **call), y)
    assert_same(our_mean, mean)
    assert_same(our_rstd, rstd)
    if dtype in HALVES:
        assert_differs(forward(LAYER, x, flags=ROUND_BEFORE_WEIGHT, **call), y)


@pytest.mark.filterwarnings("ignore:Mismatch dtype")
@mixes
@trailing_axes
def test_rms_norm(shape, count, dtype, weight_type):
    x, weight = random(shape, dtype), random(shape[-count:], weight_type)
    y = functional.rms_norm(x, weight.shape, weight, EPS)
    call = {"eps": EPS, "axes": range(-count, 0), "weight": weight}
    assert_same(forward(RMS, x, **call), y)
    if dtype in HALVES:
        assert_differs(forward(RMS, x, flags=ROUND_BEFORE_WEIGHT, **call), y)


@pytest.mark.parametrize("dtype", TYPES)
def test_default_eps_of_rms_norm(dtype):
    eps = 2**-52 if dtype == F64 else 2**-23
    x = random((9, 100), dtype) * eps**0.5
    assert_same(forward(RMS, x, eps=eps), functional.rms_norm(x, [100]))


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize(("shape", "dim"), [((40,), 0), ((30, 20), -1), ((4, 9, 5, 6), 1)])
def test_normalize(shape, dim, dtype):
    x = random(shape, dtype)
    eps = x.norm(dim=dim).median().item()  # half of the rows are clamped
    y = functional.normalize(x, dim=dim, eps=eps)
    assert_close(forward(L2, x, eps=eps, axes=[dim], flags=L2_CLAMP), y)
    assert_differs(forward(L2, x, eps=eps, axes=[dim]), y)


@mixes
@layouts
@pytest.mark.parametrize("groups", [1, 4])
@pytest.mark.parametrize("shape", [(90, 12), *IMAGES])
def test_group_norm(shape, groups, channels_last, dtype, weight_type):
    x = image(shape, dtype, channels_last)
    weight, bias = random((2, 12), weight_type)
    y = forward(
        LAYER,
        x.view(len(x), groups, 12 // groups, -1),
        eps=EPS,
        axes=[2, 3],
        weight=weight.view(1, groups, -1, 1),
        bias=bias.view(1, groups, -1, 1),
    )
    assert_same(y.view(shape), functional.group_norm(x, groups, weight, bias, EPS))


@mixes
@layouts
@pytest.mark.parametrize("shape", IMAGES)
def test_instance_norm(shape, channels_last, dtype, weight_type):
    x = image(shape, dtype, channels_last)
    weight, bias = random((2, 12), weight_type)
    y = functional.instance_norm(x, weight=weight, bias=bias, eps=EPS)
    call = {"eps": EPS, "weight": per_channel(weight, x), "bias": per_channel(bias, x)}
    agreement(weight_type)(forward(LAYER, x, axes=range(2, x.ndim), **call), y)
    if x.ndim == 5:
        assert_differs(forward(LAYER, x, axes=[2, 3], **call), y)


@mixes
@layouts
@pytest.mark.parametrize("shape", [(90, 12), *IMAGES])
def test_batch_norm_in_inference(shape, channels_last, dtype, weight_type):
    x = image(shape, dtype, channels_last)
    weight, bias, mean, variance = random((4, 12), weight_type)
    variance = variance.abs() + 0.5
    y = forward(
        LAYER,
        x,
        eps=EPS,
        axes=all_but_channels(x),
        flags=GIVEN_STATS,
        mean=mean,
        variance=variance,
        weight=per_channel(weight, x),
        bias=per_channel(bias, x),
    )
    agreement(weight_type)(y, functional.batch_norm(x, mean, variance, weight, bias, eps=EPS))


@mixes
@layouts
@pytest.mark.parametrize("shape", [(90, 12), *IMAGES])
def test_batch_norm_in_training(shape, channels_last, dtype, weight_type):
    x = image(shape, dtype, channels_last)
    weight, bias = random((2, 12), weight_type)
    running_mean, running_variance = torch.zeros((2, 12), dtype=weight_type)
    y = functional.batch_norm(
        x, running_mean, running_variance, weight, bias, training=True, momentum=1, eps=EPS
    )
    mean, variance = torch.zeros((2, 12), dtype=weight_type)
    call = {"eps": EPS, "weight": per_channel(weight, x), "bias": per_channel(bias, x)}
    agree = agreement(weight_type)
    agree(forward(LAYER, x, axes=all_but_channels(x), mean=mean, variance=variance, **call), y)
    count = x.numel() // 12
    agree(mean, running_mean)
    agree(variance * (count / (count - 1)), running_variance)


@pytest.mark.parametrize("dtype", [F64, F32])
@pytest.mark.parametrize("shape", [(90, 12), *IMAGES])
def test_gradients_of_a_frozen_batch_norm(shape, dtype):
    x, dy = random((2, *shape), dtype)
    weight, bias, mean, variance = random((4, 12), dtype)
    variance = variance.abs() + 0.5
    _, gradients = torch.func.vjp(
        lambda x, weight, bias: functional.batch_norm(x, mean, variance, weight, bias, eps=EPS),
        *(x, weight, bias),
    )
    dx, dweight, dbias = map(torch.zeros_like, (x, weight, bias))
    parameters = {"dweight": per_channel(dweight, x), "dbias": per_channel(dbias, x)}
    backward(
        LAYER,
        x,
        {"flags": FROZEN_STATS, "dy": dy, "dx": dx, **parameters},
        eps=EPS,
        axes=all_but_channels(x),
        flags=GIVEN_STATS,
        mean=mean,
        variance=variance,
        weight=per_channel(weight, x),
    )
    for ours, theirs in zip((dx, dweight, dbias), gradients(dy), strict=True):
        assert_same(ours, theirs)


@pytest.mark.parametrize("dtype", [F32, F64])
def test_activations(dtype):
    x, weight = random((20, 100), dtype), 2 * random(100, dtype)
    v = functional.layer_norm(x, (100,), weight, eps=EPS)
    results = {
        RELU: v.relu(),
        GELU: functional.gelu(v),
        GELU_TANH: functional.gelu(v, approximate="tanh"),
    }
    for flag, y in results.items():
        assert_same(forward(LAYER, x, eps=EPS, weight=weight, flags=flag), y)
