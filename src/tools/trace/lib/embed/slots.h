/* The instructions that a simulator has left in a trace's slots, as each consumer gets them. */
#pragma once

#include "arch/riscv/encoding.h"

#include "tools/trace/lib/batch.h"

/* They are as the simulator gave them: a pc may be sign-extended, and bits may run on. */
struct st_slots {
    const uint64_t *pcs;
    const uint32_t *bits; /* readable up to a multiple of 64 */
    size_t count;
    uint64_t pc_mask;
    uint32_t hart;
    const struct st_timing *timings; /* or NULL */
};

ST_INLINE uint64_t st_slot_pc(const struct st_slots *slots, size_t i)
{
    return slots->pcs[i] & slots->pc_mask;
}

ST_INLINE uint32_t st_slot_bits(const struct st_slots *slots, size_t i)
{
    return st_rv_trim(slots->bits[i]);
}
