"""symtrail addr2line, against GNU's."""

import itertools
import shutil

import pytest

from support import elf
from support.drop_in import LINKS, code_of, dialogue
from support.tools import hex_lines, need, run, symtrail

OURS = LINKS / "addr2line"


def same(*arguments, **options):
    """The output of both, which must agree byte for byte and in their exit status."""
    theirs = run(need("addr2line"), *arguments, status=None, **options)
    ours = run(OURS, *arguments, status=theirs.returncode, **options)
    assert ours.stdout.split("\n") == theirs.stdout.split("\n")
    assert (ours.stderr == "") == (theirs.returncode == 0)
    return ours.stdout


@pytest.fixture
def app(zoo):
    return zoo / "hot-cold/bin"


def test_every_combination_of_layout_flags(app):
    addresses = code_of(app) + hex_lines([0, elf.symbol(app, "frame_dummy").address, 2**64 - 1])
    for count in range(6):
        for letters in itertools.combinations("afips", count):
            assert same("-e", app, *(f"-{letter}" for letter in letters), input=addresses)


@pytest.mark.parametrize(
    "case",
    "gcc-dwarf2 gcc-dwarf4 gcc-O0-nopie zlib shared asm-lines aarch64 big-endian rust-v0".split(),
)
def test_other_builds_and_machines(zoo, case):
    path = zoo / case / "bin"
    assert " at " in same("-afipCe", path, input=code_of(path))


@pytest.mark.parametrize(
    "flags",
    [
        "--addresses --functions --inlines --pretty-print --basenames",
        "--addr --func --inl --pretty --base",
        "-b elf64-x86-64 -f",
        "--target=elf64-x86-64 -Rf",
        "--recurse-limit --no-recurse-limit -rf --",
    ],
)
def test_long_and_rare_flags(app, flags):
    assert "main.c" in same(f"--exe={app}", *flags.split(), "main", "main+0x20")


@pytest.mark.parametrize("style", "-C --demangle --demangle=gnu-v3 --demangle=none -f".split())
def test_demangling(zoo, style):
    path = zoo / "cxx/bin"
    starts = [
        s.address for s in elf.functions(path) if s.name.startswith("_Z") and "." not in s.name
    ]
    outermost = [
        run(tool, "-afi", style, "-e", path, hex(start)).stdout.splitlines()[-2]
        for start in starts[:3]
        for tool in (OURS, need("addr2line"))
    ]
    assert outermost[::2] == outermost[1::2]
    assert outermost[0].startswith("_Z") == (style in ("-f", "--demangle=none"))


def test_limit_on_the_length_of_a_name(tmp_path):
    name = "_Z2000" + "x" * 2000 + "v"
    (tmp_path / "long.s").write_text(f".globl {name}\n.type {name},@function\n{name}: ret\n")
    run(need("gcc"), "-c", "long.s", cwd=tmp_path)
    assert same("-Cfe", tmp_path / "long.o", "0").startswith("_Z")
    assert same("-Crfe", tmp_path / "long.o", "0").startswith("x" * 2000 + "()")


def test_a_out_is_the_default_and_flags_may_follow_addresses(app, tmp_path):
    shutil.copy(app, tmp_path / "a.out")
    assert same("main", "-f", cwd=tmp_path).startswith("main\n")


def test_response_files(app, tmp_path):
    shutil.copy(app, tmp_path / "my app")
    (tmp_path / "outer").write_text("-a\r\n@inner\r\n  main\n")
    (tmp_path / "inner").write_text("-e 'my app' \"-f\"\n")
    (tmp_path / "empty").write_text("")
    assert same("@outer", "@empty", "@absent", cwd=tmp_path).count("0x") == 2
    (tmp_path / "loop").write_text("@loop")
    assert same("@loop", cwd=tmp_path) == ""


def test_elf32_addresses_have_eight_digits_and_wrap(zoo):
    path = zoo / "big-endian/bin"
    main = elf.symbol(path, "main").address
    assert same("-afe", path, hex(main + 2**32)).startswith(f"{main:#010x}\nmain\n")


def test_sections(zoo, app):
    for path in (zoo / "relocatable/bin", app):
        main = elf.symbol(path, "checksum")
        start = main.address - elf.sections(path)[".text"].address
        offsets = hex_lines([*range(start, start + main.size), 0x100000])
        assert "checksum" in same("-afi", "-j", ".text", "-e", path, input=offsets)
    assert same("--section=.comment", "-fe", app, "0") == "??\n??:0\n"


def test_symbols_and_odd_lines(app):
    main = f"{elf.symbol(app, 'main').address:x}"
    lines = ["main", "main+0x20", "main+32", "main+040", "main +4", "main+", "  main", "twin_a+1"]
    lines += ["checksum+2", "digest", "nosuch", "nosuch+4", ",", "", " ", "+", "0x", "-1", "f" * 20]
    lines += [main, f"0X{main.upper()}", f"\t{main} and more", f"{main}z", f"{main}\r", f"00{main}"]
    assert same("-afe", app, input="\n".join(lines)).count("\nmain\n") == 10


def test_a_saved_list_gives_the_clean_result(app):
    clean = code_of(app)
    expected = run(OURS, "-afie", app, input=clean.encode()).stdout
    for saved in (clean.encode("utf-8-sig"), clean.replace("\n", "\r\n").encode("utf-16")):
        assert run(OURS, "-afie", app, input=saved).stdout == expected


@pytest.mark.parametrize(
    "arguments",
    ["-e absent 0", "-e . 0", "-e build.log 0", "-e bin -j .no 0", "-z", "-e", "--demangle=no"],
)
def test_failures(app, arguments):
    done = run(OURS, *arguments.split(), cwd=app.parent, status=1)
    assert len(done.stderr.splitlines()) == 1
    assert same(*arguments.split(), cwd=app.parent) == ""


def test_help_and_version():
    assert "--pretty-print" in symtrail("addr2line", "-h").stdout
    assert "GNU addr2line" in run(OURS, "--version").stdout


def test_a_caller_that_waits_gets_each_answer(app):
    main = elf.symbol(app, "main").address
    with dialogue(OURS, "-e", app, "-i", "-f") as ask:
        for request in (f"{main:016x}\n,\n", f"{main + 32:#x}\n0xffffffffffffffff\n"):
            assert ask(request, "??\n??:0\n") == same("-ife", app, input=request)


def test_data_has_its_declaration(zoo, app):
    sink = elf.symbol(app, "sink").address
    assert same("-se", app, hex(sink)) == "main.c:4\n"

    # GNU knows the line of the first byte only, and prefers a label to the variable's name.
    for case in "hot-cold gcc-dwarf2 gcc-lto clang-dwarf5 dwarf64 zstd big-endian".split():
        path = zoo / case / "bin"
        inside = hex(elf.symbol(path, "table").address + 5)
        assert run(OURS, "-sfe", path, inside).stdout == "table\nmain.c:5\n", case


def test_a_comma_is_unknown_even_where_zero_is_code(zoo):
    lines = run(OURS, "-afe", zoo / "riscv32-relax/bin", ",", "0").stdout.splitlines()
    assert lines[:3] == ["0x00000000", "??", "??:0"]
    assert ".c:" in lines[5]


def test_padding_is_not_given_to_the_function_before_it(zoo):
    path = zoo / "dynsym-only/bin"
    hidden = elf.symbol(zoo / "dynsym-only/full", "scale.constprop.0").address
    assert run(OURS, "-fe", path, hex(hidden)).stdout == "??\n??:0\n"


def test_control_characters_cannot_break_the_protocol(tmp_path):
    (tmp_path / "a.c").write_bytes(b'#line 7 "/a\\nb\\033[1m\xe9 c.c"\nint f(void) { return 1; }\n')
    run(need("gcc"), "-g", "-c", "a.c", cwd=tmp_path)
    run("objcopy", "--redefine-sym=f=one\ntwo", "--strip-debug", "a.o", "b.o", cwd=tmp_path)
    with_lines = run(OURS, "-fe", tmp_path / "a.o", "0", input=b"").stdout
    assert with_lines == b"f\n/a\\x0ab\\x1b[1m\xe9 c.c:7\n"
    assert run(OURS, "-fe", tmp_path / "b.o", "0").stdout.splitlines()[0] == "one\\x0atwo"


NORETURN = """
#include <stdlib.h>
__attribute__((noinline)) static void give_up(int code) { exit(code + 1); }
void alias_of_give_up(int) __attribute__((alias("give_up")));
__attribute__((noinline)) int returns(int x) { return x * 5 + 1; }
int main(int count, char **words) { if (count > 3) give_up(count); return returns(count); }
void last(void) {}
"""


@pytest.mark.parametrize("command", ["gcc -g", "gcc", "gcc -g -ffunction-sections", "clang -g"])
def test_the_return_address_of_a_call_that_ends_its_function(tmp_path, command):
    (tmp_path / "app.c").write_text(NORETURN)
    compiler, *flags = command.split()
    run(need(compiler), *flags, "-O1", "-falign-functions=64", "app.c", "-o", "app", cwd=tmp_path)
    app = tmp_path / "app"
    after_call, after_return = (
        hex(s.address + s.size) for s in (elf.symbol(app, name) for name in ("give_up", "returns"))
    )
    assert same("-fpie", app, after_call).startswith("give_up at ")
    assert run(OURS, "-fe", app, after_return).stdout.startswith("??\n")

    run("objcopy", "--only-keep-debug", app, tmp_path / "debug")
    assert same("-fpie", tmp_path / "debug", after_call).startswith("give_up at ")
