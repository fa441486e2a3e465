/* The functions of struct st_arch that x86-64 and i386 share. */
#pragma once

#include "arch/arch.h"

#define ST_X86_BREAKPOINT 0xcc

struct st_call st_x86_call_before(const uint8_t code[ST_CALL_BYTES], uint64_t return_addr);
bool st_x86_may_reach(const uint8_t *code, size_t size, uint64_t callee);
bool st_x86_64_plt_entry(struct st_cursor in, struct st_plt_entry *entry);
bool st_i386_plt_entry(struct st_cursor in, struct st_plt_entry *entry);
