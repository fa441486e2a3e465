"""The fuzzer's working folder: the whole, sound files that some targets need beside their input."""

import shutil
import subprocess
from collections import Counter

from fuzz.seeds import FUZZER, KIB, PROGRAM, RECORDED, ROOT, ZOO, matching, spread

FOLDER = FUZZER.parent / "fixtures"
INPUT = "/proc/self/fd/0"
MOST_HUNG = 32
MOST_OF_ONE_NAME = 2
RISCV_AT_RAM = PROGRAM + rb".\xf3\0.{4}\0\0\0\x80"


def lay_out_split() -> None:
    """Each program's second file is the input. None may lead back to the zoo's."""
    for name, case, second in [
        ("dwo", "split-dwo", "bin-main.dwo"),
        ("dwp", "split-dwp", "bin.dwp"),
        ("dwz", "dwz-alt", "common.debug"),
    ]:
        program = (ZOO / case / "bin").read_bytes().replace(case.encode(), case.upper().encode())
        (FOLDER / name).mkdir()
        (FOLDER / name / "bin").write_bytes(program)
        (FOLDER / name / second).symlink_to(INPUT)


def lay_out_hung() -> None:
    """The cores of Rust programs that are still where they ran."""
    (FOLDER / "hung").mkdir()
    command = [str(ROOT / "build/symtrail"), "async", "tree", "--core"]
    for core in spread(sorted(RECORDED.glob("async-tree/core-*")), MOST_HUNG):
        if subprocess.run([*command, str(core)], capture_output=True, check=False).returncode == 0:
            (FOLDER / "hung" / core.name).symlink_to(core)


def lay_out_crashed() -> None:
    """A file is sought among all of its name, so most are left to be found by their build id."""
    for tests in "crash_logs", "core", "core_cross", "analyze":
        for folder in RECORDED.glob(f"built/test_{tests}/*"):
            shutil.copytree(folder, FOLDER / "crashed" / folder.name, dirs_exist_ok=True)
    seen: Counter[str] = Counter()
    for path in sorted(FOLDER.glob("crashed/*/*")):
        seen[path.name] += 1
        if seen[path.name] > MOST_OF_ONE_NAME:
            path.rename(path.with_name(f"{seen[path.name]}-{path.name}"))


def lay_out() -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
    (FOLDER / "empty").mkdir(parents=True)
    lay_out_crashed()
    shutil.copy(ZOO / "cxx/bin", FOLDER / "program")
    (FOLDER / "riscv").write_bytes(max(matching(RISCV_AT_RAM, 32 * KIB, "trace-.*")(), key=len))
    lay_out_split()
    lay_out_hung()
