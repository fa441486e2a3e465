"""A GDB script that walks tokio's tasks, as a careful user would write it.

It follows the runtime's own lists, finds each task's type once per vtable, and prints a line for
each task: the address of its future, and the types along its awaits.
"""

from collections.abc import Iterator
from functools import cache

import gdb


def inside(value: gdb.Value) -> gdb.Value:
    """The live variant of an enum."""
    return value[next(field for field in value.type.fields() if not field.artificial)]


def pointee(pointer: gdb.Value) -> gdb.Value:
    return pointer["pointer"].dereference()


def owned_lists() -> gdb.Value:
    frame = gdb.newest_frame()
    while frame.name() != "tree_many::main" and (older := frame.older()):
        frame = older
    handle = inside(frame.read_var("runtime")["handle"]["inner"])["__0"]
    return pointee(handle["ptr"])["data"]["shared"]["owned"]["list"]["lists"]


@cache
def cell_type(poll: int) -> gdb.Type:
    block = gdb.block_for_pc(poll)
    name = ""
    while block:
        name = block.function.name if block.function else name
        block = block.superblock
    arguments = name.removeprefix("tokio::runtime::task::raw::poll")
    return gdb.lookup_type(f"tokio::runtime::task::core::Cell{arguments}").pointer()


def follow(link: gdb.Value) -> gdb.Value | None:
    variant = inside(link)
    return variant["__0"]["pointer"] if variant.type.fields() else None


def tasks() -> Iterator[gdb.Value]:
    lists = owned_lists()
    for index in range(int(lists["length"])):
        header = follow(lists["data_ptr"][index]["__0"]["data"]["value"]["head"])
        while header is not None:
            cell = header.cast(cell_type(int(header["vtable"]["poll"]))).dereference()
            yield inside(cell["core"]["stage"]["stage"]["__0"]["value"])["__0"]
            header = follow(cell["trailer"]["owned"]["inner"]["value"]["next"])


def awaits(future: gdb.Value) -> Iterator[str]:
    while True:
        name = future.type.name or ""
        yield name
        if "{async_" not in name:
            return
        future = inside(future)["__awaitee"]


def main() -> None:
    gdb.execute("thread 1", to_string=True)
    lines = [f"task {int(task.address or 0):#x} {' '.join(awaits(task))}\n" for task in tasks()]
    gdb.write("".join(lines))


main()
