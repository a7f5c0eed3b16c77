"""Commands that leave a process behind: --follow records it, and otherwise a warning names it."""
import os
import re
import shutil
import signal
import socket
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.harness import RECORD, reel_json, run
from support.heap import each_path, room_for, wait_for_pause
from support.needs import need_program, needs_root
from support.processes import finish, read_message, resume, started, wait_until
from support.reports import functions, leaks, replay, site_of, up_to_main
from support.targets import built

STATUS = 7
WARNING = "outlived the command, and so the trace; record a daemon with --follow"
FOLLOWING = "ended; following its descendants"

each_kind = pytest.mark.parametrize("kind", ["twice", "relay", "retitled", "spawn", "vfork"])


def recording(trace, *arguments, recorder=(RECORD,)):
    """A process group of its own keeps its orphans from the recorders of other tests."""
    return started(*recorder, "-o", trace, *arguments, process_group=0)


def check_followed(recorder, trace):
    pid = int(recorder.stdout.readline())
    assert wait_for_pause(trace, 4001) == pid
    read_message(recorder, FOLLOWING)
    resume(recorder)
    assert recorder.wait() == STATUS
    messages = recorder.stderr.read()
    assert "the command's descendants ended" in messages and "outlived" not in messages
    site = site_of(leaks(trace), "leak_in_daemon")
    assert (site["pid"], site["bytes"], site["uncertain"]) == (pid, 1000, False)
    assert up_to_main(site) == ["leak_in_daemon", "serve", "main"]
    assert reel_json("info", trace)["complete"]


def check_warned(recorder, trace):
    """The daemon waits for the end of its input, so it outlives the recorder."""
    assert recorder.wait() == STATUS
    assert WARNING in finish(recorder, STATUS)[1]
    assert WARNING in str(leaks(trace)["warnings"])


@each_path
@each_kind
def test_follow_records_until_the_daemon_ends(tmp_path, via, kind):
    trace = tmp_path / "trace.reel"
    with recording(trace, "--follow", "--via", via, "--", built("daemon"), kind) as recorder:
        check_followed(recorder, trace)


@each_path
@each_kind
def test_without_follow_a_warning_comes(tmp_path, via, kind):
    trace = tmp_path / "trace.reel"
    with recording(trace, "--via", via, "--", built("daemon"), kind) as recorder:
        check_warned(recorder, trace)


AS_USER = [] if os.geteuid() else ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


@pytest.fixture
def folder():
    """One that an ordinary user can use, with the programs in it."""
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o777)
        for file in (RECORD, RECORD.with_name("libreel-heap.so"), built("daemon"), "/bin/cat"):
            shutil.copy(file, name)
        yield Path(name)


def recording_as_user(folder, *arguments):
    return recording(folder / "trace.reel", *arguments, recorder=[*AS_USER, folder / RECORD.name])


@pytest.mark.parametrize("options, check", [(["--follow"], check_followed), ([], check_warned)])
def test_a_daemon_that_the_recorder_may_not_examine(folder, options, check):
    with recording_as_user(folder, *options, "--", folder / "daemon", "undumpable") as recorder:
        check(recorder, folder / "trace.reel")


@pytest.mark.parametrize("mode", [0o555, 0o111], ids=["dumpable", "undumpable"])
def test_the_rest_of_a_pipeline_is_not_taken_for_a_daemon(folder, mode):
    (folder / "cat").chmod(mode)
    with recording_as_user(folder, "--", "/bin/cat") as recorder:
        with started(*AS_USER, "env", folder / "cat", process_group=recorder.pid) as neighbour:
            resume(neighbour)
            assert neighbour.stdout.readline() == "\n"
            assert "outlived" not in finish(recorder)[1]


@each_path
def test_children_that_were_waited_for_get_no_warning(tmp_path, via):
    result = run(RECORD, "-o", tmp_path / "trace.reel", "--via", via, "--", "sh", "-c",
                 "for n in 1 2 3 4 5 6 7 8; do /bin/true & done; wait; /bin/true; exit 3", status=3)
    assert "outlived" not in result.stderr


def test_a_signal_ends_the_following_and_not_the_daemon(tmp_path):
    trace = tmp_path / "trace.reel"
    with recording(trace, "--follow", "--", built("daemon"), "twice") as recorder:
        pid = int(recorder.stdout.readline())
        read_message(recorder, FOLLOWING)
        recorder.send_signal(signal.SIGTERM)
        assert recorder.wait() == STATUS
        assert "stopped by a signal" in recorder.stderr.read()
        assert re.search(r"State:\t[RS]", Path(f"/proc/{pid}/status").read_text())
    assert reel_json("info", trace)["complete"]


@needs_root
def test_other_sources_follow_too(tmp_path):
    trace = tmp_path / "trace.reel"
    script = f"exec 3<&0; (read line <&3; exec {built('hot_spots')} 200) &"
    with recording(trace, "--follow", "--heap", "--cpu=999", "--counters", "task-clock", "--", "sh",
                   "-c", script) as recorder:
        read_message(recorder, FOLLOWING)
        finish(recorder)
    assert reel_json("info", trace)["events"]["cpu_sample"] > 50
    assert reel_json("counters", trace)["target"]["counters"]["task-clock"]["total"] > 100e6
    assert len(replay(trace, "--event", "exit")) == 2


@contextmanager
def server_of(recorder, pid_file):
    """Gives the pid of the server that a recorder follows, and ends both."""
    pid = int(wait_until(lambda: pid_file.exists() and pid_file.read_text(), "it has started"))
    try:
        read_message(recorder, FOLLOWING)
        yield pid
    finally:
        os.kill(pid, signal.SIGTERM)
    assert recorder.wait() == 0


def wait_until_seen(trace, pid, stir):
    """Under uprobes a forked process is unseen for its first moments."""
    wait_until(lambda: stir() and replay(trace, "--event", "alloc", "--pid", pid), "it is seen")


@each_path
def test_redis_as_a_daemon(tmp_path, via):
    trace, address, pid_file = (tmp_path / name for name in ("trace.reel", "socket", "pid"))

    def ask(*words):
        return run("redis-cli", "-s", address, *words, status=None).stdout

    with recording(trace, "--follow", "--via", via, *room_for(32000, via), "--",
                   need_program("redis-server"), "--daemonize", "yes", "--port", 0, "--unixsocket",
                   address, "--save", "", "--dir", tmp_path, "--pidfile", pid_file) as recorder:
        with server_of(recorder, pid_file) as pid:
            wait_until_seen(trace, pid, lambda: ask("ping") == "PONG\n")
            for key in range(10):
                assert ask("setrange", key, 99999, "x") == "100000\n"
    [site] = [site for site in leaks(trace)["sites"]
              if "setrangeCommand" in functions(site) and site["bytes"] > 1000000]
    assert (site["pid"], site["blocks"]) == (pid, 10)


NGINX = """
pid {0}/pid;
worker_processes 1;
events {{}}
http {{
    access_log off;
    client_body_temp_path {0}; proxy_temp_path {0}; fastcgi_temp_path {0};
    uwsgi_temp_path {0}; scgi_temp_path {0};
    server {{ listen unix:{0}/socket; return 200 $pid; }}
}}
"""


@each_path
def test_nginx_as_a_daemon(tmp_path, via):
    trace = tmp_path / "trace.reel"
    (tmp_path / "conf").write_text(NGINX.format(tmp_path))

    def ask_for_worker():
        with socket.socket(socket.AF_UNIX) as client:
            client.connect(str(tmp_path / "socket"))
            client.sendall(b"GET / HTTP/1.0\r\n\r\n")
            return int(client.makefile().readlines()[-1])

    with recording(trace, "--follow", "--via", via, "--", need_program("/usr/sbin/nginx"), "-c",
                   tmp_path / "conf", "-e", tmp_path / "log") as recorder:
        with server_of(recorder, tmp_path / "pid") as master:
            worker = ask_for_worker()
            wait_until_seen(trace, worker, ask_for_worker)
    _, *daemons = dict.fromkeys(process["pid"] for process in reel_json("info", trace)["processes"])
    assert daemons == [master, worker]
    assert [event["pid"] for event in replay(trace, "--event", "exit")][1:] == [worker, master]
