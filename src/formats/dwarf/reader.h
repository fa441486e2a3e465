/* DWARF as a source of tables. */
#pragma once

#include "formats/dwarf/dwarf.h"
#include "table/reader.h"

/* What the reader asks of its owner, who knows where files are. Any thread may call these. */
struct st_dwarf_host {
    void *context;

    /* The program's .dwp package, which stays the owner's; or NULL. */
    struct st_dwarf *(*package)(void *context);

    /* Calls `use` with each file that may be this .dwo file, until one call returns true. */
    bool (*each_split_file)(void *context, struct st_slice directory, struct st_slice name,
                            bool (*use)(const struct st_file *file, void *argument),
                            void *argument);
};

struct st_dwarf_options {
    struct st_dwarf_host host;
    bool short_names;     /* DW_AT_name, even where there is a linkage name */
    bool skips_line_zero; /* see ST_APPROXIMATE */
};

/* The DWARF, the code and the warner must outlive the reader. NULL when memory is out. */
struct st_reader *st_dwarf_reader_open(struct st_dwarf *dwarf, const struct st_module_code *code,
                                       const struct st_dwarf_options *options,
                                       const struct st_warner *warner);
