"""A real browser, for the pages and pictures that symtrail writes."""

import contextlib
import os

from support.tools import need

FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --disable-dev-shm-usage --window-size=1280,900"""


@contextlib.contextmanager
def chromium():
    """A Selenium driver. An error in a page's script fails the test when it ends."""
    program, driver_program = need("chromium", "chromium-browser"), need("chromedriver")
    from selenium import webdriver  # only the slow tests have it installed

    options = webdriver.ChromeOptions()
    options.binary_location = program
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    for flag in FLAGS.split() + (["--no-sandbox"] if os.geteuid() == 0 else []):
        options.add_argument(flag)

    service = webdriver.chrome.service.Service(driver_program)
    with webdriver.Chrome(service=service, options=options) as driver:
        yield driver
        assert driver.get_log("browser") == []
