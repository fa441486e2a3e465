"""GDB's target, lent to the engine: threads, registers, memory and breakpoints."""

import contextlib
import itertools
import os
import re
import tempfile
from collections.abc import Callable

import gdb

from .engine import Words, uninterrupted

PACKET_BYTES = 1024
MANY_BREAKPOINTS = 64  # no debug unit has more


def run(command: str) -> str:
    text = gdb.execute(command, to_string=True) or ""
    if records := re.findall(r'^[~@&]"(.*)"$', text, re.M):  # as GDB 18 gives it under an editor
        escaped = os.fsencode("".join(records))
        return os.fsdecode(escaped.decode("unicode_escape").encode("latin-1"))
    return text


def quoted(path: str) -> str:
    return '"' + re.sub(r'(["\\])', r"\\\1", path) + '"'


def thread_id(thread: gdb.InferiorThread | None) -> int:
    if thread is None:
        raise gdb.error("symtrail: the target has gone")
    pid, lwp, tid = thread.ptid
    return lwp or tid or pid


def step_breakpoints(kinds: str) -> list[int]:
    """The addresses of those that GDB has set for the step under way. `kinds` is a pattern."""
    found = re.findall(rf"^0 +(?:{kinds}) .*?(0x\w+)", run("maint info breakpoints 0"), re.M)
    return [int(it, 16) for it in found]


def print_stop(cause: str) -> None:
    gdb.write(f"\n{cause}, {run('frame').removeprefix('#0  ')}")


class Trap(gdb.Breakpoint):
    """A breakpoint that the user does not see. It stops only if `on_hit` says so."""

    is_any_hit = False

    def __init__(self, address: int, on_hit: Callable[[], bool]) -> None:
        super().__init__(f"*{address:#x}", internal=True)
        self.silent = True
        self.on_hit = on_hit
        self.was_interrupted = False

    def stop(self) -> bool:
        try:
            Trap.is_any_hit = True
            with uninterrupted():
                self.was_interrupted = False
                return self.on_hit()
        except KeyboardInterrupt:
            self.was_interrupted = True
            return True
        except (gdb.GdbError, gdb.error) as error:
            gdb.write(f"{error}\n", gdb.STDERR)
            return True
        finally:
            Trap.is_any_hit = False


class Debuggee:
    """Answers the engine's questions about GDB's target."""

    def __init__(self, on_hit: Callable[[], bool]) -> None:
        self.on_hit = on_hit
        self.traps: dict[int, Trap] = {}
        self.selection: tuple[gdb.InferiorThread, int] | None = None
        self.is_physical = False

    def answer(self, question: str, text: str, thread: int, address: int, size: int) -> Words:
        try:
            if question == "read-physical":
                return [self.read_physical(address, size)]
            if question == "is-qemu":
                self.set_physical(True)
                return ["yes"]
            self.set_physical(False)
            if question == "threads":
                threads = sorted(gdb.selected_inferior().threads(), key=lambda it: it.num)
                return [f"{thread_id(it):x}" for it in threads]
            if question == "monitor":
                return [run(f"monitor {text}")]
            if question == "maps":
                return [self.remote_maps()]
            if question in ("break", "clear"):
                self.set_trap(address, question == "break")
                return ["ok"]
            self.select(thread)
            if question == "read":
                return [bytes(gdb.selected_inferior().read_memory(address, size))]
            frame = gdb.newest_frame()
            name = gdb.selected_thread().name or ""
            return [name, *(self.register(frame, it) for it in text.split())]
        except (gdb.error, ValueError, OverflowError):
            return []

    @staticmethod
    def register(frame: gdb.Frame, name: str) -> str:
        try:
            value = frame.read_register(name)
            return f"{int(value) % (1 << 8 * value.type.sizeof):x}"
        except (gdb.error, ValueError):
            return ""

    @staticmethod
    def remote_maps() -> bytes:
        with tempfile.NamedTemporaryFile() as copy:
            run(f"remote get /proc/{gdb.selected_inferior().pid}/maps {quoted(copy.name)}")
            return copy.read()

    def select(self, wanted: int) -> None:
        current = gdb.selected_thread()
        if thread_id(current) != wanted:
            [thread] = [it for it in current.inferior.threads() if thread_id(it) == wanted]
            self.selection = self.selection or (current, gdb.selected_frame().level())
            thread.switch()

    def packet(self, text: str) -> bytes:
        connection = gdb.selected_inferior().connection
        if not isinstance(connection, gdb.RemoteTargetConnection):
            raise ValueError("no stub")
        return connection.send_packet(text) or b""

    def is_machine(self) -> bool:
        """Whether no operating system is under the target. A probe's RISC-V has no `priv`."""
        frame = gdb.newest_frame()
        if self.register(frame, "priv") or self.register(frame, "xpsr"):
            return True
        try:
            return "riscv" in frame.architecture().name() and not run("info auxv")
        except gdb.error:
            return True

    def is_qemu(self) -> bool:
        return b"PhyMemMode" in self.packet("qqemu.Supported")

    def count_breakpoints(self, address: int) -> int:
        """How many hardware breakpoints the stub has free, or 0 if that is no limit."""
        places = [f"{address + 4 * index:x},2" for index in range(MANY_BREAKPOINTS)]
        taken = list(itertools.takewhile(lambda it: self.packet(f"Z1,{it}") == b"OK", places))
        for place in taken:
            self.packet(f"z1,{place}")
        return len(taken) % MANY_BREAKPOINTS

    def set_physical(self, is_on: bool) -> None:
        if is_on != self.is_physical:
            if self.packet(f"Qqemu.PhyMemMode:{is_on:d}") != b"OK":
                raise ValueError("the stub is not QEMU's")
            self.is_physical = is_on

    def read_physical(self, address: int, size: int) -> bytes:
        self.set_physical(True)
        starts = range(address, address + size, PACKET_BYTES)
        packets = (f"m{at:x},{min(PACKET_BYTES, address + size - at):x}" for at in starts)
        return b"".join(bytes.fromhex(self.packet(it).decode()) for it in packets)

    def set_trap(self, address: int, is_on: bool) -> None:
        """GDB cannot bear the deletion of a breakpoint that is being hit, so `sweep` does that."""
        if address in self.traps:
            self.traps[address].enabled = is_on
        elif is_on:
            self.traps[address] = Trap(address, self.on_hit)

    def is_at_trap(self) -> bool:
        trap = self.traps.get(gdb.newest_frame().pc())
        return trap is not None and trap.enabled

    def sweep(self, everything: bool = False) -> None:
        for address, trap in list(self.traps.items()):
            if everything or not trap.enabled:
                self.traps.pop(address).delete()

    def restore(self) -> None:
        """Leaves GDB as the engine found it."""
        selection, self.selection = self.selection, None
        with contextlib.suppress(gdb.error, ValueError):
            self.set_physical(False)
            if selection:
                selection[0].switch()
                frame: gdb.Frame | None = gdb.newest_frame()
                while frame and frame.level() < selection[1]:
                    frame = frame.older()
                if frame:
                    frame.select()
        self.is_physical = False
