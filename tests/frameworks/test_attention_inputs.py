"""The recipes for Q and K norms with rotary embedding, against what Transformers attends with."""

import pytest
import torch
from transformers import AttentionInterface, AutoConfig, AutoModel

from abi import LAYER, RMS, ROTARY_ADJACENT, ROUND_BEFORE_WEIGHT, forward
from support import EPS, MODEL_TYPES, assert_close, assert_differs, random, randomized, trace

BATCH, TOKENS, HEAD = 2, 9, 48
HALF, EVERY_OTHER = slice(HEAD // 2), slice(None, None, 2)

# The model's settings, the part of its tables that has each angle once, and the rest of the call.
RECIPES = {
    "qwen3": ({}, HALF, {"flags": ROUND_BEFORE_WEIGHT}),
    "gemma3_text": ({}, HALF, {"weight_offset": 1}),
    "olmo2": ({}, HALF, {"axes": [2, 3]}),
    "glm4_moe": (
        {"use_qk_norm": True, "partial_rotary_factor": 0.5},
        slice(HEAD // 4),
        {"flags": ROUND_BEFORE_WEIGHT, "rotary_dim": HEAD // 2},
    ),
    "cohere": ({"use_qk_norm": True}, EVERY_OTHER, {"kind": LAYER, "flags": ROTARY_ADJACENT}),
}


def attention_inputs(model_type, dtype, settings):
    """A one-layer model's attention, its tables, and for Q and K the projection and the result."""
    attended = {}

    def record(module, query, key, value, *args, **kwargs):
        attended.update(q=query, k=key)
        return query.transpose(1, 2), None

    AttentionInterface.register("record", record)
    config = AutoConfig.for_model(
        model_type,
        hidden_size=4 * HEAD,
        intermediate_size=32,
        num_hidden_layers=1,
        num_attention_heads=4,
        num_key_value_heads=2,
        head_dim=HEAD,
        vocab_size=8,
        pad_token_id=0,
        bos_token_id=1,
        eos_token_id=2,
        rms_norm_eps=EPS,
        layer_norm_eps=EPS,
        **settings,
    )
    model = randomized(AutoModel.from_config(config, attn_implementation="record"), dtype)
    _, outputs = trace(
        model,
        inputs_embeds=random((BATCH, TOKENS, 4 * HEAD), dtype),
        position_ids=torch.arange(BATCH * TOKENS).view(BATCH, TOKENS) + 100,
        use_cache=False,
    )
    heads = {name: (outputs[f"layers.0.self_attn.{name}_proj"], attended[name]) for name in "qk"}
    return model.layers[0].self_attn, outputs["rotary_emb"], heads


@pytest.mark.parametrize("dtype", MODEL_TYPES)
@pytest.mark.parametrize("model_type", RECIPES)
def test_q_and_k(model_type, dtype):
    settings, angles, fields = RECIPES[model_type]
    attention, tables, heads = attention_inputs(model_type, dtype, settings)
    cos, sin = (table[:, :, None, angles] for table in tables)
    for name, (projection, theirs) in heads.items():
        x = projection.view(BATCH, TOKENS, -1, HEAD)
        weight = getattr(attention, f"{name}_norm").weight.view(1, 1, -1, HEAD)
        call = {"kind": RMS, "flags": 0, "eps": EPS, "weight": weight, **fields}
        call |= {"rotary_cos": cos, "rotary_sin": sin}
        cache = torch.zeros(theirs.shape, dtype=dtype)  # [B, H, S, D]
        forward(x=x, y=cache.transpose(1, 2), **call)
        assert_close(cache, theirs)
        call["flags"] ^= ROTARY_ADJACENT
        assert_differs(forward(x=x, **call).transpose(1, 2), theirs)


def test_tables_that_repeat_each_angle_are_refused():
    _, (cos, sin), heads = attention_inputs("qwen3", torch.float32, {})
    x = heads["q"][0].view(BATCH, TOKENS, -1, HEAD)
    with pytest.raises(RuntimeError, match=f"last extent of {HEAD // 2}"):
        forward(RMS, x, rotary_cos=cos[:, :, None], rotary_sin=sin[:, :, None])
