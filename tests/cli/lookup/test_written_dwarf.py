"""DWARF that is valid or nearly so, but that no compiler at hand writes."""

import pytest

from support.elf import symbol
from support.limits import capped
from support.tools import frames, run, symbolize

# Abbreviations: code, tag, children, then (attribute, form) pairs. The codes have gaps on purpose.
UNIT, FUNCTION, INLINED, STRUCT, INDIRECT, NAMED_BY, BARE_UNIT = 1, 2, 300, 7, 70000, 9, 10
RANGED, RANGED_UNIT, LOCATED, ALIGNED = 11, 12, 3, 4
ABBREVIATIONS = {
    UNIT: "0x11,1, 0x13,0x0b, 0x10,0x17, 0x11,0x01, 0x12,0x06",
    FUNCTION: "0x2e,1, 0x03,0x08, 0x11,0x01, 0x12,0x06",
    LOCATED: "0x34,0, 0x02,0x18",
    ALIGNED: "0x0d,0, 0x88,0x0f",
    INLINED: "0x1d,1, 0x03,0x08, 0x11,0x01, 0x12,0x06, 0x58,0x0b, 0x59,0x06",
    STRUCT: "0x13,1, 0x01,0x13",
    INDIRECT: "0x2e,0, 0x03,0x16, 0x11,0x16, 0x12,0x16",
    NAMED_BY: "0x2e,0, 0x31,0x13, 0x11,0x01, 0x12,0x06",
    BARE_UNIT: "0x11,1, 0x10,0x17",
    RANGED: "0x2e,0, 0x55,0x17",
    RANGED_UNIT: "0x11,0, 0x55,0x17",
}
CXX_UNIT = f".uleb128 {UNIT}; .byte 4; .long 0; .quad code; .long 4"


def function(name):
    return f'.uleb128 {FUNCTION}; .asciz "{name}"; .quad code; .long 4\n'


def assemble(folder, entries, root=CXX_UNIT, places=("10", "11", "12", "13")):
    """A program of four one-byte instructions at `code`. Returns its path and their addresses."""
    abbreviations = (f".uleb128 {code},{spec},0,0" for code, spec in ABBREVIATIONS.items())
    lines = [
        '.file 1 "/a.cc"; .text; .globl code; .type code,@function; code:',
        *(f".loc 1 {place}\nnop" for place in places),
        ".size code,4; .section .debug_abbrev",
        *abbreviations,
        ".byte 0; .section .debug_info",
        "unit: .long end-unit-4; .short 4; .long 0; .byte 8",
        root,
        entries,
        ".byte 0; end:\n",
    ]
    (folder / "a.s").write_text("\n".join(lines))
    run("gcc", "-nostdlib", "-static", "-Wl,-e,code", "a.s", cwd=folder)
    start = symbol(folder / "a.out", "code").address
    return folder / "a.out", range(start, start + 4)


def test_code_inside_a_type_is_found(tmp_path):
    entries = f".uleb128 {STRUCT}; .long next-unit\n{function('method')}.byte 0,0; next:"
    results = symbolize(*assemble(tmp_path, entries))
    assert [*map(frames, results)] == [[("method", "/a.cc", 10 + at, 0)] for at in range(4)]


@pytest.mark.parametrize("target", ["0", "here-unit", "0x7fffffff"])
def test_sibling_that_leads_nowhere_is_ignored(tmp_path, target):
    entries = f"here: .uleb128 {STRUCT}; .long {target}; .byte 0\n{function('after')}.byte 0"
    assert frames(symbolize(*assemble(tmp_path, entries))[0])[0][0] == "after"


@pytest.mark.parametrize("size", [0, 1, 127, 128, 129, 256, 16384])
def test_attributes_of_any_size_are_passed(tmp_path, size):
    entries = f".uleb128 {LOCATED}, {size}; .fill {size}, 1, 0x77; .uleb128 {ALIGNED}, {size}\n"
    path, code = assemble(tmp_path, f"{entries}{function('after')}.byte 0")
    assert frames(symbolize(path, code)[0]) == [("after", "/a.cc", 10, 0)]


def test_indirect_forms(tmp_path):
    entries = f'.uleb128 {INDIRECT}, 0x16, 0x08; .asciz "f"; .byte 0x01; .quad code; .byte 0x0f, 4'
    assert frames(symbolize(*assemble(tmp_path, entries))[3]) == [("f", "/a.cc", 13, 0)]


def test_unit_without_addresses_is_placed_by_its_lines(tmp_path):
    path, code = assemble(tmp_path, function("f") + ".byte 0", f".uleb128 {BARE_UNIT}; .long 0")
    assert frames(symbolize(path, code)[2]) == [("f", "/a.cc", 12, 0)]


def test_lines_without_a_function_get_the_symbol(tmp_path):
    result = symbolize(*assemble(tmp_path, ""))[1]
    assert (frames(result), result["reason"]) == ([("code", "/a.cc", 11, 0)], "no_inlines")


def test_reference_cycle_falls_back_to_the_symbol(tmp_path):
    entries = f"self: .uleb128 {NAMED_BY}; .long self-unit; .quad code; .long 4"
    path, code = assemble(tmp_path, entries)
    assert ": code+0x0 at /a.cc:10\n" in capped("symbolize", "-e", path, hex(code[0])).stdout


def test_rows_wider_than_a_word(tmp_path):
    places = [f"{2**31 - 1 - at} {2**30 + at} discriminator {2**29}" for at in range(4)]
    results = symbolize(*assemble(tmp_path, function("f") + ".byte 0", places=places))
    assert [*map(frames, results)] == [
        [("f", "/a.cc", 2**31 - 1 - at, 2**30 + at)] for at in range(4)
    ]


def nested(depth):
    calls = (
        f'.uleb128 {INLINED}; .asciz "f{level}"; .quad code; .long 4; .byte 1; .long {level}\n'
        for level in range(1, depth)
    )
    return function("f0") + "".join(calls) + f".fill {depth}, 1, 0"


def test_deep_inlining_keeps_every_frame(tmp_path):
    result = symbolize(*assemble(tmp_path, nested(4000)))[0]
    outer = [(f"f{level}", "/a.cc", level + 1, 0) for level in reversed(range(3999))]
    assert frames(result) == [("f3999", "/a.cc", 10, 0), *outer]


def test_nesting_past_the_limit_is_refused(tmp_path):
    path, code = assemble(tmp_path, nested(5000))
    done = capped("symbolize", "-e", path, hex(code[0]))
    assert "nest more than 4096 deep" in done.stderr
    assert done.stdout.startswith(f"{code[0]:#x}: code+0x0 ")
    assert done.stdout.endswith(" (its debug data is damaged)\n")


def test_an_entry_with_endless_attributes_is_refused(tmp_path, monkeypatch):
    monkeypatch.setitem(ABBREVIATIONS, 99, "0x2e,0; .fill 1000000, 2, 0x193f; .byte 3,8")
    path, code = assemble(tmp_path, '.byte 99; .asciz "f"')
    assert "abbreviation 99 is too large" in capped("symbolize", "-e", path, hex(code[0])).stderr


LONG_RANGE_LIST = (
    ".pushsection .debug_ranges; .rept 20000; .quad 5,5; .endr; .quad 0,0; .popsection"
)


def test_entries_that_reuse_one_long_list_are_refused(tmp_path):
    entries = f"{LONG_RANGE_LIST}\n.rept 20000; .byte {RANGED}; .long 0; .endr"
    path, code = assemble(tmp_path, entries)
    assert "reuse range lists" in capped("symbolize", "-e", path, hex(code[0])).stderr


def test_units_that_reuse_one_long_list_are_refused(tmp_path):
    units = f".rept 20000; .long 12; .short 4; .long 0; .byte 8, {RANGED_UNIT}; .long 0; .endr"
    entries = f"{LONG_RANGE_LIST}\n.pushsection .debug_info, 1; {units}; .popsection"
    path, code = assemble(tmp_path, entries)
    done = capped("symbolize", "-e", path, hex(code[0]))
    assert "reuse tables" in done.stderr
    assert "/a.cc:10" in done.stdout
