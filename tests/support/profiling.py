"""Taking profiles, and reading folded stacks."""

import os
import re
import subprocess
import time
from collections import Counter
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import pytest

from support.tools import PROGRAMS, SYMTRAIL, TIMEOUT, need, run

CAP_SYS_ADMIN, CAP_PERFMON, CAP_BPF = 21, 38, 39
WITHOUT_CAPABILITIES = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
CUT = r"^[^;]*;\[incomplete\];"


def has_capabilities(*numbers):
    """Whether we have them over the whole machine, and not just in a user namespace."""
    bits = int(re.search(r"CapEff:\s*(\w+)", Path("/proc/self/status").read_text())[1], 16)
    is_outermost = Path("/proc/self/uid_map").read_text().split()[2] == str(2**32 - 1)
    return is_outermost and all(bits >> number & 1 for number in numbers)


def paranoia():
    return int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())


@cache
def is_permitted(backend):
    """Asked of the kernel, so that a fault of ours cannot pass for a missing privilege."""
    if backend == "bpf":
        version = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
        is_able = version >= (5, 15) and Path("/sys/kernel/btf/vmlinux").exists()
        return is_able and has_capabilities(CAP_BPF, CAP_PERFMON) and is_permitted("perf")
    probe = [need("perf"), "stat", "-e", "cpu-clock:u", "true"]
    return subprocess.run(probe, capture_output=True).returncode == 0


def need_backend(backend):
    if not is_permitted(backend):
        pytest.skip(f"sampling with {backend} is not permitted here")


def need_capabilities(*numbers):
    if not has_capabilities(*numbers):
        pytest.skip(f"needs the capabilities {numbers}")


def build(tmp_path_factory, name, source, *flags):
    need_backend("perf")
    path = tmp_path_factory.mktemp(name) / name
    run(need("gcc"), "-g", "-O2", PROGRAMS / source, *flags, "-o", path)
    return path


@contextmanager
def started(*command, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options}
    with subprocess.Popen([str(word) for word in command], **options) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def parse_folded(text):
    stacks = Counter()
    for line in text.splitlines():
        stack, count = line.rsplit(" ", 1)
        stacks[stack] += int(count)
    return stacks


def folded(*arguments, under=()):
    """The counts of a profile's stacks, and its messages."""
    done = run(*under, SYMTRAIL, "profile", "--format", "folded", *arguments)
    return parse_folded(done.stdout), done.stderr


def count(stacks, pattern):
    return sum(number for stack, number in stacks.items() if re.search(pattern, stack))


def percent(stacks, pattern):
    return 100 * count(stacks, pattern) / stacks.total()
