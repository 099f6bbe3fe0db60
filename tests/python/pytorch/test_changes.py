"""Whatever a forward reads or writes, a patched module does as an unpatched one does."""

import abc
import copy
import functools
import types
from unittest import mock

import pytest
import torch
from support import Llama, draw, library_calls
from torch import nn
from torch.testing import assert_close

from normops.torch import patch, unpatch

X = torch.tensor([[1.0, 7.0]])
LOG = []
EPS = 1e-6


def rms(x, eps=1e-6):
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + eps)


def norm(forward, base=nn.Module, **namespace):
    """A class of its own for each test to change."""
    return type("Norm", (base,), {"forward": forward, **namespace})


def from_config(_):
    module = norm(lambda self, x: rms(x, self.config.eps))()
    module.config = types.SimpleNamespace(eps=1e-6)
    return module, lambda: setattr(module.config, "eps", 75)


def from_dict(_):
    module = norm(lambda self, x: rms(x, self.config["eps"]))()
    module.config = {"eps": 1e-6}
    return module, lambda: module.config.update(eps=75)


def from_property(_):
    values = [1e-6]
    module = norm(lambda self, x: rms(x, self.eps), eps=property(lambda _: values[-1]))()
    return module, lambda: values.append(75)


def from_property_over_an_attribute(_):
    values = [1e-6]
    module = norm(lambda self, x: rms(x, self.eps), eps=property(lambda _: values[-1]))()
    vars(module)["eps"] = 1e-6
    return module, lambda: values.append(75)


def from_function_attribute(_):
    def helper(x):
        return rms(x, helper.eps)

    helper.eps = 1e-6
    return norm(lambda self, x: helper(x))(), lambda: setattr(helper, "eps", 75)


def from_environment(monkeypatch):
    def forward(self, x):
        import os

        return rms(x, float(os.environ.get("NORM_EPS", "1e-6")))

    return norm(forward)(), lambda: monkeypatch.setenv("NORM_EPS", "75")


def from_getattr(_):
    module = norm(lambda self, x: rms(x, getattr(self, "eps", 1e-6)))()
    return module, lambda: setattr(module, "eps", 75)


def from_either_object(_):
    other = types.SimpleNamespace(eps=1e-6)
    module = norm(lambda self, x: rms(x, (other if x.ndim else self).eps), eps=1e-6)()
    return module, lambda: setattr(other, "eps", 75)


def from_instance(_):
    module = norm(lambda self, x: rms(x, self.eps), eps=1e-6)()
    return module, lambda: vars(module).update(eps=75)


def from_class(_):
    cls = norm(lambda self, x: rms(x, self.eps), eps=1e-6)
    return cls(), lambda: setattr(cls, "eps", 75)


def from_type_of_module(_):
    module = norm(lambda self, x: rms(x, self.eps), eps=1e-6)()
    return module, lambda: setattr(type(module), "eps", 75)


def from_global(monkeypatch):
    return norm(lambda self, x: rms(x, EPS))(), lambda: monkeypatch.setitem(globals(), "EPS", 75)


def from_python_module(_):
    settings = types.ModuleType("settings")
    settings.eps = 1e-6
    return norm(lambda self, x: rms(x, settings.eps))(), lambda: setattr(settings, "eps", 75)


def from_closure(_):
    eps = 1e-6

    def change():
        nonlocal eps
        eps = 75

    return norm(lambda self, x: rms(x, eps))(), change


def from_default(monkeypatch):
    module = norm(lambda self, x: rms(x))()
    return module, lambda: monkeypatch.setattr(rms, "__defaults__", (75,))


def from_helper_given_the_module(_):
    def helper(owner, x):
        return rms(x, owner.eps)

    module = norm(lambda self, x: helper(self, x))()
    module.eps = 1e-6
    return module, lambda: setattr(module, "eps", 75)


def from_decorated_forward(_):
    def forward(self, x):
        return rms(x, self.eps)

    module = norm(functools.wraps(forward)(lambda *args: forward(*args)))()
    module.eps = 1e-6
    return module, lambda: setattr(module, "eps", 75)


def from_comprehension(_):
    module = norm(lambda self, x: rms(x, max(self.eps for _ in range(2))))()
    module.eps = 1e-6
    return module, lambda: setattr(module, "eps", 75)


def from_replaced_method(_):
    cls = norm(lambda self, x: self._norm(x), _norm=lambda self, x: rms(x))
    return cls(), lambda: setattr(cls, "_norm", lambda self, x: rms(x, 75))


def from_method_on_instance(_):
    module = norm(lambda self, x: self._norm(x), _norm=lambda self, x: rms(x))()
    return module, lambda: setattr(module, "_norm", lambda x: rms(x, 75))


def from_replaced_base(_):
    base = norm(lambda self, x: rms(x))

    class Derived(base):
        def forward(self, x):
            return super().forward(x)

    return Derived(), lambda: setattr(base, "forward", lambda self, x: rms(x, 75))


def from_replaced_forward(_):
    cls = norm(lambda self, x: rms(x))
    return cls(), lambda: setattr(cls, "forward", lambda self, x: rms(x, 75))


def from_reloaded_code(_):
    cls = norm(lambda self, x: rms(x))
    return cls(), lambda: setattr(cls.forward, "__code__", (lambda self, x: rms(x, 75)).__code__)


def from_slot_filled_later(_):
    module = norm(lambda self, x: rms(x, 1e-6 if self.eps is None else self.eps))()
    module.register_buffer("eps", None)
    return module, lambda: setattr(module, "eps", torch.tensor(75.0))


LEFT_ALONE = [
    *(from_config, from_dict, from_property, from_function_attribute, from_environment),
    *(from_getattr, from_either_object, from_property_over_an_attribute),
]
WATCHED = [
    *(from_instance, from_class, from_type_of_module, from_global, from_python_module),
    *(from_closure, from_default, from_helper_given_the_module, from_decorated_forward),
    *(from_comprehension, from_replaced_method, from_method_on_instance, from_replaced_base),
    *(from_replaced_forward, from_reloaded_code, from_slot_filled_later),
]


@pytest.mark.parametrize("build", LEFT_ALONE + WATCHED)
def test_a_later_change_of_eps_is_obeyed(build, monkeypatch):
    module, change = build(monkeypatch)
    patch(module)
    with library_calls() as calls:
        for _ in range(2):
            assert_close(module(X), torch.tensor([[0.2, 1.4]]))
    assert len(calls) == 2 * (build in WATCHED)
    change()
    for _ in range(2):
        assert_close(module(X), torch.tensor([[0.1, 0.7]]))


def test_a_forward_that_is_wrapped_later(monkeypatch):
    module, own = Llama(2), Llama.forward
    patch(module)
    y = module(X)
    with monkeypatch.context() as context:
        context.setattr(Llama, "forward", lambda self, x: 2 * own(self, x))
        assert_close(module(X), 2 * y)
    with library_calls() as calls:
        assert_close(module(X), y)
    assert calls


@pytest.mark.parametrize("bases", [(), (abc.ABC,)])
def test_a_change_through_the_module_s_type_reaches_its_class(bases):
    cls = type("Norm", (norm(lambda self, x: rms(x, self.eps)), *bases), {"eps": 1e-6})
    module, other = cls(), cls()
    assert patch(module).swapped
    assert isinstance(other, type(module))
    with pytest.MonkeyPatch.context() as context:
        context.setattr(type(module), "eps", 75)
        assert_close((module(X), other(X)), (X / 10, X / 10))
    assert_close((module(X), other(X)), (X / 5, X / 5))
    type(module).eps, type(module).label, type(module).__name__ = 75, "new", "Renamed"
    del type(module).label
    assert (type(module).__name__, cls.__name__) == ("Renamed", "Renamed")
    unpatch(module)
    assert_close((module(X), other(X)), (X / 10, X / 10))
    assert not hasattr(module, "label")


def test_a_forward_that_is_wrapped_through_the_module_s_type():
    cls = norm(lambda self, x: rms(x))
    module, other, own = cls(), cls(), cls.forward
    patch(module)
    with mock.patch.object(type(module), "forward", lambda self, x: x):
        assert module(X) is other(X) is X
    assert cls.forward is own
    with library_calls() as calls:
        assert_close(module(X), X / 5)
    assert calls

    def double(inner):
        return lambda self, x: 2 * inner(self, x)

    for _ in range(2):
        type(module).forward = double(type(module).forward)
    assert_close((other(X), module(X)), (0.8 * X, 0.8 * X))
    unpatch(module)
    assert_close((other(X), module(X)), (0.8 * X, 0.8 * X))


@pytest.mark.parametrize("swapped_goes_first", [True, False])
def test_a_forward_from_the_module_s_type_that_is_wrapped_by_name(swapped_goes_first):
    cls = norm(lambda self, x: rms(x))
    module, other, own = cls(), cls(), cls.forward
    patch(module)
    module(X)
    inner = type(module).forward
    cls.forward = lambda self, x: 2 * inner(self, x)
    for each in 2 * ([module, other] if swapped_goes_first else [other, module]):
        assert_close(each(X), 0.4 * X)
    cls.forward = own
    with library_calls() as calls:
        assert_close(module(X), X / 5)
    assert calls


@pytest.mark.parametrize(
    "forward",
    [staticmethod(lambda x: x), classmethod(lambda _, x: x), nn.Identity(), nn.Identity().forward],
)
def test_a_later_forward_that_takes_no_self(forward):
    cls = norm(lambda self, x: rms(x))
    module = cls()
    patch(module)
    module(X)
    cls.forward = forward
    assert module(X) is module(X) is X


def test_a_shape_that_is_changed_in_place():
    module, x = norm(lambda self, x: torch.rms_norm(x, self.shape))(), draw(2, 3, 5)
    module.shape = [5]
    assert patch(module).swapped
    module(x)
    module.shape.insert(0, 3)
    assert_close(module(x), torch.rms_norm(x, (3, 5)))


def test_modules_of_one_class_keep_their_own_settings():
    first = nn.RMSNorm(2, 1e-6)
    patch(first)
    first(X)
    second = copy.copy(first)
    second.eps = 75
    assert_close((first(X), second(X), first(X)), (X / 5, X / 10, X / 5))


def log(x):
    LOG.append(x.shape)
    return x


def counting(self, x):
    self.calls += 1
    return rms(x)


def counting_globally(self, x):
    global EPS
    EPS += 1
    return rms(x)


def storing(self, x):
    LOG[:] = [*LOG, 1]
    return rms(x)


@pytest.mark.parametrize(
    "forward",
    [
        lambda self, x: LOG.append(1) or rms(x),
        lambda self, x: rms(log(x)),
        lambda self, x: rms(x) if x.ndim == 3 else rms(log(x)),
        lambda self, x: print("called") or rms(x),
        counting,
        counting_globally,
        storing,
    ],
)
def test_side_effects_happen_on_each_call_and_at_no_other_time(forward, capsys, monkeypatch):
    monkeypatch.setitem(globals(), "LOG", [])
    monkeypatch.setitem(globals(), "EPS", 0)
    module = norm(forward, calls=0)()
    assert list(patch(module).skipped) == [""]
    for _ in range(3):
        module(X)
    assert len(LOG) + EPS + module.calls + capsys.readouterr().out.count("called") == 3


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_write_to_the_input_that_only_one_rank_makes(mode):
    def forward(self, x):
        view = x[None] if x.ndim == 2 else x[None].clone()
        return view.mul_(torch.rsqrt(view.square().mean(-1, True) + 1e-6)).squeeze(0)

    module = norm(forward)()
    assert patch(module).swapped
    with mode():
        for _ in range(2):
            x = X.clone()
            module(x)
            assert_close(x, X / 5)


@pytest.mark.parametrize("hook", ["__init_subclass__", "__del__"])
def test_a_class_s_own_hooks_do_not_run(hook):
    calls = []
    module = norm(lambda self, x: rms(x), **{hook: lambda _: calls.append(hook)})()
    assert (list(patch(module).skipped), calls) == ([""], [])
