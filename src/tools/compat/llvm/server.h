/* llvm-symbolizer's protocol. Requests are taken one by one, and answered as one batch. */
#pragma once

#include "tools/compat/llvm/answer.h"
#include "tools/compat/llvm/modules.h"

struct st_llvm_options {
    struct st_llvm_style style;
    bool is_hex;         /* numbers are, even without 0x */
    uint64_t adjustment; /* it is taken off each address */
    const char *module;  /* that of all requests, or NULL */
    bool is_build_id;
};

/* All of it is private. */
struct st_llvm_server {
    struct st_llvm_options options;
    struct st_llvm_modules modules;
    struct st_llvm_module *only_module;

    /* One of each for every part of an answer that is due. */
    ST_VEC(struct st_llvm_part) parts;
    ST_VEC(struct st_query) queries;
    struct st_buffer symbols; /* the names that they ask for */

    ST_VEC(struct st_llvm_module *) in_batch;
};

/* False if options->module is a file that cannot be opened. It must be freed either way. */
bool st_llvm_server_init(struct st_llvm_server *server, struct symtrail *symbolizer,
                         const struct st_llvm_options *options, struct st_error *err);
void st_llvm_server_free(struct st_llvm_server *server);

/*
 * In these two, `context` is the server. The first is false if there is something to say of the
 * line, which is answered all the same, since a caller waits for that. Answers go to standard
 * output.
 */
bool st_llvm_server_take(void *context, struct st_slice line, struct st_error *err);
bool st_llvm_server_answer(void *context, struct st_error *err);
