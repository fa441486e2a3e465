"""symtrail trace diff with one log, which the model checks; and the endings of a comparison."""

import json

import pytest

from support import riscv, riscv_random
from support.difftest import BUGS, emulate, encode, guest, label_of
from support.tools import symtrail

BASE = 0x80000000


def diff(*arguments, status=0):
    return json.loads(
        symtrail("trace", "diff", "--format", "json", *arguments, status=status).stdout
    )


@pytest.fixture
def log(tmp_path):
    """Writes Spike's commit log. A line is `INSTRUCTION | EFFECTS`, or a pc to go on at."""

    def write(*lines, name="log"):
        pc, text = BASE, ""
        for line in lines:
            if isinstance(line, int):
                pc = line
                continue
            instruction, _, effects = line.partition(" | ")
            bits = encode(instruction)
            text += f"core   0: 3 {pc:#010x} ({bits:#010x}) {effects}\n"
            pc += 4 if bits % 4 == 3 else 2
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


@pytest.fixture(scope="module")
def probes(tmp_path_factory):
    return guest(tmp_path_factory.mktemp("probes"), "probes.S")


@pytest.mark.parametrize("bug", [bug for bug in BUGS if bug != "zero"])
def test_each_planted_bug_is_found_without_a_second_log(probes, bug, tmp_path):
    emulate(probes, "--bug", bug, "--limit", 999, "--record", tmp_path / "trace", status=None)
    result = diff(tmp_path / "trace", status=3)
    field = BUGS[bug][0]
    place = result["previous_pc" if field == "pc" else "pc"]
    assert (result["field"], int(place, 16)) == (field, riscv.symbols(probes)[label_of(bug)])


def test_it_follows_devices_counters_and_interrupts(tmp_path):
    program = guest(tmp_path, "devices.c")
    emulate(program, "--record", tmp_path / "trace")
    result = diff(tmp_path / "trace")
    assert result["model"]["interrupts"] > 0 and result["model"]["results_from_log"] > 0
    assert result["model"]["unknown_results"] == result["excused"] == 0


def test_memory_is_learned_from_the_log(log):
    point = "auipc a1, 1 | x11 0x80001000"
    first = "lw a0, 0(a1) | x10 0x1234f678 mem 0x80001000"
    assert diff(log(point, first, "lb a0, 1(a1) | x10 0xfffffff6 mem 0x80001001"))["same"]

    wrong = log(point, first, "lb a0, 1(a1) | x10 0x00000034 mem 0x80001001")
    report = symtrail("trace", "diff", wrong, status=3).stdout
    assert "reference  0xfffffff6\nIt loads from 0x80001001. If a device" in report
    assert diff("--device", "0x80001000+4", wrong)["same"]


def test_far_from_code_and_stack_a_new_value_is_a_devices(log):
    uart = ["lui a1, 0x10000 | x11 0x10000000", "sb zero, 0(a1) | mem 0x10000000 0x00"]
    report = symtrail("trace", "diff", log(*uart, "lb a0, 0(a1) | x10 0x00000041")).stdout
    assert "It took a device for the source of 1 load, first at 0x10000000." in report

    # A device does not excuse a lost sign; and where the stack is, there is RAM.
    assert diff(log(*uart, "lb a0, 0(a1) | x10 0x00000080"), status=3)["ref"] == "0xffffff80"
    stack = ["lui sp, 0x10000 | x2 0x10000000", "sw zero, 8(sp) | mem 0x10000008 0x00000000"]
    assert diff(log(*stack, *uart, "lb a0, 0(a1) | x10 0x00000041"), status=3)["field"] == "a0"


def test_a_loop_that_polls_memory_sees_it_change(log):
    def poll(value, *between):
        return [BASE + 4, f"lw a0, 0(a1) | x10 {value:#010x}", *between, "beqz a0, -4"]

    point = "auipc a1, 1 | x11 0x80001000"
    assert diff(log(point, *poll(0), *poll(1)))["excused"] == 1

    store = "sw zero, 8(a1) | mem 0x80001008 0x00000000"
    busy = [point, BASE + 4, "lw a0, 0(a1) | x10 0x00000000", store, "j -8", BASE + 4]
    assert diff(log(*busy, "lw a0, 0(a1) | x10 0x00000001"), status=3)["field"] == "a0"


def test_a_loop_that_counts_is_not_polling(log):
    def turn(count, limit):
        lines = [f"lw a0, 0(a1) | x10 {limit:#010x}", f"addi a2, a2, 1 | x12 {count:#010x}"]
        return [BASE + 4, *lines, "bne a2, a0, -8"]

    point = "auipc a1, 1 | x11 0x80001000"
    result = diff(log(point, *turn(1, 9), *turn(2, 8)), status=3)
    assert (result["index"], result["field"], result["ref"]) == (4, "a0", "0x9")


def test_data_below_the_stack_and_a_heap_elsewhere_are_ram(log):
    stack = ["lui sp, 0x20040 | x2 0x20040000", "sw zero, -4(sp) | mem 0x2003fffc 0x00000000"]

    def misloads(base, words):
        lines = [*stack, f"lui a1, {base >> 12} | x11 {base:#010x}"]
        for at in range(base, base + 4 * words, 4):
            lines += [f"sw zero, 0(a1) | mem {at:#010x} 0x00000000"]
            lines += [f"addi a1, a1, 4 | x11 {at + 4:#010x}"]
        return log(*lines, "lw a0, -4(a1) | x10 0x00000001")

    assert diff(misloads(0x20000000, 1), status=3)["field"] == "a0"
    assert diff(misloads(0xA0000000, 128), status=3)["field"] == "a0"
    assert diff(misloads(0xA0000000, 16))["excused"] == 1

    # Just below 4 GiB, a device may lie right above the code.
    timer = ["lui a1, 0xfff40 | x11 0xfff40000", *(f"lw a0, 0(a1) | x10 {n:#010x}" for n in (1, 2))]
    assert diff(log(0xFFE00000, *timer))["excused"] == 1


def test_an_interrupt_of_the_platform_must_be_enabled_unless_it_is_non_maskable(log):
    def interrupted(enable, cause):
        path = log(f"csr{enable}i mstatus, 8")
        trap = f"core   0: exception interrupt #{cause}, epc 0x80000004\n"
        path.write_text(path.read_text() + trap + "core   0: 3 0x80000400 (0x00000013)\n")
        return path

    assert diff(interrupted("s", 17))["same"] and diff(interrupted("c", 31))["same"]
    assert diff(interrupted("c", 17), status=3)["field"] == "trap cause"


def test_a_jump_to_the_handler_is_an_interrupt_only_if_one_is_enabled(log):
    setup = ["auipc a0, 1 | x10 0x80001000", "csrw mtvec, a0", "csrwi mstatus, 0"]
    handler = [BASE + 0x1000, "csrr a0, mepc | x10 0x80000014"]
    enabled = diff(log(*setup, "csrsi mstatus, 8", "nop", *handler))
    assert enabled["model"]["unexplained_traps"] == 1

    # The instruction at 0x80000014 has been seen before, and it cannot trap.
    loop = [*setup, "nop", "nop", "j -4", BASE + 16, "nop"]
    assert diff(log(*loop, *handler), status=3)["field"] == "pc"


def test_a_missing_write_or_store_is_a_difference(log):
    one, store = "li a0, 1 | x10 0x00000001", "sw a0, 0(a1) | mem 0x80001004 0x00000001"
    result = diff(log(one, "li a0, 2", "nop"), status=3)
    assert (result["field"], result["dut"], result["ref"]) == ("a0", None, "0x2")
    lost = log(one, "auipc a1, 1 | x11 0x80001004", store, "sw a0, 4(a1)", "nop")
    assert diff(lost, status=3)["field"] == "store address"


def patched_code(*fence):
    """It runs `li a0, 1` at BASE + 0x100, and overwrites it with `li a0, 2`."""
    new = encode("li a0, 2")
    start = ["auipc a1, 0 | x11 0x80000000", f"lw a2, 0x200(a1) | x12 {new:#010x}", "jr 0x100(a1)"]
    store = f"sw a2, 0x100(a1) | mem 0x80000100 {new:#010x}"
    return [*start, *runs(1), BASE + 0x180, store, *fence, "jr 0x100(a1)"]


def runs(value):
    return [BASE + 0x100, f"li a0, {value} | x10 {value:#010x}", "jr 0x180(a1)"]


def test_old_code_may_run_until_fence_i(log):
    assert diff(log(*patched_code(), *runs(2)))["same"]
    report = symtrail("trace", "diff", log(*patched_code(), *runs(1))).stdout
    assert "The DUT ran 1 instruction that it had overwritten" in report

    assert diff(log(*patched_code(), *runs(3)), status=3)["field"] == "bits"
    assert diff(log(*patched_code("fence.i"), *runs(1)), status=3)["field"] == "bits"
    assert diff(log(*patched_code("fence"), *runs(1)))["same"]

    again = [*runs(2), *patched_code()[-3:]]
    assert diff(log(*patched_code(), *again, *runs(1)), status=3)["field"] == "bits"


def test_code_that_was_copied_to_a_new_page_must_be_what_was_stored(log):
    new = encode("li a0, 2")
    copy = ["auipc a1, 1 | x11 0x80001000", f"lw a2, 0x200(a1) | x12 {new:#010x}"]
    copy += [f"sw a2, 0(a1) | mem 0x80001000 {new:#010x}", "jr a1", BASE + 0x1000]
    assert diff(log(*copy, "li a0, 1 | x10 0x00000001"), status=3)["field"] == "bits"


@pytest.mark.parametrize(
    "line, name",
    [
        ("flh f0, 0(a0) | f0 0xffff3c00", "flh"),
        ("cm.push {ra}, -16 | x2 0x80000ff0 mem 0x80000ffc 0x00000000", "cm.push"),
        ("vadd.vv v1, v2, v3", "0x022180d7"),
    ],
)
def test_an_instruction_that_the_model_lacks_stops_the_check(log, line, name):
    done = symtrail("trace", "diff", log("auipc sp, 1 | x2 0x80001000", line, "nop"), status=1)
    assert "log: instruction 1, at 0x80000004: the model lacks " in done.stderr
    assert name in done.stderr and done.stdout == ""


def test_the_isa_makes_other_instructions_illegal(log):
    multiplies = log("mul a0, zero, zero | x10 0x00000000", "nop")
    assert diff("--isa", "rv32im", multiplies)["same"]
    assert diff("--isa", "rv32i", multiplies, status=3)["field"] == "trap cause"
    assert (
        "no ISA string" in symtrail("trace", "diff", "--isa", "rv64i", multiplies, status=1).stderr
    )
    symtrail("trace", "diff", "--isa", "rv32i", multiplies, multiplies, status=2)


@pytest.mark.parametrize("has_reference", [False, True])
def test_stop_and_ignore(log, has_reference):
    def run(stored, last):
        store = f"sw zero, 0(zero) | mem 0x00000000 {stored:#010x}"
        return ["nop", store, f"li a0, 1 | x10 {last:#010x}"]

    logs = [log(*run(7, 2)), *[log(*run(0, 1), name="reference")] * has_reference]
    assert diff(*logs, status=3)["field"] == "store value"
    assert diff("--ignore", "stored-values", *logs, status=3)["field"] == "a0"

    result = diff("--ignore", "accesses", "--stop", "0x80000008", *logs)
    assert (result["compared"], result["ended_at"]) == (2, "stop")
    assert "accesses" in result["not_compared"] and "accesses" not in result["fields"]
    assert diff("--ignore", "accesses", "--ignore", "registers", *logs)["same"]
    symtrail("trace", "diff", "--ignore", "pc", *logs, status=2)


def test_a_log_that_never_reaches_the_stop_does_not_pass(log):
    hangs = ["--stop", "0x80000100", log("nop", "j 0")]
    assert diff(*hangs, status=3)["field"] == "end"
    assert diff("--allow-short", *hangs)["ended_early"] == "dut"


def test_a_run_ends_at_tohost(log, tmp_path):
    def program(command):
        code = ["auipc a1, 1", f"li a0, {command}", "sw a0, 0(a1)", "sw zero, 4(a1)", "j .-8"]
        text = ".option norvc; .globl _start; _start:\n" + "\n".join(code)
        elf = riscv_random.assemble(tmp_path / "elf", text + "\n.org 4096; tohost: .dword 0\n", 32)
        lines = ["auipc a1, 1 | x11 0x80001000", f"li a0, {command} | x10 {command:#010x}"]
        lines += [f"sw a0, 0(a1) | mem 0x80001000 {command:#010x}"]
        lines += ["sw zero, 4(a1) | mem 0x80001004 0x00000000"]
        return ["--elf", elf], lines

    elf, lines = program(7)
    short, long = log(*lines[:3], name="short"), log(*lines, "j -8", name="long")
    for logs in ([short], [long], [short, long]):
        result = diff(*elf, *logs)
        assert (result["compared"], result["ended_at"], result["exit_code"]) == (3, "tohost", 3)
    assert "with exit code 3: it fails." in symtrail("trace", "diff", *elf, short).stdout
    assert diff(*elf, log(*lines[:2]), status=3)["field"] == "end"

    # An even value is a system call, after which the run goes on.
    elf, lines = program(8)
    assert diff(*elf, log(*lines[:3]), log(*lines, name="long"), status=3)["field"] == "end"
