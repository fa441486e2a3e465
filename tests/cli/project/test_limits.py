"""Past each limit of docs/limits.md, the refusal comes within 2 s and 1 GiB.

The limits of DWARF, of GDB stubs and of call trees are tested beside their readers, as `capped`.
"""

import gzip
import json
import lzma
import os
import struct
import zipfile
import zlib
from pathlib import Path

import pytest

from support import cores, trace_file
from support.elf import sections, symbol
from support.futures import hung
from support.limits import capped
from support.live import Puppet, build_puppet
from support.promises import FOLDER
from support.rust import rustc_program
from support.tools import need, run

pytestmark = pytest.mark.unsanitized

MIB, GIB = 1 << 20, 1 << 30
INDEX = FOLDER / "stored/index-1.stidx"
TRACE = FOLDER / "stored/trace-1.symtrace"
INSTRUCTION = b"core   0: 3 0x80000000 (0x00000013)\n"
MODULE = b"MODULE Linux x86_64 000102030405060708090A0B0C0D0E0F0 app\n"
NO_END, TOO_LONG = "has no end within 128 MiB", "longer than the limit of 16 MiB"


def written(path, content):
    path.write_bytes(content)
    return path


@pytest.fixture(scope="module")
def then_zeros(tmp_path_factory):
    """Makes a sparse file of a gigabyte, which begins as asked."""
    path = tmp_path_factory.mktemp("sparse") / "input"

    def make(start=b""):
        with open(path, "r+b") as file:
            file.write(start.ljust(4096, b"\0"))
        return path

    path.touch()
    os.truncate(path, GIB)
    yield make
    path.unlink()


def zstd_bomb(start, gib=1024):
    """A frame of one raw block, then of blocks that each repeat a zero (RFC 8878, 3.1.1)."""

    def header(kind, size, is_last=False):
        return (size << 3 | kind << 1 | is_last).to_bytes(3, "little")

    zeros = (header(1, 128 << 10) + b"\0") * (8192 * gib)
    return b"\x28\xb5\x2f\xfd\0\x38" + header(0, len(start)) + start + zeros + header(0, 0, True)


def deflate_bomb():
    """A raw stream of a gibibyte of zeros."""
    packer = zlib.compressobj(wbits=-15)
    return (packer.compress(bytes(MIB)) + packer.flush(zlib.Z_FULL_FLUSH)) * 1024 + packer.flush()


def xz_bomb(start=b""):
    return lzma.compress(start) + lzma.compress(bytes(4 * MIB), preset=0) * 4096


# A gigabyte line


@pytest.mark.parametrize(
    "words",
    [
        ["symbolize", "-e", INDEX],
        ["symbolize", "--normalized"],
        ["normalize", "--pid", os.getpid()],
        ["addr2line", "-e", INDEX],
        ["llvm-symbolizer"],
        ["crash"],
    ],
    ids=lambda words: " ".join(words[:2]),
)
def test_a_line_on_standard_input(then_zeros, words):
    with open(then_zeros(b"\n\n")) as file:
        assert f"line 3 {NO_END}" in capped(*words, stdin=file, status=1).stderr


@pytest.mark.parametrize(
    ("start", "command", "cause"),
    [
        (MODULE, "symbolize -e FILE 0", f"line 2: {TOO_LONG}"),
        (b"", "symbolize --kallsyms FILE 0", f"line 1: {TOO_LONG}"),
        (b"", "analyze -r=coretrace --file coretrace.FILE", f"line 1: {TOO_LONG}"),
        (b"", "analyze -r=stackcore --file stackcore.FILE", f"line 1: {TOO_LONG}"),
        (b"x" * 4096, "crash FILE", f"line 1 {NO_END}"),
        (INSTRUCTION, "trace show FILE", f"line 2 {NO_END}"),
        (INSTRUCTION, "trace diff FILE TRACE", f"line 2 {NO_END}"),
        (b"", "trace show --symbols FILE TRACE", f"line 1: {TOO_LONG}"),
        (b"", "async list --whitelist FILE TRACE", f"1: {TOO_LONG}"),
        (b"", "addr2line @FILE", "larger than the limit of 64 MiB"),
        (b"", "trace blame --input FILE FILE -- true", "larger than the limit of 4 MiB"),
    ],
    ids=lambda value: value if "FILE" in str(value) else "-",
)
def test_a_line_in_a_file(then_zeros, tmp_path, start, command, cause):
    for name in ("FILE", "coretrace.FILE", "stackcore.FILE"):
        (tmp_path / name).symlink_to(then_zeros(start))
    (tmp_path / "TRACE").symlink_to(TRACE)
    message = capped(*command.split(), cwd=tmp_path, status=1).stderr
    assert "FILE" in message and cause in message


@pytest.mark.parametrize(("size", "cause"), [(GIB, "a line is over 16 MiB"), (GIB + 1, "1 GiB")])
def test_a_line_in_a_jit_map(tmp_path, size, cause):
    with Puppet(build_puppet(tmp_path / "puppet")) as puppet:
        code, path = puppet.do("code"), Path(f"/tmp/perf-{puppet.pid}.map")
        try:
            os.truncate(written(path, b"%x 10 before\n" % code), size)
            done = capped("symbolize", "--pid", puppet.pid, hex(code))
        finally:
            path.unlink()
    assert cause in done.stderr
    assert ("before" in done.stdout) == (size <= GIB)


# Too many lines


def test_kernel_symbols(tmp_path):
    path = written(tmp_path / "list", b"ffffffff81000000 T name\n" * 2_000_001)
    message = capped("symbolize", "--kallsyms", path, 0, status=1).stderr
    assert "more than 2000000 lines" in message


def test_rules_of_a_whitelist(tmp_path):
    path = written(tmp_path / "list", b"".join(b"async f%d\n" % at for at in range(500_001)))
    message = capped("async", "list", "--whitelist", path, INDEX, status=1).stderr
    assert "more than 500000 rules" in message


def test_a_text_for_analyze(tmp_path):
    path = written(tmp_path / "coretrace", (b"x" * 63 + b"\n") * (MIB + 2))
    message = capped("analyze", "-r=coretrace", "--file", path, cwd=tmp_path, status=1).stderr
    assert "larger than the limit of 64 MiB" in message


def test_frames_of_a_crash_in_a_log(tmp_path):
    start = b"Signal 11 pid 7\n00400000-00500000 /no/app\nPID 7 TGID 7 comm app\n"
    frames = b"".join(b"#%d 0000000000401000\n" % at for at in range(150_000))
    done = capped("crash", "--format=json", written(tmp_path / "log", start + frames))
    assert len(cores.on_stack(json.loads(done.stdout)["threads"][0])) == 100_000


# Compression bombs


def with_section(path, copy, name, content):
    """A copy in which a section has other bytes, and keeps its flags."""
    data = bytearray(path.read_bytes())
    header = struct.unpack_from("<Q", data, 0x28)[0] + 64 * sections(path)[name].index
    struct.pack_into("<QQ", data, header + 24, len(data), len(content))
    return written(copy, data + content)


@pytest.mark.parametrize("codec", ["zlib", "zstd"])
@pytest.mark.parametrize(
    ("name", "claim", "cause"),
    [
        (".debug_info", GIB, "claim to expand"),
        (".debug_str", GIB, "claim to expand"),
        (".debug_info", MIB, ".debug_info"),
    ],
)
def test_a_section(zoo, tmp_path, codec, name, claim, cause):
    kind, bomb = (1, b"\x78\x01" + deflate_bomb()) if codec == "zlib" else (2, zstd_bomb(b"", 1))
    content = struct.pack("<IIQQ", kind, 0, claim, 1) + bomb
    path = with_section(zoo / codec / "bin", tmp_path / "bin", name, content)
    done = capped("symbolize", "-e", path, hex(symbol(path, "main").address))
    assert ": main" in done.stdout
    assert cause in done.stderr


def test_mini_debug_info(zoo, tmp_path):
    path = with_section(zoo / "minidebuginfo/bin", tmp_path / "bin", ".gnu_debugdata", xz_bomb())
    address = symbol(zoo / "minidebuginfo/full", "main").address
    assert "expands more than" in capped("symbolize", "-e", path, hex(address)).stderr


def test_a_member_of_an_archive(tmp_path):
    with zipfile.ZipFile(tmp_path / "app.apk", "w") as archive:
        archive.writestr("lib.so", deflate_bomb())
        member = archive.getinfo("lib.so")
        member.compress_type, member.file_size = zipfile.ZIP_DEFLATED, GIB
    done = capped("symbolize", "-e", f"{tmp_path}/app.apk!lib.so", 0, status=1)
    assert "expands more than" in done.stderr


def test_a_kernel_module(tmp_path):
    symbols = b"ffffffff81000000 T _text\nffffffffc0000000 t probe\t[driver]\n"
    written(tmp_path / "driver.ko.zst", zstd_bomb(b"\x7fELF", 16))
    flags = ["--kallsyms", written(tmp_path / "list", symbols), "--modules", tmp_path]
    done = capped("symbolize", *flags, "ffffffffc0000001")
    assert "probe+0x1" in done.stdout and "expands more than" in done.stderr


def gzip_bomb(start):
    return gzip.compress(start) + gzip.compress(bytes(4 * MIB)) * 1024


@pytest.mark.parametrize("bomb", [gzip_bomb, xz_bomb, zstd_bomb])
def test_a_log(tmp_path, bomb):
    path = written(tmp_path / "log", bomb(INSTRUCTION))
    assert f"line 2 {NO_END}" in capped("trace", "show", path, status=1).stderr


@pytest.mark.parametrize(
    ("chunk", "cause"),
    [
        (b"", "its checksum is wrong"),
        (struct.pack("<II", GIB, 0), "its size is past the limit"),
    ],
    ids=["zeros", "size"],
)
def test_a_trace_file(tmp_path, chunk, cause):
    path = written(tmp_path / "log", zstd_bomb(trace_file.header() + chunk))
    assert cause in capped("trace", "show", path, status=1).stderr


@pytest.mark.parametrize(
    ("claim", "cause"), [(GIB, "past the limit"), (64 * MIB, "does not unpack")]
)
def test_a_stream_of_a_trace_file(tmp_path, claim, cause):
    bomb = zstd_bomb(b"", 1)
    body = struct.pack("<BII", trace_file.PATH, claim, len(bomb)) + bomb
    chunk = struct.pack("<II", len(body), trace_file.crc32c(body)) + body
    path = written(tmp_path / "log", trace_file.header() + chunk)
    assert cause in capped("trace", "show", path, status=1).stderr


@pytest.mark.parametrize(
    ("claim", "cause"), [(MIB, "more follows the end"), (1024 * GIB, "past the limit of 256 GiB")]
)
@pytest.mark.parametrize("command", ["crash", "async tree --core"])
def test_a_core(tmp_path, command, claim, cause):
    header = b"\x7fELF\2\1\1".ljust(16, b"\0")
    header += struct.pack("<HHIQQQIHHHHHH", 4, 62, 1, 0, 64, 0, 0, 64, 56, 1, 0, 0, 0)
    segment = struct.pack("<IIQQQQQQ", 1, 4, 4096, 0x10000, 0, claim, claim, 4096)
    path = written(tmp_path / "core", zstd_bomb(header + segment))
    assert cause in capped(*command.split(), path, status=1).stderr


def doubling_name(levels):
    """A C++ function whose every parameter has the one before it twice as its template's."""
    digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
    return "_Z1f1AIiiE" + "".join(f"S_IS{digit}_S{digit}_E" for digit in digits[:levels])


def doubling_rust_name(levels):
    """A tuple of a tuple and of a reference back to that, and so on (RFC 2603)."""
    digits = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
    start = "INvC1a1f"
    places = (len(start) + level for level in range(levels, 0, -1))
    return f"_R{start}{'T' * levels}h" + "".join(f"B{digits[at - 1]}_E" for at in places) + "E"


@pytest.mark.parametrize(
    "name",
    [
        doubling_name(36),
        doubling_rust_name(50),
        "_Z1f" + "P" * 60_000 + "i",
        "_RINvC1a1f" + "R" * 60_000 + "hE",
        "_RINvC1a1fB_E",
        "_Z70000" + "x" * 70_000 + "v",
    ],
    ids="doubling doubling-rust nested nested-rust cycle-rust long".split(),
)
def test_a_name_stays_mangled(tmp_path, name):
    source = f".globl {name}\n.type {name},@function\n{name}: nop\n"
    run("gcc", "-c", "-xassembler", "-", "-o", tmp_path / "a.o", input=source)
    assert f": {name}+0x0" in capped("symbolize", "-e", tmp_path / "a.o", 0).stdout


# Cycles and endless nesting


def test_an_argument_file_that_names_itself(tmp_path):
    written(tmp_path / "a", b"0 " * 100_000 + b"@b")
    written(tmp_path / "b", b"@./a")
    assert "names itself" in capped("addr2line", "@a", cwd=tmp_path, status=1).stderr


def test_argument_files_that_double(tmp_path):
    for level in range(40):
        written(tmp_path / str(level), b"@%d @%d" % (level + 1, level + 1))
    assert "more than 2000 @files" in capped("addr2line", "@0", cwd=tmp_path, status=1).stderr


@pytest.mark.parametrize("command", ["crash", "inspect --symbol-path"])
def test_folders(zoo, tmp_path, command):
    deepest = tmp_path.joinpath(*"d" * 100)
    deepest.mkdir(parents=True)
    for name in "xyz":
        (tmp_path / "d" / name).symlink_to(tmp_path)
    program = [zoo / "build-id/bin"] if command != "crash" else []
    assert "64" in capped(*command.split(), tmp_path, *program, status=None).stderr


def test_inlined_calls_in_breakpad(tmp_path):
    calls = b"".join(b"INLINE %d 1 0 0 1000 4\n" % depth for depth in range(100_000))
    start = MODULE + b"FILE 0 a.c\nINLINE_ORIGIN 0 f\nFUNC 1000 4 0 f\n"
    done = capped("symbolize", "-e", written(tmp_path / "sym", start + calls), 1000, status=1)
    assert "line 1029: inlined calls nest more than 1024 deep" in done.stderr


def test_inlined_calls_in_gsym(tmp_path):
    calls = struct.pack("<BBBBIBB", 1, 0, 4, 1, 1, 0, 1) * 100_000
    header = struct.pack("<IHBBQIII20x", 0x4753594D, 1, 4, 0, 0x1000, 1, 68, 4)
    tables = struct.pack("<III8x4s", 0, 72, 1, b"\0f")
    function = struct.pack("<IIII", 4, 1, 2, len(calls)) + calls + bytes(8)
    done = capped("symbolize", "-e", written(tmp_path / "gsym", header + tables + function), 1000)
    assert "inlined calls nest more than 1024 deep" in done.stderr


@pytest.mark.slow
def test_a_stack(tmp_path):
    command = ["sh", "-c", 'ulimit -s unlimited; exec "$@"', "sh", cores.build(tmp_path)]
    with hung(*command, "wait-deep", "1100000") as process:
        assert "deeper than the limit" in capped("stack", process.pid).stdout


@pytest.mark.parametrize(
    "rule",
    [".cfi_escape 0x0f, 3, 0x2f, 0xfd, 0xff", ".cfi_def_cfa_offset 0; .cfi_same_value rip"],
    ids=["an expression that jumps to itself", "a frame that is its own caller"],
)
def test_rules_for_unwinding(tmp_path, rule):
    source = f"""
        .globl main; .type main, @function
        main: .cfi_startproc; {rule}
            push %rax; lea ready(%rip), %rsi; mov $1, %edi; mov $6, %edx; call write
        1:  call pause; jmp 1b
        .cfi_endproc; .size main, . - main
        ready: .ascii "ready\\n"
    """
    run("gcc", "-xassembler", "-", "-znoexecstack", input=source, cwd=tmp_path)
    with hung(tmp_path / "a.out") as process:
        [thread] = json.loads(capped("stack", "--format=json", process.pid).stdout)["threads"]
    assert [frame["symbol"] for frame in thread["stack"]].count("main") == 1
    assert thread["note"]


@pytest.mark.slow
def test_a_future_that_awaits_itself():
    need("rustc")
    with hung(rustc_program("tree_handmade"), "damaged") as process:
        assert "corrupt" in capped("async", "tree", "--pid", process.pid).stdout
