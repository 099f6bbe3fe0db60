"""Test data, and what it means for two results to agree."""

import itertools

import torch

F16, BF16, F32, F64 = torch.float16, torch.bfloat16, torch.float32, torch.float64
HALVES = [F16, BF16]
MODEL_TYPES = [F32, *HALVES]
EVERY_MIX = list(itertools.product(MODEL_TYPES, repeat=2))

# Large enough that a misplaced eps changes the result.
EPS = 1e-2


def random(shape, dtype=F32):
    """Its mean is not 0, so RMS and LAYER differ."""
    return (torch.randn(shape, dtype=F64) + 0.5).to(dtype)


def randomized(module, dtype):
    """Norms start with weight 1 and bias 0, which would hide most wrong recipes."""
    module.requires_grad_(False)
    for parameter in module.parameters():
        parameter.copy_(random(parameter.shape) if parameter.ndim == 1 else parameter * 2)
    return module.to(dtype).eval()


def trace(module, *args, **kwargs):
    """Runs a module. Returns each submodule's first argument and its result, by name."""
    inputs, outputs = {}, {}
    names = {submodule: name for name, submodule in module.named_modules()}

    def record(submodule, arguments, result):
        inputs[names[submodule]] = arguments[0] if arguments else None
        outputs[names[submodule]] = result

    with torch.nn.modules.module.register_module_forward_hook(record):
        module(*args, **kwargs)
    return inputs, outputs


def errors(ours, theirs):
    """Relative to |theirs| + 1, since the terms that cancel in a small result are near 1."""
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    assert ours.isfinite().all()
    return (ours.double() - theirs.double()).abs() / (theirs.double().abs() + 1)


def noise(dtype):
    """What another order of operations may change, before any rounding to 16 bits."""
    return 2**-47 if dtype == F64 else 2**-18


def share_that_differs(ours, theirs):
    return (errors(ours, theirs) > noise(theirs.dtype)).double().mean().item()


def assert_close(ours, theirs, narrowest=None):
    """For a framework that rounds to 16 bits more often: within a few steps of that type."""
    narrowest = narrowest or theirs.dtype
    limit = 3 * torch.finfo(narrowest).eps if narrowest in HALVES else noise(narrowest)
    assert errors(ours, theirs).max().item() <= limit


def assert_same(ours, theirs, narrowest=None):
    """For one that rounds where normops does: only a rare near-tie may fall the other way."""
    assert_close(ours, theirs, narrowest)
    assert share_that_differs(ours, theirs) < 0.01


def assert_differs(ours, theirs):
    """For a wrong recipe, to show that assert_same would have caught it."""
    assert share_that_differs(ours, theirs) > 0.05
