"""`async trace --log` on a local process, whose order of polls follows from its source."""

import json
import re

import pytest

from support import rust
from support.tools import need, symtrail
from support.tracing import need_uprobes

LINES = rust.marked_lines("turns")


@pytest.fixture
def turns():
    need("rustc")
    need_uprobes()
    return rust.rustc_program("turns")


def test_each_poll_call_and_await_in_order(turns, tmp_path):
    flags = ["--helpers=turns", "--format=json", "--log", tmp_path / "log"]
    symtrail("async", "trace", *flags, "--", turns)
    events = list(map(json.loads, (tmp_path / "log").read_text().splitlines()))
    times = [it["elapsed_ns"] for it in events]
    assert times == sorted(times)

    work = [it for it in events if it["name"] == "turns::work"]
    tasks = list(dict.fromkeys(it["cid"] for it in work))
    assert [tasks.index(it["cid"]) + 1 for it in work if it["event"] == "poll"] == [
        *(1, 2, 3) * 2,
        *(1, 3) * 2,
        3,
    ]
    assert {it["line"] for it in work if it["event"] == "suspend"} == {LINES["awaits"]}
    assert [it["event"] for it in work if it["cid"] == tasks[2]][-1] == "end"

    second = [it for it in events if tasks[1] in (it["cid"], it["parent_cid"])]
    assert [f"{it['event']} {it['name'].removeprefix('turns::')}" for it in second] == [
        *("poll work", "call note", "return note", "await pause", "suspend pause", "suspend work"),
        *("poll work", "await pause", "return pause", "call note", "return note", "return work"),
    ]


def test_text_shares_standard_output_with_the_tree(turns, tmp_path):
    output = symtrail("async", "trace", "--log=-", "--", turns).stdout
    assert re.search(r"^ +1 +0\.0+  thread \d+  poll turns::work  CID 1, poll 1$", output, re.M)
    same = ["--log", tmp_path / "out", "-o", tmp_path / "out"]
    assert "a file of its own" in symtrail("async", "trace", *same, "--", turns, status=2).stderr
