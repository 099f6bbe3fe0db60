"""Reads the JSON lines of normops_bench."""

import json
from dataclasses import dataclass, field
from pathlib import Path

PEERS = ("onednn", "torch", "compile", "ort", "plain")
NAMES = {
    "ours": "normops",
    "onednn": "oneDNN",
    "torch": "PyTorch",
    "compile": "torch.compile",
    "ort": "ONNX Runtime",
    "transformers": "Transformers",
    "plain": "plain loop",
    "copy": "copy",
}


@dataclass(frozen=True)
class Result:
    name: str
    method: str
    base: bool
    elements: int
    seconds: float  # 0: not timed
    error: float | None  # None: not finite

    @property
    def seconds_per_element(self) -> float:
        return self.seconds / self.elements


@dataclass
class Cell:
    suite: str
    family: str
    dtype: str
    shape: str
    tag: str = ""
    results: list[Result] = field(default_factory=list)

    @property
    def label(self) -> str:
        return f"{self.family} {self.dtype} {self.shape} {self.tag}".strip()

    @property
    def ours(self) -> Result:
        return self.results[0]

    def fastest(self, *names: str) -> Result | None:
        timed = [result for result in self.results if result.name in names and result.seconds]
        return min(timed, key=lambda result: result.seconds, default=None)

    def slowest_base(self) -> Result | None:
        bases = [result for result in self.results if result.base and result.seconds]
        return max(bases, key=lambda result: result.seconds, default=None)

    def over(self, rival: Result | None) -> float:
        if rival is None:
            raise LookupError(f"{self.suite} {self.label} lacks a rival's time")
        return rival.seconds_per_element / self.ours.seconds_per_element

    def lead(self, names: tuple[str, ...] = PEERS) -> float:
        """The time of the fastest of those rivals, over ours."""
        return self.over(self.fastest(*names))

    def cost(self) -> float:
        """Our time per element over the base's."""
        return 1 / self.over(self.slowest_base())

    def extra_nanoseconds(self) -> float:
        return self.ours.seconds * (1 - 1 / self.cost()) * 1e9


def read_run(path: Path) -> tuple[dict[str, str], list[Cell]]:
    """The versions of the contenders, and the cells."""
    versions, *records = map(json.loads, path.read_text().splitlines())
    cells: dict[str, Cell] = {}
    for record in records:
        case = record.pop("case")
        cells.setdefault(case, Cell(*case.split("/"))).results.append(Result(**record))
    return versions, list(cells.values())


def select(cells: list[Cell], **wanted: str | tuple[str, ...]) -> list[Cell]:
    """The cells in which each named field has the given value, or one of the given values."""
    for name, values in wanted.items():
        allowed = (values,) if isinstance(values, str) else values
        cells = [cell for cell in cells if getattr(cell, name) in allowed]
    return cells
