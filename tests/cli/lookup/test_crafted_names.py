"""Names that would keep libiberty busy for years, or overflow its stack."""

import pytest

from support.tools import SYMTRAIL, need, run

DIGITS = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"


def doubling_pack(levels):
    """Each level is a template of the level below and of a substitution that repeats it."""
    pattern = "1AIiE"
    for number in range(levels, 2 * levels):
        pattern = f"1AI{pattern}S{DIGITS[number // 36].lstrip('0')}{DIGITS[number % 36]}_E"
    return "_Z1fDp" + pattern


def demangled(name, folder):
    (folder / "name.s").write_text(f".globl {name}\n.type {name},@function\n{name}: nop\n")
    run(need("gcc"), "-c", "name.s", cwd=folder)
    command = [need("prlimit"), "--cpu=10", SYMTRAIL, "addr2line", "-Crfe", "name.o", "0"]
    return run(*command, cwd=folder).stdout.splitlines()[0]


@pytest.mark.parametrize(
    "name",
    [
        doubling_pack(60),
        "_ZN1Acv" + "T_I" * 60 + "i" + "E" * 60 + "Ev",
        "_RNvMINvC1a1fFGzzzzzzzzzz_EuEu1g",
    ],
    ids=["pack", "conversion", "binder"],
)
def test_an_endless_name_stays_mangled(name, tmp_path):
    assert demangled(name, tmp_path) == name


@pytest.mark.parametrize(
    "name",
    [
        "_Z1fIJicEEvP1A" + "S1_" * 40 + "DpT_",
        "_ZN1A4recvI" + "1BIiE" * 30 + "EEvv",
        "_RNvCsFGabcd_5crate12FGraph_build",
    ],
    ids=["pack", "conversion", "binder"],
)
def test_a_name_that_only_looks_so_is_demangled(name, tmp_path):
    expected = run(need("c++filt"), "--no-verbose", name).stdout.strip()
    assert demangled(name, tmp_path) == expected != name


def test_many_templates_and_references_get_the_stack_that_they_need(tmp_path):
    name = "_Z1fIiEv1A" + ("PFv" + "S0_IiE" * 40 + "RT_" * 40 + "E") * 60
    function = "void (*)(" + ", ".join(["A<int>"] * 40 + ["int&"] * 40) + ")"
    assert demangled(name, tmp_path) == f"void f<int>(A, {', '.join([function] * 60)})"
