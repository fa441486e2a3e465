/* Why names are missing and what to do about it, said once per library. Any thread may add. */
#pragma once

#include "base/dict.h"
#include "base/error.h"
#include "tools/crash/model.h"

struct st_hints {
    struct st_warner warner;
    ST_VEC(const char *) messages; /* all that the warner has heard */

    /* The rest is private. */
    pthread_mutex_t lock;
    struct st_dict said;
    struct st_arena arena;
};

void st_hints_init(struct st_hints *hints, const struct st_warner *warner);
void st_hints_free(struct st_hints *hints);

/* Explains what is new about the crash's frames from `first_frame` on.  */
void st_hints_add(struct st_hints *hints, const struct st_crash *crash, size_t first_frame);
