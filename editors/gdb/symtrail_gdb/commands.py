"""The `async` commands."""

import functools
import os
from collections.abc import Callable

import gdb

from .bridge import Bridge
from .symbols import Guard

# Their flags and --help are the engine's.
COMMANDS = {
    "tree": "Print what each future waits for, as text, JSON or HTML.",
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


class MachineCommand(gdb.MICommand):
    """For editors: `-symtrail-async WORD...` gives a command's output as its result."""

    def __init__(self, name: str, work: Callable[[list[str]], str | None]) -> None:
        super().__init__(name)
        self.work = work

    def invoke(self, arguments: list[str]) -> dict[str, object]:
        return {"output": self.work(arguments) or ""}


@functools.cache  # the script may be sourced again
def install() -> None:
    bridge = Bridge()
    Group()
    for name, summary in COMMANDS.items():
        Command(bridge, name, summary)
    MachineCommand("-symtrail-async", lambda words: bridge.command(words, has_colour=False))
    MachineCommand("-symtrail-follow", lambda _: bridge.follow())
    Guard(bridge.symbols)
