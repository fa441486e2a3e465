/* Finding vmlinux and the .ko files of modules, and checking that they are the right build. */
#pragma once

#include "formats/elf/elf.h"
#include "locate/settings.h"

/* One thread uses it at a time. Fill the first three; the strings are the caller's. */
struct st_kernel_files {
    const struct st_settings *settings;
    const char *release; /* of the running kernel; NULL if the kernel is another one */
    const char *modules; /* the folder that the user named, or NULL */

    st_paths module_folders;
    struct st_file_listing *module_files;
};

/*
 * An id of size 0 is unknown. These fail with ENOENT if there is no file, and with ESTALE if there
 * is only another build.
 */
struct st_file *st_open_vmlinux(const struct st_kernel_files *files, const char *path_or_null,
                                const struct st_build_id *id, struct st_error *err);
struct st_file *st_open_kernel_module(struct st_kernel_files *files, struct st_slice name,
                                      const struct st_build_id *id, struct st_error *err);

void st_kernel_files_free(struct st_kernel_files *files);
