"""`async tree` on the published runtimes. The known trees come from the programs' sources."""

from collections import Counter

import pytest

from support.futures import all_nodes, core_of, hung, known, outlines, snapshot
from support.rust import PROFILES, cargo_program, marked_lines
from support.tools import ROOT, need

pytestmark = pytest.mark.parametrize("profile", PROFILES)

TOKIO = known(
    """
    top suspended @top
      Pending pending
    $plain
    $boxed
    $boxed
    erased suspended @erased
      $plain
    joined suspended @joined
      PollFn pending
        $nap
        $plain
    selected suspended @selected
      PollFn pending
        $nap
        $plain
    timed suspended @timed
      Timeout pending
        $nap
        Sleep pending
    unordered suspended @unordered
      Next pending
        FuturesUnordered pending
          $maybe
          $maybe
    all suspended @all
      JoinAll pending
        $maybe
    large suspended @large
      $nap
    neglectful suspended @neglectful
      $nap
    forgetful suspended @forgetful
      $nap
    supervisor suspended @supervisor
      JoinHandle pending
    serve suspended @serve
      $nap
    """,
    nap="nap suspended @nap\n  Sleep pending",
    plain="plain suspended @plain\n  $nap",
    boxed="boxed suspended @boxed\n  $nap",
    maybe="maybe suspended @maybe\n  $nap",
)


def both_ways(name, profile, folder, *arguments):
    """The snapshots of a hung program: live, and from its core."""
    need("cargo")
    with hung(cargo_program(name, profile), *arguments, folder=folder) as child:
        return snapshot("--pid", child.pid), snapshot("--core", core_of(child, folder))


def by_name(roots, name):
    return [node for node in all_nodes(roots) if node["name"] == name]


@pytest.mark.parametrize("scheduler", ["multi", "current"])
def test_tokio(profile, scheduler, tmp_path):
    for tree in both_ways("tree_tokio", profile, tmp_path, scheduler):
        roots = tree["roots"]
        assert outlines(roots, "tree_tokio") == TOKIO
        assert tree["findings"] == []

        (served,) = by_name(roots, "tree_tokio::Server::serve")
        (handle,) = by_name(roots, "tokio::runtime::task::join::JoinHandle")
        assert served["type"] == "tree_tokio::{impl#0}::serve::{async_fn_env#0}<u8>"
        assert handle["note"] == f"waits for task {served['task']['id']}, tree_tokio::Server::serve"
        notes = [root.get("note", "") for root in roots if root["name"] == "tree_tokio::boxed"]
        assert sorted("tree_tokio::neglectful" in note for note in notes) == [False, True]


def test_running_tasks_come_from_the_stack(profile, tmp_path):
    expected = known(
        """
        $waiting
        $waiting
        worker running @worker
          $blocking
        pair running @pair
          PollFn running
            idle suspended @idle
              Pending pending
            $blocking
        """,
        waiting="worker suspended @worker\n  step suspended @step_waits\n    Pending pending",
        blocking="""
            step running @step_blocks
              call crunch @crunch
                call inlined @inlined
                  call sleep
        """,
    )
    for tree in both_ways("tree_busy", profile, tmp_path):
        assert outlines(tree["roots"], "tree_busy") == expected
        assert all(("place" in root) == (root["state"] == "running") for root in tree["roots"])


def test_locals_of_a_running_future_are_not_those_of_an_earlier_poll(profile):
    need("cargo")
    with hung(cargo_program("tree_busy", profile)) as child:
        nodes = list(all_nodes(snapshot("--pid", child.pid, "--locals")["roots"]))
    values = Counter(
        (node["state"], local["value"])
        for node in nodes
        for local in node.get("locals", [])
        if local["name"] == "blocks"
    )
    assert set(values) == {("running", "true"), ("suspended", "false")}


def test_local_sets_trait_objects_closures_and_channels(profile, tmp_path):
    expected = known(
        """
        {async_block#0} suspended @main
          run_until suspended
            RunUntil pending
              top suspended @top
                $never
        bridged suspended @bridged
          Notified pending
        client suspended @client
          {async_block#0} suspended @call
            $never
        consumer suspended @consumer
          recv suspended
            PollFn pending
        ticker suspended @ticker
          tick suspended
            PollFn pending
              Sleep pending
        leader suspended @leader
          join_next suspended
            PollFn pending
        member suspended @member
          $never
        recurse suspended @recurse
          recurse suspended @recurse
            recurse suspended @bottom
              $never
        apply suspended @apply
          {async_closure#0} suspended @closure
            $never
        """,
        never="Pending pending",
    )
    for tree in both_ways("tree_mixed", profile, tmp_path):
        assert outlines(tree["roots"], "tree_mixed") == expected
        assert by_name(
            tree["roots"], "<tree_mixed::Echo as tree_mixed::Service>::call::{async_block#0}"
        )


@pytest.mark.parametrize("kind", ["inlined", "called", "boxed"])
def test_the_future_of_a_parked_block_on(profile, kind, tmp_path):
    expected = [f"{kind} suspended @{kind}\n  inner suspended @inner\n    Notified pending"]
    for tree in both_ways("tree_parked", profile, tmp_path, kind):
        assert outlines(tree["roots"], "tree_parked") == expected


def test_a_future_with_no_state_in_memory_is_still_named(profile, tmp_path):
    for tree in both_ways("tree_parked", profile, tmp_path, "tiny"):
        (tiny,) = by_name(tree["roots"], "tree_parked::tiny")
        is_read = tiny["line"] == marked_lines("tree_parked")["tiny"]
        assert is_read or (profile == "release" and "optimized" in tiny["note"])


def test_embassy(profile, tmp_path):
    expected = known(
        "main suspended @main\n  run suspended @run\n    Timer pending\n$blink\n$blink",
        blink="blink suspended @blink\n  Timer pending",
    )
    for tree in both_ways("tree_embassy", profile, tmp_path):
        assert outlines(tree["roots"], "tree_embassy") == expected


def own_tops(nodes):
    """The outermost of the user's nodes. smol's executors are futures too."""
    for node in nodes:
        yield from own_tops(node["children"]) if node.get("library") else [node | {"edge": None}]


def test_smol(profile, tmp_path):
    expected = known(
        """
        top suspended @top
          Pending pending
        local suspended @local
          $nap
        $spawned
        zipped suspended @zipped
          Zip pending
            $nap
            $spawned
        """,
        nap="nap suspended @nap\n  Timer pending",
        spawned="global suspended @global\n  $nap",
    )
    for tree in both_ways("tree_smol", profile, tmp_path):
        assert outlines(own_tops(tree["roots"]), "tree_smol") == expected


def test_a_deadlock_is_explained(profile, tmp_path):
    for tree in both_ways("deadlock", profile, tmp_path):
        (finding,) = tree["findings"]
        transfer = "transfer holds Mutex<Accounts> as `accounts` and waits for Mutex<Ledger>"
        assert transfer in finding
        assert "audit holds Mutex<Ledger> as `ledger` and waits for Mutex<Accounts>" in finding

        (task,) = by_name(tree["roots"], "deadlock::transfer")
        (leaf,) = by_name([task], "tokio::sync::batch_semaphore::Acquire")
        assert task["note"].startswith("holds Mutex<Accounts> at 0x")
        assert leaf["note"].endswith("held by deadlock::audit")


def test_the_futurelock_of_the_readme_is_explained(profile, tmp_path):
    for tree in both_ways("futurelock", profile, tmp_path):
        (finding,) = tree["findings"]
        assert finding in (ROOT / "README.md").read_text()


def test_a_busy_program_never_shows_remains(profile):
    need("cargo")
    with hung(cargo_program("tree_churn", profile), rests=False) as child:
        for _ in range(40):
            roots = snapshot("--pid", child.pid)["roots"]
            counts = Counter(root["name"].removeprefix("tree_churn::") for root in roots)
            assert counts.pop("stuck", 0) <= 1
            assert counts == {"racer": 5, "spawner": 1}
            nodes = list(all_nodes(roots))
            futures = [(node["type"], node["address"]) for node in nodes if "address" in node]
            assert len(futures) == len(set(futures))
            assert "corrupt" not in {node["state"] for node in nodes}


def test_each_of_many_tasks_is_listed(profile):
    need("cargo")
    with hung(cargo_program("tree_many", profile), "3000") as child:
        roots = snapshot("--pid", child.pid, "--locals")["roots"]
    assert [int(root["locals"][0]["value"]) for root in roots] == list(range(3000))
