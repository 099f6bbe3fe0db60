"""What python.cc hands to a peer's `prepare`, and what it expects back."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Buffer(NamedTuple):
    address: int
    span_bytes: int
    dtype: str
    shape: list[int]
    strides: list[int]


class Method(NamedTuple):
    name: str
    call: Callable[[], object]
    call_and_deliver: Callable[[], object]  # also leaves the results in the problem's outputs


RawBuffers = dict[str, tuple[Any, ...] | None]


def present(buffers: RawBuffers) -> dict[str, Buffer]:
    return {name: Buffer(*fields) for name, fields in buffers.items() if fields}
