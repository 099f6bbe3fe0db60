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


class Job(NamedTuple):
    buffers: dict[str, Buffer]  # those that the problem has, by their names in problem.h
    norm: str
    operator: str
    axes: list[int]
    eps: float
    threads: int
    silu: bool
    gate_first: bool


def make_job(buffers: dict[str, tuple[Any, ...]], *fields: Any) -> Job:
    return Job({name: Buffer(*buffer) for name, buffer in buffers.items()}, *fields)
