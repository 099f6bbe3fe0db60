"""Times the Python package beside its peers, with each call and its allocation included.

    scripts/models bench/python/speed.py [PATTERN]

Contenders take turns in one process, on two threads each. A speed-up is the median over the turns.
"""

import copy
import re
import statistics
import sys
import time
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn import functional

import normops
import normops.torch

THREADS = 2
TURN_SECONDS = 0.01
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
DISTILGPT2 = "distilbert/distilgpt2"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"

Call = Callable[[], object]
Pair = tuple[Call, Call]  # ours, and theirs


def function(name: str, shape: tuple[int, ...], dtype: torch.dtype) -> Pair:
    x = torch.randn(shape, dtype=dtype)
    over, width = (32, shape[1]) if name == "group_norm" else (shape[-1:], shape[-1])
    parameters = [torch.randn(width, dtype=dtype) for _ in range(1 if name == "rms_norm" else 2)]
    ours, theirs = getattr(normops.torch, name), getattr(functional, name)
    return partial(ours, x, over, *parameters), partial(theirs, x, over, *parameters)


def llama_norm(lengths: range) -> Pair:
    """One call for each sequence length."""
    from transformers.models.llama.modeling_llama import LlamaRMSNorm

    ours, theirs = (LlamaRMSNorm(64).requires_grad_(False) for _ in range(2))
    assert normops.torch.patch(ours).swapped
    data = torch.randn(max(lengths) * 64)
    inputs = [data[: length * 64].view(1, length, 64) for length in lengths]

    def serve(norm: torch.nn.Module) -> None:
        for x in inputs:
            norm(x)

    return partial(serve, ours), partial(serve, theirs)


def beside_faiss(rows: int) -> Pair:
    import faiss

    faiss.omp_set_num_threads(THREADS)
    x = np.random.default_rng(0).random((rows, 384), np.float32)
    return lambda: normops.l2_norm(x, out=x), lambda: faiss.normalize_L2(x)


def beside_scikit_learn(rows: int) -> Pair:
    from sklearn.preprocessing import normalize

    x = np.random.default_rng(0).random((rows, 384))
    return lambda: normops.l2_norm(x), lambda: normalize(x)


def decoding(model: Any) -> Call:
    """One new token after 32."""
    with torch.no_grad():
        cache = model(torch.arange(32)[None]).past_key_values

    def step() -> None:
        with torch.no_grad():
            model(torch.tensor([[42]]), past_key_values=cache)
        cache.crop(-1)

    return step


def reading(model: Any, batch: int, tokens: int) -> Call:
    ids = torch.arange(batch * tokens).reshape(batch, tokens)

    def step() -> None:
        with torch.no_grad():
            model.base_model(ids)

    return step


def compiled(model: Any) -> Call:
    assert torch._inductor.cpu_vec_isa.pick_vec_isa(), "torch.compile would emit scalar code"
    model.compile(fullgraph=True)
    return reading(model, 1, 128)


def training(model: Any, batch: int, tokens: int) -> Call:
    """Forward and backward, without the head."""
    ids = torch.arange(batch * tokens).reshape(batch, tokens)
    model.train()

    def step() -> None:
        model.zero_grad()
        model.base_model(ids)[0].square().mean().backward()

    return step


def whole_model(name: str, dtype: torch.dtype, job: Callable[..., Call], *sizes: int) -> Pair:
    import transformers

    transformers.logging.disable_progress_bar()
    loader = transformers.AutoModel if name == MINILM else transformers.AutoModelForCausalLM
    theirs = loader.from_pretrained(name, dtype=dtype)
    # With the very same parameters, neither model gains from where its memory lies.
    ours = copy.deepcopy(theirs, {id(parameter): parameter for parameter in theirs.parameters()})
    assert normops.torch.patch(ours).swapped
    return job(ours, *sizes), job(theirs, *sizes)


def cases() -> dict[str, Callable[[], Pair]]:
    types = {"fp32": torch.float32, "bf16": torch.bfloat16}
    table: dict[str, Callable[[], Pair]] = {}
    for label, dtype in types.items():
        for name in "rms_norm", "layer_norm":
            for rows in 1, 512:
                table[f"{name} {rows}x4096 {label}"] = partial(function, name, (rows, 4096), dtype)
        table[f"group_norm 2x320x32x32 {label}"] = partial(
            function, "group_norm", (2, 320, 32, 32), dtype
        )
    table["Llama's norm, 1 token"] = partial(llama_norm, range(1, 2))
    table["Llama's norm, 1000 lengths"] = partial(llama_norm, range(1, 1001))
    for rows in 1, 300_000:
        table[f"faiss {rows}x384"] = partial(beside_faiss, rows)
    for rows in 1000, 100_000:
        table[f"scikit-learn {rows}x384 fp64"] = partial(beside_scikit_learn, rows)
    for label, dtype in types.items():
        table[f"SmolLM2 decoding {label}"] = partial(whole_model, SMOLLM2, dtype, decoding)
    for title, name, *job in (
        ("SmolLM2 reading 1x128", SMOLLM2, reading, 1, 128),
        ("SmolLM2 training 1x64", SMOLLM2, training, 1, 64),
        ("distilgpt2 decoding", DISTILGPT2, decoding),
        ("distilgpt2 training 2x128", DISTILGPT2, training, 2, 128),
        ("MiniLM reading 1x16", MINILM, reading, 1, 16),
        ("MiniLM reading 8x128", MINILM, reading, 8, 128),
        ("MiniLM training 1x16", MINILM, training, 1, 16),
        ("MiniLM training 8x128", MINILM, training, 8, 128),
        ("MiniLM compiled 1x128", MINILM, compiled),
    ):
        table[f"{title} fp32"] = partial(whole_model, name, torch.float32, *job)
    return table


def compare(pair: Pair) -> tuple[float, float, list[float]]:
    """Each one's seconds for a call, and the quartiles of the speed-up."""
    timers = [timeit.Timer(call) for call in pair]
    for timer in timers:
        timer.timeit(2)
    once = timers[1].timeit(1)
    calls, seconds = max(1, round(TURN_SECONDS / once)), 1.5 if once < TURN_SECONDS else 8
    times: list[list[float]] = [[], []]
    end = time.monotonic() + seconds
    while time.monotonic() < end or len(times[0]) < 8:
        for who in (0, 1) if len(times[0]) % 2 else (1, 0):
            times[who].append(timers[who].timeit(calls) / calls)
    ratios = [theirs / ours for ours, theirs in zip(*times, strict=True)]
    return statistics.median(times[0]), statistics.median(times[1]), statistics.quantiles(ratios)


def main() -> None:
    torch.set_num_threads(THREADS)
    normops.set_num_threads(THREADS)
    print(f"normops {normops.__version__} on {normops.isa()}, PyTorch {torch.__version__}")
    print(f"{'':34}{'normops, µs':>13}{'peer, µs':>13}  speed-up (quartiles)")
    for name, prepare in cases().items():
        if re.search(sys.argv[1] if len(sys.argv) > 1 else "", name):
            ours, theirs, (low, median, high) = compare(prepare())
            print(
                f"{name:34}{ours * 1e6:13.1f}{theirs * 1e6:13.1f}"
                f"  {median:8.2f} ({low:.2f} to {high:.2f})",
                flush=True,
            )


if __name__ == "__main__":
    main()
