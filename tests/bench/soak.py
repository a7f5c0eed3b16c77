#!/usr/bin/python3
"""Records redis-server under load with --keep, and checks that the recorder's memory and
descriptors stay flat and that it leaves nothing in the kernel. It needs root.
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
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from footprint import SAME_MEMORY, memory_with_buffers
from measure import megabytes
from programs import RECORD, REEL, ask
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


def flatness(readings: list[Reading]) -> Iterator[tuple[str, bool]]:
    """The first fifth is for warming up. The rest is compared half with half."""
    fifth = len(readings) // 5
    halves = readings[fifth:3 * fifth], readings[3 * fifth:]
    early, late = (max(each.memory for each in half) for half in halves)
    yield f"memory: {megabytes(early)}, then {megabytes(late)}", late <= SAME_MEMORY * early
    # A dump holds a second descriptor for each part while it lasts.
    early, late = (min(each.descriptors for each in half) for half in halves)
    yield f"descriptors: {early}, then {late}", late <= early + 1
    early, late = (max(each.disk for each in half) for half in halves)
    yield f"parts on disk: {megabytes(early)}, then {megabytes(late)}", late <= 2 * early


def soak(folder: Path, seconds: float) -> Iterator[tuple[str, bool]]:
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

    traces = sorted(folder.glob("soak*"))
    yield f"{len(traces)} traces and nothing else", len(traces) == DUMPS + 1
    for trace in traces:
        info = json.loads(ask(REEL, "info", "--json", trace))
        yield (f"{trace.name}: {sum(info['events'].values()):,} events in "
               f"{info['duration_ns'] / 1e9:.1f} s, {info['checkpoint_blocks']:,} earlier blocks, "
               f"{info['lost']:,} lost", info["complete"] and info["events"]["alloc"] > 0)


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev soak", description=__doc__)
    parser.add_argument("--seconds", type=float, default=300, help="default: 300")
    seconds = parser.parse_args().seconds
    if seconds < 20:
        parser.error("--seconds must be at least 20")
    failed = False
    with tempfile.TemporaryDirectory(prefix="reel-soak-") as folder:
        for finding, passed in soak(Path(folder), seconds):
            print("ok    " if passed else "FAILED", finding, flush=True)
            failed |= not passed
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
