/* Which lock each thread is blocked on, who holds that, and the deadlocks among them. */
#pragma once

#include "target/target.h"
#include "tools/crash/model.h"

#define ST_FUTEX_WORDS_BEFORE 3
#define ST_FUTEX_WORDS 12

/* A thread that is in the system call `futex`, by its arguments. */
struct st_futex_wait {
    uint64_t tid;
    uint64_t addr;
    uint32_t operation;
    uint32_t expected;
    bool has_timeout;
    bool is_private;
    uint32_t words[ST_FUTEX_WORDS]; /* the memory around `addr`, as it was then; 0 if unreadable */
};

typedef ST_VEC(struct st_futex_wait) st_futex_waits;

/* Adds a thread to the list if it may be in such a call. */
void st_note_futex_wait(st_futex_waits *waits, struct st_target *target,
                        const struct st_thread *thread);

/* Appends "waits for mutex NAME at 0x..., which thread 12 holds", with the name unescaped. */
void st_put_lock_wait(struct st_buffer *out, const struct st_crash_wait *wait);

/*
 * Sets `waits_for` of the crash's threads, whose frames have their names, and adds findings.
 * Returns whether there is a cycle, which is a deadlock if all threads were seen at one moment.
 */
bool st_find_lock_waits(struct st_crash *crash, const st_futex_waits *waits);
