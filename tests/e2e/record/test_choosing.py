"""--children and --name, and what a plain -p says of the children that it leaves out.

Each test gives its programs a name of its own, so that --name can match nothing else.
"""
import os
import secrets
import shutil
import signal
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from support import reference_reader
from support.harness import RECORD, reel, reel_json, run
from support.narrow_program import write_narrow_program
from support.needs import need_program, needs_root
from support.processes import resume, started, wait_until
from support.real_programs import configure_nginx, exchange
from support.reports import OWN_NAMES, replay
from support.targets import built

pytestmark = needs_root

WORKER = "nginx: worker process"
AS_USER = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


@pytest.fixture
def name():
    return "t" + secrets.token_hex(5)


@pytest.fixture
def folder():
    """One that an ordinary user can use."""
    with tempfile.TemporaryDirectory() as path:
        Path(path).chmod(0o777)
        yield Path(path)


@contextmanager
def recording(trace, *options, recorder=(RECORD,)):
    """Gives the recorder's messages up to its start. Leaving the block ends the trace."""
    with started(*recorder, "-o", trace, *options) as process:
        said = [process.stderr.readline()]
        while not said[-1].startswith("reel-record: recording"):
            assert said[-1], said
            said.append(process.stderr.readline())
        yield said
        process.send_signal(signal.SIGINT)
        said += process.stderr.readlines()
        assert process.wait() == 0, said


def titles(trace):
    rows = reel_json("info", trace, "--top", "100000")["processes"]
    return {row["pid"]: row["title"] for row in rows}


def chosen(folder, *options, **more):
    """The pids that a short recording has, and its messages."""
    with recording(folder / "trace.reel", "--cpu", *options, **more) as said:
        pass
    return set(titles(folder / "trace.reel")), "".join(said)


def refusal(folder, *options, recorder=(RECORD,)):
    return run(*recorder, "-o", folder / "trace.reel", *options, status=125).stderr


@contextmanager
def waiting(*command, **options):
    """A program that echoes its input, once it has got that far."""
    with started(*command, **options) as process:
        resume(process)
        assert process.stdout.readline() == "\n"
        yield process


def children(pid):
    rows = run("ps", "-o", "pid=,args=", "--ppid", pid, status=None).stdout.splitlines()
    return {int(row.split()[0]): row.split(None, 1)[1] for row in rows}


def wait_for_workers(master, other_than=()):
    def workers():
        found = children(master)
        return list(found.values()) == [WORKER] * 2 and not set(found) & set(other_than) and found
    return sorted(wait_until(workers, "nginx has two workers"))


@pytest.fixture
def nginx(folder, name):
    """The pids of the master and its two workers."""
    configure_nginx(folder)
    program = shutil.copy(need_program("nginx"), folder / name)
    with started(program, "-p", ".", "-e", "stderr", "-c", "nginx.conf", cwd=folder) as master:
        try:
            yield master.pid, wait_for_workers(master.pid)
        finally:
            master.terminate()
            master.wait()


def ask(folder):
    for _ in range(20):
        assert "200 OK" in exchange(folder / "socket", "GET /nginx.conf HTTP/1.0\r\n\r\n")


@pytest.mark.parametrize("way", ["children", "name"])
def test_the_heap_of_a_server_with_its_workers(folder, name, nginx, way):
    master, workers = nginx
    trace = folder / "trace.reel"
    options = ["--name", name] if way == "name" else ["-p", master, "--children"]
    with recording(trace, *options) as said:
        ask(folder)
    assert "recording 3 processes: " in said[0] and f"{master} (nginx: master process" in said[0]
    assert f"{workers[0]}, {workers[1]} ({WORKER})" in said[0]
    found = titles(trace)
    assert found.pop(master).startswith("nginx: master process")
    assert found == dict.fromkeys(workers, WORKER)
    allocating = [event["pid"] for event in replay(trace, "--event", "alloc")]
    assert len(allocating) >= 20 and set(allocating) <= set(workers)
    assert "left out" not in "".join(said) + reel("leaks", trace, OWN_NAMES).stdout


@pytest.mark.parametrize("source", [["--cpu"], ["--kmem"], ["--counters", "task-clock"]])
def test_other_sources_take_a_name(folder, name, nginx, source):
    with recording(folder / "trace.reel", *source, "--name", name):
        ask(folder)
    assert set(titles(folder / "trace.reel")) == {nginx[0], *nginx[1]}


@pytest.mark.parametrize("source, report", [("--heap", "leaks"), ("--cpu", "top")])
def test_a_plain_pid_names_the_workers_that_it_leaves_out(folder, name, nginx, source, report):
    master, workers = nginx
    trace = folder / "trace.reel"
    wait_until(lambda: "sigsuspend" in Path(f"/proc/{master}/wchan").read_text(), "it sleeps")
    with recording(trace, source, "-p", master) as said:
        ask(folder)
    warning = f"child processes are left out: {workers[0]}, {workers[1]} (%s); add --children"
    assert warning % WORKER in said[0]
    text = reel(report, trace, OWN_NAMES).stdout
    assert warning % name in text
    for messages in ("".join(said), text):
        assert "the work may be done by the child processes that were left out" in messages
        assert not any(blame in messages for blame in ("allocator", "hardly ran", "idle"))
    reel("cut", trace, "--redact", "-o", folder / "shared.reel")
    assert b"nginx: " not in reference_reader.payloads((folder / "shared.reel").read_bytes())


def test_children_that_are_given_too_are_not_left_out(folder, nginx):
    pids = {nginx[0], *nginx[1]}
    found, said = chosen(folder, "-p", ",".join(map(str, pids)))
    assert found == pids and "left out" not in said


def test_workers_of_a_reload_go_by_their_own_titles(folder, name, nginx):
    master, workers = nginx
    with recording(folder / "trace.reel", "--cpu", "--name", name):
        os.kill(master, signal.SIGHUP)
        later = wait_for_workers(master, other_than=workers)
    found = titles(folder / "trace.reel")
    assert [found[pid] for pid in later] == [WORKER] * 2


def test_each_name_that_ps_shows(folder, name):
    file = shutil.copy("/bin/cat", folder / f"{name}-file8.2")
    link = folder / f"{name}-link-with-a-long-name"
    link.symlink_to(file)
    with waiting(f"/opt/{name}-title: pool www", executable=link) as process:
        os.unlink(file)
        for known in (f"{name}-file8.2", link.name[:15], f"{name}-title"):
            assert chosen(folder, "--name", known)[0] == {process.pid}
        for unknown in (name, f"{name}-file8.", f"{name}-fil.8.2", f"{name}*", f"{name}-title:"):
            assert f"no process is named '{unknown}'" in refusal(folder, "--name", unknown)


def test_scripts_whose_names_the_kernel_shortens_alike(folder, name):
    scripts = [folder / f"{name}-service-{number}" for number in (1, 2)]
    for script in scripts:
        script.write_text('#!/bin/sh\nread line; echo; read line\n')
        script.chmod(0o755)
    with waiting(scripts[0]) as first, waiting(scripts[1]) as second:
        assert chosen(folder, "--name", scripts[1].name)[0] == {second.pid}
        assert chosen(folder, "--name", scripts[1].name, "-p", first.pid)[0] == \
            {first.pid, second.pid}


def test_near_names_are_suggested(folder, name):
    with waiting(shutil.copy("/bin/cat", folder / f"{name}-srv")):
        for typed in (name, f"{name}-svr", f"{name}-SRV", name[2:], folder / f"{name}-srv"):
            assert f"did you mean {name}-srv?" in refusal(folder, "--name", typed)
    assert "give a whole name" in refusal(folder, "--name", name)


def test_descendants_of_other_names_are_taken(folder, name):
    shell = shutil.copy("/bin/sh", folder / name)
    with waiting(shell, "-c", "sh -c 'cat; :'; :") as process:
        [child] = children(process.pid)
        assert chosen(folder, "--name", name)[0] == {process.pid, child, *children(child)}


def test_the_recorder_and_its_ancestors_are_never_chosen(folder, name):
    """The shell has the name on its command line, and then as its own too."""
    script = '"$0" "$@"; exit $?'
    through_shell = ["sh", "-c", script, RECORD]
    assert "no process is named" in refusal(folder, "--name", name, recorder=through_shell)
    assert "no process is named" in refusal(folder, "--name", name,
                                            recorder=[shutil.copy(RECORD, folder / name)])
    through_shell[0] = shutil.copy("/bin/sh", folder / name)
    assert "the processes that started the recorder are left out" in \
        refusal(folder, "--name", name, recorder=through_shell)


def test_the_children_of_the_recorders_own_ancestor(folder):
    inner = f"{RECORD} -o {folder}/trace.reel --cpu -d 1ms --children -p $$; exit \\$?"
    result = run("sh", "-c", f'echo $$; sh -c "{inner}"; exit $?')
    assert set(titles(folder / "trace.reel")) == {int(result.stdout)}


def test_an_ordinary_user_gets_only_their_own(folder, name):
    program = shutil.copy("/bin/cat", folder / name)
    recorder = shutil.copy(RECORD, folder)
    capable = [*AS_USER, "--inh-caps=+bpf,+perfmon", "--ambient-caps=+bpf,+perfmon", recorder]
    with waiting(program) as foreign:
        left_out = f"another user's, or protected, are left out: {foreign.pid} ("
        assert left_out in refusal(folder, "--name", name, recorder=[*AS_USER, recorder])
        with waiting(*AS_USER, program) as own:
            found, said = chosen(folder, "--name", name, recorder=capable)
    assert found == {own.pid} and left_out in said
    assert left_out in str(reel_json("info", folder / "trace.reel")["warnings"])


def test_an_ordinary_user_needs_no_privileges(folder, name):
    shell = shutil.copy("/bin/sh", folder / name)
    for file in RECORD.parent.iterdir():
        shutil.copy(file, folder)
    with waiting(*AS_USER, shell, "-c", "cat; :") as process:
        with recording(folder / "trace.reel", "--name", name,
                       recorder=[*AS_USER, folder / RECORD.name]):
            pass
        assert set(titles(folder / "trace.reel")) == {process.pid, *children(process.pid)}


def test_a_32_bit_descendant_is_left_out(folder):
    program = write_narrow_program(folder / "narrow")
    with started(sys.executable, "-c", f"import subprocess; subprocess.run('{program}')") as parent:
        assert parent.stdout.readline() == "ELF\n", parent.stderr.read()
        [child] = children(parent.pid)
        found, said = chosen(folder, "--children", "-p", parent.pid)
    assert found == {parent.pid} and f"32-bit programs are left out: {child} (" in said


@pytest.mark.parametrize("way", ["children", "name"])
def test_processes_that_come_and_go_while_the_recorder_attaches(folder, name, way):
    with started(shutil.copy(built("breeding"), folder / name)) as parent:
        assert parent.stdout.readline() == "ready\n"
        options = ["--name", name] if way == "name" else ["-p", parent.pid, "--children"]
        with recording(folder / "trace.reel", "--cpu", *options) as said:
            resume(parent)
            staying = set(map(int, parent.stdout.readline().split()))
    assert staying and staying <= set(titles(folder / "trace.reel"))
    assert "left out" not in "".join(said)


def test_the_heap_misses_no_process_that_is_forked_while_the_recorder_attaches(folder, name):
    trace = folder / "trace.reel"
    with started(shutil.copy(built("breeding"), folder / name)) as parent:
        assert parent.stdout.readline() == "ready\n"
        with recording(trace, "--name", name):
            resume(parent)
            staying = set(map(int, parent.stdout.readline().split()))
            wait_until(lambda: staying <= {event["pid"] for event in replay(trace)},
                       "the trace has every child")
    assert staying and staying <= set(titles(trace))
