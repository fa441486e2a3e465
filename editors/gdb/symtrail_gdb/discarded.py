"""Keeps the debug data of a kernel's discarded code away from its user programs.

A linker gives that code the address 0. GDB ignores it there, unless the file has a section at 0, as
the kernels of ArceOS have for their per-CPU data. It then takes it for code, at just the addresses
where programs are loaded: it names their frames wrongly, and its steps go astray.
"""

import os
import shutil
import struct
import tempfile
from typing import IO

ELF_64_LITTLE = b"\x7fELF\x02\x01"
SECTION_TABLE = struct.Struct("<40xQ10xHH")  # e_shoff, e_shentsize and e_shnum
SECTION = struct.Struct("<8xQQ")  # sh_flags and sh_addr
FLAGS_OFFSET = 8
SHF_ALLOC, SHF_EXECINSTR = 2, 4


def data_sections_at_zero(file: IO[bytes]) -> dict[int, int]:
    """Their flags, by the file offset of those."""
    head = os.pread(file.fileno(), SECTION_TABLE.size, 0)
    if not head.startswith(ELF_64_LITTLE) or len(head) < SECTION_TABLE.size:
        return {}
    table, entry_size, count = SECTION_TABLE.unpack(head)
    found = {}
    for offset in (table + index * entry_size for index in range(count)):
        entry = os.pread(file.fileno(), SECTION.size, offset).ljust(SECTION.size, b"\0")
        flags, address = SECTION.unpack(entry)
        if address == 0 and flags & SHF_EXECINSTR:
            return {}  # code may really be there
        if address == 0 and flags & SHF_ALLOC:
            found[offset + FLAGS_OFFSET] = flags
    return found


def copy_with_nothing_at_zero(path: str) -> IO[bytes] | None:
    """A file with no name, in which those sections are not loaded. None if there are none."""
    with open(path, "rb") as original:
        sections = data_sections_at_zero(original)
        if not sections:
            return None
        copy = tempfile.TemporaryFile()  # noqa: SIM115
        shutil.copyfileobj(original, copy)
    copy.flush()
    for offset, flags in sections.items():
        os.pwrite(copy.fileno(), struct.pack("<Q", flags & ~SHF_ALLOC), offset)
    return copy
