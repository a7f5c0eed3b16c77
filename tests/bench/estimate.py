"""The slowdown that the recorder states, against the true one.

The truth is the target's CPU time for the same work, traced and untraced. The statement comes from
a run under a --max-overhead that nothing meets, so it covers only the target's first half second.
"""
import re
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import programs
from measure import Row, Trial
from programs import RECORD, WORKLOADS
from running import Command, Failure, processor_seconds

SUBJECTS = (*WORKLOADS, "churn on jemalloc", "redis", "redis, pipelined", "nginx")
LIMIT = ["--max-overhead", "0.0001"]
# Each way has the scales at which a traced workload outlasts the statement, and not by minutes.
WAYS: dict[str, tuple[list[str], dict[str, float]]] = {
    "uprobes": (["--via", "uprobe"], {"python3": 0.1, "sqlite3": 0.4, "churn": 0.4}),
    "preload": (["--via", "preload"], {"sqlite3": 2, "churn": 5}),
    "preload, sampled": (["--via", "preload", "--sample", "512K"], {"sqlite3": 2, "churn": 20}),
    "inject": (["--via", "inject"], {"sqlite3": 2, "churn": 5}),
    "inject, sampled": (["--via", "inject", "--sample", "512K"], {"sqlite3": 2, "churn": 20}),
}
NGINX_SETTINGS = """daemon off; master_process off; pid nginx.pid; error_log error.log; events {{}}
http {{ access_log off; keepalive_requests 1000000000;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .;
    scgi_temp_path .; server {{ listen unix:{socket}; return 200 "hello"; }} }}
"""


def stated_factor(messages: str) -> float:
    found = re.search(r"cost the target about (\S+)% more time", messages)
    if not found:
        raise Failure("the recorder stated no slowdown")
    return 1 + float(found[1]) / 100


def compare(way: str, rounds: list[tuple[float, float]]) -> Row:
    stated, true = (median(each[column] for each in rounds) for column in range(2))
    return Row("0.5 to 2", f"**{stated / true:.2f}** (stated {stated:.3g}x, true {true:.3g}x)",
               0.5 <= stated / true <= 2, aspect=way)


def on_workload(trial: Trial) -> Iterator[Row]:
    name = trial.subject.split()[0]
    allocator = programs.with_jemalloc(profiled=False) if name != trial.subject else []
    for way, (options, scales) in WAYS.items():
        if allocator and way != "uprobes":
            continue
        workload = WORKLOADS[name](trial.folder, trial.scale * scales.get(name, 1))
        recorder: Command = [RECORD, *options, "-o", trial.folder / "trace.reel"]

        def run(*tracer: str | Path) -> tuple[float, str]:
            report = trial.folder / "time"
            messages = subprocess.run(
                [*tracer, "time", "-f", "%U %S", "-o", report, "env",
                 *(f"{key}={value}" for key, value in workload.environment.items()), *allocator,
                 workload.program, *workload.arguments],
                cwd=trial.folder, check=True, text=True, capture_output=True).stderr
            return sum(map(float, report.read_text().split())), messages

        yield compare(way, [(stated_factor(run(*recorder, *LIMIT, "--")[1]),
                             run(*recorder, "--")[0] / run()[0]) for _ in range(trial.rounds)])


@contextmanager
def started(*command: str | Path) -> Iterator["subprocess.Popen[str]"]:
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE,
                          text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


def make_load(path: Path, request: bytes, last_word: bytes, depth: int) -> Callable[[], int]:
    """The result keeps the server busy for a second, and gives the number of its answers."""
    deadline = time.monotonic() + 10
    while not path.exists() and time.monotonic() < deadline:
        time.sleep(0.05)

    def load() -> int:
        with socket.socket(socket.AF_UNIX) as client:
            client.connect(str(path))
            answers, end = 0, time.monotonic() + 1
            while time.monotonic() < end:
                client.sendall(request * depth)
                received = b""
                while received.count(last_word) < depth:
                    if not (piece := client.recv(1 << 16)):
                        raise Failure("the server hung up")
                    received += piece
                answers += depth
            return answers
    return load


def on_server(trial: Trial) -> Iterator[Row]:
    path = trial.folder / "socket"
    command: Command = ["redis-server", "--port", "0", "--unixsocket", path, "--save", ""]
    request, last_word = b"*3\r\n$3\r\nSET\r\n$3\r\nkey\r\n$5\r\nvalue\r\n", b"OK"
    if trial.subject == "nginx":
        (trial.folder / "nginx.conf").write_text(NGINX_SETTINGS.format(socket=path))
        command = ["nginx", "-p", trial.folder, "-e", "error.log", "-c", "nginx.conf"]
        request, last_word = b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n", b"hello"
    with started(*command) as server:
        load = make_load(path, request, last_word, 16 if "pipelined" in trial.subject else 1)

        def time_for_request() -> float:
            before = processor_seconds(server.pid)
            answers = load()
            return (processor_seconds(server.pid) - before) / answers

        def traced(*options: str) -> tuple[float, str]:
            with started(RECORD, "--via", "uprobe", *options, "-o", trial.folder / "trace.reel",
                         "-p", str(server.pid)) as recorder:
                assert recorder.stderr
                recorder.stderr.readline()
                # The recorder makes its estimate during the first second, which has its own cost.
                load()
                seconds = time_for_request()
                recorder.terminate()
                return seconds, recorder.stderr.read()

        yield compare("uprobes", [(stated_factor(traced(*LIMIT)[1]),
                                   traced()[0] / time_for_request()) for _ in range(trial.rounds)])


def stated_against_true(trial: Trial) -> Iterator[Row]:
    return on_workload(trial) if trial.subject.split()[0] in WORKLOADS else on_server(trial)
