"""A profile says what it lacks, and lacks nothing that could be had."""

import gzip
import json
import platform
import re
import resource
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support.profiling import (
    CAP_SYS_ADMIN,
    CUT,
    build,
    count,
    folded,
    need_backend,
    need_capabilities,
    percent,
    started,
)
from support.tools import PROGRAMS, SYMTRAIL, need, run

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64")


@pytest.fixture(scope="module")
def framed(tmp_path_factory):
    return build(tmp_path_factory, "framed", "profiled.c", "-pthread", "-fno-omit-frame-pointer")


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    return build(tmp_path_factory, "bare", "profiled.c", "-pthread", "-fomit-frame-pointer")


@pytest.fixture(params=["bpf", "perf"])
def backend(request):
    need_backend(request.param)
    return f"--backend={request.param}"


@pytest.mark.parametrize(
    "backend, unwinding", [("bpf", "fp"), ("perf", "fp"), ("perf", "auto"), ("perf", "dwarf")]
)
def test_a_stack_past_the_frame_limit_is_marked(backend, framed, unwinding):
    need_backend(backend)
    flags = ["--backend", backend, "--unwind", unwinding]
    stacks, messages = folded(*flags, framed, "deep", 40, 1500)
    assert count(stacks, CUT + ".*descend;burn") == count(stacks, "descend;burn") > 0
    assert "frames that frame pointers are followed for" in messages
    assert "with frame pointers" not in messages
    assert ("perf_event_max_stack" in messages) == (backend == "perf")


@on_x86
@pytest.mark.parametrize("unwinding", ["fp", "auto"])
def test_bpf_follows_frame_pointers_past_the_kernels_limit(framed, unwinding):
    need_backend("bpf")
    stacks, messages = folded("--backend=bpf", "--unwind", unwinding, framed, "deep", 40, 400)
    assert count(stacks, ";main(;descend){400};burn") == count(stacks, "descend;burn") > 0
    assert count(stacks, CUT + ".*burn") == 0
    assert "deeper" not in messages


@pytest.mark.parametrize("program, unwinding", [("framed", "fp"), ("bare", "auto")])
def test_whole_stacks_have_no_mark(request, backend, program, unwinding):
    path = request.getfixturevalue(program)
    stacks, _ = folded(backend, "--unwind", unwinding, path, "family", 20, path)
    assert count(stacks, ";in_thread;burn") > 0
    assert count(stacks, CUT + ".*;burn$") == 0


def test_every_format_has_the_mark_and_the_reason(bare):
    def output(name, *flags):
        flags = ["--backend=perf", "--format", name, *flags]
        command = [SYMTRAIL, "profile", *flags, bare, "deep", "30", "100"]
        return subprocess.run(command, capture_output=True, check=True).stdout

    why = "deeper than the copy of 32 KiB"
    assert re.search(rf"note: .*{why}.*%  \[incomplete\]\n", output("text").decode(), re.S)
    assert b"\n[incomplete] (the stack is deeper than its copy)\n\n" in output("text", "--stream")
    assert b"bare;[incomplete];descend;" in output("folded")
    packed = gzip.decompress(output("pprof"))
    assert b"[incomplete]" in packed
    assert why.encode() in packed

    picture = ElementTree.fromstring(output("svg"))
    assert "[incomplete]" in "".join(picture.find(".//{*}g[@class='mark']").itertext())
    assert any(why in "".join(note.itertext()) for note in picture.findall(".//*[@class='note']"))

    head, *objects = map(json.loads, output("json").splitlines())
    locations = {each["id"]: each for each in objects if each["type"] == "location"}
    hottest = max((each for each in objects if each["type"] == "stack"), key=lambda s: s["count"])
    streamed = [json.loads(line)["user"] for line in output("json", "--stream").splitlines()]
    for mark in (locations[hottest["locations"][-1]], max(streamed, key=len)[-1]):
        assert mark["frames"][0]["function"] == "[incomplete]"
        assert mark["reason"] == "stack_copy_full"
    assert any(why in note for note in head["notes"])


@on_x86
def test_frame_pointers_past_the_copy_skip_no_caller(tmp_path):
    """The chain leads from `plain` straight to `main`, and so would lose `hidden`."""
    need_backend("perf")
    code = """void burn(double), descend(int, double); volatile int sink;
        __attribute__((noipa, optimize("omit-frame-pointer")))
        void plain(void) { descend(48, 40); sink++; }
        __attribute__((noipa)) void hidden(void) { plain(); sink++; }
        #undef main
        int main(void) { hidden(); return 0; }"""
    flags = ["-O2", "-fno-omit-frame-pointer", "-Dmain=unused", "-pthread", PROGRAMS / "profiled.c"]
    run(need("gcc"), *flags, "-xc", "-", "-o", tmp_path / "mixed", input=code)
    stacks, _ = folded("--backend=perf", tmp_path / "mixed")
    assert count(stacks, CUT + "plain;(descend;)+burn") == count(stacks, "descend;burn") > 0


def test_bpf_passes_an_untouched_array(tmp_path):
    need_backend("bpf")
    code = """void burn(double);
        __attribute__((noipa)) void roomy(void) { volatile char room[20000]; burn(40); room[0]; }
        __attribute__((noipa)) void below_all_use(void) { volatile char r[5000]; roomy(); r[0]; }
        #undef main
        int main(void) { below_all_use(); return 0; }"""
    flags = ["-O2", "-fno-stack-clash-protection", "-Dmain=unused", PROGRAMS / "profiled.c"]
    run(need("gcc"), *flags, "-pthread", "-xc", "-", "-o", tmp_path / "roomy", input=code)
    stacks, _ = folded("--backend=bpf", tmp_path / "roomy")
    assert count(stacks, ";main;below_all_use;roomy;burn") == count(stacks, ";burn") > 0


def test_a_low_stack_is_unwound(backend, tmp_path_factory):
    program = build(tmp_path_factory, "low", "low_stack.c", "-no-pie", "-fomit-frame-pointer")
    stacks, messages = folded(backend, program)
    assert count(stacks, ";handle;parse;spin") == count(stacks, ";spin") > 0
    assert count(stacks, CUT + ".*spin") == 0
    assert "deeper" not in messages


@on_x86
@pytest.mark.parametrize("unwinding", ["auto", "fp"])
def test_32_bit_code_is_followed_by_its_frame_pointers(backend, tmp_path_factory, unwinding):
    flags = ["-m32", "-O0", "-nostdlib", "-static", "-fno-pie"]
    program = build(tmp_path_factory, "narrow", "low_stack.c", *flags)
    try:
        run(program)
    except OSError:
        pytest.skip("the kernel runs no 32-bit programs")
    stacks, messages = folded(backend, "--unwind", unwinding, program)
    assert count(stacks, "^narrow;_start;handle;parse;spin") == count(stacks, ";spin") > 0
    assert "of the stacks" not in messages


def test_the_summary_keeps_two_static_functions_apart(tmp_path):
    need_backend("perf")
    loop = "{ for (volatile int i = 0; i < 20000000; i++); }"
    for name in ("one", "two"):
        code = f"static void work(void) {loop} void {name}(void) {{ work(); }}"
        (tmp_path / f"{name}.c").write_text(code)
    (tmp_path / "main.c").write_text("void one(void), two(void); int main() { one(); two(); }")
    run(need("gcc"), "-g", "one.c", "two.c", "main.c", "-o", "app", cwd=tmp_path)
    summary = run(SYMTRAIL, "profile", tmp_path / "app").stdout
    assert set(re.findall(r"%  work  in app, from .*(one|two)\.c", summary)) == {"one", "two"}
    assert "%  main  in app\n" in summary


def test_ticks_are_of_the_clock_at_a_fixed_period(backend, tmp_path):
    need_backend("perf")
    log = tmp_path / "calls"
    trace = [need("strace"), "-v", "-e", "trace=perf_event_open", "-o", log]
    run(*trace, "-E", "ASAN_OPTIONS=detect_leaks=0", SYMTRAIL, "profile", backend, "-F500", "true")
    calls = log.read_text()
    assert re.search(r"PERF_COUNT_SW_CPU_CLOCK, sample_period=2000000,", calls)
    assert "PERF_TYPE_HARDWARE" not in calls
    assert "sample_freq" not in calls


def test_time_that_short_processes_hide_from_perf_is_told(bare):
    script = f"for i in $(seq 60); do {bare} execed 5; done"
    _, messages = folded("--backend=perf", "-F", 50, "sh", "-c", script)
    assert float(re.search(r"([\d.]+) s more of processor time has no samples", messages)[1]) > 0.2


def test_ticks_that_come_too_fast_are_accounted_for(backend, bare):
    fastest = int(Path("/proc/sys/kernel/perf_event_max_sample_rate").read_text())
    flags = [backend, "--unwind=fp", "-F", min(fastest, 100000)]
    stacks, messages = folded(*flags, bare, "execed", 100)
    lost = sum(map(int, re.findall(r"(\d+) samples were lost", messages)))
    skipped = sum(map(float, re.findall(r"([\d.]+) s more of processor time", messages)))
    assert (stacks.total() + lost) / flags[-1] + skipped > 0.08


def test_skipped_ticks_are_counted_as_throttled(backend, bare):
    """A hypervisor's pause counts too, so one run may be above the program's own account."""
    fastest = min(int(Path("/proc/sys/kernel/perf_event_max_sample_rate").read_text()), 100000)
    flags = [backend, "--unwind=fp", "--no-symbolize", "--format=json", "-F", fastest]
    for _ in range(5):
        text = run(SYMTRAIL, "profile", *flags, bare, "execed", 100).stdout
        head = json.loads(text.partition("\n")[0])
        ticks = head["total"] + head["lost"] + head["throttled"]
        if ticks / fastest == pytest.approx(0.1, rel=0.2):
            return
    pytest.fail(str(head))


def test_nothing_is_throttled_at_the_default_frequency(backend, bare):
    text = run(SYMTRAIL, "profile", backend, "--format=json", bare, "execed", 30).stdout
    assert json.loads(text.partition("\n")[0])["throttled"] == 0


def test_a_steady_program_hides_no_time(backend, bare):
    need_capabilities(CAP_SYS_ADMIN)
    assert "no samples" not in folded(backend, bare, "execed", 100)[1]


def test_short_programs_in_another_mount_namespace(backend, bare, tmp_path):
    need_capabilities(CAP_SYS_ADMIN)
    script = f"""mount -t tmpfs none {tmp_path}; cp {bare} {tmp_path}/inside; sleep 0.05
        for i in $(seq 20); do {tmp_path}/inside execed 2; done; sleep 0.3"""
    stacks, messages = folded(backend, "unshare", "-mpf", "sh", "-c", script)
    assert count(stacks, ";main;after_exec;burn") > 10
    assert count(stacks, r"\[inside\]") == 0
    assert "/inside" not in messages


def test_a_file_that_is_gone_is_named_with_a_true_reason(bare, tmp_path):
    copy = shutil.copy(bare, tmp_path)
    script = f"kill -STOP $PPID; {copy} execed 30; rm {copy}; kill -CONT $PPID"
    stacks, messages = folded("sh", "-c", script)
    assert count(stacks, CUT + r"\[bare\]") > 10
    assert re.search(rf"{copy}: process \d+ was done with it before it could be opened", messages)
    assert "CAP_CHECKPOINT_RESTORE" not in messages


def test_the_kernels_mapping_is_its_text(bare, tmp_path):
    """As in Linux 6.1 on x86-64, some 300 per-CPU symbols come before `_stext`."""
    need_capabilities(CAP_SYS_ADMIN)
    real = Path("/proc/kallsyms").read_text()
    bounds = [re.search(rf"^(\w+) . {name}$", real, re.M) for name in ("_stext", "_etext")]
    if not all(bounds):
        pytest.skip("kallsyms does not show the kernel's bounds")
    listing = tmp_path / "kallsyms"
    listing.write_text("".join(f"{8 * i:016x} A per_cpu_variable_{i}\n" for i in range(300)) + real)
    script = f'mount --bind {listing} /proc/kallsyms; exec "$@"'
    flags = ["--format=json", "--no-symbolize", bare, "syscalls", 20]
    done = run("unshare", "-m", "sh", "-c", script, "sh", SYMTRAIL, "profile", *flags)
    objects = map(json.loads, done.stdout.splitlines())
    mapping = next(each for each in objects if each.get("module") == "[kernel.kallsyms]_stext")
    assert [mapping["start"], mapping["end"]] == ["0x" + bound[1] for bound in bounds]


@pytest.mark.slow
def test_2000_libraries_with_1024_descriptors(backend, bare, tmp_path):
    code = """void run(void (*burn)(double), double ms) { burn(ms); burn(0); }"""
    run(need("gcc"), "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "first.so", input=code)
    libraries = [shutil.copy(tmp_path / "first.so", tmp_path / f"{i}.so") for i in range(2000)]
    limit = ["prlimit", "--nofile=1024:1024"]
    stacks, messages = folded(backend, bare, "libraries", 0.5, *libraries, under=limit)
    assert percent(stacks, ";main;.*;run;burn") > 30
    assert count(stacks, r"\[\d+\.so\]") < count(stacks, ";run;burn") / 20
    assert "Too many" not in messages


@pytest.mark.slow
def test_threads_that_start_while_we_attach(tmp_path_factory):
    program = build(tmp_path_factory, "many", "many_threads.c", "-pthread")
    flags = ["--backend=perf", "--unwind=fp", "-F", 4000, "--stream", "--format=json"]
    with started(program, stdin=subprocess.PIPE) as subject:
        subject.stdout.readline()
        with started(SYMTRAIL, "profile", *flags, "--pid", subject.pid) as profiler:
            profiler.stdout.readline()
            subject.stdin.close()
            threads = {json.loads(line)["tid"] for line in profiler.stdout}
    assert len(threads - {subject.pid}) == 600


def test_the_command_keeps_its_descriptor_limit():
    need_backend("perf")
    limit = f"--nofile=500:{resource.getrlimit(resource.RLIMIT_NOFILE)[1]}"
    done = run("prlimit", limit, SYMTRAIL, "profile", "sh", "-c", "echo limit $(ulimit -n)")
    assert "limit 500\n" in done.stderr
