"""Runs the built programs for the end-to-end tests."""
import json
import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("REEL_BUILD", ROOT / "build"))
REEL = BUILD / "bin" / "reel"
RECORD = BUILD / "bin" / "reel-record"

# No test may reach a server that the person who runs it has set.
os.environ.pop("DEBUGINFOD_URLS", None)


def run(*command, status=0, timeout=300, **options):
    """Runs a command and checks its exit status, unless `status` is None."""
    options.setdefault("text", True)
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    result = subprocess.run(list(map(str, command)), capture_output=True, timeout=timeout,
                            **options)
    assert status in (None, result.returncode), \
        f"{command} exited with {result.returncode}:\n{result.stderr}"
    return result


def reel(*arguments, **options):
    return run(REEL, *arguments, **options)


def reel_json(*arguments, **options):
    return json.loads(reel(*arguments, "--json", **options).stdout)


def record(trace, *arguments, **options):
    return run(RECORD, "-o", trace, *arguments, **options)
