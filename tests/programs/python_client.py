"""Run by tests/cli/lookup/test_python.py in the environment that has the package: PROGRAM < ADDRESSES."""

import ctypes
import json
import os
import pickle
import sys
import tempfile
import threading
import warnings
from array import array
from concurrent.futures import ThreadPoolExecutor

import symtrail


def raises(kind, function, *arguments):
    try:
        function(*arguments)
    except kind as error:
        return str(error)
    raise AssertionError(f"{function} raised no {kind}")


program, addresses = sys.argv[1], [int(line, 16) for line in sys.stdin]
symbolizer = symtrail.Symbolizer()
with symbolizer.open_file(program) as file:
    results = file.lookup(addresses)
    with ThreadPoolExecutor(4) as pool:
        assert all(other == results for other in pool.map(file.lookup, [addresses] * 8))
    assert symbolizer.trim(0) == 0
    assert file.lookup(iter(addresses)) == results == pickle.loads(pickle.dumps(results))
    columns = file.lookup_columns(array("Q", addresses))
    assert [*columns] == results == [*pickle.loads(pickle.dumps(columns))]
    assert (columns[-1], columns[1:3]) == (results[-1], results[1:3]) and any(columns.caller)
    assert [columns.strings[at] for at in columns.symbol] == [each.symbol for each in results]
    assert [columns.strings[at] for at in columns.module] == [each.module for each in results]
    late = file.lookup_columns([addresses[0]] * 3 + [2**60])
    assert [late.strings[at] for at in late.reason] == [results[0].reason] * 3 + ["outside_file"]
    assert len(file.lookup_columns([])) == 0
    assert file.lookup([]) == [] and file.find_symbol("no such name") is None
    assert file.lookup([file.find_symbol("main")[0]])[0].symbol == "main"
    raises(OverflowError, file.lookup, [-1])
    raises(OSError, file.normalize, [1])
assert "closed" in raises(ValueError, file.lookup, [1])
assert "/no/file" in raises(FileNotFoundError, symbolizer.open_file, "/no/file")

with symbolizer.open_process() as process:
    own = [ctypes.cast(ctypes.CDLL(None).getloadavg, ctypes.c_void_p).value, 16]
    direct, records = process.lookup(own), process.normalize(own)
    assert [*process.lookup_columns(own)] == direct
assert (direct[0].symbol, direct[1].reason, direct[1].frames) == ("getloadavg", "unmapped", ())
assert symtrail.Symbolizer().resolve(pickle.loads(pickle.dumps(records))) == direct
by_id = symbolizer.open_build_id(records[0].build_id, records[0].module)
assert by_id.lookup([records[0].elf_address])[0].frames == direct[0].frames
assert "nonsense" in raises(ValueError, symbolizer.resolve, ["# fine\n", "nonsense"])

with tempfile.TemporaryDirectory() as folder:
    with open(program, "rb") as whole, open(f"{folder}/damaged", "wb") as damaged:
        damaged.write(whole.read().replace(b".debug_abbrev", b".debug_abbrex"))
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        symbolizer.open_file(f"{folder}/damaged").lookup(addresses)
    assert (heard[0].category, heard[0].filename) == (symtrail.DebugDataWarning, __file__)

# With no switch by time, the other thread runs only if a lookup lets go of the GIL.
sys.setswitchinterval(1000)
file, go, ran = symbolizer.open_file(program), threading.Event(), []
threading.Thread(target=lambda: go.wait() and ran.append(os.getpid())).start()
go.set()
for _ in range(1000):
    if not ran:
        file.lookup(addresses * 10)
assert ran

print(json.dumps(results))
