/* Opening units for formats/dwarf/die.h, wherever their DIEs are. One thread uses a reader. */
#pragma once

#include "base/text.h"
#include "formats/dwarf/build.h"
#include "formats/dwarf/die.h"

/* Zero it, and set the first two members. */
struct st_die_reader {
    const struct st_dwarf_reader *reader;
    struct st_arena *arena; /* for paths */
    bool out_of_memory;     /* it sticks */

    /* The rest is private. */
    struct st_dwarf_scratch scratch;
    struct st_builder builder;
    uint64_t line_table; /* the key of the one in the scratch */
    struct st_map paths;
};

void st_die_reader_free(struct st_die_reader *die_reader);

/* It hears of a unit's root DIE, which lasts until it returns. */
typedef void st_unit_visitor(const struct st_die *root, void *context);

/*
 * Visits the unit at `offset`, or its split unit if it has one. A broken unit is passed over.
 * Returns the unit's size, or 0 if not even that can be read.
 */
uint64_t st_die_reader_visit(struct st_die_reader *die_reader, uint64_t offset,
                             st_unit_visitor *visitor, void *context);
void st_die_reader_visit_all(struct st_die_reader *die_reader, st_unit_visitor *visit,
                             void *context);

struct st_declaration {
    uint32_t line;
    const struct st_text *path; /* NULL if unknown */
};

struct st_declaration st_die_reader_declaration(struct st_die_reader *die_reader,
                                                const struct st_die *die);

/* The checksum of one of the unit's source files, until the DIE reader is used again; or NULL. */
const uint8_t *st_die_reader_file_md5(struct st_die_reader *die_reader, const struct st_unit *unit,
                                      struct st_slice path);
