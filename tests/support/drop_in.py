"""What the tests of the drop-in commands share."""

import os
import select
import subprocess
from contextlib import contextmanager

from support import elf
from support.tools import BUILD, TIMEOUT, hex_lines

LINKS = BUILD / "links"


def code_of(path):
    """A request for each byte of each function."""
    return hex_lines(elf.bytes_of(elf.functions(path)))


@contextmanager
def dialogue(*command):
    """A caller that waits, as perf does. Gives ask(request, end): the output up to `end`."""
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    ) as peer:

        def ask(request, end):
            peer.stdin.write(request.encode())
            answer = b""
            while not answer.endswith(end.encode()):
                assert select.select([peer.stdout], [], [], TIMEOUT)[0], answer
                more = os.read(peer.stdout.fileno(), 1 << 16)
                assert more, answer
                answer += more
            return answer.decode()

        yield ask
    assert peer.returncode == 0
