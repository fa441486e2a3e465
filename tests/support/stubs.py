"""GDB stubs that misbehave: mocks of their own, and go-betweens in front of a real one."""

import re
import select
import socket
import tempfile
import threading
from contextlib import ExitStack, contextmanager, suppress

CLOSE, STALL = object(), object()
PACKET = re.compile(rb"\$([^#]*)#..|[^$]", re.S)


def packet(body):
    return b"$%s#%02x" % (body, sum(body) % 256)


@contextmanager
def serve(talk, tcp=False):
    """Yields an address, and runs talk(connection) for the first client."""

    def accept():
        with suppress(OSError), listener.accept()[0] as connection:
            talk(connection)

    family = socket.AF_INET if tcp else socket.AF_UNIX
    with tempfile.TemporaryDirectory() as folder, socket.socket(family) as listener:
        listener.bind(("127.0.0.1", 0) if tcp else f"{folder}/stub")
        listener.listen()
        thread = threading.Thread(target=accept, daemon=True)
        thread.start()
        try:
            yield "{}:{}".format(*listener.getsockname()) if tcp else f"{folder}/stub"
        finally:
            with suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)
            thread.join(10)


def _take(pending):
    """The whole packets and single bytes at the front, as matches, and the rest."""
    taken, at = [], 0
    while match := PACKET.match(pending, at):
        taken.append(match)
        at = match.end()
    return taken, pending[at:]


def mock(answer):
    """answer(request) gives raw bytes, CLOSE or STALL."""

    def talk(connection):
        pending = b""
        while more := connection.recv(65536):
            taken, pending = _take(pending + more)
            for request in (match[1] for match in taken if match[1] is not None):
                reply = answer(request)
                if reply is CLOSE:
                    return
                connection.sendall(b"" if reply is STALL else reply)

    return talk


def between(address, edit, edit_output=lambda data: data):
    """Passes each request on if edit(request) gives None. Else it does as `mock` does."""

    def talk(client):
        with ExitStack() as stack:
            stub = stack.enter_context(socket.socket(socket.AF_UNIX))
            stub.connect(address)
            pending, is_stalled = b"", False
            while True:
                source = select.select([stub, client], [], [])[0][0]
                if not (more := source.recv(65536)):
                    return
                if source is stub:
                    client.sendall(edit_output(more))
                    continue
                taken, pending = _take(pending + more)
                for match in taken:
                    reply = None if match[1] is None else edit(match[1])
                    is_stalled |= reply is STALL
                    if reply is CLOSE:
                        return
                    if not is_stalled:
                        (client if reply else stub).sendall(reply or match[0])

    return talk
