"""`trace calls` on real NEMU logs, and on logs written by hand for each of its rules."""

import os
import re
import subprocess

import pytest

from support.calls import A5, ECALL, MRET, NOP, RA, T0, T1, Replay, Story, brief, json_lines
from support.limits import capped
from support.tools import SYMTRAIL, shared, symtrail

READ_MCAUSE = 0x342022F3


def sample(name):
    return "--symbols", shared(f"samples/trace/{name}.syms"), shared(f"samples/trace/{name}.log")


@pytest.mark.parametrize("name", ["nemu-rv32-hello", "nemu-rv64-hello", "nemu-rv32-cputest"])
def test_nemu_samples_call_and_return_where_their_text_says(name):
    lines = re.findall(r"(?m)^0x\w+:(?: \w\w){4} +(\w.*)", sample(name)[2].read_text())
    calls = [i for i, text in enumerate(lines) if re.match(r"jal\t(ra, )?(0x|-0x)", text)]
    returns = [i for i, text in enumerate(lines) if re.match(r"ret|jalr\tzero, 0\(ra\)", text)]

    events = json_lines("calls", *sample(name))
    assert [event["index"] for event in events if event["event"] == "call"] == calls
    assert [event["index"] for event in events if event["event"] == "return"] == returns
    assert brief(events[:2] + events[-1:]) == "call _trm_init 1, call main 2, return main 2"
    assert {event["function"] for event in events[2:-1]} == {"check" if "cpu" in name else "putch"}
    Replay(events)


def test_nemu_sample_that_switches_threads():
    events = json_lines("calls", *sample("nemu-rv32-yield-os"), warnings=True)  # it is cut
    assert brief(events[8:]) == (
        "call yield 3, trap __am_asm_trap 4, call __am_irq_handle 5, call schedule 6, "
        "return schedule 6, return __am_irq_handle 5, resume f 0 @1, call putch 1, return putch 1"
    )


def test_text_and_json(tmp_path):
    story = Story(tmp_path, "main f g").run(NOP).jal("f").jal("g", 0).ret("main+8")
    assert symtrail("trace", "calls", *story.arguments()).stdout == (
        "         0  80000000  start main\n"
        "         1  80000004    call f\n"
        "         2  80000100    tail g\n"
        "         3  80000200    return g\n"
    )
    assert story.events()[1] == {
        "index": 2, "event": "tail", "depth": 1, "function": "g",
        "address": "0x80000200", "pc": "0x80000100", "hart": 0, "context": 0,
    }  # fmt: skip


def test_only_the_target_tells_a_jump_table_from_a_tail_call(tmp_path):
    story = Story(tmp_path, "main f g").jal("f").jalr("f+40", 0).jalr("f+80", 0, T0)
    story.jalr("f+12", 0, RA).jal("f+4", 0, then="f+4").jalr("g", 0, T1).ret("main+4")
    assert story.told() == "call f 1, tail g 1, return g 1"


def test_running_on_into_the_next_function_is_a_tail_call(tmp_path):
    story = Story(tmp_path, "main f g").jal("f+248").run(NOP).run(NOP).run(NOP).ret("main+4")
    assert [(e["index"], e["event"]) for e in story.events()] == [
        (0, "call"),
        (2, "tail"),
        (4, "return"),
    ]


def test_libgcc_may_return_through_t0(tmp_path):
    story = Story(tmp_path, "main mod div").jal("mod").jal("div").ret("mod+4").jalr("main+4", 0, T0)
    assert story.told() == "call mod 1, call div 2, return div 2, return mod 1"


def test_zcmp_returns_and_zcmt_calls(tmp_path):
    story = Story(tmp_path, "main f").run(0xA002 | 32 << 2, "f").run(0xBE42, "main+2")
    assert story.told() == "call f 1, return f 1"


def test_longjmp_without_names(tmp_path):
    story = Story(tmp_path, "main setjmp f longjmp").jal("setjmp").ret("main+4")
    story.jal("f").jal("longjmp").ret("main+4")
    assert brief(story.events(named=False)[-2:]) == "return 0x80000300 2, return 0x80000200 1!"
    assert "no function has a name" in symtrail("trace", "calls", *story.arguments(False)).stderr


@pytest.mark.parametrize(
    ("rd", "rs1", "target", "then"),
    [(RA, A5, "g", "call g 2"), (0, T1, "g", "tail g 1"), (0, RA, "main+4", "return f 1")],
)
def test_a_first_interrupt_just_after_jalr(tmp_path, rd, rs1, target, then):
    story = Story(tmp_path, "main f g vector").jal("f").jalr("vector", rd, rs1)
    story.run(NOP).run(MRET, target)
    assert story.told() == f"call f 1, trap vector 2, resume f 1, {then}"


def test_an_interrupt_just_after_jal_and_another_just_after_mret(tmp_path):
    story = (
        Story(tmp_path, "main f vector").jal("f", then="vector").run(MRET, "vector").run(MRET, "f")
    )
    assert story.told() == "call f 1, trap vector 2, resume f 1, trap vector 2, resume f 1"


@pytest.mark.parametrize("back", ["main+4", "main+8"])
def test_code_after_a_fault_is_no_handler_though_it_asks_and_ends_in_mret(tmp_path, back):
    story = Story(tmp_path, "main vector user").run(NOP).run(NOP, "vector").run(MRET, back)
    story.run(READ_MCAUSE).run(MRET, "user")
    assert story.told() == "trap vector 1, resume main 0, return main 0!, resume user 0"


@pytest.mark.parametrize("way", ["la", "restores"])
def test_the_way_back_to_user_mode_is_no_trap(tmp_path, way):
    story = Story(tmp_path, "main leave restore user").jal("leave")
    if way == "la":
        story.run(0x00000797).run(0x10078793).jalr("restore")  # auipc a5, 0; addi a5, a5, 256
    else:
        story.jalr("restore").run(0x02853083).run(0x14051573)  # ld ra, 40(a0); csrrw a0, sscratch
    told = story.run(MRET, "user").arguments()
    assert brief(json_lines("calls", "--xlen", 64, *told)) == (
        "call leave 1, call restore 2, return restore 2!, return leave 1!, return main 0!, "
        "resume user 0"
    )


def test_an_mret_that_has_saved_sp_suspends_its_stack(tmp_path):
    story = Story(tmp_path, "main switch task").jal("switch")
    story.run(0x00252023).run(MRET, "task")  # sw sp, 0(a0)
    assert story.told() == "call switch 1, return switch 1!, resume task 0 @1"


@pytest.mark.parametrize("way", ["trap", "mret", "ret"])
def test_a_thread_that_starts_just_after_a_call(tmp_path, way):
    """As in AbstractMachine, the first function ends with a call."""
    story = Story(tmp_path, "start task kernel switch").jal("start+252", 0).jal("kernel")
    if way == "trap":
        story.run(ECALL, "switch").run(MRET, "task")
    elif way == "mret":
        story.run(0x00252023).run(MRET, "task")  # sw sp, 0(a0)
    else:
        story.jal("switch").ret("task")
    assert story.told().endswith("resume task 0 @1")
    assert "tail" not in story.told()


def test_a_pointer_to_a_function_that_reads_mcause_is_no_trap(tmp_path):
    story = Story(tmp_path, "main f").jalr("f").run(READ_MCAUSE).ret("main+4")
    assert story.told() == "call f 1, return f 1"


def test_a_handler_that_leaves_from_a_callee(tmp_path):
    story = (
        Story(tmp_path, "main vector leave").run(ECALL, "vector").jal("leave").run(MRET, "main+4")
    )
    assert story.told() == "trap vector 1, call leave 2, return leave 2!, resume main 0"


def test_a_signal_in_a_trace_of_user_code(tmp_path):
    story = Story(tmp_path, "main handler stub").run(NOP, "handler").ret("stub")
    story.run(ECALL, "main+4")
    assert story.told() == "trap handler 1, resume main 0"


def test_a_trace_that_starts_deep_down(tmp_path):
    story = Story(tmp_path, "inner outer main").ret("outer+8").jal("inner").ret("outer+12")
    assert story.told() == "return inner 0, resume outer 0, call inner 1, return inner 1"


def test_the_returns_that_follow_tell_which_thread_goes_on(tmp_path):
    story = Story(tmp_path, "a b c pause vector")
    for to in ("b", "c", "pause+4"):
        story.jal("pause").run(ECALL, "vector").run(MRET, to)
    story.ret("b+4")
    assert brief(story.events()[-2:]) == "resume pause 1 @1, return pause 1"


def test_threads_that_look_alike_are_marked_as_guessed(tmp_path):
    story = Story(tmp_path, "main f pause vector").run(ECALL, "vector")
    for _ in range(2):
        story.run(MRET, "f").jal("pause").run(ECALL, "vector")
    story.run(MRET, "pause+4")
    assert story.told().endswith("call pause 1, trap vector 2, resume pause 1 @1?")


def test_a_wrong_guess_is_mended_at_the_return_that_shows_it(tmp_path):
    story = Story(tmp_path, "a b loop swap").jal("loop").jal("swap").ret("b").jal("loop")
    story.jal("swap").ret("loop+4")
    for _ in range(9000):  # further than the tracker looks ahead
        story.jal("loop+4", 0)
    story.ret("b+4").jal("swap")
    assert story.told().endswith("resume loop 1 @0?, return loop 1, resume b 0 @1?, call swap 1")


def test_a_log_with_gaps(tmp_path):
    story = Story(tmp_path, "main f g")
    rows = [("main", 0x13), ("main+8", 0x0F8000EF), ("f+8", 0x13), ("g+4", 0x13), ("main+16", 0x13)]
    log = tmp_path / "gaps.csv"
    log.write_text(
        "pc,instr,gpr,csr,binary,mode,instr_str,operand,pad\n"
        + "".join(f"{story.address(at):x},,ra:00000001,,{bits:08x},3,,,\n" for at, bits in rows)
    )
    arguments = [*story.arguments()[:2], log]
    assert (
        brief(json_lines("calls", *arguments, warnings=True)) == "call f 1, tail g 1?, return g 1?"
    )
    assert "leaves instructions out" in symtrail("trace", "calls", *arguments).stderr


def test_depth_and_function(tmp_path):
    story = Story(tmp_path, "main f g h").jal("h").ret("main+4").jal("f").jal("g").jal("h")
    story.ret("g+4").ret("f+4").ret("main+8").jal("h")
    assert story.told("-d", "1") == "call h 1, return h 1, call f 1, return f 1, call h 1"
    assert story.told("-f", "g") == "call g 2, call h 3, return h 3, return g 2"
    assert story.told("-f", "0x80000100", "-d", "1") == "call f 1, call g 2, return g 2, return f 1"
    done = symtrail("trace", "calls", "-f", "missing", *story.arguments())
    assert done.stdout == "" and "no function called 'missing' has run" in done.stderr


def test_names_stay_text(tmp_path):
    name = 'a"b\\\x07<'
    story = Story(tmp_path, f"main {name}").jal(name)
    assert story.events()[0]["function"] == name
    assert "\x07" not in symtrail("trace", "calls", *story.arguments()).stdout


def peak_memory(story, passes, *command):
    """In KiB, when the story's lines from the second on are repeated."""
    *symbols, log = story.arguments()
    log.write_text(story.lines[0] + "".join(story.lines[1:]) * passes)
    command = [SYMTRAIL, "trace", *command, "--jobs", "1", *symbols, log]
    environment = {**os.environ, "ASAN_OPTIONS": "quarantine_size_mb=0:exitcode=99"}
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, env=environment) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_maxrss


@pytest.mark.slow
@pytest.mark.parametrize("command", ["calls", "profile", "export"])
def test_memory_does_not_grow_with_tail_calls_or_abandoned_threads(tmp_path, command):
    story = Story(tmp_path, "main f g vector").jal("f").jal("g", 0).jal("f+8", 0).jal("g+8")
    story.run(ECALL, "vector").run(MRET, "f")
    assert peak_memory(story, 400_000, command) < peak_memory(story, 100_000, command) + 4096


@pytest.mark.slow
def test_calls_that_never_return_meet_the_limit(tmp_path):
    story = Story(tmp_path, "main").jal("main")
    story.lines *= 2**20 + 10
    done = capped("trace", "calls", "-d", "1", *story.arguments())
    assert len(done.stdout.splitlines()) == 2 and "calls nest over 1048576 deep" in done.stderr
