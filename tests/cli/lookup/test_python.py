"""The Python package, installed by pip, against the command."""

import json
import os
import subprocess
import sys

import pytest

from support.elf import bytes_of, functions
from support.live import build_plugin
from support.tools import (
    BUILD_TIMEOUT,
    PROGRAMS,
    ROOT,
    frames,
    hex_lines,
    need,
    run,
    symbolize,
    symtrail,
)

pytestmark = pytest.mark.slow

# Ray's servers take any address that the machine has, so they get a network with loopback alone.
ON_LOOPBACK = ["--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
LOCAL_RAY = """
import ray, runpy, sys
ray.init(num_cpus=2, include_dashboard=False, log_to_driver=False)
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """An environment with a wheel that pip built from the checkout's git URL."""
    folder = tmp_path_factory.mktemp("python")
    run(sys.executable, "-m", "venv", folder)
    run(folder / "bin/pip", "wheel", "-w", folder, f"git+file://{ROOT}", timeout=BUILD_TIMEOUT)
    [wheel] = folder.glob("symtrail-*-abi3-*.whl")
    run(folder / "bin/pip", "install", "--no-compile", wheel)
    return folder / "bin/python"


def test_lookups_equal_the_commands(python, zoo, tmp_path):
    program = zoo / "cxx/bin"
    addresses = [*bytes_of(functions(program))[::3], 1 << 40]
    script = PROGRAMS / "python_client.py"
    results = json.loads(run(python, script, program, input=hex_lines(addresses)).stdout)
    expected = symbolize(program, addresses)
    assert [(row[0], row[3], row[6], [*map(tuple, row[5])]) for row in results] == [
        (int(each["address"], 16), each["symbol"], each.get("reason"), frames(each))
        for each in expected
    ]


def test_a_record_of_a_file_without_a_build_id_keeps_its_checksum(python, tmp_path):
    paths = [tmp_path / "lib.so", tmp_path / "other.so"]
    for path, level in zip(paths, ("-O2", "-O0"), strict=True):
        build_plugin(path, "plugin", "-Wl,--build-id=none", level)
    script = """if True:
        import ctypes, os, pickle, symtrail, sys
        address = ctypes.cast(ctypes.CDLL(sys.argv[1]).plugin, ctypes.c_void_p).value
        records = symtrail.Symbolizer().open_process(os.getpid()).normalize([address])
        records = pickle.loads(pickle.dumps(records))
        print(len(records[0]), symtrail.Symbolizer().resolve(records)[0].symbol)
        os.rename(sys.argv[2], sys.argv[1])
        print(symtrail.Symbolizer().resolve(records)[0].reason)
    """
    assert run(python, "-c", script, *paths).stdout.split() == ["8", "plugin", "module_mismatched"]


def test_the_example_is_well_typed_and_runs_on_ray(python, tmp_path):
    need("ip")
    if run(need("unshare"), *ON_LOOPBACK, "true", status=None).returncode != 0:
        pytest.skip("the Ray example needs the privilege to make a network namespace")
    run(
        python,
        "-m",
        "pip",
        "install",
        "--no-compile",
        "ray==2.*",
        "mypy==1.18.*",
        timeout=BUILD_TIMEOUT,
    )
    example = ROOT / "examples/python/resolve_on_ray.py"
    run(python, "-m", "mypy", "--strict", "--follow-imports=silent", example, cwd=tmp_path)

    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as cat:
        os.write(cat.stdin.fileno(), b"\n")
        cat.stdout.read(1)  # so it has loaded its libraries
        with open(f"/proc/{cat.pid}/maps") as maps:
            spans = [line.split()[0].split("-") for line in maps if " r-xp " in line]
        code = [at for start, end in spans for at in range(int(start, 16), int(end, 16), 11)]
        stream = symtrail("normalize", "--pid", cat.pid, input=hex_lines(code)).stdout
    assert len(code) > 100_000 and len({line.split()[0] for line in stream.splitlines()}) >= 3

    settings = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    command = ["unshare", *ON_LOOPBACK, python, "-c", LOCAL_RAY, example]
    done = run(*command, input=stream, env={**os.environ, **settings})
    expected = symtrail("symbolize", "--normalized", "--format=json", input=stream).stdout

    def essence(line):
        result = json.loads(line)
        return result["address"], [(f["function"], f["file"], f["line"]) for f in result["frames"]]

    assert [*map(essence, done.stdout.splitlines())] == [*map(essence, expected.splitlines())]
