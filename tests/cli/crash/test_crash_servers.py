"""The crash reports of real servers. Each listens on a Unix socket or on loopback, if at all."""

import os
import re
import signal
import socket
import subprocess
import time

import pytest

from support import crash_logs as logs
from support.crash_logs import crashes, no_core, stripped
from support.futures import wait_until_asleep
from support.tools import TIMEOUT, need, package, run

pytestmark = pytest.mark.slow

PIPED = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "errors": "replace"}


def log_of_killed(command, folder, ready, last, rests=True):
    """It gets SIGSEGV after the line that has `ready`, and is ended at the one that has `last`."""
    lines = []
    with subprocess.Popen(command, preexec_fn=no_core, cwd=folder, **PIPED) as server:
        for line in server.stdout:
            lines.append(line)
            if ready in line:
                if rests:  # a thread that is just starting dies without a report
                    wait_until_asleep(server.pid)
                server.send_signal(signal.SIGSEGV)
            if last in line:
                break
        server.kill()
    return "".join(lines)


def functions(entry):
    return [frame["function"] for frame in entry["frames"]]


def test_redis(tmp_path):
    """Debian's server is a link to this tool, in a package that also starts a service."""
    program, place = tmp_path / "redis-server", tmp_path / "socket"
    program.symlink_to(need("redis-check-rdb"))
    flags = ["--port", "0", "--unixsocket", place, "--enable-debug-command", "yes", "--save", ""]
    flags += ["--crash-memcheck-enabled", "no"]
    with subprocess.Popen([program, *flags], preexec_fn=no_core, cwd=tmp_path, **PIPED) as server:
        deadline = time.monotonic() + TIMEOUT
        with socket.socket(socket.AF_UNIX) as client:
            while client.connect_ex(str(place)) and time.monotonic() < deadline:
                time.sleep(0.02)
            client.sendall(b"DEBUG SEGFAULT\r\n")
            text = server.communicate(timeout=TIMEOUT)[0]
    (found,), _ = crashes(text)
    assert (found["signal"], found["group"][:2]) == (signal.SIGSEGV, ["debugCommand", "call"])


def mysql_flags(folder):
    (folder / "data").mkdir()
    user = ["--user=root"] if os.geteuid() == 0 else []
    return ["--no-defaults", "--skip-networking", f"--datadir={folder}/data", *user]


def test_mysql(tmp_path):
    home = package("conda", "mysql-server").parent
    (tmp_path / "lib").symlink_to(home / "lib")
    (tmp_path / "bin").mkdir()
    program = home / "bin/mysqld"
    released = stripped(program, tmp_path / "bin")
    command = [released, *mysql_flags(tmp_path), "--initialize-insecure"]
    ready = "InnoDB initialization has ended"
    text = log_of_killed(command, tmp_path, ready, "The manual page", rests=False)
    (found,), _ = crashes(text, "--exe", program)
    stack = found["threads"][0]["stack"]
    assert (found["format"], found["signal"]) == ("mysql", signal.SIGSEGV)
    assert len(stack) == len(re.findall(r"#\d+ 0x(?!f{16})", text))
    assert "signal" not in found["group"][0] and "stacktrace" not in found["group"][0]

    own = [entry for entry in stack if entry["module"] == str(program)]
    starts = {}
    for line in run("nm", "-C", "--defined-only", program).stdout.splitlines():
        starts.setdefault(line[19:], set()).add(int(line[:16], 16))
    biases = [
        {int(entry["address"], 16) - entry["offset"] - start for start in starts[entry["symbol"]]}
        for entry in own
    ]
    assert [bias % 4096 for bias in set.intersection(*biases)] == [0]
    assert own[1]["symbol"].startswith("handle_fatal_signal(") and len(own) > 3

    other_build = text.replace(logs.build_id(program), "ab" * 20)
    (found,), _ = crashes(other_build, "--exe", program)
    assert not any(entry["module"] == str(program) for entry in found["threads"][0]["stack"])


def test_mariadb(tmp_path):
    """It has addr2line name the frames that it can, such as libc's."""
    program = package("deb", "mariadb-server-core") / "usr/sbin/mariadbd"
    flags = [f"--socket={tmp_path}/socket", "--skip-grant-tables", "--skip-innodb"]
    command = [program, *mysql_flags(tmp_path), *flags, "--default-storage-engine=MyISAM"]
    text = log_of_killed(command, tmp_path, "Version: ", "Working directory")
    (found,), warnings = crashes(text)
    stack = found["threads"][0]["stack"]
    assert [entry["address"] for entry in stack] == re.findall(r"\)\[(0x\w+)\]$", text, re.M)
    assert (found["signal"], "not found" in warnings) == (signal.SIGSEGV, False)
    assert functions(stack[2]) == ["__restore_rt"] and "signal" not in found["group"][0]


def test_clickhouse(tmp_path):
    program = package("deb", "clickhouse-server") / "usr/sbin/clickhouse-server"
    (tmp_path / "config.xml").write_text(
        "<yandex><logger><console>1</console></logger><listen_host>127.0.0.1</listen_host>"
        f"<tcp_port>0</tcp_port><path>{tmp_path}/</path><mark_cache_size>1</mark_cache_size>"
        "<core_dump><size_limit>0</size_limit></core_dump>"
        "<profiles><default/></profiles><users/><quotas/></yandex>"
    )
    command = [program, "--config-file", tmp_path / "config.xml"]
    text = log_of_killed(command, tmp_path, "Ready for connections", "BaseDaemon: 0. ")
    (found,), _ = crashes(text)
    (top,) = found["threads"][0]["stack"]
    assert (found["signal"], top["address"]) == (11, re.search(r" 0\. .*\[(0x\w+)\]", text)[1])
    assert top["module"] == re.search(r" 0\. ([^(]+)", text)[1]
