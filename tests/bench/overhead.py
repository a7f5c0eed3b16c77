"""What recording costs the target.

Each round runs every variant once. Their fastest runs are compared, since a shared machine only
ever adds time. That still varies by more than sampling costs, so for sampling the variants run at
the same time on one core, where the machine slows them alike.
"""
from collections.abc import Callable, Iterator
from statistics import median

import programs
from measure import Row, Trial
from programs import WORKLOADS, Workload, under_reel
from running import Command, Failure, Run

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


def added_time(trial: Trial, workload: Workload, via: str, name: str, peer: Peer,
               most: float) -> Row:
    plain, recordings = [], []
    for _ in range(trial.rounds):
        plain.append(workload.run().target_seconds)
        recordings.append(under_reel(workload, "--via", via))
        peer.take_turn()
    untraced, ours = min(plain), min(each.run.target_seconds for each in recordings)
    lost = sum(each.lost for each in recordings)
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


def injected(trial: Trial) -> Iterator[Row]:
    workload = WORKLOADS[trial.subject](trial.folder, trial.scale)
    peer = Peer(lambda: programs.under_heaptrack(workload))
    yield added_time(trial, workload, "inject", "heaptrack", peer, 1 / 4)


def uprobes(trial: Trial) -> Iterator[Row]:
    workload = WORKLOADS[trial.subject](trial.folder, trial.scale * UPROBE_SCALE)
    peer = Peer(lambda: programs.under_bpftrace(workload))
    yield added_time(trial, workload, "uprobe", "bpftrace", peer, 0.6)


def sampled_cost(trial: Trial, workload: Workload, via: str, most: float, *options: str) -> Row:
    """A second untraced run shows the method's own error."""
    trace = trial.folder / "trace.reel"
    recorder: Command = [programs.RECORD, "--via", via, "--sample", "512K", *options, "-o", trace,
                         "--"]
    rounds, lost = [], 0
    for _ in range(trial.rounds):
        untraced, traced, again = programs.side_by_side(workload, [], recorder, [])
        plain, profiled = programs.side_by_side(workload, programs.with_jemalloc(profiled=False),
                                                programs.with_jemalloc(profiled=True))
        rounds.append((traced / untraced, again / untraced, profiled / plain))
        lost += programs.count_events(trace)[1]
    ours, control, theirs = (median(each[column] for each in rounds) for column in range(3))
    return Row(f"at most {most}x untraced",
               f"**{ours:.3f}x** (untraced again: {control:.3f}x; "
               f"jemalloc's profiler: {theirs:.2f}x)", ours <= most, lost)


def sampled(trial: Trial, via: str, most: float) -> Iterator[Row]:
    yield sampled_cost(trial, WORKLOADS[trial.subject](trial.folder, trial.scale), via, most)


def preloaded_and_sampled(trial: Trial) -> Iterator[Row]:
    return sampled(trial, "preload", 1.2 if trial.subject == "churn" else 1.03)


def injected_and_sampled(trial: Trial) -> Iterator[Row]:
    return sampled(trial, "inject", 1.25 if trial.subject == "churn" else 1.04)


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
