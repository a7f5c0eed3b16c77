"""Debian's own programs, which have no frame pointers, against valgrind's count."""
import os
import re
import signal

import pytest

from support.harness import ROOT, reel_json, run
from support.heap import each_path, record_heap, room_for
from support.needs import needs_root
from support.processes import attached, finish, started, wait_until
from support.reports import functions, leaks

WORKLOADS = ROOT / "tests" / "bench" / "workloads"
ENVIRONMENT = {**os.environ, "PYTHONMALLOC": "malloc", "PYTHONHASHSEED": "0"}


def scaled_down(tmp_path, name, size, smaller):
    text = (WORKLOADS / name).read_text()
    assert size in text
    (tmp_path / name).write_text(text.replace(size, smaller))
    return tmp_path / name


def sqlite3(tmp_path):
    return ["sqlite3", ":memory:", f".read {scaled_down(tmp_path, 'load.sql', '400000', '30000')}"]


def python3(tmp_path):
    return ["/usr/bin/python3", WORKLOADS / "json_churn.py", 500, 12]


@pytest.fixture(scope="module", params=[sqlite3, python3])
def workload(request, tmp_path_factory):
    """A command, and its run under valgrind."""
    command = request.param(tmp_path_factory.mktemp("workload"))
    return command, run("valgrind", "--undef-value-errors=no", "--run-libc-freeres=no",
                        "--read-inline-info=no", *command, env=ENVIRONMENT)


@each_path
def test_counts_agree_with_valgrind_and_stacks_are_whole(tmp_path, via, workload):
    command, oracle = workload
    allocations, frees, size = (int(number.replace(",", "")) for number in re.search(
        r"usage: (\S+) allocs, (\S+) frees, (\S+) bytes", oracle.stderr).groups())
    trace, result = record_heap(tmp_path, via, *command, env=ENVIRONMENT,
                                options=room_for(allocations, via))
    assert result.stdout == oracle.stdout

    info = reel_json("info", trace)
    assert allocations > 10000 and info["lost"] == 0 and info["gaps"] == []
    assert info["events"]["alloc"] == pytest.approx(allocations, rel=0.005)
    assert info["events"]["free"] == pytest.approx(frees, rel=0.005)
    assert reel_json("top", trace, "--of", "allocated")["total"] == pytest.approx(size, rel=0.005)
    assert info["stacks"]["whole"] >= 0.999 * info["events"]["alloc"]


@needs_root
def test_redis_keys_show_under_its_own_functions(tmp_path):
    trace, socket = tmp_path / "trace.reel", tmp_path / "redis.sock"
    with started("redis-server", "--port", 0, "--unixsocket", socket, "--save", "", "--dir",
                 tmp_path, "--logfile", tmp_path / "log") as server:
        wait_until(lambda: run("redis-cli", "-s", socket, "ping", status=None).stdout == "PONG\n",
                   "redis answers")
        assert "jemalloc" in run("redis-cli", "-s", socket, "info", "memory").stdout
        with attached(trace, server.pid, *room_for(128000)) as recorder:
            run("redis-benchmark", "-s", socket, "-t", "set", "-n", 10000, "-r", 100000000, "-d",
                1000, "-c", 10, "-q")
            recorder.send_signal(signal.SIGINT)
            finish(recorder)
        keys = int(run("redis-cli", "-s", socket, "dbsize").stdout)

    report = leaks(trace)
    assert keys > 9900 and report["lost"] == 0
    values = report["sites"][0]
    assert values["blocks"] == keys and 1000 * keys < values["bytes"] < 1100 * keys
    assert {"processMultibulkBuffer", "readQueryFromClient", "aeMain", "main"} <= \
        set(functions(values))
    assert "redis" in values["stack"][0]["module"] and not values["stack_cut"]
    entries = [site for site in report["sites"] if "setGenericCommand" in functions(site)]
    assert sum(site["blocks"] for site in entries) >= 2 * keys
