"""The verdict on real programs: planted bugs come first, and healthy servers pass the gate."""
import os
import tempfile
from pathlib import Path

import pytest

from support import loaded_servers
from support.harness import RECORD, record, reel, reel_json, run
from support.needs import does_not_apply_if, need_program
from support.processes import attached, finish, started
from support.targets import built, source_of

REQUESTS = 2500
each_detail = pytest.mark.parametrize("sample", [[], ["--sample=128K"]], ids=["exact", "sampled"])


@pytest.fixture(scope="module")
def rust_service(tmp_path_factory):
    program = tmp_path_factory.mktemp("rust") / "leaky_service"
    run(need_program("rustc"), "-O", "-g", source_of("leaky_service.rs"), "-o", program)
    return program


def serve(trace, command, way, sample):
    if way == "launched":
        run(RECORD, "-o", trace, *sample, "--", *command, input=f"{REQUESTS}\n")
        return
    with started(*command) as service:
        assert service.stdout.readline() == "ready\n"
        with attached(trace, service.pid, "--children", *sample) as recorder:
            assert service.communicate(f"{REQUESTS}\n")[0] == "done\n"
            finish(recorder)


def assert_bugs_lead(trace, bugs, caches):
    """With lines and with names alone, each bug is on the screen and above each cache."""
    for detail in ("--symbols=lines", "--symbols=recorded"):
        text = reel("leaks", trace, detail).stdout
        rows = [line for line in text.splitlines() if line[:1].isdigit() and line[1] == "."]
        assert len(text.splitlines()) <= 26 and text.startswith("Memory grew by "), text
        lowest_bug = max(next(rank for rank, row in enumerate(rows) if bug in row) for bug in bugs)
        assert not any(cache in row for cache in caches for row in rows[:lowest_bug]), text
        for finding in reel_json("leaks", trace, detail)["findings"]:
            assert finding["trend"] != "growing" or \
                any(bug in finding["function"] for bug in bugs), text
    reel("leaks", trace, "--fail-on", "growing", status=1)


@each_detail
@pytest.mark.parametrize("way", ["launched", "attached"])
def test_threaded_cpp_service(tmp_path, way, sample):
    # Only exact counts tell a cache that outlasts the recording from the leaks beside it.
    replies = 200 if way == "attached" and sample else 6000
    serve(tmp_path / "t.reel", [built("leaky_service"), replies], way, sample)
    assert_bugs_lead(tmp_path / "t.reel", ["open_session", "audit_request", "append_to_log"],
                     ["cache_page", "remember_reply"])


@each_detail
@pytest.mark.parametrize("way", ["launched", "attached"])
def test_rust_service(tmp_path, rust_service, way, sample):
    serve(tmp_path / "t.reel", [rust_service], way, sample)
    assert_bugs_lead(tmp_path / "t.reel", ["intern_name", "record_latency", "mark_seen"],
                     ["cache_page"])


@each_detail
@pytest.mark.parametrize("way", ["launched", "attached"])
def test_prefork_server(tmp_path, way, sample):
    serve(tmp_path / "t.reel", [built("leaky_prefork")], way, sample)
    assert_bugs_lead(tmp_path / "t.reel", ["parse_header", "log_request"], ["cache_file"])
    assert len(reel_json("leaks", tmp_path / "t.reel")["findings"][0]["pids"]) == 12


def test_wrapper_of_a_stripped_program_is_passed_over(tmp_path):
    run("strip", built("leaky_prefork"), "-o", tmp_path / "stripped")
    serve(tmp_path / "t.reel", [tmp_path / "stripped"], "launched", [])
    starts = {name: int(address, 16) for address, _, name in
              (line.split() for line in run("nm", "--defined-only", built("leaky_prefork"))
               .stdout.splitlines())}
    findings = reel_json("leaks", tmp_path / "t.reel", "--symbols=recorded")["findings"]
    assert {finding["function"]: finding["trend"] for finding in findings} == {
        f"stripped+{starts[name]:#x}": trend for name, trend in
        [("parse_header", "growing"), ("log_request", "growing"), ("cache_file", "stable")]}


@does_not_apply_if(os.geteuid() != 0, "the servers' workers are not the user's own")
@pytest.mark.parametrize("name", ["redis", "nginx", "postgresql"])
def test_healthy_server_passes_the_gate(tmp_path, name):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chmod(folder, 0o777)
        with getattr(loaded_servers, name)(Path(folder)) as pid:
            for sample in ([], ["--sample=512K"]):
                record(tmp_path / "t.reel", "-p", pid, "--children", "-d", "2s", *sample)
                result = reel("leaks", tmp_path / "t.reel", "--fail-on=growing", status=None)
                print(result.stdout)
                assert result.returncode == 0, result.stdout + result.stderr
