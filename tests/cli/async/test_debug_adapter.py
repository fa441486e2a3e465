"""The extension's debug adapter, by messages of the Debug Adapter Protocol."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support import editors, firmware, kernel, rust
from support.editors import live, named
from support.tools import SYMTRAIL, need

LINES = rust.marked_lines("rounds")
NUMBERS = kernel.KERNEL / "user/src/bin/numbers.rs"


@pytest.fixture
def client(tmp_path):
    need("gdb")
    with editors.adapter(tmp_path / "an extension") as client:
        yield client


@pytest.fixture
def rounds():
    need("rustc")
    return rust.rustc_program("rounds")


def source(program):
    return program.parent / f"src/bin/{program.name}.rs"


def test_launch_break_step_and_trace(client, rounds):
    client.start(
        "launch", [(source(rounds), LINES["report"])], program=str(rounds), stopAtEntry=True
    )
    assert client.stopped()[0]["name"] == "rounds::main"
    client.run("async trace")

    for number in 1, 2:
        frames = client.resume()
        assert [frame["line"] for frame in frames[:3]] == [
            LINES[mark] for mark in ("report", "step_reports", "run")
        ]
        cid = live(client.tree(), "rounds::run")["cid"]
        assert frames[2]["name"] == f"[async CID:{cid}] rounds::run"
        variables = client.variables(frames[0])
        assert variables["round"] == str(number)
        assert live(client.tree(), "rounds::run")["polls"] == int(variables["polls"])

    client.request("setBreakpoints", source={"path": str(source(rounds))}, breakpoints=[])
    assert client.resume("stepOut")[0]["name"].endswith("] rounds::step")
    assert client.resume("next")[0]["name"].endswith("] rounds::step")

    client.request("continue", threadId=client.thread)
    last = json.loads(client.event("symtrail/lastTree")["output"])
    assert [node["polls"] for node in named(last, "rounds::run")] == [11]
    client.event("terminated")


def test_step_over_an_await_from_its_breakpoint(client):
    need("rustc")
    turns, lines = rust.rustc_program("turns"), rust.marked_lines("turns")
    wanted = {"line": lines["awaits"], "condition": "id == 1"}
    client.start("launch", [(source(turns), wanted)], program=str(turns))
    assert client.stopped()[0]["name"] == "[async] turns::work"
    frame = client.resume("next")[0]
    assert (frame["line"], client.variables(frame)["id"]) == (lines["after"], "1")


def test_hit_counts_and_wrong_breakpoints(client, rounds):
    client.start("launch", program=str(rounds), stopAtEntry=True)
    client.stopped()
    wrong = [{"condition": "absent"}, {"hitCondition": "often"}]
    wanted = [{"line": LINES["report"]} | it for it in [{"hitCondition": "%2"}, *wrong]]
    where = {"path": str(source(rounds))}
    results = client.request("setBreakpoints", source=where, breakpoints=wanted)["breakpoints"]
    assert [it["verified"] for it in results] == [True, False, False]
    assert "absent" in results[1]["message"] and "often" in results[2]["message"]
    assert [client.variables(client.resume()[0])["round"] for _ in range(2)] == ["2", "4"]


def test_arguments_and_paths_stay_text(client, rounds, tmp_path):
    program = shutil.copy(rounds, tmp_path / 'é "a" b')
    args = ["a b", "$(echo c)", "it's", "*"]
    client.start(
        "launch", program=program.name, cwd=str(tmp_path), args=args, env={"NOTE": "x=y z"}
    )
    client.event("terminated")
    client.wait_for_output(f'arguments {json.dumps(args)} Ok("x=y z")')


def test_commands_while_it_runs(client, rounds):
    client.start("launch", program=str(rounds), args=["hang"])
    client.wait_for_output("hanging")
    assert live(client.tree(), "rounds::step")["line"] == LINES["step_yields"]
    assert "Tracing: on" in client.run("async trace")

    client.request("pause", threadId=1)
    assert "rounds::main" in [frame["name"] for frame in client.stopped()]


def pause_in_every_way(client):
    """Each must give one stop, however soon it follows the continue."""
    client.request("continue", threadId=client.thread)
    client.resume("pause")

    for unanswered in ["continue"], ["continue", "symtrail/async"]:
        for command in unanswered:
            client.send(command, threadId=client.thread, words=["status"])
        client.resume("pause")

    client.request("continue", threadId=client.thread)
    assert "Tracing: on" in client.run("async status")
    client.resume("pause")
    assert not [it for it in client.unread if it.get("event") == "stopped"]
    assert all(it["success"] for it in client.unread if it["type"] == "response")


@pytest.mark.slow
@pytest.mark.parametrize("way", ["launch", "gdbserver"])
def test_a_pause_is_never_lost_and_never_repeated(client, way):
    for tool in "rustc", "gdb-multiarch":
        need(tool)
    spins = rust.rustc_program("spins")
    options = {"program": str(spins), "gdb": str(editors.LAGGING_GDB)}
    if way == "launch":
        client.start("launch", stopAtEntry=True, **options)
    else:
        client.start("attach", remote=f"| {need('gdbserver')} - {spins}", **options)
    client.stopped()
    client.run("async trace")
    pause_in_every_way(client)

    client.request("setFunctionBreakpoints", breakpoints=[{"name": "spins::report"}])
    frame = client.resume()[0]
    assert frame["name"] == "spins::report"
    assert live(client.tree(), "spins::run")["polls"] == int(client.variables(frame)["polls"])

    client.request("setFunctionBreakpoints", breakpoints=[])
    client.send("continue", threadId=client.thread)
    client.disconnect()


def test_attach_leaves_the_process_running(client, rounds):
    with subprocess.Popen([rounds, "hang"], stdout=subprocess.PIPE, text=True) as process:
        try:
            assert "hanging\n" in process.stdout
            client.start("attach", pid=process.pid)
            assert "rounds::main" in [frame["name"] for frame in client.stopped()]
            assert live(client.tree(), "rounds::step")["line"] == LINES["step_yields"]
            client.disconnect()
            assert process.poll() is None
        finally:
            process.kill()
            client.disconnect()  # until GDB lets go, the process cannot be waited for


def test_core(client, rounds, tmp_path):
    editors.gdb(rounds, "break rounds::report", "run", f"gcore {tmp_path}/core")
    core = (tmp_path / "core").rename(tmp_path / "a core")
    client.start("attach", program=str(rounds), core=str(core))
    assert client.variables(client.stopped()[0])["round"] == "1"
    assert live(client.tree(), "rounds::step")["line"] == LINES["step_reports"]
    assert "cannot be traced" in client.response("symtrail/async", words=["trace"])["message"]


@pytest.mark.slow
def test_kernel_and_user_programs(client):
    for tool in (*kernel.TOOLS, "gdb-multiarch"):
        need(tool)
    system = kernel.example()
    files = [kernel.KERNEL / f"user/src/bin/{name}.rs" for name in ("numbers", "words")]
    places = [(file, kernel.line_of(file, "let pipe = Pipe::open")) for file in files]
    programs = list(map(str, system.programs))

    with kernel.boot(system, harts=2) as machine:
        options = {"remote": machine.address, "userPrograms": programs}
        options["gdb"] = str(editors.LAGGING_GDB)
        client.start("attach", places, program=str(system.kernel), **options)
        client.stopped()
        client.run("async trace --crate numbers,words")
        reached = []
        for _ in places:  # in any order, as each hart may start a program
            frame = client.resume()[0]
            reached.append((Path(frame["source"]["path"]), frame["line"]))
            assert f"user: {reached[-1][0].stem}" in client.run("async tree")
        assert sorted(reached) == places

        # The stub ignores an interrupt that comes while it stands at one of our breakpoints.
        pause_in_every_way(client)
        machine.process.kill()
        machine.process.wait()
        client.response("continue", threadId=client.thread)
        client.event("terminated")


def launch_kernel(client, system, *breakpoints, **more):
    options = {"qemu": kernel.qemu_command(system), "userPrograms": list(map(str, system.programs))}
    client.start("launch", breakpoints, program=str(system.kernel), **options, **more)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rule", "first_sum"), [({"condition": "sum > 20"}, "21"), ({"hitCondition": "4"}, "6")]
)
def test_rules_for_a_program_that_is_not_loaded(client, rule, first_sum):
    for tool in (*kernel.TOOLS, "gdb-multiarch"):
        need(tool)
    line = kernel.line_of(NUMBERS, "sum += ")
    launch_kernel(client, kernel.example(), (NUMBERS, {"line": line} | rule))
    assert client.variables(client.stopped()[0])["sum"] == first_sum


@pytest.mark.slow
def test_a_position_independent_program_with_a_condition_and_the_call_stack(client):
    for tool in (*kernel.TOOLS, "gdb-multiarch"):
        need(tool)
    line = kernel.line_of(NUMBERS, "sum += ")
    wanted = (NUMBERS, {"line": line, "condition": "sum > 20"})
    launch_kernel(client, kernel.variant("pie intrusive"), wanted)
    frames = client.stopped()
    assert (frames[0]["name"], frames[0]["line"]) == ("[async] numbers::reader", line)
    assert "[async] kernel::process::run_process" in [frame["name"] for frame in frames]
    assert client.variables(frames[0])["sum"] == "21"
    assert client.variables(client.resume()[0])["sum"] == "28"


@pytest.mark.slow
def test_a_logpoint_in_a_program_that_is_not_loaded(client):
    for tool in (*kernel.TOOLS, "gdb-multiarch"):
        need(tool)
    logpoint = {"line": kernel.line_of(NUMBERS, "sum += "), "logMessage": "sum is {sum}"}
    launch_kernel(client, kernel.example(), (NUMBERS, logpoint))
    client.wait_for_output("sum is 3\n")
    assert re.findall(r"sum is (\d+)\n", client.output)[:3] == ["0", "1", "3"]
    client.wait_for_output("idle after")
    assert not [it for it in client.unread if it.get("event") == "stopped"]


@pytest.mark.slow
def test_a_board_runs_on_after_the_session(client):
    for tool in (*firmware.TOOLS, "gdb-multiarch"):
        need(tool)
    program = firmware.program("stuck")
    toggles = (firmware.source("stuck"), firmware.marked_lines("stuck")["toggle"])
    with firmware.boot(program) as machine, firmware.probe(machine) as probe:
        options = {"remote": probe.address, "initCommands": ["async trace --root stuck::blink"]}
        client.start("attach", [toggles], program=str(program), **options)
        client.stopped()
        assert client.resume()[0]["name"] == "[async CID:1] stuck::blink"
        client.disconnect()
        assert probe.visit()[:2] == ("running", 0)


@pytest.mark.slow
def test_a_launch_starts_the_probes_server(client, tmp_path):
    for tool in (*firmware.TOOLS, "gdb-multiarch"):
        need(tool)
    program, lines = firmware.program("stuck"), firmware.marked_lines("stuck")
    with firmware.boot(program) as machine:
        server = [str(firmware.server()), machine.address, f"{tmp_path}/probe", "6"]
        options = {"program": str(program), "server": server, "remote": server[2]}
        client.start("launch", [(firmware.source("stuck"), lines["toggle"])], **options)
        assert client.stopped()[0]["line"] == lines["toggle"]
        client.disconnect()
        machine.wait_for("(blink\n){3}")


@pytest.mark.parametrize(
    ("request_name", "configuration", "message"),
    [
        ("launch", {}, '"program" must name'),
        ("launch", {"program": "/missing"}, "/missing: No such file"),
        ("launch", {"program": str(SYMTRAIL), "gdb": "/missing"}, "Cannot start /missing"),
        ("attach", {"program": str(SYMTRAIL)}, "give one of"),
        ("launch", {"program": str(SYMTRAIL), "qemu": "qemu"}, "must be a list"),
        ("launch", {"program": str(SYMTRAIL), "qemu": ["/missing"]}, "Cannot start /missing"),
        ("launch", {"program": str(SYMTRAIL), "qemu": ["false"]}, "ended before its stub"),
        ("attach", {"pid": "mine"}, "must be a process id"),
        ("attach", {"program": str(SYMTRAIL), "core": "/missing"}, "/missing: No such file"),
    ],
)
def test_wrong_configuration(client, request_name, configuration, message):
    response = client.response(request_name, **configuration)
    assert not response["success"]
    assert message in response["message"]
