/* Breakpad's text symbol files, as Google's and Mozilla's dump_syms write them. */
#pragma once

#include "base/buffer.h"
#include "formats/elf/elf.h"
#include "table/function_list.h"

/* A line record, or one range of an INLINE record. */
struct st_breakpad_range {
    uint32_t start; /* from the function's start */
    uint32_t end;
    uint32_t file; /* the numbers that FILE and INLINE_ORIGIN records define */
    uint32_t line;
};

struct st_breakpad_call {
    struct st_breakpad_range range;
    uint32_t origin;
    uint32_t depth;
};

/* Where a function's records begin. They end where the next one's do. */
struct st_breakpad_body {
    size_t first_line;
    size_t first_call;
};

struct st_breakpad {
    struct st_function_list
        function_list; /* a function's place is the number of its body, from 1 */
    struct st_build_id build_id;
    uint64_t least_image_base; /* if the program is not position-independent; 0 for a library */
    bool has_functions;        /* without a FUNC record, it was made from a stripped file */

    /* The rest is private. */
    ST_VEC(struct st_breakpad_body) bodies;
    ST_VEC(struct st_breakpad_range) lines; /* by start, within a function */
    ST_VEC(struct st_breakpad_call) calls;  /* the same */
    struct st_map files;                    /* from numbers to offsets in `strings` */
    struct st_map origins;
    struct st_buffer strings;
    struct st_lazy_section names;
};

/* Whether one of the first lines is a MODULE record. */
bool st_breakpad_has_magic(const uint8_t *bytes, size_t size);

/* Whether an INFO CODE_ID record follows it there. */
bool st_breakpad_build_id(const uint8_t *bytes, size_t size, struct st_build_id *id);

typedef bool st_breakpad_visitor(void *context, struct st_slice record, struct st_error *err);

/* Visits each line, without the blanks around it, until one fails. Errors name the line. */
bool st_breakpad_each_record(const struct st_file *file, st_breakpad_visitor *visit, void *context,
                             struct st_error *err);

/* Reads all but the unwind rules, for which there is cfi.h. Call st_function_list_init first.
 * Errors name the line. */
bool st_breakpad_read(struct st_breakpad *breakpad, const struct st_file *file,
                      struct st_error *err);
