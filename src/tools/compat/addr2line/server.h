/* GNU addr2line's protocol. Lines are taken one by one, and answered as one batch. */
#pragma once

#include "locate/watch.h"
#include "print/gnu.h"
#include "symbolize/symbolizer.h"
#include "symbolize/variables.h"

/* Set the first members, and zero the rest. */
struct st_addr2line {
    const char *file;
    const char *section; /* the numbers are offsets in it; or NULL */
    struct st_demangling demangling;
    struct st_gnu_style style;

    /* The rest is private. */
    struct symtrail *symbolizer;
    struct st_watch watch;
    struct symtrail_source *source; /* NULL while what has replaced the file cannot be opened */
    struct st_module *module;       /* these two are set with it */
    struct st_variables variables;
    st_u64s addresses;
    ST_VEC(bool) is_address; /* false for a line such as perf's ",", even where 0 is code */
};

/* Close it even if this fails. */
bool st_addr2line_open(struct st_addr2line *server, struct symtrail *symbolizer,
                       struct st_error *err);
void st_addr2line_close(struct st_addr2line *server);

/* In these two, `context` is the server. No line is refused, and answers go to standard output. */
bool st_addr2line_take(void *context, struct st_slice line, struct st_error *err);
bool st_addr2line_answer(void *context, struct st_error *err);
