/* The STACK CFI records of a Breakpad symbol file. Only an unwinder reads them. */
#pragma once

#include "base/buffer.h"
#include "io/file.h"

/* A STACK CFI INIT record, with the records that follow it. */
struct st_breakpad_cfi_entry {
    uint64_t addr; /* from the module's start */
    uint64_t size;
    size_t text_at; /* in `text`: lines of "ADDRESS RULES" */
    size_t text_size;
};

struct st_breakpad_cfi {
    char machine[16];                             /* as the MODULE record names it */
    ST_VEC(struct st_breakpad_cfi_entry) entries; /* by address */
    struct st_buffer text;
};

/* A record that is malformed is left for whoever needs it to find. Free it even on failure. */
bool st_breakpad_read_cfi(struct st_breakpad_cfi *cfi, const struct st_file *file,
                          struct st_error *err);
void st_breakpad_cfi_free(struct st_breakpad_cfi *cfi);
