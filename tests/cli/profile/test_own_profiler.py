"""What the library offers those who write their own profiler, and the example that does."""

import errno
import platform
import shutil

import pytest

from support.profiling import count, need_backend, parse_folded, percent
from support.tools import BUILD, PROGRAMS, ROOT, need, run


@pytest.fixture(scope="module")
def ways(tmp_path_factory):
    """Each way's status, and its frames as (function, offset)."""
    if platform.machine() not in ("x86_64", "aarch64"):
        pytest.skip("the driver knows the frame records of x86-64 and AArch64")
    store = tmp_path_factory.mktemp("store")
    driver = BUILD / "tests/drivers/own_stack"
    shutil.copy(driver, store / "renamed")
    lines = (line.split() for line in run(driver, store).stdout.splitlines())
    return {
        way: (int(status), [(frame.split("+")[0], int(frame.split("+")[1])) for frame in frames])
        for way, status, *frames in lines
    }


def names(frames):
    return [name for name, _ in frames]


def test_a_return_address_names_its_call(ways):
    status, frames = ways["returns"]
    assert status == 0
    assert names(frames)[:3] == ["never_returns", "ends_in_a_call", "main"]
    assert names(ways["plain"][1])[1] != "ends_in_a_call"
    assert frames[0] == ways["plain"][1][0]  # the offset is still that of the given address


@pytest.mark.parametrize("way", ["process", "mappings"])
def test_a_copy_of_the_stack_unwinds_as_backtrace_does(ways, way):
    status, frames = ways[way]
    assert status == 0
    assert frames[0][0] == "never_returns"
    callers = [(name, offset + 1) for name, offset in frames[1:] if name != "?"]
    assert callers == [frame for frame in ways["returns"][1][1:] if frame[0] != "?"]


def test_a_cut_stack_says_why(ways):
    assert (ways["full"][0], names(ways["full"][1])) == (
        -errno.ENOBUFS,
        ["never_returns", "ends_in_a_call"],
    )
    assert (ways["no-copy"][0], names(ways["no-copy"][1])) == (-errno.ENODATA, ["never_returns"])


def test_frames_of_bpf(ways):
    assert ways["bpf"] == ways["returns"]
    assert ways["bpf-search"][1][:4] == [*ways["returns"][1][:3], ("?", 0)]


def test_another_build_gives_no_names(ways):
    assert ways["other-build"][1] == [("?", 0)]


@pytest.mark.unsanitized
def test_the_example_finds_known_shares(tmp_path):
    need_backend("bpf")
    folder = shutil.copytree(ROOT / "examples/profiler", tmp_path / "profiler")
    flags = f"-I{ROOT}/include -L{BUILD} -Wl,-rpath,{BUILD} -lsymtrail -Werror"
    run(need("make"), f"SYMTRAIL={flags}", cwd=folder)
    run("gcc", "-O2", "-g", "-pthread", PROGRAMS / "profiled.c", "-o", folder / "app")

    output = run("./profiler", "sampler.bpf.o", "./app", "shares", "1000", cwd=folder).stdout
    stacks = parse_folded(output)
    assert count(stacks, r"^\./app;_start;.*;main;") >= 0.97 * stacks.total()
    assert percent(stacks, ";sixty;sixty_inlined;burn") == pytest.approx(60, abs=5)
    assert percent(stacks, ";thirty;thirty_inner;burn") == pytest.approx(30, abs=5)
