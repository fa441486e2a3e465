#include "locate/watch.h"

#include <unistd.h>

#include "base/path.h"
#include "base/scan.h"
#include "procfs/maps.h"

#define MAX_MAPS (256 * ST_MIB)

bool st_watch_begin(struct st_watch *watch, const char *name, struct st_error *err)
{
    st_watch_end(watch);
    size_t whole = strlen(name);
    const char *colon = strrchr(name, ':');
    size_t lengths[] = {whole, strcspn(name, "!"), colon ? (size_t)(colon - name) : whole, whole};
    for (size_t i = 0; i < ST_COUNT(lengths); i++) {
        free(watch->path);
        watch->path = strndup(name, lengths[i]);
        if (!watch->path || stat(watch->path, &watch->seen) == 0) {
            break;
        }
    }
    return watch->path || st_fail_memory(err);
}

void st_watch_end(struct st_watch *watch)
{
    free(watch->path);
    *watch = (struct st_watch){0};
}

/* On overlayfs and btrfs the maps have another device than stat, so the file's name stands in. */
static bool is_mapping_of(const struct st_mapping *mapping, const struct stat *file,
                          const char *path)
{
    return mapping->inode == file->st_ino && (mapping->flags & ST_MAPPING_EXECUTE) &&
           (mapping->device == file->st_dev ||
            st_path_shared_tail(mapping->path, st_slice_of(path)) > 0);
}

static bool parent_runs_only_old(const struct st_watch *watch, const struct stat *new)
{
    struct st_path path;
    struct st_error ignored;
    ST_AUTO_FREE st_bytes text = {0};
    bool runs_old = false;
    bool runs_new = false;
    st_path_format(&path, "/proc/%d/maps", getppid());
    if (st_read_whole(path.text, MAX_MAPS, &text, &ignored)) {
        struct st_slice rest = {(const char *)text.items, text.count};
        for (struct st_mapping mapping; st_parse_mapping(st_scan_until(&rest, '\n'), &mapping);) {
            runs_old |= is_mapping_of(&mapping, &watch->seen, watch->path);
            runs_new |= is_mapping_of(&mapping, new, watch->path);
        }
    }
    return runs_old && !runs_new;
}

static bool is_input_saved(void)
{
    struct stat input;
    return fstat(STDIN_FILENO, &input) == 0 && S_ISREG(input.st_mode);
}

bool st_watch_is_outdated(const struct st_watch *watch)
{
    struct stat now;
    return watch->path && stat(watch->path, &now) == 0 && !st_is_same_version(&now, &watch->seen) &&
           !is_input_saved() && !parent_runs_only_old(watch, &now);
}

void st_watch_warn(const struct st_watch *watch, const struct st_warner *warner)
{
    st_warn(warner, "%s has changed; later addresses are taken to be the new file's", watch->path);
}
