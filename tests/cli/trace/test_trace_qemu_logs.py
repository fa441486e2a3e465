"""Logs that QEMU really wrote."""

import re
import resource

import pytest

from support import riscv
from support.tools import run, symtrail
from support.trace_logs import pcs, show, writes

pytestmark = pytest.mark.slow


def until_exit(rows):
    """From the program's start. How far QEMU gets after the store that stops it varies."""
    names = [row["function"] for row in rows]
    kept = rows[names.index("_start") : names.index("rt_exit")]
    return [(row["pc"], row["bits"], row.get("traps")) for row in kept]


@pytest.mark.parametrize("xlen", [32, 64])
def test_logs_of_whole_blocks_equal_the_log_of_single_steps(tmp_path, xlen):
    program = riscv.build(tmp_path / "elf", "block_ends.S", xlen=xlen)
    log = tmp_path / "log"
    riscv.qemu_log(program, log)
    rows = show(log, "--elf", program)
    faulting = [row["pc"] for row in rows if "traps" in row]
    assert int(faulting[0], 16) == riscv.symbols(program)["faulting_load"]
    assert sum(row["text"] == "addi a1, a1, 100" for row in rows) == 2500

    riscv.qemu(program, "-d", "exec,nochain,int,in_asm", "-D", log)
    assert until_exit(show(log, "--elf", program)) == until_exit(rows)

    riscv.qemu(program, "-d", "exec,nochain,int", "-D", log)
    assert until_exit(show(log, "--elf", program, warning="is at 0x1000")) == until_exit(rows)

    riscv.qemu(program, "-d", "exec,int,in_asm", "-D", log)
    show(log, warning="add nochain")


@pytest.mark.parametrize(
    ("harts", "flags"),
    [
        (1, ["-singlestep", "-d", "exec,nochain,int"]),
        (2, ["-singlestep", "-d", "exec,nochain,int"]),
        (2, ["-d", "exec,nochain,int,in_asm"]),
        (1, ["-icount", "shift=7", "-d", "exec,nochain,int,in_asm"]),
    ],
)
def test_a_loop_keeps_its_count_under_interrupts(tmp_path, harts, flags):
    program = riscv.build(tmp_path / "elf", "ticking_loop.c", flags=("-O2", f"-DHARTS={harts}"))
    log = tmp_path / "log"
    riscv.qemu(program, *flags, "-D", log, harts=harts)
    counted = riscv.symbols(program)["counted"]
    counts = []
    for hart in range(harts):
        rows = show(log, "--elf", program, "--hart", hart)
        assert any(trap["interrupt"] for row in rows for trap in row.get("traps", []))
        counts.append(pcs(rows).count(counted))

    # Where two harts are in a loop of one block, the log does not say which was stopped.
    assert sum(counts) == 20000 * harts
    assert counts == [20000] * harts or "-singlestep" not in flags


@pytest.mark.parametrize(("xlen", "bare"), [(32, True), (64, False)])
def test_register_dumps_become_writes(tmp_path, xlen, bare):
    source = tmp_path / "main.S"
    source.write_text(
        ".globl main\nmain: li a3, 5\n li a3, 5\n neg a4, a3\n nop\n li a0, 0\n ret\n"
    )
    program = riscv.build(tmp_path / "elf", source, xlen=xlen, bare=bare)
    riscv.qemu_log(program, tmp_path / "log", items="exec,nochain,int,cpu,fpu")
    rows = [row for row in show(tmp_path / "log", "--elf", program) if row["function"] == "main"]
    assert list(map(writes, rows)) == [{"a3": 5}, {"a3": 5}, {"a4": 2**xlen - 5}, {}, {"a0": 0}, {}]


def no_core():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def test_a_crash_is_marked_with_its_stack(tmp_path):
    program = riscv.build(tmp_path / "elf", "null_store.c", bare=False, xlen=64)
    command = riscv.qemu_command(program, "-singlestep", "-d", "exec,nochain")
    log = run(*command, status=None, preexec_fn=no_core, cwd=tmp_path).stderr
    last = show("-", "--elf", program, "--last", 3, input=log)[-1]
    assert (last["text"].split()[0], last["inlined"], last["line"]) == ("sw", "poke", 7)
    assert [frame["function"] for frame in last["stack"]] == ["descend"] * 10 + ["main", "_start"]


@pytest.mark.parametrize("flags", [("-O1",), ("-O2", "-falign-functions=64")])
def test_the_elf_of_another_build_is_reported_without_bits(tmp_path, flags):
    sources = ["ticking_loop.c", "-DHARTS=1"]
    ran = riscv.build(tmp_path / "ran", sources[0], flags=("-O0", sources[1]))
    other = riscv.build(tmp_path / "other", sources[0], flags=(*flags, sources[1]))
    riscv.qemu_log(ran, tmp_path / "log")
    done = symtrail("trace", "show", "--last", 1, "--elf", other, tmp_path / "log")
    assert f"{other} is another build" in done.stderr
    assert re.fullmatch(r"--> +\d+ +\w+ +\? +\[other does not match]", done.stdout.splitlines()[0])
