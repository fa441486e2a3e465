"""libsymtrail as its users get it."""

import re

import pytest

from bench.agreement import our_frames, parse_llvm
from support.elf import functions
from support.tools import BUILD, ROOT, hex_lines, need, run, symbolize


@pytest.mark.threaded
@pytest.mark.parametrize("compression", ["none", "zlib", "zlib without aranges"])
def test_threads_share_one_symbolizer(large_program, tmp_path, compression):
    flags = [f"--compress-debug-sections={compression.split()[0]}"]
    flags += ["-R", ".debug_aranges"] if "aranges" in compression else []
    run("objcopy", *flags, large_program, tmp_path / "bin")
    code = [f.address + at for f in functions(large_program) for at in range(0, f.size, 97)]
    done = run(BUILD / "tests/drivers/threads", tmp_path / "bin", input=hex_lines(code))
    assert parse_llvm(done.stdout) == [*map(our_frames, symbolize(large_program, code))]


@pytest.mark.unsanitized
def test_library_neither_prints_nor_exits():
    imported = set(re.findall(r" U (\w+)", run("nm", BUILD / "libsymtrail.a").stdout))
    assert "pread64" in imported
    assert not imported & {"printf", "puts", "fprintf", "perror", "stderr", "exit", "abort"}


@pytest.mark.unsanitized
@pytest.mark.parametrize("language", ["gcc -xc -std=c99", "g++ -xc++"])
def test_static_library_links_into_a_strict_client(zoo, tmp_path, language):
    (tmp_path / "client.c").write_text("""
        #include <symtrail/symtrail.h>
        #include <stdio.h>
        int main(int argc, char **argv) {
            struct symtrail_error error;
            struct symtrail_result result;
            uint64_t address;
            struct symtrail *symbolizer = symtrail_new(NULL, &error);
            struct symtrail_source *source = symtrail_open_file(symbolizer, argv[argc - 1], &error);
            if (!source) return puts(error.message) < 0;
            if (symtrail_find_symbol(source, "twin_b", &address, NULL)) return 1;
            if (symtrail_lookup(source, &address, 1, 0, &result)) return 1;
            return puts(result.frame.function) < 0;
        }
    """)
    compiler, *flags = language.split()
    flags += [
        "-Wall",
        "-Wextra",
        "-Wpedantic",
        "-Werror",
        f"-I{ROOT}/include",
        "client.c",
        "-xnone",
    ]
    libraries = [BUILD / "libsymtrail.a", "-lisal", "-lzstd", "-llzma", "-liberty", "-pthread"]
    run(need(compiler), *flags, *libraries, cwd=tmp_path)
    assert run(tmp_path / "a.out", zoo / "hot-cold/bin").stdout == "twin_b\n"
    assert run(tmp_path / "a.out", "/no/such").stdout == "/no/such: No such file or directory\n"
