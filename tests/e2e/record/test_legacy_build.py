"""The legacy build of the BPF programs, on this kernel, passes the tests of the fast one."""
import os
import sys

import pytest

from support.harness import RECORD, ROOT, run
from support.needs import IS_THOROUGH, needs_root

pytestmark = needs_root

LEGACY = {**os.environ, "REEL_LEGACY_BPF": "1"}
SUITES = ["heap/test_calls.py", "heap/test_stacks.py", "heap/test_processes.py",
          "stacks/test_hard_frames.py", "stacks/test_go.py", "python/test_time.py",
          "record/test_kernel_memory.py", "record/test_off_cpu.py"]


def test_the_variable_picks_it(tmp_path):
    """Only that build has its loops' bodies as functions of these names."""
    command = RECORD, "--cpu", "-o", tmp_path / "trace.reel", "--", "cat", "/proc/kallsyms"
    assert "_walk_frames_round" in run(*command, env=LEGACY).stdout


if IS_THOROUGH:
    @pytest.mark.parametrize("suite", SUITES)
    def test_it_passes(tmp_path, suite):
        result = run(sys.executable, "-m", "pytest", "-q", f"--basetemp={tmp_path}", "-k",
                     "not preload and not inject", ROOT / "tests" / "e2e" / suite, env=LEGACY,
                     status=None, timeout=1000)
        assert result.returncode == 0, result.stdout
