/* An answer to a request of llvm-symbolizer's protocol, and what its three styles share. */
#pragma once

#include "base/buffer.h"
#include "symbolize/chain.h"
#include "symbolize/result.h"
#include "symbolize/variables.h"
#include "tools/compat/llvm/request.h"

enum st_llvm_layout {
    ST_LLVM_LAYOUT_LLVM,
    ST_LLVM_LAYOUT_GNU,
    ST_LLVM_LAYOUT_JSON,
};

enum st_llvm_names {
    ST_LLVM_NAMES_NONE,
    ST_LLVM_NAMES_SHORT,
    ST_LLVM_NAMES_LINKAGE,
};

enum st_llvm_paths {
    ST_LLVM_PATHS_WHOLE,
    ST_LLVM_PATHS_RELATIVE,
    ST_LLVM_PATHS_BASE,
};

struct st_llvm_style {
    enum st_llvm_layout layout;
    enum st_llvm_names names;
    enum st_llvm_paths paths;
    bool addresses;
    bool inlines;
    bool pretty;
    bool verbose;
    bool skips_line_zero;
    bool is_list; /* JSON objects are the elements of one array */
    uint64_t context_lines;
};

/* A name that several symbols have gets an answer in several parts, one for each. */
struct st_llvm_answer {
    enum st_llvm_command command;
    const struct st_text *module;
    struct st_slice symbol; /* as the request has it, if it has no address */
    const char *error;      /* why the module cannot be opened, or NULL */
    bool has_address;
    bool is_first_part;
    bool is_last_part;
    bool opens_list;
    bool closes_list;
    uint64_t address; /* as the request has it */

    struct st_variables *variables; /* of the module; NULL if nothing was looked up */
    uint64_t looked_up;             /* the address in the file */
    const struct symtrail_result *result;
    const struct st_text *outer_name; /* the symbol as LLVM names it, or NULL */
};

/* What is unknown is NULL, empty or 0. */
struct st_llvm_frame {
    const struct st_text *function;
    const struct symtrail_frame *place;
    struct st_slice file; /* the part of place->file to show */
    uint32_t column;
    bool is_approximate;              /* the line is that of earlier code */
    const struct st_text *start_path; /* where the function is declared */
    struct st_slice start_file;       /* the part of that to show */
    uint32_t start_line;
    bool has_start_address;
    uint64_t start_address;
};

/* The frames to show for CODE. There is always one, even if nothing is known of it. */
struct st_llvm_frames {
    const struct st_llvm_style *style;
    const struct st_llvm_answer *answer;
    const struct symtrail_frame *next;
    struct st_chain chain; /* empty unless the style needs it */
};

void st_llvm_frames_begin(struct st_llvm_frames *frames, const struct st_llvm_style *style,
                          const struct st_llvm_answer *answer);
bool st_llvm_frames_next(struct st_llvm_frames *frames, struct st_llvm_frame *out);

/* For DATA and FRAME. */
struct st_datum st_llvm_datum(const struct st_llvm_answer *answer);
void st_llvm_visit_locals(const struct st_llvm_answer *answer, st_local_visitor *visit,
                          void *context);

/* The numbered lines of source around a frame, if the style asks for them and the file is there. */
void st_put_llvm_context(struct st_buffer *out, const struct st_llvm_style *style,
                         const struct symtrail_frame *place);

void st_put_llvm_text(struct st_buffer *out, const struct st_llvm_style *style,
                      const struct st_llvm_answer *answer);
void st_put_llvm_json(struct st_buffer *out, const struct st_llvm_style *style,
                      const struct st_llvm_answer *answer);
