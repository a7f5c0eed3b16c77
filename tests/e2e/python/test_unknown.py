"""A Python that Reel cannot read. `./dev test-all` names real ones in REEL_UNKNOWN_PYTHONS."""
import os

from support.harness import record
from support.heap import each_agent
from support.pythons import python_frames
from support.reports import leaks
from support.targets import compile_target

UNKNOWN = [path for path in os.environ.get("REEL_UNKNOWN_PYTHONS", "").split(":") if path]


@each_agent
def test_it_gets_native_stacks_and_one_warning(tmp_path, via):
    trace = tmp_path / "trace.reel"
    commands = [[compile_target(tmp_path, "future_python.c", "-rdynamic")],
                *([python, "-c", "import ctypes; ctypes.CDLL(None).malloc(1234)"]
                  for python in UNKNOWN)]
    for command in commands:
        twice = ["sh", "-c", '"$@"; "$@"', "sh", *command]
        messages = record(trace, "--via", via, "--", *twice).stderr
        report = leaks(trace)
        assert messages.count("warning") == messages.count("Reel reads releases 3.9 to 3.14") == 1
        assert len([text for text in report["warnings"] if "only native frames" in text]) == 1
        assert [site["stack_cut"] for site in report["sites"]
                if site["bytes"] == 1234 * site["blocks"]] in ([False], [False, False])
        assert not any(map(python_frames, report["sites"]))
