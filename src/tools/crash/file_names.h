/* What the name of a file in a crash says about that file. */
#pragma once

#include "base/text.h"

/* A shared library, a kernel module or an archive, and so not the program. */
bool st_is_library_name(struct st_slice path);

/* These two take NULL. The C library has the trampoline that signal handlers return to. */
bool st_is_libc(const struct st_text *path);
bool st_is_vdso(const struct st_text *path);
