"""PyTorch in eager mode."""

import warnings
from collections.abc import Callable
from functools import partial

import torch
from problem import Job, Method
from torch import Tensor
from torch.nn.functional import silu
from torch_ways import Tensors, Way, deliver, finish, formulas, operators, views

VERSION = f"{torch.__version__} ({torch.backends.cpu.get_cpu_capability()})"
warnings.filterwarnings("ignore", "Mismatch dtype")  # rms_norm's, about fp32 weights

Call = Callable[[], object]


def prologue(job: Job, t: Tensors) -> tuple[Tensor, Call | None]:
    """The tensor to be normalized, and the call that fills it."""
    x = t["x"]
    if "residual_out" in t:
        return t["residual"], partial(t["residual"].add_, x)
    if "residual" in t:
        return t["y"], partial(torch.add, x, t["residual"], out=t["y"])
    if job.gate_first:
        return t["y"], lambda: torch.mul(x, silu(t["gate"]), out=t["y"])
    return x, None


def forward_call(job: Job, t: Tensors, way: Way, source: Tensor, before: Call | None) -> Call:
    call = partial(way.run, *way.operands(source, t))
    after = finish(job, t)
    if not after and (t["y"].dtype != source.dtype or transposes(t)):
        after = way.arrange(t["y"]).copy_  # which returns at once if the result is there already
    if not (before or after):
        return call

    def in_steps() -> object:
        if before:
            before()
        return after(call()) if after else call()

    return in_steps


def transposes(t: Tensors) -> bool:
    return bool(t["x"].is_contiguous() and not t["y"].is_contiguous())


def forward_calls(job: Job, t: Tensors) -> list[tuple[Way, Call]]:
    source, before = prologue(job, t)
    y = t.get("y")
    into_y = y is not None and y is not source and y.dtype == source.dtype
    outs = [y] if into_y else []
    if not into_y or transposes(t):
        outs.append(torch.empty_like(source))
    ways = operators(job, t) + [way for out in outs for way in formulas(job, t, out)]
    return [(way, forward_call(job, t, way, source, before)) for way in ways]


def backward_call(t: Tensors, way: Way) -> Call:
    """The forward pass is done beforehand, so PyTorch starts from saved statistics."""
    operands = [o if o is None else o.detach().requires_grad_() for o in way.operands(t["x"], t)]
    with torch.enable_grad():
        y = way.run(*operands).to(t["dy"].dtype)
    dy = way.arrange(t["dy"])
    if all(node is None or hasattr(node, "variable") for node, _ in y.grad_fn.next_functions):
        # One operator needs no engine. Its other outputs are statistics, which get no gradient.
        return partial(y.grad_fn, dy, *[None] * (len(y.grad_fn._input_metadata) - 1))
    leaves = [operand for operand in operands if operand is not None]
    return partial(torch.autograd.grad, y, leaves, dy, retain_graph=True)


def prepare(job: Job) -> list[Method]:
    torch.set_num_threads(job.threads)
    torch.set_grad_enabled(False)
    t = views(job)
    if "dy" in t:
        calls = [(way, backward_call(t, way)) for way in operators(job, t) + formulas(job, t, None)]
    else:
        calls = forward_calls(job, t)
    return [Method(way.name, call, partial(deliver, call, way, t)) for way, call in calls]
