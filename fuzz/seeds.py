"""Seeds for each target, from the inputs that our own tests gave symtrail.

With SYMTRAIL_SEEDS set, tests/support/tools.py keeps those as build/seeds/COMMAND/HASH.
"""

import re
import subprocess
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
FUZZER = ROOT / "build/fuzz/fuzzer"
RECORDED = ROOT / "build/seeds"
KIB = 1024

Seeds = Callable[[], Iterator[bytes]]


@cache
def recorded(commands: str) -> list[bytes]:
    """The inputs of the commands that match a pattern, smallest first."""
    paths = (path for path in RECORDED.glob("*/*") if re.fullmatch(commands, path.parent.name))
    return sorted({path.read_bytes() for path in paths}, key=lambda data: (len(data), data))


def matching(pattern: bytes, most: int, commands: str = ".*") -> Seeds:
    """Inputs of up to `most` bytes whose start matches the pattern."""
    test = re.compile(pattern, re.DOTALL).match
    return lambda: (data for data in recorded(commands) if len(data) <= most and test(data))


def texts(commands: str) -> Seeds:
    """The first lines of each input that is not binary."""
    is_binary = re.compile(rb"\x7fELF|SYMTRAIL|MYSG|GSYM|PK|MODULE |\x89symtrc").match
    return lambda: (data[: 4 * KIB] for data in recorded(commands) if not is_binary(data))


PROGRAM = rb"\x7fELF.{12}[^\x04]"


def indexes() -> Iterator[bytes]:
    """Made anew, since the fuzzer has other checksums."""
    for program in sorted(ROOT.glob("build/zoo/*/bin")):
        command = [str(FUZZER), "index", str(program), "-o", "-"]
        index = subprocess.run(command, capture_output=True, check=False).stdout
        if 0 < len(index) <= 64 * KIB:
            yield index


def kernel_lists() -> Iterator[bytes]:
    yield from matching(rb"[0-9a-fA-F]{8,16} \w ", 16 * KIB)()
    yield Path("/proc/self/maps").read_bytes()[: 2 * KIB]
    yield b"7f0000001000 40 JS:*first a.js:1\n0x7f0000001020 0x80 second\n"


def names() -> Iterator[bytes]:
    for program in matching(PROGRAM, 4096 * KIB)():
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


def stub_answers() -> Iterator[bytes]:
    """Lines for the requests of fuzz/traces.c; which of them come first depends on the stub."""
    description = b'l<target><architecture>riscv:rv64</architecture><xi:include href="a.xml"/>'
    registers = b'l<feature><reg name="x0" bitsize="64"/><reg name="pc" bitsize="64" regnum="32"/>'
    stop = b"T05thread:01;"
    rest = [b"m1,2", b"l", b'0*"12', b"O6869", b"OK", b"OK", stop, b"00" * 264, b"00" * 8, b"W00"]
    for start in [stop], [b"OK", stop], [stop, b"vCont;c;s"], [b"vCont;c;s", stop], [b"", stop]:
        features = b"PacketSize=1000;qXfer:features:read+;vContSupported+"
        yield b"\n".join([features, *start, description, registers, *rest])
        yield b"\n".join([features, description, registers, *start, *rest])


SEEDS: dict[str, Seeds] = {
    "elf": matching(PROGRAM, 32 * KIB),
    "dwarf": matching(PROGRAM + rb".*debug_info\0", 48 * KIB),
    "frames": matching(PROGRAM + rb".*(eh|debug)_frame\0", 96 * KIB),
    "go": matching(PROGRAM + rb".*\.gopclntab\0", 2048 * KIB),
    "gsym": matching(rb"MYSG|GSYM", 32 * KIB),
    "breakpad": matching(rb".{0,8}MODULE ", 16 * KIB),
    "index": indexes,
    "zip": matching(rb"PK", 256 * KIB),
    "core": matching(rb"\x7fELF.{12}\x04", 768 * KIB),
    "crash-log": texts("crash|analyze"),
    "requests": texts("symbolize|normalize|.*addr2line|llvm-symbolizer"),
    "kernel-lists": kernel_lists,
    "names": names,
    "trace-log": texts("trace-.*"),
    "trace-file": trace_files,
    "name-lists": name_lists,
    "rust": matching(PROGRAM, 1024 * KIB, "async-.*"),
    "stub": stub_answers,
}
