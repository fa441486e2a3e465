"""symtrail crash names a frame only from the build that ran, and never refuses that build."""

import json
import os
import re
import select
import shutil
import subprocess

import pytest

from support import cores, elf
from support import crash_logs as logs
from support.browser import chromium
from support.crash_logs import crashes
from support.debug_data import build_id
from support.tools import PROGRAMS, SYMTRAIL, TIMEOUT, need, run, symtrail

SOURCE = PROGRAMS / "backtraces.c"
HOUR = 3600
LIBC = r"/\S*libc\.so\.6"


def marks(*names):
    lines = SOURCE.read_text().splitlines()
    return [next(n for n, text in enumerate(lines, 1) if f"@{name} " in text) for name in names]


def build(path, *flags, compiler="gcc"):
    path.parent.mkdir(exist_ok=True)
    usual = ["-g", "-O2", "-w", "-pthread", "-fno-toplevel-reorder"]
    run(need(compiler), *usual, *flags, SOURCE, "-o", path)
    return path


def log_of(*command, **options):
    return run(*command, status=1, **options).stderr


def stack_of(text, *flags, **options):
    (found,), _ = crashes(text, *flags, **options)
    return found["threads"][0]["stack"]


def own(stack):
    frames = (frame for entry in stack for frame in entry["frames"])
    return [frame for frame in frames if frame["file"] == str(SOURCE)]


def names(stack):
    return [frame["function"] for frame in own(stack)]


def lines(stack):
    return [frame["line"] for frame in own(stack)]


def refused(stack):
    """The base names of the refused files, whose frames must say nothing of our own file."""
    entries = [entry for entry in stack if entry.get("reason") == "module_mismatched"]
    assert all(entry["frames"] == [] and entry["build_id"] is None for entry in entries)
    assert all(entry["problem"] for entry in entries)
    return {os.path.basename(entry["module"]) for entry in entries}


def elsewhere(text, app):
    return text.replace(str(app.parent), "/device")


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return build(tmp_path_factory.mktemp("app") / "app")


@pytest.fixture(scope="module")
def grown(tmp_path_factory):
    return build(tmp_path_factory.mktemp("grown") / "app", "-DGROWN")


@pytest.fixture(scope="module")
def swapped(tmp_path_factory):
    return build(tmp_path_factory.mktemp("swapped") / "app", "-DSWAPPED")


@pytest.fixture(scope="module")
def saved(app):
    return log_of(app, "save")


SAVED = ["print_stack", "save", "main"]


@pytest.mark.parametrize("other", ["grown", "swapped"])
def test_a_rebuild_is_refused(request, app, saved, other):
    folder = request.getfixturevalue(other).parent
    stack = stack_of(elsewhere(saved, app), "--symbol-path", folder)
    assert names(stack) == [] and refused(stack) == {"app"}


def test_a_rebuild_is_refused_under_a_sanitizer(tmp_path):
    flags = ["-fsanitize=address", "-fno-omit-frame-pointer", "-Wl,--build-id=none"]
    app = build(tmp_path / "old/app", *flags)
    other = build(tmp_path / "new/app", "-DGROWN", *flags)
    text = log_of(app, "at_entry", env={"ASAN_OPTIONS": "symbolize=0", "UNHANDLED": "1"})
    assert names(stack_of(text)) == ["at_entry", "main"]
    assert refused(stack_of(elsewhere(text, app), "--symbol-path", other.parent)) == {"app"}


def test_another_libc_at_the_same_path_is_refused(app):
    text = re.sub(
        r"(libc\.so\.6\(\+)(\w+)\)\[(\w+)",
        lambda found: f"{found[1]}{int(found[2], 16) - 1:#x})[{int(found[3], 16) - 1:#x}",
        log_of(app, "thread"),
    )
    stack = stack_of(text)
    assert lines(stack) == marks("print_stack", "in_thread") and refused(stack) == {"libc.so.6"}


HEALTHY = {
    "relay": marks("print_stack", "third"),
    "qsort": marks("print_stack", "compare", "qsort"),
    "once": marks("print_stack", "save", "once"),
    "thread": marks("print_stack", "in_thread"),
    "context": marks("print_stack", "save"),
    "give_up": marks("print_stack", "on_signal", "give_up"),
    "at_entry": marks("print_stack", "on_signal", "at_entry"),
    "after_call": marks("print_stack", "on_signal", "after_call"),
    "in_libc": marks("print_stack", "on_signal", "in_libc"),
}
SIGNALLED = ["give_up", "at_entry", "after_call", "in_libc"]


@pytest.mark.parametrize("flags", ["-O2", "-O0 -rdynamic -no-pie", "-O2 -static"])
def test_the_build_that_ran_is_not_refused(tmp_path, flags):
    """Tail calls, calls that never return, callbacks, made-up stacks and signals."""
    app = build(tmp_path / "app", *flags.split())
    for how, expected in HEALTHY.items():
        stack = stack_of(log_of(app, how), "--exe", app)
        assert (how, lines(stack)[: len(expected)], refused(stack)) == (how, expected, set())


def test_mixed_lines_of_two_threads_do_not_refuse_the_file(app):
    ours, theirs = (log_of("setarch", "-R", app, how).splitlines(True) for how in ("save", "load"))
    stack = stack_of("".join([*ours[:2], theirs[1], ours[2], *theirs[2:]]))
    assert refused(stack) == set() and "save" in names(stack)


def test_junk_at_the_end_of_a_stack_costs_only_its_own_name(app, saved):
    base = next(int(pc, 16) - int(at, 16) for at, pc in re.findall(r"\+(\w+)\)\[(\w+)", saved))
    junk = elf.symbol(app, "in_thread").address + 1
    stack = stack_of("".join(saved.splitlines(True)[:3]) + f"{app}(+{junk:#x})[{base + junk:#x}]\n")
    assert names(stack) == SAVED and stack[-1]["frames"] == [] and refused(stack) == set()


def without_libc(text, alignment=None):
    """As from a machine whose libc is not here; its frames may lie at any alignment."""
    text = re.sub(LIBC, "/lib64/libc-2.28.so", text)
    if alignment:
        text = re.sub(
            r"(libc-2\S*\(\+\w+)\w(\)\[\w+)\w\]", rf"\g<1>{alignment}\g<2>{alignment}]", text
        )
    return text


@pytest.mark.parametrize("how", SIGNALLED)
@pytest.mark.parametrize("libc", ["absent", "another build"])
def test_the_interrupted_pc_stays_exact(tmp_path, app, how, libc):
    logs.build_library(tmp_path / "libc-2.28.so")
    flags = [] if libc == "absent" else ["--symbol-path", tmp_path]
    (found,), _ = crashes(without_libc(log_of(app, how)), *flags)
    assert lines(found["threads"][0]["stack"])[:3] == HEALTHY[how]
    assert found["group"] == [how, "main"]


def test_a_log_and_a_core_of_one_crash_are_one_group(tmp_path, app):
    shutil.copy(cores.gdb_core(app, "at_entry"), tmp_path / "core")
    (tmp_path / "log").write_text(without_libc(log_of(app, "at_entry")))
    found, _ = crashes("", tmp_path)
    assert [each["group"] for each in found] == [["at_entry", "main"]] * 2


@pytest.mark.parametrize("skipped", [2, 3])
def test_a_handler_may_leave_out_its_own_frames(app, skipped):
    text = log_of(app, "at_entry", skipped)
    for log in (text, without_libc(text)):
        assert lines(stack_of(log))[:1] == marks("at_entry")


@pytest.mark.parametrize("how", ["qsort", "once", "thread", "relay"])
def test_a_callback_from_an_absent_libc_is_no_signal(app, how):
    text = without_libc(log_of(app, how), alignment="0")
    assert lines(stack_of(text))[: len(HEALTHY[how])] == HEALTHY[how]
    assert "signal return" not in symtrail("crash", input=text).stdout


def test_a_debug_file_shows_the_trampoline(tmp_path):
    app = build(tmp_path / "app", "-static")
    run("objcopy", "--only-keep-debug", app, tmp_path / "app.debug")
    stack = stack_of(log_of(app, "after_call"), "--exe", tmp_path / "app.debug")
    assert lines(stack)[:3] == HEALTHY["after_call"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("prefix", "emulator", "flags"),
    [
        ("aarch64-linux-gnu", "qemu-aarch64", []),
        ("arm-linux-gnueabihf", "qemu-arm", ["-mthumb", "-rdynamic"]),
        ("arm-linux-gnueabihf", "qemu-arm", ["-marm"]),
    ],
)
def test_other_machines(tmp_path, prefix, emulator, flags):
    root = f"/usr/{prefix}"
    app = build(tmp_path / "app", "-O1", "-funwind-tables", *flags, compiler=f"{prefix}-gcc")
    command = [need(emulator), "-L", root, app]
    stack = stack_of(log_of(*command, "save"), "--exe", app, "--sysroot", root)
    assert lines(stack)[:2] == marks("print_stack", "save") and refused(stack) == set()

    text = log_of(*command, "at_entry")
    for place in ([], ["--sysroot", root]):
        (found,), _ = crashes(text, "--exe", app, *place)
        stack = found["threads"][0]["stack"]
        assert names(stack)[:3] == ["print_stack", "on_signal", "at_entry"]
        assert found["group"][0] == "at_entry" and stack[2]["module"] != str(app)


@pytest.fixture
def deployed(tmp_path, app):
    """A folder with ./app and the log that it wrote an hour ago."""
    shutil.copy(app, tmp_path)
    (tmp_path / "log").write_text(log_of("./app", "save", cwd=tmp_path))
    written = (tmp_path / "log").stat().st_mtime - HOUR
    os.utime(tmp_path / "log", (written, written))
    return tmp_path


def stack_in(folder, *flags):
    return stack_of("", "log", *flags, cwd=folder)


def test_a_program_that_is_newer_than_its_log_is_refused(deployed):
    stack = stack_in(deployed)
    assert refused(stack) == {"app"} and "written after" in stack[0]["problem"]


@pytest.mark.parametrize("flags", [["--exe", "./app"], ["--symbol-path", "."]])
def test_a_program_that_the_user_names_may_be_newer(deployed, flags):
    assert names(stack_in(deployed, *flags)) == SAVED


@pytest.mark.parametrize("why", ["older", "copied together", "wrong clock", "undated log"])
def test_times_that_say_nothing(deployed, why):
    log = (deployed / "log").stat().st_mtime
    program, log = {
        "older": (log - HOUR, log),
        "copied together": (log + 0.1, log),
        "wrong clock": (log + 1000 * HOUR, log),
        "undated log": (log, 1),
    }[why]
    os.utime(deployed / "app", (program, program))
    os.utime(deployed / "log", (log, log))
    assert names(stack_in(deployed)) == SAVED


@pytest.mark.parametrize("flags", [[], ["--exe", "app"], ["--symbol-path", "."]])
def test_a_live_filter_follows_a_deployment(tmp_path, app, swapped, flags):
    shutil.copy(app, tmp_path)
    old = log_of("./app", "save", cwd=tmp_path)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([SYMTRAIL, "crash", *flags], cwd=tmp_path, **pipes) as process:

        def second_frame(text):
            process.stdin.write(f"{text}-- end\n".encode())
            seen = b""
            while b"-- end" not in seen:
                assert select.select([process.stdout], [], [], TIMEOUT)[0]
                seen += os.read(process.stdout.fileno(), 1 << 20)
            return re.search(r"#1 +\w+ in (\S+)", seen.decode())[1]

        assert second_frame(old) == "save"
        os.replace(shutil.copy(swapped, tmp_path / "new"), tmp_path / "app")
        assert second_frame(log_of("./app", "save", cwd=tmp_path)) == "save"
        assert second_frame(old) == "save"  # a process of the old build was still running
        process.stdin.close()
        assert process.wait() == 0


def segfault(app, name="app", code_of=None):
    """The kernel's lines for a fault at the start of at_entry."""
    pc = elf.symbol(app, "at_entry").address
    offset, start, size = next(load for load in logs.loads(app) if load[1] <= pc < sum(load[1:]))
    place = f"{name}[{0x550000000000 + start:x}+{size + 0xFFF & ~0xFFF:x}]"
    text = f"{name}[70]: segfault at 0 ip {0x550000000000 + pc:x} sp 7ffc0010 error 4 in {place}\n"
    for path in code_of or []:
        code = [f"{byte:02x}" for byte in path.read_bytes()[pc - start + offset - 42 :][:64]]
        text += f"Code: {' '.join(code[:42])} <{code[42]}> {' '.join(code[43:])}\n"
    return text


def test_the_code_in_a_segfault_line(app, grown):
    text = segfault(app, code_of=[app])
    assert names(stack_of(text, "--symbol-path", app.parent)) == ["at_entry"]
    assert refused(stack_of(text, "--symbol-path", grown.parent)) == {"app"}
    assert symtrail("crash", "--exe", app, input=text).stdout.endswith(text.splitlines(True)[1])


@pytest.mark.parametrize("change", ["breakpoint", "unreadable", "cut", "two at once"])
def test_code_lines_that_do_not_speak_against_the_file(app, grown, change):
    text = segfault(app, code_of=[app])
    text = {
        "breakpoint": re.sub(r"Code: \w\w", "Code: cc", text),
        "unreadable": re.sub(r"Code: .*", "Code: Unable to access opcode bytes at 0x10.", text),
        "cut": text[:-20],
        "two at once": segfault(app, code_of=[grown, app]),
    }[change]
    assert names(stack_of(text, "--symbol-path", app.parent)) == ["at_entry"]


def test_a_jump_into_data_is_not_put_down_to_code(app):
    (entry,) = stack_of(segfault(app).replace("error 4", "error 15"), "--exe", app)
    assert (entry["frames"], entry["reason"]) == ([], "not_code")


def test_exe_under_another_name_needs_proof(app, saved):
    assert names(stack_of(segfault(app, "other"), "--exe", app)) == []
    assert names(stack_of(segfault(app, "other", [app]), "--exe", app)) == ["at_entry"]
    assert names(stack_of(saved.replace(str(app), "/device/other"), "--exe", app)) == SAVED


def test_exe_may_have_a_suffix(tmp_path, app):
    copy = shutil.copy(app, tmp_path / "app.debug")
    assert names(stack_of(segfault(app), "--exe", copy)) == ["at_entry"]


def test_exe_gives_way_to_the_program_that_the_log_names(tmp_path, saved):
    sibling = build(tmp_path / "sibling", "-Dsave=keep")
    assert names(stack_of(saved, "--exe", sibling)) == SAVED


@pytest.mark.parametrize("title", ["/usr/bin/app *:6379", "app: worker process", "-app"])
def test_a_process_title_in_place_of_a_path(app, title):
    text = log_of(title, "save", executable=app)
    assert names(stack_of(text, "--symbol-path", app.parent)) == SAVED
    assert names(stack_of(text, "--exe", app)) == SAVED


def test_a_title_after_the_line_of_the_exact_pc(app):
    stack = log_of("app *:6379", "at_entry", 2, executable=app)
    text = f"EIP:\n{stack.splitlines()[1]}\n\nBacktrace:\n{stack}"
    assert lines(stack_of(text, "--symbol-path", app.parent))[:1] == marks("at_entry")


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    path = tmp_path_factory.mktemp("kernel") / "vmlinux"
    run("gcc", *logs.OPTIMIZED, "-nostdlib", "-static", "-e0", logs.VICTIM, "-o", path)
    fault, caller = logs.kernel_places(path, "objdump")
    return path, f"Oops: 0002 [#1] SMP\nRIP: 0010:{fault}\nCall Trace:\n {caller}\n"


@pytest.mark.parametrize(
    "renaming", ["store=store.llvm.1234567890", "store=store.4711", "victim_count=victim_enter"]
)
def test_kernel_names_with_a_suffix_or_a_namesake(tmp_path, kernel, renaming):
    path, text = kernel
    run("objcopy", f"--redefine-sym={renaming}", path, tmp_path / "vmlinux")
    (found,), warnings = crashes(text, "--symbol-path", tmp_path)
    assert (logs.chain(found["threads"][0]), warnings) == (logs.IN_LIBRARY, "")


def test_one_function_of_another_size_refuses_the_kernel(kernel):
    path, text = kernel
    stack = stack_of(text.replace("/0x", "/0x10", 1), "--exe", path)
    assert [entry["reason"] for entry in stack] == ["module_mismatched"] * 2
    assert [entry["logged_name"] for entry in stack] == ["store", "victim_enter"]
    assert refused(stack) == {"vmlinux"}


@pytest.mark.parametrize("is_pie", [True, False])
def test_a_breakpad_file_counts_from_the_programs_base(tmp_path, app, is_pie):
    (tmp_path / "app.sym").write_text(
        f"MODULE Linux x86_64 {'0' * 33} app\nINFO CODE_ID {build_id(app).upper()}\n"
        "FUNC 1100 10 0 low\nFUNC 401100 10 0 high\n"
    )
    pc = 0x401106 + is_pie * 0x550000000000
    text = "==1==ERROR: AddressSanitizer: SEGV on unknown address 0x0\n"
    text += f"    #0 {pc:#x}  (/gone/app+0x401106) (BuildId: {build_id(app)})\n"
    (entry,) = stack_of(text, "--symbol-path", tmp_path)
    assert [frame["function"] for frame in entry["frames"]] == (["high"] if is_pie else [])


@pytest.mark.parametrize("style", ["text", pytest.param("html", marks=pytest.mark.slow)])
def test_each_format_says_why_a_file_is_refused(tmp_path, app, saved, grown, style):
    def report(*flags):
        text = elsewhere(saved, app)
        return symtrail("crash", "--symbol-path", grown.parent, *flags, input=text).stdout

    problem = json.loads(report("--format", "json"))["threads"][0]["stack"][0]["problem"]
    assert problem.startswith(f"{grown} is another build: ")
    if style == "text":
        assert f"[mismatched: {problem}]" in report()
        return

    (tmp_path / "page.html").write_text(report("--format", "html"))
    with chromium() as driver:
        driver.get((tmp_path / "page.html").as_uri())
        shown = driver.execute_script("return document.body.innerText")
    assert problem in shown and "module mismatched" in shown and "print_stack" not in shown


def test_more_libraries_than_descriptors(tmp_path):
    library = logs.build_library(tmp_path / "libvictim.so")
    _, back = logs.places(library, "objdump")
    text = ""
    for number in range(2000):
        os.link(library, tmp_path / f"lib{number}.so")
        text += (
            f"{tmp_path}/lib{number}.so(+{back:#x})[{0x7F0000000000 + (number << 20) + back:#x}]\n"
        )
    done = run("prlimit", "--nofile=1024:1024", SYMTRAIL, "crash", input=text)
    assert (done.stdout.count("inlined in victim_enter"), done.stderr) == (2000, "")
