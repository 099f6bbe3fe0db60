"""The norm and the rotation that Transformers' Qwen3 applies to its queries, in eager mode."""

import torch
from problem import Job, Method
from torch import Tensor
from torch_ways import views
from transformers.models.qwen3.modeling_qwen3 import Qwen3RMSNorm, rotate_half


def prepare(job: Job) -> list[Method]:
    torch.set_num_threads(job.threads)
    torch.set_grad_enabled(False)
    t = views(job)
    norm = Qwen3RMSNorm(t["x"].shape[-1], job.eps)
    norm.weight = torch.nn.Parameter(t["weight"])
    cos, sin = (t[name].repeat(1, 1, 2) for name in ("rotary_cos", "rotary_sin"))

    def call() -> Tensor:
        # apply_rotary_pos_emb does this for the queries and the keys at once.
        queries = norm(t["x"])
        return queries * cos + rotate_half(queries) * sin

    return [Method("Qwen3RMSNorm, rotate_half", call, lambda: t["y"].copy_(call()))]
