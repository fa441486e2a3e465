"""Running the build under test, and the other tools that tests need."""

import functools
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support import seeds

ROOT = Path(__file__).resolve().parents[2]
BUILD = (ROOT / os.environ.get("SYMTRAIL_BUILD", "build")).resolve()
SYMTRAIL = BUILD / "symtrail"
PROGRAMS = ROOT / "tests" / "programs"
SHARED = ROOT.parent / "shared"
TIMEOUT = 120  # seconds; it only turns a hang into a failure
BUILD_TIMEOUT = 900

_has_seen_samples = set()  # the tests whose inputs are not all our own


def need(*names):
    """The path of the first of these tools that exists. Without one it skips, but never in CI."""
    for name in names:
        if path := shutil.which(name):
            return path
    if os.environ.get("CI"):
        pytest.fail(f"{names[0]} is not installed")
    pytest.skip(f"{names[0]} is not installed")


@functools.cache
def package(source, name):
    """The folder of a "pip", "deb" or "conda" line of scripts/packages; for the last, its bin."""
    if source == "conda":
        need("micromamba")
    install = [ROOT / "scripts/install-packages", f"--{source}", name]
    return Path(run(*install, timeout=BUILD_TIMEOUT).stdout.strip())


def llvm(tool):
    """The newest LLVM tool that the notes on its faults hold for."""
    return need(f"llvm-{tool}-19", f"llvm-{tool}-18")


def _current_test():
    return os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" (")[0]


def shared(relative):
    """A file of the sample folder beside the checkout, which not every checkout has."""
    path = SHARED / relative
    _has_seen_samples.add(_current_test())
    if not path.exists():
        pytest.skip(f"{_current_test()}: ../shared/{relative} is not here")
    return path


def run(*command, input=None, status=0, timeout=TIMEOUT, **options):
    """Runs a command and checks its exit status, unless that is None. Bytes in give bytes out."""
    text = {} if isinstance(input, bytes) else {"encoding": "utf-8", "errors": "surrogateescape"}
    done = subprocess.run(
        [str(word) for word in command],
        input="" if input is None and "stdin" not in options else input,
        capture_output=True,
        timeout=timeout,
        **text,
        **options,
    )
    assert status is None or done.returncode == status, (command, done.returncode, done.stderr)
    if os.environ.get("SYMTRAIL_SEEDS") and _current_test() not in _has_seen_samples:
        keep = seeds.keep_inputs if Path(command[0]).resolve() == SYMTRAIL else seeds.keep_built
        keep(_current_test(), done.args, input, Path(options.get("cwd") or ""))
    return done


def symtrail(*arguments, **options):
    return run(SYMTRAIL, *arguments, **options)


def commands(program, *words):
    """Each command, as its words, with its help."""
    text = run(program, *words, "--help").stdout
    yield words, text
    if " COMMAND [FLAGS]" in text.splitlines()[0]:
        for name in re.findall(r"^  ([\w-]+) ", text.split("\n\n")[1], re.M):
            yield from commands(program, *words, name)


def hex_lines(addresses):
    return "".join(f"{address:#x}\n" for address in addresses)


def symbolize(path, addresses, *flags, warnings=False, **options):
    """The JSON object of each address. Any warning fails the test, unless they are expected."""
    arguments = ["symbolize", "-e", path, "--format", "json", *flags]
    done = symtrail(*arguments, input=hex_lines(addresses), **options)
    assert warnings or done.stderr == ""
    return [json.loads(line) for line in done.stdout.splitlines()]


def frames(result):
    """A result's frames as (function, file, line, column), innermost first."""
    return [(f["function"], f["file"], f["line"], f["column"]) for f in result["frames"]]
