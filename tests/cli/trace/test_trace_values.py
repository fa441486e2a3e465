"""symtrail trace calls with --values and --nth."""

import json
import re

import pytest

from support import riscv
from support.tools import symtrail

BUILDS = {
    "rv32 -O0": dict(flags=["-O0"]),
    "rv32 -O2": dict(flags=["-O2"]),
    "rv32 doubles": dict(flags=["-O0", "-mabi=ilp32d"], extensions="imafdc", bare=False),
    "rv32e": dict(flags=["-O0", "-march=rv32e", "-mabi=ilp32e", "-DNO_CSRS"]),
    "rv64 doubles": dict(flags=["-O2", "-mabi=lp64d"], extensions="imafdc", xlen=64, bare=False),
}

# As the source has them.
EXPECTED = [
    "call scalars(letter='x', text=ADDRESS \"text\", colour=GREEN, flag=true, small=-4)",
    "return scalars = -8",
    f"call wide(first=-1, second={1 << 40})",
    f"return wide = {(1 << 40) - 1}",
    "call floats(a=1.5, b=2, c=-0.25)",
    "return floats = -0.25",
    "call structs(pair=pair { low: 1, high: 2 }, mixed=mixed { weight: 0.5, count: 4 })",
    "return structs = mixed { weight: 0.5, count: 7 }",
    "call by_address(added=10, large=large { items: [1, 2, 3, 4, 5] })",
    "return by_address = large { items: [1, 2, 3, 4, 15] }",
    f"call spilled(a=1, b=2, c=3, d=4, e=5, f=6, g=7, h={8 << 32}, i=9, j=-10)",
    "return spilled = 37",
]


def recorded(folder, **how):
    program = riscv.build(folder / "passing", "passing.c", **how)
    symtrail("trace", "record", "-o", folder / "trace", program)
    return folder / "trace"


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    return recorded(tmp_path_factory.mktemp("passing"), flags=["-O0"])


def events(trace, *flags):
    done = symtrail("trace", "calls", "--values", *flags, trace)
    assert done.stderr == ""
    lines = [line.split(None, 2)[2] for line in done.stdout.splitlines()]
    return [re.sub(r"0x\w+", "ADDRESS", line) for line in lines]


@pytest.mark.parametrize("build", BUILDS)
def test_values_are_the_sources(build, tmp_path):
    shown = events(recorded(tmp_path, **BUILDS[build]))
    names = {line.split()[1] for line in EXPECTED[1::2]}
    assert [line for line in shown if re.match(r"\w+ (\w*)", line)[1] in names] == EXPECTED

    # A clone's first register is not its first parameter.
    clones = [line for line in shown if line.startswith("call cloned")]
    assert len(clones) == 2
    for line, varied in zip(clones, (3, 4), strict=True):
        assert re.search(rf"\(fixed=(5|\?|<optimized out>), varied={varied}\)", line)


def test_a_class_with_a_destructor_goes_by_address(tmp_path):
    source = tmp_path / "classes.cc"
    source.write_text(
        """struct Guard { int held; ~Guard() { held = 0; } };
        struct Point { int x; int twice() { return 2 * x; } };
        struct Copied { int n; Copied(int m) : n(m) {} Copied(const Copied &from) : n(from.n) {} };
        extern "C" {
        Guard make(int held) { return Guard{held}; }
        int use(Guard guard, Point point, int last) { return guard.held + point.twice() + last; }
        int doubt(Copied copied, int last) { return copied.n + last; }
        }
        int main() { return use(make(7), Point{8}, 9) + doubt(Copied(1), 2); }"""
    )
    program = riscv.build(tmp_path / "classes", source, flags=["-O0", "-fno-exceptions"])
    symtrail("trace", "record", "-o", tmp_path / "trace", program)
    assert events(tmp_path / "trace", "-f", "make", "-f", "use", "-f", "doubt", "-d", 0)[:5] == [
        "call make(held=7)",
        "return make = Guard { held: 7 }",
        "call use(guard=Guard { held: 7 }, point=Point { x: 8 }, last=9)",
        "return use = 32",
        "call doubt(copied=?, last=?)",
    ]


def test_the_nth_call_counts_recursion(trace):
    assert events(trace, "-f", "factorial", "--nth", 3) == [
        "call factorial(n=2)",
        "call factorial(n=1)",
        "return factorial = 1",
        "return factorial = 2",
    ]
    past = symtrail("trace", "calls", "-f", "factorial", "--nth", 5, trace)
    assert past.stdout == "" and "the last call, which is number 4" in past.stderr
    assert "needs --function" in symtrail("trace", "calls", "--nth", 1, trace, status=2).stderr


def test_json(trace):
    done = symtrail("trace", "calls", "--values", "-f", "wide", "--format", "json", trace)
    call, back = map(json.loads, done.stdout.splitlines())
    assert call["arguments"][0] == {"name": "first", "type": "int", "value": "-1"}
    assert back["result"] == {"type": "long long int", "value": str((1 << 40) - 1)}


def test_without_debug_data_it_shows_the_registers_that_are_known(tmp_path):
    trace = recorded(tmp_path, flags=["-O0", "-g0"])
    lines = symtrail("trace", "calls", "--values", trace).stdout
    assert "call factorial(a0=0x4, " in lines and "return factorial  a0=0x18\n" in lines
    assert re.search(r"call main\(a0=0x0, .*a3=\?\)", lines)
