#include "target/gdb/description.h"

#include <stdio.h>

#include "base/scan.h"
#include "base/text.h"

#define MAX_FILES 64
#define MAX_FILE_SIZE (4 * ST_MIB)
#define MAX_NAME 128
#define ESCAPE '}'
#define ESCAPE_FLIP 0x20

struct description_reader {
    struct st_gdb_link *link;
    size_t piece_size;
    struct st_arena *arena;
    struct st_gdb_description *description;
    uint32_t next_number;
    unsigned file_count;
};

static void put_unescaped(struct st_buffer *out, struct st_slice bytes)
{
    for (size_t i = 0; i < bytes.length; i++) {
        bool is_escaped = bytes.text[i] == ESCAPE && i + 1 < bytes.length;
        i += is_escaped;
        st_put_char(out, (char)(bytes.text[i] ^ (is_escaped ? ESCAPE_FLIP : 0)));
    }
}

static bool fetch(struct description_reader *reader, struct st_slice name, struct st_buffer *out)
{
    struct st_gdb_link *link = reader->link;
    while (out->bytes.count <= MAX_FILE_SIZE && !out->failed) {
        char request[2 * MAX_NAME];
        struct st_slice reply;
        snprintf(request, sizeof request, "qXfer:features:read:%.*s:%zx,%zx", (int)name.length,
                 name.text, out->bytes.count, reader->piece_size);
        st_gdb_link_post(link, request);
        if (!st_gdb_link_receive_answer(link, request, &reply)) {
            return false;
        }
        bool is_last = st_scan_literal(&reply, "l");
        if (!is_last && (reply.length < 2 || !st_scan_literal(&reply, "m"))) {
            return st_gdb_link_refuse(link, request, reply);
        }
        put_unescaped(out, reply);
        if (is_last) {
            return true;
        }
    }
    return st_gdb_link_fail(link, EPROTO, "the target's description is over 4 MiB");
}

/* The value of an attribute in the inside of a tag; without text if there is none. */
static struct st_slice attribute(struct st_slice tag, const char *name)
{
    while (tag.length) {
        struct st_slice key = st_slice_trim(st_scan_until(&tag, '='));
        st_scan_blanks(&tag);
        char quote = st_scan_literal(&tag, "'") ? '\'' : '"';
        st_scan_drop(&tag, quote == '"' && tag.length);
        struct st_slice value = st_scan_until(&tag, quote);
        if (st_slice_is(key, name)) {
            return value;
        }
    }
    return (struct st_slice){0};
}

/* NULL when memory is out. */
static const char *copy_string(struct st_arena *arena, struct st_slice content)
{
    return st_text_chars(st_text_new(arena, content));
}

static bool add_register(struct description_reader *reader, struct st_slice tag)
{
    struct st_slice name = attribute(tag, "name");
    struct st_slice bits_text = attribute(tag, "bitsize");
    struct st_slice number_text = attribute(tag, "regnum");
    uint64_t bits;
    uint64_t number = reader->next_number;
    if (!name.length || !st_scan_decimal(&bits_text, &bits) || bits > UINT32_MAX ||
        (number_text.text && !st_scan_decimal(&number_text, &number)) || number >= UINT32_MAX) {
        return st_gdb_link_refuse(reader->link, "qXfer:features:read", tag);
    }
    struct st_gdb_register added = {copy_string(reader->arena, name), (uint32_t)number,
                                    (uint32_t)(bits / 8)};
    reader->next_number = added.number + 1;
    return (added.name && st_vec_push(&reader->description->registers, added)) ||
           st_gdb_link_fail(reader->link, ENOMEM, "out of memory");
}

static bool read_file(struct description_reader *reader, struct st_slice name);

// NOLINTNEXTLINE(misc-no-recursion): MAX_FILES bounds it
static bool read_tags(struct description_reader *reader, struct st_slice in)
{
    bool ok = true;
    for (st_scan_until(&in, '<'); in.length && ok; st_scan_until(&in, '<')) {
        if (st_scan_literal(&in, "!--")) {
            const char *end = memmem(in.text, in.length, "-->", 3);
            st_scan_drop(&in, end ? (size_t)(end - in.text) : in.length);
            continue;
        }
        struct st_slice tag = st_scan_until(&in, '>');
        if (st_scan_literal(&tag, "reg ")) {
            ok = add_register(reader, tag);
        } else if (st_scan_literal(&tag, "xi:include ")) {
            ok = read_file(reader, attribute(tag, "href"));
        } else if (st_slice_is(tag, "architecture")) {
            struct st_slice rest = in;
            reader->description->architecture =
                copy_string(reader->arena, st_slice_trim(st_scan_until(&rest, '<')));
        }
    }
    return ok;
}

// NOLINTNEXTLINE(misc-no-recursion): MAX_FILES bounds it
static bool read_file(struct description_reader *reader, struct st_slice name)
{
    if (++reader->file_count > MAX_FILES || name.length == 0 || name.length > MAX_NAME) {
        return st_gdb_link_fail(reader->link, EPROTO,
                                "the target's description includes a file with a bad name, or "
                                "more than %d",
                                MAX_FILES);
    }
    struct st_buffer text ST_CLEANUP(st_buffer_free) = {0};
    bool ok = fetch(reader, name, &text);
    ST_VEC_EACH (character, &text.bytes) {
        *character = (char)((uint8_t)*character < ' ' ? ' ' : *character);
    }
    return ok && read_tags(reader, st_buffer_slice(&text));
}

bool st_gdb_describe(struct st_gdb_link *link, size_t piece_size, struct st_arena *arena,
                     struct st_gdb_description *description)
{
    struct description_reader reader = {link, piece_size, arena, description, 0, 0};
    return read_file(&reader, st_slice_of("target.xml"));
}
