"""Real cores of tests/programs/dies.c, and what we and GDB make of them."""

import json
import resource
import tempfile
from pathlib import Path

import pytest

from support.tools import PROGRAMS, ROOT, need, run, symtrail

GDB_FLAGS = ["-nx", "-batch", "-iex", "set auto-load off", "-iex", "set debug-file-directory /none"]

TO_MAIN = ["inner", "outer", "middle", "main"]

# For each way to die, the program's own functions on the crashed thread's stack.
CHAINS = {
    "fault": ["fault", *TO_MAIN],
    "abort": ["aborts", *TO_MAIN],
    "null": ["calls_null", *TO_MAIN],
    "realign": ["fault", "realigns_by", "realigns", *TO_MAIN],
    "handler": ["aborts", "handler", "fault", *TO_MAIN],
    "altstack": ["aborts", "handler", "fault", *TO_MAIN],
    "null-handler": ["aborts", "handler", "calls_null", *TO_MAIN],
    "threads": ["fault", "inner", "outer", "middle", "faulter"],
}


def build(folder, *flags, compiler="gcc", source="dies.c", name="dies"):
    flags = ["-g", "-O2", "-fomit-frame-pointer", "-w", "-pthread", *flags]
    run(need(compiler), *flags, PROGRAMS / source, "-o", folder / name, cwd=folder)
    return folder / name


def build_i386(folder, *flags):
    """It runs on this kernel, with the cross compiler's libraries."""
    libraries = "/usr/i686-linux-gnu/lib"
    dynamic = [f"-Wl,-rpath={libraries},--dynamic-linker={libraries}/ld-linux.so.2"]
    program = build(
        folder, *flags, *dynamic * ("-static" not in flags), compiler="i686-linux-gnu-gcc"
    )
    try:
        run(program, "nothing")
    except OSError:
        pytest.skip("the kernel runs no i386 programs")
    return program


def kernel_writes_cores():
    pattern = Path("/proc/sys/kernel/core_pattern").read_text()
    return not set(pattern) & set("|@/") and resource.getrlimit(resource.RLIMIT_CORE)[1] != 0


def allow_cores():
    """For preexec_fn. The stack is small, so that an overflow is quick."""
    resource.setrlimit(resource.RLIMIT_CORE, (resource.getrlimit(resource.RLIMIT_CORE)[1],) * 2)
    resource.setrlimit(resource.RLIMIT_STACK, (1 << 20, 1 << 20))


def only_guest_cores():
    """QEMU dies of its guest's signal, and a core of its own would be of no use."""
    allow_cores()
    Path("/proc/self/coredump_filter").write_text("0")


def gdb_commands(*commands):
    return [word for command in commands for word in ("-ex", command)]


def past_handler(arguments):
    """The GDB commands that let a mode's signal handler run."""
    return ["continue" for word in arguments if word.endswith(("handler", "altstack"))]


def gdb_core(program, *arguments):
    """A core that GDB takes at the signal which would end the program."""
    core = Path(tempfile.mkdtemp(dir=program.parent)) / "core"
    flags = gdb_commands("run", *past_handler(arguments), f"gcore {core}", "kill")
    run(need("gdb"), *GDB_FLAGS, *flags, "--args", program, *arguments, preexec_fn=allow_cores)
    return core


def make_core(program, *arguments):
    """The kernel's core where that lands in the working folder, else GDB's."""
    if not kernel_writes_cores():
        return gdb_core(program, *arguments)
    folder = Path(tempfile.mkdtemp(dir=program.parent))
    assert run(program, *arguments, cwd=folder, preexec_fn=allow_cores, status=None).returncode < 0
    (core,) = folder.iterdir()
    return core


def qemu_core(folder, *command):
    """The core that qemu-user writes for its guest."""
    if resource.getrlimit(resource.RLIMIT_CORE)[1] == 0:
        pytest.skip("the hard limit on the size of cores is 0")
    run(*command, cwd=folder, preexec_fn=only_guest_cores, status=None)
    (core,) = folder.glob("qemu_*.core")
    return core


def report(core, *flags):
    """The JSON object of one core, and what was said on standard error."""
    done = symtrail("crash", "--format", "json", *flags, core)
    return json.loads(done.stdout), done.stderr


def crashed_thread(crash):
    (thread,) = (thread for thread in crash["threads"] if thread["crashed"])
    return thread


def on_stack(thread):
    """Its frames, with those that a recursion repeats, and without those of tail calls."""
    frames = []
    for frame in thread["stack"]:
        if "repeats" in frame:
            frames += frames[-frame["period"] :] * (frame["repeats"] // frame["period"])
        else:
            frames.append(frame)
    return [frame for frame in frames if not frame.get("tail_call")]


def addresses(thread):
    return [int(frame["address"], 16) for frame in on_stack(thread)]


def own_functions(thread, source="dies.c"):
    levels = (level for frame in on_stack(thread) for level in frame["frames"])
    return [level["function"] for level in levels if (level["file"] or "").endswith(source)]


def gdb_stacks(program, core, *settings, debugger="gdb"):
    early = [word for setting in settings for word in ("-iex", setting)]
    script = ROOT / "tests/support/gdb_frames.py"
    output = run(need(debugger), *GDB_FLAGS, *early, "-x", script, program, core).stdout
    return {int(tid): stack for tid, stack in json.loads(output.splitlines()[-1]).items()}


def assert_same_as_gdb(crash, stacks):
    """All threads have the same frames, and those in dies.c the same functions and lines."""
    assert {thread["tid"] for thread in crash["threads"]} == set(stacks)
    for thread in crash["threads"]:
        theirs = stacks[thread["tid"]]
        assert addresses(thread) == [pc for pc, _ in theirs]
        for frame, (_, levels) in zip(on_stack(thread), theirs, strict=True):
            if own_functions({"stack": [frame]}):
                assert [[level["function"], level["line"]] for level in frame["frames"]] == levels
