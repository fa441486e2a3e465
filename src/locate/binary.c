#include "locate/binary.h"

#include <string.h>

#include "io/decoder.h"
#include "locate/apk.h"

#define MAGIC_SIZE 8

static enum st_codec codec_of(const struct st_file *file)
{
    uint8_t magic[MAGIC_SIZE];
    struct st_error ignored;
    bool has_magic =
        file->size >= sizeof magic && st_file_read(file, 0, magic, sizeof magic, &ignored);
    return has_magic ? st_codec_by_magic(magic, sizeof magic) : ST_CODEC_NONE;
}

struct st_file *st_open_decompressed(const char *path, bool map, struct st_error *err)
{
    struct st_file *file = st_file_open(path, map, err);
    enum st_codec codec = file ? codec_of(file) : ST_CODEC_NONE;
    if (codec == ST_CODEC_NONE) {
        return file;
    }

    ST_AUTO_FREE st_bytes bytes = {0};
    bool ok =
        st_decode_whole(codec, file, 0, file->size, &bytes, err) || st_fail_in(err, "%s", path);
    struct st_file *plain = ok ? st_file_adopt(path, &bytes, err) : NULL;
    if (plain) {
        plain->opened_as = file->opened_as;
    }
    st_file_close(file);
    return plain;
}

struct st_file *st_open_binary(const char *path, bool map, struct st_error *err)
{
    struct st_file *file = st_open_decompressed(path, map, err);
    bool may_be_member = !file && err->code == ENOENT && strchr(path, '!');
    return may_be_member ? st_apk_open_member(path, map, err) : file;
}
