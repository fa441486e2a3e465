"""From addresses to functions, files, lines and inline chains.

Any number of threads may share a Symbolizer and its sources; lookups release the GIL.
"""

from __future__ import annotations

import os
import threading
import warnings
from array import array
from collections.abc import Iterable

from symtrail import _native
from symtrail._columns import Columns
from symtrail._native import Frame, Normalized, Result

__all__ = ["Columns", "DebugDataWarning", "Frame", "Normalized", "Result", "Source", "Symbolizer"]

_Path = str | os.PathLike[str]


class DebugDataWarning(UserWarning):
    """Debug data is damaged or unusable, or a process has exited."""


def _encoded(path: _Path) -> bytes:
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise ValueError(f"there is a null byte in {path!r}")
    return encoded


def _optional(path: _Path | None) -> bytes | None:
    return None if path is None else _encoded(path)


def _folders(paths: _Path | Iterable[_Path]) -> tuple[bytes, ...]:
    return tuple(map(_encoded, [paths] if isinstance(paths, str | os.PathLike) else paths))


def _packed(addresses: Iterable[int]) -> bytes:
    try:
        view = memoryview(addresses)  # type: ignore[arg-type]
    except TypeError:
        return array("Q", addresses).tobytes()
    if view.format in ("Q", "L", "q", "l") and view.itemsize == 8 and view.ndim == 1:
        return view.tobytes()
    return array("Q", addresses).tobytes()


def _warn(symbolizer: object, stacklevel: int = 3) -> None:
    for message in _native.take_warnings(symbolizer).split(b"\0")[:-1]:
        warnings.warn(os.fsdecode(message), DebugDataWarning, stacklevel)


class Source:
    """A file, a process or a kernel. Its results are ordinary objects, and outlive it."""

    def __init__(self, symbolizer: object, handle: object) -> None:
        self._symbolizer = symbolizer
        self._handle = handle

    def _open_handle(self) -> object:
        handle = self._handle
        if handle is None:
            raise ValueError("the source is closed")
        return handle

    def lookup(self, addresses: Iterable[int], *, file_offsets: bool = False) -> list[Result]:
        """A result for each address. An unknown one is no error: its `reason` says why."""
        results = _native.lookup(self._open_handle(), _packed(addresses), file_offsets)
        _warn(self._symbolizer)
        return results

    def lookup_columns(self, addresses: Iterable[int], *, file_offsets: bool = False) -> Columns:
        """The same results as arrays, which takes a fraction of the time and the memory."""
        packed = _packed(addresses)
        parts = _native.lookup_columns(self._open_handle(), packed, file_offsets)
        _warn(self._symbolizer)
        return Columns(packed, *parts)

    def normalize(self, addresses: Iterable[int]) -> list[Normalized]:
        """A process's addresses in a form for Symbolizer.resolve. It reads no debug data."""
        records = _native.normalize(self._open_handle(), _packed(addresses))
        _warn(self._symbolizer)
        return records

    def find_symbol(self, name: str) -> tuple[int, int] | None:
        """The address and size of a symbol, by its mangled or demangled name."""
        found = _native.find_symbol(self._open_handle(), _encoded(name))
        _warn(self._symbolizer)
        return found

    def close(self) -> None:
        """Calls that are under way on other threads still finish."""
        self._handle = None

    def __enter__(self) -> Source:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Symbolizer:
    """The settings, and the files that its sources share. Failing to open raises OSError."""

    def __init__(
        self,
        *,
        debug_dirs: _Path | Iterable[_Path] = (),
        symbol_paths: _Path | Iterable[_Path] = (),
        sysroot: _Path | None = None,
        demangle: bool = True,
        jobs: int = 0,
    ) -> None:
        """The arguments are the flags of `symtrail symbolize`; 0 jobs is one per processor."""
        self._handle = _native.new_symbolizer(
            demangle, max(jobs, 0), _folders(debug_dirs), _folders(symbol_paths), _optional(sysroot)
        )
        self._resolver = _native.open_source(self._handle, "normalized", 0)
        self._resolver_lock = threading.Lock()

    def _open(self, kind: str, pid: int, *names: _Path | None) -> Source:
        try:
            handle = _native.open_source(self._handle, kind, pid, *map(_optional, names))
        finally:
            _warn(self._handle, 4)
        return Source(self._handle, handle)

    def open_file(self, path: _Path) -> Source:
        """A program, library, object file or index, by the addresses that nm prints."""
        return self._open("file", 0, os.fspath(path))

    def open_process(self, pid: int = 0) -> Source:
        """A running process, by default this one, by its runtime addresses."""
        return self._open("process", pid)

    def open_kernel(
        self,
        *,
        kallsyms: _Path | None = None,
        vmlinux: _Path | None = None,
        modules: _Path | None = None,
    ) -> Source:
        """The running kernel, or another by its saved kallsyms."""
        return self._open("kernel", 0, kallsyms, vmlinux, modules)

    def open_build_id(self, build_id: str, path: _Path | None = None) -> Source:
        """The file with this build id, from the folders or debuginfod. `path` is where it was."""
        return self._open("build id", 0, os.fspath(build_id), path)

    def resolve(self, records: Iterable[Normalized | str]) -> list[Result]:
        """Names what Source.normalize gave, or lines of `symtrail normalize`, on any machine."""
        items = tuple(records)
        with self._resolver_lock:
            results = _native.resolve(self._resolver, items)
        _warn(self._handle)
        return results

    def trim(self, limit: int) -> int:
        """Drops tables until they take at most `limit` bytes, and returns what they take."""
        return _native.trim(self._handle, limit)
