"""Stored profiles: converting, comparing, and files that are cut or foreign."""

import gzip
import json
import random
import re
import time

import pytest

from support.profiles import Profile, example, timed_example
from support.profiling import folded, need_backend, parse_folded, percent
from support.tools import PROGRAMS, run, symtrail

FORMATS = ["text", "json", "folded", "svg", "pprof", "html", "firefox"]

# As version 0.1.0 wrote it.
RELEASED = (
    '{"type":"profile","title":"old","unit":"samples","total":42,"lost":0,"period_ns":10000000,'
    '"start_ns":null,"duration_ns":1000000000}\n'
    '{"type":"mapping","id":0,"start":"0x1000","end":"0x10000000000","file_offset":"0x0",'
    '"module":"/opt/app","build_id":"ab12"}\n'
    '{"type":"location","id":0,"mapping":0,"kernel":false,"address":"0x1000","module":"/opt/app",'
    '"build_id":"ab12","symbol":null,"offset":null,'
    '"frames":[{"function":"main","file":"app.c","line":10,"column":0}]}\n'
    '{"type":"location","id":1,"mapping":0,"kernel":false,"address":"0x1001","module":"/opt/app",'
    '"build_id":"ab12","symbol":null,"offset":null,'
    '"frames":[{"function":"mix","file":"mix.h","line":3,"column":0},'
    '{"function":"digest","file":"app.c","line":20,"column":0}]}\n'
    '{"type":"stack","count":30,"command":"app","pid":7,"locations":[1,0]}\n'
    '{"type":"stack","count":12,"command":"app","pid":7,"locations":[0]}\n'
)
RELEASED_STACKS = {"app;main": 12, "app;main;digest;mix_[i]": 30}


def text(done):
    return done.stdout if isinstance(done.stdout, str) else done.stdout.decode()


@pytest.fixture
def stored(tmp_path):
    def store(content, name="stored"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return store


@pytest.mark.parametrize("format", ["json", "pprof"])
def test_a_profile_comes_back_whole(stored, format):
    path = stored(example().write(format))
    assert folded("--input", path)[0] == parse_folded(example().text("folded"))
    tables = text(symtrail("profile", "--input", path)).split("\n\n")[1:]
    assert tables == example().text("text").split("\n\n")[1:]


def test_unpacked_pprof_from_a_pipe():
    plain = gzip.decompress(example().write("pprof"))
    done = symtrail("profile", "--input", "-", "--format", "folded", input=plain)
    assert text(done) == example().text("folded")


@pytest.mark.parametrize(
    "saved",
    [
        RELEASED,
        "\ufeff" + RELEASED.replace("\n", "\r\n\r\n"),
        RELEASED.encode("utf-16"),
        "My profile\n" + "".join(f"12:00:01 web: {line}\n" for line in RELEASED.splitlines()),
        "\n".join(json.dumps(json.loads(line), indent=2) for line in RELEASED.splitlines()),
        gzip.compress(RELEASED.encode(), mtime=0),
    ],
    ids=["released", "windows", "utf-16", "logged", "indented", "gzip"],
)
def test_json_as_people_save_it(stored, saved):
    assert folded("--input", stored(saved)) == (RELEASED_STACKS, "")


def test_threads_states_and_times_come_back(stored, tmp_path):
    again = tmp_path / "again.json"
    symtrail("profile", "-i", stored(timed_example()), "-o", again, "-o", tmp_path / "again.pb.gz")
    keys = ["count", "state", "tid", "process", "times_us", "counts", "locations"]

    def stacks(lines):
        records = (json.loads(line) for line in lines.splitlines())
        return [[each.get(key) for key in keys] for each in records if each["type"] == "stack"]

    assert stacks(again.read_text()) == stacks(timed_example())
    for path in again, tmp_path / "again.pb.gz":
        stacks = folded("-i", path, "--threads")[0]
        assert stacks["app;app/7;main;ask;pthread_mutex_lock;[blocked]"] == 600
        assert percent(stacks, "^app;worker/8;") == 50


def test_the_summary_ranks_threads_and_waits(stored):
    parts = text(symtrail("profile", "-i", stored(timed_example()))).split("\n\n")
    assert parts[0].endswith("13.00 s running, 1.00 s runnable, 6.00 s blocked")
    assert parts[1].splitlines()[1:] == [
        "   9.00 s   1.00 s   0.00 s  worker/8",
        "   4.00 s   0.00 s   6.00 s  app/7",
    ]
    assert [line.strip() for line in parts[2].splitlines()[1:]] == [
        "6.00 s       1  ask at app.c:30, in pthread_mutex_lock",
        "75% woken by worker/8 from release at app.c:50",
        "1.00 s       1  for a processor",
    ]
    assert re.search(r"69\.2% +69\.2%  memcpy", parts[4])


START = ["app _start", "libc.so.6 __libc_start_main"]
POLL = ["libc.so.6 poll", "libc.so.6 __syscall_cancel"]
PYTHON = ["libpython3.so _PyEval_EvalFrameDefault", "libpython3.so time_sleep"]


def summary_of_wait(stored, frames, state="blocked", tid=7):
    """Each frame, outermost first, is a file, a function and maybe a source file."""
    records = [{"type": "profile", "unit": "samples", "wall": True, "period_ns": 10**9}]
    for number, (module, *frame) in enumerate(each.split() for each in frames):
        named = {"module": module, "frames": [dict(zip(("function", "file"), frame, strict=False))]}
        records.append({"type": "location", "id": number, **named})
    ids = list(range(len(frames)))[::-1]
    wait = {"count": 1, "state": state, "pid": 7, "tid": tid, "locations": ids}
    records.append({"type": "stack", **wait})
    return text(symtrail("profile", "-i", stored("\n".join(map(json.dumps, records)))))


@pytest.mark.parametrize(
    "frames, place",
    [
        ([*START, "app main", *POLL], "main, in poll"),
        ([*START, "app load", "libpq.so.5 PQexec", *POLL], "load, in PQexec, in poll"),
        ([*START, *PYTHON, *POLL], "time_sleep, in poll"),
        ([*START, *PYTHON, "[generated] py::nap", *PYTHON, *POLL], "py::nap, in poll"),
        ([*START, "app nap", "app std::thread::sleep", *POLL], "nap, in std::thread::sleep"),
        ([*START, "app main"], "main"),
        (["libc.so.6 clone3", "libc.so.6 start_thread", "libc.so.6 sigwait"], "sigwait"),
    ],
)
def test_a_wait_goes_by_the_call_that_blocked(stored, frames, place):
    assert (
        re.search(r"Longest waits\n +1.00 s +1  (.*)", summary_of_wait(stored, frames))[1] == place
    )


def test_start_code_and_the_standard_library_are_not_the_users(stored):
    frames = [*START, "app __rust_try app.7bbff480-cgu.03", "app my::std::run"]
    frames += ["app <alloc::vec::Vec<u8>>::reserve", "app memcpy@plt"]
    own = summary_of_wait(stored, frames).split("Your functions")[1].split("\n\n")[0]
    assert re.findall(r"%  (\S+)  in app", own) == ["my::std::run"]


def test_waits_of_a_task_with_no_await_of_the_users(stored):
    frames = ["app serve", "app read_frame", "app ReadBuf"]
    assert "  serve, awaiting ReadBuf (async" in summary_of_wait(stored, frames, "suspended", 0)
    assert "  for a thread (async" in summary_of_wait(stored, frames, "runnable", 0)


def test_the_firefox_profilers_tables(stored):
    done = symtrail("profile", "-i", stored(timed_example()), "--format", "firefox")
    thread = json.loads(done.stdout)["threads"][0]
    samples, stacks = thread["samples"], thread["stackTable"]

    def path(stack):
        function = thread["frameTable"]["func"][stacks["frame"][stack]]
        name = thread["stringArray"][thread["funcTable"]["name"][function]]
        return (
            name if stacks["prefix"][stack] is None else f"{path(stacks['prefix'][stack])};{name}"
        )

    lines = [f"{path(s)} {w}" for s, w in zip(samples["stack"], samples["weight"], strict=True)]
    assert parse_folded("\n".join(lines)) == {
        "main;digest;mix": 400,
        "main;ask;pthread_mutex_lock;[blocked]": 600,
    }
    assert (thread["tid"], samples["time"][-2:]) == (7, [4000, 9990])
    assert sum(samples["threadCPUDelta"]) == 4_000_000
    for table in (value for value in thread.values() if isinstance(value, dict)):
        assert {len(c) for c in table.values() if isinstance(c, list)} == {table["length"]}


def test_cut_json_gives_its_whole_lines(stored):
    stacks, said = folded("-i", stored(RELEASED[:-20]))
    assert stacks == {"app;main;digest;mix_[i]": 30}
    assert "stored: line 6: " in said
    assert "has only 30 of its 42 samples" in said


def test_cut_pprof_keeps_its_counts(stored):
    plain = gzip.decompress(example().write("pprof"))
    stacks, said = folded("-i", stored(plain[: plain.index(b"vfs_read") + 3]))
    assert stacks.total() == 10_000
    assert stacks["app;main;digest;mix_[i]"] == 5000
    assert "cut short or damaged at byte" in said


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it is empty"),
        (b"main;work 12\n", "it is not symtrail's JSON, pprof or perf.data"),
        (b"\x7fELF" + bytes(100), "it is not symtrail's JSON, pprof or perf.data"),
        (b'{"type":"Feature"}\n', "line 1: it is JSON, but no profile of symtrail's"),
        (b"2ELIFREP" + bytes(100), "big-endian"),
        (b"PERFILE2h\0\0", "it describes no event"),
    ],
)
def test_a_foreign_file(stored, tmp_path, content, cause):
    done = symtrail("profile", "-i", stored(content), "-o", tmp_path / "out.svg", status=1)
    assert "stored: " in done.stderr
    assert cause in done.stderr
    assert not (tmp_path / "out.svg").exists()


@pytest.mark.parametrize("format", ["json", "pprof"])
def test_damage_never_crashes(stored, format):
    whole = example().write(format)
    whole = gzip.decompress(whole) if format == "pprof" else whole
    chance = random.Random(17)
    for turn in range(28):
        damaged = bytearray(whole)
        for _ in range(3):
            damaged[chance.randrange(len(damaged))] = chance.choice(b"\0\x7f\xff019")
        flags = ["-i", stored(damaged), "-o", "/dev/null", "--format", FORMATS[turn % 7]]
        assert symtrail("profile", *flags, status=None).returncode in (0, 1)


def test_each_ending_chooses_its_format(stored, tmp_path):
    starts = {"a.html": b"<!DOC", "a.svg": b"<?xml", "a.pb.gz": b"\x1f\x8b", "a.txt": b"old: 42"}
    starts |= {"a.json": b'{"type"', "a.firefox.json": b'{"meta"', "a.folded": b"app;main 12"}
    flags = [word for name in starts for word in ("-o", tmp_path / name)]
    symtrail("profile", "-i", stored(RELEASED), *flags)
    for name, start in starts.items():
        assert (tmp_path / name).read_bytes().startswith(start)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("-o stored -o b.svg", "would replace the input"),
        ("-o b.svg -o b.svg", "twice"),
        ("-o b.png -o b.svg", "writes no .png"),
        ("--diff stored -o b.html", "--diff writes text, svg or folded"),
        ("--normalize", "needs --diff"),
        ("--label x", "KEY=VALUE"),
        ("--rotate 5 -o b.svg", "not for --input"),
    ],
)
def test_wrong_usage(stored, tmp_path, flags, cause):
    stored(RELEASED)
    done = symtrail("profile", "-i", "stored", *flags.split(), cwd=tmp_path, status=2)
    assert cause in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["stored"]


def of_counts(command, period_ns, **counts):
    profile = Profile(command, period_ns=period_ns)
    main = profile.location("main")
    for name, count in counts.items():
        profile.stack(count, main, profile.location(name), command=command)
    return profile.write("json")


def changes(*flags):
    table = text(symtrail("profile", *flags)).split("\n\n")[1]
    return {row[-1]: float(row[-3]) for row in map(str.split, table.splitlines()[1:]) if "s" in row}


def test_a_difference_is_of_time(stored):
    """Two builds with two names, at two frequencies. `same` only has its sampling noise."""
    base = stored(of_counts("old", 10**7, parse=500, same=300, gone=100), "base")
    newer = stored(of_counts("new", 10**6, parse=1000, same=3100, added=2000), "newer")
    assert changes("-i", newer, "--diff", base) == {"parse": -4, "added": 2, "gone": -1}
    assert text(symtrail("profile", "-i", newer, "--diff", base, "--format", "folded")) == (
        "main;added 0 2000000\nmain;gone 1000000 0\n"
        "main;parse 5000000 1000000\nmain;same 3000000 3100000\n"
    )

    picture = text(symtrail("profile", "-i", newer, "--diff", base, "--format", "svg"))
    colours = {n: int(c) for c, n in re.findall(r'change(-?\d)"><title>(\w+): ', picture)}
    assert colours == {"all": -2, "main": -2, "added": 3, "gone": -3, "parse": -3, "same": 0}


def test_a_longer_run_of_the_same_has_no_changes_in_shares(stored):
    base = stored(of_counts("app", 10**6, parse=1000, write=500), "base")
    newer = stored(of_counts("app", 10**6, parse=3000, write=1500), "newer")
    assert changes("-i", newer, "--diff", base) == {"parse": 2, "write": 1}
    assert changes("-i", newer, "--diff", base, "--normalize") == {}


def test_unlike_profiles_are_not_compared(stored):
    flags = ["-i", stored(RELEASED), "--diff", stored(timed_example(), "wall")]
    said = symtrail("profile", *flags, status=1).stderr
    assert "the base counts wall time, but the new profile counts processor time" in said


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    need_backend("perf")
    path = tmp_path_factory.mktemp("app") / "app"
    run("gcc", "-O2", "-g", "-pthread", PROGRAMS / "profiled.c", "-o", path)
    return path


def test_addresses_get_their_names_later(app, tmp_path):
    raw = [tmp_path / "raw.json", tmp_path / "raw.pb.gz"]
    symtrail("profile", "--no-symbolize", "-o", raw[0], "-o", raw[1], "--", app, "shares", "300")
    for path in raw:
        assert percent(folded("-i", path)[0], r";sixty;sixty_inlined_\[i\];burn") > 45


def test_rotated_files_have_all_samples_and_their_labels(app, tmp_path):
    flags = ["--rotate", "1", "--label", "service=shop", "-o", tmp_path / "cpu.pb.gz"]
    started = time.time()
    symtrail("profile", *flags, "--", app, "shares", "1500")
    parts = sorted(tmp_path.glob("cpu*"))
    assert len(parts) >= 2
    assert all(re.fullmatch(r"cpu-\d{8}T\d{6}Z\.pb\.gz", part.name) for part in parts)

    lines = (text(symtrail("profile", "-i", part, "--format", "json")) for part in parts)
    heads = [json.loads(each.splitlines()[0]) for each in lines]
    assert sum(head["total"] for head in heads) == pytest.approx(1500, rel=0.15)
    assert heads[0]["labels"] == ["service=shop"]
    assert started <= heads[0]["start_ns"] / 1e9 <= heads[1]["start_ns"] / 1e9 - 1
