"""Minidumps that Google's Breakpad writes of real crashes, and symbol files for them."""

import os
import re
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
