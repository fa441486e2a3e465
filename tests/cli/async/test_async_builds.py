"""Builds as people ship them. What a build with full debug data gives is the twin of each."""

import shutil

import pytest

from support.futures import core_of, hung, outlines, snapshot
from support.live import Talker
from support.rust import PROFILES, PROJECT, cargo_program, rustc_program
from support.tools import need, run, symtrail
from support.tracing import own_counts, polls, trace

NAME = "tree_handmade"


def build_split(folder, name, kind, profile="debug"):
    """Here and not in the cache, since the files beside the program matter."""
    flags = ["-Copt-level=3"] if profile == "release" else ["-Ccodegen-units=4"]
    rustc = [need("rustc"), "--edition=2021", "-g", f"-Csplit-debuginfo={kind}", *flags]
    run(*rustc, PROJECT / f"src/bin/{name}.rs", "--out-dir", folder)
    return folder / name


def tree_of(program, *flags):
    with hung(program, "queue") as child:
        return outlines(snapshot("--pid", child.pid, *flags)["roots"], NAME)


def stripped(program, folder):
    run(need("strip"), program, "-o", folder / program.name)
    return folder / program.name


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    return build_split(tmp_path_factory.mktemp("unpacked"), NAME, "unpacked")


@pytest.mark.parametrize("profile", PROFILES)
def test_a_package_gives_the_tree_live_and_from_a_core(tmp_path, profile):
    twin = tree_of(rustc_program(NAME, profile))
    program = build_split(tmp_path, NAME, "packed", profile)
    assert program.with_suffix(".dwp").exists()
    with hung(program, "queue", folder=tmp_path) as child:
        assert outlines(snapshot("--pid", child.pid)["roots"], NAME) == twin
        assert outlines(snapshot("--core", core_of(child, tmp_path))["roots"], NAME) == twin


def test_dwo_files_give_the_tree(unpacked):
    assert len(list(unpacked.parent.glob("*.dwo"))) > 1
    assert tree_of(unpacked) == tree_of(rustc_program(NAME))


def test_missing_and_damaged_dwo_files_are_reported(unpacked, tmp_path):
    files = {path: path.read_bytes() for path in sorted(unpacked.parent.glob("*.dwo"))}
    try:
        with hung(unpacked, "queue") as child:
            first = next(iter(files))
            first.write_bytes(files[first][:100])
            assert "1 .dwo file of" in snapshot("--pid", child.pid)["findings"][-1]

            for path in files:
                path.unlink()
            done = symtrail("async", "tree", "--pid", child.pid, status=1)
            assert "neither its .dwp file nor its .dwo files" in done.stderr
    finally:
        for path, content in files.items():
            path.write_bytes(content)


def test_a_split_build_is_traced(tmp_path):
    (result,), said = trace(build_split(tmp_path, "traced", "packed"), "jobs")
    for name, counts in own_counts(said).items():
        assert sorted(polls(result, name)) == counts


@pytest.mark.parametrize("profile", ["limited", "lines"])
def test_tasks_have_their_names_without_types(profile):
    need("cargo")
    with Talker(cargo_program("timed", profile), "crowd", 50, 0) as server:
        assert server.child.stdout.readline() == "ready\n"
        result = snapshot("--pid", server.pid)

    tasks = [root for root in result["roots"] if root["kind"] == "async"]
    idle = [task for task in tasks if task["name"] == "timed::idle"]
    assert len({task["task"]["id"] for task in idle}) == len(idle) == 50
    assert {task["name"] for task in tasks} - {"timed::brief"} == {"timed::idle", "timed::churn"}
    assert not any(task.get("library") or task["line"] or task["children"] for task in tasks)
    assert "debug = true" in result["findings"][-1]


def test_exe_gives_a_stripped_process_its_debug_data(tmp_path):
    program = rustc_program(NAME)
    assert tree_of(stripped(program, tmp_path), "--exe", program) == tree_of(program)


def test_exe_of_another_build_is_refused():
    with hung(rustc_program(NAME), "queue") as child:
        other = rustc_program(NAME, "release")
        done = symtrail("async", "tree", "--pid", child.pid, "--exe", other, status=1)
    assert f"{other} is not the build" in done.stderr and done.stdout == ""


@pytest.mark.parametrize("change", [stripped, lambda program, folder: shutil.copy(program, folder)])
def test_probes_go_on_the_copy_that_runs(tmp_path, change):
    program = rustc_program("traced")
    (result,), said = trace("--exe", program, change(program, tmp_path), "jobs")
    assert sorted(polls(result, "job")) == own_counts(said)["job"]
