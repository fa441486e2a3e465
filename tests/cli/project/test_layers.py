"""The folders of src/ include only from lower layers."""

import re

import pytest

from support.tools import ROOT

LAYERS = [
    "base",
    "elf table riscv",
    "dwarf gsym breakpad golang target",
    "symbolize",
    "unwind report live",
    "crash profile trace async",
    "cli",
]
LAYER_OF = {folder: layer for layer, names in enumerate(LAYERS) for folder in names.split()}


@pytest.mark.unsanitized
def test_includes_point_down():
    wrong = []
    for path in (ROOT / "src").rglob("*.[ch]"):
        own = path.relative_to(ROOT / "src").parts[0]
        for other in re.findall(r'^#include "([\w.]+)/', path.read_text(), re.M):
            if other != own and LAYER_OF[other] >= LAYER_OF[own]:
                wrong.append(f"{path} includes from {other}")
    assert wrong == []
