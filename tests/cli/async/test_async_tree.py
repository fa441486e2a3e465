"""`async tree` on a hand-made executor. The known trees come from the program's source."""

import os
import random
import shutil
import signal
from pathlib import Path

import pytest

from support.futures import (
    all_nodes,
    core_of,
    gdb_core_of,
    hung,
    known,
    outlines,
    snapshot,
    wait_until_asleep,
)
from support.rust import rustc_program
from support.tools import need, run, symtrail

NAME = "tree_handmade"
PROFILES = ["debug", "release"]
PARTS = {
    "leaf": "leaf suspended @leaf\n  Never pending",
    "middle": "middle suspended @middle\n  $leaf",
    "hang": "call hang @hang\n  call park",
}
QUEUE = """
    $middle
    both suspended @in_both
      Both pending
        $leaf
        $middle
"""
SCENES = {
    "queue": QUEUE,
    "hidden": QUEUE,
    "maps": "$leaf\n" * 30 + "$middle\n" * 20,
    "stack": "$middle",
    "wakers": "$middle\nleaf unresumed @leaf_head",
    "running": """
        $middle
        outer running @outer
          Both running @both
            blocker running @blocker
              $hang
            leaf unresumed @leaf_head
    """,
    "early": """
        call main @main
          call early @early
            $hang
    """,
}


def program(profile="debug", *flags):
    need("rustc")
    return rustc_program(NAME, profile, *flags)


@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize("scene", SCENES)
def test_tree_is_the_known_one_live_and_from_a_core(scene, profile, tmp_path):
    with hung(program(profile), scene, folder=tmp_path) as child:
        live = snapshot("--pid", child.pid)
        dead = snapshot("--core", core_of(child, tmp_path))
    assert outlines(live["roots"], NAME) == known(SCENES[scene], **PARTS)
    assert outlines(dead["roots"], NAME) == known(SCENES[scene], **PARTS)


@pytest.mark.parametrize(
    "flags",
    [
        ["-Copt-level=s", "-Clto=off"],
        ["-Copt-level=1", "-Cforce-frame-pointers", "-Cpanic=abort"],
        ["-Cdwarf-version=5", "-Csymbol-mangling-version=v0"],
        ["-Clink-arg=-Wl,--compress-debug-sections=zlib", "-Crelocation-model=static"],
    ],
    ids=" ".join,
)
def test_other_settings_give_the_same_trees(flags):
    for scene, tree in SCENES.items():
        with hung(program("release", *flags), scene) as child:
            assert outlines(snapshot("--pid", child.pid)["roots"], NAME) == known(tree, **PARTS)


@pytest.mark.slow
@pytest.mark.parametrize("profile", ["debug", "release"])
def test_an_older_compiler_gives_the_same_trees(profile):
    need("micromamba")
    for scene, tree in SCENES.items():
        with hung(rustc_program(NAME, profile, toolchain="1.85.1"), scene) as child:
            assert outlines(snapshot("--pid", child.pid)["roots"], NAME) == known(tree, **PARTS)


@pytest.mark.parametrize("profile", PROFILES)
def test_locals_read_as_in_the_source(profile, tmp_path):
    with hung(program(profile), "values", folder=tmp_path) as child:
        (plain,) = snapshot("--pid", child.pid)["roots"]
        (root,) = snapshot("--pid", child.pid, "--locals")["roots"]
        (dead,) = snapshot("--core", core_of(child, tmp_path), "--locals")["roots"]
    assert "locals" not in plain
    assert dead["locals"] == root["locals"]
    assert {local["name"]: local["value"] for local in root["locals"]} == {
        "count": "-42",
        "flag": "true",
        "letter": "'é'",
        "word": r'"a \"word\"\n"',
        "owned": '"owned"',
        "list": "[1, 2, 3]",
        "modes": "[Idle, Retry(3), Limit { most: -1 }]",
        "point": "Point { x: -1, y: 2.5 }",
        "some": "Some(7)",
        "none": "None",
        "pair": "(1, Less)",
    }
    assert root["locals"][0]["type"] == "i64"


@pytest.mark.parametrize("profile", PROFILES)
def test_damage_gives_marked_nodes(profile):
    with hung(program(profile), "damaged") as child:
        roots = snapshot("--pid", child.pid, "--locals")["roots"]
    marked = [
        node for root in roots if root["name"].endswith("holder") for node in root["children"]
    ]
    assert {node["state"] for node in marked} == {"corrupt"}
    assert sorted(node["note"] for node in marked) == [
        "it awaits itself",
        "its memory cannot be read",
        "its memory has been freed",
        "its state is none that its type has",
        "its vtable pointer leads to no vtable",
    ]


def test_a_deep_chain_is_followed_to_its_end():
    with hung(program(), "deep") as child:
        text = symtrail("async", "tree", "--pid", child.pid).stdout
    assert text.count("async tree_handmade::holder") == 5000
    assert "tree_handmade::Never" in text.splitlines()[-1]


def test_a_scrambled_core_gives_a_tree_with_no_future_twice(tmp_path):
    with hung(program(), "maps", folder=tmp_path) as child:
        core = core_of(child, tmp_path)
    original = core.read_bytes()
    words = memoryview(original)[: len(original) // 8 * 8].cast("Q")
    pointers = [at for at in range(2048, len(words)) if words[at] >> 40 in (0x55, 0x56, 0x7F)]
    for seed in range(12):
        chance, scrambled = random.Random(seed), bytearray(original)
        view = memoryview(scrambled)[: len(words) * 8].cast("Q")
        for at in chance.sample(pointers, len(pointers) // 20):
            view[at + chance.randrange(2) - 1] = chance.choice([words[chance.choice(pointers)], 3])
        core.write_bytes(scrambled)
        nodes = all_nodes(snapshot("--core", core, "--locals")["roots"])
        futures = [(n["type"], n["address"]) for n in nodes if "address" in n and "note" not in n]
        assert len(futures) == len(set(futures))


def test_a_core_from_gdb_and_a_program_that_has_moved(tmp_path):
    first = shutil.copy(program("release"), tmp_path / "first")
    with hung(first, "hidden") as child:
        core = gdb_core_of(child, tmp_path)
    moved = Path(first).rename(tmp_path / "moved")
    assert "first" in symtrail("async", "tree", "--core", core, status=1).stderr
    roots = snapshot("--core", core, "--exe", moved)["roots"]
    assert outlines(roots, NAME) == known(QUEUE, **PARTS)


def test_the_process_is_left_as_it_was():
    with hung(program(), "queue") as child:
        status = Path(f"/proc/{child.pid}/status")
        assert len(snapshot("--pid", child.pid)["roots"]) == 2
        wait_until_asleep(child.pid)
        assert "TracerPid:\t0" in status.read_text()

        child.send_signal(signal.SIGSTOP)
        os.waitpid(child.pid, os.WUNTRACED)
        assert len(snapshot("--pid", child.pid)["roots"]) == 2
        child.send_signal(signal.SIGCONT)
        assert os.WIFCONTINUED(os.waitpid(child.pid, os.WCONTINUED)[1])


def test_text_groups_equal_tasks():
    with hung(program(), "maps") as child:
        assert (
            "30 × async tree_handmade::leaf" in symtrail("async", "tree", "--pid", child.pid).stdout
        )
        assert "×" not in symtrail("async", "tree", "--each", "--pid", child.pid).stdout


@pytest.mark.parametrize(
    ("flag", "advice"),
    [
        ("-Cdebuginfo=0", "debug = true"),
        ("-Cdebuginfo=1", "debug = true"),
        ("-Cdebuginfo=line-tables-only", "debug = true"),
        ("-Cstrip=symbols", "strip = false"),
    ],
)
def test_missing_debug_data_names_the_cargo_setting(flag, advice):
    with hung(program("debug", flag), "queue") as child:
        done = symtrail("async", "tree", "--pid", child.pid, status=1)
    assert advice in done.stderr
    assert NAME in done.stderr
    assert done.stdout == ""


def test_wrong_targets(tmp_path):
    (tmp_path / "text").write_text("no core")
    gone = int(run("sh", "-c", "echo $$").stdout)
    assert f"{gone}" in symtrail("async", "tree", "--pid", gone, status=1).stderr
    assert "text" in symtrail("async", "tree", "--core", tmp_path / "text", status=1).stderr
    assert "--pid" in symtrail("async", "tree", status=2).stderr
    assert "--pid" in symtrail("async", "tree", "--pid=1", "--core=core", status=2).stderr
    with hung("sh", "-c", "echo; kill -STOP $$", rests=False) as child:
        assert "Rust" in symtrail("async", "tree", "--pid", child.pid, status=1).stderr
