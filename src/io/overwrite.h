/*
 * Keeping an output from replacing a file that the run reads. Many such files are found only along
 * the way: libraries, debug files, sources. So each reader notes what it opens.
 */
#pragma once

#include <sys/stat.h>

#include "base/macros.h"

/* Watches a file that an output is going to replace. Only a command calls it, on one thread. */
void st_watch_for_overwrite(const struct stat *output);

/* Any thread may call these. */
void st_note_input(const struct stat *input);
bool st_was_input(const struct stat *output);

/* open() for reading, and the note. */
int st_open_input(const char *path);

ST_INLINE bool st_is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}
