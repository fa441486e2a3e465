"""The QEMU reference as NEMU calls it: by the five functions alone."""

import ctypes
import random
import sys

import pytest

from support import riscv
from support.difftest import SOURCES
from support.tools import BUILD, need, run

pytestmark = [pytest.mark.slow, pytest.mark.unsanitized]
BASE = 0x80000000


class Reference:
    def __init__(self, name, xlen, count):
        need(f"qemu-system-riscv{xlen}")
        self.library = ctypes.CDLL(BUILD / f"difftest-qemu-{name}.so")
        self.word = ctypes.c_uint32 if xlen == 32 else ctypes.c_uint64
        self.xlen, self.count = xlen, count
        self.library.difftest_init(1234)

    def copy(self, address, buffer, size, to_ref):
        self.library.difftest_memcpy(
            ctypes.c_uint32(address), buffer, ctypes.c_size_t(size), to_ref
        )

    def start(self, image):
        self.copy(BASE, image, len(image), True)
        self.library.difftest_regcpy((self.word * (self.count + 1))(*[0] * self.count, BASE), True)

    def step(self, count):
        """The registers afterwards, and then pc."""
        self.library.difftest_exec(ctypes.c_uint64(count))
        block = (self.word * 40)(*[7] * 40)
        self.library.difftest_regcpy(block, False)
        assert set(block[self.count + 1 :]) == {7}
        return block[: self.count + 1]


@pytest.fixture(params=[("rv32", 32, 32), ("rv32e", 32, 16), ("rv64", 64, 32)], ids=lambda p: p[0])
def reference(request):
    opened = Reference(*request.param)
    yield opened
    opened.library.difftest_finish_qemu()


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
    run(need("riscv64-unknown-elf-objcopy"), "-O", "binary", program, tmp_path / "a.bin")
    labels = riscv.symbols(program)
    reference.start((tmp_path / "a.bin").read_bytes())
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


def test_a_failure_ends_a_user_that_cannot_be_told(monkeypatch):
    monkeypatch.setenv("SYMTRAIL_QEMU", need("qemu-system-riscv64"))
    script = "import ctypes, sys; ctypes.CDLL(sys.argv[1]).difftest_init(0)"
    done = run(sys.executable, "-c", script, BUILD / "difftest-qemu-rv32.so", status=1)
    assert "does not emulate an RV32 machine" in done.stderr
