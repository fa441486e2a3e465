#include "target/core_file.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/path.h"
#include "elf/elf.h"

#define PAGE 4096
#define STEP (16 * PAGE)
#define LONGEST_MAGIC 8

struct expansion {
    struct st_decoder *decoder;
    int fd;
    uint64_t size;
    uint8_t bytes[STEP];
};

bool st_has_core_header(const uint8_t *head, size_t size)
{
    return size >= offsetof(Elf64_Ehdr, e_machine) && st_elf_has_magic(head, size) &&
           st_load16(head + offsetof(Elf64_Ehdr, e_type), head[EI_DATA] == ELFDATA2MSB) == ET_CORE;
}

static bool open_scratch(struct expansion *self, struct st_error *err)
{
    /* /tmp is often memory. */
    const char *folder = getenv("TMPDIR");
    folder = folder && *folder ? folder : access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp";

    struct st_path path;
    st_path_format(&path, "%s/symtrail-XXXXXX", folder);
    self->fd = mkostemp(path.text, O_CLOEXEC);
    return (self->fd >= 0 && unlink(path.text) == 0) ||
           st_fail_errno(err, "cannot expand it into %s (set TMPDIR to another folder)", folder);
}

static bool is_zero_page(const uint8_t *bytes, size_t at, size_t size)
{
    static const uint8_t zeros[PAGE];
    return memcmp(bytes + at, zeros, st_min(PAGE, size - at)) == 0;
}

/* Appends the first `size` of the bytes, with holes for their pages of zeros. */
static bool store(struct expansion *self, size_t size, struct st_error *err)
{
    for (size_t at = 0; at < size; at += PAGE) {
        size_t start = at;
        while (at < size && !is_zero_page(self->bytes, at, size)) {
            at += PAGE;
        }
        if (at > start &&
            (lseek(self->fd, (off_t)(self->size + start), SEEK_SET) < 0 ||
             !st_write_all(self->fd, self->bytes + start, st_min(at, size) - start, err))) {
            return st_fail_errno(err, "cannot expand it (set TMPDIR to another folder)");
        }
    }
    self->size += size;
    return self->size >> 30 < ST_MAX_EXPANDED_CORE_GIB ||
           st_fail_as(err, EFBIG, "expands past the limit of %d GiB", ST_MAX_EXPANDED_CORE_GIB);
}

static bool expand(struct expansion *self, const char *path, const struct st_warner *warner,
                   struct st_error *err)
{
    size_t size;
    if (!st_decoder_read(self->decoder, self->bytes, STEP, &size, err)) {
        return false;
    }
    if (!st_has_core_header(self->bytes, size)) {
        return st_fail_as(err, ENOEXEC, "compressed, but not a core; decompress it first");
    }
    if (!open_scratch(self, err)) {
        return false;
    }

    while (size > 0) {
        if (!store(self, size, err)) {
            return false;
        }
        if (!st_decoder_read(self->decoder, self->bytes, STEP, &size, err)) {
            st_warn(warner, "%s: %s; what came before is used", path, err->message);
            break;
        }
    }
    return ftruncate(self->fd, (off_t)self->size) == 0 || st_fail_errno(err, "cannot expand it");
}

static struct st_file *open_expanded(const struct st_file *packed, enum st_codec codec, bool map,
                                     const struct st_warner *warner, struct st_error *err)
{
    struct expansion *self = calloc(1, sizeof *self);
    if (!self) {
        st_fail_memory(err);
        return NULL;
    }

    struct st_file *file = NULL;
    self->fd = -1;
    self->decoder = st_decoder_open(codec, packed, 0, packed->size, err);
    if (self->decoder && expand(self, packed->path, warner, err)) {
        struct st_path path;
        st_path_format(&path, "/proc/self/fd/%d", self->fd);
        file = st_file_open_as(path.text, packed->path, map, err);
    } else {
        st_error_prefix(err, "%s", packed->path);
    }

    if (self->fd >= 0) {
        close(self->fd);
    }
    st_decoder_close(self->decoder);
    free(self);
    return file;
}

struct st_file *st_core_file_open(const char *path, bool map, const struct st_warner *warner,
                                  struct st_error *err)
{
    uint8_t magic[LONGEST_MAGIC];
    struct st_file *file = st_file_open(path, map, err);
    if (!file || !st_file_read(file, 0, magic, sizeof magic, err)) {
        return file; /* the ELF reader says what is wrong with one so short */
    }

    enum st_codec codec = st_codec_by_magic(magic, sizeof magic);
    if (codec == ST_CODEC_NONE) {
        return file;
    }
    struct st_file *expanded = open_expanded(file, codec, map, warner, err);
    st_file_close(file);
    return expanded;
}
