import fcntl
import hashlib
import os
import re
import shutil
import signal

import pytest
from _pytest.runner import runtestprotocol

from support.tools import PROGRAMS, ROOT, need, run

ZOO_TOOLS = "gcc g++ clang ld.lld llvm-dwp dwz xz rustc aarch64-linux-gnu-gcc"
ZOO_TOOLS += " riscv64-unknown-elf-gcc"

# What pytest says of a share that has missed its bound.
MISSED_SHARE = re.compile(
    r"(AssertionError: )?assert (.* ± |.* = (percent|share_\w+)\(|\d+ >=? \(0\.\d+ \* )", re.DOTALL
)
MEASUREMENTS = 3

# A sanitizer's report must not pass for one of our own exit codes.
for variable in ("ASAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS"):
    os.environ.setdefault(variable, "exitcode=99")

# Under `&` or nohup these are ignored, and would be in every program that a test signals.
for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, signal.SIG_DFL)


def has_missed_share(report):
    crash = getattr(report.longrepr, "reprcrash", None)
    return crash and MISSED_SHARE.match(crash.message)


def pytest_runtest_protocol(item, nextitem):
    """A share of samples can miss its bound by chance, so it is measured again. Nothing else is."""
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    for _ in range(MEASUREMENTS):
        reports = runtestprotocol(item, log=False, nextitem=nextitem)
        if not any(map(has_missed_share, reports)):
            break
    for report in reports:
        item.ihook.pytest_runtest_logreport(report=report)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
    return True


@pytest.fixture(autouse=True)
def _no_outside_sources(monkeypatch, tmp_path):
    """No test sees the user's symbol servers or cached files."""
    monkeypatch.delenv("DEBUGINFOD_URLS", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture(autouse=True)
def _no_heavy_seeds(monkeypatch, request):
    """What is too much for the sanitizers is too much for the fuzzer."""
    if request.node.get_closest_marker("unsanitized"):
        monkeypatch.delenv("SYMTRAIL_SEEDS", raising=False)


@pytest.fixture(scope="session")
def zoo():
    """The folder of tests/zoo's cases, built once for all runs. Tests must not change it."""
    for tool in ZOO_TOOLS.split():
        need(tool)
    sources = sorted(path for path in (ROOT / "tests/zoo").rglob("*") if path.is_file())
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()

    folder = ROOT / "build/zoo"
    folder.parent.mkdir(exist_ok=True)
    with open(ROOT / "build/zoo.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / digest).exists():
            shutil.rmtree(folder, ignore_errors=True)
            assert "skipped" not in run("bash", ROOT / "tests/zoo/build.sh", folder).stdout
            (folder / digest).touch()
    return folder


@pytest.fixture(scope="session")
def large_program(tmp_path_factory):
    """A library of 48 units and over 4 MiB of .debug_info: one C++ object, renamed and repeated."""
    folder = tmp_path_factory.mktemp("large")
    run(need("g++"), "-g", "-O2", "-fPIC", "-c", PROGRAMS / "local_classes.cc", cwd=folder)
    copies = [folder / f"copy{number}.o" for number in range(48)]
    for copy in copies:
        run("objcopy", f"--prefix-symbols={copy.stem}", folder / "local_classes.o", copy)
    run("g++", "-shared", "-Wl,--unresolved-symbols=ignore-all", *copies, "-o", folder / "large.so")
    return folder / "large.so"
