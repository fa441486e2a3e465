"""The packaged extension in real VS Code, by mouse alone."""

import os
import re

import pytest

from support import kernel, rust
from support.tools import need
from support.vscode import window

pytestmark = pytest.mark.slow

ROW_TEXTS = """return [...document.querySelectorAll("#tree .row")]
    .filter((row) => row.querySelector(".name").textContent === arguments[0])
    .map((row) => row.innerText.replace(/\\s+/g, " "))"""


def wait_for_row(code, name, pattern):
    """The match in a row of the tree that is of this function."""

    def matches():
        return [re.search(pattern, it) for it in code.driver.execute_script(ROW_TEXTS, name)]

    return code.until(lambda: next(filter(None, matches()), None))


def open_file_and_inspector(code, file):
    code.click(".explorer-folders-view .monaco-list-row", file)
    code.click(".editor-actions a[aria-label^='Open Async Inspector']")
    code.find("iframe.webview")
    code.widen_inspector()


def press(code, button, phase):
    code.click(f"#{button}:enabled")
    code.find("#phase", phase)


def is_light(code, selector, style):
    colour = code.find(selector).value_of_css_property(style)
    return sum(map(int, re.findall(r"\d+", colour)[:3])) > 3 * 128


def check_themes(code):
    """SYMTRAIL_SCREENSHOTS=FOLDER keeps the pictures, of which docs/async/editors.md shows one."""
    for theme in "dark", "light":
        code.set_system_theme(theme)
        with code.inspector():
            code.click(f"body.vscode-{theme} #phase")
            assert is_light(code, "body", "background-color") == (theme == "light")
            assert is_light(code, "#tree .name", "color") == (theme == "dark")
        if folder := os.environ.get("SYMTRAIL_SCREENSHOTS"):
            code.driver.save_screenshot(f"{folder}/{theme}.png")


def test_whole_workflow(tmp_path):
    for tool in "gdb", "cargo":
        need(tool)
    program, source = rust.cargo_program("cafe"), rust.CACHE / "project/src/bin/cafe.rs"
    configuration = {"request": "launch", "program": str(program)}

    with window(tmp_path, source.parent, configuration) as code:
        open_file_and_inspector(code, "cafe.rs")
        code.set_breakpoint(kernel.line_of(source, "coffee for"))
        with code.inspector():
            press(code, "start", "Stopped")
            code.find("#tree .name", "cafe::main")
            code.click("#generate:enabled")
            code.find("#crates [name=cafe]:checked")
            code.click("#crates [name=tokio]:not(:checked)")
            press(code, "trace", "Stopped, tracing")

            code.click("#continue:enabled")
            first = wait_for_row(code, "cafe::serve", r"running .*CID (\d+), 2 polls")[1]
            wait_for_row(code, "cafe::cook", r"running .* 2 polls")
            wait_for_row(code, "tokio::sync::oneshot::Receiver", r"CID \d+")

        # VS Code's own button, Call Stack and Variables.
        code.click(".debug-action.codicon-debug-continue, a.codicon-debug-continue")
        code.find(".debug-variables .value", "2")
        code.find(".debug-call-stack .stack-frame", "cafe::brew")
        with code.inspector():
            wait_for_row(code, "cafe::serve", rf"running .*CID (?!{first},)\d+, 2 polls")
            wait_for_row(code, "cafe::cook", r"running .* 3 polls")
        check_themes(code)

        with code.inspector():
            code.click("#locals")
            code.find("#tree .local", "table: u32 = 2")
            code.click("#tree .name", "cafe::order")
        code.find(".statusbar-item", f"Ln {kernel.line_of(source, 'receiver.await')},")

        code.click(".debug-breakpoints input:checked, .debug-breakpoints .monaco-checkbox.checked")
        code.find(".codicon-debug-breakpoint-disabled")
        with code.inspector():
            press(code, "continue", "Not running")
            wait_for_row(code, "cafe::cook", "returned")
            assert not code.all("#error")


def test_kernel(tmp_path):
    for tool in (*kernel.TOOLS, "gdb-multiarch"):
        need(tool)
    system, source = kernel.example(), kernel.KERNEL / "user/src/bin/words.rs"
    configuration = {"request": "attach", "program": str(system.kernel)}
    configuration["userPrograms"] = list(map(str, system.programs))
    configuration["initCommands"] = ["break kernel::report_idle"]

    with kernel.boot(system) as machine:
        configuration["remote"] = machine.address
        with window(tmp_path, source.parent, configuration) as code:
            open_file_and_inspector(code, source.name)
            with code.inspector():
                press(code, "start", "Stopped")
                code.click("#generate:enabled")
                for crate in "kernel", "numbers", "user":
                    code.click(f"#crates [name={crate}]:checked")
                    code.find(f"#crates [name={crate}]:not(:checked)")
                press(code, "trace", "Stopped, tracing")
                code.click("#continue:enabled")
                polls = wait_for_row(code, "words::reader", r"CID \d+, (\d+) polls")[1]
                code.click("#tree .root .children .name", "words::reader")
            code.find(".statusbar-item", f"Ln {kernel.line_of(source, 'while skip_word')},")
            with code.inspector():
                press(code, "stop", "Not running")
        machine.wait_until_idle()
        assert int(polls) == machine.polls("words::reader")
