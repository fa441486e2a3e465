"""The GDB remote client, against mock stubs that close, stall and answer nonsense."""

import socket

import pytest

from support import riscv
from support.limits import capped
from support.stubs import CLOSE, STALL, mock, packet, serve
from support.tools import symtrail

REGISTERS = "".join(f'<reg name="x{n}" bitsize="64"/>' for n in range(32))
TARGET = f"""<?xml version="1.0"?><target><architecture>riscv:rv64</architecture>
<!-- <reg name="pc" bitsize="8"/> --><feature>{REGISTERS}<reg
name='pc' bitsize='64'/></feature></target>"""


def sound(request, description=TARGET):
    """What a minimal stub says until the client has seen its machine."""
    answers = {b"qSupported": b"PacketSize=4000;qXfer:features:read+", b"?": b"S05", b"D": b"OK"}
    answers[b"g"] = b"0*~" * 5 + b"0" * 38  # runs of 98 zeros
    if request.startswith(b"qXfer:features:read:"):
        return b"+" + packet(b"l" + description.encode())
    return b"+" + packet(answers.get(request.split(b":")[0], b""))


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rv32")
    (folder / "main.c").write_text("int main(void) { return 0; }\n")
    return riscv.build(folder / "main", folder / "main.c", xlen=32).elf


def error_of(program, address):
    flags = ["--remote", address, "--exe", program, "--stub-timeout=0.3"]
    done = symtrail("async", "tree", *flags, status=1)
    assert done.stdout == "" and done.stderr.count("\n") == 1
    return done.stderr


def error_with(program, answer, **options):
    """Only a stall may be slow, so the others get time."""
    with serve(mock(answer), **options) as address:
        done = capped("async", "tree", "--remote", address, "--exe", program, status=1)
    assert done.stdout == "" and address in done.stderr
    return done.stderr


@pytest.mark.parametrize("tcp", [False, True])
def test_a_program_for_another_machine(program, tcp):
    assert "another machine than the 64-bit RISC-V" in error_with(program, sound, tcp=tcp)


@pytest.mark.parametrize(
    ("at", "reply", "message"),
    [
        (b"qSupported", CLOSE, "the stub closed the connection"),
        (b"?", CLOSE, "the stub closed the connection"),
        (b"qSupported", b"HTTP/1.1 400\x1b[0m\r\n", r"protocol: got 'HTTP/1.1 400\x1b[0m"),
        (b"qSupported", b"+$OK#00" * 5, "wrong checksum on the answer to 'qSupported'"),
        (b"qSupported", b"-", "keeps rejecting 'qSupported'"),
        (b"qSupported", packet(b"PacketSize=z"), "answered 'qSupported' with 'PacketSize=z'"),
        (b"qSupported", packet(b"a*~" * 20000), "is over 1 MiB"),
        (b"qSupported", packet(b""), "or Arm Cortex-M, but the stub does not describe"),
        (b"qXfer", packet(b"E01"), "with 'E01'"),
        (b"qXfer", packet(b"m" + b" *~" * 9000), "description is over 4 MiB"),
        (b"qXfer", packet(b'l<xi:include href="target.xml"/>'), "more than 64"),
        (b"qXfer", packet(b'l<reg name="pc" bitsize="many"/>'), 'bitsize="many"'),
        (b"qXfer", packet(b"l<architecture>aarch64</architecture>"), "describes aarch64"),
        (b"?", packet(b"T05thread:zz;"), "answered '?' with 'T05thread:zz;'"),
        (b"?", packet(b"W00"), "the target has exited"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_nonsense_gets_a_clear_error(program, at, reply, message):
    assert message in error_with(program, lambda r: reply if r.startswith(at) else sound(r))


def test_a_damaged_packet_is_asked_for_again(program):
    def talk(connection):
        connection.recv(100)
        connection.sendall(b"+$PacketSize=4001#00")
        assert connection.recv(1) == b"-"
        connection.sendall(sound(b"qSupported")[1:])
        mock(sound)(connection)

    with serve(talk) as address:
        done = symtrail("async", "tree", "--remote", address, "--exe", program, status=1)
    assert "another machine" in done.stderr


@pytest.mark.parametrize("reply", [STALL, b"+$never ends"])
def test_a_stall_ends_at_the_time_limit(program, reply):
    with serve(mock(lambda _: reply)) as address:
        message = error_of(program, address)
    assert "did not answer 'qSupported' in 0.3 s; is another debugger connected?" in message


def test_addresses_that_lead_nowhere(program, tmp_path):
    with socket.socket() as unused:  # bound, so that no one else has the port
        unused.bind(("127.0.0.1", 0))
        assert "Connection refused" in error_of(program, "{}:{}".format(*unused.getsockname()))
    assert "No such file" in error_of(program, "/nonexistent/stub")
    assert "for TCP, write HOST:PORT" in error_of(program, "no-such-socket")
    assert "from 1 to 65535" in error_of(program, "127.0.0.1:gdb")
