"""Seeded stacks that a program's code allows, worked out from objdump's disassembly alone."""

import random
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

LABEL = re.compile(r"([0-9a-f]+) <(.+)>:")
INSTRUCTION = re.compile(r" *([0-9a-f]+):\t(?:(?:bnd|notrack|cs|addr32) )*(\w+) *(.*)")
TARGET = re.compile(r"([0-9a-f]+) <([^>+@]+)(@.*)?>")
SLOT = re.compile(r"\*.*\(%rip\) +# ([0-9a-f]+)")
RELOCATION = re.compile(r"([0-9a-f]+) +R_X86_64_RELATIVE +\*ABS\*\+0x([0-9a-f]+)")
RETPOLINE = "<__x86_indirect_thunk"

SHARE_THROUGH_POINTERS = 0.15  # of the calls of a function that also has direct callers


class Call(NamedTuple):
    returns_to: int
    function: int  # the address of the one that makes it


@dataclass
class CallGraph:
    """Of x86-64 code."""

    calls: list[Call] = field(default_factory=list)
    indirect: list[Call] = field(default_factory=list)
    callers: dict[int, list[Call]] = field(default_factory=lambda: defaultdict(list))
    jumpers: dict[int, list[int]] = field(default_factory=lambda: defaultdict(list))

    def caller_of(self, function: int, generator: random.Random) -> Call:
        direct, jumpers = self.callers[function], self.jumpers[function]
        if generator.random() < SHARE_THROUGH_POINTERS or not (direct or jumpers):
            return generator.choice(self.indirect)
        index = generator.randrange(len(direct) + len(jumpers))
        if index < len(direct):
            return direct[index]
        return self.caller_of(jumpers[index - len(direct)], generator)

    def stack(self, depth: int, generator: random.Random) -> list[Call]:
        """Innermost first. A recursion is left by a call through a pointer."""
        stack = [generator.choice(self.calls)]
        while len(stack) < depth:
            call = self.caller_of(stack[-1].function, generator)
            stack.append(generator.choice(self.indirect) if call in stack else call)
        return stack


def call_graph(lines: Iterable[str]) -> CallGraph:
    """From the output of `objdump -R`, followed by that of `objdump -d --no-show-raw-insn`."""
    slots: dict[int, int] = {}
    starts: dict[str, int] = {}
    transfers: list[tuple[str, str, Call]] = []
    function = 0
    pending: tuple[str, str, int] | None = None
    for line in lines:
        if found := INSTRUCTION.match(line):
            if pending:
                transfers.append((*pending[:2], Call(int(found[1], 16), pending[2])))
            pending = (found[2], found[3], function) if found[2] in ("call", "jmp") else None
        elif found := LABEL.match(line):
            function = int(found[1], 16)
            if not found[2].endswith("@plt"):
                starts[found[2].split("@")[0]] = function
        elif found := RELOCATION.match(line):
            slots[int(found[1], 16)] = int(found[2], 16)
        elif line.startswith("Disassembly") or line.strip() == "...":
            pending = None

    graph = CallGraph()
    for kind, operand, call in transfers:
        target = None
        if RETPOLINE in operand:
            graph.indirect += [call] if kind == "call" else []
        elif found := TARGET.fullmatch(operand):
            target = starts.get(found[2]) if found[3] == "@plt" else int(found[1], 16)
        elif found := SLOT.match(operand):
            target = slots.get(int(found[1], 16))
        elif kind == "call" and operand.startswith("*"):
            graph.indirect.append(call)
        if kind == "call":
            graph.calls.append(call)
        if target and kind == "call":
            graph.callers[target].append(call)
        elif target and target != call.function:
            graph.jumpers[target].append(call.function)
    return graph
