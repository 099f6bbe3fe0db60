"""Other tools that change a model still work, before and after patch and unpatch."""

import copy
import pickle

import accelerate
import pytest
import torch
from accelerate.hooks import ModelHook, add_hook_to_module, remove_hook_from_module
from support import Llama, draw, library_calls, randomized
from torch import distributed, nn
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.ao import quantization
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.nn.utils import parametrize
from torch.testing import assert_close

from normops.torch import patch, unpatch

X = draw(3, 8)


def build():
    torch.manual_seed(0)
    return randomized(nn.Sequential(nn.Linear(8, 8), nn.LayerNorm(8), Llama(8)))


def check(model, norms):
    with torch.no_grad(), library_calls() as calls:
        assert_close(model(X), build()(X))
    assert len(calls) == norms


def test_lookups_by_type():
    model = build()
    patch(model)
    assert {nn.LayerNorm: "found"}[type(model[1])] == "found"
    assert pickle.loads(pickle.dumps(type(model[1]))) is nn.LayerNorm
    assert type(model[1]) in (nn.RMSNorm, nn.LayerNorm)
    assert type(model[1]) != type(model[2])  # noqa: E721


def test_quantization():
    def quantized(model):
        model = quantization.QuantWrapper(model).eval()
        model.qconfig = quantization.default_qconfig
        model = quantization.prepare(model)
        model(X)
        return quantization.convert(model)(X)

    ours = build()[:2]
    patch(ours)
    assert_close(quantized(ours), quantized(build()[:2]))


def test_a_shallow_copy_is_a_module_of_its_own():
    model = build()
    patch(model)
    check(model, 2)
    duplicate = nn.Sequential(*map(copy.copy, model))
    check(duplicate, 2)
    unpatch(duplicate)
    check(duplicate, 0)
    check(model, 2)


def test_compiling_block_by_block():
    torch.compiler.reset()
    graphs, blocks = [], nn.Sequential(*(build() for _ in range(12)))
    expected = blocks(X)
    patch(blocks)

    def backend(graph, _):
        graphs.append(graph)
        return graph

    for block in blocks:
        for module in block[1:]:
            module.compile(backend=backend, fullgraph=True)
    assert_close(blocks(X), expected)
    assert len(graphs) == 2


def test_unpatching_around_a_compiled_wrapper():
    norm = Llama(8)
    wrapper = torch.compile(norm, backend="eager")
    assert patch(wrapper).swapped
    unpatch(wrapper)
    assert type(norm) is Llama


def test_offloading_then_unpatching():
    model = build()
    patch(model)
    accelerate.cpu_offload(model, torch.device("cpu"))
    check(model, 2)
    unpatch(model)
    check(model, 0)
    remove_hook_from_module(model, recurse=True)
    assert b"normops" not in pickle.dumps(model)
    assert len(patch(model).swapped) == 2
    check(model, 2)


@pytest.mark.parametrize("patched_first", [False, True])
def test_a_hook_that_was_added_and_removed(patched_first):
    model = build()
    if patched_first:
        patch(model)
    remove_hook_from_module(add_hook_to_module(model[1], ModelHook()))
    assert len(patch(model).swapped) == 2
    check(model, 2)


@pytest.fixture
def mesh():
    distributed.init_process_group("fake", store=distributed.HashStore(), rank=0, world_size=1)
    yield init_device_mesh("cpu", (1,))
    distributed.destroy_process_group()


def test_fsdp(mesh):
    first, second, never_patched = build(), build(), build()
    for model in first, second:
        patch(model)
    for model in first, second, never_patched:
        fully_shard(model[2], mesh=mesh)
    check(never_patched, 0)
    unpatch(first)
    for model, norms in (first, 0), (second, 2), (never_patched, 0):
        check(model, norms)
        model[2].unshard()
        model[2].reshard()
        model(X).square().sum().backward()
    assert_close(second[2].weight.grad.to_local(), first[2].weight.grad.to_local())


def test_unpatching_under_a_parametrization():
    model = build()
    patch(model)
    parametrize.register_parametrization(model[1], "weight", nn.Identity())
    unpatch(model)
    check(model, 0)
    parametrize.remove_parametrizations(model[1], "weight")
    assert type(model[1]) is nn.LayerNorm


@pytest.mark.parametrize(
    "mode", [FakeTensorMode, torch.inference_mode, lambda: torch.device("meta")]
)
def test_patching_under_a_mode(mode):
    norm = type("Fresh", (Llama,), {})(8)
    with mode():
        assert patch(norm).swapped
    with library_calls() as calls:
        norm(X)
    assert calls


def test_a_parent_s_fast_path_is_reported():
    layer = nn.TransformerEncoderLayer(8, 2, 8, batch_first=True)
    report = patch(nn.TransformerEncoder(layer, 2, norm=nn.LayerNorm(8)).eval())
    bypassed = {name: "fast path" in text for name, text in report.swapped.items()}
    assert bypassed == {f"layers.{i}.norm{j}": True for i in (0, 1) for j in (1, 2)} | {
        "norm": False
    }
