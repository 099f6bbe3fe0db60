"""Reads the JSON lines of normops_bench, one file for each suite."""

import json
from dataclasses import dataclass, field
from pathlib import Path

PEERS = ("onednn", "torch", "ort")
NAMES = {
    "ours": "normops",
    "onednn": "oneDNN",
    "torch": "PyTorch",
    "ort": "ONNX Runtime",
    "plain": "plain loop",
    "copy": "copy",
    "base": "base",
}


@dataclass(frozen=True)
class Result:
    name: str
    method: str
    bytes: int
    seconds: float  # 0: not timed
    error: float | None  # None: not finite


@dataclass
class Cell:
    norm: str
    dtype: str
    shape: str
    tag: str = ""
    results: list[Result] = field(default_factory=list)

    @property
    def label(self) -> str:
        return f"{self.norm} {self.dtype} {self.shape} {self.tag}".strip()

    def fastest(self, *names: str) -> Result | None:
        timed = [result for result in self.results if result.name in names and result.seconds]
        return min(timed, key=lambda result: result.seconds, default=None)

    def lead(self, *names: str) -> float:
        """The time per byte of the fastest of those rivals, over ours."""
        ours, rival = self.results[0], self.fastest(*names)
        if rival is None:
            raise LookupError(f"{self.label} has no time for {' or '.join(names)}")
        return (rival.seconds / rival.bytes) / (ours.seconds / ours.bytes)

    def extra_nanoseconds(self) -> float:
        """Our time less the base's."""
        return self.results[0].seconds * (1 - self.lead("base")) * 1e9


@dataclass
class Suite:
    versions: dict[str, str]
    cells: list[Cell]


def read_suite(path: Path) -> Suite:
    versions, *records = map(json.loads, path.read_text().splitlines())
    cells: dict[str, Cell] = {}
    for record in records:
        case = record.pop("case")
        cells.setdefault(case, Cell(*case.split("/")[1:])).results.append(Result(**record))
    return Suite(versions, list(cells.values()))


def read_suites(directory: Path) -> dict[str, Suite]:
    return {path.stem: read_suite(path) for path in directory.glob("*.jsonl")}
