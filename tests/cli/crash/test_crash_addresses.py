"""Stacks of bare runtime addresses: named if the code proves their load address, and else not."""

import json
import os
import random
import re
import select
import shutil
import subprocess

import pytest

from bench.stacks import call_graph
from support import crash_logs as logs
from support import elf
from support.crash_logs import crashes
from support.tools import BUILD, PROGRAMS, SYMTRAIL, TIMEOUT, need, run, symtrail

SOURCE = PROGRAMS / "prints_stack.cc"
GROUP = ["store::put(int*, void (*)(int))", "store::load()", "main"]
BASE = 0x560000000000


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    path = tmp_path_factory.mktemp("bare") / "app"
    run(need("g++"), "-g", "-O1", "-pie", "-pthread", SOURCE, "-o", path)
    return path


@pytest.fixture(scope="module")
def pcs(app):
    return [
        int(line.split("[")[1][:-1], 16)
        for line in run(app, "glibc", "load").stdout.split("\n")[:-1]
    ]


def lines_of(layout, pcs):
    return "".join(
        layout.format(n=n, pc=pc, moved=pc - 1, sp=0x7FFC00000010 + 48 * n)
        for n, pc in enumerate(pcs)
    )


def stacks(text, *flags):
    return [each for each in crashes(text, *flags)[0] if each["threads"]]


UNTAUGHT = [
    "{pc:#x}\n",
    "frame {n} is at {pc:016X}, I think\n",
    "sp={sp:#x} ip={pc:#x}\n",
    "[thread 0x7f00000016c0] <{pc:x}>\n\n",
    "\t{moved:#018x}\n",
    '{{"level":"fatal","msg":"at {pc:#x}"}}\n',
    '{{"log":"\\t{pc:#x}\\n","stream":"stderr"}}\n',
    "{pc:#x}, ",
    "{pc:#x} ???\n\t../some/file.c:{n}\n",
]


@pytest.mark.parametrize("layout", UNTAUGHT)
@pytest.mark.parametrize("flag", ["--exe", "--symbol-path"])
def test_any_layout(app, pcs, layout, flag):
    text = f"it died touching 0x7f0000dead01\n{lines_of(layout, pcs)}\ngoodbye\n"
    found = stacks(text * 2, flag, app if flag == "--exe" else app.parent)
    assert [(each["format"], each["group"]) for each in found] == [("addresses", GROUP)] * 2
    stack = found[0]["threads"][0]["stack"]
    assert len(stack) == len(pcs)
    line = stack[2]["frames"][0]["line"]
    assert SOURCE.read_text().splitlines()[line - 1].endswith("// the fault")


def test_text_keeps_the_lines(app, pcs):
    text = lines_of("({n}) {pc:#x}\n", pcs)
    shown = symtrail("crash", "-e", app, "--no-source", input=text).stdout.splitlines()
    assert [line.split(" ")[:2] for line in shown] == [line.split() for line in text.splitlines()]
    assert " -> store::load() at " in shown[3] and shown[5].endswith("[no load address]")


def test_thin_evidence_gives_no_names_and_says_so(app, pcs, tmp_path):
    text = "stack backtrace:\n" + lines_of("  {n}: {pc:#x} - <unknown>\n", pcs[4:6])
    (found,), warnings = crashes(text, "--exe", app)
    stack = found["threads"][0]["stack"]
    assert [(each["frames"], each["reason"]) for each in stack] == [([], "no_load_address")] * 2
    assert "too few" in warnings
    assert symtrail("crash", "--exe", app, input=text).stdout.count("[no load address]") == 2

    (tmp_path / "log").write_text("oh\n" + lines_of("{pc:#x}\n", [pc + 3 for pc in pcs]))
    message = symtrail("crash", "--exe", app, tmp_path / "log", status=1).stderr
    assert "addresses from line 2 on fit no file" in message


def test_stacks_without_names_are_grouped_by_their_offsets(pcs):
    def text(addresses):
        return lines_of("  {n}: {pc:#x} - <unknown>\n", addresses)

    found = stacks(text(pcs) + text([pc + 0x5000 for pc in pcs]) + text([*pcs[:3], *pcs[4:]]))
    first, moved, other = (each["group"] for each in found)
    assert first == moved != other


def test_another_build_gives_no_names(app, pcs, tmp_path):
    run(need("g++"), "-g", "-O2", "-pie", "-pthread", SOURCE, "-o", tmp_path / "app")
    assert stacks(lines_of("{pc:#x}\n", pcs), "--exe", tmp_path / "app") == []
    (found,) = stacks(lines_of("    @ {pc:#x} (unknown)\n", pcs), "--exe", tmp_path / "app")
    assert all(str(tmp_path) not in (each["module"] or "") for each in found["threads"][0]["stack"])


@pytest.mark.unsanitized
def test_a_frame_that_an_edit_has_moved_gives_no_names(library):
    """All other frames are before the edit, and fit the other build too."""
    path, graph = library
    generator = random.Random(18)
    made = [graph.stack(10, generator) for _ in range(50)]
    made = [[BASE + call.returns_to for call in calls] for calls in made]
    code = run("objdump", "-d", "--no-show-raw-insn", path).stdout
    starts = {BASE + int(word, 16) for word in re.findall(r"^ +(\w+):\t", code, re.M)}

    def count(change):
        text = "".join("stack\n" + lines_of("{pc:#x}\n", change(pcs)) for pcs in made)
        return len(stacks(text, "--exe", path))

    def call_before(pc):
        return next(at for at in range(pc - 1, 0, -1) if at in starts)

    def amid_instruction(pc):
        return next(at for at in range(pc, 0, -1) if not {at, at + 1} & starts)

    callback, trampoline = 0x7F0000001235, 0x7F0000001230
    assert count(lambda pcs: [call_before(pcs[0]), *pcs[1:]]) >= 45
    assert count(lambda pcs: [amid_instruction(pcs[0]), *pcs[1:]]) <= 5
    assert count(lambda pcs: [*pcs[:8], trampoline, call_before(pcs[8]), pcs[9]]) >= 45
    assert count(lambda pcs: [*pcs[:8], callback, call_before(pcs[8]), pcs[9]]) <= 5


def test_two_builds_that_fit_alike_give_no_names(app, pcs, tmp_path):
    shutil.copy(app, tmp_path / "one")
    run("strip", app, "-o", tmp_path / "one.stripped")
    text = lines_of("{pc:#x}\n", pcs)
    assert stacks(text, "--symbol-path", tmp_path)[0]["group"] == GROUP

    build_id = bytes.fromhex(logs.build_id(app))
    (tmp_path / "two").write_bytes(app.read_bytes().replace(build_id, build_id[::-1]))
    assert stacks(text, "--symbol-path", tmp_path) == []
    assert stacks(text, "--symbol-path", tmp_path, "--exe", tmp_path / "two")[0]["group"] == GROUP


@pytest.fixture(scope="module")
def library():
    """Some hundred kilobytes of real code, and its call graph by objdump."""
    path = (BUILD / "libsymtrail.so").resolve()
    if not elf.functions(path) or "x86-64" not in run("objdump", "-f", path).stdout:
        pytest.skip("the call graph is read from x86-64 code")
    code = (
        run("objdump", "-R", path).stdout + run("objdump", "-d", "--no-show-raw-insn", path).stdout
    )
    return path, call_graph(code.splitlines())


@pytest.mark.unsanitized
def test_seeded_stacks(library, app):
    path, graph = library
    generator = random.Random(18)
    made = [graph.stack(generator.randint(5, 12), generator) for _ in range(500)]
    text = "".join(
        f"stack {n}\n"
        + lines_of("{pc:#x}\n", [BASE + (n << 12) + call.returns_to for call in calls])
        for n, calls in enumerate(made)
    )
    titles = {at + 2: line for at, line in enumerate(text.splitlines()) if line.startswith("stack")}
    found = stacks(text, "--exe", path)
    assert len(found) >= 0.97 * len(made)
    for each in found:
        calls = made[int(titles[each["line"]].split()[1])]
        offsets = [entry["offset"] for entry in each["threads"][0]["stack"]]
        assert offsets == [call.returns_to - 1 - call.function for call in calls]
    assert stacks(text, "--exe", app) == []


@pytest.mark.unsanitized
def test_numbers_in_an_ordinary_log_are_no_crash(library):
    path, graph = library
    generator = random.Random(18)
    callers = max(graph.callers.values(), key=len)
    kinds = [
        lambda: f"buffer {0x7F0000000000 + generator.getrandbits(16) * 8:#x} is ready",
        lambda: f"offset {generator.getrandbits(18):#x} length {generator.getrandbits(12):#x}",
        lambda: " ".join(f"{generator.getrandbits(18):08x}" for _ in range(8)),
        lambda: f"request {generator.getrandbits(64):016x} took 3 ms",
        lambda: f"allocated by {BASE + generator.choice(callers).returns_to:#x}",
    ]
    text = "".join(
        "".join(f"{kind()}\n" for _ in range(generator.randint(3, 20))) + "next\n"
        for kind in kinds * 200
    )
    assert symtrail("crash", "--exe", path, input=text).stdout == text
    (record,) = symtrail("crash", "--exe", path, "--format=json", input=text).stdout.splitlines()
    assert json.loads(record)["format"] is None


def test_symbolize_takes_a_symbol_and_offset(app, tmp_path):
    symbol = elf.symbol(app, "main")
    after = min(each.address for each in elf.functions(app) if each.address > symbol.address)
    places = [
        "main+0x16",
        f"main+0x16/{symbol.size:#x}",
        f"? main+0x16/{after - symbol.address:#x} [m]",
    ]
    expected = symtrail("symbolize", "-e", app, hex(symbol.address + 0x16)).stdout
    assert symtrail("symbolize", "-e", app, input="\n".join(places)).stdout == expected * 3

    for place, cause in [("main+0x1/0x2", "another size"), ("absent+0x1", "no symbol")]:
        assert cause in symtrail("symbolize", "-e", app, place, status=1).stderr

    run("objcopy", "--redefine-sym=on_fault=main", app, tmp_path / "twice")
    done = symtrail("symbolize", "-e", tmp_path / "twice", *places[:2], status=1)
    assert "several symbols" in done.stderr and done.stdout.startswith(expected.split(":")[0])


def test_a_live_log_is_not_held_back(app, pcs):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([SYMTRAIL, "crash", "-e", app], **pipes) as process:
        for text, awaited in [
            ("at 0x7f0000001001\n", b"1001\n"),
            (lines_of("{pc:#x}\n", pcs), b"main"),
        ]:
            process.stdin.write(text.encode())
            seen = b""
            while awaited not in seen:
                assert select.select([process.stdout], [], [], TIMEOUT)[0]
                seen += os.read(process.stdout.fileno(), 1 << 20)
        process.stdin.close()
