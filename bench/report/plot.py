"""The grid and the sweep as pictures."""

from pathlib import Path

from matplotlib.figure import Figure
from results import Cell, select

NORMS = {"rms": "RMS", "fused": "fused add + RMS", "layer": "layer", "l2": "L2"}
COLOURS = ("#0072b2", "#56b4e9", "#e69f00", "#009e73")
DTYPES = {"f32": "fp32", "bf16": "bf16", "f16": "fp16"}
BAR_WIDTH = 0.21


def draw_grid(grid: list[Cell], version: str, path: Path) -> None:
    shapes = list(dict.fromkeys(cell.shape for cell in grid))
    figure = Figure(figsize=(9, 6.5), layout="constrained")
    panels = figure.subplots(len(DTYPES), sharex=True)
    for panel, (dtype, dtype_name) in zip(panels, DTYPES.items(), strict=True):
        for index, (norm, norm_name) in enumerate(NORMS.items()):
            leads = [cell.lead() for cell in select(grid, dtype=dtype, family=norm)]
            places = [place + (index - 1.5) * BAR_WIDTH for place in range(len(shapes))]
            bars = panel.bar(places, leads, BAR_WIDTH, color=COLOURS[index], label=norm_name)
            panel.bar_label(bars, fmt="%.1f", fontsize=8)
        panel.axhline(1, color="black", linewidth=0.8, linestyle="--", label="fastest peer")
        panel.set_ylabel(f"{dtype_name} speed-up")
        panel.margins(x=0.01, y=0.12)
        panel.spines[["top", "right"]].set_visible(False)
    panels[-1].set_xticks(range(len(shapes)), [shape.replace("x", " x ") for shape in shapes])
    panels[-1].set_xlabel("rows x columns")
    panels[0].legend(ncols=5, frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1))
    figure.suptitle(
        f"normops {version} on one thread, over the fastest of\n"
        "oneDNN, PyTorch, torch.compile, ONNX Runtime and a plain loop"
    )
    figure.savefig(path, dpi=100, metadata={"Software": None})


def draw_sweep(sweep: list[Cell], version: str, path: Path) -> None:
    families = list(dict.fromkeys(cell.family for cell in sweep))
    figure = Figure(figsize=(9, 5.5), layout="constrained")
    panel = figure.subplots()
    for index, (dtype, name) in enumerate({**DTYPES, "f64": "F64"}.items()):
        cells = select(sweep, dtype=dtype)
        places = [families.index(cell.family) + (index - 1.5) * 0.12 for cell in cells]
        panel.scatter([cell.lead() for cell in cells], places, 18, COLOURS[index], label=name)
    panel.axvline(1, color="black", linewidth=0.8, linestyle="--", label="PyTorch")
    panel.set_xscale("log", base=2)
    panel.xaxis.set_major_formatter("{x:g}x")
    panel.set_xlabel("speed-up; each dot is one job")
    panel.set_yticks(range(len(families)), families)
    panel.invert_yaxis()
    panel.grid(color="0.92")
    panel.set_axisbelow(True)
    panel.spines[["top", "right"]].set_visible(False)
    panel.legend(ncols=5, frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1))
    figure.suptitle(f"normops {version} on one thread, over PyTorch's fastest way in eager mode")
    figure.savefig(path, dpi=100, metadata={"Software": None})
