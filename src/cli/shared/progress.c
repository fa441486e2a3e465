#include "cli/shared/progress.h"

#include <stdio.h>
#include <unistd.h>

#include "cli/command.h"

#define ERASE_LINE "\r\x1b[K"

void st_progress_init(struct st_progress *progress)
{
    const char *terminal = getenv("TERM");
    *progress = (struct st_progress){
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .is_enabled = isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0),
    };
}

void st_progress_show(void *context, size_t done, size_t total)
{
    struct st_progress *progress = context;
    static const char filled[] = "##############################";
    const size_t width = sizeof filled - 1;
    if (!progress->is_enabled || total < 2) {
        return;
    }

    pthread_mutex_lock(&progress->lock);
    size_t percent = 100 * done / total;
    if (!progress->is_drawn || percent != progress->percent) {
        (void)fprintf(stderr, "\r[%-*.*s] %3zu%% %zu/%zu files", (int)width,
                      (int)(width * done / total), filled, percent, done, total);
        progress->is_drawn = true;
        progress->percent = percent;
    }
    pthread_mutex_unlock(&progress->lock);
}

/* `message` may be NULL. */
static void erase_and_say(struct st_progress *progress, const char *opening, const char *message)
{
    pthread_mutex_lock(&progress->lock);
    if (progress->is_drawn) {
        (void)fputs(ERASE_LINE, stderr);
        progress->is_drawn = false;
    }
    if (message) {
        st_cli_say("%s%s", opening, message);
    }
    pthread_mutex_unlock(&progress->lock);
}

void st_progress_hide(void *context)
{
    erase_and_say(context, "", NULL);
}

void st_progress_say(void *context, const char *message)
{
    erase_and_say(context, "", message);
}

void st_progress_warn(void *context, const char *message)
{
    erase_and_say(context, "warning: ", message);
}
