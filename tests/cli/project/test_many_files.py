"""2,000 libraries, in a process that may have 1,024 descriptors and cannot raise that."""

import json
import os
import resource
import shutil

import pytest

from support.elf import symbol
from support.live import Puppet, Talker, build_plugin, build_puppet
from support.profiling import need_backend
from support.tools import BUILD, SYMTRAIL, hex_lines, need, run

COUNT = 2000
LIMIT = 1024
BUILD_ID = bytes.fromhex("aabbccddeeff00112233445566778899")
FILE_CHANGED = 12  # of enum symtrail_reason


def limited(*command):
    return [need("prlimit"), f"--nofile={LIMIT}", *command]


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    path = tmp_path_factory.mktemp("template") / "lib.so"
    return build_plugin(path, "plugin_0000", f"-Wl,--build-id=0x{BUILD_ID.hex()}")


def write_library(template, path, number):
    """A copy with its own build id, in which the debug data and the symbols have the number."""
    content = template.read_bytes().replace(BUILD_ID, BUILD_ID[:12] + number.to_bytes(4, "big"))
    path.write_bytes(content.replace(b"plugin_0000", b"plugin_%04d" % number))
    return path


@pytest.fixture(scope="module")
def libraries(template, tmp_path_factory):
    folder = tmp_path_factory.mktemp("libraries")
    return [write_library(template, folder / f"lib{n}.so", n) for n in range(COUNT)]


@pytest.fixture(scope="module")
def process(template, libraries, tmp_path_factory):
    """A process that has loaded them all, and the address of each one's function."""
    shift = symbol(template, "plugin_0000").address - symbol(template, "far_function").address
    with Puppet(build_puppet(tmp_path_factory.mktemp("puppet") / "puppet")) as puppet:
        yield puppet.pid, [puppet.load(path, "far_function") + shift for path in libraries]


NAMES = [f"plugin_{number:04}" for number in range(COUNT)]


def outer_functions(done):
    assert done.stderr == ""
    return [json.loads(line)["frames"][-1]["function"] for line in done.stdout.splitlines()]


def test_a_process_is_named(process):
    pid, addresses = process
    command = limited(SYMTRAIL, "symbolize", "--format=json", "--pid", pid)
    assert outer_functions(run(*command, input=hex_lines(addresses))) == NAMES


def test_a_process_is_normalized_and_named_later(process):
    pid, addresses = process
    stream = run(*limited(SYMTRAIL, "normalize", "--pid", pid), input=hex_lines(addresses)).stdout
    command = limited(SYMTRAIL, "symbolize", "--format=json", "--normalized")
    assert outer_functions(run(*command, input=stream)) == NAMES


def test_llvm_symbolizer_takes_them_all(template, libraries):
    address = symbol(template, "plugin_0000").address
    requests = "".join(f"{path} {address}\n" for path in libraries)
    done = run(*limited(SYMTRAIL, "llvm-symbolizer", "--no-inlines"), input=requests)
    assert done.stdout.splitlines()[::3] == NAMES


@pytest.mark.parametrize("mode", ["read", "map"])
def test_the_library_leaves_its_host_half_and_notices_changes(template, libraries, tmp_path, mode):
    address = symbol(template, "plugin_0000").address

    def rewrite(path):
        before = path.stat()
        write_library(template, path, 1)
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns + 1))

    def replace(path):
        shutil.copystat(path, write_library(template, tmp_path / "new", 1))
        os.rename(tmp_path / "new", path)

    with Talker(*limited(BUILD / "tests/drivers/session", mode)) as host:
        for path, name in zip(libraries, NAMES, strict=True):
            assert host.ask(f"file {path}") == "ok"
            assert host.ask(f"lookup {address}").split()[1::2] == [name, "0"]
        assert len(os.listdir(f"/proc/{host.pid}/fd")) <= LIMIT // 2
        assert resource.prlimit(host.pid, resource.RLIMIT_NOFILE) == (LIMIT, LIMIT)

        for change in (rewrite, replace):
            path = write_library(template, tmp_path / f"{change.__name__}.so", 0)
            assert host.ask(f"file {path}") == "ok"
            change(path)
            assert host.ask(f"lookup {address}") == f"0 - 0 {FILE_CHANGED}"


def test_a_child_gets_the_limit_that_the_command_was_given(tmp_path):
    need_backend("perf")
    limit = [need("prlimit"), f"--nofile=500:{LIMIT}"]
    command = ["profile", "-o", tmp_path / "out.json", "--", "sh", "-c", "ulimit -Sn"]
    done = run(*limit, SYMTRAIL, *command)
    assert done.stdout == "500\n"
