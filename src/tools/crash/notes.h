/* Why names are missing and what to do about it, said once per library. Any thread may add. */
#pragma once

#include "base/dict.h"
#include "base/error.h"
#include "tools/crash/model.h"

struct st_notes {
    struct st_warner warner;
    ST_VEC(char *) messages; /* all that the warner has heard */

    /* The rest is private. */
    pthread_mutex_t lock;
    struct st_dict said;
};

void st_notes_init(struct st_notes *notes, const struct st_warner *warner);
void st_notes_free(struct st_notes *notes);

/* Explains what is new about the crash's frames from `first_frame` on. False when memory is out. */
bool st_notes_add(struct st_notes *notes, const struct st_crash *crash, size_t first_frame);
