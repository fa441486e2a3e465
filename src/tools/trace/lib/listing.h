/* Instructions as lines of text or JSON: disassembled, with names, effects and traps. */
#pragma once

#include "tools/trace/lib/batch.h"
#include "tools/trace/lib/facts.h"
#include "tools/trace/lib/program/program.h"

#define ST_MAX_RING 10000000 /* the most instructions that are kept to be listed */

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
    struct st_buffer scratch;
    struct st_json json; /* the last object stays open for more keys, and its list of traps too */
};

/* Lists the positions from `first` up to `end`, and the batch's trap if that is its end. */
void st_list_batch(struct st_lister *lister, const struct st_batch *batch, uint32_t first,
                   uint32_t end);

/* The writer of the last JSON object, for more keys; or NULL if there is none. */
struct st_json *st_lister_last_object(struct st_lister *lister);

/* Ends the last line. */
void st_lister_finish(struct st_lister *lister);
void st_lister_free(struct st_lister *lister);

ST_INLINE bool st_has_place(const struct symtrail_result *result)
{
    return result->symbol || result->frame.function || result->reason == SYMTRAIL_MODULE_MISMATCHED;
}

/* "main > inlined app.c:7", for a result that has a place. */
void st_put_place(struct st_buffer *out, const struct symtrail_result *result);

/* An x or f register, or a CSR, as batch.h numbers them. */
void st_put_register(struct st_buffer *out, uint32_t reg);

/* "name" or "name+0x10". */
void st_put_variable(struct st_buffer *out, const struct st_trace_symbol *variable,
                     uint64_t address);

/* Harts and sizes are mostly one digit, which is far cheaper to write than a number. */
ST_INLINE void st_put_small(struct st_buffer *out, uint64_t value)
{
    if (ST_LIKELY(value < 10)) {
        st_put_char(out, (char)('0' + value));
    } else {
        st_put_decimal(out, value);
    }
}

/* At most ST_SLACK of them. */
ST_INLINE void st_put_spaces(struct st_buffer *out, size_t count)
{
    char *at = st_buffer_room(out, count);
    if (ST_LIKELY(at)) {
        memset(at, ' ', ST_SLACK);
        st_buffer_keep(out, at + count);
    }
}

/* The keys "op", "address" and "size". */
ST_INLINE void st_json_access(struct st_json *json, const struct st_access *access)
{
    if (access->op == ST_STORE) {
        st_json_word(json, "op", "store");
    } else {
        st_json_word(json, "op", "load");
    }
    st_json_address(json, "address", access->address);
    if (ST_LIKELY(access->size)) {
        st_put_small(st_json_value(json, "size"), access->size);
    } else {
        st_json_null(json, "size");
    }
}

/* The keys "function", "reason", "inlined", "file" and "line". */
void st_json_source(struct st_json *json, const struct symtrail_result *result);

struct st_calls;

/* The stack of a hart that is at `pc`: a line for each frame, inlined ones too, under a heading. */
void st_put_stack(struct st_buffer *out, const struct st_trace_program *program,
                  const struct st_calls *calls, uint32_t hart, uint64_t pc);

/* The same as the key "stack". */
void st_json_stack(struct st_json *json, const struct st_trace_program *program,
                   const struct st_calls *calls, uint32_t hart, uint64_t pc);
