"""Watches a forward run, and writes down its result in the terms of _terms.py."""

import weakref
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from ._operators import (
    ARITHMETIC,
    COPIES,
    EXTENT_QUERIES,
    KIND_QUERIES,
    RESHAPES,
    TRANSPOSES,
    Value,
    viewed,
)
from ._terms import (
    Factor,
    Gate,
    Input,
    Parameter,
    Product,
    Run,
    UnrecognizedError,
    dense_steps,
    require,
)

_NUMPY_NAMES = {"axis": "dim", "keepdims": "keepdim"}
# What an operator's rule may raise when it is given arguments that it was not written for.
_MISFITS = (ArithmeticError, AssertionError, AttributeError, IndexError, RuntimeError, TypeError)


class Recording(TorchFunctionMode):
    """It changes no result and keeps no tensor alive, so a real call can be recorded.

    A dispatch mode would not do: that misses .shape, .tolist() and data_ptr().
    """

    def __init__(
        self, inputs: tuple[Tensor, ...], parameters: dict[str, Tensor], must_finish: bool
    ) -> None:
        """Without must_finish, the forward is stopped by UnrecognizedError once it has failed."""
        super().__init__()
        self._must_finish = must_finish
        self.failure = ""
        """The first thing that the forward did which no formula does."""
        self.reads: set[Run] = set()
        self.roundings: set[tuple[Product, torch.dtype]] = set()
        self._grad_enabled = torch.is_grad_enabled()
        self._values: dict[int, tuple[weakref.ref[Tensor], Value]] = {}
        self._shared: set[int] = set()
        """The tensors whose memory is also the caller's, or another tensor's."""
        factors: tuple[Factor, ...] = (Input(), Gate())[: len(inputs)]
        factors += tuple(map(Parameter, parameters))
        for factor, tensor in zip(factors, (*inputs, *parameters.values()), strict=True):
            if id(tensor) in self._shared:
                self.failure = "is given one tensor in two roles"
            shape, is_parameter = tuple(tensor.shape), isinstance(factor, Parameter)
            value = Value(
                Product.of(factor),
                shape,
                dense_steps(shape),
                tensor.dtype,
                self.reads,
                is_parameter,
            )
            self._values[id(tensor)] = weakref.ref(tensor), value
            self._shared.add(id(tensor))

    def value_of(self, argument: Any) -> Any:
        """The Value of a tensor. Anything else stands for itself."""
        if not isinstance(argument, Tensor):
            return argument
        reference, value = self._values.get(id(argument), (None, None))
        require(reference and reference() is argument, "uses a tensor that is not its own")
        return value

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: object,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if self.failure:
            require(self._must_finish, self.failure)
            return function(*args, **kwargs)
        name = getattr(function, "__name__", "")
        if name == "__get__":  # a property
            name = getattr(function.__self__, "__name__", "")  # type: ignore[attr-defined]
        self.failure = f"fails in {name}"  # this stays if the forward catches the exception
        result = function(*args, **kwargs)
        try:
            self._note(function, name, args, kwargs, result)
            self.failure = ""
        except UnrecognizedError as error:
            self.failure = str(error)
        except _MISFITS:
            self.failure = f"uses {name.strip('_')} in an unusual way"  # such as another overload
        return result

    def _note(
        self,
        function: Callable[..., Any],
        name: str,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        result: Any,
    ) -> None:
        if name in KIND_QUERIES:
            return
        operands = [self.value_of(argument) for argument in args]
        keywords = {key: self.value_of(argument) for key, argument in kwargs.items()}
        if name in EXTENT_QUERIES:
            axis = [*operands[1:], *keywords.values()] if name == "size" else []
            operands[0].read_extents(axis if axis and axis != [None] else None)
            return

        in_place = name.endswith("_") and not name.endswith("__")
        if name.startswith("__i") and f"__{name[3:]}" in ARITHMETIC:  # as __imul__ is
            in_place, name = True, f"__{name[3:]}"
        elif in_place:
            name = name[:-1]
        if name in ARITHMETIC:
            require(not in_place or id(args[0]) not in self._shared, "writes to a shared tensor")
            require(keywords.pop("out", None) is None, f"uses {name} with out")
            keywords.pop("dtype", None)  # the result shows it
            keywords = {_NUMPY_NAMES.get(key, key): value for key, value in keywords.items()}
            value = ARITHMETIC[name](*operands, **keywords)
        elif name in COPIES:
            value = operands[0]
        elif (name in TRANSPOSES or name in RESHAPES) and not in_place:
            value = viewed(function, name, *operands, **keywords)
        else:
            raise UnrecognizedError(f"uses {name.strip('_')}")

        require(type(result) is Tensor or result is args[0])
        require(result.is_cpu and result.is_floating_point(), "leaves the CPU or floating point")
        require(torch.is_grad_enabled() == self._grad_enabled, "switches gradients on or off")
        dtype = result.dtype
        if name in ARITHMETIC:
            is_exact = isinstance(operands[0], Value) and value is operands[0]
        else:
            is_exact = dtype == value.dtype or dtype.itemsize > value.dtype.itemsize
        if not is_exact:
            self.roundings.add((value.product, dtype))
        if name == "normalize":  # it rounds the norm before it divides
            self.roundings.add((value.product.without(*dict(operands[0].product.powers)), dtype))
        source = args[0] if args and isinstance(args[0], Tensor) else kwargs.get("input", result)
        if result is not source and torch._C._is_alias_of(result, source):
            self._shared.update((id(result), id(source)))
        value = value if value.dtype == dtype else replace(value, dtype=dtype)
        self._values[id(result)] = weakref.ref(result), value
