"""Running `trace show`, and one short run of RV32 code as each simulator would log it."""

import json
from typing import NamedTuple

from support.tools import symtrail


def show(log, *flags, warning=None, **options):
    """The JSON object of each instruction. `warning` is the text of the only one expected."""
    done = symtrail("trace", "show", "--format", "json", *flags, log, **options)
    stderr = done.stderr if isinstance(done.stderr, str) else done.stderr.decode()
    if warning:
        assert warning in stderr
        assert stderr.count("\n") == 1, stderr
    else:
        assert stderr == ""
    return [json.loads(line) for line in done.stdout.splitlines()]


def pcs(rows):
    return [int(row["pc"], 16) for row in rows]


def writes(row):
    return {write["register"]: int(write["value"], 16) for write in row.get("writes", [])}


def accesses(row):
    return [(each["op"], int(each["address"], 16), each["size"]) for each in row["mem"]]


class Step(NamedTuple):
    pc: int
    bits: int
    text: str
    write: tuple = ()  # number, name, value
    access: tuple = ()  # op, address, size, value

    @property
    def digits(self):
        return f"{self.bits:08x}" if self.bits & 3 == 3 else f"{self.bits:04x}"


def run_of(passes):
    """A call to a function that counts down in memory."""
    yield Step(0x80000000, 0x80001537, "lui a0, 0x80001", (10, "a0", 0x80001000))
    yield Step(0x80000004, 0x00C000EF, "jal 0x80000010", (1, "ra", 0x80000008))
    for left in reversed(range(passes)):
        load = ("load", 0x80001000, 4, left + 1)
        yield Step(0x80000010, 0x410C, "lw a1, 0(a0)", (11, "a1", left + 1), load)
        yield Step(0x80000012, 0x15FD, "addi a1, a1, -1", (11, "a1", left))
        yield Step(0x80000014, 0x00B51023, "sh a1, 0(a0)", (), ("store", 0x80001000, 2, left))
        yield Step(0x80000018, 0xFDE5, "bnez a1, 0x80000010")
    yield Step(0x8000001A, 0x8082, "ret")
    yield Step(0x80000008, 0x00700313, "li t1, 7", (6, "t1", 7))


def nemu_count(count):
    return f"[src/cpu/cpu-exec.c:3 statistic] total guest instructions = {count:,}"


def nemu(steps):
    steps = list(steps)
    yield from cut_nemu(steps)
    yield nemu_count(len(steps))


def cut_nemu(steps):
    yield "\x1b[1;34m[src/utils/log.c:30 init_log] Log is written to nemu-log.txt\x1b[0m"
    for step in steps:
        yield f"0x{step.pc:08x}: {bytes.fromhex(step.digits).hex(' '):11} {step.text}"


def spike_fields(step):
    fields = f" x{step.write[0]:<2} 0x{step.write[2]:08x}" if step.write else ""
    if step.access:
        op, address, size, value = step.access
        fields += f" mem 0x{address:08x}" + (f" 0x{value:0{2 * size}x}" if op == "store" else "")
    return fields


def spike_l(steps):
    for step in steps:
        yield f"core   0: 0x{step.pc:08x} (0x{step.bits:08x}) {step.text}"


def spike_commits(steps):
    for step in steps:
        yield f"core   0: 3 0x{step.pc:08x} (0x{step.digits}){spike_fields(step)}"


def spike(steps):
    for step in steps:
        yield from spike_l([step])
        yield from spike_commits([step])


def qemu(steps):
    listed = set()
    for step in steps:
        if step.pc not in listed:
            listed.add(step.pc)
            listing = f"0x{step.pc:08x}:  {step.digits:18}{step.text}"
            yield from ["-" * 16, "IN: ", "Priv: 3; Virt: 0", listing, ""]
        host = 0x7F0000000000 + step.pc % 256 * 64
        yield f"Trace 0: {host:#x} [00000000/{step.pc:08x}/00109003/ff000201] "


def execlog(steps):
    for step in steps:
        access = f", {step.access[0]}, {step.access[1]:#010x}, RAM" if step.access else ""
        junk = 0 if step.bits & 3 == 3 else 0x12340000
        yield f'0, {step.pc:#x}, {step.bits | junk:#x}, "{step.text}"{access}'


def ibex(steps):
    yield "Time\tCycle\tPC\tInsn\tDecoded instruction\tRegister and memory contents"
    for cycle, step in enumerate(steps):
        effects = f" x{step.write[0]}=0x{step.write[2]:08x}" if step.write else ""
        if step.access:
            effects += f" PA:0x{step.access[1]:08x} {step.access[0]}:0x{step.access[3]:08x}"
        text = step.text.replace(", ", ",").replace(" ", "\t")
        yield f"{cycle * 10:15}\t{cycle:10}\t{step.pc:08x}\t{step.digits}\t{text}\t{effects}"


def riscv_dv(steps):
    yield "pc,instr,gpr,csr,binary,mode,instr_str,operand,pad"
    for step in steps:
        gpr = f"{step.write[1]}:{step.write[2]:08x}" if step.write else ""
        yield f'{step.pc:08x},,{gpr},,{step.bits:08x},3,"{step.text}",,'


def cva6(steps):
    for step in steps:
        yield f"core   0: 0x{step.pc:016x} (0x{step.bits:08x}) DASM({step.bits:08x})"
        fields = f" x{step.write[0]:2} 0x{step.write[2]:08x}" if step.write else ""
        if step.access:
            op, address, _, value = step.access
            fields += f" mem 0x{address:08x}" + (f" 0x{value:08x}" if op == "store" else "")
        yield f"3 0x{step.pc:016x} (0x{step.digits}){fields}"


def rocket(steps):
    for cycle, step in enumerate(steps):
        rd, _, value = step.write or (0, "", 0)
        write = f"W[r{rd:2}={value:08x}][{int(rd > 0)}]"
        reads = "R[r 0=00000000] R[r 0=00000000]"
        yield f"C0: {cycle:10} [1] pc=[{step.pc:08x}] {write} {reads} inst=[{step.bits:08x}]"


def neorv32(steps):
    for order, step in enumerate(steps):
        yield f"{order} {order * 3} 0x{step.pc:08x} 0x{step.digits} M {step.text}"


def sail(steps):
    for order, step in enumerate(steps):
        yield f"mem[X,0x{step.pc:08X}] -> 0x{step.bits & 0xFFFF:04X}"
        yield f"[{order}] [M]: 0x{step.pc:08X} (0x{step.digits.upper()}) {step.text}"
        if step.access:
            op, address, size, value = step.access
            kind, arrow = ("R", "->") if op == "load" else ("W", "<-")
            yield f"mem[{kind},0x{address:08X}] {arrow} 0x{value:0{2 * size}X}"
        if step.write:
            yield f"x{step.write[0]} <- 0x{step.write[2]:08X}"


def whisper(steps):
    for order, step in enumerate(steps, 1):
        rd, _, value = step.write or (0, "", 0)
        change = f"r {rd:02x}         {value:08x}"
        if step.access and not step.write:
            change = f"m {step.access[1]:08x}   {step.access[3]:08x}"
        address = f" [{step.access[1]:#x}]" if step.access else ""
        yield f"#{order} 0  M {step.pc:08x} {step.digits:>8} {change}  {step.text}{address}"


def xiangshan(steps):
    for order, step in enumerate(steps):
        rd, _, value = step.write or (0, "", 0)
        write = f"wen {int(rd > 0)} dst {rd:02} data {value:016x}"
        yield f"[{order:02}] commit pc {step.pc:016x} inst {step.bits:08x} {write} idx 000"


def bench(steps):
    for step in steps:
        yield f"pc=0x{step.pc:08x} inst=0x{step.bits:08x}"


WRITERS = [nemu, spike, spike_l, spike_commits, qemu, execlog, ibex, riscv_dv]
CORE_WRITERS = [cva6, rocket, neorv32, sail, whisper, xiangshan, bench]


def log_text(writer, steps):
    return "".join(f"{line}\n" for line in writer(steps))
