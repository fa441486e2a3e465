#include "procfs/resident.h"

#include <fcntl.h>
#include <unistd.h>

#define PRESENT_OR_SWAPPED (3ULL << 62)
#define ENTRIES 2048

int st_pagemap_open(const struct st_procfs *process)
{
    char path[ST_PROCFS_PATH_SIZE];
    return open(st_procfs_path(process, "pagemap", path), O_RDONLY | O_CLOEXEC);
}

void st_pagemap_close(int pagemap)
{
    if (pagemap >= 0) {
        close(pagemap);
    }
}

bool st_each_touched_run(int pagemap, uint64_t start, uint64_t end,
                         bool (*visit)(void *context, uint64_t start, uint64_t end), void *context)
{
    const uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE);
    uint64_t entries[ENTRIES];
    uint64_t run = start;
    for (uint64_t at = start; at + page <= end;) {
        size_t size = st_min((end - at) / page, ENTRIES) * sizeof *entries;
        if (pread(pagemap, entries, size, (off_t)(at / page * sizeof *entries)) != (ssize_t)size) {
            break;
        }
        for (size_t i = 0; i < size / sizeof *entries; i++, at += page) {
            if (!(entries[i] & PRESENT_OR_SWAPPED)) {
                if (run < at && !visit(context, run, at)) {
                    return false;
                }
                run = at + page;
            }
        }
    }
    return run >= end || visit(context, run, end);
}
