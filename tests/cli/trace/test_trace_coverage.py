"""symtrail trace coverage, against the host's gcov; and lcov reads the result."""

import gzip
import json
import re

import pytest

from support import riscv
from support.tools import need, run, symtrail

SOURCE = riscv.RUNTIME / "covered.c"


def recorded(folder, *flags):
    program = riscv.build(folder / "covered", SOURCE, flags=flags)
    symtrail("trace", "record", "-o", folder / "trace", program)
    return folder / "trace"


def records(trace, *flags):
    """The fields of each record of the source, by its kind."""
    text = symtrail("trace", "coverage", *flags, trace).stdout
    section = re.search(rf"^SF:{re.escape(str(SOURCE))}\n(.*?)^end_of_record", text, re.M | re.S)[1]
    found = {}
    for kind, _, fields in (line.partition(":") for line in section.splitlines()):
        found.setdefault(kind, []).append(fields.split(","))
    return found


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    return recorded(tmp_path_factory.mktemp("covered"), "-O0")


@pytest.fixture(scope="module")
def gcov(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gcov")
    run(need("gcc"), "-O0", "--coverage", SOURCE, "-o", "covered", cwd=folder)
    run(folder / "covered")
    run(need("gcov"), "--json-format", "-b", *folder.glob("*.gcda"), cwd=folder)
    (path,) = folder.glob("*.json.gz")
    return json.loads(gzip.decompress(path.read_bytes()))["files"][0]


def test_counts_are_gcovs(trace, gcov):
    ours = records(trace)
    functions = {each["name"]: each["execution_count"] for each in gcov["functions"]}
    assert {name: int(count) for count, name in ours["FNDA"]} == functions

    # gcov puts a function's entry on its name, and the line table on its brace.
    heads = {each["start_line"] for each in gcov["functions"]}
    lines = {int(line): int(count) for line, count in ours["DA"]}
    for line in gcov["lines"]:
        number = line["line_number"]
        assert lines[number + (number in heads)] == line["count"]
        ways = [int(way[3]) for way in ours["BRDA"] if int(way[0]) == number]
        assert sorted(ways) == sorted(each["count"] for each in line["branches"])


def test_optimized_code_hits_no_line_that_did_not_run(gcov, tmp_path):
    ours = records(recorded(tmp_path, "-O2"))
    missed = {line["line_number"] for line in gcov["lines"] if line["count"] == 0}
    hit = {int(line) for line, count in ours["DA"] if count != "0"}
    assert hit and not hit & missed and ["0", "never"] in ours["FNDA"]


def test_a_branch_that_never_ran(trace):
    assert {way[3] for way in records(trace, "--to", 5)["BRDA"]} == {"-"}


@pytest.mark.slow
def test_genhtml_takes_it(trace, tmp_path):
    symtrail("trace", "coverage", "-o", tmp_path / "app.info", trace)
    done = run(need("genhtml"), "--branch-coverage", "-o", tmp_path / "html", tmp_path / "app.info")
    assert done.stderr == "" and re.search(r"functions.*\(5 of 7 functions\)", done.stdout)


def test_a_program_without_lines_is_an_error(tmp_path):
    done = symtrail(
        "trace", "coverage", "-o", tmp_path / "out", recorded(tmp_path, "-g0"), status=1
    )
    assert "build with -g" in done.stderr and not (tmp_path / "out").exists()
