"""The recipes for Transformers, each against the model's own module."""

import importlib

import pytest
import torch
from transformers import AutoConfig, AutoModel

from abi import GATE_FIRST, GELU, LAYER, RMS, ROUND_BEFORE_WEIGHT, SIGMOID, SILU, forward
from support import (
    EPS,
    EVERY_MIX,
    F32,
    HALVES,
    MODEL_TYPES,
    assert_close,
    assert_differs,
    assert_same,
    random,
    randomized,
    trace,
)

WIDTH = 120
mixes = pytest.mark.parametrize(("dtype", "weight_type"), EVERY_MIX)
shapes = pytest.mark.parametrize("shape", [(20, WIDTH), (2, 3, 4, WIDTH)])
model_types = pytest.mark.parametrize("dtype", MODEL_TYPES)


def module_class(model, name):
    return getattr(importlib.import_module(f"transformers.models.{model}.modeling_{model}"), name)


def make_norm(model, name, weight_type, *sizes):
    return randomized(module_class(model, name)(*sizes, eps=EPS), weight_type)


def assert_recipe(y, kind, x, weight, flags=0, **fields):
    """The call gives y. If it has a 16-bit type to round to, the other rounding does not."""
    call = {"eps": EPS, "weight": weight, "dtype": y.dtype, **fields}
    narrowest = min(y.dtype, x.dtype, key=lambda dtype: dtype.itemsize)
    assert_same(forward(kind, x, flags=flags, **call), y, narrowest)
    if narrowest in HALVES:
        assert_differs(forward(kind, x, flags=flags ^ ROUND_BEFORE_WEIGHT, **call), y)


@mixes
@shapes
@pytest.mark.parametrize(
    ("model", "name", "kind", "fields"),
    [
        pytest.param(*recipe, id=recipe[1])
        for recipe in [
            ("llama", "LlamaRMSNorm", RMS, {"flags": ROUND_BEFORE_WEIGHT}),
            ("mistral", "MistralRMSNorm", RMS, {"flags": ROUND_BEFORE_WEIGHT}),
            ("qwen3", "Qwen3RMSNorm", RMS, {"flags": ROUND_BEFORE_WEIGHT}),
            ("gemma", "GemmaRMSNorm", RMS, {"weight_offset": 1}),
            ("gemma2", "Gemma2RMSNorm", RMS, {"weight_offset": 1}),
            ("gemma3", "Gemma3RMSNorm", RMS, {"weight_offset": 1}),
            ("qwen3_next", "Qwen3NextRMSNorm", RMS, {"weight_offset": 1}),
            ("gemma3n", "Gemma3nRMSNorm", RMS, {}),
            ("gemma4", "Gemma4RMSNorm", RMS, {}),
            ("olmo2", "Olmo2RMSNorm", RMS, {}),
            ("cohere", "CohereLayerNorm", LAYER, {}),
        ]
    ],
)
def test_norm(model, name, kind, fields, shape, dtype, weight_type):
    norm, x = make_norm(model, name, weight_type, WIDTH), random(shape, dtype)
    assert_recipe(norm(x), kind, x, norm.weight, **fields)


@mixes
@shapes
def test_t5_rounds_to_the_type_of_the_weight(shape, dtype, weight_type):
    norm, x = make_norm("t5", "T5LayerNorm", weight_type, WIDTH), random(shape, dtype)
    y = norm(x)
    assert y.dtype == weight_type
    assert_recipe(y, RMS, x, norm.weight, ROUND_BEFORE_WEIGHT if weight_type in HALVES else 0)


@model_types
@shapes
def test_olmo(shape, dtype):
    x = random(shape, dtype) / 100  # so that its fixed eps matters
    assert_same(forward(LAYER, x, eps=1e-5), module_class("olmo", "OlmoLayerNorm")(WIDTH)(x))


@mixes
def test_cohere_with_a_weight_per_head(dtype, weight_type):
    norm = make_norm("cohere", "CohereLayerNorm", weight_type, (4, WIDTH))
    norm.weight.copy_(random((4, WIDTH)))
    x = random((2, 3, 4, WIDTH), dtype)
    assert_recipe(norm(x), LAYER, x, norm.weight.view(1, 1, 4, WIDTH))


@mixes
@shapes
def test_qwen3_next_gated(shape, dtype, weight_type):
    norm = make_norm("qwen3_next", "Qwen3NextRMSNormGated", weight_type, WIDTH)
    x, gate = random((2, *shape), dtype)
    y, flags = norm(x, gate), SILU | ROUND_BEFORE_WEIGHT
    if dtype == weight_type != F32:  # the model rounds once more, before the gate
        assert_close(forward(RMS, x, eps=EPS, weight=norm.weight, gate=gate, flags=flags), y)
    else:
        assert_recipe(y, RMS, x, norm.weight, flags, gate=gate)


@mixes
@shapes
def test_kimi_linear_gated(shape, dtype, weight_type):
    norm = make_norm("kimi_linear", "KimiLinearRMSNormGated", weight_type, WIDTH)
    x, gate = random((2, *shape), dtype)
    assert_recipe(norm(x, gate), RMS, x, norm.weight, SIGMOID, gate=gate)


@mixes
@shapes
def test_mamba2_gated(shape, dtype, weight_type):
    norm = make_norm("mamba2", "MambaRMSNormGated", weight_type, WIDTH)
    x, gate = random((2, *shape), dtype)
    flags = SILU | GATE_FIRST | ROUND_BEFORE_WEIGHT
    assert_recipe(norm(x, gate), RMS, x, norm.weight, flags, gate=gate)


@mixes
@shapes
def test_nemotron_h_gated_in_groups(shape, dtype, weight_type):
    norm = make_norm("nemotron_h", "Zamba2RMSNormGated", weight_type, WIDTH, WIDTH // 3)
    x, gate = random((2, *shape), dtype)
    y, x, gate, weight = (t.view(-1, 3, WIDTH // 3) for t in (norm(x, gate), x, gate, norm.weight))
    assert_recipe(y, RMS, x, weight, SILU | GATE_FIRST | ROUND_BEFORE_WEIGHT, gate=gate)


@model_types
@pytest.mark.parametrize(("name", "axis"), [("LayerNorm", 1), ("GroupNorm", 2)])
def test_wav2vec2_norm_with_gelu(name, axis, dtype):
    config = AutoConfig.for_model("wav2vec2", conv_dim=[WIDTH] * 7, conv_bias=True)
    layer = randomized(module_class("wav2vec2", f"Wav2Vec2{name}ConvLayer")(config), dtype)
    audio, norm = random((2, 1, 400), dtype), layer.layer_norm
    x, y = layer.conv(audio), layer(audio)
    weight, bias = norm.weight.view(1, -1, 1), norm.bias.view(1, -1, 1)
    call = {"eps": norm.eps, "axes": [axis], "flags": GELU, "weight": weight, "bias": bias}
    assert_close(forward(LAYER, x, **call), y)
    if axis == 1:
        convolved = torch.nn.functional.conv1d(audio, layer.conv.weight, None, layer.conv.stride)
        assert_close(forward(LAYER, convolved, input_bias=layer.conv.bias, **call), y)


def trace_layer(model_type, dtype, **settings):
    """The layer of a one-layer model, and what went into and came out of its submodules."""
    config = AutoConfig.for_model(
        model_type,
        hidden_size=WIDTH,
        intermediate_size=32,
        num_hidden_layers=1,
        num_attention_heads=2,
        num_key_value_heads=2,
        head_dim=WIDTH // 2,
        vocab_size=8,
        pad_token_id=0,
        bos_token_id=1,
        eos_token_id=2,
        rms_norm_eps=EPS,
        initializer_range=0.05,
        **settings,
    )
    model = randomized(AutoModel.from_config(config), dtype)
    inputs, outputs = trace(model, inputs_embeds=random((2, 9, WIDTH), dtype), use_cache=False)
    inputs, outputs = (
        {name.removeprefix("layers.0."): value for name, value in values.items()}
        for values in (inputs, outputs)
    )
    return model.layers[0], inputs, outputs


def assert_scaled_add(norm, x, scale, residual, inputs, outputs):
    stream = torch.zeros_like(x)
    y = forward(
        RMS,
        x,
        eps=EPS,
        flags=GATE_FIRST | ROUND_BEFORE_WEIGHT,
        gate=torch.full((1, 1, 1), scale),
        residual=residual,
        residual_out=stream,
        weight=norm.weight,
    )
    assert_close(stream, inputs["post_attention_layernorm"])
    assert_close(y, outputs["post_attention_layernorm"])


@model_types
def test_granite_scales_the_branch(dtype):
    layer, inputs, outputs = trace_layer("granite", dtype, residual_multiplier=0.22)
    branch, stream = outputs["self_attn"][0], inputs["input_layernorm"]
    assert_scaled_add(layer.post_attention_layernorm, branch, 0.22, stream, inputs, outputs)


@model_types
def test_deepnorm_scales_the_stream(dtype):
    layer, inputs, outputs = trace_layer(
        "minimax", dtype, layer_types=["full_attention"], full_attn_alpha_factor=3.56
    )
    branch, stream = outputs["self_attn"][0], outputs["input_layernorm"]
    assert_scaled_add(layer.post_attention_layernorm, stream, 3.56, branch, inputs, outputs)


@model_types
@pytest.mark.parametrize(
    ("model_type", "offset", "mlp_input"),
    [("gemma2", 1, "pre_feedforward_layernorm"), ("olmo2", 0, "mlp")],
)
def test_add_after_the_norm(model_type, offset, mlp_input, dtype):
    layer, inputs, outputs = trace_layer(model_type, dtype)
    stream, weight = inputs[mlp_input].clone(), layer.post_feedforward_layernorm.weight
    forward(
        RMS, outputs["mlp"], eps=EPS, weight=weight, weight_offset=offset, bias=stream, y=stream
    )
    assert_close(stream, outputs["layers.0"])
