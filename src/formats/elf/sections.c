#include "formats/elf/sections.h"

#include <inttypes.h>

#include "formats/elf/relocate.h"

#define COMPRESS_ZSTD 2 /* ELFCOMPRESS_ZSTD, which older C libraries lack */
#define GNU_HEADER_SIZE 12

static bool has_prefix(const char *name, const char *prefix)
{
    return strncmp(name, prefix, strlen(prefix)) == 0;
}

/* Reads the header of a section that is compressed in either of the two styles. */
static bool read_compression(const struct st_elf *elf, const struct st_elf_section *section,
                             struct st_lazy_section_origin *origin, struct st_error *err)
{
    uint8_t bytes[sizeof(Elf64_Chdr) + ST_SLACK] = {0};
    size_t size = st_min(section->size, sizeof(Elf64_Chdr));
    if (!st_file_read(elf->file, section->file_offset, bytes, size, err)) {
        return false;
    }

    struct st_cursor in = st_cursor_over(bytes, size, elf->big_endian);
    if (section->flags & SHF_COMPRESSED) {
        uint32_t method = st_read_u32(&in);
        st_skip(&in, elf->is_64 ? 4 : 0); /* ch_reserved */
        origin->size = st_elf_read_word(elf, &in);
        st_elf_read_word(elf, &in); /* ch_addralign */
        if (in.failed || (method != ELFCOMPRESS_ZLIB && method != COMPRESS_ZSTD)) {
            return st_fail(err, "unknown compression method %u", method);
        }
        origin->codec = method == COMPRESS_ZSTD ? ST_CODEC_ZSTD : ST_CODEC_ZLIB;
    } else if (memcmp(bytes, "ZLIB", 4) == 0 && st_skip(&in, GNU_HEADER_SIZE)) {
        origin->size = st_load64(bytes + 4, true);
        origin->codec = ST_CODEC_ZLIB;
    } else {
        return true;
    }

    origin->offset += size - st_cursor_left(&in);
    origin->stored_size -= size - st_cursor_left(&in);
    if (origin->size > st_decoded_size_limit(origin->stored_size)) {
        return st_fail_as(err, EFBIG,
                          "%" PRIu64 " bytes claim to expand to %" PRIu64
                          "; the limit is %d times their size",
                          origin->stored_size, origin->size, ST_BOMB_RATIO);
    }
    return true;
}

static struct st_lazy_section *
open_content(const struct st_elf *elf, const struct st_elf_section *section, struct st_error *err)
{
    struct st_lazy_section_origin origin = {.file = elf->file, .big_endian = elf->big_endian};
    if (section->type != SHT_NOBITS && section->type != SHT_NULL) {
        origin.offset = section->file_offset;
        origin.stored_size = origin.size = section->size;
    }
    if (origin.size > 0 && !st_fits(origin.offset, origin.size, elf->file->size)) {
        st_fail(err, "it lies past the end of the file");
        return NULL;
    }

    bool compressed = (section->flags & SHF_COMPRESSED) || has_prefix(section->name, ".zdebug_");
    if (compressed && origin.size > 0 && !read_compression(elf, section, &origin, err)) {
        return NULL;
    }

    struct st_lazy_section *content = st_arena_new(elf->arena, struct st_lazy_section, 1);
    if (!content) {
        st_fail_memory(err);
        return NULL;
    }
    st_lazy_section_init(content, section->name, &origin, elf->arena);
    return content;
}

static struct st_lazy_section *plain_content(struct st_elf *elf, size_t index, struct st_error *err)
{
    struct st_elf_section *section = &elf->sections[index];
    pthread_mutex_lock(&elf->lock);
    if (!section->content) {
        section->content = open_content(elf, section, err);
    }
    struct st_lazy_section *content = section->content;
    pthread_mutex_unlock(&elf->lock);
    return content;
}

/* Relocating reads other sections, so it runs without the lock; the first to finish is kept. */
static struct st_lazy_section *relocated_content(struct st_elf *elf, size_t index,
                                                 struct st_error *err)
{
    struct st_elf_section *section = &elf->sections[index];
    pthread_mutex_lock(&elf->lock);
    struct st_lazy_section *known = section->content;
    pthread_mutex_unlock(&elf->lock);
    if (known) {
        return known;
    }

    struct st_lazy_section *content = open_content(elf, section, err);
    if (content && !st_elf_relocate(elf, index, content, err)) {
        st_lazy_section_free(content);
        return NULL;
    }

    pthread_mutex_lock(&elf->lock);
    if (!section->content) {
        section->content = content;
    } else if (content) {
        st_lazy_section_free(content);
    }
    known = section->content;
    pthread_mutex_unlock(&elf->lock);
    return known;
}

struct st_lazy_section *
st_elf_lazy_section(struct st_elf *elf, const struct st_elf_section *section, struct st_error *err)
{
    size_t index = (size_t)(section - elf->sections);
    bool relocate = elf->type == ET_REL && !st_elf_is_relocation_input(section) &&
                    (has_prefix(section->name, ".debug_") || has_prefix(section->name, ".zdebug_"));
    struct st_lazy_section *content =
        relocate ? relocated_content(elf, index, err) : plain_content(elf, index, err);
    if (!content) {
        st_error_prefix(err, "%s", section->name);
    }
    return content;
}

struct st_cursor st_elf_section_content(struct st_elf *elf, const char *name)
{
    static const uint8_t nothing[ST_SLACK];
    struct st_error ignored;
    const struct st_elf_section *section = st_elf_section_named(elf, name);
    struct st_lazy_section *content = section ? st_elf_lazy_section(elf, section, &ignored) : NULL;
    if (!content || content->size == 0) {
        return (struct st_cursor){.at = nothing, .end = nothing, .failed = true};
    }
    return st_lazy_section_block(content, 0, content->size);
}

static bool is_debug_section(const char *name, const char *kind, const char *suffix)
{
    if (name[0] != '.') {
        return false;
    }
    name += name[1] == 'z' ? 2 : 1;
    if (!has_prefix(name, "debug_")) {
        return false;
    }
    name += strlen("debug_");
    return has_prefix(name, kind) && strcmp(name + strlen(kind), suffix) == 0;
}

const struct st_elf_section *st_elf_debug_section(const struct st_elf *elf, const char *kind,
                                                  const char *suffix)
{
    /* Type units get sections of the same name: in groups, or before the one with the code. */
    for (size_t i = elf->section_count; i-- > 0;) {
        const struct st_elf_section *section = &elf->sections[i];
        if (is_debug_section(section->name, kind, suffix) && !(section->flags & SHF_GROUP) &&
            section->type != SHT_NOBITS && section->size > 0) {
            return section;
        }
    }
    return NULL;
}
