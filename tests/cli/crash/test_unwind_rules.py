"""The unwinder's compiled rules, against readelf's reading of real libraries."""

import bisect
import itertools
import random
import re

import pytest

from support import cores, elf, riscv
from support.tools import BUILD, ROOT, hex_lines, need, run

ROWS = BUILD / "tests/internal/unwind_rows"

# The general registers of each machine, by DWARF number.
REGISTERS = {
    "x86_64": "rax rdx rcx rbx rsi rdi rbp rsp r8 r9 r10 r11 r12 r13 r14 r15".split(),
    "aarch64": [*(f"x{number}" for number in range(31)), "sp"],
    "riscv64": "zero ra sp gp tp t0 t1 t2 s0 s1 a0 a1 a2 a3 a4 a5 a6 a7".split()
    + "s2 s3 s4 s5 s6 s7 s8 s9 s10 s11 t3 t4 t5 t6".split(),
    "i686": "eax ecx edx ebx esp ebp esi edi".split(),
}


def library(machine, name):
    return run(need(f"{machine}-linux-gnu-gcc"), f"-print-file-name={name}").stdout.strip()


def in_memory(rules):
    """The rules that readelf's table tells apart: it has one mark for unchanged and undefined."""
    return {name: rule.lstrip("v") for name, rule in rules if re.match("v?exp|c[-+]", rule)}


def readelf_rows(machine, path):
    """(address, CFA, saved registers) for each row of each FDE."""
    names = REGISTERS.get(machine, [f"r{number}" for number in range(16)])
    numbers = {name: str(number) for number, name in enumerate(names)} | {"ra": "ra"}
    text = run("readelf", "--debug-dump=frames-interp,no-follow-links", path).stdout
    pattern = r"FDE cie=\w+ pc=\w+\.\.(\w+)\n +LOC +CFA(.*)\n((?:\w+ .*\n)+)"
    for end, header, table in re.findall(pattern, text):
        rows = [re.sub(r" \(\w+\)", "", line).split() for line in table.splitlines()]
        for address, (cfa, *rules) in {int(row[0], 16): row[1:] for row in rows}.items():
            named = zip(header.split(), rules, strict=True)
            saved = in_memory((numbers[name], rule) for name, rule in named if name in numbers)
            if address < int(end, 16):
                yield address, re.sub(r"^\w+(?=[-+])", lambda m: "r" + numbers[m[0]], cfa), saved


def our_rows(path, lines, *flags):
    """(CFA, saved registers) for each line, or None."""
    rows = []
    for line in run(ROWS, path, *flags, input=lines).stdout.splitlines():
        words = [word.split("=") for word in line.split()]
        rows.append((words[0][1], in_memory(words[1:])) if words else None)
    return rows


@pytest.mark.parametrize(
    "machine", ["x86_64", *(pytest.param(m, marks=pytest.mark.slow) for m in list(REGISTERS)[1:])]
)
def test_every_row_of_the_c_library(machine):
    path = library(machine, "libc.so.6")
    expected = list(readelf_rows(machine, path))
    assert len(expected) > 5000
    ours = our_rows(path, hex_lines(address for address, *_ in expected))
    assert ours == [(cfa, saved) for _, cfa, saved in expected]


def rv32_program(folder, *flags):
    """A chain of calls, with frames from a few bytes to more than one instruction can make."""
    text = "__attribute__((noipa)) int f0(int *p, int n) { return p[n]; }\n"
    for n in range(1, 50):
        body = f"int a[{n * n}]; a[n] = f{n - 1}(p, n); return f{n - 1}(a, n) + *p + n;"
        text += f"__attribute__((noipa)) int f{n}(int *p, int n) {{ {body} }}\n"
    (folder / "main.c").write_text(text + "int main(void) { int n = 0; return f49(&n, 0) + n; }\n")
    return riscv.build(folder / "rv32", folder / "main.c", flags=["-O2", *flags]).elf


@pytest.mark.parametrize("flags", [[], ["-fasynchronous-unwind-tables"]])
def test_every_row_of_an_rv32_program(tmp_path, flags):
    path = rv32_program(tmp_path, *flags)
    expected = list(readelf_rows("riscv64", path))
    assert len(expected) > 100
    ours = our_rows(path, hex_lines(address for address, *_ in expected))
    assert ours == [(cfa, saved) for _, cfa, saved in expected]


@pytest.mark.slow
@pytest.mark.parametrize("xlen", [32, 64])
def test_rules_from_riscv_code_are_the_compilers(tmp_path, xlen):
    """At each call in a library that does have rules, we find those or none."""
    path = library("riscv64", "libstdc++.so.6") if xlen == 64 else rv32_program(tmp_path)
    rows = sorted(readelf_rows("riscv64", path), key=lambda row: row[0])
    starts = [row[0] for row in rows]
    functions = sorted({(s.address, s.address + s.size) for s in elf.functions(path)})
    code = run("riscv64-linux-gnu-objdump", "-d", "-j", ".text", path).stdout
    lines, expected = "", []
    for address, bits in re.findall(r"^ *(\w+):\t(\w+) +\tjalr?\t", code, re.M):
        pc = int(address, 16) + len(bits) // 2
        start, end = functions[bisect.bisect(functions, (pc,)) - 1]
        row = rows[bisect.bisect(starts, pc - 1) - 1]
        if start <= row[0] < pc <= end:
            lines += f"{pc:x} {pc - 1:x} {start:x} {end - start:x}\n{pc:x} {pc - 1:x} 0\n"
            expected += [(pc, *row[1:])] * 2  # with a symbol, and without

    pairs = zip(expected, our_rows(path, lines, "--derive"), strict=True)
    found = [(theirs, ours) for theirs, ours in pairs if ours]
    # The rest is mostly landing pads, which no branch leads to, and which always have rules.
    assert len(found) > 0.7 * len(expected) > (5000 if xlen == 64 else 100)
    for (pc, cfa, saved), (our_cfa, our_saved) in found:
        assert our_saved["ra"] == saved["ra"], hex(pc)
        assert our_cfa == cfa or cfa[:2] != our_cfa[:2], hex(pc)  # either of sp and s0 will do


@pytest.mark.slow
@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
def test_rules_from_code_are_the_compilers_at_any_instruction(machine):
    """Without symbols, in a library that is full of cold parts and calls that never return."""
    path = library(machine, "libstdc++.so.6")
    rows = sorted(readelf_rows(machine, path), key=lambda row: row[0])
    starts = [row[0] for row in rows]
    code = run(f"{machine}-linux-gnu-objdump", "-d", "--no-show-raw-insn", "-j.text", path).stdout
    listing = re.findall(r"^ *(\w+):\t(\w+)", code, re.M)
    lines, expected = "", []
    for (address, name), (after, _) in itertools.pairwise(listing):
        pc, after = int(address, 16), int(after, 16)
        row = rows[bisect.bisect(starts, pc) - 1]
        if name in ("call", "bl", "blr") and "ra" in row[2] and pc - row[0] < 64:
            lines += f"{after:x} {after - 1:x}\n"
            expected.append(row)
        elif pc == row[0] and machine == "x86_64" and name != "nop":
            lines += f"{pc:x} {pc:x}\n"
            expected.append(row)

    pairs = zip(expected, our_rows(path, lines, "--derive"), strict=True)
    found = [(theirs, ours) for theirs, ours in pairs if ours and theirs[1] != "exp"]
    assert len(found) > 0.7 * len(expected) > 5000
    for (pc, cfa, saved), (our_cfa, our_saved) in found:
        assert our_saved["ra"] == saved["ra"], hex(pc)
        assert our_cfa == cfa or cfa.split("+")[0] != our_cfa.split("+")[0], hex(pc)


def written_rows(folder, target, text, *flags):
    """Our rules at each instruction of `f`, which is written by hand."""
    (folder / "a.s").write_text(f".globl f; .type f,@function; f:\n{text}\n")
    link = ["-fuse-ld=lld", "-nostdlib", "-static", "-Wl,-e,f", *flags]
    run(need("clang"), f"--target={target}-linux-gnu", *link, "a.s", cwd=folder)
    addresses = elf.bytes_of([elf.symbol(folder / "a.out", "f")])[::4]
    return run(ROWS, folder / "a.out", input=hex_lines(addresses)).stdout.splitlines()


def test_state_of_signing_that_is_set_with_operands(tmp_path):
    """DW_CFA_AARCH64_set_ra_state has two, which here would read as DW_CFA_def_cfa_offset 3."""
    text = ".cfi_startproc; nop; .cfi_escape 0x2b, 0x0e, 0x03; nop; .cfi_endproc; .size f,8"
    assert written_rows(tmp_path, "aarch64", text) == ["cfa=r31+0 ra=r30+0"] * 2


def test_pc_as_the_return_column(tmp_path):
    """Frames that interrupt code need both the pc and the link register."""
    rules = ".cfi_return_column 32; .cfi_offset 32,-8; .cfi_offset 30,-16; .cfi_offset 72,-24"
    text = f".cfi_startproc; {rules}; nop; .cfi_endproc; .size f,4"
    assert written_rows(tmp_path, "aarch64", text) == ["cfa=r31+0 ra=c-8 30=c-16"]


def test_rules_of_discarded_code_where_address_zero_is_live(tmp_path):
    text = """.cfi_sections .debug_frame; .cfi_startproc; nop; .cfi_endproc; .size f,4
        .section .text.dead,"ax"; .cfi_startproc; .cfi_def_cfa_offset 64; nop; nop; .cfi_endproc"""
    flags = "-Wl,--gc-sections,-Ttext=0"
    assert written_rows(tmp_path, "aarch64", text, flags) == ["cfa=r31+0 ra=r30+0"]


@pytest.mark.parametrize(
    ("compiler", "rules", "index"),
    [
        ("gcc", ".eh_frame", ".eh_frame_hdr"),
        pytest.param("arm-linux-gnueabihf-gcc", ".ARM.extab", ".ARM.exidx", marks=pytest.mark.slow),
    ],
)
def test_damaged_rules_give_an_answer_for_each_address(tmp_path, compiler, rules, index):
    program = cores.build(tmp_path, "-g0", "-funwind-tables", compiler=compiler)
    data, sections = program.read_bytes(), elf.sections(program)
    addresses = elf.bytes_of(elf.functions(program))
    chance = random.Random(1)
    for section in [sections[rules]] * 30 + [sections[index]] * 10:
        damaged = bytearray(data)
        for _ in range(chance.choice([1, 4, 40])):
            damaged[section.offset + chance.randrange(section.size)] = chance.randrange(256)
        (tmp_path / "damaged").write_bytes(damaged)
        assert len(our_rows(tmp_path / "damaged", hex_lines(addresses))) == len(addresses)


ARM = "arm-linux-gnueabihf"


def arm_library(name):
    return run(need(f"{ARM}-g++"), f"-print-file-name={name}").stdout.strip()


def readelf_exidx_row(text):
    """Runs the instructions as `readelf -u` words them."""
    base, offset, slots = "r13", 0, {}
    for line in text.splitlines():
        if step := re.search(r"vsp = vsp ([-+]) (\d+)", line):
            offset += int(step[1] + step[2])
        elif step := re.search(r"vsp = (r\d+)", line):
            base, offset = step[1], 0
        elif step := re.search(r"pop \{(?:D|wR)(\d+)(?:-(?:D|wR)(\d+))?\}", line):
            is_fstmx = re.match(r" *0xb[389a-f] ", line) is not None
            offset += (int(step[2] or step[1]) - int(step[1]) + 1) * 8 + 4 * is_fstmx
        elif step := re.search(r"pop \{(.*)\}", line):
            for name in step[1].split(", "):
                slots |= {name[1:]: offset} if re.match(r"r\d", name) else {}
                offset += 4
    if "13" in slots:
        return "exp", {"ra": "exp"} | {n: "exp" for n in slots if n not in ("13", "15")}
    link = "15" if "15" in slots else "14"
    saved = {"ra" if n == link else n: f"c{slot - offset:+}" for n, slot in slots.items()}
    return f"{base}{offset:+}", saved


def assert_exidx_is_readelfs(path, rows_path=None):
    """Returns how many entries were compared. readelf needs a symbol to read a generic one."""
    text = run("readelf", "-u", path).stdout
    entries = re.findall(r"^(0x\w+)(?: <.*>)?: (.*)\n((?:  .*\n)*)", text, re.M)
    expected = {
        int(address, 16): None if "cantunwind" in head else readelf_exidx_row(body)
        for address, head, body in entries
        if "Personality" not in body or body.count("\n") > 1
    }
    assert our_rows(rows_path or path, hex_lines(expected)) == list(expected.values())
    return len(expected)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["libc.so.6", "libstdc++.so.6"])
def test_every_exidx_entry_of_a_library(name, tmp_path):
    path = arm_library(name)
    assert assert_exidx_is_readelfs(path) > 700
    run(need("llvm-objcopy"), "--strip-sections", path, tmp_path / "headless")
    assert_exidx_is_readelfs(path, tmp_path / "headless")


@pytest.mark.slow
def test_exidx_entries_with_personality_routines(tmp_path):
    program = cores.build(tmp_path, "-static", "-g0", compiler=f"{ARM}-g++", source="uncaught.cc")
    run(f"{ARM}-objcopy", "--remove-section=.debug_frame", program)
    assert run("readelf", "-u", program).stdout.count("<__gxx_personality_v0>\n  0x") > 10
    assert_exidx_is_readelfs(program)


def raw_exidx(folder, programs):
    """A file with a function of four bytes for each run of unwinding instructions."""
    text = "".join(f".fnstart; nop; .unwind_raw 0, {raw}; .fnend\n" for raw in programs)
    (folder / "a.s").write_text(f".arm; .globl f; .type f,%function; f:\n{text}.size f,.-f\n")
    run(need(f"{ARM}-gcc"), "-shared", "-nostdlib", "a.s", cwd=folder)
    return folder / "a.out"


@pytest.mark.slow
def test_every_exidx_instruction(tmp_path):
    short = [*range(0x80), *range(0x90, 0x9D), *range(0xA0, 0xB0), *range(0xB8, 0xC6)]
    programs = [f"{opcode}, 0xa8" for opcode in [*short, *range(0xD0, 0xD8)]]
    programs += [f"{op}, {n}, 0xa8" for op in (0xB1, 0xB3, 0xC6, 0xC7, 0xC8, 0xC9) for n in (1, 11)]
    programs += ["0x88, 1", "0x8c, 0x80", "0xb2, 0x81, 3, 0xa8", "1, " * 12 + "0xab"]
    assert assert_exidx_is_readelfs(raw_exidx(tmp_path, programs)) >= len(programs)


@pytest.mark.slow
def test_exidx_instructions_that_give_no_rules(tmp_path):
    """Those that the EHABI calls spare or reserved, a refusal, and one that is cut short."""
    programs = ["0x80, 0", "0x9d", "0x9f", "0xb1, 0", "0xb1, 0x10", "0xb6", "0xc7, 0", "0xca"]
    programs += ["0xd8", "0xff", "1, 1, 0xb1", "0xb2, 0xff, 0xff, 0xff, 0xff, 0x7f"]
    path = raw_exidx(tmp_path, programs)
    addresses = elf.bytes_of([elf.symbol(path, "f")])[::4]
    assert our_rows(path, hex_lines(addresses)) == [None] * len(programs)


def assert_derived_rows(path, places, is_arm):
    """A place is its pc with the Thumb bit, its lookup pc, and the compiler's CFA and registers."""
    functions = sorted({(s.address & ~int(is_arm), s.size) for s in elf.functions(path)})
    for has_symbols in (True, False):
        lines = ""
        for pc, lookup_pc, _, _ in places:
            start, size = functions[bisect.bisect(functions, (lookup_pc + 1,)) - 1]
            is_inside = has_symbols and 0 <= lookup_pc - start < size
            lines += f"{pc:x} {lookup_pc:x}" + f" {start:x} {size:x}" * is_inside + "\n"

        pairs = zip(places, our_rows(path, lines, "--derive"), strict=True)
        found = [(theirs, ours) for theirs, ours in pairs if ours and "exp" not in str(theirs)]
        wrong = [
            (hex(pc), cfa, saved.get("ra"), our_cfa, our_saved.get("ra"))
            for (pc, _, cfa, saved), (our_cfa, our_saved) in found
            if our_saved.get("ra") != saved.get("ra")
            or (our_cfa != cfa and cfa.split("+")[0] == our_cfa.split("+")[0])
        ]
        assert len(found) > (0.8 if is_arm else 0.5) * len(places) > 400
        assert wrong == []


def disassembly(triple, path):
    """The address, size and text of each instruction."""
    code = run(f"{triple}-objdump", "-d", "--insn-width=16", "-j.text", path).stdout
    for address, bits, text in re.findall(r"^ *(\w+):\t([\w ]+)\t([^.].*)", code, re.M):
        yield int(address, 16), len(bits.replace(" ", "")) // 2, text


def is_call(text):
    return re.match(r"(blx?|call)\s", text)


@pytest.mark.slow
@pytest.mark.parametrize("level", ["-O0", "-O2", "-Os"])
@pytest.mark.parametrize("isa", ["-marm", "-mthumb", "-m32"])
def test_rules_from_32_bit_code_are_the_compilers(tmp_path, isa, level):
    """In the unwinder's own code: at each call, and wherever the rules change."""
    machine, triple = ("i686", "i686-linux-gnu") if isa == "-m32" else ("arm", ARM)
    flags = [
        isa,
        level,
        "-g1",
        "-w",
        "-shared",
        "-nostdlib",
        "-fPIC",
        "-D_GNU_SOURCE",
        "-fno-partial-inlining",
    ]
    flags += ["-fno-reorder-blocks-and-partition", f"-I{ROOT}/src", f"-I{ROOT}/include"]
    sources = sorted((ROOT / "src/unwind").glob("*.c"))
    if isa == "-m32":
        # These return structs through function pointers, and so pop a word that cannot be seen.
        sources = [path for path in sources if path.stem not in ("flow", "frame_state", "walk")]
    run(need(f"{triple}-gcc"), *flags, *sources, "-o", path := tmp_path / "a.so")

    rows = sorted(readelf_rows(machine, path), key=lambda row: row[0])
    starts, mode, places = [row[0] for row in rows], isa == "-mthumb", []
    follows_call = False
    for pc, size, text in disassembly(triple, path):
        start, *rules = rows[bisect.bisect(starts, pc) - 1]
        if is_call(text) and "ra" in rules[1] and start <= pc:
            places.append((pc + size + mode, pc + size - 1, *rules))
        elif pc == start and not follows_call:
            places.append((pc + mode, pc, *rules))
        follows_call = is_call(text)
    assert_derived_rows(path, places, machine == "arm")


@pytest.mark.slow
def test_rules_from_thumb_code_are_those_of_exidx(tmp_path):
    """In the C and C++ libraries, with their literal pools and calls that never return."""
    path = cores.build(tmp_path, "-static", "-g0", compiler=f"{ARM}-g++", source="uncaught.cc")
    listing = list(disassembly(ARM, path))
    is_thumb = {s.address & ~1: s.address & 1 for s in elf.functions(path)}
    starts = sorted(is_thumb)
    ends = [pc + size for pc, size, text in listing if is_call(text)]
    places = [
        (pc + is_thumb[starts[bisect.bisect(starts, pc - 1) - 1]], pc - 1, *row)
        for pc, row in zip(ends, our_rows(path, hex_lines(pc - 1 for pc in ends)), strict=True)
        if row and "ra" in row[1]
    ]
    assert_derived_rows(path, places, is_arm=True)
