"""Subclasses that a lookup by type takes for their base, and how to take one out again."""

import abc
import copyreg
from typing import Any

_ABSENT = object()


def _own_class(cls: type) -> Any:
    """The base of a class that patch made. Any other class stands for itself."""
    return vars(cls).get("_normops_class", cls)


class _EqualsBase(type):
    """Tables keyed by type find a swapped module's entry, and changes to its class reach the base.

    A class that something else puts on top inherits this metaclass, and behaves as any other.
    """

    def __eq__(cls, other: object) -> bool:
        return isinstance(other, type) and _own_class(cls) is _own_class(other)

    def __hash__(cls) -> int:
        return type.__hash__(_own_class(cls))

    def __instancecheck__(cls, instance: object) -> bool:
        own = _own_class(cls)
        return super().__instancecheck__(instance) if own is cls else isinstance(instance, own)

    def __setattr__(cls, name: str, value: object) -> None:
        own = _own_class(cls)
        if own is cls or name in ("_abc_impl", "__abstractmethods__"):  # ABCMeta's bookkeeping
            super().__setattr__(name, value)
        elif name == "forward":
            super().__setattr__(name, vars(cls)["_normops_set_forward"](value))
        else:
            vars(cls)["_normops_hidden"].setdefault(name, vars(own).get(name, _ABSENT))
            setattr(own, name, value)
            if name in ("__name__", "__qualname__", "__module__", "__doc__"):  # never inherited
                super().__setattr__(name, value)

    def __delattr__(cls, name: str) -> None:
        own = _own_class(cls)
        if own is cls:
            super().__delattr__(name)
        # A mock takes the base's attribute for an inherited one, and deletes its own to undo.
        elif (hidden := vars(cls)["_normops_hidden"].get(name, _ABSENT)) is not _ABSENT:
            setattr(own, name, hidden)
        else:
            delattr(own, name)


class _AbstractEqualsBase(_EqualsBase, abc.ABCMeta):
    pass


def _reduce_class(cls: type) -> Any:
    """Pickle would look the class up by its name, and refuse it for not being what it finds."""
    return cls.__qualname__ if _own_class(cls) is cls else (_own_class, (_own_class(cls),))


copyreg.pickle(_EqualsBase, _reduce_class)
copyreg.pickle(_AbstractEqualsBase, _reduce_class)


def subclass_that_equals(cls: type, namespace: dict[str, Any]) -> Any:
    metaclass = _AbstractEqualsBase if isinstance(cls, abc.ABCMeta) else _EqualsBase
    return metaclass(cls.__name__, (cls,), {**namespace, "_normops_hidden": {}})


def without_patch(cls: type) -> Any:
    """The class that a module would have had it never been swapped.

    FSDP and parametrize put a class of their own on top, which other models may share. So that is
    made anew on the module's own class, and never changed.
    """
    if _own_class(cls) is not cls or not hasattr(cls, "_normops_class"):
        return _own_class(cls)
    codes = (getattr(value, "__code__", None) for value in vars(cls).values())
    if any(code and "__class__" in code.co_freevars for code in codes):
        return cls  # super() would fail in a copy, and without _normops the subclass does nothing
    return type(cls.__name__, tuple(map(without_patch, cls.__bases__)), dict(vars(cls)))
