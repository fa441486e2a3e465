"""A file named by -o is whole or untouched, whatever goes wrong; a closed pipe ends a command."""

import os
import resource
import signal
import subprocess
from contextlib import ExitStack

import pytest

from support import models
from support.futures import hung
from support.profiling import need_backend
from support.rust import rustc_program
from support.tools import SYMTRAIL, TIMEOUT, need, symtrail
from support.tracing import need_uprobes

TRACE_COMMANDS = "show calls profile mem cache branch export".split()
READERS = ["symbolize", "crash", *(f"trace {name}" for name in TRACE_COMMANDS)]
ASYNC = [
    pytest.param(f"async {name}", marks=pytest.mark.slow) for name in ("list", "tree", "trace")
]
OTHERS = ["index", "inspect", "profile", *ASYNC]

# They outlive a closed pipe or Ctrl-C, to let go of what they watch. Their own tests press Ctrl-C.
WATCHERS = [["profile"], ["async", "trace"]]


def reader(words, zoo):
    """The flags of a command that reads standard input, and more input than a pipe holds."""
    if words[0] == "trace":
        format = "dinero" if words[1] == "export" else "json"
        log = models.spike_log(models.random_program(1, 1000)) * 20
        return ["--xlen=32", f"--format={format}", "-"], log
    return ["-e", zoo / "hot-cold/bin"] if words[0] == "symbolize" else [], "0x1100\n" * 30_000


def async_operands(name, stack):
    need("rustc")
    if name == "tree":
        return ["--pid", stack.enter_context(hung(rustc_program("tree_handmade"), "queue")).pid]
    if name == "trace":
        need_uprobes()
        return ["--format=json", rustc_program("traced"), "accepts"]
    return [rustc_program("traced")]


@pytest.fixture(params=READERS + OTHERS)
def case(request, zoo):
    """A command's words, what follows its -o, and its input."""
    words = request.param.split()
    with ExitStack() as stack:
        if request.param in READERS:
            yield words, *reader(words, zoo)
        elif words[0] == "async":
            yield words, async_operands(words[1], stack), ""
        elif words[0] == "profile":
            need_backend("perf")
            yield words, ["--format=json", "true"], ""
        else:
            yield words, [zoo / "hot-cold/bin"], ""


@pytest.fixture
def old(tmp_path):
    """A file in a folder of its own, which must be all that is there afterwards."""
    path = tmp_path / "results/old"
    path.parent.mkdir()
    path.write_text("old")
    yield path
    assert [*path.parent.iterdir()] == [path]
    assert path.read_text() == "old"


def allow_few_bytes(disposition):
    def prepare():
        signal.signal(signal.SIGXFSZ, disposition)
        resource.setrlimit(resource.RLIMIT_FSIZE, (50, 50))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    return {"preexec_fn": prepare, "restore_signals": False}


def test_no_room(case, old):
    words, rest, text = case
    options = allow_few_bytes(signal.SIG_IGN)
    done = symtrail(*words, "-o", old, *rest, input=text, status=1, **options)
    assert "cannot write: File too large" in done.stderr


def test_death_within_a_write(case, old):
    words, rest, text = case
    options = allow_few_bytes(signal.SIG_DFL)
    symtrail(*words, "-o", old, *rest, input=text, status=-signal.SIGXFSZ, **options)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.parametrize("case", READERS, indirect=True)
def test_a_signal_halfway(case, old, number):
    words, rest, text = case
    with subprocess.Popen([SYMTRAIL, *words, "-o", old, *rest], stdin=subprocess.PIPE) as process:
        process.stdin.write(text.encode())
        process.stdin.flush()
        process.send_signal(number)
        assert process.wait(TIMEOUT) == -number


def test_a_closed_pipe(case):
    words, rest, text = case
    read_end, write_end = os.pipe()
    os.close(read_end)
    command = [SYMTRAIL, *words, "-o", "-", *map(str, rest)]
    pipes = {"stdout": write_end, "stderr": subprocess.PIPE}
    done = subprocess.run(command, input=text.encode(), timeout=TIMEOUT, **pipes)
    os.close(write_end)
    if words in WATCHERS:
        assert done.returncode == 1 and b"Broken pipe" in done.stderr
    else:
        assert done.returncode == -signal.SIGPIPE
