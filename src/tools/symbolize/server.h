/* `symbolize` and `normalize`: lines of addresses are taken one by one, and answered in batches. */
#pragma once

#include <sys/types.h>

#include "io/output.h"
#include "locate/watch.h"
#include "symbolize/symbolizer.h"

#define ST_NO_CACHE_BOUND UINT32_MAX

/* The addresses are of `file`, or else of `pid`, or else normalized, or else of the kernel. */
struct st_symbolize_request {
    const char *file;
    const char *section;   /* of `file`; or NULL */
    uint32_t lookup_flags; /* of symtrail_lookup */
    pid_t pid;
    bool is_normalized;
    struct symtrail_kernel_options kernel;
    uint64_t cache_mib; /* to keep between batches, or ST_NO_CACHE_BOUND */
    bool is_json;
};

/* Set the first two members, and zero the rest. */
struct st_symbolize_server {
    struct st_symbolize_request request;
    const struct st_output *output;
    st_u64s addresses; /* not answered yet; for normalized input, the numbers of its records */

    bool is_last_batch;

    /* The rest is private. */
    struct symtrail *symbolizer;
    struct symtrail_source *source;
    struct st_buffer room;
    struct st_watch watch; /* of request.file */
    bool is_file_lost;
    bool has_symbol_offsets; /* among the addresses, which are then of the file as it was */
};

/* Close it even if this fails. */
bool st_symbolize_open(struct st_symbolize_server *server, struct symtrail *symbolizer,
                       struct st_error *err);
void st_symbolize_close(struct st_symbolize_server *server);

/* In these three, `context` is the server. The first is false for a malformed line. */
bool st_symbolize_take(void *context, struct st_slice line, struct st_error *err);
bool st_symbolize_answer(void *context, struct st_error *err);

/* Answers a process's addresses with lines of print/normalized.h, in place of names. */
bool st_symbolize_normalize(void *context, struct st_error *err);
