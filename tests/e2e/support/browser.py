"""Headless Chromium, for the pages and pictures that reel writes."""
import os

import pytest

from support.needs import need_program

FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
         "--disable-background-networking", "--disable-component-update", "--no-proxy-server",
         "--disable-dev-shm-usage", "--host-resolver-rules=MAP * ~NOTFOUND",
         "--window-size=1280,900"]


class Browser:
    def __init__(self):
        self.webdriver = pytest.importorskip("selenium.webdriver")
        chromium, driver = need_program("chromium"), need_program("chromedriver")
        options = self.webdriver.ChromeOptions()
        options.binary_location = chromium
        for flag in FLAGS + ["--no-sandbox"] * (os.geteuid() == 0):
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
        self.driver = self.webdriver.Chrome(
            service=self.webdriver.chrome.service.Service(driver), options=options)

    def open(self, path, fragment="", scripts=True, theme="light"):
        self.driver.get("about:blank")
        self.driver.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": not scripts})
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {
            "features": [{"name": "prefers-color-scheme", "value": theme}]})
        self.driver.get(path.as_uri() + fragment)

    def errors(self):
        """What scripts threw, and what the page tried to load, since the last call."""
        return [entry["message"] for entry in self.driver.get_log("browser")]

    def evaluate(self, expression, *arguments):
        return self.driver.execute_script(f"return {expression}", *arguments)

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def texts(self, selector):
        """Of the matching elements that are shown."""
        return self.evaluate("Array.from(document.querySelectorAll(arguments[0]))"
                             ".filter(e => e.getClientRects().length).map(e => e.textContent)",
                             selector)

    def wait_for(self, condition):
        from selenium.webdriver.support.wait import WebDriverWait
        WebDriverWait(self.driver, 120, poll_frequency=0.02).until(lambda _: condition())

    def follow(self, text):
        """Clicks the link to a tab or a cost."""
        link = self.driver.find_element("link text", text)
        link.click()
        self.wait_for(lambda: link.get_attribute("aria-current") == "true")

    def labels(self):
        return self.texts(".flame text:not(.tip text)")

    def label(self, start):
        return self.evaluate("Array.from(document.querySelectorAll('.flame text'))"
                             ".find(e => e.textContent.startsWith(arguments[0]))", start)

    def colour_of(self, start):
        """The class of the frame under that label."""
        return self.evaluate("(box => document.elementFromPoint(box.x + 2, box.y + box.height / 2))"
                             "(arguments[0].getBoundingClientRect()).getAttribute('class')",
                             self.label(start))

    def actions(self):
        return self.webdriver.ActionChains(self.driver, duration=0)

    def point_at(self, start):
        """Returns the lines of the frame's tip."""
        self.actions().move_to_element(self.label(start)).perform()
        return self.texts(".tip text")

    def zoom(self, start):
        self.actions().move_to_element(self.label(start)).click().perform()

    def search(self, query):
        """Types the query, and returns what the page says of it."""
        field = self.find(".flame-controls input")
        self.evaluate("arguments[0].select()", field)
        field.send_keys(query)
        return self.texts(".flame-controls output")[0]
