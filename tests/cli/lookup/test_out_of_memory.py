"""With each allocation failing in turn, the library gives its usual results or an error."""

import subprocess
import zipfile

import pytest

from support.elf import bytes_of, functions
from support.tools import BUILD, hex_lines, llvm, run, symtrail

CASES = "hot-cold cxx no-aranges zlib zstd split-dwo split-dwp dwz-alt debuglink minidebuginfo"


def fail_each(addresses, *arguments):
    driver = BUILD / "tests/internal/failing_allocations"
    assert int(run(driver, *arguments, input=hex_lines(addresses)).stdout) > 10


def code_of(path):
    code = bytes_of(functions(path))
    return code[:: 1 + len(code) // 40]


@pytest.mark.parametrize("case", CASES.split())
def test_elf(zoo, case):
    full = zoo / case / "full"
    fail_each(code_of(full if full.exists() else zoo / case / "bin"), "file", zoo / case / "bin")


@pytest.mark.parametrize("format", ["index", "gsym", "breakpad", "apk"])
def test_other_formats(zoo, tmp_path, format):
    program, path = zoo / "hot-cold/bin", tmp_path / "symbols"
    if format == "index":
        symtrail("index", program, "-o", path)
    elif format == "gsym":
        run(llvm("gsymutil"), "--quiet", "--convert", program, "-o", path)
    elif format == "breakpad":
        records = "FILE 0 a.c\nINLINE_ORIGIN 0 f\nFUNC 1000 400 0 main\nINLINE 0 1 0 0 1000 200\n"
        path.write_text(f"MODULE Linux x86_64 {'0' * 33} a\n{records}1000 400 1 0\n")
    else:
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.write(program, "libapp.so")
    fail_each(code_of(program), "file", f"{path}!libapp.so" if format == "apk" else path)


def test_kernel(zoo, tmp_path):
    program = zoo / "gcc-O0-nopie/bin"
    lines = [line for line in run("nm", "-n", program).stdout.splitlines(True) if line[0] != " "]
    (tmp_path / "kallsyms").write_text("".join(lines))
    fail_each(code_of(program), "kernel", tmp_path / "kallsyms", program)


def test_process(tmp_path):
    (tmp_path / "wait.c").write_text(
        '#include <stdio.h>\nint main(void) { printf("%p\\n", main); fflush(0); getchar(); }'
    )
    run("cc", "-g", "wait.c", "-o", "wait", cwd=tmp_path)
    with subprocess.Popen(
        tmp_path / "wait", stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as child:
        fail_each([int(child.stdout.readline(), 16), 16], "process", child.pid)
