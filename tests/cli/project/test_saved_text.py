"""Each reader of text, on its input as people save it: the clean result, or the cause."""

import json
import re

import pytest

from support import crash_logs, trace_logs
from support.debug_data import build_id
from support.tools import symtrail


def on_each_line(form):
    return lambda text: re.sub(r"(?m)^(.+)$", form, text).encode()


def upper_hex(text):
    return re.sub(r"\b0x[0-9a-f]+\b", lambda found: found[0].upper(), text).encode()


SAVED = {
    "Notepad": lambda text: text.replace("\n", "\r\n").rstrip().encode("utf-8-sig"),
    "PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16LE, unmarked": lambda text: text.encode("utf-16-le"),
    "UTF-16BE, unmarked": lambda text: text.encode("utf-16-be"),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\r\r\n")).encode(),
    "indented": on_each_line(r"    \1"),
    "files joined": on_each_line("\ufeff\\1"),
    "tput": on_each_line("\x1b[32m\\1\x1b(B\x1b[m"),
    "web page": lambda text: text.replace(" ", "\xa0").encode(),
    "upper case": upper_hex,
    "DOS": lambda text: text.encode() + b"\x1a",
}
LOGGED = {
    "title": lambda text: f"Results of Monday\n\n{text}".encode(),
    "times": on_each_line(r"2026-01-02T03:04:05.678Z \1"),
}

BREAKPAD = f"MODULE Linux x86_64 {'0' * 33} a.so\nFILE 0 größe.c\nFUNC 1a 8 0 f\n1a 8 7 0\n"
KALLSYMS = "ffffffff81000000 T _stext\nffffffff81000a00 t f\nffffffff81000b00 T _etext\n"
SYMBOLS = "80000000 00000010 T first\n80000010 00000040 T second\n"
STEPS = list(trace_logs.run_of(1))
TRACES = {writer.__name__: writer for writer in trace_logs.WRITERS}
CRASHES = ["coretrace", "stackcore", "tombstone", "systemd", "segfault", "backtrace"]
READERS = ["addresses", "normalized", "response", "breakpad", "kallsyms", "symbols"]
READERS += [*TRACES, *CRASHES]
PATH = object()  # where a command takes the file; without it, that is standard input


@pytest.fixture(scope="module")
def readers(tmp_path_factory):
    """For each reader: clean text, a command, and something that its output must hold."""
    folder = tmp_path_factory.mktemp("saved")
    crash = crash_logs.crash_of(crash_logs.build_program(folder))
    library = folder / "libvictim.so"
    pc = hex(crash_logs.places(library, "objdump")[0])
    normalized = f'{build_id(library)} 0x0 elf_address={pc} module="{library}"\n'
    (folder / "log").write_text(trace_logs.log_text(trace_logs.spike_l, STEPS))
    show = ["trace", "show", "--format=json"]
    found = {
        "addresses": (f"{pc} {pc}\n{pc}\n", ["symbolize", "-e", library], "poke"),
        "normalized": (normalized * 2, ["symbolize", "--normalized"], "poke"),
        "response": (f"-f -e {library}\n{pc}\n", ["addr2line", f"@{folder}/text"], "poke"),
        "breakpad": (BREAKPAD, ["symbolize", "-e", PATH, "1b"], "größe.c:7"),
        "kallsyms": (KALLSYMS, ["symbolize", "--kallsyms", PATH, "ffffffff81000a01"], "f+0x1"),
        "symbols": (SYMBOLS, [*show, "--symbols", PATH, folder / "log"], '"second"'),
    }
    for name, writer in TRACES.items():
        found[name] = (trace_logs.log_text(writer, STEPS), [*show, PATH], hex(STEPS[-1].pc))
    for name in CRASHES:
        text = crash.backtrace if name == "backtrace" else getattr(crash_logs, name)(crash)
        found[name] = (text, ["crash", "--format=json", "--symbol-path", folder, PATH], "poke")
    return folder / "text", found


def read(path, command, content, status=0):
    path.write_bytes(content)
    words = [path if word is PATH else word for word in command]
    done = symtrail(*words, input=content, status=status)
    output = done.stdout.decode()
    if command[0] == "crash":  # which also says on what line the crash begins
        output = json.dumps(json.loads(output)["threads"])
    return output, done.stderr.decode()


@pytest.mark.parametrize("reader", READERS)
def test_saved_text_gives_the_clean_result(readers, reader):
    path, (text, command, expected) = readers[0], readers[1][reader]
    clean = read(path, command, text.encode())
    assert expected in clean[0]
    for name, save in SAVED.items():
        assert read(path, command, save(text)) == clean, name


def test_colour_far_into_a_clean_file(tmp_path):
    lines = [f"{0xFFFFFFFF81000000 + 16 * i:x} T f{i}" for i in range(20000)]
    lines[15000] += "\x1b[0m"
    (tmp_path / "kallsyms").write_text("\n".join(lines))
    done = symtrail("symbolize", "--kallsyms", tmp_path / "kallsyms", lines[15000].split()[0])
    assert " f15000+0x0 " in done.stdout


@pytest.mark.parametrize("reader", [*TRACES, *CRASHES])
def test_a_log_may_have_a_title_and_prefixes(readers, reader):
    path, (text, command, _) = readers[0], readers[1][reader]
    clean, _ = read(path, command, text.encode())
    for name, save in LOGGED.items():
        assert read(path, command, save(text))[0] == clean, name


@pytest.mark.parametrize(
    ("reader", "save", "cause"),
    [
        ("addresses", LOGGED["title"], "line 1: 'Results' is not a hexadecimal address"),
        ("addresses", lambda text: text.encode("utf-32"), "line 1: it has NUL bytes"),
        ("normalized", LOGGED["times"], "line 1: '2026-01-02T03:04:05.678Z' is not a valid"),
        ("kallsyms", LOGGED["times"], "no line has the form ADDRESS TYPE NAME"),
        ("symbols", LOGGED["times"], "each must begin with its address"),
    ],
)
def test_other_text_in_a_list_is_named(readers, reader, save, cause):
    path, (text, command, _) = readers[0], readers[1][reader]
    assert cause in read(path, command, save(text), status=1)[1]
