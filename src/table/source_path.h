/*
 * A source file's path, collected from its name backwards through its folders, up to the first
 * part that is absolute. `.` and `..` stay: only the file system knows better.
 */
#pragma once

#include "base/text.h"
#include "table/table.h"

/* A zeroed one is empty. */
struct st_source_path {
    struct st_slice parts[2 * ST_FILE_COLUMNS]; /* filled from the end */
    size_t count;
    bool is_absolute; /* by the rules of Unix or of Windows, where it may have been compiled */
};

/* Puts a part in front, unless the path is absolute. It takes at most ST_FILE_COLUMNS of them. */
void st_source_path_prepend(struct st_source_path *path, struct st_slice part);

/* NULL when memory is out. */
const struct st_text *st_source_path_join(const struct st_source_path *path,
                                          struct st_arena *arena);
