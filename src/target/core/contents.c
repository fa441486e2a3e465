#include "target/core/contents.h"

#include <fcntl.h>
#include <unistd.h>

#include "arch/arch.h"
#include "base/buffer.h"
#include "base/must.h"
#include "base/path.h"
#include "target/minidump/minidump.h"

#define PAGE 4096
#define STEP (16 * PAGE)
#define LONGEST_MAGIC 8

struct core_expansion {
    struct st_byte_source source;
    int fd;
    uint64_t size;
    struct st_elf header;
    struct st_elf_tables tables;
    unsigned segments_seen;
    uint64_t claimed; /* the size, by the headers that have come so far */
    uint8_t bytes[STEP];
};

bool st_is_core(const uint8_t *head, size_t size)
{
    return size >= offsetof(Elf64_Ehdr, e_machine) && st_elf_has_magic(head, size) &&
           st_load16(head + offsetof(Elf64_Ehdr, e_type), head[EI_DATA] == ELFDATA2MSB) == ET_CORE;
}

bool st_core_check_machine(const struct st_elf *elf, struct st_error *err)
{
    return (st_arch_of_elf(elf) && elf->arch->status_layout) ||
           st_fail_as(err, ENOTSUP,
                      "a %d-bit core of ELF machine %u; only " ST_LINUX_MACHINES ", can be unwound",
                      elf->is_64 ? 64 : 32, elf->machine);
}

static bool open_scratch(struct core_expansion *self, struct st_error *err)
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
static bool store(struct core_expansion *self, size_t size, struct st_error *err)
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
    return true;
}

static uint64_t end_of(uint64_t offset, uint64_t size)
{
    return offset + st_min(size, UINT64_MAX - offset);
}

/* Raises `claimed` by the segments, once their table has been stored. */
static void claim_segments(struct core_expansion *self)
{
    const struct st_elf_table *table = &self->tables.segments;
    size_t entry_size = st_elf_segment_header_size(&self->header);
    uint64_t table_end = end_of(table->offset, table->count * entry_size);
    self->claimed = st_max(self->claimed, table_end);
    for (; self->size >= table_end && self->segments_seen < table->count; self->segments_seen++) {
        uint8_t bytes[sizeof(Elf64_Phdr) + ST_SLACK] = {0};
        off_t at = (off_t)(table->offset + self->segments_seen * entry_size);
        if (pread(self->fd, bytes, entry_size, at) > 0) {
            struct st_elf_segment segment;
            struct st_cursor in = st_cursor_over(bytes, entry_size, self->header.big_endian);
            st_elf_read_segment(&self->header, &in, &segment);
            self->claimed = st_max(self->claimed, end_of(segment.file_offset, segment.file_size));
        }
    }
}

/* It fills the bytes, but at the end. What came before a failure is kept for the next to report. */
static bool read_step(struct core_expansion *self, size_t *size, struct st_error *err)
{
    *size = 0;
    for (size_t got = 1; got > 0 && *size < STEP; *size += got) {
        if (!self->source.read(self->source.context, self->bytes + *size, STEP - *size, &got,
                               err)) {
            return *size > 0;
        }
    }
    return true;
}

/* A minidump's header does not tell its size. */
static bool expand_minidump(struct core_expansion *self, size_t size, struct st_error *err)
{
    if (!open_scratch(self, err)) {
        return false;
    }
    while (size > 0) {
        if (self->size + size > ST_MAX_EXPANDED_MINIDUMP_MIB * ST_MIB) {
            return st_fail_as(err, EFBIG, "a minidump that expands past the limit of %d MiB",
                              ST_MAX_EXPANDED_MINIDUMP_MIB);
        }
        if (!store(self, size, err) || !read_step(self, &size, err)) {
            return false;
        }
    }
    return ftruncate(self->fd, (off_t)self->size) == 0 || st_fail_errno(err, "cannot expand it");
}

static bool expand(struct core_expansion *self, const char *path, const struct st_warner *warner,
                   struct st_error *err)
{
    size_t size;
    if (!read_step(self, &size, err)) {
        return false;
    }
    if (st_is_minidump(self->bytes, size)) {
        return expand_minidump(self, size, err);
    }
    if (!st_is_core(self->bytes, size)) {
        return st_fail_as(err, ENOEXEC, "compressed, but not a core");
    }
    if (!st_elf_read_header(&self->header, &self->tables, self->bytes, size, err) ||
        !st_core_check_machine(&self->header, err) || !open_scratch(self, err)) {
        return false;
    }

    /* With 65,535 segments or more, the header lacks their count, but a section comes last. */
    const struct st_elf_table *sections = &self->tables.sections;
    self->claimed = end_of(sections->offset, sections->count * sizeof(Elf64_Shdr));
    while (size > 0) {
        if (!store(self, size, err)) {
            return false;
        }
        claim_segments(self);
        if (self->claimed >> 30 >= ST_MAX_EXPANDED_CORE_GIB) {
            return st_fail_as(err, EFBIG, "expands past the limit of %d GiB",
                              ST_MAX_EXPANDED_CORE_GIB);
        }
        if (self->size > self->claimed + STEP) {
            st_warn(warner, "%s: more follows the end of the core, and is left out", path);
            break;
        }
        if (!read_step(self, &size, err)) {
            st_warn(warner, "%s: %s; what came before is used", path, err->message);
            break;
        }
    }
    return ftruncate(self->fd, (off_t)self->size) == 0 || st_fail_errno(err, "cannot expand it");
}

int st_core_spool(struct st_byte_source source, const char *name, const struct st_warner *warner,
                  struct st_error *err)
{
    struct core_expansion *self ST_AUTO_FREE = st_xnew(struct core_expansion);
    self->source = source;
    self->fd = -1;
    if (expand(self, name, warner, err)) {
        return self->fd;
    }
    if (self->fd >= 0) {
        close(self->fd);
    }
    return -1;
}

static struct st_file *open_expanded(const struct st_file *packed, enum st_codec codec, bool map,
                                     const struct st_warner *warner, struct st_error *err)
{
    struct st_decoder *decoder = st_decoder_open(codec, packed, 0, packed->size, err);
    int fd = decoder ? st_core_spool(st_decoder_source(decoder), packed->path, warner, err) : -1;
    st_decoder_close(decoder);
    if (fd < 0) {
        st_error_prefix(err, "%s", packed->path);
        return NULL;
    }

    struct st_path path;
    st_path_format(&path, "/proc/self/fd/%d", fd);
    struct st_file *file = st_file_open_as(path.text, packed->path, map, err);
    close(fd);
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
