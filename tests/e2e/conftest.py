"""Shared fixtures, and the rule on skips."""
import os
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")

from support.browser import GECKODRIVER, Chromium, Firefox  # noqa: E402
from support.needs import DOES_NOT_APPLY  # noqa: E402


@pytest.fixture(scope="session")
def running_browser():
    browser = Firefox() if GECKODRIVER else Chromium()
    yield browser
    browser.driver.quit()


@pytest.fixture
def browser(running_browser):
    yield running_browser
    assert running_browser.errors() == []


@pytest.fixture
def public_folder():
    """Unlike tmp_path, everyone may reach it."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


def pytest_itemcollected(item):
    if "browser" in item.fixturenames:
        item.add_marker("browser")


def fail_skip_in_ci(report):
    """In CI a test may not be skipped for want of something, as that would pass for success."""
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
