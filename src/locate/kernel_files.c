#include "locate/kernel_files.h"

#include "formats/elf/notes.h"
#include "locate/binary.h"
#include "locate/program_files.h"
#include "locate/search.h"

static bool is_running_build(const struct st_file *file, const struct st_build_id *id,
                             struct st_error *why)
{
    char wanted[ST_BUILD_ID_TEXT_SIZE];
    char actual[ST_BUILD_ID_TEXT_SIZE];
    struct st_file_summary found;
    if (!st_summarize_file(file, &found, why)) {
        return false;
    }
    return id->size == 0 || st_build_id_equal(id, &found.id) ||
           st_fail_as(why, ESTALE, "%s: its build id is %s, but the running kernel has %s",
                      file->path, found.id.size ? st_build_id_format(&found.id, actual) : "missing",
                      st_build_id_format(id, wanted));
}

static enum st_verdict check_kernel_file(struct st_search *search, const struct st_file *file,
                                         struct st_error *why)
{
    return is_running_build(file, search->id, why) ? ST_FOUND : ST_REFUSED;
}

/* Where the kernel's own folders have nothing, the file is searched for like any program. */
static struct st_file *end_search(struct st_search *search, struct st_error *err)
{
    struct st_file *file = st_search_end(search);
    if (search->refusal.code) {
        *err = search->refusal;
    }
    if (file || !st_search_has_id(search)) {
        return file;
    }
    struct st_error ignored;
    return st_locate_program(search->settings, &(struct st_wanted_file){.id = *search->id},
                             &ignored);
}

struct st_file *st_open_vmlinux(const struct st_kernel_files *files, const char *path_or_null,
                                const struct st_build_id *id, struct st_error *err)
{
    /* Where Debian, Fedora, a local build and SUSE put it. */
    static const char *const usual[] = {
        ST_SYSTEM_DEBUG_DIR "/boot/vmlinux-%s",
        ST_SYSTEM_DEBUG_DIR "/lib/modules/%s/vmlinux",
        "/lib/modules/%s/build/vmlinux",
        "/boot/vmlinux-%s",
    };
    if (path_or_null) {
        struct st_file *file = st_open_binary(path_or_null, files->settings->map_files, err);
        if (file && !is_running_build(file, id, err)) {
            st_file_close(file);
            return NULL;
        }
        return file;
    }

    struct st_search search = {.settings = files->settings, .id = id, .check = check_kernel_file};
    bool is_over = !files->release;
    for (size_t i = 0; !is_over && i < ST_COUNT(usual); i++) {
        is_over = st_search_at(&search, ST_NO_ROOT, usual[i], files->release);
    }
    st_fail_as(err, ENOENT, "no vmlinux was found");
    return end_search(&search, err);
}

/* Links are not followed: "build" and "source" lead to the kernel's whole source tree. */
static bool list_modules(struct st_kernel_files *files)
{
    static const struct st_warner silent;
    struct st_path debug;
    const char *folders[3] = {files->modules};
    if (!files->modules && files->release &&
        st_path_format(&debug, ST_SYSTEM_DEBUG_DIR "/lib/modules/%s", files->release)) {
        folders[0] = debug.text;
        folders[1] = debug.text + strlen(ST_SYSTEM_DEBUG_DIR);
    }

    struct st_file_listing_options options = {.folders = &files->module_folders, .warner = &silent};
    if (st_paths_add(&files->module_folders, folders)) {
        files->module_files = st_file_listing_new(options);
    }
    return files->module_files != NULL;
}

struct st_file *st_open_kernel_module(struct st_kernel_files *files, struct st_slice name,
                                      const struct st_build_id *id, struct st_error *err)
{
    if (!files->module_files && !list_modules(files)) {
        st_fail_memory(err);
        return NULL;
    }

    struct st_path file_name;
    struct st_search search = {.settings = files->settings, .id = id, .check = check_kernel_file};
    st_path_format(&file_name, "%.*s.ko", (int)name.length, name.text);
    st_search_listing(&search, files->module_files, file_name.text);
    st_fail_as(err, ENOENT, "no file was found for the module %.*s", (int)name.length, name.text);
    return end_search(&search, err);
}

void st_kernel_files_free(struct st_kernel_files *files)
{
    st_file_listing_free(files->module_files);
    st_paths_free(&files->module_folders);
}
