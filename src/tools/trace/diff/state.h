/*
 * Private to trace/diff: what one log has told so far, and what kinds of thing it records.
 *
 * One format may be written with or without loads, CSRs and so on. So whether an instruction lacks
 * something, or its whole log does, shows only in the log's other instructions.
 */
#pragma once

#include "arch/riscv/decode.h"
#include "arch/riscv/encoding.h"
#include "tools/trace/diff/input.h"

enum st_record_kind {
    ST_RECORDS_LOADS = ST_LOAD,
    ST_RECORDS_STORES = ST_STORE,
    ST_RECORDS_INTEGERS,
    ST_RECORDS_FLOATS,
    ST_RECORDS_VECTORS,
    ST_RECORDS_TVAL,
    ST_RECORDS_REWRITES,      /* of the value that a register has already */
    ST_RECORDS_CSRS,          /* as CSR instructions write them */
    ST_RECORDS_IMPLICIT_CSRS, /* as other instructions do, but for the next */
    ST_RECORDS_FFLAGS,
    ST_RECORD_KINDS,
};

/* A zeroed one has been told nothing. */
struct st_log_state {
    uint64_t values[ST_WRITE_TARGETS]; /* of a wide register, the lowest 64 bits */
    uint32_t known;                    /* a bit for each integer register that it has written */
    bool knows_status;                 /* a trap changes mstatus, and no log says so */
    unsigned records;                  /* a bit for each enum st_record_kind */
    unsigned fields;                   /* a set of enum st_trace_field that it has had */
};

ST_INLINE enum st_trace_field st_field_of_register(uint32_t reg)
{
    if (reg < ST_FIRST_CSR) {
        return ST_FIELD_REGISTERS;
    }
    return st_is_csr(reg) ? ST_FIELD_CSRS : ST_FIELD_VECTORS;
}

ST_INLINE enum st_trace_field st_field_of_values(enum st_access_op op)
{
    return op == ST_STORE ? ST_FIELD_STORED_VALUES : ST_FIELD_LOADED_VALUES;
}

/* The CSR that stands for all the views of one state: mstatus for sstatus, fcsr for fflags. */
unsigned st_csr_family(unsigned csr);

enum st_record_kind st_kind_of_write(uint32_t reg, uint32_t bits);

/* Takes in what an instruction did. Returns a bit for each kind that it showed. */
unsigned st_state_apply(struct st_log_state *state, const struct st_diff_step *step, unsigned xlen);

/* Looks ahead in both logs, so that `records` is right from the first instruction on. */
void st_states_look_ahead(struct st_log_state states[2], struct st_diff_input sides[2]);
