from typing import Any, NamedTuple

class Frame(NamedTuple):
    function: str | None
    file: str | None
    line: int
    column: int

class Result(NamedTuple):
    address: int
    module: str | None
    build_id: str | None
    symbol: str | None
    offset: int
    frames: tuple[Frame, ...]
    reason: str | None

class Normalized(NamedTuple):
    address: int
    module: str | None
    build_id: str | None
    symbol: str | None
    offset: int
    file_offset: int
    elf_address: int
    reason: str | None
    @property
    def code_checksum(self) -> int | None: ...

def new_symbolizer(
    demangle: bool,
    jobs: int,
    debug_dirs: tuple[bytes, ...],
    symbol_paths: tuple[bytes, ...],
    sysroot: bytes | None,
    /,
) -> object: ...
def take_warnings(symbolizer: object, /) -> bytes: ...
def open_source(symbolizer: object, kind: str, pid: int, /, *names: bytes | None) -> object: ...
def lookup(source: object, addresses: bytes, are_offsets: bool, /) -> list[Result]: ...
def lookup_columns(source: object, addresses: bytes, are_offsets: bool, /) -> tuple[Any, ...]: ...
def normalize(source: object, addresses: bytes, /) -> list[Normalized]: ...
def resolve(source: object, items: tuple[Normalized | str, ...], /) -> list[Result]: ...
def find_symbol(source: object, name: bytes, /) -> tuple[int, int] | None: ...
def trim(symbolizer: object, limit: int, /) -> int: ...
