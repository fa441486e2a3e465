/*
 *     RIP: 0010:drv_read+0x1a/0x40 [drv]                              x86
 *      ? vfs_read+0x9d/0x150
 *     pc : drv_read+0x1a/0x40 [drv]                                   arm64; "epc :" on RISC-V
 *      vfs_read+0x9d/0x150 (K)
 *     PC is at drv_read+0x1a/0x40 [drv]                               32-bit Arm
 *     [<bf001000>] (drv_read [drv]) from [<c0102008>] (vfs_read+0x9d/0x150)
 *      drv_read [drv] from vfs_read+0x9d/0x150
 */
#include "tools/crash/formats/kernel_lines.h"

#include <ctype.h>

#include "tools/crash/log/origin.h"

#define FIRST_PAGE 0x1000
#define MOST_ADDRESSES 4 /* before a symbol */

struct st_slice st_kernel_message(struct st_slice line)
{
    struct st_line_origin ignored;
    st_take_origin(&line, &ignored);
    return line;
}

static bool ends_in_any(struct st_slice text, const char *const *endings)
{
    for (; *endings; endings++) {
        struct st_slice left = text;
        left.length -= st_slice_ends(text, *endings) ? strlen(*endings) : 0;
        if (left.length < text.length &&
            (left.length == 0 || !isalnum((unsigned char)left.text[left.length - 1]))) {
            return true;
        }
    }
    return false;
}

/* Takes off the end what may stand before a symbol: its address, and x86's segment. */
static struct st_slice without_addresses(struct st_slice text)
{
    for (unsigned count = 0; count < MOST_ADDRESSES; count++) {
        text = st_slice_trim(text);
        struct st_slice word = st_last_word(text);
        struct st_slice left = word;
        bool is_segment = word.length == strlen("0010:") && st_match(&left, "%x:%$", NULL);
        bool is_address = word.length >= strlen("c0102008") &&
                          (st_match(&left, "%x%$", NULL) || st_match(&left, "[%x]%$", NULL));
        if (is_segment || is_address) {
            text = st_slice_before(text, word.text);
        } else if (!st_match_last(&text, "[<", "%x>]", NULL)) {
            break;
        }
    }
    return st_slice_trim(text);
}

/* "allocated at", "at:", "enabled at (12):"; as against a logger's prefix. */
static bool ends_in_prose(struct st_slice text)
{
    static const char *const words[] = {
        "lr :", "ra :", "ra    :", "ra:", "LR",  "LR:", "at",      "at:",
        "in",   "to",   "by",      "is",  "by:", "ip:", "calling", NULL,
    };
    st_match_last(&text, " (", "%d):", NULL);
    return ends_in_any(text, words) || st_slice_ends(text, "function:");
}

/* "[<bf001000>] (drv_read [drv]) from". An exception's entry was not called. */
static void take_callee(struct st_slice before, struct st_kernel_location *location)
{
    static const char *const entries[] = {"__irq_svc", "__dabt_svc",       "__pabt_svc",
                                          "__und_svc", "__und_svc_finish", NULL};
    before.length -= st_slice_ends(before, ")");
    if (st_slice_ends(before, "]")) {
        st_match_last(&before, " [", "%s]", NULL);
    }
    struct st_slice callee = st_last_word(before);
    struct st_slice rest = without_addresses(st_slice_before(before, callee.text));
    st_scan_literal(&callee, "(");
    location->callee = st_scan_until(&callee, '+');
    if (rest.length > 0 && islower((unsigned char)rest.text[rest.length - 1])) {
        location->kind = ST_KERNEL_REMARK; /* "... called from" */
    } else if (ends_in_any(location->callee, entries)) {
        location->kind = ST_KERNEL_EXACT;
    }
}

static void read_before(struct st_slice before, struct st_kernel_location *location)
{
    static const char *const counters[] = {
        "RIP:", "EIP:",  "IP:",     "RIP", "EIP is at", "PC is at",
        "pc :", "epc :", "epc   :", "NIP", "ERA:",      NULL,
    };
    before = without_addresses(before);
    if (ends_in_any(before, counters)) {
        location->kind = ST_KERNEL_EXACT;
    } else if (st_slice_ends(before, "?")) {
        location->kind = ST_KERNEL_GUESS;
    } else if (st_match_last(&before, " from", "")) {
        take_callee(before, location);
    } else if (ends_in_prose(before)) {
        location->kind = ST_KERNEL_REMARK;
    }
}

/* arm64 marks where it found a frame: P is an exception's pc, and L its link register. */
static bool read_after(struct st_slice rest, struct st_kernel_location *location)
{
    struct st_slice module;
    struct st_slice marks;
    if (st_match(&rest, " [%s]", &module)) {
        location->module = st_scan_word(&module);
        location->build_id = st_scan_word(&module);
    }
    if (st_match(&rest, " (%s)", &marks)) {
        if (st_slice_starts(marks, "P")) {
            location->kind = ST_KERNEL_EXACT;
        } else if (st_slice_starts(marks, "L") || st_slice_is(marks, "unreliable")) {
            location->kind = ST_KERNEL_GUESS;
        }
    }
    st_scan_literal(&rest, ")");
    return rest.length == 0;
}

/* A jump to nowhere, or code that has no symbol: a trampoline, or a module that is gone. */
static bool parse_bare_address(struct st_slice line, struct st_kernel_location *location)
{
    const char *start = st_find_last(line, "0x");
    struct st_slice address = start ? st_slice_from(line, start) : line;
    if (!start || !st_match(&address, "%x%$", &location->offset)) {
        return false;
    }

    struct st_slice before = st_slice_before(line, start);
    read_before(before, location);
    if (location->kind == ST_KERNEL_EXACT) {
        /* The registers of the user's process are printed too. */
        return st_slice_ends(before, "0010:") || location->offset >> 63 ||
               (location->offset < FIRST_PAGE && !st_slice_ends(before, ":"));
    }
    return location->offset >> 63 && st_kernel_message(line).text == start;
}

bool st_parse_kernel_location(struct st_slice line, struct st_kernel_location *location)
{
    *location = (struct st_kernel_location){0};
    const char *plus = st_find_last(line, "+0x");
    if (!plus) {
        return parse_bare_address(line, location);
    }
    struct st_slice rest = st_slice_from(line, plus);
    if (!st_match(&rest, "+%x/0x%x", &location->offset, &location->size)) {
        return false;
    }

    location->symbol = st_last_word(st_slice_before(line, plus));
    const char *colon = st_find_last(location->symbol, ":");
    location->symbol = colon ? st_slice_from(location->symbol, colon + 1) : location->symbol;
    if (location->symbol.length == 0) {
        return false;
    }
    read_before(st_slice_before(line, location->symbol.text), location);
    st_scan_literal(&location->symbol, "(");
    return read_after(rest, location);
}

static bool is_aftermath(struct st_slice panic)
{
    static const char *const causes[] = {
        "Fatal exception", "panic_on_warn", "hung_task: ", "softlockup: ", "Hard LOCKUP",
        "RCU Stall",       "kasan.fault",   "Oops",        NULL,
    };
    return st_find_any(panic, causes);
}

/* A report's title begins with one of these words, and goes on with its pattern. */
static const char *find_report(struct st_slice line)
{
    static const char *const titles[][2] = {
        {"kernel BUG at ", ""},
        {"BUG: ", ""},
        {"Oops: ", ""},
        {"general protection fault", ""},
        {"Unable to handle kernel", ""},
        {"Unhandled fault: ", ""},
        {"Kernel panic - ", ""},
        {"WARNING: ", "CPU: "},
        {"WARNING: ", "%s, CPU#"},
        {"WARNING: ", "possible %slock"},
        {"WARNING: ", "inconsistent lock state"},
        {"WARNING: ", "suspicious RCU usage"},
        {"UBSAN: ", "%s in "},
        {"Watchdog detected hard LOCKUP", ""},
        {"invoked oom-killer: ", ""},
        {"page allocation failure: ", ""},
        {"INFO: ", "task %s blocked for more than "},
        {"INFO: ", "rcu_%sdetected "},
    };
    const char *start = NULL;
    for (size_t i = 0; i < ST_COUNT(titles); i++) {
        if (i == 0 || titles[i][0] != titles[i - 1][0]) {
            start = st_find(line, titles[i][0]);
        }
        if (start && (start == line.text || strchr(" ]>", start[-1]))) {
            struct st_slice rest = st_slice_from(line, start + strlen(titles[i][0]));
            if (st_match(&rest, titles[i][1], NULL)) {
                return start;
            }
        }
    }
    return NULL;
}

/* Its wording is each machine's own, but all count: "divide error: 0000 [#1] SMP". */
static const char *find_oops(struct st_slice line, uint64_t *count)
{
    struct st_slice left = line;
    if (!st_search(&left, "[#%d]", count)) {
        return NULL;
    }
    const char *start = st_find(line, "Internal error: ");
    start = start ? start : st_find(line, "Oops");
    left = line;
    bool has_code = st_search(&left, ": %x [#", NULL) || st_find(line, "BUG [#");
    return start || !has_code ? start : st_kernel_message(line).text;
}

bool st_parse_kernel_title(struct st_slice line, struct st_kernel_title *title)
{
    *title = (struct st_kernel_title){0};
    const char *oops = find_oops(line, &title->oops_count);
    const char *start = oops ? oops : find_report(line);
    if (!start || st_find(line, "---[ end ")) {
        return false;
    }

    title->text = st_slice_from(line, start);
    title->text.length -= st_slice_ends(line, " seconds.");
    st_scan_literal(&title->text, "INFO: ");
    if (oops) {
        title->kind = ST_KERNEL_OOPS;
    } else if (st_slice_starts(title->text, "Kernel panic - ") && is_aftermath(title->text)) {
        title->kind = ST_KERNEL_AFTERMATH;
    }
    return true;
}

/*
 *     CPU: 0 UID: 0 PID: 70 Comm: app Not tainted 6.12.0 #1
 *     INFO: task app:70 blocked for more than 120 seconds.
 *     task:app             state:D stack:0     pid:70    ppid:1      flags:0x00004000
 *     WARNING: drv.c:5 at drv_read+0x1a/0x40, CPU#1: app/70
 */
bool st_parse_kernel_task(struct st_slice line, uint64_t *pid, struct st_slice *name)
{
    if (st_search(&line, "PID: %d Comm: %s", pid, name)) {
        static const char *const states[] = {" Kdump: ", " Not tainted", " Tainted: ", NULL};
        *name = st_cut_at_any(*name, states);
        return true;
    }
    if (st_search(&line, "INFO: task %s blocked for", name)) {
        return st_match_last(name, ":", "%d", pid);
    }
    if (st_search(&line, "task:%s state:%spid:%_%d", name, NULL, pid)) {
        return true;
    }
    return st_search(&line, "CPU#%d: %s", NULL, name) && st_match_last(name, "/", "%d", pid);
}
