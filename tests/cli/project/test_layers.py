"""The shape of src/: includes point down, and each fact has one home."""

import collections
import re

import pytest

from support.tools import ROOT

pytestmark = pytest.mark.unsanitized

LIBRARY = [
    "base",
    "io",
    "arch table demangle",
    "formats/elf",
    "formats/dwarf formats/gsym formats/breakpad formats/go formats/index procfs",
    "locate",
    "module",
    "symbolize",
    "unwind",
]
COMMANDS = [
    "print target",
    "rust profile_data",
    "frames",
    "tools/symbolize tools/crash tools/profile tools/trace tools/async tools/inspect tools/compat",
    "cli",
]
LAYER_OF = {
    folder: layer for layer, names in enumerate(LIBRARY + COMMANDS) for folder in names.split()
}
SOURCES = {
    str(path.relative_to(ROOT / "src")): path.read_text() for path in (ROOT / "src").rglob("*.[ch]")
}


def folder_of(path):
    (folder,) = (folder for folder in LAYER_OF if path.startswith(folder + "/"))
    return folder


def files_with(pattern, *homes):
    elsewhere = (path for path in SOURCES if not path.startswith(homes))
    return sorted(path for path in elsewhere if re.search(pattern, SOURCES[path]))


def test_includes_point_down():
    wrong = [
        f"{path} includes {other}"
        for path, text in SOURCES.items()
        for other in re.findall(r'^#include "(\w+/.+)"', text, re.M)
        if folder_of(other) != folder_of(path)
        and LAYER_OF[folder_of(other)] >= LAYER_OF[folder_of(path)]
    ]
    assert wrong == []


def test_machines_are_known_to_arch():
    assert len(found := files_with(r"\bEM_[A-Z0-9]", "arch/", "formats/elf/")) <= 2, found


def test_a_struct_tag_has_one_meaning():
    """The BPF programs restate a few of the kernel's structs."""
    homes = collections.defaultdict(list)
    for path, text in SOURCES.items():
        for tag in re.findall(r"\b(?:struct|union) (\w+) \{", "" if "/bpf/" in path else text):
            homes[tag].append(path)
    assert {tag: paths for tag, paths in homes.items() if len(paths) > 1} == {}


def test_json_has_one_writer():
    assert files_with(r'\\"\w+\\":', "io/json") == []


def test_the_library_never_stops_its_host():
    above = [f"{folder}/" for folder in " ".join(COMMANDS).split()]
    assert files_with(r'"base/must.h"', "base/must", *above) == []
