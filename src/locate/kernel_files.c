#include "locate/kernel_files.h"

#include <fts.h>

#include "base/path.h"
#include "base/scan.h"
#include "formats/elf/notes.h"
#include "io/decoder.h"
#include "locate/file_summary.h"
#include "symbolize/mapped_file.h"

#define MAGIC_SIZE 8
#define LONGEST_NAME 256

static struct st_file *open_decoded(const char *path, bool map, struct st_error *err)
{
    struct st_error ignored;
    uint8_t magic[MAGIC_SIZE + ST_SLACK] = {0};
    struct st_file *file = st_file_open(path, map, err);
    if (!file || !st_file_read(file, 0, magic, MAGIC_SIZE, &ignored)) {
        return file;
    }
    enum st_codec codec = st_codec_by_magic(magic, MAGIC_SIZE);
    if (codec == ST_CODEC_NONE) {
        return file;
    }

    st_bytes bytes = {0};
    bool ok =
        st_decode_whole(codec, file, 0, file->size, &bytes, err) || st_fail_in(err, "%s", path);
    st_file_close(file);
    if (!ok) {
        st_vec_free(&bytes);
    }
    return ok ? st_file_adopt(path, &bytes, err) : NULL;
}

static struct st_file *open_checked(const struct st_kernel_files *files, const char *path,
                                    const struct st_build_id *id, struct st_error *err)
{
    struct st_file_summary found;
    struct st_file *file = open_decoded(path, files->settings->map_files, err);
    bool ok = file && st_summarize_file(file, &found, err);
    if (ok && id->size > 0 && !st_build_id_equal(id, &found.id)) {
        char wanted[ST_BUILD_ID_TEXT_SIZE];
        char actual[ST_BUILD_ID_TEXT_SIZE];
        ok = st_fail_as(err, ESTALE, "%s: its build id is %s, but the running kernel has %s", path,
                        found.id.size ? st_build_id_format(&found.id, actual) : "missing",
                        st_build_id_format(id, wanted));
    }
    if (!ok) {
        st_file_close(file);
    }
    return ok ? file : NULL;
}

/* Tries the symbol paths, the build-id trees and debuginfod. A miss leaves err as it is. */
static struct st_file *find_by_id(const struct st_kernel_files *files, const struct st_build_id *id)
{
    struct st_error ignored;
    struct st_mapping wanted = {.build_id = *id};
    return id->size > 0 ? st_find_mapped_file(files->settings, &wanted, &ignored) : NULL;
}

struct st_file *st_open_vmlinux(const struct st_kernel_files *files, const char *path_or_null,
                                const struct st_build_id *id, struct st_error *err)
{
    /* Where Debian, Fedora, a local build and SUSE put it. */
    static const char *const usual[] = {
        "/usr/lib/debug/boot/vmlinux-%s",
        "/usr/lib/debug/lib/modules/%s/vmlinux",
        "/lib/modules/%s/build/vmlinux",
        "/boot/vmlinux-%s",
    };
    if (path_or_null) {
        return open_checked(files, path_or_null, id, err);
    }

    st_fail_as(err, ENOENT, "no vmlinux was found");
    for (size_t i = 0; files->release && i < ST_COUNT(usual); i++) {
        struct st_path path;
        struct st_error why;
        st_path_format(&path, usual[i], files->release);
        struct st_file *file = open_checked(files, path.text, id, &why);
        if (file) {
            return file;
        }
        *err = why.code == ENOENT ? *err : why;
    }
    return find_by_id(files, id);
}

/* The kernel writes a module's name with underscores where its file may have dashes. */
static struct st_slice plain_name(struct st_slice name, char plain[LONGEST_NAME + ST_SLACK])
{
    size_t length = st_min(name.length, LONGEST_NAME);
    for (size_t i = 0; i < length; i++) {
        plain[i] = (char)(name.text[i] == '-' ? '_' : name.text[i]);
    }
    return (struct st_slice){plain, length};
}

static bool note_file(struct st_kernel_files *files, const FTSENT *entry)
{
    static const char *const suffixes[] = {"ko", "ko.xz", "ko.zst", "ko.gz", "ko.debug"};
    struct st_slice suffix = st_slice_of(entry->fts_name);
    char plain[LONGEST_NAME + ST_SLACK] = {0};
    struct st_slice name = plain_name(st_scan_until(&suffix, '.'), plain);
    bool is_module = false;
    for (size_t i = 0; i < ST_COUNT(suffixes); i++) {
        is_module |= st_slice_equal(suffix, st_slice_of(suffixes[i]));
    }
    if (!is_module) {
        return true;
    }

    uint64_t number = 0; /* among the files of this name */
    struct st_key key = ST_KEY(name, st_key_of(number));
    while (st_dict_get(&files->by_name, key)) {
        number++;
    }
    char *path = strdup(entry->fts_path);
    if (!path || !st_vec_push(&files->paths, path)) {
        free(path);
        return false;
    }
    return st_dict_put(&files->by_name, key, (uintptr_t)path);
}

static int compare_entries(const FTSENT **left, const FTSENT **right)
{
    return strcmp((*left)->fts_name, (*right)->fts_name);
}

static bool list_folder(struct st_kernel_files *files, const char *folder)
{
    char *roots[] = {(char *)folder, NULL};
    FTS *walk =
        fts_open(roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | FTS_NOSTAT, compare_entries);
    bool ok = walk || errno != ENOMEM;
    for (const FTSENT *entry; walk && ok && (entry = fts_read(walk));) {
        ok = entry->fts_info == FTS_D || entry->fts_info == FTS_DP || note_file(files, entry);
    }
    if (walk) {
        fts_close(walk);
    }
    return ok;
}

static bool list_modules(struct st_kernel_files *files)
{
    struct st_path path;
    if (files->modules || !files->release) {
        return !files->modules || list_folder(files, files->modules);
    }
    st_path_format(&path, "/usr/lib/debug/lib/modules/%s", files->release);
    return list_folder(files, path.text) &&
           list_folder(files, path.text + strlen("/usr/lib/debug"));
}

struct st_file *st_open_kernel_module(struct st_kernel_files *files, struct st_slice name,
                                      const struct st_build_id *id, struct st_error *err)
{
    if (!files->is_listed && !list_modules(files)) {
        st_fail_memory(err);
        return NULL;
    }
    files->is_listed = true;

    st_fail_as(err, ENOENT, "no file was found for the module %.*s", (int)name.length, name.text);
    char plain[LONGEST_NAME + ST_SLACK] = {0};
    uint64_t number = 0;
    struct st_key key = ST_KEY(plain_name(name, plain), st_key_of(number));
    for (const char *path; (path = st_dict_get_pointer(&files->by_name, key)); number++) {
        struct st_file *file = open_checked(files, path, id, err);
        if (file) {
            return file;
        }
    }
    return find_by_id(files, id);
}

void st_kernel_files_free(struct st_kernel_files *files)
{
    ST_VEC_EACH (path, &files->paths) {
        free(*path);
    }
    st_vec_free(&files->paths);
    st_dict_free(&files->by_name);
}
