"""Real VS Code with our extension installed: code-server on loopback, in Chromium."""

import contextlib
import json
import os
import re
import secrets
import signal
import subprocess

from support.browser import chromium
from support.editors import code_server, vsix
from support.tools import SYMTRAIL, TIMEOUT, run

SETTINGS = {
    "window.autoDetectColorScheme": True,
    "window.commandCenter": False,
    "window.title": "symtrail",
    "workbench.startupEditor": "none",
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "chat.disableAIFeatures": True,
    "editor.minimap.enabled": False,
    "debug.internalConsoleOptions": "neverOpen",
    "debug.toolBarLocation": "docked",
    "extensions.autoCheckUpdates": False,
    "extensions.autoUpdate": False,
    "extensions.ignoreRecommendations": True,
    "git.enabled": False,
    "terminal.integrated.gpuAcceleration": "off",  # its text is then in the page
    "remote.autoForwardPorts": False,
}
VISIBLE = """return [...document.querySelectorAll(arguments[0])].filter((it) =>
    it.checkVisibility({visibilityProperty: true}) && it.textContent.includes(arguments[1]))"""
SERVER_FLAGS = """--bind-addr=127.0.0.1:0 --disable-telemetry --disable-update-check
    --disable-workspace-trust --disable-getting-started-override --disable-proxy"""


@contextlib.contextmanager
def _server(home, password, user_settings):
    """Its address. All that it writes is under `home`."""
    for scope, settings in ("User", user_settings), ("Machine", {"symtrail.path": str(SYMTRAIL)}):
        (home / "data" / scope).mkdir(parents=True)
        (home / "data" / scope / "settings.json").write_text(json.dumps(settings))
    command = [f"{code_server()}/code-server", f"--user-data-dir={home / 'data'}"]
    command.append(f"--extensions-dir={home / 'extensions'}")
    env = {name: value for name, value in os.environ.items() if not name.startswith("XDG_")}
    env |= {"HOME": str(home), "EXTENSIONS_GALLERY": "{}", "PASSWORD": password}
    env["PATH"] = f"{code_server()}:{env['PATH']}"  # for its own Node
    run(*command, "--install-extension", vsix(), env=env)

    options = {"stdout": subprocess.PIPE, "text": True, "env": env, "start_new_session": True}
    with subprocess.Popen(command + SERVER_FLAGS.split(), **options) as process:
        try:
            found = (re.search(r"listening on (http://\S+)", line) for line in process.stdout)
            yield next(filter(None, found))[1]
        finally:
            os.killpg(process.pid, signal.SIGKILL)


class Window:
    def __init__(self, driver):
        self.driver = driver

    def until(self, condition):
        from selenium.common.exceptions import WebDriverException
        from selenium.webdriver.support.ui import WebDriverWait

        # An element may be missing, covered or just replaced.
        wait = WebDriverWait(self.driver, TIMEOUT / 2, 0.1, [WebDriverException])
        return wait.until(lambda _: condition())

    def all(self, selector, text=""):
        return self.driver.execute_script(VISIBLE, selector, text)

    def find(self, selector, text=""):
        return self.until(lambda: self.all(selector, text))[0]

    def click(self, selector, text=""):
        self.until(lambda: any(it.click() is None for it in self.all(selector, text)))

    @contextlib.contextmanager
    def inspector(self):
        """Inside this, selectors are of the Async Inspector's page."""

        def enter():
            self.driver.switch_to.default_content()
            for frame in ("iframe.webview.ready", "#active-frame"):
                self.driver.switch_to.frame(self.driver.find_element("css selector", frame))
            return self.all("#toolbar")

        self.until(enter)
        try:
            yield
        finally:
            self.driver.switch_to.default_content()

    def set_breakpoint(self, line):
        """Clicks in the margin, left of the line's number."""
        from selenium.webdriver import ActionChains

        def number():
            return [it for it in self.all(".line-numbers", str(line)) if it.text == str(line)]

        (element,) = self.until(number)
        offset = -element.size["width"] // 2 - 8
        ActionChains(self.driver).move_to_element_with_offset(element, offset, 0).click().perform()
        self.find(".codicon-debug-breakpoint")

    def press(self, key):
        from selenium.webdriver import ActionChains, Keys

        ActionChains(self.driver).send_keys(getattr(Keys, key)).perform()

    def collapse(self, *sections):
        for section in sections:
            self.click(f".pane-header[aria-label^='{section}'][aria-expanded=true] .title")

    def choose_in_editor(self, text, command):
        """Takes a command from the context menu of the line that has the text."""
        from selenium.webdriver import ActionChains

        ActionChains(self.driver).context_click(self.find(".view-line > span", text)).perform()

        def choose():
            hosts = self.driver.find_elements("css selector", ".shadow-root-host")
            for root in [self.driver, *(it.shadow_root for it in hosts)]:
                for item in root.find_elements(
                    "css selector", f".monaco-menu [aria-label='{command}']"
                ):
                    ActionChains(self.driver).move_to_element(item).pause(0.2).click().perform()
                    return True
            return False

        self.until(choose)

    def widen_inspector(self, pixels=230):
        from selenium.webdriver import ActionChains

        sash = self.find(".part.editor .monaco-sash.vertical:not(.disabled)")
        ActionChains(self.driver).drag_and_drop_by_offset(sash, -pixels, 0).perform()

    def set_system_theme(self, theme):
        features = [{"name": "prefers-color-scheme", "value": theme}]
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})


@contextlib.contextmanager
def window(home, workspace, configuration):
    """VS Code, open on a folder, with one launch configuration. The folder is not written to."""
    launch = {"configurations": [{"type": "symtrail", "name": "Debug"} | configuration]}
    password = secrets.token_hex()  # whoever gets in has a shell
    with _server(home, password, SETTINGS | {"launch": launch}) as address, chromium() as driver:
        driver.set_window_size(1600, 960)
        driver.get(f"{address}?folder={workspace}")
        driver.find_element("name", "password").send_keys(password + "\n")
        try:
            yield Window(driver)
        finally:
            driver.save_screenshot(str(home / "last.png"))
        # VS Code logs errors of its own. Ours come from the panel's files, or break its policy.
        logged = [entry["message"] for entry in driver.get_log("browser")]
        assert not [it for it in logged if re.search(r"panel\.js|view\.js|Security Policy", it)]
        driver.get("about:blank")
        driver.get_log("browser")
