"""PyTorch in eager mode: its own operator first, then any faster way to the same result.

A way that squares fp16 values in fp16 is no such way: it overflows from 256 up.
"""

import ctypes
from collections.abc import Callable
from functools import partial

import torch
from problem import Buffer, Method, RawBuffers, present
from torch import Tensor

VERSION = f"{torch.__version__} ({torch.backends.cpu.get_cpu_capability()})"
DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}

Tensors = dict[str, Tensor]
Calls = dict[str, Callable[[], object]]


def view(buffer: Buffer) -> Tensor:
    memory = (ctypes.c_char * buffer.span_bytes).from_address(buffer.address)
    flat = torch.frombuffer(memory, dtype=DTYPES[buffer.dtype])
    return flat.as_strided(buffer.shape, buffer.strides)


def rms_calls(x: Tensor, weight: Tensor, eps: float, y: Tensor) -> Calls:
    cols = x.shape[-1]
    floor = torch.tensor(eps, dtype=x.dtype)

    def without_temporaries() -> Tensor:
        norm = torch.linalg.vector_norm(x, dim=-1, keepdim=True)
        rstd = torch.addcmul(floor, norm, norm, value=1 / cols).rsqrt_()
        return torch.mul(x, rstd, out=y).mul_(weight)

    calls: Calls = {"rms_norm": partial(torch.rms_norm, x, (cols,), weight, eps)}
    if x.dtype != torch.float16:
        calls["vector_norm, mul"] = without_temporaries
    return calls


def fused_calls(t: Tensors, eps: float) -> Calls:
    x, residual = t["x"], t["residual"]

    def add_then(normalize: Callable[[], object]) -> object:
        residual.add_(x)
        return normalize()

    calls = rms_calls(residual, t["weight"], eps, t["y"])
    return {f"add_, {name}": partial(add_then, call) for name, call in calls.items()}


def layer_calls(t: Tensors, axes: list[int], eps: float) -> Calls:
    x, weight, bias = t["x"], t["weight"].flatten(), t["bias"].flatten()
    if len(axes) == 2:  # x is batch, group, channel, pixel
        # PyTorch takes its channels-last kernel only for four axes with just these strides.
        batch, _, channel, pixel = x.stride()
        shape = (x.shape[0], len(weight), x.shape[3], 1)
        images = x.as_strided(shape, (batch, channel, pixel, pixel))
        return {"group_norm": partial(torch.group_norm, images, x.shape[1], weight, bias, eps)}
    layer_norm = partial(torch.layer_norm, x.movedim(axes[0], -1), weight.shape, weight, bias, eps)
    if axes[0] == x.ndim - 1:
        return {"layer_norm": layer_norm}
    # As ConvNeXt does. The result stays channels-last: PyTorch is spared the copy back.
    return {"permute, layer_norm": lambda: layer_norm().movedim(-1, axes[0])}


def l2_calls(t: Tensors, axis: int, eps: float) -> Calls:
    x, y = t["x"], t["y"]
    floor = eps**0.5

    def by_reciprocal() -> Tensor:
        norm = torch.linalg.vector_norm(x, dim=axis, keepdim=True)
        return torch.mul(x, norm.clamp_min_(floor).reciprocal_(), out=y)

    def by_squares() -> Tensor:  # vector_norm is slow along any axis but the last
        squares = torch.mul(x, x, out=y).sum(axis, keepdim=True)
        return torch.mul(x, squares.add_(eps).rsqrt_(), out=y)

    calls: Calls = {
        "normalize": partial(torch.nn.functional.normalize, x, 2.0, axis, floor, y),
        "vector_norm, mul": by_reciprocal,
    }
    if x.dtype != torch.float16:
        calls["mul, sum, mul"] = by_squares
    return calls


def backward_calls(norm: str, t: Tensors, eps: float) -> Calls:
    """The forward pass is done beforehand, so PyTorch starts from saved statistics."""
    x, dy, shape = t["x"], t["dy"], t["x"].shape[-1:]
    if norm == "layer":
        _, mean, rstd = torch.native_layer_norm(x, shape, t["weight"], t["bias"], eps)
        backward = torch.ops.aten.native_layer_norm_backward.default
        arguments = (dy, x, shape, mean, rstd, t["weight"], t["bias"], [True] * 3)
        return {"native_layer_norm_backward": partial(backward, *arguments)}
    inputs = [t[name].clone().requires_grad_() for name in ("x", "weight") if name in t]
    if norm == "rms":
        y = torch.rms_norm(inputs[0], shape, inputs[1], eps)
    else:
        y = torch.nn.functional.normalize(inputs[0], dim=-1)
    return {"autograd": partial(torch.autograd.grad, y, inputs, dy, retain_graph=True)}


def deliver(call: Callable[[], object], outputs: list[Tensor]) -> None:
    returned = call()
    results = returned if isinstance(returned, tuple) else (returned,)
    for output, result in zip(outputs, results, strict=True):
        output.copy_(result.reshape(output.shape))


def prepare(
    norm: str, axes: list[int], eps: float, threads: int, buffers: RawBuffers
) -> list[Method]:
    torch.set_num_threads(threads)
    t = {name: view(buffer) for name, buffer in present(buffers).items()}
    if "dy" in t:
        calls = backward_calls(norm, t, eps)
    elif norm == "rms":
        calls = rms_calls(t["x"], t["weight"], eps, t["y"])
    elif norm == "fused":
        calls = fused_calls(t, eps)
    elif norm == "layer":
        calls = layer_calls(t, axes, eps)
    else:
        calls = l2_calls(t, axes[0], eps)
    outputs = [t[name] for name in ("y", "dx", "dweight", "dbias") if name in t]
    return [Method(name, call, partial(deliver, call, outputs)) for name, call in calls.items()]
