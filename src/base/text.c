#include "base/text.h"

typedef uint8_t byte_vector __attribute__((vector_size(16)));

static bool is_plain_byte(uint8_t byte)
{
    return byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\';
}

static byte_vector special_bytes(const char *at)
{
    byte_vector bytes;
    memcpy(&bytes, at, sizeof bytes);
    return (byte_vector)((bytes < ' ') | (bytes > '~') | (bytes == '"') | (bytes == '\\'));
}

bool st_is_plain(struct st_slice part)
{
    if (part.length < sizeof(byte_vector)) {
        bool plain = true;
        for (size_t i = 0; i < part.length; i++) {
            plain &= is_plain_byte((uint8_t)part.text[i]);
        }
        return plain;
    }

    size_t last = part.length - sizeof(byte_vector);
    byte_vector special = special_bytes(part.text + last);
    for (size_t i = 0; i < last; i += sizeof(byte_vector)) {
        special |= special_bytes(part.text + i);
    }

    uint64_t halves[2];
    memcpy(halves, &special, sizeof halves);
    return (halves[0] | halves[1]) == 0;
}

const struct st_text *st_text_join(struct st_arena *arena, const struct st_slice *parts,
                                   size_t count)
{
    size_t length = 0;
    for (size_t i = 0; i < count; i++) {
        length += parts[i].length;
    }
    if (length > ST_TEXT_MAX_LENGTH) {
        return NULL;
    }

    struct st_text *text = st_arena_alloc(arena, sizeof *text + length + 1);
    if (!text) {
        return NULL;
    }

    char *end = text->chars;
    for (size_t i = 0; i < count; i++) {
        if (parts[i].length > 0) {
            end = mempcpy(end, parts[i].text, parts[i].length);
        }
    }
    text->length = length & ST_TEXT_MAX_LENGTH;
    text->is_plain = st_is_plain(st_text_slice(text)); /* the copy cannot change */
    return text;
}

const struct st_text *st_text_intern(struct st_map *known, struct st_arena *arena,
                                     struct st_slice content)
{
    uint64_t key = st_hash(content);
    const struct st_text *text = st_map_get_pointer(known, key);
    if (text && st_slice_equal(st_text_slice(text), content)) {
        return text;
    }
    text = st_text_new(arena, content);
    return text && st_map_put(known, key, (uintptr_t)text) ? text : NULL;
}
