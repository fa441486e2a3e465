/*
 * Noticing that a program which is named by its path has been rebuilt or replaced.
 *
 * A command that answers requests for a long time takes each to mean the file that is at the path
 * by then, as a new command would.
 */
#pragma once

#include "io/file.h"

struct st_watch {
    char *path; /* of the file on disk, or where it is awaited; NULL if nothing is watched */
    struct stat seen;
};

/* Call it before opening `name`, which may be ARCHIVE!MEMBER or PATH:ARCH. It may be called again.
 */
bool st_watch_begin(struct st_watch *watch, const char *name, struct st_error *err);
void st_watch_end(struct st_watch *watch);

/*
 * Whether the name must be opened again. The old file stays in
 * use where the addresses are known to be its own: it was only deleted, they come from a saved
 * file, or our parent still runs it, as a sanitizer does.
 */
bool st_watch_is_outdated(const struct st_watch *watch);

/* Says that the answers are from the new file from now on. */
void st_watch_warn(const struct st_watch *watch, const struct st_warner *warner);
