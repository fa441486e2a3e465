"""Processes that a test talks to, a line at a time."""

import json
import os
import signal
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

from support.tools import PROGRAMS, SYMTRAIL, TIMEOUT, need, run


def thread_statuses(pid):
    """A thread that ends meanwhile is left out."""
    for tid in sorted(os.listdir(f"/proc/{pid}/task")):
        with suppress(FileNotFoundError, ProcessLookupError):
            yield Path(f"/proc/{pid}/task/{tid}/status").read_text()


def status(pid, key):
    """A field of /proc's status, for all threads."""
    return {text.split(f"\n{key}:")[1].split()[0] for text in thread_statuses(pid)}


def await_states(pid, states):
    deadline = time.monotonic() + TIMEOUT
    while not status(pid, "State") <= set(states):
        assert time.monotonic() < deadline
        time.sleep(0.005)


class Talker:
    """A child that answers each line with one. Leaving the block ends its input and waits."""

    def __init__(self, *command, **options):
        self._errors = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self.child = subprocess.Popen(
            [str(word) for word in command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            text=True,
            **options,
        )
        self.pid = self.child.pid
        self._watchdog = threading.Timer(TIMEOUT, self.child.send_signal, [signal.SIGKILL])
        self._watchdog.start()
        self.expected_status = 0

    def ask(self, line):
        self.child.stdin.write(f"{line}\n")
        self.child.stdin.flush()
        return self.child.stdout.readline().strip()

    def errors(self):
        return os.pread(self._errors.fileno(), 1 << 20, 0).decode()

    def end(self):
        self.child.stdin.close()
        return self.child.wait()

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        status, errors = self.end(), self.errors()
        self._watchdog.cancel()
        self.child.stdout.close()
        self._errors.close()
        assert failure or status == self.expected_status, errors


class Puppet(Talker):
    """tests/programs/puppet.c"""

    def __init__(self, *command, **options):
        super().__init__(*command, **options)
        assert self.child.stdout.readline() == "1\n", self.errors()

    def do(self, line):
        return int(self.ask(line), 16)

    def load(self, path, name):
        assert self.do(f"open {path}")
        return self.do(f"find {name}")


class Symbolizer(Talker):
    """One long-running `symtrail symbolize`."""

    def __init__(self, *flags, prefix=(), **options):
        super().__init__(*prefix, SYMTRAIL, "symbolize", "--format=json", *flags, **options)

    def look(self, address):
        answer = self.ask(hex(address))
        assert answer, self.errors()
        return json.loads(answer)


def without_capabilities():
    """A prefix that leaves a command an ordinary user's rights, also when root runs the tests."""
    return [need("setpriv"), "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []


def build_puppet(path, *flags):
    run(need("gcc"), "-g", "-rdynamic", "-Wl,--build-id", *flags, PROGRAMS / "puppet.c", "-o", path)
    return path


def build_plugin(path, name, *flags):
    shared = ["-g", "-O2", "-shared", "-fPIC", "-Wl,--build-id", f"-DNAME={name}"]
    run(need("gcc"), *shared, *flags, PROGRAMS / "plugin.c", "-o", path)
    return path


def essence(result):
    """What a result says, apart from where the code was."""
    return {key: value for key, value in result.items() if key not in ("address", "module")}
