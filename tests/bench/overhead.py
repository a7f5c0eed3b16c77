"""What recording costs the target.

Each round runs every variant once. Their fastest runs are compared, since a shared machine only
ever adds time, and moves a median by more than sampling costs.
"""
from collections.abc import Callable, Iterator
from statistics import median

import programs
from measure import Row, Trial
from programs import WORKLOADS, Workload, under_reel
from running import Failure, Run

# Uprobes cost microseconds a call under either tool, which makes a whole workload take minutes.
UPROBE_SCALE = 0.05


class Peer:
    """Once it has failed it is not run again."""

    def __init__(self, run: Callable[[], Run]):
        self.run = run
        self.times: list[float] = []
        self.failure = ""

    def take_turn(self) -> None:
        try:
            if not self.failure:
                self.times.append(self.run().target_seconds)
        except (Failure, OSError) as failure:
            self.failure = str(failure)


def race(trial: Trial, workload: Workload, options: list[str],
         *peers: Peer) -> tuple[float, float, int]:
    """Seconds untraced, seconds under Reel, and the events lost."""
    untraced, recordings = [], []
    for _ in range(trial.rounds):
        untraced.append(workload.run().target_seconds)
        recordings.append(under_reel(workload, *options))
        for peer in peers:
            peer.take_turn()
    return (min(untraced), min(each.run.target_seconds for each in recordings),
            sum(each.lost for each in recordings))


def added_time(trial: Trial, workload: Workload, via: str, name: str, peer: Peer,
               most: float) -> Row:
    untraced, ours, lost = race(trial, workload, ["--via", via], peer)
    target = f"at most {most:.2f} of {name}'s"
    times = f"untraced {untraced:.2f} s, Reel {ours / untraced:.2f}x"
    if peer.failure:
        return Row(target, f"{times}; {peer.failure}", None, lost)
    theirs = min(peer.times)
    ratio = (ours - untraced) / (theirs - untraced)
    return Row(target, f"**{ratio:.2f}** ({times}, {name} {theirs / untraced:.2f}x)",
               theirs > untraced and ratio <= most, lost)


def preload(trial: Trial) -> Iterator[Row]:
    workload = WORKLOADS[trial.subject](trial.folder, trial.scale)
    peer = Peer(lambda: programs.under_heaptrack(workload))
    yield added_time(trial, workload, "preload", "heaptrack", peer, 1 / 5)


def uprobes(trial: Trial) -> Iterator[Row]:
    workload = WORKLOADS[trial.subject](trial.folder, trial.scale * UPROBE_SCALE)
    peer = Peer(lambda: programs.under_bpftrace(workload))
    yield added_time(trial, workload, "uprobe", "bpftrace", peer, 0.6)


def sampled(trial: Trial) -> Iterator[Row]:
    """jemalloc's profiler is compared with jemalloc without it."""
    workload = WORKLOADS[trial.subject](trial.folder, trial.scale)
    plain = Peer(lambda: programs.under_jemalloc(workload, profiled=False))
    profiled = Peer(lambda: programs.under_jemalloc(workload, profiled=True))
    untraced, ours, lost = race(trial, workload, ["--via", "preload", "--sample", "512K"],
                                plain, profiled)
    theirs = (plain.failure or profiled.failure
              or f"{min(profiled.times) / min(plain.times):.2f}x")
    most = 1.2 if trial.subject == "churn" else 1.03
    yield Row(f"at most {most}x untraced",
              f"**{ours / untraced:.3f}x** (jemalloc's profiler: {theirs})",
              ours / untraced <= most, lost)


def cpu(trial: Trial) -> Iterator[Row]:
    workload = programs.interrupted(trial.folder, 5 * trial.scale)
    in_target, in_recorder, lost = [], [], 0
    for _ in range(trial.rounds):
        untraced = float(workload.run().output)
        recording = under_reel(workload, "--cpu=99")
        in_target.append(float(recording.run.output) - untraced)
        in_recorder.append(recording.run.tracer_processor_seconds / recording.run.target_seconds)
        lost += recording.lost
    interrupts, recorder = max(median(in_target), 0), median(in_recorder)
    yield Row("under 1% of a core",
              f"**{interrupts + recorder:.2%}** (interrupts {interrupts:.2%}, "
              f"recorder {recorder:.2%})", interrupts + recorder < 0.01, lost)
