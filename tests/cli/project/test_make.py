"""The Makefile installs packages only when it has said so, and may."""

import os
import pty
import subprocess

import pytest

from support.tools import ROOT, TIMEOUT, need

# A machine that has every package but one. What would change it only leaves a record.
FAKES = {
    "dpkg-query": f"cut -d' ' -f1 {ROOT}/scripts/packages/*.txt | tr '|' '\\n' |"
    " grep -vx libisal-dev | sed 's/^/ii /'",
    "apt-cache": "echo Candidate: 1",
    "apt-get": 'echo "$@" >> "$RECORD"',
    "sudo": '"$@"',
    "cmake": "echo cmake ran >&2; exit 1",
}


@pytest.fixture
def make(tmp_path):
    for name, text in FAKES.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / name).chmod(0o755)
    record = tmp_path / "record"
    record.touch()
    environment = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "RECORD": record, "HOME": tmp_path}

    def call(*words, stdin=subprocess.DEVNULL):
        options = {"capture_output": True, "text": True, "timeout": TIMEOUT, "cwd": ROOT}
        done = subprocess.run([need("make"), *words], env=environment, stdin=stdin, **options)
        return done.stderr, record.read_text()

    return call


@pytest.mark.parametrize("words", [[], ["install"]])
def test_a_plain_build_names_what_is_missing(make, words):
    said, installed = make(*words)
    assert "sudo apt-get install libisal-dev\n" in said and "cmake ran" in said
    assert installed == ""


@pytest.mark.parametrize("target", ["demo", "test"])
def test_the_switch_forbids_it(make, target):
    said, installed = make(target, "NO_INSTALL=1")
    assert "NO_INSTALL is set" in said and "libisal-dev" in said and "cmake ran" not in said
    assert installed == ""


def test_without_a_terminal_it_says_so_and_goes_on(make):
    said, installed = make("demo")
    assert "apt-get: libisal-dev\n" in said
    assert installed.endswith("install -y --no-install-recommends libisal-dev\n")


@pytest.mark.parametrize("answer", ["y", "n", ""])
def test_on_a_terminal_it_asks(make, answer):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, f"{answer}\n".encode())
    said, installed = make("demo", stdin=terminal)
    os.close(keyboard)
    os.close(terminal)
    assert "Go on? [y/N]" in said
    assert ("libisal-dev" in installed) == (answer == "y")
