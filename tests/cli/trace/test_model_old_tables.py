"""A core may use an entry that it has overwritten, until an sfence.vma covers it.

The expected values are those of the privileged specification, 12.2.1. Machine mode loads and stores
through supervisor mode's tables, by MPRV.
"""

import pytest

from support.scripted_dut import BASE, call, play, step

ROOT, OTHER_ROOT, LEAVES, HANDLER = BASE + 0x1000, BASE + 0x2000, BASE + 0x3000, BASE + 0x400
OLD, NEW = BASE + 0x4000, BASE + 0x5000  # each holds its own address
PAGE = 0x1000  # the virtual address
A0, A1, A2 = 10, 11, 12
MSTATUS, MTVEC, PMPCFG0, SATP = (64 + n for n in (0x300, 0x305, 0x3A0, 0x180))
VALID, USABLE, GLOBAL, ACCESSED = 0x01, 0xC7, 0x20, 0x40
ASID = 5


def entry(address, flags=USABLE):
    return address >> 2 | flags


def satp(root, asid=ASID):
    return 1 << 31 | asid << 22 | root >> 12


def given(register, value):
    return call("skip") + step("nop", {register: value})


def store(address, value):
    values = given(A1, address) + given(A2, value)
    return values + call("store", address, 4, value) + step("sw a2, 0(a1)")


def load(value, address=PAGE):
    return given(A1, address) + step("lw a0, 0(a1)", {A0: value})


def faults():
    return given(A1, PAGE) + step("lw a0, 0(a1)", to=HANDLER)


def start(leaf):
    memory = {OLD: OLD, NEW: NEW, LEAVES + 4: leaf, ROOT: entry(LEAVES, VALID), OTHER_ROOT: 0}
    memory |= {root + (BASE >> 20): entry(BASE) for root in (ROOT, OTHER_ROOT)}
    script = [line for each in memory.items() for line in call("copy", *each)]
    script += call("set", MTVEC, HANDLER) + call("set", SATP, satp(ROOT))
    return script + call("set", PMPCFG0, 0) + call("set", MSTATUS, 1 << 17 | 1 << 11)


def remapped(old_flags=USABLE, new=None):
    new = entry(NEW) if new is None else new
    return start(entry(OLD, old_flags)) + load(OLD) + store(LEAVES + 4, new)


def fence(address=None, asid=None):
    operands = f"{'zero' if address is None else 'a1'}, {'zero' if asid is None else 'a2'}"
    return given(A1, address or 0) + given(A2, asid or 0) + step(f"sfence.vma {operands}")


def test_either_page_may_be_read_but_no_third_value():
    assert play(remapped(), load(OLD), load(NEW), load(OLD)) == "same"
    assert play(remapped(), load(7)) == f"a0 is 0x00000007, but the reference has {NEW:#x}"
    assert play(remapped(), faults()) != "same"


@pytest.mark.parametrize(
    "address, asid, flags, covers",
    [
        (None, None, GLOBAL, True),
        (PAGE + 8, None, GLOBAL, True),
        (None, ASID, 0, True),
        (PAGE, ASID, 0, True),
        (2 * PAGE, None, 0, False),
        (None, ASID + 1, 0, False),
        (PAGE, ASID + 1, 0, False),
        (None, ASID, GLOBAL, False),
    ],
)
def test_a_fence_ends_it_only_for_what_it_covers(address, asid, flags, covers):
    verdict = play(remapped(USABLE | flags), fence(address, asid), load(OLD))
    assert verdict == (f"a0 is {OLD:#x}, but the reference has {NEW:#x}" if covers else "same")


def test_a_page_that_was_unmapped_may_still_be_read():
    assert play(remapped(new=0), load(OLD)) == play(remapped(new=0), faults()) == "same"
    assert "load page fault" in play(remapped(new=0), fence(), load(OLD))


def test_a_page_that_was_just_mapped_may_still_fault():
    mapped = remapped(new=0) + fence() + store(LEAVES + 4, entry(NEW))
    assert play(mapped, load(NEW), faults()) == "same"
    assert play(mapped, fence(PAGE), faults()) != "same"
    assert play(mapped, load(OLD)) != "same"


def test_a_fence_for_one_address_covers_only_leaves():
    cut = start(entry(OLD)) + load(OLD) + store(ROOT, 0)
    assert play(cut, fence(PAGE), load(OLD)) == "same"
    assert "load page fault" in play(cut, fence(), load(OLD))


def test_a_write_to_satp_is_no_fence():
    def switch(asid):
        return start(entry(OLD)) + given(A1, satp(OTHER_ROOT, asid)) + step("csrw satp, a1")

    assert play(switch(ASID), load(OLD)) == "same"
    assert "load page fault" in play(switch(ASID), fence(), load(OLD))
    assert "load page fault" in play(switch(0), load(OLD))


def test_a_core_that_holds_the_old_entry_need_not_mark_the_new():
    unused = entry(OLD, USABLE & ~ACCESSED)
    used = remapped(new=unused) + load(OLD)
    assert play(used, load(unused, LEAVES + 4)) == "same"
    assert play(used, load(entry(OLD), LEAVES + 4)) == "same"
    assert play(remapped(new=unused), fence(), load(OLD), load(unused, LEAVES + 4)) != "same"


def test_a_store_may_go_to_either_page():
    for physical in (OLD, NEW):
        stores = given(A1, PAGE) + call("store", physical, 4, 0) + step("sw zero, 0(a1)")
        assert play(remapped(), stores, load(0, physical)) == "same"
