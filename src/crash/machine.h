/* What a return address means on each machine. */
#pragma once

#include "symbolize/module.h"

/* An address inside the call that returns to this one. */
uint64_t st_address_in_call(const struct st_module *module, uint64_t elf_addr);

/* Whether the code here is the C library's return from a signal handler, which nothing calls. */
bool st_is_signal_return(const struct st_module *module, uint64_t elf_addr);

/* False only if the code before this address is known, and is no call. */
bool st_may_follow_call(const struct st_module *module, uint64_t elf_addr);
