"""Starts processes, and keeps in step with them."""
import os
import select
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

from support.harness import RECORD


@contextmanager
def started(*command, **options):
    """A process with pipes, which is killed if the block is left before it has ended."""
    pipes = {name: subprocess.PIPE for name in ("stdin", "stdout", "stderr")}
    with subprocess.Popen(list(map(str, command)), text=True, **{**pipes, **options}) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def attached(trace, pids, *options, prefix=(), program=RECORD):
    """A recorder whose probes or patches are in place. What it has said so far is in `said`."""
    with started(*prefix, program, "-o", trace, *options, "-p", pids) as recorder:
        recorder.said = ""
        while not (line := recorder.stderr.readline()).startswith("reel-record: recording"):
            assert "warning" in line or "using uprobes" in line, line
            recorder.said += line
        yield recorder


def wait_until(condition, what, timeout=120, interval=0.1):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(interval)
    return result


def wait_for_idle_rounds(pid, rounds):
    """Waits until a process's main thread has slept that often, and then all its threads sleep."""
    def status(tid, field):
        return Path(f"/proc/{pid}/task/{tid}/status").read_text().split(f"\n{field}:")[1].split()[0]

    def sleeps():
        return int(status(pid, "voluntary_ctxt_switches"))

    enough = sleeps() + rounds
    wait_until(lambda: sleeps() >= enough and all(
        status(tid, "State") == "S" for tid in os.listdir(f"/proc/{pid}/task")), "it is idle",
        interval=0.005)


def code_of(pid):
    """The bytes of all the code that the process has mapped from files, but for the agent's."""
    code = []
    with open(f"/proc/{pid}/mem", "rb") as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            if " r-xp " in line and " /" in line and "/memfd:" not in line:
                start, end = (int(address, 16) for address in line.split()[0].split("-"))
                memory.seek(start)
                code.append(memory.read(end - start))
    return code


def resume(process):
    process.stdin.write("\n")
    process.stdin.flush()


def stop(pid):
    """Sends SIGSTOP and waits for its effect. The process need not be a child."""
    def has_stopped():
        return "\nState:\tT" in Path(f"/proc/{pid}/status").read_text()

    os.kill(pid, signal.SIGSTOP)
    wait_until(has_stopped, "it has stopped", interval=0.001)


def read_while_stopped(recorder):
    """Resumes the target with the recorder stopped, and returns the target's next line.

    A stopped recorder keeps the pipe open, so a target that died would never end a plain read.
    """
    stop(recorder.pid)
    resume(recorder)
    has_spoken = select.select([recorder.stdout], [], [], 300)[0]
    recorder.send_signal(signal.SIGCONT)
    assert has_spoken, recorder.communicate(timeout=10)
    return recorder.stdout.readline()


def read_message(recorder, text):
    """The next line on stderr that has the text."""
    while text not in (line := recorder.stderr.readline()):
        assert line, f"the recorder never said '{text}'"
    return line


def finish(process, status=0):
    """Returns its output and its messages."""
    output, messages = process.communicate(timeout=300)
    assert process.returncode == status, messages
    return output, messages
