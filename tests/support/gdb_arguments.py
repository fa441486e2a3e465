"""For `gdb -x`: prints each thread's functions and their arguments as one line of JSON.

A scalar is given as symtrail writes it, and a struct as those of its members that are scalars. What
GDB has no value for, or is neither, is null.
"""

import json
import re
import struct

import gdb

REFERENCES = (gdb.TYPE_CODE_REF, gdb.TYPE_CODE_RVALUE_REF)
CLOBBERED = r"\$(r[acd]x|r[sd]i|r[89]|r1[01]|xmm\d+)\b"


def scalar(value):
    kind = value.type.strip_typedefs()
    if value.is_optimized_out:
        return None
    if kind.code == gdb.TYPE_CODE_PTR:
        if "synthetic" in str(value):
            return None
        if gdb.selected_frame().language() != "rust":
            return f"{int(value):#x}"
        return {"address": f"{int(value):#x}"}  # GDB does not tell a reference from a pointer
    if kind.code in REFERENCES:
        return None if "synthetic" in str(value) else f"@{int(value.referenced_value().address):#x}"
    if kind.code == gdb.TYPE_CODE_ENUM:
        names = (field.name for field in kind.fields() if field.enumval == int(value))
        return next(names, str(int(value))).split("::")[-1]
    if kind.code == gdb.TYPE_CODE_BOOL:
        return "true" if int(value) == 1 else "false" if int(value) == 0 else None
    if kind.code == gdb.TYPE_CODE_FLT:
        return {"float": struct.pack("f" if kind.sizeof == 4 else "d", float(value)).hex()}
    if kind.name == "char":
        return f"'{chr(int(value))}'" if int(value) > 39 and int(value) not in (92, 127) else None
    return str(int(value)) if kind.code == gdb.TYPE_CODE_INT and kind.sizeof <= 8 else None


def described(value):
    kind = value.type.strip_typedefs()
    if kind.code != gdb.TYPE_CODE_STRUCT or "::" in (kind.name or "").removeprefix("arguments::"):
        return scalar(value)
    fields = [f for f in kind.fields() if f.name and hasattr(f, "bitpos") and not f.artificial]
    members = {f.name: scalar(value[f]) for f in fields if not f.is_base_class}
    known = {name: text for name, text in members.items() if isinstance(text, str)}
    return None if "data_ptr" in members or "vtable" in members else {"members": known}


def is_clobbered(symbol, pc):
    """LLVM leaves a value in any register up to the end of a call, so GDB shows the callee's."""
    if (symbol.symtab.producer or "").startswith("GNU"):
        return False
    told = gdb.execute(f"info address {symbol.name}", to_string=True)
    ranges = re.findall(r"Range (\w+)-(\w+):(.*?)(?=Range |\Z)", told, re.S)
    here = [place for start, end, place in ranges if int(start, 16) < pc <= int(end, 16)]
    place = here[0] if here else "" if ranges else told
    return "entry_value" not in place and bool(re.search(CLOBBERED, place))


def arguments_of(frame, is_caller):
    frame.select()
    try:
        block = frame.block()
    except RuntimeError:
        return {}
    while block and not block.function:
        block = block.superblock
    found = {}
    for symbol in (symbol for symbol in block or [] if symbol.is_argument):
        try:
            is_lost = is_caller and is_clobbered(symbol, frame.pc())
            found[symbol.name] = None if is_lost else described(symbol.value(frame))
        except (gdb.error, OverflowError):
            found[symbol.name] = None
    return found


def frames():
    result, levels = [], []
    frame = gdb.newest_frame()
    while frame and len(result) < 200:
        levels.append(arguments_of(frame, is_caller=bool(result)))
        if frame.type() != gdb.INLINE_FRAME:
            is_tail_call = frame.type() == gdb.TAILCALL_FRAME
            result.append({"pc": frame.pc(), "tail_call": is_tail_call, "levels": levels})
            levels = []
        frame = frame.older()
    return result


gdb.execute("set backtrace past-main on")
stacks = {}
for thread in gdb.selected_inferior().threads():
    thread.switch()
    stacks[thread.ptid[1]] = frames()
print(json.dumps(stacks))
