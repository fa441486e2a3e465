"""Our pprof files, as `go tool pprof` reads them."""

import os
import re
from pathlib import Path

import pytest

from support.profiles import Profile, example
from support.profiling import need_backend
from support.tools import PROGRAMS, need, run, symtrail

pytestmark = pytest.mark.slow  # newer releases of Go build the tool on first use

BUILD_ID = "5eed" * 10
DEBIAN_GO = Path("/usr/share/gocode")
PPROF = "github.com/google/pprof"
SOURCE = """
#include <stdio.h>
#include <stdlib.h>
__attribute__((noinline)) void mark(void) { printf("%p\\n", __builtin_return_address(0)); }
static inline __attribute__((always_inline)) void inner(void) { mark(); }
int main(void) {
    inner();
    FILE *maps = fopen("/proc/self/maps", "r");
    for (int c; (c = getc(maps)) != EOF;) putchar(c);
}
"""


def tool(*command):
    """It keeps the environment from before each test's own cache, so that Go builds it once."""
    environment = dict(os.environ)
    return lambda *arguments, **more: run(*command, *arguments, env=environment | more).stdout


@pytest.fixture(scope="module")
def pprof():
    return tool(need("go"), "tool", "pprof")


@pytest.fixture(scope="module")
def full_pprof(tmp_path_factory):
    """Go's copy knows neither build ids nor inlines in C. Debian has the full tool as source."""
    if not (DEBIAN_GO / "src" / PPROF).exists():
        return tool(need("pprof"))
    program = tmp_path_factory.mktemp("pprof") / "pprof"
    tool(need("go"))("build", "-o", program, PPROF, GO111MODULE="off", GOPATH=str(DEBIAN_GO))
    return tool(program)


def top(pprof, path, *flags, **variables):
    """The report, and each function's own and total counts."""
    report = pprof("-top", "-nodefraction=0", "-sample_index=0", *flags, path, **variables)
    rows = re.findall(r"^ *(\d+) +\S+% +\S+% +(\d+) +\S+% +(.*)$", report, re.MULTILINE)
    return report, {name: (int(own), int(total)) for own, total, name in rows}


def test_totals(pprof, tmp_path):
    path = example().save("pprof", tmp_path / "cpu.pb.gz")
    report, rows = top(pprof, path)
    assert "100% of 10000 total" in report
    assert "File: app\nBuild ID: ab12\n" in report
    assert rows == {
        "main": (0, 10_000),
        "digest": (0, 5000),
        "mix (inline)": (5000, 5000),
        "parse": (2000, 2000),
        "[libz.so.1]": (1000, 2900),
        "vfs_read": (0, 1900),
        "shmem_read": (0, 1900),
        "copy_page (inline)": (1900, 1900),
        "<script>": (99, 100),
        "tiny": (1, 1),
    }
    assert top(pprof, path, "-lines")[1]["parse app.c:31"] == (1500, 1500)
    assert top(pprof, path, "-tagfocus=comm=worker")[1]["main"] == (0, 1000)
    assert top(pprof, path, "-tagfocus=pid=7")[1]["main"] == (0, 9000)
    assert "Duration: 50s, Total samples = 100s" in pprof("-top", path)
    assert pprof("-comments", path).splitlines() == ["./app --fast", "3 samples lost"]


def test_another_unit(pprof, tmp_path):
    profile = Profile(unit="instructions", period_ns=0)
    profile.stack(2**40, profile.location("<T as Trait>::run"))
    report, rows = top(pprof, profile.save("pprof", tmp_path / "trace.pb.gz"))
    assert "Type: instructions" in report
    assert rows == {"<T as Trait>::run": (2**40, 2**40)}


@pytest.fixture(params=["-pie", "-no-pie", "-pie -fuse-ld=lld"])
def unnamed(request, tmp_path):
    """A profile with a real process's address, and its program, which has since moved."""
    program = tmp_path / "app"
    flags = ["-g", "-O1", f"-Wl,--build-id=0x{BUILD_ID}", *request.param.split()]
    run(need("gcc"), *flags, "-xc", "-", "-o", program, input=SOURCE)
    output = run(program).stdout
    code = re.search(rf"^(\w+)-(\w+) r-xp (\w+) .*{re.escape(str(program))}$", output, re.MULTILINE)

    profile = Profile()
    mapping = profile.mapping(program, *(int(n, 16) for n in code.groups()), BUILD_ID)
    profile.stack(5, profile.location(mapping=mapping, address=int(output.split()[0], 16) - 1))
    (tmp_path / "store" / BUILD_ID).mkdir(parents=True)
    moved = program.rename(tmp_path / "store" / BUILD_ID / "app")
    return profile.save("pprof", tmp_path / "raw.pb.gz"), moved


def test_names_come_later_from_the_program(pprof, unnamed):
    path, program = unnamed
    assert top(pprof, path)[1] == {"[app]": (5, 5)}
    assert top(pprof, path, program)[1] == {"main": (5, 5)}


def test_names_come_later_by_build_id(full_pprof, unnamed):
    path, program = unnamed
    rows = top(full_pprof, path, PPROF_BINARY_PATH=str(program.parents[1]))[1]
    assert rows == {"inner (inline)": (5, 5), "main": (0, 5)}


@pytest.mark.parametrize("flags", [[], ["--no-symbolize"]])
def test_a_real_profile(pprof, full_pprof, tmp_path, flags):
    need_backend("perf")
    program, path = tmp_path / "app", tmp_path / "cpu.pb.gz"
    run(need("gcc"), "-g", "-O2", "-pthread", PROGRAMS / "profiled.c", "-o", program, "-ldl")
    symtrail("profile", *flags, "-F", 4999, "-o", path, "--", program, "shares", 500)

    for reader in (pprof, full_pprof):
        report, rows = top(reader, path)
        total = int(re.search(r"of (\d+) total", report)[1])
        shares = [100 * rows[name][1] / total for name in ("sixty", "thirty", "ten")]
        assert shares == pytest.approx([60, 30, 10], abs=3)
    assert rows["sixty_inlined (inline)"][1] == pytest.approx(rows["sixty"][1], rel=0.01)
