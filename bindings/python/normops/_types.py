"""The keywords and operands of the array functions, as a type checker sees them."""

from typing import Literal, Protocol, TypeAlias, TypedDict, TypeVar

from ._quantized import Format

Axes: TypeAlias = int | tuple[int, ...]
# Whatever has the buffer protocol, DLPack or __array__, or is a sequence of numbers.
Operand: TypeAlias = object

Tensor_co = TypeVar("Tensor_co", covariant=True)


class TensorOf(Protocol[Tensor_co]):
    """Matches a tensor or a Parameter, and names torch.Tensor without importing PyTorch."""

    def resolve_neg(self) -> Tensor_co: ...


class FormulaOptions(TypedDict, total=False):
    """The keywords that do not decide the result's type."""

    weight_offset: float
    round_before_weight: bool
    input_bias: Operand
    residual_out: Operand
    unrounded_sum: bool
    gate: Operand
    gate_first: bool
    activation: Literal["silu", "sigmoid", "relu", "gelu", "gelu_tanh"] | None
    rotary: tuple[Operand, Operand] | None
    rotary_dim: int | None
    rotary_adjacent: bool
    mean_out: Operand
    variance_out: Operand
    rstd: Operand
    norm: Operand
    given_stats: bool
    mean: Operand
    variance: Operand
    block: int | None
    asymmetric: bool
    scale: Operand
    zero: Operand


class Options(FormulaOptions, total=False):
    """The keywords that every array function takes. help(normops) describes them."""

    quantize: Format | None


# Each function's remaining keywords, which its overloads would otherwise have to repeat.


class LayerKeywords(FormulaOptions, total=False):
    eps: float
    axis: Axes
    residual: Operand


class RMSKeywords(LayerKeywords, total=False):
    bias: Operand


class L2Keywords(RMSKeywords, total=False):
    weight: Operand
    clamp: bool


class GroupKeywords(FormulaOptions, total=False):
    eps: float
    residual: Operand


class FusedKeywords(FormulaOptions, total=False):
    eps: float
    bias: Operand
