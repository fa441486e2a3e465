"""symtrail trace blame, with real compilers and the example emulator."""

import json
import os
import select
import shutil
import signal
import subprocess

import pytest

from support.difftest import EMULATOR
from support.tools import BUILD, PROGRAMS, ROOT, SYMTRAIL, TIMEOUT, need, run, symtrail

SOURCES = PROGRAMS / "blame"
TEST = [SOURCES / "check.c", "-l", SOURCES / "library"]
PATIENT = ["--timeout", TIMEOUT]


@pytest.fixture(autouse=True)
def scratch(monkeypatch, tmp_path):
    """No run leaves anything behind."""
    need("riscv64-unknown-elf-gcc")
    (tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "scratch"))
    yield
    assert list((tmp_path / "scratch").iterdir()) == []


def blame(*flags, emulator=(EMULATOR,), test=TEST, **options):
    patient = [] if "--timeout" in flags else PATIENT
    return symtrail("trace", "blame", *patient, *test, *flags, "--", *emulator, **options)


def verdict(*flags, **options):
    done = blame("--format", "json", *flags, status=None, **options)
    assert done.stderr == ""
    result = json.loads(done.stdout)
    assert done.returncode == (0 if result["verdict"] == "none" else 3)
    return result


def qemu(xlen):
    flags = "-M virt -bios none -display none -serial stdio -monitor none -kernel {elf}"
    return [need(f"qemu-system-riscv{xlen}"), *flags.split()]


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


@pytest.mark.slow
def test_sound_layers_pass_whatever_their_files_are_called(tmp_path):
    shutil.copy(SOURCES / "check.c", tmp_path / "@a b;$(touch x).c")
    shutil.copytree(SOURCES / "library", tmp_path / "-my lib")
    result = verdict(test=["@a b;$(touch x).c", "--library=-my lib"], cwd=tmp_path)
    assert result["verdict"] == "none"
    assert [run["name"] for run in result["runs"]] == ["sanitized", "system", "library", "emulator"]
    assert not (tmp_path / "x").exists()


def test_an_input_that_memory_cannot_hold_leaves_no_folder(tmp_path):
    if not BUILD.samefile(ROOT / "build"):
        pytest.skip("a sanitizer or an emulator does not start in so little memory")
    (tmp_path / "input").write_bytes(bytes(4 << 20))  # four times that as a C string
    command = [SYMTRAIL, "trace", "blame", "--input", tmp_path / "input", *TEST, "--", EMULATOR]
    done = run(need("prlimit"), f"--data={20 << 20}", *command, status=1)
    assert "out of memory" in done.stderr


def test_the_test_is_blamed():
    result = verdict("-DEXPECTS_WRONGLY")
    assert result["verdict"] == "test"
    assert result["runs"][-1] == {"name": "system", "ending": "exit", "code": 7}


def test_the_library_is_blamed():
    result = verdict("-DSTRCMP_IS_BOOLEAN")
    assert (result["verdict"], result["line"], result["column"]) == ("library", 2, 10)
    assert (result["expected"], result["actual"]) == ("ordered: 1", "ordered: 0")


def test_the_emulator_is_blamed():
    text = blame(emulator=[EMULATOR, "--bug", "sra", "{elf}"], status=3).stdout
    assert text.startswith("The emulator is at fault")
    assert '"half: -4"' in text and f'"half: {2**31 - 4}"' in text


def test_undefined_behaviour_voids_the_verdict():
    result = verdict("-DSHIFTS_TOO_FAR", "-DSTRCMP_IS_BOOLEAN")
    assert result["verdict"] == "undefined"
    assert "check.c:25" in result["sanitizer"] and "shift exponent 40" in result["sanitizer"]


@pytest.mark.slow
def test_a_test_of_instructions_may_overflow_and_misalign():
    assert "was built with -fwrapv" in blame("-DOVERFLOWS").stdout
    broken = [EMULATOR, "--bug", "sra"]
    assert verdict("-DOVERFLOWS", emulator=broken)["verdict"] == "emulator"

    # An emulator that goes wrong there may be right to trap.
    assert verdict("-DMISALIGNS")["verdict"] == "none"
    result = verdict("-DMISALIGNS", emulator=broken)
    assert result["verdict"] == "undefined" and "misaligned address" in result["sanitizer"]


def test_wrong_usage_and_missing_files(tmp_path):
    assert "then -- and the emulator" in symtrail("trace", "blame", *TEST, status=2).stderr
    assert "hexadecimal" in blame("--uart", "serial", status=2).stderr
    assert "absent.c: No such file" in blame(test=[tmp_path / "absent.c"], status=1).stderr
    assert "File exists" in blame("--keep", tmp_path, status=1).stderr
    (tmp_path / "bad.c").write_text("int main(void) { return nothing; }\n")
    message = blame(test=[tmp_path / "bad.c"], status=1).stderr
    assert "does not build with the system's libc" in message and "bad.c:1:" in message


@pytest.mark.slow
def test_other_faults_of_the_test():
    assert "heap-buffer-overflow" in verdict("-DOVERRUNS")["sanitizer"]
    assert "two native runs" in verdict("-DPRINTS_ADDRESS")["reason"]
    result = verdict("-DHANGS", "--timeout", 1)
    assert (result["verdict"], result["runs"][-1]["ending"]) == ("test", "timeout")


@pytest.mark.slow
def test_other_faults_of_the_library():
    result = verdict("-DMALLOC_FAILS")
    assert result["verdict"] == "library"
    assert result["runs"][-1] == {"name": "library", "ending": "signal", "code": signal.SIGSEGV}

    result = verdict("-DNEGATION_OVERFLOWS", emulator=[EMULATOR, "--bug", "sra"])
    assert result["verdict"] == "library" and "tiny.c" in result["sanitizer"]


@pytest.mark.slow
def test_what_the_library_lacks_does_not_come_from_libc():
    message = blame(test=TEST[:1], status=1).stderr
    assert "does not build for the emulator" in message and "undefined reference" in message


@pytest.mark.slow
def test_the_sequence_of_rand_is_no_fault(tmp_path):
    (tmp_path / "rand.c").write_text("int rand(void) { return 4; }\n")
    source = "int rand(void), printf(const char *, ...);\n"
    (tmp_path / "test.c").write_text(source + 'int main(void) { printf("%d\\n", rand()); }\n')
    assert (
        verdict("-l", tmp_path / "rand.c", test=[tmp_path / "test.c", *TEST[1:]])["verdict"]
        == "none"
    )


@pytest.mark.slow
def test_code_that_is_not_portable_is_told_from_the_emulator():
    assert "or else the code depends on the size of long" in verdict("-DPRINTS_WIDTH")["reason"]
    trusted = ["--reference", " ".join(qemu(32))]
    assert verdict("-DPRINTS_WIDTH", *trusted)["verdict"] == "unportable"
    assert verdict(*trusted, emulator=[EMULATOR, "--bug", "sra"])["verdict"] == "emulator"


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags",
    [
        ["--march", "rv32e"],
        ["--march", "rv64imac", "--cc", "clang"],
        ["--march", "rv32im", "--cross-cc", "riscv64-linux-gnu-gcc"],
    ],
)
def test_other_machines_and_compilers(flags):
    assert verdict(*flags, emulator=qemu(flags[1][2:4]))["verdict"] == "none"


@pytest.mark.slow
def test_every_way_gets_the_input(tmp_path):
    # The emulator's output goes to standard error among its own, as NEMU's does.
    lines = f'echo Welcome; {EMULATOR} "$1" | sed s/first/second/ >&2; echo Goodbye'
    emulator = [script(tmp_path / "nemu", lines)]
    result = verdict("--input", "-", "--args", 'a "b"', input="first?", emulator=emulator)
    assert result["expected"] == 'input: first?, 6 bytes, a "b"'
    assert result["actual"] == 'input: second?, 6 bytes, a "b"'


@pytest.mark.slow
def test_abstract_machines_layout_and_flat_image(tmp_path):
    for folder in ("am/include/arch", "klib/include"):
        (tmp_path / folder).mkdir(parents=True)
    shutil.copytree(SOURCES / "library", tmp_path / "klib/src")
    (tmp_path / "am/include/arch/riscv.h").write_text("")
    (tmp_path / "am/include/am.h").write_text("#include ARCH_H\nvoid halt(int);\n")
    (tmp_path / "klib/include/klib.h").write_text("#include <am.h>\nint strcmp();\n")
    source = '#include <klib.h>\nint main(const char *args) { halt(strcmp(args, "go")); }\n'
    (tmp_path / "go.c").write_text(source)

    flags = ["--am", tmp_path, "--args", "go", "--uart", "10000000", "--keep", tmp_path / "kept"]
    emulator = [*qemu(32)[:-2], "-device", "loader,addr=0x80000000,file={bin}"]
    assert verdict(*flags, test=[tmp_path / "go.c"], emulator=emulator)["verdict"] == "none"
    assert (tmp_path / "kept/guest.elf").exists()


@pytest.mark.slow
def test_an_emulator_that_gives_up_or_never_starts():
    result = verdict(emulator=[EMULATOR, "--limit", 400])
    assert (result["verdict"], result["runs"][3]["ending"]) == ("emulator", "unfinished")
    message = blame("--uart", "a00003f8", status=1).stderr
    assert "no sign that the test began" in message and "mtval 0xa00003f8" in message


@pytest.mark.slow
def test_a_signal_ends_all_that_was_started(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    emulator = script(tmp_path / "hangs", f"sleep 1000 > {tmp_path}/fifo & wait")
    command = [SYMTRAIL, "trace", "blame", *PATIENT, *TEST, "--", emulator]
    with subprocess.Popen(map(str, command)) as process, open(tmp_path / "fifo") as fifo:
        process.terminate()
        assert process.wait(TIMEOUT) == -signal.SIGTERM
        assert select.select([fifo], [], [], TIMEOUT)[0] and fifo.read() == ""
