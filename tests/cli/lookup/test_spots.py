"""A sparse first batch builds tables for its own bytes alone. They must say what whole ones do."""

import random

import pytest

from support.elf import bytes_of, functions
from support.tools import BUILD, PROGRAMS, hex_lines, need, run, symbolize

NESTED = """
int __attribute__((noinline)) outer(int x) {
    int __attribute__((noinline)) inner(int y) { return x * y + 3; }
    return inner(x) + inner(x + 1);
}
int main(int argc, char **argv) { return outer(argc); }
"""


def differ_alone(path):
    code = bytes_of(functions(path))
    step = 1 + len(code) // 200
    return run(BUILD / "tests/drivers/alone", path, input=hex_lines(code[::step])).stdout.split()


def test_each_case_of_the_zoo(zoo):
    cases = [line.split("\t")[0] for line in (zoo / "cases.tsv").read_text().splitlines()]
    paths = [path for case in cases if functions(path := zoo / case / "bin")]
    assert len(paths) > 25
    assert {str(path): found for path in paths if (found := differ_alone(path))} == {}


def test_nested_function(tmp_path):
    run(need("gcc"), "-g", "-O1", "-xc", "-", "-o", tmp_path / "bin", input=NESTED)
    assert differ_alone(tmp_path / "bin") == []


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_local_classes(tmp_path, compiler):
    path = tmp_path / "bin"
    run(need(compiler), "-g", "-O2", "-fPIC", "-shared", PROGRAMS / "local_classes.cc", "-o", path)
    assert differ_alone(path) == []


def test_several_spots_in_each_unit(large_program):
    code = bytes_of(functions(large_program))[::23]
    whole = dict(zip(code, symbolize(large_program, code), strict=True))
    few = random.Random(1).choices(code, k=len(code) // 15)
    assert symbolize(large_program, few) == [whole[address] for address in few]
