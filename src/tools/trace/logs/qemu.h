/* Private to trace/logs: the parts of the reader of QEMU's logs. */
#pragma once

#include "tools/trace/logs/log.h"

/* QEMU translates and runs code a block at a time; with -singlestep, a block is one instruction. */
#define ST_QEMU_LONGEST_BLOCK 512

/* What a `Trace` line says. */
struct st_qemu_block {
    uint64_t host; /* where the translation is */
    uint64_t pc;
    uint32_t hart;
    uint32_t most; /* instructions in it, by its flags */
};

/* Which instructions the blocks hold: from `in_asm`, or else from the program. */
struct st_qemu_code {
    struct st_code listed;
    struct st_map by_pc;   /* a listed block plus one, and whether it has yet to run */
    struct st_map by_host; /* a listed block plus one */
    struct st_code walked;
    struct st_map walks; /* by pc: a walked block plus one, and whether it may end sooner */

    /* The listing that is being read. */
    uint64_t pc;
    uint64_t next_pc;
    uint32_t count;
    uint32_t bits[ST_QEMU_LONGEST_BLOCK];

    bool has_unknown; /* a block ran that is in neither */
    uint64_t first_unknown;
};

/* Reads a line of `in_asm`, if it is one. */
bool st_qemu_read_listing(struct st_log *log, struct st_qemu_code *code, struct st_slice line);

/*
 * Adds a block's instructions. Without a listing, that is as many as it can have. Returns whether
 * they are certain: if not, the hart's next line has to settle the block.
 */
bool st_qemu_run_block(struct st_log *log, struct st_qemu_code *code,
                       const struct st_qemu_block *block);

/* Cuts the hart's last block where it has to end, given that the next one starts at `pc`. */
void st_qemu_settle_block(struct st_log *log, uint32_t hart, uint64_t pc);

/* Whether the hart's last block starts at `pc`, and was not taken back. */
bool st_qemu_starts_at(struct st_log *log, uint32_t hart, uint64_t pc);

/* Takes back the instructions from `pc` on, or after it, if the hart's last block has that pc. */
bool st_qemu_cut_block(struct st_log *log, uint32_t hart, uint64_t pc, bool keeps_pc);

void st_qemu_code_free(struct st_qemu_code *code);

/* The registers that `cpu` prints before each block. */
struct st_qemu_registers {
    uint64_t values[ST_FIRST_CSR];
    uint64_t known; /* a bit for each */
};

struct st_qemu_dumps {
    ST_VEC(struct st_qemu_registers) harts;
    uint32_t hart; /* whose dump this is */
    uint32_t rd;   /* what the instruction before it writes */
    size_t behind; /* the events that follow that instruction's writes; 0 if there is none */
};

/* Reads a line of `cpu` or `fpu`, if it is one. What changed becomes writes, if `has_writes`. */
bool st_qemu_read_dump(struct st_log *log, struct st_qemu_dumps *dumps, struct st_slice line,
                       bool has_writes);

/* The lines of the execlog plugin. */
bool st_qemu_is_execlog(struct st_slice line);
bool st_qemu_read_execlog(struct st_log *log, struct st_slice line);
