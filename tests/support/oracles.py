"""The answers of other symbolizers, as lists of (function, file, line) for each address."""

import re

from bench.agreement import compare_with_llvm, parse_llvm
from support.tools import hex_lines, llvm, need, run, symbolize


def differences_from_llvm(path, addresses, *flags):
    """A line for each address at which we differ from llvm-symbolizer, other than by choice."""
    assert addresses
    theirs = run(llvm("symbolizer"), "--no-demangle", "-e", path, input=hex_lines(addresses))
    ours = symbolize(path, addresses, "--no-demangle", *flags)
    return compare_with_llvm(path, ours, parse_llvm(theirs.stdout))[1]


def _chains(command, addresses):
    chains = []
    lines = iter(run(*command, input=hex_lines(addresses)).stdout.splitlines())
    for line in lines:
        if re.fullmatch("0x[0-9a-f]+", line):
            chains.append([])
        else:
            file, number = re.match(r"(.*?):(\d+|\?)", next(lines)).groups()
            chains[-1].append((line.split(" inlined at ")[0], file, int(number.strip("?") or 0)))
    return chains


def gnu(path, addresses, *flags):
    return _chains([need("addr2line"), "-afi", *flags, "-e", path], addresses)


def elfutils(path, addresses):
    return _chains([need("eu-addr2line"), "-afi", "--absolute", "-e", path], addresses)


def ours(path, addresses, *flags):
    return [
        [(f["function"] or "??", f["file"] or "??", f["line"]) for f in result["frames"]]
        for result in symbolize(path, addresses, *flags)
    ]
