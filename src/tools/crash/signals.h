/* Linux's signals, as x86, Arm and RISC-V all number them. */
#pragma once

#include "base/cursor.h"

enum {
    ST_SIGABRT = 6,
    ST_SIGFPE = 8,
    ST_SIGSEGV = 11,
    ST_LAST_SIGNAL = 64,
};

/* The name without "SIG", or NULL. */
const char *st_signal_name(unsigned number);

/* The signal that a word such as "11", "SEGV" or "SIGSEGV" stands for, or 0. */
unsigned st_signal_of(struct st_slice word);
