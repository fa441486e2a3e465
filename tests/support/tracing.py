"""Running `async trace`, and reading its snapshots."""

import json
import os
import re
from collections import defaultdict
from pathlib import Path

import pytest

from support.profiling import CAP_BPF, CAP_PERFMON, CAP_SYS_ADMIN, has_capabilities
from support.tools import symtrail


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
