"""Makes the binary files of tests/promises/stored, and says from other sources what they hold."""

import random

from bench.agreement import parse_llvm
from support import elf
from support.oracles import gnu
from support.tools import BUILD, ROOT, hex_lines, llvm, need, run, symtrail

BUILD_ID = "5ca1ab1e" * 5


def _frame(frame):
    function, place = frame
    file, line, column = place.rsplit(":", 2)
    return {"function": function, "file": file, "line": int(line), "column": int(column)}


def index(path):
    """What is expected comes from llvm-symbolizer and binutils."""
    program = path.with_name("program")
    sources = ["-xc", "util.c", "-xc++", "shapes.cc"]
    flags = [f"-ffile-prefix-map={ROOT}/tests=", f"-Wl,--build-id=0x{BUILD_ID}", "-o", program]
    run(need("g++"), "-g", "-O2", "-fPIC", "-shared", *sources, *flags, cwd=ROOT / "tests/zoo/src")
    symtrail("index", program, "-o", path)

    code = elf.bytes_of(elf.functions(program))[::13]
    theirs = run(llvm("symbolizer"), "--no-demangle", "-e", program, input=hex_lines(code)).stdout
    for address, chain, other in zip(code, parse_llvm(theirs), gnu(program, code), strict=True):
        frames = [*map(_frame, chain)]
        if frames[-1]["function"] != other[-1][0]:
            del frames[-1]["function"]  # the symbol and the debug data have different names
        yield {"address": hex(address), "build_id": BUILD_ID, "frames": frames}
    for data in {s.address: s for s in elf.symbols(program) if s.kind == "OBJECT"}.values():
        if data.size > 1:
            yield {"address": hex(data.address + 1), "symbol": data.name, "offset": 1}


def _story():
    """Calls of the trace library, and for each instruction the row that they describe."""
    generator = random.Random(1)
    for turn in range(24):
        hart, pc = turn // 5 % 2, 0x80000000 + 64 * generator.choice([0, 0, 1, 2, 3, 4, 5])
        row = {"hart": hart, "mem": []}
        yield f"hart(t, {hart})", None

        address, value = 0x1000 + 8 * turn, generator.getrandbits(64) | 1 << 63
        load = {"op": "load", "address": hex(address), "size": 8, "value": hex(value)}
        effects = {"mem": [load], "writes": [{"register": "t0", "value": hex(value)}]}
        yield (
            f"instruction(t, {pc}, 0x53283)",
            row | {"pc": hex(pc), "bits": "0x00053283"} | effects,
        )
        yield f"memory(t, SYMTRAIL_LOAD, {address}, 8, {value:#x})", None
        yield f"register(t, 5, {value:#x})", None

        store = {"op": "store", "address": "0x10000000", "size": 4, "value": hex(turn)}
        effects = {"mem": [store | {"device": True}]}
        yield (
            f"instruction(t, {pc + 4}, 0xc10c)",
            row | {"pc": hex(pc + 4), "bits": "0xc10c"} | effects,
        )
        yield f"device(t, SYMTRAIL_STORE, 0x10000000, 4, {turn})", None

        row |= {"pc": hex(pc + 6), "bits": "0x8782"}
        if turn % 7 == 3:
            trap = {"interrupt": True, "cause": 7, "epc": "0x80000400", "tval": "0x0"}
            yield f"instruction(t, {pc + 6}, 0x8782)", row | {"traps": [trap]}
            yield "trap(t, 1ULL << 63 | 7, 0x80000400, 0)", None
        else:
            yield f"instruction(t, {pc + 6}, 0x8782)", row
        if turn == 3:
            yield "report(t, stdout, NULL)", None  # which ends a chunk
    yield 'report(t, stdout, "it went wrong")', None


def trace(path):
    """The expected rows are what the library was told."""
    story = list(_story())
    calls = "".join(f"symtrail_trace_{call};\n" for call, _ in story)
    source = f"""
        #include <symtrail/trace.h>
        int main(int argc, char **argv) {{
            struct symtrail_trace_options options = {{sizeof options, 64, .output_path = argv[1]}};
            struct symtrail_trace *t = symtrail_trace_open(&options, NULL);
            {calls}
            return !t || !symtrail_trace_close(t, NULL);
        }}
    """
    flags = [f"-I{ROOT}/include", f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-lsymtrail-trace"]
    run("gcc", "-xc", "-", *flags, input=source, cwd=path.parent)
    run(path.with_name("a.out"), path)
    rows = [row for _, row in story if row]
    rows[-1] |= {"verdict": "it went wrong", "failed": True}
    return rows
