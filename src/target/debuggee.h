/*
 * A stopped target that someone else runs: a machine behind a GDB stub, or whatever GDB debugs.
 *
 * Once the way to it has failed, every call fails, and `check` gives the cause.
 */
#pragma once

#include "arch/memory.h"
#include "arch/thread.h"
#include "base/buffer.h"

/* The values of RISC-V's `priv`, and one for targets that have no such register. */
enum st_privilege {
    ST_PRIVILEGE_USER = 0,
    ST_PRIVILEGE_SUPERVISOR = 1,
    ST_PRIVILEGE_MACHINE = 3,
    ST_PRIVILEGE_NONE = 4,
};

/* A thread of a process, or a hart of a machine. */
struct st_hart {
    struct st_thread thread;
    enum st_privilege privilege;
    uint64_t satp; /* 0 if it has none */
};

struct st_debuggee {
    void *context;
    const char *name; /* for people: "localhost:1234", "process 12 (app)" */

    /* Replaces the list. */
    bool (*list_threads)(void *context, st_u64s *ids);

    /* Fills all of *hart, with the registers named `priv` and `satp` where the target has them. */
    bool (*read_hart)(void *context, uint64_t id, struct st_hart *hart);

    /* Optional: a register by GDB's name for it, such as "sepc". False if there is none. */
    bool (*read_register)(void *context, uint64_t id, const char *name, uint64_t *value);

    /* Memory as that thread sees it now, without the breakpoints in it. */
    enum st_memory_status (*read)(void *context, uint64_t id, uint64_t runtime_addr, void *to,
                                  size_t size);

    /* Optional. Without it, only the address spaces that the harts are in can be read. */
    enum st_memory_status (*read_physical)(void *context, uint64_t physical_addr, void *to,
                                           size_t size);

    /*
     * For all threads and address spaces; never twice at one address. `size` is that of the
     * instruction on RISC-V. Both are NULL for a core.
     */
    bool (*set_breakpoint)(void *context, uint64_t runtime_addr, unsigned size);
    bool (*clear_breakpoint)(void *context, uint64_t runtime_addr, unsigned size);

    /* False, with the cause, once the way to the target has failed. */
    bool (*check)(void *context, struct st_error *err);

    /* Optional: appends the output of a command of QEMU's monitor, which tells RAM from devices. */
    bool (*monitor)(void *context, const char *command, struct st_buffer *out);

    /* 0 to go by the programs. */
    unsigned word_size;
    uint16_t machine; /* an EM_ number */
};
