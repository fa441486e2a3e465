"""GDB's own view of a kernel's user programs."""

import os
from collections.abc import Callable

import gdb

from .debuggee import Trap, print_stop, quoted, run, step_breakpoints

GUARD = "_symtrail_condition"


class UserSymbols:
    """Makes GDB's own symbols and breakpoints follow a kernel's switches between programs.

    Programs may share their addresses, so the target has the symbols of one at a time. Each also
    has an inferior that never runs, where the user's breakpoints always find their places. Traps
    stand in for those of the programs that are not loaded, and a condition guards the others.
    """

    def __init__(self, program_here: Callable[[], str | None]) -> None:
        self.program_here = program_here
        self.by_inferior: dict[int, str] = {}
        self.loaded: str | None = None
        self.traps: dict[int, Trap] = {}
        self.places: dict[tuple[str, int], list[gdb.Breakpoint]] = {}
        self.conditions: dict[int, str | None] = {}
        self.reached: list[gdb.Breakpoint] = []

    def add(self, path: str) -> None:
        if path not in self.by_inferior.values():
            run(f"add-inferior -no-connection -exec {quoted(path)}")
            self.by_inferior[max(it.num for it in gdb.inferiors())] = path

    def load(self, path: str | None) -> None:
        if path and path != self.loaded and path in self.by_inferior.values():
            if self.loaded:
                run(f"remove-symbol-file {quoted(self.loaded)}")
            run(f"add-symbol-file {quoted(path)}")
            self.loaded = path

    def follow(self) -> None:
        if self.by_inferior:
            self.load(self.program_here())

    def is_here(self) -> bool:
        """Whether the code that the thread is in is the code that GDB takes it for."""
        program = self.program_here()
        return program is not None and (
            program == self.loaded or program not in self.by_inferior.values()
        )

    def arm(self) -> None:
        self.places = {}
        for point in gdb.breakpoints() if self.by_inferior else ():
            for place in point.locations if point.visible and point.enabled else ():
                for program in filter(None, map(self.by_inferior.get, place.thread_groups)):
                    if place.enabled and not (point.location or "").startswith("*"):
                        self.places.setdefault((program, place.address), []).append(point)

        for point in {point for points in self.places.values() for point in points}:
            # GDB would evaluate both sides of an &&, and fail on the other program's memory.
            if point.condition != (guard := f"${GUARD}({point.number})"):
                self.conditions[point.number] = point.condition
                point.condition = guard
        addresses = {address for _, address in self.places}
        for address in self.traps.keys() - addresses:
            self.traps.pop(address).delete()
        for address in addresses - self.traps.keys():
            self.traps[address] = Trap(address, self.on_hit)

    def holds(self, number: int) -> bool:
        """Whether the condition that the user gave that breakpoint does."""
        condition = self.conditions.get(number)
        try:
            return not condition or bool(gdb.parse_and_eval(condition))
        except gdb.error as error:
            gdb.write(f"Error in the condition of breakpoint {number}: {error}\n", gdb.STDERR)
            return True

    def wants_stop(self, point: gdb.Breakpoint) -> bool:
        if point.thread not in (None, gdb.selected_thread().global_num):
            return False
        if not self.holds(point.number):
            return False
        if point.ignore_count:
            point.ignore_count -= 1
            return False
        return True

    def on_hit(self) -> bool:
        program, address = self.program_here(), gdb.newest_frame().pc()
        if program is None or program == self.loaded or (program, address) not in self.places:
            return False
        before = self.loaded
        self.load(program)
        self.reached = list(filter(self.wants_stop, self.places[program, address]))
        if not self.reached and step_breakpoints("step resume|finish|until"):
            self.load(before)  # the step needs its program's symbols to know its frame again
        self.traps[address].commands = "".join(point.commands or "" for point in self.reached)
        return bool(self.reached)

    def on_stop(self) -> None:
        before = self.loaded
        self.follow()
        reached, self.reached = self.reached, []
        if reached:
            print_stop(f"Breakpoint {reached[0].number}")
        elif self.loaded and self.loaded != before:  # GDB has named the place by other symbols
            print_stop(f"Now in {os.path.basename(self.loaded)}")
        for point in reached:
            if point.temporary:
                point.delete()


class Guard(gdb.Function):
    """Whether the thread is in breakpoint N's program, and the condition that N had holds."""

    def __init__(self, symbols: UserSymbols) -> None:
        super().__init__(GUARD)
        self.symbols = symbols

    def invoke(self, *numbers: gdb.Value) -> bool:
        return self.symbols.is_here() and all(self.symbols.holds(int(it)) for it in numbers)
