"""Prints the targets and losses of a run and, on request, writes its figures into the docs."""

import argparse
import re
from pathlib import Path

import plot
import tables
from figures import (
    DATA_COSTS,
    Figure,
    all_figures,
    cost_figures,
    listed_costs,
    row_figures,
    scaling_figures,
    sweep_figures,
    transformers_figure,
    type_figures,
)
from results import Cell, read_run, select


def replace_sections(page: Path, sections: dict[str, str]) -> None:
    """Rewrites whatever stands between `<!-- bench:NAME -->` and `<!-- /bench -->`."""
    marked = re.compile(r"<!-- bench:(\w+) -->.*?<!-- /bench -->", re.DOTALL)
    text, count = marked.subn(
        lambda match: f"<!-- bench:{match[1]} -->\n\n{sections[match[1]]}\n\n<!-- /bench -->",
        page.read_text(),
    )
    if count:
        page.write_text(text)


def write_docs(docs: Path, versions: dict[str, str], cells: list[Cell]) -> None:
    sections = {
        "machine": tables.machine(versions),
        "peers": tables.peer_table(cells),
        "rows": tables.figure_table("Lead over the fastest peer", row_figures(cells)),
        "sweep": tables.figure_table("Lead over PyTorch", sweep_figures(cells)),
        "scaling": tables.figure_table("Gain over one thread", scaling_figures(cells)),
        "fusions": tables.fusion_table(cells),
        "transformers": tables.entry(transformers_figure(cells)),
        "costs": tables.figure_table("Cost", cost_figures(cells)),
        "data": tables.figure_table("Cost over ordinary data", listed_costs(cells, DATA_COSTS)),
        "losses": tables.losses(cells),
        "accuracy": tables.accuracy_table(cells),
    }
    for page in docs.glob("*.md"):
        replace_sections(page, sections)
    tables.write_csv(cells, docs / "performance.csv")
    plot.draw_grid(select(cells, suite="grid"), versions["ours"], docs / "performance.png")
    plot.draw_sweep(select(cells, suite="sweep"), versions["ours"], docs / "performance-sweep.png")


def print_targets(figures: list[Figure]) -> None:
    def verdict(figure: Figure, value: float, goal: float | None) -> str:
        if goal is None:
            return f"{figure.show(value):>8}"
        met = "met" if figure.meets(value, goal) else "MISSED"
        return f"{figure.show(value):>8} {met} {figure.show(goal)}"

    print(f"\n{'':72}{'mean':>8}{'worst':>24}")
    for f in figures:
        if f.values:
            mean, worst = verdict(f, f.mean, f.mean_goal), verdict(f, f.worst, f.worst_goal)
            print(f"{f.text:72}{mean:24}{worst}")


def headline(cells: list[Cell]) -> str:
    figures = [*type_figures(cells, "grid", "The grid"), sweep_figures(cells)[0]]
    return tables.figure_table("For the README", figures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="what normops_bench --json wrote")
    parser.add_argument("--docs", type=Path, help="the docs directory; needs a full run")
    arguments = parser.parse_args()

    versions, cells = read_run(arguments.results)
    if not any(cell.ours.seconds for cell in cells):
        return
    print_targets(all_figures(cells))
    print("", tables.losses(cells), sep="\n")
    if arguments.docs:
        write_docs(arguments.docs, versions, cells)
        print("", headline(cells), sep="\n")


if __name__ == "__main__":
    main()
