"""All training that works with a module works when it is patched, and with our own modules."""

import contextlib
import copy
import itertools

import pytest
import torch
from support import Llama, draw, library_calls, randomized
from torch import nn
from torch.nn import functional
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

import normops.torch
from normops.torch import _replacement

WIDTH = 8
DY = draw(2, WIDTH, 3, WIDTH, seed=5)


class Gemma(Llama):
    def forward(self, x):
        z = functional.rms_norm(x.float(), (WIDTH,), eps=1e-6)
        return (z * (1 + self.weight.float())).type_as(x)


class Normalize(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


BUILDERS = {
    "RMSNorm": lambda source: source.RMSNorm(WIDTH),
    "LayerNorm": lambda source: source.LayerNorm(WIDTH),
    "GroupNorm": lambda source: source.GroupNorm(2, WIDTH),
    "normalize": lambda source: Normalize(getattr(source, "functional", source).normalize),
}
CASES = [
    *itertools.product(BUILDERS, ("patched", "ours")),
    ("Llama", "patched"),
    ("Gemma", "patched"),
]


@pytest.fixture(params=CASES, ids=" ".join)
def norms(request, monkeypatch):
    """Ours, and theirs."""
    monkeypatch.setattr(_replacement, "MIN_LAYER_NORM_ELEMENTS_IN_TRAINING", 0)
    name, how = request.param
    build = BUILDERS.get(name, lambda _: {"Llama": Llama, "Gemma": Gemma}[name](WIDTH))
    theirs = randomized(build(nn))
    if how == "ours":
        return randomized(build(normops.torch)), theirs
    ours = copy.deepcopy(theirs)
    assert normops.torch.patch(ours).swapped
    return ours, theirs


def leaf(dtype=torch.float32):
    return draw(*DY.shape, dtype=dtype).requires_grad_()


def gradients(module, x, loss):
    module.zero_grad()
    loss.backward()
    return [tensor.grad for tensor in (x, *module.parameters())]


def assert_same(ours, theirs):
    for a, b in zip(ours, theirs, strict=True):
        assert (a is None) == (b is None)
        if a is not None:
            tolerance = 0.04 if a.dtype == torch.bfloat16 else 1e-4
            assert_close(a, b, rtol=0, atol=tolerance * float(b.abs().max()) + 1e-6)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_what_may_change_before_backward(norms, dtype):
    def train(module, changed, layout, x_needs_gradient):
        module, x = copy.deepcopy(module).to(dtype), leaf(dtype).requires_grad_(x_needs_gradient)
        h = x.clone() if layout == "contiguous" else x.mT.contiguous().mT
        y = module(h)
        if changed == "x":
            h += y
        elif changed == "y":
            y.mul_(2)
        elif getattr(module, changed, None) is not None:
            with torch.no_grad():
                getattr(module, changed).mul_(3)
        return gradients(module, x, (y * DY).sum() + h.sum())

    ours, theirs = norms
    for case in itertools.product(
        ("x", "y", "weight", "bias"), ("contiguous", "transposed"), (True, False)
    ):
        try:
            expected = train(theirs, *case)
        except RuntimeError:
            continue
        with library_calls() as calls:
            assert_same(train(ours, *case), expected)
        assert calls == ["forward", "backward"]


@pytest.mark.parametrize("cls", [nn.RMSNorm, normops.torch.RMSNorm, Llama])
def test_features_made_under_inference_mode(cls):
    with torch.inference_mode():
        features = draw(5, WIDTH)
    module = cls(WIDTH)
    normops.torch.patch(module)
    with library_calls() as calls:
        module(features).sum().backward()
    assert calls == ["forward", "backward"]
    assert_close(
        module.weight.grad, functional.rms_norm(features.double(), (WIDTH,)).sum(0).float()
    )


def test_x_is_not_copied_where_the_module_saves_it():
    module, x = Llama(WIDTH).requires_grad_(False), leaf()
    normops.torch.patch(module)
    y = module(x)
    assert y.grad_fn.saved_tensors[0].data_ptr() == x.data_ptr()


@pytest.mark.parametrize("cls", [nn.RMSNorm, normops.torch.RMSNorm, Llama])
def test_only_the_weight_s_gradient_after_x_has_changed(cls):
    module, h = cls(WIDTH), leaf() * 1
    normops.torch.patch(module)
    expected = functional.rms_norm(h.detach().double(), (WIDTH,)).sum((0, 1, 2)).float()
    y = module(h)
    h += y
    assert_close(torch.autograd.grad(y.sum(), module.weight)[0], expected)


def test_a_view_that_was_made_without_gradients(norms):
    """It says that it requires a gradient, but has no place in the graph."""

    def train(module):
        x = leaf()
        with torch.no_grad():
            view = x[:, :, :1]  # of a kind that no other test has had recorded
        return gradients(module, x, (module(view) * DY).sum())

    assert_same(*map(train, norms))


def test_gradients_enabled_inside_inference_mode(norms):
    with torch.inference_mode(), torch.enable_grad():
        assert_close(*(module(DY + 1).detach() for module in norms))


def test_a_gradient_penalty_through_abs(norms):
    def train(module):
        x = leaf()
        (dx,) = torch.autograd.grad((module(x).abs() * DY).sum(), x, create_graph=True)
        return gradients(module, x, dx.square().sum())[:2]

    assert_same(*map(train, norms))


class Dropped(torch.autograd.Function):
    @staticmethod
    def forward(context, y):
        return y.clone()

    @staticmethod
    def backward(context, dy):
        return None


def test_an_undefined_gradient_stays_undefined(norms):
    for module in norms:
        x = leaf()
        assert set(gradients(module, x, Dropped.apply(module(x)).sum())) == {None}


def counting_flops():
    return FlopCounterMode(display=False)


@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.parametrize(
    ("around_forward", "around_backward"),
    [(counting_flops, contextlib.nullcontext), (contextlib.nullcontext, counting_flops)],
)
def test_checkpointing_with_a_mode_around_one_pass(
    norms, around_forward, around_backward, reentrant
):
    def train(module):
        x = leaf()
        with around_forward():
            y = checkpoint(module, x, use_reentrant=reentrant)
        with around_backward():
            return gradients(module, x, (y * DY).sum())

    assert_same(*map(train, norms))


def test_checkpointing_with_a_default_device(norms):
    def train(module):
        x = leaf()
        return gradients(module, x, (checkpoint(module, x, use_reentrant=False) * DY).sum())

    torch.set_default_device("cpu")
    try:
        assert_same(*map(train, norms))
    finally:
        torch.set_default_device(None)
