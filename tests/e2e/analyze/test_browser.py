"""The browser tests' own instruments, in whichever browser they run."""
import pytest


@pytest.fixture
def page(tmp_path):
    def write(markup):
        (tmp_path / "page.html").write_text(f"<!DOCTYPE html><meta charset=utf-8>{markup}")
        return tmp_path / "page.html"
    return write


@pytest.mark.parametrize("markup, word", [
    ("<script>missing()</script>", "missing"),
    ("<script>Promise.reject(new Error('rejected'))</script>", "rejected")])
def test_an_error_is_seen_once(browser, page, markup, word):
    browser.open(page(markup))
    errors = []
    browser.wait_for(lambda: errors.extend(browser.errors()) or errors)
    assert word in errors[0]


def test_a_page_can_be_as_narrow_as_a_phone(browser, page):
    browser.open(page(""), width=420)
    assert browser.evaluate("matchMedia('(width: 420px)').matches")
    browser.open(page(""))
    assert browser.evaluate("[innerWidth, innerHeight]") == [1280, 800]
