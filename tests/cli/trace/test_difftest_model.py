"""Live DiffTest against the model: what it compares, and what it leaves to the core."""

import re

import pytest

from support import riscv
from support.difftest import SOURCES, image_of, line_of
from support.scripted_dut import BASE, call, play, step
from support.tools import BUILD, BUILD_TIMEOUT, PROGRAMS, ROOT, need, package, run, symtrail

HANDLER, DATA = 0x80000400, 0x80001000
A0, A1, F0 = 10, 11, 32
FCSR, MSTATUS, MIE, MTVEC, MEPC, MCAUSE = (64 + n for n in (3, 0x300, 0x304, 0x305, 0x341, 0x342))
TIMER = 1 << 31 | 7

WITH_HANDLER = call("set", MTVEC, HANDLER)


@pytest.mark.parametrize("pc", [0, 0x30000000])
def test_ram_and_the_reset_pc_are_anywhere(pc):
    store = step("lui sp, 0xf000", {2: 0x0F000000}) + call("store", 0x0F000000, 4, 0x0F000000)
    store += step("sw sp, 0(sp)")
    assert play(store, step("lbu a0, 3(sp)", {A0: 0x0F}), pc=pc) == "same"
    assert play(store, step("lbu a0, 3(sp)", {A0: 1}), pc=pc).startswith("a0 is 0x00000001, but")


def test_it_says_that_the_reference_trapped():
    halt = play(step("ebreak"))
    assert halt.startswith("the reference trapped (breakpoint, mcause 3), but the DUT went on; ")
    assert "symtrail_difftest_skip_ref" in halt
    assert play(call("skip"), step("ebreak")) == "same"

    astray = play(WITH_HANDLER, step("ecall", to=HANDLER + 8))
    assert astray.endswith("has 0x80000400; the reference trapped (ecall from M-mode, mcause 11)")
    assert "illegal instruction" in play(step("li a6, 0"), registers=16)


def test_what_a_skipped_instruction_stores_or_writes_to_a_csr_counts():
    start = call("copy", DATA, 0) + step("lui a1, 0x80001", {A1: DATA})
    half = call("skip") + call("store", DATA, 2, 0x3C00) + step("fsh f0, 0(a1)")
    assert play(start, half, step("lw a0, 0(a1)", {A0: 0x3C00})) == "same"
    assert "has 0x00003c00" in play(start, half, step("lw a0, 0(a1)", {A0: 0}))

    write = call("set", MEPC, 0) + call("skip") + step("csrw mepc, a1")
    assert play(start, write, step("csrr a0, mepc", {A0: DATA})) == "same"


def test_state_that_nobody_has_set_is_the_cores_until_it_is_seen():
    read = step("csrr a0, mstatus", {A0: 0x1800})
    assert play(read, read) == "same"
    assert "but the reference has 0x00001800" in play(read, step("csrr a0, mstatus", {A0: 0x1880}))
    assert "a0 is 0x00001800" in play(call("set", MSTATUS, 0x1880), read)

    assert play(step("lb a0, 64(zero)", {A0: 0xFFFFFF80})) == "same"
    assert "has 0xffffff80" in play(step("lb a0, 64(zero)", {A0: 0x80}))


def test_where_a_trap_is_the_cores_choice_a_watched_cause_must_still_fit():
    def misaligned(cause):
        watch = WITH_HANDLER + call("watch", MCAUSE, 4)
        return play(watch, step("lw a0, 1(zero)", {MCAUSE: cause}, HANDLER))

    assert misaligned(4) == misaligned(5) == "same"
    assert misaligned(6).startswith("the next pc is 0x80000400, but the reference has 0x80000004")


def test_watched_csrs_and_floats_are_compared_at_each_step():
    watch = WITH_HANDLER + call("watch", MEPC, 4) + call("watch", MCAUSE, 4)
    assert play(watch, step("ecall", {MEPC: BASE, MCAUSE: 11}, HANDLER)) == "same"
    assert play(watch, step("ecall", {MEPC: BASE + 4, MCAUSE: 11}, HANDLER)).startswith(
        "mepc is 0x80000004, but the reference has 0x80000000"
    )
    assert play(watch, step("nop", {MCAUSE: 1})).startswith("mcause is 0x00000001")

    one, three, third, inexact = 0x3F800000, 0x40400000, 0x3EAAAAAB, 1
    floats = call("write", F0 + 1, one) + call("write", F0 + 2, three)
    floats += [line for number in (F0, F0 + 1, F0 + 2, FCSR) for line in call("watch", number, 4)]
    assert play(floats, step("fdiv.s f0, f1, f2", {F0: third, FCSR: inexact})) == "same"
    assert play(floats, step("fdiv.s f0, f1, f2", {F0: third - 1, FCSR: inexact})).startswith("ft0")
    assert play(floats, step("fdiv.s f0, f1, f2", {F0: third})).startswith("fcsr is 0x00000000")


def test_warl_bits_follow_the_core_and_the_others_do_not():
    write = step("li a1, 0x7ff", {A1: 0x7FF}) + step("csrw mie, a1") + step("csrw mscratch, a1")
    assert play(write, step("csrr a0, mie", {A0: 0x88})) == "same"
    assert play(write, step("csrr a0, mie", {A0: 0x888})) != "same"  # that bit was written as 0
    assert play(write, step("csrr a0, mscratch", {A0: 0xFF})) != "same"


def test_an_sc_may_fail_but_not_succeed_without_an_lr():
    reserve = step("lr.w a0, (zero)", {A0: 0})
    assert play(reserve, step("sc.w a1, zero, (zero)", {A1: 1})) == "same"
    succeed = call("store", 0, 4, 0) + step("sc.w a1, zero, (zero)", {A1: 0})
    assert play(reserve, succeed) == "same"
    assert play(succeed).startswith("a1 is 0x00000000, but the reference has 0x00000001")


def test_a_misaligned_access_may_trap_unless_the_isa_says_otherwise():
    traps = WITH_HANDLER + step("lw a0, 1(zero)", to=HANDLER) + step("csrr a0, mcause", {A0: 4})
    assert play(traps) == play(WITH_HANDLER, step("lw a0, 1(zero)", {A0: 5})) == "same"

    known = call("copy", 0, 0) + call("copy", 4, 0)
    assert play(known, traps, isa="rv32i_zicclsm").startswith("the next pc is 0x80000400")


def test_extensions_are_those_that_the_core_shows_or_the_isa_names():
    refuses, runs = step("mul a0, a0, a0", to=HANDLER), step("mul a0, a0, a0")
    assert play(WITH_HANDLER, refuses) == play(WITH_HANDLER, runs) == "same"
    assert play(WITH_HANDLER, runs, refuses).startswith("the next pc is")
    assert play(WITH_HANDLER, refuses, isa="rv32im").startswith("the next pc is")
    assert "trapped (illegal instruction" in play(WITH_HANDLER, runs, isa="rv32i")
    assert "is no ISA string of RV32" in play(isa="x86")


def test_a_core_without_user_mode_stays_in_machine_mode():
    leave = WITH_HANDLER + step("csrw mstatus, zero") + call("set", MEPC, BASE + 8) + step("mret")
    for cause in (8, 11):
        call_back = step("ecall", to=HANDLER) + step("csrr a0, mcause", {A0: cause})
        assert play(leave, call_back) == "same"
    assert play(leave, step("csrr a0, mscratch")) == "same"
    assert "illegal instruction" in play(leave, step("csrr a0, mscratch"), isa="rv32iu")


def test_an_interrupt_must_be_enabled():
    taken = WITH_HANDLER + call("interrupt", TIMER, HANDLER)
    assert play(taken) == "interrupt 7 is disabled in the reference"
    assert play(step("csrsi mstatus, 8"), taken, step("csrr a0, mcause", {A0: TIMER})) == "same"
    assert "disabled" in play(step("csrsi mstatus, 8"), call("set", MIE, 8), taken)


def test_an_instruction_that_the_model_lacks_is_not_the_cores_fault():
    assert re.match(
        r"the model lacks flh \(0x\w{8}\), so the DUT may be", play(step("flh f0, 0(a0)"))
    )
    assert "lacks cm.push" in play(step("cm.push {ra}, -16", {2: 0xFFFFFFF0}))
    assert play(WITH_HANDLER, step("flh f0, 0(a0)", to=HANDLER)) == "same"
    assert play(call("skip"), step("flh f0, 0(a0)"), step("fmv.x.w a0, f0", {A0: 9})) == "same"


def test_other_bits_than_memory_has_are_a_difference():
    assert play(call("copy", BASE, 0x13), step("li zero, 1")).startswith("the instruction is")


def test_a_wrong_call_stops_the_run():
    assert "neither an f register nor a CSR" in play(call("set", A0, 1))
    assert "4 or 8 bytes" in play(call("watch", MEPC, 2))


def documented(page, heading):
    """The C++ in that section of a page."""
    section = (ROOT / "docs/trace" / page).read_text().partition(f"# {heading}\n")[2]
    return section.partition("```c++\n")[2].partition("```")[0]


@pytest.mark.slow
@pytest.mark.unsanitized
def test_picorv32_in_lockstep_as_the_manual_says(tmp_path):
    core = package("pip", "pythondata-cpu-picorv32") / "pythondata_cpu_picorv32/verilog/picorv32.v"
    sign = "instr_sra || instr_srai ? reg_op1[31]"
    planted = core.read_text().replace(sign, f'{sign} && !$test$plusargs("bug")')
    (tmp_path / "picorv32.v").write_text(planted)
    (tmp_path / "trace.inc").write_text(documented("library.md", "In a Verilator test bench"))
    (tmp_path / "difftest.inc").write_text(documented("difftest.md", "With an RVFI core"))

    features = "BARREL_SHIFTER COMPRESSED_ISA ENABLE_FAST_MUL ENABLE_DIV".split()
    flags = ["-DRISCV_FORMAL", "--top-module", "picorv32", "-Wno-fatal", "-Wno-lint"]
    flags += [*(f"-G{name}=1" for name in features), "-GPROGADDR_RESET=32'h80000000"]
    flags += ["-CFLAGS", f"-I{ROOT}/include -I{tmp_path}"]
    flags += ["-LDFLAGS", f"-L{BUILD} -lsymtrail-trace -Wl,-rpath,{BUILD}"]
    flags += ["-MAKEFLAGS", "OPT_GLOBAL=-O0 OPT_FAST=-O0"]
    sources = ["picorv32.v", PROGRAMS / "verilator/picorv32.cpp"]
    verilator = [need("verilator"), "--cc", "--exe", "--build"]
    run(*verilator, *sources, *flags, cwd=tmp_path, timeout=BUILD_TIMEOUT)

    def simulate(source, *plusargs, status):
        program = riscv.build(
            tmp_path / "elf", source, extensions="imc", flags=["-O2", "-DNO_CSRS"]
        )
        command = ["obj_dir/Vpicorv32", image_of(program), program, "core.trace", *plusargs]
        return run(*command, cwd=tmp_path, status=status), riscv.symbols(program)

    assert simulate(SOURCES / "mixed.c", status=0)[0].stdout == "ok\n"
    verdict = symtrail("trace", "diff", tmp_path / "core.trace").stdout
    assert re.match(
        r"The log agrees .* \d\d,\d{3} instructions .* registers, accesses and", verdict
    )

    done, labels = simulate(SOURCES / "probes.S", "+bug", status=1)
    wrong = f"pc {labels['bug_sra']:#x}: a0 is 0x7ffffffe, but the reference has 0xfffffffe"
    assert wrong in done.stderr
    assert re.search(rf"--> .*probes\.S:{line_of('sra')}\b", done.stderr)
    verdict = symtrail("trace", "diff", tmp_path / "core.trace", status=3).stdout
    assert f"differs in a0, at {labels['bug_sra']:#x}" in verdict
