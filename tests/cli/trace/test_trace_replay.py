"""symtrail trace replay under a real GDB, and trace writer."""

import json
import re
import socket
import subprocess

import pytest

from support import riscv
from support.difftest import emulate, encode, guest
from support.tools import SYMTRAIL, TIMEOUT, need, run, symtrail

TURNS = 6000  # so that the history has several segments


def line_of(comment):
    lines = (riscv.RUNTIME / "ledger.c").read_text().splitlines()
    (number,) = (at for at, line in enumerate(lines, 1) if f"/* {comment} */" in line)
    return number


def recorded(program):
    trace = program.elf.with_suffix(".trace")
    symtrail("trace", "record", "-o", trace, program)
    return trace


def ledger(folder, **how):
    return riscv.build(folder / "ledger", "ledger.c", flags=["-O0", f"-DTURNS={TURNS}"], **how)


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    program = ledger(tmp_path_factory.mktemp("bare"))
    return program, recorded(program)


def gdb(program, target, *commands):
    words = [word for each in (f"target remote {target}", *commands) for word in ("-ex", each)]
    start = [need("gdb-multiarch"), "-nx", "-batch", "-iex", "set osabi none"]
    done = run(*start, *words, program, status=None)
    return done.stdout + done.stderr


def replay(program, log, *commands, flags=""):
    return gdb(
        program, f"| {SYMTRAIL} trace replay --gdb - --elf {program} {flags} {log}", *commands
    )


def printed(text):
    return re.findall(r"^\$\d+ = (.*)", text, re.M)


@pytest.mark.parametrize("kind", ["recording", "linux", "qemu-log"])
@pytest.mark.slow
def test_gdb_goes_back_from_a_wrong_value_to_its_store(bare, kind, tmp_path):
    program, log = bare
    if kind == "linux":
        program = ledger(tmp_path, xlen=64, bare=False)
        log = recorded(program)
    elif kind == "qemu-log":  # it has neither values nor addresses
        riscv.qemu_log(program, log := tmp_path / "log", status=1)

    text = replay(
        program,
        log,
        *("break audit", "continue", "print account", "delete"),
        *("watch account.balance", "reverse-continue", "backtrace", "print account.balance"),
        *("print i", "x/i $pc", "reverse-continue", "continue", "continue"),
    )
    values = printed(text)
    assert re.match(r'\{history = \{7, 8, 9, 10\}, balance = 11, owner = 0x\w+ "Ada"', values[0])
    assert re.findall(r"Old value = (\d+)\nNew value = (\d+)", text) == [
        ("11", "150"),
        ("150", "100"),
        ("100", "150"),
        ("150", "11"),
    ]
    assert re.search(
        rf"#0 .* in record \(.*count=4, amount=7\) at .*:{line_of('the store')}\n", text
    )
    assert values[1] == "150" and re.search(r"=> .*:\s+sw\s", text)
    assert values[2] == "4" and re.search(r"#1 .* in main \(\)", text)


@pytest.mark.slow
def test_a_dynamic_program_is_found_where_it_was_loaded(tmp_path):
    source, program = riscv.RUNTIME / "ledger.c", tmp_path / "ledger"
    run(need("riscv64-linux-gnu-gcc"), "-g", "-pie", "-fPIE", "-DTURNS=1", source, "-o", program)
    symtrail("trace", "record", "-o", tmp_path / "trace", program)
    commands = ["break record", "continue", "print account.balance", "info sharedlibrary"]
    text = replay(program, tmp_path / "trace", *commands)
    assert printed(text) == ["150"] and re.search(r"Yes .*/libc\.so", text)


@pytest.mark.slow
def test_addresses_are_translated_as_they_were_then(tmp_path):
    program = riscv.build(tmp_path / "paged", "paged.c", xlen=64, flags=["-O0"])
    text = replay(
        program,
        recorded(program),
        *("break unmapped", "continue", "print cell", "print $priv", "print *alias"),
        *("watch table[1]", "reverse-continue", "print *alias"),
    )
    assert printed(text) == ["42", "1", "42"] and "Cannot access memory at address 0x4" in text


@pytest.mark.slow
def test_steps_by_line_and_the_ends_of_history(bare):
    text = replay(
        *bare,
        *("reverse-stepi", "break record", "continue", "next", "next", "print history[0]"),
        *("reverse-next", "print history[0]", "reverse-finish", "delete", "rwatch account.balance"),
        *("continue", "finish", "set var $a0 = 0", "delete", "continue", "monitor index"),
    )
    assert printed(text)[:2] == ["7", "0"]
    assert text.count("No more reverse-execution history") == 2
    assert re.search(rf"Value = 11\n.*audit .*:{line_of('the check')}", text)
    assert "Value returned is $3 = 1" in text and "a trace cannot be changed" in text

    last = json.loads(symtrail("trace", "show", "--last", 1, "--format", "json", bare[1]).stdout)
    assert f"instruction {last['index']}\n" in text


@pytest.mark.slow
def test_what_the_trace_cannot_tell_is_unavailable(bare):
    text = replay(*bare, "break main", "continue", "print $s7", "x/w 0x80800000")
    assert (
        printed(text) == ["<unavailable>"] and "Cannot access memory at address 0x80800000" in text
    )


@pytest.mark.slow
def test_a_faulty_cores_own_value_is_shown(tmp_path):
    log = tmp_path / "log"
    log.write_text(
        "core   0: 3 0x80000000 (0x00500513) x10 0x00000005\n"  # li a0, 5
        "core   0: 3 0x80000004 (0x00150593) x11 0x00000007\n"  # addi a1, a0, 1
        "core   0: 3 0x80000008 (0x00158613) x12 0x00000008\n"  # addi a2, a1, 1
        "core   0: 3 0x8000000c (0x00000013)\n"
    )
    target = f"| {SYMTRAIL} trace replay --gdb - {log}"
    text = gdb("-q", target, "continue", "print $a0", "print $a1", "print $a2", "x/i 0x80000004")
    assert printed(text) == ["5", "7", "8"] and re.search(r"addi?\s+a1,a0,1", text)
    assert text.count("differs from the model") == 1 and "instruction 1, at 0x80000004" in text


@pytest.mark.slow
def test_registers_are_the_cores_in_both_directions(tmp_path):
    """The emulator takes interrupts and reads devices, and its trace has each write."""
    program = guest(tmp_path, "devices.c")
    emulate(program, "--record", trace := tmp_path / "trace")
    steps = symtrail("trace", "show", "--format", "json", "--to", 40000, trace).stdout.splitlines()
    steps = [json.loads(line) for line in steps]
    trap = next(step for step in steps if "traps" in step)
    end = trap["index"] + 1
    expected, registers = [], {}
    for step in steps[: end + 20]:
        expected.append((step["pc"], dict(registers)))
        registers |= {each["register"]: each["value"] for each in step.get("writes", [])}

    names = [name for name in expected[end - 20][1] if re.fullmatch(r"[ast]\d+|sp|ra", name)]
    show = 'printf "=' + " %#x" * (1 + len(names)) + '\\n", $pc' + "".join(f", ${n}" for n in names)
    commands = ["print/x $mepc", "stepi 19", *[show, "reverse-stepi"] * 40]
    text = replay(program, trace, *commands, flags=f"--from {end}")
    rows = [[int(word, 16) for word in row.split()] for row in re.findall("^=(.*)", text, re.M)]
    assert printed(text) == [trap["traps"][0]["epc"]]
    assert rows == [
        [int(value, 16) for value in (pc, *(state[name] for name in names))]
        for pc, state in reversed(expected[end - 20 :])
    ]


def serving(log, address):
    command = [SYMTRAIL, "trace", "replay", "--gdb", address, log]
    server = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    return server, re.search("target remote (.*)'", server.stderr.readline())[1]


@pytest.mark.parametrize("kind", ["port", "socket"])
@pytest.mark.slow
def test_it_listens_and_ends_with_gdb(bare, kind, tmp_path):
    server, address = serving(bare[1], ":0" if kind == "port" else tmp_path / "s")
    with server:
        assert address.startswith("127.0.0.1:" if kind == "port" else "/")
        assert printed(
            gdb(bare[0], address, "break audit", "continue", "print account.balance")
        ) == ["11"]
        assert server.wait(TIMEOUT) == 0 and not (tmp_path / "s").exists()


def test_a_client_that_is_not_gdb(bare):
    server, address = serving(bare[1], ":0")
    with server, socket.create_connection(("127.0.0.1", int(address.split(":")[1]))) as client:
        client.sendall(b"GET / HTTP/1.0\r\n\r\n")
        assert server.wait(TIMEOUT) == 1
        assert "does not speak GDB's remote protocol" in server.stderr.read()


def test_bad_requests_are_refused(bare, tmp_path):
    (kept := tmp_path / "kept").write_text("text")
    for flags, status, words in [
        (["replay"], 2, "such as --gdb :1234"),
        (["replay", "--gdb", ":99999"], 1, "from 0 to 65535"),
        (["replay", "--gdb", kept], 1, "cannot make a socket there"),
        (["replay", "--gdb", ":0", "--from", 10**9], 1, "--from is past the last instruction"),
        (["replay", "--gdb", ":0", "--hart", 3], 1, "no instruction of that hart"),
        (["writer"], 2, "either --register"),
        (["writer", "-r", "zero"], 2, "no register that can be written"),
        (["writer", "-a", "account+16"], 2, "VARIABLE+0xOFFSET"),
    ]:
        assert words in symtrail("trace", *flags, bare[1], status=status).stderr
    assert kept.read_text() == "text"
    assert "save it to a file" in symtrail("trace", "writer", "-r", "a0", "-", status=1).stderr


def writer(log, *flags):
    return json.loads(symtrail("trace", "writer", "--format", "json", *flags, log).stdout)


def test_the_last_writer_of_memory(bare):
    _, trace = bare
    last = writer(trace, "--address", "account+0x10", "--size", 4)
    assert (last["line"], last["value"], last["size"]) == (line_of("the store"), "0xb", 4)
    assert [frame["function"] for frame in last["stack"]][:2] == ["record", "main"]
    assert writer(trace, "--address", "account") == last

    earlier = writer(trace, "--address", last["address"], "--to", last["index"] - 1)
    assert (earlier["line"], earlier["value"]) == (line_of("the deposit"), hex(150))
    assert writer(trace, "--address", "account+0x14") == {"found": False}

    text = symtrail("trace", "writer", "--address", "account", trace).stdout
    assert text.startswith(f"Instruction {last['index']} wrote 0xb to 4 bytes at 0x")


def test_the_last_writer_of_a_register_is_the_logs(tmp_path):
    program = guest(tmp_path, "devices.c")
    emulate(program, "--record", trace := tmp_path / "trace")
    steps = symtrail("trace", "show", "--format", "json", "--to", 2000, trace).stdout.splitlines()
    last = {
        write["register"]: (step["index"], write["value"])
        for step in map(json.loads, steps)
        for write in step.get("writes", [])
    }
    for name in ["ra", "sp", "a0", "a5"]:
        found = writer(trace, "--register", name, "--to", 2000)
        assert (found["index"], found["value"]) == last[name]


def test_a_store_to_an_unknown_address_is_a_doubt(tmp_path):
    def commits(*lines):
        text = "".join(
            f"core   0: 0x{0x80000000 + 4 * at:08x} ({bits}) x\n" for at, bits in enumerate(lines)
        )
        (tmp_path / "log").write_text(text)
        return writer(tmp_path / "log", "--xlen", 32, "--address", "0x80001000")

    point, known, unknown = "0x00001597", "0x00b5a023", "0x00b62023"  # auipc a1; sw to a1, to a2
    assert commits(point, known, unknown)["unknown_write"] == 2
    assert "unknown_write" not in commits(point, unknown, known)


def test_a_device_that_has_an_address_may_write_there(tmp_path):
    def answer(stored):
        lines = ["auipc a1, 1", "lui a2, 0x10001", "sw a1, 0(a1)", f"sw {stored}, 0(a2)", "nop"]
        words = (
            f"0x{0x80000000 + 4 * at:08x} (0x{encode(line):08x})" for at, line in enumerate(lines)
        )
        (tmp_path / "log").write_text("".join(f"core   0: {each} x\n" for each in words))
        return writer(tmp_path / "log", "--xlen", 32, "--address", "0x80001000")

    assert answer("a1")["unknown_write"] == 3
    assert "unknown_write" not in answer("a2")


def test_all_harts_are_searched_for_memory(tmp_path):
    log = tmp_path / "log"
    log.write_text(
        "core   0: 3 0x80000000 (0x00b5a023) mem 0x80001000 0x00000001\n"
        "core   2: 3 0x80000000 (0x00b5a023) mem 0x80001000 0x00000002\n"
        "core   0: 3 0x80000004 (0x00000013)\n"
    )
    for flags, hart, value in [([], 2, "0x2"), (["--hart", 0], 0, "0x1")]:
        found = writer(log, "--address", "80001000", *flags)
        assert (found["hart"], found["value"]) == (hart, value)

    log.write_text(log.read_text().replace("core   0", "core   1"))
    assert writer(log, "--address", "80001000")["hart"] == 2
    symtrail("trace", "calls", "--values", log)


def without_values(log, *lines):
    """Writes Spike's -l log. A line is the hart, the pc and the instruction."""
    log.write_text(
        "".join(f"core   {hart}: 0x{pc:08x} (0x{encode(text):08x}) x\n" for hart, pc, text in lines)
    )
    return log


@pytest.mark.parametrize(
    ("load", "value"), [("lw s1, 0(sp)", "0x7"), ("lw s1, 0(a1)", None), ("lw a0, 0(sp)", None)]
)
def test_among_several_harts_only_a_saved_register_is_trusted(tmp_path, load, value):
    lines = ["auipc sp, 1", "mv a1, sp", "li s1, 7", "sw s1, 0(sp)", "li s1, 8", load, "nop"]
    first = [(0, 0x80000000, "nop"), (1, 0x80000000, "nop")]
    rest = [(0, 0x80000004 + 4 * at, line) for at, line in enumerate(lines)]
    log = without_values(tmp_path / "log", *first, *rest)
    found = writer(log, "--xlen", 32, "--register", load[3:5])
    assert (found["index"], found.get("value")) == (7, value)


def build_at(folder, name, address, text):
    (folder / f"{name}.S").write_text(f".globl _start\n_start:\n{text}\n")
    flags = ["-march=rv32g", "-mabi=ilp32", "-nostdlib", f"-Wl,-Ttext={address:#x}"]
    run(need("riscv64-unknown-elf-gcc"), *flags, folder / f"{name}.S", "-o", folder / name)
    return f"--elf={folder / name}"


def test_a_program_at_the_boot_rom_s_address_does_not_give_its_data(tmp_path):
    user = build_at(tmp_path, "user", 0, ".fill 2048, 4, 0x13")
    rom = ["auipc t0, 0", "lw t0, 24(t0)", "jr t0"]
    lines = [(0, 0x1000 + 4 * at, line) for at, line in enumerate(rom)]
    log = without_values(tmp_path / "log", *lines, (0, 0x80000000, "nop"))
    found = writer(log, user, "--register", "t0")
    assert (found["index"], found.get("value")) == (1, None)


def test_the_page_below_a_trampoline_is_not_the_one_below_its_original(tmp_path):
    trampoline = [*(f"li a0, {n}" for n in range(16)), "auipc t0, 0", "lw t0, -256(t0)", "nop"]
    start = ["fence.i", "lui t0, 0x40000", "jr t0"]
    text = "\n".join([*start, ".balign 4096", *trampoline])
    kernel = build_at(tmp_path, "kernel", 0x80000000, text)
    log = without_values(
        tmp_path / "log",
        *((0, 0x80000000 + 4 * at, line) for at, line in enumerate(start)),
        *((0, 0x40000000 + 4 * at, line) for at, line in enumerate(trampoline)),
    )
    found = writer(log, kernel, "--register", "t0")
    assert (found["function"], found["index"], found.get("value")) == ("_start", 20, None)
