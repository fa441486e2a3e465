#include "table/source_path.h"

#include <assert.h>
#include <ctype.h>

static bool is_absolute(struct st_slice path)
{
    bool has_drive = path.length >= 3 && isalpha((uint8_t)path.text[0]) && path.text[1] == ':' &&
                     (path.text[2] == '\\' || path.text[2] == '/');
    return st_slice_starts(path, "/") || st_slice_starts(path, "\\\\") || has_drive;
}

static void push_front(struct st_source_path *path, struct st_slice part)
{
    assert(path->count < ST_COUNT(path->parts));
    path->parts[ST_COUNT(path->parts) - ++path->count] = part;
}

void st_source_path_prepend(struct st_source_path *path, struct st_slice part)
{
    if (part.length == 0 || path->is_absolute) {
        return;
    }
    if (path->count > 0 && !st_slice_ends(part, "/")) {
        push_front(path, st_slice_of("/"));
    }
    push_front(path, part);
    path->is_absolute = is_absolute(part);
}

const struct st_text *st_source_path_join(const struct st_source_path *path, struct st_arena *arena)
{
    return st_text_join(arena, path->parts + ST_COUNT(path->parts) - path->count, path->count);
}
