/* Files from the servers in DEBUGINFOD_URLS, by way of elfutils' client library and its cache. */
#pragma once

#include "base/path.h"
#include "formats/elf/elf.h"

/* The value of DEBUGINFOD_URLS, or NULL if it names no server. */
const char *st_debuginfod_urls(void);

/*
 * Gives the path of the cached copy of an "executable" or a "debuginfo". The code in err is ENOENT
 * if the servers lack it. Other failures are also warned of, once in a while. Any thread may call
 * it.
 */
bool st_debuginfod_fetch(const struct st_build_id *id, const char *kind,
                         const struct st_warner *warner, struct st_path *path,
                         struct st_error *err);
