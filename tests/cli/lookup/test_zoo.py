"""Every byte of every function of the zoo's cases that need no second file.

No one tool is right on all of them, so each case is held against the ones that are.
"""

import pytest

from support import oracles
from support.elf import bytes_of, functions, sections, symbol, symbols
from support.tools import frames, llvm, run, symbolize

LLVM_IS_RIGHT = """
    gcc-dwarf2 gcc-dwarf3 gcc-dwarf4 gcc-O0-nopie hot-cold clang-dwarf5 dwarf64 gcc-lto no-aranges
    some-aranges zlib zstd shared lld-layout asm-size0 asm-lines cxx rust-legacy rust-v0 aarch64
    riscv32-relax big-endian
""".split()
GNU_IS_RIGHT = """
    gcc-dwarf2 gcc-dwarf3 gcc-dwarf4 gcc-O0-nopie hot-cold no-aranges some-aranges zlib zstd
    lld-layout icf aarch64 riscv32-relax big-endian
""".split()
TWINS_OF_HOT_COLD = "gcc-dwarf2 gcc-dwarf3 gcc-dwarf4 zlib zlib-gnu zstd no-aranges".split()
OTHERS = "gc-bfd gc-lld relocatable dynsym-only".split()
SECOND_FILE = "split-dwo split-dwp dwz-alt debuglink build-id minidebuginfo".split()


def code_of(path):
    """Every byte of every function, but not of the two that the tools disagree on by design."""
    return bytes_of(f for f in functions(path) if f.name not in ("_start", "outer"))


def test_no_case_is_left_out(zoo):
    cases = {line.split("\t")[0] for line in (zoo / "cases.tsv").read_text().splitlines()}
    assert cases == {*LLVM_IS_RIGHT, *GNU_IS_RIGHT, *TWINS_OF_HOT_COLD, *OTHERS, *SECOND_FILE}


@pytest.mark.parametrize("case", LLVM_IS_RIGHT)
def test_equals_llvm(zoo, case):
    path = zoo / case / "bin"
    assert oracles.differences_from_llvm(path, code_of(path)) == []


@pytest.mark.parametrize("case", GNU_IS_RIGHT)
def test_equals_gnu(zoo, case):
    path = zoo / case / "bin"
    assert oracles.ours(path, code_of(path)) == oracles.gnu(path, code_of(path))


@pytest.mark.parametrize("case", TWINS_OF_HOT_COLD)
def test_equals_its_twin(zoo, case):
    def answers(name):
        results = symbolize(zoo / name / "bin", code_of(zoo / "hot-cold/bin"))
        return str([(r["symbol"], r["offset"], frames(r)) for r in results]).replace(
            f"/{name}/", "/"
        )

    assert answers(case) == answers("hot-cold")


@pytest.mark.parametrize("case", ["gc-bfd", "gc-lld"])
def test_discarded_code_names_nothing(zoo, case):
    path = zoo / case / "bin"
    assert oracles.ours(path, code_of(path)) == oracles.elfutils(path, code_of(path))
    assert "dead" not in str(symbolize(path, range(0x4100)))


def test_folded_functions_take_name_line_and_symbol_from_one_twin(zoo):
    path = zoo / "icf/bin"
    assert symbol(path, "twin_a").address == symbol(path, "twin_b").address
    for result in symbolize(path, bytes_of([symbol(path, "twin_a")])):
        [(function, file, _, _)] = frames(result)
        assert result["symbol"] == function
        assert file.endswith({"twin_a": "main.c", "twin_b": "util.c"}[function])


def test_object_file_answers_from_one_section(zoo):
    path = zoo / "relocatable/bin"
    for name in (".text", ".text.unlikely"):
        index = str(sections(path)[name].index)
        code = bytes_of(f for f in functions(path) if f.section == index)
        assert code
        assert oracles.ours(path, code, "--section", name) == oracles.gnu(path, code, "-j", name)
        if name == ".text":
            assert oracles.ours(path, code) == oracles.gnu(path, code, "-j", name)


def test_stripped_library_names_only_what_it_exports(zoo):
    exported = {s.name for s in symbols(zoo / "dynsym-only/bin")}
    every = functions(zoo / "dynsym-only/full")
    assert {f.name for f in every} - exported
    for function in every:
        names = {f.name for f in every if f.address == function.address} & exported
        for at, result in enumerate(symbolize(zoo / "dynsym-only/bin", bytes_of([function]))):
            if names:
                assert result["symbol"] in names
                assert (result["offset"], result["reason"]) == (at, "no_debug_data")
            else:
                assert (result["symbol"], result["frames"]) == (None, [])
                assert result["reason"] == "stripped"


@pytest.mark.parametrize("case", ["asm-size0", "asm-lines"])
def test_symbols_of_assembly(zoo, case):
    """The expected names follow from the instructions in labels.S, one byte each."""
    path = zoo / case / "bin"
    expected = ["sized"] * 2 + [None] * 6 + ["unsized"] * 3 + ["untyped"] * 3 + ["outer"] * 4
    start = symbol(path, "sized").address
    results = symbolize(path, range(start, start + len(expected)))
    assert [result["symbol"] for result in results] == expected
    assert [frames(result)[-1][0] for result in results[-4:]] == ["outer"] * 4


def test_llvm_is_wrong_to_name_a_function_after_a_label_in_it(zoo):
    path = zoo / "asm-size0/bin"
    label = symbol(path, "inner_label").address
    assert run(llvm("symbolizer"), "-e", path, hex(label)).stdout.startswith("inner_label\n")
    assert symbol(path, "outer").address < label < symbol(path, "outer").address + 4

    assert oracles.ours(path, [label])[0][0][0] == "outer"


def test_start_has_only_its_symbol(zoo):
    path = zoo / "hot-cold/bin"
    for result in symbolize(path, bytes_of([symbol(path, "_start")])):
        assert frames(result) == [("_start", None, 0, 0)]
        assert result["reason"] == "not_in_debug_data"


def test_outer_frame_is_the_function_and_the_symbol_stands_beside_it(zoo):
    """LLVM puts the symbol in the frame."""
    path = zoo / "hot-cold/bin"
    for name, function, shown in [
        ("checksum.cold", "checksum", "checksum.cold"),
        ("scale.constprop.0", "scale", "scale.constprop.0"),
        ("digest", "checksum", "checksum"),
    ]:
        [result] = symbolize(path, [symbol(path, name).address])
        assert (frames(result)[-1][0], result["symbol"]) == (function, shown)


@pytest.mark.parametrize("case", ["cxx", "rust-legacy", "rust-v0"])
def test_names_are_demangled_as_by_cxxfilt(zoo, case):
    path = zoo / case / "bin"

    def names(*flags):
        results = symbolize(path, code_of(path), *flags)
        return [name for r in results for name in (r["symbol"], *(f[0] for f in frames(r)))]

    mangled = names("--no-demangle")
    expected = run("c++filt", "--no-verbose", input="\n".join(mangled)).stdout
    expected = expected.replace("gr$uf6$$udf$e", "größe")  # c++filt leaves those undecoded
    assert names() == expected.splitlines()
    assert sum(name.startswith(("_Z", "_R")) for name in mangled) > len(mangled) / 2


def test_function_without_linkage_name_gets_its_whole_name(zoo):
    path = zoo / "cxx/bin"
    measure = next(f for f in functions(path) if "measure" in f.name)
    [result] = symbolize(path, [measure.address])
    assert frames(result)[-1][0] == "(anonymous namespace)::measure(geo::Shape const&)"
