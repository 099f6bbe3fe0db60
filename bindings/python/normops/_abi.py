"""The constants of normops.h, and the extension's calling convention."""

from typing import TypeAlias

MAX_DIMS = 8

RMS, LAYER, L2 = 1, 2, 3
BF16, I8, F8_E4M3, Q8_0, Q8_K = 3, 5, 6, 7, 8

L2_CLAMP = 1
ROUND_BEFORE_WEIGHT = 2
GIVEN_STATS = 4
SILU = 8
SIGMOID = 16
GATE_FIRST = 32
UNROUNDED_SUM = 64
GIVEN_SCALE = 128
RELU = 256
GELU = 512
GELU_TANH = 1024
ROTARY_ADJACENT = 2048

# A weight and a bias follow the library's rule, broadcast from the last axis, or start at axis 1.
ALIGN_AS_IN_C, ALIGN_TRAILING, ALIGN_CHANNELS = 0, 1, 2

# kind, flags, axes, eps, weight_offset, alignment, groups, and whether to use PyTorch's threads.
# Groups other than 0 split the axis that the alignment names, and the axes then count both halves.
Settings: TypeAlias = tuple[int, int, int | tuple[int, ...], float, float, int, int, bool]
# The same, and then rotary_dim.
FullSettings: TypeAlias = tuple[int, int, int | tuple[int, ...], float, float, int, int, bool, int]

PARAMETERS = ("weight", "bias", "input_bias")  # the operands that follow the rules of a weight
TABLES = ("cos", "sin")
STATISTICS = ("mean", "variance", "rstd", "norm")
OPERANDS = (
    *("x", "out", "weight", "bias", "gate", "residual", "residual_out"),
    *STATISTICS,
    *("q", "scale", "zero"),
    "input_bias",
    *TABLES,
)
