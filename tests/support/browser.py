"""Headless Chromium, driven from a thread so that the proxy's loop keeps serving."""

import asyncio
import contextlib
import os

from selenium import webdriver
from selenium.common import StaleElementReferenceException
from selenium.webdriver.support.wait import WebDriverWait
from tests.support.programs import require_program

_FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-dev-shm-usage"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    "--window-size=1240,900",
)


class Browser:
    def __init__(self, driver):
        self.driver = driver

    async def open(self, url):
        await asyncio.to_thread(self.driver.get, url)

    async def click(self, selector):
        await self._with(selector, lambda found: found[0].click())

    async def type(self, selector, text):
        await self._with(selector, lambda found: found[0].send_keys(text))

    async def texts(self, selector, holding=""):
        """Once something matches, and holds that text."""

        def read(found):
            texts = [element.get_property("textContent") for element in found]
            return texts if holding in "".join(texts) else False

        return await self._with(selector, read)

    async def _with(self, selector, use):
        def attempt(driver):
            found = driver.find_elements("css selector", selector)
            return bool(found) and (result := use(found)) is not False and [result]

        wait = WebDriverWait(self.driver, 30, 0.05, [StaleElementReferenceException])
        return (await asyncio.to_thread(wait.until, attempt, selector))[0]


@contextlib.contextmanager
def chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = require_program("chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in (*_FLAGS, *["--no-sandbox"] * is_root):
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(require_program("chromedriver"))) as driver:
        yield Browser(driver)
