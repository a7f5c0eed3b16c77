"""A test that lacks what it needs is skipped, but fails in CI."""
import os
import shutil
import sys

import pytest

from support.harness import ROOT, run

TESTS = ROOT / "tests"
NOT_ROOT = "import os; os.geteuid = lambda: 1000\n"
LACKING = {
    "6.1 guest": "import guest\ndef test(): guest.run('6.1', 'true')",
    "takes root": "from support.needs import needs_root\n@needs_root\ndef test(): pass",
    "no-such is not": "from support.needs import need_program\ndef test(): need_program('no-such')",
    "no_module": "import pytest\npytest.importorskip('no_module')",
}


def outcome(folder, source, ci):
    """Runs one test under the suite's own conftest.py, with no guest kernels and as if not root."""
    shutil.copy(TESTS / "e2e" / "conftest.py", folder)
    (folder / "not_root.py").write_text(NOT_ROOT)
    (folder / "test_one.py").write_text(source)
    path = f"{folder}:{TESTS / 'e2e'}:{TESTS / 'guest'}"
    return run(sys.executable, "-m", "pytest", "-p", "not_root", "-rs", folder, status=None,
               env={**os.environ, "CI": ci, "REEL_KERNELS": str(folder), "PYTHONPATH": path})


@pytest.mark.parametrize("reason", LACKING)
def test_what_is_missing_is_a_skip_except_in_ci(tmp_path, reason):
    skipped = outcome(tmp_path, LACKING[reason], "").stdout
    assert "1 skipped" in skipped and reason in skipped
    failed = outcome(tmp_path, LACKING[reason], "true")
    assert failed.returncode and "CI must run" in failed.stdout and reason in failed.stdout


def test_ci_skips_a_test_that_does_not_apply(tmp_path):
    result = outcome(tmp_path, "from support.needs import does_not_apply_if\n"
                     "@does_not_apply_if(True, 'ever')\ndef test(): assert False", "true")
    assert result.returncode == 0 and "1 skipped" in result.stdout
