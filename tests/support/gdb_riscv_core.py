"""For `gdb -x`, attached to qemu-riscv64 at a fatal signal: writes `core` in the working folder.

QEMU 7 writes no cores for RISC-V, and GDB's gcore cannot list a guest's memory. So this lays the
real registers and memory out as QEMU does for other machines: no NT_FILE, and no code from files.
"""

import os
import re
import struct
from pathlib import Path

import gdb

EM_RISCV, ET_CORE, PT_LOAD, PT_NOTE, NT_PRSTATUS, NT_AUXV = 243, 4, 1, 4, 1, 6
RVC_AND_DOUBLE_FLOAT = 5
GUEST_END = 0x50_0000_0000  # QEMU's own memory lies above


def note(kind, content):
    return struct.pack("<III8s", 5, len(content), kind, b"CORE") + content


def status(thread, signal):
    thread.switch()
    names = ["pc", *(f"x{number}" for number in range(1, 32))]
    registers = [int(gdb.newest_frame().read_register(name)) % 2**64 for name in names]
    return note(NT_PRSTATUS, struct.pack("<12xH18xI76x32Q8x", signal, thread.ptid[1], *registers))


def auxiliary_vector():
    text = gdb.execute("info auxv", to_string=True)
    pairs = re.findall(r'^(\d+) .* (0x[0-9a-f]+|\d+)(?: ".*")?$', text, re.M)
    return note(NT_AUXV, b"".join(struct.pack("<QQ", int(k), int(v, 0)) for k, v in pairs))


def memory():
    """(flags, start, size, bytes). The host sees all guest code as read-only data."""
    files = set()
    for line in Path(f"/proc/{os.environ['QEMU_PID']}/maps").read_text().splitlines():
        span, permissions, _, _, inode, *_ = line.split()
        start, end = (int(number, 16) for number in span.split("-"))
        if end <= GUEST_END and permissions[0] == "r":
            content = bytes(gdb.selected_inferior().read_memory(start, end - start))
            is_code = permissions[1] != "w" and (inode == "0" or inode not in files)
            files.add(inode)
            flags = 5 if is_code else 6 if permissions[1] == "w" else 4
            yield flags, start, end - start, b"" if is_code and inode != "0" else content


crashed = gdb.selected_thread()
others = [thread for thread in gdb.selected_inferior().threads() if thread != crashed]
notes = b"".join(status(thread, 11) for thread in [crashed, *others]) + auxiliary_vector()
parts = [(PT_NOTE, 0, 0, 0, notes), *((PT_LOAD, *part) for part in memory())]

head = b"\x7fELF\2\1\1".ljust(16, b"\0")
head += struct.pack("<HHIQQQ", ET_CORE, EM_RISCV, 1, 0, 64, 0)
head += struct.pack("<IHHH6x", RVC_AND_DOUBLE_FLOAT, 64, 56, len(parts))
offset = 64 + 56 * len(parts)
for kind, flags, start, size, content in parts:
    head += struct.pack("<IIQQQQQQ", kind, flags, offset, start, 0, len(content), size, 1)
    offset += len(content)
Path("core").write_bytes(head + b"".join(part[-1] for part in parts))
