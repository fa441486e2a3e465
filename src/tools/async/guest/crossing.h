/*
 * Private to the session: a hart that is on its way between user mode and the code above it.
 *
 * That code is assembly, so no frames lead from it to the kernel's futures. But it has not left the
 * user's address space, and it has the user's registers in hand.
 */
#pragma once

#include "arch/riscv/decode.h"
#include "tools/async/guest/program.h"

enum st_crossing {
    ST_NOT_CROSSING,
    ST_CROSSING_IN,       /* the registers that it no longer has are in the kernel's trap frame */
    ST_CROSSING_OUT,      /* all of them are */
    ST_CROSSING_FIRMWARE, /* those that it no longer has are lost to us */
};

/* If the hart is crossing, it becomes one in user mode, with the registers that are known. */
enum st_crossing st_cross_to_user(struct st_guest_memory *machine,
                                  const struct st_guest_program *programs, size_t program_count,
                                  struct st_hart *hart);

bool st_writes_csr(const struct st_rv_instruction *op, uint16_t csr);
