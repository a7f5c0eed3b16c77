"""Healthy servers on Unix sockets. Each is warmed up, and under load until its block is left."""
import os
import signal
import socket
import subprocess
import threading
from contextlib import contextmanager
from pathlib import Path

from support.harness import run
from support.needs import need_program
from support.processes import started, wait_until

QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
NOBODY = [] if os.geteuid() else ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]

NGINX_SETTINGS = """daemon off; worker_processes 2; pid nginx.pid; error_log error.log;
events {{}}
http {{ access_log off; gzip on; gzip_min_length 0; open_file_cache max=20;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .;
    scgi_temp_path .; server {{ listen unix:{folder}/socket; root {folder}; }} }}
"""


@contextmanager
def serving(command, ending=signal.SIGTERM):
    with started(*command, **QUIET) as server:
        try:
            yield server.pid
        finally:
            server.send_signal(ending)
            server.wait()


@contextmanager
def redis(folder):
    """It is full, and each new key evicts another."""
    client = [need_program("redis-benchmark"), "-s", folder / "socket", "-t", "set", "-d", 1000,
              "-r", 10**9, "-c", 4, "-P", 4, "-q"]
    with serving([need_program("redis-server"), "--port", 0, "--unixsocket", folder / "socket",
                  "--save", "", "--dir", folder, "--maxmemory", "100mb", "--maxmemory-policy",
                  "allkeys-lru"]) as pid:
        wait_until(lambda: run("redis-cli", "-s", folder / "socket", "ping", status=None).stdout,
                   "redis answers")
        run(*client, "-n", 200_000)
        with started(*client, "-n", 10**9, **QUIET):
            yield pid


def fetch_pages(folder, count):
    for number in range(count):
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(folder / "socket"))
            connection.sendall(f"GET /{number}.html HTTP/1.1\r\nHost: a\r\nConnection: close\r\n"
                               "Accept-Encoding: gzip\r\n\r\n".encode())
            assert connection.makefile("rb").read().startswith(b"HTTP/1.1 200")


@contextmanager
def nginx(folder):
    """It has more files than its cache of open ones holds."""
    pages = 50
    for number in range(pages):
        (folder / f"{number}.html").write_text(f"page {number}\n" * 100)
    (folder / "nginx.conf").write_text(NGINX_SETTINGS.format(folder=folder))
    is_over = threading.Event()

    def load():
        while not is_over.is_set():
            fetch_pages(folder, pages)

    with serving([need_program("nginx"), "-p", folder, "-e", "error.log", "-c",
                  "nginx.conf"]) as pid:
        wait_until((folder / "nginx.pid").exists, "nginx listens")
        for _ in range(10):
            fetch_pages(folder, pages)
        (client := threading.Thread(target=load)).start()
        try:
            yield pid
        finally:
            is_over.set()
            client.join()


@contextmanager
def postgresql(folder):
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    reach = ["-h", folder, "-U", "test"]
    run(*NOBODY, programs / "initdb", "-U", "test", "-A", "trust", "--no-sync", folder / "data",
        cwd=folder)

    def count_transactions():
        return int(run(programs / "psql", *reach, "-Atc", "select count(*) from pgbench_history",
                       "postgres").stdout)

    with serving([*NOBODY, programs / "postgres", "-D", folder / "data", "-h", "", "-k", folder,
                  "-c", "fsync=off"], signal.SIGQUIT) as pid:
        wait_until(lambda: not run(programs / "pg_isready", *reach, status=None).returncode,
                   "PostgreSQL listens")
        run(programs / "pgbench", *reach, "-i", "postgres")
        with started(programs / "pgbench", *reach, "-c", 4, "-T", 3600, "postgres", **QUIET):
            wait_until(lambda: count_transactions() > 2000, "it is warm")
            yield pid
