"""What a release has written opens, whole, in every later one.

tests/promises/stored has a file of each version of each format, as FORMAT-VERSION.ENDING.
FORMAT-VERSION.expected has JSON lines, and the output must have all that is in them.
"""

import json
import os
import re
import shutil

import pytest

from support import stored
from support.promises import FOLDER, IS_RECORDING, objects
from support.rust import rustc_program
from support.tools import need, symtrail

STORED = FOLDER / "stored"


def files(format):
    found = [path for path in sorted(STORED.glob(f"{format}-*")) if path.suffix != ".expected"]
    return pytest.mark.parametrize("path", found, ids=[path.name for path in found])


def expected(path):
    return objects(path.with_suffix(".expected").read_text())


def only_like(actual, model):
    """Leaves out the keys that the model lacks, since a later release may add some."""
    if isinstance(model, dict) and isinstance(actual, dict):
        return {key: only_like(actual[key], model[key]) for key in model if key in actual}
    if isinstance(model, list) and isinstance(actual, list) and len(model) == len(actual):
        return [*map(only_like, actual, model)]
    return actual


def check(path, *arguments, **options):
    done = symtrail(*arguments, "--format=json", **options)
    assert done.stderr == ""
    assert only_like(objects(done.stdout), expected(path)) == expected(path)


@files("index")
@pytest.mark.parametrize("flags", [[], ["--offsets"]])
def test_index(path, flags):
    """In this program, code has the same offsets as addresses."""
    rows = [row for row in expected(path) if "frames" in row or not flags]
    addresses = [row["address"] for row in rows]
    done = symtrail("symbolize", "-e", path, "--no-demangle", "--format=json", *flags, *addresses)
    assert (only_like(objects(done.stdout), rows), done.stderr) == (rows, "")


@files("trace")
def test_trace(path):
    check(path, "trace", "show", path)


@files("normalized")
def test_normalized_stream(path, tmp_path):
    shutil.copy(STORED / "index-1.stidx", tmp_path / f"{stored.BUILD_ID}.stidx")
    flags = ["--normalized", "--no-demangle", "--debug-dir", tmp_path]
    check(path, "symbolize", *flags, input=path.read_text())


@pytest.mark.slow
@files("whitelist")
def test_whitelist(path):
    need("rustc")
    done = symtrail("async", "list", "--format=json", "--whitelist", path, rustc_program("traced"))
    functions = [each for crate in objects(done.stdout) for each in crate["functions"]]
    assert done.stderr == ""
    assert sorted(each["name"] for each in functions if each["listed"]) == expected(path)


@pytest.mark.unsanitized
@pytest.mark.parametrize(("format", "ending"), [("index", "stidx"), ("trace", "symtrace")])
def test_todays_binary_version_is_stored(format, ending, tmp_path):
    rows = list(getattr(stored, format)(tmp_path / "new"))
    version = int.from_bytes((tmp_path / "new").read_bytes()[8:10], "little")
    path = STORED / f"{format}-{version}.{ending}"
    if IS_RECORDING and not path.exists():
        shutil.copy(tmp_path / "new", path)
        path.with_suffix(".expected").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    assert path.exists(), "run `make promises`"


def test_todays_normalized_version_is_stored():
    command = ["normalize", "--pid", os.getpid(), "0"]
    version = re.search(r" version=(\d+)", symtrail(*command).stdout)[1]
    assert (STORED / f"normalized-{version}.txt").exists()
    version = json.loads(symtrail(*command, "--format=json").stdout)["version"]
    assert (STORED / f"normalized-{version}.jsonl").exists()


@pytest.mark.slow
def test_todays_whitelist_version_is_stored():
    need("rustc")
    text = symtrail("async", "list", "--format=whitelist", rustc_program("traced")).stdout
    version = re.search(r"^version (\d+)", text, re.M)[1]
    assert (STORED / f"whitelist-{version}.list").exists()


@pytest.mark.parametrize("line", ["ab 0x1 version=99 offset=x", '{"version":99,"offset":[]}'])
def test_a_later_normalized_line_is_refused_by_its_version(line):
    message = symtrail("symbolize", "--normalized", input=line, status=1).stderr
    assert "line 1: a line of version 99; this symtrail reads version 1" in message
