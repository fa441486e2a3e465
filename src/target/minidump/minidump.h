/*
 * A minidump of a Linux or Android process, as Breakpad, Crashpad, minidump-writer or LLDB writes
 * it. It has what a core has, but of the memory little more than the stacks.
 */
#pragma once

#include "target/core/core.h"

struct st_minidump {
    /* Without the text of /proc/PID/maps, its mappings are only the modules and the stacks. */
    struct st_core *core;
    st_mappings modules; /* whole ones; the program comes first */
};

bool st_is_minidump(const uint8_t *head, size_t size);

/* Close it even if this fails. Errors name the file and the stream. */
bool st_minidump_open(struct st_minidump *dump, const char *path, bool map, struct st_error *err);
void st_minidump_close(struct st_minidump *dump);
