"""GDB's own logpoints, which its Python interface does not list."""

import re
from typing import NamedTuple

from .debuggee import run


class Location(NamedTuple):
    address: int
    thread_groups: list[int]
    enabled: bool


class Dprintf:
    """As much of a gdb.Breakpoint as it takes to stand in for one, from its `info breakpoints`."""

    visible, temporary, thread, ignore_count, location = True, False, None, 0, None

    def __init__(self, entry: str) -> None:
        number, _, _, enabled = entry.split()[:4]
        self.number, self.enabled = int(number), enabled == "y"
        self.locations = [
            Location(int(address, 16), [int(inferior)], is_on == "y")
            for is_on, address, inferior in re.findall(
                r" ([yn])\S* +(0x\w+) .* inf (\d+)$", entry, re.M
            )
        ]
        self.commands = "\n".join(re.findall(r"^ {8}(\S.*)", entry, re.M))
        self.known_condition = next(iter(re.findall(r"^\tstop only if (.*)", entry, re.M)), None)

    @property
    def condition(self) -> str | None:
        return self.known_condition

    @condition.setter
    def condition(self, text: str) -> None:
        run(f"condition {self.number} {text}")


def dprintfs() -> list[Dprintf]:
    entries = re.split(r"^(?=\d+ )", run("info breakpoints"), flags=re.M)
    return [Dprintf(it) for it in entries if it.split()[1:2] == ["dprintf"]]
