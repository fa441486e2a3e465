"""What all commands do with -o and their own name: no file and no flag is lost."""

import json
import os
import resource
import shutil
import signal
import subprocess

import pytest

from support.models import random_program, spike_log
from support.tools import PROGRAMS, SYMTRAIL, TIMEOUT, need, run, symtrail


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("command-line")
    run(need("gcc"), "-g", "-O2", PROGRAMS / "orders.c", "-o", folder / "orders")
    return folder / "orders"


@pytest.fixture
def app(built, tmp_path):
    return shutil.copy(built, tmp_path / "orders")


@pytest.fixture
def log(app):
    path = app.with_suffix(".log")
    path.write_text(run(app, status=None).stderr)
    return path


def test_a_program_that_a_log_names_is_not_replaced(app, log):
    before = app.read_bytes()
    done = symtrail("crash", log, "-o", app, status=None)
    assert done.returncode in (1, 2) and f"-o would replace the input {app}" in done.stderr
    assert app.read_bytes() == before
    assert sorted(app.parent.glob("orders*")) == [app, log]


def test_a_debug_file_that_is_found_by_its_link_is_not_replaced(app):
    debug = app.with_suffix(".debug")
    run("objcopy", "--only-keep-debug", app, debug)
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", app)
    before = debug.read_bytes()
    done = symtrail("symbolize", "-e", app, "0x1100", "-o", debug, status=1)
    assert "-o would replace the input" in done.stderr
    assert debug.read_bytes() == before


def test_standard_input_is_not_replaced(app):
    addresses = app.with_name("list")
    addresses.write_text("0x1000\n")
    with addresses.open() as stdin:
        done = symtrail("symbolize", "-e", app, "-o", addresses, stdin=stdin, status=2)
    assert "which is standard input" in done.stderr
    assert addresses.read_text() == "0x1000\n"


def test_a_read_only_file_is_not_replaced(app):
    kept = app.with_name("kept")
    kept.write_text("kept")
    kept.chmod(0o444)
    assert "read-only" in symtrail("symbolize", "-e", app, "0", "-o", kept, status=2).stderr
    assert kept.read_text() == "kept"


@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/{}", "/proc/self/fd/{}"])
def test_an_open_descriptor_is_appended_to(app, name):
    job = app.with_name("job.log")
    job.write_text("earlier\n")
    with job.open("a") as held:
        command = [SYMTRAIL, "symbolize", "-e", app, "0", "-o", name.format(held.fileno())]
        stdout = held if name == "/dev/stdout" else None
        options = {"stdout": stdout, "pass_fds": [held.fileno()], "timeout": TIMEOUT}
        subprocess.run(command, check=True, **options)
        os.write(held.fileno(), b"after\n")
    assert job.read_text() == f"earlier\n{symtrail('symbolize', '-e', app, '0').stdout}after\n"


@pytest.mark.parametrize("name", ["x.html", "X.HTM", "x.svg", "x.csv", "x.txt.gz"])
def test_a_name_that_promises_another_format_is_refused(app, name):
    output = app.with_name(name)
    done = symtrail("symbolize", "-e", app, "0", "-o", output, status=2)
    assert f"symbolize writes no {output.suffix} files" in done.stderr
    assert not output.exists()


def test_other_endings(app, log):
    symtrail("crash", log, "-o", app.with_name("x.htm"))
    assert app.with_name("x.htm").read_text().lower().startswith("<!doctype html>")
    symtrail("crash", log, "-o", app.with_name("x.jsonl"))
    assert json.loads(app.with_name("x.jsonl").read_text())["format"] == "glibc-backtrace"
    symtrail("crash", log, "-o", app.with_name("x.out"))
    assert app.with_name("x.out").read_text() == symtrail("crash", log).stdout


@pytest.mark.parametrize(
    "name, command",
    [
        ("addr2line", "addr2line"),
        ("aarch64-linux-gnu-addr2line", "addr2line"),
        ("llvm-addr2line", "llvm-addr2line"),
        ("llvm-symbolizer-19", "llvm-symbolizer"),
        ("asys", "analyze"),
        ("symtrail-easysetup", None),
        ("symtrail-vs-addr2line", None),
        ("addr2line-replacement", None),
        ("no-llvm-symbolizer", None),
    ],
)
def test_the_name_of_a_link(tmp_path, name, command):
    (tmp_path / name).symlink_to(SYMTRAIL)
    words = [command] if command else []
    assert run(tmp_path / name, "--help").stdout == symtrail(*words, "--help").stdout


@pytest.mark.parametrize(
    "words, flag",
    [
        ("symbolize -e a -e b", "--exe"),
        ("symbolize -p 1 --pid=2", "--pid"),
        ("profile --unwind fp --unwind dwarf true", "--unwind"),
        ("crash --format json --format html", "--format"),
        ("trace show --hart 0 --hart 1 log", "--hart"),
        ("async trace --root a --root b true", "--root"),
    ],
)
def test_a_second_value_is_not_dropped(tmp_path, words, flag):
    done = symtrail(*words.split(), status=2, cwd=tmp_path)
    assert f"{flag} takes one value, but is given" in done.stderr
    assert not [*tmp_path.iterdir()]


def test_what_may_be_repeated(app):
    once = symtrail("symbolize", "-e", app, "0x1100").stdout
    twice = ["-e", app, "-e", app, "--symbol-path", app.parent, "--symbol-path", PROGRAMS]
    assert symtrail("symbolize", *twice, "0x1100").stdout == once
    last_wins = symtrail("addr2line", "-e", "absent", "-e", app, "0x1100").stdout
    assert last_wins == run("addr2line", "-e", "absent", "-e", app, "0x1100").stdout


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGQUIT])
@pytest.mark.parametrize("name", ["symbolize", "crash", "trace"])
def test_a_hangup_keeps_what_a_stream_has_given(app, log, name, number):
    words, text = {
        "symbolize": (["symbolize", "-e", app], "0x1100\n" * 200_000),
        "crash": (["crash", "--format=json"], log.read_text() + "quiet\n" * 200_000),
        "trace": (["trace", "show", "--xlen=32", "-"], spike_log(random_program(1, 1000)) * 20),
    }[name]
    output = app.with_name("result")
    command = [SYMTRAIL, *words, "-o", output]
    with subprocess.Popen(command, stdin=subprocess.PIPE, preexec_fn=dump_no_core) as process:
        process.stdin.write(text.encode())  # more than a pipe holds, so the command is under way
        process.stdin.flush()
        process.send_signal(number)
        assert process.wait(TIMEOUT) == -number
    assert output.read_text() == symtrail(*words, input=text).stdout


def dump_no_core():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


@pytest.mark.parametrize(
    "typed, offered",
    [
        ("trace cache --table ", "words caches misses"),
        ("trace show --xlen = ", "words 32 64"),
        ("trace show --last ", "words"),
        ("trace show --last 3 ", "files"),
        ("async ", "words list trace tree"),
        ("addr2line -Cfe ", "files"),
        ("addr2line -Cfj ", "words"),
        ("addr2line --demangle ", "files"),
        ("llvm-symbolizer --debug-file-directory ", "folders"),
        ("normalize -", "words --pid --format --output --help"),
        ("profile ./app -", "files"),
        ("profile -p ", "pids"),
        ("stack ", "pids"),
        ("nothing ", "words"),
    ],
)
def test_what_a_shell_is_offered(typed, offered):
    lines = symtrail("complete", *typed.split(" ")).stdout.splitlines()
    assert [line.split("\t")[0] for line in lines] == offered.split()
