"""`async list`, whitelists, and the decoding of instructions that placing probes rests on."""

import json
import re
from pathlib import Path

import pytest

from support.rust import rustc_program, source_of
from support.tools import BUILD, need, run, symtrail


@pytest.fixture(scope="module")
def program():
    need("rustc")
    return rustc_program("traced")


def crates(*arguments):
    lines = symtrail("async", "list", "--format=json", *arguments).stdout.splitlines()
    return {crate["crate"]: crate for crate in map(json.loads, lines)}


def listed(*arguments):
    every = [function for crate in crates(*arguments).values() for function in crate["functions"]]
    return {function["name"] for function in every if function["listed"]}


@pytest.mark.parametrize(
    "flags", [[], ["-Csymbol-mangling-version=v0"], ["-Copt-level=3", "-Clto"]]
)
def test_the_functions_are_those_of_the_source(program, flags):
    found = crates(rustc_program("traced", "debug", *flags))
    assert not found["traced"]["library"] and found["core"]["library"]
    functions = {function["name"]: function for function in found["traced"]["functions"]}
    for number, line in enumerate(source_of("traced").read_text().splitlines(), 1):
        if match := re.match(r"async fn (\w+)", line):
            function = functions[f"traced::{match[1]}"]
            assert (function["kind"], function["line"]) == ("async", number)
            assert function["listed"] and function["file"].endswith("traced.rs")
    assert functions["traced::Server::accept"]["kind"] == "async"
    assert functions["traced::Server::accept::{async_block#0}"]["kind"] == "async"
    assert functions["traced::counted::Yield"]["kind"] == "future"
    assert functions["traced::checksum"]["kind"] == "sync"
    assert not functions["traced::checksum"]["listed"]
    assert functions["traced::leaf"]["counted"] == ("-Clto" not in flags)


def test_crates_with_split_debug_data_are_listed_beside_one_without(tmp_path):
    need("rustc")
    library = """
        async fn hidden() { std::future::ready(()).await }
        pub fn boxed() -> std::pin::Pin<Box<dyn std::future::Future<Output = ()>>> {
            Box::pin(hidden())
        }
    """
    main = "fn main() { let _futures = [one::boxed(), two::boxed()]; }"

    rustc = ["rustc", "--edition=2021", "-g", "--out-dir", tmp_path]
    for name in ["one", "two"]:
        (tmp_path / f"{name}.rs").write_text(library)
        run(*rustc, "-Csplit-debuginfo=unpacked", "--crate-type=rlib", tmp_path / f"{name}.rs")
    (tmp_path / "app.rs").write_text(main)
    run(*rustc, "-L", tmp_path, "--extern=one", "--extern=two", tmp_path / "app.rs")

    found = crates(tmp_path / "app")
    for name in ["one", "two"]:
        hidden, boxed = found[name]["functions"]
        assert hidden["name"].startswith(f"{name}::hidden") and boxed["name"] == f"{name}::boxed"
        assert (hidden["kind"], hidden["line"], hidden["counted"]) == ("async", 2, True)
        assert (boxed["kind"], boxed["line"], boxed["counted"]) == ("sync", 3, True)


def test_text_shows_the_listed_crates_in_full(program):
    text = symtrail("async", "list", program).stdout
    assert re.match(r"traced: \d+ poll functions, \d+ sync helpers\n", text)
    assert re.search(r"^  \[x\] async  traced::leaf  at \S*traced.rs:\d+$", text, re.M)
    assert "  [ ] sync   traced::checksum" in text
    assert "\ncore: " in text and "core::pin::Pin" not in text
    assert "[x] future core::pin::Pin" in symtrail("async", "list", "--crate=core", program).stdout


def test_a_whitelist_is_saved_edited_and_given_back(program, tmp_path):
    saved = tmp_path / "list"
    symtrail("async", "list", "--crate=traced", "--format=whitelist", "-o", saved, program)
    original = listed("--crate=traced", program)
    assert listed("--whitelist", saved, program) == original

    text = saved.read_text().replace("async traced::leaf\n", "")
    text = text.replace(
        "# sync traced::checksum", "  \x1b[1mSYNC\x1b[0m\ttraced::checksum  # slow?"
    )
    saved.write_bytes(text.replace("\n", "\r\n").encode("utf-16"))
    assert listed("--whitelist", saved, program) == original ^ {"traced::leaf", "traced::checksum"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\ntraced::leaf\n", "list:2: a line begins with async, future, sync, crate or helpers"),
        ("async\n", "list:1: 'async' needs a name"),
        ("version 2\n", "list:1: this release reads whitelists of version 1 only"),
        ("# nothing\n", "nothing is on the whitelist"),
        ("crate tracde\n", "no future is in a crate named 'tracde'"),
    ],
)
def test_a_bad_whitelist_is_explained(program, tmp_path, text, message):
    (tmp_path / "list").write_text(text)
    done = symtrail("async", "list", "--whitelist", tmp_path / "list", program, status=1)
    assert message in done.stderr and done.stdout == ""


@pytest.mark.parametrize("flag", ["-Cdebuginfo=1", "-Cstrip=symbols"])
def test_without_full_debug_data_it_names_the_setting(program, flag):
    done = symtrail("async", "list", rustc_program("traced", "debug", flag), status=1)
    assert "debug = true" in done.stderr


# Mnemonics as objdump prints them, by what they do to the flow. The first that fits counts.
FLOWS = {
    "x86_64": {
        "return": r"(repz )?ret",
        "call": r"(addr32 |data16 |rex.W )*call",
        "indirect": r"(notrack )?jmp +\*",
        "jump": r"jmp",
        "branch": r"j|loop",
        "trap": r"int3|ud2",
    },
    "aarch64": {
        "return": r"ret",
        "call": r"blr?\s",
        "indirect": r"br\s",
        "jump": r"b\s",
        "branch": r"b\.|[ct]bn?z",
        "trap": r"brk|udf",
    },
    "riscv64": {
        "return": r"ret",
        "call": r"jal",
        "indirect": r"jr\s",
        "jump": r"j\s",
        "branch": r"b(eq|ne|lt|le|gt|ge)",
        "trap": r"ebreak|unimp",
    },
}


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    "machine", ["x86_64", "aarch64", pytest.param("riscv64", marks=pytest.mark.slow)]
)
def test_instructions_are_decoded_as_objdump_does(machine):
    library = Path(
        run(need(f"{machine}-linux-gnu-gcc"), "-print-file-name=libc.so.6").stdout.strip()
    )
    listing = run(need(f"{machine}-linux-gnu-objdump"), "-dz", "--no-show-raw-insn", library).stdout
    theirs = dict(re.findall(r"^ +(\w+):\t(.*)", listing, re.M))
    ours = [
        line.split() for line in run(BUILD / "tests/internal/flow", library).stdout.splitlines()
    ]
    assert len(ours) > 100_000

    patterns = {flow: re.compile(pattern) for flow, pattern in FLOWS[machine].items()}
    wrong = []
    for address, flow, target in ours:
        text = theirs.get(address, "no instruction")
        expected = next((name for name, each in patterns.items() if each.match(text)), "next")
        is_direct = expected in ("jump", "branch")
        if (
            address not in theirs
            or expected != ("indirect" if flow in ("switch", "onwards") else flow)
            or (is_direct and f"{target} <" not in text)
        ):
            wrong.append((address, flow, target, text))
    assert wrong[:10] == []
