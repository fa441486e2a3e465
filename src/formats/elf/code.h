/* An ELF file's machine code, and what it says about a return address. Safe from any thread. */
#pragma once

#include "formats/elf/elf.h"

/*
 * Copies the code at an address, up to `size` bytes or the end of its section, and returns how
 * many. That is 0 outside the code, for a NULL file, in an object file, and in a separate debug
 * file.
 */
size_t st_elf_read_code(const struct st_elf *elf, uint64_t elf_addr, void *to, size_t size);

enum st_call_kind {
    ST_CALL_UNKNOWN, /* the code is not at hand, or is for another machine */
    ST_CALL_NONE,
    ST_CALL_INDIRECT, /* or one whose target we do not work out */
    ST_CALL_DIRECT,
};

/* One section of code. Zero it at first; it saves the search from one address to the next. */
struct st_code_span {
    uint64_t elf_addr;
    uint64_t size;
    uint64_t file_offset;
};

/* The call that returns to this address. `target` is set for a direct one. */
enum st_call_kind st_elf_call_in_span(const struct st_elf *elf, struct st_code_span *recent,
                                      uint64_t elf_addr, uint64_t *target);

ST_INLINE enum st_call_kind st_elf_call_before(const struct st_elf *elf, uint64_t elf_addr,
                                               uint64_t *target)
{
    return st_elf_call_in_span(elf, &(struct st_code_span){0}, elf_addr, target);
}

/* An address inside the call that returns to this one. The file may be NULL. */
uint64_t st_elf_addr_in_call(const struct st_elf *elf, uint64_t elf_addr);

/* The reverse, for an address that the writer of a log has moved back. */
uint64_t st_elf_addr_after_call(const struct st_elf *elf, uint64_t elf_addr);

/*
 * False only if the function at `start` has no call of `callee` and no jump out of itself, so that
 * `callee` cannot run as its direct callee or in its place.
 */
bool st_elf_may_reach(const struct st_elf *elf, uint64_t start, uint64_t size, uint64_t callee);

/* Whether the code here is the trampoline that a signal handler returns to. */
bool st_elf_is_signal_return(const struct st_elf *elf, uint64_t elf_addr);
