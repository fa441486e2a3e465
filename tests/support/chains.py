"""Inline chains as lists of (function, file, line), innermost first."""

import json

from support.tools import frames, hex_lines, llvm, run, symbolize


def our_chains(path, addresses, *flags):
    results = symbolize(path, addresses, "--no-demangle", *flags)
    return [[frame[:3] for frame in frames(result)] for result in results]


def llvm_chains(path, addresses):
    command = [llvm("symbolizer"), "--no-demangle", "--output-style=JSON", "-e", path]
    lines = run(*command, input=hex_lines(addresses)).stdout.splitlines()
    return [
        [(f["FunctionName"] or None, f["FileName"] or None, f["Line"]) for f in result["Symbol"]]
        for result in map(json.loads, lines)
    ]
