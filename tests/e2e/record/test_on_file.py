"""--on-file: what the command gets, and what a slow or failing one costs."""
import os
import re
import signal
from pathlib import Path

import pytest

from support import ageing
from support.ageing import assert_all_leaks, run_phases
from support.harness import RECORD, record, run
from support.heap import each_path
from support.needs import need_program, needs_root
from support.processes import finish, read_message, wait_until
from support.series import dump, info, names, numbered

MOVE = 'mv "$1" "$STORE/$REEL_UNIQUE_NAME"'


@pytest.fixture
def trace(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out" / "trace.reel"


@pytest.fixture
def store(tmp_path, monkeypatch):
    (tmp_path / "store").mkdir()
    monkeypatch.setenv("STORE", str(tmp_path / "store"))
    return tmp_path / "store"


def traces_in(folder):
    return [name for name in names(folder) if name.endswith(".reel")]


@pytest.mark.parametrize("command", [
    "printf '<%s>'", "printf '<%s>' \"$1\"; :", "cd / && printf '<%s>' \"$@\"",
    "sh -c 'printf \"<%s>\" \"$1\"' sh", "sh -c \"printf '<%s>' \\\"\\$1\\\"\" sh"])
def test_the_name_is_one_argument_that_no_shell_parses(tmp_path, command):
    name = "-a b;$(touch x)`touch y`'\"*\n.reel"
    result = run(RECORD, f"--output={name}", "--on-file", command, "--", "sh", "-c",
                 "echo hello; exit 7", status=7, cwd=tmp_path)
    assert re.findall(r"<(.*?)>", result.stderr, re.DOTALL) == [f"{tmp_path}/{name}"]
    assert result.stdout == "hello\n" and names(tmp_path) == [name]


@each_path
def test_rotated_files_are_handed_on_whole_and_the_command_is_not_traced(trace, store, via):
    with ageing.recorded(trace, via, "--rotate=24K", "--retain=1", "--on-file", MOVE) as recorder:
        run_phases(recorder, 10)
        assert "warning: --" not in finish(recorder)[1]
    files = list(store.iterdir())
    assert len(files) > 3 and names(trace.parent) == []
    assert_all_leaks(10, *files)
    about = info(*files)
    assert about["complete"] and about["from_ns"] == 0 and about["events"]["alloc"] > 30000
    assert {process["pid"] for process in about["processes"]} == {recorder.target}


def test_dumps_and_final_traces_of_several_runs_get_different_names(trace, store):
    for _ in range(2):
        with ageing.recorded(trace, "preload", "--keep=1h", "--on-file", MOVE) as recorder:
            dump(recorder)
            run_phases(recorder)
            finish(recorder)
    assert names(trace.parent) == []
    assert sorted(info(path)["end_reason"] for path in store.iterdir()) == \
        ["SIGUSR1"] * 2 + ["the command ended"] * 2
    assert all(re.fullmatch(r"trace\.\d{8}T\d{6}Z-[0-9a-f]{8}-0-\d+\.reel", name)
               for name in names(store))


def test_a_slow_command_holds_up_nothing_and_loses_nothing(trace, store):
    command = 'until [ -e "$STORE/go" ]; do sleep 0.02; done; cp -t "$STORE"'
    with ageing.recorded(trace, "preload", "--keep=1h", "--retain=1", "--on-file",
                         command) as recorder:
        for _ in range(4):
            run_phases(recorder)
            dump(recorder)
        recorder.stdin.close()
        read_message(recorder, "waiting for --on-file")
        assert traces_in(trace.parent) == [*numbered(1, 2, 3, 4), "trace.reel"]
        (store / "go").touch()
        assert recorder.wait(300) == 0
    for phases, name in enumerate(numbered(1, 2, 3, 4), 1):
        assert_all_leaks(phases, store / name)
    assert_all_leaks(4, store / "trace.reel")
    assert names(trace.parent) == [*numbered(4), "trace.reel"]


def test_a_failure_is_reported_and_tried_again_after_a_success(trace, store):
    command = '[ -e "$STORE/go" ] || exit 9; cp -t "$STORE"'
    with ageing.recorded(trace, "preload", "--rotate=1G", "--retain=1", "--on-file",
                         command) as recorder:
        for name in numbered(1, 2, 3):
            run_phases(recorder)
            recorder.send_signal(signal.SIGUSR1)
            assert f"{name}: exit status 9" in read_message(recorder, "--on-file failed on")
        (store / "go").touch()
        assert "has not succeeded" not in finish(recorder)[1]
    assert traces_in(store) == numbered(1, 2, 3, 4) and names(trace.parent) == numbered(4)
    assert_all_leaks(3, *store.glob("*.reel"))


def test_the_next_recorder_hands_on_what_earlier_ones_have_not(trace, store):
    def record_with(command):
        return record(trace, "--keep=1h", "--on-file", command, "true").stderr

    record_with("true")
    messages = record_with("kill -9 $$;")
    assert "killed by signal 9" in messages and "has not succeeded on 1 file;" in messages
    for option in ("--rotate=1G", "--keep=1h"):
        with ageing.recorded(trace, "preload", option, "--on-file=false") as recorder:
            read_message(recorder, "--on-file failed")
            recorder.kill()
            finish(recorder, -signal.SIGKILL)
    record_with('cp -t "$STORE"')
    assert names(store) == [*numbered(2, 3, 4), "trace.reel"]
    assert names(trace.parent) == [*numbered(1, 2, 3, 4), "trace.reel"]


def test_files_that_wait_are_deleted_with_a_warning_beyond_a_gibibyte(trace):
    def record_once():
        return record(trace, "--rotate=1G", "--retain=1", "--on-file=false", "true").stderr

    record_once()
    assert "are kept until --on-file succeeds" in record_once()
    first = trace.with_name("trace.0001.reel")
    os.truncate(first, 1 << 30)
    assert f"--retain deletes {first}, although --on-file has not succeeded" in record_once()
    assert traces_in(trace.parent) == numbered(2, 3) and len(names(trace.parent)) == 4


def test_a_hung_command_does_not_keep_a_crashed_service_down(trace):
    result = record(trace, "--forward-signals", "--on-file", "exec sleep 6000 2>&- >&- #", "sh",
                    "-c", "kill -SEGV $$", status=-signal.SIGSEGV)
    assert "has not succeeded on 1 file" in result.stderr


def test_a_signal_ends_the_wait_and_the_command(trace):
    with ageing.recorded(trace, "preload", "--on-file", "echo pid $$; exec sleep 600;") as recorder:
        recorder.stdin.close()
        pid = int(read_message(recorder, "pid ").split()[1])
        read_message(recorder, "waiting for --on-file")
        recorder.terminate()
        assert "has not succeeded on 1 file" in recorder.stderr.read()
        assert recorder.wait(300) == 0

    def has_ended():
        try:
            return " Z " in Path(f"/proc/{pid}/stat").read_text()
        except OSError:
            return True

    wait_until(has_ended, "the command has ended")


@needs_root
@pytest.mark.parametrize("via, prefix", [
    ("uprobe", []), ("preload", ["chrt", "--fifo", "1", "setpriv", "--inh-caps=+sys_ptrace",
                                 "--ambient-caps=+sys_ptrace"])])
def test_the_command_inherits_nothing_of_the_recorders_own(trace, store, via, prefix):
    command = """exec >"$STORE/said"; cat; ls /proc/self/fd; ulimit -n; id -u; nice; chrt -p $$
                 grep -E "SigBlk|CapAmb" /proc/self/status; env; :"""
    run("prlimit", "--nofile=1000:", *prefix, "sh", "-c", 'exec "$@" 7</dev/null', "sh", RECORD,
        "-o", trace, "--via", via, "--user=nobody", "--on-file", command, "/bin/true",
        input="the target's input\n")
    said = (store / "said").read_text()
    assert said.split()[:7] == ["0", "1", "2", "3", "1000", "0", str(os.nice(0))]
    assert "SCHED_OTHER" in said and "SigBlk:\t" + "0" * 16 in said
    assert "CapAmb:\t" + "0" * 16 in said and "libreel" not in said


def test_a_file_and_its_folder_are_synced_first_and_off_the_recordings_thread(trace, tmp_path):
    run(need_program("strace"), "-fy", "-o", tmp_path / "calls", "-e", "trace=fsync,execve",
        RECORD, "-o", trace, "--on-file=:", "/bin/true")
    calls = (tmp_path / "calls").read_text()
    syncs = re.findall(r"^(\d+) +fsync\(\d+<(.*?)>", calls.split('execve("/bin/sh"')[0],
                       re.MULTILINE)
    assert [path for _, path in syncs] == [str(trace), str(trace.parent)]
    assert calls.split()[0] not in dict(syncs)
