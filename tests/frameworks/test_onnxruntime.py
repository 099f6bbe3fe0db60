"""The recipes for ONNX Runtime's CPU kernels, which round once, unlike ONNX's definitions."""

import onnx
import onnxruntime
import pytest
import torch

from abi import LAYER, RMS, ROTARY_ADJACENT, ROUND_BEFORE_WEIGHT, UNROUNDED_SUM, forward
from support import EPS, F16, F32, assert_close, assert_differs, assert_same, random

WIDTH = 100
types = pytest.mark.parametrize("dtype", [F32, F16])


def run(name, inputs, outputs=("y",), domain="", **attributes):
    feeds = {f"input{index}": tensor.numpy() for index, tensor in enumerate(inputs)}
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node(name, feeds, outputs, domain=domain, **attributes)],
        name,
        [
            onnx.helper.make_tensor_value_info(
                key, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape
            )
            for key, array in feeds.items()
        ],
        [onnx.helper.make_empty_tensor_value_info(output) for output in outputs if output],
    )
    opsets = [onnx.helper.make_opsetid("", 23), onnx.helper.make_opsetid("com.microsoft", 1)]
    model = onnx.helper.make_model(graph, opset_imports=opsets, ir_version=11)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return [torch.tensor(array) for array in session.run(None, feeds)]


def affine(kind, shape, dtype):
    names = ["weight", "bias"] if kind == LAYER else ["weight"]
    return {name: random(shape, dtype) for name in names}


@types
@pytest.mark.parametrize(
    ("shape", "axis", "scale_shape"),
    [((20, WIDTH), 1, (WIDTH,)), ((5, 4, WIDTH), 1, (4, WIDTH)), ((2, 3, 4, WIDTH), 2, (WIDTH,))],
)
@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("LayerNormalization", LAYER),
        ("RMSNormalization", RMS),
        ("SimplifiedLayerNormalization", RMS),
    ],
)
def test_norm_rounds_once(name, kind, shape, axis, scale_shape, dtype):
    x, parameters = random(shape, dtype), affine(kind, scale_shape, dtype)
    (y,) = run(name, [x, *parameters.values()], axis=axis, epsilon=EPS)
    call = {"eps": EPS, "axes": range(axis, x.ndim), **parameters}
    assert_same(forward(kind, x, **call), y)
    if dtype == F16:
        assert_differs(forward(kind, x, flags=ROUND_BEFORE_WEIGHT, **call), y)


@types
@pytest.mark.parametrize(
    ("shape", "skip_shape"),
    [((20, WIDTH), (20, WIDTH)), ((3, 7, WIDTH), (3, 7, WIDTH)), ((3, 7, WIDTH), (7, WIDTH))],
)
@pytest.mark.parametrize(
    ("name", "kind"), [("SkipLayerNormalization", LAYER), ("SkipSimplifiedLayerNormalization", RMS)]
)
def test_skip_norm_takes_the_unrounded_sum(name, kind, shape, skip_shape, dtype):
    x, skip = random(shape, dtype), random(skip_shape, dtype)
    parameters = affine(kind, WIDTH, dtype)
    inputs, outputs = [x, skip, *parameters.values()], ["y", "", "", "sum"]
    y, total = run(name, inputs, outputs, "com.microsoft", epsilon=EPS)
    our_total = torch.zeros_like(x)
    call = {"eps": EPS, "residual": skip.expand(shape), **parameters}
    assert_same(forward(kind, x, **call), y)
    assert_same(forward(kind, x, residual_out=our_total, flags=UNROUNDED_SUM, **call), y)
    assert torch.equal(our_total, total)
    if dtype == F16:
        assert_differs(forward(kind, x, residual_out=our_total, **call), y)


@types
@pytest.mark.parametrize(
    ("name", "kind"), [("SkipLayerNormalization", LAYER), ("SkipSimplifiedLayerNormalization", RMS)]
)
def test_skip_norm_with_its_bias(name, kind, dtype):
    (x, skip), bias = random((2, 3, 7, WIDTH), dtype), random(WIDTH, dtype)
    parameters = affine(kind, WIDTH, dtype)
    inputs, outputs = [x, skip, *parameters.values(), bias], ["y", "", "", "sum"]
    y, total = run(name, inputs, outputs, "com.microsoft", epsilon=EPS)
    our_total = torch.zeros_like(x)
    call = {"eps": EPS, "residual": skip, "input_bias": bias, **parameters}
    assert_same(forward(kind, x, **call), y)
    assert_same(forward(kind, x, residual_out=our_total, flags=UNROUNDED_SUM, **call), y)
    assert_same(our_total, total)


@types
@pytest.mark.parametrize("rotary_dim", [0, 40])
@pytest.mark.parametrize("interleaved", [0, 1])
def test_rotary_embedding_after_a_norm(interleaved, rotary_dim, dtype):
    x, weight = random((2, 3, 5, WIDTH), dtype), random(WIDTH, dtype)  # [B, H, S, D]
    angles, positions = random((20, (rotary_dim or WIDTH) // 2)), torch.randint(20, (2, 5))
    cos, sin = angles.cos().to(dtype), angles.sin().to(dtype)
    (v,) = run("RMSNormalization", [x, weight], epsilon=EPS)
    attributes = {"interleaved": interleaved, "rotary_embedding_dim": rotary_dim, "num_heads": 3}
    (y,) = run("RotaryEmbedding", [v, cos, sin, positions], **attributes)
    call = {"rotary_cos": cos[positions][:, None], "rotary_sin": sin[positions][:, None]}
    flags = ROTARY_ADJACENT if interleaved else 0
    assert_close(
        forward(RMS, x, eps=EPS, weight=weight, flags=flags, rotary_dim=rotary_dim, **call), y
    )


@pytest.mark.parametrize(
    ("shape", "axes"), [((3, 4, 5, 6), [0, 2, 3]), ((9, 30), [1]), ((2, 3, 4, 5, 6), [1, 3, 4])]
)
def test_mean_variance_normalization(shape, axes):
    x = random(shape)
    (y,) = run("MeanVarianceNormalization", [x], axes=axes)
    assert_same(forward(LAYER, x, eps=0, axes=axes), y)


@pytest.mark.parametrize("bias", [-9, 0, 1, 9])
def test_int8_with_a_zero_point_is_dynamic_quantize_linear(bias):
    """That operator makes uint8, so its values are 128 higher."""
    x = random(4000)
    q, zero = torch.zeros(4000, dtype=torch.int8), torch.zeros(1, dtype=torch.int8)
    scale = torch.zeros(1)
    y = forward(LAYER, x, bias=torch.full_like(x, bias), q=q, q_scale=scale, q_zero=zero)
    their_q, their_scale, their_zero = run("DynamicQuantizeLinear", [y], ["q", "scale", "zero"])
    assert scale.item() == pytest.approx(their_scale.item(), rel=2**-22)
    assert zero.item() + 128 == their_zero.item()
    steps = (q.int() + 128 - their_q.int()).abs()
    assert steps.max() <= 1
    assert steps.sum() <= 4  # near-ties
