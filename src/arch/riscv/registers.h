/* The names of RISC-V registers, numbered as in arch/riscv/decode.h. */
#pragma once

#include "base/buffer.h"

/* "zero", "ra", ... "ft11". `reg` is below 64. */
const char *st_rv_register_name(unsigned reg);

/* The number for a name such as "a0", "fp", "x10", "fa0" or "f10"; or -1. */
int st_rv_find_register(struct st_slice name);

/* "mstatus", or "0x7c0" for a CSR with no standard name. */
void st_rv_put_csr(struct st_buffer *out, unsigned csr);

/* The number of the CSR with this name, or -1. */
int st_rv_find_csr(struct st_slice name);

/* "illegal instruction", or NULL. `cause` is without the interrupt bit. */
const char *st_rv_cause_name(uint64_t cause, bool is_interrupt);
