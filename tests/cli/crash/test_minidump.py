"""Minidumps from Breakpad and Crashpad, against GDB on a core of the same crash."""

import gzip
import json
import os
import random
import re
import shutil
import struct
from pathlib import Path

import pytest

from support.cores import (
    CHAINS,
    addresses,
    assert_same_as_gdb,
    build,
    crashed_thread,
    gdb_stacks,
    on_stack,
    own_functions,
    qemu_core,
    report,
)
from support.minidumps import crash_twice_over, write_android_dump, write_symbol_file
from support.tools import need, run, symtrail

THREAD_LIST, EXCEPTION, SYSTEM_INFO, LINUX_MAPS = 3, 6, 7, 0x47670009


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    need("cargo")
    return build(tmp_path_factory.mktemp("minidumps"))


@pytest.fixture(scope="module")
def dump(program):
    return crash_twice_over(program, "threads")[0]


@pytest.fixture(scope="module")
def symbols(program):
    (libc,) = re.findall(r"(/\S+/libc.so.6)", run("ldd", program).stdout)
    for path in (program, Path(libc)):
        write_symbol_file(path, program.parent / "symbols")
    return program.parent / "symbols"


def streams(data):
    """For each type of stream, the offsets of its entry in the directory and of its content."""
    count, start = struct.unpack_from("<II", data, 8)
    entries = (
        (at, *struct.unpack_from("<I4xI", data, at)) for at in range(start, start + 12 * count, 12)
    )
    return {kind: (at, offset) for at, kind, offset in entries}


def changed(dump, folder, offset, replacement):
    data = bytearray(dump.read_bytes())
    data[offset : offset + len(replacement)] = replacement
    (folder / "changed.dmp").write_bytes(data)
    return folder / "changed.dmp"


@pytest.mark.parametrize("mode", ["fault", "null", "realign", "threads"])
def test_stacks_are_gdbs_in_the_core(program, mode):
    dump, core = crash_twice_over(program, mode)
    crash, _ = report(dump)
    assert (crash["format"], crash["signal"], crash["program"]) == ("minidump", 11, str(program))
    assert crash["cause"].endswith("null pointer: address 0x0 is not mapped")
    assert own_functions(crashed_thread(crash)) == CHAINS[mode]
    assert not any(thread.get("note") for thread in crash["threads"])
    if core:
        # The other threads have been stopped for the dump, and may not be back where they were.
        theirs = gdb_stacks(program, core)
        tid = crashed_thread(crash)["tid"]
        assert {thread["tid"] for thread in crash["threads"]} == set(theirs)
        assert_same_as_gdb({"threads": [crashed_thread(crash)]}, {tid: theirs[tid]})
        assert crash["group"] == report(core)[0]["group"]


def test_each_thread_has_its_stack_and_its_arguments(dump):
    crash, _ = report(dump)
    workers = [["meets", *["recurses"] * depth, "worker"] for depth in (1, 2, 3)]
    assert sorted(map(own_functions, crash["threads"])) == sorted(
        [CHAINS["threads"], ["main"], *workers]
    )
    assert crashed_thread(crash)["stack"][1]["arguments"][0]["value"].endswith(" <fault>")


def by_symbol_files(dump, symbols, folder):
    """The report on a machine that has only the stripped program."""
    program = dump.parents[1] / "dies"
    kept = shutil.copy(program, folder)
    run("strip", program)
    try:
        return report(dump, "--symbol-path", symbols)[0]
    finally:
        shutil.copy(kept, program)


def test_symbol_files_unwind_as_elf_files_do(dump, symbols, tmp_path):
    crash = by_symbol_files(dump, symbols, tmp_path)
    expected = report(dump)[0]["threads"]
    assert list(map(addresses, crash["threads"])) == list(map(addresses, expected))
    assert not any(thread.get("note") for thread in crash["threads"])

    stack = on_stack(crashed_thread(crash))
    assert all(frame["module"].endswith(".sym") for frame in stack)
    # The last two are static, and must not get the name of the exported function before them.
    assert [frame["symbol"] for frame in stack] == ["fault", "middle", "faulter", None, None]


@pytest.mark.parametrize("rules", [".cfa: $rsp 8 @ .ra: .cfa -8 + ^", ".cfa", ".cfa: .cfa 8 +"])
def test_rules_that_cannot_be_followed_end_the_stack(dump, symbols, tmp_path, rules):
    copy = Path(shutil.copytree(symbols, tmp_path / "symbols")) / "dies.sym"
    (address,) = re.findall(r"PUBLIC (\w+) 0 fault$", copy.read_text(), re.M)
    copy.write_text(re.sub(rf"(INIT {address} \w+) .*", rf"\1 {rules}", copy.read_text()))
    thread = crashed_thread(by_symbol_files(dump, copy.parent, tmp_path))
    whole = addresses(crashed_thread(report(dump)[0]))
    assert addresses(thread) == whole or (addresses(thread) == whole[:1] and thread["note"])


@pytest.mark.parametrize("flags", [[], ["-Wl,--build-id=none"], ["-no-pie", "-fno-pie"]])
def test_only_the_build_that_ran_gives_names(program, tmp_path, flags):
    own = build(tmp_path, *flags)
    dump, _ = crash_twice_over(own, "fault")
    own.rename(tmp_path / "kept")
    build(tmp_path, "-O1", *flags)

    crash, warnings = report(dump)
    assert crashed_thread(crash)["stack"][0]["reason"] == "module_mismatched"
    assert "mismatched" in warnings
    crash, _ = report(dump, "--exe", tmp_path / "kept")
    assert own_functions(crashed_thread(crash)) == CHAINS["fault"]


def test_from_a_pipe_compressed_and_without_its_maps(dump, tmp_path):
    expected = report(dump)[0]["threads"]
    done = symtrail("crash", "--format=json", input=gzip.compress(dump.read_bytes()))
    assert json.loads(done.stdout)["threads"] == expected

    bare = changed(dump, tmp_path, streams(dump.read_bytes())[LINUX_MAPS][0], bytes(4))
    crash, _ = report(bare)
    assert list(map(addresses, crash["threads"])) == list(map(addresses, expected))
    assert crash["cause"].startswith("null pointer")


def test_a_dump_that_was_asked_for_has_no_crash(dump, tmp_path):
    code = streams(dump.read_bytes())[EXCEPTION][1] + 8
    crash, _ = report(changed(dump, tmp_path, code, b"\xff" * 4))
    assert (crash["signal"], crash.get("cause")) == (None, None)
    assert not any(thread["crashed"] for thread in crash["threads"])


@pytest.mark.parametrize(
    ("stream", "offset", "replacement", "message"),
    [
        (SYSTEM_INFO, 20, b"\2\0\0\0", "a minidump of system 0x2; only those of Linux and Android"),
        (SYSTEM_INFO, 0, b"\1\0", "a minidump of processor 0x1; only x86-64"),
        (THREAD_LIST, 0, b"\xff\xff\xff\xff", "its list of threads is damaged"),
        (EXCEPTION, 0, bytes(4), "its exception is damaged"),
    ],
)
def test_what_cannot_be_read_is_named(dump, tmp_path, stream, offset, replacement, message):
    bad = changed(dump, tmp_path, streams(dump.read_bytes())[stream][1] + offset, replacement)
    assert f"{bad}: {message}" in symtrail("crash", bad, status=1).stderr


def test_damaged_dumps_do_not_stop_a_batch(dump, tmp_path):
    data, chance = dump.read_bytes(), random.Random(18)
    heads = [0, *(offset for _, offset in streams(data).values())]
    for number in range(200):
        copy = bytearray(data[: chance.randrange(8, len(data))] if number % 8 == 0 else data)
        for _ in range(4):
            copy[min(chance.choice(heads) + chance.randrange(8, 200), len(copy) - 1)] ^= (
                1 << number % 8
            )
        (tmp_path / f"{number}.dmp").write_bytes(copy)
    done = symtrail("crash", "--format=json", tmp_path, status=1)
    assert len(done.stdout.splitlines()) == 200
    assert "truncated: it ends at byte" in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("triple", "flag"),
    [("aarch64-linux-gnu", "-mbranch-protection=standard"), ("arm-linux-gnueabihf", "-mthumb")],
)
def test_android_on_arm(tmp_path, triple, flag):
    program = build(tmp_path, "-static", flag, compiler=f"{triple}-gcc")
    core = qemu_core(tmp_path, need(f"qemu-{triple.split('-')[0]}"), program, "fault")
    dump = write_android_dump(core, program, tmp_path / "crash.dmp")
    crash, _ = report(dump, "--symbol-path", tmp_path)
    assert own_functions(crashed_thread(crash)) == CHAINS["fault"]
    assert crash["cause"] == "null pointer: address 0x0 is not mapped"
    in_core = crashed_thread(report(core, "--exe", program)[0])
    assert addresses(crashed_thread(crash)) == addresses(in_core)


@pytest.mark.slow
def test_crashpad_in_chromium(tmp_path):
    """It records no maps, and of a library only the name."""
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    flags += ["--enable-crash-reporter", "--crash-test", f"--user-data-dir={tmp_path}/data"]
    homes = {"HOME": str(tmp_path), "XDG_CONFIG_HOME": str(tmp_path)}
    run(need("chromium"), *flags, "about:blank", env=os.environ | homes, status=None)
    crashes = [report(path)[0] for path in tmp_path.rglob("*.dmp")]
    crash = max(crashes, key=lambda crash: len(crash["threads"]))

    thread = crashed_thread(crash)
    assert (thread["tid"], thread["name"]) == (crash["pid"], "chromium")
    names = [frame["frames"][0]["function"] for frame in on_stack(thread)[-4:]]
    assert names == ["ChromeMain", "__libc_start_call_main", "__libc_start_main_impl", "_start"]
