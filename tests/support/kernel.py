"""The example kernel and embassy for bare-metal RISC-V, and QEMU with its GDB stub to run them.

It needs no pytest, so benchmarks use it too.
"""

import fcntl
import os
import re
import select
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
KERNEL = ROOT / "examples" / "kernel"
EMBASSY = ROOT / "tests" / "programs" / "embassy_riscv"
TOOLS = ["/usr/bin/rustc", "/usr/bin/cargo", "qemu-system-riscv64"]  # for need()
C_SOURCES = ROOT / "tests" / "programs" / "c_kernel"
GCC = "riscv64-linux-gnu-gcc"
FIRST_IMAGE, IMAGE_SIZE = 0x84000000, 0x800000  # as in the kernel's loader.rs
TIMEOUT = 120


@dataclass(frozen=True)
class System:
    xlen: int
    kernel: Path
    programs: tuple[Path, ...] = ()  # the kernel starts them one after the other

    @property
    def exe_flags(self) -> list[str]:
        return [f"--exe={path}" for path in dict.fromkeys([self.kernel, *self.programs])]


def _cargo(project: Path, xlen: int, profile: str, *flags: str) -> Path:
    """The folder with the project's programs."""
    target = f"riscv{xlen}imac-unknown-none-elf"
    folder = ROOT / "build" / "riscv" / "".join([project.name, *flags]).replace(" ", "+")
    folder.parent.mkdir(parents=True, exist_ok=True)
    release = ["--release"] if profile == "release" else []
    command = [str(ROOT / "scripts/riscv-cargo"), target, "build", f"--target-dir={folder}"]
    with open(folder.parent / f"{project.name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        done = subprocess.run(
            [*command, *release, *flags], cwd=project, capture_output=True, text=True
        )
    assert done.returncode == 0, done.stderr
    return folder / target / profile


@cache
def example(xlen: int = 64, profile: str = "debug", sv48: bool = False) -> System:
    """The kernel with `numbers` and `words`. Each ends with its reader waiting for ever."""
    folder = _cargo(KERNEL, xlen, profile, *(["--features=sv48"] if sv48 else []))
    return System(xlen, folder / "kernel", (folder / "numbers", folder / "words"))


@cache
def variant(features: str, xlen: int = 64, profile: str = "debug") -> System:
    """The example with features of its Cargo.toml files, such as "pie threads"."""
    folder = _cargo(KERNEL, xlen, profile, f"--features={features}")
    return System(xlen, folder / "kernel", (folder / "numbers", folder / "words"))


@cache
def in_c() -> System:
    """A kernel and a program in C, with the example's assembly, addresses and system calls.

    Beside them are `pie`, which is the same program, and `library.so`.
    """
    folder = ROOT / "build" / "riscv" / "c"
    folder.mkdir(parents=True, exist_ok=True)
    assembly = "".join((KERNEL / f"kernel/src/{it}.s").read_text() for it in ["start", "switch"])
    fixed = ["-fno-pie", "-no-pie", "-mcmodel=medany"]
    builds = {
        "kernel": ("kernel", "kernel/link.ld", [*fixed, "all.s"]),
        "program": ("program", "user/link.ld", fixed),
        "pie": ("program", "user/pie.ld", ["-fpie", "-pie", "-Wl,--no-dynamic-linker"]),
        "library.so": ("library", "user/pie.ld", ["-fpic", "-shared", "-Wl,-e0"]),
    }
    with tempfile.TemporaryDirectory(dir=folder) as work:
        Path(work, "all.s").write_text(assembly.format(WORD=8, start="start"))
        for name, (source, script, flags) in builds.items():
            command = [GCC, "-g", "-nostdlib", "-ffreestanding", "-mno-relax", *flags, "-o", name]
            command += ["-Wl,--build-id=none,--no-warn-rwx-segments,-znorelro"]
            command += [f"-T{KERNEL / script}", f"{C_SOURCES / source}.c"]
            subprocess.run(command, cwd=work, check=True)
            Path(work, name).replace(folder / name)
    return System(64, folder / "kernel", (folder / "program",))


DESIGNS = [  # in the order of tests/programs/kernel_designs.rs
    "shared",
    "exclusive",
    "indirect",
    "task",
    "killed",
    "zombie",
    "killed unseen",
    "unseen",
    "restarted",
    "threads",
    "bare waker",
    "lost waker",
    "asynchronous call",
    "in hand",
]


@cache
def _designs() -> Path:
    """The example kernel, in which tests/programs/kernel_designs.rs starts the programs."""
    project = ROOT / "build" / "riscv" / "source" / "designs"
    start = "executor::spawn(process::run_process(loader::load(image)))"
    module = f'#[path = "{ROOT}/tests/programs/kernel_designs.rs"]\npub mod designs;\n'
    project.mkdir(parents=True, exist_ok=True)
    with open(project.parent / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for source in filter(Path.is_file, KERNEL.rglob("*")):
            if "target" in source.relative_to(KERNEL).parts:
                continue
            text = source.read_text().replace(start, "process::designs::start(image)")
            text += module if source.name == "process.rs" else ""
            copy = project / source.relative_to(KERNEL)
            if not copy.exists() or copy.read_text() != text:
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_text(text)
    return _cargo(project, 64, "debug", "--package=kernel") / "kernel"


def design(name: str, argument: int = 0) -> tuple[System, list[str]]:
    """That kernel with `numbers`, and the flags that make QEMU choose one of DESIGNS."""
    word = argument << 8 | DESIGNS.index(name)
    choice = f"loader,addr={FIRST_IMAGE - 4096:#x},data={word},data-len=8"
    return System(64, _designs(), example().programs[:1]), ["-device", choice]


@cache
def embassy(profile: str = "debug") -> System:
    return System(32, _cargo(EMBASSY, 32, profile) / "ticks")


def line_of(path: Path, text: str) -> int:
    """The number of the only line that holds the text."""
    (number,) = (n for n, line in enumerate(path.read_text().splitlines(), 1) if text in line)
    return number


class Machine:
    """A running QEMU. `address` is the Unix socket of its stub."""

    def __init__(self, process: "subprocess.Popen[bytes]", address: str) -> None:
        self.process = process
        self.address = address
        self.console = ""

    def wait_for(self, pattern: str) -> "re.Match[str]":
        """Reads the console until it matches."""
        assert self.process.stdout
        while not (found := re.search(pattern, self.console)):
            ready = select.select([self.process.stdout], [], [], TIMEOUT)[0]
            more = os.read(self.process.stdout.fileno(), 65536) if ready else b""
            assert more, f"no {pattern!r} in: {self.console}"
            self.console += more.decode(errors="replace")
        return found

    def wait_until_idle(self) -> int:
        """Waits for the example to hang, and returns how many privilege switches it has made."""
        return int(self.wait_for(r"idle after (\d+) switches\n")[1])

    def polls(self, name: str) -> int:
        """The target's own last count: for "task 1", or for "numbers::reader"."""
        return int(re.findall(rf"{name} was polled (\d+) times", self.console)[-1])


def qemu_command(system: System, harts: int = 1) -> list[str]:
    """It has no stub yet, and its console is on standard output."""
    qemu = f"qemu-system-riscv{system.xlen}"
    command = [shutil.which(qemu) or qemu, "-M", "virt", "-bios", "none", "-smp", str(harts)]
    command += ["-display", "none", "-monitor", "none", "-serial", "stdio"]
    command += ["-kernel", str(system.kernel)]
    for index, program in enumerate(system.programs):
        address = FIRST_IMAGE + index * IMAGE_SIZE
        command += ["-device", f"loader,file={program},addr={address:#x},force-raw=on"]
    return command


def boot(
    system: System, harts: int = 1, halted: bool = True, flags: Sequence[str] = ()
) -> AbstractContextManager[Machine]:
    """Starts QEMU, and ends it afterwards. If `halted`, it waits at reset for a debugger."""
    return run_qemu([*qemu_command(system, harts), *flags, *(["-S"] if halted else [])])


@contextmanager
def run_qemu(command: list[str]) -> Iterator[Machine]:
    """We listen before QEMU starts, so that a debugger may connect at once."""
    with tempfile.TemporaryDirectory() as folder:
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(f"{folder}/stub")
            listener.listen()
            command += ["-chardev", f"socket,id=stub,fd={listener.fileno()},server=on,wait=off"]
            process = subprocess.Popen(
                [*command, "-gdb", "chardev:stub"],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                pass_fds=[listener.fileno()],
            )
        with process:
            try:
                yield Machine(process, f"{folder}/stub")
            finally:
                process.kill()
