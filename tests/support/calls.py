"""Replaying the events of `trace calls`, and programs whose call trees are known."""

import json
import random
from collections import defaultdict

from support import riscv
from support.tools import symtrail
from support.trace_logs import nemu_count

LEVELS = {"O0": ["-O0"], "O2": ["-O2"], "save-restore": ["-Os", "-msave-restore"]}
NOTED = {"leaf", "divide", "fib", "even", "odd", "forward", "choose", "fall", "guard", "work"}
NOTED |= {"handle_trap", "give_way"}


def json_lines(command, *arguments, warnings=False, **options):
    done = symtrail("trace", command, "--format", "json", *arguments, **options)
    assert warnings or done.stderr == ""
    return [json.loads(line) for line in done.stdout.splitlines()]


def build(folder, source, level, *defines, xlen=32, bare=True):
    extra = ["switch.S"] if source == "calls_threads.c" else []
    flags = [*LEVELS[level], *(f"-D{define}" for define in defines)]
    return riscv.build(
        folder / "app", source, "work.c", *extra, xlen=xlen, bare=bare, flags=flags, picolibc=True
    )


def diaries(printed):
    """What a program of tests/programs/riscv/diary.h printed: (function, depth) by diary."""
    entries = defaultdict(list)
    for line in printed.splitlines():
        entries[line[0]].append((line[2:], ord(line[1]) - ord("0")))
    return dict(entries)


class Replay:
    """Checks that events nest, and rebuilds the diaries: one for each context, and "T" for traps.

    A frame is a list of the functions that tail calls have put in it, after "trap" if it is one.
    """

    def __init__(self, events):
        self.stacks = defaultdict(lambda: [["?"]])
        self.diaries = defaultdict(list)
        self.running = {}
        for event in events:
            self.take(event)

    def take(self, event):
        kind, name, stack = event["event"], event["function"], self.stacks[event["context"]]
        old = self.stacks[self.running.get(event["hart"], event["context"])]
        assert stack is old or event["switched"], event
        self.running[event["hart"]] = event["context"]

        if kind == "resume" and old and old[-1][0] == "trap":
            old.pop()
        if kind in ("call", "trap"):
            stack.append([name] if kind == "call" else ["trap", name])
        elif kind == "tail":
            stack[-1].append(name)
        assert event["depth"] == len(stack) - 1, (event, stack)
        assert stack[-1][-1] in (name, "?"), (event, stack)

        if kind == "return":
            stack.pop()
        elif kind in ("call", "tail") and name in NOTED:
            chain = [name for frame in stack for name in frame][::-1]
            is_trap = "trap" in chain
            depth = sum(
                name in NOTED for name in chain[1 : chain.index("trap") if is_trap else None]
            )
            if name != "give_way" or depth > 0:
                self.diaries["T" if is_trap else event["context"]].append((name, depth))


RA, T0, T1, A5 = 1, 5, 6, 15
NOP, ECALL, MRET = 0x13, 0x73, 0x30200073


class Story:
    """Writes a NEMU log and its symbols by hand. A place is a name, or a name and an offset."""

    SIZE = 0x100

    def __init__(self, folder, names):
        self.folder = folder
        self.starts = {name: 0x80000000 + self.SIZE * i for i, name in enumerate(names.split())}
        self.pc = 0x80000000
        self.lines = []

    def address(self, place):
        name, _, offset = place.partition("+")
        return self.starts[name] + int(offset or "0")

    def run(self, bits, to=None):
        """Runs one instruction, after which the hart is at `to`."""
        size = 4 if bits & 3 == 3 else 2
        self.lines.append(f"{self.pc:#010x}: {bits.to_bytes(size, 'big').hex(' ')} op\n")
        self.pc = self.address(to) if to else self.pc + size
        return self

    def jal(self, target, rd=RA, then=None):
        offset = self.address(target) - self.pc
        fields = (offset >> 20 & 1) << 19 | (offset >> 1 & 0x3FF) << 9 | (offset >> 11 & 1) << 8
        return self.run((fields | offset >> 12 & 0xFF) << 12 | rd << 7 | 0x6F, then or target)

    def jalr(self, to, rd=RA, rs1=A5):
        return self.run(rs1 << 15 | rd << 7 | 0x67, to)

    def ret(self, to):
        return self.jalr(to, 0, RA)

    def arguments(self, named=True):
        log, symbols = self.folder / "story.log", self.folder / "story.syms"
        last = f"{self.pc:#010x}: 00 00 00 13 nop\n{nemu_count(len(self.lines) + 1)}\n"
        log.write_text("".join(self.lines) + last)
        rows = [f"{at:08x} {self.SIZE} FUNC GLOBAL {name}\n" for name, at in self.starts.items()]
        symbols.write_text("".join(rows))
        return ["--symbols", symbols, log] if named else [log]

    def events(self, *flags, named=True):
        return json_lines("calls", *flags, *self.arguments(named), warnings=not named)

    def told(self, *flags):
        return brief(self.events(*flags))


def brief(events):
    """Such as "call f 1, resume g 0 @2", where @ marks a switch, ! unwinding and ? a guess."""
    return ", ".join(
        f"{event['event']} {event['function'] or event['address']} {event['depth']}"
        + (f" @{event['context']}" if "switched" in event else "")
        + "!" * ("unwound" in event)
        + "?" * ("guessed" in event)
        for event in events
    )


def random_story(folder, seed, length=3000):
    """Jumps of every kind that go anywhere, as in the log of a broken core."""
    choices = random.Random(seed)
    story = Story(folder, "a b c d __riscv_save_0")
    places = [f"{name}+{4 * i}" for name in story.starts for i in range(3)]
    for _ in range(length):
        to, kind = choices.choice(places), choices.randrange(8)
        links = [0, 0, RA, RA, T0, A5]
        if kind < 2:
            story.jal(to, choices.choice(links), then=choices.choice([to] * 9 + ["d+4"]))
        elif kind < 6:
            story.jalr(to, choices.choice(links), choices.choice(links))
        else:
            story.run(choices.choice([NOP, NOP, ECALL, MRET, MRET]), choices.choice([to, None]))
    return story
