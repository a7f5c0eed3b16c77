"""What Python's frames cost, against memray. Both record the Python that memray is installed in."""
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import overhead
from measure import Row, Trial
from programs import INPUTS, Workload, under_reel
from running import Failure

OBJECTS = "--python-objects"
SUBJECTS = ("Python's own allocator", OBJECTS)
SAMPLED_SUBJECTS = (*SUBJECTS, "PYTHONMALLOC=malloc")


def service(trial: Trial) -> Workload:
    python = os.environ.get("REEL_MEMRAY_PYTHON")
    if not python:
        raise Failure("memray comes from conda-forge, and micromamba is not installed")
    return Workload("python3", trial.folder, Path(python).resolve(),
                    [str(INPUTS / "python_service.py"), str(round(12 * trial.scale) or 1)],
                    {"PYTHONHASHSEED": "0"})


def sampled(trial: Trial) -> Iterator[Row]:
    workload = service(trial)
    if trial.subject == "PYTHONMALLOC=malloc":
        workload = replace(workload, environment={**workload.environment, "PYTHONMALLOC": "malloc"})
    options = [trial.subject] if trial.subject == OBJECTS else []
    yield overhead.sampled_cost(trial, workload, "preload", 1.05, *options)


def exact(trial: Trial) -> Iterator[Row]:
    """The workload times itself, which leaves out the import of memray."""
    workload = service(trial)
    has_objects = trial.subject == OBJECTS
    memray = replace(workload, arguments=[
        "-m", "memray", "run", "--native", *["--trace-python-allocators"] * has_objects, "-q", "-f",
        "-o", "memray.bin", *workload.arguments])
    rounds, lost = [], 0
    for _ in range(trial.rounds):
        recording = under_reel(workload, *[OBJECTS] * has_objects)
        rounds.append([float(run.output) for run in (workload.run(), recording.run, memray.run())])
        lost += recording.lost
    untraced, ours, theirs = (min(each[column] for each in rounds) for column in range(3))
    yield Row("faster than `memray run --native`",
              f"**{ours / untraced:.2f}x** (untraced {untraced:.2f} s, "
              f"memray {theirs / untraced:.2f}x)", ours < theirs, lost)
