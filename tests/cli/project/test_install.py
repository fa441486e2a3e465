"""The installed product, from outside the checkout."""

import os
import pty
import re
import select

import pytest

from support.tools import BUILD, BUILD_TIMEOUT, ROOT, TIMEOUT, commands, need, run

pytestmark = pytest.mark.slow

CLIENT = """
cmake_minimum_required(VERSION 3.16)
project(client C)
{find}
add_executable(client {root}/examples/file.c)
target_link_libraries(client symtrail::{library})
"""


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    folder = tmp_path_factory.mktemp("deb")
    run(need("cpack"), "--config", BUILD / "CPackConfig.cmake", "-B", folder, cwd=folder)
    [deb] = folder.glob("symtrail_*.deb")
    return deb


@pytest.fixture(scope="module")
def prefix(package):
    """dpkg unpacks it into a root of its own. Configuring would only run ldconfig."""
    root = package.parent / "root"
    (root / "var/lib/dpkg").mkdir(parents=True)
    flags = [f"--root={root}", f"--log={root}/log", "--force-depends,not-root,bad-path"]
    run(need("dpkg"), *flags, "--unpack", package)
    return root / "usr"


@pytest.fixture
def check_client(zoo):
    def check(*command, **options):
        program = zoo / "hot-cold/bin"
        address = re.search(r"(\w+) T twin_b", run("nm", program).stdout)[1]
        assert "twin_b" in run(*command, program, f"0x{address}", **options).stdout

    return check


def test_the_program_does_its_main_job(package, prefix, check_client, tmp_path):
    check_client(prefix / "bin/symtrail", "symbolize", "-e", cwd=tmp_path)
    check_client(prefix / "libexec/symtrail/addr2line", "-f", "-e", cwd=tmp_path)
    assert "libisal2" in run("dpkg-deb", "--field", package, "Depends").stdout
    assert "RUNPATH" not in run("readelf", "-d", prefix / "bin/symtrail").stdout


@pytest.mark.parametrize("is_static", [False, True])
def test_pkg_config(prefix, check_client, tmp_path, is_static):
    [folder] = prefix.rglob("pkgconfig")
    settings = {**os.environ, "PKG_CONFIG_PATH": folder, "LD_LIBRARY_PATH": folder.parent}
    query = [need("pkg-config"), "--cflags", "--libs", *["--static"] * is_static, "symtrail"]
    flags = run(*query, env=settings).stdout
    flags = flags.replace("-lsymtrail", "-l:libsymtrail.a") if is_static else flags
    run("cc", ROOT / "examples/file.c", *flags.split(), "-o", tmp_path / "client")
    check_client(tmp_path / "client", env=settings)
    run("pkg-config", "--exists", "symtrail-trace", env=settings)


def build_client(folder, find, library, *flags):
    (folder / "CMakeLists.txt").write_text(CLIENT.format(find=find, library=library, root=ROOT))
    log = run("cmake", "-S", folder, "-B", folder / "build", "-G", "Ninja", *flags).stderr
    run("cmake", "--build", folder / "build", "--target", "client", timeout=BUILD_TIMEOUT)
    return folder / "build/client", log


@pytest.mark.parametrize("library", ["symtrail", "static"])
def test_find_package(prefix, check_client, tmp_path, library):
    find = "find_package(symtrail 0.1 REQUIRED)"
    check_client(build_client(tmp_path, find, library, f"-DCMAKE_PREFIX_PATH={prefix}")[0])


def test_fetch_content_without_libbpf(check_client, tmp_path):
    commit = run("git", "rev-parse", "HEAD", cwd=ROOT).stdout.strip()
    find = f"""include(FetchContent)
        FetchContent_Declare(symtrail GIT_REPOSITORY file://{ROOT} GIT_TAG {commit})
        FetchContent_MakeAvailable(symtrail)"""
    client, log = build_client(tmp_path, find, "static", "-DSYMTRAIL_INCLUDE_bpf=")
    check_client(client)
    assert "left out" in " ".join(log.split())

    run("cmake", "--build", tmp_path / "build", "--target", "symtrail", timeout=BUILD_TIMEOUT)
    check_client(tmp_path / "build/_deps/symtrail-build/symtrail", "symbolize", "-e")


def test_man_pages_have_all_of_the_help(prefix):
    found = list(commands(prefix / "bin/symtrail"))
    assert len(found) == len(list(prefix.glob("share/man/man1/*"))) > 20
    settings = {**os.environ, "MANPATH": prefix / "share/man", "MANWIDTH": "500", "LC_ALL": "C"}
    for words, text in found:
        page = run(need("man"), "--warnings", "--nh", "-".join(["symtrail", *words]), env=settings)
        assert page.stderr == ""
        text = re.sub(r"^(usage:|Examples?:$|Each command .*)", "", text, flags=re.M)
        assert set(re.findall(r"\w+", text)) <= set(re.findall(r"\w+", page.stdout)), words


def complete(shell, start, prefix, typed):
    """What a real, interactive shell makes of a line after a tab."""
    child, terminal = pty.fork()
    if child == 0:
        path = f"{prefix}/bin:{os.environ['PATH']}"
        os.execve(need(shell[0]), shell, {"PATH": path, "TERM": "dumb", "HOME": str(prefix)})

    def read_until(pattern):
        text = ""
        while not (found := re.search(pattern, text)):
            assert select.select([terminal], [], [], TIMEOUT)[0], text
            text += os.read(terminal, 4096).decode()
        return found

    try:
        os.write(terminal, f"{start}; PS1=$((6 * 7))'>'\n".encode())
        read_until("42>")
        os.write(terminal, f"{typed}\t\x01echo $((7 * 7)) \n".encode())
        return read_until(r"49 (symtrail.*?)\r")[1]
    finally:
        os.close(terminal)
        os.waitpid(child, 0)


@pytest.mark.parametrize(
    ("shell", "start"),
    [
        (["bash", "--norc"], ". ~/share/bash-completion/completions/symtrail"),
        (
            ["zsh", "-f"],
            "bindkey -e; fpath+=(~/share/zsh/vendor-completions); autoload compinit; compinit -uD",
        ),
    ],
)
def test_completion(prefix, shell, start):
    (prefix / "folder").mkdir(exist_ok=True)
    (prefix / "folded.txt").touch()
    for typed, rest in [
        ("symb", "olize"),
        ("trace bra", "nch"),
        ("trace cache --dc", "ache"),
        ("crash --format h", "tml"),
        ("profile --unwind=dw", "arf"),
        ("addr2line --demangle=ru", "st"),
        (f"crash --sysroot {prefix}/fold", "er"),
        (f"crash -e {prefix}/folded", ".txt"),
        (f"crash --exe={prefix}/folded", ".txt"),
        (f"inspect {prefix}/folded", ".txt"),
    ]:
        line = complete(shell, start, prefix, f"symtrail {typed}")
        assert line.rstrip("/") == f"symtrail {typed}{rest}"
