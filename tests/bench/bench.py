#!/usr/bin/python3
"""Measures Reel against its targets and its peers, and prints the result as a Markdown table.

It exits with 1 if a measure could not be taken. A missed target is only reported.
"""
import argparse
import os
import platform
import re
import sys
import tempfile
from pathlib import Path

import attach
import crowds
import estimate
import fleet
import footprint
import overhead
import python_frames
import scan
import servers
import waits
import windows
from measure import Measure, Trial
from programs import WORKLOADS, ask

ALL = tuple(WORKLOADS)
MEASURES = {
    "servers": Measure("throughput, attached with `--sample 512K`", tuple(servers.SERVERS), 41,
                       attach.throughput),
    "inject-sample": Measure("CPU time, injected with `--sample 512K`", ALL, 5,
                             overhead.injected_and_sampled),
    "inject": Measure("time added, injected", ALL, 5, overhead.injected),
    "pause": Measure("median pause", ("16 threads", "1,000 threads"), 31, attach.pause),
    "left": Measure("resident after detaching", ("16 threads",), 3, attach.left_behind),
    "prefork": Measure("attaching to nginx", ("300 workers",), 3, attach.crowd),
    "preload": Measure("time added, preload", ALL, 5, overhead.preload),
    "sample": Measure("CPU time, preload with `--sample 512K`", ALL, 5,
                      overhead.preloaded_and_sampled),
    "python-sample": Measure("CPU time with Python's frames, `--sample 512K`",
                             python_frames.SAMPLED_SUBJECTS, 5, python_frames.sampled),
    "python": Measure("time with Python's frames", python_frames.SUBJECTS, 3, python_frames.exact),
    "workers": Measure("memory for each worker", ("300 workers",), 1, crowds.workers),
    "threads": Measure("the target's CPU time for 10 M events", ("500 threads",), 5,
                       crowds.threads),
    "uprobes": Measure("time added, uprobes", ALL, 5, overhead.uprobes),
    "estimate": Measure("stated slowdown against true", estimate.SUBJECTS, 3,
                        estimate.stated_against_true),
    "census": Measure("`--census`", ("10 M blocks",), 5, scan.census),
    "scan": Measure("a launched run with `--scan`", ("python3",), 3, scan.against_valgrind),
    "cpu": Measure("`--cpu` at 99 Hz", ("a busy thread",), 3, overhead.cpu),
    "off-cpu": Measure("throughput with `--off-cpu`", ("redis",), 41, waits.throughput),
    "size": Measure("bytes an event", ALL, 1, footprint.heap_size),
    "cpu-size": Measure("size of a CPU trace at 997 Hz", ("python3",), 1, footprint.cpu_size),
    "leaks": Measure("`reel leaks`", ("python3",), 9, footprint.leaks),
    "stacks": Measure("1 M distinct stacks", ("branches",), 3, footprint.many_stacks),
    "recorder": Measure("recorder", ("preload", "uprobe"), 3, footprint.recorder),
    "scaling": Measure("`reel leaks` on ten times the events", ("churn",), 3, footprint.scaling),
    "window": Measure("a window of 1% against the whole", windows.SUBJECTS, 3,
                      windows.against_whole),
    "merge": Measure("merging 1,000 recordings against 100", ("python3",), 5,
                     fleet.against_a_tenth),
    "symbols": Measure("`reel symbolize`", ("four programs",), 2, footprint.symbol_lookup),
}
PEER_PACKAGES = ("heaptrack", "bpftrace", "libjemalloc2", "linux-perf", "valgrind", "gdb")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("measures", nargs="*", metavar="MEASURE",
                        help=f"any of {', '.join(MEASURES)}; default: all")
    parser.add_argument("--rounds", type=int, help="default: 1 to 41, by the measure")
    parser.add_argument("--scale", type=float, default=1,
                        help="of the workloads; the targets are for 1, the default")
    parser.add_argument("--workload", action="append", choices=ALL,
                        help="only this one, where a measure has several; repeatable")
    arguments = parser.parse_args()
    for name in arguments.measures:
        if name not in MEASURES:
            parser.error(f"there is no measure '{name}'; choose from {', '.join(MEASURES)}")
    if arguments.scale < 0.02 or (arguments.rounds is not None and arguments.rounds < 1):
        parser.error("--rounds must be at least 1, and --scale at least 0.02")
    return arguments


def describe_machine() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")
    text = (f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}, "
            f"{memory / (1 << 30):.0f} GiB, Linux {platform.release()}, "
            f"load {os.getloadavg()[0]:.1f} at the start.")
    try:
        versions = ask("dpkg-query", "-W", "-f", "${Package} ${Version}\n", *PEER_PACKAGES)
    except Exception:
        return text
    return f"{text}\nPeers: {', '.join(versions.splitlines())}."


def print_row(*cells: str) -> None:
    print("|", " | ".join(cell.replace("|", "/") for cell in cells), "|", flush=True)


def take(measure: Measure, subject: str, arguments: argparse.Namespace) -> bool:
    """Prints its rows. Whatever goes wrong is a row too, so that the other measures still run."""
    with tempfile.TemporaryDirectory(prefix="reel-bench-") as folder:
        trial = Trial(subject, Path(folder), arguments.rounds or measure.rounds, arguments.scale)
        try:
            for row in measure.run(trial):
                print_row(measure.title + (f": {row.aspect}" if row.aspect else ""), subject,
                          row.target, row.measured, row.verdict,
                          "" if row.lost is None else f"{row.lost:,}")
        except Exception as failure:
            print_row(measure.title, subject, "", " ".join(str(failure).split()), "failed", "")
            return False
    return True


def main() -> int:
    arguments = parse_arguments()
    print(describe_machine())
    print(f"Workloads at scale {arguments.scale:g}. Under uprobes they are "
          f"{overhead.UPROBE_SCALE:.0%} of that, and cc1plus compiles a smaller file.\n")
    print_row("measure", "on", "target", "measured", "result", "events lost")
    print("|---" * 6 + "|")
    taken = []
    for name in arguments.measures or MEASURES:
        measure = MEASURES[name]
        chosen = measure.subjects == ALL and arguments.workload
        taken += [take(measure, subject, arguments) for subject in chosen or measure.subjects]
    return int(not all(taken))


if __name__ == "__main__":
    sys.exit(main())
