"""Steps, backtraces and logs in real GDB: over awaits, across privilege levels, and on firmware."""

import json
import re

import pytest

from support import firmware, kernel, rust
from support.editors import TREE, debug_kernel, gdb, live, trees
from support.tools import need, run, symtrail

TURNS = rust.marked_lines("turns")
BACKTRACE = "async backtrace --format json"
NUMBERS = kernel.KERNEL / "user/src/bin/numbers.rs"
LIBRARY = kernel.KERNEL / "user/src/lib.rs"
PROCESS = kernel.KERNEL / "kernel/src/process.rs"


def backtraces(output):
    lines = (line for line in output.splitlines() if line.startswith('{"frames"'))
    return [json.loads(line)["frames"] for line in lines]


def shown_lines(output):
    """The lines of source that GDB has printed at its stops."""
    return [int(it) for it in re.findall(r"^(\d+)\t", output, re.M)]


def futures(frames):
    return [(it["name"], it.get("place")) for it in frames if it["kind"] == "async"]


@pytest.fixture
def turns():
    need("rustc")
    return rust.rustc_program("turns")


def test_next_over_an_await_stays_in_its_task(turns):
    """The second task gets to the next line first."""
    output = gdb(turns, f"tbreak turns.rs:{TURNS['before']}", "run", "next", "n", "print id").stdout
    assert shown_lines(output) == [TURNS["before"], TURNS["awaits"], TURNS["after"]]
    assert "$1 = 1\n" in output


def test_a_breakpoint_ends_the_wait(turns):
    commands = [f"tbreak turns.rs:{TURNS['awaits']}", "run", f"tbreak turns.rs:{TURNS['after']}"]
    output = gdb(turns, *commands, "next", "print id", "continue").stdout
    assert shown_lines(output) == [TURNS["awaits"], TURNS["after"]]
    assert "$1 = 2\n" in output and "exited normally" in output


def test_the_awaits_own_breakpoint_does_not_end_the_step(turns):
    commands = [f"break turns.rs:{TURNS['awaits']} if id == 1", "run", "next", "print id"]
    output = gdb(turns, *commands).stdout
    assert shown_lines(output)[-1] == TURNS["after"] and "$1 = 1\n" in output


def test_a_future_that_is_dropped_ends_the_step(turns):
    output = gdb(turns, f"tbreak turns.rs:{TURNS['awaits']} if id == 3", "run", "next").stdout
    assert re.search(r"^The future was dropped at its .await, .*drop_in_place", output, re.M)


def test_the_users_hooks_still_run(turns, tmp_path):
    (tmp_path / "init").write_text("define hookpost-next\necho stepped\\n\nend\n")
    commands = [f"tbreak turns.rs:{TURNS['awaits']}", "run", "next"]
    output = gdb(turns, *commands, before=[f"source {tmp_path}/init"]).stdout
    assert "stepped\n" in output and shown_lines(output)[-1] == TURNS["after"]


def test_backtrace_and_log(turns):
    commands = ["async trace --helpers turns", f"break turns.rs:{TURNS['after']}", "run"]
    commands += [BACKTRACE, "backtrace", TREE, "async log", "async backtrace"]
    output = gdb(turns, *commands).stdout
    (frames,) = backtraces(output)
    (second,) = (it for it in trees(output)[0]["roots"] if it["state"] == "running")
    assert futures(frames) == [("turns::work", None)] and frames[0]["cid"] == second["cid"]
    assert f"#0  [async CID:{second['cid']}] turns::work  at " in output
    known = [int(it) for it in re.findall(r"^#\d+ .*\) at \S+:(\d+)$", output, re.M)]
    assert [it["line"] for it in frames if it["line"]][: len(known)] == known

    start = ["poll turns::work", "  call turns::note", "  await turns::pause"]
    logged = re.findall(r"^ +\d+  ( *\w+ turns::(?:work|note|pause))(?: |$)", output, re.M)
    assert logged == start * 3 + ["poll turns::work", "  await turns::pause"] * 2


def test_a_line_names_the_root(turns):
    source = turns.parent / "src/bin/turns.rs"
    commands = [f"async root {source}:{TURNS['awaits']}", "async root turns.rs:15"]
    done = gdb(turns, *commands, "async root turns.rs:10", errors=True)
    assert re.findall(r"Root: (.*)", done.stdout) == ["turns::work", "turns::pause"]
    assert "turns.rs:10 is in no async function" in done.stderr


@pytest.fixture
def system():
    for tool in kernel.TOOLS:
        need(tool)
    return kernel.example()


@pytest.mark.slow
def test_next_passes_an_ecall(system):
    call = kernel.line_of(LIBRARY, '"ecall"')
    commands = [f"tbreak numbers.rs:{kernel.line_of(NUMBERS, 'sum += ')}", "continue"]
    commands += ["tbreak user::system_call", "continue", "next", "next", "backtrace 1"]
    with kernel.boot(system) as machine:
        output = debug_kernel(system, machine.address, *commands)
    assert shown_lines(output)[-2:] == [call, call + 1]
    assert re.search(r"^#0 .*user::system_call", output, re.M)


@pytest.mark.slow
def test_next_over_a_users_await(system):
    """The pipe is empty, so the program sleeps in the kernel. The other has the same addresses."""
    line = kernel.line_of(NUMBERS, "pipe.read")
    commands = [f"tbreak numbers.rs:{line}", "continue", "next", "print number"]
    with kernel.boot(system) as machine:
        output = debug_kernel(system, machine.address, *commands)
    assert shown_lines(output)[-1] == line + 1 and "$1 = [1]" in output


@pytest.mark.slow
def test_logpoints_and_counts_before_the_program_is_loaded(system):
    line = kernel.line_of(NUMBERS, "sum += ")
    commands = [f'dprintf numbers.rs:{line},"sum is %d\\n", sum', f"break numbers.rs:{line}"]
    with kernel.boot(system) as machine:
        output = debug_kernel(system, machine.address, *commands, "ignore 2 5", "continue")
    assert re.findall(r"sum is (\d+)", output) == [str(sum(range(n))) for n in range(1, 7)]


@pytest.mark.slow
def test_backtraces_cross_privilege_levels(system):
    reads = kernel.line_of(NUMBERS, "pipe.read")
    commands = [f"tbreak numbers.rs:{reads}", "continue", BACKTRACE]
    commands += [f"tbreak process.rs:{kernel.line_of(PROCESS, 'abi::READ =>')}", "continue"]
    with kernel.boot(system) as machine:
        output = debug_kernel(system, machine.address, *commands, BACKTRACE)
    in_user, in_kernel = backtraces(output)
    driver = "kernel::process::run_process"
    assert futures(in_user) == [("numbers::reader", None), (driver, "kernel")]
    assert futures(in_kernel) == [
        ("kernel::process::system_call", None),
        (driver, None),
        ("user::Pipe::read", "user: numbers"),
        ("numbers::reader", "user: numbers"),
    ]
    users = [it for it in in_kernel if "place" in it]
    assert users[0]["line"] == kernel.line_of(LIBRARY, '"ecall"')
    assert users[-1]["name"].endswith("_start")


@pytest.mark.slow
@pytest.mark.usefixtures("system")
@pytest.mark.parametrize("kind", ["pie intrusive", "in C"])
def test_breakpoints_in_programs_of_other_kinds(kind):
    if kind == "in C":
        system, place, name = kernel.in_c(), "twice", "twice"
    else:
        system, name = kernel.variant(kind), "numbers::reader"
        place = f"numbers.rs:{kernel.line_of(NUMBERS, 'sum += ')}"
    with kernel.boot(system) as machine:
        output = debug_kernel(system, machine.address, f"break {place}", "continue", "backtrace 1")
    assert re.search(rf"^#0 +{name}\b", output, re.M)


@pytest.mark.slow
def test_discarded_code_of_a_kernel_with_data_at_zero_names_nothing(system, tmp_path):
    (tmp_path / "data").write_bytes(bytes(16))
    flags = [f"--add-section=.percpu={tmp_path}/data", "--set-section-flags=.percpu=alloc,data"]
    run(need("riscv64-unknown-elf-objcopy"), *flags, system.kernel, tmp_path / "kernel")
    commands = ["info line *0x20", f"async exe {system.programs[0]}", "echo now\\n"]
    commands += ["info line *0x20", "info line kernel::report_idle", "async root"]
    before, after = gdb(tmp_path / "kernel", *commands, name="gdb-multiarch").stdout.split("now\n")
    assert "0x20 <" in before and re.match(r"No line number information .* 0x20\nLine ", after)


@pytest.mark.slow
@pytest.mark.usefixtures("system")
@pytest.mark.parametrize("pointer", ["-fomit-frame-pointer", "-fno-omit-frame-pointer"])
def test_callers_are_right_in_an_epilogue_that_has_no_rules(pointer, tmp_path):
    """Clang writes none for RISC-V before version 20, and neither did the rustc of that time."""
    program, script = tmp_path / "program", tmp_path / "link.ld"
    script.write_text("SECTIONS { . = 0x80000000; .text : { *(.text.start) *(.text*) } }")
    flags = ["--target=riscv64", "-march=rv64imac", "-mcmodel=medany", "-mno-relax", "-nostdlib"]
    flags += ["-fuse-ld=lld", f"-T{script}", "-g", "-O1", pointer]
    run(need("clang"), *flags, kernel.ROOT / "tests/programs/epilogues.c", "-o", program)
    with kernel.boot(kernel.System(64, program)) as machine:
        commands = ["tbreak *inner", "continue", *[BACKTRACE, "stepi"] * 50]
        output = debug_firmware(program, machine.address, *commands)

    chain = ["leaf", "inner", "middle", "outer"]
    stacks = [[it["name"] for it in frames if it["name"] in chain] for frames in backtraces(output)]
    assert {it[0] for it in stacks} >= set(chain[:3])
    assert stacks == [chain[chain.index(it[0]) :] for it in stacks]


@pytest.fixture
def stuck():
    for tool in firmware.TOOLS:
        need(tool)
    return firmware.program("stuck")


def own_lines(frames):
    return [it["line"] for it in frames if (it["file"] or "").endswith("preempted.rs")]


def debug_firmware(program, address, *commands):
    return gdb(program, f"target remote {address}", *commands, name="gdb-multiarch").stdout


@pytest.mark.slow
def test_tracing_and_steps_on_a_cortex_m(stuck):
    lines = firmware.marked_lines("stuck")
    commands = ["async trace", f"break stuck.rs:{lines['toggle']}", "continue", "continue"]
    commands += [TREE, "delete", f"tbreak stuck.rs:{lines['blink']}", "continue", "next", TREE]
    with firmware.boot(stuck) as machine:
        output = debug_firmware(stuck, machine.address, *commands)
    assert [live(it, "stuck::blink")["polls"] for it in trees(output)] == [3, 4]
    assert shown_lines(output)[-1] == lines["toggle"]


@pytest.mark.slow
def test_tracing_leaves_a_probes_last_breakpoints_to_the_user(stuck):
    commands = ["async trace", "break stuck::toggle", "continue", "next", TREE]
    with firmware.boot(stuck) as machine, firmware.probe(machine) as probe:
        (tree,) = trees(debug_firmware(stuck, probe.address, *commands))
    assert len({it["name"] for it in tree["roots"] if it["polls"]}) == 3
    assert any("with 3 for tracing" in it for it in tree["findings"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "state"), [("detach", "running"), ("quit", "running"), ("disconnect", "halted")]
)
def test_a_board_runs_on_when_gdb_leaves(stuck, command, state):
    with firmware.boot(stuck) as machine, firmware.probe(machine) as probe:
        commands = ["set breakpoint always-inserted on"] if command == "detach" else []
        commands += ["async trace", "break stuck::toggle", "continue", command]
        debug_firmware(stuck, probe.address, *commands)
        assert probe.visit()[:2] == (state, 0)


@pytest.mark.slow
@pytest.mark.usefixtures("stuck")
def test_exception_frames_are_those_of_gdb_also_in_a_core(tmp_path):
    program, core = firmware.program("preempted"), tmp_path / "core"
    commands = ["set backtrace past-main", "backtrace", BACKTRACE, TREE, f"gcore {core}"]
    with firmware.boot(program, halted=False) as machine:
        machine.wait_for("alarm")
        output = debug_firmware(program, machine.address, *commands)
    (frames,) = backtraces(output)
    known = [int(it) for it in re.findall(r"^#\d+ .*\) at \S+preempted.rs:(\d+)$", output, re.M)]
    assert "<signal handler called>" in output
    assert own_lines(frames) == known
    assert futures(frames) == [("preempted::siren", None), ("preempted::monitor", None)]

    flags = ["--exe", program, "--format=json"]
    from_core = json.loads(symtrail("async", "tree", "--core", core, *flags).stdout)
    (in_gdb,) = trees(gdb(program, f"core-file {core}", TREE, name="gdb-multiarch").stdout)
    assert from_core["roots"] == in_gdb["roots"] == trees(output)[0]["roots"]

    (stack,) = json.loads(symtrail("crash", core, *flags).stdout)["threads"]
    assert own_lines(call for it in stack["stack"] for call in it["frames"]) == known

    other = ["--exe", firmware.program("stuck")]
    assert "does not match" in symtrail("async", "tree", "--core", core, *other, status=1).stderr
