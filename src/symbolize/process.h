/* A running process as a source. Before each batch it checks the mappings that the batch needs. */
#pragma once

#include <sys/types.h>

#include "symbolize/address_space.h"

/* symtrail_open_process with our own kind of error. */
struct symtrail_source *st_process_source_open(struct symtrail *symbolizer, pid_t pid,
                                               struct st_error *err);

/* The source's mappings, as of its opening or the last lookup that found them changed. */
struct st_address_space *st_process_source_space(struct symtrail_source *source);

/* Whether those are of a program that is gone, by an exec or an exit. */
bool st_process_source_is_outdated(struct symtrail_source *source);

/* After a failed lookup: if the process has exited or is closed to us, says that in err. False. */
bool st_process_source_explain(struct symtrail_source *source, struct st_error *err);
