"""Files that perf has recorded, against perf's own report of them."""

import random
import re
import shutil
from collections import Counter

import pytest

from support.profiling import folded, need_backend, percent
from support.tools import PROGRAMS, need, run, symtrail

CLOCK = "-e cpu-clock -F 999"


def build(path, *flags):
    run("gcc", "-O2", "-g", "-pthread", *flags, PROGRAMS / "profiled.c", "-o", path)
    return path


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    need_backend("perf")
    return build(tmp_path_factory.mktemp("app") / "app", "-fno-omit-frame-pointer")


@pytest.fixture(autouse=True)
def _own_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))


def record(path, flags, *command):
    words = [need("perf"), "record", "-q", "--no-bpf-event", *flags.split()]
    if path.suffix == ".pipe":
        run("sh", "-c", f'"$@" >{path}', "sh", *words, "-o", "-", "--", *command)
    else:
        run(*words, "-o", path, "--", *command)
    return path


def reported(path):
    """The weight of each named function, in the first event."""
    flags = "--stdio --no-children --no-inline -g none --no-group -F period,sym".split()
    report = run(need("perf"), "report", "-i", path, *flags).stdout
    first = re.split(r"^# Samples: ", report, flags=re.M)[1]
    rows = re.findall(r"^ *(\d+) +\[[.k]\] (\S+)", first, re.M)
    return Counter({name: int(weight) for weight, name in rows})


def leaves(stacks):
    weights = Counter()
    for stack, weight in stacks.items():
        called = [name for name in stack.split(";") if "_[i]" not in name]
        weights[called[-1].removesuffix("_[k]")] += weight
    return weights


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("perf.data", f"{CLOCK} --call-graph dwarf"),
        ("perf.data", f"{CLOCK} -g -z"),
        ("perf.data", f"{CLOCK} -g --buildid-mmap"),
        ("perf.data", "-e cpu-clock,page-faults -F 999 -g -d --sample-cpu --sample-identifier"),
        ("perf.pipe", f"{CLOCK} --call-graph dwarf"),
    ],
)
def test_shares_are_perf_reports(app, tmp_path, name, flags):
    path = record(tmp_path / name, flags, app, "shares", "400")
    stacks = folded("--input", path)[0]
    theirs = reported(path)
    assert stacks.total() == round(theirs.total() / 1_001_001)
    assert leaves(stacks)["burn"] == round(theirs["burn"] / 1_001_001)
    assert percent(stacks, r";sixty;sixty_inlined_\[i\];burn") == pytest.approx(60, abs=8)
    if "dwarf" in flags:
        assert percent(stacks, "^app;_start;") > 97


def test_samples_are_weighed_by_their_periods(tmp_path):
    need_backend("perf")
    path = record(tmp_path / "perf.data", "-e page-faults -F 5000", "sh", "-c", "ls / >/dev/null")
    assert folded("--input", path)[0].total() == reported(path).total() > 50
    said = symtrail("profile", "--input", path).stdout
    assert " page-faults in " in said
    assert "it has no callers" in said


@pytest.mark.parametrize("flags", ["--no-buildid-cache", "--no-buildid"])
def test_a_rebuilt_program_gives_no_names(app, tmp_path, flags):
    copy = shutil.copy(app, tmp_path / "app")
    path = record(tmp_path / "perf.data", f"{CLOCK} -g {flags}", copy, "shares", "100")
    assert percent(folded("--input", path)[0], ";burn") > 80

    build(copy, "-O1")
    stacks, said = folded("--input", path)
    assert percent(stacks, r";\[app\]") > 80
    assert percent(stacks, ";(burn|sixty|main)") == 0
    assert f"{copy}: " in said
    assert percent(folded("--input", path, "--symbol-path", app.parent)[0], ";burn") > 80


def test_perfs_own_copy_serves_for_a_deleted_program(app, tmp_path):
    copy = shutil.copy(app, tmp_path / "app")
    path = record(tmp_path / "perf.data", f"{CLOCK} --call-graph dwarf", copy, "shares", "100")
    copy.unlink()
    assert percent(folded("--input", path)[0], ";main;.*;burn") > 80


def test_the_kernel_is_named_from_perfs_copy_of_its_symbols(app, tmp_path):
    copying = ["dd", "if=/dev/zero", "of=/dev/null", "bs=1M", "count=3000"]
    path = record(tmp_path / "perf.data", f"{CLOCK} -g", *copying)
    saved = list(tmp_path.glob(".debug/*/*/kallsyms"))
    if not saved or " vfs_read\n" not in saved[0].read_text():
        pytest.skip("perf may not sample the kernel or read its symbols: that needs CAP_PERFMON")
    saved[0].write_text(saved[0].read_text().replace(" vfs_read\n", " as_saved\n"))
    assert percent(folded("--input", path)[0], ";as_saved_") > 50

    saved[0].write_text("0000000000000000 T _text\n")
    assert percent(folded("--input", path)[0], ";vfs_read_") > 50


def test_a_cut_or_damaged_file_gives_what_is_whole(app, tmp_path):
    path = record(tmp_path / "perf.data", f"{CLOCK} -g", app, "shares", "300")
    whole = path.read_bytes()
    total = folded("--input", path)[0].total()
    start, size = (int.from_bytes(whole[at : at + 8], "little") for at in (40, 48))

    path.write_bytes(whole[: start + size * 3 // 4 + 3])
    stacks, said = folded("--input", path)
    assert 0.4 * total < stacks.total() < total
    assert percent(stacks, ";burn") > 80
    assert "it is cut short; its records are whole up to byte" in said

    path.write_bytes(whole[:48] + bytes(8) + whole[56 : start + size])
    stacks, said = folded("--input", path)
    assert stacks.total() == total
    assert "perf record did not finish it" in said

    chance = random.Random(17)
    for _ in range(20):
        damaged = bytearray(whole)
        for _ in range(20):
            damaged[chance.randrange(start + 3000)] = chance.choice(b"\0\1\x7f\xff")
        path.write_bytes(damaged)
        assert symtrail("profile", "--input", path, status=None).returncode in (0, 1)
