/*
 * Is this file the build that ran? The one check that all tools use.
 *
 * Begin a check, give it whatever the input says of the file, and ask for the
 * verdict. A refuted file must give no names: its frames get SYMTRAIL_MODULE_MISMATCHED, and the
 * user gets the reason. Evidence that cannot be held against a file, such as code against a
 * separate debug file, counts for nothing. A check owns no memory, and is for one thread.
 */
#pragma once

#include <time.h>

#include "module/module.h"

enum st_fit {
    ST_FIT_REFUTED,
    ST_FIT_POSSIBLE, /* nothing speaks against the file */
    ST_FIT_CONFIRMED,
};

/* Only the first group may be read. */
struct st_build_check {
    const char *path;
    const struct st_elf *elf; /* NULL for a file of symbols alone */
    bool is_refuted;
    unsigned returns; /* that could be checked */

    const struct st_build_id *id;
    bool is_confirmed;
    bool is_proven; /* by its build id or its code, so that its age says nothing */
    bool is_newer;
    unsigned strays; /* return addresses that follow no call */
    struct st_error why;
};

void st_build_check_begin(struct st_build_check *check, const struct st_module *module);
void st_build_check_begin_elf(struct st_build_check *check, const struct st_elf *elf);

/* The build id of what ran. An empty one says nothing. */
void st_check_build_id(struct st_build_check *check, const struct st_build_id *id);

/*
 * Bytes that were in memory at an ELF address. Only those in the file's code are compared, and x86
 * breakpoints are passed over. Leave out code that may have been patched since it was loaded.
 */
void st_check_code(struct st_build_check *check, uint64_t elf_addr, const void *bytes, size_t size);

/*
 * An executable mapping of `size` bytes, and whether the file has one. Give any code first: if that
 * is the file's, the mapping was only split.
 */
bool st_check_code_mapping(struct st_build_check *check, uint64_t size);

/* A return address that follows a call in the file; see formats/elf/code.h. Two of them confirm it.
 */
void st_check_call(struct st_build_check *check);

/*
 * One that follows none, and is neither a signal's trampoline nor an interrupted pc. It refutes the
 * file unless it `is_loose`, as the last frame of a damaged stack is. Those refute as a majority.
 */
void st_check_stray(struct st_build_check *check, uint64_t elf_addr, bool is_loose);

/*
 * A time by which the program had run. Give it only for a file that was taken from the recorded
 * path: one that the user has named may be a later copy.
 */
void st_check_age(struct st_build_check *check, struct timespec ran_by);

/* For evidence that only the caller can read. The text follows "PATH is another build: ". */
void st_check_refute(struct st_build_check *check, const char *format, ...) ST_PRINTF(2);
void st_check_confirm(struct st_build_check *check);

/* For ST_FIT_REFUTED, `why` names the file and the first evidence against it, under ESTALE. */
enum st_fit st_build_verdict(struct st_build_check *check, struct st_error *why);

ST_INLINE bool st_is_later(struct timespec a, struct timespec b)
{
    return a.tv_sec != b.tv_sec ? a.tv_sec > b.tv_sec : a.tv_nsec > b.tv_nsec;
}

/* Whether an executable segment maps to exactly `size` bytes, and the ELF address of the first. */
bool st_find_code_mapping(const struct st_elf *elf, uint64_t size, uint64_t *elf_addr);
