"""Comparing the arguments in a report with GDB's. It needs no pytest, so benchmarks use it too."""

import json
import re
import struct
import subprocess
from pathlib import Path

SCRIPT = Path(__file__).with_name("gdb_arguments.py")


def gdb_arguments(program, core, *settings, debugger="gdb"):
    early = [word for setting in ("set auto-load off", *settings) for word in ("-iex", setting)]
    command = [debugger, "-nx", "-batch", *early, "-x", SCRIPT, program, core]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=True)
    assert done.stdout.endswith("}\n"), done.stderr
    return {int(tid): stack for tid, stack in json.loads(done.stdout.splitlines()[-1]).items()}


def agrees(ours, theirs):
    """Ours may go on after an address, with what is there; and may be cut."""
    if isinstance(theirs, str):
        return ours is not None and re.match(re.escape(theirs) + "($|:? )", ours) is not None
    if "address" in theirs:
        is_followed = ours is not None and not ours.startswith(("0x", "@", "<"))
        return is_followed or agrees(ours and ours.removeprefix("@"), theirs["address"])
    if "float" in theirs:
        packing = "f" if len(theirs["float"]) == 8 else "d"
        is_number = ours is not None and not ours.startswith("<")
        return is_number and struct.pack(packing, float(ours)).hex() == theirs["float"]
    return ours is not None and all(
        re.search(rf"[ (]{name}: {re.escape(text)}[ ,:]", ours)
        or (name.startswith("__") and text in ours)
        or (".." in ours and f" {name}: " not in ours)
        for name, text in theirs["members"].items()
    )


def compare(crash, stacks):
    """How many values GDB has, and those of them that we give otherwise."""
    count, different = 0, []
    for thread in crash["threads"]:
        ours = iter(thread["stack"])
        for theirs in stacks[thread["tid"]]:
            frame = next(ours, {})
            while frame.get("tail_call") and int(frame["address"], 16) != theirs["pc"]:
                frame = next(ours, {})  # we prove some that GDB does not
            assert int(frame["address"], 16) == theirs["pc"], (frame, theirs)
            assert frame.get("tail_call", False) == theirs["tail_call"]

            # At the first address of an inlined call, GDB shows only its caller.
            hidden = len(frame["frames"]) - len(theirs["levels"])
            values = {(v["frame"], v["name"]): v["value"] for v in frame.get("arguments", [])}
            for level, arguments in enumerate(theirs["levels"], hidden):
                for name, value in arguments.items():
                    count += value is not None
                    found = values.get((level, name))
                    if value is not None and not agrees(found, value):
                        different.append((frame["frames"][level]["function"], name, found, value))
    return count, different
