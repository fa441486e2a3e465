"""The readers of simulators' logs, seen through `trace show`."""

import gzip
import lzma
import random
import re

import pytest

from support import trace_logs as logs
from support.tools import need, run, shared, symtrail
from support.trace_logs import WRITERS, accesses, log_text, pcs, run_of, show, writes

STEPS = list(run_of(3))
each_format = pytest.mark.parametrize(
    "writer", WRITERS + logs.CORE_WRITERS, ids=lambda writer: writer.__name__
)


def read(text, *flags, **options):
    return show("-", *flags, input=text, **options)


@each_format
def test_each_format_tells_the_same_run(writer):
    rows = read(log_text(writer, STEPS))
    assert [(row["index"], row["pc"], row["bits"], row["text"]) for row in rows] == [
        (index, hex(step.pc), f"0x{step.digits}", step.text) for index, step in enumerate(STEPS)
    ]
    has_both = (logs.spike, logs.spike_commits, logs.ibex, logs.cva6, logs.sail, logs.whisper)
    has_writes = writer in (*has_both, logs.riscv_dv, logs.rocket, logs.xiangshan)
    has_accesses = writer in (*has_both, logs.execlog)
    for row, step in zip(rows, STEPS, strict=True):
        assert writes(row) == (dict([step.write[1:]]) if has_writes and step.write else {})
        assert accesses(row) == ([step.access[:3]] if has_accesses and step.access else [])


SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "no last end": lambda text: text[:-1].encode(),
    "blank lines": lambda text: text.replace("\n", "\n \n").encode(),
    "trailing blanks": lambda text: text.replace("\n", "  \n").encode(),
    "indented": lambda text: re.sub(r"(?m)^", "    ", text).encode(),
    "coloured": lambda text: re.sub(r"(?m)^(.+)$", "\x1b[32m\\1\x1b[0m", text).encode(),
    "upper-case digits": lambda text: re.sub(r"0x\w+", lambda n: n[0].upper(), text).encode(),
    "two gzip members": lambda text: b"".join(
        gzip.compress(part.encode()) for part in (text[:200], text[200:])
    ),
    "xz": lambda text: lzma.compress(text.encode(), preset=0),
    "zstd": lambda text: run(need("zstd"), input=text.encode()).stdout,
}


@each_format
def test_logs_as_people_save_them(writer):
    text = log_text(writer, STEPS)
    expected = read(text)
    for name, save in SAVED.items():
        assert read(save(text)) == expected, name


@pytest.mark.parametrize("prefix", ["2026-03-01T10:00:00.123Z ", "[ 12.5] ", "sim-1  | INFO: "])
@each_format
def test_log_prefixes(writer, prefix):
    text = log_text(writer, STEPS)
    assert read(re.sub(r"(?m)^(?=.)", prefix, text)) == read(text)


@each_format
def test_unknown_lines_are_counted_and_the_first_is_shown(writer):
    lines = list(writer(STEPS))
    text = "\n".join([*lines[:6], "hello \x07world", *lines[6:], "bye", ""])
    warning = "standard input: skipped 2 unknown lines; the first is line 7: hello \\x07world"
    assert read(text, warning=warning) == read(log_text(writer, STEPS))


@each_format
def test_a_cut_last_line_is_never_misread(writer):
    if writer is logs.nemu:  # its count comes last, and here the cut must be in an instruction
        text = f"{logs.nemu_count(5)}\n" + log_text(logs.cut_nemu, STEPS[:5])
    else:
        text = log_text(writer, STEPS[:5])
    whole = read(text)
    start = text.rindex("\n", 0, -1) + 1
    for end in range(start + 1, len(text), 3):
        done = symtrail("trace", "show", "--format", "json", "-", input=text[:end])
        if done.stderr:
            assert "the last, which is cut short" in done.stderr
        elif text[start:end].strip() and writer is not logs.execlog:
            assert read(text[:end]) == whole, text[start:end]
        assert done.stdout.count("\n") in (4, 5)


@pytest.mark.parametrize("tool", ["gzip", "zstd", "xz"])
def test_cut_compressed_data_gives_what_it_has(tool):
    steps = list(run_of(3000))
    data = run(need(tool), "-1", input=log_text(logs.spike_commits, steps).encode()).stdout
    done = symtrail("trace", "show", "--last", 1, "-", input=data[: len(data) * 3 // 4])
    assert b"the compressed data is cut short" in done.stderr
    index, pc = done.stdout.split()[1:3]
    assert int(index) > 4000
    assert int(pc, 16) == steps[int(index)].pc


@pytest.mark.parametrize("writer", [logs.nemu, logs.qemu, logs.spike_l, logs.ibex])
def test_a_long_log_of_repeated_lines_in_any_order(writer):
    """It spans many reads and batches, and no line has a steady successor."""
    rng = random.Random(6)
    steps = []
    while len(steps) < 40000:
        first = rng.randrange(len(STEPS))
        steps += STEPS[first : first + rng.randrange(1, 9)]
    text = log_text(writer, steps) + "the end\n"
    done = symtrail("trace", "show", "-", input=text)
    assert [int(line[12:22], 16) for line in done.stdout.splitlines()] == [s.pc for s in steps]
    assert f"line {text.count(chr(10))}: the end" in done.stderr


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "it is empty"),
        (b"hello\n", "--log-format names the format"),
        (b"\x7fELF\x02\x01\x01", "it is an ELF file"),
        (log_text(logs.nemu, []).encode(), "turn ITRACE on"),
        (b"IN: main\n0x80000000:  1141   addi sp,sp,-16\n", "-d exec"),
        (gzip.compress(b"x" * 99, mtime=0)[:-8] + bytes(8), "fails its checksum"),
    ],
)
def test_what_is_no_log_is_refused_with_the_cause(tmp_path, content, message):
    (tmp_path / "log").write_bytes(content)
    done = symtrail("trace", "show", tmp_path / "log", status=1)
    assert done.stderr.startswith(f"symtrail: {tmp_path / 'log'}: ")
    assert message in done.stderr


def test_a_format_can_be_forced():
    rows = log_text(logs.riscv_dv, STEPS).split("\n", 1)[1]
    assert pcs(read(rows, "--log-format", "riscv-dv")) == [step.pc for step in STEPS]


def test_nemu_count_and_verdict():
    text = log_text(logs.cut_nemu, STEPS) + (
        "[src/cpu/cpu-exec.c:9 cpu_exec] nemu: \x1b[1;31mHIT BAD TRAP\x1b[0m at pc = 0x80000008\n"
        "[src/cpu/cpu-exec.c:3 statistic] total guest instructions = 12,345\n"
    )
    last = read(text, warning="NEMU ran 12345 instructions and logged 16; raise TRACE_END")[-1]
    assert (last["verdict"], last["failed"]) == ("HIT BAD TRAP at pc = 0x80000008", True)


def test_a_nemu_log_with_neither_verdict_nor_count_is_cut():
    text = log_text(logs.cut_nemu, STEPS)
    assert read(text, warning="the log is cut")[-1]["cut"] is True
    assert "is cut here" in symtrail("trace", "show", "--last", 1, "-", input=text).stdout
    for command in ("calls", "profile", "branch"):
        assert "the log is cut" in symtrail("trace", command, "-", input=text).stderr

    verdict = "[src/cpu/cpu-exec.c:9 cpu_exec] nemu: HIT GOOD TRAP at pc = 0x80000008\n"
    for whole in (text + verdict, log_text(logs.nemu, STEPS)):
        assert "cut" not in read(whole)[-1]


def test_nemu_users_own_ring_is_not_read_again():
    ring = "     0x8000001a: 80 82       ret\n --> 0x80000008: 00 70 03 13 li t1, 7\n"
    assert len(read(log_text(logs.nemu, STEPS) + ring, warning="2 unknown lines")) == len(STEPS)


def test_xlen_decides_what_bits_mean():
    def text(line, *flags):
        return read(f"{line}\n{logs.nemu_count(1)}\n", *flags)[0]["text"]

    assert text("0x80000000: 25 05       c.jal") == "jal 0x80000620"
    assert text("0x0000000080000000: 25 05       c.addiw") == "addiw a0, a0, 1"
    assert text("0x80000000: 25 05       c", "--xlen", 64) == "addiw a0, a0, 1"
    assert read('0, 0x100, 0x2505, "a"\n0, 0x102, 0x1, "b"\n')[0]["text"] == "addiw a0, a0, 1"


def test_spike_traps_harts_and_all_kinds_of_field():
    rows = read(
        "(spike) core   0: >>>>  main\n"
        "core   0: 0x80000010 (0x00052283) lw      t0, 0(a0)\n"
        "core   0: exception trap_load_access_fault, epc 0x80000010\n"
        "core   0:           tval 0x00000004\n"
        "core   1: 3 0x80000020 (0x30529073) c773_mtvec 0x80002000\n"
        "core   1: 1 0x80000024 (0x00b5252f) x10 0x00000001 mem 0x80001000"
        " mem 0x80001000 0x00000003\n"
        "core   1: 0 0x80000028 (0x00053087) f1  0x3ff0000000000000 mem 0x80001008\n"
        f"core   1: 3 0x8000002c (0x02056087) e32 mf2 l2 v1  0x{'0' * 32}"
        " mem 0x00000010 mem 0x00000014\n"
        "core   1: exception interrupt #7, epc 0x80000030\n"
        "*** FAILED *** (tohost = 3)\n"
    )
    assert [row["hart"] for row in rows] == [0, 1, 1, 1, 1]
    trap = {"hart": 0, "interrupt": False, "cause": 5, "epc": "0x80000010", "tval": "0x4"}
    assert rows[0]["traps"] == [trap]
    assert [writes(row) for row in rows[1:4]] == [
        {"mtvec": 0x80002000},
        {"a0": 1},
        {"ft1": 0x3FF0000000000000},
    ]
    assert accesses(rows[2]) == [("load", 0x80001000, 4), ("store", 0x80001000, 4)]
    assert accesses(rows[3]) == [("load", 0x80001008, 8)]
    assert accesses(rows[4]) == [("load", 0x10, 4), ("load", 0x14, 4)]
    assert (rows[4]["traps"][0]["interrupt"], rows[4]["traps"][0]["cause"]) == (True, 7)
    assert rows[4]["failed"]


def test_spike_old_spellings():
    rows = read(
        "core   0: 0xffffffff80000000 (0x00700313) li      t1, 7\n"
        "3 0x80000000 (0x00700313) x 6 0x00000007\n"
        "core   0: 3 0x80000004 (0x00550023) mem 0x80001000 0x7\n"
    )
    assert pcs(rows) == [0x80000000, 0x80000004]
    assert writes(rows[0]) == {"t1": 7}
    assert rows[1]["mem"] == [{"op": "store", "address": "0x80001000", "size": 1, "value": "0x7"}]


def test_spike_folded_loops():
    loop = "core   0: 0x80000000 (0x0000a001) c.j     pc + 0\n"
    commit = "core   0: 3 0x80000000 (0xa001)\n"
    assert len(read(f"{loop}core   0: Executed 20 times\n")) == 20
    assert len(read(f"{loop}{commit * 3}core   0: Executed 3 times\n")) == 3

    version1 = read(
        "core   0: 0x000000000000100c (0x0182a283) lw      t0, 24(t0)\n"
        "core   0: 0xffffffff80000000 (0x0000006f) j       pc + 0x0\n"
        "core   0: Executed 20 times\n"
    )
    assert pcs(version1) == [0x100C] + [0x80000000] * 0x20


def trace_line(pc, hart=0, host=0x7F00):
    return f"Trace {hart}: {host + pc:#x} [00000000/{pc:08x}/00109003/ff000201] \n"


def stopped_line(pc):
    return f"Stopped execution of TB chain before {0x7F00 + pc:#x} [{pc:08x}] \n"


def test_qemu_stopped_cancels_the_right_harts_line():
    lines = [trace_line(16), trace_line(20), stopped_line(20), trace_line(20), trace_line(24)]
    assert pcs(read("".join(lines))) == [16, 20, 24]

    lines = [trace_line(16, 0), trace_line(16, 1), stopped_line(16)]
    lines += [trace_line(20, 1), trace_line(16, 0), trace_line(20, 0)]
    ran = [(row["hart"], row["pc"]) for row in read("".join(lines))]
    assert ran == [(1, "0x10"), (1, "0x14"), (0, "0x10"), (0, "0x14")]


def test_qemu_code_that_changes_at_one_address():
    def translation(bits, host):
        return f"IN: \n0x00000010:  {bits}    text\n\n" + trace_line(16, host=host)

    text = translation("4505", 0x100) + trace_line(16, host=0x100) + translation("4509", 0x200)
    text += trace_line(16, host=0x100) + translation("450d", 0x100) + trace_line(16, host=0x100)
    assert [row["text"] for row in read(text)] == [f"li a0, {n}" for n in (1, 1, 2, 1, 3, 3)]


@pytest.mark.parametrize(
    "fields", ["00000000/0000000080000010/00109003/ff020201", "00000000/80000010/0x3"]
)
def test_qemu_other_versions(fields):
    [row] = read(f"Trace 0: 0x7f0000000100 [{fields}] main\n")
    assert (row["pc"], row["bits"], row["text"]) == ("0x80000010", None, None)


def test_qemu_execlog_devices():
    [row] = read('1, 0x80000014, 0x550023, "sb t0,0(a0)", store, 0x10000000, serial\n')
    assert row["hart"] == 1
    assert row["mem"] == [{"op": "store", "address": "0x10000000", "size": 1, "device": True}]


def test_ibex_old_and_new_spellings():
    rows = read(
        "10\t1\t00000100\t00552023\tsw\tx5,0(x10)\t x5:0x0000002a PA:0x00001000 store:0x0000002a"
        " load:0x00000000\n"
        "20\t2\t00000104\t00052283\tlw\tx5,0(x10)\t x5=0x0000002a PA:0x00001000 store:0x00000000\n"
        "30\t3\t00000108\t00550023\tsb\tx5,0(x10)\t PA:0x00001000 store:0x??????2a\n"
        "40\t4\t0000010c\t00000073\t-->ecall\t\n"
        "50 ns\t5\t00000200\t    0001\t==>c.nop\t  x0=0x00000000\n"
        "60\t6\t00000202\tfe112e23\tsw\tx1,-4(x2)\t PA:0x00000ffc store:0x00000001"
        " expand_insn: (0xb842 cm.push\t{ra},-16)\n"
        "70\t7\t00000202\tff010113\taddi\tx2,x2,-16\t  x2=0x00000ff0"
        " expand_insn: (0xb842 cm.push\t{ra},-16)\n"
    )
    assert pcs(rows) == [0x100, 0x104, 0x108, 0x10C, 0x200, 0x202]
    assert [row["mem"] for row in rows[:3]] == [
        [{"op": "store", "address": "0x1000", "size": 4, "value": "0x2a"}],
        [{"op": "load", "address": "0x1000", "size": 4}],
        [{"op": "store", "address": "0x1000", "size": 1, "value": "0x2a"}],
    ]
    assert rows[3]["traps"][0]["epc"] == "0x10c"
    assert writes(rows[4]) == {}
    assert (accesses(rows[5]), writes(rows[5])) == ([("store", 0xFFC, 4)], {"sp": 0xFF0})


def test_ibex_a_time_stamp_does_not_shift_the_columns():
    assert pcs(read("1700000000.5 20\t12345678\t00000100\t00000013\tnop\t\n")) == [0x100]


def test_a_mention_of_another_format_does_not_mislead():
    text = "[src/a.c:1 f] Log is written to IN: x\n" + log_text(logs.nemu, STEPS)
    assert len(read(text)) == len(STEPS)


def test_compressed_instructions_that_are_logged_expanded():
    """As by CV32E40P. Both encodings of the second expand alike."""
    rows = read(
        "100.000 ns 10 80000004 01500513     c.li x10, 21 x10=00000015\n"
        "110.000 ns 11 80000006 ff010113     c.addi16sp x2, -16 x2=80001ff0\n"
        "120.000 ns 12 80000008 ff010113     c.addi x2, -16 x2=80001fe0\n"
        "130.000 ns 13 8000000a ff010113     addi x2, x2, -16 x2=80001fd0\n"
    )
    assert [row["bits"] for row in rows] == ["0x4555", "0x717d", "0x1141", "0xff010113"]


def test_a_result_that_comes_late():
    """As in Rocket's commit log."""
    rows = read(
        "3 0x8000001c (0x02b55533) x10 p10 0xXXXXXXXXXXXXXXXX\n"
        "3 0x80000020 (0x00300593) x11 0x00000003\n"
        "x10 p10 0x00000007\n"
    )
    assert [*map(writes, rows)] == [{"a0": 7}, {"a1": 3}]


def test_ibex_bubbles_are_not_a_jump_to_null():
    bubble = "20\t0\t00000000\t0000\tc.unimp\t\n"
    jump = "10\t0\t00000100\t00098067\tjalr\tx0,x19,0\t x19:0x{:08x}\n"
    assert pcs(read(jump.format(0x200) + bubble, warning="pipeline bubble")) == [0x100]
    assert pcs(read(jump.format(0) + bubble)) == [0x100, 0]


def test_riscv_dv_from_a_spreadsheet():
    [row] = read(
        "Binary;instr_str;PC;gpr;csr\n"
        '700313;"li ""t1""; 7";80000004;"t1:00000007;a0:1";mepc:8\n;;;;\n'
    )
    assert (row["pc"], row["text"]) == ("0x80000004", "li t1, 7")
    assert writes(row) == {"t1": 7, "a0": 1, "mepc": 8}


# For each sample: a pattern for the pc of each instruction, and the warning that it earns.
SAMPLES = {
    "nemu-rv32-cputest.log": (r"^0x(\w+):", None),
    "nemu-rv32-hello.log": (r"^0x(\w+):", None),
    "nemu-rv32-yield-os.log": (r"^0x(\w+):", "the log is cut"),
    "nemu-rv64-hello.log": (r"^0x(\w+):", None),
    "spike-rv32-arith.log": (r"core   0: 0x(\w+)", None),
    "spike-rv64-trap.log": (r"core   0: 0x(\w+)", "the first is line 40: terminate called"),
    "ibex-simple-system.log": (r"^ *\d+\t *\d+\t(\w+)", None),
    "ibexfmt-rv32-arith.log": (r"^ *\d+\t *\d+\t(8\w+)", "bubble"),
    "dv-arith-core.csv": (r"^(8\w+),", None),
    "dv-arith-spike.csv": (r"^(8\w+),", None),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_samples(name):
    pattern, warning = SAMPLES[name]
    path = shared(f"samples/trace/{name}")
    rows = show(path, warning=warning)
    text = path.read_text()
    assert pcs(rows) == [int(pc, 16) for pc in re.findall(pattern, text, re.M)]
    assert not any(row["text"].startswith(".insn") for row in rows)
    if stated := re.search(r"total guest instructions = ([\d,]+)", text):
        assert len(rows) == int(stated[1].replace(",", ""))
        assert rows[-1]["failed"] is False


@pytest.mark.parametrize("state", ["priv   =   M\n V      =   0", "priv   VS\n V   1\n elp   0"])
def test_register_dumps_of_qemu_11(state):
    """RV64, with a pc of 8 digits. In RV32 these bits are c.jal."""
    log = "IN: \n0x80000000:  2505  addiw a0,a0,1\n\nIN: \n0x80000002:  0001  nop\n\n"
    for pc, a0 in [(0x80000000, 0), (0x80000002, 1)]:
        log += f"Trace 0: 0x7f00{pc:x} [001411ad/{pc:016x}/02c24003/ff022201] \n {state}\n"
        log += f" pc            {pc:x}\n x0/zero  {0:016x} x10/a0   {a0:016x}\n"
    first = read(log)[0]
    assert (first["text"].split()[0], writes(first)) == ("addiw", {"a0": 1})


@pytest.mark.parametrize("writer", [logs.spike, logs.spike_commits, logs.ibex, logs.riscv_dv])
@pytest.mark.parametrize("command", ["show", "profile"])
def test_a_line_reads_the_same_when_only_its_values_are_new(writer, command):
    """A colour code on each line keeps the reader from learning it, which gives the twin."""
    generator = random.Random(writer.__name__)
    steps = [
        step._replace(write=(*step.write[:2], generator.getrandbits(32))) if step.write else step
        for step in run_of(600)
    ]
    lines = log_text(writer, steps).splitlines()
    for at in generator.sample(range(20, len(lines)), 150):
        place = generator.randrange(len(lines[at]))
        lines[at] = lines[at][:place] + generator.choice("\0\1\2 9aFgx") + lines[at][place + 1 :]

    def output(prefix):
        text = "".join(f"{prefix}{line}\n" for line in lines)
        done = symtrail("trace", command, "--format=json", "-", input=text)
        return done.stdout, done.stderr

    assert output("") == output("\x1b[0m")
