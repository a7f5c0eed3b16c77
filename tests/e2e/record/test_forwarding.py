"""--forward-signals: the recorder stands in for its command."""
import os
import signal
import sys
from contextlib import contextmanager

import pytest

from support.harness import RECORD, reel_json
from support.processes import finish, read_message, started, stop, wait_until
from support.terminal import on_terminal

# Logs each signal with its sender, which is 0 for a terminal. The last real-time signal ends it.
# As the lowest number is taken first, that comes after all that were sent before it.
LISTENER = """
import os, signal, sys
exec(sys.argv[2])
signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
log = open(sys.argv[1], "w", buffering=1)
while (got := signal.sigwaitinfo(signal.valid_signals())).si_signo != signal.SIGRTMAX:
    print(got.si_signo, got.si_pid, file=log)
sys.exit(7)
"""

FORWARDED = [getattr(signal, "SIG" + name)
             for name in "HUP INT QUIT TERM USR1 USR2 ALRM ABRT WINCH PWR RTMIN".split()]


class Listener:
    def __init__(self, folder, *options, first=""):
        self.log, self.trace = folder / "log", folder / "trace.reel"
        self.command = [RECORD, "--forward-signals", "-o", self.trace, *options, "--",
                        sys.executable, "-c", LISTENER, self.log, first]

    def heard(self):
        return [tuple(map(int, line.split())) for line in self.log.read_text().splitlines()]

    @contextmanager
    def listening(self, recorder):
        wait_until(self.log.exists, "it listens", interval=0.01)
        try:
            yield
        finally:
            recorder.send_signal(signal.SIGRTMAX)
        assert recorder.wait(timeout=120) == 7

    def wait_for(self, count):
        wait_until(lambda: len(self.heard()) >= count, "the signal has come", interval=0.01)


@pytest.mark.parametrize("prefix, options, end", [
    ([], [], "the command ended"), (["nohup"], ["--via", "inject"], "the command ended"),
    ([], ["-d", "1ms"], "the duration was reached")])
def test_each_signal_reaches_the_command_once(tmp_path, prefix, options, end):
    listener = Listener(tmp_path, *options)
    with started(*prefix, *listener.command) as recorder:
        with listener.listening(recorder):
            said = read_message(recorder, "wrote") if "-d" in options else ""
            for count, number in enumerate(FORWARDED, 1):
                recorder.send_signal(number)
                listener.wait_for(count)
        assert end in said + recorder.stderr.read()
    assert listener.heard() == [(number, recorder.pid) for number in FORWARDED]


def test_a_request_for_a_trace_stays_with_the_recorder(tmp_path):
    listener = Listener(tmp_path, "--keep", "1min")
    with started(*listener.command) as recorder, listener.listening(recorder):
        recorder.send_signal(signal.SIGUSR1)
        wait_until((tmp_path / "trace.0001.reel").exists, "a trace is saved")
    assert listener.heard() == []


@pytest.mark.parametrize("leaves_job", [False, True])
def test_ctrl_c_comes_once(tmp_path, leaves_job):
    listener = Listener(tmp_path, first="os.setpgid(0, 0)" * leaves_job)
    with on_terminal(*listener.command) as terminal, listener.listening(terminal.process):
        # Two that are pending would count as one, so the recorder's turn comes second.
        stop(terminal.process.pid)
        terminal.type("\x03")
        terminal.wait_for("^C")
        listener.wait_for(not leaves_job)
        terminal.process.send_signal(signal.SIGCONT)
        listener.wait_for(1)
    assert listener.heard() == [(signal.SIGINT, terminal.process.pid * leaves_job)]


def test_a_hang_up_that_only_the_leader_gets_is_passed_on(tmp_path):
    listener = Listener(tmp_path)
    with on_terminal(*listener.command) as terminal, listener.listening(terminal.process):
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), terminal.controller)
        listener.wait_for(1)
    assert listener.heard() == [(signal.SIGHUP, terminal.process.pid)]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL, signal.SIGPIPE])
def test_the_recorder_dies_as_the_command_did(tmp_path, number):
    trace = tmp_path / "trace.reel"
    with started(RECORD, "--forward-signals", "-o", trace, "--", "sh", "-c",
                 f"kill -{number:d} $$") as recorder:
        finish(recorder, -number)
    assert reel_json("info", trace)["complete"]


def test_a_failed_recording_leaves_the_command_its_signals_and_status(tmp_path):
    listener = Listener(tmp_path)
    os.mkfifo(listener.trace)
    with started(*listener.command) as recorder:
        with open(listener.trace, "rb") as pipe:
            pipe.read(1)
        with listener.listening(recorder):
            read_message(recorder, "Broken pipe")
            recorder.send_signal(signal.SIGTERM)
    assert listener.heard() == [(signal.SIGTERM, recorder.pid)]
