"""Kernels of other designs than the example's, and stops between the privilege levels."""

import re
import signal
import subprocess

import pytest

from support import kernel
from support.editors import gdb, trees
from support.stubs import between, packet, serve
from support.tools import SYMTRAIL, TIMEOUT, need, run, symtrail
from support.tracing import named

pytestmark = pytest.mark.slow

UNTIL_IDLE = ["--at=kernel::report_idle", "--snapshots=1"]


@pytest.fixture(autouse=True)
def _tools():
    for tool in kernel.TOOLS:
        need(tool)


def ask(command, machine, system, *flags):
    arguments = ["--remote", machine.address, *system.exe_flags, "--format=json", *flags]
    return trees(symtrail("async", command, *arguments).stdout)


def when_idle(design, *trace_flags):
    """It is traced from reset if there are flags for that."""
    system, flags = kernel.design(design)
    with kernel.boot(system, halted=bool(trace_flags), flags=flags) as machine:
        if trace_flags:
            return ask("trace", machine, system, *trace_flags, *UNTIL_IDLE)[0]
        machine.wait_until_idle()
        return ask("tree", machine, system)[0]


def above_readers(snapshot):
    """The last part of the name of each root that has, or is, a reader."""
    roots = [root for root in snapshot["roots"] if named({"roots": [root]}, "reader")]
    return [root["name"].rpartition("::")[2] for root in roots]


@pytest.mark.parametrize(
    ("design", "driver"),
    [("shared", "drive"), ("exclusive", "drive_exclusively"), ("task", "drive_indirectly")],
)
def test_a_parent_that_knows_the_process_is_not_its_driver(design, driver):
    snapshot = when_idle(design)
    assert named(snapshot, "watch")
    assert (above_readers(snapshot), snapshot["findings"]) == ([driver], [])


def test_where_memory_cannot_tell_the_driver_only_tracing_does(tmp_path):
    (tmp_path / "list").write_text("async kernel::process::designs::watch\nasync numbers::reader\n")
    for flags in [[], ["--whitelist", tmp_path / "list"]]:
        snapshot = when_idle("indirect", *flags)
        assert above_readers(snapshot) == ["reader"]
        assert "nothing tells which one drives it" in snapshot["findings"][0]

    with open(tmp_path / "list", "a") as rules:
        rules.write("async kernel::process::designs::drive_indirectly\n")
    snapshot = when_idle("indirect", "--whitelist", tmp_path / "list")
    assert (above_readers(snapshot), snapshot["findings"]) == (["drive_indirectly"], [])


@pytest.mark.parametrize("design", ["killed", "zombie", "killed unseen"])
def test_the_futures_of_an_ended_process_have_ended(design):
    snapshot = when_idle(design, "--crate=numbers")
    for name in ["reader", "writer"]:
        (node,) = named(snapshot, name)
        assert node["state"] == "dropped" and "its end was not seen" in node["note"]
        assert node["cid"] and node["polls"] >= 1
    assert above_readers(snapshot) == ["reader"]


def test_a_process_that_no_future_leads_to_lives_on():
    snapshot = when_idle("unseen", "--crate=numbers,kernel")
    assert [node["state"] for node in named(snapshot, "reader")] == ["suspended"]
    assert above_readers(snapshot) == ["reader"]


def test_a_process_in_the_tables_of_an_ended_one_has_its_own_futures():
    snapshot = when_idle("restarted", "--crate=numbers")
    assert sorted(node["state"] for node in named(snapshot, "reader")) == ["dropped", "suspended"]


def test_each_thread_hangs_under_its_own_driver():
    snapshot = when_idle("threads")
    assert above_readers(snapshot) == ["drive", "drive"]
    assert len({node["address"] for node in named(snapshot, "reader")}) == 2


def test_each_of_several_functions_gives_its_snapshots():
    system = kernel.example()
    flags = ["--crate=numbers", "--at=kernel::loader::load", "--at=report_idle", "--snapshots=3"]
    with kernel.boot(system) as machine:
        reasons = [each["reason"] for each in ask("trace", machine, system, *flags)]
    assert reasons == ["kernel::loader::load", "kernel::loader::load", "report_idle"]


@pytest.mark.parametrize("xlen", [64, 32])
def test_every_instruction_of_a_traps_entry_and_exit_shows_the_process(xlen):
    """The tree at the system call is the one to expect, until the kernel's frames are back."""
    system = kernel.example(xlen)
    symbols = run(need("llvm-nm"), system.kernel).stdout
    entry, leave = (
        re.search(rf"^(\w+) . {name}$", symbols, re.M)[1]
        for name in ["trap_from_user", "switch_to_user"]
    )
    steps = ["async tree --format json", "stepi"]
    commands = [f"async exe {system.programs[0]}", "tbreak numbers.rs:20", "continue"]
    commands += [f"tbreak *0x{entry}", "continue", *steps * 50]
    commands += [f"tbreak *0x{leave}", "continue", *steps * 52]
    with kernel.boot(system) as machine:
        connect = f"target remote {machine.address}"
        output = gdb(system.kernel, connect, *commands, name="gdb-multiarch").stdout
    taken = trees(output)
    assert len(taken) == 102
    for index, snapshot in enumerate(taken):
        (driver,) = named(snapshot, "run_process")
        states = [
            [node["state"] for node in named(snapshot, name)] for name in ["reader", "writer"]
        ]
        assert (driver["state"], states) == ("running", [["running"], ["unresumed"]]), index
        assert above_readers(snapshot) == ["run_process"] and snapshot["findings"] == []


@pytest.mark.parametrize("ending", [signal.SIGHUP, signal.SIGQUIT, signal.SIGKILL])
def test_the_machine_runs_on_however_the_tracer_ends(ending, tmp_path):
    system = kernel.example()
    requests = []

    def edit(request):
        requests.append(request)
        if request == b"g" and requests.count(request) == 40:
            tracer.send_signal(ending)

    with kernel.boot(system) as machine, serve(between(machine.address, edit)) as address:
        flags = ["--remote", address, *system.exe_flags, "-o", tmp_path / "out.json"]
        tracer = subprocess.Popen([SYMTRAIL, "async", "trace", *flags])
        status = tracer.wait(TIMEOUT)
        machine.wait_until_idle()
    if ending != signal.SIGKILL:
        (snapshot,) = trees((tmp_path / "out.json").read_text())
        assert (status, snapshot["reason"]) == (0, "interrupt")


def test_a_stub_that_does_not_resume_on_a_detach_is_left_running():
    """A board's debug probe is like that."""
    system = kernel.example()

    def edit(request):
        if request.startswith(b"D"):
            return packet(b"OK")
        return packet(b"") if request.startswith(b"qqemu") else None

    with kernel.boot(system) as machine, serve(between(machine.address, edit)) as address:
        flags = ["--crate=numbers", "--at=kernel::loader::load", "--snapshots=1"]
        symtrail("async", "trace", "--remote", address, *system.exe_flags, *flags)
        machine.wait_until_idle()
