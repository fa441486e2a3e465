"""A kernel with processes, and three programs at one address, under QEMU."""

from collections import Counter

import pytest

from support import riscv
from support.calls import json_lines
from support.tools import need, run, symtrail

pytestmark = pytest.mark.slow

NAMES = ("ls", "wc", "cat")
NO_S_REGISTERS = [f"-ffixed-s{number}" for number in range(12)]


@pytest.fixture(scope="module")
def system(tmp_path_factory):
    """The folder, and the flags that name its programs."""
    folder = tmp_path_factory.mktemp("system")
    for value, name in enumerate(NAMES):
        run(
            *(need("riscv64-unknown-elf-gcc"), "-O0", "-g", "-march=rv64imac", "-mabi=lp64"),
            *("-nostdlib", f"-DNAME={name}", f"-DVALUE={value}", riscv.RUNTIME / "system_user.c"),
            *(f"-T{riscv.RUNTIME / 'link.ld'}", "-Wl,--defsym=BASE=0x10000", "-o", folder / name),
            *("-fomit-frame-pointer", *NO_S_REGISTERS),
        )
        run(need("riscv64-unknown-elf-objcopy"), "-Obinary", folder / name, folder / f"{name}.bin")
    flags = ["-O0", "-fomit-frame-pointer", f"-Wa,-I{folder}", *NO_S_REGISTERS]
    kernel = riscv.build(
        folder / "kernel", "system_kernel.c", "system_kernel.S", xlen=64, flags=flags
    )
    symtrail("trace", "record", "-o", folder / "recorded", kernel)
    riscv.qemu_log(kernel, folder / "logged", items="exec,nochain,int,in_asm,cpu")
    return folder, [f"--elf={folder / name}" for name in ("kernel", *NAMES)]


@pytest.mark.parametrize("log", ["recorded", "logged"])
def test_each_process_is_one_context_with_its_own_names(system, log):
    folder, flags = system
    events = json_lines("calls", *flags, folder / log)
    work = Counter(
        (event["context"], event["function"], event["depth"])
        for event in events
        if event["event"] == "call" and event["function"].endswith("_work")
    )
    assert work == {(1, "ls_work", 1): 3, (2, "wc_work", 1): 3, (2, "cat_work", 1): 3}
    assert {event["context"] for event in events} == {0, 1, 2}
    assert not any("guessed" in event for event in events)

    # The trampoline has its names at the address where it runs, and the way back is no trap.
    traps = [event for event in events if event["event"] == "trap"]
    assert Counter((each["function"], each["address"]) for each in traps) == {
        ("from_user", "0x13000"): 12
    }
    unwound = {event["function"] for event in events if "unwound" in event}
    assert not unwound & {"ls_work", "wc_work", "cat_work"}


def test_code_that_programs_share_is_charged_to_the_one_that_runs(system):
    folder, flags = system
    rows = json_lines("profile", *flags, folder / "recorded")
    calls = {row["module"]: row["calls"] for row in rows if row["function"] == "system_call"}
    assert calls == {str(folder / name): 4 for name in NAMES}
    assert "_start [wc]" in symtrail("trace", "profile", *flags, folder / "recorded").stdout


def test_a_program_that_is_not_given_gets_no_other_s_names(system):
    folder, flags = system
    events = json_lines("calls", *flags[:-1], folder / "recorded", warnings=True)
    work = Counter(e["function"] for e in events if e["event"] == "call" and e["depth"] == 1)
    assert (work["ls_work"], work["wc_work"]) == (3, 3)
