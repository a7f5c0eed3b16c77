"""Where a trace goes: who may read it, what it leaves out, and what a failing output costs."""
import fcntl
import os
import shutil
import signal
import stat
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from support import ageing, reference_reader
from support.ageing import assert_all_leaks, leaks_in, run_phases
from support.harness import BUILD, RECORD, record, reel, reel_json, run
from support.heap import each_path, record_heap
from support.needs import needs_root
from support.processes import (attached, finish, read_message, started, wait_for_idle_rounds,
                               wait_until)
from support.reports import by_function, leaks_so_far
from support.targets import built

NOBODY = 65534
OTHER = 65533
SUDO = {**os.environ, "SUDO_UID": str(OTHER), "SUDO_GID": str(NOBODY)}


def owner_and_mode(path):
    status = path.lstat()
    return status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)


def plant(link, target, owner=NOBODY):
    link.symlink_to(target)
    os.lchown(link, owner, owner)


@each_path
def test_a_trace_is_private_whatever_it_replaces(tmp_path, via):
    (tmp_path / "trace.reel").touch(0o666)
    trace, _ = record_heap(tmp_path, via, built("leak"), umask=0)
    assert owner_and_mode(trace)[2] == 0o600


@needs_root
@pytest.mark.parametrize("options, files", [([], 1), (["--rotate=1M"], 1), (["--keep=1h"], 3)])
def test_under_sudo_every_file_is_the_callers(tmp_path, options, files):
    with started(RECORD, "-o", tmp_path / "trace.reel", *options, *ageing.command(), env=SUDO,
                 umask=0) as recorder:
        wait_until(lambda: list(tmp_path.rglob("[!.]*.reel")), "the trace has begun")
        if "--keep=1h" in options:
            recorder.send_signal(signal.SIGUSR1)
            read_message(recorder, "wrote the last")
        found = {path: owner_and_mode(path) for path in tmp_path.rglob("[!.]*")}
        assert found == {path: (OTHER, NOBODY, 0o700 if path.is_dir() else 0o600) for path in found}
        assert len(found) == files
        finish(recorder)
    assert {owner_and_mode(path) for path in tmp_path.iterdir()} == {(OTHER, NOBODY, 0o600)}


@needs_root
@each_path
def test_the_command_runs_as_the_user_and_is_recorded(via):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        options = ["--user", "nobody"]
        status = record_heap(folder, via, "grep", "-E", "^([UG]id|Groups|Cap(Prm|Eff|Amb))",
                             "/proc/self/status", options=options)[1].stdout
        assert status.split() == ["Uid:", *[str(NOBODY)] * 4, "Gid:", *[str(NOBODY)] * 4,
                                  "Groups:", str(NOBODY), "CapPrm:", "0" * 16, "CapEff:", "0" * 16,
                                  "CapAmb:", "0" * 16]
        trace, _ = record_heap(folder, via, shutil.copy(built("leak"), folder), options=options)
        assert by_function(leaks_in(trace))["remember_request"] == (4000000, 1000)
        assert owner_and_mode(trace) == (0, 0, 0o600)
        assert "there is no user 'no-such-user'" in record(trace, "--user", "no-such-user", "true",
                                                           status=125).stderr


@needs_root
@pytest.mark.parametrize("options", [[], ["--keep", "1min"], ["--rotate", "1M"]])
@pytest.mark.parametrize("output", ["file", "dangling", "folder/trace.reel", "own"])
def test_another_users_symlink_is_refused(tmp_path, options, output):
    safe = tmp_path / "safe"
    safe.mkdir()
    (safe / "precious").write_text("precious")
    plant(tmp_path / "file", safe / "precious")
    plant(tmp_path / "dangling", safe / "new")
    plant(tmp_path / "folder", safe)
    (tmp_path / "own").symlink_to("file")
    assert "another user's symlink" in record(tmp_path / output, *options, "true",
                                              status=125).stderr
    assert {path.name: path.read_text() for path in safe.iterdir()} == {"precious": "precious"}


@needs_root
@pytest.mark.parametrize("options", [[], ["--keep", "1min"], ["--rotate", "1M"]])
def test_symlinks_at_derived_names_are_not_followed(tmp_path, options):
    safe = tmp_path / "safe"
    safe.mkdir()
    (tmp_path / "trace.reel").touch()
    plant(tmp_path / "trace.reel.parts", safe)
    for name in ("trace.reel.old", "trace.0001.reel"):
        plant(tmp_path / name, safe / "new")
    record(tmp_path / "trace.reel", *options, built("leak"))
    reel("verify", tmp_path / ("trace.0001.reel" if "--rotate" in options else "trace.reel"))
    assert list(safe.iterdir()) == []


@needs_root
def test_the_callers_own_symlink_is_followed_and_another_users_pipe_is_not(tmp_path):
    plant(tmp_path / "link", "trace.reel", OTHER)
    record(tmp_path / "link", built("leak"), env=SUDO)
    reel("verify", tmp_path / "trace.reel")
    os.mkfifo(tmp_path / "pipe")
    os.chown(tmp_path / "pipe", NOBODY, NOBODY)
    assert "another user's pipe" in record(tmp_path / "pipe", "true", status=125).stderr


@needs_root
def test_a_trace_goes_down_a_pipe(tmp_path):
    with started(*ageing.command(100)) as target:
        target.stdout.readline()
        with attached("-", target.pid) as recorder:
            run_phases(target, 3)
            finish(target)
            (tmp_path / "piped").write_bytes(recorder.stdout.buffer.read())
            assert "to stdout; next: reel leaks FILE" in finish(recorder)[1]
    reel("verify", tmp_path / "piped")
    assert by_function(leaks_in(tmp_path / "piped")) == {"leak_in_phase": (150, 3)}


@pytest.mark.parametrize("name", ["it's $(a) *.reel", "-o.reel"])
@pytest.mark.parametrize("options", [[], ["--rotate=1G"], ["--rotate=100ms"]], ids=str)
def test_the_suggested_command_works_in_a_shell(tmp_path, name, options):
    said = record(name, *options, "--", "sh", "-c", f"{built('leak')}; sleep 0.15",
                  cwd=tmp_path).stderr
    command = said.split("; next: ")[1]
    assert "remember_request" in run("sh", "-c", f"{BUILD}/bin/{command}", cwd=tmp_path).stdout


@each_path
def test_a_killed_recorder_loses_at_most_a_second(tmp_path, via):
    """The end of the second is counted in rounds of 50 ms, which wait if the machine is busy."""
    trace = tmp_path / "trace.reel"
    with ageing.recorded(trace, via, rounds=100) as recorder:
        run_phases(recorder)
        time.sleep(0.85)
        wait_for_idle_rounds(recorder.pid, 3)
        recorder.kill()
        run_phases(recorder)
        finish(recorder, -signal.SIGKILL)
    assert_all_leaks(1, trace)
    assert "ends early" in reel("leaks", trace).stderr


@needs_root
@each_path
@pytest.mark.parametrize("options", [[], ["--rotate", "16K"], ["--keep", "1h"]])
def test_a_full_disk_costs_only_the_rest_of_the_trace(tmp_path, via, options):
    disk, saved = tmp_path / "disk", tmp_path / "saved"
    disk.mkdir()
    on_small_disk = ["unshare", "--mount", "sh", "-c", f'mount -t tmpfs -o size=64k none {disk} && '
                     f'"$@"; status=$?; cp -r {disk} {saved}; exit $status', "sh"]
    with ageing.recorded(disk / "trace.reel", via, *options, prefix=on_small_disk) as recorder:
        run_phases(recorder)
        mounted = Path(f"/proc/{recorder.pid}/root{disk}")
        wait_until(lambda: "leak_in_phase" in leaks_so_far(*mounted.rglob("[!.]*.reel")),
                   "the first phase is on the disk")
        run_phases(recorder, 20)
        messages = finish(recorder, 125)[1]
    assert "ends early" in messages and "No space left on device" in messages
    assert ("what was recorded is kept" in messages) == ("--keep" in options)
    files = list(saved.rglob("[!.]*.reel"))
    assert sum(path.stat().st_size for path in files) > 40000
    assert reel_json("info", *files)["end_reason"] != "the command ended"
    assert by_function(leaks_in(*files))["leak_at_start"] == (7000, 7)


@each_path
def test_a_closed_pipe_leaves_the_command_running(tmp_path, via):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with subprocess.Popen(["head", "-c", "100", pipe], stdout=subprocess.DEVNULL) as reader, \
            ageing.recorded(pipe, via) as recorder:
        reader.wait()
        assert "Broken pipe" in read_message(recorder, "ends early")
        run_phases(recorder, 2)
        finish(recorder, 125)


@pytest.mark.parametrize("is_read", [True, False])
def test_the_command_waits_for_a_pipes_reader_and_a_signal_ends_that(tmp_path, is_read):
    pipe, ran = tmp_path / "pipe", tmp_path / "ran"
    os.mkfifo(pipe)
    with started(RECORD, "-o", pipe, "touch", ran) as recorder:
        read_message(recorder, "waiting for something to read")
        if is_read:
            reel("verify", pipe)
            finish(recorder)
        else:
            recorder.send_signal(signal.SIGINT)
            assert "nothing reads that pipe" in finish(recorder, 125)[1]
    assert ran.exists() == is_read


@each_path
@pytest.mark.parametrize("recovers", [True, False])
def test_a_stalled_output_does_not_hold_up_the_command(tmp_path, via, recovers):
    pipe, trace = tmp_path / "pipe", tmp_path / "trace.reel"
    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        fcntl.fcntl(reader, fcntl.F_SETPIPE_SZ, 4096)
        os.set_blocking(reader.fileno(), True)
        with ageing.recorded(pipe, via) as recorder:
            run_phases(recorder, 5)
            if not recovers:
                # The first signal ends the recording, and a later one the wait for the output.
                while recorder.poll() is None:
                    recorder.terminate()
                    time.sleep(0.2)
                assert "the output is stalled" in finish(recorder, 125)[1]
                return
            recorder.stdin.close()
            trace.write_bytes(reader.read())
            assert recorder.wait() == 0
    assert_all_leaks(5, trace)


def test_the_duration_ends_a_recording_whose_output_is_backed_up(tmp_path):
    def has_socket():
        return "socket:" in run("ls", "-l", f"/proc/{recorder.pid}/fd", status=None).stdout

    pipe, trace = tmp_path / "pipe", tmp_path / "trace.reel"
    os.mkfifo(pipe)
    script = f"echo $$; exec {BUILD}/tests/bench/churn 1 2000000000"
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader, \
            started(RECORD, "-o", pipe, "-d", "4s", "--time-resolution", "1ns", "--", "sh", "-c",
                    script) as recorder:
        target = int(recorder.stdout.readline())
        try:
            assert has_socket()
            wait_until(lambda: not has_socket(), "the recorder lets go of its target")
        finally:
            os.kill(target, signal.SIGKILL)
        os.set_blocking(reader.fileno(), True)
        trace.write_bytes(reader.read())
        assert "the duration was reached" in finish(recorder, 128 + signal.SIGKILL)[1]
    reel("verify", trace)


@each_path
@pytest.mark.parametrize("options", [[], ["--keep", "8KiB"],
                                     pytest.param(["--heap", "--cpu=997", "--kmem",
                                                   "--count=user:main"], marks=needs_root)])
def test_nothing_of_the_heap_the_stack_or_the_environment_is_in_a_trace(tmp_path, via, options):
    secret = "swordfish-tangerine"
    trace, result = record_heap(tmp_path, via, built("secret"), options=options,
                                env={**os.environ, "SECRET": secret})
    assert result.stdout == secret + "\n"
    contents = reference_reader.payloads(trace.read_bytes())
    assert b"leak_secret" in contents and b"SECRET" not in contents
    assert not any(secret[at:at + 6].encode() in contents for at in range(len(secret) - 5))
    # Nor in the numbers, where a piece of the stack could pass for an address.
    numbers = run(BUILD / "tests" / "trace_tool", "describe", trace).stdout
    assert not any(secret[at:at + 6].encode()[::-1].hex() in numbers
                   for at in range(len(secret) - 5))


def test_a_terminal_is_refused():
    controller, terminal = os.openpty()
    with open(controller), open(terminal):
        assert "would garble the terminal" in run(RECORD, "-o", os.ttyname(terminal), "true",
                                                  status=125).stderr
