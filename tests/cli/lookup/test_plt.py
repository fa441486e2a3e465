"""The names of PLT stubs, held against objdump's and against the calls that lead to them."""

import re

import pytest

from support.elf import sections, symbols
from support.tools import PROGRAMS, need, run, symbolize

CALLED = ["first", "second", "third", "also_pointed_at", "indirect"]
LLD = "clang -fuse-ld=lld --target="
IBT = "-fcf-protection -Wl,-z,ibt"
BUILDS = [
    ("objdump", "gcc"),
    ("objdump", "gcc -Wl,-z,now"),
    ("objdump", f"gcc {IBT}"),
    ("objdump", "gcc -mx32"),
    ("objdump", "gcc -m32"),
    ("objdump", "gcc -m32 -Wl,-z,now"),
    ("objdump", f"gcc -m32 {IBT}"),
    ("objdump", "gcc -fuse-ld=gold"),
    ("objdump", f"{LLD}x86_64-linux-gnu"),
    ("objdump", f"{LLD}x86_64-linux-gnu -fcf-protection"),
    ("objdump", f"{LLD}i386-linux-gnu"),
    ("aarch64-linux-gnu-objdump", "aarch64-linux-gnu-gcc"),
    ("aarch64-linux-gnu-objdump", "aarch64-linux-gnu-gcc -mbranch-protection=bti -Wl,-z,pac-plt"),
    ("aarch64-linux-gnu-objdump", f"{LLD}aarch64-linux-gnu -mbranch-protection=bti"),
    ("riscv64-unknown-elf-objdump", f"{LLD}riscv64-linux-gnu -mno-relax"),
    ("riscv64-unknown-elf-objdump", f"{LLD}riscv32-linux-gnu -mno-relax"),
]


def names_at(path, addresses):
    return [(r["symbol"], r["offset"]) for r in symbolize(path, addresses)]


@pytest.mark.parametrize(("objdump", "command"), BUILDS)
def test_each_call_leads_to_its_stub(tmp_path, objdump, command):
    compiler, *flags = command.split()
    path = tmp_path / "stubs.so"
    run(need(compiler), *flags, "-shared", "-fPIC", "-nostdlib", PROGRAMS / "stubs.c", "-o", path)
    listing = run(need(objdump), "--disassemble=calls", path).stdout
    calls = re.findall(r"\t(?:call|bl|adr|jalr)\s.*?\b([0-9a-f]+) <", listing)
    targets = [int(target, 16) for target in calls][-len(CALLED) :]

    # A linker may give the stub of an indirect function that function's own symbol.
    own = {f.address: f.name for f in symbols(path) if f.kind == "FUNC"}
    expected = [own.get(at, f"{name}@plt") for at, name in zip(targets, CALLED, strict=True)]
    for offset in (0, 7):
        assert names_at(path, [at + offset for at in targets]) == [(e, offset) for e in expected]
    assert names_at(path, [sections(path)[".plt"].address + 8]) == [(None, None)]


@pytest.mark.parametrize("target", ["x86_64", "i386", "aarch64"])
def test_stubs_of_mold_are_where_its_own_symbols_say(tmp_path, target):
    flags = [f"--target={target}-linux-gnu", "-fPIC", "-c", PROGRAMS / "stubs.c"]
    run(need("clang"), *flags, cwd=tmp_path)
    run(need("mold"), "-shared", "stubs.o", "-o", "full", cwd=tmp_path)
    run(need("llvm-strip"), "full", "-o", "stripped", cwd=tmp_path)
    stubs = {s.name.split("$")[0]: s.address for s in symbols(tmp_path / "full") if "$p" in s.name}
    found = names_at(tmp_path / "stripped", [stubs[name] for name in CALLED[:-1]])
    assert found == [(f"{name}@plt", 0) for name in CALLED[:-1]]


def test_short_stubs_that_end_in_traps(tmp_path):
    """These are the stubs of mold 2 for functions whose address is also taken."""
    stubs = "".join(f"jmp *{name}@GOTPCREL(%rip); int3; int3\n" for name in CALLED)
    (tmp_path / "a.s").write_text(f'.section .plt.got,"ax"\n{stubs}')
    run(need("clang"), "-fuse-ld=lld", "-shared", "-nostdlib", "a.s", cwd=tmp_path)
    table = sections(tmp_path / "a.out")[".plt.got"]
    found = names_at(tmp_path / "a.out", range(table.address, table.address + table.size, 8))
    assert found == [(f"{name}@plt", 0) for name in CALLED]


@pytest.mark.parametrize("library", ["libc.so.6", "libstdc++.so.6"])
def test_installed_libraries_equal_objdump(library):
    path = run("gcc", f"-print-file-name={library}").stdout.strip()
    listing = run("objdump", "-d", "-j", ".plt", "-j", ".plt.got", "-j", ".plt.sec", path).stdout
    stubs = re.findall(r"^([0-9a-f]+) <(\w+@plt)>:", listing, re.MULTILINE)
    assert len(stubs) > 10
    found = symbolize(path, [int(address, 16) for address, _ in stubs], "--no-demangle")
    assert [result["symbol"] for result in found] == [name for _, name in stubs]


@pytest.mark.parametrize("flags", ["-static", "-m32 -fno-pic -no-pie -nostdlib"])
def test_programs_at_fixed_addresses(tmp_path, flags):
    (tmp_path / "others.c").write_text(
        "".join(f"int {name}(int x) {{ return x; }}\n" for name in [*CALLED[:-1], "main"])
    )
    run("gcc", *flags.split(), PROGRAMS / "stubs.c", "others.c", "-o", "app", cwd=tmp_path)
    listing = run("objdump", "--disassemble=calls", tmp_path / "app").stdout
    target = int(re.findall(r"\tcall\s+([0-9a-f]+)", listing)[-1], 16)
    assert names_at(tmp_path / "app", [target]) == [("indirect@plt", 0)]
