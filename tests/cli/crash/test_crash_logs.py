"""symtrail crash on text: the frames of each format equal the call chain in the source."""

import dataclasses
import json
import os
import pty
import random
import re
import select
import shutil
import subprocess
import zipfile

import pytest

from support import crash_logs as logs
from support.crash_logs import CHAIN, IN_LIBRARY, chain, crashes, line_of
from support.tools import SYMTRAIL, TIMEOUT, need, run, shared, symtrail

WRITERS = {
    "coretrace": logs.coretrace,
    "stackcore": logs.stackcore,
    "android-tombstone": logs.tombstone,
    "systemd-coredump": logs.systemd,
    "glibc-backtrace": lambda crash: crash.backtrace,
    "dmesg-segfault": logs.segfault,
}
# The tools' prefix, flags for a linked file, where it is loaded, and the length of a short call.
MACHINES = {
    "aarch64": ("aarch64-linux-gnu-", ["-shared", "-fPIC"], 0xFFFF82000000, 4),
    "riscv64": ("riscv64-unknown-elf-", ["-e", "victim_enter"], 0, 2),
    "x86-64": ("", ["-shared", "-fPIC"], 0x7F0000000000, 1),
}


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return logs.build_program(tmp_path_factory.mktemp("pie") / "with space")


@pytest.fixture(scope="module")
def crash(app):
    return logs.crash_of(app)


@pytest.fixture(scope="module")
def fixed_app(tmp_path_factory):
    """Not PIE, and its library's first segment is not at 0."""
    folder = tmp_path_factory.mktemp("fixed")
    return logs.build_program(folder, "-no-pie", library_flags=["-Wl,-Ttext-segment=0x30000"])


@pytest.fixture(scope="module")
def every_format(crash):
    return "".join(f"before {name}\n{write(crash)}" for name, write in WRITERS.items())


def elsewhere(text, app):
    """The log as a device wrote it, whose paths are not ours."""
    return text.replace(str(app.parent), "/device/lib")


def expected_chain(name):
    if name == "glibc-backtrace":
        source = logs.REPORTER.read_text().splitlines()
        line = next(n for n, text in enumerate(source, 1) if "= backtrace(" in text)
        return [("report", line), *CHAIN]
    return CHAIN[:2] if name == "dmesg-segfault" else CHAIN


@pytest.mark.parametrize("which", ["app", "fixed_app"])
@pytest.mark.parametrize("name", WRITERS)
def test_frames_are_the_call_chain(request, which, name):
    program = request.getfixturevalue(which)
    crash = logs.crash_of(program)
    (found,), warnings = crashes(WRITERS[name](crash), "--symbol-path", program.parent)
    assert found["format"] == name
    assert found["threads"][0]["crashed"]
    assert chain(found["threads"][0]) == expected_chain(name)
    assert found["group"] == ["poke", "store", "relay"][: len(expected_chain(name))]
    assert "victim" not in warnings and "app" not in warnings
    if name != "glibc-backtrace":
        assert found["threads"][0]["tid"] == crash.tid
        assert found["signal"] == (None if name == "systemd-coredump" else 11)


def test_segfault_with_a_file_offset(app, crash):
    (found,), _ = crashes(logs.segfault(crash, with_offset=True), "--symbol-path", app.parent)
    assert chain(found["threads"][0]) == CHAIN[:2]


@pytest.mark.parametrize("symbolize", [0, 1])
@pytest.mark.parametrize("compiler", ["gcc", pytest.param("clang", marks=pytest.mark.slow)])
def test_asan(tmp_path, compiler, symbolize):
    flags = ["-fsanitize=address"]
    app = logs.build_program(tmp_path, *flags, library_flags=flags, compiler=compiler)
    environment = {
        "PATH": os.environ["PATH"],
        "ASAN_OPTIONS": f"symbolize={symbolize}:color=always",
    }
    text = run(app, "freed", status=1, env=environment).stderr
    (found,), _ = crashes(text)
    assert (found["format"], found["cause"]) == ("asan", "heap-use-after-free")
    use, freed, allocated, _ = found["threads"]
    assert [t["crashed"] for t in found["threads"]] == [True, False, False, False]
    assert (use["name"], freed["role"]) == ("T1", "freed by thread T0 here")
    assert chain(use) == CHAIN
    assert chain(freed) == [("main", line_of("free"))]
    assert chain(allocated) == [("main", line_of("malloc"))]
    assert re.search(r"SUMMARY.*poke", symtrail("crash", input=text).stdout)


@pytest.mark.parametrize("compiler", ["gcc", pytest.param("clang", marks=pytest.mark.slow)])
def test_tsan(tmp_path, compiler):
    flags = ["-fsanitize=thread"]
    app = logs.build_program(tmp_path, *flags, library_flags=flags, compiler=compiler)
    environment = {"PATH": os.environ["PATH"], "TSAN_OPTIONS": "symbolize=0"}
    text = run("setarch", "-R", app, "race", status=66, env=environment).stderr
    (found,), _ = crashes(text, "--symbol-path", tmp_path)
    assert (found["format"], found["cause"]) == ("tsan", "data race")
    racers = sorted((chain(thread) for thread in found["threads"][:2]), key=len)
    assert racers == [[("main", line_of("race"))], CHAIN]


def cross_build(machine, path, *flags):
    prefix = MACHINES[machine][0]
    run(need(f"{prefix}gcc"), *logs.OPTIMIZED, "-nostdlib", *flags, logs.VICTIM, "-o", path)
    return f"{prefix}objdump"


@pytest.mark.parametrize("machine", ["aarch64", "riscv64"])
def test_other_machines(tmp_path, machine):
    _, flags, bias, step = MACHINES[machine]
    objdump = cross_build(machine, tmp_path / "libvictim.so", *flags, "-Wl,--build-id")
    crash = logs.loaded(tmp_path / "libvictim.so", bias, objdump)
    text = logs.coretrace(crash) + logs.stackcore(crash) + logs.systemd(crash)
    found, warnings = crashes(text + logs.tombstone(crash, step), "--symbol-path", tmp_path)
    assert [chain(each["threads"][0]) for each in found] == [IN_LIBRARY] * 4
    assert warnings == ""


OOPS = {
    "x86-64": "RIP: 0010:{0}\nCall Trace:\n <TASK>\n ? {1}\n {1}\n"
    "---[ end trace 0 ]---\nRIP: 0010:{0}\nKernel panic - not syncing: Fatal exception",
    "aarch64": "pc : {0}\nlr : {1}\nCall trace:\n {0}\n {1}\n---[ end trace 0 ]---",
    "riscv64": "epc : {0}\n ra : {1}\n[<ffffffff80001234>] {0}\n[<ffffffff80001250>] {1}",
}


@pytest.mark.parametrize("module", ["", "my_drv"])
@pytest.mark.parametrize("machine", MACHINES)
def test_kernel_oops(tmp_path, machine, module):
    path = tmp_path / ("my-drv.ko" if module else "vmlinux")
    objdump = cross_build(machine, path, *(["-c"] if module else MACHINES[machine][1]))
    body = OOPS[machine].format(*logs.kernel_places(path, objdump, module))
    lines = ["BUG: kernel NULL pointer dereference, address: 0", "Oops: 0002 [#1] SMP"]
    lines += ["CPU: 0 PID: 70 Comm: cat Not tainted 0.0.0 #1", *body.splitlines()]
    text = "".join(f"[    3.141592] {line}\n" for line in lines)

    (found,), warnings = crashes(text, "--symbol-path", tmp_path)
    (thread,) = found["threads"]
    thread["stack"] = [entry for entry in thread["stack"] if not entry.get("guess")]
    assert (found["format"], thread["tid"], chain(thread)) == ("kernel-oops", 70, IN_LIBRARY)
    assert warnings == ""

    (found,), warnings = crashes(re.sub("/0x", "/0x10", text), "--symbol-path", tmp_path)
    assert chain(found["threads"][0]) == [] and "mismatched" in warnings
    assert found["group"] == ["store", "victim_enter"]


@pytest.mark.parametrize("packer", [["xz"], ["zstd", "--rm"], ["gzip"]], ids=lambda each: each[0])
def test_kernel_oops_in_a_compressed_module(tmp_path, packer):
    path = tmp_path / "my-drv.ko"
    objdump = cross_build("x86-64", path, "-c")
    text = OOPS["x86-64"].format(*logs.kernel_places(path, objdump, "my_drv")) + "\n"
    run(need(packer[0]), *packer[1:], path)
    assert not path.exists()

    (found,), warnings = crashes(text, "--symbol-path", tmp_path)
    (thread,) = found["threads"]
    thread["stack"] = [entry for entry in thread["stack"] if not entry.get("guess")]
    assert (chain(thread), warnings) == (IN_LIBRARY, "")

    (found,), warnings = crashes(re.sub("/0x", "/0x10", text), "--symbol-path", tmp_path)
    assert chain(found["threads"][0]) == [] and "mismatched" in warnings


def test_an_index_stands_in_for_its_library(tmp_path, app, crash):
    symtrail("index", app.parent / "libvictim.so", "-o", tmp_path)
    (found,), _ = crashes(elsewhere(logs.tombstone(crash), app), "--symbol-path", tmp_path)
    assert chain(found["threads"][0]) == IN_LIBRARY


def test_library_inside_an_apk(tmp_path, app, crash):
    with zipfile.ZipFile(tmp_path / "base.apk", "w") as archive:
        archive.write(app.parent / "libvictim.so", "lib/x86_64/libvictim.so")
    offset = (tmp_path / "base.apk").read_bytes().index(b"\x7fELF")
    for name in ("base.apk!libvictim.so", "base.apk"):
        place = f"/data/{name} (offset {offset:#x})"
        text = logs.tombstone(crash).replace(f"{app.parent}/libvictim.so", place)
        (found,), _ = crashes(text, "--symbol-path", tmp_path)
        assert chain(found["threads"][0]) == CHAIN


def library_rows(crash):
    return [row for row in crash.rows if "libvictim" in row.path]


MAP_CHANGES = {
    "first row absent": lambda crash: [r for r in crash.rows if r != library_rows(crash)[0]],
    "only code rows": lambda crash: sorted({crash.row_of(pc) for pc in crash.pcs}),
    "in reverse": lambda crash: crash.rows[::-1],
    "mapped twice": lambda crash: [
        library_rows(crash)[0]._replace(start=0x10000, end=0x14000),
        *crash.rows,
    ],
    "deleted": lambda crash: [row._replace(path=f"{row.path} (deleted)") for row in crash.rows],
}


@pytest.mark.parametrize("change", MAP_CHANGES)
def test_coretrace_maps(crash, change):
    (found,), _ = crashes(logs.coretrace(crash, MAP_CHANGES[change](crash)))
    assert chain(found["threads"][0]) == CHAIN


def test_coretrace_keeps_every_frame(crash):
    pcs = [0, *crash.pcs[1:], library_rows(crash)[0].start]
    frames = "".join(f"#{number:02} {pc:016x}\n" for number, pc in enumerate(pcs))
    (found,), warnings = crashes(f"Signal 11 pid 7\nPID 7 TGID 7 comm a\n{frames}{crash.maps}")
    stack = found["threads"][0]["stack"]
    assert [int(entry["address"], 16) for entry in stack] == pcs
    assert stack[0]["reason"] == "unmapped" and "no file" in warnings
    assert chain(found["threads"][0]) == CHAIN[2:]


SAVED = {
    "syslog": lambda text: re.sub(r"(?m)^(?=.)", "Dec 25 06:00:01 host app[12]: ", text),
    "logcat": lambda text: re.sub(r"(?m)^(?=.)", "12-25 06:00:01.123  70  70 F DEBUG   : ", text),
    "colour": lambda text: re.sub(r"(?m)^(.+)$", "\x1b[1;31m\\1\x1b[0m", text),
    "windows": lambda text: "\ufeff" + text.replace("\n", " \r\n"),
    "blank lines": lambda text: text.replace("\n", "\n\n"),
    "web page": lambda text: re.sub("(?<!with) ", "\xa0", text),
    "NULs": lambda text: text.replace("\n", "\0\n"),
}


@pytest.mark.parametrize("saved", SAVED)
def test_many_formats_in_one_log_as_people_save_it(app, every_format, saved):
    found, _ = crashes(SAVED[saved](every_format * 2), "--symbol-path", app.parent)
    assert [(each["format"], chain(each["threads"][0])) for each in found] == [
        (name, expected_chain(name)) for name in WRITERS
    ] * 2


def test_journal_message_on_one_syslog_line(app, crash):
    text = "host systemd-coredump[9]: " + logs.systemd(crash).replace("\n", "#012")
    (found,), _ = crashes(text, "--symbol-path", app.parent)
    assert chain(found["threads"][0]) == CHAIN


def test_text_keeps_the_log_and_shows_the_crash_first(crash):
    before, after = "caf\udce9\tpatch #2 added\n", "table[0x10]\nbell \a\n"
    text = symtrail("crash", input=before + logs.stackcore(crash) + after).stdout
    assert text.startswith(before + "[process]\n")
    assert text.endswith(crash.maps + "table[0x10]\nbell \\x07\n")
    assert text.index(", worker)") < text.index(", idle one)")
    assert f"#0  {crash.pcs[0]:#x} in poke at {logs.VICTIM}:{line_of('poke')}:" in text
    assert f"{line_of('poke')} | *place = 7;" in text
    assert "    inlined in store at " in text


@pytest.mark.parametrize("style", ["text", "json"])
def test_filter_answers_while_the_log_is_open(crash, style):
    command = [SYMTRAIL, "crash", "--format", style]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(command, **pipes) as process:
        for text in (crash.backtrace, logs.coretrace(crash)):
            process.stdin.write(text.encode())
            seen = b""
            while b"worker(void*)" not in seen:
                assert select.select([process.stdout], [], [], TIMEOUT)[0]
                seen += os.read(process.stdout.fileno(), 1 << 20)
        process.stdin.close()
        assert process.wait() == 0


def test_libraries_by_build_id_and_by_name_in_nested_folders(tmp_path, app, crash):
    (tmp_path / "a/b").mkdir(parents=True)
    shutil.copy(app, tmp_path / "a/renamed")
    shutil.copy(app.parent / "libvictim.so", tmp_path / "a/b")
    logs.build_library(tmp_path / "libvictim.so", '-DOTHER_BUILD="9000"')

    (found,), _ = crashes(elsewhere(logs.tombstone(crash), app), "--symbol-path", tmp_path)
    assert chain(found["threads"][0]) == CHAIN
    text = elsewhere(logs.coretrace(crash), app)
    (found,), _ = crashes(text, "--symbol-path", tmp_path, "--exe", tmp_path / "a/renamed")
    assert chain(found["threads"][0]) == CHAIN


@pytest.mark.parametrize("name", WRITERS)
def test_another_build_is_refused(tmp_path, app, crash, name):
    logs.build_library(tmp_path / "libvictim.so", '-DOTHER_BUILD="9000"', "-fno-toplevel-reorder")
    text = elsewhere(WRITERS[name](crash), app)
    if name == "systemd-coredump":
        module = f"Module libvictim.so with build-id {logs.build_id(app.parent / 'libvictim.so')}"
        text = text.replace("\n\n", f"\n\n{module}\n")
    found, warnings = crashes(text * 2, "--symbol-path", tmp_path)
    assert [chain(each["threads"][0]) for each in found] == [[], []]
    assert len(re.findall("libvictim.so: mismatched", warnings)) == 1


def test_a_rebuild_of_the_same_size_is_refused(app, crash):
    moved = dataclasses.replace(crash, pcs=[crash.pcs[0], *(pc + 3 for pc in crash.pcs[1:])])
    (found,), warnings = crashes(logs.coretrace(moved))
    assert chain(found["threads"][0]) == [] and "app: mismatched" in warnings


def test_one_file_does_not_serve_two_of_its_name(tmp_path, app, crash):
    shutil.copy(app.parent / "libvictim.so", tmp_path)
    twin = [
        row._replace(start=row.start - 2**40, end=row.end - 2**40, path="/other/libvictim.so")
        for row in library_rows(crash)
    ]
    text = elsewhere(logs.coretrace(crash, twin + crash.rows), app)
    (found,), warnings = crashes(text, "--symbol-path", tmp_path)
    assert chain(found["threads"][0]) == [] and "could as well be /other/" in warnings


@pytest.mark.parametrize(
    ("flag", "words"),
    [(None, "not found.*--symbol-path"), ("-g", "no debug data.* -g"), ("-s", "stripped")],
)
def test_each_gap_is_explained_once(tmp_path, app, crash, flag, words):
    if flag:
        run("strip", flag, app.parent / "libvictim.so", "-o", tmp_path / "libvictim.so")
    _, warnings = crashes(elsewhere(logs.coretrace(crash), app) * 3, "--symbol-path", tmp_path)
    (note,) = [line for line in warnings.splitlines() if "libvictim" in line]
    assert re.search(words, note)


@pytest.fixture
def folder(tmp_path, app, crash):
    """Twelve crashes in the library, in three formats, and three failed assertions."""
    aborted = logs.crash_of(app, "assert")
    texts = [logs.coretrace(aborted), logs.stackcore(aborted), aborted.backtrace]
    texts += [logs.coretrace(crash), logs.stackcore(crash), crash.backtrace] * 4
    for number, text in enumerate(texts):
        path = tmp_path / f"in/{number // 4}/log \udcff{number}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return tmp_path / "in"


@pytest.mark.threaded
def test_folder_ends_with_groups(folder):
    text = symtrail("crash", folder, "--jobs", 4).stdout
    assert text == symtrail("crash", folder, "--jobs", 1).stdout
    groups = text.split("==> 15 crashes in 2 groups <==\n")[1]
    assert re.findall(r"^(\d+) crashes.*\n +(\w+).*:(\d+):", groups, re.M) == [
        ("12", "poke", str(line_of("poke"))),
        ("3", "worker", str(line_of("assert"))),
    ]


def test_progress_bar_only_on_a_terminal(folder, tmp_path):
    assert "files" not in symtrail("crash", folder).stderr
    screen, terminal = pty.openpty()
    command = [SYMTRAIL, "crash", folder, "-o", tmp_path / "out"]
    subprocess.run(command, stderr=terminal, check=True, env={**os.environ, "TERM": "xterm"})
    os.close(terminal)
    seen = b""
    while b"100% 15/15 files\r\x1b[K" not in seen:
        seen += os.read(screen, 4096)
    os.close(screen)


def test_bad_inputs_are_named_and_the_batch_goes_on(folder):
    (folder / "empty").touch()
    (folder / "binary").write_bytes(random.Random(1).randbytes(4000))
    (folder / "readme").write_text("hello\n")
    (folder / "dangling").symlink_to("nowhere")
    (folder / "loop").symlink_to(".")
    os.mkfifo(folder / "fifo")
    done = symtrail("crash", "--format", "json", folder, status=1)
    records = [json.loads(line) for line in done.stdout.splitlines()]
    errors = {each["input"]: each["error"] for each in records if "error" in each}
    causes = {"empty": "empty", "binary": "binary", "readme": "no stack"}
    causes |= {"dangling": "No such file", "fifo": "not a regular file"}
    assert len(records) == 15 + len(causes)
    for name, cause in causes.items():
        assert cause in errors[f"{folder}/{name}"]
        assert re.search(f"{folder}/{name}: .*{cause}", done.stderr)


def test_output_never_replaces_an_input(folder):
    victim = next((folder / "0").iterdir())
    before = victim.read_bytes()
    symtrail("crash", folder, "-o", victim, status=2)
    assert victim.read_bytes() == before


def test_a_line_over_the_limit_is_named_and_the_rest_is_read(crash):
    text = "x" * (17 << 20) + "\n" + logs.coretrace(crash)
    (found, failure), message = crashes(text, status=1)
    assert chain(found["threads"][0]) == CHAIN
    assert "line 1 is over 16 MiB" in failure["error"] and failure["error"] in message


def test_damaged_logs_end_well(tmp_path, app, every_format):
    extra = "RIP: 0010:f+0x1/0x2 [m 12]\n==1==ERROR: AddressSanitizer: x\n #0 0x1 in f a:1:2\n"
    extra += " #1 <null> <null> (a+0x1) (BuildId: 12)\nSUMMARY: AddressSanitizer: x (a+0x1)\n"
    lines = (every_format + extra).splitlines()
    generator = random.Random(4)
    for number in range(150):
        damaged = []
        for line in generator.sample(lines, len(lines)) if number % 3 == 0 else lines:
            a, b = sorted(generator.randrange(len(line) + 1) for _ in range(2))
            filler = generator.choice(["", "", "f" * 14, "0", "(", ")", " ", "[", "+0x", ":"])
            damaged.append(line[:a] + filler + line[b:] if generator.random() < 0.2 else line)
        (tmp_path / str(number)).write_text("\n".join(damaged))
    symtrail("crash", tmp_path, "--symbol-path", app.parent)
    done = symtrail("crash", tmp_path, "--symbol-path", app.parent, "--format", "json")
    assert len({json.loads(line)["input"] for line in done.stdout.splitlines()}) == 150


@pytest.mark.parametrize(
    ("name", "threads", "frames"),
    [
        ("coretrace_log.log-daemon.1749023973.11", 10, 78),
        ("coretrace_error", 1, 3),
        ("stackcore_tracer_6_570350_atrace_test_20241010031221412850.txt", 3, 32),
        ("stackcore_tracer_atrace_test_40945_1716517732910.txt", 3, 19),
    ],
)
def test_device_files(name, threads, frames):
    (found,), _ = crashes(shared(f"samples/crash/{name}").read_text())
    stacks = [entry for thread in found["threads"] for entry in thread["stack"]]
    assert (len(found["threads"]), len(stacks)) == (threads, frames)
    assert not any(entry["symbol"] for entry in stacks)  # our own libc is another one
