"""What attaching costs a running process: its throughput, its pause, and what stays behind."""
import os
import re
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from statistics import median

import servers
from measure import Row, Trial
from programs import BUILD, RECORD, count_events
from running import Failure


@contextmanager
def attached(trial: Trial, pid: int, *options: str) -> Iterator[Path]:
    trace = trial.folder / "trace.reel"
    with subprocess.Popen([RECORD, "--via", "inject", *options, "--children", "-p", str(pid), "-o",
                           trace], stderr=subprocess.PIPE, text=True) as recorder:
        assert recorder.stderr
        try:
            if not (line := recorder.stderr.readline()).startswith("reel-record: recording"):
                raise Failure(line)
            yield trace
        finally:
            recorder.send_signal(signal.SIGINT)
            messages = recorder.stderr.read()
    if recorder.returncode or "keeps" in messages:
        raise Failure(messages)


def idle_seconds(core: int) -> float:
    """It counts in hundredths, which the many rounds make up for."""
    fields = re.findall(rf"^cpu{core} (.*)", Path("/proc/stat").read_text(), re.M)[0].split()
    return (int(fields[3]) + int(fields[4])) / os.sysconf("SC_CLK_TCK")


def throughput(trial: Trial) -> Iterator[Row]:
    """One server does the same work untraced, attached and untraced again, in changing order."""
    core = max(os.sched_getaffinity(0))
    with servers.SERVERS[trial.subject](trial.folder) as server:
        def work(is_attached: bool) -> tuple[float, float]:
            with attached(trial, server.pid, "--sample", "512K") if is_attached else nullcontext():
                # The recorder's first samples make it read symbols, which is no lasting cost.
                if is_attached:
                    subprocess.run(server.client, check=True, capture_output=True)
                start, idle = time.monotonic(), idle_seconds(core)
                subprocess.run(server.client, check=True, capture_output=True)
                seconds = time.monotonic() - start
                return seconds, seconds - (idle_seconds(core) - idle)

        rounds, lost = [], 0
        for number in range(trial.rounds):
            order = [(number + step) % 3 for step in range(3)]
            times = {variant: work(variant == 1) for variant in order}
            rounds.append([times[variant] for variant in range(3)])
            lost += count_events(trial.folder / "trace.reel")[1]

    def ratio(variant: int, column: int) -> float:
        return median(each[0][column] / each[variant][column] for each in rounds)

    yield Row("at least 0.97 of untraced",
              f"**{ratio(1, 0):.3f}** (untraced again: {ratio(2, 0):.3f}; "
              f"by the time that its core was busy: {ratio(1, 1):.3f})", ratio(1, 0) >= 0.97, lost)


class Heartbeat:
    def __init__(self, process: "subprocess.Popen[str]"):
        self.process = process
        self.longest_pause()

    def longest_pause(self) -> float:
        """Since the last call."""
        assert self.process.stdin and self.process.stdout
        time.sleep(0.01)
        print(file=self.process.stdin, flush=True)
        return float(self.process.stdout.readline())

    def resident_bytes(self, field: str) -> int:
        summary = Path(f"/proc/{self.process.pid}/smaps_rollup").read_text()
        return int(re.findall(rf"^{field}: +(\d+)", summary, re.M)[0]) << 10


@contextmanager
def heartbeat(threads: int, blocks: int = 0) -> Iterator[Heartbeat]:
    with subprocess.Popen([BUILD / "tests" / "bench" / "heartbeat", str(threads), str(blocks)],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Heartbeat(process)
        finally:
            process.kill()


def pause_under_heaptrack(trial: Trial, threads: int) -> float:
    with heartbeat(threads) as target, subprocess.Popen(
            ["heaptrack", "-o", trial.folder / "heaptrack", "-p", str(target.process.pid)],
            env={**os.environ, "DEBUGINFOD_URLS": ""}, stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL, text=True, start_new_session=True) as peer:
        assert peer.stdout
        try:
            if not any("injection finished" in line for line in peer.stdout):
                raise Failure("heaptrack did not attach")
            return target.longest_pause()
        finally:
            os.killpg(peer.pid, signal.SIGKILL)


def pause(trial: Trial) -> Iterator[Row]:
    """Each round has a new process, since a first attach has the most to do."""
    threads = int(trial.subject.split()[0].replace(",", ""))
    rounds = []
    for _ in range(trial.rounds):
        with heartbeat(threads) as target:
            target.longest_pause()
            unattended = target.longest_pause()
            with attached(trial, target.process.pid, "--sample", "512K"):
                attaching = target.longest_pause()
            rounds.append((attaching, target.longest_pause(), unattended))
    attaching, detaching, unattended = (1000 * median(column) for column in zip(*rounds))
    theirs = 1000 * median(pause_under_heaptrack(trial, threads) for _ in range(3))
    most = 2 if threads <= 16 else 30
    yield Row(f"at most {most} ms",
              f"**{attaching:.1f} ms** to attach, **{detaching:.1f} ms** to detach "
              f"(no tool: {unattended:.1f} ms; `heaptrack -p`: {theirs:,.0f} ms)",
              max(attaching, detaching) <= most)


def left_behind(trial: Trial) -> Iterator[Row]:
    with heartbeat(16) as target:
        before = [target.resident_bytes(field) for field in ("Rss", "Private_Dirty")]
        for _ in range(trial.rounds):
            with attached(trial, target.process.pid) as trace:
                time.sleep(0.5)
        resident, private = ((target.resident_bytes(field) - earlier) >> 10
                             for field, earlier in zip(("Rss", "Private_Dirty"), before))
    yield Row("under 256 KiB", f"**{resident} KiB** ({private} KiB of it private)", resident < 256,
              count_events(trace)[1])


def crowd(trial: Trial) -> Iterator[Row]:
    rounds = []
    for _ in range(trial.rounds):
        with servers.nginx(trial.folder, 300) as server:
            while len(server.children()) < 300:
                time.sleep(0.1)
            start = time.monotonic()
            with attached(trial, server.pid, "--sample", "512K"):
                attaching = time.monotonic() - start
                subprocess.run(server.client, check=True, capture_output=True)
                start = time.monotonic()
            rounds.append((attaching, time.monotonic() - start))
    attaching, detaching = (median(column) for column in zip(*rounds))
    yield Row("at most 2 s each way",
              f"**{attaching:.2f} s** to attach, **{detaching:.2f} s** to detach",
              max(attaching, detaching) <= 2)
