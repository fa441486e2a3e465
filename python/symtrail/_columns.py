"""The results of a large batch, as arrays."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any, TypeVar, overload

from symtrail._native import Frame, Result

_Record = TypeVar("_Record", Frame, Result)


def _record(kind: type[_Record], *values: object) -> _Record:
    """Unlike a named tuple, a native record is made from one sequence."""
    make: Any = kind
    record: _Record = make(values)
    return record


class Columns(Sequence[Result]):
    """A sequence of results that makes each one when it is asked for.

    Each column is a memoryview, with a row for each address. Those of names hold places in
    `strings`, whose first is None. The last five describe the innermost frame, and go on with rows
    for the frames that it was inlined into: `caller` is the next such row, or 0.
    """

    def __init__(self, addresses: bytes, strings: list[str | None], *columns: bytearray) -> None:
        self._parts = (addresses, strings, *columns)
        self.strings = strings
        self.address = memoryview(addresses).cast("Q")
        self.offset = memoryview(columns[0]).toreadonly().cast("Q")
        numbers = [memoryview(column).toreadonly().cast("I") for column in columns[1:]]
        self._module, self._build_id, self._reason, self.symbol = numbers[:4]
        self.function, self.file, self.line, self.column, self.caller = numbers[4:]

    def _whole(self, column: memoryview) -> memoryview:
        """A column whose rows are all the same comes with just one."""
        return memoryview(bytes(column) * len(self)).cast("I") if len(column) == 1 else column

    @cached_property
    def module(self) -> memoryview:
        return self._whole(self._module)

    @cached_property
    def build_id(self) -> memoryview:
        return self._whole(self._build_id)

    @cached_property
    def reason(self) -> memoryview:
        return self._whole(self._reason)

    def __reduce__(self) -> tuple[type[Columns], tuple[Any, ...]]:
        return Columns, self._parts

    def __len__(self) -> int:
        return len(self.address)

    @overload
    def __getitem__(self, index: int) -> Result: ...
    @overload
    def __getitem__(self, index: slice) -> list[Result]: ...
    def __getitem__(self, index: int | slice) -> Result | list[Result]:
        rows = range(len(self))
        if isinstance(index, slice):
            return [self._result(row) for row in rows[index]]
        return self._result(rows[index])

    def _frame(self, row: int) -> Frame:
        names = self.strings[self.function[row]], self.strings[self.file[row]]
        return _record(Frame, *names, self.line[row], self.column[row])

    def _result(self, row: int) -> Result:
        rows = [row] if self.function[row] or self.file[row] or self.caller[row] else []
        while rows and self.caller[rows[-1]]:
            rows.append(self.caller[rows[-1]])
        names = (self.strings[column[row]] for column in (self.module, self.build_id, self.symbol))
        frames = tuple(map(self._frame, rows))
        reason = self.strings[self.reason[row]]
        return _record(Result, self.address[row], *names, self.offset[row], frames, reason)
