"""What "the same" covers in trace diff: a real log of Spike's, changed one field at a time."""

import json
import random
import re

import pytest

from support import trace_logs as logs
from support.tools import PROGRAMS, need, run, symtrail

GOOD = PROGRAMS / "difftest/state.log"
TEXT = GOOD.read_text()
START = TEXT.index("core   0: 0x0000000080000000")  # the boot ROM is passed over


def compare(text, ref=GOOD, *flags):
    done = symtrail("trace", "diff", "--format", "json", *flags, "-", ref, input=text, status=None)
    result = json.loads(done.stdout)
    assert done.returncode == (0 if result["same"] else 3)
    return result


def edit(pattern, new, count=1, text=TEXT[START:]):
    changed = re.sub(pattern, new, text, count=count, flags=re.M)
    assert changed != text
    return changed


def saved(tmp_path, text):
    (tmp_path / "ref.log").write_text(text)
    return tmp_path / "ref.log"


def test_the_verdict_names_what_it_covers():
    result = compare(TEXT)
    assert result["fields"] == [
        *("pc", "bits", "registers", "vector registers", "CSRs", "privilege", "accesses"),
        *("stored values", "trap causes", "trap values"),
    ]
    assert result["not_compared"] == ["instructions before the common start"]
    assert result["only_in_dut"] == result["only_in_ref"] == result["cut"] == []


V1 = "0x00000003000000020000000100000000"


@pytest.mark.parametrize(
    ("pattern", "new", "field", "dut", "ref"),
    [
        (r"v1  0x00000003", "v1  0x00000099", "v1", V1.replace("03", "99"), V1),
        (r" v1  0x\w+", "", "v1", None, V1),
        (r" c1_fflags 0x\w+", "", "fflags", None, "0x1"),
        (r" c2_frm 0x\w+", "", "frm", None, "0x2"),
        (r" c3104_vl 0x\w+", "", "vl", None, "0x4"),
        (r" c773_mtvec 0x\w+", "", "mtvec", None, "0x800000c0"),
        (r"tval 0x0*10$", f"tval {0:#018x}", "tval", "0x0", "0x10"),
        (r"^.*tval.*\n", "", "tval", None, "0x10"),
        (r": 0 0x", ": 3 0x", "privilege", "0x3", "0x0"),
        (r"f1  0xffffffff", "f1  0x00000000", "ft1", "0x40400000", "0xffffffff40400000"),
        (r" f2  0x\w+", "", "ft2", None, "0x4060000000000000"),
        (r" x10 0x0+$", "", "a0", None, "0x0"),  # as it was before
        (r" mem 0x\w+ 0x\w+", "", "store address", None, "0x80000100"),
        (r" mem 0x\w+$", "", "load address", None, "0x80000103"),
        (r"0x0000000c$", "0x0000000d", "store value", "0xd", "0xc"),  # of the last element
        (r" mem 0x\w+ 0x0000000c$", "", "store size", "0xc", "0x10"),
        (r" mem 0x\w+ 0x00000003$", "", "store address", None, "0x80000100"),  # of an atomic
    ],
)
def test_each_difference(pattern, new, field, dut, ref):
    result = compare(edit(pattern, new))
    assert (result["field"], result["dut"], result["ref"]) == (field, dut, ref)


def test_the_report_shows_a_vector_whole():
    text = edit("v1  0x00000003", "v1  0x00000099")
    said = symtrail("trace", "diff", "--last", 50, "-", GOOD, input=text, status=3).stdout
    assert said.splitlines()[2].split() == ["reference", V1]
    assert not re.search(r"  0x\w+ = ", said)  # no register goes by a number


def mutants(text, start, fields, removable):
    """Each field with one digit changed, and each that can be left out without it."""
    choices = random.Random(13)
    for found in re.compile(fields, re.M).finditer(text, start):
        at = choices.randrange(*found.span(found.lastindex))
        yield found[0], text[:at] + f"{int(text[at], 16) ^ 1:x}" + text[at + 1 :]
    for found in re.compile(removable, re.M).finditer(text, start):
        yield found[0], text[: found.start()] + text[found.end() :]


SPIKE_FIELDS = r": (\d) 0x|[ ]0x(\w+)|\(0x\w*(\w{4})\)| [xfvcml](\d+)[ _]"
SPIKE_PARTS = r" [xfvc]\d+\w* +0x\w+| mem 0x\w+(?: 0x\w+)?|^core.*\n"


@pytest.mark.slow
def test_no_change_to_spikes_log_passes(tmp_path):
    """The disassembly only repeats the bits, and the line before a commit only repeats that."""
    text = re.sub(r"(?m)^(core   0: 0x\w+ \(\w+\)).*", r"\1", TEXT)
    text = text[: text.rindex("core   0: 0x")] + "core   0: 0 0x00000000800000b4 (0x0001)\n"
    ref, start = saved(tmp_path, text), text.index("core   0: 0x0000000080000000")
    for field, mutant in mutants(
        text, text.index("core   0: 0x", start + 1), SPIKE_FIELDS, SPIKE_PARTS
    ):
        result = compare(mutant, ref)
        if result["same"] and not re.fullmatch(r"core   0: 0x\w+ \(\w+\)\n", field):
            # Only a CSR write that changes nothing may be missing, and the verdict says so.
            assert result["only_in_ref"] == ["CSRs"], field
            assert re.search(r" c(8_|2_|1_fflags|768_mstatus)", field), field


@pytest.mark.parametrize(
    ("writer", "fields", "parts"),
    [
        (
            logs.ibex,
            r"\t(8\w{7})\t|(?<=\t8\w{7})\t(\w+)|[=A]:?0x(\w+)|[ed]:0x\w{4}(\w+)",
            r" x\d+=\w+| PA.*",
        ),
        (logs.riscv_dv, r"^(8\w+)|:(\w+)|,0000(\w{4}),|,(3),", r"(?<=,,)\w+:\w+"),
        (logs.execlog, r", 0x(8\w{7}),", r", (?:load|store).*"),
        (logs.nemu, r"^0x(\w+)|: (\w\w) ", r"^0x8000001.*\n"),
    ],
)
def test_no_change_to_another_format_passes(tmp_path, writer, fields, parts):
    text = logs.log_text(writer, logs.run_of(1))
    start = text.index("\n", text.index("80000000"))  # a log may start later than the other
    for field, mutant in mutants(text, start, fields, parts):
        result = compare(mutant, saved(tmp_path, text))
        assert not result["same"] or "instructions in gaps" in result["not_compared"], field


@pytest.mark.parametrize(
    ("pattern", "new", "lacking"),
    [
        (r"^core   0: (0x|exc| ).*\n", "", ["trap causes", "trap values", "instructions in gaps"]),
        (r" mem 0x\w+( 0x\w+)?", "", ["accesses", "stored values"]),
        (r" mem 0x\w+(?= mem|$)", "", ["accesses"]),
        (r" c\d+_\w+ 0x\w+", "", ["CSRs"]),
        (r" f\d+ +0x\w+", "", ["registers"]),
        (r" (e32 m1 l4|v\d+ +0x\w+)", "", ["vector registers"]),
        (r"^.*tval.*\n", "", ["trap values"]),
        (r" c(8_vstart|784_mstatush|1957_tcontrol) 0x\w+", "", ["CSRs"]),  # as older versions
        (r"c1_fflags \w+ c2_frm \w+", "c3_fcsr 0x41", ["CSRs"]),
    ],
)
def test_a_log_that_never_records_a_kind_is_the_same_and_is_said_to(pattern, new, lacking):
    text = edit(pattern, new, count=0)
    result = compare(text)
    assert (result["same"], result["only_in_ref"]) == (True, lacking)
    said = symtrail("trace", "diff", "-", GOOD, input=text).stdout
    assert re.search(rf"^Only in the reference's log: .*{lacking[-1]}\.$", said, re.M)


def test_the_only_access_of_a_run(tmp_path):
    text = logs.log_text(logs.spike_commits, list(logs.run_of(1))[:3])
    assert compare(edit(" mem .*", "", text=text), saved(tmp_path, text))["field"] == "load address"


def test_a_kind_that_shows_only_much_later(tmp_path):
    load = "core   0: 3 0x80000000 (0x00052283) x5  0x00000001 mem 0x80001000\n"
    text = load + "core   0: 3 0x80000004 (0x0000006f)\n" * 40000 + load
    result = compare(edit(" mem .*", "", text=text), saved(tmp_path, text))
    assert (result["index"], result["compared"], result["field"]) == (0, 0, "load address")


def test_a_trap_whose_handler_is_the_next_instruction(tmp_path):
    fault = "core   0: exception trap_load_access_fault, epc 0x80000010\n"
    steps = list(logs.run_of(1))[2:4]
    ref = logs.log_text(logs.spike_l, steps[:1]) + fault + logs.log_text(logs.spike, steps[1:])
    result = compare(logs.log_text(logs.spike, steps), saved(tmp_path, ref))
    assert (result["field"], result["dut"], result["ref"]) == ("trap cause", None, "0x5")


def test_nemus_verdicts_and_cuts(tmp_path):
    text = logs.log_text(logs.cut_nemu, logs.run_of(1))
    ending = "[src/cpu/cpu-exec.c:9 cpu_exec] nemu: HIT {} TRAP at pc = 0x80000008\n"
    good = saved(tmp_path, text + ending.format("GOOD"))
    assert compare(text + ending.format("BAD"), good)["field"] == "verdict"
    assert compare(text, good)["cut"] == ["dut"]
    assert "DUT's log is cut" in symtrail("trace", "diff", "-", good, input=text).stdout


def test_what_both_have_and_is_not_compared_is_named(tmp_path):
    text = TEXT[START:] + "core   1: 3 0x0000000080000000 (0x0000006f)\nhello\n"
    ref, device = saved(tmp_path, text), "--device=80000108+2"
    assert compare(text, ref, device)["not_compared"] == [
        "other harts",
        "unknown text",
        "device accesses",
    ]
    said = symtrail("trace", "diff", device, ref, ref).stdout
    assert "In both logs, but not compared: other harts, unknown text and device accesses." in said


@pytest.mark.slow
def test_qemu_agrees_with_spike(tmp_path):
    elf = tmp_path / "state.elf"
    link = "-Wl,-N,-Ttext=0x80000000,--no-warn-rwx-segments"
    gcc = need("riscv64-unknown-elf-gcc")
    run(gcc, "-march=rv64gcv_zfh", "-nostdlib", link, GOOD.with_suffix(".S"), "-o", elf)
    cpu = ["-cpu", "rv64,v=true,vext_spec=v1.0,Zfh=true"]
    log = ["-singlestep", "-d", "exec,nochain,int,cpu,fpu", "-D", tmp_path / "qemu.log"]
    symtrail("trace", "record", "-o", tmp_path / "trace", *(f"-Q{word}" for word in cpu + log), elf)

    for name, field in (("trace", "accesses"), ("qemu.log", "trap values")):
        result = compare(TEXT, tmp_path / name, "--elf", elf, "--allow-short")
        assert result["same"] and result["compared"] >= 60 and field in result["fields"], result
    assert "CSRs" in result["not_compared"]
