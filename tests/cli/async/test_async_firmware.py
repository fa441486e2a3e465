"""embassy on a Cortex-M: under QEMU's stub, behind a debug probe's, and from a core.

`blink` prints a line for each timer that it has awaited, so its count follows from the console.
"""

import json
import re
import struct
import subprocess

import pytest

from support import elf, firmware, stubs
from support.editors import live, named
from support.tools import SYMTRAIL, TIMEOUT, need, run, symtrail
from support.tracing import walk

pytestmark = pytest.mark.slow

LINES = firmware.marked_lines("stuck")
THIRD_BLINK = ["--at=stuck::toggle", "--snapshots=3"]

# A task is polled once to start, and once more for each timer.
POLLS = {"blink": 4, "display": 2, "sensor": 2, "sampler": 1, "logger": 1, "main": 1}


@pytest.fixture
def stuck():
    for tool in firmware.TOOLS:
        need(tool)
    return firmware.program("stuck")


def arguments(command, address, program, *flags):
    return ["async", command, "--remote", address, "--exe", program, "--format=json", *flags]


def last_tree(*words):
    done = symtrail(*arguments(*words))
    assert done.stderr == ""
    return json.loads(done.stdout.splitlines()[-1])


def check_waiting(tree):
    leaves = {"display": "PollFn", "sensor": "PollFn", "sampler": "SendFuture", "logger": "Timer"}
    for task, leaf in (leaves | {"main": "TimeoutFuture"}).items():
        node = live(tree, f"stuck::{task}")
        assert (node["state"], node["line"]) == ("suspended", LINES[task])
        assert [it["name"].split("::")[-1] for it in node["children"]] == [leaf]
    assert live(tree, "stuck::blink")["state"] in ("suspended", "running")


def check_names(tree):
    (deadlock,) = (it for it in tree["findings"] if it.startswith("Deadlock:"))
    assert all(name in deadlock for name in ("SPI", "I2C", "display", "sensor"))
    waits = json.dumps([it.get("waits_for") for it in walk(tree["roots"])])
    assert "SAMPLES" in waits and "BUTTON" in waits


def counts(tree):
    return {task: live(tree, f"stuck::{task}")["polls"] for task in POLLS}


def test_chains_and_counts_under_qemu(stuck):
    with firmware.boot(stuck) as machine:
        tree = last_tree("trace", machine.address, stuck, *THIRD_BLINK)
        machine.wait_for("(blink\n){4}")
    check_waiting(tree)
    assert counts(tree) == POLLS
    assert [it["name"] for it in walk([live(tree, "stuck::blink")])][-1] == "stuck::toggle"


def test_a_snapshot_reads_little_and_leaves_the_board_running(stuck):
    """The firmware has 100 KB of constants, and 38 KB of statics."""
    with firmware.boot(stuck, halted=False) as machine:
        machine.wait_for("blink")
        with firmware.probe(machine) as probe:
            tree = last_tree("tree", probe.address, stuck)
            visit = probe.visit()
    check_waiting(tree)
    check_names(tree)
    assert (visit.state, visit.breakpoints) == ("running", 0)
    assert visit.bytes_read < 16 * 1024


def test_counts_behind_a_probe(stuck):
    """Each interval halts it, perhaps at a breakpoint, which this probe would pass unseen."""
    with firmware.boot(stuck) as machine, firmware.probe(machine, breakpoints=7) as probe:
        words = arguments("trace", probe.address, stuck, "--at=stuck::toggle", "--interval=0.003")
        with subprocess.Popen([SYMTRAIL, *words], stdout=subprocess.PIPE) as tracer:
            blinks = (it for it in map(json.loads, tracer.stdout) if "toggle" in it["reason"])
            tree = [next(blinks) for _ in range(3)][-1]
            tracer.terminate()
            tracer.communicate()
        assert probe.visit()[:2] == ("running", 0)
    assert counts(tree) == POLLS
    assert not [it for it in tree["findings"] if "breakpoints" in it]


def test_what_has_no_breakpoint_is_named_and_not_counted(stuck):
    with firmware.boot(stuck) as machine, firmware.probe(machine, breakpoints=4) as probe:
        tree = last_tree("trace", probe.address, stuck, *THIRD_BLINK)
        assert probe.visit()[:2] == ("running", 0)
    (finding,) = (it for it in tree["findings"] if "run out of hardware breakpoints" in it)
    left_out = re.findall(r"stuck::(\w+)", finding)
    assert len(left_out) == 3
    assert counts(tree) == POLLS | dict.fromkeys(left_out)


@pytest.mark.parametrize(
    ("breakpoints", "message"),
    [(0, "has run out of breakpoints"), (1, "only 1 hardware breakpoints, and --at takes all")],
)
def test_too_few_breakpoints(stuck, breakpoints, message):
    with firmware.boot(stuck) as machine, firmware.probe(machine, breakpoints) as probe:
        done = symtrail(*arguments("trace", probe.address, stuck, *THIRD_BLINK), status=1)
        assert probe.visit()[:2] == ("running", 0)
    assert message in done.stderr


@pytest.mark.parametrize("command", ["tree", "trace"])
def test_another_program_is_refused(stuck, command):
    other = firmware.program("preempted")
    with firmware.boot(stuck, halted=False) as machine, firmware.probe(machine) as probe:
        done = symtrail(*arguments(command, probe.address, other), status=1)
        assert probe.visit()[:2] == ("running", 0)
    assert done.stdout == ""
    assert f"{other} does not match the target's memory" in done.stderr


def edited(program, folder, offset):
    content = bytearray(program.read_bytes())
    content[offset] ^= 1
    (folder / "edited").write_bytes(content)
    return folder / "edited"


def test_a_trace_sees_one_changed_bit(stuck, tmp_path):
    constants = elf.sections(stuck)[".rodata"]
    other = edited(stuck, tmp_path, constants.offset + 5000)
    with firmware.boot(stuck) as machine:
        done = symtrail(*arguments("trace", machine.address, other, *THIRD_BLINK), status=1)
    assert f"differs at {constants.address + 5000:#x}" in done.stderr


def test_a_snapshot_sees_that_lines_have_moved(stuck, tmp_path):
    """That changes only the lines of panics. Each follows the address and length of a path."""
    content, constants, path = (
        stuck.read_bytes(),
        elf.sections(stuck)[".rodata"],
        b"src/bin/stuck.rs",
    )
    shift = constants.address - constants.offset
    head = struct.pack("<II", content.index(path, constants.offset) + shift, len(path))
    lines = [it.end() for it in re.finditer(re.escape(head), content)]
    last = max(lines, key=lambda it: struct.unpack_from("<I", content, it))
    with firmware.boot(stuck) as machine:
        words = arguments("tree", machine.address, edited(stuck, tmp_path, last))
        assert f"differs at {last + shift:#x}" in symtrail(*words, status=1).stderr


@pytest.mark.usefixtures("stuck")
def test_variables_beside_functions_in_ram_are_no_difference():
    """With such a function, as embassy-rp has them, .data becomes a section of code."""
    program = firmware.program("in_ram")
    assert re.search(r"\.data .* WAX", run(need("llvm-readelf"), "-S", program).stdout)
    with firmware.boot(program, halted=False) as machine:
        machine.wait_for("counted")
        assert live(last_tree("tree", machine.address, program), "in_ram::main")


def test_the_board_runs_on_when_we_are_killed(stuck):
    with firmware.boot(stuck) as machine, firmware.probe(machine) as probe:
        words = arguments("trace", probe.address, stuck)
        with subprocess.Popen([SYMTRAIL, *words], stdout=subprocess.PIPE) as tracer:
            machine.wait_for("blink")
            tracer.kill()
            tracer.wait(TIMEOUT)
        assert probe.visit()[:2] == ("running", 0)


def test_a_probe_that_stalls(stuck):
    """One request is lost. What was traced is written, and the stub hears our last words."""
    stops = iter(range(1000))

    def lose(request):
        return b"+" if request == b"g" and next(stops) == 12 else None

    with (
        firmware.boot(stuck) as machine,
        firmware.probe(machine) as probe,
        stubs.serve(stubs.between(probe.address, lose)) as address,
    ):
        done = symtrail(*arguments("trace", address, stuck, "--stub-timeout=3"), status=1)
        assert probe.visit()[:2] == ("running", 0)
    assert "the stub did not answer 'g' in 3 s" in done.stderr
    assert named(json.loads(done.stdout), "stuck::main")[0]["polls"] == 1


def test_a_stub_that_talks_as_openocd_does(stuck):
    """It keeps us waiting with notifications and output. A software breakpoint in flash would be
    accepted, and never hit."""
    asides = stubs.packet(b"oocd_keepalive:00").replace(b"$", b"%") + stubs.packet(b"O")

    def edit(request):
        return stubs.packet(b"OK") if request.startswith(b"Z0") else None

    unsent = bytearray()

    def chatter(data):
        unsent.extend(data)
        whole = re.match(rb"(.*#..)?", bytes(unsent), re.S)[0]
        del unsent[: len(whole)]
        return re.sub(rb"\$[^#]*#..", lambda it: asides + it[0], whole)

    with (
        firmware.boot(stuck) as machine,
        firmware.probe(machine, breakpoints=8) as probe,
        stubs.serve(stubs.between(probe.address, edit, chatter)) as address,
    ):
        assert counts(last_tree("trace", address, stuck, *THIRD_BLINK)) == POLLS


@pytest.mark.usefixtures("stuck")
def test_a_task_that_an_interrupt_has_preempted_is_running():
    """Only its frames tell, and they lie behind the exception's."""
    program, lines = firmware.program("preempted"), firmware.marked_lines("preempted")
    with firmware.boot(program, halted=False) as machine:
        machine.wait_for("alarm")
        tree = last_tree("tree", machine.address, program)
    for task in "siren", "monitor":
        node = live(tree, f"preempted::{task}")
        assert (node["state"], node["line"]) == ("running", lines[task])


def test_log(stuck, tmp_path):
    with firmware.boot(stuck) as machine:
        flags = [*THIRD_BLINK, "--log", tmp_path / "log"]
        last_tree("trace", machine.address, stuck, *flags)
    events = list(map(json.loads, (tmp_path / "log").read_text().splitlines()))
    assert {(it["event"], it["depth"]) for it in events} == {("poll", 0)}
    assert events[0]["name"] == "stuck::main"
    assert [(it["polls"], it["line"]) for it in events if it["name"] == "stuck::blink"] == [
        (number, LINES["blink"] if number > 1 else None) for number in range(1, 5)
    ]
