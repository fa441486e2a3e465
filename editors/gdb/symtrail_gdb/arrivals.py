"""Each arrival at a trap must count once, though a signal makes GDB report it twice or never."""

import re
from collections.abc import Callable

import gdb

from .debuggee import Trap, step_breakpoints, thread_id

# What may not go on at the next instruction, in RISC-V or Thumb code.
JUMP = re.compile(r"(c\.)?(j|b|[sm]?ret|ecall|ebreak)|cb|tb|it|svc|\S+\s+pc,|.*pc\}")


def whereabouts() -> tuple[int, int]:
    return thread_id(gdb.selected_thread()), gdb.newest_frame().pc()


def is_back_from_handler(address: int) -> bool:
    """When a signal comes as GDB steps off a breakpoint, it runs the handler and returns there."""
    return address in step_breakpoints("high-priority step resume")


class Arrivals:
    """A thread that stops at the trap of its last hit has either not left it, or has come round.

    In a process, a stop by a signal means the first. But QEMU may report an interrupt in place of
    a hit, and may end a step that it has not made. There, a witness at the next instruction
    therefore sees the hart leave. That costs no stop, since GDB's step off the trap ends there.
    """

    def __init__(self, count: Callable[[int], None]) -> None:
        self.count = count
        self.is_qemu = False  # a machine of its
        self.witnesses: dict[int, Trap] = {}

        # By thread, until it is known to have left.
        self.last_hit: dict[int, int] = {}
        self.expected_at: dict[int, int] = {}
        self.interrupted: set[int] = set()

    def close(self) -> None:
        for witness in self.witnesses.values():
            witness.delete()

    def leave(self, thread: int) -> None:
        self.last_hit.pop(thread, None)
        self.interrupted.discard(thread)
        if address := self.expected_at.pop(thread, None):
            self.witnesses[address].enabled = address in self.expected_at.values()

    def arrive(self, thread: int, address: int) -> None:
        self.leave(thread)
        self.last_hit[thread] = address
        self.count(thread)
        if self.is_qemu:
            self.expect_past(thread, address)

    def expect_past(self, thread: int, address: int) -> None:
        [instruction] = gdb.newest_frame().architecture().disassemble(address)
        if not JUMP.match(instruction["asm"]):
            self.expected_at[thread] = following = address + instruction["length"]
            if following not in self.witnesses:
                self.witnesses[following] = Trap(following, self.on_witness)
            self.witnesses[following].enabled = True

    def on_witness(self) -> bool:
        thread, address = whereabouts()
        if self.expected_at.get(thread) == address:
            self.leave(thread)
        return False

    def on_hit(self) -> None:
        thread, address = whereabouts()
        if self.last_hit.get(thread) == address and (
            thread in self.expected_at
            or thread in self.interrupted
            or is_back_from_handler(address)
        ):
            self.interrupted.discard(thread)
        else:
            self.arrive(thread, address)

    def on_stop(self, is_at_trap: bool, is_by_signal: bool) -> None:
        """If the stop has come in place of a hit, GDB will step over the trap unseen."""
        thread, address = whereabouts()
        if not is_at_trap:
            self.leave(thread)
            return
        if self.last_hit.get(thread) != address:
            self.arrive(thread, address)
        if is_by_signal:
            self.interrupted.add(thread)

    def on_resume(self) -> None:
        """Of the threads that a signal has stopped at a trap, only the selected one steps off."""
        if thread := gdb.selected_thread():
            self.interrupted.discard(thread_id(thread))
