#include "tools/crash/input/unpack.h"

#include <limits.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/must.h"
#include "base/scan.h"
#include "io/decoder.h"
#include "io/lines.h"
#include "target/minidump/minidump.h"
#include "tools/crash/input/archive.h"

#define HEAD_SIZE (4 * ST_KIB)
#define TELLING_SIZE 512      /* a header of tar */
#define CONTROLS_IN_BINARY 32 /* more than one byte in this many */
#define SHORTEST_HOLE 4       /* UTF-32 may begin with three NULs */

struct unpacking {
    int fd;
    bool is_file;
    const struct st_content_visitor *visitor;
    struct st_buffer member;
    size_t member_count;
    uint64_t stored_size; /* read from the descriptor so far */
    bool is_in_core;      /* which is mostly zeros, and has a limit of its own */
    bool is_past_limit;   /* so that nothing more is read */
};

/* The bytes of one layer, whose first ones can be looked at before they are read. */
struct packed_layer {
    struct unpacking *unpacking;
    struct st_byte_source source;
    unsigned depth;
    bool is_compressed_file; /* the input through one of our own decoders, and nothing else */
    uint64_t *expanded_size; /* shared by the members of an archive; NULL for the input itself */
    struct st_slice head;    /* what is left of it */
    char head_bytes[HEAD_SIZE + ST_SLACK];
};

static bool read_stored(void *context, void *to, size_t size, size_t *produced,
                        struct st_error *err)
{
    struct unpacking *unpacking = context;
    bool ok = st_read_some(unpacking->fd, to, size, produced, err);
    unpacking->stored_size += ok ? *produced : 0;
    return ok;
}

static bool read_fresh(struct packed_layer *layer, void *to, size_t size, size_t *produced,
                       struct st_error *err)
{
    struct unpacking *unpacking = layer->unpacking;
    if (!layer->source.read(layer->source.context, to, size, produced, err)) {
        return false;
    }
    if (layer->expanded_size && !unpacking->is_in_core) {
        *layer->expanded_size += *produced;
        unpacking->is_past_limit |=
            *layer->expanded_size > st_decoded_size_limit(unpacking->stored_size);
    }
    return !unpacking->is_past_limit ||
           st_fail_as(err, EFBIG, "expands more than %d times; unpack it first", ST_BOMB_RATIO);
}

static bool read_layer(void *context, void *to, size_t size, size_t *produced, struct st_error *err)
{
    struct packed_layer *layer = context;
    if (layer->head.length == 0) {
        return read_fresh(layer, to, size, produced, err);
    }
    *produced = st_min(size, layer->head.length);
    memcpy(to, layer->head.text, *produced);
    st_scan_drop(&layer->head, *produced);
    return true;
}

static size_t count_controls(struct st_slice bytes)
{
    size_t count = 0;
    for (size_t i = 0; i < st_min(bytes.length, ST_KIB); i++) {
        count += (uint8_t)bytes.text[i] < ' ' && !strchr("\a\b\t\n\v\f\r\x1b", bytes.text[i]);
    }
    return count;
}

/* A live log may pause after any line, so only bytes that are no text are waited for. */
static bool read_head(struct packed_layer *layer, struct st_error *err)
{
    struct st_slice *head = &layer->head;
    *head = (struct st_slice){layer->head_bytes, 0};
    for (size_t got = 1; got > 0 && head->length < TELLING_SIZE;) {
        if (!read_fresh(layer, layer->head_bytes + head->length, HEAD_SIZE - head->length, &got,
                        err)) {
            return false;
        }
        head->length += got;
        if (layer->depth == 0 &&
            (memchr(head->text, '\n', head->length) || memchr(head->text, '\r', head->length))) {
            break;
        }
    }
    return true;
}

static size_t count_leading_nuls(struct st_slice bytes)
{
    size_t count = 0;
    while (count < bytes.length && bytes.text[count] == '\0') {
        count++;
    }
    return count;
}

/* After logrotate's copytruncate, a writer goes on at its old offset, which leaves a hole. */
static bool skip_hole(struct packed_layer *layer, struct st_error *err)
{
    int fd = layer->unpacking->fd;
    size_t count = count_leading_nuls(layer->head);
    if (count < SHORTEST_HOLE) {
        return true;
    }
    if (layer->depth == 0 && layer->unpacking->is_file && count == layer->head.length) {
        lseek(fd, lseek(fd, 0, SEEK_CUR), SEEK_DATA); /* without holes, it stays where it is */
    }

    for (size_t skipped = 0; count == layer->head.length; skipped += count) {
        if (count == 0 || skipped > ST_MAX_SKIPPED_LINE) {
            return st_fail_as(err, ENOEXEC, "a binary file: %s NUL bytes",
                              count == 0 ? "nothing but" : "it begins with over 128 MiB of");
        }
        if (!read_head(layer, err)) {
            return false;
        }
        count = count_leading_nuls(layer->head);
    }
    st_scan_drop(&layer->head, count);
    return true;
}

/* A serial line may begin with noise, so a pipe gets the benefit of the doubt. */
static bool check_text(const struct packed_layer *layer, struct st_error *err)
{
    struct st_slice head = layer->head;
    if (st_slice_starts(head, ELFMAG)) {
        return st_fail_as(err, ENOEXEC, "a binary file: ELF, but no core");
    }
    bool is_pipe = layer->depth == 0 && !layer->unpacking->is_file;
    bool is_utf16 = st_slice_starts(head, "\xff\xfe") || st_slice_starts(head, "\xfe\xff");
    return is_pipe || is_utf16 ||
           count_controls(head) <= st_min(head.length, ST_KIB) / CONTROLS_IN_BINARY ||
           st_fail_as(err, ENOEXEC, "a binary file, and no core");
}

static void visit(struct packed_layer *layer, enum st_content_kind kind)
{
    struct unpacking *unpacking = layer->unpacking;
    struct st_content content = {
        .kind = kind,
        .member = st_must(st_buffer_string(&unpacking->member)),
        .source = {read_layer, layer},
        .is_packed = layer->depth > 0,
        .head = layer->head,
        .is_whole_file = unpacking->is_file && (layer->depth == 0 || layer->is_compressed_file),
        .is_past_limit = &unpacking->is_past_limit,
    };
    unpacking->is_in_core = kind == ST_CONTENT_CORE;
    unpacking->visitor->visit(unpacking->visitor->context, &content);
    unpacking->is_in_core = false;
}

static bool unpack_layer(struct packed_layer *layer, struct st_error *err);

static bool unpack_compressed(struct packed_layer *outer, enum st_codec codec, struct st_error *err)
{
    struct st_decoder *decoder =
        st_decoder_open_from(codec, (struct st_byte_source){read_layer, outer}, err);
    struct packed_layer layer = {
        .unpacking = outer->unpacking,
        .source = st_decoder_source(decoder),
        .depth = outer->depth + 1,
        .is_compressed_file = outer->depth == 0,
        .expanded_size = &(uint64_t){0},
    };
    bool ok = decoder && unpack_layer(&layer, err);
    st_decoder_close(decoder);
    return ok;
}

/* libarchive would pass over the rest of a member by itself, but with no limit. */
static void drain(struct packed_layer *layer)
{
    struct st_error ignored;
    size_t got = 1;
    while (got > 0 && read_fresh(layer, layer->head_bytes, HEAD_SIZE, &got, &ignored)) {
    }
}

/* Only a limit fails the whole archive. */
static bool unpack_member(struct packed_layer *layer, const char *name, struct st_error *err)
{
    struct unpacking *unpacking = layer->unpacking;
    size_t length_before = unpacking->member.bytes.count;
    struct st_slice path = st_slice_of(name);
    st_scan_literal(&path, "./");
    st_put_char(&unpacking->member, '!');
    st_put_bytes(&unpacking->member, path.text, st_min(path.length, PATH_MAX));

    bool ok = unpack_layer(layer, err);
    if (!ok && !unpacking->is_past_limit) {
        const struct st_content_visitor *visitor = unpacking->visitor;
        visitor->skip(visitor->context, st_must(st_buffer_string(&unpacking->member)), err);
        ok = true;
    }
    unpacking->member.bytes.count = length_before;
    drain(layer);
    return ok;
}

static bool unpack_members(struct packed_layer *outer, struct st_archive *archive,
                           struct st_error *err)
{
    struct unpacking *unpacking = outer->unpacking;
    uint64_t expanded_size = 0;
    for (;;) {
        const char *name;
        enum st_archive_step step = st_archive_next(archive, &name, err);
        if (step == ST_ARCHIVE_END || step == ST_ARCHIVE_FAILED) {
            return step == ST_ARCHIVE_END;
        }
        if (++unpacking->member_count > ST_MOST_MEMBERS) {
            unpacking->is_past_limit = true;
            return st_fail_as(err, EFBIG, "the archive has over %d members", ST_MOST_MEMBERS);
        }

        struct packed_layer layer = {
            .unpacking = unpacking,
            .source = st_archive_member(archive),
            .depth = outer->depth + 1,
            .expanded_size = &expanded_size,
        };
        if (!name) {
            return unpack_layer(&layer, err);
        }
        if (step != ST_ARCHIVE_FILE) {
            drain(&layer);
        } else if (!unpack_member(&layer, name, err)) {
            return false;
        }
        if (unpacking->is_past_limit) {
            return read_fresh(outer, outer->head_bytes, 1, &(size_t){0}, err); /* it says why */
        }
    }
}

static bool unpack_layer(struct packed_layer *layer, struct st_error *err)
{
    if (layer->depth > ST_DEEPEST_PACKING) {
        layer->unpacking->is_past_limit = true;
        return st_fail_as(err, EFBIG, "packed over %d layers deep", ST_DEEPEST_PACKING);
    }
    if (!read_head(layer, err)) {
        return false;
    }
    if (layer->head.length == 0) {
        return st_fail_as(err, ENODATA, "it is empty");
    }

    const uint8_t *head = (const uint8_t *)layer->head.text;
    enum st_codec codec = st_codec_by_magic(head, layer->head.length);
    if (codec != ST_CODEC_NONE) {
        return unpack_compressed(layer, codec, err);
    }
    if (st_is_core(head, layer->head.length)) {
        visit(layer, ST_CONTENT_CORE);
        return true;
    }
    if (st_is_minidump(head, layer->head.length)) {
        visit(layer, ST_CONTENT_MINIDUMP);
        return true;
    }
    if (st_is_archive(layer->head)) {
        struct st_archive *archive =
            st_archive_open((struct st_byte_source){read_layer, layer}, layer->head, err);
        bool ok = archive && unpack_members(layer, archive, err);
        st_archive_close(archive);
        return ok;
    }

    if (!skip_hole(layer, err) || !check_text(layer, err)) {
        return false;
    }
    visit(layer, ST_CONTENT_TEXT);
    return true;
}

bool st_unpack(int fd, const struct st_content_visitor *visitor, struct st_error *err)
{
    struct stat status;
    struct unpacking unpacking = {
        .fd = fd,
        .is_file = fstat(fd, &status) == 0 && S_ISREG(status.st_mode),
        .visitor = visitor,
    };
    struct packed_layer layer = {.unpacking = &unpacking, .source = {read_stored, &unpacking}};
    bool ok = unpack_layer(&layer, err);
    st_buffer_free(&unpacking.member);
    return ok;
}
