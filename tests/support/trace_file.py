"""A writer of trace files that follows docs/trace/file-format.md, and shares nothing with ours."""

import struct
from collections import defaultdict

MASK = 2**64 - 1
NOTES, CODE, TURNS, PATH, SURPRISES, ACCESS_SHAPES, ADDRESSES = range(7)


def crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc ^ 0xFFFFFFFF


def numbers(*values):
    out = bytearray()
    for value in values:
        while value >= 128:
            out.append(value & 127 | 128)
            value >>= 7
        out.append(value)
    return bytes(out)


def signed(value):
    value &= MASK
    return numbers((value << 1 ^ -(value >> 63)) & MASK)


def header(xlen=64, version=1):
    checked = b"\x89symtrc\n" + struct.pack("<HBB", version, xlen, 0)
    return checked + struct.pack("<I", crc32c(checked))


def chunk(streams, pack=bytes):
    body = b""
    for id, data in sorted(streams.items()):
        stored = min(data, pack(data), key=len)
        body += struct.pack("<BII", id, len(data), len(stored)) + stored
    return struct.pack("<II", len(body), crc32c(body)) + body


def note(kind, value, text=b""):
    return numbers(kind, value, len(text)) + text


class Guess:
    last = step = missed_stride = missed_distance = 0
    follows = just_missed = False

    def error_of(self, number, previous):
        error = (number - (previous if self.follows else self.last) - self.step) & MASK
        if error:
            stride, distance = (number - self.last) & MASK, (number - previous) & MASK
            if distance == self.missed_distance:
                self.follows, self.step = True, distance
            elif stride == self.missed_stride:
                self.follows, self.step = False, stride
            elif self.just_missed:
                self.follows, self.step = False, 0
            self.missed_stride, self.missed_distance = stride, distance
        self.just_missed, self.last = error != 0, number
        return error


class Writer:
    """For one hart, instructions of four bytes, and accesses without values."""

    def __init__(self):
        self.streams = defaultdict(bytes, {NOTES: note(0, 1)})
        self.blocks, self.code_end, self.last_block = {}, 0, None
        self.successors, self.shapes, self.guesses = defaultdict(list), {}, {}
        self.previous = self.unchanged = self.count = 0

    def run(self, pc, words, accesses):
        """Each access is (index of its instruction, kind, address)."""
        if (pc, words) not in self.blocks:
            self.blocks[pc, words] = len(self.blocks)
            self.streams[CODE] += signed(pc - self.code_end) + numbers(len(words))
            self.streams[CODE] += struct.pack(f"<{len(words)}I", *words)
            self.code_end = pc + 4 * len(words)
        block, known = self.blocks[pc, words], self.successors[self.last_block]
        self.streams[PATH] += bytes([known.index(block) if block in known else 4])
        if block not in known:
            self.streams[SURPRISES] += numbers(block)
            known[:] = [block, *known[:3]]
        self.last_block = block
        self.count += len(words)

        shape = [number for access in accesses for number in access[:2]]
        self.unchanged += 1
        if shape != self.shapes.get(block, []):
            self.streams[ACCESS_SHAPES] += numbers(self.unchanged - 1, len(accesses), *shape)
            self.shapes[block], self.unchanged = shape, 0
            self.guesses[block] = [Guess() for _ in accesses]
        for guess, (_, _, address) in zip(self.guesses.get(block, []), accesses, strict=True):
            self.streams[ADDRESSES] += signed(guess.error_of(address, self.previous))
            self.previous = address

    def end_chunk(self, is_last=False):
        self.streams[TURNS] = numbers(0, len(self.streams[PATH]), 0)
        if is_last:
            self.streams[NOTES] += note(3, self.count)
        streams, self.streams, self.unchanged = self.streams, defaultdict(bytes), 0
        return chunk(streams)
