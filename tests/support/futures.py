"""Running the Rust programs until they hang, and their await trees as outlines to compare."""

import json
import re
import select
import signal
import subprocess
import textwrap
import time
from contextlib import contextmanager

from support.cores import GDB_FLAGS, kernel_writes_cores
from support.live import thread_statuses
from support.rust import marked_lines
from support.tools import TIMEOUT, need, run, symtrail

# Arguments of service_program: both profiles on the newest tokio, and two older versions.
SERVICE_BUILDS = [["debug"], ["release"], ["debug", "1.38.2"], ["debug", "1.47.1"]]


def _activity(pid):
    """Each thread's state, and how often it has been switched out."""
    pattern = r"^(?:State|\w+_ctxt_switches):\s*(\w+)"
    return [re.findall(pattern, status, re.M) for status in thread_statuses(pid)]


def wait_until_asleep(pid):
    deadline = time.monotonic() + TIMEOUT
    while time.monotonic() < deadline:
        before = _activity(pid)
        time.sleep(0.002)
        if all(state == "S" for state, *_ in before) and _activity(pid) == before:
            return
    raise TimeoutError(f"process {pid} does not come to rest")


@contextmanager
def hung(program, *arguments, folder=None, rests=True):
    """The process, once it has printed a line and sleeps. A core of it would land in `folder`."""
    command = ["sh", "-c", 'ulimit -c $(ulimit -H -c); exec "$@"']
    with subprocess.Popen(
        [*command, "sh", program, *arguments], stdout=subprocess.PIPE, cwd=folder
    ) as child:
        try:
            assert select.select([child.stdout], [], [], TIMEOUT)[0], "it never got ready"
            assert child.stdout.readline()
            if rests:
                wait_until_asleep(child.pid)
            yield child
        finally:
            child.kill()


def gdb_core_of(child, folder):
    run(need("gdb"), *GDB_FLAGS, "-p", child.pid, "-ex", f"gcore {folder}/core")
    return folder / "core"


def core_of(child, folder):
    """The kernel's core where that lands in the working folder, else GDB's."""
    if not kernel_writes_cores():
        return gdb_core_of(child, folder)
    child.send_signal(signal.SIGABRT)
    child.wait()
    (core,) = folder.glob("core*")
    return core


def snapshot(*arguments):
    done = symtrail("async", "tree", "--format=json", *arguments)
    assert done.stderr == ""
    return json.loads(done.stdout)


def snapshot_when(pid, condition):
    """The first snapshot of a process that meets a condition."""
    deadline = time.monotonic() + TIMEOUT
    while not condition(tree := snapshot("--pid", pid)):
        assert time.monotonic() < deadline, tree["findings"]
    return tree


def all_nodes(nodes):
    for node in nodes:
        yield node
        yield from all_nodes(node["children"])


def _lines(node, program, marks, depth):
    own = (node["file"] or "").endswith(f"{program}.rs")
    name = node["name"].removeprefix(f"{program}::")
    words = [
        "  " * depth + ("call " if node["kind"] == "sync" else "") + name.rpartition("::")[2],
        *([node["state"]] if node["kind"] == "async" else []),
        *([f"@{marks.get(node['line'], node['line'])}"] if own else []),
    ]
    assert node["edge"] == (None if depth == 0 else "call" if node["kind"] == "sync" else "await")
    yield " ".join(words)
    for child in node["children"]:
        yield from _lines(child, program, marks, depth + 1)


def outlines(roots, program):
    """A sorted text for each root: a line a node, with the mark of its line in the source."""
    marks = {line: mark for mark, line in marked_lines(program).items()}
    return sorted("\n".join(_lines(root, program, marks, 0)) for root in roots)


def known(text, **parts):
    """The same from one text, in which a line `$name` stands for the outline of that name."""

    def fill(match):
        return textwrap.indent(known(parts[match[2]], **parts)[0], match[1])

    text = re.sub(r"^( *)\$(\w+)$", fill, textwrap.dedent(text).strip(), flags=re.M)
    return sorted(re.split(r"\n(?=\S)", text))
