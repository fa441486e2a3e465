"""The size of an access comes from its instruction. The expected sizes are the ISA manual's."""

import csv
import json
import re

import pytest

from support.tools import llvm, run, symtrail
from support.trace_logs import accesses, show

EXTENSIONS = "+a,+d,+c,+v,+zfh,+zcb,+zabha,+zicboz"
LOADS = {
    "flh ft4, 0(a1)": 2,
    "c.lbu a0, 1(a1)": 1,
    "c.lh a0, 2(a1)": 2,
    "c.fld fa0, 8(a1)": 8,
    "lr.w a0, (a1)": 4,
    "amoadd.b a0, a2, (a1)": 1,
    "amoswap.h a0, a2, (a1)": 2,
    ".insn r 0x2f, 2, 0x14, a0, a1, a2": 4,  # amocas.w
    "vle8.v v1, (a1)": 1,
    "vle16ff.v v1, (a1)": 2,
    "vlse64.v v2, (a1), a2": 8,
    "vlseg2e16.v v2, (a1)": 2,
    "vl1re16.v v1, (a1)": 2,
    "vlm.v v1, (a1)": 1,
}
STORES = {"fsh ft4, 0(a1)": 2, "c.sb a0, 1(a1)": 1, "vse16.v v1, (a1)": 2, "vs1r.v v1, (a1)": 1}


def assemble(lines, xlen=64, extensions=EXTENSIONS):
    flags = [f"-triple=riscv{xlen}", f"-mattr={extensions}", "--show-encoding"]
    printed = run(llvm("mc"), *flags, input="\n".join(lines)).stdout
    found = re.findall(r"encoding: \[(.*)\]", printed)
    return [
        int.from_bytes(bytes(int(byte, 16) for byte in each.split(",")), "little") for each in found
    ]


def execlog(words, op):
    return "".join(f'0, {4 * n:#x}, {word:#x}, "", {op}, 0x1000\n' for n, word in enumerate(words))


def spike(words, fields, digits=16):
    return "".join(f"core   0: 3 0x{0:0{digits}x} ({word:#010x}) {fields}\n" for word in words)


def sizes(text, xlen=64):
    return [size for row in show("-", "--xlen", xlen, input=text) for *_, size in accesses(row)]


def test_each_kind_of_instruction():
    loads, stores = assemble(LOADS), assemble(STORES)
    assert sizes(execlog(loads, "load")) == [*LOADS.values()]
    assert sizes(spike(loads, "e32 m1 l1 mem 0x1000")) == [*LOADS.values()]
    assert sizes(execlog(stores, "store")) == [*STORES.values()]


def test_a_bench_that_prints_the_whole_bus():
    text = spike(assemble(STORES), "mem 0x1000 0x1122334455667788")
    values = [row["mem"][0]["value"] for row in show("-", input=text)]
    assert (sizes(text), values) == ([*STORES.values()], ["0x7788", "0x88", "0x7788", "0x88"])


def test_indexed_vector_loads_take_the_width_of_vtype():
    assert sizes(spike(assemble(["vluxei8.v v2, (a1), v1"]), "e32 m1 l1 mem 0x1000")) == [4]


def test_zcmp_moves_whole_registers():
    push, pop = assemble(["cm.push {ra}, -16", "cm.pop {ra}, 16"], 32, "+zcmp")
    assert sizes(spike([pop], "mem 0x1000", 8), 32) == [4]
    assert sizes(spike([push], "mem 0x1000 0x00000001", 8), 32) == [4]
    assert sizes(execlog([push], "store"), 32) == [None]  # c.fsdsp has the same bits


@pytest.mark.parametrize("xlen", [32, 64])
def test_zcmp_is_named_for_a_program_that_is_built_for_it(tmp_path, xlen):
    lines = ["cm.push {ra}, -16", "cm.pop {ra, s0}, 32", "cm.popret {ra, s0-s11}, 112"]
    lines += ["cm.popretz {ra, s0-s4}, 80", "cm.mvsa01 s1, s7", "cm.mva01s s2, s0"]
    lines += ["cm.jt 3", "cm.jalt 200", ".insn 0xa402", ".insn 0xb802"]  # two are reserved
    flags = [f"-triple=riscv{xlen}", "-mattr=+zcmp,+zcmt", "-riscv-add-build-attributes"]
    run(llvm("mc"), *flags, "-filetype=obj", "-o", tmp_path / "a.o", input="nop")
    log = spike(assemble(lines, xlen, "+zcmp,+zcmt"), "", xlen // 4)
    done = symtrail("trace", "show", "--format=json", "--elf", tmp_path / "a.o", "-", input=log)
    assert [json.loads(row)["text"] for row in done.stdout.splitlines()] == lines


@pytest.mark.parametrize(
    "line", ["vluxei8.v v2, (a1), v1", "cbo.zero (a1)", ".insn i 0xb, 3, a0, a1, 0"]
)
def test_an_unknown_size_is_not_made_up(line):
    text = execlog(assemble([line]), "store")

    def listed(form):
        return symtrail("trace", "mem", "--xlen", 64, "--format", form, "-", input=text).stdout

    assert sizes(text) == [None]
    assert listed("text").startswith("0  store ?  0x00001000")
    assert json.loads(listed("json"))["size"] is None
    assert next(csv.DictReader(listed("csv").splitlines()))["size"] == ""


def test_only_may_be_repeated():
    text = execlog([0x2003], "load") + execlog([0x2023], "store")

    def ops(*kinds):
        flags = [f"--only={kind}" for kind in kinds]
        return re.findall("load|store", symtrail("trace", "mem", *flags, "-", input=text).stdout)

    assert (ops("loads"), ops("stores", "stores")) == (["load"], ["store"])
    assert ops("loads", "stores") == ["load", "store"]
