"""The algebra of a recorded forward: each tensor is a product of powers of a few kinds of factor.

Nothing here ever cancels or distributes. In floating point, (y + 1e8) - 1e8 is not y.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

Shape: TypeAlias = tuple[int, ...]


class UnrecognizedError(Exception):
    """Its message says why a module, or one kind of call, is left alone."""


def require(condition: object, reason: str = "matches no formula of normops") -> None:
    if not condition:
        raise UnrecognizedError(reason)


class Run(NamedTuple):
    """Elements of x at equal distances, counted as if x were contiguous. An axis is one run.

    Unlike the numbers of axes, runs stay the same through transposes and reshapes.
    """

    step: int
    extent: int
    parameter_step: int = 0
    """How far a parameter that is broadcast to x advances with each step."""


Runs: TypeAlias = tuple[Run, ...]


def merged(runs: Iterable[Run]) -> Runs:
    """The one way to write these runs: in order, and joined where one continues another."""
    result: list[Run] = []
    for run in sorted(run for run in runs if run.extent > 1):
        last = result[-1] if result else Run(0, 0)
        if (run.step, run.parameter_step) == (
            last.step * last.extent,
            last.parameter_step * last.extent,
        ):
            result[-1] = last._replace(extent=last.extent * run.extent)
        else:
            result.append(run)
    return tuple(result)


def dense_steps(shape: Shape) -> Shape:
    """A contiguous tensor's strides, with 0 where the extent is 1."""
    return tuple(math.prod(shape[axis + 1 :]) if n > 1 else 0 for axis, n in enumerate(shape))


@dataclass(frozen=True)
class Input:
    """x."""


@dataclass(frozen=True)
class Gate:
    activation: int = 0
    """The library's flag for it."""


@dataclass(frozen=True)
class Parameter:
    name: str
    offset: float = 0.0
    placement: Runs | None = None
    """How it lines up with x. None until it has met x."""


@dataclass(frozen=True)
class Reduction:
    """The sum or the mean of each row."""

    of: "Product"
    over: Runs
    is_mean: bool
    eps: float = 0.0
    """What was then added."""


@dataclass(frozen=True)
class FlooredRoot:
    """max(sqrt(of), eps)."""

    of: Reduction
    eps: float


@dataclass(frozen=True)
class Centred:
    """A product minus the mean of its row."""

    of: "Product"
    over: Runs


@dataclass(frozen=True)
class Biased:
    of: "Product"
    bias: Parameter


Factor: TypeAlias = Input | Gate | Parameter | Reduction | FlooredRoot | Centred | Biased
STATISTICS = (Reduction, FlooredRoot)


@dataclass(frozen=True)
class Product:
    powers: frozenset[tuple[Factor, float]]
    coefficient: float = 1.0

    @staticmethod
    def of(factor: Factor, power: float = 1) -> "Product":
        return Product(frozenset({(factor, power)}))

    def single(self, power: float = 1) -> Factor | None:
        """The factor, if this is just one factor to that power."""
        (factor, own_power), *others = self.powers
        return factor if not others and own_power == power and self.coefficient == 1 else None

    def scaled(self, number: float) -> "Product":
        require(1 in (number, self.coefficient))  # two constants could hide an overflow
        return replace(self, coefficient=self.coefficient * number)

    def times(self, other: "Product") -> "Product":
        powers = dict(self.powers)
        for factor, power in other.powers:
            require(powers.get(factor, 0) * power >= 0)
            powers[factor] = powers.get(factor, 0) + power
        return Product(frozenset(powers.items()), self.coefficient).scaled(other.coefficient)

    def raised(self, exponent: float) -> "Product":
        """Only a sum of squares has a root or a reciprocal: sqrt(x * x) is not x."""
        if exponent == 1:
            return self
        require(self.coefficient == 1 and exponent in (2, 0.5, -0.5, -1))
        if exponent != 2:
            require(all(map(_is_size, (factor for factor, _ in self.powers))))
        powers = frozenset((factor, power * exponent) for factor, power in self.powers)
        require(all(abs(power) <= (1 if _is_size(factor) else 2) for factor, power in powers))
        return Product(powers)

    def without(self, *factors: Factor) -> "Product":
        return Product(frozenset(pair for pair in self.powers if pair[0] not in factors))


def _is_size(factor: Factor) -> bool:
    if isinstance(factor, Reduction):
        return all(power == 2 for _, power in factor.of.powers)
    return isinstance(factor, FlooredRoot)
