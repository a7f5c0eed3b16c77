"""Real servers on the loopback, each with a client that gives it a fixed amount of work."""
import os
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from programs import ask
from running import Command, Failure

NGINX_SETTINGS = """daemon off; worker_processes {workers}; pid nginx.pid; error_log error.log;
events {{}}
http {{ access_log off; keepalive_requests 1000000000;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .;
    scgi_temp_path .; server {{ listen 127.0.0.1:{port}; return 200 "hello"; }} }}
"""
NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


@dataclass(frozen=True)
class Server:
    pid: int
    client: Command

    def children(self) -> list[int]:
        listed = Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text()
        return list(map(int, listed.split()))


def on_core(choose: Callable[[set[int]], int]) -> Command:
    return ["taskset", "-c", str(choose(os.sched_getaffinity(0)))]


def free_port() -> int:
    with socket.socket() as trial:
        trial.bind(("127.0.0.1", 0))
        return int(trial.getsockname()[1])


def listens(port: int) -> bool:
    with socket.socket() as trial:
        return trial.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def serving(folder: Path, port: int, command: Command, client: Command) -> Iterator[Server]:
    """The server and its client each get a core."""
    with subprocess.Popen([*on_core(max), *command], cwd=folder, stdout=subprocess.DEVNULL,
                          stderr=subprocess.DEVNULL) as process:
        try:
            client = [*on_core(min), *client]
            deadline = time.monotonic() + 30
            # redis-benchmark spins for ever if nothing listens yet.
            while not listens(port) or subprocess.run(client, capture_output=True).returncode:
                if time.monotonic() > deadline or process.poll() is not None:
                    raise Failure(f"{command[0]} does not answer on port {port}")
                time.sleep(0.1)
            yield Server(process.pid, client)
        finally:
            process.terminate()


def redis(folder: Path, depth: int = 1) -> AbstractContextManager[Server]:
    port = free_port()
    return serving(folder, port,
                   ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""],
                   ["redis-benchmark", "-p", str(port), "-t", "set", "-r", "10000", "-d", "100",
                    "-q",
                    "-P", str(depth), "-n", str(160_000 if depth > 1 else 20_000)])


def nginx(folder: Path, workers: int = 1) -> AbstractContextManager[Server]:
    port = free_port()
    (folder / "nginx.conf").write_text(NGINX_SETTINGS.format(workers=workers, port=port))
    return serving(folder, port, ["nginx", "-p", folder, "-e", "error.log", "-c", "nginx.conf"],
                   ["ab", "-k", "-c", "32", "-n", "20000", f"http://127.0.0.1:{port}/"])


@contextmanager
def postgresql(folder: Path) -> Iterator[Server]:
    """Each run of the client connects anew, so the forks of its backends are in the figure."""
    port = free_port()
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    user = NOBODY if os.geteuid() == 0 else []
    folder.chmod(0o777)
    ask(*user, programs / "initdb", "-U", "bench", "-A", "trust", "--no-sync", folder / "data")
    bench: Command = [programs / "pgbench", "-h", "127.0.0.1", "-p", str(port), "-U", "bench"]
    with serving(folder, port,
                 [*user, programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(port),
                  "-k",
                  "", "-c", "fsync=off", "-c", "autovacuum=off"],
                 [*bench, "-i", "-s", "2", "postgres"]) as server:
        yield Server(server.pid,
                     [*on_core(min), *bench, "-n", "-S", "-c", "4", "-t", "2500", "postgres"])


SERVERS: dict[str, Callable[[Path], AbstractContextManager[Server]]] = {
    "redis": redis, "redis, pipelined": lambda folder: redis(folder, 16), "nginx": nginx,
    "PostgreSQL": postgresql}
