"""Building the Rust programs of tests/programs. It needs no pytest, so benchmarks use it too.

A program is built once for each content of its sources, and kept under ~/.cache/symtrail. All
checkouts share one Cargo folder there, so that the crates are compiled once.
"""

import fcntl
import hashlib
import os
import re
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PROJECT = ROOT / "tests" / "programs" / "async"
SERVICES = ROOT / "tests" / "programs" / "services"
CACHE = Path.home() / ".cache" / "symtrail" / "rust"
PROFILES = ["debug", "release"]
CARGO_FLAGS = {
    "debug": [],
    "release": ["--release"],
    "abort": [
        "--profile=abort",
        '--config=profile.abort.inherits="release"',
        '--config=profile.abort.panic="abort"',
    ],
    # As Cargo's own release profile, which has ThinLTO among a crate's units; but only the program.
    "thin": ["--", "-Copt-level=3", "-Ccodegen-units=16"],
    "limited": ["--", "-Cdebuginfo=limited"],
    "lines": ["--", "-Cdebuginfo=line-tables-only"],
}
# Cargo's release profile with `debug = true`, written over the dev profile.
AS_RELEASE = ["opt-level=3", "codegen-units=16", "debug-assertions=false", "overflow-checks=false"]


def source_of(name):
    """The source of a program: in src/bin, or else an example of the README."""
    folders = [PROJECT / "src" / "bin", SERVICES / "src" / "bin", ROOT / "examples"]
    return next(path for folder in folders if (path := folder / f"{name}.rs").exists())


def marked_lines(name):
    """The line of each comment `// @MARK` in a program's source."""
    lines = source_of(name).read_text().splitlines()
    return {m: n for n, line in enumerate(lines, 1) for m in re.findall(r"// @(\w+)", line)}


@contextmanager
def _locked(name):
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _run(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def _sources(name):
    """A program's files, by their place in the project. It may use modules from src/*.rs."""
    own = source_of(name).read_text()
    modules = re.findall(r'#\[path = "\.\./(\w+\.rs)"\]', own)
    return {f"src/bin/{name}.rs": own} | {
        f"src/{module}": (PROJECT / "src" / module).read_text() for module in modules
    }


def _rustc(toolchain):
    """The compiler on PATH, or that version from conda-forge."""
    if toolchain is None:
        return "rustc"
    folder = _run(ROOT / "scripts/install-packages", "--conda", f"rust={toolchain}", cwd=ROOT)
    return Path(folder.strip()) / "rustc"


def _home(files, *settings, rustc="rustc"):
    version = _run(rustc, "--version", cwd=PROJECT)
    return (
        CACHE / "built" / hashlib.sha256(repr((files, settings, version)).encode()).hexdigest()[:16]
    )


def _write(folder, files):
    for place, text in files.items():
        path = folder / place
        path.parent.mkdir(parents=True, exist_ok=True)
        if not path.exists() or path.read_text() != text:
            path.write_text(text)


def _keep(built, program):
    program.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(built, program.with_suffix(".new"))
    os.replace(program.with_suffix(".new"), program)


def cargo_program(name, profile="debug", feature=None):
    """The path of a program that uses crates. The profile "release" has LTO and debug data."""
    files = _sources(name) | {"Cargo.toml": (PROJECT / "Cargo.toml").read_text()}
    program = _home(files, profile, feature) / name
    if not program.exists():
        with _locked("cargo"):
            if not program.exists():
                project = CACHE / "project"
                _write(project, files)
                flags = ["--no-default-features", f"--features={feature}"] if feature else []
                flags += CARGO_FLAGS[profile]
                _run("cargo", "rustc", "--target-dir=target", "--bin", name, *flags, cwd=project)
                folder = "debug" if CARGO_FLAGS[profile][:1] == ["--"] else profile
                _keep(project / "target" / folder / name, program)
    return program


def breakpad_library():
    """A library for LD_PRELOAD, with which Google's Breakpad writes a minidump of a crash."""
    source = ROOT / "tests" / "programs" / "breakpad"
    files = {place: (source / place).read_text() for place in ("Cargo.toml", "src/lib.rs")}
    library = _home(files) / "libbreakpad_preload.so"
    with _locked("breakpad"):
        if not library.exists():
            project = CACHE / "breakpad"
            _write(project, files)
            _run("cargo", "build", "--target-dir=target", cwd=project)
            _keep(project / "target/debug" / library.name, library)
    return library


def service_program(name, profile="debug", tokio=None):
    """The path of a program of tests/programs/services, perhaps on an older version of tokio."""
    manifest = (SERVICES / "Cargo.toml").read_text()
    if tokio:
        manifest = manifest.partition("# A build for an older tokio")[0]
        manifest = re.sub(r'(?<=^tokio = { version = "=)[^"]*', tokio, manifest, flags=re.M)
    if profile == "release":
        flags = [f"--config=profile.dev.{setting}" for setting in AS_RELEASE]
    else:
        flags = [] if tokio else ["--features=mini-redis"]

    files = _sources(name) | {"Cargo.toml": manifest}
    program = _home(files, profile) / name
    if not program.exists():
        with _locked("services"):
            if not program.exists():
                project, target = (
                    CACHE / "services" / (tokio or "newest"),
                    CACHE / "services/target",
                )
                _write(project, files)
                _run("cargo", "build", f"--target-dir={target}", "--bin", name, *flags, cwd=project)
                _keep(target / "debug" / name, program)
    return program


def rustc_program(name, profile="debug", *flags, toolchain=None):
    """The path of a program that needs only std. Later flags override the profile's."""
    files = _sources(name)
    lto = [] if "-Clto=off" in flags else ["-Clto"]
    settings = ["-Cdebuginfo=2", *(["-Copt-level=3", *lto] if profile == "release" else [])]
    rustc = _rustc(toolchain)
    home = _home(files, settings, flags, rustc=rustc)
    with _locked(f"rustc-{name}"):
        if not (home / name).exists():
            _write(home, files)
            source = f"src/bin/{name}.rs"
            _run(rustc, "--edition=2021", *settings, *flags, source, "-o", "new", cwd=home)
            os.replace(home / "new", home / name)
    return home / name
