"""Debian's python3, or in its place those that `./dev test-all` names in REEL_PYTHONS."""
import os
import re
from pathlib import Path

import pytest

from support.harness import RECORD, ROOT
from support.processes import attached, finish, resume, started

PYTHONS = [path for path in os.environ.get("REEL_PYTHONS", "/usr/bin/python3").split(":") if path]
each_python = pytest.mark.parametrize(
    "python", PYTHONS, ids=[(re.findall(r"3\.\d+", path) or ["debian"])[0] for path in PYTHONS])


def script(name):
    return ROOT / "tests" / "fixtures" / "python" / f"{name}.py"


def lines_marked(name, mark):
    """The numbers of the script's lines that end in this comment."""
    lines = script(name).read_text().splitlines()
    return [number for number, line in enumerate(lines, 1) if line.endswith(f"# {mark}")]


def python_frames(site):
    return [frame for frame in site["stack"] if frame.get("language") == "python"]


def title(finding):
    return Path(finding["file"] or "").name, finding["line"]


def record_script(trace, is_attached, options, *command):
    """For a script that prints a line, and waits for one. Returns its output and the messages."""
    if not is_attached:
        with started(RECORD, "-o", trace, *options, "--", *command) as recorder:
            recorder.stdout.readline()
            resume(recorder)
            return finish(recorder)
    with started(*command) as target:
        target.stdout.readline()
        with attached(trace, target.pid, *options) as recorder:
            resume(target)
            return finish(target)[0], recorder.said + finish(recorder)[1]
