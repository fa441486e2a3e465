"""Minidumps that Google's Breakpad writes of real crashes, and symbol files for them."""

import os
import re
import signal
import struct
import tempfile
from pathlib import Path

from support import rust
from support.cores import allow_cores
from support.tools import run


def crash_twice_over(program, *arguments):
    """The minidump of a crash, and the kernel's core of the same one, or None."""
    folder = Path(tempfile.mkdtemp(dir=program.parent))
    environment = {**os.environ, "LD_PRELOAD": str(rust.breakpad_library())}
    run(program, *arguments, cwd=folder, env=environment, preexec_fn=allow_cores, status=None)
    (dump,) = folder.glob("*.dmp")
    return dump, next(folder.glob("core*"), None)


def _rule(text):
    """One of readelf's, such as `rsp+8` or `c-16`, in postfix; or None."""
    match = re.fullmatch(r"(c|r\w+)([+-]\d+)", text)
    if match and match[1] == "c":
        return f".cfa {int(match[2])} + ^"
    return match and f"${match[1]} {int(match[2])} +"


def _stack_records(path):
    names = {"CFA": ".cfa", "ra": ".ra"}
    initial = {}
    for entry in run("readelf", "-wFN", path).stdout.split("\n\n"):
        head, *table = (line.split() for line in entry.strip().splitlines() or [""])
        rows = [
            (int(row[0], 16), dict(zip(table[0][1:], row[1:], strict=False))) for row in table[1:]
        ]
        if "CIE" in head:
            initial[head[0]] = rows[0][1] if rows else {}
        elif "FDE" in head:
            start, end = (int(word, 16) for word in head[-1][3:].split(".."))
            for address, row in rows or [(start, initial[head[-2][4:]])]:
                rules = [f"{names.get(k, '$' + k)}: {_rule(v)}" for k, v in row.items() if _rule(v)]
                place = f"INIT {start:x} {end - start:x}" if address == start else f"{address:x}"
                yield f"STACK CFI {place} {' '.join(rules)}"


def write_symbol_file(path, folder):
    """As dump_syms makes it of a file without lines, but from what binutils say of that."""
    (build_id,) = re.findall(r"Build ID: (\w+)", run("readelf", "-n", path).stdout)
    symbols = run("nm", "-n", path).stdout or run("nm", "-nD", path).stdout
    functions = re.findall(r"^0*(\w+) [TtW] ([^@\s]+)", symbols, re.M)
    records = [
        f"MODULE Linux x86_64 {build_id[:32].upper()}0 {path.name}",
        f"INFO CODE_ID {build_id.upper()}",
        *(f"PUBLIC {address} 0 {name}" for address, name in functions),
        *_stack_records(path),
    ]
    folder.mkdir(exist_ok=True)
    (folder / f"{path.name}.sym").write_text("\n".join(records) + "\n")


def _core_parts(core, word):
    """The registers of the first thread, and the address and bytes of each segment."""
    data = core.read_bytes()
    start, count = struct.unpack_from("<32xQ16xH" if word == "Q" else "<28xI12xH", data)
    layout = "<I4xQQ8xQ16x" if word == "Q" else "<III4xI12x"
    table = data[start : start + count * struct.calcsize(layout)]
    (_, notes, _, _), *loads = struct.iter_unpack(layout, table)
    note_head, status_head = 20, 112 if word == "Q" else 72
    registers = struct.unpack_from(f"<34{word}", data, notes + note_head + status_head)
    return registers, [(address, data[at : at + size]) for _, at, address, size in loads]


def write_android_dump(core, program, path):
    """What Breakpad would write of QEMU's core of a static program for Arm or AArch64."""
    headers = run("readelf", "-lnW", program).stdout
    is_64 = program.read_bytes()[4] == 2
    registers, segments = _core_parts(core, "Q" if is_64 else "I")
    if is_64:
        machine, sp = 12, registers[31]
        context = struct.pack("<II33Q", 0x400007, registers[33], *registers[:33]).ljust(912, b"\0")
    else:
        machine, sp = 5, registers[13]
        context = struct.pack("<18I", 0x40000006, *registers[:17]).ljust(368, b"\0")
    out = bytearray(32)

    def put(content):
        out.extend(content)
        return struct.pack("<II", len(content), len(out) - len(content))

    (stack,) = (data[sp - at :] for at, data in segments if 0 <= sp - at < len(data))
    memory, context = struct.pack("<Q", sp) + put(stack), put(context)
    name = "/data/app/base.apk".encode("utf-16-le")
    name = put(struct.pack("<I", len(name)) + name)[4:]
    build_id = put(b"LEpB" + bytes.fromhex(re.search(r"Build ID: (\w+)", headers)[1]))
    base, size = (int(n, 16) for n in re.search(r"LOAD +\w+ (\w+) \w+ (\w+)", headers).groups())
    streams = {
        3: struct.pack("<II20x", 1, 70) + memory + context,
        4: struct.pack("<IQI8x", 1, base, size) + name + bytes(52) + build_id + bytes(24),
        5: struct.pack("<I", 1) + memory,
        6: struct.pack("<I4xII144x", 70, signal.SIGSEGV, 1) + context,
        7: struct.pack("<H18xI32x", machine, 0x8203),
    }
    directory = b"".join(struct.pack("<I", kind) + put(data) for kind, data in streams.items())
    out[:16] = b"MDMP\x93\xa7\0\0" + struct.pack("<I", len(streams)) + put(directory)[4:]
    path.write_bytes(out)
    return path
