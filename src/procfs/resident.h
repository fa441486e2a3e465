/* Which pages a process has ever touched, from /proc/PID/pagemap. */
#pragma once

#include "procfs/procfs.h"

/* A descriptor, or -1. */
int st_pagemap_open(const struct st_procfs *process);
void st_pagemap_close(int pagemap);

/*
 * Calls `visit` with each run of pages that are in memory or in swap, until that returns false.
 * Where the kernel does not tell, all pages count.
 */
bool st_each_touched_run(int pagemap, uint64_t start, uint64_t end,
                         bool (*visit)(void *context, uint64_t start, uint64_t end), void *context);
