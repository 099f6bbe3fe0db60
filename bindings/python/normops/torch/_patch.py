"""patch and unpatch. A module is swapped in place, by giving it a subclass of its own class."""

import functools
import inspect
import warnings
from dataclasses import dataclass, field
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.compiler import is_dynamo_compiling

from .._native import signature
from . import _modules
from ._eager import remember
from ._probe import own_attributes, own_tensors
from ._recognize import UnrecognizedError
from ._replacement import Replacement

_MAX_PARAMETER_ELEMENTS = 1 << 16  # a larger parameter is taken for a matrix, and not probed
_SIMPLE = (bool, int, float, str, type(None), torch.dtype, torch.Size)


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

    A norm is recognized by running its forward on test data, and is swapped only if it matches to
    within one more rounding of its type. It stays the same object, with its parameters and hooks.
    """
    report = Report()
    for name, module in _named_modules(model):
        cls = _own_class(module)
        named_norm = _is_named_norm(module)
        try:
            _check_can_probe(module, named_norm)
            with warnings.catch_warnings(action="ignore"):  # about data that the user never saw
                replacement = _replacement_for(module, cls)
                report.swapped[name] = f"{cls.__name__}: {replacement.describe(module)}"
        except UnrecognizedError as error:
            # A block that is named for the norms inside it is not worth a line.
            inner = list(module.modules())[1:] if named_norm else []
            if error.normalizes or (named_norm and not any(map(_is_named_norm, inner))):
                report.skipped[name] = f"{cls.__name__}: {error}"
            continue
        module.__class__ = _patched_class(cls)
        module.__dict__["_normops"] = replacement
    return report


def unpatch(model: nn.Module) -> None:
    """Gives every norm that patch swapped its own class and forward back."""
    for _, module in _named_modules(model):
        if isinstance(module, _Patched):
            if "_normops_class" in vars(type(module)):
                module.__class__ = module._normops_class
            else:  # parametrize has since put a class of its own on top
                type(module).__bases__ = (module._normops_class,)
            module.__dict__.pop("_normops", None)


class _Patched(nn.Module):
    _normops_class: type[nn.Module]
    _normops: Replacement | Literal[False] | None = None
    """None until the module as it is now has been probed, and False if it cannot be."""

    def __setattr__(self, name: str, value: Any) -> None:
        """A new eps, mode or parameter may change what the module computes."""
        if vars(self).get(name, self) is not value:
            self.__dict__.pop("_normops", None)
        super().__setattr__(name, value)

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return _new_patched, (self._normops_class,), self.__getstate__()

    def __prepare_scriptable__(self) -> nn.Module:
        """TorchScript compiles the source of forward, so it needs the module's own."""
        unpatch(self)
        return self


def _new_patched(cls: Any) -> nn.Module:
    return object.__new__(_patched_class(cls))


@functools.cache
def _patched_class(cls: Any) -> type[nn.Module]:
    @functools.wraps(cls.forward)
    def forward(self: _Patched, *args: Any, **kwargs: Any) -> Any:
        if not is_dynamo_compiling():
            replacement = self._normops
            if replacement is None and signature():  # not while something records operators
                replacement = self.__dict__["_normops"] = _recognize_again(self)
            y = replacement.forward(self, args, kwargs) if replacement else None
            if y is not None:
                return y
        return cls.forward(self, *args, **kwargs)

    # Libraries go by these names, to initialize weights or to keep a module whole when tracing.
    names = {"__module__": cls.__module__, "__qualname__": cls.__qualname__, "__doc__": cls.__doc__}
    return type(cls.__name__, (_Patched, cls), {"forward": forward, "_normops_class": cls, **names})


def _recognize_again(module: _Patched) -> Replacement | Literal[False]:
    try:
        _check_can_probe(module, named_norm=True)
    except UnrecognizedError:
        return False
    return _replacement_for(module, module._normops_class)


def _named_modules(model: nn.Module) -> list[tuple[str, nn.Module]]:
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, not a {type(model).__name__}")
    return list(model.named_modules())


def _own_class(module: nn.Module) -> Any:
    return vars(type(module)).get("_normops_class", type(module))


def _is_named_norm(module: nn.Module) -> bool:
    return any("norm" in cls.__name__.lower() for cls in type(module).__mro__)


def _check_can_probe(module: nn.Module, named_norm: bool) -> None:
    tensors, attributes = own_tensors(module).values(), own_attributes(module).values()
    if isinstance(module, (_modules.RMSNorm, _modules.LayerNorm, _modules.GroupNorm)):
        reason = "runs on normops already"
    elif isinstance(module, torch.jit.ScriptModule):
        reason = "is TorchScript"
    elif any(child is not None for child in module._modules.values()):
        reason = "has submodules"
    elif "forward" in vars(module):
        reason = "something else has replaced its forward"
    elif not named_norm and type(module).forward.__module__.startswith("torch."):
        reason = "is another of PyTorch's layers"
    elif any(isinstance(value, Tensor) for value in attributes):
        reason = "holds a tensor that is neither a parameter nor a buffer"
    elif len(tensors) > 2:
        reason = "has more tensors than a weight and a bias"
    elif not all(map(_is_plain_float, tensors)):
        reason = "has parameters that are not plain floating-point tensors"
    elif not isinstance(module, (nn.LayerNorm, nn.RMSNorm)) and any(
        tensor.numel() > _MAX_PARAMETER_ELEMENTS for tensor in tensors
    ):
        reason = "has too large a parameter"
    elif not named_norm and not all(_is_simple(v) or inspect.isroutine(v) for v in attributes):
        reason = "holds an object, such as a cache, that a probe could disturb"
    else:
        return
    raise UnrecognizedError(reason)


_by_configuration: dict[object, Replacement] = {}


def _replacement_for(module: nn.Module, cls: type[nn.Module]) -> Replacement:
    """Modules whose attributes are simple and equal share one, and so are probed only once."""
    attributes = own_attributes(module)
    if not all(map(_is_simple, attributes.values())):
        return Replacement(module, cls)
    shapes = tuple((name, tensor.shape) for name, tensor in own_tensors(module).items())
    key = cls, cls.forward, repr(attributes), shapes, tuple(module._buffers)
    return _by_configuration.get(key) or remember(_by_configuration, key, Replacement(module, cls))


def _is_plain_float(tensor: Tensor) -> bool:
    return (
        type(tensor) in (Tensor, nn.Parameter)
        and tensor.is_floating_point()
        and tensor.itemsize > 1
    )


def _is_simple(value: object) -> bool:
    if isinstance(value, (tuple, list)):
        return all(map(_is_simple, value))
    return type(value) in _SIMPLE
