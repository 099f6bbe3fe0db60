"""patch and unpatch. A module is swapped in place, by giving it a subclass of its own class."""

import abc
import copyreg
import functools
from dataclasses import dataclass, field
from types import FunctionType, MethodType
from typing import Any, Generic
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from torch.compiler import is_dynamo_compiling

from .._native import signature
from . import _modules
from ._dependencies import Dependencies
from ._eager import remember
from ._replacement import Replacement
from ._subclass import subclass_that_equals, without_patch
from ._terms import UnrecognizedError, require

_MAX_PARAMETER_ELEMENTS = 1 << 16  # a larger parameter is taken for a matrix, and not recorded
_NORM_OPERATORS = frozenset({"rsqrt", "layer_norm", "rms_norm", "group_norm", "normalize"})


@dataclass
class Report:
    """What patch did. It prints as a table."""

    swapped: dict[str, str] = field(default_factory=dict)
    """From each swapped module's name to its class and what it computes."""
    skipped: dict[str, str] = field(default_factory=dict)
    """From the name of each other module that looks like a norm to its class and why it stays."""

    def __repr__(self) -> str:
        lines = [f"normops swapped {len(self.swapped)} norms and skipped {len(self.skipped)}"]
        rows = []
        for outcome, entries in (("swapped", self.swapped), ("skipped", self.skipped)):
            names: dict[str, list[str]] = {}
            for name, text in entries.items():
                names.setdefault(text, []).append(name or "(the model)")
            for text, (first, *others) in names.items():
                rows.append((outcome, 1 + len(others), first + ", ..." * bool(others), text))
        width = max((len(row[2]) for row in rows), default=0)
        lines += [f"  {done} {count:4}  {name:{width}}  {text}" for done, count, name, text in rows]
        return "\n".join(lines)


def patch(model: nn.Module) -> Report:
    """Makes every norm of the model that normops can compute run on normops.

    Whatever ran before still runs, with the same result up to rounding. A module is swapped only
    if a recording of its forward is exactly one of the library's formulas. It stays the same
    object, with its parameters and hooks.
    """
    report, modules = Report(), _named_modules(model)
    bypassed = {
        id(getattr(parent, name, None))
        for _, parent in modules
        if isinstance(parent, nn.TransformerEncoderLayer)
        for name in ("norm1", "norm2")
    }
    for name, module in modules:
        cls: Any = getattr(type(module), "_normops_class", type(module))
        looks_like_norm = _is_named_norm(module)
        try:
            _check_can_swap(module, cls)
            dependencies = Dependencies(module, cls)
            looks_like_norm |= not _NORM_OPERATORS.isdisjoint(dependencies.names)
            description = _replacement_for(module, cls, dependencies).describe(module)
        except UnrecognizedError as error:
            # A block that is named for the norms inside it is not worth a line.
            if looks_like_norm and not any(map(_is_named_norm, list(module.modules())[1:])):
                report.skipped[name] = f"{cls.__name__}: {error}"
            continue
        if id(module) in bypassed:
            description += ", unless its parent's fast path bypasses it"
        report.swapped[name] = f"{cls.__name__}: {description}"
        if not hasattr(type(module), "_normops_class"):
            module.__class__ = _patched_class(cls)
        vars(module).pop("forward", None)  # the class's own, which would hide ours
        vars(module)["_normops"] = None
    return report


def unpatch(model: nn.Module) -> None:
    """Gives every norm that patch swapped its own class and forward back."""
    for _, module in _named_modules(model):
        attributes = vars(module)
        attributes.pop("_normops", None)
        if not hasattr(type(module), "_normops_class"):
            continue
        cls = module._normops_class
        module.__class__ = without_patch(type(module))
        for name, value in list(attributes.items()):  # accelerate's hooks keep a bound forward
            if isinstance(value, MethodType) and value.__self__ is module:
                attributes[name] = MethodType(_unswapped(value.__func__, cls), module)


def _named_modules(model: nn.Module) -> list[tuple[str, nn.Module]]:
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, not a {type(model).__name__}")
    return list(model.named_modules())


def _is_named_norm(module: nn.Module) -> bool:
    return any("norm" in cls.__name__.lower() for cls in type(module).__mro__)


def _check_can_swap(module: nn.Module, cls: Any) -> None:
    # Removing one of accelerate's hooks leaves the class's own forward on the instance.
    usual = (MethodType(each.forward, module) for each in (cls, type(module)))
    hooks_subclasses = any(
        "__init_subclass__" in vars(base) for base in cls.__mro__ if base not in (object, Generic)
    )
    if isinstance(module, (_modules.RMSNorm, _modules.LayerNorm, _modules.GroupNorm)):
        reason = "runs on normops already"
    elif isinstance(module, torch.jit.ScriptModule):
        reason = "is TorchScript"
    elif any(child is not None for child in module._modules.values()):
        reason = "has submodules"
    elif "forward" in vars(module) and vars(module)["forward"] not in usual:
        reason = "something else has replaced its forward"
    elif not _is_named_norm(module) and cls.__module__.startswith("torch."):
        reason = "is another of PyTorch's layers"
    elif hooks_subclasses or type(cls) not in (type, abc.ABCMeta):
        reason = "has a class that would notice a subclass"
    elif hasattr(cls, "__del__") or cls.__new__ is not object.__new__:
        reason = "has a class that would notice a stand-in"
    else:
        return
    raise UnrecognizedError(reason)


_replacements: dict[object, Replacement] = {}


def _replacement_for(module: nn.Module, cls: Any, dependencies: Dependencies) -> Replacement:
    """Modules that compute alike share one, and so are recorded only once."""
    tensors = [vars(module)[table][name] for name, table in dependencies.tensors.items()]
    require(len(tensors) <= 2, "has more tensors than a weight and a bias")
    require(not dependencies.refusal, dependencies.refusal)
    require(all(map(_is_plain_float, tensors)), "has parameters that are not plain floats")
    is_small = all(tensor.numel() <= _MAX_PARAMETER_ELEMENTS for tensor in tensors)
    require(is_small or _is_named_norm(module), "has too large a parameter")
    key = cls, dependencies.fingerprint(), *(tensor.shape for tensor in tensors)
    replacement = _replacements.get(key)
    return replacement or remember(_replacements, key, Replacement(module, cls, dependencies))


def _is_plain_float(tensor: Tensor) -> bool:
    is_plain = type(tensor) in (Tensor, nn.Parameter)
    return is_plain and tensor.is_floating_point() and tensor.itemsize > 1


@dataclass(slots=True)
class _Binding:
    """A swapped module's _normops, which is None until its next call. Other modules have none."""

    dependencies: Dependencies
    replacement: Replacement | None

    def __reduce_ex__(self, protocol: object) -> tuple[type[None], tuple[()]]:
        return type(None), ()


def _bind(module: nn.Module, cls: type[nn.Module], args: tuple[Any, ...]) -> _Binding | None:
    """Looks at a module that is new or has changed, unless something is recording operators."""
    if "_normops" not in vars(module) or signature(*args[:1]) is None:
        return None
    dependencies = Dependencies(module, cls)
    try:
        binding = _Binding(dependencies, _replacement_for(module, cls, dependencies))
    except UnrecognizedError:
        binding = _Binding(dependencies, None)
    vars(module)["_normops"] = binding
    return binding


_earlier_forwards: WeakKeyDictionary[object, list[Any]] = WeakKeyDictionary()
"""For each swapped forward: empty, or what it stood for when the class got another."""


def _swapped_forward(cls: Any) -> Any:
    earlier: list[Any] = []
    own = cls.forward

    def forward(self: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        if earlier:  # the new forward may have kept this one to call
            return earlier[0](self, *args, **kwargs)
        if not is_dynamo_compiling():
            binding = self.__dict__.get("_normops")
            if binding is None or not binding.dependencies.are_unchanged(self):
                if cls.forward != own:  # assigned by the class's name, which nothing could notice
                    earlier.append(own)
                    successor = _swapped_forward(cls)
                    type.__setattr__(_patched_class(cls), "forward", successor)
                    is_swapped = hasattr(type(self), "_normops_class")
                    return (successor if is_swapped else own)(self, *args, **kwargs)
                binding = _bind(self, cls, args)
            if binding is None or binding.replacement is None:
                return _own_forward(self, cls)(*args, **kwargs)
            y = binding.replacement.forward(self, args, kwargs)
            if y is not None:
                return y
        return cls.forward(self, *args, **kwargs)

    # Dynamo limits the recompilations of each code object, so classes must not share one.
    forward.__code__ = forward.__code__.replace()
    _earlier_forwards[forward] = earlier
    return functools.update_wrapper(forward, cls.forward)


def _own_forward(module: nn.Module, cls: type) -> Any:
    """module.forward as cls defines it, perhaps by a mock or the like, which is given no self."""
    forward = next(vars(base)["forward"] for base in cls.__mro__ if "forward" in vars(base))
    return forward.__get__(module, cls) if hasattr(type(forward), "__get__") else forward


def _unswapped(function: Any, cls: Any) -> Any:
    """What a swapped forward of cls stands for. Anything else stands for itself."""
    earlier = _earlier_forwards.get(function) if isinstance(function, FunctionType) else None
    return function if earlier is None else earlier[0] if earlier else cls.forward


@functools.cache
def _patched_class(cls: Any) -> Any:
    """A subclass that does as cls does on any instance without _normops."""

    def set_forward(function: Any) -> Any:
        """Assigns to cls.forward, and returns the subclass's next forward."""
        _earlier_forwards[patched.forward].append(cls.forward)
        cls.forward = _unswapped(function, cls)
        return _swapped_forward(cls)

    def reduce(self: nn.Module, protocol: int) -> Any:
        """Pickle finds a class by its name, which is that of the module's own class."""
        make, arguments, *rest = cls.__reduce_ex__(self, max(protocol, 2))
        if make is copyreg.__newobj__ and type(self) is patched:  # type: ignore[attr-defined]
            return _new_patched, (cls,), *rest
        return make, arguments, *rest

    def prepare_scriptable(self: nn.Module) -> Any:
        """TorchScript compiles the source of forward, so it needs the module's own."""
        unpatch(self)
        return getattr(cls, "__prepare_scriptable__", lambda module: module)(self)

    namespace = {
        "forward": _swapped_forward(cls),
        "__reduce_ex__": reduce,
        "__prepare_scriptable__": prepare_scriptable,
        "_normops_class": cls,
        "_normops_set_forward": set_forward,
        # Libraries go by these, to initialize weights or to keep a module whole when tracing.
        **{name: getattr(cls, name) for name in ("__module__", "__qualname__", "__doc__")},
    }
    patched = subclass_that_equals(cls, namespace)
    return patched


def _new_patched(cls: Any) -> Any:
    return object.__new__(_patched_class(cls))
