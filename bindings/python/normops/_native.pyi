"""The extension. An operand is None, an object with the buffer protocol or DLPack, or a pair of
such an object and a dtype of _abi. One that C cannot describe raises BufferError, and a call that
the library refuses raises RefusalError. Nothing here knows of autograd.
"""

from collections.abc import Callable
from typing import Any

from ._abi import FullSettings, Settings

class RefusalError(ValueError):
    """A class of its own, so that it is never confused with what a signal's handler raises."""

def forward(settings: Settings | FullSettings, x: object, /, *operands: object) -> None:
    """The operands are those of _abi.OPERANDS after x, in order."""

def try_forward(settings: Settings, x: object, /, *operands: object) -> bool:
    """forward, which returns False instead of refusing."""

def backward(
    settings: Settings,
    x: object,
    dy: object,
    weight: object,
    dx: object,
    dweight: object,
    dbias: object,
    /,
) -> None: ...
def try_arrays(
    kind: int,
    eps: object,
    axes: object,
    x: object,
    out: object,
    weight: object,
    bias: object,
    stream: object,
    /,
) -> Any:
    """The usual call, on plain NumPy arrays. stream is both residual and residual_out.

    Returns out, or a new array. None means that nothing was done, for whatever reason.
    """

def signature(*tensors: object) -> bytes | None:
    """The types, shapes and strides of up to 5 tensors, of which all but the first may be None.

    The first byte is nonzero if a gradient is needed. None means that PyTorch has to see the call:
    something is recording its operators, or a tensor is not a plain one of floats on the CPU.
    Raises ValueError if a tensor's storage has been freed, since PyTorch would crash on that.
    """

def try_planned(
    plans: dict[object, Any],
    context: object,
    x: object,
    weight: object,
    bias: object,
    gate: object,
    /,
) -> Any:
    """A whole forward call, if no gradient is needed and plans[signature, context] is a tuple.

    That starts with the settings and a function from x to a new y. Returns y, or None if the call
    is refused. In any other case, returns the signature.
    """

def use_numpy(
    ndarray: type, empty_like: Callable[..., object], try_others: Callable[..., object], /
) -> None:
    """try_arrays passes its arguments on to try_others if x is not an ndarray."""

def describe_capsule(
    capsule: object, /
) -> tuple[int, int, tuple[int, int, int], tuple[int, ...], tuple[int, ...] | None, bool, bool]:
    """A DLPack capsule's address, device type, element (code, bits, lanes), shape and strides, and
    whether it is read-only and whether a copy. The capsule stays unused.
    """

def get_pool_threads() -> int: ...
def set_pool_threads(threads: int, /) -> None: ...
def use_torch_threads(parallel_for: int, get_num_threads: int, /) -> None:
    """Takes the addresses of those two of PyTorch's C functions."""

def use_torch_state(
    tensor: type,
    parameter: type,
    observers: tuple[Callable[[], object], ...],
    forward_ad: object,
    level_name: str,
    is_grad_enabled: Callable[[], bool],
    is_neg: Callable[[Any], bool],
    requires_grad_name: str,
    impl_name: str,
    get_storage_size: int,
    get_storage_offset: int,
    /,
) -> None:
    """What signature asks. An observer is true while something records PyTorch's operators.

    impl_name is the attribute with a tensor's address in C++, and the last two are the addresses of
    PyTorch's C functions. Only the first call counts.
    """

def version() -> str: ...
def isa() -> str:
    """The tier in use, such as 'avx2' or 'neon'."""

def set_isa(name: str | None, /) -> None:
    """Switches the process to a tier. None restores the default."""
