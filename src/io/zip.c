#include "io/zip.h"

#include <inttypes.h>

#include "base/sort.h"
#include "io/decoder.h"

#define LOCAL_MAGIC 0x04034b50
#define ENTRY_MAGIC 0x02014b50
#define END_MAGIC 0x06054b50
#define END64_MAGIC 0x06064b50
#define LOCATOR_MAGIC 0x07064b50

#define LOCAL_SIZE 30
#define END_SIZE 22
#define END64_SIZE 56
#define LOCATOR_SIZE 20

#define EXTRA_ZIP64 1
#define METHOD_DEFLATE 8

struct zip_span {
    uint64_t offset;
    uint64_t size;
};

bool st_zip_has_magic(const uint8_t *bytes, size_t size)
{
    return size >= 4 && st_load32(bytes, false) == LOCAL_MAGIC;
}

static bool read_span(const struct st_file *file, struct zip_span span, st_bytes *out,
                      struct st_error *err)
{
    if (!st_fits(span.offset, span.size, file->size)) {
        return st_fail(err, "damaged archive: its directory lies past its end");
    }
    return (st_vec_resize(out, span.size) || st_fail_memory(err)) &&
           st_file_read(file, span.offset, out->items, span.size, err);
}

static bool read_end64(const struct st_file *file, uint64_t offset, struct zip_span *directory,
                       struct st_error *err)
{
    uint8_t end[END64_SIZE];
    if (!st_file_read(file, offset, end, sizeof end, err)) {
        return false;
    }
    *directory = (struct zip_span){st_load64(end + 48, false), st_load64(end + 40, false)};
    return st_load32(end, false) == END64_MAGIC ||
           st_fail(err, "damaged archive: no ZIP64 record at %#" PRIx64, offset);
}

/* The end record is followed only by its comment, of up to 64 KiB. */
static bool find_directory(const struct st_file *file, st_bytes *tail, struct zip_span *directory,
                           struct st_error *err)
{
    uint64_t size = st_min(file->size, LOCATOR_SIZE + END_SIZE + UINT16_MAX);
    if (!read_span(file, (struct zip_span){file->size - size, size}, tail, err)) {
        return false;
    }

    for (size_t left = END_SIZE; left <= size; left++) {
        const uint8_t *end = tail->items + size - left;
        if (st_load32(end, false) != END_MAGIC || st_load16(end + 20, false) != left - END_SIZE) {
            continue;
        }
        if (size - left >= LOCATOR_SIZE && st_load32(end - LOCATOR_SIZE, false) == LOCATOR_MAGIC) {
            return read_end64(file, st_load64(end - LOCATOR_SIZE + 8, false), directory, err);
        }
        *directory = (struct zip_span){st_load32(end + 16, false), st_load32(end + 12, false)};
        return true;
    }
    return st_fail(err, "not a whole ZIP archive: the directory at its end is missing");
}

/* A field of all ones has its true value in the ZIP64 extra field, in this order. */
static void widen(struct st_cursor extras, struct st_zip_member *member)
{
    uint64_t *fields[] = {&member->size, &member->stored_size, &member->header_offset};
    while (st_cursor_left(&extras) > 0) {
        uint16_t kind = st_read_u16(&extras);
        struct st_cursor extra = st_read_block(&extras, st_read_u16(&extras));
        for (size_t i = 0; kind == EXTRA_ZIP64 && i < ST_COUNT(fields); i++) {
            *fields[i] = *fields[i] == UINT32_MAX ? st_read_u64(&extra) : *fields[i];
        }
    }
}

static bool read_entry(struct st_cursor *in, struct st_zip_member *member)
{
    uint32_t magic = st_read_u32(in);
    st_skip(in, 4); /* versions */
    member->is_encrypted = st_read_u16(in) & 1;
    member->method = st_read_u16(in);
    st_skip(in, 4); /* time and date */
    member->crc = st_read_u32(in);
    member->stored_size = st_read_u32(in);
    member->size = st_read_u32(in);
    uint16_t name_size = st_read_u16(in);
    uint16_t extra_size = st_read_u16(in);
    uint16_t comment_size = st_read_u16(in);
    st_skip(in, 8); /* disk and attributes */
    member->header_offset = st_read_u32(in);

    member->name = (struct st_slice){(const char *)st_read_block(in, name_size).at, name_size};
    widen(st_read_block(in, extra_size), member);
    st_skip(in, comment_size);
    return magic == ENTRY_MAGIC && !in->failed;
}

bool st_zip_read(struct st_zip *zip, const struct st_file *file, struct st_error *err)
{
    struct zip_span directory;
    if (!find_directory(file, &zip->directory, &directory, err) ||
        !read_span(file, directory, &zip->directory, err)) {
        return false;
    }

    struct st_cursor in = st_cursor_over(zip->directory.items, directory.size, false);
    while (st_cursor_left(&in) > 0) {
        struct st_zip_member member;
        if (!read_entry(&in, &member)) {
            return st_fail(err, "damaged archive: entry %zu of its directory is malformed",
                           zip->members.count + 1);
        }
        if (!st_vec_push(&zip->members, member)) {
            return st_fail_memory(err);
        }
    }
    st_vec_sort_by(&zip->members, header_offset);
    return true;
}

void st_zip_free(struct st_zip *zip)
{
    st_vec_free(&zip->members);
    st_vec_free(&zip->directory);
}

const struct st_zip_member *st_zip_member_before(const struct st_zip *zip, uint64_t offset)
{
    const struct st_zip_member *members = zip->members.items;
    size_t count = ST_PARTITION_POINT(i, zip->members.count, members[i].header_offset <= offset);
    return count > 0 ? &members[count - 1] : NULL;
}

bool st_zip_data_offset(const struct st_file *file, const struct st_zip_member *member,
                        uint64_t *offset, struct st_error *err)
{
    uint8_t local[LOCAL_SIZE];
    if (!st_file_read(file, member->header_offset, local, sizeof local, err)) {
        return false;
    }

    /* The extra field differs from the directory's: zipalign pads this one. */
    *offset = member->header_offset + LOCAL_SIZE + st_load16(local + 26, false) +
              st_load16(local + 28, false);
    return (st_zip_has_magic(local, sizeof local) &&
            st_fits(*offset, member->stored_size, file->size)) ||
           st_fail(err, "damaged archive: no whole member at %#" PRIx64, member->header_offset);
}

/* A member's stream, CRC and size are just what gzip holds, so that decoder checks all three. */
bool st_zip_inflate(const struct st_file *file, const struct st_zip_member *member, st_bytes *out,
                    struct st_error *err)
{
    static const uint8_t gzip_header[10] = {0x1f, 0x8b, METHOD_DEFLATE};
    if (member->is_encrypted || member->method != METHOD_DEFLATE) {
        return st_fail(err, "it is encrypted, or compressed by another method than deflate");
    }
    uint64_t offset;
    if (!st_zip_data_offset(file, member, &offset, err)) {
        return false;
    }

    st_bytes gzip = {0};
    if (!st_vec_resize(&gzip, sizeof gzip_header + member->stored_size + 8)) {
        return st_fail_memory(err);
    }
    uint8_t *stream = mempcpy(gzip.items, gzip_header, sizeof gzip_header);
    st_store64_le(stream + member->stored_size, member->size << 32 | member->crc);

    ST_AUTO_CLOSE_FILE struct st_file *wrapped = st_file_adopt(file->path, &gzip, err);
    return wrapped && st_file_read(file, offset, stream, member->stored_size, err) &&
           st_decode_whole(ST_CODEC_GZIP, wrapped, 0, wrapped->size, out, err);
}
