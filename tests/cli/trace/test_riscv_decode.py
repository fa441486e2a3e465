"""The RISC-V decoder and disassembler, against llvm-mc."""

import random
import re
import struct

import pytest

from support.tools import BUILD, llvm, run

EXTENSIONS = "+m,+a,+f,+d,+c,+zba,+zbb,+zbc,+zbs,+zicond,+zcb,+h,+svinval,+zfh,+v,+zicbom,+zicboz"
PC = 0x10000000
COMPRESSED = [word for word in range(1 << 16) if word & 3 != 3]
REGISTERS = (
    "zero ra sp gp tp t0 t1 t2 s0 s1 a0 a1 a2 a3 a4 a5 a6 a7 s2 s3 s4 s5 s6 s7 s8 s9 s10 s11 t3 t4 "
    "t5 t6 ft0 ft1 ft2 ft3 ft4 ft5 ft6 ft7 fs0 fs1 fa0 fa1 fa2 fa3 fa4 fa5 fa6 fa7 fs2 fs3 fs4 fs5 "
    "fs6 fs7 fs8 fs9 fs10 fs11 ft8 ft9 ft10 ft11"
).split()


def ours(words, xlen):
    """(exact, readable, fields) of each word."""
    data = struct.pack(f"<{len(words)}I", *words)
    lines = run(BUILD / "tests/internal/riscv_text", xlen, input=data).stdout.decode().splitlines()
    return [line.split("|") for line in lines]


def theirs(words, xlen, *flags):
    """llvm-mc's text for each word, or None."""
    text = "".join(
        f"[{' '.join(map(hex, word.to_bytes(4 if word & 3 == 3 else 2, 'little')))}]\n"
        for word in words
    )
    arguments = [f"-triple=riscv{xlen}", f"-mattr={EXTENSIONS}", *flags]
    done = run(llvm("mc"), "--disassemble", *arguments, input=text, status=None)
    rejected = {
        int(line) - 1 for line in re.findall(r"^<stdin>:(\d+):.*invalid", done.stderr, re.M)
    }
    lines = iter(line for line in done.stdout.splitlines() if line != "\t.text")
    return [None if i in rejected else " ".join(next(lines).split()) for i in range(len(words))]


def random_words(count):
    """Fields are often all zeros or small, or few words would be instructions at all."""
    rng = random.Random(6)
    opcodes = [opcode for opcode in range(3, 128, 4) if opcode & 0x1F != 0x1F]
    words = []
    for _ in range(count):
        rd, rs1, rs2 = (rng.choice([0, rng.getrandbits(2), rng.getrandbits(5)]) for _ in range(3))
        high = rng.choice([rng.getrandbits(7), rng.getrandbits(7), rng.choice([0, 1, 0x20, 0x30])])
        middle = rs2 << 20 | rs1 << 15 | rng.getrandbits(3) << 12 | rd << 7
        words.append(high << 25 | middle | rng.choice(opcodes))
    return words


def rare_words():
    """All values of the upper 12 bits where they choose an operation or a CSR."""
    forms = [0x00073, 0x04573, 0x5C073, 0x52573, 0x59513, 0x5D513, 0x5951B, 0x5C533, 0x5C53B]
    forms += [0x58553, 0x59553, 0x0000F, 0x5F557, 0x58407, 0x5E407, 0x58427]
    return [high << 20 | low for low in forms for high in range(1 << 12)]


def vector_words():
    """Each operation and category, masked or not, and each vs1 where that chooses too."""
    return [
        high << 25 | vs2 << 20 | vs1 << 15 | category << 12 | 16 << 7 | 0x57
        for high in range(1 << 7)
        for category in range(8)
        for vs2 in (0, 8)
        for vs1 in (range(32) if high >> 1 in (0x10, 0x12, 0x13, 0x14, 0x27) else (3, 29))
    ]


def corrected(text, xlen):
    """llvm-mc 19 prints two kinds of encoding that the manual reserves, and one odd immediate."""
    if text is None or re.fullmatch(r"c\.lui \w+, 0", text):
        return None
    shift = re.fullmatch(r"(c\.)?(s[lr][la]i|rori|b(clr|ext|inv|set)i) .*, (\d+)", text)
    if shift and int(shift[4]) >= xlen:
        return None
    if text.startswith("c.lui zero, -"):
        return f"c.lui zero, {int(text.split()[-1]) & 0xFFFFF}"
    return text


def disagreements(words, xlen):
    wrong = []
    expected_texts = theirs(words, xlen, "-M", "no-aliases")
    for word, (text, _, _), expected in zip(words, ours(words, xlen), expected_texts, strict=True):
        if text.startswith("csr"):
            # We know fewer CSRs by name, and name those of RV32 on RV64 too.
            name, their_name = text.split(", ")[1], expected.split(", ")[1]
            if name == hex(word >> 20) or (xlen == 64 and their_name == str(word >> 20)):
                expected = expected.replace(f", {their_name},", f", {name},", 1)
        if (None if text.startswith(".insn") else text) != corrected(expected, xlen):
            wrong.append((f"{word:#x}", text, expected))
    return wrong


@pytest.mark.unsanitized
@pytest.mark.parametrize("xlen", [32, 64])
def test_all_compressed_encodings(xlen):
    assert len(COMPRESSED) == 49152
    assert disagreements(COMPRESSED, xlen) == []


@pytest.mark.parametrize("xlen", [32, 64])
def test_random_words(xlen):
    assert disagreements(random_words(5000), xlen) == []


def test_vector_operations():
    assert disagreements(vector_words(), 64) == []


@pytest.mark.slow
@pytest.mark.parametrize("xlen", [32, 64])
def test_many_random_words_and_all_rare_ones(xlen):
    assert disagreements(random_words(300000) + rare_words(), xlen) == []


def with_offset(text, fields):
    """An assembler takes a number as a distance from the instruction."""
    if fields.split()[0] not in "12":
        return text
    return re.sub(r"0x\w+$", lambda found: str(int(found[0], 16) - PC), text)


@pytest.mark.parametrize("xlen", [32, 64])
def test_readable_text_assembles_to_the_same_instruction(xlen):
    words = [*random_words(4000), 0x13, 0x8067, 0xFFF5C513, 0x0015B513, 0x0FF0000F, 0x22B59553]
    known = [
        (word, with_offset(text, fields))
        for word, (_, text, fields) in zip(words, ours(words, xlen), strict=True)
        if not text.startswith((".insn", "csr", "mv", "v"))
    ]
    assert {"nop", "ret", "li", "j", "bgtz", "fneg.d"} <= {text.split()[0] for _, text in known}

    extensions = EXTENSIONS.replace("+c,", "").replace("+zcb", "+zihintpause")
    arguments = [f"-triple=riscv{xlen}", f"-mattr={extensions}", "--show-encoding"]
    done = run(llvm("mc"), *arguments, input="\n".join(text for _, text in known))
    encodings = [
        bytes.fromhex(found.replace("0x", "").replace(",", ""))
        for found in re.findall(r"encoding: \[(.*)\]", done.stdout)
    ]
    assert encodings == [word.to_bytes(4, "little") for word, _ in known]


NEXT, BRANCH, JUMP, JUMP_REGISTER, TRAP, TRAP_RETURN = range(6)

# Bits, XLEN, readable text; then flow, rd, rs1, rs2, rs3, immediate, size, loads and stores.
FIELDS = [
    (0x00052283, 32, "lw t0, 0(a0)", NEXT, "t0 a0 zero zero", 0, 4, 1, 0),
    (0xFE550FA3, 32, "sb t0, -1(a0)", NEXT, "zero a0 t0 zero", -1, 1, 0, 1),
    (0x60A2, 64, "ld ra, 8(sp)", NEXT, "ra sp zero zero", 8, 8, 1, 0),
    (0x60A2, 32, "flw ft1, 8(sp)", NEXT, "ft1 sp zero zero", 8, 4, 1, 0),
    (0x62273E2F, 64, "amoand.d.rl t3, sp, (a4)", NEXT, "t3 a4 sp zero", 0, 8, 1, 1),
    (0x2505, 32, "jal 0x10000620", JUMP, "ra zero zero zero", 0x620, 0, 0, 0),
    (0x2505, 64, "addiw a0, a0, 1", NEXT, "a0 a0 zero zero", 1, 0, 0, 0),
    (0x8082, 64, "ret", JUMP_REGISTER, "zero ra zero zero", 0, 0, 0, 0),
    (0x9282, 64, "jalr t0", JUMP_REGISTER, "ra t0 zero zero", 0, 0, 0, 0),
    (0x852E, 64, "mv a0, a1", NEXT, "a0 zero a1 zero", 0, 0, 0, 0),
    (0xFEF458E3, 32, "bge s0, a5, 0xffffff0", BRANCH, "zero s0 a5 zero", -16, 0, 0, 0),
    (0x800004B7, 64, "lui s1, 0x80000", NEXT, "s1 zero zero zero", -(1 << 31), 0, 0, 0),
    (0x6AC5F543, 64, "fmadd.d fa0, fa1, fa2, fa3", NEXT, "fa0 fa1 fa2 fa3", 0, 0, 0, 0),
    (0x341022F3, 64, "csrr t0, mepc", NEXT, "t0 zero zero zero", 0, 0, 0, 0),
    (0x00000073, 32, "ecall", TRAP, "zero zero zero zero", 0, 0, 0, 0),
    (0x0000, 32, "unimp", TRAP, "zero zero zero zero", 0, 0, 0, 0),
    (0x30200073, 32, "mret", TRAP_RETURN, "zero zero zero zero", 0, 0, 0, 0),
    (0x0005B50B, 64, ".insn 0x0005b50b", NEXT, "zero zero zero zero", 0, 0, 0, 0),
]


@pytest.mark.parametrize("case", FIELDS, ids=lambda case: case[2])
def test_fields(case):
    bits, xlen, text, flow, registers, *rest = case
    [(_, readable, fields)] = ours([bits], xlen)
    assert " ".join(readable.split()) == text
    assert list(map(int, fields.split())) == [flow, *map(REGISTERS.index, registers.split()), *rest]
