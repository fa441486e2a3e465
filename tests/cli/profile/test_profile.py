"""symtrail profile, on real programs. Each test samples only processes that it started."""

import gzip
import json
import os
import platform
import pty
import re
import shutil
import signal

import pytest

from support.profiling import (
    CAP_PERFMON,
    CAP_SYS_ADMIN,
    WITHOUT_CAPABILITIES,
    count,
    folded,
    need_backend,
    need_capabilities,
    paranoia,
    parse_folded,
    percent,
    started,
)
from support.tools import PROGRAMS, SYMTRAIL, TIMEOUT, need, run, symtrail

SOURCE = PROGRAMS / "profiled.c"
FOREVER = 1000 * TIMEOUT
SHARES = {
    r";main;sixty;sixty_inlined_\[i\];burn": 60,
    r";main;thirty;thirty_inner;burn": 30,
    r";main;ten;burn": 10,
}
UNSHARE = ["unshare", "--pid", "--fork", "--kill-child"]


def build(tmp_path_factory, name, *flags):
    path = tmp_path_factory.mktemp(name) / name
    run(need("gcc"), "-g", "-O2", "-pthread", *flags, SOURCE, "-o", path, "-ldl")
    return path


@pytest.fixture(scope="module")
def framed(tmp_path_factory):
    return build(tmp_path_factory, "framed", "-fno-omit-frame-pointer")


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    return build(tmp_path_factory, "bare", "-fomit-frame-pointer")


@pytest.fixture(params=["bpf", "perf"])
def backend(request):
    need_backend(request.param)
    return f"--backend={request.param}"


@pytest.fixture
def _any_backend():
    need_backend("perf")


any_backend = pytest.mark.usefixtures("_any_backend")


def line_of(text):
    return 1 + [text in line for line in SOURCE.read_text().splitlines()].index(True)


@pytest.mark.parametrize(
    "program, unwinding", [("framed", "fp"), ("bare", "dwarf"), ("bare", "auto")]
)
def test_shares_are_within_three_points(request, backend, program, unwinding):
    path = request.getfixturevalue(program)
    stacks, messages = folded(backend, "--unwind", unwinding, "-F", 4999, path, "shares", 400)
    for chain, share in SHARES.items():
        assert percent(stacks, chain) == pytest.approx(share, abs=3)
    assert "of the stacks" not in messages


def test_frequency_sets_the_count(backend, bare):
    stacks, _ = folded(backend, "-F", 2000, bare, "shares", 200)
    assert stacks.total() == pytest.approx(400, rel=0.25)


@pytest.mark.threaded
def test_kernel_frames_stand_on_user_frames(backend, bare):
    need_capabilities(CAP_PERFMON)
    stacks, _ = folded(backend, bare, "syscalls", 100)
    assert percent(stacks, r";main;read_zeros;[^;]*read.*;vfs_read_\[k\];") > 80
    assert count(stacks, r"_\[k\];[^;]*[^\];](;|$)") == 0


def test_broken_frame_pointers_are_noticed(backend, bare):
    _, messages = folded(backend, "--unwind=fp", bare, "shares", 50)
    assert "without frame pointers; pass --unwind dwarf" in messages


@any_backend
def test_deep_stacks_without_bpf(bare, framed):
    backend = "--backend=perf"
    whole = r";main(;descend){48};burn"
    stacks, messages = folded(backend, bare, "deep", 50, 48)
    assert count(stacks, whole) == 0
    assert re.search("deeper than the copy of 32 KiB; the bpf back end.*--unwind dwarf", messages)

    for arguments in (["--unwind=dwarf", bare], [framed]):
        stacks, messages = folded(backend, *arguments, "deep", 50, 48)
        assert count(stacks, whole) == count(stacks, "burn") > 0
        assert "of the stacks" not in messages


def test_threads_children_and_exec(backend, bare, framed):
    stacks, _ = folded(backend, bare, "family", 60, framed)
    for chain in (
        r"^worker;.*;run_thread;in_thread;burn",
        r"^bare;.*;main;in_child;burn",
        r"^bare;.*;main;before_exec;burn",
        r"^framed;.*;main;after_exec;burn",
    ):
        assert percent(stacks, chain) == pytest.approx(25, abs=12)


def test_short_lived_processes_share_their_locations(backend, bare):
    script = f"for i in $(seq 30); do {bare} execed 3; done"
    done = symtrail("profile", backend, "--format=json", "sh", "-c", script)
    assert len(set(re.findall(r'"pid":(\d+)', done.stdout))) >= 20
    assert done.stdout.count('"symbol":"after_exec"') in (1, 2)


def test_a_library_that_takes_anothers_place(backend, bare, tmp_path):
    libraries = [tmp_path / f"{name}.so" for name in ("one", "two")]
    for library in libraries:
        code = f"""__attribute__((noipa)) void in_{library.stem}(void (*burn)(double), double ms)
            {{ burn(ms); }} void run(void (*burn)(double), double ms)
            {{ in_{library.stem}(burn, ms); }}"""
        run("gcc", "-g", "-shared", "-fPIC", "-xc", "-", "-o", library, input=code)
    stacks, messages = folded(backend, bare, "libraries", 60, *libraries)
    first_address, second_address = re.findall(r"^0x\w+", messages, re.M)
    assert first_address == second_address
    for library in libraries:
        assert percent(stacks, f";run;in_{library.stem};burn") == pytest.approx(50, abs=15)


@any_backend
def test_a_program_that_is_deleted_keeps_its_names(bare, tmp_path):
    copy = shutil.copy(bare, tmp_path)
    stacks, _ = folded("sh", "-c", f"{copy} execed 300; rm {copy}")
    assert percent(stacks, ";main;after_exec;burn") > 80


@any_backend
def test_a_program_that_is_overwritten_lends_no_names(bare, tmp_path):
    other = tmp_path / "other"
    run("objcopy", "--strip-debug", "--redefine-sym=after_exec=impostor", bare, other)
    copy = shutil.copy(bare, tmp_path)
    stacks, _ = folded("sh", "-c", f"{copy} execed 20; cat {other} >{copy}")
    assert count(stacks, "^bare;") > 0
    assert count(stacks, "impostor") == 0


@any_backend
@pytest.mark.skipif(platform.machine() != "x86_64", reason="the program generates x86-64 code")
def test_generated_code_is_named_from_its_map(bare):
    stacks, _ = folded(bare, "generated", 300)
    assert percent(stacks, ";generated loop") > 80


def first_frame_in(function, *arguments):
    """Streams samples of a command until one is in the function."""
    flags = ["--stream", "--format=json", "-d", TIMEOUT / 2]
    with started(SYMTRAIL, "profile", *flags, *arguments) as profiler:
        frames = (frame for line in profiler.stdout for frame in json.loads(line)["user"])
        found = next((frame for frame in frames if frame["symbol"] == function), None)
        profiler.terminate()
        profiler.communicate()
    assert found
    return found


@any_backend
def test_a_program_that_was_deleted_before_it_ran(bare, tmp_path):
    copy = shutil.copy(bare, tmp_path)
    script = f"exec 3<{copy}; rm {copy}; exec /proc/self/fd/3 execed {FOREVER}"
    assert first_frame_in("after_exec", "sh", "-c", script)["module"] == copy


def test_an_exec_that_changes_the_group_is_followed(backend, bare, tmp_path):
    need_capabilities(CAP_SYS_ADMIN)
    copy = shutil.copy(bare, tmp_path)
    os.chown(copy, -1, 65534)
    os.chmod(copy, 0o2750)
    assert first_frame_in("after_exec", backend, copy, "execed", FOREVER)["module"] == copy


def test_a_time_namespace_changes_no_name(backend, bare):
    need_capabilities(CAP_SYS_ADMIN)
    if not os.path.exists("/proc/self/ns/time"):
        pytest.skip("needs a kernel with time namespaces")
    ahead = ["unshare", "--time", "--fork", "--kill-child", "--monotonic=1000000"]
    stacks, messages = folded(backend, bare, "execed", 50, under=ahead)
    assert count(stacks, ";main;after_exec;burn") > 0
    assert "written to" not in messages


def test_a_running_process_and_no_other(backend, bare, framed):
    with started(bare, "announced", FOREVER) as subject, started(framed, "execed", FOREVER):
        stacks, _ = folded(backend, "--pid", subject.stdout.readline().strip(), "-d", 0.3)
        assert subject.poll() is None
    assert percent(stacks, "^worker;.*;in_thread;burn") > 90
    assert count(stacks, "^framed") == 0


def test_all_means_our_pid_namespace(backend, bare, framed):
    need_capabilities(CAP_SYS_ADMIN)
    worker = f"{bare} announced {FOREVER}"
    script = f'({worker} & {" ".join(UNSHARE)} {worker} &) | (read one; read two; exec "$@")'
    inside = [*UNSHARE, "--mount-proc", "sh", "-c", script, "sh", SYMTRAIL, "profile", backend]
    with started(framed, "shares", FOREVER):
        done = run(*inside, "--all", "-d", 0.4, "--stream", "--format=json")
    samples = [json.loads(line) for line in done.stdout.splitlines()]
    working = {each["pid"] for each in samples for at in each["user"] if at["symbol"] == "burn"}
    assert len(working) == 2  # one is in a namespace within ours
    assert max(each["tid"] for each in samples) < 100
    assert {each["command"] for each in samples} <= {"worker", "bare", "sh", "unshare", "symtrail"}


@pytest.mark.unsanitized  # LeakSanitizer needs /proc
def test_a_pid_namespace_without_its_own_proc(backend, bare):
    need_capabilities(CAP_SYS_ADMIN)
    stacks, _ = folded(backend, bare, "execed", 50, under=UNSHARE)
    assert percent(stacks, ";main;after_exec;burn") > 70
    assert "--mount-proc" in run(*UNSHARE, SYMTRAIL, "profile", "--all", status=1).stderr


@any_backend
def test_without_privileges_it_falls_back(bare):
    need_capabilities(CAP_SYS_ADMIN)
    if paranoia() != 2:
        pytest.skip("needs kernel.perf_event_paranoid at its default of 2")
    stacks, messages = folded(bare, "execed", 50, under=WITHOUT_CAPABILITIES)
    assert percent(stacks, ";main;after_exec;burn") > 80
    assert "CAP_BPF and CAP_PERFMON; using perf_event_open" in messages
    assert "time in the kernel is not sampled" in messages

    done = run(*WITHOUT_CAPABILITIES, SYMTRAIL, "profile", "--backend=bpf", "true", status=1)
    assert "CAP_BPF" in done.stderr


def test_with_neither_back_end_the_command_is_not_run(tmp_path):
    run(need("gcc"), PROGRAMS / "no_perf_events.c", "-o", tmp_path / "jail")
    command = [SYMTRAIL, "profile", "-o", "out.svg", "touch", "ran"]
    done = run(tmp_path / "jail", *command, cwd=tmp_path, status=1)
    assert re.search("not permitted.*CAP_PERFMON.*perf_event_paranoid.*seccomp", done.stderr)
    assert os.listdir(tmp_path) == ["jail"]


def test_lost_samples_are_counted(backend, framed):
    largest = "--unwind=fp" if "bpf" in backend else "--unwind=dwarf"
    script = f"kill -STOP $PPID; {framed} deep 300 900; kill -CONT $PPID"
    stacks, messages = folded(backend, "-F", 4999, largest, "sh", "-c", script)
    lost, kept = map(int, re.search(r"(\d+) samples were lost.* (\d+) kept", messages).groups())
    assert kept == stacks.total() < lost
    assert lost + kept == pytest.approx(1500, rel=0.3)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT])
@any_backend
def test_a_signal_still_writes_the_result(bare, tmp_path, number):
    output = tmp_path / "out.folded"
    command = ["env", "--default-signal", SYMTRAIL, "profile", "-o", output]
    with started(*command, bare, "announced", 50) as profiler:
        assert profiler.stdout.readline() == profiler.stdout.readline()
        profiler.send_signal(number)
        assert profiler.wait(TIMEOUT) == 0
        assert "was ended by signal 15" in profiler.stderr.read()
    assert percent(parse_folded(output.read_text()), ";in_thread;burn") > 70


@any_backend
def test_ctrl_c_reaches_the_command_once(bare, tmp_path):
    output = tmp_path / "out.folded"
    keyboard, terminal = pty.openpty()
    command = ["setsid", "--ctty", "env", "--default-signal=INT", SYMTRAIL, "profile", "-o", output]
    with started(*command, bare, "announced", 50, stdin=terminal) as profiler:
        assert profiler.stdout.readline() == profiler.stdout.readline()
        os.write(keyboard, b"\x03")
        assert profiler.wait(TIMEOUT) == 0
        assert "was ended by signal 2" in profiler.stderr.read()
    os.close(keyboard)
    os.close(terminal)
    assert count(parse_folded(output.read_text()), ";in_thread;burn") > 0


@any_backend
def test_a_duration_ends_the_command(bare):
    stacks, messages = folded("-d", 0.2, bare, "execed", FOREVER)
    assert stacks.total() < 400
    assert "was ended by signal 15" in messages


@any_backend
def test_the_commands_output_and_status_are_kept_apart(tmp_path):
    command = ["sh", "-c", "cat; exit 3"]
    done = symtrail("profile", "--format=folded", *command, input="hello\n")
    assert "hello" not in done.stdout
    assert "hello\n" in done.stderr
    assert "sh exited with status 3" in done.stderr
    done = symtrail("profile", "-o", tmp_path / "out.svg", *command, input="hello\n")
    assert done.stdout == "hello\n"
    assert "<svg" in (tmp_path / "out.svg").read_text()


@pytest.mark.threaded
@any_backend
def test_the_stream_as_json(bare):
    script = f"echo pid $$; exec {bare} shares 150"
    done = symtrail("profile", "--stream", "--format=json", "sh", "-c", script)
    samples = [json.loads(line) for line in done.stdout.splitlines()]
    pid = int(re.search(r"pid (\d+)", done.stderr)[1])
    assert {(sample["pid"], sample["tid"]) for sample in samples} == {(pid, pid)}
    assert {sample["cpu"] for sample in samples} <= os.sched_getaffinity(0)
    times = [sample["time_ns"] for sample in samples]
    assert times == sorted(times)
    assert times[-1] - times[0] > 100e6

    # A caller is named at its call, and not at the statement after it.
    calls = [at for sample in samples for at in sample["user"] if at["symbol"] == "main"]
    assert {at["frames"][0]["line"] for at in calls} >= {line_of("sixty(ms"), line_of("thirty(ms")}
    assert samples[len(samples) // 2]["command"] == "bare"


@any_backend
def test_the_stream_as_text(bare):
    text = symtrail("profile", "--stream", bare, "shares", 50).stdout
    assert re.search(
        r"^\d+\.\d{6} bare pid \d+ tid \d+ cpu \d+\nuser:\n"
        r"0x\w+: burn\+0x\w+ at .*\n"
        r"0x\w+: sixty_inlined at .*\n  inlined in sixty\+0x\w+ at .*\n"
        rf"0x\w+: main\+0x\w+ at \S*profiled.c:{line_of('sixty(ms')}:",
        text,
        re.M,
    )


@any_backend
def test_no_symbolize_keeps_addresses_and_build_ids(bare, tmp_path):
    symtrail("profile", "--no-symbolize", "-o", tmp_path / "out.pb.gz", bare, "shares", 50)
    content = gzip.decompress((tmp_path / "out.pb.gz").read_bytes())
    build_id = re.search(r"Build ID: (\w+)", run("readelf", "-n", bare).stdout)[1]
    assert build_id.encode() in content
    assert b"burn" not in content


@pytest.mark.parametrize(
    "arguments, message",
    [
        ("", "give one of"),
        ("--pid 2147483647 true", "give one of"),
        ("--pid 0", "--pid"),
        ("--pid 2147483647,x", "--pid takes process ids"),
        ("--tid 2147483647 true", "give one of"),
        ("-F 0 true", "-F"),
        ("-d 1m true", "-d takes seconds"),
        ("-d nan true", "-d takes seconds"),
        ("--unwind lbr true", "--unwind takes auto, fp or dwarf"),
        ("--backend dtrace true", "--backend takes"),
        ("--stream --format svg true", "--stream writes text or json"),
    ],
)
def test_wrong_usage(arguments, message):
    assert message in symtrail("profile", *arguments.split(), status=2).stderr


@any_backend
def test_a_subject_that_is_not_there(tmp_path):
    done = symtrail("profile", "-o", tmp_path / "out.svg", tmp_path / "absent", status=1)
    assert f"cannot run {tmp_path}/absent: No such file" in done.stderr
    assert "No such process" in symtrail("profile", "--pid", 2**31 - 1, status=1).stderr
    assert os.listdir(tmp_path) == []
