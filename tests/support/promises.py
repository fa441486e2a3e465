"""What tests/promises holds us to. `make promises` adds to that folder, and never takes away."""

import json
import os

from support.tools import ROOT

FOLDER = ROOT / "tests/promises"
IS_RECORDING = bool(os.environ.get("SYMTRAIL_RECORD"))


def hold(name, topic, facts):
    """Compares today's facts with the lines `TOPIC: FACT` of a list."""
    path = FOLDER / name
    lines = set(path.read_text().splitlines())
    promised = {line for line in lines if line.startswith(f"{topic}: ")}
    today = {f"{topic}: {fact}" for fact in facts}
    assert today
    assert not promised - today, "these were promised:\n" + "\n".join(sorted(promised - today))
    if IS_RECORDING:
        path.write_text("".join(f"{line}\n" for line in sorted(lines | today)))
    else:
        new = "\n".join(sorted(today - promised))
        assert not new, f"if these are to stay for good, run `make promises`:\n{new}"


def objects(text):
    return [json.loads(line) for line in text.splitlines()]
