"""What works with PyTorch's norms works with our modules, and with patched ones."""

import copy
import io
import pickle

import pytest
import torch
from support import Llama, draw, library_calls, needs_torchscript, randomized
from torch import nn
from torch.nn.utils import parametrize, prune
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

import normops.torch
from normops.torch import _replacement

NORMS = 4
X, OTHER = draw(3, 4, 8), draw(3, 4, 8, seed=1)


def build(norms, last):
    torch.manual_seed(0)
    layers = nn.Linear(8, 8), norms.LayerNorm(8), norms.GroupNorm(2, 4), norms.RMSNorm(8), last
    return randomized(nn.Sequential(*layers))


@pytest.fixture
def theirs():
    return build(nn, Llama(8))


@pytest.fixture(params=["patched", "modules"])
def ours(request, monkeypatch):
    monkeypatch.setattr(_replacement, "MIN_LAYER_NORM_ELEMENTS_IN_TRAINING", 0)
    monkeypatch.setattr(normops.torch._patch, "_replacements", {})
    if request.param == "modules":
        return build(normops.torch, normops.torch.RMSNorm(8, 1e-6))
    model = build(nn, Llama(8))
    assert len(normops.torch.patch(model).swapped) == NORMS
    return model


def gradients(model, call=lambda model, x: model(x)):
    x = X.clone().requires_grad_()
    return torch.autograd.grad((call(model, x) * OTHER).sum(), [x, *model.parameters()])


def assert_runs_on_normops(model, theirs):
    with library_calls() as calls:
        assert_close(model(OTHER), theirs(OTHER))
    assert len(calls) == NORMS


def test_every_layer_gets_its_gradient(ours, theirs):
    with library_calls() as calls:
        assert_close(gradients(ours), gradients(theirs))
    assert calls == ["forward"] * NORMS + ["backward"] * NORMS


def test_inference_mode(ours, theirs):
    with torch.inference_mode():
        assert_runs_on_normops(ours.eval(), theirs)


def test_autocast(ours, theirs):
    with torch.autocast("cpu"), library_calls() as calls:
        assert_close(ours[:4](X), theirs[:4](X), rtol=0.02, atol=0.02)
    assert len(calls) == 3


def test_checkpointing(ours, theirs):
    def call(model, x):
        return checkpoint(model, x, use_reentrant=False)

    assert_close(gradients(ours.eval(), call), gradients(theirs))


def test_compile(ours, theirs):
    torch.compiler.reset()
    compiled = torch.compile(ours, fullgraph=True, backend="aot_eager")
    assert_close(compiled(X), theirs(X))
    assert_close(gradients(compiled), gradients(theirs))
    assert_runs_on_normops(ours, theirs)


@pytest.mark.parametrize("strict", [False, True])
def test_export(ours, theirs, strict):
    shapes = ({0: torch.export.Dim("batch")},)
    program = torch.export.export(ours, (X,), dynamic_shapes=shapes, strict=strict)
    assert_close(program.module()(OTHER[:2]), theirs(OTHER[:2]))


@needs_torchscript
@pytest.mark.parametrize("scripts", [False, True])
def test_torchscript(ours, theirs, scripts):
    file = io.BytesIO()
    torch.jit.save(torch.jit.script(ours) if scripts else torch.jit.trace(ours, X), file)
    file.seek(0)
    assert_close(torch.jit.load(file)(OTHER), theirs(OTHER))


@needs_torchscript
def test_tracing_leaves_the_model_on_normops(ours, theirs):
    torch.jit.trace(ours, X)
    assert_runs_on_normops(ours, theirs)


def test_fx(ours, theirs):
    assert_close(torch.fx.symbolic_trace(ours)(X), theirs(X))
    with torch.no_grad():
        assert_close(torch.fx.experimental.proxy_tensor.make_fx(ours)(X)(OTHER), theirs(OTHER))


def test_function_transforms(ours, theirs):
    def results(model):
        doubled = {name: 2 * parameter for name, parameter in model.named_parameters()}
        return (
            torch.vmap(model)(torch.stack([X, OTHER])),
            torch.func.grad(lambda x: (model(x) * OTHER).sum())(X),
            torch.func.jvp(model, (X,), (OTHER,)),
            torch.func.functional_call(model, doubled, X),
        )

    assert_close(results(ours), results(theirs))


def test_dispatch_modes_see_the_operators(ours):
    with FlopCounterMode(display=False), library_calls() as calls:
        ours(X)
    assert not calls


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_copies_have_their_own_parameters(ours, theirs, clone):
    duplicate = clone(ours)
    for parameter in ours.parameters():
        nn.init.zeros_(parameter)
    assert_runs_on_normops(duplicate, theirs)


def test_state_dict(ours, theirs):
    assert_close(ours.state_dict(), theirs.state_dict())
    ours.load_state_dict(randomized(theirs).state_dict(), assign=True)
    assert_runs_on_normops(ours, theirs)


def test_hooks(ours, theirs):
    for model in ours, theirs:
        model[1].register_forward_pre_hook(lambda module, args: args[0].sin())
        model[3].register_forward_hook(lambda module, args, y: y + 1)
        model[4].register_full_backward_hook(lambda module, dx, dy: (dx[0] * 2,))
    assert_runs_on_normops(ours, theirs)
    assert_close(gradients(ours), gradients(theirs))


def test_another_device_and_back(ours, theirs):
    assert ours.to("meta")(X.to("meta")).is_meta
    ours.to_empty(device="cpu").load_state_dict(theirs.state_dict())
    assert_runs_on_normops(ours, theirs)


@pytest.mark.parametrize(
    "change",
    [
        lambda norm: setattr(norm, "eps", 0.5),
        lambda norm: setattr(norm, "bias", None),
        lambda norm: setattr(norm, "weight", nn.Parameter(draw(8))),
        lambda norm: prune.l1_unstructured(norm, "weight", 0.5),
        lambda norm: parametrize.register_parametrization(norm, "weight", nn.Softplus()),
    ],
)
def test_later_changes_count(ours, theirs, change):
    ours(X)
    change(ours[1])
    change(theirs[1])
    assert_close(gradients(ours), gradients(theirs))
    normops.torch.unpatch(ours)
    assert_close(ours(X), theirs(X))
