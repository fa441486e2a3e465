"""Libraries inside an APK."""

import random
import struct
import zipfile

import pytest

from support.chains import our_chains
from support.elf import bytes_of, functions, sections
from support.tools import frames, symbolize, symtrail

MEMBERS = {"lib/x86_64/libapp.so": "lld-layout", "lib/x86_64/libother.so": "cxx"}


def packed(zoo, path, members=MEMBERS, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", method) as archive:
        archive.writestr("AndroidManifest.xml", "<manifest/>" * 50, zipfile.ZIP_DEFLATED)
        for name, case in members.items():
            archive.write(zoo / case / "bin", name)
        archive.comment = b"PK\x05\x06 is only a comment here, and no end record"
    return path


@pytest.fixture(params=["plain", "zip64"])
def apk(request, zoo, tmp_path, monkeypatch):
    if request.param == "zip64":
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    path = packed(zoo, tmp_path / "base.apk")
    assert (b"PK\x06\x06" in path.read_bytes()) == (request.param == "zip64")
    return path


@pytest.mark.parametrize("name", ["!/lib/x86_64/libapp.so", "!lib/x86_64/libapp.so", "!libapp.so"])
def test_member_by_name(zoo, apk, name):
    library = zoo / "lld-layout/bin"
    code = bytes_of(functions(library))
    assert our_chains(f"{apk}{name}", code) == our_chains(library, code)


def test_deflated_member(zoo, tmp_path):
    apk = packed(zoo, tmp_path / "base.apk", method=zipfile.ZIP_DEFLATED)
    code = bytes_of(functions(zoo / "cxx/bin"))
    assert our_chains(f"{apk}!libother.so", code) == our_chains(zoo / "cxx/bin", code)

    content = apk.read_bytes()
    crc = struct.pack("<I", zipfile.crc32((zoo / "cxx/bin").read_bytes()))
    apk.write_bytes(content.replace(crc, bytes(4)))
    assert "libother.so: " in symtrail("symbolize", "-e", f"{apk}!libother.so", status=1).stderr


def test_offsets_in_the_archive(zoo, apk):
    content = apk.read_bytes()
    for name, case in MEMBERS.items():
        library = zoo / case / "bin"
        text, start = sections(library)[".text"], content.index(library.read_bytes())
        offsets = range(start + text.offset, start + text.offset + text.size)
        results = symbolize(apk, offsets, "--offsets")
        expected = symbolize(library, range(text.address, text.address + text.size))
        assert [*map(frames, results)] == [*map(frames, expected)]
        assert {result["module"] for result in results} == {f"{apk}!/{name}"}

    outside = symbolize(apk, [0, 60, len(content) - 1, 1 << 40], "--offsets")
    assert {result["reason"] for result in outside} == {"outside_file"}


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("", "an archive; name a member"),
        ("!/libapp.so", "no such member"),
        ("!libapp.so", "this may be !/lib/x86_64/libapp.so or !/lib/arm64-v8a/libapp.so"),
        ("!AndroidManifest.xml", "not an ELF file"),
    ],
)
def test_wrong_name_is_explained(zoo, tmp_path, name, cause):
    apk = packed(zoo, tmp_path / "base.apk", {**MEMBERS, "lib/arm64-v8a/libapp.so": "aarch64"})
    message = symtrail("symbolize", "-e", f"{apk}{name}", "0", status=1).stderr
    assert message.startswith(f"symtrail: {apk}{name}: ")
    assert cause in message


def test_truncated_archive(apk):
    apk.write_bytes(apk.read_bytes()[:-100])
    assert "not a whole ZIP" in symtrail("symbolize", "-e", f"{apk}!libapp.so", status=1).stderr


def test_random_damage(apk):
    content = apk.read_bytes()
    directory = range(content.rindex(b"AndroidManifest.xml") - 46, len(content))
    rng = random.Random(1)
    refused = 0
    for _ in range(40):
        changed = bytearray(content)
        for place in rng.sample(directory, 8):
            changed[place] = rng.choice([0, 1, 8, 0xFF])
        apk.write_bytes(changed)
        for target in ([f"{apk}!libapp.so"], [apk, "--offsets"]):
            done = symtrail("symbolize", "-e", *target, "0x1800", status=None)
            assert done.returncode in (0, 1), done.stderr
            refused += done.returncode
    assert 0 < refused < 80
