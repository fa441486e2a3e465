"""Real callers work through the links.

Each caller sees one link and no other symbolizer, and each test first shows that without the link
there are no lines. So the lines are ours.
"""

import os
import platform
import re
import shutil
import struct
from pathlib import Path

import pytest

from support import elf
from support.drop_in import LINKS
from support.tools import BUILD, PROGRAMS, need, run

SOURCE = PROGRAMS / "faults.c"
TOOLS = ["llvm-symbolizer", "addr2line"]


def place(mark):
    """file:line of the line with this comment."""
    lines = SOURCE.read_text().splitlines()
    return next(f"faults.c:{n}" for n, line in enumerate(lines, 1) if f"/* {mark} */" in line)


def build(compiler, folder, *flags):
    run(need(compiler), "-g", "-O1", "-pthread", *flags, SOURCE, "-o", folder / "app")
    return folder / "app"


def path_with(folder, *names):
    """An environment whose PATH has only these links."""
    tools = folder / "-".join(["tools", *names])
    tools.mkdir(exist_ok=True)
    for name in names:
        (tools / name).symlink_to(LINKS / name)
    return {**os.environ, "HOME": str(folder), "PATH": str(tools)}


def test_perf_report(tmp_path):
    perf, app = need("perf"), build("gcc", tmp_path)
    record = [perf, "record", "-o", "data", "--no-buildid-cache", "-e", "cpu-clock:u", app, "spin"]
    done = run(*record, cwd=tmp_path, status=None)
    if done.returncode != 0:
        pytest.skip(f"perf may not record here: {done.stderr.strip()[:200]}")

    def report(*links):
        # Given a path as its name, perf would put that folder, with GNU's addr2line, first on PATH.
        command = ["perf", "report", "-i", "data", "--stdio", "--dsos=app", "--sort=sym,srcline"]
        environment = path_with(tmp_path, *links)
        return run(*command, executable=perf, cwd=tmp_path, env=environment, status=None).stdout

    assert "faults.c" not in report()
    assert re.search(rf"spin +{place('SPIN')}", report("addr2line"))


def sanitizer_report(app, action, symbolizer):
    # Without ASLR, since older runtimes fail on kernels with more of it than they expect.
    options = f"external_symbolizer_path={symbolizer}:allow_addr2line=1"
    environment = {**os.environ, "ASAN_OPTIONS": options, "TSAN_OPTIONS": options}
    environment.pop("ASAN_SYMBOLIZER_PATH", None)
    fixed = [need("setarch"), platform.machine(), "-R"]
    fixed = fixed if run(*fixed, "true", status=None).returncode == 0 else []
    return run(*fixed, app, action, env=environment, status=None).stderr


@pytest.mark.unsanitized  # our own sanitizer would obey the same variables
def test_address_sanitizer(tmp_path):
    app = build("clang", tmp_path, "-fsanitize=address")
    assert "faults.c" not in sanitizer_report(app, "overflow", "")
    for tool in TOOLS:
        report = sanitizer_report(app, "overflow", LINKS / tool)
        assert re.search(rf"#0 \S+ in poke \S+{place('POKE')}\b", report)
        assert re.search(rf"#1 \S+ in overflow \S+{place('OVERFLOW')}\b", report)
        assert "WARNING" not in report


@pytest.mark.unsanitized
def test_thread_sanitizer(tmp_path):
    app = build("clang", tmp_path, "-fsanitize=thread")
    assert "faults.c" not in sanitizer_report(app, "race", "")
    reports = {tool: sanitizer_report(app, "race", LINKS / tool) for tool in TOOLS}
    for report in reports.values():
        assert re.search(rf"#0 race \S+{place('RACE')}\b", report)
    assert "global 'shared_total' of size 8" in reports["llvm-symbolizer"]


@pytest.fixture(scope="session")
def pprof():
    """Built from the sources that come with Go, whose `go tool pprof` runs no symbolizer."""
    go, folder = need("go"), BUILD / "pprof"
    vendored = Path(run(go, "env", "GOROOT").stdout.strip()) / "src/cmd/vendor"
    shutil.copytree(vendored / "github.com", folder / "src/github.com", dirs_exist_ok=True)
    settings = {"GO111MODULE": "off", "GOPATH": folder, "GOCACHE": folder / "cache", "GOFLAGS": ""}
    environment = {**os.environ, **settings, "CGO_ENABLED": "0"}
    run(go, "build", "-o", folder / "pprof", PROGRAMS / "pprof.go", env=environment)
    return folder / "pprof"


@pytest.mark.slow
@pytest.mark.parametrize("tool", TOOLS)
def test_pprof(pprof, tmp_path, tool):
    app = build("gcc", tmp_path, "-no-pie")

    # gperftools' format: a header, one sample at each byte of a function, an end, and the mappings.
    samples = [(1, 1, address) for address in elf.bytes_of([elf.symbol(app, "overflow")])]
    words = [word for row in [(0, 3, 0, 10000, 0), *samples, (0, 1, 0)] for word in row]
    text = elf.sections(app)[".text"]
    start, offset = text.address & ~0xFFF, text.offset & ~0xFFF
    mapping = f"{start:08x}-{start + 0x1000:08x} r-xp {offset:08x} 00:00 1 {app}\n"
    (tmp_path / "cpu.prof").write_bytes(struct.pack(f"{len(words)}Q", *words) + mapping.encode())

    def top(*links):
        command = [pprof, "-top", "-lines", "-symbolize=local", app, "cpu.prof"]
        return run(*command, cwd=tmp_path, env=path_with(tmp_path, *links), status=None).stdout

    assert "faults.c" not in top() and "100%" in top()
    report = top(tool)
    assert re.search(rf"poke \S+{place('POKE')}\b.*\(inline\)", report)
    assert re.search(rf"overflow \S+{place('OVERFLOW')}\b", report)


@pytest.mark.unsanitized
def test_installed_links_work_from_a_staging_folder(tmp_path):
    run(need("cmake"), "--install", BUILD, "--prefix", tmp_path)
    for name in [*TOOLS, "llvm-addr2line"]:
        assert not (tmp_path / "bin" / name).exists()
        link = tmp_path / "libexec/symtrail" / name
        assert link.resolve() == tmp_path / "bin/symtrail"
        assert ("LLVM" if "llvm" in name else "GNU") in run(link, "--version").stdout
    installed = {path.name for path in tmp_path.rglob("*")}
    assert {"libsymtrail.a", "libsymtrail.so", "symtrail.h"} <= installed
    assert {"libsymtrail-trace.a", "libsymtrail-trace.so", "trace.h", "difftest.h"} <= installed
