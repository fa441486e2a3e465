"""The formats of a profile, on profiles whose every count is known."""

import collections
import gzip
import json
import random
import subprocess
import xml.etree.ElementTree as ET

import pytest

from support.profiles import WRITER, Profile, example
from support.tools import run

FORMATS = ["text", "json", "folded", "svg", "pprof"]
SVG = "{http://www.w3.org/2000/svg}"
Box = collections.namedtuple("Box", "name classes x y width text")


def boxes(profile):
    """The frames of the still picture."""
    picture = ET.fromstring(profile.write("svg")).find(f"{SVG}g[@id='frames']")
    return [
        Box(
            group.findtext(f"{SVG}title").rpartition(": ")[0],
            set(group.get("class").split()),
            *(float(group.find(f"{SVG}rect").get(key)) for key in ("x", "y", "width")),
            group.findtext(f"{SVG}text"),
        )
        for group in picture
    ]


def test_summary():
    assert example().text("text") == (
        "./app --fast: 10,000 samples in 50.00 s, 100.00 s of processor time, 3 lost\n"
        "\n"
        "          Total  Commands\n"
        "          90.0%  app\n"
        "          10.0%  worker\n"
        "\n"
        "   Self   Total  Hottest functions\n"
        "  50.0%   50.0%  mix  in app\n"
        "  20.0%   20.0%  parse  in app\n"
        "  19.0%   19.0%  copy_page  in [kernel]\n"
        "  10.0%   29.0%  [libz.so.1]\n"
        "   1.0%    1.0%  <script>  in app\n"
        "   0.0%    0.0%  tiny  in app\n"
        "\n"
        "   Self   Total  With all that they call\n"
        "   0.0%  100.0%  main  in app\n"
        "   0.0%   50.0%  digest  in app\n"
        "  50.0%   50.0%  mix  in app\n"
        "  10.0%   29.0%  [libz.so.1]\n"
        "  20.0%   20.0%  parse  in app\n"
        "  19.0%   19.0%  copy_page  in [kernel]\n"
        "   0.0%   19.0%  shmem_read  in [kernel]\n"
        "   0.0%   19.0%  vfs_read  in [kernel]\n"
        "   1.0%    1.0%  <script>  in app\n"
        "   0.0%    0.0%  tiny  in app\n"
        "\n"
        "   Self   Total  Hottest lines\n"
        "  50.0%   50.0%  mix.h:3  in mix\n"
        "  15.0%   15.0%  app.c:31  in parse\n"
        "   5.0%   20.0%  app.c:30  in parse\n"
        "   1.0%    1.0%  app.c:40  in <script>\n"
        "   0.0%    0.0%  app.c:50  in tiny\n"
    )


def test_summary_of_another_unit_says_what_it_leaves_out():
    profile = Profile(unit="instructions", period_ns=0)
    for number in range(1, 21):
        profile.stack(number * 10**9, profile.location(f"f{number}"), command="")
    lines = [line.strip() for line in profile.text("text").splitlines()]
    assert lines[0] == "210,000,000,000 instructions"
    assert lines[3] == "9.5%    9.5%  f20"
    assert lines[17:19] == ["2.9%    2.9%  f6", "and 5 more"]


def test_folded():
    assert example().text("folded").splitlines() == [
        "app;main;<script> 99",
        "app;main;<script>;tiny 1",
        "app;main;[libz.so.1];vfs_read_[k];shmem_read_[k];copy_page_[i]_[k] 1900",
        "app;main;digest;mix_[i] 5000",
        "app;main;parse 500",
        "app;main;parse;parse;parse 1500",
        "worker;main;[libz.so.1] 1000",
    ]


def test_json():
    head, *lines = map(json.loads, example().text("json").splitlines())
    assert head == {
        "type": "profile",
        "title": "./app --fast",
        "unit": "samples",
        "total": 10_000,
        "lost": 3,
        "throttled": 0,
        "wall": False,
        "period_ns": 10_000_000,
        "start_ns": None,
        "duration_ns": 50 * 10**9,
    }
    mappings, locations, stacks = (
        [line for line in lines if line["type"] == kind]
        for kind in ("mapping", "location", "stack")
    )
    assert lines == mappings + locations + stacks
    assert [location["id"] for location in locations] == list(range(9))
    assert [stack["count"] for stack in stacks] == [5000, 500, 1500, 1900, 99, 1, 1000]
    assert (stacks[-1]["command"], stacks[-1]["pid"]) == ("worker", 8)

    copy, _, unnamed, main = (locations[index] for index in stacks[3]["locations"])
    assert [frame["function"] for frame in copy["frames"]] == ["copy_page", "shmem_read"]
    assert (copy["kernel"], copy["mapping"]) == (True, None)
    assert (main["kernel"], main["module"], main["build_id"]) == (False, "/opt/app", "ab12")
    mapping = mappings[unnamed["mapping"]]
    start, offset = int(mapping["start"], 16), int(mapping["file_offset"], 16)
    assert (int(unnamed["address"], 16) - start + offset, unnamed["frames"]) == (0x3005, [])


def test_still_picture():
    drawn = boxes(example())
    found = {box.name: box for box in reversed(drawn)}
    assert "tiny" not in found
    assert found["mix"].width == found["all"].width / 2
    assert found["copy_page"].y < found["vfs_read"].y < found["main"].y < found["all"].y
    assert {"user", "inlined"} <= found["mix"].classes
    assert {"kernel", "inlined"} <= found["copy_page"].classes
    assert not {"kernel", "inlined"} & found["digest"].classes
    assert (found["digest"].text, found["<script>"].text) == ("digest", None)


@pytest.mark.parametrize("seed", range(5))
def test_random_stacks_agree_with_a_plain_count(seed):
    rng = random.Random(seed)
    profile, expected = Profile(), collections.Counter()
    names = [rng.choice("abcd") for _ in range(12)]
    for name in names:
        profile.location(name)
    for _ in range(60):
        stack, count = rng.choices(range(12), k=rng.randrange(6)), rng.randint(2, 9)
        profile.stack(count, *stack, command="", pid=rng.randrange(3))
        expected[tuple(names[index] for index in stack) or ("[unknown]",)] += count
    lines = [f"{';'.join(path)} {count}" for path, count in sorted(expected.items())]
    assert profile.text("folded").splitlines() == lines

    # Each box lies on its caller, and is as wide as the stacks through it.
    root, *others = boxes(profile)
    path, ends = [root], collections.defaultdict(float)
    for box in others:
        while path[-1].y <= box.y:
            path.pop()
        assert max(path[-1].x, ends[box.y]) - 0.2 < box.x
        ends[box.y] = box.x + box.width
        assert ends[box.y] < path[-1].x + path[-1].width + 0.2
        path.append(box)
        prefix = tuple(step.name for step in path[1:])
        count = sum(n for stack, n in expected.items() if stack[: len(prefix)] == prefix)
        assert box.width == pytest.approx(root.width * count / expected.total(), abs=0.06)
    assert len(others) == len({stack[: n + 1] for stack in expected for n in range(len(stack))})


def test_names_stay_text():
    name = "</text>]]>&'\"%s;[u8; 4]\n\t\x1b[2J\udcff\uffff\u00e9"
    shown = "</text>]]>&'\"%s;[u8; 4]\\x0a\\x09\\x1b[2J\\xff\uffff\u00e9"
    profile = Profile(title=name)
    profile.stack(1, profile.location((name, name, 1)), command=name)

    assert profile.text("text").count(shown) == 4
    assert profile.text("folded") == "{0};{0} 1\n".format(shown.replace(";", ":"))
    assert shown.encode() in gzip.decompress(profile.write("pprof"))
    stack = json.loads(profile.text("json").splitlines()[-1])
    assert stack["command"] == name.replace("\udcff", "\\xff")
    in_xml = shown.replace("\uffff", "\\xef\\xbf\\xbf")
    assert [(box.name, box.text) for box in boxes(profile)[1:]] == [(in_xml, in_xml)] * 2


def test_a_long_name_is_cut_between_characters():
    profile = Profile()
    profile.stack(1, profile.location("\u00e9" * 500), command="")
    assert boxes(profile)[1].text == "\u00e9" * 160 + "\u2026"


def test_deep_recursion():
    depth = 100_000
    profile = Profile()
    profile.stack(1, *[profile.location("f")] * depth, command="")
    profile.stack(9999, profile.location("g"), command="")
    assert profile.text("folded") == ";".join("f" * depth) + " 1\ng 9999\n"
    assert "0.0%    0.0%  f\n" in profile.text("text")
    assert [box.name for box in boxes(profile)] == ["all", "g"]
    assert len(json.loads(profile.text("json").splitlines()[-2])["locations"]) == depth


def test_pprof_of_many_pieces_is_one_gzip_stream():
    rng = random.Random(1)
    names = [rng.randbytes(50_000).hex() for _ in range(30)]
    profile = Profile()
    profile.stack(1, *map(profile.location, names))
    content = gzip.decompress(profile.write("pprof"))
    assert all(name.encode() in content for name in names)


def test_no_samples():
    profile = Profile(period_ns=0)
    assert (profile.text("text"), profile.text("folded")) == ("0 samples\n", "")
    assert json.loads(profile.text("json"))["total"] == 0
    assert [box.name for box in boxes(profile)] == ["all"]
    assert b"samples" in gzip.decompress(profile.write("pprof"))


@pytest.mark.parametrize("format", FORMATS)
def test_a_full_disk_is_an_error(format):
    with open("/dev/full", "wb") as full:
        done = subprocess.run(
            [WRITER, format], input=example().encode(), stdout=full, stderr=subprocess.PIPE
        )
    assert done.returncode == 1
    assert b"No space left" in done.stderr


@pytest.mark.parametrize("format", FORMATS)
def test_any_allocation_may_fail(format):
    *starved, last = run(WRITER, format, "starve", input=example().encode()).stdout.splitlines()
    assert (set(starved), last) == ({b"out of memory"}, b"written")
