"""A caller that writes one request and waits for its answer, as perf and the sanitizers do."""

import os
import select
import subprocess
from contextlib import contextmanager

from support.tools import BUILD, TIMEOUT

LINKS = BUILD / "links"


@contextmanager
def dialogue(*command):
    """Gives ask(request, end), which returns the output up to and including `end`."""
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
