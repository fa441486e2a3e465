"""Each JSON output keeps its keys, and the types of their values. Any value may also be null."""

import os

import pytest

from support import calls, cores, crash_logs, difftest, profiles, profiling, riscv, rust, tracing
from support.futures import hung
from support.promises import FOLDER, hold, objects
from support.tools import BUILD, PROGRAMS, TIMEOUT, need, run, symtrail

pytestmark = pytest.mark.unsanitized

TYPES = {dict: "object", list: "list", str: "string", int: "number", float: "number", bool: "bool"}
NAMING_KEYS = {"type", "table"}  # they tell the lines of one output apart
STORED_TRACE = FOLDER / "stored/trace-1.symtrace"


def facts(value, path):
    if value is not None:
        yield f"{path} is {TYPES[type(value)]}"
    if isinstance(value, dict):
        for key, member in value.items():
            yield from facts(member, f"{path}.{key}".replace(".children[].", "."))
    elif isinstance(value, list):
        for item in value:
            yield from facts(item, f"{path}[]")


def hold_keys(output, lines):
    found = set()
    for line in lines:
        kind = "".join(line[key] for key in NAMING_KEYS & line.keys())
        found |= {fact for key, value in line.items() for fact in facts(value, f"{kind}.{key}")}
    hold("json.txt", output, found)


def lines_of(command, *arguments, **options):
    return objects(symtrail(*command.split(), "--format=json", *arguments, **options).stdout)


def hold_command(command, *arguments, **options):
    hold_keys(command, lines_of(command, *arguments, **options))


def test_symbolize():
    index = FOLDER / "stored/index-1.stidx"
    hold_command("symbolize", "-e", index, "0x107d", "0xffffff")


def test_inspect(zoo):
    program = zoo / "debuglink/bin"
    files = [zoo / case / "bin" for case in ("debuglink", "dwz-alt", "split-dwp", "build-id")]
    lines = [line for file in files for line in lines_of("inspect", file)]
    hold_keys("inspect", lines + lines_of("inspect", program, "main", "absent", status=None))


def test_normalize():
    with open("/proc/self/maps") as maps:
        code = next(line for line in maps if " r-xp " in line and "/" in line)
    hold_command("normalize", "--pid", os.getpid(), code.split("-")[0], "0")


def test_crash(tmp_path):
    app = crash_logs.build_program(tmp_path)
    library = tmp_path / "libvictim.so"
    log = crash_logs.tombstone(crash_logs.crash_of(app))
    log += f"""
==7==ERROR: AddressSanitizer: heap-use-after-free on address 0x10 at pc 0x1 bp 0x2 sp 0x3
READ of size 4 at 0x10 thread T0
    #0 0x7f0000000001  ({library}+0x1)

freed by thread T0 here:
    #0 0x7f0000000002  ({library}+0x2)

SUMMARY: AddressSanitizer: heap-use-after-free
BUG: kernel NULL pointer dereference, address: 0000000000000000
RIP: 0010:store+0x1/0x10
Call Trace:
 ? relay+0x1/0x10
"""
    (tmp_path / "empty").touch()
    hold_command("crash", "-", tmp_path / "empty", input=log, status=1)


def test_crash_core(tmp_path):
    causes = cores.build(tmp_path, compiler="g++", source="why/causes.cc")
    arguments = cores.build(tmp_path, "-O2", source="why/arguments.c", name="arguments")
    deaths = [(causes, "deadlock"), (causes, "overflow"), (arguments,)]
    lines = [lines_of("crash", "--locals", cores.make_core(*death))[0] for death in deaths]

    def is_own(frame):  # the others depend on the C library
        return frame.get("module") in (None, str(causes), str(arguments)) and "reason" not in frame

    for thread in (thread for line in lines for thread in line["threads"]):
        thread["stack"] = [*filter(is_own, thread["stack"])]
        thread.pop("note", None)
    hold_keys("crash of a core", lines)


def test_stack(tmp_path):
    with hung(cores.build(tmp_path), "wait") as process:
        [line] = lines_of("stack", process.pid)
    for thread in line["threads"]:  # the frames are a crash's, but depend on the C library
        thread["stack"] = []
        thread.pop("note", None)
    hold_keys("stack", [line])


def test_profile():
    hold_keys("profile", objects(profiles.example().text("json")))


def test_profile_stream(tmp_path):
    profiling.need_backend("perf")
    program = tmp_path / "profiled"
    run("gcc", "-pthread", PROGRAMS / "profiled.c", "-o", program, "-ldl")
    samples = lines_of("profile", "--stream", program, "shares", 100)
    hold_keys("profile --stream", [sample | {"kernel": [], "user": []} for sample in samples])


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """The arguments for a run of a program with names."""
    folder = tmp_path_factory.mktemp("recorded")
    program = riscv.build(folder / "matrix", "matrix.c", extensions="im")
    difftest.emulate(program, "--record", folder / "trace", "--limit", 2000, status=None)
    return ["--elf", program, folder / "trace"]


def test_trace_show(recorded):
    hold_keys(
        "trace show",
        lines_of("trace show", *recorded)
        + lines_of("trace show", "--last=1", *recorded)
        + lines_of("trace show", STORED_TRACE),
    )


def test_trace_calls(recorded, tmp_path):
    lines = lines_of("trace calls", *recorded) + lines_of("trace calls", STORED_TRACE)
    lines += lines_of("trace calls", "--values", *recorded)
    hold_keys("trace calls", lines + calls.random_story(tmp_path, 1).events())


def test_trace_writer(tmp_path):
    """An auipc of a1, a store there, and a store through a2, which is unknown."""
    bits = enumerate([0x00001597, 0x00B5A023, 0x00B62023])
    text = "".join(f"core   0: {0x80000000 + 4 * at:#x} ({each:#010x}) x\n" for at, each in bits)
    (tmp_path / "log").write_text(text)
    hold_command("trace writer", "--address=80001000", tmp_path / "log")


def test_trace_profile(recorded):
    hold_command("trace profile", *recorded)


TABLES = {
    "cache": "caches misses",
    "branch": "predictors branches",
    "mem": "totals variables lines strides reuse",
}


@pytest.mark.parametrize("command", TABLES)
def test_trace_models(recorded, command):
    choices = [[], *(["--table", name] for name in TABLES[command].split())]
    command = f"trace {command}"
    hold_keys(command, [row for flags in choices for row in lines_of(command, *flags, *recorded)])


def test_trace_diff(tmp_path):
    program = difftest.guest(tmp_path, "probes.S")
    runs = {"good": [], "short": ["--limit", 50], "lb": ["--bug", "lb"], "bge": ["--bug", "bge"]}
    lines = []
    for name, flags in runs.items():
        difftest.emulate(program, "--record", tmp_path / name, "--limit", 5000, *flags, status=None)
        logs = [tmp_path / name, tmp_path / "good"]
        lines += lines_of("trace diff", "--elf", program, *logs, status=None)
    lines += lines_of("trace diff", "--stop", "main", logs[0])

    # A core without M, which then exits through tohost.
    (tmp_path / "symbols").write_text("00000100 D tohost\n")
    rows = [(0, "csrwi mtvec, 16", ""), (16, "li a0, 1", "x10 0x00000001")]
    rows += [(20, "sw a0, 256(zero)", "mem 0x00000100 0x00000001")]
    log = [
        f"core 0: 3 {pc:#010x} ({difftest.encode(text):#010x}) {rest}" for pc, text, rest in rows
    ]
    log[1:1] = [f"core 0: 0x00000004 ({difftest.encode('div a0, a0, a0'):#010x}) div"]
    log[2:2] = ["core 0: exception trap_illegal_instruction, epc 0x00000004"]
    (tmp_path / "log").write_text("\n".join(log) + "\n")
    lines += lines_of("trace diff", "--symbols", tmp_path / "symbols", tmp_path / "log")
    assert (lines[-1]["exit_code"], lines[-1]["model"]["missing_extensions"]) == (0, ["m"])
    hold_keys("trace diff", lines)


@pytest.mark.slow
def test_trace_blame():
    need("riscv64-unknown-elf-gcc")
    test = ["--timeout", TIMEOUT, PROGRAMS / "blame/check.c", "-l", PROGRAMS / "blame/library"]
    lines = []
    for fault in ("-DSTRCMP_IS_BOOLEAN", "-DSHIFTS_TOO_FAR"):
        lines += lines_of("trace blame", *test, fault, "--", difftest.EMULATOR, status=3)
    hold_keys("trace blame", lines)


@pytest.mark.slow
def test_async_list():
    need("rustc")
    hold_command("async list", rust.rustc_program("traced"))


@pytest.mark.slow
def test_async_tree():
    need("rustc")
    with hung(rust.rustc_program("tree_handmade"), "queue") as process:
        lines = lines_of("async tree", "--locals", "--pid", process.pid)
    for name, scene in [("stuck", "leaves"), ("firmware", ""), ("web", "window")]:
        with hung(rust.service_program(name), scene) as process:
            lines += lines_of("async tree", "--pid", process.pid)
    hold_keys("async tree", lines)


def test_async_summary():
    need("cargo")
    snapshots, _ = tracing.trace("--wakes", rust.cargo_program("timed"), "relay")
    hold_keys("async trace summary", [snapshots[-1]["summary"]])


def test_async_trace():
    """Tracing needs privileges, so the snapshot is made up."""
    future = "0\t0\t0\t2\t1\t1\t1\t1\t1\tname\tfile\tplace\tnote\tlocal\n"
    call = "1\t1\t2\t3\t1\t0\t1\t0\t0\tname\t/registry/file\n"
    done = run(BUILD / "tests/internal/write_async", "json", input=f"{future}{call}!text\n.app\n")
    hold_keys("async trace", objects(done.stdout))
