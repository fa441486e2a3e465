"""The user's breakpoints: in programs that are not loaded, and with an editor's rules."""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass

import gdb

from .debuggee import Trap, print_stop, step_breakpoints
from .dprintf import Dprintf, dprintfs
from .symbols import Image, UserSymbols

Point = gdb.Breakpoint | Dprintf

GUARD = "_symtrail_condition"
COMPARISONS: dict[str, Callable[[int, int], bool]] = {
    "": operator.eq,
    "=": operator.eq,
    "==": operator.eq,
    ">": operator.gt,
    ">=": operator.ge,
    "<": operator.lt,
    "<=": operator.le,
    "%": lambda hits, period: hits % max(period, 1) == 0,
}


def hit_test(text: str) -> Callable[[int], bool]:
    if not text:
        return lambda _: True
    match = re.fullmatch(r"\s*([<>=%]*)\s*(\d+)\s*", text)
    if not match or match[1] not in COMPARISONS:
        raise gdb.GdbError(f"A hit count is a number, which may follow >, >=, <, <= or %: {text}")
    return lambda hits: COMPARISONS[match[1]](hits, int(match[2]))


def interpolate(message: str) -> str:
    def value(match: re.Match[str]) -> str:
        try:
            return str(gdb.parse_and_eval(match[1]))
        except gdb.error as error:
            return f"<{error}>"

    return re.sub(r"\{([^{}]+)\}", value, message)


@dataclass
class Rule:
    """What a breakpoint does when a thread of its own program comes to it."""

    condition: str | None = None
    counts: Callable[[int], bool] = hit_test("")  # noqa: RUF009
    message: str = ""  # a logpoint prints this, and never stops
    hits: int = 0  # at which the condition held

    def stops(self, number: int) -> bool:
        try:
            if self.condition and not gdb.parse_and_eval(self.condition):
                return False
        except gdb.error as error:
            gdb.write(f"Error in the condition of breakpoint {number}: {error}\n", gdb.STDERR)
            return True

        self.hits += 1
        if self.counts(self.hits) and self.message:
            gdb.write(interpolate(self.message) + "\n")
        return self.counts(self.hits) and not self.message


class UserBreakpoints:
    """GDB knows a breakpoint's places only in the programs whose symbols are loaded, and would stop
    there in any process. So a trap stands in for each place, and a condition guards GDB's own."""

    def __init__(self, symbols: UserSymbols, watch: Callable[[bool], list[Image]]) -> None:
        self.symbols = symbols
        self.watch = watch  # whether the engine is to catch programs as they are loaded
        self.rules: dict[int, Rule] = {}
        self.places: dict[tuple[str, int], list[Point]] = {}  # by path and ELF address
        self.guarded: set[int] = set()  # the breakpoints that have such places
        self.traps: dict[int, Trap] = {}
        self.reached: list[Point] = []

    def guard(self, point: Point) -> Rule:
        """GDB would evaluate both sides of an &&, and fail on the other program's memory."""
        rule = self.rules.setdefault(point.number, Rule())
        if point.condition != (guard := f"${GUARD}({point.number})"):
            rule.condition = point.condition
            point.condition = guard
        return rule

    def set_rule(self, number: int, condition: str, hit_condition: str, message: str) -> None:
        [point] = [it for it in gdb.breakpoints() if it.number == number]
        counts = hit_test(hit_condition)
        self.guard(point)
        self.rules[number] = Rule(condition, counts, message)

    def find_places(self) -> None:
        self.places = {}
        points: list[Point] = [*gdb.breakpoints(), *dprintfs()]
        for point in points:
            if not point.visible or not point.enabled or (point.location or "").startswith("*"):
                continue
            for place in point.locations:
                for path in filter(None, map(self.symbols.by_inferior.get, place.thread_groups)):
                    if place.enabled:
                        self.places.setdefault((path, place.address), []).append(point)

    def arm(self) -> None:
        if not self.symbols.by_inferior:
            return
        before = self.guarded, set(self.places)
        self.find_places()
        points = {point.number: point for points in self.places.values() for point in points}
        self.guarded = set(points)
        for point in points.values():
            self.guard(point)

        # GDB asks the older first. A guard must have spoken before a trap changes the symbols.
        if (self.guarded, set(self.places)) != before:
            self.disarm()
        self.place(self.watch(bool(self.places)))

    def disarm(self) -> None:
        while self.traps:
            self.traps.popitem()[1].delete()

    def place(self, placements: list[Image]) -> None:
        for image in placements:
            for path, elf_address in self.places:
                address = (elf_address + image.bias) % 2**64
                if path == image.path and address not in self.traps:
                    self.traps[address] = Trap(address, self.on_hit)

    def stops(self, number: int) -> bool:
        if number in self.guarded and not self.symbols.is_here():
            return False
        return self.rules.setdefault(number, Rule()).stops(number)

    def stands_in(self, point: Point) -> bool:
        """Does what GDB does at a hit, and tells whether that is to stop."""
        if point.thread not in (None, gdb.selected_thread().global_num):
            return False
        if not self.rules[point.number].stops(point.number):
            return False
        if isinstance(point, Dprintf):
            gdb.execute(point.commands)
            return False
        if point.ignore_count:
            point.ignore_count -= 1
            return False
        return True

    def on_hit(self) -> bool:
        image, address = self.symbols.image_here(), gdb.newest_frame().pc()
        if image is None or image in self.symbols.loaded:
            return False
        points = self.places.get((image.path, (address - image.bias) % 2**64))
        if not points:
            return False

        before = self.symbols.loaded
        self.symbols.follow()
        self.reached = list(filter(self.stands_in, points))
        if not self.reached and step_breakpoints("step resume|finish|until"):
            self.symbols.load(before)  # the step needs its program's symbols to know its frame
        self.traps[address].commands = "".join(it.commands or "" for it in self.reached)
        return bool(self.reached)

    def on_stop(self) -> bool:
        """Whether a trap has stood in."""
        reached, self.reached = self.reached, []
        if loud := [it for it in reached if not (it.commands or "").startswith("silent\n")]:
            print_stop(f"Breakpoint {loud[0].number}")
        for point in reached:
            if isinstance(point, gdb.Breakpoint) and point.temporary:
                point.delete()
        return bool(reached)


class Guard(gdb.Function):
    """Whether the thread is in breakpoint N's program, and the condition that N had holds."""

    def __init__(self, breakpoints: UserBreakpoints) -> None:
        super().__init__(GUARD)
        self.breakpoints = breakpoints

    def invoke(self, *numbers: gdb.Value) -> bool:
        return all(self.breakpoints.stops(int(it)) for it in numbers)
