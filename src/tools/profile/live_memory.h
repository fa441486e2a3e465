/*
 * Reading the stack of a thread that is off its processor, which takes ptrace permission. The
 * thread is not stopped, so whoever reads must find out afterwards whether it has run meanwhile.
 */
#pragma once

#include "arch/arch.h"
#include "arch/memory.h"

#define ST_LIVE_PAGE 4096

/* Set `tid`, and zero the rest. */
struct st_live_memory {
    uint32_t tid;
    uint64_t page_addr; /* of the page that was read last, or 0 */
    uint8_t page[ST_LIVE_PAGE];
};

enum st_memory_status st_live_read(struct st_live_memory *live, uint64_t runtime_addr, void *to,
                                   size_t size);

/* Reads from each page in a range, so that the kernel maps those that were never touched. */
void st_live_touch(uint32_t tid, uint64_t from, uint64_t to);

/* The pc and the stack pointer of a blocked thread, from /proc. False for one that can run. */
bool st_read_blocked_registers(uint32_t pid, uint32_t tid, const struct st_arch *arch,
                               struct st_registers *registers);
