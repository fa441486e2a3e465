"""A program that is rebuilt or replaced while a command answers for it, or before its turn."""

import json
import os
import re
import shutil
import subprocess
import zipfile
from contextlib import contextmanager

import pytest

from support.drop_in import LINKS, dialogue
from support.elf import symbol
from support.live import Puppet, Symbolizer, build_plugin, build_puppet
from support.tools import SYMTRAIL, need, run, symtrail

TOOLS = ["symbolize", "addr2line", "llvm-symbolizer -e", "llvm-symbolizer"]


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
    elif tool == "symbolize":
        command, request, end = ["-e", path, "--format=json"], f"{address:#x}\n", "\n"
    elif tool.endswith("-e"):
        command, request, end = ["-e", path], f"{address}\n", "\n\n"
    else:
        command, request, end = [], f"{path} {address}\n", "\n\n"
    with dialogue(SYMTRAIL, tool.split()[0], *command) as ask:

        def name():
            names = re.findall(r"\b(?:old|new)_name(?=[\"\n])", ask(request, end))
            return names[-1] if names else None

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


def test_saved_addresses_stay_with_the_file_that_was_there_first(builds, tmp_path):
    """They are two batches. The command waits on its full pipe while the file is replaced."""
    old, new = builds
    shutil.copy(old, path := tmp_path / "lib.so")
    count = 300_000
    (tmp_path / "saved").write_text(f"{symbol(old, 'old_name').address:x}\n" * count)
    command = [LINKS / "addr2line", "-fise", path]
    with (
        open(tmp_path / "saved") as saved,
        subprocess.Popen(command, stdin=saved, stdout=subprocess.PIPE) as child,
    ):
        first = child.stdout.readline()
        rename_over(new, path)
        assert (first + child.stdout.read()).count(b"old_name") == count


@pytest.mark.parametrize("form", ["text", "json"])
def test_a_file_without_a_build_id_is_known_by_its_code(tmp_path, form):
    path = build_plugin(tmp_path / "lib.so", "old_name", "-Wl,--build-id=none")
    (store := tmp_path / "store").mkdir()
    shutil.copy(path, store)
    run("strip", path)
    with Puppet(build_puppet(tmp_path / "puppet")) as puppet:
        address = hex(puppet.load(path, "old_name"))
        stream = symtrail("normalize", "--pid", puppet.pid, "--format", form, address).stdout

    def resolved(*flags):
        done = symtrail("symbolize", "--normalized", "--format=json", *flags, input=stream)
        result = json.loads(done.stdout)
        return result["symbol"], result.get("reason"), done.stderr

    assert resolved() == ("old_name", "no_debug_data", "")
    build_plugin(path, "new_name", "-Wl,--build-id=none", "-O0")
    assert resolved()[:2] == (None, "module_mismatched")
    assert resolved("--symbol-path", store) == ("old_name", None, "")


def test_a_process_loads_a_library_that_was_rewritten_with_its_old_time(builds, tmp_path):
    old, new = builds
    shutil.copy(old, path := tmp_path / "lib.so")
    with (
        Puppet(build_puppet(tmp_path / "puppet")) as puppet,
        Symbolizer("--pid", puppet.pid) as symbolizer,
    ):
        assert symbolizer.look(puppet.load(path, "old_name"))["symbol"] == "old_name"
        puppet.do("close")
        rewrite(new, path)
        assert symbolizer.look(puppet.load(path, "new_name"))["symbol"] == "new_name"
