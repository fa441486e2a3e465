"""Reports in the forms that other versions, loggers and terminals give them."""

import re

import pytest

from support.crash_logs import crashes
from support.tools import symtrail

GO = "goroutine 1 [running]:\nmain.put(0x1)\n\t/a.go:3 +0x1\nmain.main()\n\t/a.go:9 +0x2\n"
GO_GROUP = ["main.put", "main.main"]
NO_FILE = "a.c:1:10: fatal error: b.h: No such file or directory\ncompilation terminated.\n"
JVM = (
    "# A fatal error has been detected by the Java Runtime Environment:\n"
    "#  SIGSEGV (0xb) at pc=0x00007f00000010fc, pid=70, tid=0x00007f0000100700\n"
    "# Problematic frame:\n# C  [libshop.so+0x10fc]  put+0x4\n"
)
JVM_STACK = (
    "Native frames: (J=compiled Java code, j=interpreted, Vv=VM code, C=native code)\n"
    "C  [libshop.so+0x10fc]  put+0x4\nJ  shop.Cart.add()V\nj  shop.Cart.fill()V+3\n"
)
CLICKHOUSE = """\
(version 24.2) (from thread 71) Received signal 11
Stack trace: 0x000000000c000f1b 0x000000000c000a1b
(version 24.2) (from thread 71) (no query) Received signal Segmentation fault (11)
Stack trace: 0x000000000c000f1b 0x000000000c000a1b
2. ./src/Put.cpp:12: DB::put() @ 0x000000000c000f1b in /usr/bin/absent
3. DB::load() @ 0x000000000c000a1b
"""


def under(prefix, text):
    return re.sub(r"(?m)^(?=.)", prefix, text)


# Each has the signal, the cause and the group of its crashes.
PASTES = {
    "rust notes only its first panic": (
        "thread 'a' panicked at a.rs:1:2:\none\nnote: run with `RUST_BACKTRACE=1` to see\n"
        "thread 'b' panicked at b.rs:3:4:\ntwo\nserved a page\n"
        "thread 'c' panicked at c.rs:5:6:\nthree\n",
        [(None, "one", ["a.rs:1"]), (None, "two", ["b.rs:3"]), (None, "three", ["c.rs:5"])],
    ),
    "rust before 1.73, over several lines": (
        "thread 'a' panicked at 'not equal\n  left: `1`,\n right: `2`', a.rs:10:5\n"
        "thread 'b' panicked at 'short', b.rs:1:1\n",
        [(None, "not equal", ["a.rs:10"]), (None, "short", ["b.rs:1"])],
    ),
    "rust without a message": (
        "thread 'a' panicked at a.rs:1:2:\n\nstack backtrace:\n   0: app::put\n   1: app::main\n",
        [(None, None, ["app::put", "app::main"])],
    ),
    "go after a compiler's error": (f"{NO_FILE}{GO}", [(None, None, GO_GROUP)]),
    "go after a title without a stack": (
        f"fatal error: another\npanic: ours\n\n{GO}",
        [(None, "ours", GO_GROUP)],
    ),
    "go under a time": (under("8 Feb 06:00:01.123 ", f"panic: x\n{GO}"), [(None, "x", GO_GROUP)]),
    "go in docker build": (under("#9 55.71 ", f"panic: x\n{GO}"), [(None, "x", GO_GROUP)]),
    "go with another thread's line": (
        GO.replace("main.main", "served a page\nmain.main"),
        [(None, None, GO_GROUP)],
    ),
    "go printed twice": (
        GO.replace("]:\n", "]:\nruntime/debug.Stack()\n\t/go (x86)/stack.go:24 +0x1\n") * 2,
        [(None, None, GO_GROUP)] * 2,
    ),
    "go at a signal": (
        f"SIGABRT: abort\nPC=0x1000 m=0 sigcode=0\n\n{GO}SIGTERM: stopping\nwaiting\n{GO}",
        [(6, None, GO_GROUP), (None, None, GO_GROUP)],
    ),
    "backward with inlined calls": (
        "Stack trace (most recent call last):\n"
        '#1    Source "/a.cc", line 9, in main [0x401109]\n'
        '#0  | Source "/a.cc", line 7, in load\n    |     7:   relay();\n'
        '    | Source "/a.cc", line 5, in relay\n'
        '      Source "/a.cc", line 3, in put [0x401209]\n'
        "Aborted (Signal sent by tkill() 70 1000)\n",
        [(6, None, ["put", "relay", "load"])],
    ),
    "folly with its handler and mangled names": (
        "*** Signal 11 (SIGSEGV) (0x0) received by PID 70 (pthread TID 0x7f), stack trace: ***\n"
        "    @ 0000000000401172 _ZN5folly10symbolizer12_GLOBAL__N_113signalHandlerEi\n"
        "                       /folly/SignalHandler.cpp:526\n"
        "    @ 000000000004453f (unknown)\n"
        "    @ 0000000000402074 _Z3puti\n                       /a.cc:3\n",
        [(11, None, ["put(int)"])],
    ),
    "jvm on its standard output": (JVM, [(11, None, ["put"])]),
    "jvm in its file": (JVM + JVM_STACK, [(11, None, ["put", "shop.Cart.add", "shop.Cart.fill"])]),
    "clickhouse says it twice": (
        under("2027.01.02 06:00:01.123 [ 72 ] {} <Fatal> BaseDaemon: ", CLICKHOUSE) * 2,
        [(11, None, ["DB::put()", "DB::load()"])] * 2,
    ),
    "envoy in istio": (
        "critical\tenvoy backtrace\tCaught Aborted, suspect faulting address 0x1\tthread=33\n"
        "critical\tenvoy backtrace\t#0: Envoy::put() [0x556400001001]\tthread=33\n",
        [(6, None, ["Envoy::put()"])],
    ),
    "firmware without its file": (
        "Backtrace: 0x400d1001:0x3ffb0000\nRebooting...\n"
        "***** USAGE FAULT *****\nFaulting instruction address = 0xd8a\n",
        [(None, None, ["0x400d1001"]), (None, "USAGE FAULT", ["0xd8a"])],
    ),
}


@pytest.mark.parametrize("name", PASTES)
def test_pastes(name):
    text, expected = PASTES[name]
    found, _ = crashes(text)
    assert [(each["signal"], each.get("cause"), each["group"]) for each in found] == expected


def cut(text, width):
    return "".join(f"{piece}\n" for piece in re.findall(rf".{{1,{width}}}", text))


@pytest.mark.parametrize("width", [72, 80, 132])
def test_frames_that_a_terminal_has_cut(width):
    text = "Exception raised from put at a.cc:3 (most recent call first):\n" + "".join(
        f"frame #{n}: shop::put{n}(int, long) + 0x3e ({0x7F0000001000 + n:#x} in /{'d' * n}/a.so)\n"
        for n in range(120)
    )
    (whole,), _ = crashes(text)
    assert len(whole["threads"][0]["stack"]) == 120
    assert crashes(cut(text, width))[0] == [whole]


def test_other_lines_of_one_width_stay_apart():
    text = f"panic: x\n{GO}" + cut("served a page, and then called back(soon) " * 40, 80)
    assert symtrail("crash", input=text).stdout == text
    assert [len(each["threads"][0]["stack"]) for each in crashes(text)[0]] == [2]
