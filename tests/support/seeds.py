"""Keeping the tests' own files in build/seeds, for fuzz/seeds.py."""

import hashlib
import os
from itertools import pairwise
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FOLDER = ROOT / "build/seeds"
NOT_OURS = ("/usr", "/lib", "/proc", "/sys", "/dev", str(ROOT.parent / "shared"))
MOST_BYTES, MOST_CORE_BYTES, MOST_BUILT_BYTES = 4 << 20, 32 << 20, 256 << 10


def _content(path, most):
    """Nothing if it is too large, unreadable or another's."""
    is_ours = not str(path).startswith(NOT_OURS) or path.is_relative_to(ROOT)
    is_fit = os.path.isfile(path) and os.access(path, os.R_OK) and path.stat().st_size <= most
    return path.read_bytes() if is_ours and is_fit else b""


def _digest(data):
    return hashlib.sha1(data).hexdigest()


def _keep(place, data):
    (FOLDER / place).parent.mkdir(parents=True, exist_ok=True)
    (FOLDER / place).write_bytes(data)


def keep_inputs(test, command, input, folder):
    """What symtrail was given, as COMMAND/HASH. No two cores are alike, so a test keeps one."""
    program, *words = command
    words = words if Path(program).name == "symtrail" else [Path(program).name, *words]
    name = "-".join(words[: 2 if words[:1] in (["trace"], ["async"]) else 1])
    if not name.replace("-", "").isalnum() or len(name) > 32:
        return

    inputs = [input.encode(errors="surrogateescape") if isinstance(input, str) else input]
    most = MOST_CORE_BYTES if name == "async-tree" else MOST_BYTES
    named = (word for before, word in pairwise(words) if before != "-o")
    inputs += [_content(folder / word.partition("!")[0], most) for word in named]
    for data in filter(None, inputs):
        if data.startswith(b"\x7fELF") and data[16:18] == b"\4\0":
            _keep(f"{name}/core-{_digest(test.encode())}", data)
        elif len(data) <= MOST_BYTES:
            _keep(f"{name}/{_digest(data)}", data)


def keep_built(test, command, _input, folder):
    """What a compiler wrote, as built/TEST_FILE/HASH/NAME."""
    path = folder / command[command.index("-o") + 1] if "-o" in command[:-1] else None
    if path and (data := _content(path, MOST_BUILT_BYTES)):
        _keep(f"built/{Path(test.partition('::')[0]).stem}/{_digest(data)}/{path.name}", data)
