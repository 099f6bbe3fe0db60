"""The results as Markdown and as CSV."""

import csv
import os
import platform
import re
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path

from figures import FUSIONS, ROW_TYPES, Figure, fusion_figures, over
from results import NAMES, PEERS, Cell, Result, select

LIBRARIES = ("ours", "onednn", "torch", "ort")


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def machine(versions: dict[str, str]) -> str:
    report = subprocess.check_output(["lscpu"], text=True, env={**os.environ, "LC_ALL": "C"})
    cpu = dict(re.findall(r"^\s*([^:\n]+): +(.+)$", report, re.MULTILINE))
    facts = ("CPU family", "Model", "CPU(s)", "L2 cache", "L3 cache", "Hypervisor vendor")
    details = ", ".join(f"{fact} {cpu[fact]}" for fact in facts if fact in cpu)
    software = ", ".join(f"{NAMES[name]} {versions[name]}" for name in LIBRARIES)
    return (
        f"- Machine: {cpu['Model name']}, {platform.machine()} ({details}).\n"
        f"- Software: {software}. Compiler: {versions['compiler']}.\n"
        f"- The plain loop's builds: {versions['plain']}."
    )


def figure_table(heading: str, figures: list[Figure]) -> str:
    rows = ([f.text, str(len(f.values)), f.show(f.mean), f.show(f.worst)] for f in figures)
    return table([heading, "Cases", "Mean", "Worst"], rows)


def entry(figure: Figure) -> str:
    return f"{figure.show(figure.mean)} ({figure.show(figure.worst)})" if figure.values else ""


def peer_table(cells: list[Cell]) -> str:
    by_type = [select(cells, suite="grid", dtype=dtype) for dtype in ROW_TYPES]
    return table(
        ["Lead in the grid, over", *(name for name, *_ in ROW_TYPES.values())],
        ([NAMES[peer], *(entry(over(peer, "", grid)) for grid in by_type)] for peer in PEERS),
    )


def fusion_table(cells: list[Cell]) -> str:
    return table(
        ["Call", "Lead over eager mode", "Lead over `torch.compile`", "Cost over the norm alone"],
        ([text, *map(entry, fusion_figures(cells, name))] for name, (text, *_) in FUSIONS.items()),
    )


def losses(cells: list[Cell]) -> str:
    """Each family in which a peer wins a case."""
    families: dict[str, list[Cell]] = {}
    for cell in cells:
        if cell.fastest(*PEERS):
            families.setdefault(f"`{cell.suite}/{cell.family}`", []).append(cell)
    rows = []
    for family, members in families.items():
        if lost := [cell for cell in members if cell.lead() < 1]:
            worst = min(lost, key=Cell.lead)
            winner = next(name for name in PEERS if worst.fastest(name) is worst.fastest(*PEERS))
            count, case = f"{len(lost)} of {len(members)}", worst.label.split(" ", 1)[1]
            rows.append([family, count, case, f"{worst.lead():.2f}x", NAMES[winner]])
    if not rows:
        return "No peer was faster in any case of this run."
    return table(["Family", "Cases lost", "The worst", "Lead", "Lost to"], rows)


def accuracy_table(cells: list[Cell]) -> str:
    def error(result: Result) -> str:
        if result.error is None:
            return "NaN"
        return f"{float(f'{result.error * 2**23:.2g}'):,.10g}"

    def row(cell: Cell) -> list[str]:
        # A peer's first method is its own operator.
        own = [next(result for result in cell.results if result.name == name) for name in LIBRARIES]
        return [cell.label, *map(error, own)]

    header = ["Input", *(NAMES[name] for name in LIBRARIES)]
    return table(header, map(row, select(cells, suite="accuracy")))


def write_csv(cells: list[Cell], path: Path) -> None:
    def microseconds(result: Result | None) -> str:
        return f"{float(f'{result.seconds * 1e6:.4g}'):g}" if result else ""

    with path.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        times = [f"{name}_us" for name in NAMES]
        writer.writerow(["suite", "family", "type", "shape", "tag", *times, "lead", "base", "cost"])
        for cell in cells:
            if not cell.ours.seconds:
                continue
            base = cell.slowest_base()
            writer.writerow(
                [
                    *(cell.suite, cell.family, cell.dtype, cell.shape, cell.tag),
                    *(microseconds(cell.fastest(name)) for name in NAMES),
                    f"{cell.lead():.2f}" if cell.fastest(*PEERS) else "",
                    *((base.name, f"{cell.cost():.2f}") if base else ("", "")),
                ]
            )
