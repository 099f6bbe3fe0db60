"""patch goes by what a module computes."""

import copy

import pytest
import torch
from support import draw, library_calls, randomized
from torch import nn
from torch.nn import functional
from torch.testing import assert_close

from normops.torch import patch, unpatch

WIDTH = 96


def rms(x, eps=1e-6):
    x = x.float()
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + eps)


def by_steps(x, eps):
    centred = x - x.sum(-1, keepdim=True) / x.size(-1)
    return centred / torch.var(x, dim=-1, unbiased=False, keepdim=True).add_(eps).sqrt()


def outer(x):
    return x[..., None] * x[..., None, :]


def block(compute, name="Block"):
    """A module that gives nothing away by its names. compute takes x, w and perhaps a gate."""

    def forward(self, x):
        return compute(x, self.p).to(x.dtype)

    def gated(self, x, other):
        return compute(x, self.p, other.float()).to(x.dtype)

    method = gated if compute.__code__.co_argcount == 3 else forward
    module = type(name, (nn.Module,), {"forward": method})()
    module.p = nn.Parameter(torch.ones(WIDTH))
    return randomized(module)


NORMS = {
    "RMS norm, eps 1e-06": lambda x, w: rms(x) * w,
    "RMS norm, eps 0.003": lambda x, w: rms(x, 0.003) * w,
    "RMS norm, eps 1e-06, 1 + weight": lambda x, w: rms(x) * (1 + w.float()),
    "L2 norm, eps 0.01": lambda x, w: functional.normalize(x.float(), dim=-1, eps=0.01) * w,
    "layer norm, eps 1e-05": lambda x, w: functional.layer_norm(x, (WIDTH,), None, w),
    "layer norm, eps 0.25": lambda x, w: by_steps(x.float(), 0.25) * w,
    "grouped RMS norm, eps 1e-06": lambda x, w: rms(x.unflatten(-1, (4, -1))).flatten(-2) * w,
    "SiLU gate after": lambda x, w, g: rms(x) * w * functional.silu(g),
    "SiLU gate before": lambda x, w, g: rms(x * functional.silu(g)) * w,
    "sigmoid gate after": lambda x, w, g: rms(x) * w * g.sigmoid(),
}
NEAR_MISSES = {
    "eps outside the root": lambda x, w: x / (x.square().mean(-1, True).sqrt() + 1e-6) * w,
    "no eps, so zeros give NaN": lambda x, w: rms(x, 0) * w,
    "eps as a floor": lambda x, w: x / x.square().mean(-1, True).clamp_min(1e-6).sqrt() * w,
    "unbiased": lambda x, w: (x - x.mean(-1, True)) / (x.var(-1, keepdim=True) + 1e-5).sqrt() * w,
    "not centred": lambda x, w: x / (x.var(-1, False, keepdim=True) + 1e-5).sqrt() * w,
    "another offset": lambda x, w: rms(x) * (0.5 + w),
    "a slight factor": lambda x, w: rms(x) * w * 1.0001,
    "positive weight": lambda x, w: rms(x) * w.abs(),
    "clamped input": lambda x, w: rms(x.clamp(-1e4, 1e4)) * w,
    "NaNs replaced": lambda x, w: rms(x.nan_to_num()) * w,
    "over the tokens": lambda x, w: rms(x.transpose(0, -1)).transpose(0, -1) * w,
    "in place": lambda x, w: x.copy_(rms(x.clone()) * w),
    "detached": lambda x, w: x * (x.detach().square().mean(-1, True) + 1e-6).rsqrt() * w,
    "random": lambda x, w: functional.dropout(rms(x) * w, 0.1),
    "GELU gate": lambda x, w, g: rms(x) * w * functional.gelu(g),
    "clamped gate": lambda x, w, g: rms(x) * w * functional.silu(g.clamp_max(10)),
    "clamped result": lambda x, w: (rms(x) * w).clamp(-100, 100),
    "clamped z": lambda x, w: rms(x).clamp(-6, 6) * w,
    "a smooth clamp": lambda x, w: rms(x) * w / (1 + (rms(x) / 1e4) ** 8),
    "a clamp by roots": lambda x, w: (rms(x) + 99 - ((rms(x) - 99) ** 2) ** 0.5) / 2 * w,
    "absolute value": lambda x, w: (rms(x) ** 2).sqrt() * w,
    "rounding by a sum": lambda x, w: rms(x) * w + 1e6 - 1e6,
    "overflow by a product": lambda x, w: rms(x) * 2.0**125 * 2.0**-125 * w,
    "zeros become NaN": lambda x, w: rms(x) * x / x * w,
    "a narrower type": lambda x, w: rms(x).half().float() * w,
    "an outer product": lambda x, w: x * (outer(x).mean(-1) + 1e-6).rsqrt() * w,
    "zero rows become ones": lambda x, w: torch.where(x.any(-1, True), rms(x) * w, 1),
    "a branch on the data": lambda x, w: rms(x) * w if x.sum() < 1e30 else x,
    "a loop on the data": lambda x, w: [rms(x) * w for _ in range(int(x.sum() * 1e9))][-1],
    "a list of the data": lambda x, w: rms(x) * w if x.tolist() else x,
    "a view of the input": lambda x, w: x[None].mul_(rms(x) / x).squeeze(0) * w,
    "part without gradient": lambda x, w: torch.no_grad()(rms)(x) * w,
    "a branch on the mode": lambda x, w: rms(x) * w * (1 if torch.is_grad_enabled() else 2),
    "a tensor's own attribute": lambda x, w: rms(x) * w * getattr(w, "factor", 1),
    "a mask": lambda x, w, g: rms(x * g.bool()) * w * g,
}


def agree(module, original, *inputs, **keywords):
    """Asserts that the two give the same, and returns whether the library computed it."""
    with torch.no_grad(), library_calls() as calls:
        y, expected = module(*inputs, **keywords), original(*inputs, **keywords)
        assert torch.equal(module(*inputs, **keywords), y)  # a second call takes a shorter way
    assert len(calls) in (0, 2)
    assert_close(y, expected)
    assert y.is_contiguous() == expected.is_contiguous()
    return bool(calls)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("description", NORMS)
def test_conventions_are_told_apart(description, dtype):
    module = block(NORMS[description]).to(dtype)
    original = copy.deepcopy(module)
    assert patch(module).swapped[""].endswith(description)
    gate = {"other": draw(5, WIDTH, dtype=dtype, seed=1)} if "gate" in description else {}
    for size in 1, 1e-3:
        assert agree(module, original, draw(5, WIDTH, dtype=dtype) * size, **gate)


@pytest.mark.parametrize("compute", NEAR_MISSES.values(), ids=NEAR_MISSES)
def test_near_misses_are_left_alone(compute):
    module = block(compute, "LlamaRMSNorm")
    cls, random_state = type(module), torch.get_rng_state()
    report = patch(module)
    assert (report.swapped, list(report.skipped), type(module)) == ({}, [""], cls)
    assert torch.equal(torch.get_rng_state(), random_state)


@pytest.mark.parametrize("rounds_first", [False, True])
def test_rounding_follows_a_later_change_of_type(rounds_first):
    module = block(lambda x, w: (rms(x).to(x.dtype) if rounds_first else rms(x)) * w)
    original, x = copy.deepcopy(module).bfloat16(), draw(64, WIDTH).bfloat16()
    patch(module)
    assert agree(module.bfloat16(), original, x)
    assert (module(x) != original(x)).float().mean() < 0.002


def test_a_type_in_which_it_differs_is_left_to_the_module():
    module = block(lambda x, w: rms(x) * w)
    original = copy.deepcopy(module).double()
    patch(module)
    assert not agree(module.double(), original, draw(5, WIDTH).double())
    assert "float64" in patch(original).skipped[""]


def test_a_shape_in_which_it_differs_is_left_to_the_module():
    module = block(lambda x, w: (rms(x) * w).squeeze(1) + (x.ndim == 5))
    original = copy.deepcopy(module)
    patch(module)
    assert agree(module, original, draw(2, 7, WIDTH))
    assert agree(module, original, draw(7, 2, WIDTH).transpose(0, 1))
    assert not agree(module, original, draw(2, 1, WIDTH))
    assert not agree(module, original, draw(2, 2, 2, 2, WIDTH))


def test_a_gate_gets_its_gradient():
    module = block(NORMS["SiLU gate before"]).requires_grad_(False)
    original = copy.deepcopy(module)
    patch(module)
    x, gate = draw(5, WIDTH), draw(5, WIDTH, seed=1).requires_grad_()
    assert_close(*(torch.autograd.grad(m(x, gate).sum(), gate) for m in (module, original)))


@pytest.mark.parametrize(
    "module",
    [
        nn.LayerNorm(6),
        nn.LayerNorm((5, 6), bias=False),
        nn.LayerNorm(6, elementwise_affine=False),
        nn.RMSNorm(6),
        nn.RMSNorm((5, 6), 1e-3, elementwise_affine=False),
        nn.GroupNorm(1, 4),
        nn.GroupNorm(4, 4),
        nn.GroupNorm(2, 4, affine=False),
        nn.GroupNorm(1, 4, affine=False),
    ],
    ids=str,
)
def test_pytorch_s_own(module):
    original = copy.deepcopy(randomized(module))
    assert list(patch(module).swapped) == [""]
    x = draw(2, 4, 5, 6)
    for view in x, x[:1], x.contiguous(memory_format=torch.channels_last):
        assert agree(module, original, view)
    assert agree(module.bfloat16(), original.bfloat16(), x.bfloat16())
    with pytest.raises((RuntimeError, ValueError)):
        module(draw(7).bfloat16())


def test_an_instance_norm_is_a_group_norm_of_batches_only():
    module = randomized(nn.InstanceNorm2d(4, affine=True))
    original = copy.deepcopy(module)
    assert "group norm" in patch(module).swapped[""]
    assert agree(module, original, draw(2, 4, 5, 6))
    assert not agree(module, original, draw(4, 4, 6))


def test_a_wrong_width_is_still_an_error():
    module = nn.LayerNorm(4, elementwise_affine=False)
    assert patch(module).swapped
    with pytest.raises(RuntimeError, match="normalized_shape"):
        module(draw(2, 5))


def test_a_module_with_side_effects_is_left_alone_and_unchanged():
    class Recording(nn.LayerNorm):
        def forward(self, x):
            self.seen.append(x.shape)
            return super().forward(x)

    module = Recording(8)
    module.seen = []
    assert "state" in patch(module).skipped[""]
    assert module.seen == []


def test_behaviour_that_only_training_has():
    class Dropping(nn.RMSNorm):
        def forward(self, x):
            return functional.dropout(super().forward(x), 0.5, self.training)

    module, x = Dropping(WIDTH).eval(), draw(5, WIDTH)
    assert patch(module).swapped
    assert module(x).all()
    assert not module.train()(x).all()


def test_report_and_unpatch():
    model = nn.Sequential(nn.LayerNorm(8), nn.Linear(8, 8), nn.LayerNorm(8), nn.BatchNorm1d(8))
    fired, before = [], [(type(module), set(vars(module))) for module in model]
    model[0].register_forward_hook(lambda *_: fired.append(True))
    report = patch(model)
    assert not fired
    assert patch(model) == report
    assert str(report).splitlines() == [
        "normops swapped 2 norms and skipped 1",
        "  swapped    2  0, ...  LayerNorm: layer norm, eps 1e-05",
        "  skipped    1  3       BatchNorm1d: has more tensors than a weight and a bias",
    ]
    assert isinstance(model[0], nn.LayerNorm)
    unpatch(model)
    assert [(type(module), set(vars(module))) for module in model] == before
    with pytest.raises(TypeError, match="Module"):
        patch([model])
