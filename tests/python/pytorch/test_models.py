"""Whole models of Transformers and Diffusers: small random ones, and three pretrained."""

import copy

import diffusers
import pytest
import torch
import transformers
from support import draw, library_calls, randomized

import normops.torch

TEXT = {
    "vocab_size": 99,
    "hidden_size": 64,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
DECODER = TEXT | {"num_key_value_heads": 2, "head_dim": 16}
MAMBA = {"mamba_n_heads": 8, "mamba_d_state": 8, "mamba_chunk_size": 8}
EXPERTS = {"num_experts": 2, "num_experts_per_tok": 1, "moe_intermediate_size": 32}
TOKENS = {"input_ids": torch.arange(3, 21).reshape(2, 9)}
PIXELS = {"pixel_values": draw(2, 3, 32, 32)}

TRANSFORMERS = {
    **dict.fromkeys(
        ("llama", "mistral", "qwen3", "gemma2", "gemma3_text", "olmo", "olmo2", "phi3", "granite"),
        (DECODER, TOKENS),
    ),
    **dict.fromkeys(("bert", "gpt2", "gpt_neox", "deberta", "modernbert"), (TEXT, TOKENS)),
    "nemotron": (DECODER, TOKENS),
    "cohere": (DECODER | {"use_qk_norm": True}, TOKENS),
    "chameleon": (
        DECODER
        | {"vocabulary_map": {}, "vq_config": {"base_channels": 32, "channel_multiplier": [1]}},
        TOKENS,
    ),
    "t5": (TEXT | {"d_ff": 64, "d_kv": 16}, TOKENS | {"decoder_input_ids": TOKENS["input_ids"]}),
    "mamba2": (TEXT | {"num_heads": 8, "head_dim": 16, "n_groups": 1, "chunk_size": 8}, TOKENS),
    "falcon_h1": (DECODER | MAMBA | {"mamba_d_ssm": 64, "mamba_rms_norm": True}, TOKENS),
    "nemotron_h": (
        DECODER
        | {"layers_block_type": ["mamba", "attention"], "mamba_num_heads": 8, "n_groups": 2}
        | {"mamba_head_dim": 16, "ssm_state_size": 8, "chunk_size": 8},
        TOKENS,
    ),
    "qwen3_next": (
        DECODER
        | EXPERTS
        | {"layer_types": ["linear_attention", "full_attention"], "mlp_only_layers": [0, 1]}
        | {"linear_num_key_heads": 2, "linear_num_value_heads": 2},
        TOKENS,
    ),
    "vit": (TEXT | {"image_size": 32}, PIXELS),
    "convnext": ({"hidden_sizes": [16, 32], "depths": [1, 1], "num_stages": 2}, PIXELS),
}
DIFFUSERS = {
    "UNet2DModel": (
        {"block_out_channels": (16, 32), "norm_num_groups": 4, "layers_per_block": 1}
        | {"down_block_types": ("DownBlock2D", "AttnDownBlock2D")}
        | {"up_block_types": ("AttnUpBlock2D", "UpBlock2D")},
        {"sample": draw(2, 3, 8, 8), "timestep": 5},
    ),
    "AutoencoderKLWan": (
        {"base_dim": 8, "dim_mult": [1, 2], "num_res_blocks": 1, "temperal_downsample": [False]},
        {"sample": draw(1, 3, 1, 8, 8)},
    ),
    "FluxTransformer2DModel": (
        {"in_channels": 8, "num_layers": 1, "num_single_layers": 1, "num_attention_heads": 2}
        | {"attention_head_dim": 16, "axes_dims_rope": (4, 4, 8)}
        | {"joint_attention_dim": 8, "pooled_projection_dim": 8},
        {"hidden_states": draw(2, 6, 8), "encoder_hidden_states": draw(2, 3, 8)}
        | {"pooled_projections": draw(2, 8), "timestep": torch.ones(2)}
        | {"img_ids": torch.zeros(6, 3), "txt_ids": torch.zeros(3, 3)},
    ),
}


def distance(a, b):
    return float((a.double() - b.double()).norm() / b.double().norm())


def patched_copy(theirs):
    ours = copy.deepcopy(theirs)
    report = normops.torch.patch(ours)
    assert report.swapped
    assert not report.skipped
    return ours, report


def check_outputs(theirs, ours, report, inputs):
    """Each norm that runs does so in the library. In bf16 the model is no worse for it."""

    def output(model, dtype):
        cast = {
            name: value.to(dtype) if torch.is_tensor(value) and value.is_floating_point() else value
            for name, value in inputs.items()
        }
        return model.to(dtype)(**cast)[0]

    entered = []
    for name in report.swapped:
        ours.get_submodule(name).register_forward_pre_hook(lambda *_: entered.append("forward"))
    with torch.no_grad(), library_calls() as calls:
        exact = output(theirs, torch.float32)
        assert distance(output(ours, torch.float32), exact) < 1e-5
        assert calls == entered
        our_error, their_error = (
            distance(output(m, torch.bfloat16), exact) for m in (ours, theirs)
        )
    assert our_error < 2 * their_error
    assert calls == entered


@pytest.mark.parametrize("family", [*TRANSFORMERS, *DIFFUSERS])
def test_random_model(family):
    torch.manual_seed(0)
    settings, inputs = (TRANSFORMERS | DIFFUSERS)[family]
    if family in DIFFUSERS:
        theirs = getattr(diffusers, family)(**settings)
    else:
        config = transformers.AutoConfig.for_model(family, **settings)
        theirs = transformers.AutoModel.from_config(config)
    ours, report = patched_copy(randomized(theirs).eval())

    def gradient(model):
        y = model(**inputs)[0]
        parts = torch.autograd.grad(
            y, list(model.parameters()), draw(*y.shape), materialize_grads=True
        )
        return torch.cat([part.flatten() for part in parts])

    assert distance(gradient(ours), gradient(theirs)) < 1e-4
    check_outputs(theirs, ours, report, inputs)


@pytest.mark.parametrize(
    ("name", "loader", "norms"),
    [
        ("distilbert/distilgpt2", transformers.AutoModelForCausalLM, 13),
        ("sentence-transformers/all-MiniLM-L6-v2", transformers.AutoModel, 13),
        ("HuggingFaceTB/SmolLM2-135M-Instruct", transformers.AutoModelForCausalLM, 61),
    ],
)
def test_pretrained_model(name, loader, norms):
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        # Loaded twice: a copy would align weights that the mapped checkpoint leaves unaligned.
        theirs, ours = (loader.from_pretrained(name, dtype=torch.float32) for _ in range(2))
    except OSError as error:
        pytest.skip(f"cannot download {name}: {error}")
    report = normops.torch.patch(ours)
    assert (len(report.swapped), report.skipped) == (norms, {})
    inputs = dict(
        tokenizer("When the ferry reached the far bank, the captain", return_tensors="pt")
    )
    if theirs.can_generate():
        texts = [m.generate(**inputs, max_new_tokens=8, do_sample=False) for m in (ours, theirs)]
        assert torch.equal(*texts)
    check_outputs(theirs, ours, report, inputs)
