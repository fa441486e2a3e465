"""A program that was written against a release keeps working: the C interface and the flags."""

import json
import os
import re

import pytest

from support.promises import hold
from support.tools import BUILD, ROOT, SYMTRAIL, commands, need, run, symtrail

pytestmark = pytest.mark.unsanitized

HEADERS = sorted((ROOT / "include/symtrail").glob("*.h"))
INCLUDES = "".join(f'#include "{header}"\n' for header in HEADERS)
LIBRARIES = ["libsymtrail.so", "libsymtrail-trace.so"]

# What takes a command as far as checking the value of a flag.
OPERANDS = {
    "symbolize": "-e absent",
    "normalize": f"--pid {os.getpid()}",
    "tree": "--core absent",
    "diff": "absent other",
    "blame": "absent.c -- absent",
}


@pytest.fixture(scope="module")
def declarations():
    flags = ["-xc", "-fsyntax-only", "-Xclang", "-ast-dump=json", "-"]
    tree = json.loads(run(need("clang"), *flags, input=INCLUDES).stdout)
    return [node for node in tree["inner"] if "symtrail_" in json.dumps(node).lower()]


def of_kind(nodes, kind):
    return [node for node in nodes if node["kind"] == kind]


def members(node, kind):
    return of_kind(node.get("inner", []), kind)


def evaluated(expressions, folder):
    prints = "".join(f'printf("%lld\\n", (long long)({each}));\n' for each in expressions)
    run("gcc", "-xc", "-", input=f"{INCLUDES}int main(void) {{\n{prints}}}", cwd=folder)
    return dict(zip(expressions, map(int, run(folder / "a.out").stdout.split()), strict=True))


def exports(library):
    return run(
        "nm", "-D", "--defined-only", "--format=just-symbols", BUILD / library
    ).stdout.split()


@pytest.mark.parametrize("library", LIBRARIES)
def test_exports(library):
    soname = re.search(r"soname: \[(.*)\]", run("readelf", "-d", BUILD / library).stdout)[1]
    hold("abi.txt", library, [f"soname {soname}", *exports(library)])


def test_the_libraries_export_what_the_headers_declare(declarations):
    functions = of_kind(declarations, "FunctionDecl")
    exported = [name.split("@")[0] for each in LIBRARIES for name in exports(each) if "@" in name]
    assert sorted(exported) == sorted(f["name"] for f in functions if not f.get("inline"))


def test_functions(declarations):
    functions = of_kind(declarations, "FunctionDecl")
    hold("abi.txt", "function", [f"{f['name']} is {f['type']['qualType']}" for f in functions])


def test_constants(declarations, tmp_path):
    enums = of_kind(declarations, "EnumDecl")
    names = [each["name"] for enum in enums for each in members(enum, "EnumConstantDecl")]
    macros = run("gcc", "-xc", "-E", "-dM", "-", input=INCLUDES).stdout
    names += re.findall(r"^#define (SYMTRAIL_\w+) +\S", macros, re.M)
    values = evaluated(names, tmp_path)
    hold("abi.txt", "constant", [f"{name} is {value}" for name, value in values.items()])


def layout(record, folder):
    struct, fields = f"struct {record['name']}", members(record, "FieldDecl")
    offsets = [f"offsetof({struct}, {field['name']})" for field in fields]
    end = f"{offsets[-1]} + sizeof(({struct} *)0)->{fields[-1]['name']}"
    values = evaluated([*offsets, end, f"sizeof({struct})"], folder)

    for field, offset in zip(fields, offsets, strict=True):
        if field["name"] != "reserved":
            kind = field["type"]["qualType"]
            yield f"{record['name']}.{field['name']} at {values[offset]} is {kind}"
    if fields[0]["name"] == "size":
        # It may grow. A new member must not land in what an old caller left as padding.
        assert values[end] == values[f"sizeof({struct})"], struct
    else:
        yield f"{record['name']} has {values[f'sizeof({struct})']} bytes"


def test_structs(declarations, tmp_path):
    records = [node for node in of_kind(declarations, "RecordDecl") if members(node, "FieldDecl")]
    hold("abi.txt", "struct", [fact for record in records for fact in layout(record, tmp_path)])


def described_flags(text):
    """Each flag of a help text, and what its value is called there."""
    flag = r"(--?[\w-]+)(?:[ =]([A-Z][A-Z_]*\b|\d\|\S+))?"
    for line in re.findall(r"^ {2,6}(-.*)", text, re.M):
        spellings = re.findall(flag, re.match(rf"(?:{flag}(?:, )?)+", line)[0])
        for at, (name, value) in enumerate(spellings):
            is_letter = len(name) == 2 and at + 1 < len(spellings)
            yield name, value or (spellings[at + 1][1] if is_letter else "")


def facts_of_flag(words, flag, value, folder):
    """What the command itself says of a flag. It never gets as far as doing its work."""
    if not value:
        symtrail(*words, flag, "--help")
        yield flag
        return

    assert re.search("needs a value", symtrail(*words, flag, status=None).stderr), (words, flag)
    yield f"{flag} VALUE"
    if value in ("NAME", "HOW", "KIND"):
        operands = OPERANDS.get(words[-1], "absent").split()
        message = symtrail(*words, flag, "?", *operands, status=None, cwd=folder).stderr
        choices = re.search(rf"{flag} takes (?:one of )?(.*), not '\?'", message)
        assert choices or flag != "--format", message
        if choices:
            yield from (f"{flag} {choice}" for choice in re.split(", | or ", choices[1]))


def test_flags(tmp_path):
    facts = []
    for words, text in commands(SYMTRAIL):
        for flag, value in described_flags(text):
            found = facts_of_flag(words, flag, value, tmp_path)
            facts += [" ".join([*words, fact]) for fact in found]
    hold("flags.txt", "symtrail", facts)


OPTIONS_OF_THE_FUTURE = """
    #define TRY(type, open, member) do { \\
        struct { struct type known; long later; } it = {{sizeof it}}; \\
        struct symtrail_error error = {0}; \\
        it.member = 1 << 30; \\
        puts(open(&it.known, &error) ? "opened" : error.message); \\
    } while (0)
    #define BOTH(type, open) TRY(type, open, later); TRY(type, open, known.flags)
    int main(void) {
        BOTH(symtrail_options, symtrail_new);
        BOTH(symtrail_trace_options, symtrail_trace_open);
        BOTH(symtrail_difftest_options, symtrail_difftest_open);
    }
"""


def test_options_of_a_later_release_are_not_ignored(tmp_path):
    flags = [*(BUILD / library for library in LIBRARIES), f"-Wl,-rpath,{BUILD}"]
    run("gcc", "-xc", "-", "-xnone", *flags, input=INCLUDES + OPTIONS_OF_THE_FUTURE, cwd=tmp_path)
    assert run(tmp_path / "a.out").stdout.count("asks for more than this library has") == 6


@pytest.mark.parametrize("flag", [["--form", "json"], ["--form=json"], ["--no-dem"]])
def test_only_the_drop_ins_take_the_start_of_a_flag(flag):
    """A script that relied on one would break once a later release has a second such flag."""
    assert f"unknown flag {flag[0].split('=')[0]} " in symtrail("crash", *flag, status=2).stderr
    assert "usage" in symtrail("addr2line", "--func", "--help").stdout
