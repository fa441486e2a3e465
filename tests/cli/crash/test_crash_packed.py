"""Logs and cores as they are stored and pasted give the result of the plain ones."""

import bz2
import csv
import gzip
import html
import io
import json
import lzma
import os
import tarfile
import zipfile

import pytest

from support import cores
from support import crash_logs as logs
from support.crash_logs import crashes
from support.limits import capped
from support.tools import need, run, symtrail

RUST = (
    "thread 'main' panicked at src/main.rs:2:5:\nno `x`, \"sorry\"\nstack backtrace:\n"
    "   0: <app::Cart as app::Priced>::price\n             at ./src/main.rs:2:5\n"
    "   1: app::main\n             at ./src/main.rs:9:1\n"
)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    crash = logs.crash_of(logs.build_program(tmp_path_factory.mktemp("packed")))
    return crash.backtrace + RUST + logs.tombstone(crash)


def essence(records):
    return [(each["format"], each.get("cause"), each["threads"]) for each in records]


def report(*arguments, status=0, **options):
    done = symtrail("crash", "--format=json", *arguments, status=status, **options)
    return [json.loads(line) for line in done.stdout.splitlines()]


def by_line(wrap):
    return lambda text: "".join(wrap(line) + "\n" for line in text.splitlines())


def as_csv(rows, **options):
    out = io.StringIO()
    csv.writer(out, **options).writerows(rows)
    return out.getvalue()


def as_go_escapes(text):
    return text.replace("<", "\\u003c").replace(">", "\\u003e")


DOCKER_PIECE = 16384


def as_docker(line):
    pieces = [f"{line}\n"[at : at + DOCKER_PIECE] for at in range(0, len(line) + 1, DOCKER_PIECE)]
    return "".join(json.dumps({"log": piece, "stream": "stderr"}) + "\n" for piece in pieces)


WRAPPERS = {
    "docker": by_line(lambda line: as_go_escapes(json.dumps({"log": line + "\n", "stream": "e"}))),
    "journal": by_line(lambda line: json.dumps({"_PID": "70", "MESSAGE": line, "_UID": "0"})),
    "journal, coloured": by_line(
        lambda line: json.dumps({"MESSAGE": list(f"\x1b[1m{line}".encode())}, separators=",:")
    ),
    "pretty": by_line(lambda line: json.dumps({"MESSAGE": line, "PRIORITY": "3"}, indent=8)),
    "one record": lambda text: json.dumps({"msg": "died", "error": {"stack": text}}) + "\n",
    "record in docker's": lambda text: as_docker(json.dumps({"msg": "died", "stack": text})),
    "record that docker splits": lambda text: as_docker(
        json.dumps({"query": "q" * (2 * DOCKER_PIECE - 300), "stack": text})
    ),
    "logfmt in docker's": by_line(lambda line: as_docker(f"msg={json.dumps(line)}").strip()),
    "prefixed": by_line(lambda line: "web_1  | " + json.dumps({"message": line})),
    "logfmt": by_line(lambda line: f"ts=1 level=error msg={json.dumps(line)} pid=70"),
    "csv": lambda text: as_csv(
        [("Time", "Message", "Host"), *(("06:00", line, "a") for line in text.splitlines())]
    ),
    "csv, one field": lambda text: as_csv([("time", "message"), ("06:00", text)], delimiter=";"),
    "csv, no header": lambda text: as_csv(
        [("1", line) for line in text.splitlines()], quoting=csv.QUOTE_ALL
    ),
    "rsyslog": lambda text: "host app[70]: " + text.replace("\n", "#012") + "\n",
    "grep": lambda text: "".join(f"a.log:{n}:{s}\n" for n, s in enumerate(text.splitlines(), 1)),
    "quoted": by_line(lambda line: f"> > {line}"),
    "fenced": lambda text: f"It died:\n\n```text\n{text}```\n",
    "backticks": by_line(lambda line: line if "`" in line else f"`{line}`"),
    "breaks": lambda text: html.escape(text, quote=False).replace("\n", "<br>"),
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_wrappers(plain, wrapper):
    assert essence(crashes(WRAPPERS[wrapper](plain))[0]) == essence(crashes(plain)[0])


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_wrapped_text_without_a_crash_passes_unchanged(wrapper):
    text = WRAPPERS[wrapper]('served "/" at 0x7f0000001000\ncalled back()\n')
    assert symtrail("crash", input=text).stdout.splitlines() == text.splitlines()


def test_the_journals_processes_are_apart(plain):
    lines = plain.split("thread 'main'")[0].splitlines()
    text = "".join(json.dumps({"MESSAGE": s, "_PID": pid}) + "\n" for s in lines for pid in "12")
    assert essence(crashes(text)[0]) == essence(crashes(plain)[0][:1]) * 2


def tar_of(members):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as archive:
        for name, content in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return out.getvalue()


def zip_of(members):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return out.getvalue()


PACKERS = {
    "none": lambda data: data,
    "gzip": lambda data: gzip.compress(data[:99], 1) + gzip.compress(data[99:], 1),
    "xz": lambda data: lzma.compress(data, preset=0),
    "bzip2": lambda data: bz2.compress(data, 1),
    "zstd": lambda data: run(need("zstd"), input=data).stdout,
    "lz4": lambda data: run(need("lz4"), input=data).stdout,
    "zip": lambda data: zip_of({"a": data}),
    "tar.gz": lambda data: gzip.compress(tar_of({"a.gz": gzip.compress(data, 1)}), 1),
}


@pytest.mark.parametrize("packer", PACKERS)
def test_packed_logs(tmp_path, plain, packer):
    expected = essence(crashes(plain)[0])
    for data in (plain.encode(), bytes(70000) + plain.encode()):
        (tmp_path / "log").write_bytes(PACKERS[packer](data))
        assert essence(report(tmp_path / "log")) == expected
        assert essence(report(input=PACKERS[packer](data))) == expected


def test_a_gigabyte_that_logrotate_has_cut_off(tmp_path, plain):
    with open(tmp_path / "log", "w") as log:
        log.seek(1 << 30)
        log.write(plain)
    assert essence(report(tmp_path / "log")) == essence(crashes(plain)[0])


@pytest.fixture(scope="module")
def core(tmp_path_factory):
    return cores.make_core(cores.build(tmp_path_factory.mktemp("core")), "abort")


@pytest.mark.parametrize("packer", ["none", "zstd", "lz4", "zip"])
def test_a_core_through_a_pipe(core, packer):
    assert essence(report(input=PACKERS[packer](core.read_bytes()))) == essence(report(core))


@pytest.mark.parametrize("pack", [zip_of, tar_of])
def test_an_archive_is_a_folder(tmp_path, plain, core, pack):
    members = {
        "README": b"hello\n",
        "app": b"\x7fELF" + bytes(99),
        "día 1/a.log": plain.encode(),
        "../core": core.read_bytes(),
        "cut.gz": gzip.compress(plain.encode())[:-60],
        "inner.zip": zip_of({"b.log": RUST.encode()}),
    }
    (tmp_path / "in").write_bytes(pack(members))
    found = {each["input"]: each for each in report("in", cwd=tmp_path, status=1)}
    assert {name: each["format"] or each["error"] for name, each in found.items()} == {
        "in!README": "no stack in a known format",
        "in!app": "a binary file: ELF, but no core",
        "in!día 1/a.log": "android-tombstone",
        "in!../core": "core",
        "in!cut.gz": "the compressed data is cut short",
        "in!inner.zip!b.log": "rust-panic",
    }
    assert os.listdir(tmp_path) == ["in"]
    assert (
        "\n==> in!inner.zip!b.log <==\n" in symtrail("crash", "in", cwd=tmp_path, status=1).stdout
    )


def nested(data, depth):
    return nested(zip_of({"a": data}), depth - 1) if depth else data


def swollen():
    """A gigabyte of text in a megabyte."""
    return gzip.compress((b"x" * 4095 + b"\n") * 1024) * 256


BAD = {
    "a bomb": (swollen, "expands more than 200 times"),
    "a bomb in an archive": (lambda: zip_of({"a.gz": swollen()}), "expands more than 200 times"),
    "too deep": (lambda: nested(RUST.encode(), 9), "over 8 layers deep"),
    "cut short": (lambda: tar_of({"a": b"x" * 9999})[:5000], "the archive cannot be read"),
    "no crash": (lambda: zip_of({"a": b"hello\n"}), "no stack"),
}


@pytest.mark.parametrize("kind", BAD)
def test_a_bad_archive_is_refused_and_the_batch_goes_on(tmp_path, kind):
    make, cause = BAD[kind]
    (tmp_path / "bad").write_bytes(make())
    (tmp_path / "good").write_text(RUST)
    done = capped("crash", "--format=json", "bad", "good", cwd=tmp_path, status=1)
    *_, bad, good = map(json.loads, done.stdout.splitlines())
    assert (bad["input"], good["format"]) == ("bad", "rust-panic")
    assert cause in bad["error"] and f"bad: {bad['error']}" in done.stderr


def test_a_wrapper_past_the_limit_is_text():
    line = json.dumps({"log": RUST + "x" * (1 << 20)}) + "\n"
    deep = '{"a":' * 100000 + json.dumps(RUST) + "}" * 100000 + "\n"
    done = capped("crash", "--format=json", input=line + deep + RUST)
    assert [json.loads(each)["line"] for each in done.stdout.splitlines()] == [3]
