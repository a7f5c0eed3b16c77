"""Where the agent may go, and what happens where it may not. Each process is judged by itself."""
import os
import re
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

from support.harness import RECORD, ROOT, record, reel_json, run
from support.heap import wait_for_pause
from support.needs import does_not_apply_if, need_program, needs_root
from support.processes import attached, code_of, finish, resume, started, wait_until
from support.reports import by_function, leaks, replay, site_of, up_to_main
from support.targets import built, compile_on_musl, compile_target

STEADY = [built("steady"), 2, 2000]
NOBODY = [] if os.geteuid() else ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]

lacks_mdwe = does_not_apply_if(
    run(built("under_policy"), "mdwe", "true", status=None).returncode == 77,
    "MDWE came with Linux 6.3")


def yama_scope():
    file = Path("/proc/sys/kernel/yama/ptrace_scope")
    return int(file.read_text()) if file.exists() else 0


def call_numbers(names):
    source = "#include <sys/syscall.h>\n" + ",".join(f"SYS_{name}" for name in names)
    return run("cc", "-E", "-P", "-", input=source).stdout.strip()


def record_steady(trace, target, *options, pid=None, **arguments):
    """Returns what the recorder said before it began. The leaks must be the same in any case."""
    assert target.stdout.readline() == "ready\n"
    with attached(trace, pid() if pid else target.pid, *options, **arguments) as recorder:
        assert finish(target)[0] == "done\n"
        finish(recorder)
    totals = by_function(leaks(trace))
    assert (totals["leak_steadily"], totals["leak_at_end"]) == ((24 * 4, 4), (88, 1))
    return recorder.said


@pytest.fixture
def open_folder():
    """Holds the recorder, alone, where any user can run it and write."""
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        os.chmod(name, 0o777)
        for file in (RECORD, built("steady"), built("under_policy")):
            shutil.copy(file, name)
        yield Path(name)


@does_not_apply_if(yama_scope() > 0, "Yama keeps an ordinary user from attaching")
def test_ordinary_user_attaches_to_their_own_process(open_folder):
    with started(*NOBODY, open_folder / "steady", 2, 2000) as target:
        said = record_steady(open_folder / "trace.reel", target, prefix=NOBODY,
                             program=open_folder / "reel-record")
    assert not said and reel_json("info", open_folder / "trace.reel")["heap_method"] == "inject"


@does_not_apply_if(yama_scope() > 0, "Yama keeps an ordinary user from attaching")
def test_filter_that_cannot_be_read_is_final(open_folder):
    with started(*NOBODY, open_folder / "under_policy", "allow", open_folder / "steady", 1,
                 1) as target:
        assert target.stdout.readline() == "ready\n"
        result = run(*NOBODY, open_folder / "reel-record", "-o", open_folder / "trace.reel", "-p",
                     target.pid, status=125)
        assert re.search("its seccomp filter cannot be read.*as root, Reel would use uprobes",
                         result.stderr)
        assert "reel-" not in Path(f"/proc/{target.pid}/maps").read_text()
        assert not (open_folder / "trace.reel").exists()
        assert finish(target)[0] == "done\n"


@pytest.mark.parametrize("policy, works", [("allow", True), ("except=memfd_create", False)])
def test_static_command_under_the_recorders_own_filter(open_folder, policy, works):
    program = compile_target(open_folder, "leak.c", "-static")
    policy = re.sub("(?<==).*", lambda names: call_numbers([names[0]]), policy)
    result = run(*NOBODY, open_folder / "under_policy", policy, open_folder / "reel-record", "-o",
                 open_folder / "trace.reel", "--", program, cwd=open_folder)
    assert ("is unseen: its seccomp filter" in result.stderr) != works
    assert ("remember_request" in by_function(leaks(open_folder / "trace.reel"))) == works


@needs_root
def test_setuid_program_keeps_its_privileges_under_an_ordinary_recorder(open_folder):
    program = shutil.copy("/usr/bin/id", open_folder)
    os.chmod(program, 0o4755)
    command = ["sh", "-c", f"{program} -u; true"]
    result = run(*NOBODY, open_folder / "reel-record", "-o", open_folder / "trace.reel", "--via",
                 "inject", "--", *command)
    assert result.stdout == run(*NOBODY, *command).stdout
    assert f"the heap of {program} is unseen: it is setuid" in result.stderr


@needs_root
def test_filter_that_allows_no_more_than_the_listed_calls_works(tmp_path):
    """So the list that filters are checked against is complete."""
    listed = re.findall(r"(?:ANY|WITH)\((\w+)",
                        (ROOT / "recorder/agent/injection/system_calls.c").read_text())
    own = """execve brk access arch_prctl set_tid_address set_robust_list rseq prlimit64 pread64
        mmap mprotect rt_sigaction clone clone3 getrandom write poll exit exit_group madvise
        fstat"""
    policy = "only=" + call_numbers({*listed, *own.split()} - {"name"})
    with started(built("under_policy"), policy, *STEADY) as target:
        assert not record_steady(tmp_path / "trace.reel", target)
    assert reel_json("info", tmp_path / "trace.reel")["heap_method"] == "inject"


@needs_root
@pytest.mark.parametrize("policy, cause", [
    ("memfd_create", "its seccomp filter may not allow memfd_create"),
    ("tgkill", "its seccomp filter may not allow tgkill"),
    pytest.param("mdwe", "memory-deny-write-execute", marks=lacks_mdwe)])
def test_policy_against_the_agent_gets_uprobes_and_says_why(tmp_path, policy, cause):
    policy = policy if policy == "mdwe" else "except=" + call_numbers([policy])
    with started(built("under_policy"), policy, *STEADY) as target:
        said = record_steady(tmp_path / "trace.reel", target)
    assert re.search(rf"using uprobes for process {target.pid} \(steady\): {cause}.*microseconds",
                     said)
    assert reel_json("info", tmp_path / "trace.reel")["heap_method"] == "uprobe"


@needs_root
def test_filter_against_new_code_is_final_though_the_agent_needs_no_such_call(tmp_path):
    with started(built("under_policy"), "kill", *STEADY) as target:
        assert "memory-deny-write-execute" in record_steady(tmp_path / "trace.reel", target)


@needs_root
def test_process_that_has_a_tracer_gets_uprobes(tmp_path):
    with started(need_program("strace"), "-f", "-o", "/dev/null", "-e", "none", *STEADY) as tracer:
        said = record_steady(tmp_path / "trace.reel", tracer, pid=lambda: int(
            Path(f"/proc/{tracer.pid}/task/{tracer.pid}/children").read_text()))
    assert f"it is being traced by process {tracer.pid} (strace)" in said


@needs_root
@pytest.mark.parametrize("options", [[], ["--heap", "--cpu"]], ids=["alone", "with-watcher"])
def test_choice_is_made_for_each_process(tmp_path, options):
    trace = tmp_path / "trace.reel"
    strict = [built("under_policy"), "except=" + call_numbers(["memfd_create"])]
    with started(*STEADY) as free, started(*strict, *STEADY) as confined:
        assert free.stdout.readline() == confined.stdout.readline() == "ready\n"
        with attached(trace, f"{free.pid},{confined.pid}", *options) as recorder:
            for target in (free, confined):
                wait_until(lambda: '"size": 4001' in run(
                    RECORD.with_name("reel"), "replay", trace, "--json", "--pid", target.pid,
                    status=None).stdout, "it is recorded")
                maps = Path(f"/proc/{target.pid}/maps").read_text()
                assert ("reel-agent" in maps, "[uprobes]" in maps) == \
                    (target is free, target is confined)
                finish(target)
            finish(recorder)
    for target in (free, confined):
        assert by_function(leaks(trace, "--pid", target.pid))["leak_steadily"] == (24 * 4, 4)


@needs_root
def test_program_that_is_run_under_a_policy_later_gets_uprobes(tmp_path):
    trace = tmp_path / "trace.reel"
    script = f"echo ready; read go; {built('under_policy')} kill {built('steady')} 2 2000; true"
    with started("sh", "-c", script) as shell:
        assert shell.stdout.readline() == "ready\n"
        with attached(trace, shell.pid) as recorder:
            resume(shell)
            wait_for_pause(trace, 4001)
            assert finish(shell)[0] == "ready\ndone\n"
            assert "using uprobes for process" in finish(recorder)[1]
    assert by_function(leaks(trace))["leak_steadily"] == (24 * 4, 4)


def test_second_recorder_is_refused_and_the_first_goes_on(tmp_path):
    trace = tmp_path / "trace.reel"
    with started(*STEADY) as target:
        assert target.stdout.readline() == "ready\n"
        with attached(trace, target.pid) as recorder:
            second = record(tmp_path / "second.reel", "-p", target.pid, status=125)
            assert "another recorder is attached to it; end that recording first" in second.stderr
            finish(target)
            finish(recorder)
    assert by_function(leaks(trace))["leak_steadily"] == (24 * 4, 4)


def test_stopped_process_stays_stopped(tmp_path):
    def is_stopped():
        return "T (stopped)" in Path(f"/proc/{target.pid}/status").read_text()

    with started(built("workers"), 0) as target:
        assert target.stdout.readline() == "ready\n"
        untouched = code_of(target.pid)
        target.send_signal(signal.SIGSTOP)
        wait_until(is_stopped, "it has stopped")
        record(tmp_path / "trace.reel", "-d", "10ms", "-p", target.pid)
        wait_until(is_stopped, "it is stopped again")
        assert code_of(target.pid) == untouched
        target.send_signal(signal.SIGCONT)
        assert finish(target)[0] == "done\n"


@needs_root
@pytest.mark.parametrize("libc", ["glibc", "musl"])
@pytest.mark.parametrize("options", [[], ["--heap", "--cpu"]], ids=["alone", "with-watcher"])
def test_container_with_one_file_and_no_network_or_proc(tmp_path, libc, options):
    trace, root = tmp_path / "trace.reel", tmp_path / "root"
    root.mkdir()
    program = (compile_target if libc == "glibc" else compile_on_musl)(root, "workers.c", "-static")
    with started("unshare", "--pid", "--net", "--ipc", "--mount", "--fork", "--kill-child",
                 f"--root={root}", f"/{program.name}", 2) as container:
        assert container.stdout.readline() == "ready\n"
        master = int(Path(f"/proc/{container.pid}/task/{container.pid}/children").read_text())
        with attached(trace, master, "--children", *options) as recorder:
            resume(container)
            assert container.stdout.readline() == "ready\n"
            workers = Path(f"/proc/{master}/task/{master}/children").read_text().split()
            assert finish(container)[0] == "done\n"
            assert "warning" not in recorder.said + finish(recorder)[1].replace(
                "warning: no sample was taken", "")
    report = leaks(trace)
    assert by_function(report) == {"leak": (3 * 777, 3)} and not report["uncertain"]
    assert {site["pid"] for site in report["sites"]} == set(map(int, workers))


def test_300_workers_and_one_more(tmp_path):
    trace = tmp_path / "trace.reel"
    with started(built("workers"), 300) as master:
        assert master.stdout.readline() == "ready\n"
        with attached(trace, master.pid, "--children") as recorder:
            resume(master)
            assert finish(master)[0] == "ready\ndone\n"
            assert "warning" not in recorder.said + finish(recorder)[1]
    report = leaks(trace)
    assert by_function(report) == {"leak": (301 * 777, 301)} and not report["uncertain"]


def test_1000_threads_whose_stacks_fill_all_addresses_below_libc(tmp_path):
    script = """import threading, ctypes, sys
go = threading.Event()
def leak(): go.wait(); ctypes.CDLL(None).malloc(77777)
threading.stack_size(8 << 20)
for _ in range(1000): threading.Thread(target=leak).start()
print("ready", flush=True); sys.stdin.read(); go.set()"""
    trace = tmp_path / "trace.reel"
    with started("/usr/bin/python3", "-c", script) as target:
        assert target.stdout.readline() == "ready\n"
        with attached(trace, target.pid) as recorder:
            finish(target)
            finish(recorder)
    assert not recorder.said
    assert len({event["tid"] for event in replay(trace, "--event", "alloc")
                if event["size"] == 77777}) == 1000


def test_launched_static_program_needs_no_privileges(open_folder):
    trace = open_folder / "trace.reel"
    run(*NOBODY, open_folder / "reel-record", "-o", trace, "--",
        compile_target(open_folder, "leak.c", "-static"))
    assert reel_json("info", trace)["heap_method"] == "inject"
    assert up_to_main(site_of(leaks(trace), "remember_request"))[-1] == "main"
