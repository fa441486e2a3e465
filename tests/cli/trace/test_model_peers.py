"""The model against Spike and QEMU, on seeded random programs with traps, PMP and paging."""

import json
import os
import random
import re

import pytest

from support import riscv, riscv_random
from support.difftest import Reference, image_of, spike_log
from support.tools import need, run, symtrail

pytestmark = pytest.mark.slow

SEEDS = range(int(os.environ.get("SYMTRAIL_RANDOM_PROGRAMS", "4")))
COMMIT = re.compile(r"^core +0: \d 0x(\w+) \(\w+\)(.*)", re.M)


def checked(*arguments):
    done = symtrail("trace", "diff", "--format", "json", *arguments, status=None)
    assert done.returncode == 0, (arguments, done.stdout + done.stderr)
    return json.loads(done.stdout)


def qemu_log(program, log, xlen):
    machine = ["-M", "spike", "-cpu", f"rv{xlen},h=false", "-display", "none", "-bios", program]
    logging = ["-singlestep", "-d", "exec,nochain,int,cpu,fpu", "-D", log]
    run(need(f"qemu-system-riscv{xlen}"), *machine, *logging)
    return log


def spike_isa(xlen, seed):
    """Every other run carries out misaligned accesses."""
    return riscv_random.isa(xlen) + "_zicond_zcb_svinval" + ("_zicclsm" if seed % 2 else "")


@pytest.fixture(
    scope="module", params=[(xlen, seed) for seed in SEEDS for xlen in (32, 64)], ids=str
)
def spike_run(request, tmp_path_factory):
    xlen, seed = request.param
    folder = tmp_path_factory.mktemp("spike")
    program = riscv_random.build(folder / "random.elf", seed, xlen)
    isa = spike_isa(xlen, seed)
    return program, spike_log(program, folder / "log", isa, "-l", "--log-commits"), isa


def test_spikes_log_agrees_with_the_model(spike_run):
    program, log, _ = spike_run
    result = checked("--elf", program, log)
    assert result["ended_at"] == "tohost" and result["compared"] > 3000
    assert {"registers", "CSRs", "privilege", "stored values", "trap values"} <= {*result["fields"]}

    # So the model has computed nearly all of it by itself.
    assert result["model"]["results_from_log"] < result["compared"] / 10
    assert result["model"]["unknown_results"] == 0


def test_logs_that_tell_less_agree_too(spike_run, tmp_path):
    program, log, _ = spike_run
    assert checked(log)["same"]

    lines = log.read_text().splitlines(keepends=True)
    (tmp_path / "commits").write_text("".join(filter(COMMIT.match, lines)))
    (tmp_path / "bare").write_text("".join(line for line in lines if not COMMIT.match(line)))
    for name in ("commits", "bare"):
        assert checked("--elf", program, tmp_path / name)["same"]
        assert checked(tmp_path / name)["same"]


def test_a_flipped_bit_in_a_result_is_found_at_its_instruction(spike_run, tmp_path):
    program, log, _ = spike_run
    text = log.read_text()
    rng = random.Random(len(text))

    # Not of the SYSTEM, AMO and load opcodes, whose results may be the core's to choose.
    results = re.finditer(r": \d (0x\w+) \(0x\w{6}[1359bd]3\).* [xf]\d+ +0x\w*(\w)\b", text)
    for found in rng.sample(list(results)[10:1000], 3):
        digit = f"{int(found[2], 16) ^ 1 << rng.randrange(4):x}"
        (tmp_path / "log").write_text(text[: found.start(2)] + digit + text[found.end(2) :])
        report = symtrail("trace", "diff", "--elf", program, tmp_path / "log", status=3).stdout
        assert f", at {int(found[1], 16):#x}" in report.partition("\n")[0]


@pytest.mark.parametrize(
    "effect",
    [
        r"\w[2a]f\).* mem 0x0*8\w+( mem \w+ \w+)",  # of an AMO
        r"53\).*( c1_fflags \w+)",  # each program clears the flags after it has read them
        r"\(0x[13]41f9073\)( c\w+ \w+)",  # the handler moves epc on
    ],
)
def test_an_effect_that_is_missing_is_found_at_its_instruction(spike_run, effect, tmp_path):
    program, log, _ = spike_run
    text = log.read_text()
    *_, found = re.finditer(r": \d (0x\w+) .*" + effect, text)
    (tmp_path / "log").write_text(text[: found.start(2)] + text[found.end(2) :])
    for elf in (["--elf", program], []):
        report = symtrail("trace", "diff", *elf, tmp_path / "log", status=3).stdout
        assert f", at {int(found[1], 16):#x}" in report.partition("\n")[0]


def test_qemu_uses_its_old_translation_until_the_fence(tmp_path):
    text = """
        .option norvc; .option norelax; .globl _start, tohost, fromhost
    _start:
        li t0, -1; csrw pmpaddr0, t0; csrwi pmpcfg0, 0x1f
        lla s0, root; srli t0, s0, 12; li t1, 1 << 31; or t0, t0, t1; csrw satp, t0
        li t0, 1 << 11; csrw mstatus, t0; lla t0, 1f; csrw mepc, t0; mret
    1:  li s1, 0x80400000; sw s1, 0(s1); lw a0, 0(zero)
        li t0, (0x80400000 >> 2) + 0xcf; sw t0, 0(s0)
        lw a1, 0(zero); sfence.vma; lw a2, 0(zero)
        lla t0, tohost; li t1, 1
    2:  sw t1, 0(t0); sw zero, 4(t0); j 2b
        .balign 4096
    root: .word (0x80000000 >> 2) + 0xcf
        .org root + 2048; .word (0x80000000 >> 2) + 0xcf, (0x80400000 >> 2) + 0xcf
        .balign 4096; tohost: .dword 0; .size tohost, 8; fromhost: .dword 0; .size fromhost, 8
    """
    program = riscv_random.assemble(tmp_path / "elf", text, 32)
    log = qemu_log(program, tmp_path / "log", 32)
    old, stale, new = (re.findall(rf"/a{n} +(\w+)", log.read_text())[-1] for n in range(3))
    assert old == stale != new
    assert checked("--elf", program, log)["model"]["unknown_results"] == 0


def test_an_instruction_that_traps_may_not_write_its_register(tmp_path):
    program = riscv_random.build(tmp_path / "elf", 0, 32, for_qemu=True, sections=3)
    text = qemu_log(program, tmp_path / "log", 32).read_text()
    trap = re.search(r"cause:0*2, epc:0x(\w+),(?s:.*?)/a0 +\w{7}(\w)", text)
    digit = f"{int(trap[2], 16) ^ 1:x}"
    (tmp_path / "log").write_text(text[: trap.start(2)] + digit + text[trap.end(2) :])
    report = symtrail("trace", "diff", "--elf", program, tmp_path / "log", status=3).stdout
    assert f"differs in a0, at {int(trap[1], 16):#x}" in report


def test_a_wrong_trap_cause_is_found(spike_run, tmp_path):
    program, log, _ = spike_run
    (tmp_path / "log").write_text(log.read_text().replace("_illegal_instruction", "_breakpoint"))
    report = symtrail("trace", "diff", "--elf", program, tmp_path / "log", status=3).stdout
    assert re.search(r"DUT .*breakpoint.*\n +reference .*illegal instruction", report)


def test_spikes_timer_interrupts_are_followed(tmp_path):
    program = riscv.build(tmp_path / "elf", "ticking_loop.c", flags=["-O2", "-DHARTS=1"])
    for flags, count in [(["-l"], "interrupts"), ([], "unexplained_traps")]:
        flags += ["--log-commits", "--instructions=60000"]
        log = spike_log(program, tmp_path / "log", "rv32imac", *flags)
        assert checked("--elf", program, log)["model"][count] > 0
        assert checked(log)["model"][count] > 0


def test_the_model_runs_by_itself_as_spike_does(spike_run, monkeypatch):
    """Here it is told nothing of Spike but its ISA string."""
    program, log, isa = spike_run
    monkeypatch.setenv("SYMTRAIL_DIFFTEST", isa)
    reference = Reference(isa[:4])
    reference.start(image_of(program).read_bytes())

    registers = reference.step(0)
    for pc, effects in COMMIT.findall(log.read_text())[5:]:  # after the boot ROM
        if registers[-1] != int(pc, 16):  # an instruction that traps has no such line
            registers = reference.step(1)
        assert registers[-1] == int(pc, 16)
        registers = reference.step(1)
        for number, value in re.findall(r" x(\d+) +0x(\w+)", effects):
            assert registers[int(number)] == int(value, 16), (pc, effects)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("xlen", [32, 64])
def test_qemus_log_agrees_with_the_model(xlen, seed, tmp_path):
    program = riscv_random.build(tmp_path / "random.elf", seed, xlen, for_qemu=True)
    result = checked("--elf", program, qemu_log(program, tmp_path / "log", xlen))
    assert result["ended_at"] == "tohost" and result["compared"] > 3000
    assert {"registers", "trap causes", "trap values"} <= {*result["fields"]}
