"""symtrail index: the same answers as from the binary, or a clear error."""

import os
import random
import shutil
import struct
from functools import cache

import pytest

from support.damage import damage_copies
from support.elf import bytes_of, functions, sections, symbol
from support.tools import ROOT, frames, hex_lines, run, symbolize, symtrail

SOURCES = [ROOT / "tests/zoo/src" / name for name in ("main.c", "util.c")]
BUILD_ID = "00112233445566778899"
HEADER = 32


def indexed(path, index, *flags):
    symtrail("index", path, "-o", index, *flags)
    return index


def answers(path, numbers, *flags):
    """What a file says, but for its own name."""
    arguments = ["symbolize", "-e", path, "--format", "json", *flags]
    return symtrail(*arguments, input=hex_lines(numbers)).stdout.replace(str(path), "FILE")


def spread(path, most=1500):
    """Addresses all over a file's sections, and just outside them."""
    parts = [s for s in sections(path).values() if not s.name.startswith((".debug", ".zdebug"))]
    return [a for s in parts for a in range(s.address, s.address + s.size + 2, 1 + s.size // most)]


def compiled(path, *flags):
    run("gcc", "-g", "-O2", f"-Wl,--build-id=0x{BUILD_ID}", *SOURCES, *flags, "-o", path)
    return path


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return compiled(tmp_path_factory.mktemp("index") / "app")


@pytest.fixture
def stripped(app, tmp_path):
    run("strip", app, "-o", tmp_path / "stripped")
    return tmp_path / "stripped"


@pytest.fixture
def cached(tmp_path):
    return tmp_path / f"cache/symtrail/index/{BUILD_ID}.stidx"


def test_every_zoo_case_answers_the_same(zoo, tmp_path):
    for row in (zoo / "cases.tsv").read_text().splitlines():
        name, path = row.split("\t")[0], zoo / row.split("\t")[1]
        index = indexed(path, tmp_path / name)
        addresses = spread(path, 500)
        assert answers(index, addresses) == answers(path, addresses), name


@pytest.mark.parametrize(
    ("case", "flags"),
    [
        ("cxx", ["--no-demangle"]),
        ("lld-layout", ["--offsets"]),
        ("relocatable", ["--offsets"]),
        ("relocatable", ["--section", ".text"]),
    ],
)
def test_flags_mean_the_same(zoo, tmp_path, case, flags):
    path = zoo / case / "bin"
    numbers = [*range(0x2000)] if flags != ["--no-demangle"] else spread(path)
    expected = answers(path, numbers, *flags)
    assert ".c" in expected
    assert answers(indexed(path, tmp_path / "index"), numbers, *flags) == expected


def test_addr2line_knows_the_word_size(zoo, tmp_path):
    path = zoo / "riscv32-relax/bin"
    index = indexed(path, tmp_path / "index")
    ours, expected = (symtrail("addr2line", "-afie", f, "0", "8").stdout for f in (index, path))
    assert ours == expected


def test_damaged_debug_data_stays_damaged(app, tmp_path):
    content = bytearray(app.read_bytes())
    content[sections(app)[".debug_info"].offset + 4] = 9
    (broken := tmp_path / "broken").write_bytes(content)
    assert "unknown DWARF version 9" in symtrail("index", broken, "-o", tmp_path / "index").stderr
    expected = answers(broken, spread(app))
    assert "bad_debug_data" in expected
    assert answers(tmp_path / "index", spread(app)) == expected


@pytest.mark.threaded
def test_bytes_do_not_depend_on_threads(zoo, tmp_path):
    one = indexed(zoo / "rust-v0/bin", tmp_path / "one", "--jobs", "1").read_bytes()
    assert indexed(zoo / "rust-v0/bin", tmp_path / "four", "--jobs", "4").read_bytes() == one
    assert symtrail("index", zoo / "rust-v0/bin", "-o", "-", input=b"").stdout == one


def test_cache_names_a_stripped_twin(app, stripped, cached):
    assert symtrail("index", app).stdout == f"{cached}\n"
    assert answers(stripped, spread(app)) == answers(app, spread(app))


def test_only_the_cache_remembers_which_file_was_indexed(app, cached, tmp_path):
    def bytes_for(path):
        symtrail("index", path)
        return cached.read_bytes(), indexed(path, tmp_path / "index").read_bytes()

    first, copy = bytes_for(app), bytes_for(shutil.copy(app, tmp_path / "copy"))
    assert bytes_for(app) == first
    assert (copy[0] == first[0], copy[1] == first[1]) == (False, True)


def test_cache_is_under_home_by_default(app, tmp_path):
    environment = {**os.environ, "XDG_CACHE_HOME": "", "HOME": str(tmp_path)}
    symtrail("index", app, env=environment)
    assert (tmp_path / f".cache/symtrail/index/{BUILD_ID}.stidx").exists()


@pytest.mark.parametrize("flag", ["--debug-dir", "--symbol-path"])
@pytest.mark.parametrize("name", [f"{BUILD_ID}.stidx", f".build-id/00/{BUILD_ID[2:]}.stidx"])
def test_folder_of_indexes(app, stripped, tmp_path, flag, name):
    (tmp_path / "store/.build-id/00").mkdir(parents=True)
    indexed(app, tmp_path / "store" / name)
    assert answers(stripped, spread(app), flag, tmp_path / "store") == answers(app, spread(app))


def test_poorer_index_shadows_neither_file_nor_index(app, stripped, cached):
    expected = answers(app, spread(app))
    assert "no debug data was found" in symtrail("index", stripped).stderr
    assert answers(app, spread(app)) == expected

    symtrail("index", app)
    assert f"{cached}: kept" in symtrail("index", stripped).stderr
    assert answers(stripped, spread(app)) == expected


def test_index_made_without_a_split_file_yields_when_it_is_back(tmp_path):
    run("gcc", "-g", "-O2", "-gsplit-dwarf", "-c", *SOURCES, cwd=tmp_path)
    run("gcc", "-Wl,--build-id", "main.o", "util.o", "-o", "app", cwd=tmp_path)
    app = tmp_path / "app"
    expected = answers(app, spread(app))
    (tmp_path / "util.dwo").rename(tmp_path / "away")
    symtrail("index", app)
    (tmp_path / "away").rename(tmp_path / "util.dwo")
    assert answers(app, spread(app)) == expected


def test_other_program_with_the_same_build_id_is_left_alone(app, tmp_path):
    other = compiled(tmp_path / "other", "-O0")
    expected = answers(other, spread(other))
    symtrail("index", app)
    assert answers(other, spread(other)) == expected


TWINS = """
static inline __attribute__((always_inline)) int inner_a(int x) { return x * x + 3; }
__attribute__((noinline)) int outer_a(int x) { return inner_a(x) * 7; }
int main(int count, char **words) { return outer_a(count); }
"""


def twin(path, source=TWINS, *flags):
    """Builds of one size and layout, which share a build id as those of one commit may."""
    (path.parent / "twin.c").write_text(source)
    run(
        "gcc",
        "-g",
        "-O2",
        f"-Wl,--build-id=0x{BUILD_ID}",
        "twin.c",
        "-o",
        path,
        *flags,
        cwd=path.parent,
    )
    return path


def normalized(path, *flags):
    line = f"{BUILD_ID} {symbol(path, 'main').address:#x}\n"
    return symtrail("symbolize", "--normalized", "--symbol-path", path, *flags, input=line).stdout


@pytest.mark.parametrize(
    "edit",
    [("inner_a", "inner_b"), ("\nstatic", "\n\nstatic"), ("+ 3", "+ 4"), ("main(", "\nmain(")],
)
def test_index_of_an_earlier_build_yields_to_the_files_own_dwarf(tmp_path, cached, edit):
    program = twin(tmp_path / "app", TWINS.replace(*edit))
    expected = answers(program, spread(program)), normalized(program)
    symtrail("index", twin(program))
    twin(program, TWINS.replace(*edit))
    assert (answers(program, spread(program)), normalized(program)) == expected


@pytest.mark.parametrize(
    ("edit", "strip"),
    [(("+ 3", "+ 4"), "--strip-all"), (("outer_a", "outer_b"), "--strip-debug")],
)
def test_index_of_an_earlier_build_names_no_stripped_file(tmp_path, edit, strip):
    symtrail("index", program := twin(tmp_path / "app"))
    address = hex(symbol(program, "outer_a").address)
    run("strip", strip, program)
    done = symtrail("symbolize", "-e", program, address)
    assert ("inner_a" in done.stdout, done.stderr) == (True, "")

    run("strip", strip, twin(program, TWINS.replace(*edit)))
    done = symtrail("symbolize", "-e", program, address)
    assert "_a" not in done.stdout
    assert "an index of another build with the same build id" in done.stderr

    assert "kept" not in symtrail("index", program).stderr
    assert symtrail("symbolize", "-e", program, address).stderr == ""


def test_index_serves_a_copy_whose_split_files_are_gone(tmp_path):
    program = twin(tmp_path / "app", TWINS, "-gsplit-dwarf")
    expected = answers(program, spread(program))
    symtrail("index", program)
    next(tmp_path.glob("*.dwo")).unlink()
    for path in (program, shutil.copy(program, tmp_path / "copy")):
        assert answers(path, spread(program)) == expected


@pytest.mark.parametrize("place", ["cache", "folder"])
def test_index_of_a_debug_file_leaves_offsets_to_the_program(app, stripped, tmp_path, place):
    expected = normalized(app)
    assert "main.c" in expected
    run("objcopy", "--only-keep-debug", app, tmp_path / "debug")
    symtrail("index", tmp_path / "debug", *["-o", tmp_path] * (place == "folder"))
    (tmp_path / "debug").unlink()
    assert normalized(app, "--debug-dir", tmp_path) == expected

    line = f"{BUILD_ID} {symbol(app, 'main').address:#x}\n"
    flags = ["--normalized", "--debug-dir", tmp_path, "--symbol-path", stripped]
    done = symtrail("symbolize", *flags, input=line)
    assert done.stdout == expected.replace(str(app), str(stripped))


def test_unusable_cached_index_is_reported_and_passed_over(app, zoo, cached):
    main = [symbol(app, "main").address]
    expected = answers(app, main)
    symtrail("index", app)
    cached.write_bytes(cached.read_bytes()[:-1] + b"?")
    assert "damaged index" in symtrail("symbolize", "-e", app, hex(main[0])).stderr
    assert answers(app, main) == expected

    indexed(zoo / "cxx/bin", cached)
    assert "another build id" in symtrail("symbolize", "-e", app, hex(main[0])).stderr
    assert answers(app, main) == expected


def test_one_bad_file_does_not_stop_the_rest(app, zoo, tmp_path):
    done = symtrail("index", zoo / "debuglink/full", SOURCES[0], app, "-o", tmp_path, status=1)
    assert "no build id" in done.stderr
    assert "not an ELF file" in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == [f"{BUILD_ID}.stidx"]


def test_wrong_usage(app, tmp_path):
    assert "name a file" in symtrail("index", status=2).stderr
    assert "would replace the input" in symtrail("index", app, "-o", app, status=2).stderr
    assert "a folder" in symtrail("index", app, app, "-o", tmp_path / "one", status=2).stderr
    assert "No space left" in symtrail("index", app, "-o", "/dev/full", status=1).stderr


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda b: b[:20], "damaged index: truncated"),
        (lambda b: b[:-1], "damaged index: it has"),
        (lambda b: b[:8] + b"\x02" + b[9:], "an index of version 2"),
        (lambda b: b[:16] + bytes(8) + b[24:], "fails its checksum"),
        (lambda b: b.replace(b"checksum", b"chicksum"), "damaged index: it fails its checksum"),
    ],
)
def test_damage_is_an_error(app, tmp_path, change, cause):
    index = indexed(app, tmp_path / "index")
    index.write_bytes(change(index.read_bytes()))
    done = symtrail("symbolize", "-e", index, "0x1000", status=1)
    assert done.stdout == ""
    assert done.stderr.startswith(f"symtrail: {index}: ")
    assert cause in done.stderr


def test_large_index_is_checked_part_by_part(tmp_path):
    """One long name takes the index past the size that is checked when it is opened."""
    (tmp_path / "long.s").write_text(f".data\n{'x' * (5 << 20)}: .byte 0\n")
    app = compiled(tmp_path / "app", tmp_path / "long.s", "-Wl,-z,noexecstack")
    index = indexed(app, tmp_path / "index")
    code = bytes_of(functions(app))[::3]
    expected = symbolize(index, code)
    content = index.read_bytes()

    rng = random.Random(1)
    tables = range(HEADER, content.index(b"\0main\0"))
    places = [*rng.sample(tables, 20), content.index(b"\0main\0") + 1, content.index(b"mix.h")]
    lost = 0
    with open(index, "r+b", buffering=0) as file:
        for place in places:
            os.pwrite(file.fileno(), bytes([content[place] ^ 4]), place)
            results = symbolize(index, code, warnings=True)
            lost += results != expected
            for result, sound in zip(results, expected, strict=True):
                assert result["symbol"] in (sound["symbol"], None)
                assert frames(result) == frames(sound) or result["reason"] == "bad_debug_data"
            os.pwrite(file.fileno(), content[place : place + 1], place)
    assert lost > 10


@cache
def crc32c_of_byte(value):
    for _ in range(8):
        value = value >> 1 ^ 0x82F63B78 * (value & 1)
    return value


def crc32c(crc, data):
    for byte in data:
        crc = crc32c_of_byte((crc ^ byte) & 255) ^ crc >> 8
    return crc


def parts_of(content):
    """Finds the checksummed parts by their checksums, as (start, end)."""
    [root] = struct.unpack_from("<Q", content, 16)
    parts, crc = [(root, len(content))], ~HEADER & 0xFFFFFFFF
    start = HEADER
    for end in range(HEADER + 1, root):
        crc = crc32c(crc, content[end - 1 : end]) if end > start else crc
        if end > start and struct.pack("<I", crc) == content[end : end + 4]:
            parts.append((start, end + 4))
            start = end + 4
            crc = ~start & 0xFFFFFFFF
    return parts


def test_malformed_parts_with_right_checksums(app, tmp_path):
    content = indexed(app, tmp_path / "index").read_bytes()
    parts = parts_of(content)
    assert len(parts) == 5  # the root, two tables of symbols, and two units
    addresses = hex_lines(spread(app, 100))
    rng = random.Random(2)
    noticed = 0
    for _ in range(120):
        changed = bytearray(content)
        start, end = rng.choice(parts)
        for _ in range(rng.randint(1, 3)):
            changed[rng.randrange(start, end - 4)] = rng.choice([0, 1, 0x7F, 0xFF, 56])
        seed = ~start & 0xFFFFFFFF
        struct.pack_into("<I", changed, end - 4, crc32c(seed, changed[start : end - 4]))
        struct.pack_into("<I", changed, 12, crc32c(0xFFFFFFFF, changed[HEADER:]))
        (tmp_path / "index").write_bytes(changed)
        done = symtrail("symbolize", "-e", tmp_path / "index", input=addresses, status=None)
        assert done.returncode in (0, 1), done.stderr
        assert "memory" not in done.stderr
        noticed += "malformed" in done.stderr
    assert noticed > 10


def test_random_damage_is_refused(app, tmp_path):
    """A copy opens only where the damage wrote the bytes that were there."""
    index = indexed(app, tmp_path / "index")
    opened, warnings = damage_copies(index, spread(app))
    assert opened < 15
    assert warnings == 0
