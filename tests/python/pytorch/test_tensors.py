"""The array functions, on tensors."""

import sys
from pathlib import Path

import pytest
import torch
from support import draw, needs_torchscript
from torch.autograd import forward_ad
from torch.nn import functional
from torch.testing import assert_close

import normops
import normops.torch

sys.path.append(str(Path(__file__).parents[1]))
from signals import additions_when_interrupted


class WithoutExchange(torch.Tensor):
    """As every tensor was before PyTorch 2.10."""

    __dlpack_c_exchange_api__ = None


def expected(x, weight=None):
    weight = weight if weight is None else weight.double()
    return functional.rms_norm(x.double(), x.shape[-1:], weight, 1e-6).to(x.dtype)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
@pytest.mark.parametrize("shape", [(9, 5), (9, 1, 2, 1, 1, 1, 1, 2, 5)])
def test_views(dtype, shape):
    x, weight = draw(*shape, dtype=dtype).transpose(0, -1)[1:], draw(9)
    result = expected(x, weight)
    assert_close(normops.rms_norm(x, weight), result)
    assert_close(normops.rms_norm(x, weight.numpy()), result)
    assert normops.rms_norm(x, weight, out=x) is x
    assert_close(x, result)


def test_other_tensors():
    x = draw(3, 8)
    assert_close(normops.rms_norm(torch.arange(5)), expected(torch.arange(5.0).double()))
    assert_close(normops.rms_norm(torch.complex(x, x).conj().imag), expected(-x))
    assert_close(torch.Tensor(normops.rms_norm(x.as_subclass(WithoutExchange))), expected(x))
    zeros = torch._efficientzerotensor(8)
    assert_close(normops.rms_norm(x, bias=zeros), expected(x))
    assert_close(normops.group_norm(x, 2), functional.group_norm(x, 2))


def test_quantized():
    x = draw(3, 32)
    q, scale, _ = normops.rms_norm(x, quantize="fp8_e4m3")
    assert q.dtype == torch.float8_e4m3fn
    assert_close(q.float() * scale, expected(x), rtol=2**-4, atol=1e-4)
    q, _, _ = normops.rms_norm(x, quantize="int8", scale=torch.tensor(0.125), zero=torch.tensor(1))
    assert_close(q, (normops.rms_norm(x) * 8).round().to(torch.int8) + 1)


@pytest.mark.parametrize("name", ["int8", "fp8_e4m3", "q8_0", "q8_k"])
def test_dequantize(name):
    x = draw(3, 256, dtype=torch.bfloat16)
    restored = normops.rms_norm(x, quantize=name).dequantize()
    assert_close(restored, expected(x.float()), rtol=2**-4 * (name == "fp8_e4m3"), atol=0.02)


@pytest.mark.parametrize("options", [{"asymmetric": True}, {"scale": 0.04, "zero": -60}])
def test_every_part_of_a_quantized_tensor_is_a_tensor(options):
    x = draw(3, 8).abs()
    values, scale, zero = normops.rms_norm(x, quantize="int8", **options)
    assert zero.dtype == torch.int32
    assert_close((values - zero) * scale, expected(x), rtol=0, atol=0.021)


def test_a_size_is_no_weight():
    x = draw(3, 8)
    with pytest.raises(TypeError, match="normalized_shape"):
        normops.layer_norm(x, x.shape[-1:])


CALLS = {
    "x": lambda v: normops.rms_norm(v),
    "weight": lambda v: normops.rms_norm(draw(64).numpy(), v),
    "out": lambda v: normops.rms_norm(draw(64), out=v),
    "gate": lambda v: normops.rms_norm(draw(64), gate=v),
    "residual": lambda v: normops.fused_add_rms_norm(draw(64), v),
    "subclass": lambda v: normops.rms_norm(v.as_subclass(WithoutExchange)),
    "torch x": lambda v: normops.torch.rms_norm(v, (64,)),
    "torch weight": lambda v: normops.torch.layer_norm(draw(64, dtype=v.dtype), (64,), v),
    "torch training": lambda v: normops.torch.rms_norm(v, (64,), draw(64).requires_grad_()),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64])
@pytest.mark.parametrize(("start", "step"), [(0, 1), (4096, 1), (4096, 3)])
def test_freed_storage(call, dtype, start, step):
    whole = draw(8192, dtype=dtype)
    view = whole[start::step][:64]
    needed = (start + 63 * step + 1) * whole.itemsize
    whole.untyped_storage().resize_(needed)
    call(view)
    for size in needed - 1, 0:
        whole.untyped_storage().resize_(size)
        with pytest.raises(ValueError, match="storage has been freed or shrunk"):
            call(view)


@pytest.mark.skipif(sys.platform == "win32", reason="needs timers")
def test_a_handler_s_error_never_repeats_the_add():
    assert additions_when_interrupted(torch.from_numpy) == 1


@pytest.mark.parametrize("name", ["x", "weight", "bias", "out", "gate"])
def test_a_gradient_is_never_dropped(name):
    operands = {key: draw(8) for key in ("x", "weight", "bias", "out", name)}
    operands[name].requires_grad_()
    with pytest.raises(ValueError, match=f"{name} requires a gradient"):
        normops.rms_norm(**operands)
    assert_close(operands["out"].detach(), draw(8))
    with torch.no_grad():
        y = (expected(draw(8), draw(8)) + draw(8)) * operands.get("gate", 1)
        assert_close(normops.rms_norm(**operands), y)


def test_nor_a_tangent_or_a_transform():
    x = draw(3, 8)
    with forward_ad.dual_level(), pytest.raises(ValueError, match="gradient"):
        normops.rms_norm(forward_ad.make_dual(x, x))
    with pytest.raises(ValueError, match="not an array"):
        normops.rms_norm([torch.nn.Parameter(x)])
    with pytest.raises(TypeError, match="transformed"):
        torch.vmap(normops.rms_norm)(x)


@needs_torchscript
def test_nor_a_trace():
    with pytest.raises(TypeError, match="traced"):
        torch.jit.trace(lambda x: normops.rms_norm(x), draw(3, 8))


def test_under_compile():
    compiled = torch.compile(lambda x: normops.rms_norm(x + 1) * 2, backend="eager")
    for seed in range(2):
        assert_close(compiled(draw(3, 8, seed=seed)), expected(draw(3, 8, seed=seed) + 1) * 2)


@pytest.mark.parametrize("statistics", [[], ["rstd"]])
def test_a_write_bumps_the_version(statistics):
    x, residual, weight = draw(3, 8), draw(3, 8), draw(8)
    options = {name: draw(3) for name in statistics}
    loss = (residual * torch.nn.Parameter(draw(8))).sum()
    normops.fused_add_rms_norm(x[:], residual, weight, **options)
    assert all(tensor._version for tensor in (x, residual, *options.values()))
    assert weight._version == 0
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_refused_call_does_not():
    x = draw(3, 8)
    with pytest.raises(ValueError, match="weight"):
        normops.rms_norm(x, draw(7), out=x)
    assert x._version == 0


@pytest.mark.parametrize(
    ("cause", "x"),
    [
        (r"meta.*x\.cpu", draw(4).to("meta")),
        (r"sparse.*x\.to_dense", draw(4).to_sparse()),
        (r"complex.*x\.real", draw(4) * 1j),
        (r"float8.*x\.float", draw(4).to(torch.float8_e4m3fn)),
    ],
)
def test_tensors_that_are_refused(cause, x):
    with pytest.raises(TypeError, match=cause):
        normops.l2_norm(x)
