"""Cores of real programs on this machine, against their known call chains and against GDB."""

import os
import random
import shutil
import struct

import pytest

from support import cores, elf
from support.cores import (
    CHAINS,
    TO_MAIN,
    addresses,
    assert_same_as_gdb,
    build,
    crashed_thread,
    gdb_stacks,
    make_core,
    own_functions,
    report,
)
from support.tools import need, run, symtrail

NO_EH_FRAME = ["-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]
PT_LOAD, PT_NOTE = 1, 4


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build(tmp_path_factory.mktemp("cores"))


@pytest.fixture(scope="module")
def threads_core(program):
    return make_core(program, "threads")


@pytest.fixture
def kernel_core(threads_core):
    if not cores.kernel_writes_cores():
        pytest.skip("core_pattern sends cores elsewhere, and GDB puts the notes of its own last")
    return threads_core


def thread_of(core, *flags):
    return crashed_thread(report(core, *flags)[0])


def segments(data, kind):
    """(offset, address, size) of a core's program headers of one kind."""
    (start,), (count,) = struct.unpack_from("<Q", data, 32), struct.unpack_from("<H", data, 56)
    headers = (struct.unpack_from("<I4xQQ8xQ", data, start + 56 * i) for i in range(count))
    return [header[1:] for header in headers if header[0] == kind]


@pytest.mark.parametrize("mode", CHAINS)
def test_frames_are_the_known_chain_and_gdbs(program, mode):
    core = make_core(program, mode)
    crash, _ = report(core)
    assert own_functions(crashed_thread(crash)) == CHAINS[mode]
    assert not any(thread.get("note") for thread in crash["threads"])
    assert_same_as_gdb(crash, gdb_stacks(program, core))


def test_each_thread_has_its_own_stack(threads_core):
    crash, _ = report(threads_core)
    workers = [["meets", *["recurses"] * depth, "worker"] for depth in (1, 2, 3)]
    expected = [CHAINS["threads"], ["main"], *workers]
    assert sorted(map(own_functions, crash["threads"])) == sorted(expected)
    assert crash["threads"][0]["crashed"]
    assert "address 0x0 is not mapped" in symtrail("crash", threads_core).stdout


BUILDS = {
    "not PIE": ("gcc", "-no-pie", "-fno-pie"),
    "static": ("gcc", "-static"),
    "-O0": ("gcc", "-O0", "-fno-omit-frame-pointer"),
    "clang and lld": ("clang", "-fuse-ld=lld"),
    "no .eh_frame_hdr": ("gcc", "-Wl,--no-eh-frame-hdr"),
    ".debug_frame": ("gcc", *NO_EH_FRAME, "-gz", "-ffunction-sections", "-Wl,--gc-sections"),
    "64-bit .debug_frame": ("clang", *NO_EH_FRAME, "-gdwarf64"),
    "no build id": ("gcc", "-Wl,--build-id=none"),
}


@pytest.mark.parametrize("name", BUILDS)
def test_ways_to_build(tmp_path, name):
    compiler, *flags = BUILDS[name]
    thread = thread_of(make_core(build(tmp_path, *flags, compiler=compiler), "handler"))
    assert own_functions(thread) == CHAINS["handler"]
    assert not thread.get("note")


def test_debug_frame_in_a_separate_file(tmp_path):
    program = build(tmp_path, *NO_EH_FRAME)
    run("objcopy", "--only-keep-debug", program, tmp_path / "dies.debug")
    run("objcopy", "--strip-all", "--add-gnu-debuglink=dies.debug", program, cwd=tmp_path)
    thread = thread_of(make_core(program, "realign"))
    assert (own_functions(thread), thread.get("note")) == (CHAINS["realign"], None)


def test_program_without_section_headers(program, tmp_path):
    core = make_core(program, "handler")
    bare = bytearray(program.read_bytes())
    bare[40:48], bare[60:64] = bytes(8), bytes(4)
    (tmp_path / "bare").write_bytes(bare)
    thread = thread_of(core, "--exe", tmp_path / "bare")
    assert own_functions(thread) == []
    assert addresses(thread) == addresses(thread_of(core))


@pytest.mark.parametrize("mode", ["abort", "realign", "handler", "threads"])
@pytest.mark.parametrize("flag", ["-fno-omit-frame-pointer", "-fomit-frame-pointer"])
def test_instructions_stand_in_for_rules(tmp_path, flag, mode):
    program = build(tmp_path, *NO_EH_FRAME, flag)
    run("objcopy", "--remove-section=.debug_frame", program)
    thread = thread_of(make_core(program, mode))
    assert own_functions(thread) == CHAINS[mode]
    assert mode == "realign" or "note" not in thread


def test_uncaught_exception(tmp_path):
    program = build(tmp_path, compiler="g++", source="uncaught.cc")
    core = make_core(program)
    crash, _ = report(core)
    names = [name.split("(")[0] for name in own_functions(crashed_thread(crash), "uncaught.cc")]
    assert names == ["shop::Shelf<int>::take", "shop::sell", "main"]
    assert_same_as_gdb(crash, gdb_stacks(program, core))


def test_fault_in_the_vdso(program):
    thread = thread_of(make_core(program, "vdso"))
    assert thread["stack"][0]["module"] == "[vdso]"
    assert (own_functions(thread), thread.get("note")) == (["in_vdso", *TO_MAIN], None)


def test_stack_of_makecontext_is_whole(program):
    thread = thread_of(make_core(program, "context"))
    assert own_functions(thread) == ["fault", "inner", "outer", "middle", "coroutine"]
    assert not thread.get("note")


def test_overflow_keeps_every_frame(program):
    core = make_core(program, "overflow")
    thread = thread_of(core)
    *deep, last = own_functions(thread)
    assert (set(deep), last, thread.get("note")) == ({"recurses"}, "main", None)
    assert len(deep) > 30_000  # 1 MiB in frames of at most 32 bytes
    assert "stack overflow" in symtrail("crash", core).stdout


@pytest.mark.parametrize(
    ("mode", "functions", "why"),
    [
        ("smash", ["fault", "smashed"], "the return address 0x414141414140 is not in code"),
        ("smash-return", [], "the return address 0x414141414140 is not in code"),
        ("smash-code", ["fault", "smashed"], "follows no call"),
    ],
)
def test_smashed_stack_ends_at_the_damage(program, mode, functions, why):
    thread = thread_of(make_core(program, mode))
    assert own_functions(thread) == functions
    assert len(thread["stack"]) == max(len(functions), 1)
    assert why in thread["note"]


def test_core_written_by_gdb(program):
    thread = thread_of(cores.gdb_core(program, "altstack"))
    assert (own_functions(thread), thread.get("note")) == (CHAINS["altstack"], None)


def test_truncated_core_gives_what_it_has(kernel_core, tmp_path):
    data = kernel_core.read_bytes()
    main_stack = max(s for s in segments(data, PT_LOAD) if s[2] > 1 << 16)
    (tmp_path / "core").write_bytes(data[: main_stack[0]])
    crash, warnings = report(tmp_path / "core")
    whole = {thread["tid"]: addresses(thread) for thread in report(kernel_core)[0]["threads"]}

    assert f"truncated: its last {len(data) - main_stack[0]} bytes are missing" in warnings
    (cut,) = (thread for thread in crash["threads"] if thread.get("note"))
    assert "the core is truncated" in cut["note"]
    assert cut["tid"] == min(whole)
    whole[cut["tid"]] = whole[cut["tid"]][:1]
    assert {thread["tid"]: addresses(thread) for thread in crash["threads"]} == whole


def test_core_cut_in_its_notes_is_refused(kernel_core, tmp_path):
    data = kernel_core.read_bytes()
    (tmp_path / "core").write_bytes(data[: segments(data, PT_NOTE)[0][0] + 100])
    assert "before the end of its notes" in symtrail("crash", tmp_path / "core", status=1).stderr


@pytest.mark.parametrize("packer", ["zstd", "xz", "gzip"])
def test_compressed_core(threads_core, tmp_path, packer, monkeypatch):
    packed = run(need(packer), "-1", "-c", threads_core, input=b"").stdout
    (tmp_path / "packed").write_bytes(packed)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    assert report(tmp_path / "packed")[0]["threads"] == report(threads_core)[0]["threads"]
    assert [path.name for path in tmp_path.iterdir()] == ["packed"]


def test_compressed_core_that_is_cut_short(kernel_core, tmp_path):
    (tmp_path / "packed").write_bytes(run(need("xz"), "-1c", kernel_core, input=b"").stdout[:-99])
    crash, warnings = report(tmp_path / "packed")
    assert "cut short" in warnings
    assert own_functions(crashed_thread(crash)) == CHAINS["threads"]


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_another_build_is_refused(tmp_path, build_id):
    program = build(tmp_path, f"-Wl,--build-id={build_id}")
    core = make_core(program, "abort")
    right = program.rename(tmp_path / "moved")
    build(tmp_path, "-O1", f"-Wl,--build-id={build_id}")

    for flags in ([], ["--exe", program]):
        crash, warnings = report(core, *flags)
        assert own_functions(crashed_thread(crash)) == []
        assert crashed_thread(crash)["stack"][-1]["reason"] == "module_mismatched"
        assert str(program) in warnings
    assert own_functions(thread_of(core, "--exe", right)) == CHAINS["abort"]


NO_ID = "-Wl,--build-id=none"


def patch_code(program, function, offset, new):
    """Changes the file in place, and keeps its time."""
    status, text = program.stat(), elf.sections(program)[".text"]
    place = elf.symbol(program, function).address + offset - text.address + text.offset
    data = program.read_bytes()
    program.write_bytes(data[:place] + new + data[place + len(new) :])
    os.utime(program, ns=(status.st_atime_ns, status.st_mtime_ns))


def assert_refused(core, why, *flags):
    crash, warnings = report(core, *flags)
    assert own_functions(crashed_thread(crash)) == []
    assert "module_mismatched" in [frame.get("reason") for frame in crashed_thread(crash)["stack"]]
    assert why in warnings


def test_file_without_build_id_that_is_newer_than_the_core(tmp_path):
    program = build(tmp_path, NO_ID)
    core = make_core(program, "fault")
    assert own_functions(thread_of(core)) == CHAINS["fault"]
    os.utime(core, (program.stat().st_mtime - 10,) * 2)
    assert_refused(core, "was written after the program ran")
    assert own_functions(thread_of(core, "--exe", program)) == CHAINS["fault"]


def test_file_without_build_id_whose_first_page_differs(tmp_path):
    program = build(tmp_path, NO_ID)
    core = make_core(program, "fault")
    other = tmp_path / "other"
    other.write_bytes(program.read_bytes().replace(b"\0abort\0", b"\0pause\0", 1))
    assert_refused(core, "is not the one in the core", "--exe", other)


def test_file_without_build_id_against_the_code_in_the_core(tmp_path):
    program = build(tmp_path, NO_ID)
    script = f"#!/bin/sh\necho 0x37 >/proc/self/coredump_filter; exec {program} fault"
    (tmp_path / "filtered").write_text(script)
    (tmp_path / "filtered").chmod(0o755)
    if not cores.kernel_writes_cores():
        pytest.skip("cores do not land in the working folder")
    core = make_core(tmp_path / "filtered")
    os.utime(core, (program.stat().st_mtime - 10,) * 2)
    assert own_functions(thread_of(core)) == CHAINS["fault"]  # its code outweighs its age
    patch_code(program, "worker", 1, b"\x01\x02")
    assert_refused(core, "is not the code that ran", "--exe", program)


def test_file_without_build_id_whose_calls_do_not_fit(tmp_path):
    program = build(tmp_path, NO_ID)
    core = make_core(program, "fault")
    callers = [frame for frame in thread_of(core)["stack"][1:] if own_functions({"stack": [frame]})]
    patch_code(program, callers[0]["symbol"], callers[0]["offset"] - 6, bytes(7))
    assert own_functions(thread_of(core)) == ["fault"]  # one alone may be an overwritten stack
    for frame in callers:
        patch_code(program, frame["symbol"], frame["offset"] - 6, bytes(7))
    assert_refused(core, "its calls do not fit")


def test_program_is_found_by_its_build_id(program, tmp_path):
    gone = tmp_path / "gone"
    shutil.copy(program, gone)
    core = make_core(gone, "fault")
    gone.unlink()
    assert thread_of(core)["stack"][0]["reason"] == "module_not_found"
    assert own_functions(thread_of(core, "--symbol-path", program.parent)) == CHAINS["fault"]


def test_core_that_names_no_files(threads_core, tmp_path):
    """The kernel leaves NT_FILE out when it would be too large."""
    data = threads_core.read_bytes()
    (tmp_path / "core").write_bytes(data.replace(b"ELIFCORE", b"NONECORE"))
    ours, whole = report(tmp_path / "core")[0]["threads"], report(threads_core)[0]["threads"]
    assert list(map(addresses, ours)) == list(map(addresses, whole))
    assert list(map(own_functions, ours)) == list(map(own_functions, whole))


def test_core_of_another_machine_is_refused(threads_core, tmp_path):
    data = threads_core.read_bytes()
    (tmp_path / "core").write_bytes(data[:18] + struct.pack("<H", 21) + data[20:])
    assert "ELF machine 21" in symtrail("crash", tmp_path / "core", status=1).stderr


@pytest.mark.threaded
def test_many_cores_share_their_modules(program, tmp_path):
    core = make_core(program, "handler")
    for number in range(24):
        (tmp_path / f"core.{number}").hardlink_to(core)
    lines = symtrail("crash", "--format", "json", "--jobs", "4", tmp_path).stdout.splitlines()
    stacks = [line.split('"threads"')[1] for line in lines if '"threads"' in line]
    assert (len(stacks), len(set(stacks))) == (24, 1)


def test_damaged_cores_end_in_a_report_or_a_message(program, tmp_path):
    data = make_core(program, "handler").read_bytes()
    notes, _, notes_size = segments(data, PT_NOTE)[0]
    stack, _, stack_size = max(s for s in segments(data, PT_LOAD) if s[2] > 1 << 16)
    top = stack + stack_size
    places = [(20, 2000), (notes, notes + min(notes_size, 3000)), (top - 20000, top)]
    chance = random.Random(1)
    for number in range(60):
        damaged = bytearray(data)
        for _ in range(chance.choice([2, 20, 200])):
            damaged[chance.randrange(*places[number % 3])] = chance.choice([0, 1, 0x7F, 0xFF])
        (tmp_path / f"core.{number}").write_bytes(damaged)

    done = symtrail("crash", "--format", "json", tmp_path, status=None)
    assert done.returncode in (0, 1)
    for number in range(60):
        assert f'core.{number}"' in done.stdout or f"core.{number}:" in done.stderr
