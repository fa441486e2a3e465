"""`symtrail analyze`. The inputs are written from what GDB sees in real cores."""

import os
import re
import shutil
import stat
from typing import NamedTuple

import pytest

from support import cores
from support.elf import symbol
from support.tools import BUILD, PROGRAMS, need, run, shared, symtrail

SOURCE = PROGRAMS / "dies.c"


class Death(NamedTuple):
    program: object
    core: object
    tid: int
    frames: list  # (pc, [(function, line)]) from `fault` to `main`
    maps: list  # (start, end, offset) of the program

    def map_lines(self, path=None, shift=0):
        return [f"{a + shift:x}-{b + shift:x} {path or self.program}" for a, b, _ in self.maps]

    def frame_lines(self, shift=0):
        return [f"#{number} {pc + shift:016x}" for number, (pc, _) in enumerate(self.frames)]

    def levels(self):
        return [(function, line) for _, levels in self.frames for function, line in levels]


def die(folder, *flags):
    program = cores.build(folder, *flags)
    core = cores.make_core(program, "fault")
    [(tid, frames)] = cores.gdb_stacks(program, core).items()
    listing = run(need("gdb"), *cores.GDB_FLAGS, "-ex", "info proc mappings", program, core).stdout
    rows = [row.split() for row in listing.splitlines() if row.endswith(f" {program}")]
    maps = [(int(row[0], 16), int(row[1], 16), int(row[3], 16)) for row in rows]
    death = Death(program, core, tid, frames[:3], maps)
    assert [function for function, _ in death.levels()] == cores.CHAINS["fault"]
    return death


@pytest.fixture(scope="module")
def death(tmp_path_factory):
    return die(tmp_path_factory.mktemp("pie"))


def analyze(folder, mode, lines, *flags, **options):
    """Returns the result's lines and the messages."""
    given = folder / f"{mode}_1"
    given.write_bytes(os.fsencode("\n".join(lines) + "\n"))
    shutil.rmtree(folder / "out", ignore_errors=True)
    done = symtrail(
        "analyze", f"-r={mode}", "--file", given, "--output", folder / "out", *flags, **options
    )
    [result] = (folder / "out").glob(f"asys_output_*/{given.name}")
    return os.fsdecode(result.read_bytes()).splitlines(), done.stderr


def named(lines):
    return [
        (m[1], int(m[2]))
        for line in lines
        if (m := re.search(r"(\w+) (?:at|in) \S*dies\.c:(\d+)", line))
    ]


def test_samples_give_what_asys_gives(tmp_path):
    expected = sorted(shared("samples/crash/expected").iterdir())
    assert len(expected) == 5
    for path in expected:
        mode = path.name.split("_")[0]
        given = shared(f"samples/crash/{path.name}")
        symtrail("analyze", "-r", mode, "--file", given, "--sysroot", tmp_path, cwd=tmp_path)
        [result] = tmp_path.glob(f"asys_output_*/{path.name}")
        assert result.read_text() == path.read_text()


@pytest.mark.parametrize("flags", ["-pie", "-no-pie", "-no-pie -Wl,-Ttext-segment=0x10000000"])
def test_coretrace_layout(tmp_path, flags):
    death = die(tmp_path, *flags.split())
    head = ["Signal 11 pid 7", *death.map_lines(), " note ", "open /dev/davinci_manager"]
    given = [*head, "PID 7 TGID 7 comm dies", *death.frame_lines(), "[<0>] do_exit+0x1/0x2"]
    lines, messages = analyze(tmp_path, "coretrace", given, "--basenames")

    bias = death.frames[0][0] & ~0xFFF
    bias -= symbol(death.program, "fault").address & ~0xFFF
    expected = ["Signal 11 pid 7", "note", "", "PID 7 TGID 7 comm dies"]
    for number, (pc, levels) in enumerate(death.frames):
        leads = [f"0x{pc - bias - (number > 0):016x}:", *["(inlined by)"] * len(levels)]
        expected += [
            f"{pc:#x}    {lead} {function} at dies.c:{line}    {death.program}"
            for lead, (function, line) in zip(leads, levels, strict=False)
        ]
    lines = [re.sub(r" \(discriminator \d+\)", "", line) for line in lines]
    assert (lines, messages) == ([*expected, "[<0>] do_exit+0x1/0x2"], "")


FAR = 1 << 40
CORETRACE_FAULTS = {
    "first map absent": lambda d: d.map_lines()[1:] + d.frame_lines(),
    "mapped twice": lambda d: d.map_lines(shift=-FAR) + d.map_lines() + d.frame_lines(),
    "between two maps of another file": lambda d: [
        *(f"{at:x}-{at + 4096:x} /lib/wide.so" for at in (FAR, 0x7F00_0000_0000)),
        *d.map_lines(),
        *d.frame_lines(),
    ],
    "frames before their maps": lambda d: d.frame_lines() + d.map_lines(),
    "deleted": lambda d: d.map_lines(f"{d.program} (deleted)") + d.frame_lines(),
    "two digits": lambda d: d.map_lines() + [f"#0{line[1:]}" for line in d.frame_lines()],
    "whole map lines": lambda d: [
        *(f"{a:x}-{b:x} r-xp {offset:08x} fd:00 12   {d.program}" for a, b, offset in d.maps),
        *d.frame_lines(),
    ],
    "as Windows saves it": lambda d: [
        "\ufeff" + "".join(f"{line}\r\n" for line in d.map_lines() + d.frame_lines())
    ],
    "coloured": lambda d: [f"\x1b[31m{line}\x1b[0m" for line in d.map_lines() + d.frame_lines()],
    "NULs": lambda d: [f"{line}\0" for line in d.map_lines() + d.frame_lines()],
}


@pytest.mark.parametrize("case", CORETRACE_FAULTS)
def test_coretrace_where_asys_is_wrong(death, tmp_path, case):
    lines, _ = analyze(tmp_path, "coretrace", CORETRACE_FAULTS[case](death))
    assert named(lines) == death.levels()
    assert f" at {SOURCE}:" in "".join(lines)


def test_coretrace_drops_no_frame(tmp_path):
    given = ["7000-9000 /lib/absent.so", "#0 7000", "#1 8000", "#2 1234", "#3 8004"]
    lines, messages = analyze(tmp_path, "coretrace", given)
    assert lines == [
        "0x7000    0x0    /lib/absent.so",
        "0x8000    0xffc    /lib/absent.so",
        "0x1234    ??    ??",
        "0x8004    0x1000    /lib/absent.so",
    ]
    assert messages.count("/lib/absent.so") == 1
    assert "not found" in messages


def stack_lines(death, path=None):
    return [
        f"#{number} 0x{pc:016x} 0x{death.maps[0][0]:016x} {path or death.program}"
        for number, (pc, _) in enumerate(death.frames)
    ]


def test_only_a_frame_is_ignored(tmp_path):
    text = ["[stack]", "Thread 1 Ignore", "#0 0x7001 0x7000 ./absent.so", "#1   Ignore", "[maps]"]
    text += ["550000000000-550000001000 r--p 00000000 fd:00 12   /opt/Ignore"]
    lines, _ = analyze(tmp_path, "stackcore", text)
    assert lines == [*text[:2], "#00 0x7001 0x7000 ./absent.so", f"#01{' ' * 20}Ignore", *text[4:]]


@pytest.mark.parametrize("flags", ["-pie", "-no-pie"])
def test_stackcore_layout(tmp_path, flags):
    death = die(tmp_path, flags)
    rest = ["#3  0x7001   0x7000 ./absent.so (func)", "#4       Ignore"]
    section = ["[stack]", "Thread 1 (7, dies)", *stack_lines(death), *rest]
    lines, _ = analyze(
        tmp_path, "stackcore", ["[process]", "#0 1 1 x", *section * 2], "--basenames"
    )

    expected = section[:2]
    for number, (pc, levels) in enumerate(death.frames):
        for lead, (function, line) in zip([f"0x{pc:016x}", *[""] * 9], levels, strict=False):
            expected.append(f"#{number:02} {lead:18} {function} in dies.c:{line} from dies")
    expected += ["#03 0x7001 0x7000 ./absent.so (func)", "#04" + " " * 20 + "Ignore"]
    lines = [re.sub(r" \(discriminator \d+\)", "", line) for line in lines]
    assert lines == ["[process]", "#0 1 1 x", *expected * 2]


@pytest.mark.parametrize("mode", ["coretrace", "stackcore"])
@pytest.mark.parametrize("name", ["my app(1)", os.fsdecode(b"app\xff")])
def test_odd_names_are_found_in_the_symbol_path(death, tmp_path, mode, name):
    (tmp_path / "lib").mkdir()
    shutil.copy(death.program, tmp_path / "lib" / name)
    given = {
        "coretrace": death.map_lines(f"/opt/{name}") + death.frame_lines(),
        "stackcore": ["[stack]", *stack_lines(death, f"/opt/{name}")],
    }
    lines, _ = analyze(tmp_path, mode, given[mode], f"--symbol_path=/no/such,{tmp_path}/lib")
    assert named(lines) == death.levels()


def test_stackcore_with_a_symbol_path_uses_only_that(death, tmp_path):
    lines, _ = analyze(
        tmp_path, "stackcore", ["[stack]", *stack_lines(death)], "--symbol_path", PROGRAMS
    )
    assert lines[1:] == [f"#0{line[1:]}" for line in stack_lines(death)]


def test_one_file_does_not_serve_two_namesakes(death, tmp_path):
    (tmp_path / "lib").mkdir()
    shutil.copy(death.program, tmp_path / "lib/app")
    given = death.map_lines("/a/app") + death.map_lines("/b/app", FAR)
    given += death.frame_lines() + death.frame_lines(FAR)
    lines, messages = analyze(tmp_path, "coretrace", given, "--symbol_path", tmp_path / "lib")
    assert (len(lines), named(lines)) == (6, [])
    assert "/a/app" in messages


def test_only_asys_has_base_names(death, tmp_path):
    lines, _ = analyze(tmp_path, "coretrace", death.map_lines() + death.frame_lines())
    run(BUILD / "links/asys", "analyze", "-r=coretrace", "--file=coretrace_1", cwd=tmp_path)
    [result] = tmp_path.glob("asys_output_*/coretrace_1")
    assert "/dies.c:" in lines[0] and " at dies.c:" in result.read_text().splitlines()[0]


@pytest.mark.threaded
def test_folder_goes_on_past_bad_files(death, tmp_path):
    good = "\n".join(death.map_lines() + death.frame_lines()).encode()
    files = {f"day {n % 3}/coretrace_{n}": good for n in range(20)}
    bad = {"coretrace_empty": b"", "day 1/coretrace_binary": death.program.read_bytes()}
    for name, content in {**files, **bad, "notes.txt": good}.items():
        (tmp_path / "logs" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "logs" / name).write_bytes(content)

    done = run(
        BUILD / "links/asys", "analyze", "-r=coretrace", "--path=logs/", cwd=tmp_path, status=1
    )
    [results] = tmp_path.glob("asys_output_*")
    assert re.fullmatch(r"asys_output_\d{17}", results.name)
    assert stat.S_IMODE(results.stat().st_mode) == 0o750
    assert done.stdout == f"20 done, 2 failed; the results are in ./{results.name}\n"
    assert "coretrace_empty: the file is empty" in done.stderr
    assert "coretrace_binary: it has no frames" in done.stderr

    written = {str(p.relative_to(results / "logs")): p for p in results.rglob("*") if p.is_file()}
    assert set(written) == {*files, *bad}
    assert all(written[name].read_bytes() == content for name, content in bad.items())
    assert all(named(written[name].read_text().splitlines()) == death.levels() for name in files)
    assert all((tmp_path / "logs" / name).read_bytes() == good for name in files)


def dump(folder, program, core, *flags):
    arguments = ["--exe_file", program, "--core_file", core, "--output", folder / "dump"]
    symtrail("analyze", "-r=coredump", *arguments, *flags)
    [result] = (folder / "dump").glob("asys_output_*/*")
    return result


def test_coredump_is_a_stackcore_file(death, tmp_path):
    result = dump(tmp_path, death.program, death.core)
    assert re.fullmatch(rf"stackcore_dies_{death.tid}_\d{{13}}\.txt", result.name)
    assert stat.S_IMODE(result.stat().st_mode) == 0o600

    lines = result.read_text().splitlines()
    head = ["[process]", "crash reason: SIGSEGV", f"crash pid: {death.tid}"]
    head += [f"crash tid: {death.tid}", "", "[stack]", f"Thread 1 ({death.tid})"]
    assert lines[:10] == head + [f"#0{line[1:]}" for line in stack_lines(death)]
    listing = run("gdb", *cores.GDB_FLAGS, "-ex", "info proc mappings", death.program, death.core)
    rows = listing.stdout[listing.stdout.index("          Start Addr") :].splitlines()
    assert lines[lines.index("[maps]") - 1 :] == ["", "[maps]", *(row[6:] for row in rows)]
    assert named(analyze(tmp_path, "stackcore", lines)[0]) == death.levels()


def test_coredump_with_names_and_registers(death, tmp_path):
    text = dump(tmp_path, death.program, death.core, "--symbol=1", "--reg=2").read_text()
    assert (
        named(re.sub(r" \(.*\) at ", " at ", text).replace(" ()", "").splitlines())
        == death.levels()
    )
    commands = ["-ex", "frame function main", "-ex", "info registers rbp rsp rip"]
    listing = run("gdb", *cores.GDB_FLAGS, *commands, death.program, death.core).stdout
    rbp, rsp, rip = re.findall(r"^r[bsi]p +(\w+)", listing, re.M)
    place = f"{SOURCE}:{death.levels()[-1][1]}"
    assert f"#04 0x{int(rip, 16):016x} in main (argc=" in text
    assert f"{place}\n    rbp = {rbp}    rsp = {rsp}\n    rip = {rip}\n" in text


def test_coredump_lists_threads_from_the_last(death, tmp_path):
    text = dump(
        tmp_path, death.program, cores.make_core(death.program, "threads"), "--reg=1"
    ).read_text()
    pattern = r"^Thread (\d) \((\d+)\)\n rbp = 0x\w+    rsp = 0x\w+\n rip = 0x\w+\n#00"
    threads = re.findall(pattern, text, re.M)
    assert [number for number, _ in threads] == list("54321")
    assert f"crash tid: {threads[-1][1]}\n" in text


def test_coredump_keeps_a_null_frame_and_a_deep_stack(death, tmp_path):
    text = dump(tmp_path / "a", death.program, cores.make_core(death.program, "null")).read_text()
    assert "\n#00 0x0000000000000000 0x0000000000000000 ??\n#01 " in text
    text = dump(
        tmp_path / "b", death.program, cores.make_core(death.program, "overflow")
    ).read_text()
    assert "\n#1000 " in text


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("", 2, "-r takes"),
        ("-r=trace --file x", 1, "not supported"),
        ("-r=aicore_error -d 0", 1, "not supported"),
        ("-r=coretrace", 2, "one of --file and --path"),
        ("-r=coretrace --file a --path b", 2, "one of --file and --path"),
        ("-r=coretrace --file a --file b", 2, "given twice"),
        ("-r=coredump --exe_file a", 2, "--core_file"),
        ("-r=coredump --exe_file a --core_file b --reg 3", 2, "--reg takes"),
        ("-r=coredump --exe_file in/other --core_file in/other", 1, "in/other"),
        ("-r=coretrace --file coretrace_none", 1, "No such file"),
        ("-r=coretrace --file in/other", 1, "must begin with 'coretrace'"),
        ("-r=coretrace --path in", 1, "no file's name begins"),
        ("-r=coretrace --path in --output in/new/deep", 1, "must not be in"),
        ("-r=coretrace --path in --symbol_path none", 1, "no folder that has files"),
    ],
)
def test_failures_exit_non_zero_and_write_nothing(tmp_path, arguments, status, message):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/other").write_text("text")
    assert message in symtrail("analyze", *arguments.split(), cwd=tmp_path, status=status).stderr
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["in", "other"]
