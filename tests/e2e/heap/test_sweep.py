"""Real programs behave the same traced and untraced, and their peak heap is the true one."""
import os
import re
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest

from support.harness import RECORD, reel, reel_json, run
from support.needs import IS_THOROUGH, needs_root
from support.real_programs import OWN_FIGURE, PROGRAMS, SYSTEM_PATH, write_inputs
from support.reports import OWN_NAMES

NOBODY = 65534
AS_ORDINARY_USER = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"] \
    if os.geteuid() == 0 else []
VALGRIND = ["valgrind", "--tool=dhat", "--dhat-out-file=/dev/null", "--log-file=valgrind.%p",
            "--num-callers=1", "--read-inline-info=no", "--child-silent-after-fork=yes",
            "--vgdb=no"]


@dataclass
class Outcome:
    folder: Path
    pid: int
    status: int
    output: str
    messages: str

    def behaviour(self, program):
        messages = re.sub(r"(?m)^reel-record: .*\n", "", self.messages)
        return self.status, re.sub(OWN_FIGURE, "", self.output), "" if program.logs else messages


@pytest.fixture(scope="module")
def inputs():
    """In a folder that every user can enter, unlike pytest's own, and with the recorder."""
    mask = os.umask(0o022)
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        folder = Path(name, "inputs")
        folder.mkdir()
        write_inputs(folder)
        for file in RECORD, RECORD.with_name("libreel-heap.so"):
            shutil.copy(file, folder / "bin")
        yield folder
    os.umask(mask)


class Runner:
    """Runs one program, each time in a fresh copy of the same folder."""

    def __init__(self, program, inputs):
        self.program, self.inputs = program, inputs
        self.path = f"{inputs / 'bin'}:{SYSTEM_PATH}"
        if program.prepare:
            program.prepare(inputs)
        if not shutil.which(program.command[0], path=self.path):
            pytest.skip(f"{program.command[0]} is not installed")
        self.template = self.new_folder()
        if program.before:
            run(*AS_ORDINARY_USER, *program.before, **self.setting(self.template))

    def new_folder(self):
        folder = Path(tempfile.mkdtemp(dir=self.inputs.parent))
        folder.chmod(0o777)
        return folder

    def setting(self, folder):
        return {"cwd": folder, "env": {"PATH": self.path, "HOME": folder, "TMPDIR": folder,
                                       "LANG": "C.UTF-8", **self.program.environment}}

    def run(self, as_root, *tracer):
        program, folder = self.program, self.new_folder()
        run("cp", "-a", f"{self.template}/.", folder)
        command = [*AS_ORDINARY_USER * (not as_root), *tracer,
                   *AS_ORDINARY_USER * (as_root and program.refuses_root), *program.command]
        if as_root and program.name == "chromium":
            command.append("--no-sandbox")
        output, messages = folder / "output", folder / "messages"
        with output.open("w") as out, messages.open("w") as errors, subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=out, stderr=errors,
                start_new_session=True, **self.setting(folder)) as process:
            try:
                said = program.client(folder) if program.client else ""
                process.wait(timeout=300)
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
        return Outcome(folder, process.pid, process.returncode, output.read_text() + said,
                       messages.read_text())

    @cache
    def valgrind_peak(self, as_root):
        outcome = self.run(as_root, *VALGRIND)
        assert outcome.status == self.program.status, outcome.messages
        log = (outcome.folder / f"valgrind.{outcome.pid}").read_text()
        return int(re.search(r"At t-gmax: ([\d,]+) bytes", log)[1].replace(",", ""))


@pytest.fixture(scope="module", params=PROGRAMS, ids=lambda program: program.name)
def runner(request, inputs):
    return Runner(request.param, inputs)


def peak_of(trace, pid):
    return reel_json("top", trace, "--of=peak", OWN_NAMES, f"--pid={pid}")["total"]


@pytest.mark.parametrize("as_root, via", [
    *[pytest.param(True, "preload", marks=needs_root, id="root")] * IS_THOROUGH,
    pytest.param(False, "preload", id="user"), pytest.param(False, "inject", id="inject")])
def test_same_behaviour_and_true_peak(runner, as_root, via):
    program = runner.program
    untraced = runner.run(as_root)
    assert untraced.status == program.status, untraced.messages
    assert program.shows in untraced.output + untraced.messages
    options = ["--follow"] * program.has_stragglers + ["--via", "inject"] * (via == "inject")
    traced = runner.run(as_root, "reel-record", *options, "-o", "trace.reel", "--")
    assert traced.behaviour(program) == untraced.behaviour(program), traced.messages

    trace = traced.folder / "trace.reel"
    info = reel_json("info", trace)
    assert (info["heap_method"], info["complete"], info["lost"]) == (via, True, 0)
    # Whatever went unseen is said here, and so is RSS that the heap does not account for.
    report = reel("top", trace, "--of=peak", "--json", OWN_NAMES)
    assert not [line for line in report.stderr.splitlines()
                if as_root or not program.unseen or program.unseen not in line]
    assert info["events"]["alloc"]
    assert program.cuts_stacks or info["stacks"]["cut"] <= 0.01 * info["stacks"]["whole"]
    pids = [process["pid"] for process in info["processes"]]
    if program.oracle == "valgrind":
        expected = runner.valgrind_peak(as_root and program.differs_as_root)
        # valgrind adds to the environment, of which some programs keep a copy.
        assert peak_of(trace, pids[0]) == pytest.approx(expected, rel=0.01, abs=2048)
    elif program.oracle:
        counted = int(re.search(program.oracle, traced.output)[1])
        peak = max(peak_of(trace, pid) for pid in set(pids))
        assert 0.98 * counted <= peak <= counted + program.uncounted
