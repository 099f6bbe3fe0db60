"""The recipes for Diffusers, each against what flows through the model's own block."""

import pytest
import torch
from diffusers.models.attention import BasicTransformerBlock
from diffusers.models.resnet import ResnetBlock2D
from diffusers.models.transformers.transformer_flux import FluxTransformerBlock
from diffusers.models.transformers.transformer_wan import WanTransformerBlock

from abi import GATE_FIRST, LAYER, SILU, forward
from support import EPS, MODEL_TYPES, assert_close, assert_same, random, randomized, trace

pytestmark = pytest.mark.parametrize("dtype", MODEL_TYPES)
BATCH, WIDTH, GROUPS = 2, 48, 4
TOKENS = (BATCH, 21, WIDTH)


def group_norm_silu(norm, x, residual=None):
    grouped = (BATCH, GROUPS, WIDTH // GROUPS, -1)
    y = forward(
        LAYER,
        x.view(grouped),
        eps=EPS,
        axes=[2, 3],
        flags=SILU,
        weight=norm.weight.view(1, GROUPS, -1, 1),
        bias=norm.bias.view(1, GROUPS, -1, 1),
        residual=None if residual is None else residual.expand_as(x).view(grouped),
    )
    return y.view(x.shape)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
def test_group_norm_and_silu(layout, dtype):
    block = ResnetBlock2D(in_channels=WIDTH, temb_channels=8, groups=GROUPS, eps=EPS)
    x = random((BATCH, WIDTH, 5, 7), dtype).contiguous(memory_format=layout)
    inputs, outputs = trace(randomized(block, dtype), x, random((BATCH, 8), dtype))
    assert_close(group_norm_silu(block.norm1, x), inputs["conv1"])
    time = outputs["time_emb_proj"][:, :, None, None]
    assert_close(group_norm_silu(block.norm2, outputs["conv1"], time), inputs["conv2"])


def adaln(norm, x, shift, scale, **fields):
    return forward(LAYER, x, eps=norm.eps, weight=scale, weight_offset=1, bias=shift, **fields)


def gently_modulated(block, dtype):
    """A large scale would magnify the model's own roundings beyond what assert_close allows."""
    for parameter in randomized(block, dtype).norm1.linear.parameters():
        parameter /= 8
    return block


def assert_adaln_zero(block, x, attended, second_norm, inputs, outputs):
    shift, scale, gate, *modulation, _ = outputs["norm1.linear"][:, None].chunk(6, dim=-1)
    assert_close(adaln(block.norm1.norm, x, shift, scale), outputs["norm1"][0])
    add = {"flags": GATE_FIRST, "gate": gate, "residual": x, "residual_out": x}
    y = adaln(block.get_submodule(second_norm), attended, *modulation, **add)
    assert_close(x, inputs[second_norm])
    assert_close(y, inputs["ff"])


def test_adaln_of_dit(dtype):
    settings = {"norm_type": "ada_norm_zero", "norm_elementwise_affine": False, "norm_eps": 1e-6}
    block = BasicTransformerBlock(WIDTH, 2, WIDTH // 2, num_embeds_ada_norm=9, **settings)
    x, steps = random(TOKENS, dtype), torch.arange(BATCH)
    inputs, outputs = trace(gently_modulated(block, dtype), x, timestep=steps, class_labels=steps)
    assert_adaln_zero(block, x, outputs["attn1"], "norm3", inputs, outputs)


def test_adaln_of_flux(dtype):
    block = gently_modulated(FluxTransformerBlock(WIDTH, 2, WIDTH // 2), dtype)
    x, text = random((2, *TOKENS), dtype)
    inputs, outputs = trace(block, x, text, random((BATCH, WIDTH), dtype))
    assert_adaln_zero(block, x, outputs["attn"][0], "norm2", inputs, outputs)


def test_adaln_of_wan(dtype):
    """Wan modulates in fp32 and so rounds as normops does. A plain norm follows its gated add."""
    block = randomized(WanTransformerBlock(WIDTH, 32, 2, cross_attn_norm=True, eps=EPS), dtype)
    (x, text), time = random((2, *TOKENS), dtype), random((BATCH, 6, WIDTH))
    inputs, outputs = trace(block, x, text, time, None)
    shift, scale, gate, *modulation, _ = (block.scale_shift_table + time).chunk(6, dim=1)
    assert_same(adaln(block.norm1, x, shift, scale), inputs["attn1"])

    add = {"residual": x, "residual_out": x}
    affine = {"eps": EPS, "weight": block.norm2.weight, "bias": block.norm2.bias}
    y = forward(LAYER, outputs["attn1"], flags=GATE_FIRST, gate=gate, **add, **affine)
    assert_same(y, inputs["attn2"])
    assert_same(adaln(block.norm3, outputs["attn2"], *modulation, **add), inputs["ffn"])
