"""normops.torch's functions, beside torch.nn.functional's."""

import inspect

import pytest
import torch
from support import draw, library_calls
from torch.nn import functional
from torch.testing import assert_close

import normops.torch as ours

# x is [2, 6, 5, 6], and the parameters are [6].
CALLS = {
    "rms": lambda f, x, w, b: f.rms_norm(x, (6,), w),
    "rms, two axes": lambda f, x, w, b: f.rms_norm(x, [5, 6], w.expand(5, 6), 0.1),
    "layer": lambda f, x, w, b: f.layer_norm(x, (6,), w, b),
    "layer, only a bias": lambda f, x, w, b: f.layer_norm(x, (6,), None, b),
    "layer, plain": lambda f, x, w, b: f.layer_norm(x, x.shape[1:]),
    "group": lambda f, x, w, b: f.group_norm(x, 3, w, b),
    "l2": lambda f, x, w, b: f.normalize(x),
    "l2, some rows clamped": lambda f, x, w, b: f.normalize(x, dim=(0, -1), eps=3.5),
}
LAYOUTS = {
    "contiguous": lambda x: x,
    "channels last": lambda x: x.contiguous(memory_format=torch.channels_last),
    "transposed": lambda x: x.transpose(0, 2).contiguous().transpose(0, 2),
    "sliced": lambda x: torch.cat([x, x], -1)[..., :6],
}
every_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


def operands(dtype=torch.float32):
    shapes = (2, 6, 5, 6), (6,), (6,)
    return [draw(*shape, dtype=dtype, seed=i).requires_grad_() for i, shape in enumerate(shapes)]


@pytest.mark.parametrize("name", ["rms_norm", "layer_norm", "group_norm", "normalize"])
def test_signatures(name):
    def parameters(module):
        signature = inspect.signature(getattr(module, name))
        return [(p.name, p.kind, p.default) for p in signature.parameters.values()]

    assert parameters(ours) == parameters(functional)


@every_call
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_values_gradients_and_layout(call, layout, dtype):
    x, weight, bias = inputs = operands(dtype)
    exact_inputs = [tensor.detach().double().requires_grad_() for tensor in inputs]
    exact, dy = call(functional, *exact_inputs), draw(*x.shape, dtype=dtype, seed=9)
    exact.backward(dy.double())
    with library_calls() as calls:
        y = call(ours, layout(x), weight, bias)
        y.backward(dy)
        with torch.no_grad():
            for _ in range(2):  # the second call takes a shorter way
                assert_close(
                    call(ours, layout(x), weight, bias), y, rtol=0, atol=0, check_stride=True
                )
    assert calls == ["forward", "backward", "forward", "forward"]
    assert y.stride() == call(functional, layout(x), weight, bias).stride()

    tolerance = max(torch.finfo(dtype).eps, 1e-13 if dtype == torch.float64 else 1e-5)
    assert_close(y, exact.to(dtype), rtol=tolerance, atol=tolerance)
    for tensor, reference in zip(inputs, exact_inputs, strict=True):
        assert (tensor.grad is None) == (reference.grad is None)
        if tensor.grad is not None:
            assert (
                tensor.grad - reference.grad
            ).abs().max() <= tolerance * reference.grad.abs().max()


@every_call
def test_second_derivatives_forward_mode_and_batched_gradients(call):
    def function(*inputs):
        return call(ours, *inputs)

    inputs, checks = operands(torch.float64), {"fast_mode": True, "check_batched_grad": True}
    assert torch.autograd.gradcheck(function, inputs, check_forward_ad=True, **checks)
    assert torch.autograd.gradgradcheck(function, inputs, **checks)

    def gradients(f):
        loss = call(f, *inputs).sin().sum()
        return torch.autograd.grad(loss, inputs, create_graph=True, materialize_grads=True)

    assert_close(gradients(ours), gradients(functional))


@every_call
def test_fp32_parameters_under_autocast(call):
    x, weight, bias = operands()
    with torch.autocast("cpu"), library_calls() as calls:
        y = call(ours, x.bfloat16(), weight, bias)
        assert y.dtype == call(functional, x.bfloat16(), weight, bias).dtype
    assert calls == ["forward"]
    assert_close(y, call(functional, x.bfloat16().float(), weight, bias).bfloat16())


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_default_eps(dtype):
    x = draw(2, 8, dtype=dtype) * (1e-8 if dtype == torch.float64 else 3e-4)
    assert_close(ours.rms_norm(x, (8,)), functional.rms_norm(x, (8,)))


def test_large_calls_on_pytorch_s_threads():
    x, weight = draw(64, 4096), draw(4096)
    threads, results = torch.get_num_threads(), []
    for count in 1, 3:
        torch.set_num_threads(count)
        results.append(ours.layer_norm(x, (4096,), weight))
    torch.set_num_threads(threads)
    assert torch.equal(*results)
    assert_close(results[0], functional.layer_norm(x, (4096,), weight))


def test_a_saved_input_is_guarded_and_the_result_is_not():
    x = operands()[0] * 1
    ours.rms_norm(x, (6,)).relu_().sum().backward(retain_graph=True)
    y = ours.rms_norm(x, (6,))
    x += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


@pytest.mark.parametrize(
    "call",
    [
        lambda f, x: f.normalize(x, p=1),
        lambda f, x: f.normalize(x, out=torch.empty_like(x)),
        lambda f, x: f.normalize(x * 1j),
        lambda f, x: f.normalize(x, dim=None),
        lambda f, x: f.normalize(x.reshape((4,) + (1,) * 7 + (6,))),
        lambda f, x: f.rms_norm(torch.complex(x, x).conj().imag, (6,)),
        lambda f, x: f.rms_norm(x, (6,), draw(6).bfloat16()),
        lambda f, x: f.layer_norm(x[:0], (6,)),
        lambda f, x: f.layer_norm(x, (6,), eps=-1e-9),
        lambda f, x: f.layer_norm(torch.nested.nested_tensor([x, x]), (6,), x[0], x[1]).unbind(),
        lambda f, x: f.layer_norm(x.to("meta"), (6,)),
        lambda f, x: f.group_norm(x[:0], 2),
    ],
)
def test_unusual_calls_give_pytorch_s_result(call):
    for _ in range(2):
        assert_close(call(ours, draw(4, 6)), call(functional, draw(4, 6)))


@pytest.mark.parametrize(
    "call",
    [
        lambda f, x: f.layer_norm(x, (5,)),
        lambda f, x: f.layer_norm(x, ()),
        lambda f, x: f.layer_norm(x, (6,), draw(1)),
        lambda f, x: f.layer_norm(x, (6,), draw(6).double()),
        lambda f, x: f.layer_norm(x.long(), (6,)),
        lambda f, x: f.rms_norm(x, (1, 4, 6)),
        lambda f, x: f.group_norm(x, 4),
        lambda f, x: f.group_norm(x, 2, draw(3)),
        lambda f, x: f.normalize(x, dim=2),
    ],
)
def test_mistakes_raise_pytorch_s_error(call):
    with pytest.raises((RuntimeError, ValueError, IndexError)) as theirs:
        call(functional, draw(4, 6))
    with pytest.raises(theirs.type):
        call(ours, draw(4, 6))
