"""A program that is rebuilt or replaced while a drop-in answers for it."""

import os
import shutil
import zipfile
from contextlib import contextmanager

import pytest

from support.drop_in import LINKS, dialogue
from support.elf import symbol
from support.live import build_plugin
from support.tools import need, run

TOOLS = ["addr2line", "llvm-symbolizer -e", "llvm-symbolizer"]


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    """Two of one size and layout."""
    folder = tmp_path_factory.mktemp("builds")
    return [build_plugin(folder / name, name) for name in ("old_name", "new_name")]


@contextmanager
def asking(tool, path, address):
    """Gives a function that asks for the outermost name at the address."""
    if tool == "addr2line":
        command, request, end = ["-fie", path], f"{address:#x}\n,\n", "??\n??:0\n"
    elif tool.endswith("-e"):
        command, request, end = ["-e", path], f"{address}\n", "\n\n"
    else:
        command, request, end = [], f"{path} {address}\n", "\n\n"
    with dialogue(LINKS / tool.split()[0], *command) as ask:

        def name():
            answer = ask(request, end)
            return next((word for word in answer.split() if word.endswith("_name")), None)

        yield name


def rename_over(new, path):
    os.rename(shutil.copy(new, path.with_suffix(".new")), path)


def rewrite(new, path):
    """As `cp -p` does it between two reproducible builds: only the ctime tells."""
    before = path.stat()
    while path.stat().st_ctime_ns == before.st_ctime_ns:
        path.write_bytes(new.read_bytes())
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("tool", TOOLS)
@pytest.mark.parametrize("change", [rename_over, rewrite])
def test_each_request_is_for_the_file_that_is_there(builds, tmp_path, tool, change):
    old, new = builds
    shutil.copy(old, path := tmp_path / "lib.so")
    with asking(tool, path, symbol(old, "old_name").address) as name:
        assert name() == "old_name"
        change(new, path)
        assert name() == "new_name"
        path.unlink()
        assert name() == "new_name"
        path.write_bytes(old.read_bytes()[:100])
        assert name() is None
        change(old, path)
        assert name() == "old_name"


def test_an_archive_is_watched_for_its_member(builds, tmp_path):
    for build in builds:
        with zipfile.ZipFile(tmp_path / f"{build.name}.apk", "w") as archive:
            archive.write(build, "lib/lib.so", zipfile.ZIP_DEFLATED)
    address = symbol(builds[0], "old_name").address
    with asking("llvm-symbolizer", f"{tmp_path}/old_name.apk!/lib/lib.so", address) as name:
        assert name() == "old_name"
        os.rename(tmp_path / "new_name.apk", tmp_path / "old_name.apk")
        assert name() == "new_name"


SANITIZED = """
#include <sanitizer/common_interface_defs.h>
#include <stdio.h>
__attribute__((noinline)) void NAME(void) { __sanitizer_print_stack_trace(); __asm__(""); }
int main(int count, char **words) { NAME(); rename(words[1], words[0]); NAME(); return 0; }
"""


def test_a_sanitizer_keeps_the_names_of_the_build_that_it_runs(tmp_path):
    (tmp_path / "app.c").write_text(SANITIZED)
    for name in ("old_name", "new_name"):
        flags = ["-g", "-fsanitize=address", f"-DNAME={name}", "app.c", "-o", name[:3]]
        run(need("clang"), *flags, cwd=tmp_path)
    environment = {**os.environ, "ASAN_SYMBOLIZER_PATH": str(LINKS / "llvm-symbolizer")}
    report = run(tmp_path / "old", tmp_path / "new", env=environment).stderr
    assert report.count(" in old_name ") == 2
