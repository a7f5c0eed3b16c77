"""Headless Chromium and Firefox, for the pages and pictures that reel writes.

A test that takes the fixture `browser` runs in Chromium. With REEL_GECKODRIVER, which
`./dev test-firefox` sets, it runs in Firefox instead.
"""
import os

import pytest

from support.needs import need_program

GECKODRIVER = os.environ.get("REEL_GECKODRIVER")
WIDTH, HEIGHT = 1280, 800

CHROMIUM_FLAGS = [
    "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
    "--disable-background-networking", "--disable-component-update", "--no-proxy-server",
    "--disable-dev-shm-usage", "--host-resolver-rules=MAP * ~NOTFOUND",
    f"--window-size={WIDTH},{HEIGHT + 200}"]

FIREFOX_PREFERENCES = {
    "network.dns.disabled": True, "network.trr.mode": 5, "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False, "network.connectivity-service.enabled": False,
    "toolkit.telemetry.enabled": False, "toolkit.telemetry.unified": False,
    "datareporting.policy.dataSubmissionEnabled": False, "datareporting.usage.uploadEnabled": False,
    "app.update.disabledForTesting": True, "app.normandy.enabled": False,
    "extensions.update.enabled": False, "extensions.systemAddon.update.enabled": False,
    "media.gmp-manager.updateEnabled": False, "dom.push.connection.enabled": False,
    "browser.region.network.url": "", "services.settings.server": "data:,#remote-settings-dummy/v1"}


class Browser:
    """A subclass supplies `driver`, `prepare`, `resize` and `errors`."""

    def __init__(self):
        self.webdriver = pytest.importorskip("selenium.webdriver")

    def open(self, path, fragment="", scripts=True, theme="light", width=WIDTH):
        self.driver.get("about:blank")
        self.prepare(scripts, theme)
        self.resize(width)
        self.driver.get(path.as_uri() + fragment)
        if scripts:
            self.wait_until_live()

    def wait_until_live(self):
        """A report unpacks its data after it has loaded."""
        self.wait_for(lambda: self.evaluate(
            "!document.querySelector(':root:not(.live) #page-data')"))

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


class Chromium(Browser):
    def __init__(self):
        super().__init__()
        options = self.webdriver.ChromeOptions()
        options.binary_location = need_program("chromium")
        for flag in CHROMIUM_FLAGS + ["--no-sandbox"] * (os.geteuid() == 0):
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
        service = self.webdriver.chrome.service.Service(need_program("chromedriver"))
        self.driver = self.webdriver.Chrome(service=service, options=options)

    def prepare(self, scripts, theme):
        self.driver.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": not scripts})
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {
            "features": [{"name": "prefers-color-scheme", "value": theme}]})

    def resize(self, width):
        """Sets the page's width, which may be less than a window's least."""
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {
            "width": width, "height": HEIGHT, "deviceScaleFactor": 1, "mobile": False})

    def errors(self):
        """What scripts threw, and what the page tried to load, since the last call."""
        return [entry["message"] for entry in self.driver.get_log("browser")]


class Firefox(Browser):
    def __init__(self):
        super().__init__()
        options = self.webdriver.FirefoxOptions()
        options.binary_location = need_program("firefox-esr")
        options.add_argument("--headless")
        for name, value in FIREFOX_PREFERENCES.items():
            options.set_preference(name, value)
        # With this variable, Firefox aborts rather than connect to another machine.
        service = self.webdriver.firefox.service.Service(
            GECKODRIVER, service_args=["--allow-system-access"], log_path=os.devnull,
            env={**os.environ, "MOZ_DISABLE_NONLOCAL_CONNECTIONS": "1"})
        self.driver = self.webdriver.Firefox(service=service, options=options)
        self.driver.set_window_size(WIDTH, HEIGHT + 200)

    def run_in_window(self, script, *arguments):
        """Runs it in Firefox's own interface, since WebDriver has no commands for these things."""
        with self.driver.context(self.driver.CONTEXT_CHROME):
            return self.driver.execute_script(script, *arguments)

    def prepare(self, scripts, theme):
        self.run_in_window("""
            Services.prefs.setBoolPref("javascript.enabled", arguments[0]);
            Services.prefs.setIntPref("layout.css.prefers-color-scheme.content-override",
                                      arguments[1]);""", scripts, ["dark", "light"].index(theme))

    def resize(self, width):
        self.run_in_window("Object.assign(gBrowser.selectedBrowser.style, arguments[0])",
                           {"width": f"{width}px", "height": f"{HEIGHT}px"})
        self.wait_for(lambda: self.evaluate("innerWidth") == width)

    def errors(self):
        """Only what scripts threw."""
        return self.run_in_window("""
            const messages = Services.console.getMessageArray();
            Services.console.reset();
            return messages.filter(m => m instanceof Ci.nsIScriptError && m.flags == m.errorFlag &&
                                        m.sourceName.startsWith("file:")).map(m => m.message);""")
