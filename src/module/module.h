/*
 * A module: one file and its debug data, wherever that is.
 *
 * Opening reads only headers. Everything else is made on first use, published with one atomic
 * store, and kept in the module's arena until it is closed. Any thread may use an open module.
 */
#pragma once

#include <symtrail/symtrail.h>

#include "formats/elf/elf.h"
#include "locate/settings.h"
#include "module/names.h"
#include "table/reader.h"
#include "table/symbols.h"

#define ST_MAX_MODULE_FILES 8

struct st_module;

/* What a kind of file provides besides its reader. */
struct st_module_ops {
    /* Fills the table, warning of what is damaged. It fails only when memory is out. */
    bool (*load_symbols)(struct st_module *module, enum st_space space,
                         struct st_symbol_table *table);

    /* Optional: the same with only the sized symbols of code that hold a point. It never warns. */
    bool (*load_symbols_at)(struct st_module *module, const st_u32s *points,
                            struct st_symbol_table *table);

    void (*close)(struct st_module *module); /* optional */
};

/* Where a text is published once it has been made; NULL until then. */
typedef _Atomic(const struct st_text *) st_text_slot;

/* A unit's table, and what has been resolved of it. See module/inline_scope.h. */
struct st_cu_table {
    _Atomic(const struct st_inline_scope *) *resolved_scopes; /* per scope */
    st_text_slot *paths;                                      /* per file */
    struct st_packed_field row_fields[ST_ROW_COLUMNS];
    enum symtrail_reason reason; /* for its addresses that have a scope and a line */
    bool is_sparse;              /* a row with no scope says nothing; see table/sparse.h */
    struct st_table table;
    st_text_slot *names; /* per function */
};

ST_INLINE bool st_is_whole(const struct st_cu_table *cu_table)
{
    return cu_table && !cu_table->is_sparse;
}

/* The units of one tier. */
struct st_units {
    struct st_cu_map map;
    _Atomic(const struct st_cu_table *) *tables; /* per unit and one more; NULL until it is made */
    atomic_bool *is_claimed;                     /* per unit: a thread is making it whole, or has */
};

struct st_module_symbols {
    struct st_symbol_table table;
    st_text_slot *names; /* per symbol */
    st_text_slot *files;
    _Atomic(const struct st_map *) by_name; /* see module/symbols_by_name.h */
};

struct st_module {
    /* What a warm lookup reads comes first. */
    struct st_module_code code;
    _Atomic(const struct st_units *) tiers[ST_TIERS];
    const char *path;          /* the chars of a text, as a result holds them */
    const char *build_id_text; /* likewise, or NULL */
    _Atomic uint8_t freshness; /* an enum st_freshness */

    /* Set by the file's format when it is opened. */
    const char *format_name; /* for people: "ELF", "GSYM" and so on */
    const struct st_module_ops *ops;
    void *format;             /* the format's own state */
    struct st_reader *reader; /* NULL without debug data */
    struct st_elf *elf;       /* NULL unless the file is ELF; an index has only its headers */
    struct st_layout data;
    struct st_build_id build_id;
    atomic_bool has_bad_debug_data; /* there is some, but none of it can be read */
    bool has_all_symbols;           /* and not just the exported ones */
    uint64_t least_image_base;      /* see st_module_takes_elf_addr */

    /* Tables that stand in front of the format's own, such as an index's; or NULL. */
    const struct st_module_ops *overlay_ops;
    void *overlay;

    const struct st_settings *settings;
    const struct st_file *file;
    struct st_file *other_files[ST_MAX_MODULE_FILES]; /* owned: debug files and the like */
    _Atomic unsigned other_file_count;
    _Atomic(struct st_module_symbols *) symbols[ST_SPACES];
    _Atomic(struct st_unwind_table *) unwind_table; /* made in the arena by unwind/table.h */
    pthread_mutex_t lock; /* for making `tiers`, and for waiting on a unit */
    pthread_cond_t unit_done;
    atomic_bool has_had_batch[ST_TIERS];
    pthread_mutex_t symbols_lock;
    struct st_names names;
    struct st_arena arena;
};

/*
 * Tells the file's format from its content, and uses an index with its build id if there is one.
 * The file and the settings must outlive the module.
 */
struct st_module *st_module_open(const struct st_file *file, const struct st_settings *settings,
                                 struct st_error *err);

/* Like st_module_open, but `reader` and the symbols are those of the file and its debug data. */
struct st_module *st_module_open_unindexed(const struct st_file *file,
                                           const struct st_settings *settings,
                                           struct st_error *err);

/* A module with nothing in it yet, for a caller that has its own format. `file` may be NULL. */
struct st_module *st_module_new(const char *path, const struct st_file *file,
                                const struct st_settings *settings, struct st_error *err);
void st_module_close(struct st_module *module);

/* Sets the path that results and messages show. False when memory is out. */
bool st_module_set_path(struct st_module *module, struct st_slice path);

/* For formats: sets a layout from regions, and frees them. False when memory is out. */
bool st_module_set_layout(struct st_module *module, enum st_space space, st_regions *regions);

/* For formats: sets build_id and its text. False when memory is out. */
bool st_module_set_build_id(struct st_module *module, const struct st_build_id *id);

/* For formats: makes the module close the file, and watch it for changes. */
void st_module_own_file(struct st_module *module, struct st_file *file);

ST_INLINE const struct st_layout *st_module_layout(const struct st_module *module,
                                                   enum st_space space)
{
    return space == ST_SPACE_CODE ? &module->code.layout : &module->data;
}

/*
 * A Breakpad file counts from the program's lowest mapped address, and does not say what that is.
 * It is 0 in a shared library and a position-independent program, and in any other at least
 * least_image_base. That field is 0 where the module's own addresses are ELF addresses.
 *
 * So this tells whether an ELF address can be looked up as it is, given the most that the program's
 * lowest address can be. Any ELF address in the program is such a bound.
 */
ST_INLINE bool st_module_takes_elf_addr(const struct st_module *module, uint64_t most_base)
{
    return module->least_image_base == 0 || most_base < module->least_image_base;
}

/* These make their result on first use. They return NULL when memory is out. */
const struct st_units *st_module_units(struct st_module *module, enum st_tier tier);
struct st_module_symbols *st_module_symbols(struct st_module *module, enum st_space space);

/*
 * A table of only the sized symbols that hold one of a few ascending code offsets, or NULL. Where
 * it names such an offset, the whole table gives the same name: the innermost sized symbol wins
 * there.
 */
struct st_module_symbols *st_module_symbols_at(struct st_module *module, const st_u32s *points);

/*
 * What is read from a file that was written to meanwhile could be anything. So whoever has read
 * from the files says so before publishing, and a lookup checks them before it hands results out.
 */
enum st_freshness {
    ST_FRESH,
    ST_UNCHECKED,
    ST_CHECKING,
    ST_STALE, /* for good */
};

ST_INLINE void st_module_note_read(struct st_module *module)
{
    uint8_t seen = module->freshness;
    while ((seen == ST_FRESH || seen == ST_CHECKING) &&
           !atomic_compare_exchange_weak(&module->freshness, &seen, ST_UNCHECKED)) {
    }
}

/* Whether all that has been read so far came from the files as they were opened. */
bool st_module_check_files(struct st_module *module);

/* Makes it stale, with a warning that the file at this path has changed. */
void st_module_give_up(struct st_module *module, const char *path);
