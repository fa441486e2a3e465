"""`async trace` names each poll rightly, or not at all: older compilers, merged code, runtimes."""

import json
import signal

import pytest

from support.live import Talker
from support.rust import PROFILES, cargo_program, marked_lines, rustc_program
from support.tools import SYMTRAIL, need, symtrail
from support.tracing import named, need_uprobes, own_counts, polls, trace, walk

OLD_RUSTC = "1.85.1"
MERGED = "[merged]"


@pytest.fixture(autouse=True)
def _tools():
    need("rustc")


@pytest.mark.slow
@pytest.mark.parametrize("profile", PROFILES)
def test_an_older_compiler_gives_the_programs_own_counts(profile):
    program = rustc_program("traced", profile, toolchain=OLD_RUSTC)
    crate = json.loads(symtrail("async", "list", "--format=json", program).stdout.splitlines()[0])
    (job,) = (each for each in crate["functions"] if each["name"] == "traced::job")
    assert job["listed"] and job["counted"] and job["file"].endswith("traced.rs")

    (snapshot,), said = trace(program, "jobs")
    own = own_counts(said)
    for name in ("job", "boxed") if profile == "release" else own:
        assert sorted(polls(snapshot, name)) == own[name]
    for name, counts in own.items():
        assert set(polls(snapshot, name)) <= {None, *counts}


def short_name(node):
    return node["name"].removeprefix("traced_merged::")


def leaves(root):
    return [node for node in walk(root["children"]) if short_name(node) != "Both"]


@pytest.mark.parametrize(
    ("flags", "merged"),
    [
        ([], []),
        (["-Copt-level=3"], ["Socket", "Disk"]),
        (["-Clink-arg=-Wl,--icf=all"], ["Socket", "Disk", "Padded"]),
    ],
    ids=["apart", "by the compiler", "by the linker"],
)
def test_merged_polls_never_get_each_others_name(flags, merged):
    (snapshot,), _ = trace(rustc_program("traced_merged", "debug", *flags))
    one_line, at_once, side_by_side, *boxed, unique, first, second = snapshot["roots"]
    counts = [(short_name(node), node["polls"]) for node in leaves(one_line)]
    assert counts == [("Socket", 3), ("Disk", 7)]
    assert list(map(short_name, leaves(at_once))) == ["Socket", "Disk", "Padded"]
    assert list(map(short_name, leaves(side_by_side))) == ["Disk", "Socket", "Socket", "Disk"]

    # Behind a vtable, nothing tells.
    for node, name in zip(boxed, ["Socket", "Disk", "Padded"], strict=True):
        if name in merged:
            assert node["name"] == MERGED and "type" not in node
            assert f"traced_merged::{name}" in node["note"]
        else:
            assert short_name(node) == name

    assert short_name(unique) == "Unique" and not unique.get("note")
    for node, argument, count in [(first, "<u8>", 14), (second, "<i8>", 15)]:
        assert (short_name(node), node["polls"]) == ("generic", count)
        assert "type" not in node or node["type"].endswith(argument)
        assert polls({"roots": [node]}, "Unique") == [count]


def test_each_of_several_functions_gives_its_snapshots():
    flags = ["--at=milestone", "--at=marching", "--at=milestone"]
    snapshots, _ = trace(*flags, rustc_program("traced"), "marches")
    reasons = [each["reason"] for each in snapshots]
    assert (reasons.count("milestone"), reasons.count("marching"), len(reasons)) == (3, 31, 35)


@pytest.mark.parametrize("ending", [signal.SIGHUP, signal.SIGQUIT])
def test_an_idle_runtime_has_each_root_once_and_no_finding(ending, tmp_path):
    """tokio's workers are jobs that never end. They look like one long poll."""
    need("cargo")
    need_uprobes()
    flags = ["--crate=traced_idle,tokio", "--blocking=10", "-o", tmp_path / "out.json"]
    with Talker(SYMTRAIL, "async", "trace", *flags, cargo_program("traced_idle")) as both:
        assert both.child.stdout.readline() == "ready\n"
        assert both.ask("once") == "once"
        both.child.send_signal(ending)
        assert both.child.wait() == 0
    snapshot = json.loads((tmp_path / "out.json").read_text())
    roots = sorted(root["name"] for root in snapshot["roots"])
    assert roots == ["traced_idle::event_loop", "traced_idle::main::{async_block#0}"]
    assert snapshot["findings"] == [] and not named(snapshot, "BlockingTask")


def test_the_history_has_the_line_of_a_select():
    need("cargo")
    (snapshot,), _ = trace(cargo_program("traced_idle"), input="")
    (node,) = named(snapshot, "event_loop")
    assert (node["state"], node["line"]) == ("dropped", marked_lines("traced_idle")["select"])


def test_snapshots_inside_merged_code_name_no_other_future():
    program = rustc_program("traced_merged", "debug", "-Copt-level=3")
    for name in ["Socket", "Disk"]:
        assert "merged" in symtrail("async", "trace", f"--at={name}", program, status=1).stderr
    snapshots, _ = trace("--at=Unique", "--snapshots=1", program)
    assert [node["state"] for node in named(snapshots[0], "Unique")] == ["running"]
