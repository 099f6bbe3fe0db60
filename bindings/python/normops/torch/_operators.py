"""What each of PyTorch's operators does to the terms of _terms.py. Any other ends a recording."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .._abi import SIGMOID, SILU
from ._terms import (
    Biased,
    Centred,
    FlooredRoot,
    Gate,
    Parameter,
    Product,
    Reduction,
    Run,
    Runs,
    Shape,
    UnrecognizedError,
    merged,
    require,
)


@dataclass(frozen=True)
class Value:
    """A tensor that the forward was given or has computed."""

    product: Product
    shape: Shape
    steps: Shape
    """How far each axis moves through x, or through the parameter. 0 where it is broadcast."""
    dtype: torch.dtype
    reads: set[Run]
    """Shared by a recording's values: the parts of x whose extents the forward depends on."""
    is_parameter: bool = False

    def runs(self, axes: Any = None) -> Runs:
        axes = range(len(self.shape)) if axes is None else axes
        return merged(Run(self.steps[i], self.shape[i]) for i in axes if self.steps[i])

    def read_extents(self, axes: Any = None) -> None:
        if not self.is_parameter:
            self.reads.update(self.runs(axes))

    def holding(self, product: Product) -> "Value":
        return Value(product, self.shape, self.steps, self.dtype, self.reads, self.is_parameter)


Operand = Value | float


def _number(value: object) -> float:
    require(type(value) in (bool, int, float))
    return float(value)  # type: ignore[arg-type]


def _broadcast(a: Value, b: Value) -> tuple[Value, Product, Product]:
    """The layout of an elementwise result, and each operand's product within it."""
    if a.is_parameter and not b.is_parameter:
        layout, second, first = _broadcast(b, a)
        return layout, first, second
    require(not a.is_parameter)
    ndim = max(len(a.shape), len(b.shape))
    left, right = (
        [(1, 0)] * (ndim - len(v.shape)) + list(zip(v.shape, v.steps, strict=True)) for v in (a, b)
    )
    shape = tuple(max(m, n) for (m, _), (n, _) in zip(left, right, strict=True))
    pairs = [(mine, theirs) for (_, mine), (_, theirs) in zip(left, right, strict=True)]
    if not b.is_parameter:
        require(all(mine == theirs or not (mine and theirs) for mine, theirs in pairs))
        layout = replace(a, shape=shape, steps=tuple(map(max, pairs)))
        # An axis of x that appears twice makes an outer product.
        require(all(p.step * p.extent <= q.step for p, q in pairwise(layout.runs())))
        return layout, a.product, b.product

    require(all(mine or not theirs for mine, theirs in pairs))
    placement = merged(
        Run(mine, n, theirs) for n, (mine, theirs) in zip(shape, pairs, strict=True) if theirs
    )
    a.reads.update(placement)
    placed = frozenset(
        (replace(factor, placement=placement), power)
        for factor, power in b.product.powers
        if isinstance(factor, Parameter)
    )
    layout = replace(a, shape=shape, steps=tuple(mine for mine, _ in pairs))
    return layout, a.product, Product(placed, b.product.coefficient)


def _mul(input: Operand, other: Operand) -> Value:
    if not isinstance(input, Value):
        input, other = other, input
    assert isinstance(input, Value)
    if isinstance(other, Value):
        layout, a, b = _broadcast(input, other)
        return layout.holding(a.times(b))
    number, total = _number(other), input.product.single()
    if isinstance(total, Reduction) and not total.is_mean and not total.eps:
        input.reads.update(total.over)
        if number == 1 / math.prod(run.extent for run in total.over):
            return input.holding(Product.of(replace(total, is_mean=True)))
    return input.holding(input.product.scaled(number))


def _div(input: Operand, other: Operand) -> Value:
    require(other != 0)
    return _mul(input, _pow(other, -1) if isinstance(other, Value) else 1 / _number(other))


def _pow(input: Operand, exponent: Operand) -> Value:
    require(isinstance(input, Value))
    assert isinstance(input, Value)
    return input.holding(input.product.raised(_number(exponent)))


def _add(input: Operand, other: Operand) -> Value:
    if not isinstance(input, Value) or (input.is_parameter and isinstance(other, Value)):
        input, other = other, input
    assert isinstance(input, Value)
    if isinstance(other, Value):
        layout, product, addend = _broadcast(input, other)
        bias = addend.single()
        if isinstance(bias, Parameter) and not bias.offset:
            return layout.holding(Product.of(Biased(product, bias)))
        raise UnrecognizedError("adds something other than eps or a bias")
    number, factor = _number(other), input.product.single()
    if number == 0:
        return input
    if isinstance(factor, Reduction) and not factor.eps:
        return input.holding(Product.of(replace(factor, eps=number)))
    if isinstance(factor, Parameter) and not factor.offset and number == 1:
        return input.holding(Product.of(replace(factor, offset=number)))
    raise UnrecognizedError("adds a constant where normops has none")


def _sub(input: Operand, other: Operand) -> Value:
    if isinstance(input, Value) and isinstance(other, Value):
        layout, product, subtracted = _broadcast(input, other)
        mean = subtracted.single()
        if isinstance(mean, Reduction) and mean == Reduction(product, mean.over, is_mean=True):
            return layout.holding(Product.of(Centred(product, mean.over)))
    raise UnrecognizedError("subtracts something other than the mean")


def _clamp(input: Value, min: object = None, max: object = None) -> Value:
    total = input.product.single(0.5)
    if max is None and isinstance(total, Reduction) and not total.eps:
        return input.holding(Product.of(FlooredRoot(total, _number(min))))
    raise UnrecognizedError("clamps")


def _activation(flag: int, input: Value, inplace: bool = False) -> Value:
    require(input.product.single() == Gate() and not inplace, "has an activation of its own")
    return input.holding(Product.of(Gate(flag)))


def _reduce(is_mean: bool, input: Value, dim: Any = None, keepdim: bool = False) -> Value:
    ndim = len(input.shape)
    dims = (dim,) if type(dim) is int else dim or range(ndim)
    require(ndim and not input.is_parameter and all(type(axis) is int for axis in dims))
    axes = {axis % ndim for axis in dims}
    require(all(input.steps[axis] or input.shape[axis] == 1 for axis in axes))
    kept = [axis for axis in range(ndim) if keepdim or axis not in axes]
    return replace(
        input,
        product=Product.of(Reduction(input.product, input.runs(axes), is_mean)),
        shape=tuple(1 if axis in axes else input.shape[axis] for axis in kept),
        steps=tuple(0 if axis in axes else input.steps[axis] for axis in kept),
    )


def _var(
    input: Value, dim: Any, unbiased: Any = True, keepdim: bool = False, *, correction: Any = None
) -> Value:
    require((unbiased if correction is None else correction) == 0, "takes the unbiased variance")
    return _reduce(True, _pow(_sub(input, _reduce(True, input, dim, True)), 2), dim, keepdim)


def _norm(input: Value, p: Any = 2, dim: Any = None, keepdim: bool = False) -> Value:
    require(p in (2, "fro"), "takes a norm other than L2")
    return _pow(_reduce(False, _pow(input, 2), dim, keepdim), 0.5)


def _vector_norm(x: Value, ord: Any = None, dim: Any = None, keepdim: bool = False) -> Value:
    return _norm(x, 2 if ord is None else ord, dim, keepdim)


def _linalg_norm(x: Value, ord: Any = None, dim: Any = None, keepdim: bool = False) -> Value:
    require(type(dim) is int)  # with two axes it is a matrix norm
    return _vector_norm(x, ord, dim, keepdim)


def _normalize(input: Value, p: Any = 2, dim: Any = 1, eps: Any = 1e-12) -> Value:
    return _div(input, _clamp(_norm(input, p, dim, True), eps))


def _standardize(
    input: Value, over: Runs, centres: bool, weight: Any, bias: Any, eps: Any
) -> Value:
    require(not input.is_parameter)
    s = Product.of(Centred(input.product, over)) if centres else input.product
    variance = Reduction(s.raised(2), over, is_mean=True, eps=_number(eps))
    result = input.holding(s.times(Product.of(variance, -0.5)))
    result = result if weight is None else _mul(result, weight)
    return result if bias is None else _add(result, bias)


def _trailing(input: Value, normalized_shape: Any) -> Runs:
    axes = range(-1 if type(normalized_shape) is int else -len(normalized_shape), 0)
    input.read_extents(axes)
    return input.runs(axes)


def _layer_norm(
    input: Value, normalized_shape: Any, weight: Any = None, bias: Any = None, eps: Any = 1e-5
) -> Value:
    return _standardize(input, _trailing(input, normalized_shape), True, weight, bias, eps)


def _rms_norm(input: Value, normalized_shape: Any, weight: Any = None, eps: Any = None) -> Value:
    eps = default_rms_eps(input.dtype) if eps is None else eps
    return _standardize(input, _trailing(input, normalized_shape), False, weight, None, eps)


def default_rms_eps(dtype: torch.dtype) -> float:
    return float(torch.finfo(torch.float64 if dtype == torch.float64 else torch.float32).eps)


def _group_norm(
    input: Value, num_groups: int, weight: Any = None, bias: Any = None, eps: Any = 1e-5
) -> Value:
    input.read_extents((1,))
    group = Run(input.steps[1], input.shape[1] // num_groups)
    over = merged((group, *input.runs(range(2, len(input.shape)))))
    later = len(input.shape) - 2
    weight, bias = (
        p and replace(p, shape=p.shape + (1,) * later, steps=p.steps + (0,) * later)
        for p in (weight, bias)
    )
    return _standardize(input, over, True, weight, bias, eps)


def _instance_norm(
    input: Value,
    running_mean: Any = None,
    running_var: Any = None,
    weight: Any = None,
    bias: Any = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: Any = 1e-5,
) -> Value:
    require(running_mean is running_var is None and use_input_stats, "has running statistics")
    return _group_norm(input, input.shape[1], weight, bias, eps)


def _dropout(input: Value, p: Any = 0.5, training: bool = True, inplace: bool = False) -> Value:
    require(not training or p == 0, "drops out")
    return input


ARITHMETIC: dict[str, Callable[..., Value]] = {
    **dict.fromkeys(("mul", "multiply", "__mul__", "__rmul__"), _mul),
    **dict.fromkeys(("add", "__add__", "__radd__"), _add),
    **dict.fromkeys(("sub", "subtract", "__sub__"), _sub),
    **dict.fromkeys(("div", "divide", "true_divide", "__truediv__"), _div),
    **dict.fromkeys(("__rdiv__", "__rtruediv__"), lambda input, other: _div(other, input)),
    **dict.fromkeys(("pow", "__pow__"), _pow),
    **dict.fromkeys(("clamp", "clamp_min", "clip"), _clamp),
    "square": partial(_pow, exponent=2),
    "sqrt": partial(_pow, exponent=0.5),
    "rsqrt": partial(_pow, exponent=-0.5),
    "reciprocal": partial(_pow, exponent=-1),
    "silu": partial(_activation, SILU),
    "sigmoid": partial(_activation, SIGMOID),
    "sum": partial(_reduce, False),
    "mean": partial(_reduce, True),
    "var": _var,
    "norm": _norm,
    "linalg_norm": _linalg_norm,
    "linalg_vector_norm": _vector_norm,
    "normalize": _normalize,
    "layer_norm": _layer_norm,
    "rms_norm": _rms_norm,
    "group_norm": _group_norm,
    "instance_norm": _instance_norm,
    "dropout": _dropout,
}
# These keep each element's value, but for a change of type.
COPIES = frozenset(
    {"to", "type", "type_as", "float", "double", "half", "bfloat16", "contiguous", "clone", "cpu"}
)
# These move axes, and do the same whatever the extents other than 1 are.
TRANSPOSES = frozenset(
    {"permute", "transpose", "swapaxes", "movedim", "moveaxis", "t", "T", "mT"}
    | {"squeeze", "unsqueeze", "__getitem__"}
)
RESHAPES = frozenset(
    {"view", "view_as", "reshape", "reshape_as", "flatten", "unflatten", "expand", "expand_as"}
)
# What these return is the same for every call of one kind.
KIND_QUERIES = frozenset(
    {"dtype", "device", "is_cpu", "is_cuda", "is_meta", "ndim", "dim", "ndimension"}
    | {"is_floating_point", "is_complex", "element_size", "is_contiguous", "promote_types"}
)
EXTENT_QUERIES = frozenset({"shape", "size", "numel", "__len__"})

TENSOR_ATTRIBUTES = frozenset(
    {*ARITHMETIC, *(f"{name}_" for name in ARITHMETIC)}
    | COPIES
    | TRANSPOSES
    | RESHAPES
    | KIND_QUERIES
    | EXTENT_QUERIES
)
TORCH_FUNCTIONS = (
    torch.linalg.norm,
    torch.linalg.vector_norm,
    *(
        function
        for namespace in (torch, functional, Tensor)
        for name in TENSOR_ATTRIBUTES
        if callable(function := getattr(namespace, name, None))
    ),
)


def viewed(
    function: Callable[..., Tensor], name: str, input: Value, *args: Any, **kw: Any
) -> Value:
    """Applies a view to a tensor without data whose strides are the steps, and reads them back."""
    if name == "__getitem__":
        index = args[0] if type(args[0]) is tuple else args
        whole = all(item is None or item is ... or item == slice(None) for item in index)
        require(whole, "takes a part of a tensor")

    def shadow(value: Any) -> Any:
        if not isinstance(value, Value):
            return value
        if name in RESHAPES:
            value.read_extents()
        return torch.empty_strided(value.shape, value.steps, dtype=value.dtype, device="meta")

    source = shadow(input)
    view = function(source, *map(shadow, args), **{k: shadow(v) for k, v in kw.items()})
    require(torch._C._is_alias_of(view, source) and view.dtype == source.dtype)
    steps = tuple(step if n > 1 else 0 for n, step in zip(view.shape, view.stride(), strict=True))
    return replace(input, shape=tuple(view.shape), steps=steps)
