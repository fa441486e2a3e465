"""The packaged extension in real VS Code, by mouse and keyboard."""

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


def call_stack(code):
    return [it.text for it in code.all(".debug-call-stack .stack-frame > .label")]


def wait_for_frames(code, *patterns):
    """The match in the Call Stack, which has frames of these names in this order."""
    whole = ".*".join(f"^{it}$" for it in patterns)
    return code.until(lambda: re.search(whole, "\n".join(call_stack(code)), re.M | re.S))


def test_from_f5_to_a_breakpoint_in_a_user_program(tmp_path):
    for tool in (*kernel.TOOLS, "gdb-multiarch"):
        need(tool)
    system, source = kernel.example(), kernel.KERNEL / "user/src/bin/numbers.rs"
    configuration = {"name": "QEMU", "request": "launch", "program": str(system.kernel)}
    configuration["qemu"] = kernel.qemu_command(system)
    configuration["userPrograms"] = list(map(str, system.programs))
    reads, driver = kernel.line_of(source, "pipe.read"), "kernel::process::run_process"

    with window(tmp_path, kernel.KERNEL, configuration) as code:
        for name in source.relative_to(kernel.KERNEL).parts:
            code.click(".explorer-folders-view .monaco-list-row", name)
        code.find(".editor-actions a[aria-label^='Open Async Inspector']")  # the extension is known
        code.set_breakpoint(reads)
        code.press("F5")
        code.find(".debug-variables .name", "sum")
        code.collapse("Variables", "Watch")
        wait_for_frames(code, r"\[async\] numbers::reader", "kernel", rf"\[async\] {driver}")

        code.choose_in_editor("pipe.read", "Trace Function")
        code.find("iframe.webview")
        code.widen_inspector(100)
        with code.inspector():
            code.find("#phase", "Stopped, tracing")
            assert code.find("#root").get_property("value") == "numbers::reader"

        cid = wait_for_frames(code, r"\[async CID:(\d+)\] numbers::reader", "kernel")[1]

        # The pipe is empty, so the program sleeps in the kernel before this step ends.
        code.click("a.codicon-debug-step-over")
        code.find(".debug-call-stack .line-number", str(reads + 1))
        wait_for_frames(code, rf"\[async CID:{cid}\] numbers::reader", "kernel")
        with code.inspector():
            wait_for_row(code, "numbers::reader", f"running .*CID {cid},")
            code.click("#log-pane summary")
            code.find("#log", f"poll numbers::reader  CID {cid}")
        if folder := os.environ.get("SYMTRAIL_SCREENSHOTS"):
            code.set_system_theme("dark")
            with code.inspector():
                code.find("body.vscode-dark")
            code.driver.save_screenshot(f"{folder}/kernel.png")

        code.click(".debug-breakpoints input:checked, .debug-breakpoints .monaco-checkbox.checked")
        code.find(".codicon-debug-breakpoint-disabled")
        with code.inspector():
            press(code, "untrace", "Stopped")
            code.click("#continue:enabled")
        code.find(".xterm-rows", "idle after")
        with code.inspector():
            press(code, "stop", "Not running")
