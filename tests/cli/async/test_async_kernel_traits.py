"""The traits of real kernels: load biases, C, threads, process tables and raw pointers.

Expected counts and values of satp are those that the kernels and their programs print.
"""

import re
import shutil
from dataclasses import replace

import pytest

from support import elf, kernel
from support.editors import trees
from support.tools import need, run, symtrail
from support.tracing import named, walk

pytestmark = pytest.mark.slow

UNTIL_IDLE = ["--at=report_idle", "--snapshots=1"]
PROGRAMS = ["numbers", "words"]


@pytest.fixture(autouse=True)
def _tools():
    for tool in [*kernel.TOOLS, kernel.GCC]:
        need(tool)


def ask(command, machine, system, *flags, **options):
    arguments = ["--remote", machine.address, *system.exe_flags, "--format=json", *flags]
    done = symtrail("async", command, *arguments, **options)
    return trees(done.stdout), done.stderr


def when_idle(system, harts=1, flags=()):
    with kernel.boot(system, harts, halted=False, flags=flags) as machine:
        machine.wait_until_idle()
        (snapshot,), errors = ask("tree", machine, system)
    assert errors == ""
    return snapshot


def readers(snapshot):
    """For each reader that waits for its pipe: the name of its root, and its place."""
    return sorted(
        (root["name"], reader["place"])
        for root in snapshot["roots"]
        for reader in named({"roots": [root]}, "reader")
        if reader["state"] == "suspended" and named({"roots": [reader]}, "Readiness")
    )


def under(root):
    return [(root or f"{name}::reader", f"user: {name}") for name in PROGRAMS]


def test_tasks_behind_raw_pointers_and_programs_at_any_bias_are_found():
    snapshot = when_idle(kernel.variant("pie intrusive"), harts=2)
    assert readers(snapshot) == under("kernel::process::run_process")
    assert (len(snapshot["roots"]), snapshot["findings"]) == (2, [])


def test_each_process_is_counted_from_its_first_poll_at_a_bias_of_its_own():
    example = kernel.variant("pie intrusive")
    system = replace(example, programs=(*example.programs, example.programs[0]))
    with kernel.boot(system, harts=2) as machine:
        (snapshot,), errors = ask("trace", machine, system, "--crate=numbers,words", *UNTIL_IDLE)
        machine.wait_until_idle()
    counts = {node["place"]: node["polls"] for node in named(snapshot, "reader")}
    numbers, words = (machine.polls(f"{name}::reader") for name in PROGRAMS)
    assert counts == {"user: numbers": numbers, "user: numbers #2": numbers, "user: words": words}
    assert errors == ""


def test_a_given_bias_is_the_only_one():
    system = kernel.variant("pie intrusive")
    given = replace(system, programs=tuple(f"{it},bias=0x40000000" for it in system.programs))
    with kernel.boot(system, halted=False) as machine:
        machine.wait_until_idle()
        (snapshot,), errors = ask("tree", machine, given)
    assert [place for _, place in readers(snapshot)] == ["user: numbers"]
    assert "words was not seen" in errors


def test_processes_that_sleep_in_a_table_are_found():
    system = kernel.variant("table")
    with kernel.boot(system, halted=False) as machine:
        machine.wait_until_idle()
        (snapshot,), errors = ask("tree", machine, system)
        assert (readers(snapshot), snapshot["findings"], errors) == (under(None), [], "")

        satp = re.search(r"asleep with satp (\w+)", machine.console)[1]
        pinned = replace(system, programs=(f"{system.programs[0]},satp={satp}",))
        assert readers(ask("tree", machine, pinned)[0][0]) == under(None)[:1]


@pytest.mark.parametrize(("xlen", "profile"), [(64, "debug"), (32, "release")])
def test_a_blocked_thread_shows_its_block_on_and_its_process(xlen, profile):
    snapshot = when_idle(kernel.variant("threads", xlen, profile), harts=2)
    assert readers(snapshot) == under("kernel::process::system_call")
    assert len(named(snapshot, "PipeEvent")) == len(snapshot["roots"]) == 2
    assert all(root["place"].startswith("kernel thread at 0x") for root in snapshot["roots"])
    assert snapshot["findings"] == []


def test_the_saved_context_of_a_running_thread_is_not_believed():
    """No call blocks before the writer is done, so no future of the kernel is suspended."""
    system = kernel.variant("threads")
    flags = ["--crate=numbers", "--at=user::Pipe::write", "--at=kernel::pipe::Pipe::write"]
    with kernel.boot(replace(system, programs=system.programs[:1]), harts=2) as machine:
        taken, _ = ask("trace", machine, system, *flags, "--snapshots=24")
    assert len({snapshot["reason"] for snapshot in taken}) == 2
    for snapshot in taken:
        assert [node["state"] for node in named(snapshot, "writer")] == ["running"]
        assert {node["state"] for node in named(snapshot, "system_call")} <= {"running"}
        assert snapshot["findings"] == []


def test_a_kernel_in_c_shows_the_futures_of_its_programs():
    snapshot = when_idle(replace(kernel.example(), kernel=kernel.in_c().kernel))
    assert (readers(snapshot), snapshot["findings"]) == (under(None), [])


@pytest.mark.parametrize("is_kernel_in_c", [True, False])
def test_a_function_in_c_gives_snapshots_only_in_its_program(is_kernel_in_c):
    """All programs have one address."""
    c, example = kernel.in_c(), kernel.example()
    booted = kernel.System(
        64, (c if is_kernel_in_c else example).kernel, (example.programs[0], *c.programs)
    )
    flags = ["--at=twice", "--at=report_idle", "--snapshots=4"]
    flags += [] if is_kernel_in_c else ["--crate=kernel"]
    with kernel.boot(booted) as machine:
        taken, errors = ask("trace", machine, replace(booted, programs=c.programs), *flags)
    assert ([it["reason"] for it in taken], errors) == (["twice"] * 3 + ["report_idle"], "")


def test_a_library_and_a_program_that_is_filled_in_after_the_last_fence_are_found_in_time():
    c = kernel.in_c()
    system = replace(c, programs=(c.kernel.with_name("library.so"), c.kernel.with_name("pie")))
    flags = ["--at=twice", "--at=thrice", "--at=report_idle", "--snapshots=5"]
    with kernel.boot(system) as machine:
        taken, errors = ask("trace", machine, system, *flags)
    assert [it["reason"] for it in taken] == ["twice"] * 3 + ["thrice", "report_idle"]
    assert errors == ""


def test_an_inlined_function_gives_snapshots():
    example = kernel.example(64, "release")
    system = replace(example, programs=example.programs[:1])
    flags = ["--crate=numbers", "--at=kernel::pipe::Pipe::events", "--snapshots=2"]
    assert "Pipe::events" not in run(need("llvm-nm"), "-C", system.kernel).stdout
    with kernel.boot(system) as machine:
        taken, errors = ask("trace", machine, system, *flags)
    assert errors == "" and len(taken) == 2
    for snapshot in taken:
        assert [node["state"] for node in named(snapshot, "PipeEvent")] == ["running"]


def test_a_task_that_only_a_bare_waker_leads_to_is_found():
    system, flags = kernel.design("bare waker")
    snapshot = when_idle(system, flags=flags)
    assert [node["state"] for node in named(snapshot, "sleeper")] == ["suspended"]
    assert snapshot["findings"] == []


def test_a_waker_that_leads_nowhere_is_reported_and_a_finished_task_is_not_shown():
    system, flags = kernel.design("lost waker")
    snapshot = when_idle(system, flags=flags)
    assert not named(snapshot, "sleeper")
    (finding,) = snapshot["findings"]
    assert "may be missing: 1 waker" in finding


@pytest.mark.parametrize(
    ("way", "states"), [(0, ["suspended"]), (1, []), (2, ["suspended"])], ids=["Arc", "freed", "gp"]
)
def test_a_task_that_only_a_hart_has_is_found_unless_it_is_freed(way, states, tmp_path):
    system, flags = kernel.design("in hand", way)
    (tmp_path / "data").write_bytes(bytes(16))
    section = [f"--add-section=.percpu={tmp_path}/data", "--set-section-flags=.percpu=alloc,data"]
    run(need("llvm-objcopy"), *section, system.kernel, tmp_path / "kernel")
    with kernel.boot(system, halted=False, flags=flags) as machine:
        machine.wait_for("holding")
        (snapshot,), _ = ask("tree", machine, kernel.System(64, tmp_path / "kernel"))
    assert [node["state"] for node in named(snapshot, "sleeper")] == states


@pytest.mark.parametrize("offset", [0, 4096])
def test_an_asynchronous_call_hangs_under_the_future_that_has_its_result(offset):
    (leaf, _) = named(when_idle(kernel.example()), "Readiness")
    system, flags = kernel.design("asynchronous call", int(leaf["address"], 16) - offset)
    snapshot = when_idle(system, flags=flags)
    (leaf,) = named(snapshot, "Readiness")
    (call,) = named(snapshot, "answer_later")
    assert (call in walk([leaf]), call in snapshot["roots"]) == (offset == 0, offset != 0)


def test_a_wrong_file_is_named_for_what_it_is(tmp_path):
    system, c = kernel.variant("pie intrusive"), kernel.in_c()
    numbers = system.programs[0]
    objcopy = need("llvm-objcopy")
    run(objcopy, "--only-keep-debug", numbers, tmp_path / "debug")
    run(objcopy, "--strip-debug", numbers, tmp_path / "stripped")
    run(kernel.GCC, "-c", kernel.C_SOURCES / "program.c", "-o", tmp_path / "object")
    shutil.copy(kernel.example(32).programs[0], tmp_path / "narrow")
    content = bytearray(numbers.read_bytes())
    text = elf.sections(numbers)[".text"]
    content[text.offset + text.size - 1] ^= 1
    (tmp_path / "edited").write_bytes(content)
    last_byte = 0x40000000 + text.address + text.size - 1

    with kernel.boot(system, halted=False) as machine:
        machine.wait_until_idle()
        for path, status, message in [
            (tmp_path / "debug", 1, "not its debug file"),
            (tmp_path / "object", 1, "is an object file"),
            (tmp_path / "narrow", 1, "is for another machine"),
            (tmp_path / "stripped", 0, "linker script does not discard .debug*"),
            (tmp_path / "edited", 0, f"differs at {last_byte:#x}; is it another build?"),
            (c.programs[0], 0, "was not seen in the target's memory"),
        ]:
            taken, errors = ask("tree", machine, replace(system, programs=(path,)), status=status)
            assert f"{path}" in errors and message in errors
            assert not any(map(readers, taken))

        moved = kernel.System(64, f"{system.kernel},bias=0x100000000")
        _, errors = ask("tree", machine, moved, status=1)
        assert "linked at 0x180000000, but the target's kernel runs at 0x800" in errors


def test_a_program_that_does_not_run_is_not_called_another_build():
    system = kernel.example()
    with kernel.boot(replace(system, programs=system.programs[:1]), halted=False) as machine:
        machine.wait_until_idle()
        _, errors = ask("tree", machine, replace(system, programs=system.programs[1:]))
    assert "is of another program, or of another build" in errors
