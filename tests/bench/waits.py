"""What following its waits costs a server."""
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from statistics import median

import servers
from measure import Row, Trial
from programs import RECORD, count_events
from running import Failure


@contextmanager
def following(pid: int, trace: Path) -> Iterator[None]:
    with subprocess.Popen([RECORD, "--off-cpu", "--children", "-p", str(pid), "-o", trace],
                          stderr=subprocess.PIPE, text=True) as recorder:
        assert recorder.stderr
        try:
            if not (line := recorder.stderr.readline()).startswith("reel-record: recording"):
                raise Failure(line)
            yield
        finally:
            recorder.send_signal(signal.SIGINT)
            messages = recorder.stderr.read()
    if recorder.returncode:
        raise Failure(messages)


def switches(pid: int) -> int:
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[2])


def throughput(trial: Trial) -> Iterator[Row]:
    """One server does the same work untraced, followed and untraced again, in changing order."""
    trace = trial.folder / "trace.reel"
    with servers.SERVERS[trial.subject](trial.folder) as server:
        def work(is_followed: bool) -> tuple[float, float]:
            with following(server.pid, trace) if is_followed else nullcontext():
                # The first stacks make the recorder read unwind tables, which is no lasting cost.
                if is_followed:
                    subprocess.run(server.client, check=True, capture_output=True)
                start, before = time.monotonic(), switches(server.pid)
                subprocess.run(server.client, check=True, capture_output=True)
                seconds = time.monotonic() - start
                return seconds, (switches(server.pid) - before) / seconds

        rounds, lost = [], 0
        for number in range(trial.rounds):
            order = [(number + step) % 3 for step in range(3)]
            rounds.append({variant: work(variant == 1) for variant in order})
            lost += count_events(trace)[1]

    followed, again = (median(each[0][0] / each[variant][0] for each in rounds)
                       for variant in (1, 2))
    yield Row("at least 0.95 of untraced",
              f"**{followed:.3f}** (untraced again: {again:.3f}; "
              f"{median(each[1][1] for each in rounds):,.0f} switches a second)",
              followed >= 0.95, lost)
