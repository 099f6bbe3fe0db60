"""How each figure follows from the cells, and the target that it has."""

from dataclasses import dataclass
from statistics import fmean, geometric_mean

from results import PEERS, Cell, select

Goal = float | None

# By type: its name, and the targets for the mean lead and the worst one on contiguous rows.
ROW_TYPES = {"f32": ("fp32", 1.2, 0.95), "bf16": ("bf16", 1.7, 1.2), "f16": ("fp16", 1.9, 1.3)}

# By family: its name, and its targets over eager mode, over torch.compile and as the worst cost.
FUSIONS: dict[str, tuple[str, Goal, Goal, Goal]] = {
    "gate-after": ("RMS, then a SiLU gate", 3, 1.5, 3.8),
    "gate-first": ("A SiLU gate, then RMS", 2, 1.2, None),
    "group-silu-nchw": ("Group norm + SiLU, NCHW", 2, 1.5, None),
    "group-silu-nhwc": ("Group norm + SiLU, NHWC", 2, 1.5, None),
    "rotary": ("RMS on heads of 128, then rotary embedding", None, 1.5, 2),
    "i8": ("RMS into I8, a scale per row", 6, 2.5, 2),
    "f8": ("RMS into F8_E4M3, a scale per 128", 5, 2.5, 3),
    "q8_0": ("RMS into Q8_0", None, None, 1.7),
    "q8_k": ("RMS into Q8_K", None, None, 2),
}

# By family of the suite `costs`: its name, and the target for its worst case.
OPTION_COSTS: dict[str, tuple[str, Goal]] = {
    "sliced-heads": ("Heads sliced from a QKV buffer, over dense ones", 1.5),
    "weighted-heads": ("A weight for each head, over a shared one", 1.5),
    "unrounded-sum": ("`UNROUNDED_SUM`, over a fused add", 1.25),
    "gate-first": ("A gate before the norm, over one after it", 1.3),
    "given-scale": ("I8 with a given scale, over a dynamic one", 1.1),
    "zero-points": ("I8 with zero points by 32, over none", 1.6),
    "input-bias": ("An input bias, over the fused add without it", 1.3),
    "relu": ("ReLU, over the norm alone", 1.5),
    "gelu": ("GELU, over SiLU", 1.6),
    "gelu-tanh": ("GELU's tanh form, over SiLU", 1.6),
    "one-row-rstd": ("One row of 1,024 with `rstd`, over one without", 1.5),
    "one-row-unrounded": ("That row with `UNROUNDED_SUM`, over a fused add", 1.6),
    "one-row-q8_0": ("That row into Q8_0, over the norm alone", 3),
    "one-row-gate": ("That row with a SiLU gate, over the norm alone", 5),
    "rows-of-8": ("Rows of 8, per element, over rows of 80", 4),
    "rows-of-16": ("Rows of 16, likewise", 2),
    "rows-of-20": ("Rows of 20, likewise", 3),
}
DATA_COSTS: dict[str, tuple[str, Goal]] = {
    "overflow": ("Rows whose squares overflow fp32", None),
    "large-mean": ("Layer norm of rows whose mean is 100 times their spread", None),
    "zeros": ("Rows of zeros", None),
    "padding": ("Backward where half of the rows are zeros, at an eps of 1e-5 or 1e-12", 2),
    "not-finite": ("NaN or infinity in every row or column of x or dy, or in the weight", 5),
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


def lead(text: str, cells: list[Cell], mean: Goal = None, worst: Goal = None) -> Figure:
    return Figure(text, [c.lead() for c in cells if c.fastest(*PEERS)], mean, worst)


def over(rival: str, text: str, cells: list[Cell], mean: Goal = None, worst: Goal = None) -> Figure:
    return Figure(text, [c.lead((rival,)) for c in cells if c.fastest(rival)], mean, worst)


def cost(text: str, cells: list[Cell], mean: Goal = None, worst: Goal = None) -> Figure:
    return Figure(text, [c.cost() for c in cells if c.slowest_base()], mean, worst, is_cost=True)


def added_time(text: str, cells: list[Cell], worst: Goal = None) -> Figure:
    values = [cell.extra_nanoseconds() for cell in cells if cell.slowest_base()]
    return Figure(text, values, None, worst, is_cost=True, unit=" ns")


def type_figures(cells: list[Cell], suite: str, text: str) -> list[Figure]:
    return [
        lead(f"{text}, {name}", select(cells, suite=suite, dtype=dtype), mean, worst)
        for dtype, (name, mean, worst) in ROW_TYPES.items()
    ]


def row_figures(cells: list[Cell]) -> list[Figure]:
    return [
        *type_figures(cells, "grid", "The grid"),
        *type_figures(cells, "shapes", "Other widths"),
        lead("Two threads each, fp32", select(cells, suite="threads", dtype="f32"), 1.7, 0.9),
        lead("Two threads each, bf16", select(cells, suite="threads", dtype="bf16"), 1.7, 0.9),
    ]


def sweep_figures(cells: list[Cell]) -> list[Figure]:
    sweep = select(cells, suite="sweep")
    fp32 = select(sweep, dtype="f32")
    layer_backward = [c for c in select(fp32, family="backward-rows") if "-layer" in c.tag]
    group_nchw = select(fp32, family="image", tag="sd-unet,nchw")
    return [
        lead("The whole sweep", sweep, 2.6, 0.95),
        lead("Its forward calls", [c for c in sweep if not c.tag.endswith("backward")]),
        lead("Its backward calls", [c for c in sweep if c.tag.endswith("backward")]),
        lead("Its F64 calls", select(sweep, dtype="f64")),
        lead("Layer norm backward on rows, fp32", layer_backward, 1.6),
        lead("Group norm in NCHW, fp32", group_nchw, 1.5),
    ]


def fusion_figures(cells: list[Cell], family: str) -> list[Figure]:
    text, eager, compiled, most = FUSIONS[family]
    chosen = select(cells, suite="fusions", family=family)
    return [
        over("torch", f"{text}, over eager mode", chosen, eager),
        over("compile", f"{text}, over torch.compile", chosen, compiled),
        cost(f"{text}, over the norm alone", chosen, worst=most),
    ]


def transformers_figure(cells: list[Cell]) -> Figure:
    return over("transformers", "Norm and rotary embedding, over Transformers' Qwen3", cells, 5)


def listed_costs(cells: list[Cell], families: dict[str, tuple[str, Goal]]) -> list[Figure]:
    return [
        cost(text, select(cells, suite="costs", family=family), worst=goal)
        for family, (text, goal) in families.items()
    ]


def cost_figures(cells: list[Cell]) -> list[Figure]:
    def family(*names: str) -> list[Cell]:
        return select(cells, suite="costs", family=names)

    uncentred = select(cells, suite=("grid", "shapes"), family=("rms", "l2"))
    broadcast = select(cells, suite="sweep", family="broadcast")
    inference = [c for c in select(cells, family="inference") if c.fastest("copy")]
    return [
        *listed_costs(cells, OPTION_COSTS),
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
        cost("Backward at 100 times the pixels, per element", family("growth")),
        added_time("A tensor call, above a row call", family("tensor-call")),
        added_time("x and y interleaved in one buffer, above two", family("interleaved"), 50),
    ]


def scaling_figures(cells: list[Cell]) -> list[Figure]:
    def gain(text: str, family: str, mean: float, worst: float) -> Figure:
        chosen = select(cells, suite="scaling", family=family)
        return Figure(text, [1 / c.cost() for c in chosen if c.slowest_base()], mean, worst)

    return [
        gain("Two OpenMP threads", "two", 1.7, 1.2),
        gain("32 simulated cores", "simulated", 12, 7),
    ]


def all_figures(cells: list[Cell]) -> list[Figure]:
    rows = select(cells, suite=("grid", "shapes"))
    return [
        over("other", "Contiguous rows, over the other build", rows, 1, 1 / 1.15),
        *row_figures(cells),
        *sweep_figures(cells),
        *scaling_figures(cells),
        *(figure for family in FUSIONS for figure in fusion_figures(cells, family)),
        transformers_figure(cells),
        *cost_figures(cells),
        *listed_costs(cells, DATA_COSTS),
    ]
