"""Programs whose debug data is somewhere else, and the twins that say what it should give."""

import contextlib
import os
import re
import shutil
import socket
import subprocess
import tempfile
import time
import urllib.request

from support.elf import bytes_of, functions
from support.tools import PROGRAMS, ROOT, frames, need, run, symbolize

SOURCES = [ROOT / "tests/zoo/src/main.c", ROOT / "tests/zoo/src/util.c"]


def build(folder, *flags, compiler="gcc", name="app"):
    """Compiles in `folder` and keeps the objects there, so that .dwo files get plain names."""
    folder.mkdir(parents=True, exist_ok=True)
    run(need(compiler), "-g", "-O2", "-fPIE", *flags, "-c", *SOURCES, cwd=folder)
    run(compiler, "-Wl,--build-id", *flags, "main.o", "util.o", "-o", name, cwd=folder)
    return folder / name


def put(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, target)
    return target


def build_id(path):
    return re.search(r"Build ID: (\w+)", run("readelf", "-n", path).stdout)[1]


def by_build_id(root, path):
    """Where a build-id tree has the debug file of `path`."""
    digits = build_id(path)
    return root / ".build-id" / digits[:2] / f"{digits[2:]}.debug"


def answers(path, twin, *flags, **options):
    """All that `path` says of each byte of the functions of `twin`, but for the files' folders."""
    return [
        (
            result["symbol"],
            result["offset"],
            result.get("reason"),
            [(name, file and file.split("/")[-1], *place) for name, file, *place in frames(result)],
        )
        for result in symbolize(path, bytes_of(functions(twin)), *flags, **options)
    ]


def assert_like_twin(path, twin, *flags, **options):
    expected = answers(twin, twin)
    assert any(len(chain) > 1 for *_, chain in expected)
    assert answers(path, twin, *flags, **options) == expected


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def _is_ready(url):
    try:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        metrics = direct.open(f"{url}/metrics", timeout=5).read().decode()
    except OSError:
        return False
    return 'thread_work_total{role="traverse"} 1' in metrics and not re.search(
        r'thread_(work_pending|busy)\{role="scan"\} [1-9]', metrics
    )


@contextlib.contextmanager
def debuginfod(folder):
    """Runs elfutils' server on the files in `folder`, on loopback, and gives its URL."""
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    with tempfile.TemporaryDirectory() as scratch:
        run("gcc", "-shared", "-fPIC", PROGRAMS / "loopback_only.c", "-o", f"{scratch}/only.so")
        server = subprocess.Popen(
            [need("debuginfod"), "-F", "-d", f"{scratch}/db", "-p", str(port), folder],
            env={"PATH": os.environ["PATH"], "HOME": scratch, "LD_PRELOAD": f"{scratch}/only.so"},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        try:
            deadline = time.monotonic() + 60
            while not _is_ready(url):
                assert server.poll() is None
                assert time.monotonic() < deadline
                time.sleep(0.02)
            yield url
        finally:
            server.kill()
            server.wait()
