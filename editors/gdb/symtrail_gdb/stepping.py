"""Steps that GDB cannot make in one go: over a system call, and over an .await that suspends.

Traps end GDB's step where the thread is about to leave the line's code. The target then runs until
that code goes on, on whichever thread, and further steps finish the line. Whoever has begun the
step asks `Step.advance` at each stop for the next command.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

import gdb

from .debuggee import Debuggee, Trap, print_stop, run, step_breakpoints, thread_id

ASYNC_BODY = re.compile(r"\{async_(fn|block|closure)#\d+\}")
UNRESUMED, FIRST_SUSPENDED = 0, 3  # values of a future's state
MOST_COMMANDS = 32  # to get back to the line, after a resumption

# RISC-V's privileged specification
USER_MODE = 0
ECALLS = (8, 9)
ECALL_SIZE = 4


class Probe(NamedTuple):
    role: str
    address: int
    register: str  # with the offset, it gives the address of the future
    offset: int


class Await(NamedTuple):
    future: int
    state: int
    probes: list[Probe]

    @staticmethod
    def of(reply: list[str]) -> "Await":
        rows = zip(*[iter(reply[2:])] * 4, strict=True)
        probes = [Probe(role, int(at, 16), name, int(more, 16)) for role, at, name, more in rows]
        return Await(int(reply[0], 16), int(reply[1], 16), probes)

    def read_state(self) -> int:
        return bytes(gdb.selected_inferior().read_memory(self.state, 1))[0]


def register(name: str) -> int | None:
    digits = Debuggee.register(gdb.newest_frame(), name)
    return int(digits, 16) if digits else None


def address_space() -> tuple[int | None, int | None]:
    privilege = register("priv")
    return privilege, register("satp") if privilege == USER_MODE else None


def line_here() -> int:
    return gdb.newest_frame().find_sal().line


def inline_depth(function: str | None) -> int | None:
    """How many calls are inlined between this function and the pc. None if it is not there."""
    frame: gdb.Frame | None = gdb.newest_frame()
    depth = 0
    while frame and frame.name() != function:
        frame = frame.older() if frame.type() == gdb.INLINE_FRAME else None
        depth += 1
    return depth if frame else None


class Command(NamedTuple):
    name: str  # "continue", "next", "step" or "finish"
    is_quiet: bool = False  # where it ends is of no interest


class Step:
    """One `next` or `step` of the user's."""

    def __init__(self, verb: str, waited: Await | None, is_machine: bool) -> None:
        self.verb, self.waited, self.is_machine = verb, waited, is_machine
        self.frame = gdb.newest_frame()
        self.function = self.frame.name()
        self.line = line_here()
        self.space = address_space() if is_machine else None
        self.thread = thread_id(gdb.selected_thread())

        self.traps: list[Trap] = []
        self.then: Callable[[], Command | None] | None = None  # set by the trap that has stopped it
        self.is_over = False
        self.is_waiting = False  # the whole target runs
        self.is_settling = waited is not None  # GDB may stop several times on the line of an .await
        self.entry_line = 0
        self.commands_left = MOST_COMMANDS
        self.remark = ""
        self.watch_for_leaving()

    def close(self) -> None:
        self.is_over = True
        self.remove_traps()

    def remove_traps(self) -> None:
        while self.traps:
            self.traps.pop().delete()

    def trap(
        self, address: int, holds: Callable[[], bool], then: Callable[[], Command | None]
    ) -> None:
        def on_hit() -> bool:
            if self.is_over or not holds():
                return False
            self.then = then
            return True

        self.traps.append(Trap(address, on_hit))

    def is_stepping(self) -> bool:
        """Whether the thread runs the line's own code, and not that of a call which GDB skips."""
        is_ours = thread_id(gdb.selected_thread()) == self.thread
        return is_ours and not step_breakpoints("step resume|finish")

    def watch_for_leaving(self) -> None:
        self.remove_traps()
        if waited := self.waited:
            for probe in (it for it in waited.probes if it.role == "leave"):
                self.trap(
                    probe.address,
                    lambda: self.is_stepping() and waited.read_state() >= FIRST_SUSPENDED,
                    lambda: self.wait_for_poll(waited),
                )
        for level in "sm" if self.space and self.space[0] is not None else "":
            if vector := register(f"{level}tvec"):
                self.watch_vector(level, vector & ~3)

    def watch_vector(self, level: str, vector: int) -> None:
        """A fault of the kernel's own ends the step in its handler, as it may never return."""
        is_user = self.space is not None and self.space[0] == USER_MODE
        self.trap(
            vector,
            lambda: (is_user or register(f"{level}cause") in ECALLS) and self.is_stepping(),
            lambda: self.wait_for_return(level),
        )

    def is_in_own_space(self) -> bool:
        return not self.is_machine or address_space() == self.space

    def wait_for_return(self, level: str) -> Command:
        """A kernel may restart a system call, and then it is made again unseen."""
        is_call = register(f"{level}cause") in ECALLS
        address = (register(f"{level}epc") or 0) + (ECALL_SIZE if is_call else 0)
        sp = register("sp")
        self.remove_traps()
        self.trap(address, lambda: register("sp") == sp and self.is_in_own_space(), self.resume)
        return Command("continue")

    def wait_for_poll(self, waited: Await) -> Command:
        def watch(probe: Probe) -> None:
            def is_ours() -> bool:
                future = ((register(probe.register) or 0) + probe.offset) % 2**64
                return future == waited.future and self.is_in_own_space()

            def go_on() -> Command | None:
                if probe.role == "drop" or waited.read_state() == UNRESUMED:
                    self.remark = "The future was dropped at its .await"
                    return None
                self.entry_line = -1
                return self.resume()

            self.trap(probe.address, is_ours, go_on)

        self.remove_traps()
        for probe in (it for it in waited.probes if it.role != "leave"):
            watch(probe)
        return Command("continue")

    def resume(self) -> Command | None:
        self.thread = thread_id(gdb.selected_thread())
        self.commands_left = MOST_COMMANDS
        self.watch_for_leaving()
        return self.settle()

    def settle(self) -> Command | None:
        """Gets from where the code has gone on to the line, and then finishes that."""
        depth = inline_depth(self.function)
        is_entering = self.entry_line < 0
        self.commands_left -= 1
        self.is_settling = True
        if self.commands_left < 0 or (depth is None and not is_entering):
            return None
        if depth is None:  # GDB hides an inlined call at its first instruction
            return Command("step", is_quiet=True)
        if depth > 0:
            return Command("finish", is_quiet=True)

        self.frame = gdb.newest_frame()
        self.entry_line = line_here() if is_entering else self.entry_line
        if line_here() == self.line:
            self.is_settling = self.waited is not None
            return Command(self.verb, is_quiet=self.is_settling)
        return Command("next", is_quiet=True) if line_here() in (self.entry_line, 0) else None

    def is_on_own_await(self) -> bool:
        """A breakpoint on that line has several places, which one step passes."""
        if not self.waited or self.is_waiting or thread_id(gdb.selected_thread()) != self.thread:
            return False
        return gdb.newest_frame() == self.frame and line_here() == self.line

    def advance(self, is_foreign: bool) -> Command | None:
        """None if the step is over. `is_foreign` is for a signal, or a breakpoint of the user's."""
        then, self.then = self.then, None
        if is_foreign or self.is_over:
            return None
        command = then() if then else self.settle() if self.is_settling else None
        self.is_waiting = command is not None and command.name == "continue"
        return command


class Stepper:
    """Keeps the step that is under way."""

    def __init__(self, plan: Callable[[int], list[str]], is_machine: Callable[[], bool]) -> None:
        self.plan, self.is_machine = plan, is_machine
        self.step: Step | None = None
        self.is_foreign = False
        self.is_driving = False

    def begin(self, verb: str) -> None:
        self.cancel()
        frame, waited = gdb.newest_frame(), None
        if gdb.selected_frame() != frame:  # GDB first runs until that frame is the newest
            return
        if verb == "next" and ASYNC_BODY.search(frame.name() or ""):
            reply = self.plan(line_here())
            waited = Await.of(reply) if reply else None
        is_machine = self.is_machine()
        if waited or is_machine:
            self.step = Step(verb, waited, is_machine)

    def cancel(self) -> None:
        step, self.step = self.step, None
        if step:
            step.close()

    def is_at_own_trap(self) -> bool:
        return self.step is not None and self.step.then is not None

    def on_stop(self, is_by_breakpoint: bool, is_by_signal: bool) -> None:
        is_passed = is_by_breakpoint and self.step is not None and self.step.is_on_own_await()
        self.is_foreign = is_by_signal or (is_by_breakpoint and not is_passed)

    def advance(self) -> Command | None:
        command = None
        try:
            command = self.step.advance(self.is_foreign) if self.step else None
        finally:
            if not command:
                self.cancel()
        return command

    def finish(self) -> None:
        """Drives the step to its end, and prints where that is unless GDB has."""
        step, is_printed = self.step, not self.is_at_own_trap()
        self.is_driving = True
        try:
            while command := self.advance():
                if command.is_quiet:
                    run(f"with suppress-cli-notifications on -- {command.name}")
                else:
                    gdb.execute(command.name)
                is_printed = not command.is_quiet and not self.is_at_own_trap()
        finally:
            self.is_driving = False
            self.cancel()

        if is_printed or not step or not gdb.selected_thread():
            return
        if step.remark or self.is_foreign:
            print_stop(step.remark or "Stopped")
        else:
            gdb.write(run("frame").split("\n", 1)[-1] or run("frame"))
