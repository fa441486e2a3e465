"""symbolize --kernel: the running kernel, and saved lists with files built to stand in for one."""

import json
import re
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest

from support import elf
from support.live import Symbolizer, Talker, essence
from support.tools import BUILD, PROGRAMS, hex_lines, need, run, symbolize, symtrail

KASLR = 0x1A00000
MODULE_SECTIONS = {".text": 0xFFFFFFFFC0450000, ".init.text": 0xFFFFFFFFC0211000}

SAVED = """\
0000000000000000 A fixed_percpu_data
ffffffff81000000 T _stext
ffffffff81000000 T startup_64
ffffffff81000040 T first_name
ffffffff81000040 t other_name
ffffffff81000100 t _RNvCs1234_7mycrate5start
ffffffff81000200 T _etext
ffffffff82000000 D jiffies
ffffffff82000008 b counter
ffffffff82000010 B _end
ffffffffc0002040 t ext4_write\t[ext4]
ffffffffc0002000 t ext4_read\t[ext4]
ffffffffc0100000 t bpf_prog_6deef7357e7b4530_filter\t[bpf]
"""
SAVED_ANSWERS = {
    0x10: (None, None, None),
    0xFFFFFFFF81000001: ("startup_64", 1, "[kernel]"),
    0xFFFFFFFF810000FF: ("first_name", 0xBF, "[kernel]"),
    0xFFFFFFFF81000100: ("mycrate::start", 0, "[kernel]"),
    0xFFFFFFFF81000200: (None, None, None),
    0xFFFFFFFF82000004: ("jiffies", 4, "[kernel]"),
    0xFFFFFFFF82000010: (None, None, None),
    0xFFFFFFFFC000203F: ("ext4_read", 0x3F, "[ext4]"),
    0xFFFFFFFFC0002041: ("ext4_write", 1, "[ext4]"),
    0xFFFFFFFFC0003000: (None, None, None),
    0xFFFFFFFFC0100008: ("bpf_prog_6deef7357e7b4530_filter", 8, "[bpf]"),
}


def in_kernel(addresses, *flags):
    done = symtrail("symbolize", "--kernel", "--format=json", *flags, input=hex_lines(addresses))
    return [json.loads(line) for line in done.stdout.splitlines()], done.stderr


@pytest.mark.parametrize(
    "saved",
    [
        SAVED.encode(),
        SAVED.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        SAVED.replace("\t", "    ").rstrip().encode("utf-16"),
        ("$ sudo cat /proc/kallsyms\n" + SAVED).encode(),
    ],
    ids=["clean", "windows", "utf-16", "title"],
)
def test_saved_kallsyms(tmp_path, saved):
    (tmp_path / "kallsyms").write_bytes(saved)
    results, warnings = in_kernel(SAVED_ANSWERS, "--kallsyms", tmp_path / "kallsyms")
    assert [(r["symbol"], r["offset"], r["module"]) for r in results] == [*SAVED_ANSWERS.values()]
    assert [results[i]["reason"] for i in (0, 1, 5)] == ["no_symbol", "kallsyms_only", "not_code"]
    assert ("line 1 is not ADDRESS TYPE NAME" in warnings) == saved.startswith(b"$")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (re.sub(r"(?m)^\w+", "0" * 16, SAVED), "kernel.kptr_restrict"),
        (re.sub(r"(?m)^\w+", "          (null)", SAVED), "kernel.kptr_restrict"),
        ("", "no line has the form"),
        ("ffffffff81000000 T\nhello world\n", "no line has the form"),
    ],
    ids=["zeros", "null", "empty", "prose"],
)
def test_useless_kallsyms_is_explained(tmp_path, content, message):
    (tmp_path / "kallsyms").write_text(content)
    errors = symtrail("symbolize", "--kallsyms", tmp_path / "kallsyms", "1", status=1).stderr
    assert errors.startswith(f"symtrail: {tmp_path}/kallsyms: ")
    assert message in errors


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    """A vmlinux and a module, another build of each, and the kallsyms of a boot with KASLR."""
    folder = tmp_path_factory.mktemp("kernel")
    common = [need("gcc"), "-g", "-O2", "-fno-pic", PROGRAMS / "kernel_part.c"]
    link = ["-nostdlib", "-static", "-Wl,-e0,-Ttext=0xffffffff81000000", "-DPREFIX=vfs"]
    for suffix, flags in (("", []), (".other", ["-DOTHER_BUILD"])):
        run(*common, *flags, *link, "-o", folder / f"vmlinux{suffix}")
        run(*common, *flags, "-c", "-DPREFIX=snd", "-o", folder / f"module{suffix}")

    lines = [
        f"{int(address, 16) + KASLR:016x} {kind} {name}"
        for address, kind, name in map(
            str.split, run("nm", "-n", folder / "vmlinux").stdout.splitlines()
        )
    ]
    sections = {
        str(section.index): name for name, section in elf.sections(folder / "module").items()
    }
    code = [(sections[symbol.section], symbol) for symbol in elf.functions(folder / "module")]
    lines += [f"{MODULE_SECTIONS[at] + s.address:016x} t {s.name}\t[snd_hda]" for at, s in code]
    (folder / "kallsyms").write_text("\n".join(lines))
    return SimpleNamespace(
        folder=folder, flags=["--kallsyms", folder / "kallsyms"], module_code=code
    )


def test_vmlinux_with_kaslr(kernel):
    vmlinux = kernel.folder / "vmlinux"
    addresses = [
        *elf.bytes_of(elf.functions(vmlinux)),
        elf.symbol(vmlinux, "vfs_count").address + 3,
    ]
    expected = symbolize(vmlinux, addresses)
    assert any(len(result["frames"]) > 1 for result in expected)
    results, warnings = in_kernel(
        [a + KASLR for a in addresses], *kernel.flags, "--vmlinux", vmlinux
    )
    assert ([*map(essence, results)], warnings) == ([*map(essence, expected)], "")


def test_vmlinux_of_another_build_is_refused(kernel):
    other = kernel.folder / "vmlinux.other"
    done = symtrail("symbolize", *kernel.flags, "--vmlinux", other, "1", status=1)
    assert f"{other}: not the build that kallsyms lists" in done.stderr


@pytest.mark.parametrize(
    ("suffix", "packer"), [("", "cat"), (".xz", "xz"), (".zst", "zstd"), (".gz", "gzip")]
)
def test_module_files(kernel, tmp_path, suffix, packer):
    plain, path = kernel.folder / "module", tmp_path / "kernel/sound" / f"snd-hda.ko{suffix}"
    path.parent.mkdir(parents=True)
    path.write_bytes(run(need(packer), input=plain.read_bytes()).stdout)
    assert {section for section, _ in kernel.module_code} == set(MODULE_SECTIONS)

    addresses, expected = [], []
    for section, symbol in kernel.module_code:
        offsets = elf.bytes_of([symbol])
        addresses += [MODULE_SECTIONS[section] + offset for offset in offsets]
        expected += symbolize(plain, offsets, "--section", section)
    results, warnings = in_kernel(addresses, *kernel.flags, "--modules", tmp_path)
    assert ([*map(essence, results)], warnings) == ([*map(essence, expected)], "")
    assert {(result["module"], result.get("reason")) for result in results} == {(str(path), None)}


@pytest.mark.parametrize("fault", ["another build", "damaged"])
def test_unusable_module_file_leaves_kallsyms(kernel, tmp_path, fault):
    content = (kernel.folder / "module.other").read_bytes()
    if fault == "damaged":
        content = run("xz", input=content).stdout[:200]
    (tmp_path / "snd_hda.ko.xz").write_bytes(content)
    (result,), warnings = in_kernel(
        [MODULE_SECTIONS[".text"] + 2], *kernel.flags, "--modules", tmp_path
    )
    assert (result["symbol"], result["offset"], result["reason"]) == (
        "snd_read",
        2,
        "kallsyms_only",
    )
    assert re.fullmatch(r".*snd_hda.ko.xz: .*; only kallsyms is used\n", warnings)


@pytest.fixture(scope="module")
def running():
    """The running kernel's own functions that have one name, by address."""
    rows = [line.split() for line in Path("/proc/kallsyms").read_text().splitlines()]
    if not any(int(row[0], 16) for row in rows):
        pytest.skip("kernel.kptr_restrict hides the kernel's addresses from this user")
    names_at = Counter(row[0] for row in rows)
    return {
        int(row[0], 16): row[2]
        for row in rows
        if len(row) == 3 and row[1] in "tT" and names_at[row[0]] == 1 and row[2][0].isalpha()
    }


def test_running_kernel(running):
    addresses = sorted(running)[::23]
    results, _ = in_kernel(addresses)
    assert len(addresses) > 500
    assert [(r["symbol"], r["offset"]) for r in results] == [(running[a], 0) for a in addresses]


def test_a_part_of_the_list_gives_what_the_whole_does(running):
    """An address of no code makes the command read to the end."""
    starts = sorted(running)
    for address in [starts[0] - 1, *starts[:: len(starts) // 4], starts[-1] + (1 << 22)]:
        alone, beside = (in_kernel([address + 1, *more])[0][0] for more in ([], [1]))
        assert alone == beside


def test_running_kernel_refuses_a_foreign_vmlinux(running, kernel):
    done = symtrail(
        "symbolize", "--vmlinux", kernel.folder / "vmlinux", hex(min(running)), status=1
    )
    assert "the running kernel has" in done.stderr or "not the build" in done.stderr


@pytest.mark.usefixtures("running")
def test_bpf_programs_come_and_go(tmp_path):
    def load(name):
        program = Talker(tmp_path / "load_bpf", name)
        numbers = [int(word, 16) for word in program.child.stdout.readline().split()]
        if not numbers or f"_{name}\t" not in Path("/proc/kallsyms").read_text():
            with program:
                pytest.skip("loading a BPF program that kallsyms lists needs CAP_SYS_ADMIN")
        return program, *numbers

    run(need("gcc"), PROGRAMS / "load_bpf.c", "-o", tmp_path / "load_bpf")
    with Symbolizer("--kernel") as ours:
        ours.look(1)
        for name in ("first_filter", "second_filter"):
            program, address, size = load(name)
            with program:
                first, last = ours.look(address), ours.look(address + size - 1)
                assert ours.look(address + size)["symbol"] != first["symbol"]
            assert re.fullmatch(f"bpf_prog_[0-9a-f]{{16}}_{name}", first["symbol"])
            assert (last["symbol"], last["offset"], last["module"]) == (
                first["symbol"],
                size - 1,
                "[bpf]",
            )
            places = [
                (f["file"], f["line"], f["column"]) for r in (first, last) for f in r["frames"]
            ]
            assert places == [("filter.c", 11, 3), ("filter.c", 12, 5)]
            assert ours.look(address)["symbol"] != first["symbol"]


def test_kernel_example_on_a_saved_list(tmp_path):
    (tmp_path / "kallsyms").write_text(SAVED)
    for name, answer in (
        ("other_name", "0xffffffff810000ff is first_name+0xbf in [kernel]\n"),
        ("ext4_read", "0xffffffffc000203f is ext4_read+0x3f in [ext4]\n"),
    ):
        assert run(BUILD / "examples/kernel", name, tmp_path / "kallsyms").stdout == answer


def test_kernel_example_on_the_running_kernel(running):
    start = next(address for address, name in running.items() if name == "schedule")
    assert re.search(r" is schedule\+", output := run(BUILD / "examples/kernel", "schedule").stdout)
    assert 0 < int(output.split()[0], 16) - start < 4096
