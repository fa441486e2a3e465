/* Private to cause/: the thread that died, and the witnesses that can tell why. */
#pragma once

#include "target/core/core.h"
#include "target/target.h"
#include "tools/crash/model.h"

/* A longer message is cut. */
#define ST_LONGEST_MESSAGE 4096

struct st_death_frame {
    struct st_frame state;
    const struct st_crash_frame *named;
};

struct st_death {
    struct st_crash *crash;
    const struct st_core *core;
    struct st_memory memory;
    ST_VEC(struct st_death_frame) frames; /* the top of the stack, without tail calls */
};

/* A word of the machine, or 0 if it cannot be read. */
uint64_t st_death_word(const struct st_death *death, uint64_t runtime_addr);

/* The innermost frame that has a function of the list (see st_is_listed), or NULL. */
const struct st_death_frame *st_death_find(const struct st_death *death, const char *const *names);

/* Whether an address is in a file's mapping that cannot be written to. */
bool st_death_is_constant(const struct st_death *death, uint64_t runtime_addr);

/*
 * These give a string in the crash, without the white space at its end; or NULL if the bytes are
 * unreadable, none, or no text.
 */
const char *st_death_text(struct st_death *death, uint64_t runtime_addr, uint64_t length);
const char *st_death_c_string(struct st_death *death, uint64_t runtime_addr);

/* A signal, and the registers that it interrupted. */
struct st_delivered_signal {
    struct st_core_signal info;
    struct st_registers registers;
};

/* Each witness gives a phrase in the crash, or NULL if it has no evidence. */

/* fault.c */
const char *st_describe_signal(struct st_death *death, const struct st_delivered_signal *signal);

/* The addresses that the instruction at the pc uses, with the targets of its jumps. */
size_t st_addresses_used(const struct st_death *death, const struct st_registers *registers,
                         uint64_t addresses[3]);

/* handler.c: the signal whose handler is outermost on the stack. False if that cannot be told. */
bool st_find_first_signal(struct st_death *death, struct st_delivered_signal *signal);

/* exception.c */
const char *st_describe_exception(struct st_death *death);

/* panics.c */
const char *st_describe_rust_panic(struct st_death *death);
const char *st_describe_go_panic(struct st_death *death);
