#include "crash/source_lines.h"

#include "base/file.h"
#include "base/scan.h"
#include "crash/text.h"

#define MOST_KEPT (64 * ST_MIB)
#define LONGEST_SHOWN 200

/* One that cannot be read has no lines. */
struct st_source_file {
    st_bytes bytes;
    st_u32s starts;
};

void st_source_lines_init(struct st_source_lines *sources)
{
    *sources = (struct st_source_lines){0};
    pthread_mutex_init(&sources->lock, NULL);
}

static void forget_all(struct st_source_lines *sources)
{
    ST_VEC_EACH (file, &sources->files) {
        st_vec_free(&file->bytes);
        st_vec_free(&file->starts);
    }
    st_vec_free(&sources->files);
    st_map_free(&sources->by_path);
    sources->by_path = (struct st_map){0};
    sources->size = 0;
}

void st_source_lines_free(struct st_source_lines *sources)
{
    forget_all(sources);
    pthread_mutex_destroy(&sources->lock);
}

static void load(struct st_source_file *file, const char *path)
{
    struct st_error ignored;
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0 ||
        (uint64_t)status.st_size > ST_LARGEST_SOURCE ||
        !st_read_whole(path, ST_LARGEST_SOURCE, &file->bytes, &ignored)) {
        return;
    }

    struct st_slice left = {(const char *)file->bytes.items, file->bytes.count};
    while (left.length && st_vec_push(&file->starts, (uint32_t)(file->bytes.count - left.length))) {
        st_scan_until(&left, '\n');
    }
}

static const struct st_source_file *file_at(struct st_source_lines *sources, const char *path)
{
    uint64_t key = st_hash(st_slice_of(path));
    uint64_t number = st_map_get(&sources->by_path, key);
    if (number) {
        return &sources->files.items[number - 1];
    }

    if (sources->size > MOST_KEPT) {
        forget_all(sources);
    }
    if (!st_vec_push(&sources->files, (struct st_source_file){0}) ||
        !st_map_put(&sources->by_path, key, sources->files.count)) {
        return NULL;
    }
    struct st_source_file *file = st_vec_last(&sources->files);
    load(file, path);
    sources->size += sizeof *file + file->bytes.capacity + sizeof(uint32_t) * file->starts.capacity;
    return file;
}

bool st_put_source_line(struct st_buffer *out, struct st_source_lines *sources, const char *path,
                        uint32_t line)
{
    struct st_slice text = {0};
    pthread_mutex_lock(&sources->lock);
    const struct st_source_file *file = file_at(sources, path);
    if (file && line > 0 && line <= file->starts.count) {
        uint32_t start = file->starts.items[line - 1];
        struct st_slice rest = {(const char *)file->bytes.items + start, file->bytes.count - start};
        text = st_slice_trim(st_scan_until(&rest, '\n'));
        text.length = st_min(text.length, LONGEST_SHOWN);
        st_put_log_text(out, text);
    }
    pthread_mutex_unlock(&sources->lock);
    return text.length > 0;
}
