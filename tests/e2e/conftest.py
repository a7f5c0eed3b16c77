"""In CI a test may not be skipped for want of something, as its absence would pass for success."""
import os

import pytest

pytest.register_assert_rewrite("support")

from support.needs import DOES_NOT_APPLY  # noqa: E402


def fail_skip_in_ci(report):
    if not report.skipped or os.environ.get("CI", "").lower() not in ("true", "1"):
        return
    if not hasattr(report, "wasxfail") and DOES_NOT_APPLY not in report.longrepr[-1]:
        report.outcome = "failed"
        report.longrepr = f"CI must run this test. {report.longrepr[-1]}"


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    fail_skip_in_ci((yield).get_result())


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report():
    fail_skip_in_ci((yield).get_result())
