"""Bad input to reel-record gets one line with the cause, runs nothing and loses nothing."""
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

from support.harness import RECORD, record, reel, reel_json, run
from support.heap import each_path
from support.narrow_program import write_narrow_program
from support.needs import needs_root
from support.processes import started
from support.targets import built


def refusal(*arguments, status=125, **options):
    result = run(*arguments, status=status, **options)
    assert result.stdout == "" and len(result.stderr.splitlines()) == 1, result
    return result.stderr


@pytest.fixture
def earlier(tmp_path):
    """The path of an earlier trace, which must stay as it is, with its FILE.old."""
    folder = tmp_path / "traces"
    folder.mkdir()
    before = {"trace.reel": "newer", "trace.reel.old": "older"}
    for name, text in before.items():
        (folder / name).write_text(text)
    yield folder / "trace.reel"
    assert {path.name: path.read_text() for path in folder.iterdir()} == before


@pytest.mark.parametrize("arguments, message", [
    ([], "give -- COMMAND or -p PID"),
    (["--haep", "true"], "did you mean --heap?"),
    (["-heap", "true"], "did you mean --heap?"),
    (["-outptu", "true"], "did you mean --output?"),
    (["--wall", "--help"], "'--wall': see 'reel-record --help'"),
    (["--al", "--help"], "'--al': see 'reel-record --help'"),
    (["--a", "--help"], "'--a': see 'reel-record --help'"),
    (["--heap=yes", "true"], "--heap takes no value"),
    (["-d", "--", "true"], "-d needs a value"),
    (["-d", "soon", "true"], "-d: 'soon' is not a duration"),
    (["--buffer", "pipe", "true"], "neither ring nor perf"),
    (["-d", "\x1b[2J\x9b\u202e\né", "true"], r"'\x1b[2J\xc2\x9b\xe2\x80\xae\x0aé' is not"),
    (["--buffer-size", "12", "true"], "not between 4K and 1G"),
    (["--cpu", "--via", "uprobe", "true"], "add --heap"),
    (["--forward-signals", "-p", "4194304"], "passes signals on to a command, and there is none"),
    (["--follow", "--unit", "absent", "--name", "absent"], "or for restarts with --unit alone"),
    (["--follow", "-p", "4194304"], "--follow waits for a command's descendants"),
    (["--scan", "10s", "true"], "an interval is written --scan=10s"),
    (["--scan=often", "true"], "'often' is not a duration"),
    (["--max-pause", "2s", "true"], "add --scan or --census"),
    (["--census", "true"], "scan the command with --scan"),
    (["--census", "-d", "5s", "-p", "4194304"], "--census records nothing"),
    (["--census", "-a"], "-a cannot record the heap"),
    (["--cpu", "--sample", "1M", "true"], "add --heap or --kmem"),
    (["-p", "redis"], "'redis' is not a whole number"),
    (["-p", "12,nginx"], "for the processes of that name, give --name nginx"),
    (["--children", "--", "true"], "there is no -p"),
    (["--name", ""], "--name: the name is empty"),
    (["--name", "one", "two"], "--name and the command two each say whom to record"),
    (["--unit", "one", "--cgroup", "/nowhere"], "--unit and --cgroup each say whom to record"),
    (["-p", "12", "13"], "join several pids with commas"),
    (["-p", "4194304"], "there is no process 4194304"),
    (["-o", "-", "--", "true"], "would mix the trace with the command's output"),
])
def test_bad_arguments(earlier, arguments, message):
    assert message in refusal(RECORD, "-o", earlier, *arguments)


@each_path
def test_command_that_cannot_run(tmp_path, earlier, via):
    start = [RECORD, "-o", earlier, "--via", via, "--"]
    assert "cannot run no-such-program: No such file" in refusal(*start, "no-such-program",
                                                                 status=127)
    (tmp_path / "data").touch()
    assert "Permission denied" in refusal(*start, tmp_path / "data", status=126)


@each_path
@pytest.mark.parametrize("output, cause", [("missing/trace.reel", "No such file or directory"),
                                           (".", "Is a directory"), ("/proc/trace.reel", "-o")])
def test_unwritable_output_is_found_before_the_command_starts(tmp_path, via, output, cause):
    message = refusal(RECORD, "-o", output, "--via", via, "--", "touch", "ran", cwd=tmp_path)
    assert f"cannot write {output}" in message and cause in message
    assert list(tmp_path.iterdir()) == []


SETTINGS = {
    "Is a directory": "touch trace.reel trace.0001.reel; mkdir trace.reel.old trace.0001.reel.old",
    "Operation not permitted": "touch trace.reel trace.0001.reel",
    "Device or resource busy":
        "for name in trace.reel trace.0001.reel; do touch $name; mount --bind $name $name; done",
    "No space left on device": "fallocate -l 64k filler",
}


@needs_root
@pytest.mark.parametrize("options", ["", "--keep=1min", "--rotate=1M"])
@pytest.mark.parametrize("cause", SETTINGS)
def test_output_that_cannot_take_its_place_is_found_before_the_command_starts(options, cause):
    """On a small disk that, like /tmp, lets only their owners rename files."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        for file in (RECORD, RECORD.with_name("libreel-heap.so")):
            shutil.copy(file, folder)
        user = "setpriv --reuid=65534" if cause == "Operation not permitted" else ""
        script = f"""mkdir disk; mount -t tmpfs -o size=64k none disk; cd disk; {SETTINGS[cause]}
                     before=$(ls -A); {user} ../reel-record {options} echo ran; status=$?
                     [ "$before" = "$(ls -A)" ] && exit $status"""
        assert cause in refusal("unshare", "--mount", "sh", "-c", script, cwd=folder)


@each_path
def test_signal_during_the_set_up_runs_nothing(earlier, via):
    def leave_one_pending():
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        signal.raise_signal(signal.SIGINT)

    assert "a signal came before the recording began" in refusal(
        RECORD, "-o", earlier, "--via", via, "echo", "ran", preexec_fn=leave_one_pending)


@needs_root
@each_path
def test_proc_of_another_pid_namespace(earlier, via):
    assert "--mount-proc" in refusal("unshare", "--pid", "--fork", RECORD, "-o", earlier, "--via",
                                     via, "echo", "ran")


@needs_root
def test_too_few_descriptors_for_the_targets_threads(earlier):
    with started(built("steady"), 64, 1) as target:
        target.stdout.readline()
        assert "raise ulimit -n" in refusal("prlimit", "--nofile=100", RECORD, "-o", earlier,
                                            "--cpu", "-p", target.pid)


@needs_root
def test_no_privileges():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o777)
        recorder = shutil.copy(RECORD, folder)
        message = refusal(recorder, "--via", "uprobe", "--", "touch", "ran", cwd=folder,
                          user=65534, group=65534, extra_groups=[])
        assert "run as root, or grant CAP_BPF and CAP_PERFMON" in message
        assert [path.name for path in folder.iterdir()] == ["reel-record"]


@pytest.fixture
def program_32_bit(tmp_path):
    return write_narrow_program(tmp_path / "old")


@each_path
def test_32_bit_command(earlier, program_32_bit, via):
    assert "is a 32-bit program" in refusal(RECORD, "-o", earlier, "--via", via, program_32_bit)


def test_32_bit_child_gets_no_advice_that_cannot_help(tmp_path, program_32_bit):
    script = 'mkfifo said never; "$0" <> never > said & head -c 3 said; kill $!; wait'
    messages = run(RECORD, "--", "sh", "-c", script, program_32_bit, cwd=tmp_path).stderr
    assert "is a 32-bit program; Reel traces only 64-bit programs" in messages


@pytest.mark.parametrize("limit, advice", [("--stack=49152", "raise ulimit -s"),
                                           ("--nofile=5", "raise ulimit -n")])
def test_limit_too_low_for_the_recorder(earlier, limit, advice):
    message = refusal("prlimit", limit, RECORD, "-o", earlier, "true")
    assert advice in message and "another path" not in message


def test_recorder_without_descriptors_for_libraries_says_so(tmp_path):
    messages = run("prlimit", "--nofile=40", RECORD, "-o", tmp_path / "trace.reel", "--",
                   "gdb", "--version").stderr
    assert "the recorder has run out of descriptors; raise ulimit -Hn" in messages
    assert "out of reach" not in messages


def test_32_bit_process(earlier, program_32_bit):
    with started(program_32_bit) as target:
        assert target.stdout.read(3) == "ELF"
        assert "is a 32-bit program" in refusal(RECORD, "-o", earlier, "-p", target.pid)


@each_path
def test_existing_output_is_kept(tmp_path, via):
    trace = tmp_path / "trace.reel"
    trace.write_text("earlier")
    record(trace, "--via", via, built("leak"))
    assert (tmp_path / "trace.reel.old").read_text() == "earlier"
    reel("verify", trace)


@each_path
@pytest.mark.parametrize("script, status", [("exit 7", 7), ("kill -TERM $$", 143)])
def test_exit_status_is_the_commands(tmp_path, via, script, status):
    record(tmp_path / "trace.reel", "--via", via, "sh", "-c", script, status=status)
    [process] = reel_json("info", tmp_path / "trace.reel")["processes"]
    assert (process["status"], process["signal"]) == ((7, None) if status == 7 else (None, 15))


@each_path
def test_command_runs_on_after_the_duration(tmp_path, via):
    trace = tmp_path / "trace.reel"
    with started(RECORD, "-o", trace, "--via", via, "-d", "100ms", "sh", "-c",
                 "read line; echo $line; exit 3") as recorder:
        while "waiting for sh" not in (line := recorder.stderr.readline()):
            assert line
        reel("verify", trace)
        assert recorder.communicate("still here\n")[0] == "still here\n"
        assert recorder.returncode == 3
