/* A progress bar on standard error, if that is a terminal. Any thread may use it. */
#pragma once

#include <pthread.h>

#include "base/macros.h"

struct st_progress {
    pthread_mutex_t lock;
    bool is_enabled;
    bool is_drawn;
    size_t percent; /* as last drawn */
};

void st_progress_init(struct st_progress *progress);
void st_progress_show(struct st_progress *progress, size_t done, size_t total);

/* Takes the bar off the line, for other output or for good. */
void st_progress_hide(struct st_progress *progress);

/* st_cli_say, clear of the bar. */
void st_progress_say(struct st_progress *progress, const char *opening, const char *message);
