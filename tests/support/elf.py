"""Facts about an ELF file, from binutils."""

import re
from typing import NamedTuple

from support.tools import run


class Symbol(NamedTuple):
    name: str
    address: int
    size: int
    kind: str
    section: str


class Section(NamedTuple):
    name: str
    index: int
    address: int
    offset: int
    size: int


def symbols(path):
    rows = (line.split() for line in run("readelf", "-sW", path).stdout.splitlines())
    return [
        Symbol(row[-1], int(row[1], 16), int(row[2], 0), row[3], row[-2])
        for row in rows
        if len(row) > 7 and row[0][:-1].isdigit() and "UND" not in row
    ]


def functions(path):
    return [symbol for symbol in symbols(path) if symbol.kind == "FUNC" and symbol.size > 0]


def symbol(path, name):
    return next(symbol for symbol in symbols(path) if symbol.name == name)


def bytes_of(symbols):
    """Every address in these symbols."""
    return sorted({s.address + i for s in symbols for i in range(s.size)})


def sections(path):
    pattern = r"\[ *(\d+)\] (\S+) +\S+ +([0-9a-f]{8,}) ([0-9a-f]+) ([0-9a-f]+)"
    return {
        name: Section(name, int(index), int(address, 16), int(offset, 16), int(size, 16))
        for index, name, address, offset, size in re.findall(
            pattern, run("readelf", "-SW", path).stdout
        )
    }
