"""Finds everything besides its inputs that a module's result can depend on.

A recording shows only what a forward does to tensors. The rest is found in its bytecode and that of
its helpers. Each thing that they read is a constant, or is watched for changes, or is the reason
that the module is left alone.
"""

import builtins
import inspect
import math
import operator
import sys
from collections.abc import Callable, Mapping
from functools import partial
from types import FunctionType, ModuleType
from typing import Any

import torch
from torch import Tensor, nn

from ._bytecode import Reference, summarize
from ._operators import TENSOR_ATTRIBUTES, TORCH_FUNCTIONS

_ABSENT: Any = object()

_LIBRARIES = ("torch", "transformers", "diffusers")  # whose globals count as constants
_TABLES = ("_parameters", "_buffers", "_modules")
_UNFOLLOWED = "which may have state or effects of its own"
_PLAIN_TYPES = (bool, int, float, str, type(None), type(...), torch.dtype, torch.device)
_PURE_BUILTINS = (
    *(abs, all, any, bool, divmod, enumerate, float, int, isinstance, len, list, max, min, pow),
    *(range, reversed, round, sorted, str, sum, tuple, zip),
    *(
        error
        for error in vars(builtins).values()
        if type(error) is type and error.__name__.endswith("Error")
    ),
)
_HARMLESS = {
    id(value): value
    for value in (
        *_PURE_BUILTINS,
        *(value for value in vars(math).values() if inspect.isbuiltin(value)),
        *TORCH_FUNCTIONS,
        *(Tensor, torch.Size, torch.finfo, torch.is_tensor, torch.promote_types),
        *(torch.contiguous_format, torch.channels_last, torch.channels_last_3d),
        # A plan is for one state of autocast, and none runs while PyTorch traces or compiles.
        *(torch.autocast, torch.is_autocast_enabled, torch.get_autocast_dtype),
        *(torch.jit.is_scripting, torch.jit.is_tracing, torch.compiler.is_compiling),
    )
}
_SAFE_ATTRIBUTES = TENSOR_ATTRIBUTES | {"itemsize", "lower", "startswith", "endswith"}
_FINFO_ATTRIBUTES = frozenset({"eps", "tiny", "smallest_normal", "min", "max", "bits"})


def _is_plain(value: object) -> bool:
    """Whether it is a number, a string or the like, which cannot change."""
    if type(value) in (tuple, torch.Size):
        return all(map(_is_plain, value))  # type: ignore[call-overload]
    return type(value) in _PLAIN_TYPES


def _is_library_code(function: object) -> bool:
    """Goes by the function's globals, since functools.wraps copies __module__."""
    return _is_library(getattr(function, "__globals__", {}).get("__name__"))


def _is_library(module_name: str | None) -> bool:
    return (module_name or "").partition(".")[0] in _LIBRARIES


class Dependencies:
    """What cls.forward(module, ...) reads. It holds for any shallow copy of the module too."""

    def __init__(self, module: nn.Module, cls: type[nn.Module]) -> None:
        self.refusal = ""
        """Why changes to what it reads could go unseen, or what else it does."""
        self.tensors: dict[str, str] = {}
        """From each parameter or buffer that it reads to the name of the table that holds it."""
        self.names: set[str] = set()
        """Every attribute that the code mentions."""
        self._type = type(module)
        self._module_escapes = False
        self._own: dict[str, object] = {}
        self._empty_slots: dict[str, str] = {}
        self._attributes: dict[tuple[int, str], tuple[object, str, object]] = {}
        self._elsewhere: dict[tuple[int, str], tuple[Callable[[], object], object]] = {}
        self._inspect(module, cls)
        if self._module_escapes:  # now any variable might hold the module
            self._inspect(module, cls)
        self._own_checks = tuple(self._own.items())
        self._slot_checks = tuple(self._empty_slots.items())
        self._attribute_checks = tuple(self._attributes.values())
        self._other_checks = tuple(self._elsewhere.values())

    def are_unchanged(self, module: nn.Module) -> bool:
        """Runs on every call."""
        attributes = module.__dict__
        for name, value in self._own_checks:
            if attributes.get(name, _ABSENT) is not value:
                return False
        for name, table in self._slot_checks:
            if attributes[table].get(name, _ABSENT) is not None:
                return False
        for owner, name, value in self._attribute_checks:
            if getattr(owner, name, _ABSENT) is not value:
                return False
        for read, value in self._other_checks:
            if read() is not value:
                return False
        return type(module) is self._type

    def fingerprint(self) -> tuple[object, ...]:
        """Equal for modules that compute alike, while this object keeps its values alive."""
        watched = (*self._attributes.items(), *self._elsewhere.items())
        others = ((name, check[-1]) for (_, name), check in watched)
        values = (
            (name, repr(value) if _is_plain(value) or type(value) is list else id(value))
            for name, value in (*self._own_checks, *others)
            if value is not _ABSENT
        )
        return *values, self._slot_checks, *self.tensors.items()

    def _inspect(self, module: nn.Module, cls: type[nn.Module]) -> None:
        self.refusal = ""
        self._module: Any = module
        self._followed: set[tuple[FunctionType, bool]] = set()
        lookups = (self._type.__getattr__, self._type.__getattribute__)
        if lookups != (nn.Module.__getattr__, nn.Module.__getattribute__):
            self._refuse("has its own way of looking up attributes")
        self._watch_attribute(cls, "forward")
        forward = inspect.getattr_static(cls, "forward")
        if isinstance(forward, FunctionType):
            self._follow(forward, is_method=True)
        else:
            self._refuse("has a forward that is not a Python function")
        del self._module, self._followed

    def _refuse(self, reason: str) -> None:
        self.refusal = self.refusal or reason

    def _watch(self, owner: object, name: str, read: Callable[[], object]) -> Any:
        value = read()
        self._elsewhere[id(owner), name] = read, value
        return value

    def _watch_attribute(self, owner: object, name: str) -> Any:
        value = getattr(owner, name, _ABSENT)
        self._attributes[id(owner), name] = owner, name, value
        return value

    def _watch_item(self, owner: object, table: Mapping[str, object], name: str) -> Any:
        return self._watch(owner, name, partial(table.get, name, _ABSENT))

    def _follow(self, function: FunctionType, is_method: bool) -> None:
        if (function, is_method) in self._followed:
            return
        self._followed.add((function, is_method))
        code = self._watch_attribute(function, "__code__")
        references, writes, opaque = summarize(code, is_method)
        trusted = _is_library_code(function)
        if writes:
            self._refuse("changes its own state, or something else")
        if opaque and not trusted:
            self._refuse("imports or defines something as it runs")
        for default in self._defaults(function):
            self._check(default, "a default argument")

        passes_module = self._module_escapes
        if is_method:
            passes_module = not code.co_argcount or any(
                scope == "self" and not attributes for scope, _, attributes in references
            )
            self._module_escapes |= passes_module or Reference("global", "super") in references
        safe = _SAFE_ATTRIBUTES | (_FINFO_ATTRIBUTES if "finfo" in code.co_names else frozenset())
        for reference in references:
            self.names.update(reference.attributes)
            rest = reference.attributes
            if reference.scope == "self" and rest:
                rest = self._check(self._read_own(rest[0]), f"self.{rest[0]}", rest[1:])
            elif reference.scope in ("global", "closure"):
                rest = self._read_outer(function, reference, trusted, passes_module)
            for name in rest:
                is_own = self._module_escapes and self._read_any_definition(name)
                if not (is_own or trusted or name in safe):
                    self._refuse(f"uses .{name}")

    def _defaults(self, function: FunctionType) -> list[object]:
        positional = function.__defaults__ and self._watch_attribute(function, "__defaults__")
        keywords = function.__kwdefaults__ or {}
        return [*(positional or ()), *(self._watch_item(keywords, keywords, n) for n in keywords)]

    def _read_own(self, name: str) -> object:
        """Looks self.name up as nn.Module does. Whatever needs no further check gives None."""
        attributes = vars(self._module)
        value = self._own[name] = attributes.get(name, _ABSENT)
        if inspect.isdatadescriptor(inspect.getattr_static(self._type, name, None)):
            value = _ABSENT  # a property comes before the instance's attribute
        if type(value) is list and value and all(type(item) is int for item in value):  # a shape
            self._watch(value, name, partial(operator.eq, value, value.copy()))
            return None
        if value is not _ABSENT:
            return value
        if hasattr(self._type, name):
            self._watch_attribute(self._type, name)
            return self._as_class_attribute(inspect.getattr_static(self._type, name))
        for table in _TABLES:
            value = attributes[table].get(name, _ABSENT)
            if value is None or isinstance(value, Tensor):
                (self._empty_slots if value is None else self.tensors)[name] = table
                return None
            if value is not _ABSENT:
                return value
        self._watch_attribute(self._type, name)
        return None

    def _read_any_definition(self, name: str) -> bool:
        """Takes in all that something.name could be, were it the module, super() or a base."""
        classes = [
            cls
            for cls in self._type.__mro__
            if cls not in nn.Module.__mro__ and "_normops_class" not in vars(cls)
        ]
        attributes = vars(self._module)
        tables = (attributes, *(attributes[table] for table in _TABLES))
        in_instance = name != "forward" and any(name in table for table in tables)
        in_classes = any(name in vars(cls) for cls in classes)
        if in_instance or (in_classes and name != "forward"):
            self._check(self._read_own(name), f"self.{name}")
        for cls in classes if in_classes else ():
            value = self._watch_item(cls, vars(cls), name)
            if value is not _ABSENT:
                self._check(self._as_class_attribute(value), f"{cls.__name__}.{name}")
        return in_instance or in_classes

    def _as_class_attribute(self, value: object) -> object:
        if isinstance(value, FunctionType):
            self._follow(value, is_method=True)
            return None
        return value.__func__ if isinstance(value, staticmethod) else value

    def _read_outer(
        self, function: FunctionType, reference: Reference, trusted: bool, passes_module: bool
    ) -> tuple[str, ...]:
        """Checks a global or a closure's variable. Returns the attributes left to check."""
        scope, label, rest = reference
        constant = trusted and scope == "global"
        namespace = function.__globals__
        if scope == "closure":
            cell = (function.__closure__ or ())[function.__code__.co_freevars.index(label)]
            if label == "__class__":  # what super() reads
                return rest
            try:
                value = self._watch_attribute(cell, "cell_contents")
            except ValueError:  # the variable has no value yet
                value = _ABSENT
        elif label not in namespace:
            value = getattr(builtins, label, _ABSENT)
        else:
            value = namespace[label] if constant else self._watch_item(namespace, namespace, label)

        while rest and isinstance(value, (ModuleType, type)):
            owner, name, rest, label = value, rest[0], rest[1:], f"{label}.{rest[0]}"
            is_module = isinstance(owner, ModuleType)
            if owner is math or (is_module and _is_library(owner.__name__)):
                value = getattr(owner, name, _ABSENT)
            else:
                value = self._watch_attribute(owner, name)

        is_followed = isinstance(value, FunctionType) and (
            passes_module or not _is_library_code(value)
        )
        if (constant and not is_followed) or value is super:
            return ()
        if isinstance(value, FunctionType) and _is_library_code(value) and not trusted:
            is_base_method = any(
                value is method for cls in self._type.__mro__ for method in vars(cls).values()
            )
            if id(value) not in _HARMLESS and not is_base_method:
                self._refuse(f"uses {label}, {_UNFOLLOWED}")
        return self._check(value, label, rest)

    def _check(self, value: object, label: str, rest: tuple[str, ...] = ()) -> tuple[str, ...]:
        """Accepts or refuses a value that was read. Returns the attributes left to check."""
        if _is_plain(value):
            return rest
        is_base = any(value is cls for cls in self._type.__mro__)  # as in super(Base, self)
        activations = getattr(sys.modules.get("transformers.activations"), "ACT2FN", None)
        if rest:
            self._refuse(f"uses {label}.{rest[0]}, {_UNFOLLOWED}")
        elif id(value) in _HARMLESS or is_base or value is activations:
            pass
        elif isinstance(value, FunctionType):
            self._follow(value, is_method=False)
        else:
            self._refuse(f"uses {label}, {_UNFOLLOWED}")
        return ()
