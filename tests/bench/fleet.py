"""`reel leaks --merge` on 1,000 recordings against 100."""
import json
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from measure import Row, Trial, megabytes
from programs import INPUTS, RECORD, REEL
from running import Failure, run, run_for_peak
from windows import seconds

TARGET = 11
AT_ONCE = 20


def record_fleet(folder: Path, count: int) -> list[Path]:
    paths = [folder / f"{number}.reel" for number in range(count)]
    for first in range(0, count, AT_ONCE):
        recorders = [
            subprocess.Popen([RECORD, "-o", path, "--via", "preload", "--sample", "16K", "--label",
                              f"version={number % 4}", "--", "/usr/bin/python3",
                              INPUTS / "slow_service.py"],
                             env={**os.environ, "PYTHONMALLOC": "malloc"},
                             stderr=subprocess.DEVNULL)
            for number, path in enumerate(paths[first:first + AT_ONCE])]
        if any([recorder.wait() for recorder in recorders]):
            raise Failure("a recording failed")
    return paths


def count_stacks(folder: Path, paths: list[Path]) -> int:
    run([REEL, "export", "--format", "speedscope", "--of", "allocated", "--merge", *paths, "-o",
         folder / "stacks.json"], folder)
    return len(json.loads((folder / "stacks.json").read_text())["profiles"][0]["samples"])


def against_a_tenth(trial: Trial) -> Iterator[Row]:
    paths = record_fleet(trial.folder, max(round(100 * trial.scale), 1) * 10)
    fleets = paths[::10], paths
    for symbols in ("lines", "recorded"):
        (few, few_used), (many, many_used) = (
            seconds(trial, "leaks", "--merge", f"--symbols={symbols}", *fleet) for fleet in fleets)
        yield Row(f"at most {TARGET}x", f"**{many / few:.1f}x** ({many:.2f} s against {few:.2f} s; "
                  f"CPU time: {many_used / few_used:.1f}x)", many <= TARGET * few,
                  aspect=f"time, `--symbols {symbols}`")

    # Without debug files, whose readers would set the peak.
    small, large = (
        median(run_for_peak([REEL, "leaks", "--merge", "--symbols=recorded", *fleet],
                            trial.folder)[1] for _ in range(trial.rounds)) for fleet in fleets)
    stacks, more_stacks = (count_stacks(trial.folder, fleet) for fleet in fleets)
    yield Row(f"at most as the distinct stacks: {more_stacks / stacks:.2f}x",
              f"**{large / small:.2f}x** ({megabytes(large)} against {megabytes(small)})",
              large / small <= more_stacks / stacks, aspect="memory")
