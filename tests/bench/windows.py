"""A window of a hundredth of a long trace against the whole."""
import json
import resource
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import programs
from measure import Row, Trial
from programs import REEL, Workload, under_reel
from running import run

SUBJECTS = ("python3", "churn")
TARGET = 0.05
# Where a window starts, in hundredths of the trace.
PLACES = (0, 50, 99)


def long_workload(trial: Trial) -> Workload:
    """It has about 200 million events."""
    if trial.subject == "python3":
        return programs.python3(trial.folder, 1, max(round(152 * trial.scale), 1))
    return programs.churn(trial.folder, 25 * trial.scale)


def seconds(trial: Trial, *arguments: str | Path) -> tuple[float, float]:
    """The medians of the time that passes and of the processor time."""
    def once() -> tuple[float, float]:
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        passed = run([REEL, *arguments], trial.folder).seconds
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return passed, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime

    passed, used = zip(*(once() for _ in range(trial.rounds)))
    return median(passed), median(used)


def against_whole(trial: Trial) -> Iterator[Row]:
    recording = under_reel(long_workload(trial), "--via", "preload")
    length = json.loads(run([REEL, "verify", "--json", recording.path],
                            trial.folder).output)["duration_ns"]
    indexed = trial.folder / "indexed.reel"
    indexing = run([REEL, "cut", recording.path, "--index", "-o", indexed], trial.folder).seconds
    growth = indexed.stat().st_size / recording.path.stat().st_size - 1
    for query, path in (("top --of allocated", recording.path), ("leaks", recording.path),
                        ("leaks", indexed)):
        whole, whole_used = seconds(trial, *query.split(), recording.path)
        parts = [seconds(trial, *query.split(), path, "--from", f"{length * place // 100}ns",
                         "--to", f"{length * (place + 1) // 100}ns") for place in PLACES]
        shares = ", ".join(f"{passed / whole:.1%}" for passed, _ in parts)
        used = ", ".join(f"{used / whole_used:.1%}" for _, used in parts)
        index = f"; the index took {indexing / whole:.1f} wholes and added {growth:.0%} to the file"
        yield Row(f"at most {TARGET:.0%}, at the start, the middle and the end",
                  f"**{shares}** of {whole:.1f} s for {recording.events:,} events "
                  f"(CPU time: {used}){index * (path == indexed)}",
                  max(parts)[0] <= TARGET * whole, recording.lost,
                  f"`{query}`" + ", after `cut --index`" * (path == indexed))
