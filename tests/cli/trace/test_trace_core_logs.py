"""What is particular to each core's log, logs read by a pattern, and cycles."""

import pytest

from support import riscv
from support import trace_logs as logs
from support.calls import json_lines
from support.tools import symtrail
from support.trace_logs import accesses, log_text, pcs, run_of, show, writes

STEPS = list(run_of(3))


def read(lines, *flags, **options):
    return show("-", *flags, input="".join(f"{line}\n" for line in lines), **options)


def traps(rows):
    return [
        (trap["interrupt"], trap["cause"], int(trap["epc"], 16))
        for row in rows
        for trap in row.get("traps", [])
    ]


def diff(tmp_path, lines, *flags, status=0):
    """Against Spike's log of STEPS."""
    (tmp_path / "dut").write_text("".join(f"{line}\n" for line in lines))
    (tmp_path / "ref").write_text(log_text(logs.spike_commits, STEPS))
    return symtrail("trace", "diff", *flags, "dut", "ref", cwd=tmp_path, status=status).stdout


@pytest.mark.parametrize("writer", logs.CORE_WRITERS, ids=lambda writer: writer.__name__)
def test_each_agrees_with_spike_and_a_wrong_value_is_found(tmp_path, writer):
    assert diff(tmp_path, writer(STEPS), "--xlen=32").startswith("The logs are the same: 16 ")
    if writer not in (logs.neorv32, logs.bench):
        wrong = [*STEPS[:3], STEPS[3]._replace(write=(11, "a1", 9)), *STEPS[4:]]
        report = diff(tmp_path, writer(wrong), "--xlen=32", status=3)
        assert report.startswith("Instruction 3 differs in a1")


def test_a_missing_write_is_a_bug_only_where_the_log_has_all(tmp_path):
    late = [*STEPS[:2], STEPS[2]._replace(write=()), *STEPS[3:]]
    assert diff(tmp_path, logs.rocket(late)).startswith("The logs are the same")
    assert symtrail("trace", "diff", tmp_path / "dut").stdout.startswith("The log agrees")
    assert "differs in a1" in diff(tmp_path, logs.cva6(late), status=3)


def test_cva6_exceptions():
    rows = read(
        [
            *logs.cva6(STEPS[:1]),
            "ENV_CALL_MMODE exception @ 0x0000000080000004 (0x00000073)",
            "INSTR_PAGE_FAULT exception @ 0x0000000080000100 (0x0000)",
            "core   INTERRUPT 0: 0x0000000080000200 (0x00000013) DASM(00000013)",
            "3 0x0000000080000200 (0x00000013)",
        ]
    )
    assert pcs(rows) == [0x80000000, 0x80000004, 0x80000200]
    assert traps(rows) == [(False, 11, 0x80000004), (False, 12, 0x80000100)]


def test_rocket_has_idle_cycles_and_a_pc_of_forty_bits():
    tail = "W[r 0=0000000000000000][0] R[r 0=0] R[r 0=0] inst=[00000013] DASM(00000013)"
    rows = read([f"C1: 7 [0] pc=[0080000000] {tail}", f"C1: 8 [1] pc=[ff80000000] {tail}"])
    assert [(row["hart"], row["cycle"], row["pc"]) for row in rows] == [
        (1, 8, "0xffffffff80000000")
    ]


def test_rocket_tells_where_a_trap_came(tmp_path):
    """It comes just after a return, so no jump shows that the caller was reached."""
    call, ret, mret, nop = 0x008000EF, 0x00008067, 0x30200073, 0x13
    ran = [(1, 0, call), (1, 8, ret), (0, 4, nop), (1, 0x40, mret), (1, 4, nop)]
    tail = "W[r 0=00000000][0] R[r 0=0] R[r 0=0]"
    lines = [
        f"C0: {5 * n} [{retired}] pc=[{0x80000000 + at:08x}] {tail} inst=[{bits:08x}]"
        for n, (retired, at, bits) in enumerate(ran)
    ]
    assert traps(read(lines)) == [(None, None, 0x80000004)]
    (tmp_path / "log").write_text("\n".join(lines) + "\n")
    tree = symtrail("trace", "calls", tmp_path / "log").stdout.splitlines()
    assert [line.split()[2] for line in tree] == ["start", "call", "return", "trap", "resume"]


def test_sail_traps():
    rows = read(
        [
            "[0] [M]: 0x80000000 (0x00000073) ecall",
            "trapping from M to M to handle m-call",
            "handling exc#m-call at priv M | tval=0x00000000 | tval2=0x00000000",
            "CSR mcause (0x342) <- 0x0000000B",
            "[1] [M]: 0x80000100 (0x34029073) csrw mscratch, t0",
            "CSR mscratch (0x340) <- 0x00000005",
            "handling int#0x07 at priv M with tval 0x00000000",
            "CSR mepc <- 0x80000104",
            "[2] [M]: 0x80000100 (0x00000013) nop",
        ]
    )
    assert traps(rows) == [(False, 11, 0x80000000), (True, 7, 0x80000104)]
    assert [writes(row) for row in rows] == [{}, {"mscratch": 5}, {}]


def test_whisper_joins_lines_and_an_interrupted_instruction_does_not_run():
    rows = read(
        [
            "#1 0 80000000 340292f3 r 05         00000001  csrrw t0, mscratch, t0  +",
            "#1 0 80000000 340292f3 c 0340       00000002  csrrw t0, mscratch, t0",
            "#2 0 80000004 00000013 c 0341       80000004  nop (interrupted)",
            "#3 0 80000100 00000013 r 00         00000000  nop",
        ]
    )
    assert [writes(row) for row in rows] == [{"t0": 1, "mscratch": 2}, {}]
    assert traps(rows) == [(True, None, 0x80000004)]


def test_whisper_has_only_half_of_a_double_that_rv32_stores():
    (row,) = read(["#1 0  M 80000000 00b43827 m 80001010   00000000  fsd f11, 16(x8)"])
    assert row["mem"] == [{"op": "store", "address": "0x80001010", "size": 8}]


def test_compressed_instructions_that_are_logged_expanded():
    expanded = STEPS[3]._replace(bits=0xFFF58593, text="c.addi x11, x11, -1")
    for writer in (logs.neorv32, logs.xiangshan):
        assert read(writer([expanded, STEPS[4]]))[0]["bits"] == "0x15fd"


def test_xiangshan_s_closing_dump_is_not_run_again():
    trap = "[16] interrupt pc 000000008000000c inst 00000000 cause 8000000000000007"
    rows = read([*logs.xiangshan(STEPS), trap, *logs.xiangshan(STEPS[-4:])])
    assert (len(rows), traps(rows)) == (16, [(True, 7, 0x8000000C)])


def test_gem5_takes_bits_from_the_program_and_gets_its_system_calls_back(tmp_path):
    source = tmp_path / "main.S"
    source.write_text(".globl main\nmain: lw a0, 0(sp)\necall\namoadd.w a0, a0, (sp)\nret\n")
    program = riscv.build(tmp_path / "elf", source, bare=False, extensions="ima")
    main = riscv.symbols(program)["main"]
    rows = read(
        [
            f" 500: system.cpu: T0 : {main:#x} @main    : lw : MemRead :  D=0x{42:016x} A=0x7ff0",
            f"1500: system.cpu: T0 : {main + 8:#x} @main+8    : amoadd_w",
            f"1500: system.cpu: T0 : {main + 8:#x} @main+8. 0 : amoadd_w[l] : MemRead :",
            f"2000: system.cpu: T0 : {main + 12:#x} @main+12    : jalr : IntAlu :",
        ],
        f"--elf={program}",
    )
    assert [row["text"].split()[0] for row in rows] == ["lw", "ecall", "amoadd.w", "ret"]
    assert (writes(rows[0]), accesses(rows[0])) == ({"a0": 42}, [("load", 0x7FF0, 4)])
    assert rows[-1]["time"] == "2000"


PATTERN = "[{cycle}] core{hart} {} @{pc}: {bits} {rd}<-{value}"


def own_layout(steps):
    for cycle, step in enumerate(steps):
        write = f" {step.write[1]}<-{step.write[2]:x}" if step.write else ""
        yield f"INFO [{cycle * 2:4}] core0 some words @{step.pc:x}:  {step.digits}{write}"


def test_a_pattern(tmp_path):
    rows = read(own_layout(STEPS), "--log-pattern", PATTERN)
    assert [(row["text"], writes(row), row["cycle"]) for row in rows] == [
        (step.text, dict([step.write[1:]] if step.write else []), 2 * index)
        for index, step in enumerate(STEPS)
    ]
    report = diff(tmp_path, own_layout(STEPS), "--log-pattern", PATTERN)
    assert "16 instructions agree in pc, bits and registers" in report


def test_a_loose_pattern_takes_no_console_output():
    lines = ["80000000 00000013", "add done", "sum 12 34", "80000004 00000013"]
    rows = read(lines, "--log-pattern", "{pc} {bits}", warning="skipped 2 unknown lines")
    assert pcs(rows) == [0x80000000, 0x80000004]


@pytest.mark.parametrize(
    ("pattern", "status", "message"),
    [
        ("inst={bits}", 2, "--log-pattern: it has no {pc}"),
        ("{pc", 2, "a { has no }"),
        ("{pc} {pc}", 2, "it has {pc} twice"),
        ("{pc} {insn}", 2, "{insn} is none of {pc}, {bits},"),
        ("{pc}" + " x" * 64, 2, "over 64 words"),
        ("at {pc}", 1, "no line at its start matches the pattern 'at {pc}'"),
    ],
)
def test_a_wrong_pattern(pattern, status, message):
    done = symtrail("trace", "show", "--log-pattern", pattern, "-", input="hi\n", status=status)
    assert message in done.stderr


def timed_log():
    """Each load takes five cycles, and all else one."""
    cycle = 100
    for step in STEPS:
        cycle += 5 if step.text.startswith("lw") else 1
        yield f"{cycle * 2.5:.3f} ns {cycle} {step.pc:08x} {step.digits} {step.text}\n"


def test_show_gives_the_time_in_the_waveform():
    text = symtrail("trace", "show", "--from=2", "--to=2", "-", input="".join(timed_log())).stdout
    assert text.endswith("cycle 107, time 267.500 ns\n")


def test_cycles_by_function_and_by_line(tmp_path):
    (tmp_path / "names").write_text("80000000 00000010 T outer\n80000010 00000010 T inner\n")
    (tmp_path / "log").write_text("".join(timed_log()))
    flags = ["--symbols", tmp_path / "names", tmp_path / "log"]
    keys = ("function", "self", "cycles", "total_cycles", "cpi")
    assert [tuple(row[key] for key in keys) for row in json_lines("profile", *flags)] == [
        ("inner", 13, 25, 25, 1.923),
        ("outer", 3, 3, 28, 1.0),
    ]
    folded = symtrail("trace", "profile", "--cycles", "--format=folded", *flags).stdout
    assert sorted(folded.splitlines()) == ["outer 3", "outer;inner 25"]

    first = json_lines("profile", "--lines", "--cycles", *flags)[0]
    assert (first["address"], first["self"], first["cycles"]) == ("0x80000010", 3, 15)
    text = symtrail("trace", "profile", "--lines", *flags).stdout
    assert text.startswith("16 instructions and 28 cycles (CPI 1.75) on 8 lines\n")


def test_cycles_of_a_log_that_has_none():
    text = log_text(logs.spike, STEPS)
    done = symtrail("trace", "profile", "--cycles", "--lines", "-", input=text, status=1)
    assert "this spike log has no cycle counts" in done.stderr
