#include "tools/profile/kernel_opener.h"

#include "base/parallel.h"
#include "symbolize/kernel/kernel.h"

static void *open_kernel(void *context)
{
    struct st_kernel_opener *opener = context;
    struct symtrail_kernel_options options = {.kallsyms = opener->saved_list};
    struct st_kernel_hints hints = {opener->saved_id};
    opener->kernel = st_kernel_source_open(opener->symbolizer, &options, &hints, &opener->err);

    /* Whoever saved the list may have been shown no addresses. */
    if (!opener->kernel && st_is_running_kernel(&opener->saved_id)) {
        options.kallsyms = NULL;
        opener->kernel = st_kernel_source_open(opener->symbolizer, &options, &hints, &opener->err);
    }
    return NULL;
}

void st_kernel_opener_begin(struct st_kernel_opener *opener, struct symtrail *symbolizer)
{
    if (!opener->has_begun && symbolizer->settings.jobs > 1) {
        opener->symbolizer = symbolizer;
        opener->has_thread = st_start_thread(&opener->thread, NULL, open_kernel, opener) == 0;
        opener->has_begun = opener->has_thread;
    }
}

static void join(struct st_kernel_opener *opener)
{
    if (opener->has_thread) {
        pthread_join(opener->thread, NULL);
        opener->has_thread = false;
    }
}

struct symtrail_source *st_kernel_opener_get(struct st_kernel_opener *opener,
                                             struct symtrail *symbolizer, struct st_error *err)
{
    join(opener);
    if (!opener->has_begun) {
        opener->has_begun = true;
        opener->symbolizer = symbolizer;
        open_kernel(opener);
    }
    if (!opener->kernel) {
        *err = opener->err;
    }
    return opener->kernel;
}

void st_kernel_opener_free(struct st_kernel_opener *opener)
{
    join(opener);
    symtrail_close(opener->kernel);
}
