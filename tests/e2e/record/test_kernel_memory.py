"""reel-record --kmem, on processes that the tests start."""
import signal
import subprocess

import pytest

from support.harness import RECORD, record, reel_json
from support.kernel import check_kernel_objects, sites_under
from support.machine import NATIVE
from support.needs import needs_root
from support.reports import functions, leaks, replay
from support.targets import built

pytestmark = needs_root

SAMPLE = built("kernel_objects")


def record_until_pause(trace, *options):
    """Ends the recording while the sample holds its objects. Returns what the sample printed."""
    with subprocess.Popen([RECORD, "--kmem", *options, "-o", trace, "--", SAMPLE], text=True,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          stderr=subprocess.PIPE) as recorder:
        output = ""
        while not output.endswith("done\n"):
            line = recorder.stdout.readline()
            assert line, recorder.stderr.read()
            output += line
        recorder.send_signal(signal.SIGTERM)
        assert any("; wrote " in line for line in recorder.stderr)
        recorder.communicate()
    assert recorder.returncode == 0
    return output


@pytest.mark.parametrize("options", [[], ["--buffer", "perf"], ["--cpu", "--heap"]], ids=str)
def test_what_a_process_holds_in_the_kernel(tmp_path, options):
    trace = tmp_path / "trace.reel"
    slab, events = check_kernel_objects(trace, record_until_pause(trace, *options))
    assert len({event["pid"] for event in events}) == 1

    # What goes to kfree_rcu or is freed in bulk is either seen, or no confident leak.
    doubtful = sites_under(slab, "ip_options_get") + \
        [site for site in sites_under(slab, f"{NATIVE.system_call_prefix}mprotect")
         if site["blocks"] > 10]
    assert all(site["uncertain"] for site in doubtful)
    assert not any(event.get("uncertain") for event in events if event.get("cache") == "dentry")


@pytest.mark.parametrize("buffer", ["ring", "perf"])
def test_all_sources_share_one_trace_and_one_clock(tmp_path, buffer):
    trace = tmp_path / "trace.reel"
    output = record_until_pause(trace, "--cpu=4999", "--heap", "--via", "uprobe", "--buffer",
                                buffer, "--count", "user:eventfd")
    check_kernel_objects(trace, output)
    counts = reel_json("info", trace)["events"]
    assert counts["alloc"] and counts["cpu_sample"]
    [function] = reel_json("counters", trace)["functions"]
    assert function["calls"] == 1000

    # Each call of eventfd holds the allocation of its dentry.
    steps = "".join({"entry": "(", "exit": ")", "dentry": "d"}.get(
        event.get("phase") or event.get("cache"), "") for event in replay(trace))
    assert "(d)" * 1000 in steps


def test_what_an_exit_frees_late_is_no_leak(tmp_path):
    trace = tmp_path / "trace.reel"
    record(trace, "--kmem", "--", SAMPLE)
    slab = leaks(trace)
    assert not [site for site in sites_under(slab, "do_eventfd")
                if not site["uncertain"] and "allocate_slab" not in functions(site)]
    assert not [site for site in sites_under(leaks(trace, "--space", "page"), "handle_mm_fault")
                if site["blocks"] > 64]
    frees = replay(trace, "--event", "kernel_free")
    assert any(event["pid"] is None for event in frees), "none came from another context"


def test_sampling_estimates_the_objects_and_sends_only_their_frees(tmp_path):
    trace = tmp_path / "trace.reel"
    record_until_pause(trace, "--sample", "512")
    slab = leaks(trace)
    [dentries] = [site for site in sites_under(slab, "do_eventfd") if site["cache"] == "dentry"]
    assert slab["estimated"] and dentries["blocks"] == pytest.approx(400, abs=150)
    counts = reel_json("info", trace)["events"]
    assert counts["kernel_free"] < counts["kernel_alloc"]
    kept = [event for event in replay(trace, "--event", "kernel_alloc")
            if event.get("cache") == "dentry"]
    assert len(kept) < 600
