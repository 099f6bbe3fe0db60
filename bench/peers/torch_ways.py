"""PyTorch's ways to one norm: its own operator first, then whatever may be faster.

A way that squares fp16 values in fp16 is no such way: it overflows from 256 up.
"""

import ctypes
import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from problem import Buffer, Job
from torch import Tensor
from torch.nn import functional

DTYPES = {
    "f32": torch.float32,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f64": torch.float64,
    "i8": torch.int8,
    "f8": torch.float8_e4m3fn,
}

Tensors = dict[str, Tensor]


def unchanged(tensor: Tensor) -> Tensor:
    return tensor


class Way(NamedTuple):
    name: str
    run: Callable[..., Tensor]  # takes x, weight and bias
    arrange: Callable[[Tensor], Tensor] = unchanged  # views x and y as run wants them
    arrange_weight: Callable[[Tensor], Tensor] = unchanged

    def operands(self, x: Tensor, t: Tensors) -> list[Tensor | None]:
        weights = [self.arrange_weight(t[n]) if n in t else None for n in ("weight", "bias")]
        return [self.arrange(x), *weights]


def view(buffer: Buffer) -> Tensor:
    memory = (ctypes.c_char * buffer.span_bytes).from_address(buffer.address)
    flat = torch.frombuffer(memory, dtype=DTYPES[buffer.dtype])
    return flat.as_strided(buffer.shape, buffer.strides)


def views(job: Job) -> Tensors:
    return {name: view(buffer) for name, buffer in job.buffers.items()}


def as_images(tensor: Tensor) -> Tensor:
    """PyTorch takes its channels-last kernels only for four axes with just these strides."""
    if tensor.ndim == 2:
        return tensor
    batch, *channels, pixels = tensor.shape
    *_, channel_stride, pixel_stride = tensor.stride()
    strides = (tensor.stride(0), channel_stride, pixel_stride, pixel_stride)
    return tensor.as_strided((batch, math.prod(channels), pixels, 1), strides)


def image_operators(job: Job, t: Tensors) -> list[Way]:
    eps, groups = job.eps, t["x"].shape[1]
    given = [t[name].flatten() if name in t else None for name in ("mean", "variance")]
    training = "mean" not in t
    runs = {
        "batch_norm": lambda x, w, b: torch.batch_norm(x, w, b, *given, training, 0, eps, False),
        "instance_norm": lambda x, w, b: functional.instance_norm(x, weight=w, bias=b, eps=eps),
        "group_norm": lambda x, w, b: torch.group_norm(x, groups, w, b, eps),
    }
    names = [f"{job.operator}_norm", *(["group_norm"] if job.operator == "instance" else [])]
    return [Way(name, runs[name], as_images, torch.flatten) for name in names]


def affine(z: Tensor, weight: Tensor | None, bias: Tensor | None, out: Tensor | None) -> Tensor:
    if bias is not None:
        return torch.addcmul(bias, z, weight, out=out)
    return z if weight is None else torch.mul(z, weight, out=out)


def operators(job: Job, t: Tensors) -> list[Way]:
    if job.operator:
        return image_operators(job, t)
    axis, eps = job.axes[0], job.eps
    if job.norm == "l2":
        return [Way("normalize", lambda x, _w, _b: functional.normalize(x, dim=axis))]
    width = (t["x"].shape[axis],)
    name = f"{job.norm}_norm"
    runs: dict[str, Callable[..., Tensor]] = {
        "rms": lambda x, w, _b: torch.rms_norm(x, width, w, eps),
        "layer": lambda x, w, b: torch.layer_norm(x, width, w, b, eps),
    }
    run = runs[job.norm]
    if "weight" in t and t["weight"].numel() > width[0]:  # per head or per token
        return [Way(f"{name}, mul", lambda x, w, b: affine(run(x, None, None), w, b, None))]
    # Over channels this is what ConvNeXt does, but PyTorch is spared the copy back to NCHW.
    return [Way(name, run, partial(torch.movedim, source=axis, destination=-1), torch.flatten)]


def formulas(job: Job, t: Tensors, out: Tensor | None) -> list[Way]:
    """Elementwise operators and sums. Without `out` they allocate, as autograd needs."""
    x, axes = t["x"], job.axes
    share = 1 if job.norm == "l2" else 1 / math.prod(x.shape[axis] for axis in axes)
    eps = torch.tensor(job.eps, dtype=x.dtype)
    squares = out
    if out is not None and (job.norm == "layer" or out.stride() != x.stride()):
        squares = torch.empty_like(x)

    def by_norm(s: Tensor) -> Tensor:
        norm = torch.linalg.vector_norm(s, dim=axes, keepdim=True)
        if job.norm == "l2":
            return norm.reciprocal()
        return torch.addcmul(eps, norm, norm, value=share).rsqrt_()

    def by_squares(s: Tensor) -> Tensor:  # vector_norm is slow along any axis but the last
        total = torch.mul(s, s, out=squares).sum(axes, keepdim=True)
        return torch.add(eps, total, alpha=share).rsqrt_()

    def normalize(rstd: Callable[[Tensor], Tensor], s: Tensor, w: Tensor, b: Tensor) -> Tensor:
        if job.norm == "layer":
            s = torch.sub(s, s.mean(axes, keepdim=True), out=out)
        return affine(torch.mul(s, rstd(s), out=out), w, b, out)

    def folded(s: Tensor, w: Tensor, b: Tensor) -> Tensor:
        scale = w * (t["variance"] + eps).rsqrt_()
        return affine(s, scale, torch.addcmul(b, t["mean"], scale, value=-1), out)

    if "mean" in t:
        return [Way("addcmul", folded)]
    if x.dtype == torch.float16:
        return [Way("vector_norm, mul", partial(normalize, by_norm))] if job.norm == "l2" else []
    return [
        Way("vector_norm, mul", partial(normalize, by_norm)),
        Way("mul, sum, mul", partial(normalize, by_squares)),
    ]


def quantize(y: Tensor, dtype: torch.dtype, blocks: int) -> tuple[Tensor, Tensor]:
    values = y.unflatten(-1, (blocks, -1))
    scale = values.abs().amax(-1, keepdim=True).float() / (127 if dtype == torch.int8 else 448)
    steps = values * scale.reciprocal()
    return (steps.round_() if dtype == torch.int8 else steps).to(dtype), scale


def rotate(y: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    a, b = y.chunk(2, dim=-1)
    return torch.cat((a * cos - b * sin, b * cos + a * sin), dim=-1)


def finish(job: Job, t: Tensors) -> Callable[[Tensor], Tensor | tuple[Tensor, Tensor]] | None:
    """What follows the norm, if anything does."""
    if "q" in t:
        return partial(quantize, dtype=t["q"].dtype, blocks=t["q_scale"].shape[-1])
    if "rotary_cos" in t:
        return partial(rotate, cos=t["rotary_cos"], sin=t["rotary_sin"])
    if not job.silu or job.gate_first:
        return None
    if "gate" in t:
        return lambda y: y.mul_(functional.silu(t["gate"]))
    return partial(functional.silu, inplace=True)


def deliver(call: Callable[[], object], way: Way, t: Tensors) -> None:
    """Makes the call, and copies what it returns to the problem's outputs."""
    returned = call()
    results = returned if isinstance(returned, tuple | list) else (returned,)
    outputs = [way.arrange(t[name]) for name in ("y", "dx") if name in t]
    outputs += [t[name] for name in ("q", "q_scale", "dweight", "dbias") if name in t]
    for output, result in zip(outputs, (r for r in results if r is not None), strict=True):
        output.copy_(result.reshape(output.shape).clone())  # it may be a view of the output
