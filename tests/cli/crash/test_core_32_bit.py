"""Cores of 32-bit Arm and i386 programs."""

import tempfile
from pathlib import Path

import pytest

from support import cores
from support.cores import addresses, crashed_thread, own_functions
from support.tools import BUILD, need, run, symtrail

pytestmark = pytest.mark.slow

ARM = "arm-linux-gnueabihf"
I386 = "i686-linux-gnu"
CHAINS = cores.CHAINS | {"info-handler": cores.CHAINS["handler"]}
COMMON_MODES = ["fault", "abort", "handler", "info-handler", "threads"]
NO_TABLES = ["-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]


def build(triple, folder, *flags, driver="gcc", **options):
    return cores.build(folder, *flags, compiler=f"{triple}-{driver}", **options)


def qemu_core(triple, program, *arguments):
    qemu = [need("qemu-arm" if triple == ARM else "qemu-i386"), "-s", "262144"]
    libraries = ["-L", f"/usr/{triple}", "-E", "LD_LIBRARY_PATH=/lib"]
    folder = Path(tempfile.mkdtemp(dir=program.parent))
    return cores.qemu_core(folder, *qemu, *libraries, program, *arguments)


def report(triple, core, program):
    return cores.report(core, "--exe", program, "--sysroot", f"/usr/{triple}")[0]


def stripped(triple, program, *flags):
    run(f"{triple}-strip", *flags, program, "-o", program.with_name("stripped"))
    return program.with_name("stripped")


def stacks_of(crash):
    return {thread["tid"]: (addresses(thread), thread.get("note")) for thread in crash["threads"]}


def assert_whole(crash, mode):
    assert own_functions(crashed_thread(crash)) == CHAINS[mode]
    assert [thread.get("note") for thread in crash["threads"]] == [None] * len(crash["threads"])


def cut_where_gdb_gives_up(crash, stacks):
    """It does in `clone`, at times with a pc of 0, and in parts of a stripped C library."""
    for thread in crash["threads"]:
        theirs = [frame for frame in stacks[thread["tid"]] if frame[0]]
        if theirs[0][1][0][0] == "clone":  # caught in the system call, where GDB invents callers
            del theirs[1:]
        stacks[thread["tid"]] = theirs
        assert not own_functions({"stack": thread["stack"][len(theirs) - 1 : len(theirs)]})
        del thread["stack"][len(theirs) :]


@pytest.fixture(
    scope="module",
    params=[
        f"{isa} {level} {linking}"
        for isa in ("-marm", "-mthumb")
        for level in ("-O0", "-O1", "-O2")
        for linking in ("-static", "-no-pie")
    ],
)
def arm_program(request, tmp_path_factory):
    """GDB cannot place a PIE whose headers the core lacks."""
    return build(ARM, tmp_path_factory.mktemp("arm"), "-funwind-tables", *request.param.split())


@pytest.mark.parametrize("mode", COMMON_MODES)
def test_arm_frames_are_gdbs_with_and_without_debug_data(arm_program, mode):
    core = qemu_core(ARM, arm_program, mode)
    crash = report(ARM, core, arm_program)
    assert_whole(crash, mode)

    assert stacks_of(report(ARM, core, stripped(ARM, arm_program))) == stacks_of(crash)

    # GDB 13 misreads QEMU's old-style signal frames.
    if mode == "handler":
        return
    setting = f"set sysroot /usr/{ARM}"
    theirs = cores.gdb_stacks(arm_program, core, setting, debugger="gdb-multiarch")
    if mode == "threads":
        cut_where_gdb_gives_up(crash, theirs)
    cores.assert_same_as_gdb(crash, theirs)


@pytest.fixture(
    scope="module",
    params=[
        (ARM, "-marm"),
        (ARM, "-mthumb"),
        (ARM, "-mthumb", "-O0", "-fno-omit-frame-pointer"),
        (ARM, "-marm", "-mapcs-frame", "-fno-omit-frame-pointer"),
        (I386,),
    ],
    ids=" ".join,
)
def without_tables(request, tmp_path_factory):
    triple, *flags = request.param
    return triple, build(triple, tmp_path_factory.mktemp("plain"), *NO_TABLES, *flags)


@pytest.mark.parametrize("mode", CHAINS)
def test_pie_without_any_rules(without_tables, mode):
    """Distributions build C for Arm in this way."""
    triple, program = without_tables
    core = qemu_core(triple, program, mode)
    crash = report(triple, core, program)
    assert_whole(crash, mode)
    bare = report(triple, core, stripped(triple, program, "--strip-debug"))
    assert stacks_of(bare) == stacks_of(crash)

    # Without symbols a stack may end early or lack frames, and then says so.
    for tid, (found, note) in stacks_of(report(triple, core, stripped(triple, program))).items():
        whole = stacks_of(crash)[tid][0]
        if "frame pointers were followed" in (note or ""):
            assert found == [address for address in whole if address in found]
        else:
            assert found == (whole[: len(found)] if note else whole)


@pytest.mark.parametrize("triple", [ARM, I386])
def test_uncaught_exception(triple, tmp_path):
    program = build(triple, tmp_path, driver="g++", source="uncaught.cc")
    core = qemu_core(triple, program)
    crash = report(triple, core, program)
    names = own_functions(crashed_thread(crash), "uncaught.cc")
    assert [name.split("(")[0] for name in names] == [
        "shop::Shelf<int>::take",
        "shop::sell",
        "main",
    ]
    assert stacks_of(report(triple, core, stripped(triple, program))) == stacks_of(crash)


@pytest.mark.parametrize("triple", [ARM, I386])
@pytest.mark.parametrize(("mode", "count"), [("smash", 2), ("smash-return", 1)])
def test_smashed_stack(triple, tmp_path, mode, count):
    program = build(triple, tmp_path)
    thread = crashed_thread(report(triple, qemu_core(triple, program, mode), program))
    assert len(thread["stack"]) == count
    assert "may be overwritten" in thread["note"]


@pytest.mark.parametrize("isa", ["-marm", "-mthumb"])
def test_overflow_in_a_prologue_where_exidx_does_not_hold(isa, tmp_path):
    program = build(ARM, tmp_path, isa, "-funwind-tables")
    core = qemu_core(ARM, program, "overflow")
    crash = report(ARM, core, program)
    *deep, last = own_functions(crashed_thread(crash))
    assert (set(deep), last, len(deep) > 8000) == ({"recurses"}, "main", True)
    assert stacks_of(report(ARM, core, stripped(ARM, program))) == stacks_of(crash)


@pytest.mark.parametrize("flags", [0, 4], ids=["old", "rt"])
def test_arm_trampoline_of_the_kernel(tmp_path, flags):
    """A handler without SA_RESTORER returns to a page that no file has."""
    (tmp_path / "a.c").write_text(
        "#include <stdlib.h>\n#include <sys/syscall.h>\n#include <unistd.h>\n"
        "void handler(void) { abort(); }\n"
        f"long action[5] = {{(long)handler, {flags}}};\n"
        "int main(void) { syscall(SYS_rt_sigaction, 11, action, 0, 8); return *(volatile int *)8; }"
    )
    program = build(ARM, tmp_path, source=tmp_path / "a.c")
    thread = crashed_thread(report(ARM, qemu_core(ARM, program), program))
    assert (own_functions(thread, "a.c"), thread.get("note")) == (["handler", "main"], None)


@pytest.fixture(scope="module", params=["-O0 -fno-omit-frame-pointer", "-O1 -static", "-O2"])
def i386_program(request, tmp_path_factory):
    return cores.build_i386(tmp_path_factory.mktemp("i386"), *request.param.split())


@pytest.mark.parametrize("take", [cores.make_core, cores.gdb_core])
@pytest.mark.parametrize("mode", CHAINS)
def test_i386_frames_are_gdbs_with_and_without_debug_data(i386_program, take, mode):
    core = take(i386_program, mode)
    crash = cores.report(core)[0]
    assert_whole(crash, mode)
    bare = cores.report(core, "--exe", stripped(I386, i386_program))[0]
    assert stacks_of(bare) == stacks_of(crash)

    theirs = cores.gdb_stacks(i386_program, core)
    if mode == "threads":
        cut_where_gdb_gives_up(crash, theirs)
    cores.assert_same_as_gdb(crash, theirs)


def test_async_refuses_a_machine_whose_futures_it_cannot_read(tmp_path):
    program = build(I386, tmp_path, "-static")
    core = qemu_core(I386, program, "fault")
    done = symtrail("async", "tree", "--core", core, "--exe", program, status=1)
    assert "futures cannot be read on i386" in done.stderr


@pytest.mark.parametrize("name", ["arm", "386"])
def test_go(tmp_path, monkeypatch, name):
    (tmp_path / "a.go").write_text(
        "package main\nvar p *int\n//go:noinline\nfunc poke() { *p = 1 }\nfunc main() { poke() }\n"
    )
    for key, value in {
        "GOARCH": name,
        "GOCACHE": BUILD / "go-cache",
        "GOTRACEBACK": "crash",
    }.items():
        monkeypatch.setenv(key, str(value))
    run(need("go"), "build", "a.go", cwd=tmp_path)
    program = tmp_path / "a"
    if name == "arm":
        core = cores.qemu_core(tmp_path, need("qemu-arm"), program)
    else:
        cores.build_i386(tmp_path)  # it skips the test if the kernel cannot run them
        core = cores.make_core(program)
    threads = cores.report(core, "--exe", program)[0]["threads"]
    assert ["main.poke", "main.main"] in [own_functions(thread, "/a.go") for thread in threads]
