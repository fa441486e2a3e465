"""`trace show`, and the flags that all trace commands share."""

import pytest

from support import trace_logs as logs
from support.tools import need, run, symtrail
from support.trace_logs import accesses, log_text, run_of, show

SOURCE = """\
    .globl _start
_start:
    lui a0, 0x80001
    .option norvc
    jal count
    li t1, 7
    nop
    .option rvc
    .type count, @function
count:
    lw a1, 0(a0)
    addi a1, a1, {step}
    sh a1, 0(a0)
    bnez a1, count
    ret
    .size count, . - count
    .data
    .type left, @object
left:
    .word 3
    .size left, 4
"""


def assemble(folder, step=-1, base=0x80000000):
    (folder / "run.S").write_text(SOURCE.format(step=step))
    flags = ["-march=rv32imc", "-mabi=ilp32", "-g", "-nostdlib", "-mno-relax"]
    places = f"-Wl,-Ttext={base:#x},-Tdata=0x80001000"
    run(need("riscv64-unknown-elf-gcc"), *flags, places, "run.S", "-o", "elf", cwd=folder)
    return folder / "elf"


@pytest.fixture(scope="module")
def elf(tmp_path_factory):
    return assemble(tmp_path_factory.mktemp("show"))


def test_the_ring_as_text(elf):
    text = log_text(logs.spike, list(run_of(3))[:6]) + (
        "core   0: 0x80000010 (0x0000410c) c.lw    a1, 0(a0)\n"
        "core   0: exception trap_load_access_fault, epc 0x80000010\n"
        "core   0:           tval 0x80001000\n"
        "*** FAILED *** (tohost = 1)\n"
    )
    done = symtrail("trace", "show", "--elf", elf, "--last", 3, "-", input=text)
    assert [" ".join(line.split()) for line in done.stdout.splitlines()] == [
        "4 80000014 00b51023 sh a1, 0(a0) count run.S:13 store 0x80001000 <left> = 0x2",
        "5 80000018 fde5 bnez a1, 0x80000010 count run.S:14",
        "--> 6 80000010 410c lw a1, 0(a0) count run.S:11",
        "trap: load access fault, epc 0x80000010, tval 0x80001000",
        "call stack:",
        f"#0 80000010 count at {elf.parent}/run.S:11",
        f"#1 80000004 _start at {elf.parent}/run.S:5",
        "verdict: *** FAILED *** (tohost = 1)",
    ]


def test_json_keys(elf):
    rows = show("-", "--elf", elf, input=log_text(logs.spike, run_of(1)))
    assert rows[2] == {
        "index": 2,
        "pc": "0x80000010",
        "bits": "0x410c",
        "text": "lw a1, 0(a0)",
        "function": "count",
        "file": f"{elf.parent}/run.S",
        "line": 11,
        "hart": 0,
        "mem": [{"op": "load", "address": "0x80001000", "size": 4}],
        "writes": [{"register": "a1", "value": "0x1"}],
    }


@pytest.fixture(scope="module")
def long_log(tmp_path_factory):
    """Some batches long, with turns of two harts; and all its rows."""
    lines = list(logs.spike_commits(run_of(5000)))
    lines[9000:9900] = [
        line.replace("core   0", f"core   {i // 7 % 2}") for i, line in enumerate(lines[9000:9900])
    ]
    path = tmp_path_factory.mktemp("long") / "log"
    path.write_text("\n".join(lines) + "\n")
    return path, show(path)


@pytest.mark.parametrize(("last", "to"), [(1, 30000), (5, 8193), (100, 9500), (12000, 19000)])
def test_last_is_the_end_of_the_whole_listing(long_log, last, to):
    path, everything = long_log
    rows = show(path, "--last", last, "--to", to)
    assert rows[-1].pop("stack")[0]["pc"] == rows[-1]["pc"]
    assert rows == everything[: to + 1][-last:]


@pytest.mark.parametrize(("first", "last"), [(0, 0), (3, 4), (8190, 8201), (20003, 99999)])
def test_a_range_may_split_blocks(long_log, first, last):
    path, everything = long_log
    assert show(path, "--from", first, "--to", last) == everything[first : last + 1]


def test_one_hart_keeps_its_indices(long_log):
    path, everything = long_log
    assert show(path, "--hart", 1) == [row for row in everything if row["hart"] == 1]
    assert show(path, "--hart", 2, warning="none of its 20004 instructions") == []
    assert sum(len(accesses(row)) for row in everything) == 10000


def test_endless_traps_do_not_push_the_instructions_out():
    text = log_text(logs.spike_l, run_of(1))
    text += "core   0: exception trap_instruction_access_fault, epc 0x00000000\n" * 1000
    lines = symtrail("trace", "show", "--last", 2, "-", input=text).stdout.splitlines()
    assert lines[1].split()[:3] == ["-->", "7", "80000008"]
    assert "995 more traps" in lines[7]


def test_an_elf_with_other_code_is_reported_and_does_not_name_it(tmp_path):
    warning = "is another build: at 0x80000012 the trace has 15fd and the file 15f9"
    text = log_text(logs.nemu, run_of(1))
    rows = show("-", "--elf", assemble(tmp_path, step=-2), input=text, warning=warning)
    assert {(row["function"], row["reason"]) for row in rows} == {(None, "module_mismatched")}


def test_an_elf_at_another_address_is_reported(tmp_path):
    elf = assemble(tmp_path, base=0x10000)
    show("-", "--elf", elf, input=log_text(logs.nemu, run_of(1)), warning="FILE@ADDR")


def test_names_stay_text(tmp_path):
    (tmp_path / "names").write_text('80000000 T a"\x07b\n80000100 T end\n')
    arguments = ["--symbols", tmp_path / "names", "--to", 0]
    text = log_text(logs.nemu, run_of(1))
    assert show("-", *arguments, input=text)[0]["function"] == 'a"\x07b'
    assert symtrail("trace", "show", *arguments, "-", input=text).stdout.endswith('a"\\x07b\n')


@pytest.mark.parametrize(
    "flags",
    [
        ["--last", "0"],
        ["--xlen", "16"],
        ["--log-format", "renode"],
        ["--from", "5", "--to", "4"],
        ["--hart", "1024"],
        ["--format", "xml"],
        ["-o", "log"],
        ["second-log"],
    ],
)
def test_wrong_usage(tmp_path, flags):
    (tmp_path / "log").write_text(log_text(logs.nemu, run_of(1)))
    done = symtrail("trace", "show", *flags, "log", status=2, cwd=tmp_path)
    assert "symtrail trace show --help" in done.stderr
