/* What the name of a file in a crash says about that file. */
#pragma once

#include "base/text.h"

/* A shared library, a kernel module or an archive, and so not the program. */
bool st_is_library_name(struct st_slice path);

/* These two take NULL. The C library has the trampoline that signal handlers return to. */
bool st_is_libc(const struct st_text *path);
bool st_is_vdso(const struct st_text *path);

/* Whether `name` is `original`, or names a variant of it: "app.debug", "vmlinux-6.1". */
bool st_is_variant_name(struct st_slice name, struct st_slice original);

/*
 * glibc prints argv[0] for the program, and a server may have made that a title:
 * "/usr/bin/redis-server *:6379", "nginx: worker process", "-bash". Each call gives the next path
 * that it may begin with. Start with a zeroed `path`.
 */
bool st_next_title_path(struct st_slice title, struct st_slice *path);
