"""The installed unit reel@, and the recorder as a main process, under a real systemd."""
import re
import signal

import pytest

import guest
from support.harness import BUILD, ROOT, reel_json, run
from support.needs import IS_THOROUGH, does_not_apply_if, need_program
from support.targets import built

SCRIPT = ROOT / "tests/guest/services.sh"
STEP = 16 << 20  # what the program leaks when it is asked to


def play(kernel, tmp_path_factory, scenes):
    """Returns the folder of results."""
    need_program("systemctl")
    prefix, folder = tmp_path_factory.mktemp("prefix"), tmp_path_factory.mktemp("guest")
    run("cmake", "--install", BUILD, "--component", "recorder", "--prefix", prefix)
    script = f"cp -a {prefix} /usr/local; PROGRAM={built('reloading')} sh {SCRIPT} {scenes}"
    guest.run(kernel, script, [prefix, built("reloading"), SCRIPT], folder, timeout=900,
              systemd=True)
    return folder


@pytest.fixture(scope="module", params=guest.KERNELS)
def out(request, tmp_path_factory):
    return play(request.param, tmp_path_factory, "record_a_service be_the_main_process")


def runs(out, service):
    """What each of the service's processes has logged, by pid, in the order of their starts."""
    logged = {}
    for line in (out / f"{service}.log").read_text().splitlines():
        pid, word = line.split()
        logged.setdefault(int(pid), []).append(word)
    return logged


def leaked(trace, pid):
    [finding] = reel_json("leaks", trace, "--pid", pid)["findings"]
    assert finding["function"] == "remember_request"
    return finding["bytes"]


def said(out):
    return (out / "journal").read_text()


def test_the_service_lives_as_it_would_alone(out):
    assert list(runs(out, "web").values()) == [
        ["started", "leaked", "reloaded", "leaked"], ["started"] + ["leaked"] * 6,
        ["started", "leaked"], ["started", "reloaded"]]
    assert re.findall(r" web.service: Failed with result '(.*)'", said(out)) in \
        (["oom-kill", "signal"], ["oom-kill", "core-dump"])
    assert (out / "ties").read_text() == ""


# The second run's first step was seen by the recorder that was killed.
@pytest.mark.parametrize("occasion, life, least, most, reason", [
    ("restart", 0, 2, 2, "the unit's processes ended"), ("rss", 1, 2, 3, "--dump-at-rss"),
    ("oom", 1, 5, 5.7, "the unit's processes ended"),
    ("crash", 2, 1, 1, "the unit's processes ended")])
def test_a_trace_with_the_leak_is_saved(out, occasion, life, least, most, reason):
    trace = out / f"{occasion}.reel"
    pid = list(runs(out, "web"))[life]
    assert least * STEP <= leaked(trace, pid) <= most * STEP
    info = reel_json("info", trace)
    assert info["complete"] and not info["gaps"] and info["labels"] == {"role": "web front"}
    assert reason in info["end_reason"]


def test_a_killed_recorders_window_is_handed_on_by_the_next(out):
    assert leaked(out / "parts.reel", next(iter(runs(out, "web")))) == 2 * STEP
    assert not reel_json("info", out / "parts.reel")["complete"]


def test_only_a_crash_restarts_the_recorder(out):
    assert re.findall(r"reel@web.service: Failed with result '(.*)'", said(out)) == ["signal"]
    assert (out / "recorder.result").read_text() == "success\n"
    assert reel_json("info", out / "stop.reel")["complete"]


def test_traces_are_private(out):
    folder, *files = (line.split()[:2] for line in (out / "modes").read_text().splitlines())
    assert folder == ["700", "root"] and files == [["600", "root"]] * 6


def test_the_recorder_has_three_capabilities(out):
    status = dict(line.split(":\t") for line in (out / "recorder.status").read_text().splitlines())
    dac_override, sys_ptrace, checkpoint_restore = 1 << 1, 1 << 19, 1 << 40
    assert int(status["CapBnd"], 16) == dac_override | sys_ptrace | checkpoint_restore
    assert status["NoNewPrivs"] == "1"


@does_not_apply_if(not IS_THOROUGH, "loading BPF programs is slow here; ./dev test-all runs it")
@pytest.mark.parametrize("kernel", guest.KERNELS)
def test_hardened_services_take_one_more(tmp_path_factory, kernel):
    out = play(kernel, tmp_path_factory, "record_hardened_services")
    assert re.search("is unseen: its seccomp filter cannot be read, which takes CAP_SYS_ADMIN.*; "
                     "uprobes would take CAP_SYS_ADMIN", said(out))
    [filtered], [no_new_code] = runs(out, "filtered"), runs(out, "no-new-code")
    assert re.findall(r"using uprobes for process (\d+) \(reloading\): (\S+)", said(out)) == \
        [(str(no_new_code), "memory-deny-write-execute")]
    assert leaked(out / "filtered.reel", filtered) == STEP
    assert leaked(out / "no-new-code.reel", no_new_code) >= STEP


def test_the_recorder_as_the_main_process(out):
    [(pid, logged)] = runs(out, "main").items()
    assert logged == ["started", "leaked", "reloaded", "leaked"]
    assert (out / "main.result").read_text() == "success\n"
    assert leaked(out / "main.reel", pid) == 2 * STEP
    [process] = reel_json("info", out / "main.reel")["processes"]
    assert process["signal"] == signal.SIGTERM
