"""symtrail llvm-symbolizer and llvm-addr2line, against LLVM 19's."""

import json
import os
import random
import re
import shutil

import pytest

from support import elf
from support.drop_in import LINKS, code_of, dialogue
from support.tools import PROGRAMS, hex_lines, llvm, need, run, symtrail

OURS = LINKS / "llvm-symbolizer"
STYLES = [f"--output-style={style}" for style in ("LLVM", "GNU", "JSON")]


def same(*arguments, tool="symbolizer", **options):
    """The output of both, which must agree byte for byte and in their exit status."""
    theirs = run(need(f"llvm-{tool}-19"), *arguments, status=None, **options)
    ours = run(LINKS / f"llvm-{tool}", *arguments, status=theirs.returncode, **options)
    assert ours.stdout.split("\n") == theirs.stdout.split("\n")
    return ours.stdout


@pytest.fixture
def app(zoo):
    """Built by clang: for some of gcc's functions, LLVM has no StartFileName."""
    return zoo / "clang-dwarf5/bin"


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize(
    "flags",
    [
        "",
        "-apsC",
        "--no-inlines",
        "--verbose --relativenames",
        "--functions=none -p",
        "--print-source-context-lines=3",
        "--print-address --no-demangle",
    ],
)
def test_code_in_each_style(app, style, flags):
    assert "main.c" in same("-e", app, style, *flags.split(), input=code_of(app) + "0\n")


@pytest.mark.parametrize("style", STYLES)
def test_adjusted_addresses(app, style):
    main = elf.symbol(app, "main").address
    assert "main.c" in same("-ae", app, style, "--adjust-vma=0x100000", main + 0x100000)


@pytest.mark.parametrize("case", "hot-cold gcc-dwarf4 dwarf64 shared aarch64".split())
def test_other_builds_and_machines(zoo, case):
    path = zoo / case / "bin"
    assert "main\n" in same("--obj", path, input=code_of(path))
    assert "main\n" in same("--exe", path, "--relativenames", STYLES[1], input=code_of(path))


@pytest.mark.parametrize("flags", ["", "-afi", "-fp", "-Cfie"])
def test_as_llvm_addr2line(zoo, flags):
    path = zoo / "hot-cold/bin"
    arguments = [flags, path] if flags.endswith("e") else [*flags.split(), f"-e={path}"]
    requests = code_of(path).replace("0x", "") + ",\n\nmain\nadd\n0X1080\n+0x1080\n12z\n"
    expected = same(*arguments, tool="addr2line", input=requests)
    assert symtrail("llvm-addr2line", *arguments, input=requests).stdout == expected


def test_the_outer_name_is_the_last_alias_unless_functions_may_be_folded(zoo):
    path = zoo / "hot-cold/bin"
    assert same("-e", path, elf.symbol(path, "checksum").address).startswith("digest\n")

    path = zoo / "icf/bin"
    answer = run(OURS, "-se", path, elf.symbol(path, "twin_b").address).stdout
    assert re.match(r"twin_a\nmain.c:|twin_b\nutil.c:", answer)


def test_names_of_cxx(zoo):
    path = zoo / "cxx/bin"
    named = [s for s in elf.functions(path) if s.name != "_start"]
    requests = hex_lines(elf.bytes_of(named))
    assert "_Z" in same("-e", path, "-demangle=false", input=requests)
    assert "_Z" not in same("-e", path, "--functions=short", input=requests)
    assert "_Z" not in run(OURS, "-e", path, input=requests).stdout


def test_the_start_file_that_llvm_lacks(zoo):
    answer = json.loads(run(OURS, "-se", zoo / "hot-cold/bin", STYLES[2], input="twin_a").stdout)
    assert [(f["StartFileName"], f["StartLine"]) for f in answer["Loc"]] == [("main.c", 14)]


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("flags", ["-a", "-p"])
def test_forms_of_a_request(app, tmp_path, style, flags):
    shutil.copy(app, tmp_path / "app")
    shutil.copy(app, tmp_path / "my app")
    main, table = (elf.symbol(app, name).address for name in ("main", "table"))
    requests = [f"app {main:{form}}" for form in ("d", "#x", "#X", "#b", "#o")]
    requests += [f"app 0{main:o}", f"CODE app  {main} more", f"FILE:app:x86_64 {main}"]
    requests += [f'"my app" {main}', f"CODE 'my app' {main}", f"DATA app {table + 1}"]
    requests += ["app main", "app main+0x20", "app main+4", "app main+x", "app nosuch"]
    requests += ["app", ",", "'app 1", "DATA app", "app 12z", "BUILDID:zz 1", "BUILDID:abcd 1"]
    requests += ["absent 16", "DATA absent 16", "FRAME absent 16", "FRAME app 0", "DATA app 0"]
    requests += [f"DATA app {main}", f"FRAME app {main}", f"app {2**64}", "BUILDID:abcd 2"]
    assert "main" in same(style, flags, input="\n".join([*requests, "", ""]), cwd=tmp_path)
    assert "main" in same(style, flags, *requests, cwd=tmp_path)


def test_a_malformed_request_is_told_with_its_line(app):
    done = run(OURS, "-e", app, input="main\n12z\n\nFILE:other 1\n")
    assert done.stdout.count("\n\n") == 4
    assert re.findall(r"line (\d)", done.stderr) == ["2", "4"]


@pytest.mark.parametrize("style", STYLES)
def test_a_name_that_several_functions_have(tmp_path, style):
    for name in "ab":
        source = f"static int twin(void) {{ return 1; }}\nint {name}(void) {{ return twin(); }}\n"
        (tmp_path / f"{name}.c").write_text(source)
    run(need("clang"), "-g", "-shared", "a.c", "b.c", "-o", "lib", cwd=tmp_path)
    for flags in ([], ["-p"]):
        assert "b.c" in same("-e", tmp_path / "lib", style, *flags, "twin", "a", "twin+1")


def test_what_llvm_does_not_resolve(app, tmp_path):
    table = elf.symbol(app, "table").address
    assert run(OURS, "-e", app, "DATA table+4").stdout == same("-e", app, f"DATA {table}")
    assert run(OURS, "-e", app, "main+0x100000").stdout == "??\n??:0:0\n\n"
    shutil.copy(app, tmp_path / "my app")
    assert run(OURS, f"CODE {tmp_path}/my app main").stdout == same("-e", app, "main")


def test_a_package_elsewhere(zoo, tmp_path):
    shutil.copy(zoo / "split-dwp/bin", tmp_path)
    path = tmp_path / "bin"
    assert "rotate" in same("-e", path, f"--dwp={zoo}/split-dwp/bin.dwp", input=code_of(path))


def test_build_ids(zoo):
    path = zoo / "build-id/full"
    flags = [f"--debug-file-directory={zoo}/build-id/debug", "--no-debuginfod"]
    main = elf.symbol(path, "main").address
    assert "main.c" in same(*flags, f"BUILDID:ab0123456789cdef {main}")
    assert "main.c" in same(*flags, "--build-id=AB0123456789cdef", main)


@pytest.mark.parametrize(
    "arguments",
    ["-e absent 1", "-e absent --output-style=JSON 1", "--no-such", "-e", "--adjust-vma=x"],
)
def test_failures(arguments):
    assert len(run(OURS, *arguments.split(), status=1).stderr.splitlines()) == 1
    same(*arguments.split())


def test_flags_of_older_callers_files_and_the_environment(app, tmp_path):
    expected = same("-e", app, "-a", "--no-inlines", input=code_of(app))
    (tmp_path / "flags").write_text(f"-obj={app} -inlining=false\n")
    old = [f"@{tmp_path}/flags", "-use-symbol-table=true", "-default-arch", "x86_64", "-demangle"]
    environment = {**os.environ, "LLVM_SYMBOLIZER_OPTS": "-print-address --inlines"}
    assert run(OURS, *old, input=code_of(app), env=environment).stdout == expected


def test_each_of_llvms_flags_is_known(app):
    text = run(need("llvm-symbolizer-19"), "--help").stdout
    for flag in set(re.findall(r"^  (--?[\w-]+)", text, re.M)):
        assert "unknown flag" not in run(OURS, flag, status=None).stderr


BUILDS = [
    "gcc -O0 -gdwarf-4",
    "gcc -O2 -gdwarf-2",
    "gcc -O2 -gdwarf-4",
    "clang -O0 -gdwarf-4",
    "clang -O2",
    "clang -O1 --target=aarch64-linux-gnu -fsanitize=hwaddress -mllvm -hwasan-globals=0 -c",
]


def build_variables(folder, command):
    compiler, *flags = command.split()
    run(need(compiler), "-g", *flags, PROGRAMS / "variables.c", "-o", "app", cwd=folder)
    return folder / "app"


def frame_requests(path):
    return "".join(f"FRAME {a}\n" for a in elf.bytes_of([elf.symbol(path, "locals")]))


def data_requests(path):
    pattern = r"counter|buffer|origin|grid|.*calls.*"
    variables = [s for s in elf.symbols(path) if re.fullmatch(pattern, s.name)]
    assert len(variables) == 5
    return "".join(f"DATA {s.address + s.size - 1}\n" for s in sorted(variables))


@pytest.mark.parametrize("command", BUILDS)
def test_data_and_frames(tmp_path, command):
    path = build_variables(tmp_path, command)
    requests = frame_requests(path) + ("" if "-c" in command else data_requests(path))
    for style in (STYLES[0], STYLES[2]):
        assert "corners" in same("-e", path, style, input=requests)


@pytest.mark.parametrize(
    "command", ["gcc -O2 -gsplit-dwarf -gdwarf-4", "clang -O2 -gsplit-dwarf", "gcc -O2 -gz"]
)
def test_data_and_frames_equal_those_of_a_plain_twin(tmp_path, command):
    answers = []
    for name, flags in (("plain", re.sub("-gsplit-dwarf|-gz", "", command)), ("twin", command)):
        (tmp_path / name).mkdir()
        path = build_variables(tmp_path / name, flags)
        answers.append(run(OURS, "-e", path, input=frame_requests(path) + data_requests(path)))
    assert answers[0].stdout == answers[1].stdout
    assert "variables.c:10\n" in answers[1].stdout


@pytest.mark.parametrize("version", ["-gdwarf-4", "-gdwarf-5"])
def test_frames_from_a_package_equal_those_from_its_files(tmp_path, version):
    """Another unit comes first, so that the lists of locations do not start their section."""
    (tmp_path / "first.c").write_text("int rand(void); int first(int n) { return rand() * n; }")
    flags = ["-O2", version, "-gsplit-dwarf"]
    run(need("clang"), *flags, "-c", "first.c", PROGRAMS / "variables.c", cwd=tmp_path)
    run("clang", "first.o", "variables.o", "-o", "app", cwd=tmp_path)
    path = tmp_path / "app"
    expected = set(run(OURS, "-e", path, input=frame_requests(path)).stdout.splitlines())

    run(llvm("dwp"), "first.dwo", "variables.dwo", "-o", "app.dwp", cwd=tmp_path)
    (tmp_path / "variables.dwo").unlink()
    assert set(run(OURS, "-e", path, input=frame_requests(path)).stdout.splitlines()) == expected


@pytest.mark.parametrize("version", ["-gdwarf-4", "-gdwarf-5"])
@pytest.mark.parametrize("folder", ["C:\\src", "d:/src", "\\\\server\\src"])
def test_windows_folder_is_absolute(tmp_path, folder, version):
    path = build_variables(tmp_path, f"gcc {version} -fdebug-prefix-map={PROGRAMS}={folder}")
    code = f"CODE {elf.symbol(path, 'locals').address}\n"
    for requests in (code, data_requests(path), frame_requests(path)):
        answers = run(OURS, "-e", path, input=requests).stdout
        assert set(re.findall(r"(.*)/variables\.c:", answers)) == {folder}


def test_definition_with_the_line_number_of_its_declaration(tmp_path):
    """Its entry has only the file, and inherits the line."""
    (tmp_path / "a.h").write_text("struct S { int f(); };\n")
    (tmp_path / "a.cc").write_text("int S::f() { return 0; }\nint main() {}\n")
    run(need("g++"), "-g", "-gdwarf-4", "-include", "a.h", "a.cc", cwd=tmp_path)
    address = elf.symbol(tmp_path / "a.out", "_ZN1S1fEv").address
    answer = same("-e", tmp_path / "a.out", STYLES[2], input=f"{address}\n")
    assert json.loads(answer)["Symbol"][0]["StartFileName"].endswith("a.cc")


@pytest.mark.parametrize("command", ["gcc -O2", "gcc -O2 -flto"])
def test_declarations_that_llvm_lacks(tmp_path, command):
    path = build_variables(tmp_path, command)
    places = re.findall(
        r"variables.c:(\d+)", run(OURS, "-e", path, input=data_requests(path)).stdout
    )
    assert sorted(map(int, places)) == [7, 8, 9, 10, 26]


def test_an_index_in_the_cache_changes_no_answer(tmp_path):
    path = build_variables(tmp_path, "clang -O2 -Wl,--build-id")
    requests = code_of(path) + frame_requests(path) + data_requests(path)
    symtrail("index", path)
    for style in (STYLES[0], STYLES[2]):
        assert "corners" in same("-e", path, style, input=requests)


def test_an_array_of_variable_length_has_no_size(tmp_path):
    path = build_variables(tmp_path, "gcc -O0")
    answer = json.loads(run(OURS, "-e", path, STYLES[2], input="FRAME stretchy").stdout)
    assert {v["Name"]: v["Size"] for v in answer["Frame"]} == {"count": "0x4", "items": ""}


def test_damaged_entries_cost_only_variables(tmp_path):
    path = build_variables(tmp_path, "gcc -O2")
    requests = frame_requests(path) + data_requests(path)
    sections, sound, chance = elf.sections(path), path.read_bytes(), random.Random(1)
    for name in [".debug_info", ".debug_info", ".debug_abbrev", ".debug_loclists"] * 10:
        damaged = bytearray(sound)
        for _ in range(6):
            damaged[sections[name].offset + chance.randrange(sections[name].size)] ^= 0xFF
        path.write_bytes(damaged)
        lines = run(OURS, "-e", path, STYLES[2], input=requests).stdout.splitlines()
        assert [json.loads(line) for line in lines][-1]["Data"]["Name"] == "origin"
        assert len(lines) == requests.count("\n")


@pytest.mark.threaded
def test_a_large_batch_of_mixed_modules_and_commands(zoo):
    requests = []
    for case in ("hot-cold", "clang-dwarf5", "aarch64"):
        path = zoo / case / "bin"
        requests += [f"{path} {line}" for line in code_of(path).split()]
        requests += [f"{kind} {path} {elf.symbol(path, 'sink').address}" for kind in ["DATA"] * 50]
        requests += [f"FRAME {path} {elf.symbol(path, 'main').address}"] * 50
    requests = random.Random(1).choices(requests, k=8000)
    assert same(input="\n".join(requests) + "\n").count("\n\n") == len(requests)


def test_a_caller_that_waits_gets_each_answer(app):
    with dialogue(OURS, "--demangle", "--inlines", "--default-arch=x86_64") as ask:
        for kind, name in (("CODE", "main"), ("DATA", "table"), ("FRAME", "main")):
            request = f'{kind} "{app}" {elf.symbol(app, name).address:#x}\n'
            assert ask(request, "\n\n") == same(input=request)
        assert ask("nonsense\n", "\n\n") == "??\n??:0:0\n\n"


VERSIONED = """
static __attribute__((noinline)) int helper(int x) { return x * x + 1; }
extern "C" {
int table_v2[4] = {1};
int open_v1(int x) { return helper(x); }
int open_v2(int x) { return helper(x) + table_v2[0]; }
__attribute__((visibility("hidden"))) int internal(int x) { return x - 9; }
int exported(int) __attribute__((alias("internal")));
}
__asm__(".symver open_v1, open_it@V1; .symver open_v2, open_it@@V2; .symver table_v2, table@@V2");
"""


@pytest.mark.parametrize("flags", ["", "--no-inlines", "--no-demangle --output-style=GNU"])
def test_a_stripped_library_is_named_by_its_exports_and_its_dwarf(tmp_path, flags):
    (tmp_path / "lib.cc").write_text(VERSIONED)
    (tmp_path / "map").write_text(
        "V1 { global: open_it; exported; local: *; }; V2 { open_it; table; } V1;"
    )
    command = "g++ -g -O2 -shared -fPIC -Wl,--version-script=map lib.cc -o full"
    run(*command.split(), cwd=tmp_path)
    run("objcopy", "--only-keep-debug", "full", "lib.debug", cwd=tmp_path)
    run("objcopy", "-S", "--add-gnu-debuglink=lib.debug", "full", "lib.so", cwd=tmp_path)

    requests = code_of(tmp_path / "full")
    answers = same("-e", tmp_path / "lib.so", *flags.split(), input=requests)
    assert {"open_it", "exported", "helper"} == {w for w in answers.split() if "/" not in w}
    assert "open_it@@V2" in same("-e", tmp_path / "full", *flags.split(), input=requests)

    table = elf.symbol(tmp_path / "full", "table_v2").address
    assert run(OURS, "-e", tmp_path / "lib.so", f"DATA {table}").stdout.startswith("table\n")


# A row an instruction. Each section is a sequence of its own.
LINE_ZERO = """
.file 1 "a.c"
.file 2 "b.h"
.text
.type f, @function
f:
.loc 1 0 0; nop
.loc 1 3 7; nop
.loc 1 0 0; nop
.loc 2 0 2; nop
.loc 2 8 1; .loc 1 0 0; nop
.loc 1 4 1; nop
.size f, . - f
.section .text.next, "ax"
.loc 1 0 0; nop
.Lend:

.section .debug_abbrev
.byte 1, 0x11, 0, 0x10, 0x17, 0x11, 0x01, 0x12, 0x06, 0, 0, 0
.section .debug_info
.long 24; .short 4; .long 0; .byte 8, 1; .long 0; .quad f; .long 7
"""


@pytest.fixture
def line_zero(tmp_path):
    (tmp_path / "a.s").write_text(LINE_ZERO.replace("; ", "\n"))
    run(need("clang"), "-shared", "-nostdlib", "-Wl,--build-id", "a.s", "-o", "a.so", cwd=tmp_path)
    return tmp_path / "a.so", elf.symbol(tmp_path / "a.so", "f").address


def test_skip_line_zero_takes_the_last_line_of_the_sequence(line_zero):
    """The answers are those of LLVM 22, which crashes on the first."""
    path, start = line_zero
    symtrail("index", path)

    def ask(*flags, at=(0, 1, 2, 3, 4, 5, 6)):
        requests = hex_lines(start + i for i in at)
        return run(OURS, "-se", path, "--functions=none", *flags, input=requests).stdout

    assert ask("--skip-line-zero").split("\n\n")[:-1] == [
        "a.c:0:0",
        "a.c:3:7",
        "a.c:3:7 (approximate)",
        "a.c:3:7 (approximate)",
        "b.h:8:1 (approximate)",
        "a.c:4:1",
        "a.c:0:0",
    ]
    assert ask(at=[2, 3]) == "a.c:0:0\n\nb.h:0:2\n\n"
    assert ask("--skip-line-zero", STYLES[1], at=[2]) == "a.c:3 (approximate)\n"
    assert ask("--skip-line-zero", "--verbose", at=[2]).endswith("7\n  Approximate: true\n\n")
    assert '[{"Approximate":true,"Column":7,' in ask("--skip-line-zero", STYLES[2], at=[2])


def test_a_gsym_file_beside_a_stripped_program_or_in_a_folder(app, zoo, tmp_path):
    full, stripped = zoo / "build-id/full", shutil.copy(zoo / "build-id/bin", tmp_path)
    (folder := tmp_path / "gsyms").mkdir()
    run(llvm("gsymutil"), "--convert", full, "-o", folder / "bin.gsym")
    main = elf.symbol(full, "main").address + 0x20
    expected = re.sub(r" \(discriminator \d+\)", "", same("-e", full, STYLES[1], main))
    unknown = "??\n??:0\n"

    def ask(*flags):
        done = run(OURS, "-e", stripped, STYLES[1], main, *flags)
        return done.stdout, done.stderr

    assert ask() == (unknown, "")
    assert ask("--gsym-file-directory=absent", f"--gsym-file-directory={folder}") == (expected, "")
    shutil.copy(folder / "bin.gsym", tmp_path)
    assert ask() == (expected, "")
    assert ask("--disable-gsym") == (unknown, "")

    run(llvm("gsymutil"), "--convert", app, "-o", tmp_path / "bin.gsym")
    answer, warning = ask()
    assert answer == unknown
    assert "bin.gsym: its build id differs" in warning


def test_a_package_of_any_name(zoo, tmp_path):
    path = shutil.copy(zoo / "split-dwp/bin", tmp_path)
    package = shutil.copy(zoo / "split-dwp/bin.dwp", tmp_path / "other name")
    assert "rotate" in same("-e", path, f"--dwp={package}", input=code_of(path))


MARKUP = """\
dropped {{{reset}}} too
log: {{{module:0:app:elf:ab0123456789cdef}}} dropped
{{{mmap:0x14000:0x1000:load:0:RW:0x4000}}}
{{{mmap:0x10000:0x2000:load:0:rx:0}}}
{{{module:7:gone:elf:abcd}}}
{{{mmap:0x20000:0x2000:load:7:r:0x0}}}
{{{symbol:_ZN1a1bEv}}} and {{{symbol:plain}}}, in \x1b[31mred\x1b[0m
 {{{bt:0:MAIN:pc}}} after
{{{bt:1:MAIN}}}
{{{bt:12:MAIN:ra}}}
{{{bt:2:0x20010}}} {{{bt:3:0x90010}}} {{{bt:4:0x10010}}}
{{{pc:MAIN}}} {{{pc:MAIN:ra}}} {{{pc:0x10010}}} {{{data:TABLE}}} {{{hexdict:a:b}}} {{{
{{{mmap:0x10100:0x100:load:0:r:0x0}}}
{{{mmap:0x30000:0x100:load:0:r:0x0}}}
{{{module:0:again:elf:abcd}}}
{{{reset}}}
{{{pc:MAIN}}}
{{{module:0:last:elf:abcd}}}
"""


def test_filter_markup(zoo):
    path = zoo / "build-id/full"
    main, table = (0x10000 + elf.symbol(path, name).address for name in ("main", "table"))
    log = MARKUP.replace("MAIN", hex(main + 0x20)).replace("TABLE", hex(table + 4))
    flags = ["--filter-markup", f"--debug-file-directory={zoo}/build-id/debug", "--no-debuginfod"]
    assert "main.c" in same(*flags, input=log)

    done = run(OURS, *flags, input="one\n{{{pc:zz}}} {{{bt}}} {{{mmap:1:2}}}\ntwo {{{data:}}}")
    assert done.stdout == "one\ntwo [[[data:]]]\n"
    assert "line 2: a malformed mmap element" in done.stderr


def test_filter_markup_takes_the_recorded_path_only_if_it_has_the_build_id(zoo):
    def filtered(path):
        main = elf.symbol(zoo / "build-id/full", "main").address
        elements = [
            f"module:0:{path}:elf:ab0123456789cdef",
            "mmap:0:0x9000:load:0:rx:0",
            f"pc:{main:#x}",
        ]
        log = "".join(f"{{{{{{{element}}}}}}}\n" for element in elements)
        return run(OURS, "--filter-markup", input=log).stdout.splitlines()[-1]

    assert filtered(zoo / "build-id/full").startswith("main[")
    assert filtered(zoo / "hot-cold/bin").startswith("[[[pc:")
