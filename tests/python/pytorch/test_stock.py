"""The norms of Transformers and Diffusers that the models of test_models.py do not have."""

import copy
import pkgutil

import pytest
import torch
from support import draw, library_calls

from normops.torch import patch

ROWS, IMAGES, VIDEOS = (2, 3, 32), (2, 32, 3, 5), (2, 32, 2, 3, 5)


def transformers(model, name):
    return f"transformers.models.{model}.modeling_{model}:{name}"


def diffusers(module, name):
    return f"diffusers.models.{module}:{name}"


# The class, its arguments, the shape of x, and the number of inputs.
NORMS = [
    (transformers("convnext", "ConvNextLayerNorm"), (32,), ROWS, 1),
    (transformers("cpmant", "CpmAntLayerNorm"), None, ROWS, 1),
    (transformers("gemma3n", "Gemma3nRMSNorm"), (32, 1e-6, False), ROWS, 1),
    (transformers("imagegpt", "ImageGPTLayerNorm"), (32,), ROWS, 1),
    (transformers("llama", "LlamaRMSNorm"), (32,), ROWS, 1),
    (transformers("llama4", "Llama4TextRMSNorm"), (32,), ROWS, 1),
    (transformers("pe_audio", "PeAudioMaskedGroupNorm"), (4, 32), (2, 32, 5), 1),
    (transformers("squeezebert", "SqueezeBertLayerNorm"), (32,), (2, 32, 5), 1),
    (transformers("vitdet", "VitDetLayerNorm"), (32,), IMAGES, 1),
    (transformers("zamba2", "Zamba2RMSNormGated"), (32, 8), ROWS, 2),
    (diffusers("normalization", "FP32LayerNorm"), (32,), ROWS, 1),
    (diffusers("normalization", "LpNorm"), (), ROWS, 1),
    (diffusers("normalization", "RMSNorm"), (32, 1e-6, True, True), ROWS, 1),
    (
        diffusers("autoencoders.autoencoder_kl_wan", "WanRMS_norm"),
        (32, True, False, True),
        VIDEOS,
        1,
    ),
    (diffusers("autoencoders.autoencoder_kl_ltx2", "PerChannelRMSNorm"), (), VIDEOS, 1),
]


class Config:
    hidden_size, eps = 32, 1e-6


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    ("name", "arguments", "shape", "count"), NORMS, ids=[row[0].split(":")[1] for row in NORMS]
)
def test_stock_norm(name, arguments, shape, count, dtype):
    cls = pkgutil.resolve_name(name)
    module = cls(Config) if arguments is None else cls(*arguments)
    for seed, parameter in enumerate(module.parameters()):
        parameter.data = draw(*parameter.shape, dtype=dtype, seed=2 + seed)
    exact = copy.deepcopy(module).double()
    inputs = [draw(*shape, dtype=dtype, seed=seed) for seed in range(count)]
    is_swapped = bool(patch(module).swapped)
    # It subtracts a mean that it has rounded to bf16.
    assert is_swapped != (cls.__name__ == "VitDetLayerNorm" and dtype == torch.bfloat16)
    with torch.inference_mode(), library_calls() as calls:
        y, expected = module(*inputs), exact(*(each.double() for each in inputs))
    assert (len(calls), y.dtype) == (is_swapped, dtype)
    assert (y - expected).abs().max() <= 3 * torch.finfo(dtype).eps * expected.abs().max()
