"""Seeded random RISC-V programs: every instruction of the model, in all modes, with traps, PMP and
paging. A program checks nothing by itself; two machines that run it must agree.

x29 to x31 belong to the harness. A trap handler skips 4 bytes, so compressed instructions come in
pairs. `ecall` ends a section, and machine mode then sets up the next.
"""

import random

from support.tools import need, run

BASE = 0x80000000
USER_ALIAS = 0x40000000  # the same code, with the U bit
WINDOW = 0x10000000  # pages with random rights: DATA_PAGES of data, then CODE_PAGES with a `ret`
DATA_PAGES, CODE_PAGES = 12, 6
PAGE = 4096
USER, SUPERVISOR, MACHINE = 0, 1, 3
V, R, W, X, U, A, D = 1, 2, 4, 8, 16, 64, 128

INTEGER = {
    "{d}, {a}, {b}": "add sub sll slt sltu xor srl sra or and mul mulh mulhsu mulhu div divu rem "
    "remu sh1add sh2add sh3add andn orn xnor min minu max maxu rol ror clmul clmulh clmulr bclr "
    "bext binv bset",
    "{d}, {a}, {immediate}": "addi slti sltiu xori ori andi",
    "{d}, {a}, {shift}": "slli srli srai rori bclri bexti binvi bseti",
    "{d}, {a}": "clz ctz cpop sext.b sext.h zext.h orc.b rev8",
    "{d}, {upper}": "lui auipc",
    "{a}, {b}, 1f; addi {d}, {d}, 1; 1:": "beq bne blt bge bltu bgeu",
}
INTEGER_64 = {
    "{d}, {a}, {b}": "addw subw sllw srlw sraw mulw divw divuw remw remuw add.uw sh1add.uw "
    "sh2add.uw sh3add.uw rolw rorw",
    "{d}, {a}, {immediate}": "addiw",
    "{d}, {a}, {word_shift}": "slliw srliw sraiw roriw",
    "{d}, {a}, {shift}": "slli.uw",
    "{d}, {a}": "clzw ctzw cpopw",
}
COMPRESSED = {
    "{low}, {other_low}": "c.sub c.xor c.or c.and c.add c.mv",
    "{low}, {small}": "c.addi c.li c.andi",
    "{low}, 1 + {word_shift} % 31": "c.slli c.srli c.srai",
}
FLOAT = {
    "f{fd}, f{fa}, f{fb}, {rounding}": "fadd fsub fmul fdiv",
    "f{fd}, f{fa}, {rounding}": "fsqrt",
    "f{fd}, f{fa}, f{fb}, f{fc}, {rounding}": "fmadd fmsub fnmadd fnmsub",
    "f{fd}, f{fa}, f{fb}": "fsgnj fsgnjn fsgnjx fmin fmax",
    "{d}, f{fa}, f{fb}": "feq flt fle",
    "{d}, f{fa}": "fclass",
    "{d}, f{fa}, {rounding}": "fcvt.w fcvt.wu",
}
AMOS = "swap add xor and or min max minu maxu".split()

# Svinval, Zicond and Zcb, which the compiler lacks.
SINVAL_VMA = ".insn r 0x73, 0, 0xb, x0, x0, x0"
NEWER = [".insn r 0x33, 5, 7, {d}, {a}, {b}", ".insn r 0x33, 7, 7, {d}, {a}, {b}"]
NEWER += [f".half {bits:#x}, 1" for bits in (0x9C61, 0x9CE5, 0x9D69, 0x9DED, 0x9C75, 0x9D45)]


def isa(xlen):
    return f"rv{xlen}imafdc_zicsr_zifencei_zba_zbb_zbc_zbs_zicbom_zicboz"


def _templates(forms, suffix=""):
    return [f"{name}{suffix} {form}" for form, names in forms.items() for name in names.split()]


class Generator:
    """`for_qemu` leaves out what QEMU 7.2 lacks, or does otherwise than the specification says."""

    def __init__(self, seed, xlen, for_qemu):
        self.rng = random.Random(seed)
        self.xlen, self.for_qemu = xlen, for_qemu
        self.word = ".word" if xlen == 32 else ".dword"
        self.mode, self.is_translated = MACHINE, False
        self.integer = _templates(INTEGER) + (_templates(INTEGER_64) if xlen == 64 else [])
        self.integer += [] if for_qemu else NEWER
        if for_qemu:  # it counts on past bit 31
            self.integer = [each for each in self.integer if not each.startswith("ctzw")]

    def value(self):
        rng, top = self.rng, 1 << self.xlen - 1
        edges = [0, 1, -1, 31, 32, top, top - 1, 2**31, 2**31 - 1, 0x80, 0x8000, 2**24 + 1]
        some = [
            rng.choice(edges),
            rng.getrandbits(self.xlen),
            rng.getrandbits(rng.randrange(1, 33)),
        ]
        return rng.choice(some) % (2 * top)

    def number(self, exponent_bits, fraction_bits):
        """Near the limits of the format, and with the long runs of bits that rounding turns on."""
        rng, bias = self.rng, 2 ** (exponent_bits - 1) - 1
        centres = [0, 0, bias // 2, bias, bias, bias, bias + 31, bias + 63, bias - 126, 2 * bias]
        exponent = min(max(rng.choice(centres) + rng.randint(-2, 2), 0), 2 * bias + 1)
        ones = 2**fraction_bits - 1
        cut = rng.randrange(fraction_bits)
        fraction = rng.choice([0, ones, ones >> cut, ones << cut & ones, rng.randrange(ones)])
        return (rng.getrandbits(1) << exponent_bits | exponent) << fraction_bits | fraction

    def fill(self, template):
        rng = self.rng
        d, a, b = (f"x{rng.randrange(16)}" for _ in range(3))
        low, other_low = (f"x{rng.randrange(8, 16)}" for _ in range(2))
        return template.format(
            **{f"f{letter}": rng.randrange(6) for letter in "dabc"},
            d=d, a=a, b=b, low=low, other_low=other_low,
            immediate=rng.randint(-2048, 2047), upper=rng.getrandbits(20),
            small=rng.randint(1, 31), shift=rng.randrange(self.xlen), word_shift=rng.randrange(32),
            rounding=rng.choice(["rne", "rtz", "rdn", "rup", "rmm", "dyn"]),
        )  # fmt: skip

    def compute(self):
        template = self.rng.choice(self.integer)
        return f"li x{self.rng.randrange(1, 16)}, {self.value():#x}; {self.fill(template)}"

    def compressed(self):
        template = self.rng.choice(_templates(COMPRESSED))
        return f".option rvc; {self.fill(template)}; c.nop; .option norvc"

    def floats(self):
        rng = self.rng
        kind, other, load = rng.choice([("s", "d", "flw"), ("d", "s", "fld")])
        templates = _templates(FLOAT, f".{kind}")
        templates += [f"fcvt.{kind}.{sign} f{{fd}}, {{a}}" for sign in ("w", "wu")]
        templates += [f"fcvt.{other}.{kind} f{{fd}}, f{{fa}}", "fmv.w.x f{fd}, {a}"]
        if self.xlen == 64:
            templates += [
                f"fcvt.{sign}.{kind} {{d}}, f{{fa}}, {{rounding}}" for sign in ("l", "lu")
            ]
            templates += [
                f"fcvt.{kind}.{sign} f{{fd}}, {{a}}, {{rounding}}" for sign in ("l", "lu")
            ]
        lines = [f"lla x29, numbers_{kind}"]
        lines += [f"{load} f{n}, {8 * rng.randrange(256)}(x29)" for n in range(6)]
        for _ in range(4):
            lines += [self.fill(rng.choice(templates)), "csrrw x16, fflags, zero"]
        lines += [self.fill(f"fmv.x.{'w' if self.xlen == 32 else 'd'} {{d}}, f{{fa}}")]
        return "; ".join(lines)

    def address(self, alignment):
        rng = self.rng
        offset = rng.choice(
            [rng.randrange(48, 80), rng.randrange(16), PAGE - 1 - rng.randrange(16)]
        )
        offset -= offset % alignment
        if self.is_translated:
            return f"li x29, {WINDOW + PAGE * rng.randrange(DATA_PAGES - 1) + offset:#x}"
        return f"lla x29, data + {PAGE * rng.randrange(3) + offset}"

    def access(self):
        sizes = {"lb": 1, "lbu": 1, "sb": 1, "lh": 2, "lhu": 2, "sh": 2, "lw": 4, "sw": 4}
        sizes |= {"flw": 4, "fsw": 4, "fld": 8, "fsd": 8}
        sizes |= {"ld": 8, "sd": 8, "lwu": 4} if self.xlen == 64 else {}
        name, size = self.rng.choice(list(sizes.items()))
        operand = "f{fa}" if name[0] == "f" else "{d}"
        address = self.address(1 if self.rng.random() < 0.2 else size)
        return f"{address}; {self.fill(f'{name} {operand}, 0(x29)')}"

    def atomic(self):
        rng = self.rng
        width, size = rng.choice([("w", 4), ("d", 8)][: self.xlen // 32])
        if rng.random() < 0.3:
            text = f"lr.{width} {{d}}, (x29); " * rng.randrange(2) + f"sc.{width} x17, {{a}}, (x29)"
            return f"{self.address(size)}; {self.fill(text)}"

        text = self.fill(f"amo{rng.choice(AMOS)}.{width} {{d}}, {{a}}, (x29)")
        if self.for_qemu:  # where an AMO may not read, QEMU raises a load's fault
            return "nop" if self.is_translated else f"lla x29, data; {text}"
        return f"{self.address(1 if rng.random() < 0.1 else size)}; {text}"

    def system(self):
        rng = self.rng
        csr = rng.choice("sscratch sepc scause stval mepc mcause mtval fcsr frm fflags".split())
        read = rng.choice("sstatus mstatus medeleg satp mtvec pmpcfg0 pmpaddr1 sie mie".split())
        choices = [
            f"{rng.choice(['csrrw', 'csrrs', 'csrrc'])} {{d}}, {csr}, {{a}}",
            f"{rng.choice(['csrrwi', 'csrrsi', 'csrrci'])} {{d}}, {csr}, {{small}}",
            f"csrr {{d}}, {read}",
            "csrw mhartid, {a}", "sfence.vma", "ebreak", "unimp", "fence", "fence.i",
        ]  # fmt: skip
        choices += ["mret"] if self.mode != MACHINE else []
        if not self.for_qemu:
            operation = rng.choice(["clean", "flush", "inval", "zero"])
            choices += [f"{self.address(64)}; cbo.{operation} (x29)"] * 2 + [SINVAL_VMA]
        if self.is_translated:
            target = WINDOW + PAGE * (DATA_PAGES + rng.randrange(CODE_PAGES))
            choices += [f"li x29, {target:#x}; jalr x28, x29"] * 2
        return self.fill(rng.choice(choices))

    def section(self, number, length):
        rng = self.rng
        mode = self.mode = rng.choice([USER, SUPERVISOR, SUPERVISOR, MACHINE])
        has_paging = rng.random() < 0.8
        self.is_translated = has_paging and mode != MACHINE
        status = rng.choice([0, 1, 2, 3, 3, 3]) << 13 | rng.getrandbits(3) << 18 | mode << 11
        delegated = rng.getrandbits(16) & 0xB0FE
        schemes = [("root", 8 << 60), ("root_48", 9 << 60), ("root_57", 10 << 60)]
        root, scheme = ("root", 1 << 31) if self.xlen == 32 else rng.choice(schemes)
        alias = USER_ALIAS - BASE if self.is_translated and mode == USER else 0
        lines = [
            f"section_{number}:",
            f"lla x29, section_{number + 1}; csrw mscratch, x29",
            f"li x29, {delegated:#x}; csrw medeleg, x29",
            f"li x29, {rng.choice([0, 0xF0, 0xF0])}; csrw menvcfg, x29; csrw senvcfg, x29",
            f"lla x29, {root}; srli x29, x29, 12; li x30, {scheme:#x}",
            f"or x29, x29, x30; csrw satp, {'x29' if has_paging else 'zero'}; sfence.vma",
            f"li x29, {status:#x}; csrw mstatus, x29",
            f"lla x29, 1f; li x30, {alias}; add x29, x29, x30; csrw mepc, x29; mret; 1:",
        ]
        if mode == MACHINE and has_paging:  # its loads and stores are user mode's, by MPRV
            self.is_translated = True
            lines += ["li x29, 1 << 17; csrs mstatus, x29"] + [self.access() for _ in range(6)]
            lines += ["li x29, 1 << 17; csrc mstatus, x29"]
            self.is_translated = False
        kinds = [self.compute, self.compressed, self.floats, self.access, self.atomic, self.system]
        lines += [kind() for kind in rng.choices(kinds, [8, 1, 3, 4, 2, 2], k=length)]
        return [*lines, "ecall"]

    def handler(self, level):
        """It shows the trap's CSRs in registers. A fault in a fetch returns to the caller."""
        return f"""
            .balign 256
        {level}_handler:
            csrr x30, {level}tval; csrr x30, {level}status; csrr x30, {level}cause
            andi x31, x30, ~3; addi x31, x31, -8; bnez x31, 1f
            csrr x31, mscratch; jr x31
        1:  addi x31, x30, -1; beqz x31, 2f; addi x31, x30, -12; beqz x31, 2f
            csrr x31, {level}epc; addi x31, x31, 4; csrw {level}epc, x31; {level}ret
        2:  csrw {level}epc, x28; {level}ret"""

    def entry(self, label, flags):
        return f"{self.word} (({label} - _start + {BASE:#x}) >> 2) + {flags}"

    def rights(self):
        rng = self.rng
        rights = rng.choice([R, R | W, R | W, R | W | X, X, R | X, W, 0]) | rng.choice([0, U])
        return rights | rng.choice([V] * 9 + [0]) | rng.choice([A | D] * 4 + [A, 0])

    def tables(self):
        size, shift = self.xlen // 8, 22 if self.xlen == 32 else 30
        everything = V | R | W | X | A | D
        root = {BASE >> shift: self.entry("_start", everything)}
        root[USER_ALIAS >> shift] = self.entry("_start", everything | U)
        root[WINDOW >> shift] = self.entry("leaves" if self.xlen == 32 else "middle", V)
        lines = [".balign 4096", "root_57:", self.entry("root_48", V)]
        lines += [".balign 4096", "root_48:", self.entry("root", V), ".balign 4096", "root:"]
        for index in sorted(root):
            lines += [f".org root + {size * index}", root[index]]
        lines += [".balign 4096", "middle:", f".skip {8 * (WINDOW >> 21)}", self.entry("leaves", V)]
        lines += [".balign 4096", "leaves:"]
        lines += [self.entry(f"data + {PAGE * (n % 4)}", self.rights()) for n in range(DATA_PAGES)]
        return lines + [self.entry("returns", self.rights()) for _ in range(CODE_PAGES)]

    def protection(self):
        """Entry 1 guards a range of the data, entry 2 a page of it, and entry 3 allows the rest."""
        rng = self.rng
        top, page = (rng.choice([1, 3, 3, 7, 0]) | rng.choice([0, 0, 0x80]) for _ in range(2))
        configs = (0x08 | top) << 8 | (0x18 | page) << 16 | 0x1F << 24
        edge = 0 if self.for_qemu else 64
        places = [f"data + {PAGE + edge}", f"data + {2 * PAGE}", f"data + {3 * PAGE + 0x7FC}"]
        lines = [
            f"lla x29, {at}; srli x29, x29, 2; csrw pmpaddr{n}, x29" for n, at in enumerate(places)
        ]
        return [
            *lines,
            "li x29, -1; csrw pmpaddr3, x29",
            f"li x29, {configs:#x}; csrw pmpcfg0, x29",
        ]

    def program(self, sections, length):
        lines = [".option norvc", ".option norelax", ".globl _start, tohost, fromhost", "_start:"]
        lines += [f"li x{n}, 0" for n in range(1, 32)]
        lines += [f"lla x29, {level}_handler; csrw {level}tvec, x29" for level in "ms"]
        lines += self.protection()
        for number in range(sections):
            lines += self.section(number, length)
        lines += [f"section_{sections}: csrw mstatus, zero; lla x29, tohost; li x30, 1"]
        lines += ["1: sw x30, 0(x29); sw zero, 4(x29); j 1b", self.handler("m"), self.handler("s")]

        lines += [".balign 8", "numbers_s:", *(f".dword {self.number(8, 23)}" for _ in range(256))]
        lines += ["numbers_d:", *(f".dword {self.number(11, 52)}" for _ in range(256))]
        lines += [*self.tables(), ".balign 4096", "returns: jr x28", ".balign 4096", "data:"]
        lines += [f".fill 64, 4, {self.rng.getrandbits(32)}" for _ in range(4 * 16)]
        for name in ("tohost", "fromhost"):
            lines += [f".balign 64; {name}: .dword 0; .size {name}, 8"]
        return "\n".join(lines) + "\n"


def assemble(out, text, xlen):
    out.with_suffix(".S").write_text(text)
    run(
        need("riscv64-unknown-elf-gcc"),
        f"-march={isa(xlen)}",
        f"-mabi={'ilp32' if xlen == 32 else 'lp64'}",
        "-nostdlib",
        f"-Wl,-N,-Ttext={BASE:#x},--no-warn-rwx-segments",
        out.with_suffix(".S"),
        "-o",
        out,
    )
    return out


def build(out, seed, xlen, for_qemu=False, sections=12, length=60):
    return assemble(out, Generator(seed, xlen, for_qemu).program(sections, length), xlen)
