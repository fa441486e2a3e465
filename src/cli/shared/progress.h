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

/* The rest are callbacks, whose `context` is the bar. */

void st_progress_show(void *context, size_t done, size_t total);

/* Takes the bar off the line, for other output or for good. */
void st_progress_hide(void *context);

/* st_cli_say and st_cli_say_warning, clear of the bar. */
void st_progress_say(void *context, const char *message);
void st_progress_warn(void *context, const char *message);
