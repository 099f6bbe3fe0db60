"""ggml's norms, and its own reading of the Q8_0 and Q8_K blocks that normops writes."""

import contextlib

import pytest
import torch

import abi
import ggml
from abi import L2, L2_CLAMP, LAYER, RMS, ROTARY_ADJACENT, forward
from support import EPS, MODEL_TYPES, assert_differs, assert_same, random

ROWS = 9
# By ggml's name: normops' dtype, ggml's type, and the elements in a block.
FORMATS = {"q8_0": (abi.Q8_0, ggml.Q8_0, 32), "q8_K": (abi.Q8_K, ggml.Q8_K, 256)}
shapes = pytest.mark.parametrize("shape", [(300,), (7, 100), (2, 3, 4, 33)])


@pytest.fixture
def context():
    with contextlib.closing(ggml.Context()) as context:
        yield context


@shapes
@pytest.mark.parametrize(("operator", "kind"), [("rms_norm", RMS), ("norm", LAYER)])
def test_norm_with_mul_and_add(context, operator, kind, shape):
    x, (weight, bias) = random(shape), random((2, shape[-1]))
    z = context.apply(operator, context.tensor(x), EPS)
    y = context.apply("add", context.apply("mul", z, context.tensor(weight)), context.tensor(bias))
    assert_same(forward(kind, x, eps=EPS, weight=weight, bias=bias), context.compute(y, shape))


@shapes
def test_l2_norm(context, shape):
    x = random(shape)
    eps = x.norm(dim=-1).median().item()  # half of the rows are clamped
    y = context.compute(context.apply("l2_norm", context.tensor(x), eps), shape)
    assert_same(forward(L2, x, eps=eps, flags=L2_CLAMP), y)
    assert_differs(forward(L2, x, eps=eps), y)


@pytest.mark.parametrize("groups", [1, 4, 12])
def test_group_norm(context, groups):
    x = random((2, 12, 5, 7))
    y = context.compute(context.apply("group_norm", context.tensor(x), groups, EPS), x.shape)
    assert_same(forward(LAYER, x.view(2, groups, -1), eps=EPS).view(x.shape), y)


@pytest.mark.parametrize("n_dims", [64, 24])
@pytest.mark.parametrize(
    ("mode", "flags"), [(ggml.ROPE_NORMAL, ROTARY_ADJACENT), (ggml.ROPE_NEOX, 0)]
)
def test_rope_after_a_norm(context, mode, flags, n_dims):
    x, weight = random((5, 3, 64)), random(64)  # tokens, heads and a head's elements
    positions = torch.tensor([2, 0, 1, 3, 1], dtype=torch.int32)  # ggml's angles are only fp32
    z = context.apply("rms_norm", context.tensor(x), EPS)
    v = context.apply("mul", z, context.tensor(weight))
    rope = context.apply("rope", v, context.tensor(positions, ggml.I32), n_dims, mode)
    y = context.compute(rope, x.shape)
    angles = positions.view(-1, 1, 1) * 10000 ** -(torch.arange(0, n_dims, 2).double() / n_dims)
    call = {"eps": EPS, "weight": weight, "rotary_dim": n_dims}
    call |= {"rotary_cos": angles.cos().float(), "rotary_sin": angles.sin().float()}
    assert_same(forward(RMS, x, flags=flags, **call), y)
    assert_differs(forward(RMS, x, flags=flags ^ ROTARY_ADJACENT, **call), y)


def quantize_both_ways(context, name, width, dtype):
    """A norm's blocks from normops alone, and from ggml's norm and quantizer."""
    our_type, their_type, _ = FORMATS[name]
    x, weight = random((ROWS, width), dtype), random(width, dtype)
    x[1] = 0
    z = context.apply("rms_norm", context.tensor(x.float()), EPS)
    y = context.compute(context.apply("mul", z, context.tensor(weight.float())), x.shape)

    ours = ggml.empty_blocks(their_type, x.shape)
    q = abi.describe(x)  # the strides of blocks count elements too
    q.data, q.dtype = ours.data_ptr(), our_type
    forward(RMS, x, y=None, q=q, weight=weight, eps=EPS)
    return ours, ggml.quantize(name, their_type, y)


@pytest.mark.parametrize("dtype", MODEL_TYPES)
@pytest.mark.parametrize(
    ("name", "width"), [("q8_0", 96), ("q8_0", 4128), ("q8_K", 256), ("q8_K", 4352)]
)
def test_dequantized_values(context, name, width, dtype):
    shape = (ROWS, width // FORMATS[name][2], FORMATS[name][2])
    ours, theirs = (
        ggml.dequantize(name, blocks, shape)
        for blocks in quantize_both_ways(context, name, width, dtype)
    )
    step = theirs.abs().amax(dim=-1, keepdim=True) / 127
    error = (ours - theirs).abs()
    assert (error <= step * 1.125).all()  # an eighth is 127 times the last bit of an f16 scale
    assert (error > step / 1000).double().mean() < 0.01


@pytest.mark.parametrize("width", [256, 2304])
@pytest.mark.parametrize(
    ("name", "weight_name", "weight_type"),
    [
        ("q8_0", "q8_0", ggml.Q8_0),
        ("q8_0", "q4_0", ggml.Q4_0),
        ("q8_K", "q4_K", ggml.Q4_K),  # reads the blocks' sums
        ("q8_K", "q6_K", ggml.Q6_K),
    ],
)
def test_matrix_product(context, name, weight_name, weight_type, width):
    weight_shape, shape = (16, width), (ROWS, width)
    weights = ggml.quantize_weights(weight_type, random(weight_shape))
    matrix = context.tensor(weights, weight_type, weight_shape)
    products, values = [], []
    for blocks in quantize_both_ways(context, name, width, torch.float32):
        product = context.apply("mul_mat", matrix, context.tensor(blocks, FORMATS[name][1], shape))
        products.append(context.compute(product, (ROWS, 16)))
        values.append(ggml.dequantize(name, blocks, shape))

    # Only the rare values that fell a step apart, and fp32's rounding, may move a product.
    slack = (values[0] - values[1]).abs() + 2**-20 * values[1].abs()
    bound = slack @ ggml.dequantize(weight_name, weights, weight_shape).abs().T
    assert ((products[0] - products[1]).abs() <= bound).all()
    assert products[1][0].abs().min() > 0
