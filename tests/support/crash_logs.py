"""Real crashes of tests/programs/reporter.cc, and the texts that other writers make of them."""

import json
import re
import resource
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from support import elf
from support.debug_data import build_id
from support.tools import PROGRAMS, need, run, symtrail

VICTIM = PROGRAMS / "victim.c"
REPORTER = PROGRAMS / "reporter.cc"
OPTIMIZED = ["-g", "-O2", "-fomit-frame-pointer"]


def line_of(mark):
    return next(
        number
        for source in (VICTIM, REPORTER)
        for number, line in enumerate(source.read_text().splitlines(), 1)
        if re.search(rf"@{mark}\b", line)
    )


def marks(*names):
    return [(name, line_of(name)) for name in names]


IN_LIBRARY = marks("poke", "store", "relay", "victim_enter")
CHAIN = IN_LIBRARY + marks("add", "worker")


def chain(thread):
    """(function, line) for the frames in our own sources, without scopes and parameters."""
    return [
        (frame["function"].split("(")[0].split("::")[-1], frame["line"])
        for entry in thread["stack"]
        for frame in entry["frames"]
        if frame["file"] in (str(VICTIM), str(REPORTER))
    ]


def crashes(text, *flags, **options):
    """The JSON objects for a log on standard input, and the warnings."""
    done = symtrail("crash", "--format", "json", *flags, input=text, **options)
    return [json.loads(line) for line in done.stdout.splitlines()], done.stderr


def build_library(path, *flags, compiler="gcc"):
    path.parent.mkdir(parents=True, exist_ok=True)
    run(need(compiler), *OPTIMIZED, "-w", "-fPIC", "-shared", *flags, VICTIM, "-o", path)
    return path


def build_program(folder, *flags, library_flags=(), compiler="gcc"):
    build_library(folder / "libvictim.so", *library_flags, compiler=compiler)
    link = [f"-L{folder}", "-lvictim", "-pthread", "-Wl,-rpath,$ORIGIN"]
    driver = need({"gcc": "g++", "clang": "clang++"}[compiler])
    run(driver, *OPTIMIZED, *flags, REPORTER, *link, "-o", folder / "app")
    return folder / "app"


class Row(NamedTuple):
    start: int
    end: int
    offset: int
    path: str


@dataclass
class Crash:
    pid: int
    tid: int
    pcs: list
    maps: str
    backtrace: str = ""

    @property
    def rows(self):
        found = re.findall(r"^(\w+)-(\w+) \S+ (\w+) \S+ \d+ +(/.*)$", self.maps, re.M)
        return [Row(int(a, 16), int(b, 16), int(at, 16), path) for a, b, at, path in found]

    def row_of(self, pc):
        return next(row for row in self.rows if row.start <= pc < row.end)

    def frames(self):
        """(number, pc, its file's lowest address, path)"""
        for number, pc in enumerate(self.pcs):
            path = self.row_of(pc).path
            yield number, pc, min(row.start for row in self.rows if row.path == path), path


def crash_of(program, *arguments):
    done = run(program, *arguments, status=1)
    first, maps = done.stdout.split("\n", 1)
    pid, tid, *pcs = map(int, first.split())
    return Crash(pid, tid, pcs, maps, done.stderr)


def loads(path):
    """(file offset, address, size in the file) of each PT_LOAD."""
    rows = re.findall(r"LOAD +(\w+) (\w+) \w+ (\w+)", run("readelf", "-lW", path).stdout)
    return [tuple(int(number, 16) for number in row) for row in rows]


def coretrace(crash, rows=None):
    lines = [f"Signal 11 pid {crash.tid}"]
    lines += [f"{row.start:08x}-{row.end:08x} {row.path}" for row in rows or crash.rows]
    lines += [f"PID {crash.pid} TGID {crash.pid} comm idle one", f"#0 {crash.pcs[-1]:016x}"]
    lines += [f"PID {crash.tid} TGID {crash.pid} comm worker"]
    lines += [f"#{number} {pc:016x}" for number, pc in enumerate(crash.pcs)]
    return "\n".join(lines) + "\n"


def stackcore(crash):
    frames = [f"#{n} {pc:#018x} {base:#018x} {path}\n" for n, pc, base, path in crash.frames()]
    return (
        f"[process]\ncrash reason:11\ncrash pid:{crash.pid}\ncrash tid:{crash.tid}\n\n[stack]\n"
        f"Thread 1 ({crash.pid}, idle one)\n#0 {frames[-1].split(' ', 1)[1]}\n"
        f"Thread 2 ({crash.tid}, worker)\n{''.join(frames)}\n[maps]\n{crash.maps}"
    )


def tombstone(crash, step=1):
    lines = ["*** " * 15 + "***"]
    lines += [f"pid: {crash.pid}, tid: {crash.tid}, name: worker  >>> app <<<"]
    lines += ["signal 11 (SIGSEGV), code 1 (SEGV_MAPERR), fault addr 0x0", "", "backtrace:"]
    for number, pc, base, path in crash.frames():
        address = pc - base + loads(path)[0][1] - (step if number else 0)
        lines += [f"      #{number:02} pc {address:016x}  {path} (BuildId: {build_id(path)})"]
    return "\n".join(lines) + "\n"


def systemd(crash):
    lines = [f"Process {crash.pid} (app) of user 0 dumped core.", ""]
    lines += [f"Stack trace of thread {crash.tid}:"]
    for number, pc, base, path in crash.frames():
        name = "victim_enter" if number == 1 else "n/a"
        lines += [f"#{number:<2} {pc:#018x} {name} ({Path(path).name} + {pc - base:#x})"]
    return "\n".join([*lines, "ELF object binary architecture: AMD x86-64"]) + "\n"


def segfault(crash, with_offset=False):
    pc = crash.pcs[0]
    row = crash.row_of(pc)
    offset = f"{pc - row.start + row.offset:x}," if with_offset else ""
    return (
        f"[ 12.500000] app[{crash.tid}]: segfault at 0 ip {pc:016x} sp 00007ffc00000010 error 6 in "
        f"{Path(row.path).name}[{offset}{row.start:x}+{row.end - row.start:x}] likely on CPU 1\n"
    )


def places(path, objdump):
    """From the disassembly: the address of the fatal store, and the one after the call of it."""

    def code(name):
        text = run(need(objdump), "--no-show-raw-insn", f"--disassemble={name}", path).stdout
        return [(int(at, 16), op) for at, op in re.findall(r"^ *(\w+):\t(\S+)", text, re.M)]

    fault = next(at for at, op in code("store") if op in ("str", "sw", "movl"))
    caller = code("victim_enter")
    call = next(i for i, (_, op) in enumerate(caller) if op in ("bl", "jal", "jalr", "call"))
    return [fault, caller[call + 1][0]]


def loaded(path, bias, objdump):
    """The crash of a library of another machine, as a loader would have mapped it."""
    maps = "".join(
        f"{bias + (at & ~0xFFF):x}-{bias + (at + size + 0xFFF & ~0xFFF):x} r-xp "
        f"{offset & ~0xFFF:08x} fd:00 1 {path}\n"
        for offset, at, size in loads(path)
        if size
    )
    return Crash(70, 71, [bias + at for at in places(path, objdump)], maps)


def kernel_places(path, objdump, module=""):
    """The same two places, as the kernel prints them."""
    for name, at in zip(("store", "victim_enter"), places(path, objdump), strict=True):
        symbol = elf.symbol(path, name)
        later = [s.address for s in elf.functions(path) if s.address > symbol.address]
        size = min(later) - symbol.address if later else symbol.size
        yield f"{name}+{at - symbol.address:#x}/{size:#x}{module and f' [{module}]'}"


def no_core():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def stripped(program, folder=None):
    """A copy under another name, as a release is."""
    copy = (folder or program.parent) / "released"
    run("strip", program, "-o", copy)
    return copy
