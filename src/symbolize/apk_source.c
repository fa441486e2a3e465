#include "symbolize/apk_source.h"

#include "base/sort.h"
#include "locate/apk.h"
#include "module/cache.h"

struct apk_source {
    struct symtrail_source base;
    st_u64s starts; /* of each library in the archive, ascending */
    ST_VEC(struct st_cached *) libraries;
};

static struct st_query query_at(const struct apk_source *self, uint64_t offset)
{
    struct st_query query = {.reason = SYMTRAIL_OUTSIDE_FILE};
    size_t count = st_count_at_most(self->starts.items, self->starts.count, offset);
    struct st_cached *library = count ? self->libraries.items[count - 1] : NULL;
    if (!library || offset - library->file->start >= library->file->size) {
        return query;
    }

    query.reason = st_cached_use(library, &query.module);
    if (!query.reason &&
        !st_elf_addr_of_offset(query.module->elf, offset - library->file->start, &query.elf_addr)) {
        query.reason = SYMTRAIL_OUTSIDE_FILE;
    }
    return query;
}

static void translate(struct symtrail_source *source, const uint64_t *addresses, size_t count,
                      uint32_t flags, struct st_query *queries)
{
    for (size_t i = 0; i < count; i++) {
        queries[i] = flags & SYMTRAIL_FILE_OFFSETS
                         ? query_at((struct apk_source *)source, addresses[i])
                         : (struct st_query){.reason = SYMTRAIL_OUTSIDE_FILE};
    }
}

static void close_source(struct symtrail_source *source)
{
    struct apk_source *self = (struct apk_source *)source;
    ST_VEC_EACH (library, &self->libraries) {
        st_cache_release(*library, true);
    }
    st_vec_free(&self->libraries);
    st_vec_free(&self->starts);
    free(self);
}

static const struct st_source_ops ops = {
    .flags = SYMTRAIL_FILE_OFFSETS,
    .translate = translate,
    .close = close_source,
};

static bool add_if_library(struct apk_source *self, const struct st_file *archive,
                           const struct st_zip_member *member, struct st_error *err)
{
    uint64_t start;
    uint8_t magic[SELFMAG];
    if (!st_zip_is_stored(member) || member->size < sizeof magic) {
        return true;
    }
    if (!st_zip_data_offset(archive, member, &start, err) ||
        !st_file_read(archive, start, magic, sizeof magic, err)) {
        return st_fail_in(err, "%s", archive->path);
    }
    if (!st_elf_has_magic(magic, sizeof magic)) {
        return true;
    }

    struct symtrail *symbolizer = self->base.symbolizer;
    struct st_file *file = st_file_open(archive->path, symbolizer->settings.map_files, err);
    if (!file || !st_apk_narrow_to(file, member, start, err)) {
        st_file_close(file);
        return false;
    }
    struct st_cached *library = st_cache_adopt(&symbolizer->cache, file, err);
    if (library && !st_vec_push(&self->libraries, library)) {
        st_cache_release(library, false);
        return st_fail_memory(err);
    }
    return library && (st_vec_push(&self->starts, start) || st_fail_memory(err));
}

struct symtrail_source *st_apk_source_open(struct symtrail *symbolizer, const char *path,
                                           struct st_error *err)
{
    ST_AUTO_CLOSE_FILE struct st_file *archive = st_file_open(path, false, err);
    if (!archive || !st_apk_is_archive(archive)) {
        st_fail_as(err, ENOEXEC, "%s: not an archive", path);
        return NULL;
    }
    ST_CLEANUP(st_zip_free) struct st_zip zip = {0};
    if (!st_zip_read(&zip, archive, err)) {
        st_error_prefix(err, "%s", path);
        return NULL;
    }

    struct apk_source *self = st_source_new(symbolizer, &ops, sizeof *self, err);
    if (!self) {
        return NULL;
    }
    ST_VEC_EACH (member, &zip.members) {
        if (!add_if_library(self, archive, member, err)) {
            close_source(&self->base);
            return NULL;
        }
    }
    return &self->base;
}
