"""Debug data in other files. The oracle is a twin: the same code with its DWARF in place."""

import os
import random
import re
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from support import oracles
from support.debug_data import (
    SOURCES,
    answers,
    assert_like_twin,
    build,
    build_id,
    by_build_id,
    put,
)
from support.elf import bytes_of, functions, sections, symbol
from support.tools import BUILD, frames, hex_lines, llvm, need, run, symbolize, symtrail


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """One program in several forms, and the debug file of another build of it."""
    folder = tmp_path_factory.mktemp("made")
    full = build(folder)
    other = build(folder / "other", "-O1")
    run("objcopy", "--only-keep-debug", full, "app.debug", cwd=folder)
    run("objcopy", "--strip-all", full, "stripped", cwd=folder)
    run("objcopy", "--add-gnu-debuglink=app.debug", "stripped", "linked", cwd=folder)
    files = {name: folder / name for name in ("stripped", "linked")}
    return SimpleNamespace(full=full, other=other, debug=folder / "app.debug", **files)


def ask(path, twin, *flags):
    """The run of a lookup of one inlined call."""
    address = hex(symbol(twin, "checksum").address + 0x22)
    return symtrail("symbolize", "-e", path, *flags, address)


@pytest.mark.parametrize("case", ["split-dwo", "dwz-alt", "debuglink", "build-id"])
def test_zoo_case_equals_its_twin(zoo, case):
    flags = ["--debug-dir", zoo / "build-id/debug"]
    assert_like_twin(zoo / case / "bin", zoo / "hot-cold/bin", *flags)


def test_zoo_package_equals_llvm(zoo):
    path = zoo / "split-dwp/bin"
    code = bytes_of(f for f in functions(path) if f.name != "_start")
    assert oracles.differences_from_llvm(path, code) == []


def test_zoo_minidebuginfo_names_every_function(zoo):
    full = zoo / "minidebuginfo/full"
    found = answers(zoo / "minidebuginfo/bin", full)
    assert [row[:2] for row in found] == [row[:2] for row in answers(full, full)]
    assert {row[2] for row in found} == {"no_debug_data"}


def test_installed_libc_has_lines():
    libc = Path(run("gcc", "-print-file-name=libc.so.6").stdout.strip()).resolve()
    debug = by_build_id(Path("/usr/lib/debug"), libc)
    if not debug.exists():
        need("libc6-dbg")
    code = [symbol(debug, name).address + 9 for name in ("__libc_malloc", "_int_free", "qsort_r")]
    assert oracles.differences_from_llvm(debug, code) == []
    found = oracles.ours(libc, code)
    assert found == oracles.ours(debug, code)
    assert found[0][0][1].endswith("malloc/malloc.c")


@pytest.mark.parametrize(
    ("program", "debug", "flags"),
    [
        ("bin/linked", "bin/app.debug", ""),
        ("bin/linked", "bin/.debug/app.debug", ""),
        ("bin/linked", "d/{tmp}/bin/app.debug", "--debug-dir d/"),
        ("bin/linked", "d/app.debug", "--debug-dir bin --debug-dir d"),
        ("bin/linked", "s/deep/er/app.debug", "--symbol-path bin,s"),
        ("bin/stripped", "s/deep/any-name", "--symbol-path bin:s:"),
        ("bin/stripped", "a,b:c/any-name", "--symbol-path a,b:c"),
        ("bin/stripped", "any-name", "--symbol-path any-name"),
        ("bin/stripped", "bin/stripped.debug", ""),
        ("bin/stripped", "d/{tmp}/bin/stripped", "--debug-dir d"),
        ("bin/stripped", "d/{id}", "--debug-dir bin:d"),
        ("bin/stripped", "r/usr/lib/debug/{id}", "--sysroot r"),
        ("r/usr/bin/linked", "r/usr/lib/debug/usr/bin/app.debug", "--sysroot r/"),
    ],
)
def test_places(made, tmp_path, program, debug, flags):
    put(getattr(made, Path(program).name), tmp_path / program)
    assert {row[2] for row in answers(tmp_path / program, made.full)} == {"stripped"}
    put(made.debug, tmp_path / debug.format(tmp=tmp_path, id=by_build_id(Path(), made.full)))
    assert_like_twin(program, made.full, *flags.split(), cwd=tmp_path)


def test_debug_link_is_followed_from_where_a_symbolic_link_leads(made, tmp_path):
    (tmp_path / "link").symlink_to(made.linked)
    assert_like_twin(tmp_path / "link", made.full)


def test_absolute_link_stays_inside_the_sysroot(made, tmp_path):
    put(made.debug, tmp_path / "kept/app.debug")
    link = by_build_id(tmp_path / "usr/lib/debug", made.full)
    link.parent.mkdir(parents=True)
    link.symlink_to("/../kept/app.debug")
    assert_like_twin(made.stripped, made.full, "--sysroot", tmp_path)


def test_root_of_another_mount_namespace_is_searched(made, tmp_path):
    if run("unshare", "-rm", "true", status=None).returncode:
        pytest.skip("mount namespaces need a privilege")
    put(made.debug, by_build_id(tmp_path, made.full))
    script = 'mount --bind "$0" /usr/lib/debug && echo $$ && read _'
    with subprocess.Popen(
        ["unshare", "-rm", "sh", "-c", script, tmp_path],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as shell:
        root = f"/proc/{int(shell.stdout.readline())}/root"
        assert_like_twin(f"{root}{made.stripped}", made.full)
        assert "stripped)" in ask(made.stripped, made.full).stdout


@pytest.mark.parametrize("suffix, tool", [("gz", "gzip"), ("xz", "xz"), ("zst", "zstd")])
def test_any_file_may_be_compressed(made, tmp_path, suffix, tool):
    need(tool)

    def compressed(path, to):
        run(tool, "-q", put(path, to))
        to.unlink(missing_ok=True)
        return to.with_name(f"{to.name}.{suffix}")

    assert_like_twin(compressed(made.full, tmp_path / "named/app"), made.full)

    debug = compressed(made.debug, tmp_path / "symbols/app.debug")
    program = put(made.linked, tmp_path / "bin/linked")
    assert_like_twin(program, made.full, "--symbol-path", debug.parent)

    debug.write_bytes(debug.read_bytes()[:200])
    done = ask(program, made.full, "--symbol-path", debug.parent)
    assert "?? (the file is stripped)" in done.stdout
    assert f"warning: {debug}: " in done.stderr


@pytest.mark.threaded
def test_symbol_path_with_more_files_than_one_thread_reads(made, tmp_path):
    put(made.other, tmp_path / "other")
    for number in range(1000):
        os.link(tmp_path / "other", tmp_path / str(number))
    put(made.debug, tmp_path / "700.right")
    assert_like_twin(made.stripped, made.full, "--symbol-path", tmp_path)


def test_symbol_path_with_loops_pipes_and_other_files(made, tmp_path):
    (tmp_path / "loop").symlink_to(".")
    (tmp_path / "broken").symlink_to("nowhere")
    os.mkfifo(tmp_path / "stripped")
    (tmp_path / "cut").write_bytes(made.debug.read_bytes()[:500])
    put(made.other, tmp_path / "a/stripped")
    put(made.debug, tmp_path / "z/right")
    assert_like_twin(made.stripped, made.full, "--symbol-path", tmp_path)


@pytest.mark.parametrize("place", ["app.debug", "{id}", "s/linked"])
def test_another_build_is_never_used(made, tmp_path, place):
    program = put(made.linked, tmp_path / "linked")
    wrong = put(made.other, tmp_path / place.format(id=by_build_id(Path(), made.full)))
    done = ask(program, made.full, "--debug-dir", tmp_path, "--symbol-path", tmp_path)
    assert "?? (the file is stripped)" in done.stdout
    assert done.stderr == (
        f"symtrail: warning: {wrong}: its build id differs: it has {build_id(made.other)}, "
        f"not {build_id(made.full)}; not used for {program}\n"
    )


def test_wrong_crc_is_refused(zoo, tmp_path):
    program = put(zoo / "debuglink/bin", tmp_path / "bin")
    (tmp_path / "bin.debug").write_bytes((zoo / "debuglink/bin.debug").read_bytes() + b"x")
    done = ask(program, zoo / "debuglink/full")
    assert "stripped)" in done.stdout
    assert "bin.debug: its CRC differs" in done.stderr


def test_equal_build_ids_outweigh_the_crc(made, tmp_path):
    run("objcopy", "--compress-debug-sections=zlib", made.debug, tmp_path / "app.debug")
    assert_like_twin(put(made.linked, tmp_path / "app"), made.full)


def test_debug_file_with_only_symbols_serves_until_one_has_dwarf(made, tmp_path):
    program = put(made.linked, tmp_path / "app")
    run("objcopy", "--strip-debug", made.debug, tmp_path / "app.debug")
    assert "checksum+0x22 (the file has no debug data)" in ask(program, made.full).stdout
    put(made.debug, tmp_path / ".debug/app.debug")
    assert_like_twin(program, made.full)


def test_missing_folder_is_named(made):
    done = ask(made.full, made.full, "--symbol-path", f"{made.full.parent},/no/such")
    assert done.stderr == "symtrail: warning: --symbol-path /no/such: No such file or directory\n"


@pytest.mark.parametrize("strip", ["objcopy", "eu-strip"])
def test_kernel_module_and_its_debug_file(tmp_path, strip):
    run("gcc", "-g", "-O2", "-c", *SOURCES, cwd=tmp_path)
    run("ld", "-r", "--build-id", "main.o", "util.o", "-o", "full.ko", cwd=tmp_path)
    full, module = tmp_path / "full.ko", tmp_path / "m.ko"
    debug = put(full, tmp_path / f"d/{module}")
    if strip == "objcopy":
        # Without its first section, the module's code is placed elsewhere than the debug file's.
        run("objcopy", "--only-keep-debug", debug)
        link = f"--add-gnu-debuglink={debug}"
        run("objcopy", "--strip-debug", "-R", ".note.gnu.build-id", link, full, module)
    else:
        run(need("eu-strip"), "-g", "--reloc-debug-sections", "-f", debug, "-o", module, full)
    for name in (".text", ".text.startup"):
        code = range(sections(full)[name].size)
        found = oracles.ours(module, code, "--section", name, "--debug-dir", tmp_path / "d")
        assert found == oracles.ours(full, code, "--section", name)
        assert found[0][0][2] > 0


@pytest.mark.parametrize("version", ["-gdwarf-4", "-gdwarf-5"])
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_split_dwarf(tmp_path, compiler, version):
    flags = [version, "-ffunction-sections"]
    twin = build(tmp_path / "twin", *flags, compiler=compiler)
    program = build(tmp_path / "built", *flags, "-gsplit-dwarf", compiler=compiler)
    assert_like_twin(program, twin)

    moved = (tmp_path / "built").rename(tmp_path / "moved")
    assert_like_twin(moved / "app", twin)
    alone = put(moved / "app", tmp_path / "alone/app")
    assert_like_twin(alone, twin, "--symbol-path", tmp_path)
    lacking = answers(alone, twin)
    assert "no_split_file" in {row[2] for row in lacking}
    assert [row[3][0][1:] for row in lacking] == [row[3][0][1:] for row in answers(twin, twin)]

    packers = [llvm("dwp"), need("dwp")] if version == "-gdwarf-4" else [llvm("dwp")]
    for packer in packers:
        run(packer, "main.dwo", "util.dwo", "-o", f"{alone}.dwp", cwd=moved)
        assert_like_twin(alone, twin)


def test_split_units_inside_the_objects(tmp_path):
    twin = build(tmp_path / "twin", compiler="clang")
    assert_like_twin(build(tmp_path, "-gsplit-dwarf=single", compiler="clang"), twin)


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_split_dwarf_with_type_units(tmp_path, compiler):
    source = SOURCES[0].with_name("shapes.cc")
    for name, flag in [("twin", "-g"), ("app", "-gsplit-dwarf")]:
        flags = ["-g", "-O2", "-fdebug-types-section", flag]
        run(need(compiler), *flags, source, "-o", name, cwd=tmp_path)
    assert_like_twin(tmp_path / "app", tmp_path / "twin")


@pytest.mark.parametrize("version", ["-gdwarf-4", "-gdwarf-5"])
def test_split_units_that_refer_to_each_other(tmp_path, version):
    (tmp_path / "a.c").write_text("int leaf(int); int main(int n, char **v) { return leaf(n); }")
    (tmp_path / "b.c").write_text("volatile int sink; int leaf(int n) { return sink += n; }")
    flags = [version, "-O2", "-flto", "-fuse-ld=lld", "-Wl,-mllvm,-split-dwarf-cross-cu-references"]
    for name, flag in [("twin", "-g"), ("app", "-gsplit-dwarf")]:
        run(need("clang"), *flags, flag, "a.c", "b.c", "-o", name, cwd=tmp_path)
    forms = run(llvm("dwarfdump"), "--debug-abbrev", tmp_path / "app_dwo/0.dwo").stdout
    assert "DW_AT_abstract_origin\tDW_FORM_ref_addr" in forms
    assert_like_twin(tmp_path / "app", tmp_path / "twin")


@pytest.mark.parametrize("kind", ["packed", "unpacked"])
def test_split_dwarf_of_rust(tmp_path, kind):
    flags = ["-g", "-O", "-Cpanic=abort", "--crate-type=cdylib", f"-Csplit-debuginfo={kind}"]
    run(need("rustc"), *flags, SOURCES[0].with_name("walk.rs"), cwd=tmp_path)
    path = tmp_path / "libwalk.so"
    assert oracles.differences_from_llvm(path, bytes_of(functions(path))) == []


def test_package_of_a_stripped_program_in_a_symbol_path(zoo, tmp_path):
    run("strip", zoo / "split-dwp/bin", "-o", tmp_path / "app")
    assert_like_twin(tmp_path / "app", zoo / "split-dwp/bin", "--symbol-path", zoo / "split-dwp")


def test_split_files_of_another_build_are_never_used(tmp_path):
    program = put(build(tmp_path, "-gdwarf-4", "-gsplit-dwarf"), tmp_path / "old")
    build(tmp_path, "-gdwarf-4", "-gsplit-dwarf", "-O1")
    run(need("dwp"), "util.dwo", "-o", "old.dwp", cwd=tmp_path)
    done = ask(program, program)
    assert "(its .dwo or .dwp file was not found)" in done.stdout
    assert done.stderr.count("util.dwo: it is from another build") == 1
    assert "old.dwp: it is incomplete or from another build" in done.stderr


@pytest.mark.parametrize("style", [[], ["--dwarf-5"]])
def test_supplement(made, tmp_path, style):
    def shrink(source, folder):
        files = [put(source, folder / name) for name in ("app", "sibling")]
        recorded = "/usr/lib/debug/.dwz/symtrail-test/common"
        run(need("dwz"), *style, "-m", folder / "shared", "-M", recorded, *files)
        return files[0], folder / "shared"

    program, supplement = shrink(made.full, tmp_path / "a")
    assert "no_supplement" in {row[2] for row in answers(program, made.full)}
    assert_like_twin(program, made.full, "--symbol-path", supplement)

    installed = put(supplement, tmp_path / "usr/lib/debug/.dwz/symtrail-test/common")
    assert_like_twin(program, made.full, "--sysroot", tmp_path)
    assert_like_twin(program, made.full, "--debug-dir", tmp_path / "usr/lib/debug")

    put(shrink(made.other, tmp_path / "b")[1], installed)
    done = ask(program, made.full, "--sysroot", tmp_path)
    assert "common: its build id differs" in done.stderr
    assert "(the supplementary debug file was not found)" in done.stdout


def test_damaged_minidebuginfo_leaves_the_exports(zoo, tmp_path):
    content = bytearray((zoo / "minidebuginfo/bin").read_bytes())
    content[sections(zoo / "minidebuginfo/bin")[".gnu_debugdata"].offset + 100] ^= 1
    (tmp_path / "bin").write_bytes(content)
    done = ask(tmp_path / "bin", zoo / "minidebuginfo/full")
    assert "checksum+0x22" in done.stdout
    assert "bin: .gnu_debugdata: " in done.stderr


@pytest.mark.parametrize(
    ("case", "victim"),
    [("split-dwp", "bin.dwp"), ("split-dwp", "bin"), ("dwz-alt", "common.debug")],
)
def test_damaged_second_files_are_survived(zoo, tmp_path, case, victim):
    shutil.copytree(zoo / case, tmp_path, dirs_exist_ok=True)
    code = bytes_of(functions(tmp_path / "bin"))
    whole = (tmp_path / victim).read_bytes()
    parts = [s for s in sections(tmp_path / victim).values() if re.search("debug|plt", s.name)]
    chance = random.Random(3)
    for _ in range(40):
        content = bytearray(whole)
        for part in chance.choices(parts, k=4):
            content[part.offset + chance.randrange(part.size)] = chance.randrange(256)
        (tmp_path / victim).write_bytes(content)
        assert len(symbolize(tmp_path / "bin", code, warnings=True)) == len(code)


@pytest.mark.threaded
@pytest.mark.parametrize("case", ["split-dwo", "split-dwp", "dwz-alt"])
def test_threads_share_second_files(zoo, case):
    path = zoo / case / "bin"
    code = bytes_of(functions(path))
    theirs = run(BUILD / "tests/drivers/threads", path, input=hex_lines(code)).stdout
    assert theirs.split()[::2] == [f[0] for r in symbolize(path, code) for f in frames(r)]


def test_debug_file_with_the_build_id_but_other_addresses_is_refused(tmp_path):
    (tmp_path / "app.c").write_text("int main(void) { return 0; }")
    for name, text in (("app", 0x500000), ("app.debug", 0x500010)):
        flags = ["-g", "-no-pie", f"-Wl,--build-id=0x0102030405,-Ttext={text:#x}"]
        run("gcc", *flags, "app.c", "-o", name, cwd=tmp_path)
    run("strip", tmp_path / "app")
    done = symtrail("symbolize", "-e", tmp_path / "app", "0x500020")
    assert "_start" not in done.stdout
    assert "app.debug is another build: its .text has another address or size" in done.stderr
