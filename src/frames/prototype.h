/* A function's parameters and result, for a caller that has its registers as it starts or returns.
 */
#pragma once

#include "frames/frames.h"
#include "rust/types.h"

struct st_parameter {
    const char *name; /* NULL for the result */
    const char *type_name;
    struct st_rust_type *type;
    struct st_cursor location; /* at the function's entry; empty if it is optimized out */
};

enum st_prototype_language {
    ST_PROTOTYPE_C,
    ST_PROTOTYPE_CXX,
    ST_PROTOTYPE_RUST,
};

struct st_prototype {
    const struct st_parameter *parameters;
    size_t count;
    struct st_parameter result; /* its type is NULL if there is none */
    enum st_prototype_language language;
    bool has_unnamed;     /* parameters, which the list lacks */
    bool is_as_declared;  /* as far as the debug data says */
    bool may_drop_unused; /* callers may not pass a parameter that has no location */
    bool may_drop_result; /* the optimizer may have left it out, without saying so */
};

/* It lasts as long as the reader. NULL unless a function with described variables starts there. */
const struct st_prototype *st_prototype_at(struct st_frame_reader *reader, uint64_t runtime_addr);

/*
 * A value as text, which lasts until the reader is used again. It is in `bytes` if that is not
 * NULL, and else at the address.
 */
struct st_slice st_value_text(struct st_frame_reader *reader, struct st_memory memory,
                              struct st_rust_type *type, const uint8_t *bytes,
                              uint64_t runtime_addr);
