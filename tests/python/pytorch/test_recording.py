"""The first call of each kind is recorded: what that notices, and what it costs."""

import copy
import gc
import random
import tracemalloc
import weakref
from contextlib import contextmanager
from unittest import mock

import pytest
import torch
from support import Llama, draw, library_calls, randomized
from torch import nn
from torch.nn import functional
from torch.testing import assert_close

import normops.torch
from normops.torch import _patch, _replacement, patch


@pytest.fixture(autouse=True)
def _nothing_recorded_yet(monkeypatch):
    monkeypatch.setattr(_patch, "_replacements", {})


@contextmanager
def recordings():
    with mock.patch.object(_replacement, "Recording", wraps=_replacement.Recording) as spy:
        yield spy


def pair(module):
    original = copy.deepcopy(randomized(module.requires_grad_(False)))
    assert patch(module).swapped
    return module, original


class LateTokensDoubled(Llama):
    def forward(self, x):
        y = super().forward(x)
        if x.shape[1] > 8:
            y[:, 8:] *= 2
        return y


class SlicedWithoutLooking(Llama):
    def forward(self, x):
        y = super().forward(x)
        y[:, 8:].mul_(2)
        return y


class EpsByLength(Llama):
    def forward(self, x):
        return functional.rms_norm(x, (16,), self.weight, float(x.size(1)))


class EpsByBatch(Llama):
    def forward(self, x):
        return functional.rms_norm(x, (16,), self.weight, 9.0 if len(x) > 2 else 1e-6)


class FixedRows(Llama):
    def forward(self, x):
        return functional.rms_norm(x.reshape(2, -1), (x.numel() // 2,)).view_as(x) * self.weight


class FixedCount(nn.Module):
    def forward(self, x):
        return x * torch.rsqrt(x.square().sum(1, keepdim=True) / 3 + 1e-6)


@pytest.mark.parametrize(
    "cls", [LateTokensDoubled, SlicedWithoutLooking, EpsByLength, EpsByBatch, FixedRows, FixedCount]
)
def test_rules_that_depend_on_the_shape(cls):
    module = cls() if cls is FixedCount else randomized(cls(16))
    original = copy.deepcopy(module)
    patch(module)
    for shape in [(2, 3, 16), (2, 8, 16), (2, 9, 16), (4, 3, 16), (1, 40, 16), (2, 3, 16)] * 2:
        assert_close(module(draw(*shape)), original(draw(*shape)))


@pytest.mark.parametrize("clamped", ["y", "z"])
def test_a_clamp_that_only_an_outlier_trips(clamped):
    class Clamped(nn.Module):
        def forward(self, x):
            z = functional.rms_norm(x, (64,), eps=1e-6)
            return (z * self.w).clamp(-100, 100) if clamped == "y" else z.clamp(-6, 6) * self.w

    module, x = Clamped(), torch.eye(64)
    module.w = nn.Parameter(torch.full((64,), 50.0))
    assert list(patch(module).skipped) == [""]
    assert module(x).max() == (100 if clamped == "y" else 300)


@pytest.mark.skipif(not hasattr(torch.Tensor, "rename"), reason="this PyTorch has no named tensors")
def test_named_axes():
    module, original = pair(Llama(8))
    x = draw(3, 8).rename("tokens", "channels")
    for _ in range(2):
        assert module(x).names == x.names
        assert_close(module(x).rename(None), original(x).rename(None))


def test_a_rule_on_one_rank_that_multiplies_two_numbers():
    class ByRank(Llama):
        def forward(self, x):
            return super().forward(x) * (torch.mul(2, 3) if x.ndim == 1 else 1)

    module, original = pair(ByRank(8))
    assert_close(module(draw(8)), original(draw(8)))


def test_a_rule_that_depends_on_which_tensor_it_is():
    class ByIdentity(Llama):
        def forward(self, x):
            return super().forward(x) * (2 if x is self.weight else 1)

    module, original = pair(ByIdentity(8))
    module(draw(8))
    assert_close(module(module.weight), original(original.weight))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_first_call_gives_the_bits_of_later_ones(dtype):
    module, _ = pair(Llama(2048).to(dtype))
    x = draw(3, 50, 2048, dtype=dtype)
    with library_calls() as calls:
        assert torch.equal(module(x), module(x))
    assert len(calls) == 2


def test_a_first_call_allocates_one_result_more_than_the_module():
    def allocated(module):
        with torch.profiler.profile(profile_memory=True) as profile:
            module(x)
        return sum(max(event.self_cpu_memory_usage, 0) for event in profile.events())

    x = draw(4, 256, 256).bfloat16()  # as many tokens as channels
    module, original = pair(Llama(256).bfloat16())
    assert x.nbytes < allocated(module) <= allocated(original) + x.nbytes
    assert allocated(module) == x.nbytes


def test_a_recording_keeps_no_tensor_and_no_module():
    module, x = Llama(8), draw(3, 8).requires_grad_()
    patch(module)
    references = [weakref.ref(each) for each in (module(x), x, module, module.weight)]
    del module, x
    assert not any(reference() for reference in references)


def test_a_thousand_lengths_are_recorded_once_and_take_no_more_memory():
    module, original = pair(Llama(8))
    x = draw(1, 2000, 8)
    with recordings() as spy:
        for length in range(2, 1000):
            module(x[:, :length].clone())
        tracemalloc.start()
        for length in range(1000, 2000):
            module(x[:, :length].clone())
        gc.collect()
        kept, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert spy.call_count <= 2  # clone gives the batch axis either of two strides
    assert kept < 100_000
    assert_close(module(x), original(x))


class Channels(nn.LayerNorm):
    def forward(self, x):
        return super().forward(x.movedim(1, -1)).movedim(-1, 1)


class Grouped(Llama):
    def forward(self, x):
        z = functional.normalize(x.float().unflatten(-1, (2, -1)), dim=-1).flatten(-2)
        return z.to(x.dtype) * self.weight


@pytest.mark.parametrize(
    "build",
    [Llama, Channels, Grouped, nn.LayerNorm, nn.RMSNorm, lambda n: nn.GroupNorm(2, n)],
)
def test_any_shape_and_layout_gives_the_module_s_values_and_strides(build):
    """Few extents, so that axes are often equal and plans are often shared."""
    module, original = pair(build(4))
    exact, generator, used = copy.deepcopy(original).double(), random.Random(0), 0
    for seed in range(250):
        shape = [generator.choice((1, 3, 4, 4, 4)) for _ in range(generator.randint(1, 5))]
        order = generator.sample(range(len(shape)), len(shape))
        steps = [generator.choice((1, 1, 1, 2)) for _ in shape]
        x = torch.empty_permuted([n * step for n, step in zip(shape, steps, strict=True)], order)
        x = x[tuple(slice(None, None, step) for step in steps)].copy_(draw(*shape, seed=seed))
        with generator.choice((torch.no_grad, torch.inference_mode))():
            try:
                expected = original(x)
            except (IndexError, RuntimeError, ValueError) as error:
                with pytest.raises(type(error)):
                    module(x)
                continue
            with library_calls() as calls:
                y = module(x)
        used += len(calls)
        assert_close(y, exact(x.double()).float(), rtol=1e-4, atol=1e-4)
        assert y.shape == expected.shape
        axes = [axis for axis, extent in enumerate(y.shape) if extent > 1]
        assert [y.stride(axis) for axis in axes] == [expected.stride(axis) for axis in axes]
    assert used > 80


def patched(build):
    module = build(8)
    patch(module)
    return module


@pytest.mark.parametrize("module", [patched(Llama), normops.torch.RMSNorm(8)])
def test_calls_show_in_the_profiler(module):
    x = draw(3, 8)
    with torch.no_grad():
        module(x)
    with torch.profiler.profile() as profile:
        with torch.no_grad():
            module(x)
        module(x).sum().backward()
    names = [event.name for event in profile.events() if "normops" in event.name]
    assert names == ["normops::rms_norm"] * 2 + ["normops::rms_norm_backward"]


@pytest.mark.parametrize("module", [patched(nn.RMSNorm), normops.torch.RMSNorm(64)])
def test_freed_storage_is_an_error(module):
    tensor = draw(8192)
    x = tensor[4096 : 4096 + module.normalized_shape[0]]
    module(x)
    tensor.untyped_storage().resize_(0)
    for mode in torch.no_grad, torch.enable_grad:
        with mode(), pytest.raises(ValueError, match="freed"):
            module(x)


def test_also_where_pytorch_would_compute_and_in_backward():
    tensor = draw(8192).requires_grad_() * 1
    x = tensor[4096:4160]
    y = normops.torch.rms_norm(x, (64,))
    tensor.untyped_storage().resize_(0)
    with torch.device("cpu"), pytest.raises(ValueError, match="freed"):
        normops.torch.rms_norm(x, (64,))
    with pytest.raises(ValueError, match="freed"):
        normops.torch.normalize(x, p=1, dim=0)
    with pytest.raises(ValueError, match="freed"):
        y.sum().backward()
