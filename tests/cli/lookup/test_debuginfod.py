"""Debug data from elfutils' real server, and from servers that fail."""

import http.server
import os
import shutil
import socket
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from support.debug_data import answers, assert_like_twin, build, debuginfod, free_port, put
from support.elf import symbol
from support.tools import need, run, symtrail


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """A stripped program. The server has its debug file, and the dwz file that this needs."""
    folder = tmp_path_factory.mktemp("served")
    full = build(folder)
    copies = [put(full, folder / "store" / name) for name in ("one", "two")]
    run(need("dwz"), "-m", folder / "store/common", "-M", "/nowhere/common", *copies)
    run("strip", full, "-o", folder / "stripped")
    with debuginfod(folder / "store") as url:
        yield SimpleNamespace(url=url, full=full, stripped=folder / "stripped")


@pytest.fixture(autouse=True)
def _own_client(monkeypatch, tmp_path):
    monkeypatch.setenv("DEBUGINFOD_CACHE_PATH", str(tmp_path / "client"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def ask(served):
    return symtrail("symbolize", "-e", served.stripped, hex(symbol(served.full, "main").address))


def test_debug_file_and_supplement_are_fetched_and_kept(served, monkeypatch):
    assert "stripped)" in ask(served).stdout
    monkeypatch.setenv("DEBUGINFOD_URLS", served.url)
    assert_like_twin(served.stripped, served.full)
    monkeypatch.setenv("DEBUGINFOD_URLS", f"http://127.0.0.1:{free_port()}")
    assert_like_twin(served.stripped, served.full)


@pytest.mark.parametrize("has_old_cache", [False, True])
def test_cache_is_where_the_library_put_it(served, monkeypatch, tmp_path, has_old_cache):
    monkeypatch.setenv("DEBUGINFOD_URLS", served.url)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("DEBUGINFOD_CACHE_PATH", "")
    monkeypatch.setenv("XDG_CACHE_HOME", "")
    if has_old_cache:
        (tmp_path / ".debuginfod_client_cache").mkdir()
    ask(served)

    # Reading leaves such a time of access alone, unless the file system is told otherwise.
    cached = next(tmp_path.rglob("debuginfo"))
    os.utime(cached, (2**31 - 1, 0))
    monkeypatch.setenv("LD_DEBUG", "files")
    done = ask(served)
    assert "main.c" in done.stdout and "libdebuginfod" not in done.stderr
    assert cached.stat().st_atime != 2**31 - 1


def test_second_server_stands_in(served, monkeypatch):
    monkeypatch.setenv("DEBUGINFOD_URLS", f"http://127.0.0.1:{free_port()} {served.url}")
    assert_like_twin(served.stripped, served.full)


def test_server_that_lacks_the_file(served, zoo, monkeypatch):
    monkeypatch.setenv("DEBUGINFOD_URLS", served.url)
    assert {row[2] for row in answers(zoo / "build-id/bin", zoo / "build-id/full")} == {"stripped"}
    assert (
        f"absent   debuginfod: {served.url}\n" in symtrail("inspect", zoo / "build-id/bin").stdout
    )


def test_server_that_is_down(served, monkeypatch):
    url = f"http://127.0.0.1:{free_port()}"
    monkeypatch.setenv("DEBUGINFOD_URLS", url)
    done = ask(served)
    assert "stripped)" in done.stdout
    assert f"debuginfod: {url}: Connection refused; going on without it" in done.stderr

    monkeypatch.setenv("DEBUGINFOD_URLS", served.url)
    assert_like_twin(served.stripped, served.full)


def test_server_that_never_answers(served, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("DEBUGINFOD_URLS", f"http://127.0.0.1:{silent.getsockname()[1]}")
        monkeypatch.setenv("DEBUGINFOD_MAXTIME", "1")
        # Version 0.188 of the client library leaks a buffer when this limit is reached.
        monkeypatch.setenv("ASAN_OPTIONS", "exitcode=99:detect_leaks=0")
        done = ask(served)
    assert "stripped)" in done.stdout
    assert "Connection timed out; going on without it" in done.stderr


@pytest.mark.slow
def test_long_wait_is_explained(served, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("DEBUGINFOD_URLS", f"http://127.0.0.1:{silent.getsockname()[1]}")
        monkeypatch.setenv("DEBUGINFOD_TIMEOUT", "2")
        done = ask(served)
    assert done.stderr.count("still waiting for build id") == 1
    assert "Connection timed out; going on without it" in done.stderr


def test_wrong_file_from_a_server_is_never_used(served, zoo, tmp_path, monkeypatch):
    monkeypatch.setenv("DEBUGINFOD_URLS", served.url)
    ask(served)
    for cached in (tmp_path / "client").glob("*/debuginfo"):
        cached.unlink()
        shutil.copy(zoo / "hot-cold/bin", cached)
    done = ask(served)
    assert "stripped)" in done.stdout
    assert "debuginfo: its build id differs" in done.stderr


@contextmanager
def always_replying(content):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.mark.parametrize("reply", ["login page", "cut short", "other build", "stripped"])
def test_bad_reply_does_not_stay_in_the_cache(served, zoo, monkeypatch, reply):
    content = {
        "login page": b"<html>Please sign in</html>",
        "cut short": served.full.read_bytes()[:9000],
        "other build": (zoo / "cxx/bin").read_bytes(),
        "stripped": served.stripped.read_bytes(),
    }[reply]
    with always_replying(content) as url:
        monkeypatch.setenv("DEBUGINFOD_URLS", url)
        assert "stripped)" in ask(served).stdout
    monkeypatch.setenv("DEBUGINFOD_URLS", served.url)
    assert_like_twin(served.stripped, served.full)


def test_client_library_is_loaded_only_when_a_server_is_asked(served, monkeypatch):
    monkeypatch.setenv("LD_DEBUG", "files")
    assert "libdebuginfod" not in ask(served).stderr
    monkeypatch.setenv("DEBUGINFOD_URLS", served.url)
    assert "libdebuginfod" not in symtrail("symbolize", "-e", served.full, "0").stderr
    assert "libdebuginfod" in ask(served).stderr
