"""What the agent costs a target with hundreds of processes or threads."""
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from statistics import median

import programs
from measure import Row, Trial
from programs import under_reel

WORKERS = 300
PAIRS_A_WORKER = 200_000
FEW_THREADS, MANY_THREADS = 16, 500
PAIRS_OF_ALL_THREADS = 5_000_000


def proportional_kib(pid: int) -> int:
    """Its share of its pages, and its page tables. The rings are left to the workers."""
    text = "".join(Path(f"/proc/{pid}/{name}").read_text() for name in ("smaps_rollup", "status"))
    return sum(map(int, re.findall(r"^(?:Pss_Anon|Pss_File|VmPTE):\s+(\d+)", text, re.MULTILINE)))


def workers(trial: Trial) -> Iterator[Row]:
    workload = programs.crowd(trial.folder, "workers", WORKERS,
                              round(WORKERS * PAIRS_A_WORKER * trial.scale))
    sizes, in_workers, in_recorder, lost = [], [], [], 0

    def sample(pid: int) -> None:
        with suppress(OSError):
            sizes.append(proportional_kib(pid))

    for _ in range(trial.rounds):
        sizes.clear()
        recording = under_reel(workload, "--via", "preload", sample=sample)
        in_workers.append((int(recording.run.output) - int(workload.run().output)) / WORKERS)
        in_recorder.append(max(sizes) / WORKERS)
        lost += recording.lost
    worker, recorder = median(in_workers), median(in_recorder)
    yield Row("under 1 MiB", f"**{worker + recorder:.0f} KiB** ({worker:.0f} in the worker, "
              f"{recorder:.0f} in the recorder)", worker + recorder < 1024, lost)


def threads(trial: Trial) -> Iterator[Row]:
    seconds: dict[int, list[float]] = {FEW_THREADS: [], MANY_THREADS: []}
    lost = 0
    for _ in range(trial.rounds):
        for count, times in seconds.items():
            workload = programs.crowd(trial.folder, "threads", count,
                                      round(PAIRS_OF_ALL_THREADS * trial.scale))
            recording = under_reel(workload, "--via", "preload")
            times.append(float(recording.run.output.split()[-1]))
            lost += recording.lost
    few, many = min(seconds[FEW_THREADS]), min(seconds[MANY_THREADS])
    yield Row(f"at most 3x that of {FEW_THREADS} threads",
              f"**{many / few:.2f}x** ({many:.2f} s against {few:.2f} s)", many <= 3 * few, lost)
