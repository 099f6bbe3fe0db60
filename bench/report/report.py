"""Prints the targets and losses of a run and, on request, writes its figures into the docs."""

import argparse
import re
from pathlib import Path

import plot
import tables
from results import read_suites
from targets import all_targets


def replace_sections(page: Path, sections: dict[str, str]) -> None:
    """Rewrites whatever stands between `<!-- bench:NAME -->` and `<!-- /bench -->`."""
    marked = re.compile(r"<!-- bench:(\w+) -->.*?<!-- /bench -->", re.DOTALL)
    text, count = marked.subn(
        lambda match: f"<!-- bench:{match[1]} -->\n\n{sections[match[1]]}\n\n<!-- /bench -->",
        page.read_text(),
    )
    if count:
        page.write_text(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="a directory of SUITE.jsonl files")
    parser.add_argument("--docs", type=Path, help="the docs directory; needs a full run")
    arguments = parser.parse_args()

    suites = read_suites(arguments.results)
    targets = all_targets(suites)
    sections = {"targets": tables.target_table(targets), "losses": tables.losses(suites, targets)}
    print("", *sections.values(), sep="\n\n")
    if arguments.docs:
        sections["machine"] = tables.machine(suites)
        sections["cells"] = tables.cell_tables(suites)
        sections["accuracy"] = tables.accuracy_table(suites["accuracy"].cells)
        for page in arguments.docs.glob("*.md"):
            replace_sections(page, sections)
        plot.draw(suites["grid"], arguments.docs / "performance.png")


if __name__ == "__main__":
    main()
