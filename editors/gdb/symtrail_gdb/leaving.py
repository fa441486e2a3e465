"""Lets a board run on when GDB detaches or quits, since a debug probe would leave it halted.

GDB cannot detach from a target that runs, and waits for an answer to each packet that it sends.
So the request to continue goes straight into its socket, just before its own request to detach.
"""

import contextlib
import os
import socket

import gdb

from .debuggee import Debuggee, run

CONTINUE = b"$c#63"


def leads_to(link: socket.socket, address: str) -> bool:
    peer = link.getpeername()
    if link.family == socket.AF_UNIX:
        return bool(peer) and os.path.basename(peer) == os.path.basename(address)
    return str(peer[1]) == address.rpartition(":")[2]


def socket_to(address: str) -> socket.socket | None:
    """A copy of GDB's own. None for a pipe or a serial line, or if several sockets fit."""
    found = []
    for name in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            if os.readlink(f"/proc/self/fd/{name}").startswith("socket:"):
                with socket.socket(fileno=os.dup(int(name))) as link:
                    found += [int(name)] if leads_to(link, address) else []
    return socket.socket(fileno=os.dup(found[0])) if len(found) == 1 else None


def take_breakpoints_out() -> None:
    """GDB has done that at the stop, unless it is told to keep them in the target."""
    if gdb.parameter("breakpoint always-inserted"):
        run("set breakpoint always-inserted off")
        for point in [it for it in gdb.breakpoints() if it.enabled]:
            point.enabled = False
            point.enabled = True


def resume_board(debuggee: Debuggee) -> None:
    connection, thread = gdb.selected_inferior().connection, gdb.selected_thread()
    if not connection or "remote" not in connection.type or not thread or not thread.is_stopped():
        return
    with contextlib.suppress(gdb.error, OSError):
        if not debuggee.is_machine() or debuggee.is_qemu():
            return
        if link := socket_to(connection.details or ""):
            with link:
                take_breakpoints_out()
                link.sendall(CONTINUE)
