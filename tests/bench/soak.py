#!/usr/bin/python3
"""Records with --keep, and checks that the recorder's memory and descriptors stay flat: on
redis-server under load, where it must also leave nothing in the kernel, and on workers whose code
and stacks are ever new. It needs root.
"""
import argparse
import json
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from footprint import SAME_MEMORY, memory_with_buffers
from measure import megabytes
from programs import BUILD, RECORD, REEL, ask
from running import Command

DUMPS = 4


@dataclass(frozen=True)
class Reading:
    memory: int
    descriptors: int
    disk: int


@contextmanager
def running(command: Command) -> Iterator["subprocess.Popen[bytes]"]:
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


def comes_true(condition: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + 30
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.1)
    return condition()


def kernel_objects(pid: int) -> set[tuple[str, str]]:
    """The BPF programs, maps and links that the process holds, by kind and id."""
    text = "".join(path.read_text() for path in Path(f"/proc/{pid}/fdinfo").iterdir())
    return set(re.findall(r"^(prog|map|link)_id:\s+(\d+)", text, re.MULTILINE))


def is_loaded(kind: str, number: str) -> bool:
    return not subprocess.run(["bpftool", kind, "show", "id", number],
                              capture_output=True).returncode


def code_of(pid: int) -> list[bytes]:
    """A uprobe that is still set shows as a changed byte here."""
    spans = re.findall(r"^(\w+)-(\w+) r-xp .* /", Path(f"/proc/{pid}/maps").read_text(),
                       re.MULTILINE)
    code = []
    with open(f"/proc/{pid}/mem", "rb") as memory:
        for start, end in spans:
            memory.seek(int(start, 16))
            code.append(memory.read(int(end, 16) - int(start, 16)))
    return code


def watch(recorder: "subprocess.Popen[bytes]", folder: Path, seconds: float) -> list[Reading]:
    """Takes a reading each second, and asks for the dumps on the way."""
    readings = []
    started = time.monotonic()
    dumps = 0
    while (elapsed := time.monotonic() - started) < seconds and recorder.poll() is None:
        with suppress(FileNotFoundError):
            readings.append(Reading(memory_with_buffers(recorder.pid),
                                    len(list(Path(f"/proc/{recorder.pid}/fd").iterdir())),
                                    sum(part.stat().st_size for part in folder.glob("*.parts/*"))))
        if elapsed > seconds * (dumps + 1) / (DUMPS + 1):
            dumps += 1
            recorder.send_signal(signal.SIGUSR1)
        time.sleep(1)
    return readings


def flatness(readings: list[Reading], passing_descriptors: int = 1) -> Iterator[tuple[str, bool]]:
    """The first fifth is for warming up. The rest is compared half with half."""
    fifth = len(readings) // 5
    halves = readings[fifth:3 * fifth], readings[3 * fifth:]
    early, late = (max(each.memory for each in half) for half in halves)
    yield f"memory: {megabytes(early)}, then {megabytes(late)}", late <= SAME_MEMORY * early
    # A dump holds a second descriptor for each part while it lasts.
    early, late = (min(each.descriptors for each in half) for half in halves)
    yield f"descriptors: {early}, then {late}", late <= early + passing_descriptors
    early, late = (max(each.disk for each in half) for half in halves)
    yield f"parts on disk: {megabytes(early)}, then {megabytes(late)}", late <= 2 * early


def soak_redis(folder: Path, seconds: float) -> Iterator[tuple[str, bool]]:
    socket = folder / "socket"
    with running(["redis-server", "--port", "0", "--unixsocket", socket, "--save", "", "--dir",
                  folder]) as server:
        yield "redis-server listens", comes_true(socket.exists)
        with running(["redis-benchmark", "-s", socket, "-l", "-q", "-c", "4", "-n", "20000",
                      "-r", "20000", "-d", "100", "-t", "set,get,lpush,lpop,hset"]):
            untouched = code_of(server.pid)
            with running([RECORD, "--via", "uprobe", "--keep", f"{seconds / 10}s", "-o",
                          folder / "soak.reel", "-p",
                          str(server.pid)]) as recorder:
                yield from flatness(watch(recorder, folder, seconds))
                held = kernel_objects(recorder.pid)
                yield "probes were set", code_of(server.pid) != untouched
                recorder.terminate()
                yield "the recorder ends cleanly", recorder.wait() == 0
            yield (f"none of its {len(held)} BPF objects is left",
                   bool(held) and comes_true(lambda: not any(is_loaded(*each) for each in held)))
            yield "no probe is left", code_of(server.pid) == untouched
            yield "redis-server answers", ask("redis-cli", "-s", socket, "ping") == "PONG"


def run_workers(recorder: "subprocess.Popen[bytes]", until: float) -> int:
    """Has ever_new fork about ten workers a second, and counts them."""
    assert recorder.stdin and recorder.stdout
    workers = 0
    while time.monotonic() < until:
        recorder.stdin.write(b"\n")
        perf_map = Path(f"/tmp/perf-{int(recorder.stdout.readline())}.map")
        time.sleep(0.1)
        perf_map.unlink()
        recorder.stdin.write(b"\n")
        workers += 1
    return workers


def soak_ever_new(folder: Path, seconds: float) -> Iterator[tuple[str, bool]]:
    stacks = 100
    command: Command = [RECORD, "--keep", f"{seconds / 10}s", "-o", folder / "soak.reel", "--",
                        BUILD / "tests" / "fixtures" / "ever_new", str(stacks), "fork"]
    with subprocess.Popen(command, bufsize=0, stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as recorder, ThreadPoolExecutor() as pool:
        workers = pool.submit(run_workers, recorder, time.monotonic() + seconds + 2)
        # An ended worker's perf map takes two until it is retired, along with about four others.
        yield from flatness(watch(recorder, folder, seconds), passing_descriptors=10)
        yield (f"{workers.result():,} workers made {workers.result() * stacks:,} stacks",
               workers.result() > seconds)
    yield "the recorder ends cleanly", recorder.returncode == 0


WORKLOADS = {"redis": soak_redis, "ever-new": soak_ever_new}


def soak(workload: str, folder: Path, seconds: float) -> Iterator[tuple[str, bool]]:
    yield from WORKLOADS[workload](folder, seconds)
    traces = sorted(folder.glob("soak*"))
    yield f"{len(traces)} traces and nothing else", len(traces) == DUMPS + 1
    for trace in traces:
        info = json.loads(ask(REEL, "info", "--json", trace))
        yield (f"{trace.name}: {sum(info['events'].values()):,} events in "
               f"{info['duration_ns'] / 1e9:.1f} s, {info['checkpoint_blocks']:,} earlier blocks, "
               f"{info['lost']:,} lost", info["complete"] and info["events"]["alloc"] > 0)


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev soak", description=__doc__)
    parser.add_argument("--seconds", type=float, default=300, help="for each; default: 300")
    parser.add_argument("--only", choices=WORKLOADS)
    options = parser.parse_args()
    if options.seconds < 20:
        parser.error("--seconds must be at least 20")
    failed = False
    for workload in [options.only] if options.only else WORKLOADS:
        with tempfile.TemporaryDirectory(prefix="reel-soak-") as folder:
            for finding, passed in soak(workload, Path(folder), options.seconds):
                print("ok    " if passed else "FAILED", f"{workload}: {finding}", flush=True)
                failed |= not passed
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
