"""Generated code has the name that it had when it ran, or none."""

import json
import platform
import random
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support.profiling import (
    CAP_SYS_ADMIN,
    count,
    folded,
    need_backend,
    need_capabilities,
    parse_folded,
    percent,
    started,
)
from support.tools import PROGRAMS, SYMTRAIL, TIMEOUT, need, run, symtrail

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="it generates x86-64 code")

UNNAMED = r";run;\[generated\]"
PAUSE = "sleep:30"  # longer than a file's time can be wrong


@pytest.fixture(scope="module")
def generates(tmp_path_factory):
    need_backend("perf")
    path = tmp_path_factory.mktemp("generates") / "generates"
    run(need("gcc"), "-g", "-O2", PROGRAMS / "generates.c", "-o", path)
    return path


@pytest.fixture(params=["bpf", "perf"])
def backend(request):
    need_backend(request.param)
    return f"--backend={request.param}"


def remove_maps(messages):
    for path in re.findall(r"^/tmp/perf-\d+\.map$", messages, re.M):
        Path(path).unlink(missing_ok=True)


def profile(generates, steps, *flags):
    stacks, messages = folded(*flags, generates, *steps.split())
    remove_maps(messages)
    return stacks, messages


@pytest.mark.parametrize("ending", ["", "flush sleep:100"])
def test_a_map_that_is_written_after_the_code_ran(generates, backend, ending):
    stacks, messages = profile(generates, f"map:private put:1 run:60 name:late {ending}", backend)
    assert count(stacks, ";main;run;late") > 30
    assert count(stacks, UNNAMED) == 0
    assert "generated code" not in messages


def test_a_map_that_is_written_when_we_end_the_command(generates, tmp_path):
    output = tmp_path / "out.folded"
    steps = ["map:private", "put:1", "run:60", "await", "sleep:100", "name:late"]
    with started(SYMTRAIL, "profile", "-o", output, generates, *steps) as profiler:
        profiler.stdout.readline()
        profiler.terminate()
        profiler.send_signal(signal.SIGHUP)  # a second signal does not cut the ending short
        remove_maps(profiler.communicate(timeout=TIMEOUT)[1])
    assert count(parse_folded(output.read_text()), ";run;late") > 30


def test_an_address_that_is_used_again(generates, backend):
    steps = f"map:private put:1 name:hot flush {PAUSE} run:240 sleep:200"
    steps += f" put:1 name:cold flush {PAUSE} run:60"
    stacks, messages = profile(generates, steps, backend)
    assert percent(stacks, ";run;hot") == pytest.approx(80, abs=10)
    assert percent(stacks, ";run;cold") == pytest.approx(20, abs=10)
    assert "generated code" not in messages


def test_the_stream_has_each_name_in_its_time(generates):
    steps = f"map:private put:1 name:one flush {PAUSE} run:30 sleep:200"
    steps += f" put:2 name:two flush {PAUSE} run:30"
    done = symtrail("profile", "--stream", generates, *steps.split())
    remove_maps(done.stderr)
    names = re.findall(r"^0x\w+: (one|two)\+", done.stdout, re.M)
    assert names == sorted(names)
    assert set(names) == {"one", "two"}


def test_two_lines_in_one_write_name_nothing(generates):
    steps = "map:private put:1 name:one run:40 name:two run:40"
    done = symtrail("profile", "--format=json", generates, *steps.split())
    remove_maps(done.stderr)
    head, *objects = map(json.loads, done.stdout.splitlines())
    generated = [each for each in objects if each.get("module") == "[generated]"]
    assert {each["reason"] for each in generated if "frames" in each} == {"code_replaced"}
    assert not {"one", "two"} & {each.get("symbol") for each in objects}
    assert any("does not tell which code ran" in note for note in head["notes"])


def test_a_runtime_that_names_late_leaves_reused_code_in_doubt(generates):
    steps = f"map:private put:1 run:40 {PAUSE} name:one flush sleep:200 run:80 {PAUSE} name:two"
    stacks, _ = profile(generates, steps)
    assert count(stacks, ";run;one") < count(stacks, UNNAMED)


@pytest.mark.parametrize("change, is_named", [("put:2", False), ("patch", True)])
def test_a_last_map_does_not_name_code_that_was_replaced(generates, change, is_named):
    steps = f"map:private put:1 run:80 sleep:300 {change} sleep:600 run:20 name:last"
    stacks, _ = profile(generates, steps)
    assert percent(stacks, ";run;last") == pytest.approx(100 if is_named else 20, abs=15)


@pytest.mark.parametrize("kind", ["shared", "memfd", "closed", "file"])
def test_code_in_any_kind_of_memory(generates, backend, tmp_path, kind):
    kind += f":{tmp_path}/code" if kind == "file" else ""
    stacks, messages = profile(generates, f"map:{kind} put:1 name:Total flush run:40", backend)
    assert count(stacks, ";main;run;Total") > 20
    assert "ELF" not in messages
    assert "memfd" not in messages


@pytest.mark.parametrize("kind", ["memfd", "closed"])
def test_symbolize_names_code_in_a_memfd(generates, kind):
    with started(generates, f"map:{kind}", "put:1", "name:Total", "flush", "await") as process:
        pid, address = process.stdout.readline().split()
        done = symtrail("symbolize", "--pid", pid, address)
    Path(f"/tmp/perf-{pid}.map").unlink()
    assert "Total+0x0" in done.stdout
    assert done.stderr == ""


def test_symbolize_follows_a_map_that_grows_line_by_line(generates):
    """There are enough lines to be merged several times, and the last one for a byte names it."""
    choose = random.Random(1).randrange
    with started(generates, "map:private", "await") as process:
        pid, page = (int(word, 0) for word in process.stdout.readline().split())
        path, names = Path(f"/tmp/perf-{pid}.map"), {}
        command = [SYMTRAIL, "symbolize", "--format=json", "--pid", pid]
        with path.open("w", 1) as lines, started(*command, stdin=subprocess.PIPE) as symbolizer:
            for number in range(1500):
                start, size, asked = page + choose(4090), 1 + choose(4), page + choose(4096)
                lines.write(f"{start:x} {size:x} f{number}\n")
                names |= dict.fromkeys(range(start, start + size), f"f{number}")
                print(hex(asked), file=symbolizer.stdin, flush=True)
                assert json.loads(symbolizer.stdout.readline())["symbol"] == names.get(asked)
    path.unlink()


def test_a_child_has_the_names_of_the_code_that_it_inherits(generates):
    stacks, _ = profile(generates, f"map:private put:1 name:parents flush {PAUSE} fork run:40")
    assert count(stacks, ";run;parents") > 20


def test_code_that_was_moved(generates):
    stacks, _ = profile(generates, "map:private put:1 move name:moved flush run:60 sleep:300")
    assert count(stacks, ";run;moved") > 30


def test_a_map_that_leaves_with_its_container(generates, tmp_path):
    need_capabilities(CAP_SYS_ADMIN)
    script = f"exec 3<{generates}; mount -t tmpfs none /tmp; exec /proc/self/fd/3 $0"
    steps = "map:private put:1 run:60 sleep:300 name:inside"
    stacks, _ = folded("unshare", "-mpf", "--mount-proc", "sh", "-c", script, steps)
    assert count(stacks, ";run;inside") > 30


def test_code_without_a_map_gets_advice(generates):
    stacks, messages = profile(generates, "map:private put:1 run:40")
    assert count(stacks, UNNAMED) > 20
    assert "no perf map names" in messages


def test_a_jitdump_file_names_each_code_in_its_time(generates, backend, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    steps = "map:private put:1 dump:hot flush run:120 put:1 dump:cold flush run:30"
    stacks, messages = profile(generates, steps, backend)
    assert percent(stacks, ";run;hot") == pytest.approx(80, abs=10)
    assert percent(stacks, ";run;cold") == pytest.approx(20, abs=10)
    assert "generated code" not in messages


def test_a_late_jitdump_file_gives_no_code_anothers_name(generates, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stacks, _ = profile(generates, "map:private put:1 dump:only run:40")
    assert count(stacks, ";run;only") > 20
    stacks, _ = profile(generates, "map:private put:1 dump:one run:20 sleep:200 dump:two run:80")
    assert count(stacks, ";run;one") < 40
    stacks, _ = profile(generates, "map:private put:1 run:40 dump:later")
    assert count(stacks, ";run;later") == 0


def test_a_damaged_jitdump_file_gives_what_is_whole(generates, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stacks, messages = profile(generates, "map:private put:1 dump:damaged run:40")
    assert count(stacks, ";run;damaged") > 20
    assert re.search(r"jit-\d+\.dump: offset 136: a record is shorter than its header", messages)


@pytest.mark.parametrize("kind", ["private", "heap"])
def test_a_stub_without_a_frame_record_is_passed(generates, backend, kind):
    """Its code is read from the process, which so has to outlast our reading."""
    flags = [backend, "--stream", "--format=json", "-d", TIMEOUT / 2]
    with started(SYMTRAIL, "profile", *flags, generates, f"map:{kind}", "call:1e9") as profiler:
        stacks = ([at["symbol"] for at in json.loads(line)["user"]] for line in profiler.stdout)
        whole = next((each for each in stacks if "called_back" in each and "_start" in each), None)
        profiler.terminate()
        profiler.communicate()
    assert whole[whole.index("called_back") :][:4] == ["called_back", None, "call", "main"]


def test_python_is_told_its_flag(generates):
    _, messages = folded(sys.executable, "-c", "for i in range(3000000): pass")
    assert "pass -X perf to Python" in messages
    assert "Python" not in profile(generates, "map:private put:1 run:20")[1]


def real_runtime(tmp_path, *command):
    script = 'echo /tmp/perf-$$.map >&2; exec "$@"'
    flags = ["--format=folded", "sh", "-c", script, "sh"]
    done = symtrail("profile", *flags, *command, cwd=tmp_path)
    remove_maps(done.stderr)
    return parse_folded(done.stdout)


FIBONACCI = "function fib(n) { return n < 2 ? n : fib(n - 1) + fib(n - 2) } fib(37)"


@pytest.mark.slow
def test_node_is_told_its_flag():
    need_backend("perf")
    assert "run node with --perf-basic-prof" in folded(need("node"), "-e", FIBONACCI)[1]


@pytest.mark.slow
@pytest.mark.parametrize("flag", ["--perf-basic-prof", "--perf-prof"])
def test_node(tmp_path, flag):
    need_backend("perf")
    stacks = real_runtime(tmp_path, need("node"), flag, "-e", FIBONACCI)
    assert count(stacks, r"^node;_start;.*:\*fib ") > 0.9 * count(stacks, r":\*fib ") > 0
    assert percent(stacks, r"\[generated\]") < 5


@pytest.mark.slow
def test_java(tmp_path):
    need_backend("perf")
    (tmp_path / "Work.java").write_text("""class Work {
        static int fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }
        public static void main(String[] arguments) { fib(39); } }""")
    run(need("javac"), "Work.java", cwd=tmp_path)
    flags = ["+PreserveFramePointer", "+UnlockDiagnosticVMOptions", "+DumpPerfMapAtExit"]
    stacks = real_runtime(tmp_path, need("java"), *(f"-XX:{flag}" for flag in flags), "Work")
    assert count(stacks, r";JavaMain;.*;int Work.fib\(int\)") > 0.8 * count(stacks, "Work.fib") > 0


@pytest.mark.slow
def test_java_without_frame_pointers_skips_no_caller(tmp_path):
    """A compiled method leaves the frame pointer at its interpreted caller's record."""
    need_backend("perf")
    (tmp_path / "Work.java").write_text("""class Work {
        static int inner(int n) { int s = 0; for (int i = 0; i < n; i++) s += i % 7; return s; }
        static int middle(int n) { return inner(n) + 1; }
        static int outer(int n) { return middle(n) + 1; }
        public static void main(String[] a) { for (int i = 0; i < 60000; i++) outer(2000); } }""")
    run(need("javac"), "Work.java", cwd=tmp_path)
    flags = ["-Inline", "TieredStopAtLevel=1", "+UnlockDiagnosticVMOptions", "+DumpPerfMapAtExit"]
    stacks = real_runtime(tmp_path, need("java"), *(f"-XX:{flag}" for flag in flags), "Work")
    assert count(stacks, r"Work.middle\(int\);int Work.inner") > 0
    assert count(stacks, r"Work.outer\(int\);int Work.inner") == 0
