"""Plain, slow twins of the cache and branch models, and seeded traces to compare them on."""

import random
from collections import defaultdict
from dataclasses import dataclass

NOP, C_NOP, RET, CALL_A5, JR_A5 = 0x13, 0x0001, 0x8067, 0x780E7, 0x78067


@dataclass
class Step:
    pc: int
    bits: int
    access: tuple | None = None  # "load" or "store", address, size
    kind: str = ""  # "branch", "jump", "call" or "return"
    target: int = 0
    taken: bool = True

    @property
    def size(self):
        return 4 if self.bits & 3 == 3 else 2


def load(pc, address, size=4):
    return Step(pc, 0x50003 | (size.bit_length() - 1) << 12, ("load", address, size))


def store(pc, address, size=4):
    return Step(pc, 0x50023 | (size.bit_length() - 1) << 12, ("store", address, size))


def branch(pc, target, taken):
    offset = (target - pc) & 0x1FFF
    high, low = offset >> 12 << 6 | offset >> 5 & 0x3F, offset & 0x1E | offset >> 11 & 1
    return Step(pc, high << 25 | 0xB50063 | low << 7, None, "branch", target, taken)


def spike_log(steps):
    """What `spike --log-commits` prints for RV32."""

    def line(step):
        text = f"core   0: 3 0x{step.pc:08x} (0x{step.bits:0{2 * step.size}x})"
        if step.access:
            op, address, size = step.access
            text += f" mem 0x{address:08x}" + (f" 0x{7:0{2 * size}x}" if op == "store" else "")
        return text + "\n"

    return "".join(map(line, steps))


def random_program(seed, length):
    """A walk through made-up code, whose branches have habits and whose accesses have strides."""
    rng = random.Random(seed)
    base, size = 0x80000000, 1200
    code, visits, stack, steps = {}, defaultdict(int), [], []
    kinds = ["nop", "short", "load", "store", "branch", "call", "return", "jump"]

    def anywhere():
        return base + 2 * rng.randrange(size // 2)

    pc = base
    while len(steps) < length:
        if pc not in code:
            kind = rng.choices(kinds, [3, 3, 4, 2, 4, 1, 1, 1])[0] if pc < base + size else "jump"
            code[pc] = (kind, anywhere(), rng.choice([0, 1, 2, 3, 5]), rng.choice([1, 2, 4]))
        kind, target, habit, width = code[pc]
        visits[pc] += 1
        if kind in ("load", "store"):
            walked = visits[pc] * [0, 4, -8, 70, 0, -130][habit] % 3000
            address = 0x90000000 + (target % 1024 + walked if habit else rng.randrange(4096))
            step = (load if kind == "load" else store)(pc, address, width)
        elif kind == "branch" and target not in (pc, pc + 4):
            step = branch(pc, target, visits[pc] % habit != 0 if habit else rng.random() < 0.5)
        elif kind == "call":
            stack.append(pc + 4)
            step = Step(pc, CALL_A5, None, kind, target if rng.random() < 0.9 else anywhere())
        elif kind == "return":
            step = Step(pc, RET, None, kind, stack.pop() if stack else anywhere())
        elif kind == "jump":
            step = Step(pc, JR_A5, None, kind, target if rng.random() < 0.5 else anywhere())
        else:
            step = Step(pc, C_NOP if kind == "short" else NOP)
        steps.append(step)
        pc = step.target if step.kind and step.taken else pc + step.size
    return [*steps, Step(pc, NOP)]


def references(steps):
    """(order, pc, address, size, is write) of the fetches and of the data. Data has odd orders."""
    fetches = [(2 * i, step.pc, step.pc, step.size, False) for i, step in enumerate(steps)]
    data = [
        (2 * i + 1, step.pc, *step.access[1:], step.access[0] == "store")
        for i, step in enumerate(steps)
        if step.access
    ]
    return fetches, data


class Cache:
    """Each set is a list of [line, is dirty, is prefetched], the next to go first."""

    def __init__(self, row, stream):
        self.line, self.ways, self.policy = row["line_size"], row["ways"], row["replacement"]
        self.sets = [[] for _ in range(row["size"] // self.line // self.ways)]
        self.random, self.passed, self.misses_by_pc = 1, [], defaultdict(int)
        self.counts = defaultdict(int)
        self.uses = defaultdict(list)
        for time, line in reversed(list(enumerate(x for ref in stream for x in self.lines(ref)))):
            self.uses[line].append(time)

        strides = {}
        for reference in stream:
            order, pc, address, _, is_write = self.cause = reference
            goes_through = is_write and row["writes"] == "through"
            for line in self.lines(reference):
                if self.access(line, is_write, goes_through) and row["prefetch"] == "next":
                    self.prefetch(line + 1)
            if goes_through:
                self.passed.append(reference)
            if row["prefetch"] == "stride" and order % 2:
                last_pc, last, last_stride = strides.get(pc // 2 % 256, (None, 0, 0))
                stride = address - last if last_pc == pc else 0
                if stride and stride == last_stride:
                    ahead = max(stride, self.line) if stride > 0 else min(stride, -self.line)
                    self.prefetch((address + ahead) // self.line)
                strides[pc // 2 % 256] = (pc, address, stride)

    def lines(self, reference):
        address, size = reference[2:4]
        return range(address // self.line, (address + size - 1) // self.line + 1)

    def find(self, line):
        return next((way for way in self.sets[line % len(self.sets)] if way[0] == line), None)

    def fill(self, line):
        ways, new = self.sets[line % len(self.sets)], [line, False, False]
        self.passed.append((*self.cause[:2], line * self.line, self.line, False))
        if len(ways) < self.ways:
            ways.append(new)
            return new
        if self.policy == "random":
            self.random = (self.random * 6364136223846793005 + 1442695040888963407) % 2**64
            way = (self.random >> 32) % self.ways
            old, ways[way] = ways[way], new
        else:
            furthest = max(ways, key=lambda way: ((self.uses[way[0]] or [1e9])[-1], way[0]))
            old = furthest if self.policy == "optimal" else ways[0]
            ways.remove(old)
            ways.append(new)
        if old[1]:
            self.counts["writebacks"] += 1
            self.passed.append((*self.cause[:2], old[0] * self.line, self.line, True))
        return new

    def prefetch(self, line):
        if not self.find(line):
            self.fill(line)[2] = True
            self.counts["prefetches"] += 1

    def access(self, line, is_write, goes_through):
        """Whether it was the first use of a line that is now held."""
        self.counts["accesses"] += 1
        self.uses[line].pop()
        way = held = self.find(line)
        if not held:
            self.counts["misses"] += 1
            self.misses_by_pc[self.cause[1]] += 1
            if goes_through:
                return False
            way = self.fill(line)
        elif self.policy == "lru":
            self.sets[line % len(self.sets)].sort(key=lambda other: other is way)
        was_prefetched = way[2]
        way[1:] = way[1] or (is_write and not goes_through), False
        self.counts["useful_prefetches"] += was_prefetched
        return was_prefetched or not held


def index(pc, entries):
    return (pc // 4 ^ (entries // 2 if pc % 4 else 0)) % entries


def learn(table, key, taken, lowest=-2, highest=1):
    """Returns the counter's guess, and moves it."""
    guess = table[key] >= 0
    table[key] = min(table[key] + 1, highest) if taken else max(table[key] - 1, lowest)
    return guess


def as_number(history, length):
    return sum(bit << age for age, bit in enumerate(reversed(history[-length:] if length else [])))


def static(branches, rule):
    for step in branches:
        yield {"backward": step.target <= step.pc, "taken": True, "not-taken": False}[rule]


def bimodal(branches, entries):
    counters = defaultdict(int)
    for step in branches:
        yield learn(counters, index(step.pc, entries), step.taken)


def local(branches, entries, length):
    counters, histories = defaultdict(int), defaultdict(list)
    for step in branches:
        history = histories[index(step.pc, entries)]
        yield learn(counters, as_number(history, length), step.taken)
        history.append(step.taken)


def gshare(branches, entries, length):
    counters, history = defaultdict(int), []
    for step in branches:
        key = (index(step.pc, entries) ^ as_number(history, length)) % entries
        yield learn(counters, key, step.taken)
        history.append(step.taken)


def tage(branches, entries, table_count):
    def fold(number, width):
        return number and number % 2**width ^ fold(number >> width, width)

    counters, useful, tags, history = defaultdict(int), defaultdict(int), {}, 0
    for step in branches:
        places = []
        for table in range(table_count):
            recent = history % 2 ** (4 << table)
            key = (table, index(step.pc, entries) ^ fold(recent, entries.bit_length() - 1))
            places.append((key, (step.pc // 2 ^ fold(recent, 10) ^ fold(recent, 9) * 2) % 1024))
        matches = [(-1, index(step.pc, 4 * entries))]
        matches += [key for key, tag in places if tags.get(key) == tag]
        provider = matches[-1]
        guess = own = counters[provider] >= 0
        if len(matches) > 1 and own != (counters[matches[-2]] >= 0):
            is_new = useful[provider] == 0 and counters[provider] in (-1, 0)
            if is_new and learn(counters, "trust", own != step.taken, -8, 7):
                guess = not own
            learn(useful, provider, own == step.taken, 0, 3)
        yield guess

        if step.taken not in (own, guess):
            longer = places[provider[0] + 1 :]
            free = [(key, tag) for key, tag in longer if useful[key] == 0]
            for key, tag in free[:1]:
                tags[key], counters[key] = tag, step.taken - 1
            for key, _ in [] if free else longer:
                useful[key] -= 1
        learn(counters, provider, step.taken, *((-4, 3) if len(matches) > 1 else (-2, 1)))
        history = (history * 2 + step.taken) % 2**512


def btb(steps, entries, ways):
    sets = defaultdict(dict)
    for step in steps:
        if step.kind not in ("", "return") and step.taken:
            held = sets[index(step.pc, max(entries // ways, 1))]
            yield held.pop(step.pc, None) == step.target
            held[step.pc] = step.target
            if len(held) > min(ways, entries):
                del held[next(iter(held))]


def ras(steps, entries):
    ring = [0] * entries
    for step in steps:
        if step.kind == "return":
            yield ring[-1] == step.target
            ring.insert(0, ring.pop())
        elif step.kind == "call":
            ring = [*ring[1:], step.pc + step.size]


def verdicts(steps, setting):
    """Whether each guess of a predictor, as `trace branch` spells it, is right."""
    name, *fields = (int(word) if word.isdigit() else word for word in setting.split(":"))
    if name in ("btb", "ras"):
        return list({"btb": btb, "ras": ras}[name](steps, *fields))
    branches = [step for step in steps if step.kind == "branch"]
    model = {each.__name__: each for each in (static, bimodal, local, gshare, tage)}[name]
    return [
        guess == step.taken for guess, step in zip(model(branches, *fields), branches, strict=True)
    ]
