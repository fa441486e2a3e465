/* A copy of those pages of a process's generated code that samples have led to. */
#pragma once

#include "base/map.h"
#include "base/vec.h"

/* Set `pid`, and zero the rest. */
struct st_code_copy {
    uint32_t pid; /* 0 once the process is gone; what was copied can still be read */
    struct st_map by_number;
    ST_VEC(struct st_code_page *) pages;
};

void st_code_copy_free(struct st_code_copy *copy);

/*
 * Reads bytes as they were at some moment since `time_ns`, or else as they were last seen. It fails
 * where the process may not be traced.
 */
bool st_code_copy_read(struct st_code_copy *copy, uint64_t time_ns, uint64_t runtime_addr, void *to,
                       size_t size);
