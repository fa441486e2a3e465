/* Paths, also those of another machine or mount namespace, whose root is some folder of ours. */
#pragma once

#include <dirent.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/cursor.h"

struct st_path {
    char text[PATH_MAX];
};

/* False, with an empty path, if the result is too long to name a file. */
bool st_path_format(struct st_path *path, const char *format, ...) ST_PRINTF(2);

/* What precedes the last slash; "." if there is none. */
struct st_slice st_dir_name(struct st_slice path);

/* Whether the path is the folder or lies in it, going by their text. */
bool st_path_is_under(const char *path, const char *folder);

/* How many whole components two paths share at their ends. */
unsigned st_path_shared_tail(struct st_slice a, struct st_slice b);

/*
 * Follows the symbolic links in `inner` as if `root` were "/", so that neither an absolute link
 * nor ".." leads out of it. The result begins with `root`. False if there is no such file.
 */
bool st_path_resolve(struct st_path *path, struct st_slice root, const char *inner);

/* A filter for scandir, which leaves out "." and "..". */
int st_is_folder_member(const struct dirent *entry);
