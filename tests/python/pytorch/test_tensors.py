"""The array functions, on tensors."""

import pytest
import torch
from support import draw
from torch.autograd import forward_ad
from torch.nn import functional
from torch.testing import assert_close

import normops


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
    assert_close(normops.group_norm(x, 2), functional.group_norm(x, 2))


def test_quantized():
    x = draw(3, 32)
    q, scale, _ = normops.rms_norm(x, quantize="fp8_e4m3")
    assert q.dtype == torch.float8_e4m3fn
    assert_close(q.float() * scale, expected(x), rtol=2**-4, atol=1e-4)
    q, _, _ = normops.rms_norm(x, quantize="int8", scale=torch.tensor(0.125), zero=torch.tensor(1))
    assert_close(q, (normops.rms_norm(x) * 8).round().to(torch.int8) + 1)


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


def test_nor_a_tangent_or_a_trace():
    x = draw(3, 8)
    with forward_ad.dual_level(), pytest.raises(ValueError, match="gradient"):
        normops.rms_norm(forward_ad.make_dual(x, x))
    with pytest.raises(ValueError, match="not an array"):
        normops.rms_norm([torch.nn.Parameter(x)])
    with pytest.raises(TypeError, match="traced"):
        torch.jit.trace(lambda x: normops.rms_norm(x), x)
    with pytest.raises(TypeError, match="transformed"):
        torch.vmap(normops.rms_norm)(x)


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
    [("meta", draw(4).to("meta")), ("sparse", draw(4).to_sparse()), ("complex", draw(4) * 1j)],
)
def test_tensors_that_are_refused(cause, x):
    with pytest.raises(TypeError, match=cause):
        normops.l2_norm(x)
