/* One line of llvm-symbolizer's input: [CODE|DATA|FRAME] [MODULE] (ADDRESS | SYMBOL[+OFFSET]). */
#pragma once

#include "base/cursor.h"
#include "base/error.h"

enum st_llvm_command {
    ST_LLVM_CODE,
    ST_LLVM_DATA,
    ST_LLVM_FRAME,
};

struct st_llvm_syntax {
    bool has_module; /* the command line names it, so that no line does */
    bool is_hex;     /* numbers are, even without 0x */
};

/* The slices are parts of the line. */
struct st_llvm_request {
    enum st_llvm_command command;
    struct st_slice module;
    bool is_build_id;
    struct st_slice symbol; /* empty for an address */
    uint64_t number;        /* the address, or the offset from the symbol */
};

/* On failure, *out has the module if the line got that far. */
bool st_llvm_parse_request(struct st_slice line, struct st_llvm_syntax syntax,
                           struct st_llvm_request *out, struct st_error *err);

/* All of the text as a number: decimal, or after 0x, 0b, 0o or 0, in that base. */
bool st_llvm_parse_number(struct st_slice text, uint64_t *number);
