"""symtrail trace diff: on the emulator's traces, on QEMU's, on written logs and on the samples."""

import csv
import gzip
import io
import itertools
import json
import re

import pytest

from support import riscv
from support.difftest import BUGS, emulate, guest, label_of, line_of
from support.tools import shared, symtrail
from support.trace_logs import nemu_count


def compare(dut, ref, *flags):
    done = symtrail("trace", "diff", "--format", "json", *flags, dut, ref, status=None)
    assert done.returncode in (0, 3), done.stderr
    result = json.loads(done.stdout)
    assert done.returncode == (0 if result["same"] else 3)
    return result


def difference(result):
    return result["index"], result["field"], result["dut"], result["ref"]


def record(program, path, *flags):
    emulate(program, "--record", path, "--limit", 5000, *flags, status=None)
    return path


@pytest.fixture(scope="module")
def probes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("probes")
    program = guest(folder, "probes.S")
    return program, riscv.symbols(program), record(program, folder / "good.trace")


# A write to x0 shows only when x0 is read, since many cores log such writes.
@pytest.mark.parametrize("bug", [bug for bug in BUGS if bug != "zero"])
def test_it_finds_the_planted_bug(probes, tmp_path, bug):
    program, labels, good = probes
    result = compare(record(program, tmp_path / "bad.trace", "--bug", bug), good, "--elf", program)
    pc = labels[label_of(bug)]
    field, wrong, right = BUGS[bug]
    base = {"pc": pc, "store address": labels["data"]}.get(field, 0)
    assert difference(result) == (result["compared"], field, hex(base + wrong), hex(base + right))
    if field == "pc":
        assert result["previous_pc"] == hex(pc)
    else:
        assert (result["pc"], result["function"]) == (hex(pc), "probes")
        assert result["line"] == line_of(bug)


@pytest.mark.parametrize("bug", ["lb", "bge"])
def test_the_report_has_the_line_the_ring_and_the_stack(probes, tmp_path, bug):
    program, labels, good = probes
    bad = record(program, tmp_path / "bad.trace", "--bug", bug)
    text = symtrail("trace", "diff", "--elf", program, bad, good, status=3).stdout
    assert f"probes.S:{line_of(bug)}:" in text.splitlines()[0]
    assert re.search(rf"--> .*{labels[label_of(bug)]:x} .* {bug} ", text)
    assert re.search(r"\bprobes\b.*\n.*\bmain\b.*\n.*\b_start\b", text.partition("-->")[2])


BASE = 0x80000000
HANDLER = 0x80000100


def step(pc, bits, write=None, load=None, store=None, traps=False):
    return {"pc": pc, "bits": bits, "write": write, "load": load, "store": store, "traps": traps}


def story(time=100, cycles=500, last=7):
    """A run that reads a timer and a counter, passes them through memory, and takes a trap."""
    return [
        step(BASE + 0x00, 0x0200C537, (10, 0x200C000)),  # lui a0, 0x200c
        step(BASE + 0x04, 0x80001137, (2, 0x80001000)),  # lui sp, 0x80001
        step(BASE + 0x08, 0xFF852583, (11, time), load=0x200BFF8),  # lw a1, -8(a0)
        step(BASE + 0x0C, 0xB0002673, (12, cycles)),  # csrr a2, mcycle
        step(BASE + 0x10, 0x00C585B3, (11, time + cycles)),  # add a1, a1, a2
        step(BASE + 0x14, 0x00B12023, store=(0x80001000, time + cycles)),  # sw a1, 0(sp)
        step(BASE + 0x18, 0x00000073, traps=True),  # ecall
        step(HANDLER + 0, 0x00012683, (13, time + cycles), load=0x80001000),  # lw a3, 0(sp)
        step(HANDLER + 4, 0x00700593, (11, 7)),  # li a1, 7
        step(HANDLER + 8, 0x00B12023, store=(0x80001000, 7)),  # sw a1, 0(sp)
        step(HANDLER + 12, 0x00012703, (14, last), load=0x80001000),  # lw a4, 0(sp)
        step(HANDLER + 16, 0x00100793, (15, 1)),  # li a5, 1
    ]


BOOT_ROM = [
    step(0x1000, 0x00000297, (5, 0x1000)),
    step(0x1004, 0x02028593, (11, 0x1020)),
    step(0x1008, 0xF1402573, (10, 0)),
    step(0x100C, 0x0182A283, (5, BASE), load=0x1018),
    step(0x1010, 0x00028067),
]


def spike(steps, listing=True):
    for s in BOOT_ROM + steps:
        place = f"{s['pc']:#010x} ({s['bits']:#010x})"
        if listing:
            yield f"core   0: {place} insn"
        if not s["traps"]:
            write = " x{:<2} {:#010x}".format(*s["write"]) if s["write"] else ""
            load = f" mem {s['load']:#010x}" if s["load"] else ""
            store = " mem {:#010x} {:#010x}".format(*s["store"]) if s["store"] else ""
            yield f"core   0: 3 {place}{write}{load}{store}"
        elif listing:
            yield f"core   0: exception trap_machine_ecall, epc {s['pc']:#010x}"


def commits(steps):
    return spike(steps, listing=False)


def ibex(steps):
    yield "Time\tCycle\tPC\tInsn\tDecoded instruction\tRegister and memory contents"
    for n, s in enumerate(steps):
        write = " x{}={:#010x}".format(*s["write"]) if s["write"] else ""
        load = f" PA:{s['load']:#010x} load:{s['write'][1]:#010x}" if s["load"] else ""
        store = " PA:{:#010x} store:{:#010x}".format(*s["store"]) if s["store"] else ""
        yield f"{20 * n:15}\t{n:10}\t00000000\t0000\tc.unimp\t"
        yield f"{20 * n:15}\t{n:10}\t{s['pc']:08x}\t{s['bits']:08x}\tinsn\tx0\t{write}{load}{store}"


def dv(steps):
    names = {2: "sp"} | {10 + n: f"a{n}" for n in range(8)}
    yield "pc,instr,gpr,csr,binary,mode,instr_str,operand,pad"
    for s in steps:
        if s["write"]:
            yield f"{s['pc']:08x},,{names[s['write'][0]]}:{s['write'][1]:08x},,{s['bits']:08x},3,,,"


def nemu(steps):
    for s in steps:
        yield f"{s['pc']:#010x}: {s['bits'].to_bytes(4, 'big').hex(' ')} insn"
    yield nemu_count(len(steps))


FORMATS = [spike, commits, ibex, dv, nemu]
TIMER = ["--device", "0x2000000+0x10000"]


@pytest.fixture
def log(tmp_path):
    numbers = itertools.count()

    def write(form, steps):
        path = tmp_path / f"{next(numbers)}.log"
        path.write_text("".join(line + "\n" for line in form(steps)))
        return path

    return write


@pytest.mark.parametrize(("one", "other"), itertools.product(FORMATS, repeat=2))
def test_any_two_formats(log, one, other):
    ref = log(other, story())
    result = compare(log(one, story(time=3, cycles=9)), ref, *TIMER)
    rows = 9 if dv in (one, other) else 11 if commits in (one, other) else 12
    assert (result["same"], result["compared"], result["ended_early"]) == (True, rows, None)
    assert ("registers" in result["fields"]) == (nemu not in (one, other))
    assert ("accesses" in result["fields"]) == (not {nemu, dv} & {one, other})

    # The excuse for a register and a word of memory ends when they are written again.
    if nemu not in (one, other):
        result = compare(log(one, story(time=3, last=8)), ref, *TIMER)
        assert (result["pc"], *difference(result)[1:]) == (hex(HANDLER + 12), "a4", "0x8", "0x7")


@pytest.mark.parametrize(("one", "other"), itertools.product(FORMATS, repeat=2))
def test_a_missing_instruction_is_no_gap(log, one, other):
    steps = story()
    result = compare(log(one, steps[:3] + steps[4:]), log(other, steps))
    assert difference(result)[1:] == ("pc", hex(BASE + 0x10), hex(BASE + 0x0C))


def test_only_declared_devices_are_skipped(log):
    dut, ref = log(ibex, story(time=3)), log(spike, story())
    assert difference(compare(dut, ref)) == (2, "a1", "0x3", "0x64")
    assert compare(dut, ref)["ref_index"] == 7
    assert not compare(dut, ref, "--device", "2000000-200bff8")["same"]
    assert compare(dut, ref, "--device", "2000000-200bff9")["excused"] == 4


def test_other_csrs_are_skipped_on_request(log):
    dut, ref = story(cycles=1), story()
    dut[3]["bits"] = ref[3]["bits"] = 0x30102673  # csrr a2, misa
    logs = log(ibex, dut), log(spike, ref)
    assert compare(*logs)["field"] == "a2"
    assert compare(*logs, "--skip-csr", "misa")["same"]
    assert compare(*logs, "--skip-csr", "301")["same"]


@pytest.mark.parametrize(
    ("index", "change", "expected"),
    [
        (8, {"bits": 0x00800593}, ("bits", "0x800593", "0x700593")),
        (8, {"write": None}, ("a1", None, "0x7")),
        (11, {"write": None}, ("a5", None, "0x1")),
        (9, {"store": (0x80001000, 6)}, ("store value", "0x6", "0x7")),
        (9, {"store": (0x80001004, 7)}, ("store address", "0x80001004", "0x80001000")),
        (9, {"store": None}, ("store address", None, "0x80001000")),
        (10, {"load": 0x80001004}, ("load address", "0x80001004", "0x80001000")),
    ],
)
def test_each_field(log, index, change, expected):
    steps = story()
    steps[index] |= change
    assert difference(compare(log(ibex, steps), log(spike, story()))) == (index, *expected)


def test_starts_are_aligned(log):
    steps = story()
    assert compare(log(ibex, steps[2:]), log(spike, steps))["skipped"] == {"dut": 0, "ref": 7}
    assert compare(log(nemu, steps), log(ibex, steps[1:]))["skipped"] == {"dut": 1, "ref": 0}
    apart = compare(log(nemu, steps[:5]), log(nemu, steps[7:]))
    assert difference(apart) == (0, "pc", hex(BASE), hex(HANDLER))

    logs = log(ibex, story(time=3)), log(spike, steps)
    assert compare(*logs, "--start", f"{HANDLER + 4:x}")["compared"] == 4
    assert "never reaches 0x4" in symtrail("trace", "diff", "--start", 4, *logs, status=1).stderr


def test_what_a_boot_rom_leaves_may_differ(log):
    def saving(a1, a3):
        saves = [(0x00B12023, a1), (0x00D12023, a3)]  # sw a1, 0(sp); sw a3, 0(sp)
        return [
            step(BASE + 4 * n, bits, store=(BASE, value)) for n, (bits, value) in enumerate(saves)
        ]

    assert compare(log(ibex, saving(0, 0)), log(spike, saving(0x1020, 0)))["excused"] == 1
    assert not compare(log(ibex, saving(0, 0)), log(spike, saving(0x1020, 0x1020)))["same"]


def test_a_log_that_ends_early(log):
    short, whole = log(ibex, story()[:5]), log(spike, story())
    result = compare(short, whole)
    assert difference(result) == (5, "end", None, hex(BASE + 0x14))
    assert (result["compared"], result["ended_early"]) == (5, "dut")
    assert compare(short, whole, "--allow-short")["same"]

    assert compare(whole, short)["ended_early"] == "ref"
    assert symtrail("trace", "diff", whole, short).stdout.startswith(
        "The reference's log ends early"
    )


@pytest.mark.parametrize("kept", [0, 20, -4])
def test_a_cut_last_line_is_no_difference(log, kept):
    ref = log(spike, story())
    *lines, last = ref.read_text().splitlines(keepends=True)
    ref.write_text("".join(lines) + last[:kept])
    assert compare(log(ibex, story()), ref)["same"]


def test_a_branch_on_a_device_is_pointed_out(log):
    def polling(time, target):
        return [*story(time)[:3], step(BASE + 12, 0x00058463), step(target, 0x13)]  # beqz a1, +8

    logs = log(ibex, polling(1, BASE + 16)), log(spike, polling(0, BASE + 20))
    assert "both may be right" in symtrail("trace", "diff", *TIMER, *logs, status=3).stdout
    logs = logs[0], log(spike, polling(1, BASE + 20))
    assert "both may be right" not in symtrail("trace", "diff", *TIMER, *logs, status=3).stdout


def test_a_difference_far_into_long_logs(log, tmp_path):
    steps = [step(BASE + 4 * (n % 50), 0x00150513, (10, n)) for n in range(40000)]
    ref = tmp_path / "ref.gz"
    ref.write_bytes(gzip.compress(log(commits, steps).read_bytes(), 1))
    steps[39000]["write"] = (10, 1)
    text = "".join(line + "\n" for line in dv(steps))
    report = symtrail("trace", "diff", "--last", 3, "-", ref, input=text, status=3).stdout
    assert report.startswith("Instruction 39000 (the reference's 39005) differs in a0")
    assert re.findall(r"(\d+) +(?:0x)?8000\w+ +00150513", report) == ["38998", "38999", "39000"]


def test_wrong_usage_and_bad_logs(log, tmp_path):
    good = log(nemu, story())
    for flags in (["--device", "5"], ["--device", "9-2"], ["--skip-csr", "x"], ["--start", "main"]):
        assert flags[1] in symtrail("trace", "diff", *flags, good, good, status=2).stderr
    symtrail("trace", "diff", status=2)
    symtrail("trace", "diff", "-", "-", status=2)
    symtrail("trace", "diff", "-o", good, good, good, status=2)
    (tmp_path / "empty").touch()
    for name in ("absent", "empty"):
        assert name in symtrail("trace", "diff", good, tmp_path / name, status=1).stderr


def test_the_samples_of_one_program_agree():
    names = ["ibexfmt-rv32-arith.log", "spike-rv32-arith.log"]
    names += ["dv-arith-core.csv", "dv-arith-spike.csv"]
    paths = [shared(f"samples/trace/{name}") for name in names]
    for dut, ref in itertools.permutations(paths, 2):
        result = compare(dut, ref, "--allow-short")
        assert result["same"] and result["compared"] >= 298 and "registers" in result["fields"]

    rows = list(csv.DictReader(io.StringIO(paths[3].read_text())))
    result = compare(paths[2], paths[3])
    assert (result["compared"], result["skipped"]["ref"]) == (len(rows) - 1, 1)


@pytest.mark.slow
def test_the_emulator_against_qemus_log_and_recording(tmp_path):
    program = guest(tmp_path, "devices.c", "-DNO_INTERRUPTS")
    ours = record(program, tmp_path / "ours.trace")
    riscv.qemu_log(program, tmp_path / "qemu.log", items="exec,nochain,int,cpu")
    symtrail("trace", "record", "-o", tmp_path / "qemu.trace", program)
    count = (tmp_path / "qemu.log").read_text().count("Trace 0:") - 6  # its boot ROM

    for name, field in (("qemu.log", "trap causes"), ("qemu.trace", "accesses")):
        result = compare(ours, tmp_path / name, "--elf", program, "--allow-short")
        assert (result["same"], result["compared"]) == (True, count)
        assert field in result["fields"]
