"""The kernel's reports, in the layouts of its format strings on each machine."""

import pytest

from support import crash_logs as logs
from support import elf
from support.crash_logs import IN_LIBRARY, chain, crashes
from support.tools import run, symtrail

TASK = "CPU: 1 UID: 0 PID: 70 Comm: Web Content Not tainted 0.0.0 #1"
END = "---[ end trace 0000000000000000 ]---"
X86 = f"{TASK}\nRIP: 0010:{{fault}}\nCall Trace:\n <TASK>\n {{caller}}\n </TASK>\n{END}"
ARM = (
    f"Internal error: Oops: 5 [#1] SMP ARM\n{TASK}\nPC is at {{fault}}\nLR is at {{caller}}\n"
    "Register r2 information: 2-page vmalloc region allocated at load_module+0x8/0x40\n"
)

# Each is one crash, whose cause is its first line.
REPORTS = {
    "warning": "WARNING: CPU: 1 PID: 70 at a.c:5 {fault}\n" + X86,
    "warning since 6.19": "WARNING: a.c:5 at {fault}, CPU#1: app/70\n" + X86,
    "trap": "divide error: 0000 [#1] PREEMPT SMP\n" + X86,
    "trap since 6.10": "Oops: invalid opcode: 0000 [#1] SMP\n" + X86,
    "x86 before 4.10": "BUG: unable to handle kernel NULL pointer dereference at 0\n"
    f"IP: [<ffffffff81001000>] {{fault}}\nOops: 0002 [#1] SMP\n{TASK}\n"
    "RIP: 0010:[<ffffffff81001000>]  [<ffffffff81001000>] {fault}\nCall Trace:\n"
    f" [<ffffffff81002000>] {{caller}}\nRIP  [<ffffffff81001000>] {{fault}}\n{END}",
    "remarks": f"WARNING: CPU: 1 PID: 70 at a.c:5 {{fault}}\n{X86}".replace(
        " </TASK>",
        " </TASK>\nhardirqs last  enabled at (12): [<ffffffff81003000>] unlock+0x8/0x40\n"
        " #0: ffff888000001000 (&lock)-(3:3), at: lock+0x8/0x40",
    ),
    "a segfault in between": "divide error: 0000 [#1] SMP\n"
    + X86.replace("Call Trace:", "Call Trace:\na[9]: segfault at 0 ip 0 sp 7ffc0010 error 14"),
    "arm64": f"Unable to handle kernel paging request\nInternal error: Oops: 4 [#1]\n{TASK}"
    "\npc : {fault}\nlr : {caller}\nCall trace:\n {fault} (P)\n {caller} (FK)",
    "arm64 before 4.14": f"WARNING: CPU: 1 PID: 70 at a.c:5 {{fault}}\n{TASK}\nPC is at {{fault}}\n"
    f"{END}\nCall trace:\n[<ffff000008001000>] {{fault}}\n[<ffff000008002000>] {{caller}}",
    "riscv": f"Oops - illegal instruction [#1]\n{TASK}\nepc : {{fault}}\n ra : {{caller}}\n"
    "[<ffffffff80001000>] {fault}\n[<ffffffff80002000>] {caller}",
    "arm": ARM + " store from {caller}",
    "arm with addresses": ARM + "[<c0101006>] (store) from [<c0102008>] ({caller})",
    "panic on warning": "WARNING: CPU: 1 PID: 70 at a.c:5 {fault}\n"
    + X86.replace(END, f"Kernel panic - not syncing: panic_on_warn set ...\n{TASK}\nCall Trace:")
    + "\n panic+0x8/0x40\n __warn+0x8/0x40\nRIP: 0010:{fault}\n {caller}",
}
PREFIXES = ["", "[    3.141592] ", "Jan  2 06:00:01 host kernel: [    3.141592][   T70] "]


@pytest.fixture(scope="module")
def vmlinux(tmp_path_factory):
    path = tmp_path_factory.mktemp("kernel") / "vmlinux"
    run("gcc", *logs.OPTIMIZED, "-nostdlib", "-shared", "-fPIC", logs.VICTIM, "-o", path)
    return path


@pytest.fixture(scope="module")
def places(vmlinux):
    return dict(zip(("fault", "caller"), logs.kernel_places(vmlinux, "objdump"), strict=True))


def stacks(crash):
    return [
        (thread.get("role"), [entry["symbol"] for entry in thread["stack"]])
        for thread in crash["threads"]
    ]


@pytest.mark.parametrize("prefix", PREFIXES)
@pytest.mark.parametrize("name", REPORTS)
def test_each_report_is_one_crash_with_its_frames(vmlinux, places, name, prefix):
    lines = REPORTS[name].format(**places).splitlines()
    found, _ = crashes("".join(f"{prefix}{line}\n" for line in lines) * 2, "--exe", vmlinux)
    found = [each for each in found if each["format"] == "kernel-oops"]
    assert [(each["cause"], each["pid"], each["program"]) for each in found] == [
        (lines[0], 70, "Web Content")
    ] * 2
    for each in found:
        assert chain(each["threads"][0]) == IN_LIBRARY and len(each["threads"][0]["stack"]) == 2


def test_the_first_oops_is_not_counted_again_after_the_second():
    first, second = "first+0x6/0x40", "second+0x6/0x40"
    text = "".join(
        f"Oops: 0002 [#{count}] SMP\n{X86}\nRIP: 0010:{first}\n".format(fault=fault, caller=first)
        for count, fault in enumerate((first, second), 1)
    )
    assert [each["group"][0] for each in crashes(text)[0]] == ["first", "second"]


def test_an_oops_without_its_title_is_not_taken_for_repeated_registers():
    text = f"Oops: 0002 [#1] SMP\n{X86}\n".format(fault="first+0x6/0x40", caller="main+0x6/0x40")
    found, _ = crashes(text + "RIP: 0010:second+0x6/0x40\n")
    assert [each["group"][0] for each in found] == ["first", "second"]


def test_hung_tasks_are_grouped_by_who_waits():
    waits = {
        "open_disk": ["schedule_preempt_disabled", "__mutex_lock.constprop.0"],
        "read_disk": ["schedule_timeout", "wait_for_completion"],
    }
    text = ""
    for waiter, primitives in waits.items():
        text += "INFO: task kworker/0:1:70 blocked for more than 120 seconds.\n"
        text += "task:kworker/0:1     state:D stack:0     pid:70    ppid:2\nCall trace:\n"
        text += " __switch_to+0x8/0x40 (T)\n"
        text += "".join(f" {f}+0x8/0x40\n" for f in ["__schedule", "schedule", *primitives, waiter])
    found, _ = crashes(text)
    assert [each["group"] for each in found] == [[waiter] for waiter in waits]
    assert {(each["cause"], each["program"], each["pid"]) for each in found} == {
        ("task kworker/0:1:70 blocked for more than 120 seconds", "kworker/0:1", 70)
    }


def test_stacks_under_headings_have_roles():
    text = (
        "WARNING: possible circular locking dependency detected\n"
        "-> #1 (&a){+.+.}-{3:3}:\n       earlier+0x8/0x40\n\nstack backtrace:\n"
        f"{TASK}\nCall Trace:\n dump_stack_lvl+0x8/0x40\n __lock_acquire+0x8/0x40\n now+0x8/0x40\n"
        f"BUG: KASAN: use-after-free in reader+0x8/0x40\n{TASK}\nCall Trace:\n"
        " dump_stack_lvl+0x8/0x40\n print_report+0x8/0x40\n kasan_report+0x8/0x40\n"
        " reader+0x8/0x40\n\nFreed by task 71:\n kfree+0x8/0x40\n\n"
        "Last potentially related work creation:\n call_rcu+0x8/0x40\n"
    )
    (locks, freed), _ = crashes(text)
    assert (locks["group"], freed["group"]) == (["now"], ["reader"])
    assert stacks(locks)[1:] == [("-> #1 (&a){+.+.}-{3:3}", ["earlier"])]
    assert stacks(freed)[1:] == [
        ("Freed by task 71", ["kfree"]),
        ("Last potentially related work creation", ["call_rcu"]),
    ]


def test_a_warning_in_an_interrupt_is_the_handlers_but_a_stall_is_not():
    def group(*names):
        (found,), _ = crashes("Call Trace:\n" + "".join(f" {n}+0x8/0x40\n" for n in names))
        return found["group"][0]

    below = ["tick", "asm_sysvec_apic_timer_interrupt", "spinner"]
    assert group("dump_stack_lvl", "handler", *below) == "handler"
    assert group("dump_stack_lvl", "rcu_sched_clock_irq", *below) == "spinner"


def test_a_check_in_a_header_is_its_callers(tmp_path):
    header = tmp_path / "include/linux/list.h"
    header.parent.mkdir(parents=True)
    header.write_text(
        "_Noreturn void panic(void);\nstatic inline void list_del(void) { panic(); }\n"
    )
    source = f'#include "{header}"\nvoid unlink_job(void) {{ list_del(); }}\nvoid next(void) {{}}\n'
    flags = ["-g", "-O1", "-fno-toplevel-reorder", "-nostdlib", "-shared", "-fPIC", "-xc", "-"]
    run("gcc", *flags, "-o", tmp_path / "vmlinux", input=source)
    size = elf.symbol(tmp_path / "vmlinux", "next").size  # where the call returns to
    text = f"Call Trace:\n panic+0x8/0x40 [absent]\n next+0x0/{size:#x}\n"
    (found,), _ = crashes(text, "--exe", tmp_path / "vmlinux")
    assert found["threads"][0]["stack"][1]["frames"][0]["function"] == "list_del"
    assert found["group"] == ["unlink_job"]


def test_addresses_without_symbols_are_frames():
    text = "Oops: 0010 [#1] SMP\nRIP: 0010:0x0\nCall Trace:\n 0xffffffffc0001234\n main+0x8/0x40\n"
    (found,), _ = crashes(text + "RIP: 0033:0x7f0000001000\n")
    addresses = [entry["address"] for entry in found["threads"][0]["stack"]]
    assert len(addresses) == 3 and addresses[:2] == ["0x0", "0xffffffffc0001234"]


def test_a_title_without_a_stack_does_not_take_the_next_one():
    text = "BUG: Bad rss-counter state mm:1\nWARNING: CPU: 1 PID: 70 at a.c:5\n" + X86
    (found,), _ = crashes(text.format(fault="first+0x6/0x40", caller="main+0x6/0x40"))
    assert found["cause"].startswith("WARNING")


def test_prose_about_functions_is_no_crash():
    text = "merged [#12] today\ninitcall at probe+0x0/0x40\nirq called from probe+0x8/0x40\n"
    assert symtrail("crash", input=text).stdout == text
    assert [each["format"] for each in crashes(text)[0]] == [None]
