"""Where the names of a traced program come from."""

import lzma

import pytest

from support import riscv
from support.calls import Story, brief, json_lines
from support.tools import need, run, symtrail

SOURCE = """
    .globl main, _ZN2ns1fEi
main:           /* no type and no size, as assembly often has it */
    jal _ZN2ns1fEi
    j inner
    nop
inner:
    jal hidden
    nop
    .type _ZN2ns1fEi, @function
_ZN2ns1fEi:
    ret
    .size _ZN2ns1fEi, 4
    .type hidden, @function
hidden:
    ret
    .size hidden, 4
"""
MIXED = """
    .globl __main, main, fixed
    .set fixed, 0x80400000
    .type __main, @function
    .type main, @function
__main:
main:
    lw a0, table
after:
    li a0, 0x80400000
    lw a0, (a0)
    ret
    .size __main, . - main
    .size main, . - main
    .type table, @object
table:
    .word 0
    .size table, 4
"""
TOLD = "call ns::f(int) 1, return ns::f(int) 1, call hidden 1, return hidden 1"


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    folder = tmp_path_factory.mktemp("names")
    (folder / "a.S").write_text(SOURCE)
    return riscv.build(folder / "app", folder / "a.S", extensions="i")


def log_of(program, folder, bias=0):
    story = Story(folder, "")
    story.starts = {name: address + bias for name, address in riscv.symbols(program).items()}
    story.pc = story.address("main")
    story.jal("_ZN2ns1fEi").ret("main+4").jal("inner", 0).jal("hidden").ret("inner+4")
    return story.arguments(named=False)[0]


def listing(program, tool):
    name, *flags = tool.split()
    return run(need(f"riscv64-unknown-elf-{name}"), *flags, program).stdout


def test_an_elf_file_at_its_own_address_or_another(program, tmp_path):
    assert brief(json_lines("calls", "--elf", program, log_of(program, tmp_path))) == TOLD
    moved = log_of(program, tmp_path, 0x200000)
    assert (
        brief(json_lines("calls", "--elf", program, "--elf", f"{program}@80200000", moved)) == TOLD
    )


def test_a_stripped_file_with_its_debug_file(program, tmp_path):
    objcopy = need("riscv64-unknown-elf-objcopy")
    run(objcopy, "--only-keep-debug", program, "app.debug", cwd=tmp_path)
    run(objcopy, "-S", "--add-gnu-debuglink=app.debug", program, "app", cwd=tmp_path)
    assert brief(json_lines("calls", "--elf", tmp_path / "app", log_of(program, tmp_path))) == TOLD


def test_an_index(program, tmp_path):
    symtrail("index", "-o", tmp_path / "app.stidx", program)
    log = log_of(program, tmp_path)
    assert brief(json_lines("calls", "--elf", tmp_path / "app.stidx", log)) == TOLD
    shown = json_lines("show", "--elf", tmp_path / "app.stidx", log)
    assert shown == json_lines("show", "--elf", program, log) and shown[0]["line"] == 4


def test_a_stripped_file_with_mini_debug_info(program, tmp_path):
    objcopy = need("riscv64-unknown-elf-objcopy")
    run(objcopy, "--only-keep-debug", program, "mini", cwd=tmp_path)
    run(objcopy, "--strip-debug", "mini", cwd=tmp_path)
    (tmp_path / "mini.xz").write_bytes(lzma.compress((tmp_path / "mini").read_bytes()))
    run(objcopy, "-S", "--add-section=.gnu_debugdata=mini.xz", program, "app", cwd=tmp_path)
    assert brief(json_lines("calls", "--elf", tmp_path / "app", log_of(program, tmp_path))) == TOLD


@pytest.mark.parametrize("tool", [None, "nm -S", "readelf -sW"])
def test_aliases_constants_and_variables_among_the_code(tmp_path, tool):
    (tmp_path / "a.S").write_text(MIXED)
    program = riscv.build(tmp_path / "app", tmp_path / "a.S", extensions="i")
    symtrail("trace", "record", "-o", "trace", program, cwd=tmp_path)
    (tmp_path / "list").write_text(listing(program, tool or "nm"))
    names = ["--symbols", tmp_path / "list"] if tool else ["--elf", program]
    if tool:
        (tmp_path / "app").unlink()  # the trace names it

    def accesses(symbol):
        rows = json_lines("mem", *names, "--symbol", symbol, tmp_path / "trace")
        return [(row["function"], row["symbol"]) for row in rows]

    assert accesses("fixed") == [("main", None)]
    assert accesses("after") == [("main", None)]
    if tool != "nm -S":  # nm goes by the section, and so takes the table for code
        assert accesses("table") == [("main", "table")]


@pytest.mark.parametrize("tool", ["nm -S", "nm -SCl", "readelf -sW", "objdump -t", "nm"])
def test_lists_of_symbols(program, tmp_path, tool):
    (tmp_path / "list").write_text(listing(program, tool))
    told = brief(json_lines("calls", "--symbols", tmp_path / "list", log_of(program, tmp_path)))
    # Plain nm shows a label and a static function alike.
    assert told.replace("tail inner 0, ", "") == TOLD and ("tail" in told) == (tool == "nm")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_list_as_people_save_it(program, tmp_path, encoding):
    lines = [f"\033[32m{line}\033[0m  " for line in listing(program, "nm -S").splitlines()]
    lines = [line.replace(" T ", "\xa0T\xa0") for line in lines]
    (tmp_path / "list").write_bytes("\r\n\r\n".join(["My symbols", *lines]).encode(encoding))
    told = brief(json_lines("calls", "--symbols", tmp_path / "list", log_of(program, tmp_path)))
    assert told == TOLD


def test_a_label_does_not_name_what_lies_past_the_code(tmp_path):
    story = Story(tmp_path, "main far").jal("far")
    _, symbols, log = story.arguments()
    symbols.write_text("80000000 0 FUNC GLOBAL main\n80000010 0 NOTYPE GLOBAL _etext\n")
    assert brief(json_lines("calls", "--symbols", symbols, log)) == "call 0x80000100 1"


def test_wrong_files(program, tmp_path):
    log = log_of(program, tmp_path)
    for flag, path, cause in [
        ("--symbols", program, "give it to --elf"),
        ("--symbols", log, "no line is a symbol"),
        ("--symbols", tmp_path / "missing", "No such file"),
        ("--elf", need("true"), "not a RISC-V ELF file"),
    ]:
        message = symtrail("trace", "calls", flag, path, log, status=1).stderr
        assert str(path) in message and cause in message
