"""The speed targets, and how each figure follows from the cells."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import geometric_mean

from results import PEERS, Cell, Suite

TINY = ("1x4096", "32x128")
IN_CACHE = (*TINY, "16x4096", "128x768")


@dataclass(frozen=True)
class Target:
    text: str
    cells: list[Cell]  # empty if the suite was not run
    figure: Callable[[Cell], float]
    goal: float | None = None
    mean: bool = False  # whether the geometric mean counts, or the worst cell
    at_most: bool = False
    unit: str = "x"

    def measured(self) -> float:
        figures = [self.figure(cell) for cell in self.cells]
        if self.mean:
            return geometric_mean(figures)
        return max(figures) if self.at_most else min(figures)

    def meets(self, figure: float) -> bool:
        return self.goal is None or (figure <= self.goal if self.at_most else figure >= self.goal)

    def missed_cells(self) -> list[Cell]:
        return [] if self.mean else [c for c in self.cells if not self.meets(self.figure(c))]

    def show(self, figure: float) -> str:
        return f"{figure:.{2 if self.unit == 'x' else 0}f}{self.unit}"


def over_peers(cell: Cell) -> float:
    return cell.lead(*PEERS)


def over_all(cell: Cell) -> float:
    return cell.lead(*PEERS, "plain")


def over_copy(cell: Cell) -> float:
    return cell.lead("copy")


def copy_over_peers(cell: Cell) -> float:
    return over_peers(cell) / over_copy(cell)


def cost(cell: Cell) -> float:
    return 1 / cell.lead("base")


def select(cells: list[Cell], **wanted: str | tuple[str, ...]) -> list[Cell]:
    """The cells in which each named field has the given value, or one of the given values."""
    for name, values in wanted.items():
        allowed = (values,) if isinstance(values, str) else values
        cells = [cell for cell in cells if getattr(cell, name) in allowed]
    return cells


def not_tiny(cells: list[Cell]) -> list[Cell]:
    return [cell for cell in cells if cell.shape not in TINY]


def means(
    text: str, cells: list[Cell], goal: float, goal_without_tiny: float | None = None
) -> list[Target]:
    return [
        Target(f"{text}: mean", cells, over_peers, goal, mean=True),
        Target(
            "- without the two tiny shapes",
            not_tiny(cells),
            over_peers,
            goal_without_tiny,
            mean=True,
        ),
    ]


def all_targets(suites: dict[str, Suite]) -> list[Target]:
    def cells(suite: str, **wanted: str | tuple[str, ...]) -> list[Cell]:
        return select(suites[suite].cells, **wanted) if suite in suites else []

    def layout(text: str, **wanted: str) -> Target:
        return Target(f"{text}, over PyTorch", cells("layouts", **wanted), over_peers, 1.5)

    def backward(text: str, norm: str, goal: float | None = None) -> Target:
        return Target(
            f"{text} backward, over PyTorch", cells("backward", norm=norm), over_peers, goal
        )

    def costs(text: str, chosen: list[Cell], goal: float | None = None) -> Target:
        return Target(text, chosen, cost, goal, at_most=True)

    fast_types = ("f32", "bf16")
    grid, half = cells("grid", dtype=fast_types), cells("grid", dtype="f16")
    in_cache = select(grid, shape=IN_CACHE)
    large = cells("grid", shape="8192x4096") + cells("embeddings")
    shapes, half_shapes = cells("shapes", dtype=fast_types), cells("shapes", dtype="f16")
    return [
        *means("Grid, fp32 and bf16", grid, 2.5, 2),
        Target("- a copy in our place, without them", not_tiny(grid), copy_over_peers, mean=True),
        Target("- the four shapes up to 128x768", in_cache, over_peers, 1.8, mean=True),
        Target("- with the plain loop as a peer", grid, over_all, mean=True),
        *means("Grid, fp16", half, 9),
        Target("Grid, fp16: every cell", half, over_peers, 2),
        Target(
            "Grid and 50000x384, over the peers and the plain loop",
            cells("grid") + cells("embeddings"),
            over_all,
            1,
        ),
        Target("8192x4096 and 50000x384, over a copy", large, over_copy, 0.8),
        Target("Other shapes, fp32 and bf16: mean", shapes, over_peers, 2, mean=True),
        Target("Other shapes, fp16: mean", half_shapes, over_peers, 2, mean=True),
        Target("Other shapes, over the peers and the plain loop", cells("shapes"), over_all, 1),
        *means("`avx2` tier over oneDNN on AVX2, fp32", cells("avx2"), 1.8),
        *means("Two threads each, fp32 and bf16", cells("threads"), 2),
        layout("L2 over the channels of NCHW", norm="l2"),
        layout("Layer norm over the channels of NCHW", norm="layer", tag="channels"),
        layout("Group norm", tag="groups"),
        layout("Group norm, channels-last", tag="groups-last"),
        layout("RMS over the q heads of fused QKV", tag="q-heads"),
        backward("Layer norm", "layer", 1.5),
        backward("RMS", "rms"),
        backward("L2", "l2"),
        Target(
            "Tensor call, time above the row call's",
            cells("overhead"),
            Cell.extra_nanoseconds,
            40,
            at_most=True,
            unit=" ns",
        ),
        costs("Strides, mixed types and flags: cost per byte", cells("variants"), 1.25),
        # Leaving the cache raises this above 1, so no one value divides linear from not.
        costs("Ten times the size: cost per byte (10 if quadratic)", cells("growth")),
        costs("Layer norm with a large mean: cost", cells("hard", tag="mean-100")),
        costs("All-zero rows: cost", cells("hard", tag="zeros")),
        costs("Row stride 4096: cost", cells("hard", tag="stride-4096")),
    ]
