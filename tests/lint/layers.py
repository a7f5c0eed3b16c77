"""Checks that every #include points down the layers of docs/architecture.md, and in no circle."""

import graphlib
import re
import sys
from pathlib import Path
from typing import Iterator, NamedTuple

# Each program's layers, from the top. Two folders in one string do not include each other.
SHARED = ["format/live", "format", "common/python", "common/unwind", "common"]
PROGRAMS = [
    ["analyzer/cli", "analyzer/commands", "analyzer/views", "analyzer/models analyzer/edit",
     "analyzer/playback", "analyzer/symbols", "analyzer/emit", *SHARED],
    ["recorder/cli recorder/without_bpf", "recorder/session", "recorder/sources",
     "recorder/stacks recorder/uprobes",
     "recorder/targets", "recorder/kernel", "recorder/pipeline", "recorder/system",
     "recorder/agent/hooks recorder/agent/injected", "recorder/agent/calls",
     "recorder/agent/engine", "recorder/agent/injection",
     "recorder/agent/ring recorder/agent/patches",
     "recorder/agent", "bpf", *SHARED],
]
RANKS = [{layer: rank for rank, line in enumerate(program) for layer in line.split()}
         for program in PROGRAMS]
LAYERS = sorted({layer for ranks in RANKS for layer in ranks}, key=len, reverse=True)
TOP_FOLDERS = sorted({layer.split("/")[0] for layer in LAYERS})


class Include(NamedTuple):
    file: Path
    line: int
    target: Path

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: includes {self.target}"


def includes(root: Path, file: Path) -> Iterator[Include]:
    for number, line in enumerate((root / file).read_text().splitlines(), 1):
        match = re.match(r'\s*#\s*include\s+"(?!skeletons/)(.*)"', line)
        if match:
            yield Include(file, number, Path(match[1]))


def layer_of(file: Path) -> str | None:
    if ".." in file.parts:
        return None
    return next((layer for layer in LAYERS if file.is_relative_to(layer)), None)


def folder_of(file: Path) -> str:
    """Code in arch/NAME belongs to the folder that holds it."""
    return str(file.parent).split("/arch/")[0]


def may_include(upper: str, lower: str) -> bool:
    return upper == lower or any(
        upper in ranks and lower in ranks and ranks[upper] < ranks[lower] for ranks in RANKS)


def faults(root: Path) -> Iterator[str]:
    edges: dict[str, dict[str, Include]] = {}
    for file in sorted(path.relative_to(root) for top in TOP_FOLDERS
                       for path in (root / top).rglob("*.[ch]")):
        upper = layer_of(file)
        if not upper:
            yield f"{file}: is in no layer"
            continue
        for include in includes(root, file):
            lower = layer_of(include.target)
            if not lower:
                yield f"{include}, which is not a path from the top of the tree into a layer"
            elif not may_include(upper, lower):
                yield f"{include}, but {lower} is not below {upper}"
            elif folder_of(file) != folder_of(include.target):
                edges.setdefault(folder_of(file), {})[folder_of(include.target)] = include
    try:
        graphlib.TopologicalSorter(edges).prepare()
    except graphlib.CycleError as error:
        circle = error.args[1][::-1]
        for source, target in zip(circle, circle[1:]):
            yield f"{edges[source][target]}, in the circle {' -> '.join(circle)}"


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(sys.argv[1]))) or 0)
