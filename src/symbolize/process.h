/* A running process as a source. Before each batch it checks the mappings that the batch needs. */
#pragma once

#include <sys/types.h>

#include "procfs/procfs.h"
#include "symbolize/address_space.h"

/* symtrail_open_process with our own kind of error. */
struct symtrail_source *st_process_source_open(struct symtrail *symbolizer, pid_t pid,
                                               struct st_error *err);

const struct st_procfs *st_process_source_procfs(struct symtrail_source *source);

/* The source's mappings, as of its opening or the last lookup that found them changed. */
struct st_address_space *st_process_source_space(struct symtrail_source *source);

/* Brings them up to date, and replaces *maps with the text that they were made from. */
bool st_process_source_reload(struct symtrail_source *source, st_bytes *maps, struct st_error *err);

/* Whether those are of a program that is gone, by an exec or an exit. */
bool st_process_source_is_outdated(struct symtrail_source *source);

/* After a failed lookup: if the process has exited or is closed to us, says that in err. False. */
bool st_process_source_explain(struct symtrail_source *source, struct st_error *err);
