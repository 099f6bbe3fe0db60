"""Lists what a function's code refers to, on every branch, without running it."""

import dis
import functools
from collections.abc import Iterator
from types import CodeType
from typing import Literal, NamedTuple

Scope = Literal["global", "closure", "self", "other"]

_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")
_WRITES = ("STORE_ATTR", "STORE_SUBSCR", "STORE_SLICE", "STORE_GLOBAL", "DELETE_")


class Reference(NamedTuple):
    """A name and the attributes that follow it, as in torch.nn.functional.silu."""

    scope: Scope
    """"self" is a method's first argument, and "other" is any other variable or expression."""
    name: str
    attributes: tuple[str, ...] = ()


class Summary(NamedTuple):
    references: tuple[Reference, ...]
    writes: bool
    """Whether it assigns to anything but its own variables."""
    opaque: bool
    """Whether it imports, or reaches a name in some other way that references cannot show."""


@functools.lru_cache(maxsize=512)
def summarize(code: CodeType, is_method: bool) -> Summary:
    self_name = code.co_varnames[0] if is_method and code.co_argcount else None
    references: list[Reference] = []
    writes = opaque = extends_last = False
    for operation, name, scope in _steps(code, self_name, frozenset(code.co_freevars)):
        if operation in _ATTRIBUTE_LOADS and extends_last:
            last = references.pop()
            references.append(last._replace(attributes=(*last.attributes, name)))
            continue
        if operation == "LOAD_SUPER_ATTR" and references[-1] == Reference("self", self_name or ""):
            references.pop()  # it goes only to super
        count = len(references)
        if operation in (*_ATTRIBUTE_LOADS, "LOAD_SUPER_ATTR"):
            references.append(Reference("other", "", (name,)))
        elif operation == "LOAD_GLOBAL":
            references.append(Reference("global", name))
        elif operation == "load variable":
            references.append(Reference(scope, name))
        elif operation == "store variable":
            writes |= scope != "other"
        elif operation.startswith(_WRITES):
            writes = True
        elif name or operation in ("LOAD_BUILD_CLASS", "MATCH_CLASS"):
            opaque = True
        extends_last = len(references) > count
    useful = (each for each in references if each.scope != "other" or each.attributes)
    return Summary(tuple(dict.fromkeys(useful)), writes, opaque)


def _steps(
    code: CodeType, self_name: str | None, closure: frozenset[str]
) -> Iterator[tuple[str, str, Scope]]:
    """Each instruction's operation and name, alike in every Python, with those of nested code."""
    for instruction in dis.get_instructions(code):
        operation, value = instruction.opname, instruction.argval
        if instruction.is_jump_target:  # in (a if c else b).eps, the attribute is not only b's
            yield "join", "", "other"
        if operation in ("EXTENDED_ARG", "MAKE_CELL"):
            continue
        if instruction.opcode not in (*dis.haslocal, *dis.hasfree):
            yield operation, value if instruction.opcode in dis.hasname else "", "other"
            continue
        # From Python 3.13 on, one instruction may take two variables: STORE_FAST_LOAD_FAST.
        verbs = [word for word in operation.split("_") if word in ("LOAD", "STORE", "DELETE")]
        names = value if isinstance(value, tuple) else (value,)
        if len(verbs) != len(names):  # an instruction of some later Python
            yield operation, str(value), "other"
        for verb, name in zip(verbs, names, strict=False):
            scope: Scope = "closure" if name in closure else "other"
            action = "load variable" if verb == "LOAD" else "store variable"
            yield action, name, "self" if name == self_name else scope
    for nested in code.co_consts:
        if isinstance(nested, CodeType):
            inherited = frozenset(nested.co_freevars)
            yield from _steps(
                nested, self_name if self_name in inherited else None, closure & inherited
            )
