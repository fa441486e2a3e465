#include "locate/apk.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/scan.h"

#define SLICE(slice) (int)(slice).length, (slice).text

bool st_apk_is_archive(const struct st_file *file)
{
    uint8_t magic[4];
    struct st_error ignored;
    return st_file_read(file, 0, magic, sizeof magic, &ignored) &&
           st_zip_has_magic(magic, sizeof magic);
}

static const struct st_zip_member *find_named(const struct st_zip *zip, const char *name,
                                              struct st_error *err)
{
    struct st_slice wanted = st_slice_of(name);
    bool is_whole_path = st_scan_literal(&wanted, "/");
    ST_VEC_EACH (member, &zip->members) {
        if (st_slice_equal(member->name, wanted)) {
            return member;
        }
    }

    const struct st_zip_member *found = NULL;
    ST_VEC_EACH (member, &zip->members) {
        if (is_whole_path || !st_slice_equal(st_base_name(member->name), wanted)) {
            continue;
        }
        if (found) {
            st_fail(err, "this may be !/%.*s or !/%.*s; name one", SLICE(found->name),
                    SLICE(member->name));
            return NULL;
        }
        found = member;
    }
    if (!found) {
        st_fail_as(err, ENOENT, "the archive has no such member");
    }
    return found;
}

/* Makes *file the member, which replaces it if it has to be inflated. */
static bool become_member(struct st_file **file, const struct st_zip_member *member,
                          struct st_error *err)
{
    if (st_zip_is_stored(member)) {
        uint64_t offset;
        if (!st_zip_data_offset(*file, member, &offset, err)) {
            return false;
        }
        st_file_narrow(*file, offset, member->stored_size);
        return true;
    }

    ST_AUTO_FREE st_bytes bytes = {0};
    struct st_file *inflated = st_zip_inflate(*file, member, &bytes, err)
                                   ? st_file_adopt((*file)->path, &bytes, err)
                                   : NULL;
    st_file_close(*file);
    *file = inflated;
    return inflated != NULL;
}

struct st_file *st_apk_open_member(const char *path, bool map, struct st_error *err)
{
    const char *mark = strrchr(path, '!');
    ST_AUTO_FREE char *archive = strndup(path, (size_t)(mark - path));
    if (!archive) {
        st_fail_memory(err);
        return NULL;
    }
    /* NOLINTNEXTLINE(*.Malloc): the analyzer ignores ST_AUTO_FREE */
    struct st_file *file = st_file_open_as(archive, path, map, err);
    if (!file) {
        return NULL;
    }

    ST_CLEANUP(st_zip_free) struct st_zip zip = {0};
    const struct st_zip_member *member =
        st_zip_read(&zip, file, err) ? find_named(&zip, mark + 1, err) : NULL;
    if (!member || !become_member(&file, member, err)) {
        st_error_prefix(err, "%s", path);
        st_file_close(file);
        return NULL;
    }
    return file;
}

bool st_apk_narrow_to(struct st_file *file, const struct st_zip_member *member, uint64_t offset,
                      struct st_error *err)
{
    uint64_t start = 0;
    if (member && !st_zip_data_offset(file, member, &start, err)) {
        return false;
    }
    if (!member || !st_zip_is_stored(member) || offset - start >= member->stored_size) {
        return st_fail_as(err, ENOENT, "no uncompressed member holds offset %#" PRIx64, offset);
    }

    char *path;
    if (asprintf(&path, "%s!/%.*s", file->path, SLICE(member->name)) < 0) {
        return st_fail_memory(err);
    }
    free(file->path);
    file->path = path;
    st_file_narrow(file, start, member->stored_size);
    return true;
}

bool st_apk_narrow(struct st_file *file, uint64_t offset, struct st_error *err)
{
    ST_CLEANUP(st_zip_free) struct st_zip zip = {0};
    bool ok = st_zip_read(&zip, file, err) &&
              st_apk_narrow_to(file, st_zip_member_before(&zip, offset), offset, err);
    return ok || st_fail_in(err, "%s", file->path);
}
