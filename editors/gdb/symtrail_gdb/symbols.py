"""GDB's own symbols for a kernel's user programs."""

import os
from collections.abc import Callable
from typing import IO, NamedTuple

import gdb

from .debuggee import print_stop, quoted, run
from .discarded import copy_with_nothing_at_zero


class Image(NamedTuple):
    path: str
    bias: int


def images_in(reply: list[str]) -> list[Image]:
    return [Image(path, int(bias, 16)) for path, bias in zip(reply[::2], reply[1::2], strict=True)]


class UserSymbols:
    """Makes GDB's symbols follow a kernel's switches between processes.

    Processes may share their addresses, so the target has the symbols of one at a time. Each
    program also has an inferior that never runs, where the user's breakpoints find their places.
    """

    def __init__(self, ask: Callable[[str], list[str]]) -> None:
        self.ask = ask  # the engine, about the selected thread
        self.by_inferior: dict[int, str] = {}
        self.loaded: list[Image] = []
        self.copies: dict[str, tuple[str, IO[bytes]]] = {}  # by GDB's name: the original's, and it

    def program(self) -> str:
        """The file of GDB's own program, which is the kernel."""
        name = gdb.selected_inferior().progspace.filename or ""
        return self.copies[name][0] if name in self.copies else name

    def mend_kernel(self) -> None:
        """GDB drops all symbols, and reads them again from the copy."""
        path = gdb.selected_inferior().progspace.filename
        if path and path not in self.copies and (copy := copy_with_nothing_at_zero(path)):
            name = f"/proc/{os.getpid()}/fd/{copy.fileno()}"
            self.copies[name] = path, copy
            run(f"symbol-file {name}")

    def add(self, path: str) -> None:
        if not self.has(path):
            run(f"add-inferior -no-connection -exec {quoted(path)}")
            self.by_inferior[max(it.num for it in gdb.inferiors())] = path

    def has(self, path: str) -> bool:
        return path in self.by_inferior.values()

    def load(self, images: list[Image]) -> None:
        """With none of the user's programs among them, the symbols stay as they are."""
        wanted = [it for it in images if self.has(it.path)]
        if not wanted:
            return
        for image in set(self.loaded) - set(wanted):
            run(f"remove-symbol-file {quoted(image.path)}")
        for image in set(wanted) - set(self.loaded):
            run(f"add-symbol-file {quoted(image.path)} -o {image.bias:#x}")
        self.loaded = wanted

    def follow(self) -> None:
        if self.by_inferior:
            self.load(images_in(self.ask("images")))

    def image_here(self) -> Image | None:
        return next(iter(images_in(self.ask("image"))), None)

    def is_here(self) -> bool:
        """Whether the code that the thread is in is the code that GDB takes it for."""
        image = self.image_here()
        return image is not None and (image in self.loaded or not self.has(image.path))

    def on_stop(self, is_printed: bool) -> None:
        """`is_printed` says that GDB has named the place, by the symbols that it had."""
        before = self.loaded
        self.follow()
        if is_printed and set(self.loaded) != set(before):
            image = self.image_here()
            if image and self.has(image.path) and image not in before:
                print_stop(f"Now in {os.path.basename(image.path)}")
