"""Live DiffTest, against a reference written for these tests and against the model."""

import functools
import random
import re

import pytest

from support import riscv
from support.difftest import BUGS, EMULATOR, SHAPES, SOURCES, emulate, guest, label_of, line_of
from support.tools import BUILD, ROOT, need, run

LOCKSTEP = BUILD / "tests/internal/lockstep"


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    """Builds the tests' reference."""
    folder = tmp_path_factory.mktemp("references")

    @functools.cache
    def build(shape, *macros):
        xlen, count = SHAPES[shape]
        path = folder / ("-".join([shape, *macros]) + ".so")
        defines = [f"-D{macro}" for macro in (f"XLEN={xlen}", f"REGISTERS={count}", *macros)]
        run("gcc", "-shared", "-fPIC", *defines, SOURCES / "reference.c", "-o", path)
        return path

    return build


def model_reference(shape):
    return BUILD / f"difftest-{shape}.so"


@pytest.fixture(params=["own", "model"])
def reference(request, own):
    return own if request.param == "own" else model_reference


@pytest.fixture(scope="module")
def probes(tmp_path_factory):
    program = guest(tmp_path_factory.mktemp("probes"), "probes.S")
    return program, riscv.symbols(program)


@pytest.fixture(scope="module")
def lockstep(own, tmp_path_factory):
    @functools.cache
    def image(xlen):
        elf = tmp_path_factory.mktemp("endless") / "endless.elf"
        # The tests' reference knows only the two compressed instructions that the loop asks for.
        riscv.build(elf, SOURCES / "endless.S", xlen=xlen, extensions="im")
        run(need("riscv64-unknown-elf-objcopy"), "-O", "binary", elf, elf.with_suffix(".bin"))
        return elf.with_suffix(".bin")

    def outcome(shape, ref, **events):
        xlen, count = SHAPES[shape]
        words = [LOCKSTEP, own(shape, "READABLE"), ref, xlen, count, image(xlen), 200]
        return run(*words, *(f"{name}={number}" for name, number in events.items())).stdout.strip()

    return outcome


def test_the_tests_know_every_planted_bug():
    usage = run(EMULATOR, status=2).stderr
    assert re.findall(r"^ {6}([\w-]+):", usage, re.M) == list(BUGS)


@pytest.mark.parametrize("bug", BUGS)
def test_it_stops_at_the_planted_bug(reference, probes, bug):
    program, labels = probes
    report = emulate(program, "--diff", reference("rv32"), "--bug", bug, status=3).stderr
    pc, data = labels[label_of(bug)], labels["data"]
    field, wrong, right = BUGS[bug]
    clause = {
        "pc": f"the next pc is {pc + wrong:#010x}, but the reference has {pc + right:#010x}",
        "store size": f"it stores 0xfffffffd (4 bytes) at {data + 4:#x}, "
        f"but the reference has 0xfffd (2 bytes) at {data + 4:#x}",
        "store address": f"it stores 0x05 (1 byte) at {data + wrong:#x}, "
        f"but the reference has 0x05 (1 byte) at {data + right:#x}",
    }.get(field, f"{field} is {wrong:#010x}, but the reference has {right:#010x}")
    assert f", pc {pc:#x}: {clause}\n" in report

    index = re.search(r"stopped at instruction (\d+)", report)[1]
    assert re.search(rf"--> +{index} +(0x)?{pc:x} .*probes\.S:{line_of(bug)}\b", report)
    assert re.search(r"\bprobes\b.*\n.*\bmain\b.*\n.*\b_start\b", report.partition("-->")[2])


def test_devices_counters_and_interrupts_are_no_difference(reference, tmp_path):
    done = emulate(guest(tmp_path, "devices.c"), "--diff", reference("rv32"))
    assert (done.stdout, done.stderr) == ("traps\nticks\n", "")


def random_program(seed):
    """Straight on through every RV32IM computation, access and branch, on awkward values."""
    rng = random.Random(seed)
    values = [0, 1, -1, 31, 32, 2**31, 2**31 - 1, 0x80, 0x8000]
    registers = ["zero", *(f"a{n}" for n in range(8))]
    forms = {
        "{d}, {a}, {b}": "add sub sll slt sltu xor srl sra or and "
        "mul mulh mulhsu mulhu div divu rem remu",
        "{d}, {a}, {immediate}": "addi slti sltiu xori ori andi",
        "{d}, {a}, {shift}": "slli srli srai",
        "{d}, {offset}(t2)": "lb lh lw lbu lhu sb sh sw",
        "{a}, {b}, 1f; addi a0, a0, 1; 1:": "beq bne blt bge bltu bgeu",
    }
    choices = [f"{name} {form}" for form, names in forms.items() for name in names.split()]
    lines = [".globl main", "main: addi t2, sp, -64"]
    for _ in range(1500):
        value = rng.choice([*values, rng.getrandbits(32)])
        lines.append(f"li {rng.choice(registers[1:])}, {value}")
        d, a, b = rng.choices(registers, k=3)
        numbers = {"immediate": rng.randint(-2048, 2047), "shift": rng.randrange(32)}
        lines.append(
            rng.choice(choices).format(d=d, a=a, b=b, offset=rng.randint(-8, 8), **numbers)
        )
    return "\n".join([*lines, "li a0, 0", "ret", ""])


def test_the_emulator_is_right_on_random_instructions(reference, tmp_path):
    (tmp_path / "random.S").write_text(random_program(6))
    assert emulate(guest(tmp_path, tmp_path / "random.S"), "--diff", reference("rv32")).stderr == ""


@pytest.mark.parametrize("shape", SHAPES)
def test_each_width_keeps_step(reference, lockstep, shape):
    assert lockstep(shape, reference(shape), interrupt=18, skip_dut=60, split_store=100) == "same"

    zeros = "0" * (SHAPES[shape][0] // 4 - 1)
    failure = lockstep(shape, reference(shape), flip=57)
    assert failure.startswith("DiffTest stopped at instruction 57, ")
    assert failure.endswith(f": s1 is 0x8{zeros}, but the reference has 0x0{zeros}")


def test_skip_ref_hands_over_the_registers(reference, lockstep):
    assert lockstep("rv32", reference("rv32"), flip=12, skip_ref=12) == "same"


def test_skip_dut_has_a_limit_and_compares_afterwards(own, lockstep):
    late = lockstep("rv32", own("rv32"), skip_dut=11, patience=2)
    assert "instruction 12, " in late and "did not catch up" in late
    assert "instruction 13, " in lockstep("rv32", own("rv32"), skip_dut=11, flip=11)


def test_an_interrupt_that_is_not_told_of_is_a_difference(own, lockstep):
    assert re.search(
        r"instruction 13, .*: pc is", lockstep("rv32", own("rv32"), untold_interrupt=13)
    )


def test_stores_are_checked_without_reading_the_reference(own, lockstep):
    half = lockstep("rv64", own("rv64"), lose_store=0)
    assert re.search(r"it stores nothing, but the reference has 0x\w{4} \(2 bytes\)", half)
    after = int(re.search(r"instruction (\d+)", half)[1]) + 1
    compressed = lockstep("rv64", own("rv64"), wrong_store=after)
    assert f"instruction {after}, " in compressed and "(4 bytes)" in compressed
    assert "(8 bytes)" in lockstep("rv64", own("rv64"), wrong_store=after + 1)


def test_stores_are_compared_with_memory_that_can_be_read(own, lockstep):
    assert lockstep("rv32", own("rv32"), wrong_store=0, flags=0) == "same"
    readable = own("rv32", "READABLE", "CSRS_AFTER")
    assert lockstep("rv32", readable, flags=2) == "same"
    assert "it stores" in lockstep("rv32", readable, wrong_store=0, flags=2)


def test_other_layouts_are_found_or_told(own, lockstep):
    for reference in (own("rv32", "CSRS_BEFORE"), own("rv32", "READABLE", "CSRS_AFTER")):
        # The CSRs must survive skip_ref, or the next trap would go astray.
        assert lockstep("rv32", reference, skip_ref=12) == "same"
    assert lockstep("rv32", own("rv32", "CSRS_BEFORE"), pc_offset=36 * 4) == "same"
    assert lockstep("rv32e", own("rv32")) == "same"


def test_a_reference_that_does_not_fit_is_refused(own, lockstep, tmp_path):
    for shape, path, events, cause in [
        ("rv32", own("rv64"), {}, "264 bytes, which suggests RV64"),
        ("rv64", own("rv32"), {}, "132 bytes, which suggests RV32"),
        ("rv32", own("rv32e"), {}, "16 registers before pc"),
        ("rv32", own("rv32"), {"pc_offset": 132}, "pc_offset is 132"),
        ("rv32", own("rv32", "INCOMPLETE"), {}, "no function difftest_raise_intr"),
        ("rv32", own("rv32", "XIANGSHAN"), {}, "XiangShan"),
        ("rv32", tmp_path / "absent.so", {}, "No such file"),
    ]:
        message = lockstep(shape, path, **events)
        assert str(path) in message and cause in message


def test_the_example_guest_prints_its_averages(own, tmp_path):
    folder = ROOT / "examples/emulator/guest"
    flags = "-march=rv32im -mabi=ilp32 -g -O1 -ffreestanding -nostdlib -T link.ld average.c"
    run(need("riscv64-unknown-elf-gcc"), *flags.split(), "-o", tmp_path / "a.elf", cwd=folder)
    assert (
        emulate(tmp_path / "a.elf", "--diff", own("rv32")).stdout == "6 23 27 16 -16 -53 -35 -5\n"
    )


def test_the_emulator_refuses_what_it_cannot_load(probes, tmp_path):
    (tmp_path / "cut.elf").write_bytes(probes[0].elf.read_bytes()[:200])
    assert "cut short" in emulate(tmp_path / "cut.elf", status=1).stderr
    assert "not an RV32 ELF" in emulate(EMULATOR, status=1).stderr


def test_the_models_memory_is_read_unasked(lockstep):
    assert "it stores" in lockstep("rv64", model_reference("rv64"), wrong_store=0, flags=0)
    assert "it stores nothing" in lockstep("rv64", model_reference("rv64"), lose_store=0)
