"""Keeps the engine told of what GDB is debugging, from run to run."""

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import gdb

from .arrivals import Arrivals
from .breakpoints import UserBreakpoints
from .debuggee import Debuggee, Trap, print_stop, run, thread_id
from .engine import Engine, uninterrupted
from .stepping import Stepper
from .symbols import Image, UserSymbols, images_in

SPARED_BREAKPOINTS = 3  # of a board's: for the user, and for steps


class Target(NamedTuple):
    inferior: int
    kind: str  # "none", or the type of its connection
    pid: int
    program: str


def is_running() -> bool:
    try:
        return any(thread.is_running() for thread in gdb.selected_inferior().threads())
    except gdb.error:  # a stub cannot even list its threads then
        return True


def step_as_hardware() -> None:
    """Changes the defaults that suit a process, and not a bare machine."""
    # GDB would step by running to the next instruction. An interrupt may come first, and a
    # breakpoint that was being passed would then count twice.
    if gdb.parameter("osabi") == "auto":
        run("set osabi none")
    # GDB ends a step only on the hart that began it, so no other may take the task over.
    if gdb.parameter("scheduler-locking") == "replay":
        run("set scheduler-locking step")


class Bridge:
    def __init__(self) -> None:
        self.engine: Engine | None = None
        self.debuggee = Debuggee(self.on_hit)
        self.arrivals = Arrivals(self.count)
        self.symbols = UserSymbols(self.ask)
        self.breakpoints = UserBreakpoints(self.symbols, self.watch)
        self.stepper = Stepper(self.plan_step, self.is_machine)
        self.target: Target | None = None
        self.is_bare = False  # the target is a machine with no operating system under it
        self.is_board = False  # and a debug probe holds it
        self.is_tracing = False
        self.is_asking = False
        self.is_end_untold = False
        gdb.events.cont.connect(self.on_resume)
        gdb.events.stop.connect(self.on_stop)
        gdb.events.exited.connect(self.on_exit)
        gdb.events.free_objfile.connect(self.on_unload)
        gdb.events.before_prompt.connect(self.on_prompt)

    def request(self, *words: str) -> tuple[list[str], str]:
        with uninterrupted():
            self.engine = self.engine or Engine(self.debuggee.answer)
            try:
                self.is_asking = True
                return self.engine.request(*words)
            finally:
                self.is_asking = False
                self.debuggee.restore()
                if not self.engine.is_alive:
                    self.engine, self.target, self.is_tracing = None, None, False
                    for trap in self.debuggee.traps.values():
                        trap.enabled = False

    def forget_target(self) -> None:
        self.target = None
        self.debuggee.sweep(everything=True)
        self.breakpoints.disarm()
        self.stepper.cancel()
        self.arrivals.close()
        self.arrivals = Arrivals(self.count)

    def update_target(self) -> None:
        if self.is_end_untold:
            self.end_target()
        inferior = gdb.selected_inferior()
        if inferior.num in self.symbols.by_inferior:
            raise gdb.GdbError("symtrail: this inferior only holds symbols; select the target's")
        kind = inferior.connection.type if inferior.connection and inferior.pid else "none"
        program = self.symbols.program()
        target = Target(inferior.num, kind, inferior.pid, program)
        if target == self.target:
            return
        self.forget_target()

        files = run("info files")
        entry = re.search(r"Entry point: (\w+)", files)
        core = re.search(r"core dump file:\s+`(.*)',\s+file type", files)
        name = core[1] if core else inferior.connection and inferior.connection.details
        is_launched = kind == "native" and not inferior.was_attached
        words = [name or "", f"{inferior.pid:x}", program, entry[1] if entry else ""]
        breakpoints = self.examine(kind, int(entry[1], 16) & ~1 if entry else 0)
        self.request("target", kind, *words, f"{is_launched:d}", f"{self.is_bare:d}", breakpoints)
        self.target = target

    def examine(self, kind: str, entry: int) -> str:
        """Notes what sort of target it is, and tells how many breakpoints tracing may set."""
        is_remote = "remote" in kind
        self.is_bare = (is_remote or kind == "core") and self.debuggee.is_machine()
        self.is_board = self.is_bare and is_remote and not self.debuggee.is_qemu()
        if self.is_bare and is_remote:
            self.arrivals.is_qemu = not self.is_board
            step_as_hardware()
        count = self.debuggee.count_breakpoints(entry) if self.is_board else 0
        return f"{count and max(count - SPARED_BREAKPOINTS, 1):x}"

    def command(self, words: Sequence[str], has_colour: bool) -> str:
        if is_running():
            raise gdb.GdbError("symtrail: the program is running; interrupt it first")
        if words[0] == "exe" and not self.symbols.by_inferior:
            self.symbols.mend_kernel()
        self.update_target()
        thread = thread_id(gdb.selected_thread()) if gdb.selected_thread() else 0
        context = [os.getcwd(), f"{has_colour:d}", f"{thread:x}"]
        reply, printed = self.request("command", *context, *words)
        self.is_tracing = reply[0] == "1"
        for path in reply[1:]:
            self.symbols.add(path)
        self.follow()
        return printed

    def ask(self, question: str, *more: str) -> list[str]:
        """The engine's reply about the selected thread."""
        return self.request(question, f"{thread_id(gdb.selected_thread()):x}", *more)[0]

    def watch(self, is_on: bool) -> list[Image]:
        return images_in(self.request("watch", f"{is_on:d}")[0])

    def count(self, thread: int) -> None:
        self.breakpoints.place(images_in(self.request("hit", f"{thread:x}")[0]))

    def is_machine(self) -> bool:
        """It starts the engine only for a stub."""
        connection = gdb.selected_inferior().connection
        if not connection or "remote" not in connection.type or not self.debuggee.is_machine():
            return False
        self.update_target()
        return True

    def plan_step(self, line: int) -> list[str]:
        self.update_target()
        return self.ask("await", f"{line:x}")

    def backtrace(self) -> str:
        """Its JSON, if that may tell more than GDB's own frames."""
        if not self.is_tracing and not self.symbols.by_inferior:
            return ""
        return self.command(["backtrace", "--format=json", "--locals"], has_colour=False)

    def leave(self) -> bool:
        """Takes our breakpoints away. Tells whether the target would stay halted on a detach."""
        if not self.is_machine():
            return False
        self.command(["untrace"], has_colour=False)
        self.forget_target()
        self.is_tracing = False
        return self.is_board

    def is_selected(self) -> bool:
        return self.target is not None and gdb.selected_inferior().num == self.target.inferior

    def on_hit(self) -> bool:
        if self.is_selected():
            self.arrivals.on_hit()
        return False

    @contextlib.contextmanager
    def reporting(self) -> Iterator[None]:
        """GDB would show an event handler's error as a fault of the script."""
        try:
            yield
        except (gdb.GdbError, gdb.error) as error:
            gdb.write(f"{error}\n", gdb.STDERR)

    def follow(self, *_: object) -> None:
        thread = gdb.selected_thread()
        if thread and thread.is_stopped() and self.is_selected():
            with self.reporting():
                self.symbols.follow()

    def on_prompt(self, *_: object) -> None:
        if not is_running():
            self.stepper.cancel()  # GDB has refused the step, or it was in the background
            self.follow()

    def on_resume(self, _: object) -> None:
        """This comes once `run` has loaded the program, and before any of it has run."""
        with self.reporting():
            if self.is_tracing or self.symbols.by_inferior:
                if not self.target or self.target.kind == "none":
                    self.update_target()
                self.debuggee.sweep()
                self.breakpoints.arm()
                self.arrivals.on_resume()

    def on_stop(self, event: gdb.StopEvent) -> None:
        if not self.target:
            return
        is_by_signal = isinstance(event, gdb.SignalEvent)
        points = event.breakpoints if isinstance(event, gdb.BreakpointEvent) else ()
        is_interrupted = any(isinstance(it, Trap) and it.was_interrupted for it in points)
        is_users = any(not it.is_valid() or it.visible for it in points)
        with self.reporting():
            is_users |= bool(self.breakpoints.reached)
            self.stepper.on_stop(is_users, is_by_signal or is_interrupted)
            if self.is_tracing and self.is_selected():
                self.arrivals.on_stop(self.debuggee.is_at_trap(), is_by_signal)
            has_stood_in = self.breakpoints.on_stop()
            self.symbols.on_stop(not has_stood_in and not self.stepper.is_at_own_trap())
            if is_interrupted:
                print_stop("Interrupted")

    def end_target(self) -> None:
        self.is_end_untold = False
        self.forget_target()
        with self.reporting():
            self.request("ended")

    def on_exit(self, event: gdb.ExitedEvent) -> None:
        if self.target and event.inferior.num == self.target.inferior:
            # A stub may hang up while we read from it. No trap can go then, and no request begin.
            if self.is_asking or Trap.is_any_hit:
                self.target, self.is_end_untold = None, True
            else:
                self.end_target()

    def on_unload(self, event: gdb.FreeObjFileEvent) -> None:
        """After an exec or a rebuild, our addresses would be those of other code."""
        if self.target and event.objfile.filename == self.target.program:
            self.end_target()
