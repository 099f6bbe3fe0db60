"""The grid as a picture."""

from pathlib import Path

from matplotlib.figure import Figure
from results import Suite
from targets import over_peers, select

NORMS = {"rms": "RMS", "fused": "fused add + RMS", "layer": "layer", "l2": "L2"}
COLOURS = ("#0072b2", "#56b4e9", "#e69f00", "#009e73")
DTYPES = {"f32": "fp32", "bf16": "bf16", "f16": "fp16"}
BAR_WIDTH = 0.21


def draw(grid: Suite, path: Path) -> None:
    shapes = list(dict.fromkeys(cell.shape for cell in grid.cells))
    figure = Figure(figsize=(9, 6.5), layout="constrained")
    panels = figure.subplots(len(DTYPES), sharex=True)
    for panel, (dtype, dtype_name) in zip(panels, DTYPES.items(), strict=True):
        for index, (norm, norm_name) in enumerate(NORMS.items()):
            leads = [over_peers(cell) for cell in select(grid.cells, dtype=dtype, norm=norm)]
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
        f"normops {grid.versions['ours']} over the fastest of oneDNN, PyTorch and ONNX Runtime,"
        " one thread"
    )
    figure.savefig(path, dpi=100, metadata={"Software": None})
