"""Processes that write a title over their arguments go by it in reports."""
import json
from pathlib import Path

import pytest

from support import reference_reader
from support.harness import BUILD, RECORD, reel, reel_json, run
from support.heap import each_path
from support.processes import finish, resume, started, wait_until
from support.reports import OWN_NAMES, leaks, site_of
from support.targets import built
from support.written_trace import Trace

TITLE = "titled: worker of alice"
ENVIRONMENT = {"SECRET": "hunter2" * 40, "MORE": "hunter2"}


def processes(*files):
    """Also of a trace that is still being written."""
    output = reel("info", *files, "--json", status=None).stdout
    return json.loads(output)["processes"] if output else []


def record_worker(folder, via, how, title=TITLE, **environment):
    """The worker takes its title once the trace has it under its parent's. Returns its row."""
    trace = folder / "trace.reel"
    with started(RECORD, "-o", trace, "--via", via, "--", built("titled"), how, title,
                 env={**ENVIRONMENT, **environment}) as recorder:
        wait_until(lambda: len(processes(trace)) == 2, "the trace has the worker")
        resume(recorder)
        pid = int(recorder.stdout.readline())
        shown = Path(f"/proc/{pid}/cmdline").read_bytes()
        wait_until(lambda: processes(trace)[1]["title"], "the trace has the title")
        finish(recorder)
    master, worker = processes(trace)
    assert master["title"] is None and master["command"].startswith(f"{built('titled')} {how} ")
    assert worker["pid"] == pid
    return trace, worker, shown


@each_path
def test_a_worker_goes_by_the_title_that_it_took(tmp_path, via):
    trace, worker, _ = record_worker(tmp_path, via, "padded")
    assert worker["title"] == worker["command"] == TITLE
    assert site_of(leaks(trace), "leak_in_worker")["pid"] == worker["pid"]
    assert f"pid {worker['pid']} {TITLE}" in reel("leaks", trace, OWN_NAMES).stdout
    assert f" {TITLE} (fork" in reel("info", trace).stdout
    assert TITLE in reel("export", trace, "--format", "perfetto").stdout


def test_copies_keep_a_title_unless_they_are_redacted(tmp_path):
    trace, _, _ = record_worker(tmp_path, "preload", "padded")
    for command in ("cut", "symbolize"):
        reel(command, trace, "-o", tmp_path / "copy.reel")
        assert processes(tmp_path / "copy.reel")[1]["title"] == TITLE
    reel("cut", trace, "--redact", "-o", tmp_path / "shared.reel")
    assert b"alice" not in reference_reader.payloads((tmp_path / "shared.reel").read_bytes())
    assert [(row["command"], row["title"]) for row in processes(tmp_path / "shared.reel")] == \
        [("titled", None)] * 2


def test_the_second_reader_finds_the_same_titles(tmp_path):
    trace, _, _ = record_worker(tmp_path, "preload", "padded")
    assert reference_reader.describe(trace.read_bytes()) == \
        run(BUILD / "tests" / "trace_tool", "describe", trace).stdout.splitlines()


def test_a_title_that_is_longer_than_the_arguments_is_whole(tmp_path):
    assert record_worker(tmp_path, "preload", "padded", TIMES="9")[1]["title"] == TITLE * 9


def test_a_title_in_the_first_argument_alone(tmp_path):
    assert "worker" in record_worker(tmp_path, "preload", "first", "worker")[1]["title"].split()[0]


@each_path
@pytest.mark.parametrize("times", ["1", "9"])
def test_a_title_without_an_end_brings_no_environment(tmp_path, via, times):
    trace, worker, shown = record_worker(tmp_path, via, "spilled", TIMES=times)
    assert b"hunter2" in shown
    assert worker["title"].startswith(TITLE)
    assert b"hunter2" not in reference_reader.payloads(trace.read_bytes())


@each_path
def test_the_arguments_of_an_exec_are_not_the_title_of_the_fork(tmp_path, via):
    """The preload library hears nothing of the static program, which runs on under that pid."""
    program, trace = tmp_path / "waiting", tmp_path / "trace.reel"
    run("cc", "-static", "-x", "c", "-", "-o", program, input="""#include <unistd.h>
        int main(void) { char byte; write(1, "\\n", 1); return read(0, &byte, 1); }""")
    with started(RECORD, "-o", trace, "--via", via, "--", built("titled"), "exec",
                 program) as recorder:
        resume(recorder)
        recorder.stdout.readline()
        # The recorder reads every title once more when it stops.
        recorder.terminate()
        wait_until(lambda: reel("verify", trace, status=None).returncode == 0, "the trace is whole")
        finish(recorder)
    assert [row["title"] for row in processes(trace) if row["origin"] == "fork"] == [None]


def test_a_title_stays_text(tmp_path):
    title = "\x1b[2J<script>alert(1)</script>"
    written = Trace()
    written.process(100, title=title).alloc(1, 0x10, 8, "main")
    trace = written.write(tmp_path / "trace.reel")
    assert reel_json("info", trace)["processes"][0]["title"] == title
    for command in ("info", "leaks"):
        text = reel(command, trace).stdout
        assert "\x1b" not in text and r"\x1b[2J<script>" in text
    reel("report", trace, "-o", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "<script>alert" not in page and "&#60;script&#62;alert" in page
