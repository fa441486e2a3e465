"""A trace takes names only from the build that ran, and loses none that are right."""

import csv
import gzip
import json
import os

import pytest

from support import riscv, trace_file
from support.calls import json_lines
from support.tools import need, run, symtrail
from support.trace_logs import nemu_count, show

NAMES = ("main", "_work", "patched", "_start", "counter", "rewrites.c")


def build(path, *flags, step=1):
    return riscv.build(path, "rewrites.c", extensions="im", flags=("-O1", f"-DSTEP={step}", *flags))


def record(program, *flags):
    trace = program.elf.with_suffix(".trace")
    symtrail("trace", "record", "-o", trace, *flags, program)
    return trace


def as_nemu(*traces):
    """A text log of these runs in a row, which has their bits and no word on their files."""
    rows = [row for trace in traces for row in json_lines("show", trace, warnings=True)]
    lines = [
        f"0x{row['pc'][2:]:0>8}: {bytes.fromhex(row['bits'][2:]).hex(' ')} op\n" for row in rows
    ]
    log = traces[0].with_suffix(".log")
    log.write_text("".join(lines) + nemu_count(len(lines)) + "\n")
    return log


def called(*arguments, warnings=False):
    events = json_lines("calls", *arguments, warnings=warnings)
    return [event["function"] for event in events if event["event"] == "call"]


PLAIN = ["main", "original_work", "patched", "overlaid", "original_work", "rt_exit"]


@pytest.fixture(scope="module")
def rebuilt(tmp_path_factory):
    """The trace of a program whose file now has the same code under another name."""
    path = tmp_path_factory.mktemp("rebuilt") / "app"
    trace = record(build(path))
    build(path, "-DWORK=renamed_work")
    return trace


COMMANDS = [
    *(f"show --format {form} {last}" for form in ("text", "json") for last in ("", "--last 3")),
    *(f"calls --format {form}" for form in ("text", "json")),
    *(f"profile --format {form}" for form in ("text", "json", "folded", "svg", "pprof")),
    *(
        f"{name} --format {form}"
        for name in (
            "mem",
            "mem --table strides",
            "cache --table misses",
            "branch --table branches",
        )
        for form in ("text", "json", "csv")
    ),
    "export --format perfetto",
]


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_and_format_gives_the_reason_and_no_name(rebuilt, tmp_path, command):
    done = symtrail("trace", *command.split(), "-o", tmp_path / "out", rebuilt)
    data = (tmp_path / "out").read_bytes()
    text = (gzip.decompress(data) if "pprof" in command else data).decode(errors="replace")
    assert "app is another build: its symbols are not those" in done.stderr
    is_for_programs = "json" in command or "csv" in command
    assert ("module_mismatched" if is_for_programs else "[app does not match]") in text
    assert not [name for name in NAMES if name in text and "svg" not in command]
    assert "renamed_work" not in text
    if "csv" in command:
        assert "module_mismatched" in {row["reason"] for row in csv.DictReader(text.splitlines())}


def test_diff_gives_the_reason(rebuilt, tmp_path):
    other = record(build(tmp_path / "other", step=2))
    arguments = ["--elf", build(tmp_path / "third", "-O0"), as_nemu(other), as_nemu(rebuilt)]
    assert "[third does not match]" in symtrail("trace", "diff", *arguments, status=3).stdout
    result = json.loads(symtrail("trace", "diff", "--format=json", *arguments, status=3).stdout)
    assert (result["function"], result["reason"]) == (None, "module_mismatched")


def test_a_core_that_fetches_wrong_bits_does_not_cost_the_names(tmp_path):
    good, bad = build(tmp_path / "good"), build(tmp_path / "bad", step=2)
    logs = as_nemu(record(bad)), as_nemu(record(good))
    [result] = json_lines("diff", "--elf", good, *logs, status=3)
    assert (result["field"], result["function"]) == ("bits", "original_work")


@pytest.mark.parametrize("flags", [(), ("-Wl,--build-id",)])
def test_the_same_build_keeps_its_names(tmp_path, flags):
    """It may be linked again, compressed, stripped, or given in place of a stripped copy."""
    program = build(tmp_path / "app", *flags)
    trace = record(program)
    build(tmp_path / "app", *flags)
    assert called(trace) == PLAIN

    objcopy = need("riscv64-unknown-elf-objcopy")
    for change in ("--compress-debug-sections", "--strip-debug", "--discard-all", "--strip-all"):
        run(objcopy, change, program, tmp_path / "copy")
        assert change == "--strip-all" or called("--elf", tmp_path / "copy", trace) == PLAIN
    stripped = record(riscv.Program(tmp_path / "copy", 32, True))
    assert called("--elf", program, stripped) == PLAIN


@pytest.mark.parametrize("flags", [(), ("-Wl,--build-id",)])
def test_a_given_file_of_another_build_yields_to_the_recorded_one(tmp_path, flags):
    trace = record(build(tmp_path / "app", *flags))
    other = build(tmp_path / "other", "-DWORK=renamed_work", *flags)
    assert called("--elf", other, trace, warnings=True) == PLAIN
    (tmp_path / "app").unlink()
    assert called("--elf", other, trace, warnings=True) == [None] * len(PLAIN)


def test_a_trace_without_a_fingerprint_goes_by_age(tmp_path):
    program = build(tmp_path / "app")
    first = next(row for row in show(record(program)) if row["function"])
    writer = trace_file.Writer()
    writer.streams[trace_file.NOTES] += trace_file.note(1, 0x80000000, bytes(program.elf))
    writer.run(0x80000000, (int(first["bits"], 16),), [])
    trace = tmp_path / "old.trace"
    trace.write_bytes(trace_file.header(32) + writer.end_chunk(is_last=True))

    os.utime(program, (1000, 1000))
    assert show(trace)[0]["function"] == "_start"
    os.utime(trace, (999, 999))
    assert show(trace, warning="newer than the trace")[0]["reason"] == "module_mismatched"
    assert show(trace, "--elf", program)[0]["function"] == "_start"


def test_a_text_log_whose_bits_contradict_the_file(tmp_path):
    log = as_nemu(record(build(tmp_path / "app")))
    assert called("--elf", tmp_path / "app", log) == PLAIN
    other = build(tmp_path / "other", step=2)
    rows = show(log, "--elf", other, warning="other is another build: at 0x8")
    assert {row["function"] for row in rows} == {None}


def test_a_contradiction_that_comes_late_reaches_the_whole_profile(tmp_path):
    lines = as_nemu(record(build(tmp_path / "app"))).read_text().splitlines(keepends=True)[:-1]
    lines[7:7] = [lines[6]] * 50000
    text = "".join(lines) + nemu_count(len(lines)) + "\n"
    other = build(tmp_path / "other", step=2)
    rows = json_lines("profile", "--elf", other, "-", input=text, warnings=True)
    assert {row["function"] for row in rows} == {None}


@pytest.mark.parametrize("fences", [1, 2])
def test_code_that_changes_itself(tmp_path, fences):
    program = build(tmp_path / "app", f"-DREWRITES={fences}")
    trace = record(program)
    expected = ["main", "original_work", "patched", "patched", None, "original_work", "rt_exit"]
    for source in ([trace], ["--elf", program, as_nemu(trace)]):
        assert called(*source, warnings=True) == expected
        rows = show(source[-1], *source[:-1], warning="does not match some code")
        assert {row["function"] for row in rows if row["bits"] == "0x00150513"} == {"patched"}
        assert [row["text"] for row in rows if "reason" in row] == [
            "li a0, 7",
            "addi a0, a0, 2",
            "ret",
        ]


def test_two_programs_at_one_address(tmp_path):
    one, two = (
        build(tmp_path / name, f"-DWORK={name}_work", step=step)
        for step, name in enumerate(("ls", "wc"), 1)
    )
    both = ["--elf", one, "--elf", two]
    of_ls, of_wc = ([name.replace("original", tool) for name in PLAIN] for tool in ("ls", "wc"))
    traces = record(one), record(two)
    assert called(*both, traces[1]) == called(*both, as_nemu(traces[1])) == of_wc

    log = as_nemu(*traces, *traces)
    assert [name for name in called(*both, log) if name.endswith("_work")] == [
        name for name in (of_ls + of_wc) * 2 if name.endswith("_work")
    ]
    folded = symtrail("trace", "profile", "--format=folded", *both, log).stdout
    assert "ls_work" in folded and "wc_work" in folded


def test_a_program_at_the_boot_roms_address(tmp_path):
    """QEMU's reset code runs at 0x1000, where a user program that is linked at 0 has its own."""
    (tmp_path / "user.S").write_text(".globl _start\n_start: .fill 2000, 4, 0x13\nlate: nop\n")
    link = ["-march=rv32i", "-mabi=ilp32", "-nostdlib", "-Wl,-Ttext=0"]
    run(need("riscv64-unknown-elf-gcc"), *link, "user.S", "-o", "user", cwd=tmp_path)
    text = "0x00001000: 00 00 02 97 op\n0x00001004: 00 02 80 67 op\n"
    text += f"0x{8000:08x}: 00 00 00 13 op\n{nemu_count(3)}\n"
    rows = json_lines("show", "--elf", tmp_path / "user", "-", input=text, warnings=True)
    assert [row["function"] for row in rows] == [None, None, "late"]


def test_code_in_a_segment_without_flags(tmp_path):
    (tmp_path / "a.S").write_text(".globl _start\n_start: li a0, 7\n.data\n.word 0x13\n")
    script = "PHDRS { all PT_LOAD FLAGS(0); } SECTIONS { .text 0x100 : { *(.text) } : all }"
    (tmp_path / "a.ld").write_text(script)
    link = ["-march=rv64g", "-nostdlib", "-Ta.ld"]
    run(need("riscv64-unknown-elf-gcc"), *link, "a.S", "-o", "app", cwd=tmp_path)
    log = "".join(f"Trace 0: 0x7f00 [00000000/{pc:016x}/0/ff000201] \n" for pc in (0x100, 0x104))
    assert [row["text"] for row in show("-", "--elf", tmp_path / "app", input=log)] == [
        "li a0, 7",
        None,
    ]
