/* Private to formats/dwarf/: the reader's state, and the two jobs that formats/dwarf/reader.c hands
 * on. */
#pragma once

#include "formats/dwarf/reader.h"
#include "formats/dwarf/scopes.h"

struct st_dwarf_reader {
    struct st_reader base;
    struct st_dwarf *dwarf;
    struct st_dwarf_options options;
};

/* One thread's working memory. A zeroed one is ready. */
struct st_dwarf_scratch {
    struct st_read_buffer info;
    struct st_abbrev_store abbrevs;
    struct st_unit compiled_for; /* the unit whose abbreviations the store holds, if any */
    struct st_line_header lines;
    struct st_scope_search scopes;
    struct st_map names;
    struct st_read_buffer split_info;
    struct st_abbrev_store split_abbrevs;
};

void st_dwarf_scratch_free(struct st_dwarf_scratch *scratch);

/* Reads the whole unit at `offset` into the scratch, and its root DIE. */
bool st_dwarf_open_unit(struct st_dwarf *dwarf, uint64_t offset, struct st_dwarf_scratch *scratch,
                        struct st_unit *unit, struct st_error *err);

/* Fills the job's builder from the unit at job->key. */
bool st_dwarf_build_table(const struct st_dwarf_reader *reader, const struct st_cu_job *job,
                          struct st_error *err);

/* Lists the units that .debug_aranges omits, by their own ranges. False when memory is out. */
bool st_dwarf_scan_cus(const struct st_dwarf_reader *reader, struct st_listing *out);
