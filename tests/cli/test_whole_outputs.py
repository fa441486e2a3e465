"""A file named by -o is whole or untouched, whatever goes wrong; a closed pipe ends a command."""

import os
import resource
import signal
import subprocess

import pytest

from support import models
from support.tools import SYMTRAIL, TIMEOUT, symtrail

TRACE_COMMANDS = "show calls profile mem cache branch".split()
CASES = ["symbolize", "crash", *(f"trace {name}" for name in TRACE_COMMANDS), "trace export"]


@pytest.fixture(params=CASES)
def case(request, zoo):
    """A command that reads standard input, and more input than a pipe holds."""
    words = request.param.split()
    if words[0] == "trace":
        format = "dinero" if words[1] == "export" else "json"
        log = models.spike_log(models.random_program(1, 1000)) * 20
        return [*words, "--xlen=32", f"--format={format}", "-"], log
    flags = ["-e", zoo / "hot-cold/bin"] if words[0] == "symbolize" else []
    return [*words, *flags], "0x1100\n" * 30_000


@pytest.fixture
def old(tmp_path):
    """A file in a folder of its own, which must be all that is there afterwards."""
    path = tmp_path / "results/old"
    path.parent.mkdir()
    path.write_text("old")
    yield path
    assert [*path.parent.iterdir()] == [path]
    assert path.read_text() == "old"


def test_no_room(case, old):
    def allow_few_bytes():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (50, 50))

    arguments, text = case
    options = {"preexec_fn": allow_few_bytes, "restore_signals": False}
    done = symtrail(*arguments, "-o", old, input=text, status=1, **options)
    assert "cannot write: File too large" in done.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_halfway(case, old, number):
    arguments, text = case
    with subprocess.Popen([SYMTRAIL, *arguments, "-o", old], stdin=subprocess.PIPE) as process:
        process.stdin.write(text.encode())
        process.stdin.flush()
        process.send_signal(number)
        assert process.wait(TIMEOUT) == -number


def test_a_closed_pipe(case):
    arguments, text = case
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [SYMTRAIL, *arguments], input=text.encode(), stdout=writer, timeout=TIMEOUT
    )
    os.close(writer)
    assert done.returncode == -signal.SIGPIPE
