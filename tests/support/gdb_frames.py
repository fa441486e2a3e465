"""For `gdb -x`: prints each thread's frames as one line of JSON, keyed by thread id."""

import json

import gdb


def frames():
    """Per physical frame, its pc and the function and line of each inline level."""
    result, levels = [], []
    frame = gdb.newest_frame()
    while frame and len(result) < 100:  # GDB can go in circles
        if frame.type() != gdb.TAILCALL_FRAME:  # these are inferred, and not on the stack
            levels.append((frame.name(), frame.find_sal().line))
            if frame.type() != gdb.INLINE_FRAME:
                result.append((frame.pc(), levels))
                levels = []
        frame = frame.older()
    return result


gdb.execute("set backtrace past-main on")
stacks = {}
for thread in gdb.selected_inferior().threads():
    thread.switch()
    stacks[thread.ptid[1]] = frames()
print(json.dumps(stacks))
