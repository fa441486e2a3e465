"""symbolize --pid, normalize, and the library on running processes and files that change."""

import errno
import json
import os
import shutil
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

from support import elf
from support.debug_data import build_id, by_build_id, debuginfod, put
from support.live import (
    Puppet,
    Symbolizer,
    Talker,
    build_plugin,
    build_puppet,
    essence,
    without_capabilities,
)
from support.tools import BUILD, PROGRAMS, SYMTRAIL, hex_lines, need, run, symbolize, symtrail

SESSION = BUILD / "tests/drivers/session"
COMPLETE, FILE_CHANGED = "0", "12"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("live")
    run("gcc", "-shared", "-fPIC", PROGRAMS / "old_kernel.c", "-o", folder / "old_kernel.so")
    return SimpleNamespace(
        puppet=build_puppet(folder / "puppet"),
        alpha=build_plugin(folder / "alpha.so", "alpha"),
        gamma=build_plugin(folder / "gamma.so", "gamma_"),
        old_kernel=folder / "old_kernel.so",
    )


@pytest.fixture
def puppet(built):
    with Puppet(built.puppet) as process:
        yield process


@pytest.fixture(params=["query", "text"])
def kernel_age(request, built):
    """The environment for both ways of checking mappings."""
    asan = os.environ["ASAN_OPTIONS"] + ":verify_asan_link_order=0"
    old = {"LD_PRELOAD": str(built.old_kernel), "ASAN_OPTIONS": asan}
    return {**os.environ, **(old if request.param == "text" else {})}


def objects(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def in_process(pid, addresses):
    return objects(symtrail("symbolize", "--pid", pid, "--format=json", input=hex_lines(addresses)))


def code_of(process, path, name):
    """Every byte of a loaded function: its runtime addresses, and what the file says of them."""
    symbol = elf.symbol(path, name)
    start = process.do(f"find {name}")
    expected = symbolize(path, range(symbol.address, symbol.address + symbol.size))
    assert {result["symbol"] for result in expected} == {name}
    return list(range(start, start + symbol.size)), [*map(essence, expected)]


@pytest.mark.parametrize("flags", ["-pie", "-no-pie", "-fuse-ld=lld"])
def test_program_gives_what_its_file_does(tmp_path, flags):
    path = build_puppet(tmp_path / "a b", flags)
    with Puppet(path) as process:
        addresses, expected = code_of(process, path, "puppet_function")
        zeros = process.do("find puppet_zeros")
        *code, first, last, nothing = in_process(
            process.pid, [*addresses, zeros, zeros + 999999, 8]
        )
    assert [*map(essence, code)] == expected
    assert {result["module"] for result in code} == {str(path)}
    assert (first["symbol"], first["offset"]) == ("puppet_zeros", 0)
    assert (last["symbol"], last["offset"], last["reason"]) == ("puppet_zeros", 999999, "not_code")
    assert (nothing["reason"], nothing["frames"]) == ("unmapped", [])


@pytest.mark.parametrize("linker", ["bfd", "lld"])
def test_code_segments_with_different_shifts(puppet, tmp_path, linker):
    flags = [f"-fuse-ld={linker}", "-Wl,--section-start=.far=0x340000"]
    path = build_plugin(tmp_path / "far.so", "near", *flags)
    assert (
        len({s.address - s.offset for n, s in elf.sections(path).items() if n in (".text", ".far")})
        == 2
    )
    puppet.load(path, "near")
    for name in ("near", "far_function"):
        addresses, expected = code_of(puppet, path, name)
        assert [*map(essence, in_process(puppet.pid, addresses))] == expected


def test_no_stale_name_after_dlopen_and_dlclose(built, puppet, kernel_age):
    with Symbolizer("--pid", puppet.pid, env=kernel_age) as ours:
        assert ours.look(puppet.do("find puppet_function"))["symbol"] == "puppet_function"
        address = puppet.load(built.alpha, "alpha")
        assert ours.look(address)["symbol"] == "alpha"
        puppet.do("close")
        assert puppet.load(built.gamma, "gamma_") == address
        assert ours.look(address)["symbol"] == "gamma_"
        puppet.do("close")
        assert ours.look(address)["reason"] == "unmapped"
        assert ours.look(puppet.load(built.alpha, "alpha"))["symbol"] == "alpha"


def test_library_rewritten_in_place_between_loads(built, puppet, tmp_path, kernel_age):
    path = put(built.alpha, tmp_path / "plugin.so")
    os.utime(path, (1, 1))
    with Symbolizer("--pid", puppet.pid, env=kernel_age) as ours:
        address = puppet.load(path, "alpha")
        assert ours.look(address)["symbol"] == "alpha"
        puppet.do("close")
        path.write_bytes(built.gamma.read_bytes())
        assert puppet.load(path, "gamma_") == address
        assert ours.look(address)["symbol"] == "gamma_"


def test_no_stale_name_after_exec(tmp_path, kernel_age):
    first = build_puppet(tmp_path / "first", "-no-pie", "-DOWN_FUNCTION=before")
    second = build_puppet(tmp_path / "second", "-no-pie", "-DOWN_FUNCTION=afterr")
    with Puppet(first) as process, Symbolizer("--pid", process.pid, env=kernel_age) as ours:
        address = process.do("find before")
        assert ours.look(address)["symbol"] == "before"
        assert process.do(f"exec {second}") == 1
        assert ours.look(address)["symbol"] == "afterr"


def test_first_thread_has_ended(built, puppet):
    with Symbolizer("--pid", puppet.pid) as ours:
        puppet.do("leave")
        address = puppet.load(built.alpha, "alpha")
        assert ours.look(address)["symbol"] == "alpha"
    assert in_process(puppet.pid, [address])[0]["symbol"] == "alpha"


@pytest.mark.parametrize("is_replaced", [False, True])
def test_deleted_and_replaced_files(built, tmp_path, is_replaced):
    program, path = put(built.puppet, tmp_path / "puppet"), put(built.alpha, tmp_path / "plugin.so")
    with Puppet(*without_capabilities(), program) as process:
        main = process.do("find puppet_function")
        address = process.load(path, "alpha")
        program.unlink()
        path.unlink()
        if is_replaced:
            put(built.gamma, path)

        with Symbolizer("--pid", process.pid, prefix=without_capabilities()) as ours:
            assert ours.look(main)["symbol"] == "puppet_function"
            result = ours.look(address)
            assert (result["symbol"], result["module"]) == (None, str(path))
            assert result["reason"] == ("module_mismatched" if is_replaced else "module_not_found")
            assert f"{path}: {'replaced' if is_replaced else 'deleted'} since" in ours.errors()

        mapped = next(Path(f"/proc/{process.pid}/map_files").iterdir())
        if not os.access(mapped, os.R_OK):
            pytest.skip("reading a deleted library needs CAP_CHECKPOINT_RESTORE")
        assert in_process(process.pid, [address])[0]["symbol"] == "alpha"


def test_library_in_a_memfd_needs_no_privilege(built):
    with Puppet(*without_capabilities(), built.puppet) as process:
        process.do(f"memfd {built.alpha}")
        with Symbolizer("--pid", process.pid, prefix=without_capabilities()) as ours:
            assert ours.look(process.do("find alpha"))["symbol"] == "alpha"


def test_other_mount_and_pid_namespace(built, tmp_path):
    enter = [need("unshare"), "--map-root-user", "--mount", "--pid", "--fork"]
    if run(*enter, "true", status=None).returncode:
        pytest.skip("this user may not make namespaces")
    inside = tmp_path / "inside"
    inside.mkdir()
    run("objcopy", "--only-keep-debug", built.alpha, inside / "plugin.debug")
    run("objcopy", "-g", "--add-gnu-debuglink=plugin.debug", built.alpha, "plugin.so", cwd=inside)
    put(built.puppet, inside / "puppet")
    script = f"mount --bind {inside} /tmp && exec /tmp/puppet"
    with Puppet(*enter, "sh", "-c", script) as process:
        (pid,) = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        process.load("/tmp/plugin.so", "alpha")
        addresses, expected = code_of(process, built.alpha, "alpha")
        code = process.do("code")
        (inside / f"perf-{process.do('pid')}.map").write_text(f"{code:x} 10 in_container\n")
        *results, jitted = in_process(pid, [*addresses, code])
    assert [*map(essence, results)] == expected
    assert results[0]["module"] == "/tmp/plugin.so"
    assert jitted["symbol"] == "in_container"


def test_vdso(puppet):
    address = puppet.do("vdso __vdso_clock_gettime") or puppet.do("vdso __kernel_clock_gettime")
    (result,) = in_process(puppet.pid, [address])
    assert result["symbol"].endswith("clock_gettime")
    assert (result["module"], result["offset"]) == ("[vdso]", 0)


@pytest.fixture
def perf_map(puppet):
    path = Path(f"/tmp/perf-{puppet.pid}.map")
    yield path
    path.unlink(missing_ok=True)


def test_jit_map_is_followed(puppet, perf_map):
    def names(*offsets):
        return [(r["symbol"], r["offset"]) for r in (ours.look(code + at) for at in offsets)]

    code = puppet.do("code")
    with Symbolizer("--pid", puppet.pid) as ours, perf_map.open("w", buffering=1) as out:
        assert ours.look(code)["reason"] == "anonymous"
        out.write(f"{code + 256:x} 20 second\n0x{code:x} 0x100 LazyCompile:*first a.js:1\r\n")
        assert names(255, 256, 288) == [
            ("LazyCompile:*first a.js:1", 255),
            ("second", 0),
            (None, None),
        ]
        assert (ours.look(code)["reason"], ours.look(code)["module"]) == ("jit", str(perf_map))

        out.write(f"nonsense\n{code + 16:x} 10 newer\n{code + 512:x} 10 half")
        out.flush()
        assert names(17, 32, 512) == [("newer", 1), ("LazyCompile:*first a.js:1", 32), (None, None)]
        out.write("_written\n")
        assert names(512) == [("half_written", 0)]
        assert "not START SIZE NAME" in ours.errors()

        perf_map.write_text(f"{code:x} 8 {'rewritten' * 50}\n")
        assert names(0, 256) == [("rewritten" * 50, 0), (None, None)]


def test_jit_map_of_an_earlier_process_is_not_used(puppet, perf_map):
    code = puppet.do("code")
    perf_map.write_text(f"{code:x} 10 left_over\n")
    os.utime(perf_map, (1, 1))
    with Symbolizer("--pid", puppet.pid) as ours:
        assert ours.look(code)["symbol"] is None
        assert "older than the process" in ours.errors()


def test_exited_process(puppet, kernel_age):
    address = puppet.do("find puppet_function")
    with Symbolizer("--pid", puppet.pid, env=kernel_age) as ours, Talker(SESSION) as library:
        library.ask(f"process {puppet.pid}")
        assert ours.look(address)["symbol"] == "puppet_function"
        puppet.end()
        ours.expected_status = 1
        assert ours.ask(hex(address)) == ""
        assert ours.errors() == f"symtrail: process {puppet.pid} has exited\n"
        assert library.ask(f"lookup {address}").split()[:2] == [
            f"-{errno.ESRCH}",
            "puppet_function",
        ]
    for command in ("symbolize", "normalize"):
        assert "has exited" in symtrail(command, "--pid", puppet.pid, "1", status=1).stderr


def test_process_that_we_may_not_read(puppet):
    if os.geteuid() != 0:
        pytest.skip("starting a process with more rights than the reader needs root")
    done = run(*without_capabilities(), SYMTRAIL, "symbolize", "--pid", puppet.pid, "1", status=1)
    assert f"no permission to read /proc/{puppet.pid}/maps" in done.stderr


@pytest.mark.parametrize("flags", ["--pid 1 --kernel", "--pid 0", "--pid 1 --offsets", "--pid x"])
def test_wrong_usage(flags):
    assert "--help" in symtrail("symbolize", *flags.split(), status=2).stderr


@pytest.mark.parametrize(("served", "form"), [("program", "text"), ("debug file", "json")])
def test_normalized_stream_resolves_through_debuginfod(built, tmp_path, served, form):
    whole = build_plugin(tmp_path / "whole.so", "near", "-fuse-ld=lld")
    deployed, store = tmp_path / 'de "ployed".so', tmp_path / "store"
    store.mkdir()
    run("objcopy", "-S", whole, deployed)
    run("objcopy", *(["--only-keep-debug"] if served != "program" else []), whole, store / "kept")

    with Puppet(built.puppet) as process:
        process.load(deployed, "near")
        addresses, expected = code_of(process, whole, "near")
        request = hex_lines([*addresses, 8])
        stream = symtrail("normalize", "--pid", process.pid, "--format", form, input=request).stdout
    deployed.unlink()
    whole.unlink()

    command = ["symbolize", "--normalized", "--format=json"]
    missing = symtrail(*command, input=stream)
    assert objects(missing)[0]["reason"] == "module_not_found"
    assert missing.stderr.count(expected[0]["build_id"]) == 1
    with debuginfod(store) as url:
        env = {**os.environ, "DEBUGINFOD_URLS": url}
        *results, nothing = objects(symtrail(*command, input=stream, env=env))
        with Talker(SESSION, env=env) as library:
            assert library.ask(f"id {expected[0]['build_id']}") == "ok"
            assert library.ask("find near").split()[0] == "0"
    assert [*map(essence, results)] == expected
    assert [int(result["address"], 16) for result in results] == addresses
    assert (results[0]["module"], nothing["reason"]) == (str(deployed), "unmapped")


def test_normalize_gives_offsets_and_reads_no_debug_data(built, puppet, perf_map, tmp_path):
    text, symbol = elf.sections(built.alpha)[".text"], elf.symbol(built.alpha, "alpha")
    offset = symbol.address - text.address + text.offset
    address, code = puppet.load(built.alpha, "alpha"), puppet.do("code")
    perf_map.write_text(f'{code:x} 10 é "quoted"\n')
    stream = symtrail("normalize", "--pid", puppet.pid, hex(address), hex(code + 3)).stdout
    assert stream.split()[:2] == [build_id(built.alpha), hex(offset)]
    jitted = objects(symtrail("symbolize", "--normalized", "--format=json", input=stream))[1]
    assert (jitted["symbol"], jitted["offset"], jitted["reason"]) == ('é "quoted"', 3, "jit")

    with Talker(SESSION) as library:
        library.ask(f"process {puppet.pid}")
        assert (
            library.ask(f"normalize {address}") == f"0 {build_id(built.alpha)} {symbol.address:#x}"
        )
        assert library.ask("trim -1") == "0"
        assert library.ask("find alpha") == f"0 {address:#x}"


@pytest.mark.parametrize("kept_as", ["program", "index"])
def test_bare_build_id_and_offset(built, tmp_path, kept_as):
    text, symbol = elf.sections(built.alpha)[".text"], elf.symbol(built.alpha, "alpha")
    offset, digits = symbol.address - text.address + text.offset, build_id(built.alpha)
    if kept_as == "index":
        symtrail("index", built.alpha, "-o", tmp_path)
    else:
        put(built.alpha, by_build_id(tmp_path, built.alpha))
    lines = (
        f"\ufeff# stacks\r\n\r\n{digits.upper()}\t{offset:X}\r\n{digits} zz\r\n{digits} {offset:#x}"
    )
    flags = ["--normalized", "--debug-dir", tmp_path, "--format=json"]
    done = symtrail("symbolize", *flags, input=lines, status=1)
    assert [*map(essence, objects(done))] == [
        *map(essence, symbolize(built.alpha, [symbol.address] * 2))
    ]
    assert done.stderr == "symtrail: standard input, line 4: 'zz' is not a valid file_offset\n"


def test_normalized_stream_never_uses_another_build(built):
    line = f'{build_id(built.alpha)} 0x1100 module="{built.gamma}"'
    (result,) = objects(symtrail("symbolize", "--normalized", "--format=json", input=line))
    assert (result["symbol"], result["reason"]) == (None, "module_mismatched")


@pytest.mark.parametrize("mode", ["map", "read"])
def test_trim_drops_the_least_recently_used(built, tmp_path, mode):
    address = elf.symbol(built.alpha, "alpha").address
    path = put(built.alpha, tmp_path / "old.so")
    with Talker(SESSION, mode) as library:
        library.ask(f"file {path}")
        answer = library.ask(f"lookup {address}")
        assert answer.split()[1::2] == ["alpha", COMPLETE]
        one = int(library.ask("trim -1"))
        library.ask(f"file {path}")
        assert int(library.ask("trim -1")) == one > 0, "two sources share one file"

        library.ask(f"file {built.puppet}")
        library.ask(f"lookup {elf.symbol(built.puppet, 'main').address}")
        both = int(library.ask("trim -1"))
        assert int(library.ask(f"trim {both - 1}")) == both - one
        assert library.ask("trim 0") == "0"

        path.unlink()
        library.ask("close")
        assert library.ask(f"lookup {address}") == answer


def test_cache_bound_changes_no_answer(built, puppet):
    puppet.load(built.alpha, "alpha")
    addresses, expected = code_of(puppet, built.alpha, "alpha")
    with Symbolizer("--pid", puppet.pid, "--cache-mib", "0") as ours:
        assert [essence(ours.look(address)) for address in addresses] == expected


def test_trim_lets_go_of_unmapped_files(built, puppet):
    def holds_alpha():
        return built.alpha in (fd.resolve() for fd in Path(f"/proc/{library.pid}/fd").iterdir())

    with Talker(SESSION) as library:
        library.ask(f"process {puppet.pid}")
        address = puppet.load(built.alpha, "alpha")
        library.ask(f"lookup {address}")
        puppet.do("close")
        library.ask(f"lookup {address}")
        assert holds_alpha()
        library.ask("trim 0")
        assert not holds_alpha()


@pytest.mark.parametrize("mode", ["map", "read"])
@pytest.mark.parametrize("trims", [False, True])
@pytest.mark.parametrize("change", ["truncate", "rewrite"])
def test_file_that_changes_while_in_use(built, tmp_path, mode, trims, change):
    path = put(built.alpha, tmp_path / "plugin.so")
    os.utime(path, (1, 1))
    address = elf.symbol(path, "alpha").address
    with Talker(SESSION, mode) as library:
        assert library.ask(f"file {path}") == "ok"
        library.ask("trim 0" if trims else "trim -1")
        path.write_bytes(b"" if change == "truncate" else built.gamma.read_bytes())
        assert library.ask(f"lookup {address}") == f"0 - 0 {FILE_CHANGED}"
        shutil.copy(built.gamma, path)
        library.ask(f"file {path}")
        assert library.ask(f"lookup {address}").split()[1] == "gamma_"


@pytest.mark.threaded
def test_threads_look_up_while_libraries_come_and_go(built, puppet, kernel_age):
    def churn():
        while not done.is_set():
            for path, name in ((built.gamma, "gamma_"), (built.alpha, "alpha")):
                puppet.do("close")
                puppet.load(path, name)

    address = puppet.load(built.alpha, "alpha")
    done, thread = threading.Event(), threading.Thread(target=churn)
    with Talker(SESSION, env=kernel_age) as library:
        library.ask(f"process {puppet.pid}")
        thread.start()
        try:
            seen = set(library.ask(f"race {address}").split())
        finally:
            done.set()
            thread.join()
        assert seen <= {"alpha", "gamma_", "-"}
        assert set(library.ask(f"race {address}").split()) == {"alpha"}


def test_file_example(built):
    address = elf.symbol(built.alpha, "alpha").address
    frames = symbolize(built.alpha, [address])[0]["frames"]
    assert [frame["function"] for frame in frames] == ["triple", "alpha"]
    expected = "".join(f"{f['function']} at {f['file']}:{f['line']}\n" for f in frames)
    assert run(BUILD / "examples/file", built.alpha, hex(address)).stdout == expected


def test_process_example():
    source = PROGRAMS.parents[1] / "examples/process.c"
    lines = source.read_text().splitlines()
    output = run(BUILD / "examples/process").stdout
    for function, call in (("print_stack", "backtrace("), ("main", "= print_stack(")):
        number = next(number for number, line in enumerate(lines, 1) if call in line)
        assert f"{function} at {source}:{number} in {BUILD}/examples/process\n" in output
