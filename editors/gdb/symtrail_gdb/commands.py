"""The `async` commands."""

import contextlib
import functools
import os
import re
from collections.abc import Callable

import gdb

from .breakpoints import Guard
from .bridge import Bridge, is_running
from .debuggee import run
from .leaving import resume_board

# Their flags and --help are the engine's.
COMMANDS = {
    "tree": "Print what each future waits for, as text, JSON or HTML.",
    "backtrace": "Print the frames with their futures' CIDs, across privilege levels.",
    "log": "Print each poll, call and await that was traced.",
    "list": "List the functions that can be traced, by crate.",
    "whitelist": "Generate, save or apply the whitelist.",
    "root": "Show, set or infer the trace root.",
    "trace": "Count the polls of the whitelist's futures, in this run and the next.",
    "untrace": "Stop tracing.",
    "status": "Show what is traced.",
    "exe": "Name the programs that the kernel runs.",
}


class Group(gdb.Command):
    """Async Rust: what each future waits for, and how control got here.
    Each command takes --help."""

    def __init__(self) -> None:
        super().__init__("async", gdb.COMMAND_STACK, gdb.COMPLETE_COMMAND, prefix=True)

    def invoke(self, argument: str, from_tty: bool) -> None:
        if argument:
            raise gdb.GdbError(f"symtrail: unknown command '{argument}'; see 'help async'")
        gdb.execute("help async")


class Command(gdb.Command):
    def __init__(self, bridge: Bridge, name: str, summary: str) -> None:
        self.__doc__ = f"{summary}\nFor its flags, see 'async {name} --help'."
        super().__init__(f"async {name}", gdb.COMMAND_STACK, gdb.COMPLETE_FILENAME)
        self.bridge, self.name = bridge, name

    def invoke(self, argument: str, from_tty: bool) -> None:
        self.dont_repeat()
        words = map(os.path.expanduser, gdb.string_to_argv(argument))
        has_colour = from_tty and os.isatty(1) and bool(gdb.parameter("style enabled"))
        gdb.write(self.bridge.command([self.name, *words], has_colour))


def add_hook(hook: str, command: str) -> None:
    """What the user has put in that hook stays."""
    lines = []
    with contextlib.suppress(gdb.error):
        lines = re.findall(r"^\s+(.+)", run(f"show user {hook}"), re.M)
    gdb.execute("\n".join([f"define {hook}", *lines, command, "end"]))


class DetachHook(gdb.Command):
    """Lets a board run on after `detach` and `quit`. GDB's hooks run it."""

    NAME = "maintenance symtrail-detach"

    def __init__(self, bridge: Bridge) -> None:
        super().__init__(self.NAME, gdb.COMMAND_MAINTENANCE)
        self.bridge = bridge
        add_hook("hook-detach", self.NAME)
        gdb.events.gdb_exiting.connect(lambda _: resume_board(bridge.debuggee))

    def invoke(self, argument: str, from_tty: bool) -> None:
        resume_board(self.bridge.debuggee)


class StepHook(gdb.Command):
    """Makes `next` and `step` pass a system call, and `next` an .await. GDB's hooks run it."""

    NAME = "maintenance symtrail-step"

    def __init__(self, bridge: Bridge) -> None:
        super().__init__(self.NAME, gdb.COMMAND_MAINTENANCE)
        self.bridge = bridge
        for verb in "next", "step":
            add_hook(f"hook-{verb}", f"{self.NAME} {verb}")
            add_hook(f"hookpost-{verb}", f"{self.NAME} finish")

    def invoke(self, argument: str, from_tty: bool) -> None:
        stepper = self.bridge.stepper
        if stepper.is_driving or gdb.parameter("mi-async"):  # an editor drives its own steps
            return
        if argument != "finish":
            with contextlib.suppress(gdb.error, gdb.GdbError):  # GDB then steps as it always has
                stepper.begin(argument)
        elif stepper.step and is_running():
            stepper.step.is_over = True
        elif stepper.step:
            stepper.finish()


class MachineCommand(gdb.MICommand):
    """For editors. Its result is `output`."""

    def __init__(self, name: str, work: Callable[[list[str]], str | None]) -> None:
        super().__init__(name)
        self.work = work

    def invoke(self, arguments: list[str]) -> dict[str, object]:
        return {"output": self.work(arguments) or ""}


def install_for_editors(bridge: Bridge) -> None:
    def set_rule(words: list[str]) -> None:
        bridge.breakpoints.set_rule(int(words[0]), *words[1:])

    def advance(_: list[str]) -> str:
        """The command that goes on with the step; else why it ends, and what there is to say."""
        step = bridge.stepper.step
        if command := bridge.stepper.advance():
            return command.name
        return "foreign" if bridge.stepper.is_foreign else f"end {step.remark if step else ''}"

    def step(verbs: list[str]) -> None:
        bridge.stepper.cancel()
        for verb in verbs:
            bridge.stepper.begin(verb)

    MachineCommand("-symtrail-async", lambda words: bridge.command(words, has_colour=False))
    MachineCommand("-symtrail-follow", lambda _: bridge.follow())
    MachineCommand("-symtrail-backtrace", lambda _: bridge.backtrace())
    MachineCommand("-symtrail-rule", set_rule)
    MachineCommand("-symtrail-step", step)
    MachineCommand("-symtrail-advance", advance)
    MachineCommand("-symtrail-leave", lambda _: "board" if bridge.leave() else "")
    MachineCommand("-symtrail-vanish", lambda _: os._exit(0))  # to quit, GDB would halt the target


@functools.cache  # the script may be sourced again
def install() -> None:
    bridge = Bridge()
    Group()
    for name, summary in COMMANDS.items():
        Command(bridge, name, summary)
    StepHook(bridge)
    DetachHook(bridge)
    Guard(bridge.breakpoints)
    install_for_editors(bridge)
