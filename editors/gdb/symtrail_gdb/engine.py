"""The process that does the work. src/tools/async/gdb/link.h describes the messages."""

import contextlib
import os
import shutil
import signal
import socket
import struct
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO

import gdb

PROTOCOL = "2"
HOME = Path(__file__).resolve().parents[3]  # of a checkout, or the prefix of an installation

Words = Sequence[str | bytes]


def find_program() -> str:
    if chosen := os.environ.get("SYMTRAIL"):
        return chosen
    for place in (HOME / "build/symtrail", HOME / "bin/symtrail"):
        if os.access(place, os.X_OK):
            return str(place)
    if found := shutil.which("symtrail"):
        return found
    raise gdb.GdbError("symtrail is not on PATH; set SYMTRAIL, or symtrail.path in VS Code")


def readable(data: bytes) -> str:
    return data.decode(errors="backslashreplace")


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Holds Ctrl-C back until the end."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


class Engine:
    """The process `symtrail async serve`. It ends when GDB does."""

    def __init__(self, answer: Callable[[str, str, int, int, int], Words]) -> None:
        self.answer = answer
        self.out = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self.err = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        ours, theirs = socket.socketpair()
        program = find_program()
        with ours, theirs:
            try:
                self.process = subprocess.Popen(
                    [program, "async", "serve", PROTOCOL],
                    stdin=theirs.fileno(),
                    stdout=self.out,
                    stderr=self.err,
                    start_new_session=True,  # out of the reach of Ctrl-C
                )
            except OSError as error:
                raise gdb.GdbError(f"symtrail: {program}: {error.strerror}") from None
            self.link = ours.makefile("rwb")
        self.is_alive = True

    def send(self, words: Words) -> None:
        self.link.write(struct.pack("<I", len(words)))
        for word in map(os.fsencode, words):
            self.link.write(struct.pack("<I", len(word)) + word)
        self.link.flush()

    def receive(self) -> list[str]:
        def size() -> int:
            return int(struct.unpack("<I", self.link.read(4))[0])

        return [os.fsdecode(self.link.read(size())) for _ in range(size())]

    @staticmethod
    def drain(file: IO[bytes]) -> str:
        if not file.tell():
            return ""
        file.seek(0)
        text = readable(file.read())
        file.seek(0)
        file.truncate()
        return text

    def converse(self, request: Words) -> list[str]:
        self.send(request)
        while (words := self.receive())[0] not in ("done", "failed"):
            self.send(self.answer(words[0], words[1], *(int(word, 16) for word in words[2:])))
        return words

    def request(self, *request: str) -> tuple[list[str], str]:
        """The reply's words, and what was printed."""
        try:
            outcome, *reply = self.converse(request)
        except (OSError, struct.error):
            self.is_alive = False
            said = self.drain(self.err) if self.process.wait() > 0 else ""
            raise gdb.GdbError(said.strip() or "symtrail: the engine has died") from None

        printed = self.drain(self.out)
        said = self.drain(self.err).replace("see 'symtrail async", "see 'async")
        if outcome == "failed":
            raise gdb.GdbError(said.strip())
        gdb.write(said, gdb.STDERR)
        return reply, printed
