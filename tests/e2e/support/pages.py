"""Uses the page of `reel report` as a person would, and reads what it shows."""
import base64
import json
import re
import shlex
import zlib

from support.harness import reel

# WebDriver's codes for keys.
TAB, ENTER, SHIFT, CONTROL, ESCAPE = "\ue004", "\ue007", "\ue008", "\ue009", "\ue00c"
PAGE_DOWN, HOME, LEFT, UP, RIGHT, DOWN = "\ue00f", "\ue011", "\ue012", "\ue013", "\ue014", "\ue015"


def draw(command, trace, *options):
    path = trace.with_suffix(".html" if command == "report" else ".svg")
    reel(command, trace, *options, "-o", path)
    return path


def unpacked(page):
    """The page's text with its packed data, for tests of what it gives away."""
    [data] = re.findall('<script id="page-data"[^>]*>([^<]*)', page)
    return page + zlib.decompress(base64.b64decode(data + "==")).decode(errors="replace")


def go(browser, fragment):
    """Enters an address without loading the page again."""
    browser.driver.execute_async_script(
        "if (location.hash === arguments[0]) arguments[1]();"
        "addEventListener('hashchange', () => arguments[1](), {once: true});"
        "location.hash = arguments[0]", fragment)


def address(browser):
    return browser.evaluate("location.hash")


def back(browser):
    browser.driver.execute_async_script(
        "addEventListener('hashchange', () => arguments[0](), {once: true}); history.back()")


def shown(browser, selector, text=""):
    """The first such element that is shown and starts with the text."""
    element = browser.evaluate(
        "Array.from(document.querySelectorAll(arguments[0])).find(e => e.checkVisibility() && "
        "e.textContent.startsWith(arguments[1]))", selector, text)
    assert element, f"no {selector} shows {text!r}"
    return element


def click_link(browser, text):
    link = shown(browser, "a", text)
    target = link.get_property("hash")
    link.click()
    browser.wait_for(lambda: address(browser) == target)
    # The page follows the address in a task of its own.
    browser.driver.execute_async_script("setTimeout(arguments[0])")


def drag(browser, start, end, selector=".plot"):
    """Over the first chart, between two shares of its width."""
    plot = shown(browser, selector)
    width = plot.rect["width"]
    browser.actions().move_to_element_with_offset(plot, round((start - 0.5) * width), 0) \
        .click_and_hold().move_by_offset(round((end - start) * width), 0).release().perform()


def press(browser, keys, held=None):
    actions = browser.actions()
    (actions.key_down(held).send_keys(keys).key_up(held) if held else
     actions.send_keys(keys)).perform()


def tab_to(browser, selector, text=""):
    """Presses Tab until that element has the focus."""
    wanted = shown(browser, selector, text)
    for _ in range(60):
        press(browser, TAB)
        if browser.driver.switch_to.active_element == wanted:
            return
    raise AssertionError(f"Tab does not reach {selector}")


def cells(browser, rows, parts):
    return browser.evaluate(
        "Array.from(document.querySelectorAll(arguments[0])).filter(e => e.checkVisibility())"
        ".map(row => Array.from(row.querySelectorAll(arguments[1]), e => e.textContent))"
        ".filter(row => row.length)", rows, parts)


def findings(browser):
    """Each row's size and title."""
    return [tuple(row) for row in cells(browser, ".site summary", "b")]


def functions(browser):
    """The self and the total of each row of the table, by name."""
    return {name: (own, total) for own, total, name in
            cells(browser, ".functions tr", "td:nth-child(odd), a")}


def tiles(browser):
    return dict(cells(browser, ".figures a", "span:first-child, b"))


def total(browser):
    """The exact figure behind the headline."""
    return int(shown(browser, "h2").get_attribute("title").split()[0])


def run_command(browser, *more, **options):
    """Runs the command that the page shows, for its JSON."""
    program, *words = shlex.split(browser.texts(".command code")[0])
    assert program == "reel"
    return json.loads(reel(*words, *more, "--json", **options).stdout)
