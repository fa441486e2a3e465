#include "tools/crash/signals.h"

#include "base/scan.h"

static const char *const names[] = {
    NULL,   "HUP",  "INT",  "QUIT", "ILL",    "TRAP",   "ABRT",  "BUS",  "FPE",  "KILL", "USR1",
    "SEGV", "USR2", "PIPE", "ALRM", "TERM",   "STKFLT", "CHLD",  "CONT", "STOP", "TSTP", "TTIN",
    "TTOU", "URG",  "XCPU", "XFSZ", "VTALRM", "PROF",   "WINCH", "IO",   "PWR",  "SYS",
};

const char *st_signal_name(unsigned number)
{
    return number < ST_COUNT(names) ? names[number] : NULL;
}

unsigned st_signal_of(struct st_slice word)
{
    uint64_t number;
    if (st_scan_decimal(&word, &number)) {
        return number <= ST_LAST_SIGNAL ? (unsigned)number : 0;
    }

    st_scan_literal(&word, "SIG");
    for (unsigned i = 1; i < ST_COUNT(names); i++) {
        if (st_slice_equal(word, st_slice_of(names[i]))) {
            return i;
        }
    }
    return 0;
}
