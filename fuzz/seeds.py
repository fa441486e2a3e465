"""Seeds for each target, from the inputs that our own tests gave symtrail.

With SYMTRAIL_SEEDS set, tests/support/seeds.py keeps those in build/seeds.
"""

import bz2
import gzip
import io
import re
import struct
import subprocess
import tarfile
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

ROOT = Path(__file__).resolve().parents[1]
FUZZER = ROOT / "build/fuzz/fuzzer"
RECORDED = ROOT / "build/seeds"
ZOO = ROOT / "build/zoo"
KIB = 1024
MOST_BYTES = 4096 * KIB

Seeds = Callable[[], Iterator[bytes]]
Item = TypeVar("Item")


def spread(items: list[Item], most: int) -> list[Item]:
    """Up to so many of them, evenly."""
    return items if len(items) <= most else [items[i * len(items) // most] for i in range(most)]


def recorded(commands: str, most: int = MOST_BYTES) -> Iterator[bytes]:
    """The inputs of the commands that match a pattern, smallest first.

    They are not kept: a fuzzer inherits our peak memory, and counts it against its limit.
    """
    paths = (path for path in RECORDED.glob("*/*") if re.fullmatch(commands, path.parent.name))
    files = sorted((path.stat().st_size, path) for path in paths if path.is_file())
    return (path.read_bytes() for size, path in files if size <= most)


def matching(pattern: bytes, most: int, commands: str = ".*") -> Seeds:
    """Inputs of up to `most` bytes whose start matches the pattern."""
    test = re.compile(pattern, re.DOTALL).match
    return lambda: (data for data in recorded(commands, most) if test(data))


def texts(commands: str, most: int = 4 * KIB) -> Seeds:
    """The first lines of each input that is not binary."""
    is_binary = re.compile(rb"\x7fELF|SYMTRAIL|MYSG|GSYM|PK|MODULE |\x89symtrc").match
    return lambda: (data[:most] for data in recorded(commands) if not is_binary(data))


PROGRAM = rb"\x7fELF.{12}[^\x04]"
ASKING = "symbolize|normalize|.*addr2line|llvm-symbolizer"


def indexes() -> Iterator[bytes]:
    """Made anew, since the fuzzer has other checksums."""
    for program in sorted(ZOO.glob("*/bin")):
        command = [str(FUZZER), "index", str(program), "-o", "-"]
        index = subprocess.run(command, capture_output=True, check=False).stdout
        if 0 < len(index) <= 64 * KIB:
            yield index


def go_programs() -> Iterator[bytes]:
    """With only the first 100 of their functions, and no DWARF."""
    count = rb"(?<=[\xf0\xf1\xfa]\xff{3}\0\0[\1\2\4][\4\x08])..(?=\0\0)"
    for program in matching(PROGRAM + rb".*\.gopclntab\0", 2048 * KIB)():
        stripped = program.replace(b"debug_", b"DEBUG_")
        yield re.sub(count, struct.pack("<H", 100), stripped, flags=re.DOTALL)


def from_elsewhere(seeds: Seeds) -> Seeds:
    """With paths, also in UTF-16, that lead to no file of this machine."""
    folders = {"/usr/", "/lib/", "/lib64/", f"{tempfile.gettempdir()}/", f"{Path.home()}/"}
    spellings = (folder.encode(code) for folder in folders for code in ("utf-8", "utf-16-le"))
    pattern = re.compile(b"|".join(map(re.escape, sorted(spellings))))
    return lambda: (pattern.sub(lambda found: found[0].upper(), seed) for seed in seeds())


def second_files() -> Iterator[bytes]:
    for name in "split-dwo/bin-main.dwo", "split-dwp/bin.dwp", "dwz-alt/common.debug":
        yield (ZOO / name).read_bytes()


def code() -> Iterator[bytes]:
    for case in "hot-cold", "cxx", "riscv32-relax":
        program = (ZOO / case / "bin").read_bytes()
        yield from (program[at : at + 64] for at in range(4 * KIB, 6 * KIB, 64))


def questions() -> Iterator[bytes]:
    yield b"CODE 0x1090\nDATA 0x4010\nFRAME 0x1090\nmain\nmain+4\n"
    yield from texts(ASKING, 256)()


def logs_with_patterns() -> Iterator[bytes]:
    return (b"{} 0x{pc} {} 0x{bits}) x{rd} {value}\n" + log for log in texts("trace-.*", KIB)())


def pairs_of_logs() -> Iterator[bytes]:
    return (log * 2 for log in texts("trace-.*", 2 * KIB)())


def kernel_lists() -> Iterator[bytes]:
    yield from matching(rb"[0-9a-fA-F]{8,16} \w ", 16 * KIB)()
    yield b"55550000-55551000 r-xp 00001000 fe:01 42   /a b/app (deleted)\n"
    yield b"7f0000001000 40 JS:*first a.js:1\n0x7f0000001020 0x80 second\n"


def names() -> Iterator[bytes]:
    for program in matching(PROGRAM, MOST_BYTES)():
        yield from re.findall(rb"\0(_[ZR][\w$.]{8,400})\0", program)[:200]


def trace_files() -> Iterator[bytes]:
    """With the checksums that the fuzzer's CRC gives."""
    for recording in matching(rb"\x89symtrc\n.{8}", 8 * KIB)():
        data, at = bytearray(recording), 16
        data[12:16] = b"\xff" * 4
        while at + 8 <= len(data):
            data[at + 4 : at + 8] = b"\xff" * 4
            at += 8 + int.from_bytes(data[at : at + 4], "little")
        yield bytes(data)


def name_lists() -> Iterator[bytes]:
    yield from matching(rb"[0-9a-fA-F]{8,16} ", 8 * KIB, "trace-.*")()
    yield from texts("async-.*")()


def futures() -> Iterator[bytes]:
    code, library = FUZZER.with_name("futures.o"), FUZZER.with_name("futures.so")
    for level in "01":
        flags = ["--edition=2021", "--crate-type=lib", "--emit=obj", "-g", f"-Copt-level={level}"]
        subprocess.run(["rustc", *flags, "futures.rs", "-o", code], cwd=ROOT / "fuzz", check=True)
        subprocess.run(["gcc", "-shared", "-nostdlib", code, "-o", library], check=True)
        yield library.read_bytes()


def gdb_requests() -> Iterator[bytes]:
    yield b"qSupported\nQStartNoAckMode\n?\ng\np20\nqOffsets\nD"
    yield b"qXfer:features:read:target.xml:0,fff\nqRcmd,696e646578"
    yield b"qXfer:libraries:read::0,ff\nZ0,80000008,4\nc\nz0,80000008,4\nbs"
    yield b"Z2,80001000,4\nc\nz2,80001000,4\ns\nm80001000,8\n!\x03\nbc\nk"


def stub_answers() -> Iterator[bytes]:
    """Lines for the requests of fuzz/peers.c; which of them come first depends on the stub."""
    description = b'l<target><architecture>riscv:rv64</architecture><xi:include href="a.xml"/>'
    registers = b'l<feature><reg name="x0" bitsize="64"/><reg name="pc" bitsize="64" regnum="32"/>'
    stop = b"T05thread:01;"
    rest = [b"m1,2", b"l", b'0*"12', b"O6869", b"OK", b"OK", stop, b"00" * 264, b"00" * 8, b"W00"]
    for start in [stop], [b"OK", stop], [stop, b"vCont;c;s"], [b"vCont;c;s", stop], [b"", stop]:
        features = b"PacketSize=1000;qXfer:features:read+;vContSupported+"
        yield b"\n".join([features, *start, description, registers, *rest])
        yield b"\n".join([features, description, registers, *start, *rest])

    # A RISC-V machine, at `addi sp, sp, -16` or at a store: any stub, and then QEMU's.
    machine = [description, registers + b'<reg name="priv" bitsize="64"/>', b"vCont;c;s", stop]
    for start in [b""], [b"PhyMemMode", b"OK"]:
        for bits in b"130101ff", b"23301100":
            hart = [b"OK", b"00" * 264, b"01" + b"00" * 7, bits]
            yield b"\n".join([features, *start, *machine, *hart, b"OK", b"OK", stop, b"04" * 8])

    # A Cortex-M behind a probe that talks between its answers, and refuses a breakpoint.
    arm = b'l<reg name="pc" bitsize="32" regnum="15"/><reg name="xpsr" bitsize="32"/>'
    hart = [b"OK", b"!%oocd_keepalive:00#54", b"O", b"00" * 64, b"00bf00bf"]
    for answer in b"OK", b"E01":
        yield b"\n".join([features, b"", arm, b"", stop, *hart, answer, b"OK", b"OK", b"S05"])


def script_answers() -> Iterator[bytes]:
    """A hart with paging on, a word of its memory, QEMU's map, and page tables."""
    start = [b"1", b"1", b"hart 0\t80001000\t1\t8000000000080002\t0\t80001234", b"8 bytes."]
    ram = b" 0000000080000000-0000000087ffffff (prio 0, ram): ram"
    for flags in 0x01, 0xCF:
        yield b"\n".join([*start, ram, *[struct.pack("<Q", 0x20000000 | flags) * 128] * 3])


def perf_records() -> Iterator[bytes]:
    """Each type, and a sample with both chains, registers and a stack."""
    sample = [1, 2, 3, 4, 2**64 - 128, 5, 2**64 - 512, 6, 2, *range(17), 16, 7, 8, 16]
    for kind in 2, 3, 7, 9, 10:
        yield struct.pack(f"<{len(sample) + 1}Q", kind, *sample)


def jit_dumps() -> Iterator[bytes]:
    """A load, a move and a record that is skipped; with the samples' clock and with another."""
    records = struct.pack("<2IQ2I4Q4s4x", 0, 64, 1, 7, 7, 0x1000, 0x1000, 4, 1, b"fib")
    records += struct.pack("<2IQ2I5Q", 1, 64, 2, 7, 7, 0x2000, 0x1000, 0x2000, 4, 1)
    records += struct.pack("<2IQ", 3, 16, 3)
    for flags in 0, 1:
        yield struct.pack("<6I2Q", 0x4A695444, 1, 40, 62, 0, 7, 0, flags) + records


def blamed_runs() -> Iterator[bytes]:
    framed = b"boot\n[blame: begin]\none\n\x1b[1;31mtwo\x1b[0m\n[blame: end 01]\n"
    reports = b"a.c:1:2: runtime error: overflow\n", b"==7==ERROR: AddressSanitizer: overflow\n"
    yield b"\f".join([b"one\n", reports[0], b"one\nthree\n", reports[1], framed, b"", b"", framed])


def packed_logs() -> Iterator[bytes]:
    log = b"./app(main+0x5)[0x550000001005]\n"
    zipped, tarred = io.BytesIO(), io.BytesIO()
    with zipfile.ZipFile(zipped, "w") as members:
        members.writestr(zipfile.ZipInfo("a.gz"), gzip.compress(log, mtime=0))
    with tarfile.open(fileobj=tarred, mode="w") as archive:
        entry = tarfile.TarInfo("a.zip")
        entry.size = len(zipped.getvalue())
        archive.addfile(entry, io.BytesIO(zipped.getvalue()))
    yield from (zipped.getvalue(), tarred.getvalue()[: 2 * KIB], bz2.compress(bytes(9) + log))


def given(*seeds: bytes) -> Seeds:
    return lambda: iter(seeds)


WRITTEN: dict[str, Seeds] = {
    "settings": given(b"4k..32k:1,4,full:64:lru", b"gshare:1k,4k:8", b"0x1000+0x20"),
    "group-rules": given(b"skip function store::*\nreport file *.cc\nmerge cause *y\ndepth 5\n"),
    "crash-archive": packed_logs,
    "blame": blamed_runs,
    "stub": stub_answers,
    "replay": gdb_requests,
    "script": script_answers,
    "perf-record": perf_records,
    "jitdump": jit_dumps,
}
SEEDS: dict[str, Seeds] = {
    "elf": matching(PROGRAM, 80 * KIB),
    "dwarf": matching(PROGRAM + rb".*debug_info\0", 48 * KIB),
    "split": second_files,
    "frames": matching(PROGRAM + rb".*(eh_frame|debug_frame|ARM\.exidx)\0", 96 * KIB),
    "go": go_programs,
    "gsym": matching(rb"MYSG|GSYM", 32 * KIB),
    "breakpad": matching(rb".{0,8}MODULE ", 16 * KIB),
    "index": indexes,
    "zip": matching(rb"PK", 256 * KIB),
    "core": from_elsewhere(matching(rb"\x7fELF.{12}\x04", 768 * KIB)),
    "minidump": from_elsewhere(matching(rb"MDMP", 256 * KIB)),
    "crash-log": texts("crash|analyze"),
    "analyze": matching(rb".*(Signal \d+ pid|\[stack\])", 8 * KIB, "crash|analyze"),
    "requests": texts(ASKING),
    "answers": questions,
    "kernel-lists": kernel_lists,
    "names": names,
    "profile-json": matching(rb'\{"type":"profile"', 16 * KIB, "profile"),
    "pprof": matching(rb"\x0a\x04\x08", 16 * KIB, "profile"),
    "perf-data": from_elsewhere(matching(rb"PERFILE2", 32 * KIB, "profile")),
    "trace-log": texts("trace-.*"),
    "trace-file": trace_files,
    "diff": pairs_of_logs,
    "check": texts("trace-.*"),
    "log-pattern": logs_with_patterns,
    "name-lists": name_lists,
    "rust": futures,
    "instructions": code,
    "snapshot": given(*(bytes([core, *[0] * 10]) for core in range(32))),
    **WRITTEN,
}
