"""`symtrail symbolize -e` as a command: its input, its output and its errors."""

import json
import os
import re
import select
import shutil
import subprocess

import pytest

from support.elf import bytes_of, functions, sections, symbol
from support.tools import (
    SYMTRAIL,
    TIMEOUT,
    commands,
    frames,
    hex_lines,
    run,
    symbolize,
    symtrail,
)


@pytest.fixture
def program(zoo):
    return zoo / "hot-cold/bin"


def test_text_shows_each_frame_of_the_json(program):
    code = bytes_of([symbol(program, "checksum.cold")])
    expected = ""
    for address, result in zip(code, symbolize(program, code), strict=True):
        *inner, outer = frames(result)
        chain = [f"{name} at {file}:{line}:{column}" for name, file, line, column in inner]
        chain.append(
            f"checksum [checksum.cold+{address - code[0]:#x}] at {outer[1]}:{outer[2]}:{outer[3]}"
        )
        expected += f"{address:#x}: " + "\n  inlined in ".join(chain) + "\n"
    assert "inlined in" in expected
    assert symtrail("symbolize", "-e", program, *map(hex, code)).stdout == expected


def test_json_keys(program):
    main = symbol(program, "main")
    [result] = symbolize(program, [main.address + 1])
    build_id = re.search(r"Build ID: (\w+)", run("readelf", "-n", program).stdout)[1]
    assert set(result.pop("frames")[0]) == {"function", "file", "line", "column"}
    assert result == {
        "address": hex(main.address + 1),
        "module": str(program),
        "build_id": build_id,
        "symbol": "main",
        "offset": 1,
    }


def test_each_step_down_has_its_reason(program, tmp_path):
    run("objcopy", "--strip-debug", program, tmp_path / "symbols")
    run("objcopy", "--strip-all", program, tmp_path / "bare")
    main, start, table = (symbol(program, name) for name in ("main", "_start", "table"))
    for path, address, name, reason in [
        (program, start.address, "_start", "not_in_debug_data"),
        (program, start.address + start.size, None, "no_symbol"),
        (program, table.address + 4, "table", "not_code"),
        (program, 2**64 - 1, None, "outside_file"),
        (tmp_path / "symbols", main.address, "main", "no_debug_data"),
        (tmp_path / "bare", main.address, None, "stripped"),
    ]:
        [result] = symbolize(path, [address])
        assert (result["symbol"], result["reason"]) == (name, reason)


@pytest.mark.parametrize(
    "text",
    [
        b"1230\n12AB\n",
        b"0X1230\r\n0X12AB\r\n",
        b"0x1230\r0x12ab",
        b"\xef\xbb\xbf0x1230\n\n \t\n0x00000000000000000012ab\n\n",
        b"0x1230,0x12ab,\n",
        b'"0x1230"; "0x12ab"\n',
        b"# addresses\n[<1230>] [<12ab>] # two\n",
        b"\x1b[1;31m0x1230\x1b[0m\n\x1b[32m0x12ab\x1b[m\n",
        "0x1230\r\n0x12ab\r\n".encode("utf-16"),
        "\ufeff0x1230\n0x12ab".encode("utf-16-be"),
    ],
)
def test_addresses_as_people_write_them(program, text):
    clean = symtrail("symbolize", "-e", program, input=b"0x1230\n0x12ab\n")
    done = symtrail("symbolize", "-e", program, "-", input=text)
    assert (done.stdout, done.stderr) == (clean.stdout, b"")


def test_bad_lines_are_named_and_the_rest_answered(program):
    text = "Bad addresses\n0x1230\n\n12:30 0x1240\n0x11112222333344445\n0x\n-5\n0x1250\n"
    done = symtrail("symbolize", "-e", program, "--format", "json", input=text, status=1)
    assert [json.loads(line)["address"] for line in done.stdout.splitlines()] == [
        "0x1230",
        "0x1250",
    ]
    assert re.findall(r"line (\d+)", done.stderr) == ["1", "4", "5", "6", "7"]
    assert "line 5: '0x11112222333344445' has more than 64 bits" in done.stderr


def test_endless_line_is_refused_and_the_rest_answered(program):
    done = symtrail("symbolize", "-e", program, input="7" * (17 << 20) + "\n0x1230\n", status=1)
    assert "line 1: longer than the limit of 16 MiB" in done.stderr
    assert done.stdout.startswith("0x1230: ")


@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b"\r"])
def test_caller_that_waits_gets_each_answer(program, ending):
    command = [SYMTRAIL, "symbolize", "-e", program, "--format", "json"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    ) as child:
        for function in functions(program):
            child.stdin.write(b"%x%s" % (function.address, ending))
            assert select.select([child.stdout], [], [], TIMEOUT)[0]
            assert json.loads(child.stdout.readline())["offset"] == 0
        child.stdin.close()
    assert child.returncode == 0


@pytest.mark.threaded
def test_output_keeps_the_order_of_the_input(large_program):
    code = bytes_of(functions(large_program))
    text = hex_lines(code[at * 7919 % len(code)] for at in range(20_000))
    one, many = (
        symtrail("symbolize", "-e", large_program, "--jobs", jobs, input=text).stdout
        for jobs in (1, 8)
    )
    assert one == many
    assert re.findall("^0x[0-9a-f]+", many, re.M) == text.split()


def test_names_stay_text(program, tmp_path):
    name = b'a"\\\n\x1b[31m\xff\xc3\xa9'
    run("objcopy", "--redefine-sym", os.fsdecode(b"_start=" + name), program, tmp_path / "bin")
    address = symbol(program, "_start").address
    [result] = symbolize(tmp_path / "bin", [address])
    assert result["symbol"] == 'a"\\\n\x1b[31m\\xffé'
    text = symtrail("symbolize", "-e", tmp_path / "bin", hex(address)).stdout
    assert text.startswith(f'{address:#x}: a"\\\\x0a\\x1b[31m\\xffé+0x0 (')


def test_output_file_appears_whole_or_not_at_all(program, tmp_path):
    target = tmp_path / "out/frames.txt"
    target.parent.mkdir()
    symtrail("symbolize", "-e", program, "-o", target, "0x1230")
    written = target.read_text()
    assert written == symtrail("symbolize", "-e", program, "0x1230").stdout

    with subprocess.Popen(
        [SYMTRAIL, "symbolize", "-e", program, "-o", target],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as child:
        child.stdin.write(b"0x1240\nmark\n")
        child.stdin.flush()
        assert b"line 2" in child.stderr.readline()
        child.kill()
    assert (list(target.parent.iterdir()), target.read_text()) == ([target], written)


def test_output_name_chooses_the_format(program, tmp_path):
    command = ["symbolize", "-e", program, "0x1230"]
    symtrail(*command, "-o", tmp_path / "out.JSON")
    assert (tmp_path / "out.JSON").read_text() == symtrail(*command, "--format=json").stdout
    symtrail(*command, "-o", tmp_path / "out.json", "--format=text")
    assert (tmp_path / "out.json").read_text() == symtrail(*command).stdout


def test_output_never_replaces_the_input(program, tmp_path):
    copy = shutil.copy(program, tmp_path)
    assert "would replace" in symtrail("symbolize", "-e", copy, "-o", copy, "1", status=2).stderr


def test_full_disk_is_reported(program):
    done = symtrail("symbolize", "-e", program, "-o", "/dev/full", "0x1230", status=1)
    assert done.stderr == "symtrail: /dev/full: cannot write: No space left on device\n"


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["symbolise"],
        ["symbolize"],
        ["symbolize", "-e"],
        ["symbolize", "-e", "x", "--no-such-flag"],
        ["symbolize", "-e", "x", "--format", "xml"],
        ["symbolize", "-e", "x", "--jobs", "0"],
    ],
)
def test_wrong_usage(arguments):
    done = symtrail(*arguments, status=2)
    assert (done.stdout, done.stderr.count("\n")) == ("", 1)


def test_every_command_has_help_with_an_example():
    found = dict(commands(SYMTRAIL))
    assert {("symbolize",), ("trace", "calls")} <= set(found)
    for words, text in found.items():
        assert re.search(rf"Example.*symtrail {' '.join(words)}", text, re.S), words


@pytest.mark.parametrize("command", ["symbolize", "addr2line"])
def test_unusable_files_get_one_line(program, tmp_path, command):
    content = program.read_bytes()
    (tmp_path / "folder").mkdir()
    os.mkfifo(tmp_path / "fifo")
    cases = {"missing": "No such file", "folder": "is a directory", "fifo": "not a regular file"}
    for name, data, cause in [
        ("empty", b"", "is empty"),
        ("script", b"#!/bin/sh\n", "not an ELF file"),
        ("in-header", content[:40], "truncated"),
        ("in-debug-info", content[: sections(program)[".debug_info"].offset + 9], "truncated"),
        ("last-byte", content[:-1], "truncated"),
    ]:
        (tmp_path / name).write_bytes(data)
        cases[name] = cause

    for name, cause in cases.items():
        done = symtrail(command, "-e", tmp_path / name, "0x1230", status=1)
        assert done.stdout == ""
        assert re.fullmatch(
            rf"symtrail: {re.escape(str(tmp_path / name))}: .*{cause}.*\n", done.stderr
        )
