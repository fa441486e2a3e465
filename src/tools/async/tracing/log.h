/* A line for each poll, call and await of a trace, in their order. */
#pragma once

#include "base/path.h"
#include "tools/async/tracing/observer.h"

#define ST_DEEPEST_LOG 32 /* no line is indented more often */

/* Zero it, and set `is_json` for JSON Lines. Its owner takes the lines away, and frees them. */
struct st_async_log {
    struct st_buffer lines;
    bool is_json;

    /* The rest is private. */
    uint64_t count;
    uint64_t first_ns;
    uint32_t last_depth;
    struct st_logged_poll {
        const struct st_function *function;
        uint64_t cid;
    } path[ST_DEEPEST_LOG]; /* the last poll at each depth */
    struct st_path folder;  /* the current one, which text leaves out */
};

/* Logs all that the instances see from now on. The log must outlive them. */
void st_async_log_follow(struct st_async_log *log, struct st_instances *instances);
