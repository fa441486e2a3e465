"""Where one crash in a log ends and the next begins: one is one, and two are two."""

import itertools
import json
import os
import re
import select
import subprocess
import time

import pytest

from support import crash_logs as logs
from support.crash_logs import crashes
from support.tools import PROGRAMS, SYMTRAIL, TIMEOUT, need, run, symtrail

SOURCE = PROGRAMS / "prints_stack.cc"
PUT = "store::put(int*, void (*)(int))"
LOAD, SAVE = ([PUT, f"store::{name}()", "main"] for name in ("load", "save"))
LONG_PAUSE = 1.5  # seconds; more than symtrail ever waits for a crash that seems whole


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    path = tmp_path_factory.mktemp("stack") / "app"
    run(need("g++"), "-g", "-O1", "-rdynamic", "-pthread", SOURCE, "-o", path)
    return path


@pytest.fixture(scope="module")
def load(app):
    return run(app, "glibc", "load").stdout.splitlines()


@pytest.fixture(scope="module")
def save(app):
    return run(app, "glibc", "save").stdout.splitlines()


def text_of(lines):
    return "".join(f"{line}\n" for line in lines)


def summary(lines, *flags):
    """The group and the number of frames of each crash."""
    found, _ = crashes(text_of(lines), *flags)
    return [(each["group"], len(each["threads"][0]["stack"])) for each in found]


@pytest.mark.parametrize("layout", ["mysql", "ceph", "redis"])
def test_servers_layouts(app, load, layout):
    found, warnings = crashes(run(app, layout, "load").stdout * 2, "--exe", app)
    assert [each["group"] for each in found] == [LOAD] * 2 and "mismatched" not in warnings
    (thread,) = found[0]["threads"]
    assert len(thread["stack"]) == len(load)
    line = thread["stack"][2]["frames"][0]["line"]
    assert SOURCE.read_text().splitlines()[line - 1].endswith("// the fault")
    assert found[0]["signal"] == (11 if layout == "redis" else None)


def test_redis_threads(load, save):
    lines = ["------ STACK TRACE ------", "EIP:", load[2], "", "71 bio_aof", *save[2:], ""]
    lines += ["70 redis-server *", *load[1:], "", "2/2 expected stacktraces."]
    (found,), _ = crashes(text_of(lines))
    assert found["group"] == LOAD
    assert [(t["tid"], t["crashed"]) for t in found["threads"]] == [(70, True), (71, False)]


@pytest.mark.parametrize(
    "title", ["redis-server *:6379 [cluster]", "/bin/redis 10.0.0.1:6379", "postgres: me db idle"]
)
def test_a_process_title_is_kept_whole(title):
    (found,), _ = crashes(f"host app[70]: {title}(work+0x5)[0x550000001005]\n")
    assert found["threads"][0]["stack"][0]["module"] == title


def test_a_numbered_list_of_calls_is_no_crash():
    assert [each["format"] for each in crashes(" 1: open()\n 2: close()\n")[0]] == [None]


WRITERS = [
    "Jan  2 06:00:{second:02} host app[7{id}]: ",
    "2027-01-02T06:00:{second:02}Z host{id} app: ",
    "01-02 06:00:{second:02}.123  70  7{id} E app     : ",
    "E/app     (  7{id}): ",
    "E0102 06:00:{second:02}.123456 7{id} main.cc:12] ",
    "web_{id}  | ",
    "node{id}: ",
    "[pod/web-{id}/app] ",
    "[node.example:7{id}] [{second:2}] ",
    "[1,{id}]<stderr>:",
    "[rank{id}]: ",
    "(Worker pid=7{id}) ",
    "[2027-01-02 06:00:{second:02}] [error] [worker-{id}] ",
    "{id}: ",
    "[7{id}] ",
]


@pytest.mark.parametrize("prefix", WRITERS)
def test_interleaved_writers(load, save, prefix):
    prefix += " " * (not prefix.endswith(" "))
    lines = [
        prefix.format(id=writer, second=second) + line
        for second, pair in enumerate(zip(load, save, strict=True))
        for writer, line in enumerate(pair, 2)
    ]
    assert summary(lines) == [(LOAD, len(load)), (SAVE, len(save))]


@pytest.mark.parametrize(
    "prefix",
    [
        "{n}: ",
        "[{n}] ",
        "[bt] ({n}) ",
        "[bt{n}] ",
        "frame{n}: ",
        "{n}000 [main] ERROR ",
        "[Sat Jan  2 06:00:0{n} 2027] ",
        "[2027-01-02 06:00:0{n}] [trace.cc:{n}] ",
        "app.log:{n}:",
        ">>",
    ],
)
def test_a_prefix_that_changes_is_not_another_writer(load, prefix):
    lines = [prefix.format(n=n) + line for n, line in enumerate(load, 1)]
    assert summary(lines * 2) == [(LOAD, len(load))] * 2


def test_a_level_is_not_a_writer(load):
    levels = itertools.cycle(["user.err", "user.info"])
    lines = [f"Jan  2 06:00:01 {next(levels)} app[70]: {line}" for line in load]
    assert summary(lines) == [(LOAD, len(load))]


def test_interleaved_text_keeps_its_order(load, save):
    lines = []
    for number, (a, b) in enumerate(zip(load, save, strict=True)):
        lines += [f"a[70]: {a}", f"c[72]: tick {number}", f"b[71]: {b}"]
    shown = symtrail("crash", input=text_of(lines)).stdout
    assert re.findall(r"^(\w)\[\d+\]: (?:#|tick )(\d+)", shown, re.M) == [
        (writer, str(number)) for number in range(len(load)) for writer in "acb"
    ]


def test_interleaved_formats(app, load):
    report = logs.tombstone(logs.Crash(70, 71, [], "")).splitlines()
    report += [f"#{n:02} pc 0000100{n}  /absent.so (f{n}+4)" for n in range(3)]
    pairs = itertools.zip_longest(report, load, fillvalue="")
    lines = [f"host app[{pid}]: {line}" for pair in pairs for pid, line in enumerate(pair)]
    assert summary(lines) == [(["f0", "f1", "f2"], 3), (LOAD, len(load))]


@pytest.mark.parametrize("line", ["served /", "a[0x10]", "got [0x7f0000001000]", "job 40: run()"])
def test_another_threads_line_anywhere_in_a_backtrace(load, line):
    lines = [each for n in range(1, len(load)) for each in [*load[:n], line, *load[n:]]]
    assert summary(lines) == [(LOAD, len(load))] * (len(load) - 1)


def test_stacks_with_different_tops_are_two(app, load, save):
    in_thread = run(app, "glibc", "load", "thread").stdout.splitlines()
    for first, between in [(load, []), (in_thread, []), (load[:3], ["Backtrace:"]), (load[:4], [])]:
        sizes = [size for _, size in summary([*first, *between, *save[2:]])]
        assert sizes == [len(first), len(save) - 2]


def test_rsyslogs_line_feeds(load):
    assert summary(["host app[70]: Stack:#012#011" + "#012#011".join(load)]) == [(LOAD, len(load))]
    text = "order #0123 of batch#012 is late\n"
    assert symtrail("crash", input=text).stdout == text


def test_a_field_that_is_no_message_is_not_read():
    frame = "    #0 0x1000 in main /src/a.c:1:2"
    text = text_of([json.dumps({"query": frame + " (/a+0x1)"}), f'level=error query="{frame}"'])
    found, _ = crashes("==1==ERROR: AddressSanitizer: SEGV on 0\n" + text)
    assert [each["format"] for each in found] == [None]


def test_frames_out_of_order_are_noted():
    def note(*numbers):
        frames = (f"    #{n} 0x100{n} in f{n} /a.c:1\n" for n in numbers)
        (found,), _ = crashes("==1==ERROR: AddressSanitizer: SEGV on 0\n" + "".join(frames))
        return found["threads"][0].get("note")

    assert note(0, 1, 2) is None
    assert "#1 follows #1" in note(0, 1, 1, 2) and "#3 follows #1" in note(0, 1, 3)


@pytest.mark.parametrize("compiler", ["gcc", pytest.param("clang", marks=pytest.mark.slow)])
def test_each_leak_and_each_undefined_operation_is_a_crash(tmp_path, compiler):
    program = tmp_path / "sanitized"
    flags = ["-g", "-w", "-fsanitize=address,undefined"]
    run(need(compiler), *flags, PROGRAMS / "sanitized.c", "-o", program)
    options = {"ASAN_OPTIONS": "symbolize=0", "UBSAN_OPTIONS": "symbolize=0:print_stacktrace=1"}
    text = run(program, env=options, status=1).stderr + run(program, "u", env=options).stderr
    found, _ = crashes(text)
    assert [(each["group"][0], each["cause"]) for each in found] == [
        ("leak_large", "detected memory leaks"),
        ("leak_small", "detected memory leaks"),
        ("add", "signed integer overflow"),
        ("shift", "shift exponent"),
    ]
    assert found[0]["pid"] == found[1]["pid"]


def test_twenty_thousand_leaks(tmp_path):
    leak = "Direct leak of 8 byte(s) in 1 object(s) allocated from:\n    #0 0x1 in f{} /a.c:1\n\n"
    log = tmp_path / "log"
    title = "==70==ERROR: LeakSanitizer: detected memory leaks\n\n"
    log.write_text(title + "".join(leak.format(n % 100) for n in range(20000)))
    assert "==> 20000 crashes in 100 groups <==" in symtrail("crash", log).stdout


def tombstone(middle, after=""):
    return (
        f"{'*** ' * 15}***\npid: 70, tid: 70, name: app  >>> app <<<\nsignal 6 (SIGABRT), code -1\n"
        f"{middle}\n\nbacktrace:\n  #00 pc 1000  /a.so (poke+4)\n  #01 pc 2000  /a.so (relay+4)\n"
        f"{after}\npid: 70, tid: 71, name: idle  >>> app <<<\n"
        "backtrace:\n  #00 pc 30  /a.so (idle)\n"
    )


def threads(text):
    (found,), _ = crashes(text)
    assert found["group"] == ["poke", "relay"]
    return [
        (thread["tid"] or thread["role"], [e["frames"][0]["function"] for e in thread["stack"]])
        for thread in found["threads"]
    ]


def test_a_report_in_an_abort_message():
    message = (
        "Abort message: '==70==ERROR: HWAddressSanitizer: tag-mismatch on address 0x1\n"
        "READ of size 4\n    #0 0x1000 in poke /a.c:1\nfreed by thread T0 here:\n"
        "    #0 0x4000 in drop /a.c:2\nSUMMARY: HWAddressSanitizer: tag-mismatch\n'"
    )
    assert threads(tombstone(message)) == [
        (70, ["poke", "relay"]),
        ("READ of size 4", ["poke"]),
        ("freed by thread T0 here", ["drop"]),
        (71, ["idle"]),
    ]
    assert len(crashes(tombstone("Abort message: 'bad'") + message)[0]) == 2


def test_the_log_in_a_tombstone_is_no_second_crash():
    logged = ["==70==ERROR: HWAddressSanitizer: tag-mismatch", "    #0 0x1000 in poke /a.c:1"]
    log = text_of(f"01-02 06:00:01.123  70  70 I app : {line}" for line in logged)
    assert len(threads(tombstone("", f"--------- log main\n{log}"))) == 2


def test_memory_tagging_stacks_have_roles():
    after = "deallocated by thread 70:\n  #00 pc 4000  /a.so (drop+4)\n"
    after += "allocated by thread 70:\n  #00 pc 5000  /a.so (make+4)\n"
    assert threads(tombstone("Cause: [MTE]: Use After Free", after))[1:3] == [
        ("deallocated by thread 70", ["drop"]),
        ("allocated by thread 70", ["make"]),
    ]


def test_frames_that_are_all_numbered_zero():
    def sizes(*numbers):
        return [size for _, size in summary(f"#0{n}  pc 1000  /a.so" for n in numbers)]

    assert sizes(0, 0, 0) == [3]
    assert sizes(0, 1, 0, 1) == [2, 2]


class Filter:
    """symtrail on a pipe that stays open."""

    def __init__(self, style):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        self.process = subprocess.Popen([SYMTRAIL, "crash", "--format", style], **pipes)
        self.seen = b""

    def write(self, text):
        self.process.stdin.write(text.encode())

    def wait_for(self, text):
        while text.encode() not in self.seen:
            assert select.select([self.process.stdout], [], [], TIMEOUT)[0]
            more = os.read(self.process.stdout.fileno(), 1 << 20)
            assert more
            self.seen += more

    def finish(self):
        return (self.seen + self.process.communicate(timeout=TIMEOUT)[0]).decode()


def test_a_pause_on_a_pipe_changes_no_object(load):
    oops = "Oops: 2 [#1]\nRIP: 0010:f+0x1/0x9\nCall Trace:\n g+0x1/0x9\n h+0x1/0x9\n"
    cuts = [
        (text, len(text_of(text.splitlines()[:count])))
        for text in (text_of(load), tombstone(""), oops)
        for count in range(1, text.count("\n"))
    ]
    filters = [Filter("json") for _ in cuts]
    for each, (text, cut) in zip(filters, cuts, strict=True):
        each.write(text[:cut])
    time.sleep(LONG_PAUSE)
    for each, (text, cut) in zip(filters, cuts, strict=True):
        each.write(text[cut:])
        assert each.finish() == symtrail("crash", "--format", "json", input=text).stdout


def test_text_passes_while_a_stack_is_unfinished(load):
    live = Filter("text")
    live.write(text_of([*load[:3], "served /"]))
    live.wait_for("served /")
    live.write(text_of(load[3:]))
    assert f"\n#{len(load) - 1} " in live.finish()


def test_a_cut_stack_is_reported_once_its_writer_goes_on(load):
    live = Filter("json")
    live.write(text_of([*load[:5], "served /"]))
    live.wait_for("\n")
    live.write(text_of(load[5:]))
    early, whole = map(json.loads, live.finish().splitlines())
    assert (early["group"], early.get("continues")) == (LOAD, None)
    assert (whole["line"], whole["continues"]) == (early["line"], True)
    assert len(whole["threads"][0]["stack"]) == len(load)
