"""The results as Markdown."""

import os
import platform
import re
import subprocess
from collections.abc import Iterable, Sequence

from results import NAMES, PEERS, Cell, Result, Suite
from targets import Target, over_all

SUITES = {
    "grid": "Row calls.",
    "embeddings": "Row calls on a table of embeddings.",
    "shapes": "Row calls on other models' shapes.",
    "avx2": "The grid in fp32, with normops and oneDNN both held to AVX2.",
    "threads": "Tensor calls through `normops/openmp.h`. Everyone has two threads.",
    "layouts": "Channels of NCHW, group norm (batch, group, channel, pixel) and q heads in QKV.",
    "backward": "Every gradient that the norm has.",
    "overhead": "A dense tensor call. The base is the row call.",
    "variants": "Strides, mixed types and flags. The base is the row call.",
    "growth": "The base is a tenth of the size.",
    "hard": "The base has normally distributed rows, or a stride of 4192 for one of 4096.",
    "consumer": "Every time includes one read of the output, whose size ends the case's name.",
}


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def number(value: float) -> str:
    """Three digits, without an exponent."""
    return f"{float(f'{value:.3g}'):,.10g}"


def machine(suites: dict[str, Suite]) -> str:
    report = subprocess.check_output(["lscpu"], text=True, env={**os.environ, "LC_ALL": "C"})
    cpu = dict(re.findall(r"^\s*([^:\n]+): +(.+)$", report, re.MULTILINE))
    facts = ("CPU family", "Model", "CPU(s)", "L2 cache", "L3 cache", "Hypervisor vendor")
    details = ", ".join(f"{fact} {cpu[fact]}" for fact in facts if fact in cpu)
    versions = suites["grid"].versions
    software = ", ".join(f"{NAMES[name]} {versions[name]}" for name in ("ours", *PEERS))
    return (
        f"- Machine: {cpu['Model name']}, {platform.machine()} ({details}).\n"
        f"- Software: {software}. Compiler: {versions['compiler']}."
    )


def target_table(targets: list[Target]) -> str:
    def row(target: Target) -> list[str]:
        figure = target.measured()
        if target.goal is None:
            return [target.text, target.show(figure), "", ""]
        goal = f"{'at most ' if target.at_most else ''}{target.goal:g}{target.unit}"
        verdict = "met" if target.meets(figure) else "**missed**"
        if missed := target.missed_cells():
            verdict += f" in {len(missed)} of {len(target.cells)}"
        return [target.text, target.show(figure), goal, verdict]

    return table(["Figure", "Measured", "Target", ""], [row(t) for t in targets if t.cells])


def losses(suites: dict[str, Suite], targets: list[Target]) -> str:
    """Cells that miss a target for every cell, then any other in which a rival is faster."""
    groups = {
        target.text: [f"{cell.label} ({target.show(target.figure(cell))})" for cell in missed]
        for target in targets
        if (missed := target.missed_cells())
    }
    for name in ("avx2", "threads", "backward"):
        cells = suites[name].cells if name in suites else []
        if slower := [f"{c.label} ({over_all(c):.2f}x)" for c in cells if over_all(c) < 1]:
            groups[f"Slower than a peer in `{name}`"] = slower
    lines = [f"- {text}: {', '.join(cells)}." for text, cells in groups.items()]
    return "\n".join(lines) or "No cell is slower than a rival, and none misses its target."


def cell_table(cells: list[Cell]) -> str:
    entered = {result.name for cell in cells for result in cell.results}
    names = [name for name in NAMES if name in entered]
    groups = {"peers": PEERS, "plain loop": ("plain",), "copy": ("copy",), "base": ("base",)}
    leads = {f"over {text}": group for text, group in groups.items() if entered & set(group)}

    def time(cell: Cell, name: str) -> str:
        if fastest := cell.fastest(name):
            return number(fastest.seconds * 1e6)
        return "wrong" if any(result.name == name for result in cell.results) else "-"

    def row(cell: Cell) -> list[str]:
        ratios = [f"{cell.lead(*rivals):.2f}" for rivals in leads.values()]
        return [cell.label, *(time(cell, name) for name in names), *ratios]

    return table(["Case", *(NAMES[name] for name in names), *leads], map(row, cells))


def cell_tables(suites: dict[str, Suite]) -> str:
    return "\n\n".join(
        f"## {name}\n\n{text}\n\n{cell_table(suites[name].cells)}"
        for name, text in SUITES.items()
        if name in suites
    )


def accuracy_table(cells: list[Cell]) -> str:
    names = ("ours", *PEERS)

    def error(result: Result) -> str:
        return "NaN" if result.error is None else number(float(f"{result.error * 2**23:.2g}"))

    def row(cell: Cell) -> list[str]:
        # A peer's first method is its own operator.
        own = [next(result for result in cell.results if result.name == name) for name in names]
        return [cell.label, *map(error, own)]

    return table(["Input", *(NAMES[name] for name in names)], map(row, cells))
