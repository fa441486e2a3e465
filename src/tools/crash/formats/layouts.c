/* The layouts, in the order in which they are tried. layout.h says what a row means. */
#include "tools/crash/formats/layout.h"

#define OPENS ST_ROW_OPENS
#define ALONE ST_ROW_ALONE
#define IN_ORDER ST_ROW_IN_ORDER
#define EXACT ST_ROW_EXACT
#define MOVED ST_ROW_MOVED
#define ANNOUNCES ST_ROW_ANNOUNCES

/* clang-format off */
const struct st_log_layout st_log_layouts[] = {
    {"rust-panic", {
        {ST_ROW_TITLE,    "thread '<thread>' panicked at '`<...>`', <file>:<line>:<column>"},
        {ST_ROW_TITLE,    "thread '<thread>' (<tid>) panicked at <file>:<line>:<column>:", ANNOUNCES},
        {ST_ROW_TITLE,    "thread '<thread>' panicked at <file>:<line>:<column>:", ANNOUNCES},
        {ST_ROW_TITLE,    "thread '<thread>' panicked at '`<...>`"},
        {ST_ROW_TITLE,    "`memory allocation of <d> bytes failed`"},
        {ST_ROW_DETAIL,   "', <source>:<line>:<column>"},
        {ST_ROW_HEADING,  "stack backtrace:"},
        {ST_ROW_FRAME,    "<n>: 0x<pc> - <name>", OPENS | ALONE, .keyword = " 0x"},
        {ST_ROW_FRAME,    "<n>: <name>", ALONE | IN_ORDER},
        {ST_ROW_LOCATION, "at <file>:<line>:<column>", ALONE},
        {ST_ROW_LOCATION, "at <file>:<line>", ALONE},
        {ST_ROW_END,      "note: <...>RUST_BACKTRACE=<...>"},
    }, ST_ENDS_BEFORE_TEXT, .has_one_title = true},

    {"go-panic", {
        {ST_ROW_TITLE,    "panic: `<...>`", ALONE},
        {ST_ROW_TITLE,    "fatal error: `<...>`", ALONE, .keyword = "fatal error: "},
        {ST_ROW_TITLE,    "http: panic serving <...>:<d>: `<...>`"},
        {ST_ROW_TITLE,    "SIG<signal>: <...>", ALONE | ST_ROW_UNSURE},
        {ST_ROW_DETAIL,   "PC=0x<x> m=<...>", ALONE},
        {ST_ROW_DETAIL,   "[signal <signal>: <...>"},
        {ST_ROW_THREAD,   "`goroutine <d>` <...>[<...>]:", OPENS | ALONE},
        {ST_ROW_HISTORY,  "`runtime stack`:", ALONE},
        {ST_ROW_DETAIL,   "created by <...>", ALONE},
        {ST_ROW_DETAIL,   "...<...> elided...", ALONE},
        {ST_ROW_FRAME,    "<symbol>(<args>)", ALONE},
        {ST_ROW_LOCATION, "\t<_><anyfile>:<line> +0x<...>"},
        {ST_ROW_LOCATION, "\t<_><file>:<line>"},
        {ST_ROW_LOCATION, "<source>:<line> +0x<...>", ALONE},
        {ST_ROW_LOCATION, "<source>:<line> fp=0x<...>", ALONE},
        {ST_ROW_LOCATION, "<source>:<line>", ALONE},
        {ST_ROW_END,      "exit status <d>"},
    }, ST_ENDS_BEFORE_TEXT, .has_one_title = true},

    {"folly", {
        {ST_ROW_TITLE,    "*** Signal <signal> (SIG<...> received by PID <pid> <...>", .keyword = "*** "},
        {ST_ROW_FRAME,    "@ <pc> <name>", ALONE},
        {ST_ROW_FRAME,    "@ <pc>", ALONE},
        {ST_ROW_FRAME,    "<rest>", 0, "glibc-backtrace"},
        {ST_ROW_LOCATION, "<source>:<line>", ALONE},
    }, ST_ENDS_AT_ROOT, .may_be_moved = true},

    {"glog", {
        {ST_ROW_TITLE,    "`Check failed: <...>`", .keyword = "Check failed: "},
        {ST_ROW_TITLE,    "*** Aborted at <d> (unix time)<...>", ST_ROW_AFTERMATH},
        {ST_ROW_TITLE,    "*** <signal> (@0x<x>) received by PID <pid> <...>", .keyword = "*** "},
        {ST_ROW_TITLE,    "*** <signal> received at time=<...>", ST_ROW_AFTERMATH, "abseil", .keyword = "*** "},
        {ST_ROW_TITLE,    "*** Check failure stack trace: ***"},
        {ST_ROW_REGISTER, "PC: @ 0x<pc> (unknown) <name>", OPENS, "abseil"},
        {ST_ROW_REGISTER, "PC: @ 0x<pc> <d> <name>", OPENS, "abseil"},
        {ST_ROW_REGISTER, "PC: @ 0x<pc> (<path>+0x<offset>)", OPENS},
        {ST_ROW_REGISTER, "PC: @ 0x<pc> <name>", OPENS},
        {ST_ROW_FRAME,    "@ 0x<pc> (<path>+0x<offset>)", OPENS | ALONE | MOVED, .keyword = "@ "},
        {ST_ROW_FRAME,    "@ 0x<pc> (unknown) <name>", OPENS | ALONE, "abseil", .keyword = "@ "},
        {ST_ROW_FRAME,    "@ 0x<pc> <d> <name>", OPENS | ALONE, "abseil", .keyword = "@ "},
        {ST_ROW_FRAME,    "@ 0x<pc> <name>", OPENS | ALONE, .keyword = "@ "},
    }, ST_ENDS_AT_ROOT},

    {"llvm-stack-dump", {
        {ST_ROW_TITLE,    "Stack dump:", .keyword = "Stack dump:"},
        {ST_ROW_TITLE,    "Stack dump without symbol names <...>", .keyword = "Stack dump "},
        {ST_ROW_FRAME,    "#<n> 0x<pc> (<path>+0x<offset>)"},
        {ST_ROW_FRAME,    "#<n> 0x<pc> <name> (<library>+0x<offset>)"},
        {ST_ROW_FRAME,    "#<n> 0x<pc> <name> <source>:<line>:<column>"},
        {ST_ROW_FRAME,    "<n> <library> 0x<pc> <name> + <d>", ALONE | IN_ORDER},
        {ST_ROW_FRAME,    "<n> <library> 0x<pc>", ALONE | IN_ORDER},
    }, ST_ENDS_AT_ROOT},

    {"backward-cpp", {
        {ST_ROW_TITLE,    "Stack trace (most recent call last) in thread <tid>:"},
        {ST_ROW_TITLE,    "Stack trace (most recent call last):"},
        {ST_ROW_FRAME,    "#<n> Object \"<path>\", at 0x<pc>, in <name>", OPENS | MOVED},
        {ST_ROW_FRAME,    "#<n> Object \"<path>\", at 0x<pc>, in", OPENS | MOVED},
        {ST_ROW_FRAME,    "#<n> Object \"\", at 0x<pc>, in<...>", OPENS | MOVED},
        {ST_ROW_FRAME,    "#<n> Source \"<file>\", line <line>, in <name> [0x<pc>]", OPENS},
        {ST_ROW_FRAME,    "#<n> | Source \"<file>\", line <line>, in <name>", OPENS | ST_ROW_INLINES},
        {ST_ROW_FRAME,    "Source \"<file>\", line <line>, in <name> [0x<pc>]", ST_ROW_INLINED},
        {ST_ROW_FRAME,    "| Source \"<file>\", line <line>, in <name>", ST_ROW_INLINED | ST_ROW_INLINES},
        {ST_ROW_END,      "<signal><...> (`<args>` [<...>])", ALONE},
        {ST_ROW_END,      "<signal><...> (Signal sent by <...>)", ALONE},
    }, ST_ENDS_BEFORE_TEXT, .is_outermost_first = true, .starts_at_fault = true},

    {"boost-stacktrace", {
        {ST_ROW_FRAME,    "<n># 0x<pc> in <path>", OPENS | ALONE, .keyword = "# 0x"},
        {ST_ROW_FRAME,    "<n># <name> at <file>:<line>", OPENS | ALONE | IN_ORDER, .keyword = "0# "},
        {ST_ROW_FRAME,    "<n># <name> in <path>", OPENS | ALONE | IN_ORDER, .keyword = "0# "},
        {ST_ROW_FRAME,    "<n># 0x<pc>", ALONE | IN_ORDER},
    }, ST_ENDS_BEFORE_TEXT},

    {"valgrind", {
        {ST_ROW_FRAME,    "==<pid>==<|>at 0x<pc>: <name> (in <path>)", OPENS | EXACT, .keyword = "== "},
        {ST_ROW_FRAME,    "==<pid>==<|>at 0x<pc>: <name> (<file>:<line>)", OPENS | EXACT, .keyword = "== "},
        {ST_ROW_FRAME,    "==<pid>==<|>at 0x<pc>: <name>", OPENS | EXACT, .keyword = "== "},
        {ST_ROW_FRAME,    "==<pid>==<|>by 0x<pc>: <name> (in <path>)", MOVED},
        {ST_ROW_FRAME,    "==<pid>==<|>by 0x<pc>: <name> (<file>:<line>)", MOVED},
        {ST_ROW_FRAME,    "==<pid>==<|>by 0x<pc>: <name>", MOVED},
        {ST_ROW_TITLE,    "==<pid>== `Invalid <...>`", .keyword = "== "},
        {ST_ROW_TITLE,    "==<pid>== `Mismatched <...>`", .keyword = "== "},
        {ST_ROW_TITLE,    "==<pid>== `<...> uninitialised <...>`", .keyword = "== "},
        {ST_ROW_TITLE,    "==<pid>== `Syscall param <...> unaddressable <...>`", .keyword = "== "},
        {ST_ROW_TITLE,    "==<pid>== `Source and destination overlap`<...>", .keyword = "== "},
        {ST_ROW_TITLE,    "==<pid>== `Jump to the invalid address`<...>", .keyword = "== "},
        {ST_ROW_TITLE,    "==<pid>== `Possible data race` during <...>", .keyword = "== "},
        {ST_ROW_TITLE,    "==<pid>== <...> blocks are `<...>` in loss record <...>", .keyword = "== "},
        {ST_ROW_TITLE,    "==<pid>== Process terminating with default action of signal <signal> <...>", .keyword = "== "},
        {ST_ROW_HISTORY,  "==<pid>== `Address 0x<x> is <...> block of size <...>`"},
        {ST_ROW_HISTORY,  "==<pid>== `Block was alloc'd` at"},
        {ST_ROW_HISTORY,  "==<pid>== `Uninitialised value was created <...>`"},
        {ST_ROW_HISTORY,  "==<pid>== `This conflicts with <...>`"},
    }, ST_ENDS_BEFORE_TEXT, .starts_at_fault = true},

    {"node", {
        {ST_ROW_TITLE,    "FATAL ERROR: `<...>`", ALONE, .keyword = "FATAL ERROR: "},
        {ST_ROW_HEADING,  "----- Native stack trace -----", OPENS},
        {ST_ROW_FRAME,    "<n>: 0x<pc> [<path>]", OPENS | ALONE, .keyword = ": 0x"},
        {ST_ROW_FRAME,    "<n>: 0x<pc> <name> [<path>]", OPENS | ALONE, .keyword = ": 0x"},
        {ST_ROW_FRAME,    "<n>: 0x<pc>", ALONE | IN_ORDER},
        {ST_ROW_END,      "----- JavaScript stack trace -----"},
    }, ST_ENDS_BEFORE_TEXT},

    {"jvm-hs-err", {
        {ST_ROW_TITLE,    "# A fatal error has been detected by the Java Runtime Environment:"},
        {ST_ROW_DETAIL,   "# <signal> (0x<x>) at pc=<x>, pid=<pid>, tid=<tid>"},
        {ST_ROW_DETAIL,   "# <signal> (0x<x>) at pc=<x>, pid=<pid>, tid=0x<x>"},
        {ST_ROW_DETAIL,   "# `Internal Error (<...>)`, pid=<pid>, tid=<tid>"},
        {ST_ROW_REGISTER, "# <...> [<path>+0x<offset>] <name>+0x<x><...>"},
        {ST_ROW_REGISTER, "# <...> [<path>+0x<offset>]"},
        {ST_ROW_HEADING,  "Native frames: (J=<...>", OPENS | EXACT},
        {ST_ROW_FRAME,    "C [<path>+0x<offset>] <name>+0x<x><...>", ALONE},
        {ST_ROW_FRAME,    "V [<path>+0x<offset>] <name>+0x<x><...>", ALONE},
        {ST_ROW_FRAME,    "C [<path>+0x<offset>]", ALONE},
        {ST_ROW_FRAME,    "V [<path>+0x<offset>]", ALONE},
        {ST_ROW_FRAME,    "C [+0x<x>] <name>+0x<x>", ALONE},
        {ST_ROW_FRAME,    "C 0x<pc>", ALONE},
        {ST_ROW_FRAME,    "J <symbol>(<...>", ALONE},
        {ST_ROW_FRAME,    "j <symbol>(<...>", ALONE},
        {ST_ROW_FRAME,    "J <...> <symbol>(<...>", ALONE},
        {ST_ROW_FRAME,    "v ~<symbol> <...>", ALONE},
        {ST_ROW_FRAME,    "v ~<symbol>", ALONE},
        {ST_ROW_BREAK,    "Java frames: <...>"},
        {ST_ROW_BREAK,    "siginfo: <...>"},
        {ST_ROW_MAP,      "<x>-<x> <...> <x>:<x> <d> <path>"},
        {ST_ROW_END,      "END.", ALONE},
    }, ST_ENDS_LATER, .starts_at_fault = true, .longest_gap = 4096},

    {"pytorch", {
        {ST_ROW_TITLE,    "what(): `<...>`"},
        {ST_ROW_TITLE,    "Exception raised from <...> (most recent call first):"},
        {ST_ROW_FRAME,    "frame #<n>: <name> + 0x<delta> (0x<pc> in <path>)", OPENS},
        {ST_ROW_FRAME,    "frame #<n>: <rest>", OPENS},
    }, ST_ENDS_BEFORE_TEXT},

    {"envoy", {
        {ST_ROW_TITLE,    "Caught <signal><...>, suspect faulting address 0x<x><...>"},
        {ST_ROW_TITLE,    "Backtrace (use tools/stack_decode.py<...>"},
        {ST_ROW_DETAIL,   "Address mapping: <...>"},
        {ST_ROW_FRAME,    "#<n>: [0x<pc>]<...>", OPENS},
        {ST_ROW_FRAME,    "#<n>: <name> [0x<pc>]<...>", OPENS},
    }, ST_ENDS_BEFORE_TEXT},

    {"seastar", {
        {ST_ROW_LIST,     "`Reactor stalled` for <d> ms on shard <...>Backtrace: <rest>", OPENS | MOVED | ST_ROW_IN_PROGRAM},
        {ST_ROW_TITLE,    "`Reactor stalled` for <d> ms on shard <...>"},
        {ST_ROW_TITLE,    "`Segmentation fault` on shard <d><...>"},
        {ST_ROW_TITLE,    "`Aborting` on shard <d><...>"},
        {ST_ROW_HEADING,  "Backtrace:"},
        {ST_ROW_FRAME,    "0x<address>", ALONE | MOVED},
        {ST_ROW_FRAME,    "<library>+0x<offset>", ALONE | MOVED},
    }, ST_ENDS_BEFORE_TEXT},

    {"clickhouse", {
        {ST_ROW_TITLE,    "(from thread <tid>) <...>Received signal <...> (<signal>)<...>", ST_ROW_RESTATES},
        {ST_ROW_TITLE,    "(from thread <tid>) Received signal <signal>"},
        {ST_ROW_DETAIL,   "BaseDaemon: Address: <...> Access: <...>. `<...>`."},
        {ST_ROW_LIST,     "BaseDaemon: Stack trace: <rest>", OPENS | EXACT},
        {ST_ROW_FRAME,    "<n>. <rest>", 0, "glibc-backtrace"},
        {ST_ROW_NAME,     "BaseDaemon: <d>. <source>:<line>: <name> @ 0x<pc><...>"},
        {ST_ROW_NAME,     "BaseDaemon: <d>. <name> @ 0x<pc><...>"},
        {ST_ROW_DETAIL,   "BaseDaemon: <d>.<...>"},
    }, ST_ENDS_BEFORE_TEXT, .may_be_moved = true},

    {"frr", {
        {ST_ROW_TITLE,    "Received signal <signal> at <d> (si_addr <...>"},
        {ST_ROW_FRAME,    "<symbol>+0x<x> <pc> <x> <path> (mapped at 0x<base>)", OPENS},
        {ST_ROW_FRAME,    "? <pc> <x> <path> (mapped at 0x<base>)", OPENS},
        {ST_ROW_FRAME,    "<rest>", 0, "glibc-backtrace"},
    }, ST_ENDS_AT_ROOT},

    /* By libbacktrace since 8.2 or so. MariaDB has addr2line name what it can. */
    {"mysql", {
        {ST_ROW_TITLE,    "got signal <signal> ;", .keyword = " got signal "},
        {ST_ROW_DETAIL,   "BuildID[sha1]=<id>"},
        {ST_ROW_HEADING,  "stack_bottom = <...> thread_stack 0x<x>", OPENS},
        {ST_ROW_FRAME,    "#<n> 0x<pc> <name> at <file>:<line>", MOVED},
        {ST_ROW_FRAME,    "#<n> 0x<pc> <name>", MOVED},
        {ST_ROW_FRAME,    "<source>:<line>(<name>)[0x<pc>]", 0, "glibc-backtrace"},
        {ST_ROW_FRAME,    "<rest>", 0, "glibc-backtrace"},
        {ST_ROW_END,      "Trying to get some variables."},
        {ST_ROW_END,      "The manual page at <...>"},
    }, ST_ENDS_AT_ROOT, .has_one_title = true},

    /* Redis and Valkey. A signal has stopped each other thread. */
    {"glibc-backtrace", {
        {ST_ROW_TITLE,    "crashed by signal: <signal><...>"},
        {ST_ROW_TITLE,    "------ STACK TRACE ------"},
        {ST_ROW_REGISTER, "EIP:", OPENS | ALONE | ANNOUNCES},
        {ST_ROW_HEADING,  "Backtrace:"},
        {ST_ROW_FRAME,    "<rest>"},
        {ST_ROW_END,      "<...> expected stacktraces."},
        {ST_ROW_END,      "------ <...> ------"},
        {ST_ROW_THREAD,   "<tid> `<symbol>` *", ALONE | ST_ROW_CRASHED},
        {ST_ROW_THREAD,   "<tid> `<symbol>`", ALONE | EXACT},
    }, ST_ENDS_LATER},

    {"esp32", {
        {ST_ROW_TITLE,    "Guru Meditation Error: Core <d> panic'ed (`<...>`)<...>"},
        {ST_ROW_TITLE,    "`abort() was called` at PC <...>"},
        {ST_ROW_TITLE,    "`assert failed: <...>`", ALONE, .keyword = "assert failed: "},
        {ST_ROW_REGISTER, "PC : 0x<address> PS : <...>"},
        {ST_ROW_REGISTER, "MEPC : 0x<address> RA : 0x<lr> <...>", OPENS},
        {ST_ROW_LIST,     "Backtrace:<_><rest>", OPENS | EXACT | MOVED | ST_ROW_IN_PROGRAM},
        {ST_ROW_END,      "Rebooting..."},
    }, ST_ENDS_BEFORE_TEXT, .starts_at_fault = true},

    {"zephyr", {
        {ST_ROW_TITLE,    "***** `<...> FAULT` *****"},
        {ST_ROW_TITLE,    "mcause: <d>, `<...>`"},
        {ST_ROW_REGISTER, "r14/lr: 0x<lr>", OPENS},
        {ST_ROW_REGISTER, "Faulting instruction address (r15/pc): 0x<address>", OPENS},
        {ST_ROW_REGISTER, "Faulting instruction address<=>0x<address>"},
        {ST_ROW_REGISTER, "ra: <lr>", ALONE},
        {ST_ROW_REGISTER, "mepc: <address>", ALONE},
        {ST_ROW_END,      "ZEPHYR FATAL ERROR <d>: `<...>` on CPU <d>"},
    }, ST_ENDS_LATER, .starts_at_fault = true},

    /* Each vendor has a handler of its own, but all print the registers that the core has saved. */
    {"cortex-m-fault", {
        {ST_ROW_TITLE,    "`HardFault`<...>"},
        {ST_ROW_TITLE,    "`Hard Fault`<...>", .keyword = "Hard Fault"},
        {ST_ROW_TITLE,    "`UsageFault`<...>"},
        {ST_ROW_TITLE,    "`BusFault`<...>"},
        {ST_ROW_TITLE,    "`MemManage`<...>"},
        {ST_ROW_REGISTER, "PC<=><address><...>LR<=><lr><...>"},
        {ST_ROW_REGISTER, "LR<=><lr><...>PC<=><address><...>"},
        {ST_ROW_REGISTER, "PC<_>[R15]<=><address><...>"},
        {ST_ROW_REGISTER, "LR<_>[R14]<=><lr><...>"},
        {ST_ROW_REGISTER, "PC<=><address><...>"},
        {ST_ROW_REGISTER, "LR<=><lr><...>"},
    }, ST_ENDS_BEFORE_TEXT, .starts_at_fault = true, .ignores_case = true, .longest_gap = 24},
};
/* clang-format on */

const size_t st_log_layout_count = ST_COUNT(st_log_layouts);
