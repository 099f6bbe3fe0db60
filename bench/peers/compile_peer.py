"""What torch.compile makes of PyTorch's own operators, called without its guards."""

import ctypes
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

# conda-forge's PyTorch leaves SLEEF's symbols undefined in the code that it compiles. Inductor
# tries that code in a child process, and on failure silently emits scalar loops.
SLEEF = str(Path(sys.base_prefix, "lib", "libsleef.so"))
ctypes.CDLL(SLEEF, ctypes.RTLD_GLOBAL)
os.environ["LD_PRELOAD"] = SLEEF
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "normops", "inductor")
os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(CACHE))

import torch  # noqa: E402
from problem import Job, Method  # noqa: E402
from torch import Tensor  # noqa: E402
from torch._inductor.compile_fx import compile_fx  # noqa: E402
from torch._inductor.cpu_vec_isa import pick_vec_isa  # noqa: E402
from torch.nn.functional import silu  # noqa: E402
from torch_ways import deliver, finish, operators, views  # noqa: E402

torch._inductor.config.compile_threads = 1  # or it leaves a pool of processes running
if not pick_vec_isa():
    raise RuntimeError("torch.compile would emit scalar code")


def kernel_call(function: Callable[..., object], *arguments: object) -> Callable[[], object]:
    """Runs the function once, and returns the call of Inductor's code that this came down to."""
    calls = []

    def backend(graph: torch.fx.GraphModule, examples: list[Tensor]) -> Callable[..., object]:
        compiled = compile_fx(graph, examples)

        def record(*inputs: object) -> object:
            calls.append(partial(compiled, *inputs))
            return compiled(*inputs)

        return record

    torch.compiler.reset()
    torch.compile(function, backend=backend, fullgraph=True)(*arguments)
    return calls[0]


def prepare(job: Job) -> list[Method]:
    torch.set_num_threads(job.threads)
    torch.set_grad_enabled(False)
    t = views(job)
    way, after = operators(job, t)[0], finish(job, t)
    x, weight, bias = way.operands(t["x"], t)
    # As in a model, the width is fixed and the number of rows is not, which also saves compiling.
    if x is not None and (x.ndim == 2 or "rotary_cos" in t):
        for tensor in (x, *map(t.get, ("residual", "gate", "rotary_cos", "rotary_sin"))):
            if tensor is not None:
                torch._dynamo.maybe_mark_dynamic(tensor, 0)

    def model(s: Tensor) -> object:
        if "residual" in t:
            s = t["residual"].add_(s)
        if job.gate_first:
            s = s * silu(t["gate"])
        y = way.run(s, weight, bias)
        return y if after is None else after(y)

    call = kernel_call(model, x)
    return [Method(way.name, call, partial(deliver, call, way, t))]
