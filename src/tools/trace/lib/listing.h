/* Instructions as lines of text or JSON: disassembled, with names, effects and traps. */
#pragma once

#include "base/buffer.h"
#include "tools/trace/lib/program/program.h"
#include "tools/trace/reader.h"

enum st_listing_style {
    ST_LISTING_TEXT,
    ST_LISTING_JSON,
};

/* Set the first members and zero the rest. All batches share one code. One thread at a time. */
struct st_lister {
    struct st_buffer *out; /* it fails if memory is out */
    struct st_trace_program *program;
    const struct st_trace_facts *facts;
    enum st_listing_style style;
    bool has_mark;
    uint64_t marked_index;

    /* The rest is private. What is the same each time that a step runs is written once. */
    struct st_buffer texts;
    ST_VEC(struct st_listed_step) steps;
    uint32_t refusals; /* the program's, when those were written */
    uint32_t hart;
    bool is_open;   /* the last JSON object may get more keys */
    bool has_traps; /* and its list of traps more items */
};

/* Lists the positions from `first` up to `end`, and the batch's trap if that is its end. */
void st_list_batch(struct st_lister *lister, const struct st_batch *batch, uint32_t first,
                   uint32_t end);

/* Ends the last line. `more_keys` go into it if it is JSON; each begins with a comma. */
void st_lister_finish(struct st_lister *lister, struct st_slice more_keys);
void st_lister_free(struct st_lister *lister);

ST_INLINE void st_put_access_size(struct st_buffer *out, const struct st_access *access,
                                  const char *if_unknown)
{
    if (ST_LIKELY(access->size)) {
        st_put_decimal(out, access->size);
    } else {
        st_put(out, if_unknown);
    }
}

/* The keys "function", "reason", "inlined", "file" and "line", each after a comma. */
void st_put_json_place(struct st_buffer *out, const struct symtrail_result *result);
