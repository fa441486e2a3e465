"""`async tree` has each root once, and says so where it may lack one."""

import pytest

from support.futures import all_nodes, core_of, hung, known, outlines, snapshot
from support.rust import cargo_program, rustc_program
from support.tools import need


@pytest.mark.parametrize("profile", ["debug", "thin"])
def test_subtraits_and_shared_futures_are_under_those_that_await_them(profile, tmp_path):
    expected = known(
        """
        {async_block#0} suspended @main
          JoinHandle pending
        limited suspended @limited
          Timeout pending
            $upload
            Sleep pending
        borrowed suspended @borrowed
          Select pending
            $upload
            Pending pending
        user suspended @user
          Shared pending
            $upload
        user suspended @user
          Shared pending
            upload suspended @upload
        late suspended @late
          Pending pending
        configured suspended @configured
          Configured pending
        """,
        upload="upload suspended @upload\n  Sleep pending",
    )
    need("cargo")
    with hung(cargo_program("tree_indirect", profile), folder=tmp_path) as child:
        trees = snapshot("--pid", child.pid), snapshot("--core", core_of(child, tmp_path))
    for tree in trees:
        assert outlines(tree["roots"], "tree_indirect") == expected
        shared = [node for node in all_nodes(tree["roots"]) if node["name"].endswith("::Shared")]
        assert len({node["children"][0]["address"] for node in shared}) == 1
        (finding,) = tree["findings"]
        assert finding.startswith("Lost waker: tree_indirect::configured")


def test_a_cut_stack_is_a_finding():
    need("rustc")
    with hung(rustc_program("tree_cut"), "whole") as child:
        whole = snapshot("--pid", child.pid)
    with hung(rustc_program("tree_cut"), "cut") as child:
        (finding,) = snapshot("--pid", child.pid)["findings"]
    assert outlines(whole["roots"], "tree_cut") == ["top suspended @top\n  Pending pending"]
    assert whole["findings"] == []
    assert finding.startswith(f"Roots may be missing, since the stack of thread {child.pid} ")


def test_embassy_with_its_pools_in_an_arena():
    expected = known(
        "main suspended @main\n  Pending pending\n$blink\n$blink",
        blink="blink suspended @blink\n  Pending pending",
    )
    need("cargo")
    with hung(cargo_program("tree_arena", feature="embassy-arena")) as child:
        assert outlines(snapshot("--pid", child.pid)["roots"], "tree_arena") == expected


def test_a_box_is_not_said_to_be_kept_where_the_allocator_is_unknown():
    need("rustc")
    with hung(rustc_program("tree_bump")) as child:
        _, doomed = snapshot("--pid", child.pid)["roots"]
    assert doomed["note"].startswith("tree_bump::forgetful either keeps it or has dropped it")


@pytest.mark.parametrize("name", ["ReadSocket", "WriteDisk"])
def test_a_running_future_keeps_its_name_when_polls_are_merged(name):
    need("rustc")
    with hung(rustc_program("tree_merged", "release"), name) as child:
        (job,) = snapshot("--pid", child.pid)["roots"]
    assert [(leaf["name"], leaf["state"]) for leaf in job["children"]] == [
        (f"tree_merged::{name}", "running")
    ]
