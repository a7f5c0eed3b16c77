"""Reports say when anonymous RSS has grown far beyond the recorded heap and mappings."""
import re
import signal

import pytest

from support.harness import RECORD, record, reel, reel_json
from support.heap import each_path
from support.needs import needs_root
from support.processes import attached, finish, resume, started, wait_until
from support.reports import OWN_NAMES, leaks, replay
from support.targets import built

MIB = 1 << 20
ALARM = "this report misses much of the memory"


def alarms(trace):
    return [text for text in leaks(trace)["warnings"] if ALARM in text]


def fill(trace, target, processes=1):
    """Lets the target fill its memory between two readings of RSS that are in the trace."""
    def pids_with(size):
        return {event["pid"] for event in replay(trace, "--event=rss")
                if event["anonymous_bytes"] >= size}

    wait_until(lambda: pids_with(1), "the trace has a reading")
    resume(target)
    assert target.stdout.readline() == "full\n"
    wait_until(lambda: len(pids_with(60 * MIB)) == processes, "the trace has the full size")


def launch(tmp_path, way, *options):
    trace = tmp_path / "trace.reel"
    with started(RECORD, "-o", trace, *options, "--", built("hidden_memory"), way) as recorder:
        assert recorder.stdout.readline() == "ready\n"
        fill(trace, recorder, 1 + (way == "fork"))
        resume(recorder)
        finish(recorder)
    return trace


@each_path
def test_memory_from_sbrk_is_said_to_be_missing(tmp_path, via):
    [alarm] = alarms(launch(tmp_path, "sbrk", "--via", via))
    assert re.search(r"pid \d+ hidden_memory: its anonymous RSS had grown by 64\.\d MiB", alarm)


@pytest.mark.parametrize("way, option", [
    ("mmap", "--via=preload"), ("fork", "--via=preload"), ("tiny", "--via=preload"),
    ("tiny", "--sample=512K"), pytest.param("fork", "--via=uprobe", marks=needs_root)])
def test_memory_that_the_recording_explains_raises_no_alarm(tmp_path, way, option):
    assert not alarms(launch(tmp_path, way, option))


@needs_root
@pytest.mark.parametrize("way, expected", [("sbrk", 1), ("early", 0)])
def test_attached_process_may_fill_what_it_already_had(tmp_path, way, expected):
    trace = tmp_path / "trace.reel"
    with started(built("hidden_memory"), way) as target:
        assert target.stdout.readline() == "ready\n"
        with attached(trace, target.pid) as recorder:
            fill(trace, target)
            recorder.send_signal(signal.SIGINT)
            finish(recorder)
    assert len(alarms(trace)) == expected


@needs_root
def test_a_sampled_trace_has_the_alarm_too_and_its_advice_finds_the_code(tmp_path):
    [alarm] = alarms(launch(tmp_path, "sbrk", "--sample=512K"))
    trace = tmp_path / "faults.reel"
    # At the default rate, so brief a program can end between two samples.
    record(trace, *alarm.split("record with ")[1].split(), "--cpu=4000", "--",
           built("hidden_memory"), "sbrk", input="\n\n")
    assert ";main;fill_unseen;" in reel("folded", trace, OWN_NAMES).stdout
    assert reel_json("info", trace)["cpu_event"] == "page-faults"
