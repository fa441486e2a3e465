"""The model as NEMU calls it: by the five functions of its ABI alone."""

import ctypes
import random
import sys

import pytest

from support import riscv
from support.difftest import SHAPES, SOURCES, Reference, encode, image_of
from support.tools import BUILD, run

pytestmark = pytest.mark.unsanitized
BASE = 0x80000000


@pytest.fixture(params=SHAPES)
def reference(request):
    return Reference(request.param)


def image(*instructions):
    return b"".join(encode(text).to_bytes(4, "little") for text in instructions)


def test_memory_goes_both_ways_and_replaces_code(reference):
    data = random.Random(1).randbytes(300001)
    back = ctypes.create_string_buffer(len(data))
    reference.copy(BASE + 3, data, len(data), True)
    reference.copy(BASE + 3, back, len(data), False)
    assert back.raw == data

    for bits, a0 in [(0x00100513, 1), (0x00200513, 2), (0x10500073, 0)]:  # li, li, wfi
        reference.start(bits.to_bytes(4, "little"))
        registers = reference.step(1)
        assert (registers[10], registers[-1]) == (a0, BASE + 4)


def test_interrupts_go_to_the_mode_that_should_have_them(reference, tmp_path):
    program = riscv.build(tmp_path / "a.elf", SOURCES / "supervisor.S", xlen=reference.xlen)
    labels = riscv.symbols(program)
    reference.start(image_of(program).read_bytes())
    assert reference.step(40)[-1] == labels["spin"]

    sie, spie, mpie, spp, mpp_s = 1 << 1, 1 << 5, 1 << 7, 1 << 8, 1 << 11
    for code, handler, status in [
        (7, labels["machine_vectors"] + 4 * 7, sie | mpie | mpp_s),
        (5, labels["supervisor_handler"], spie | spp),
    ]:
        cause = 1 << (reference.xlen - 1) | code
        reference.library.difftest_raise_intr(ctypes.c_uint64(cause))
        assert reference.step(0)[-1] == handler
        registers = reference.step(4)
        assert (registers[10] & 0xFFFF, *registers[11:13]) == (status, labels["spin"], cause)
        assert registers[-1] == labels["spin"]


@pytest.mark.parametrize("base", [0, 0x0F000000, 0x30000000])
def test_ram_is_wherever_the_dut_has_it(reference, base):
    reference.start(image("lui sp, 0xf0000", "sw sp, 0(sp)", "lhu a0, 2(sp)"), base)
    registers = reference.step(3)
    assert (registers[10], registers[-1]) == (0xF000, base + 12)


def test_the_settings_give_extensions_and_csrs(monkeypatch):
    monkeypatch.setenv("SYMTRAIL_DIFFTEST", "mstatus=0x1800  RV32I2p1_Zicsr2p0 mtvec=0x100")
    reference = Reference("rv32")
    reference.start(image("csrr a0, mstatus", "csrr a1, misa", "mul a0, a0, a0"))
    registers = reference.step(3)
    rv32_i_s_u = 1 << 30 | 1 << 8 | 1 << 18 | 1 << 20
    assert (*registers[10:12], registers[-1]) == (0x1800, rv32_i_s_u, 0x100)


def test_rv32e_has_no_upper_registers():
    reference = Reference("rv32e")
    reference.start(image("li a5, 1", "li a6, 1"))
    assert (reference.step(1)[-1], reference.step(1)[-1]) == (BASE + 4, 0)


def test_what_cannot_be_told_through_the_abi_ends_the_process(monkeypatch):
    script = f"""if True:
        import ctypes, sys
        model = ctypes.CDLL(sys.argv[1])
        model.difftest_init(0)
        model.difftest_memcpy(ctypes.c_uint32({BASE}), {image("flh f0, 0(a0)")!r}, 4, True)
        model.difftest_exec(1)"""
    command = [sys.executable, "-c", script, BUILD / "difftest-rv32.so"]
    assert "at pc 0x80000000, the model lacks flh" in run(*command, status=1).stderr

    for settings, status, message in [
        ("rv32imac", 0, ""),  # there it is illegal
        ("rv32imafc_zfh", 1, "lacks flh"),
        ("rv64gc", 1, "'rv64gc' is no ISA string of RV32"),
        ("mstatos=1", 1, "'mstatos=1' is not a CSR"),
    ]:
        monkeypatch.setenv("SYMTRAIL_DIFFTEST", settings)
        assert message in run(*command, status=status).stderr
