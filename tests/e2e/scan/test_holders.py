"""Who holds the memory of a service that grew before Reel came, and of Redis."""
import re
import signal
from contextlib import contextmanager

import pytest

from support.harness import RECORD, reel, run
from support.heap import each_outside_path, room_for
from support.needs import need_program
from support.processes import attached, finish, started, wait_until
from support.reports import leaks
from support.scans import census, go_on, holders, scan_late
from support.targets import built, compile_target

# What tests/fixtures/scan_service.cpp makes: the first two in each batch.
SESSIONS, PEERS, SETTINGS = 3000, 400, 100
CONTAINERS = ["unordered_map", "map", "list", "vector", "deque", "chains"]


@pytest.fixture(scope="module", params=["pie", "no-pie"])
def service(request, tmp_path_factory):
    """The stripped program, and the addresses of its variables."""
    folder = tmp_path_factory.mktemp("service")
    program = built("scan_service") if request.param == "pie" else \
        compile_target(folder, "scan_service.cpp", "-no-pie", "-fno-pie")
    run("strip", "-o", folder / "stripped", program)
    symbols = re.findall(r"^(\w+) (\w+) B (\w+)", run("nm", "-SC", program).stdout, re.MULTILINE)
    return folder / "stripped", {name: range(int(start, 16), int(start, 16) + int(size, 16))
                                 for start, size, name in symbols}


@contextmanager
def grown(program, container, batches=2):
    """`held` is what the service counts for its sessions and their container."""
    with started(program, container) as target:
        for _ in range(batches):
            target.held = int(go_on(target))
        yield target


def address_of(root):
    return int(re.fullmatch(r"stripped\+0x(\w+)", root["name"])[1], 16)


def descendants(holder):
    for child in holder["children"]:
        yield child
        yield from descendants(child)


def the_one(rows, key, word):
    [row] = [row for row in rows if word in (row[key] or "")]
    return row


@pytest.mark.parametrize("container", CONTAINERS)
def test_census_of_a_stripped_service(tmp_path, service, container):
    program, variables = service
    with grown(program, container) as target:
        trace = census(tmp_path, target)
        assert int(go_on(target)) > target.held
    report = holders(trace)
    first = report["roots"][0]
    assert address_of(first) in variables[f"sessions_{container}"]
    assert 0.95 * target.held <= first["bytes"] <= 1.01 * target.held
    assert not report["uncertain"]

    sessions, peers, settings = (the_one(report["types"], "name", name)
                                 for name in ("Session", "Peer", "Setting"))
    assert [row["blocks"] for row in (sessions, peers, settings)] == [
        2 * SESSIONS, 2 * PEERS, SETTINGS]
    assert peers["classes"]["lost"] + peers["classes"]["indirect"] >= 0.98 * peers["bytes"]
    [lost] = [root for root in report["roots"] if root["is_lost"]]
    assert [holder["type"] for holder in descendants(lost)] == [peers["name"]]
    reel("leaks", trace, "--fail-on", "lost", status=1)


@pytest.mark.parametrize("container", CONTAINERS)
def test_with_symbols_the_root_is_its_variable(tmp_path, container):
    with grown(built("scan_service"), container, batches=1) as target:
        first = holders(census(tmp_path, target))["roots"][0]
    assert first["name"].split("[abi:")[0] == f"sessions_{container}"
    assert first["bytes"] >= 0.95 * target.held


def test_an_index_of_weak_pointers_is_another_holder(tmp_path):
    with grown(built("scan_service"), "indexed") as target:
        report = holders(census(tmp_path, target))
    first = report["roots"][0]
    sessions = the_one(descendants(first), "type", "Session")
    assert first["name"] == "sessions_unordered_map"
    assert sessions["also_held_from"][0]["path"][0] == "weak_index"
    assert sessions["also_held_from"][0]["pointers"] >= 0.95 * 2 * SESSIONS


@each_outside_path
def test_earlier_blocks_get_their_likely_origin(tmp_path, via):
    with grown(built("scan_service"), "map") as target:
        trace = scan_late(tmp_path, target, "--via", via, *room_for(16384, via))
    first = holders(trace)["roots"][0]
    sessions = the_one(descendants(first), "type", "Session")
    assert (sessions["own_blocks"], sessions["unrecorded_blocks"]) == (3 * SESSIONS, 2 * SESSIONS)
    assert "open_session" in sessions["function"]
    report = leaks(trace)
    assert "connect_peers" in report["unrecorded"]["lost"][0]["likely_origin"]
    assert report["findings"][0]["function"].startswith("connect_peers")
    assert {finding["held_by"][0] for finding in report["findings"]
            if "open_session" in finding["function"]} == {"sessions_map"}


def test_several_scans_show_the_holder_that_grew(tmp_path):
    trace = tmp_path / "trace.reel"
    with grown(built("scan_service"), "map") as target, \
            attached(trace, target.pid, "--scan=1000s") as recorder:
        wait_until(lambda: reel("holders", trace, status=None).returncode == 0,
                   "the first scan is written")
        added = int(go_on(target)) - target.held
        recorder.send_signal(signal.SIGINT)
        finish(recorder)
    report = holders(trace)
    assert report["grew"][0]["path"][0] == "sessions_map"
    assert report["grew"][0]["change"] == pytest.approx(added, rel=0.05)
    assert the_one(report["roots"], "name", "settings")["change"] == 0


def test_the_keys_of_redis_are_held_from_server(tmp_path):
    trace, socket = tmp_path / "trace.reel", tmp_path / "redis.sock"
    keys, size = 10000, 500

    def ask(*command, **options):
        return run(need_program("redis-cli"), "-s", socket, *command, status=None, **options).stdout

    with started(RECORD, "-o", trace, "--scan", "--", need_program("redis-server"), "--port", 0,
                 "--unixsocket", socket, "--save", "", "--dir", tmp_path, "--logfile",
                 tmp_path / "log") as recorder:
        try:
            wait_until(lambda: ask("ping") == "PONG\n", "redis answers")
            ask("--pipe", input="".join(
                f"set key{key} {'x' * size}\r\nzadd ranks {key} m{key}\r\nrpush queue {key}\r\n"
                for key in range(keys)))
        finally:
            ask("shutdown", "nosave")
        finish(recorder)
    report = holders(trace)
    first = report["roots"][0]
    assert first["name"] == "server" and first["bytes"] > keys * size
    assert first["bytes"] > 0.9 * report["bytes"]
    assert [report["classes"][kind] for kind in ("lost", "indirect", "unscanned")] == [0, 0, 0]
    reel("leaks", trace, "--fail-on", "lost")
