"""The arm64 build that `./dev test` makes beside this machine's own, for the guests to run."""
import os
from pathlib import Path

import pytest

from support.harness import BUILD
from support.targets import built

CROSS_BUILD = Path(os.environ.get("REEL_ARM64_BUILD", BUILD / "arm64"))


def cross_built(name):
    return CROSS_BUILD / built(name).relative_to(BUILD)


def recorder_and(*names):
    """The files for a guest. The target arm64_main_set must build these programs."""
    files = [CROSS_BUILD / "bin" / "reel-record", CROSS_BUILD / "bin" / "libreel-heap.so",
             *map(cross_built, names)]
    if not all(file.exists() for file in files):
        pytest.skip(f"{CROSS_BUILD} is not built; ./dev test builds it")
    return files
