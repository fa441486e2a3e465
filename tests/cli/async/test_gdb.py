"""The GDB script in real GDB. Poll counts are compared with those that the programs keep."""

import functools
import itertools
import json
import os
import re
import shutil
import signal
import subprocess

import pytest

from support import kernel, rust, stubs
from support.editors import ROOTS_AND_READERS, SCRIPT, TREE, debug_kernel, gdb, live, named, trees
from support.tools import BUILD, need, run, symtrail
from support.tracing import own_counts, walk

LINES = rust.marked_lines("rounds")
AT_REPORT = "break rounds::report"
ALL_POLLS = 11  # two for each of five rounds, and the last


@pytest.fixture
def rounds():
    need("rustc")
    return rust.rustc_program("rounds")


def polls_at_stops(output):
    return [int(it) for it in re.findall(r"rounds::report \(round=\d+, polls=(\d+)\)", output)]


def chain(node):
    return [
        (it["name"], it["edge"], it["line"]) for it in walk([node]) if it["state"] != "returned"
    ]


REPORTING = [
    ("rounds::step", "await", LINES["step_reports"]),
    ("rounds::report", "call", LINES["report"]),
]


def test_tracing_lasts_across_stops_and_runs(rounds):
    commands = ["async trace", AT_REPORT, "run", TREE, "continue", TREE, "run", TREE]
    output = gdb(rounds, *commands, "info breakpoints", "delete", "continue", TREE).stdout
    *stops, last = trees(output)

    assert [live(it, "rounds::run")["polls"] for it in stops] == polls_at_stops(output) == [3, 5, 3]
    assert all(chain(live(it, "rounds::step")) == REPORTING for it in stops)
    first, second = (
        {n: live(it, f"rounds::{n}")["cid"] for n in ("run", "step")} for it in stops[:2]
    )
    assert first["run"] == second["run"] and first["step"] != second["step"]
    assert re.findall(r"^(-?\d+) +breakpoint", output, re.M) == ["1"]
    assert (last["reason"], named(last, "rounds::run")[0]["polls"]) == ("exit", ALL_POLLS)


def test_stepping_is_unchanged(rounds):
    steps = [f"tbreak rounds.rs:{LINES['poll']}", "run", *["next"] * 12, *["step"] * 25]
    steps += ["tbreak rounds::report", "continue", "finish", "finish", "up", "next"]
    end = ["tbreak rounds::report", "continue", "up 2"]

    def places(output):
        return re.findall(r"^\d+\t.*|^#\d.*", output, re.M)

    plain = gdb(rounds, *steps, *end, "frame").stdout
    traced = gdb(rounds, "async trace", *steps, *end, TREE, "frame").stdout
    assert places(traced) == places(plain)
    assert live(trees(traced)[0], "rounds::run")["polls"] == polls_at_stops(traced)[-1]


@pytest.mark.parametrize("name", ["SIGALRM", "SIGINT"])
def test_a_signal_at_a_traced_poll_changes_no_count(name):
    """GDB passes the first on to its handler, and stops for the second."""
    need("rustc")
    entry = "int(gdb.newest_frame().function().value().address)"
    commands = ["async trace", f"tbreak spins.rs:{rust.marked_lines('spins')['run']}", "run"]
    commands += [f"python gdb.execute(f'tbreak *{{{entry}}}')", "continue"]
    commands += [f"python import os; os.kill(gdb.selected_inferior().pid, {signal.Signals[name]})"]
    commands += ["break spins::report", "continue", "continue", TREE]
    output = gdb(rust.rustc_program("spins"), *commands).stdout
    own = int(re.findall(r"spins::report \(polls=(\d+)\)", output)[-1])
    assert live(trees(output)[0], "spins::run")["polls"] == own == (3 if name == "SIGALRM" else 2)


def test_ctrl_c_during_a_traced_poll_stops_there_and_changes_no_count(rounds):
    press = (
        "python import os, signal, sys; engine = sys.modules['symtrail_gdb.engine'].Engine; "
        "drain = engine.drain; engine.drain = staticmethod(lambda file: ("
        "setattr(engine, 'drain', staticmethod(drain)), os.kill(os.getpid(), signal.SIGINT), "
        "drain(file))[2])"
    )
    commands = ["async trace", AT_REPORT, "run", press, "continue", "continue", TREE]
    output = gdb(rounds, *commands).stdout
    assert re.search(r"^Interrupted, .*rounds::", output, re.M)
    assert live(trees(output)[0], "rounds::run")["polls"] == polls_at_stops(output)[-1] == 5


def test_a_root_leaves_out_what_runs_elsewhere():
    """One more `leaf` runs under another task, and deeper in the stack than the root."""
    need("rustc")
    done = gdb(rust.rustc_program("traced"), "async trace --root job", "run jobs", TREE)
    (tree,) = trees(done.stdout)
    assert [root["name"] for root in tree["roots"]] == ["traced::job"] * 2
    for name, count in (("leaf", 6), ("boxed", 2)):
        polls = [it["polls"] for it in walk(tree["roots"]) if it["name"] == f"traced::{name}"]
        assert sorted(polls) == own_counts(done.stdout + done.stderr)[name][:count]


def test_whitelist_and_root(rounds, tmp_path):
    saved = tmp_path / "a whitelist"
    output = gdb(rounds, f"async whitelist -o '{saved}'", "async root", "async list").stdout
    assert "Root: inferred as rounds::run\n" in output
    assert saved.read_text() == symtrail("async", "list", rounds, "--format=whitelist").stdout

    saved.write_text(saved.read_text().replace("async rounds::step", "#"))
    commands = [f"cd {tmp_path}", "async whitelist --whitelist 'a whitelist'", "async trace"]
    commands += [AT_REPORT, "run", TREE, "async whitelist --generate", "continue", TREE]
    commands += ["async root step", "async status --format json", "run", TREE]
    output = gdb(rounds, *commands, "async untrace", "run", TREE).stdout
    counts = [[live(it, f"rounds::{n}")["polls"] for n in ("run", "step")] for it in trees(output)]
    assert counts == [[3, None], [5, 3], [None, 3], [None, None]]

    status = json.loads(re.search(r'^{"tracing".*', output, re.M)[0])
    assert (status["tracing"], status["root"]) == (True, "step")
    assert [it["name"] for it in status["crates"] if it["listed"]] == ["rounds"]


def test_core_gives_the_live_tree_in_each_format(rounds, tmp_path):
    core, page = tmp_path / "core", tmp_path / "tree.html"
    (before,) = trees(gdb(rounds, AT_REPORT, "run", TREE, f"gcore {core}").stdout)
    commands = [f"core-file {core}", TREE, "async tree", f"async tree --format html -o {page}"]
    output = gdb(rounds, *commands).stdout
    assert chain(live(trees(output)[0], "rounds::run")) == chain(live(before, "rounds::run"))
    for style, text in ("text", output), ("html", page.read_text()):
        flags = ["--core", core, "--exe", rounds, "--format", style]
        assert symtrail("async", "tree", *flags).stdout in text


@pytest.mark.parametrize("profile", rust.PROFILES)
@pytest.mark.parametrize("way", ["attach", "gdbserver"])
def test_deadlock_of_tokio_tasks(way, profile):
    need("cargo")
    program = rust.cargo_program("deadlock", profile)
    with subprocess.Popen([program], stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            flags = ["--pid", process.pid, "--format", "json"]
            expected = json.loads(symtrail("async", "tree", *flags).stdout)
            connect = f"attach {process.pid}"
            if way == "gdbserver":
                connect = f"target remote | {need('gdbserver')} --attach - {process.pid}"
            output = gdb(program, "set sysroot /", connect, "thread 2", TREE, "thread").stdout
        finally:
            process.kill()

    (tree,) = trees(output)
    for name in "deadlock::transfer", "deadlock::audit":
        assert chain(live(tree, name)) == chain(live(expected, name))
    assert tree["findings"] == expected["findings"] != []
    assert "Current thread is 2 " in output


def test_tracing_through_gdbserver(rounds):
    connect = f"target remote | {need('gdbserver')} - {rounds}"
    commands = ["set sysroot /", connect, "async trace", AT_REPORT, "continue", "continue", TREE]
    output = gdb(rounds, *commands).stdout
    assert live(trees(output)[0], "rounds::run")["polls"] == polls_at_stops(output)[-1]


def test_another_program_gets_none_of_our_breakpoints(rounds, tmp_path):
    assert "replaced\n" in gdb(rounds, "async trace", "run exec").stdout

    program = shutil.copy(rounds, tmp_path)
    other = rust.rustc_program("rounds", "debug", "-Copt-level=1", "-Cinline-threshold=0")
    rebuild = f"shell rm {program} && cp {other} {program} && touch -d '1 hour' {program}"
    done = gdb(program, "async trace", AT_REPORT, "run", "delete", rebuild, "run")
    assert f"round 5 after {ALL_POLLS} polls" in done.stdout


@pytest.mark.parametrize(
    ("commands", "message"),
    [
        (["async tree"], "the program is not running"),
        (["async tree --format xml"], "not 'xml'; see 'async tree --help'"),
        (["async tree now"], "unexpected argument 'now'"),
        (["async fly"], "unknown command 'fly'"),
        (["async root nothing"], "no async function is called nothing"),
        (["async trace --crate nothing"], "no future is in a crate named 'nothing'"),
        (["async whitelist --whitelist /missing"], "/missing: No such file"),
        (["async exe /missing"], "/missing: No such file"),
        (["file", "async list"], "GDB has no program"),
        (["file /bin/true", "async trace"], "debug = true"),
    ],
)
def test_mistakes_are_explained(rounds, commands, message):
    done = gdb(rounds, *commands, f"file {rounds}", "async status", errors=True)
    assert message in done.stderr
    assert "Tracing: off" in done.stdout


def test_gdb_outlives_the_engine(rounds):
    """The engine is the only child of GDB that is not the program."""
    kill = (
        "python import os; me = os.getpid(); [os.kill(int(it), 9) for it in "
        "open(f'/proc/{me}/task/{me}/children').read().split() "
        "if int(it) != gdb.selected_inferior().pid]"
    )
    commands = ["async trace", AT_REPORT, "run", kill, "continue", "continue", TREE]
    done = gdb(rounds, *commands, errors=True)
    assert "the engine has died" in done.stderr
    assert chain(live(trees(done.stdout)[0], "rounds::step")) == REPORTING


@pytest.mark.unsanitized
def test_installed_script_finds_the_program(rounds, tmp_path):
    run("cmake", "--install", BUILD, "--prefix", tmp_path)
    script = tmp_path / "share/symtrail" / SCRIPT.name
    env = {name: value for name, value in os.environ.items() if name != "SYMTRAIL"}
    flags = ["-nx", "-batch", "-x", script, "-x", script, "-ex", "async root"]
    assert "rounds::run" in run(need("gdb"), *flags, rounds, env=env).stdout


@pytest.fixture
def tools_for_kernel():
    for tool in kernel.TOOLS:
        need(tool)


def check_counts(tree, machine):
    for task, program in enumerate(["numbers", "words"], 1):
        reader = f"{program}::reader"
        (root,) = (it for it in tree["roots"] if named({"roots": [it]}, reader))
        assert root["name"] == "kernel::process::run_process"
        assert root["polls"] == machine.polls(f"task {task}")
        assert live(tree, reader)["polls"] == machine.polls(reader)


def trace_until_idle(system, address, folder, resume="continue"):
    (folder / "whitelist").write_text(ROOTS_AND_READERS)
    commands = [f"async trace --whitelist {folder}/whitelist", "break kernel::report_idle"]
    (tree,) = trees(debug_kernel(system, address, *commands, resume, TREE, "detach"))
    return tree


@pytest.mark.slow
@pytest.mark.usefixtures("tools_for_kernel")
@pytest.mark.parametrize(("xlen", "harts"), [(64, 2), (32, 1)])
def test_one_tree_across_privilege_levels(xlen, harts, tmp_path):
    system = kernel.example(xlen)
    with kernel.boot(system, harts) as machine:
        tree = trace_until_idle(system, machine.address, tmp_path)
        assert machine.wait_until_idle() >= 50
    check_counts(tree, machine)


@pytest.mark.slow
@pytest.mark.usefixtures("tools_for_kernel")
def test_interrupts_on_a_machine_change_no_count(tmp_path):
    """What QEMU does at times: it reports an interrupt for a hit, or stops before a step."""
    steps, stops = itertools.count(1), itertools.count(1)

    def skip_steps(request):
        if (step := re.fullmatch(rb"vCont;s:([\w.]+)", request)) and (
            number := next(steps)
        ) % 9 < 2:
            return b"+" + stubs.packet(b"T0%dthread:%s;" % (2 if number % 9 else 5, step[1]))

    def interrupt(stop):
        return stubs.packet(b"T02" + stop[1]) if next(stops) % 11 == 0 else stop[0]

    resume = (
        "python while 'report_idle' not in str(gdb.newest_frame().name()): "
        "gdb.execute('thread 1'); gdb.execute('continue')"
    )
    system = kernel.example()
    with kernel.boot(system, harts=2) as machine:
        stop = re.compile(rb"\$T05([^#]*)#..")
        talk = stubs.between(machine.address, skip_steps, functools.partial(stop.sub, interrupt))
        with stubs.serve(talk) as address:
            tree = trace_until_idle(system, address, tmp_path, resume)
        machine.wait_until_idle()
    check_counts(tree, machine)


@pytest.mark.slow
@pytest.mark.usefixtures("tools_for_kernel")
def test_what_was_traced_is_shown_when_the_stub_closes_during_a_hit():
    reads = itertools.count()

    def close(request):
        return stubs.CLOSE if request == b"p1c2" and next(reads) > 20 else None  # QEMU's satp

    system = kernel.example()
    with kernel.boot(system) as machine, stubs.serve(stubs.between(machine.address, close)) as stub:
        output = debug_kernel(system, stub, "async trace", "continue", TREE, errors=True)
    assert live(trees(output)[0], "kernel::init")["polls"] > 0


@pytest.mark.slow
@pytest.mark.usefixtures("tools_for_kernel")
@pytest.mark.parametrize("harts", [1, 2])
def test_own_breakpoints_follow_the_address_space(harts):
    """Both programs are linked at one address, and take turns in an order that may vary."""
    system = kernel.example()
    line = kernel.line_of(kernel.KERNEL / "user/src/bin/numbers.rs", "sum += ")
    commands = ["tbreak words::_start", f"break numbers.rs:{line} -force-condition if sum > 650"]
    commands += ["break kernel::report_idle", *["continue", "backtrace 1", "info locals"] * 5]
    with kernel.boot(system, harts) as machine:
        output = debug_kernel(system, machine.address, *commands)

    stops = re.findall(r"[Bb]reakpoint [\d.]+, (\w+::\w+)", output)
    assert sorted(stops) == ["kernel::report_idle", *["numbers::reader"] * 3, "words::_start"]
    assert re.findall(r"^#0 +(\w+::\w+)", output, re.M) == stops
    assert re.findall(r"^sum = (\d+)", output, re.M) == [str(sum(range(n))) for n in (37, 38, 39)]


@pytest.mark.slow
@pytest.mark.usefixtures("tools_for_kernel")
@pytest.mark.parametrize("harts", [1, 2])
def test_next_passes_a_system_call(harts):
    """The task goes through the queue, where another hart would take it over. Meanwhile the other
    program passes a breakpoint, for whose condition GDB needs other symbols."""
    system = kernel.example()
    line = kernel.line_of(kernel.KERNEL / "user/src/bin/words.rs", "Pipe::open")
    commands = ["tbreak words::_start", "continue"]
    if harts == 2:  # the other hart waits during the step, and must hold no lock meanwhile
        unlocked = kernel.line_of(kernel.KERNEL / "kernel/src/executor.rs", "pop_front")
        other_hart = 'eval "thread %d", 3 - $_thread'
        commands += [other_hart, f"tbreak executor.rs:{unlocked}"]
        commands += ["with scheduler-locking on -- continue", other_hart]
    passed = kernel.line_of(kernel.KERNEL / "user/src/bin/numbers.rs", "pipe.read")
    commands += [f"break numbers.rs:{passed} if false", "next", "backtrace 1"]
    with kernel.boot(system, harts) as machine:
        output = debug_kernel(system, machine.address, *commands)
    assert re.search(rf"#0 +words::_start .*:{line + 1}$", output, re.M)
