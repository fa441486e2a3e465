"""libsymtrail-trace as a simulator gets it. tests/unit has what it writes to a file."""

import json
import re
import signal

import pytest

from support import riscv
from support.tools import BUILD, PROGRAMS, ROOT, need, run, symtrail

pytestmark = pytest.mark.unsanitized  # the clients are built here, without a sanitizer

NEST = PROGRAMS / "record/nest.c"
FAILING_LINE = 1 + NEST.read_text().split("/* the failing line */")[0].count("\n")
COMPRESSED_RET = 0x8082
INCLUDE = f"-I{ROOT}/include"
SHARED_LIBRARY = [f"-L{BUILD}", "-lsymtrail-trace", f"-Wl,-rpath,{BUILD}"]
STATIC_LIBRARY = [
    BUILD / "libsymtrail-trace.a",
    "-lisal",
    "-lzstd",
    "-llzma",
    "-liberty",
    "-pthread",
    "-ldl",
]


def build_client(out, language, libraries):
    compiler, *flags = language.split()
    flags += ["-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Werror", INCLUDE]
    run(need(compiler), *flags, PROGRAMS / "record/client.c", "-xnone", *libraries, "-o", out)
    return out


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    return build_client(tmp_path_factory.mktemp("client") / "c", "gcc -std=c99", SHARED_LIBRARY)


@pytest.mark.parametrize(
    "name", ["libsymtrail-trace.a", "libsymtrail-trace.so", "difftest-rv32.so"]
)
def test_a_simulator_gets_no_code_of_the_commands(name):
    names = {line.split()[-1] for line in run("nm", BUILD / name).stdout.splitlines() if line}
    commands = r"st_(die_of_memory|trace_open|trace_format_|log_|cache_model|predictor|diff_logs"
    commands += (
        r"|export_(perfetto|champsim|dinero)|profile_|blame|record$|walk_calls|catch_signals)"
    )
    assert sorted(name for name in names if re.match(commands, name)) == []
    assert names & {"symtrail_trace_open", "difftest_exec"}


def instructions(trace):
    done = symtrail("trace", "show", "--format", "json", trace)
    assert done.stderr == ""
    return [json.loads(line) for line in done.stdout.splitlines()]


@pytest.fixture(scope="module")
def failing(tmp_path_factory):
    """A program with compressed instructions, and what it runs up to an illegal one."""
    folder = tmp_path_factory.mktemp("failing")
    program = riscv.build(folder / "elf", NEST, bare=False, flags=["-O1", "-DFAILS"])
    symtrail("trace", "record", "-o", "trace", program, cwd=folder)
    return program, [f"i {row['pc']} {row['bits']}\n" for row in instructions(folder / "trace")]


def ring(report):
    return [int(index) for index in re.findall(r"^(?:-->)? +(\d+) ", report, re.M)]


def stack(report):
    names = []
    for name, more in re.findall(r"^ +(?:#\d+ +\w+ +(\w+)|the same, (\d+) more)", report, re.M):
        names += [name] if name else names[-1:] * int(more)
    return names


@pytest.mark.parametrize("size", [1, 16, 3000])
def test_a_failure_prints_the_ring_and_the_stack(client, failing, tmp_path, size):
    program, steps = failing
    script = "".join(steps) + "f 0 0\n"
    report = run(
        client, program, size, "trace", input=script, cwd=tmp_path, status=-signal.SIGABRT
    ).stdout
    assert report.startswith("it failed\n")
    assert ring(report) == [*range(len(steps) - size, len(steps))]
    assert re.search(rf"^--> .* unimp +inner nest.c:{FAILING_LINE}\ncall stack", report, re.M)
    assert stack(report) == ["inner", "outer", "main", "_start"]

    # The file has all that ran, although the simulator aborted, and knows its program.
    rows = instructions(tmp_path / "trace")
    assert [f"i {row['pc']} {row['bits']}\n" for row in rows] == steps
    assert rows[-1]["function"] == "inner"


def test_cycles_reach_the_report_and_the_file(client, failing, tmp_path):
    """Every third instruction is not told of, and so shares the cycle of the one before."""
    program, steps = failing
    cycles = [2**33 + 7 * (index - (index % 3 == 2)) for index in range(len(steps))]
    script = "".join(
        step + f"c {cycle:x} 0\n" * (index % 3 != 2)
        for index, (step, cycle) in enumerate(zip(steps, cycles, strict=True))
    )
    report = run(client, program, 4, "trace", input=script + "l 0 0\n", cwd=tmp_path).stdout
    assert [int(cycle) for cycle in re.findall(r"cycle (\d+)", report)] == cycles[-4:]
    assert [row["cycle"] for row in instructions(tmp_path / "trace")] == cycles


def test_the_stack_is_right_at_any_instruction(client, failing):
    """A look empties the slots, so the gaps between looks put jumps in every place among them."""
    program, steps = failing
    entries = {riscv.symbols(program)[name]: name for name in ("main", "sum", "outer", "inner")}
    looks = {*range(200), *range(200, 4000, 131), *range(4000, len(steps), 2203)}
    script, calls, expected = "", ["_start"], []
    for index, step in enumerate(steps):
        pc, bits = (int(word, 16) for word in step.split()[1:])
        if pc in entries:
            calls.append(entries[pc])
        script += step + "l 0 0\n" * (index in looks)
        expected += [calls[::-1]] * (index in looks)
        if bits == COMPRESSED_RET:
            calls.pop()
    reports = run(client, program, 1, input=script).stdout.split("call stack")[1:]
    assert [*map(stack, reports)] == expected


def test_traps_and_harts_have_their_own_frames(client, failing):
    program, steps = failing
    at = riscv.symbols(program)
    first = next(i for i, step in enumerate(steps) if int(step.split()[1], 16) == at["sum"])
    script = "".join(steps[:first]) + f"t 80000007 {at['sum']:x}\n"
    script += "h 5 0\n" + steps[0] + "l 0 0\nh 0 0\n"
    script += f"i {at['hart_main']:x} 30200073\nl 0 0\n" + steps[first] + "l 0 0\n"
    reports = run(client, program, 1, input=script).stdout.split("call stack")[1:]
    interrupted = ["sum", "main", "_start"]
    assert [*map(stack, reports)] == [["_start"], ["hart_main", *interrupted], interrupted]


def test_another_build_is_reported(client, failing):
    program, steps = failing
    report = run(client, program, 4, input=f"l 0 0\ni {steps[0].split()[1]} 13\nl 0 0\n").stdout
    assert report.startswith("No instruction has run.\nwarning: at 0x10000 the code is 00000013")


def test_another_build_gives_no_names(client, failing, tmp_path):
    _, steps = failing
    other = riscv.build(
        tmp_path / "other", NEST, bare=False, flags=["-O0", "-fno-inline"], extensions="im"
    )
    report = run(client, other, 16, input="".join(steps) + "l 0 0\n").stdout
    assert f"{other} is another build" in report and "[other does not match]" in report
    assert "nest.c" not in report


def test_a_trace_that_is_off_does_nothing(client):
    done = run(client, "/no/such", 1, input="i 0 13\nt 2 0\nh 1 0\nf 0 0\n")
    assert done.stdout == "/no/such: No such file or directory\n"


def test_the_static_library_links_into_a_cpp_client(failing, tmp_path):
    program, steps = failing
    client = build_client(tmp_path / "client", "g++ -xc++ -std=c++11", STATIC_LIBRARY)
    assert stack(run(client, program, 1, input="".join(steps) + "l 0 0\n").stdout)[0] == "inner"


def test_the_shared_library_exports_what_the_headers_declare():
    table = run("nm", "-D", "--defined-only", BUILD / "libsymtrail-trace.so").stdout
    code = "".join(
        (ROOT / "include/symtrail" / name).read_text() for name in ("trace.h", "difftest.h")
    )
    declared = re.findall(r"^(?!static|/)\w.*?\b(symtrail_\w+)\(", code, re.M)
    assert set(re.findall(r" [TDBR] (\w+)", table)) == set(declared)


@pytest.mark.slow
def test_a_verilator_bench(tmp_path):
    sources = [PROGRAMS / "verilator" / name for name in ("core.v", "bench.cpp")]
    flags = [
        "-CFLAGS",
        INCLUDE,
        "-LDFLAGS",
        " ".join(SHARED_LIBRARY),
        "-MAKEFLAGS",
        "OPT_GLOBAL=-O0",
    ]
    run(need("verilator"), "--cc", "--exe", "--build", *sources, *flags, cwd=tmp_path)

    def simulate(*defines, status):
        program = riscv.build(tmp_path / "elf", NEST, extensions="i", flags=["-O1", *defines])
        run("riscv64-unknown-elf-objcopy", "-Obinary", program, "image", cwd=tmp_path)
        return run("obj_dir/Vcore", "image", program, "core", cwd=tmp_path, status=status).stdout

    report = simulate("-DFAILS", status=1)
    assert re.search(rf"^--> .* inner nest.c:{FAILING_LINE}$", report, re.M)
    assert stack(report) == ["inner", "outer", "main", "_start"]

    assert simulate(status=0) == ""
    symtrail("trace", "record", "-o", "qemu", "elf", cwd=tmp_path)
    core, qemu = (
        [
            (
                row["pc"],
                row["bits"],
                [(each["op"], each["address"], each["size"]) for each in row["mem"]],
            )
            for row in instructions(tmp_path / name)
        ]
        for name in ("core", "qemu")
    )
    assert len(core) > 5000
    assert core == qemu[6:]  # QEMU's machine has reset code
