"""Running `async trace`, and reading its snapshots."""

import json
import os
import re
import signal
import threading
from collections import defaultdict
from pathlib import Path

import pytest

from support.live import Talker
from support.profiling import CAP_BPF, CAP_PERFMON, CAP_SYS_ADMIN, has_capabilities
from support.tools import SYMTRAIL, symtrail


def need_uprobes():
    """Asked of the kernel, so that a fault of ours cannot pass for a missing privilege."""
    version = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
    files = ["/sys/kernel/btf/vmlinux", "/sys/bus/event_source/devices/uprobe"]
    if version < (5, 17) or not all(Path(file).exists() for file in files):
        pytest.skip("tracing needs Linux 5.17 with BTF and uprobes")
    if not has_capabilities(CAP_BPF, CAP_PERFMON, CAP_SYS_ADMIN):
        pytest.skip("tracing is not permitted here")


def trace(*arguments, **options):
    """The snapshots, and what the command and symtrail said."""
    need_uprobes()
    done = symtrail("async", "trace", "--format=json", *arguments, **options)
    return [json.loads(line) for line in done.stdout.splitlines()], done.stderr


class Tracer(Talker):
    """One that has set its probes, which its first snapshot shows."""

    def __init__(self, *flags, interval=0.05):
        need_uprobes()
        super().__init__(
            SYMTRAIL, "async", "trace", "--format=json", f"--interval={interval}", *flags
        )
        self._reader = None
        self._line = None
        self.first = self.next()

    def next(self):
        line = self.child.stdout.readline()
        assert line, self.errors()
        return json.loads(line)

    def drain(self):
        """From now on its output is read at once, so that it never waits for us."""
        self._line = self.child.stdout.readline()
        self._reader = threading.Thread(target=self._read_all)
        self._reader.start()

    def _read_all(self):
        for line in self.child.stdout:
            self._line = line

    def latest(self):
        return json.loads(self._line)

    def last(self, number=signal.SIGINT):
        self.child.send_signal(number)
        if self._reader:
            self._reader.join()
        self._read_all()
        return self.latest()


def code_of(pid):
    """The process's own code, as it is in memory."""
    program = os.readlink(f"/proc/{pid}/exe")
    lines = Path(f"/proc/{pid}/maps").read_text().splitlines()
    (span,) = [line.split()[0] for line in lines if " r-xp " in line and line.endswith(program)]
    start, end = (int(number, 16) for number in span.split("-"))
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        return os.pread(memory.fileno(), end - start, start)


def walk(nodes):
    for node in nodes:
        yield node
        yield from walk(node["children"])


def named(snapshot, name):
    """The nodes whose name ends in these parts."""
    return [node for node in walk(snapshot["roots"]) if f"::{node['name']}".endswith(f"::{name}")]


def polls(snapshot, name):
    return [node["polls"] for node in named(snapshot, name)]


def own_counts(output):
    """What tests/programs/async/src/counted.rs has printed: each instance's polls, by name."""
    counts = defaultdict(list)
    for name, count in re.findall(r"^polls (\w+) (\d+)$", output, re.M):
        counts[name].append(int(count))
    return {name: sorted(values) for name, values in counts.items()}
