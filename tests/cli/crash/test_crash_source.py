"""A report shows text only from the source that was compiled."""

import os
import re
import shutil

import pytest

from support.tools import need, run, symtrail

SOURCE = """#include <execinfo.h>
static int total(int count) {
    void *stack[1];
    return backtrace_symbols_fd(stack, backtrace(stack, 1), 2), count;
}
int main(int argc, char **argv) {
    int doubled = 2 * argc;
    return total(doubled) == !argv;
}
"""
CRASH_LINE = SOURCE.splitlines()[3].strip()

# Only the last writes checksums.
COMPILERS = [("gcc", "-g"), ("gcc", "-g", "-flto"), ("clang", "-gdwarf-4"), ("clang", "-gdwarf-5")]
SECRET = 'DUMMY_TOKEN = "not-a-real-secret";'


def build(folder, source, compiler=COMPILERS[0], program="app"):
    """Compiles and runs a program, and returns its log."""
    (folder / program).parent.mkdir(parents=True, exist_ok=True)
    run(need(compiler[0]), *compiler[1:], source, "-o", program, cwd=folder)
    log = (folder / program).with_suffix(".log")
    log.write_text(run(folder / program, status=None).stderr)
    return log


def shown(log, *flags, cwd=None):
    report = symtrail("crash", log, *flags, cwd=cwd or log.parent).stdout
    assert re.search(r" at \S+:\d+", report)
    return re.findall(r"^ *\d+ \| (.*)", report, re.M)


@pytest.fixture(params=COMPILERS, ids=" ".join)
def log(request, tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/app.c").write_text(SOURCE)
    return build(tmp_path, "src/app.c", request.param)


def rewrite(path, text, seconds_later):
    """Changes a source, and dates it from the program beside its folder."""
    built = (path.parents[1] / "app").stat().st_mtime
    path.write_text(text)
    os.utime(path, (built + seconds_later,) * 2)


def test_the_compiled_source_is_shown(log):
    assert shown(log) == [CRASH_LINE]
    assert shown(log, "--no-source") == []


def test_a_source_that_was_edited_since(log):
    rewrite(log.parent / "src/app.c", SOURCE.replace("stack, 1), 2)", "stack, 1), 1)"), 60)
    assert shown(log) == []


@pytest.mark.parametrize("place", [0, 2, 3])
def test_an_older_revision_whose_lines_have_moved(log, place):
    lines = SOURCE.splitlines(keepends=True)
    lines.insert(place, "    static int moved_by_this_line;\n")
    rewrite(log.parent / "src/app.c", "".join(lines), -60)
    assert shown(log) == []


def test_a_source_path(log, tmp_path):
    for name, text in [("right", SOURCE), ("other", "\n" + SOURCE)]:
        (tmp_path / name / "src").mkdir(parents=True)
        (tmp_path / name / "src/app.c").write_text(text)
    shutil.rmtree(tmp_path / "src")
    assert shown(log) == shown(log, "--source-path", "other") == []
    assert shown(log, "--source-path", "other,right") == [CRASH_LINE]
    assert shown(log, "--source-path", "right/src", "--source-path", "other") == [CRASH_LINE]


def test_a_checksum_outweighs_the_time(tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/app.c").write_text(SOURCE)
    log = build(tmp_path, "src/app.c", COMPILERS[-1])
    rewrite(tmp_path / "src/app.c", SOURCE, 60)
    assert shown(log) == [CRASH_LINE]


def naming(path, in_function):
    """A program that puts its backtrace down to line 2 of a file, and maybe its `main` to 1."""
    head, directive = (
        "int main(void) { void *s[1];\n",
        f'#line {2 if in_function else 1} "{path}"\n',
    )
    body = "backtrace_symbols_fd(s, backtrace(s, 1), 2); }\n"
    return (
        "#include <execinfo.h>\n" + (head + directive if in_function else directive + head) + body
    )


@pytest.mark.parametrize("compiler", COMPILERS, ids=" ".join)
@pytest.mark.parametrize(
    "name, first_line, in_function",
    [
        ("work/private.env", "first", True),
        ("work/private.c", "int other;", True),
        ("work/private.c", "int other;", False),
        ("work/private.env", "int main(void) { void *s[1];", False),
        ("elsewhere/private.c", "int main(void) { void *s[1];", False),
    ],
)
def test_a_program_cannot_name_another_file(tmp_path, compiler, name, first_line, in_function):
    work = tmp_path / "work"
    for folder in (work, tmp_path / "elsewhere"):
        folder.mkdir()
    (tmp_path / name).write_text(f"{first_line}\n{SECRET}\n")
    (work / "t.c").write_text(naming(tmp_path / name, in_function))
    assert shown(build(work, "t.c", compiler, "ticket/app"), cwd=work) == []


def test_a_link_that_is_named_as_a_source(tmp_path):
    (tmp_path / "private.env").write_text(f"int main(void) {{ void *s[1];\n{SECRET}\n")
    (tmp_path / "t.c").write_text(naming(tmp_path / "link.c", False))
    (tmp_path / "link.c").symlink_to("private.env")
    assert shown(build(tmp_path, "t.c")) == []
