"""The crash reports of libraries, runtimes and firmware; where possible, from the real writer."""

import os
import re
from pathlib import Path

import pytest

from support import crash_logs as logs
from support.crash_logs import CHAIN, chain, crashes, no_core, stripped
from support.rust import rustc_program
from support.tools import PROGRAMS, ROOT, need, package, run, symtrail


def last_words(*command, **options):
    return run(*command, status=None, preexec_fn=no_core, **options).stderr


def marked(source, *names):
    lines = (PROGRAMS / source).read_text().splitlines()
    return [next(n for n, line in enumerate(lines, 1) if f"@{name}" in line) for name in names]


def lines_in(source, thread):
    return [
        frame["line"]
        for entry in thread["stack"]
        for frame in entry["frames"]
        if (frame["file"] or "").endswith(source) and not entry.get("guess")
    ]


@pytest.fixture(scope="module")
def handlers(tmp_path_factory):
    program = tmp_path_factory.mktemp("handlers") / "handlers"
    libraries = ["-lglog", "-labsl_failure_signal_handler"]
    run(need("g++"), "-g1", "-pie", PROGRAMS / "handlers.cc", *libraries, "-o", program)
    stripped(program)
    return program


@pytest.mark.slow
@pytest.mark.parametrize(
    ("way", "name", "place", "number"),
    [
        ("glog", "glog", "poke", 11),
        ("check", "glog", "check", 6),
        ("backward", "backward-cpp", "poke", 11),
        ("boost", "boost-stacktrace", "boost", None),
    ],
)
@pytest.mark.parametrize("flag", ["--exe", "--symbol-path"])
def test_library_handlers(handlers, way, name, place, number, flag):
    text = last_words(handlers.with_name("released"), way)
    given = handlers if flag == "--exe" else handlers.parent
    found, _ = crashes(text * 2, flag, given)
    assert [(each["format"], each["signal"]) for each in found] == [(name, number)] * 2
    expected = marked("handlers.cc", place, "relay", "main")
    assert lines_in("handlers.cc", found[0]["threads"][0]) == expected
    assert found[0]["group"] == ["poke(int*)", "relay(int*)", "main"]
    if way == "check":
        assert found[0]["cause"] == 'Check failed: way != "check" no good'


@pytest.mark.slow
def test_abseil(handlers):
    """Debian's build follows frame pointers that it lacks itself, so its stack ends at the pc."""
    text = last_words(handlers.with_name("released"), "abseil")
    (found,), warnings = crashes(text, "--exe", handlers)
    top = found["threads"][0]["stack"][0]
    assert (found["format"], found["signal"]) == ("abseil", 11)
    assert top["address"] == re.search(r"PC: @ +(\w+)", text)[1]
    assert (top["frames"], top["reason"]) == ([], "no_load_address") and "too few" in warnings


@pytest.mark.slow
def test_valgrind(tmp_path):
    program = logs.build_program(tmp_path)
    text = last_words(need("valgrind"), "-q", "--read-inline-info=no", stripped(program), "freed")
    (found, *_), _ = crashes(text, "--exe", program)
    use, freed, allocated = found["threads"]
    assert (found["format"], found["cause"]) == ("valgrind", "Invalid write of size 4")
    assert chain(use)[-2:] == CHAIN[-2:]
    assert freed["role"].endswith("free'd") and allocated["role"] == "Block was alloc'd"


@pytest.mark.slow
@pytest.mark.parametrize("way", ["index", "unwrap"])
@pytest.mark.parametrize(("detail", "is_stripped"), [("full", True), ("full", False), ("1", False)])
def test_rust(tmp_path, way, detail, is_stripped):
    program = tmp_path / "panics"
    program.symlink_to(rustc_program("panics", "release", "-Cpanic=abort"))
    ran = stripped(program) if is_stripped else program
    text = last_words(ran, way, env={"RUST_BACKTRACE": detail})
    (found,), _ = crashes(text, *(["--exe", program] if is_stripped else []))
    assert (found["format"], found["group"][:2]) == (
        "rust-panic",
        [f"panics::{way}", "panics::main"],
    )
    line, message = re.search(r"panicked at .*?:(\d+):\d+:\n(.*)", text).groups()
    assert lines_in("panics.rs", found["threads"][0])[0] == int(line)
    assert (found["cause"], found["threads"][0]["name"]) == (message, "main")
    if not is_stripped:
        assert re.search(rf"\d+: .*panics.*::{way}", symtrail("crash", input=text).stdout)


@pytest.mark.slow
def test_rust_without_a_backtrace_groups_by_the_place():
    program = rustc_program("panics", "release", "-Cpanic=abort")
    text = "".join(last_words(program, way, env={}) for way in ("index", "unwrap"))
    places = re.findall(r"panicked at (.*:\d+):\d+:", text)
    assert [each["group"] for each in crashes(text)[0]] == [[place] for place in places]


@pytest.mark.slow
def test_go(tmp_path):
    settings = {"GOCACHE": str(ROOT / "build/go-cache"), "CGO_ENABLED": "0", "GOENV": "off"}
    command = [need("go"), "build", "-buildvcs=false", "-ldflags=-s", "-o", tmp_path / "app"]
    run(*command, cwd=PROGRAMS / "go_stacks", env={**os.environ, **settings})
    texts = [
        last_words(tmp_path / "app", mode, env={"GOTRACEBACK": detail})
        for mode, detail in [("later", "single"), ("later", "system"), ("overflow", "all")]
    ]
    (fault, verbose, overflow), _ = crashes("".join(texts))
    assert fault["group"] == verbose["group"] and fault["group"][0] == "main.faultsLater"
    assert (fault["format"], fault["signal"]) == ("go-panic", 11)
    assert "nil pointer dereference" in fault["cause"]
    assert len(verbose["threads"]) == texts[1].count("\ngoroutine ")
    lines = re.findall(r"main\.go:(\d+)", texts[0])
    assert lines_in("main.go", fault["threads"][0]) == list(map(int, lines))
    assert (overflow["cause"], set(overflow["group"])) == ("stack overflow", {"main.recurse"})


@pytest.mark.slow
def test_node():
    text = last_words(need("node"), "-e", "process.abort()")
    (found,), _ = crashes(text)
    addresses = re.findall(r"^ *\d+: (0x\w+)", text, re.M)
    assert found["format"] == "node"
    assert [entry["address"] for entry in found["threads"][0]["stack"]] == addresses


@pytest.mark.slow
def test_jvm(tmp_path):
    flags = ["-Xshare:auto", "-XX:TieredStopAtLevel=1", "-XX:-CreateCoredumpOnCrash"]
    last_words(need("java"), *flags, PROGRAMS / "Faults.java", cwd=tmp_path)
    (report,) = tmp_path.glob("hs_err_pid*.log")
    text = report.read_text(errors="replace")
    (found,), warnings = crashes(text)
    stack = found["threads"][0]["stack"]
    native = text.split("Native frames:")[1].split("\n\n")[0].splitlines()[1:]
    assert (found["format"], found["signal"], len(stack)) == ("jvm-hs-err", 11, len(native))
    assert str(found["pid"]) in report.name and "not found" not in warnings
    assert "Faults.main" in [frame["function"] for entry in stack for frame in entry["frames"]]


@pytest.fixture(scope="module")
def folly(tmp_path_factory):
    home, program = package("conda", "folly").parent, tmp_path_factory.mktemp("folly") / "app"
    flags = ["-std=c++20", "-DFOLLY", "-DGLOG_USE_GLOG_EXPORT", f"-I{home}/include"]
    link = [home / "lib/libfolly.so", f"-Wl,-rpath,{home}/lib,--allow-shlib-undefined"]
    run(need("g++"), "-g1", "-pie", *flags, PROGRAMS / "large_handlers.cc", *link, "-o", program)
    return program


@pytest.mark.slow
@pytest.mark.parametrize(("words", "name"), [(["printer"], "folly"), ([], "glibc-backtrace")])
def test_folly(folly, words, name):
    (found,), _ = crashes(last_words(stripped(folly), *words), "--exe", folly)
    assert (found["format"], found["signal"]) == (name, 11)
    assert found["group"] == ["poke(int*)", "relay(int*)", "main"]
    expected = marked("large_handlers.cc", "poke", "relay", "main")
    assert lines_in("large_handlers.cc", found["threads"][0])[1:] == expected


@pytest.mark.slow
def test_pytorch(tmp_path):
    (library,) = package("deb", "libtorch1.13").glob("usr/lib/*/libc10.so.1.13")
    link, program = [library, f"-Wl,-rpath,{library.parent}"], tmp_path / "app"
    run(need("g++"), "-g1", "-pie", PROGRAMS / "large_handlers.cc", *link, "-o", program)
    (found,), _ = crashes(last_words(stripped(program)), "--exe", program)
    assert (found["format"], found["cause"]) == ("pytorch", "no good")
    assert found["group"] == ["poke(int*)", "relay(int*)", "main"]
    expected = marked("large_handlers.cc", "check", "relay", "main")
    assert lines_in("large_handlers.cc", found["threads"][0]) == expected


@pytest.mark.slow
def test_ceph(tmp_path):
    (library,) = Path("/usr/lib").glob("*/ceph/libceph-common.so.2")
    link = [library, f"-Wl,-rpath,{library.parent}", "-rdynamic"]
    run(need("g++"), "-g", PROGRAMS / "ceph_assert.cc", *link, "-o", tmp_path / "app")
    (found, *_), _ = crashes(last_words(stripped(tmp_path / "app")), "--exe", tmp_path / "app")
    assert found["group"] == ["poke(int)", "main"]
    assert lines_in("ceph_assert.cc", found["threads"][0]) == marked("ceph_assert.cc", "poke")


@pytest.mark.slow
def test_sanitizers_markup(tmp_path):
    flags = ["-g", "-w", "-fsanitize=address"]
    run(need("clang-19"), *flags, PROGRAMS / "sanitized.c", "-o", tmp_path / "app")

    def report(options):
        text = last_words(tmp_path / "app", env={"ASAN_OPTIONS": options})
        found, _ = crashes(text)
        stacks = [[entry["frames"] for entry in each["threads"][0]["stack"]] for each in found]
        return "{{{bt:" in text, [(each["cause"], each["group"][0]) for each in found], stacks

    plain, markup = report("symbolize=0"), report("enable_symbolizer_markup=1")
    assert (plain[0], markup[0], len(markup[1])) == (False, True, 2)
    assert markup[1:] == plain[1:]


@pytest.mark.slow
def test_clangs_own_crash(tmp_path):
    """Its libraries are stripped. With offsets, with bare addresses and in markup, all is alike."""
    (tmp_path / "a.c").write_text("#pragma clang __debug crash\n")
    command = [need("clang-19"), "-fno-crash-diagnostics", "-fsyntax-only", tmp_path / "a.c"]
    folder = Path(command[0]).resolve().parents[1] / "lib"
    ways = [{}, {"LLVM_DISABLE_SYMBOLIZATION": "1"}, {"LLVM_ENABLE_SYMBOLIZER_MARKUP": "1"}]
    text = "".join(last_words(*command, env={**os.environ, **way}) for way in ways)
    found, _ = crashes(text, "--symbol-path", folder)
    assert [each["format"] for each in found] == ["llvm-stack-dump"] * 2 + ["llvm-markup"]
    assert all(each["group"][1:] == found[0]["group"][1:] for each in found)
    assert found[0]["group"][1].startswith("clang::Preprocessor::HandlePragmaDirective")
    addresses = [{entry["address"] for entry in each["threads"][0]["stack"]} for each in found]
    assert len({len(each) for each in addresses}) == 1


def firmware(folder, *flags):
    places = "-Wl,--section-start=.vectors=0,-Ttext=0x100,-Tbss=0x20000000,-e,reset,--build-id=none"
    machine = ["-mcpu=cortex-m3", "-mfloat-abi=soft", "-fno-pie", "-static", "-nostdlib"]
    source, program = PROGRAMS / "faulting_firmware.c", folder / "fw.elf"
    run(
        need("arm-linux-gnueabihf-gcc"),
        *machine,
        "-O1",
        "-g",
        *flags,
        places,
        source,
        "-o",
        program,
    )
    board = ["-M", "mps2-an385", "-nic", "none", "-display", "none", "-no-reboot"]
    run(need("qemu-system-arm"), *board, "-serial", f"file:{folder}/log", "-kernel", program)
    return program, (folder / "log").read_text()


REGISTER_DUMPS = {
    "cortex-m-fault": [
        "[Hard fault handler]\nR12 = 0\nLR [R14] = {lr:x}  call return\nPC [R15] = {pc:x}\n",
        "HardFault\n pc=0x{pc:08x} lr=0x{lr:08x} psr=0x21000000\n",
        "FaultType: HardFault\nSP   : 20007FD8\nLR   : {lr:08X}\nPC   : {pc:08X}\n",
    ],
    "esp32": [
        "Backtrace: 0x{pc:08x}:0x3ffb0000 0x{moved:08x}:0x3ffb0020\n",
        "Guru Meditation Error: Core  0 panic'ed (StoreProhibited). Exception was unhandled.\n"
        "PC      : 0x{pc:08x}  PS      : 0x00060530  A0      : 0x800d0000\n\n"
        "Backtrace:0x{early:08x}:0x3ffb00000x{moved:08x}:0x3ffb0020 |<-CORRUPTED\nRebooting...\n",
        "MEPC    : 0x{pc:08x}  RA      : 0x{lr:08x}  SP      : 0x3fc90000\n",
    ],
}


@pytest.mark.slow
def test_firmware(tmp_path):
    program, text = firmware(tmp_path)
    lr, pc = (int(word, 16) for word in re.findall(r"(?:lr|pc\)): +(\w+)", text))
    texts = [("zephyr", text)] + [
        (name, dump.format(pc=pc, lr=lr, moved=lr - 3, early=pc - 3))
        for name, dumps in REGISTER_DUMPS.items()
        for dump in dumps
    ]
    found, warnings = crashes("".join(text for _, text in texts), "--exe", program)
    expected = marked("faulting_firmware.c", "poke", "relay")
    assert [(each["format"], lines_in(".c", each["threads"][0])) for each in found] == [
        (name, expected) for name, _ in texts
    ]
    assert (found[0]["cause"], warnings) == ("BUS FAULT", "")

    shown = symtrail("symbolize", "-e", program, "--return-addresses", hex(lr)).stdout
    assert f"faulting_firmware.c:{expected[1]}:" in shown


@pytest.mark.slow
def test_a_link_register_from_an_earlier_call_is_no_caller(tmp_path):
    program, text = firmware(tmp_path, "-DCALLS_FIRST")
    (found,), _ = crashes(text, "--exe", program)
    assert found["group"] == ["poke"] and found["threads"][0]["stack"][1]["guess"]


# Writers or versions that no package has. Their layouts get the addresses of a real crash.


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    program = tmp_path_factory.mktemp("app") / "app"
    sources = [logs.REPORTER, "-xc", logs.VICTIM]
    run(need("g++"), "-g", "-w", "-pie", "-pthread", *sources, "-o", program)
    return program


@pytest.fixture(scope="module")
def crash(app):
    return logs.crash_of(app)


def each_frame(crash, layout, moved=False):
    return "".join(
        layout.format(
            n=n, pc=pc - (moved and n > 0), at=pc - base - (moved and n > 0), base=base, path=path
        )
        for n, pc, base, path in crash.frames()
    )


def markup(crash):
    paths = sorted({path for *_, path in crash.frames()})
    bases = {path: base for _, _, base, path in crash.frames()}
    lines = ["reset"]
    for number, path in enumerate(paths):
        lines += [f"module:{number}:{path}:elf:{logs.build_id(path)}"]
        lines += [
            f"mmap:{bases[path] + at:#x}:{size:#x}:load:{number}:rx:{at:#x}"
            for _, at, size in logs.loads(path)
        ]
    lines += [f"bt:{n}:{pc:#x}{':ra' if n else ':pc'}" for n, pc in enumerate(crash.pcs)]
    return "".join(f"{{{{{{{line}}}}}}}\n" for line in lines)


FOLLY = "*** Signal 11 (SIGSEGV) (0x0) received by PID 70 (pthread TID 0x7f), stack trace: ***\n"
GLOG = "*** SIGSEGV (@0x0) received by PID 70 (TID 0x7f) from PID 0; stack trace: ***\n"
CLICKHOUSE = "2027.01.02 06:00:01.123 [ 71 ] {} <Fatal> BaseDaemon: "
LAYOUTS = {
    "folly": lambda crash: FOLLY + each_frame(crash, "    @ {pc:016x} (unknown)\n"),
    "folly moved": lambda crash: FOLLY + each_frame(crash, "    @ {pc:016x} (unknown)\n", True),
    "glog": lambda crash: GLOG + each_frame(crash, "    @  {pc:#x} ({path}+{at:#x})\n", True),
    "abseil": lambda crash: each_frame(crash, "    @  {pc:#x}         32  (unknown)\n").replace(
        "    @", "*** SIGSEGV received at time=1 on cpu 0 ***\nPC: @", 1
    ),
    "pytorch": lambda crash: each_frame(
        crash, "frame #{n}: <unknown function> + {at:#x} ({pc:#x} in {path})\n"
    ),
    "envoy": lambda crash: "[backtrace] Caught Segmentation fault, suspect faulting address 0x0\n"
    + each_frame(crash, "[2027-01-02 06:00:01.123][71][critical][backtrace] #{n}: [{pc:#x}]\n"),
    "seastar": lambda crash: "Segmentation fault on shard 0.\nBacktrace:\n"
    + re.sub(r"\S+/app\+", "", each_frame(crash, "  {path}+{at:#x}\n", True)),
    "seastar stall": lambda crash: "Reactor stalled for 65 ms on shard 0. Backtrace:"
    + re.sub(r"\S+/app\+", "", each_frame(crash, " {path}+{at:#x}", True))
    + "\n",
    "clickhouse": lambda crash: f"{CLICKHOUSE}(from thread 71) Received signal Aborted (6)\n"
    + f"{CLICKHOUSE}Stack trace:{each_frame(crash, ' {pc:#x}')}\n"
    + each_frame(crash, CLICKHOUSE.replace("{}", "") + "{n}. ? @ {pc:#x} in {path}\n"),
    "frr": lambda crash: "zebra[70]: Received signal 11 at 1 (si_addr 0x0, PC 0x1); aborting...\n"
    + each_frame(crash, "zebra[70]: ?    {pc:x}   7ffc00000010 {path} (mapped at {base:#x})\n"),
    "llvm-markup": markup,
}
PREFIXES = ["", "Jan  2 06:00:01 host app[70]: ", "2027-01-02T06:00:01Z stderr F ", "> "]


@pytest.mark.parametrize("prefix", PREFIXES)
@pytest.mark.parametrize("name", LAYOUTS)
def test_layouts(app, crash, name, prefix):
    text = re.sub(r"(?m)^(?=.)", prefix, LAYOUTS[name](crash) * 2)
    found, _ = crashes(text, "--exe", app, "--symbol-path", app.parent)
    assert [each["format"] for each in found] == [name.split()[0]] * 2
    for each in found:
        (thread,) = each["threads"]
        assert len(thread["stack"]) == len(crash.pcs) and "note" not in thread
        assert chain(thread) == CHAIN


def test_a_word_that_could_be_a_title_does_not_end_a_report(crash):
    first, *rest = crash.backtrace.splitlines(keepends=True)
    (found,), _ = crashes("".join([first, "panic: said another thread\n", *rest]))
    assert len(found["threads"][0]["stack"]) == 1 + len(rest)


PROSE = """\
panic: this is only a test
handle(request)
allocated a buffer @ 0x7f0000001000 for the cache
 0# is the first in /tmp/list
#3: [0x7f0000001000]
goroutine 5 [leaked]:
Backtrace: 0x1000 0x2000
PC: unplugged
The hard fault was ours; lr: none, pc = dead
FATAL ERROR: the disk is full
1: 0x7f0000001000 - 0x7f0000002000
"""


def test_prose_is_no_crash_and_passes_unchanged(app):
    found, _ = crashes(PROSE, "--exe", app)
    assert [each["format"] for each in found] == [None]
    assert symtrail("crash", "--exe", app, input=PROSE).stdout == PROSE
