"""`trace record`, against QEMU's own log of the same run."""

import json
import os
import re
import shutil
import signal
import subprocess
import termios
from collections import Counter, defaultdict

import pytest

from support import riscv
from support.tools import PROGRAMS, ROOT, SYMTRAIL, need, run, symtrail

SOURCES = PROGRAMS / "record"


def record(folder, program, *flags, arguments=(), **options):
    return symtrail(
        "trace", "record", "-o", folder / "trace", *flags, program, *arguments, **options
    )


def instructions(folder, *flags):
    done = symtrail("trace", "show", "--format", "json", *flags, folder / "trace")
    assert done.stderr == ""
    return [json.loads(line) for line in done.stdout.splitlines()]


def functions(folder, *flags):
    done = symtrail("trace", "calls", "--format", "json", *flags, folder / "trace")
    assert done.stderr == ""
    return {json.loads(line)["function"] for line in done.stdout.splitlines()}


def pcs(rows):
    return [int(row["pc"], 16) for row in rows]


def logged_pcs(log):
    """Each hart's `Trace` lines, less those that a `Stopped` line cancels."""
    harts = defaultdict(list)
    for line in log.read_text().splitlines():
        if found := re.match(r"Trace (\d+): \S+ \[\w+/(\w+)/", line):
            last = harts[int(found[1])]
            last.append(int(found[2], 16))
        elif line.startswith("Stopped"):
            last.pop()
    return harts


def qemu_words(*words):
    return [f"--qemu-arg={word}" for word in words]


@pytest.mark.parametrize("bare", [False, True])
@pytest.mark.parametrize("xlen", [32, 64])
def test_instructions_are_those_of_qemus_log(tmp_path, xlen, bare):
    program = riscv.build(tmp_path / "elf", SOURCES / "nest.c", xlen=xlen, bare=bare, flags=["-O1"])
    riscv.qemu_log(program, tmp_path / "log")
    expected = logged_pcs(tmp_path / "log")[0]
    message = record(tmp_path, program).stderr
    assert f"exited with status 0; {len(expected):,} instructions are in" in message

    rows = instructions(tmp_path)
    assert pcs(rows) == expected
    numbers = riscv.symbols(program)["numbers"]
    stores = [each for row in rows if row["function"] == "main" for each in row["mem"]]
    stores = [int(each["address"], 16) - numbers for each in stores if each["op"] == "store"]
    assert [offset for offset in stores if 0 <= offset < 160] == [*range(0, 160, 4)]


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["-icount", 0]])  # which runs each device access twice
@pytest.mark.parametrize("xlen", [32, 64])
def test_a_block_that_traps_midway_counts_only_what_ran(tmp_path, xlen, flags):
    program = riscv.build(tmp_path / "elf", SOURCES / "faults.S", xlen=xlen, extensions="imafc")
    riscv.qemu_log(program, tmp_path / "log")
    assert (tmp_path / "log").read_text().count("riscv_cpu_do_interrupt") == 3 * 9
    record(tmp_path, program, *qemu_words(*flags))
    rows = instructions(tmp_path)
    assert pcs(rows) == logged_pcs(tmp_path / "log")[0]

    cell = riscv.symbols(program)["cell"]
    accesses = [each for row in rows if row["function"] == "main" for each in row["mem"]]
    one_pass = [
        ("load", cell, 4),
        ("store", cell + 4, 4),
        ("load", cell, 4),  # amoadd
        ("store", cell, 4),
        ("load", cell, 4),  # lr, after an sc that failed
        ("store", cell, 4),
        ("store", cell + 8, 4),
        ("load", 0x10000005, 1),
        ("load", cell, 1),
    ]
    assert [
        (each["op"], int(each["address"], 16), each["size"]) for each in accesses
    ] == 3 * one_pass
    assert {each["address"] for each in accesses if each.get("device")} == {"0x10000005"}


@pytest.mark.slow
@pytest.mark.parametrize("harts", [1, 2])
def test_interrupts_and_harts(tmp_path, harts):
    program = riscv.build(tmp_path / "elf", SOURCES / "ticks.c", flags=["-O2", f"-DHARTS={harts}"])
    logging = [
        "-accel",
        "tcg,thread=single",
        "-singlestep",
        "-d",
        "exec,nochain",
        "-D",
        tmp_path / "log",
    ]
    record(tmp_path, program, "--harts", harts, *qemu_words(*logging))
    expected = logged_pcs(tmp_path / "log")
    assert len(expected) == harts
    for hart in range(harts):
        assert pcs(instructions(tmp_path, "--hart", hart)) == expected[hart]
        assert riscv.symbols(program)["on_timer"] in expected[hart]


@pytest.mark.slow
def test_the_limit_is_exact_past_many_buffers(tmp_path):
    source = ROOT / "bench/guest/workload.c"
    flags = ["-O2", "-DROUNDS=1", "-fno-tree-loop-distribute-patterns"]
    program = riscv.build(tmp_path / "elf", source, bare=False, flags=flags)
    riscv.qemu_log(program, tmp_path / "log")
    expected = logged_pcs(tmp_path / "log")[0]
    for limit in (1, 2, len(expected) - 1003):
        assert "stopped at the limit" in record(tmp_path, program, "--limit", limit).stderr
        first = max(0, limit - 20_000)
        assert pcs(instructions(tmp_path, "--from", first)) == expected[first:limit]


@pytest.mark.slow
@pytest.mark.parametrize("base", [0x80010000, 0x80200000])
def test_programs_that_start_past_the_start_of_memory(tmp_path, base):
    (tmp_path / "exit.S").write_text(
        ".globl _start\n_start: li t0, 0x100000\nli t1, 0x5555\nsw t1, 0(t0)\n1: j 1b\n"
    )
    flags = ["-nostdlib", f"-Wl,-Ttext={base:#x},-N", "-o", "elf"]
    run(need("riscv64-unknown-elf-gcc"), "exit.S", *flags, cwd=tmp_path)
    assert "exited with status 0" in record(tmp_path, tmp_path / "elf").stderr


@pytest.mark.slow
def test_the_limit_stops_a_machine_that_sleeps_for_good(tmp_path):
    (tmp_path / "sleep.c").write_text('int main(void) { for (;;) __asm__("wfi"); }')
    program = riscv.build(tmp_path / "elf", tmp_path / "sleep.c")
    assert "at the limit; 10 instructions" in record(tmp_path, program, "--limit", 10).stderr


@pytest.mark.slow
def test_tohost_ends_a_test_suite_program(tmp_path):
    (tmp_path / "test.S").write_text("""
        .globl _start, tohost, fromhost
        _start: li t0, 7
        1: sw t0, tohost, t1
        sw zero, tohost + 4, t1
        j 1b
        .section .tohost, "aw"
        .balign 64
        tohost: .dword 0
        .size tohost, 8
        .balign 64
        fromhost: .dword 0
        .size fromhost, 8
    """)
    flags = ["-nostdlib", "-Wl,-Ttext=0x80000000,--no-relax", "-o", "elf"]
    run(need("riscv64-unknown-elf-gcc"), "test.S", *flags, cwd=tmp_path)
    assert "exited with status 3" in record(tmp_path, tmp_path / "elf").stderr


@pytest.mark.slow
def test_semihosting_gives_arguments_output_and_status(tmp_path):
    (tmp_path / "main.c").write_text("""
        #include <stdio.h>
        int main(int argc, char **argv) { puts(argv[argc - 1]); return 5; }
    """)
    flags = ["--specs=picolibc.specs", "--oslib=semihost", "--crt0=semihost", "-mcmodel=medany"]
    flags += ["-Wl,--defsym=__flash=0x80000000,--defsym=__ram=0x80100000", "-o", "elf"]
    run(need("riscv64-unknown-elf-gcc"), "main.c", *flags, cwd=tmp_path)
    done = record(tmp_path, tmp_path / "elf", arguments=["one,two"])
    assert (done.stdout, "exited with status 5" in done.stderr) == ("one,two\n", True)


@pytest.fixture(scope="module")
def linux(tmp_path_factory):
    """A position-independent program with a dynamic C library."""
    need("qemu-riscv64")
    path = tmp_path_factory.mktemp("linux") / "linux"
    run(
        need("riscv64-linux-gnu-gcc"), "-g", "-O1", "-pie", "-fPIE", SOURCES / "linux.c", "-o", path
    )
    return path


@pytest.mark.slow
def test_a_moved_program_and_its_libraries_are_named(linux, tmp_path):
    shutil.copy(linux, tmp_path)
    done = record(tmp_path, tmp_path / "linux", arguments=["echo", "--limit"], input="x")
    assert done.stdout == "--limit 3\n"  # no descriptor of ours is open in it
    assert {"main", "in_thread", "printf"} <= functions(tmp_path)

    (tmp_path / "linux").unlink()
    assert "main" not in functions(tmp_path)
    assert "main" in functions(tmp_path, "--elf", linux)


@pytest.mark.slow
def test_each_thread_is_a_hart(linux, tmp_path):
    record(tmp_path, linux, arguments=["threads"])
    for hart in (1, 2, 3):
        rows = [
            row for row in instructions(tmp_path, "--hart", hart) if row["function"] == "in_thread"
        ]
        assert Counter(each["op"] for row in rows for each in row["mem"])["store"] == 2000 * hart


@pytest.mark.slow
def test_a_child_process_runs_unrecorded(linux, tmp_path):
    assert "exited with status 7" in record(tmp_path, linux, arguments=["fork"]).stderr
    assert "in_child" not in functions(tmp_path)


@pytest.mark.slow
def test_a_crash_ends_at_the_instruction_that_crashed(linux, tmp_path):
    assert "ended by signal 11" in record(tmp_path, linux, arguments=["crash"], cwd=tmp_path).stderr
    last = instructions(tmp_path, "--last", 1)[0]
    assert (last["function"], last["text"].split()[0], last["mem"]) == ("main", "ld", [])


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT])
def test_an_interrupted_run_keeps_all_that_ran(linux, tmp_path, number):
    command = [SYMTRAIL, "trace", "record", "-o", tmp_path / "trace", linux, "wait"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as recorder:
        assert recorder.stdout.readline() == "wait 3\n"
        recorder.send_signal(number)
        assert "interrupted" in recorder.stderr.read()
        assert recorder.wait() == 0
    assert "printf" in functions(tmp_path)


def model_of_qemu(folder, release, oldest, current):
    versions = [f'-DRELEASE="{release}"', f"-DOLDEST={oldest}", f"-DCURRENT={current}"]
    run(need("gcc"), "-rdynamic", *versions, SOURCES / "qemu_model.c", "-o", folder / "qemu")
    return f"--qemu={folder / 'qemu'}"


@pytest.mark.parametrize(("release", "status"), [("9.2.4", 0), ("10.0.2", 1)])
def test_harts_on_one_thread_are_refused_where_qemu_mixes_them_up(tmp_path, release, status):
    program = riscv.build(tmp_path / "elf", SOURCES / "nest.c")
    done = record(tmp_path, program, model_of_qemu(tmp_path, release, 2, 4), status=status)
    assert ("leave out -icount and thread=single" in done.stderr) == bool(status)


@pytest.mark.parametrize(
    ("release", "oldest", "current"),
    [("8.2.2", 0, 1), ("9.0.4", 2, 2), ("11.0.3", 2, 6), ("11.0.90", 7, 7), ("11.1.0", 7, 7)],
)
def test_each_version_of_the_plugin_interface(tmp_path, release, oldest, current):
    program = riscv.build(tmp_path / "elf", SOURCES / "nest.c", bare=False)
    record(tmp_path, program, model_of_qemu(tmp_path, release, oldest, current))
    rows = instructions(tmp_path)
    assert [(row["hart"], int(row["pc"], 16), int(row["bits"], 16)) for row in rows] == [
        (hart, pc, bits) for hart in (1, 0) for pc, bits in [(0x10000, 0x07C00893), (0x10004, 0x73)]
    ]


def test_what_cannot_run_leaves_an_older_trace_alone(tmp_path):
    program = riscv.build(tmp_path / "elf", SOURCES / "nest.c", bare=False)
    (tmp_path / "trace").write_text("older")
    for flags, path, cause in [
        ([], SYMTRAIL, "this is not a RISC-V ELF file"),
        ([], tmp_path / "none", "No such file or directory"),
        (["--harts", 2], program, "no harts to set"),
        (["--qemu", "false"], program, "false ended before it loaded the plugin"),
        (["--qemu", need("qemu-riscv64")], program, "ended before it ran"),
    ]:
        assert cause in record(tmp_path, path, *flags, status=1).stderr
    assert "have it in qemu-user" in record(tmp_path, program, env={"PATH": "/no"}, status=1).stderr
    assert (tmp_path / "trace").read_text() == "older"

    assert (
        "No space left" in symtrail("trace", "record", "-o", "/dev/full", program, status=1).stderr
    )
    for arguments in ([program], ["-o", program, program], ["-o", "x", "--harts", 0, program]):
        symtrail("trace", "record", *arguments, status=2)


@pytest.mark.slow
def test_ctrl_c_leaves_the_terminal_as_it_was(tmp_path):
    source = '#include "rt.h"\nint main(void) { rt_print("up"); for (;;) __asm__("wfi"); }'
    (tmp_path / "up.c").write_text(source)
    program = riscv.build(tmp_path / "elf", tmp_path / "up.c")
    keyboard, terminal = os.openpty()
    before = termios.tcgetattr(terminal)
    command = ["setsid", "-wc", SYMTRAIL, "trace", "record", "-o", tmp_path / "trace", program]
    with subprocess.Popen(command, stdin=terminal, stdout=subprocess.PIPE) as recorder:
        assert recorder.stdout.read(2) == b"up"
        assert termios.tcgetattr(terminal) != before
        os.write(keyboard, b"\x03")
        assert recorder.wait() == 0
    assert (termios.tcgetattr(terminal), os.get_blocking(terminal)) == (before, True)
    assert instructions(tmp_path, "--last", 1)[0]["function"] == "main"
    os.close(keyboard)
    os.close(terminal)
