"""More compilers, linkers and machines than the zoo has."""

import pytest

from support import oracles
from support.debug_data import assert_like_twin
from support.elf import bytes_of, functions, sections, symbol
from support.tools import PROGRAMS, ROOT, frames, need, run, symbolize

SOURCES = ROOT / "tests/zoo/src"
C_FILES = [SOURCES / "main.c", SOURCES / "util.c"]
BARE = ["-g", "-O2", "-nostdlib", "-static", "-Wl,-e,main"]


@pytest.mark.parametrize(
    "command",
    [
        "g++ -O2",
        "g++ -O0 -gdwarf-4",
        "g++ -O2 -flto -gz",
        "g++ -O2 -gdwarf-4 -fdebug-types-section",
        "g++ -O2 -gdwarf64",
        "clang++ -O2 -gz",
        "clang++ -O2 -flto=thin -fuse-ld=lld -gline-tables-only",
    ],
)
def test_cxx(tmp_path, command):
    compiler, *flags = command.split()
    run(need(compiler), "-g", *flags, PROGRAMS / "local_classes.cc", "-o", tmp_path / "bin")
    code = bytes_of(f for f in functions(tmp_path / "bin") if f.name != "_start")
    assert oracles.differences_from_llvm(tmp_path / "bin", code) == []


def test_rust_with_lto(tmp_path):
    (tmp_path / "main.rs").write_text('fn main() { println!("{:?}", std::env::args()); }')
    run(need("rustc"), "-g", "-O", "-Clto", "main.rs", cwd=tmp_path)
    code = bytes_of(f for f in functions(tmp_path / "main") if f.name != "_start")
    assert oracles.differences_from_llvm(tmp_path / "main", code[::37]) == []


TARGETS = """
    i386-linux-gnu armv7-linux-gnueabi aarch64_be-linux-gnu powerpc64le-linux-gnu mips-linux-gnu
    mips64el-linux-gnuabi64 s390x-linux-gnu sparcv9-linux-gnu
""".split()


def check_object(path, *flags):
    code = bytes_of(functions(path))
    assert oracles.differences_from_llvm(path, code, *flags) == []
    assert max(len(frames(result)) for result in symbolize(path, code)) == 4


@pytest.mark.parametrize("target", TARGETS)
def test_object_files_are_relocated(tmp_path, target):
    flags = ["-g", "-O2", "-fintegrated-as", f"--target={target}", "-Dcold=noinline"]
    run(need("clang"), *flags, "-c", SOURCES / "util.c", "-o", tmp_path / "util.o")
    check_object(tmp_path / "util.o")


@pytest.mark.parametrize("target", ["x86_64", "i386", "aarch64"])
def test_compact_relocations(tmp_path, target):
    flags = ["-gdwarf-4", "-O2", f"--target={target}", "-Dcold=noinline", "-fno-addrsig"]
    run(need("clang"), *flags, "-S", SOURCES / "util.c", cwd=tmp_path)
    assemble = [need("llvm-mc-19"), f"--triple={target}", "--filetype=obj", "util.s"]
    run(*assemble, "-o", "twin.o", cwd=tmp_path)
    run(*assemble, "--crel", "-o", "util.o", cwd=tmp_path)
    assert b".crel.debug_info" in (tmp_path / "util.o").read_bytes()
    assert_like_twin(tmp_path / "util.o", tmp_path / "twin.o")


@pytest.mark.parametrize("compiler", ["riscv64-unknown-elf-gcc", "clang --target=riscv64"])
def test_relaxable_riscv_object_file(tmp_path, compiler):
    """The twin is the same object, linked at 0 without changing its code."""
    compiler, *flags = [*compiler.split(), "-gdwarf-4", "-O2", "-mrelax", "-Dcold=noinline", "-gz"]
    run(need(compiler), *flags, "-c", SOURCES / "util.c", "-o", "util.o", cwd=tmp_path)
    link = ["--no-relax", "-Ttext=0", "--defsym=sink=0x10000", "util.o", "-o", "twin"]
    run(need("riscv64-unknown-elf-ld"), *link, cwd=tmp_path)

    code = bytes_of(functions(tmp_path / "util.o"))
    assert oracles.ours(tmp_path / "util.o", code) == oracles.gnu(tmp_path / "twin", code)


def test_relocations_of_a_linked_file_are_not_applied(tmp_path):
    """vmlinux is such a file. With SHT_REL, applying them again would double every address."""
    flags = [*BARE, "--target=i386-linux-gnu", "-fuse-ld=lld", "-Wl,--emit-relocs", "-gdwarf-4"]
    run(need("clang"), *flags, *C_FILES, "-o", tmp_path / "bin")
    assert ".rel.debug_info" in sections(tmp_path / "bin")
    code = bytes_of(functions(tmp_path / "bin"))
    assert oracles.ours(tmp_path / "bin", code) == oracles.gnu(tmp_path / "bin", code)


def test_thumb_functions_start_at_even_addresses(tmp_path):
    flags = [*BARE, "--target=thumbv7m-none-eabi", "-fuse-ld=lld"]
    run(need("clang"), *flags, *C_FILES, "-o", tmp_path / "bin")
    twin = symbol(tmp_path / "bin", "twin_a")
    assert twin.address % 2 == 1
    [result] = symbolize(tmp_path / "bin", [twin.address - 1])
    assert (result["symbol"], result["offset"], frames(result)[0][0]) == ("twin_a", 0, "twin_a")


@pytest.mark.parametrize("order", ["dead first", "dead last"])
def test_discarded_code_where_address_zero_is_live(tmp_path, order):
    flags = [*BARE, "-ffunction-sections", "-Wl,--gc-sections,-Ttext=0"]
    with_dead = [SOURCES / "dead.c", *C_FILES][:: 1 if order == "dead first" else -1]
    compiler = need("riscv64-unknown-elf-gcc")
    run(compiler, *flags, *with_dead, "-o", tmp_path / "bin")
    run(compiler, *flags, *[f for f in with_dead if f in C_FILES], "-o", tmp_path / "twin")

    code = bytes_of(functions(tmp_path / "twin"))
    assert code[0] == 0
    assert oracles.ours(tmp_path / "bin", code) == oracles.gnu(tmp_path / "twin", code)


@pytest.mark.parametrize("start", ["label", "label with lines", "table"])
def test_discarded_code_where_handmade_code_is_at_address_zero(tmp_path, start):
    table = ".type first,@object; .size first,4" * (start == "table")
    (tmp_path / "a.s").write_text(f".globl first; {table}\nfirst: .rept 20\nnop\n.endr\nb main\n")
    live = "volatile int sink; int main(void) { return sink; }\n"
    flags = ["-g", "-O2", "-nostdlib", "-static", "-ffunction-sections"]
    flags += ["-Wl,--gc-sections,-Ttext=0,-e,first,--build-id=none", "-fno-reorder-functions"]
    compiler = need("aarch64-linux-gnu-gcc")
    run(compiler, "-g" if "lines" in start else "-g0", "-c", "a.s", cwd=tmp_path)
    for name, dead in [("twin", ""), ("bin", "void dead(void) { sink = 1; sink = 2; }")]:
        (tmp_path / "b.c").write_text(live + dead)
        run(compiler, *flags, "a.o", "b.c", "-o", name, cwd=tmp_path)

    assert symbol(tmp_path / "bin", "first").address == 0
    found = oracles.ours(tmp_path / "bin", range(96))
    assert found == oracles.ours(tmp_path / "twin", range(96))
    assert found[0][0][1].endswith("a.s") == ("lines" in start)


def test_section_that_gold_discarded_whole(tmp_path):
    """The offsets of its functions reach past the address of main, which is in another section."""
    live = "volatile int sink; static void step(void) { sink--; }\nint main(void) {\n"
    live += "step();\n" * 20 + "}\n"
    dead = "".join(f"void dead{n}(void) {{ sink = {n}; }}\n" for n in range(200))
    for name, source in [("twin", ""), ("bin", dead)]:
        (tmp_path / "a.c").write_text(f"extern volatile int sink;\n{source}#line 1\n{live}")
        flags = ["-g", "-O2", "-fPIE", "-pie", "-fuse-ld=gold", "-Wl,--gc-sections"]
        run("gcc", *flags, "a.c", "-o", name, cwd=tmp_path)
    assert symbol(tmp_path / "bin", "main").address < 200 * 16
    assert_like_twin(tmp_path / "bin", tmp_path / "twin")


@pytest.mark.parametrize("linker", ["lld", "gold"])
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_functions_folded_within_one_unit(tmp_path, compiler, linker):
    source = "volatile int sink;\n"
    source += "".join(f"int twin_on_line_{n}(int x) {{ return x * sink; }}\n" for n in (2, 3, 4))
    source += "int main(void) { return 0; }\n"
    (tmp_path / "twins.c").write_text(source)
    flags = ["-g", "-ffunction-sections", f"-fuse-ld={linker}", "-Wl,--icf=all"]
    run(need(compiler), *flags, "twins.c", "-o", "bin", cwd=tmp_path)

    twins = [f for f in functions(tmp_path / "bin") if f.name.startswith("twin")]
    assert len({twin.address for twin in twins}) == 1
    for result in symbolize(tmp_path / "bin", bytes_of(twins)):
        [(function, _, line, _)] = frames(result)
        assert function == result["symbol"] == f"twin_on_line_{line}"


def test_file_without_section_headers(zoo, tmp_path):
    original = zoo / "dynsym-only/bin"
    run(need("llvm-objcopy"), "--strip-sections", original, tmp_path / "bin")
    code = bytes_of(functions(original))
    names = [
        [(r["symbol"], r["offset"]) for r in symbolize(f, code)]
        for f in (original, tmp_path / "bin")
    ]
    assert names[0] == names[1]


def test_file_offsets_go_through_the_segment_that_holds_them(zoo):
    path = zoo / "lld-layout/bin"
    text, main = sections(path)[".text"], symbol(path, "main")
    assert text.address != text.offset
    [result] = symbolize(path, [main.address - text.address + text.offset + 1], "--offsets")
    assert (result["symbol"], result["offset"]) == ("main", 1)


@pytest.mark.threaded
@pytest.mark.parametrize("method", ["zlib", "zstd"])
def test_large_compressed_file_in_any_order(large_program, tmp_path, method):
    """Past 2 MiB, zlib sections are streamed, and a later batch has to go back in the stream."""
    run("objcopy", f"--compress-debug-sections={method}", large_program, tmp_path / "bin")
    code = [f.address + f.size // 2 for f in functions(large_program)]
    expected = [frames(result) for result in symbolize(large_program, code, "--jobs", "1")]
    assert [frames(r) for r in symbolize(tmp_path / "bin", code, "--jobs", "4")] == expected
