"""The size of a report's page, and how soon it can be used."""
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from measure import Row, megabytes

sys.path.append(str(Path(__file__).resolve().parents[1] / "e2e"))
from support.browser import Chromium  # noqa: E402

MOST_MEGABYTES = 12
MOST_SECONDS = 2


def rows(page: Path, rounds: int) -> Iterator[Row]:
    size = page.stat().st_size
    yield Row(f"at most {MOST_MEGABYTES} MB", f"**{megabytes(size)}**",
              size <= MOST_MEGABYTES * 1e6, aspect="the page, size")
    browser = Chromium()
    times = []
    try:
        for _ in range(rounds):
            browser.open(page, "#/flames")
            times.append(browser.evaluate("performance.now()") / 1000)
    finally:
        browser.driver.quit()
    yield Row(f"at most {MOST_SECONDS} s", f"**{median(times):.2f} s**",
              median(times) <= MOST_SECONDS, aspect="the page, until Chromium has its flame graph")
