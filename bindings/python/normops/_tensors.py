"""What the array functions know of PyTorch. They never import it: whoever has a tensor has."""

import ctypes
import functools
import sys
from typing import Any

from . import _abi, _native


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def mark_written(value: object) -> None:
    """Lets autograd notice that a tensor which it saved has changed."""
    if value is not None and is_tensor(value):
        sys.modules["torch"].autograd.graph.increment_version(value)


def check_storage(name: str, tensor: Any) -> None:
    """A view keeps its shape when its storage is resized, and PyTorch crashes on reading it."""
    span = tensor.numel()
    if span and not tensor.is_contiguous():
        steps = zip(tensor.shape, tensor.stride(), strict=True)
        span = 1 + sum((extent - 1) * stride for extent, stride in steps)
    needed = (tensor.storage_offset() + span) * tensor.itemsize
    size = tensor.untyped_storage().nbytes()
    if span and needed > size:
        raise ValueError(
            f"{name}'s storage has been freed or shrunk: it has {size} bytes, and {name} needs"
            f" {needed}"
        )


def plain_tensor(name: str, tensor: Any) -> Any:
    """The tensor without its history, if PyTorch loses nothing by our going around it."""
    torch = sys.modules["torch"]
    if not tensor.is_cpu:
        raise TypeError(f"{name} is on {tensor.device}, not the CPU: use {name}.cpu()")
    if tensor.is_nested:
        raise TypeError(f"{name} is a nested tensor: pass each part of {name}.unbind()")
    if tensor.layout != torch.strided:
        raise TypeError(f"{name} has the layout {tensor.layout}: use {name}.to_dense()")
    if tensor.is_quantized:
        raise TypeError(f"{name} is quantized: use {name}.dequantize()")
    if (
        torch.jit.is_tracing()
        or torch._C._len_torch_dispatch_stack()
        or torch._C._functorch.is_functorch_wrapped_tensor(tensor)
        or type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
    ):
        raise TypeError(f"{name} is being traced or transformed, which needs normops.torch")
    if (tensor.requires_grad and torch.is_grad_enabled()) or (
        torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None
    ):
        raise ValueError(
            f"{name} requires a gradient, which this function would drop:"
            " use normops.torch, torch.no_grad() or detach()"
        )
    check_storage(name, tensor)
    return tensor.detach() if tensor.requires_grad else tensor


def try_tensors(
    kind: int, eps: float, axis: Any, x: Any, out: Any, weight: Any, bias: Any, stream: Any
) -> Any:
    """_native.try_arrays, for tensors."""
    if not is_tensor(x):
        return None
    torch = connect_torch()
    signature = _native.signature(x, out, weight, bias, stream)
    if signature is None or signature[0]:
        return None
    y = torch.empty_like(x) if out is None else out
    settings = (kind, 0, axis, eps, 0.0, _abi.ALIGN_AS_IN_C, 0, False)
    done = True  # a signal's handler may raise after the write, and before the assignment
    try:
        done = _native.try_forward(settings, x, y, weight, bias, None, stream, stream)
    finally:
        if done:
            mark_written(out)
            mark_written(stream)
    return y if done else None


@functools.cache
def connect_torch() -> Any:
    """Tells _native.signature what to ask of PyTorch, and returns that module."""
    torch = sys.modules["torch"]
    observers = (
        torch._C._is_tracing,
        torch._C._are_functorch_transforms_active,
        torch._C._is_torch_function_mode_enabled,
        torch._C._len_torch_dispatch_stack,
    )
    _native.use_torch_state(
        torch.Tensor,
        torch.nn.Parameter,
        observers,
        torch.autograd.forward_ad,
        "_current_level",
        torch.is_grad_enabled,
        torch.Tensor.is_neg,
        "requires_grad",
        "_cdata",
        _address_of("aoti_torch_get_storage_size"),
        _address_of("aoti_torch_get_storage_offset"),
    )
    return torch


def connect_torch_threads() -> None:
    """connect_torch, for calls that also run on PyTorch's threads. Needs PyTorch 2.10."""
    connect_torch()
    functions = "torch_parallel_for", "torch_get_num_threads"
    _native.use_torch_threads(*map(_address_of, functions))


def _address_of(function: str) -> int:
    """Finds a function of PyTorch's stable C interface, among the libraries that it has loaded."""
    # Only on Windows does a lookup in one library skip those that it needs.
    library = "torch_cpu.dll" if sys.platform == "win32" else sys.modules["torch"]._C.__file__
    return ctypes.cast(ctypes.CDLL(library)[function], ctypes.c_void_p).value or 0
