"""Cores of AArch64 and RISC-V programs that ran under qemu-user."""

import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from support import cores
from support.cores import CHAINS, TO_MAIN, addresses, crashed_thread, own_functions
from support.tools import ROOT, TIMEOUT, need, run

pytestmark = pytest.mark.slow

MACHINES = ["aarch64", "riscv64"]
TABLES = "-fasynchronous-unwind-tables"
NO_TABLES = ["-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]


def sysroot(machine):
    return f"/usr/{machine}-linux-gnu"


def build(machine, folder, *flags, driver="gcc", **options):
    return cores.build(folder, *flags, compiler=f"{machine}-linux-gnu-{driver}", **options)


def qemu(machine):
    return [need(f"qemu-{machine}"), "-s", "262144", "-L", sysroot(machine)]


def core_by_qemu(machine, folder, program, arguments):
    return cores.qemu_core(folder, *qemu(machine), program, *arguments)


def core_by_gdb_stub(machine, folder, program, arguments):
    command = [*qemu(machine), "-g", "socket", program, *arguments]
    with subprocess.Popen(command, cwd=folder, preexec_fn=cores.only_guest_cores) as guest:
        try:
            deadline = time.monotonic() + TIMEOUT
            while not (folder / "socket").exists():
                assert guest.poll() is None and time.monotonic() < deadline
                time.sleep(0.01)
            script = f"source {ROOT}/tests/support/gdb_riscv_core.py"
            steps = [f"set sysroot {sysroot(machine)}", "target remote socket", "continue"]
            flags = cores.gdb_commands(*steps, *cores.past_handler(arguments), script, "kill")
            environment = {**os.environ, "QEMU_PID": str(guest.pid)}
            debugger = need("gdb-multiarch")
            run(debugger, *cores.GDB_FLAGS, *flags, program, cwd=folder, env=environment)
        finally:
            guest.kill()
    return folder / "core"


def crash_of(machine, program, *arguments):
    """Our report of a new core, and the core."""
    folder = Path(tempfile.mkdtemp(dir=program.parent))
    take = core_by_gdb_stub if machine == "riscv64" else core_by_qemu
    core = take(machine, folder, program, arguments)
    return cores.report(core, "--exe", program, "--sysroot", sysroot(machine))[0], core


def gdb_stacks(machine, program, core):
    setting = f"set sysroot {sysroot(machine)}"
    return cores.gdb_stacks(program, core, setting, debugger="gdb-multiarch")


@pytest.fixture(scope="module", params=MACHINES)
def machine(request):
    return request.param


@pytest.fixture(scope="module")
def program(machine, tmp_path_factory):
    return build(machine, tmp_path_factory.mktemp(machine))


@pytest.fixture(scope="module", params=["-static", "-no-pie"])
def fixed_program(machine, tmp_path_factory, request):
    """GDB cannot place a PIE whose headers the core lacks."""
    return build(machine, tmp_path_factory.mktemp(machine), request.param), request.param


@pytest.mark.parametrize("mode", CHAINS)
def test_frames_are_the_known_chain_and_gdbs(machine, fixed_program, mode):
    program, linking = fixed_program
    crash, core = crash_of(machine, program, mode)
    assert own_functions(crashed_thread(crash)) == CHAINS[mode]

    # GDB 13 hangs at QEMU's AArch64 signal frames, and gives up in RISC-V's stripped C library.
    if not (cores.past_handler([mode]) if machine == "aarch64" else linking == "-no-pie"):
        cores.assert_same_as_gdb(crash, gdb_stacks(machine, program, core))


@pytest.mark.parametrize("mode", ["handler", "threads"])
def test_pie_and_its_libraries_are_placed(machine, program, mode):
    crash, _ = crash_of(machine, program, mode)
    assert own_functions(crashed_thread(crash)) == CHAINS[mode]
    for thread in crash["threads"]:
        assert own_functions(thread)[-1] in ("main", "worker", "faulter")


@pytest.mark.parametrize("flags", [["-no-pie", TABLES], NO_TABLES, ["-O0"]], ids=" ".join)
def test_ways_to_build(machine, tmp_path, flags):
    thread = crashed_thread(crash_of(machine, build(machine, tmp_path, *flags), "handler")[0])
    assert (own_functions(thread), thread.get("note")) == (CHAINS["handler"], None)


@pytest.mark.parametrize("mode", ["handler", "realign"])
def test_code_without_rules(machine, tmp_path, mode):
    """AArch64 keeps frame pointers; on RISC-V the instructions tell."""
    kept = ["-fno-omit-frame-pointer"] * (machine == "aarch64")
    program = build(machine, tmp_path, *NO_TABLES, *kept)
    run(f"{machine}-linux-gnu-objcopy", "--remove-section=.debug_frame", program)
    thread = crashed_thread(crash_of(machine, program, mode)[0])
    assert own_functions(thread) == CHAINS[mode]
    assert thread["stack"][-1]["symbol"] == "_start"


def test_uncaught_exception(machine, tmp_path):
    program = build(machine, tmp_path, driver="g++", source="uncaught.cc")
    names = own_functions(crashed_thread(crash_of(machine, program)[0]), "uncaught.cc")
    assert [name.split("(")[0] for name in names] == [
        "shop::Shelf<int>::take",
        "shop::sell",
        "main",
    ]


def test_overflow(machine, program):
    thread = crashed_thread(crash_of(machine, program, "overflow")[0])
    *deep, last = own_functions(thread)
    assert (set(deep), last, thread.get("note")) == ({"recurses"}, "main", None)
    assert len(deep) > 8000


def test_overflow_in_a_routine_that_saves_registers(tmp_path):
    """It is called by t0, before its caller has a frame or has saved ra."""
    (tmp_path / "a.c").write_text(
        "volatile int sink;\n"
        "__attribute__((noipa)) void recurses(void) { recurses(); sink++; }\n"
        "int main(void) { recurses(); return sink; }\n"
    )
    flags = ["-g", "-O2", "-msave-restore", "-no-pie", TABLES]
    run(need("riscv64-linux-gnu-gcc"), *flags, "a.c", cwd=tmp_path)
    thread = crashed_thread(crash_of("riscv64", tmp_path / "a.out")[0])
    assert thread["stack"][0]["symbol"].startswith("__riscv_save_")
    *deep, last = own_functions(thread, "a.c")
    assert (set(deep), last) == ({"recurses"}, "main")


@pytest.mark.parametrize(("mode", "count"), [("smash", 2), ("smash-return", 1), ("smash-code", 2)])
def test_smashed_stack(machine, program, mode, count):
    thread = crashed_thread(crash_of(machine, program, mode)[0])
    assert len(thread["stack"]) == count
    assert "may be overwritten" in thread["note"]


def test_signed_return_addresses(tmp_path):
    program = build("aarch64", tmp_path, "-mbranch-protection=pac-ret+leaf")
    crash, core = crash_of("aarch64", program, "abort")
    thread = crashed_thread(crash)
    assert (own_functions(thread), thread.get("note")) == (["aborts", *TO_MAIN], None)

    # A signature of 7 bits can be zero by chance, but hardly all of them.
    words = set(memoryview(core.read_bytes()).cast("Q"))
    assert any(word >> 48 and word % 2**48 in addresses(thread) for word in words)


def test_wrong_files_are_refused_without_build_ids(tmp_path):
    program = build("aarch64", tmp_path)
    _, core = crash_of("aarch64", program, "abort")

    other = build("aarch64", tmp_path, "-fstack-protector-all", name="other")
    crash, warnings = cores.report(core, "--exe", other, "--sysroot", sysroot("aarch64"))
    assert "not the build that the process ran" in warnings
    assert {frame["symbol"] for frame in crashed_thread(crash)["stack"]} == {None}

    (tmp_path / "root/lib").mkdir(parents=True)
    shutil.copy(f"{sysroot('aarch64')}/lib/libm.so.6", tmp_path / "root/lib/libc.so.6")
    crash, _ = cores.report(core, "--exe", program, "--sysroot", tmp_path / "root")
    assert crashed_thread(crash)["stack"][0]["reason"] == "module_mismatched"
