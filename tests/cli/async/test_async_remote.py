"""Trees across privilege levels: the example kernel and embassy, under QEMU's GDB stub.

Expected counts are those that the kernel and the user programs keep and print themselves.
"""

import json
import re
import signal
import subprocess
from dataclasses import replace

import pytest

from support import elf, kernel
from support.stubs import CLOSE, STALL, between, packet, serve
from support.tools import SYMTRAIL, TIMEOUT, need, symtrail
from support.tracing import walk

pytestmark = pytest.mark.slow

PROCESS = kernel.KERNEL / "kernel/src/process.rs"
PROGRAMS = kernel.KERNEL / "user/src/bin"
DRIVER = "kernel::process::run_process"
UNTIL_IDLE = ["--at=kernel::report_idle", "--snapshots=1"]


@pytest.fixture(autouse=True)
def _tools():
    for tool in kernel.TOOLS:
        need(tool)


def snapshots(command, address, system, *flags, warnings=False, **options):
    arguments = ["--remote", address, *system.exe_flags, "--format=json", *flags]
    done = symtrail("async", command, *arguments, **options)
    assert warnings or done.stderr == ""
    return [json.loads(line) for line in done.stdout.splitlines()], done.stderr


def tree(command, machine, system, *flags):
    return snapshots(command, machine.address, system, *flags)[0][-1]


def named(nodes, name, live=True):
    """The nodes of this name, at any depth."""
    found = [node for node in walk(nodes) if node["name"] == name]
    return [node for node in found if not live or node["state"] not in ("returned", "dropped")]


def awaits(node):
    """The names from a future down to its leaf."""
    live = [c for c in node["children"] if c["edge"] == "await" and "instances" not in c]
    live = [child for child in live if child["state"] not in ("returned", "dropped")]
    return [node["name"], *(awaits(live[0]) if live else [])]


def driver_of(snapshot, program):
    """The root that has the program's reader under it, and that reader."""
    (driver,) = (r for r in snapshot["roots"] if named([r], f"{program}::reader"))
    (reader,) = named([driver], f"{program}::reader")
    assert driver["name"] == DRIVER
    return driver, reader


def check_hung(snapshot):
    for program, chain, text in [
        ("numbers", [], "pipe.read(&mut number).await"),
        ("words", ["words::skip_word"], "while skip_word(pipe).await"),
    ]:
        driver, reader = driver_of(snapshot, program)
        assert awaits(driver) == [DRIVER, "kernel::process::system_call", "kernel::pipe::PipeEvent"]
        assert driver["line"] == kernel.line_of(PROCESS, "number).await")
        assert awaits(reader) == [reader["name"], *chain, "user::Pipe::read", "user::Readiness"]
        assert reader["line"] == kernel.line_of(PROGRAMS / f"{program}.rs", text)
        assert reader["state"] == driver["state"] == "suspended"
        assert {n["place"] for n in walk([driver]) if "place" in n} == {f"user: {program}"}


@pytest.mark.parametrize(
    ("xlen", "profile", "sv48"),
    [(64, "debug", False), (64, "release", False), (64, "debug", True), (32, "debug", False)],
)
def test_a_hung_system_is_explained_with_no_earlier_setup(xlen, profile, sv48):
    system = kernel.example(xlen, profile, sv48)
    with kernel.boot(system, harts=2, halted=False) as machine:
        machine.wait_until_idle()
        check_hung(tree("tree", machine, system))
        backwards = kernel.System(xlen, system.programs[1], (system.programs[0], system.kernel))
        check_hung(tree("tree", machine, backwards))


@pytest.mark.parametrize(("xlen", "harts"), [(64, 1), (64, 2), (32, 2)])
def test_counts_survive_every_switch(xlen, harts):
    system = kernel.example(xlen)
    with kernel.boot(system, harts) as machine:
        snapshot = tree("trace", machine, system, *UNTIL_IDLE)
        assert machine.wait_until_idle() >= 50
    check_hung(snapshot)
    for task, program in enumerate(["numbers", "words"], 1):
        driver, reader = driver_of(snapshot, program)
        assert driver["polls"] == machine.polls(f"task {task}")
        assert reader["polls"] == machine.polls(f"{program}::reader")
        (writer,) = named([driver], f"{program}::writer", live=False)
        assert writer["polls"] == machine.polls(f"{program}::writer")
        assert driver["cid"] and reader["cid"]
    cids = [node["cid"] for node in walk(snapshot["roots"]) if node["cid"]]
    assert len(cids) == len(set(cids))


def test_a_future_whose_hart_is_in_user_mode_is_running():
    """Its state still shows its last .await."""
    system = kernel.example()
    with kernel.boot(system) as machine:
        flags = ["--at=user::Pipe::write", "--snapshots=3", "--root=run_process", "--crate=words"]
        snapshot = snapshots("trace", machine.address, system, *flags, warnings=True)[0][-1]
    driver, reader = driver_of(snapshot, "numbers")
    assert (driver["state"], driver["line"], awaits(driver)) == ("running", None, [DRIVER])
    assert driver["note"] == "runs user code on hart 0"
    assert (reader["state"], reader["cid"]) == ("suspended", None)  # it is off the whitelist
    assert [node["state"] for node in named([driver], "numbers::writer")] == ["running"]


def test_snapshots_at_any_instruction_keep_cids_and_counts():
    system = kernel.example(64, "release")
    with kernel.boot(system, harts=2) as machine:
        command = [SYMTRAIL, "async", "trace", "--remote", machine.address, *system.exe_flags]
        command += ["--interval=0.02", "--at=report_idle", "--format=json"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as tracer:
            taken = [json.loads(tracer.stdout.readline())]
            while taken[-1]["reason"] != "report_idle":
                taken.append(json.loads(tracer.stdout.readline()))
            tracer.terminate()
            tracer.communicate()
        machine.wait_until_idle()
    assert len(taken) > 2
    for task, program in enumerate(["numbers", "words"], 1):
        name = f"{program}::reader"
        pairs = [driver_of(each, program) for each in taken if named(each["roots"], name)]
        pairs = [pair for pair in pairs if pair[1]["cid"]]  # it gets one at its first poll
        counts = [(driver["polls"], reader["polls"]) for driver, reader in pairs]
        assert len({(driver["cid"], reader["cid"]) for driver, reader in pairs}) == 1
        assert counts == sorted(counts)
        assert counts[-1] == (machine.polls(f"task {task}"), machine.polls(name))


def test_two_processes_of_one_program_stay_apart():
    example = kernel.example()
    system = replace(example, programs=(example.programs[0],) * 2)
    with kernel.boot(system, harts=2) as machine:
        snapshot = tree("trace", machine, system, *UNTIL_IDLE)
        machine.wait_until_idle()
    drivers = sorted(named(snapshot["roots"], DRIVER), key=lambda node: node["cid"])
    readers = [reader for driver in drivers for reader in named([driver], "numbers::reader")]
    assert [d["polls"] for d in drivers] == [machine.polls("task 1"), machine.polls("task 2")]
    assert [r["polls"] for r in readers] == [machine.polls("numbers::reader")] * 2
    assert readers[0]["address"] == readers[1]["address"] and readers[0]["cid"] != readers[1]["cid"]


def test_a_program_that_was_not_named_gets_no_names():
    system = kernel.example()
    with kernel.boot(system) as machine:
        snapshot = tree(
            "trace", machine, replace(system, programs=system.programs[1:]), *UNTIL_IDLE
        )
        machine.wait_until_idle()
    driver, reader = driver_of(snapshot, "words")
    assert (driver["polls"], reader["polls"]) == (
        machine.polls("task 2"),
        machine.polls("words::reader"),
    )
    assert len(named(snapshot["roots"], "user::Pipe::read")) == 1


@pytest.mark.parametrize("profile", ["debug", "release"])
def test_embassy_on_bare_metal(profile):
    system = kernel.embassy(profile)
    source = kernel.EMBASSY / "src/main.rs"
    with kernel.boot(system, halted=False) as machine:
        machine.wait_for("asleep")
        # It prints just before its last .await, so it may not be there yet.
        for _ in range(100):
            roots = tree("tree", machine, system)["roots"]
            if [node["state"] for node in named(roots, "ticks::run")] == ["suspended"]:
                break
    (main,) = (root for root in roots if named([root], "ticks::run"))
    (run,) = main["children"]
    assert "main" in main["name"] and main["line"] == kernel.line_of(source, "run().await")
    assert awaits(run) == ["ticks::run", "embassy_time::timer::Timer"]
    assert run["line"] == kernel.line_of(source, "100_000")
    assert sum("watchdog" in root["name"] for root in roots) == 1


def test_embassy_is_traced_on_rv32():
    system = kernel.embassy()
    with kernel.boot(system) as machine:
        roots = tree("trace", machine, system, "--at=ticks::board::print", "--snapshots=1")["roots"]
        machine.wait_for("asleep")
    (run,) = named(roots, "ticks::run")
    assert (run["polls"], run["state"]) == (11, "running")  # once, and after each of ten timers
    assert [child["name"] for child in run["children"]] == ["ticks::board::print"]


def altered(path, folder):
    """A copy with one bit changed, at the end of its code."""
    text = elf.sections(path)[".text"]
    content = bytearray(path.read_bytes())
    content[text.offset + text.size - 1] ^= 1
    (folder / path.name).write_bytes(content)
    return folder / path.name, text.address + text.size - 1


def test_another_build_is_reported_and_can_be_forced(tmp_path):
    system = kernel.example()
    stale, address = altered(system.kernel, tmp_path)
    words, words_address = altered(system.programs[1], tmp_path)
    with kernel.boot(system, halted=False) as machine:
        machine.wait_until_idle()
        taken, errors = snapshots(
            "tree", machine.address, kernel.System(64, stale), warnings=True, status=1
        )
        assert (
            f"{stale} does not match the target's memory, which differs at {address:#x}" in errors
        )
        assert taken == []

        wrong = replace(system, programs=(system.programs[0], words))
        (snapshot,), errors = snapshots("tree", machine.address, wrong, warnings=True)
        assert (
            f"{words} does not match the target's memory, which differs at {words_address:#x}"
            in errors
        )
        assert driver_of(snapshot, "numbers") and not named(snapshot["roots"], "words::reader")

        check_hung(tree("tree", machine, replace(system, kernel=f"{stale},satp=0")))


def test_settings_place_a_program(tmp_path):
    system = kernel.example()
    numbers, words = system.programs
    stale, _ = altered(words, tmp_path)
    with kernel.boot(system, halted=False) as machine:
        machine.wait_until_idle()
        driver, _ = driver_of(tree("tree", machine, system, "--locals"), "words")
        (process,) = (local["value"] for local in driver["locals"] if local["name"] == "process")
        satp = 8 << 60 | int(re.search(r"root: (\d+)", process)[1]) >> 12
        check_hung(
            tree("tree", machine, replace(system, programs=(numbers, f"{stale},satp={satp:x}")))
        )

        moved = replace(system, programs=(numbers, f"{words},bias=0x100000"))
        _, errors = snapshots("tree", machine.address, moved, warnings=True)
        assert f"{words} was not seen in the target's memory" in errors
        wrong = replace(system, programs=(f"{words},base=1",))
        _, errors = snapshots("tree", machine.address, wrong, warnings=True, status=2)
        assert "only ,bias=HEX and ,satp=HEX" in errors


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (CLOSE, "the stub closed the connection"),
        (STALL, "the stub did not answer 'g' in 3 s"),
        (packet(b"nonsense"), "the stub answered 'g' with 'nonsense'"),
    ],
    ids=["closes", "stalls", "babbles"],
)
def test_what_was_traced_is_written_when_the_stub_fails(reply, message, tmp_path):
    system = kernel.example()
    stops = iter(range(1 << 30))
    with (
        kernel.boot(system) as machine,
        serve(
            between(machine.address, lambda r: reply if r == b"g" and next(stops) > 300 else None)
        ) as address,
    ):
        flags = ["-o", tmp_path / "out", *(["--stub-timeout=3"] if reply is STALL else [])]
        _, errors = snapshots("trace", address, system, *flags, warnings=True, status=1)
    assert f"{address}: {message}" in errors
    driver, reader = driver_of(json.loads((tmp_path / "out").read_text()), "numbers")
    assert driver["polls"] > 5 and reader["polls"] >= 1


def test_a_stub_that_is_not_qemu():
    """It has no physical memory, wants acknowledgements, and must be stepped off breakpoints."""
    system = kernel.example()
    requests = []

    def edit(request):
        requests.append(request)
        return packet(b"") if request.startswith(b"qqemu") else None

    with kernel.boot(system) as machine, serve(between(machine.address, edit)) as address:
        flags = ["--root=run_process", "--crate=numbers", "--crate=words", *UNTIL_IDLE]
        (snapshot,), _ = snapshots("trace", address, system, *flags)
        machine.wait_until_idle()
    for task, program in enumerate(["numbers", "words"], 1):
        driver, reader = driver_of(snapshot, program)
        assert driver["polls"] == machine.polls(f"task {task}")
        assert reader["polls"] == machine.polls(f"{program}::reader")
    assert not any(request.startswith((b"Qqemu", b"G")) for request in requests)


def test_a_program_that_takes_over_an_address_space_gets_its_own_names():
    """The stub gives one satp for both programs, as if each replaced the other at its turn."""
    system = kernel.example(64, "release")

    def edit(request):
        if request == b"p1c2":  # satp, in QEMU's description
            return packet((8 << 60 | 0x81000).to_bytes(8, "little").hex().encode())
        return packet(b"") if request.startswith(b"qqemu") else None

    with kernel.boot(system) as machine, serve(between(machine.address, edit)) as address:
        (snapshot,), _ = snapshots("trace", address, system, *UNTIL_IDLE)
    for program in ["numbers", "words"]:
        readers = named(snapshot["roots"], f"{program}::reader", live=False)
        assert len({reader["cid"] for reader in readers}) > 2
        assert {reader["place"] for reader in readers} == {f"user: {program}"}


def test_no_switch_is_stepped_and_the_target_runs_on_after_an_interrupt():
    system = kernel.example()
    requests = []

    def edit(request):
        requests.append(request)
        if request == b"vCont;c" and requests.count(request) == 200:
            tracer.send_signal(signal.SIGINT)

    with kernel.boot(system, harts=2) as machine, serve(between(machine.address, edit)) as address:
        command = [SYMTRAIL, "async", "trace", "--remote", address, *system.exe_flags]
        tracer = subprocess.Popen([*command, "--format=json"], stdout=subprocess.PIPE)
        snapshot = json.loads(tracer.communicate(timeout=TIMEOUT)[0])
        assert machine.wait_until_idle() >= 50
    assert tracer.returncode == 0 and snapshot["reason"] == "interrupt"
    assert named(snapshot["roots"], DRIVER)[0]["polls"] > 0
    assert machine.polls("numbers::reader") == 11 and "fault" not in machine.console
    assert sum(r.startswith(b"vCont;s") for r in requests) < requests.count(b"vCont;c") / 10
    assert sum(r.startswith(b"Z") for r in requests) == sum(r.startswith(b"z") for r in requests)


def test_a_machine_that_has_not_begun_is_left_at_reset():
    system = kernel.example()
    with kernel.boot(system) as machine:
        _, errors = snapshots(
            "trace", machine.address, system, "--root=absent", warnings=True, status=1
        )
        assert "no program has a function called absent" in errors
        (snapshot,), _ = snapshots("tree", machine.address, system, warnings=True)
        assert [root["place"] for root in snapshot["roots"]] == ["hart 0"]
        driver, _ = driver_of(
            tree("trace", machine, system, "--root=run_process", *UNTIL_IDLE), "words"
        )
        machine.wait_until_idle()
    assert driver["polls"] == machine.polls("task 2")
