"""How each figure follows from the cells, and the target that it has."""

from dataclasses import dataclass
from statistics import fmean, geometric_mean

from results import PEERS, Cell, select

TINY = ("1x4096", "32x128")
FAST_TYPES = ("f32", "bf16")  # those in which the peers are fast

# By family: its name, and its targets over eager mode, over torch.compile and as a cost.
FUSIONS: dict[str, tuple[str, float | None, float | None, float | None]] = {
    "gate-after": ("RMS, then a SiLU gate", 3, 1.5, None),
    "gate-first": ("A SiLU gate, then RMS", 2, 1.2, None),
    "group-silu-nchw": ("Group norm + SiLU, NCHW", 2, 1.5, None),
    "group-silu-nhwc": ("Group norm + SiLU, NHWC", 2, 1.5, None),
    "i8": ("RMS into I8, a scale per row", 6, 2.5, 2),
    "f8": ("RMS into F8_E4M3, a scale per 128", 5, 2.5, 3),
    "q8_0": ("RMS into Q8_0", None, None, 2),
    "q8_k": ("RMS into Q8_K", None, None, 2),
}


@dataclass(frozen=True)
class Figure:
    text: str
    values: list[float]  # empty if no such case was run
    mean_goal: float | None = None
    worst_goal: float | None = None
    is_cost: bool = False  # whether less is better
    unit: str = "x"

    @property
    def mean(self) -> float:
        return geometric_mean(self.values) if self.unit == "x" else fmean(self.values)

    @property
    def worst(self) -> float:
        return max(self.values) if self.is_cost else min(self.values)

    def meets(self, value: float, goal: float) -> bool:
        return value <= goal if self.is_cost else value >= goal

    def show(self, value: float) -> str:
        return f"{value:.{2 if self.unit == 'x' else 0}f}{self.unit}"


Goal = float | None


def lead(text: str, cells: list[Cell], mean: Goal = None, worst: Goal = None) -> Figure:
    return Figure(text, [c.lead() for c in cells if c.fastest(*PEERS)], mean, worst)


def over(rival: str, text: str, cells: list[Cell], mean: Goal = None, worst: Goal = None) -> Figure:
    return Figure(text, [c.lead((rival,)) for c in cells if c.fastest(rival)], mean, worst)


def cost(text: str, cells: list[Cell], mean: Goal = None, worst: Goal = None) -> Figure:
    return Figure(text, [c.cost() for c in cells if c.slowest_base()], mean, worst, is_cost=True)


def added_time(text: str, cells: list[Cell], worst: Goal = None) -> Figure:
    values = [cell.extra_nanoseconds() for cell in cells if cell.slowest_base()]
    return Figure(text, values, None, worst, is_cost=True, unit=" ns")


def row_figures(cells: list[Cell]) -> list[Figure]:
    grid = select(cells, suite="grid", dtype=FAST_TYPES)
    return [
        lead("The grid, fp32 and bf16", grid, 1.7, 0.95),
        lead("The same without 1x4096 and 32x128", [c for c in grid if c.shape not in TINY]),
        lead("The grid, fp16", select(cells, suite="grid", dtype="f16")),
        lead("Other widths, fp32 and bf16", select(cells, suite="shapes", dtype=FAST_TYPES)),
        lead("Two threads each, fp32 and bf16", select(cells, suite="threads")),
    ]


def sweep_figures(cells: list[Cell]) -> list[Figure]:
    sweep = select(cells, suite="sweep")
    fp32 = select(sweep, dtype="f32")
    layer_backward = [c for c in select(fp32, family="backward-rows") if "-layer" in c.tag]
    group_nchw = select(fp32, family="image", tag="sd-unet,nchw")
    return [
        lead("The whole sweep", sweep, 1.8, 0.9),
        lead("Its forward calls", [c for c in sweep if not c.tag.endswith("backward")]),
        lead("Its backward calls", [c for c in sweep if c.tag.endswith("backward")]),
        lead("Its F64 calls", select(sweep, dtype="f64")),
        lead("Layer norm backward on rows, fp32", layer_backward, 1.5),
        lead("Group norm in NCHW, fp32", group_nchw, 1.5),
    ]


def fusion_figures(cells: list[Cell], family: str) -> list[Figure]:
    text, eager, compiled, most = FUSIONS[family]
    chosen = select(cells, suite="fusions", family=family)
    return [
        over("torch", f"{text}, over eager mode", chosen, eager),
        over("compile", f"{text}, over torch.compile", chosen, compiled),
        cost(f"{text}, over the norm alone", chosen, most),
    ]


def cost_figures(cells: list[Cell]) -> list[Figure]:
    def family(*names: str) -> list[Cell]:
        return select(cells, suite="costs", family=names)

    uncentred = select(cells, suite=("grid", "shapes"), family=("rms", "l2"))
    broadcast = select(cells, suite="sweep", family="broadcast")
    inference = [c for c in select(cells, family="inference") if c.fastest("copy")]
    return [
        cost(
            "Mixed types, `rstd` or `weight_offset`, over the slowest one-type call",
            select(cells, suite="mixes"),
            1.25,
            1.6,
        ),
        cost("RMS and L2, over layer norm", uncentred, worst=1),
        cost("A broadcast residual, over a dense one", broadcast, worst=1),
        Figure(
            "Inference batch norm, over a copy",
            [1 / cell.lead(("copy",)) for cell in inference],
            is_cost=True,
        ),
        cost("Rows whose squares overflow fp32, over ordinary ones", family("overflow")),
        cost("Rows with a NaN, over ordinary ones", family("nan")),
        cost("Rows of zeros or with a large mean, likewise", family("zeros", "large-mean")),
        cost("Backward at 100 times the pixels, per element", family("growth")),
        added_time("A tensor call, above a row call", family("tensor-call")),
        added_time("x and y interleaved in one buffer, above two", family("interleaved"), 50),
    ]


def all_figures(cells: list[Cell]) -> list[Figure]:
    rows = select(cells, suite=("grid", "shapes"))
    return [
        over("other", "Contiguous rows, over the other build", rows, 1, 1 / 1.15),
        *row_figures(cells),
        *sweep_figures(cells),
        *(figure for family in FUSIONS for figure in fusion_figures(cells, family)),
        *cost_figures(cells),
    ]
