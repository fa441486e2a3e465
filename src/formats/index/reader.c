#include "formats/index/reader.h"

#include <inttypes.h>

#include "arch/arch.h"
#include "formats/elf/notes.h"
#include "table/store.h"

#define CHECK_STEP (64 * ST_KIB)
#define CHECKSUM_SIZE 4

bool st_index_has_magic(const uint8_t *bytes, size_t size)
{
    return st_slice_starts((struct st_slice){(const char *)bytes, size}, ST_INDEX_MAGIC);
}

static bool read_header(const struct st_file *file, struct st_index_header *header,
                        struct st_error *err)
{
    if (!st_file_read(file, 0, header, sizeof *header, err)) {
        return false;
    }
    if (!st_index_has_magic((const uint8_t *)header->magic, sizeof header->magic)) {
        return st_fail(err, "it does not begin with " ST_INDEX_MAGIC);
    }
    if (le32toh(header->version) != ST_INDEX_VERSION) {
        return st_fail_as(err, ENOTSUP, "an index of version %u; this symtrail reads version %u",
                          le32toh(header->version), ST_INDEX_VERSION);
    }
    return le64toh(header->size) == file->size ||
           st_fail(err, "it has %" PRIu64 " bytes, not %" PRIu64, file->size,
                   (uint64_t)le64toh(header->size));
}

bool st_index_check_whole(const struct st_file *file, struct st_error *err)
{
    struct st_index_header header;
    ST_AUTO_FREE uint8_t *chunk = malloc(CHECK_STEP);
    bool ok = (chunk || st_fail_memory(err)) && read_header(file, &header, err);
    uint32_t checksum = UINT32_MAX;
    for (uint64_t at = sizeof header; ok && at < file->size; at += CHECK_STEP) {
        size_t size = st_min(file->size - at, CHECK_STEP);
        ok = st_file_read(file, at, chunk, size, err);
        checksum = ok ? st_checksum(checksum, chunk, size) : 0;
    }
    /* NOLINTNEXTLINE(*.Malloc): the analyzer ignores ST_AUTO_FREE */
    return ok && (checksum == le32toh(header.checksum) || st_fail(err, "it fails its checksum"));
}

bool st_index_read_part(const struct st_index *index, uint64_t offset, uint64_t end,
                        struct st_cursor *in, struct st_error *err)
{
    if (!st_fits(offset, CHECKSUM_SIZE, end)) {
        return st_fail(err, "it has no part at %#" PRIx64, offset);
    }
    uint8_t *bytes = st_arena_alloc(index->reader.arena, end - offset);
    if (!bytes) {
        return st_fail_memory(err);
    }
    if (!st_file_read(index->file, offset, bytes, end - offset, err)) {
        return false;
    }

    size_t size = end - offset - CHECKSUM_SIZE;
    *in = st_cursor_over(bytes, size, false);
    return st_checksum(st_index_part_seed(offset), bytes, size) == st_load32(in->end, false) ||
           st_fail(err, "the part at %#" PRIx64 " fails its checksum", offset);
}

/* Reads the count of records that take a byte or more each. */
static size_t take_count(struct st_cursor *in)
{
    uint64_t count = st_read_uleb(in);
    if (count > st_cursor_left(in)) {
        st_cursor_fail(in);
    }
    return in->failed ? 0 : count;
}

/* The functions below fail the cursor on damage, and return false only when memory is out. */

/* The parts follow the header, and the strings fill the rest up to the root. */
static bool take_parts(struct st_index *index, struct st_cursor *in, uint64_t root)
{
    struct st_arena *arena = index->reader.arena;
    struct st_packed sizes;
    st_store_take_packed(in, &sizes, 1);
    index->part_count = sizes.count;
    index->parts = st_arena_new(arena, uint64_t, (size_t)sizes.count + 1);
    if (!index->parts) {
        return false;
    }

    uint64_t end = index->parts[0] = sizeof(struct st_index_header);
    for (uint32_t i = 0; i < sizes.count && end <= root; i++) {
        end = index->parts[i + 1] = end + st_store_value(&sizes, i, 0);
    }
    if (end > root || sizes.count < ST_SPACES) {
        st_cursor_fail(in);
        return true;
    }

    struct st_lazy_section_origin origin = {
        .file = index->file, .offset = end, .stored_size = root - end, .size = root - end};
    size_t blocks = st_pool_block_count(origin.size);
    st_lazy_section_init(&index->pool.section, "strings", &origin, arena);
    index->pool.checksums = st_read_block(in, blocks * CHECKSUM_SIZE).at;
    index->pool.checked = st_arena_alloc(arena, blocks * sizeof *index->pool.checked);
    return index->pool.checked != NULL;
}

static bool take_layout(struct st_arena *arena, struct st_cursor *in, struct st_layout *layout)
{
    size_t count = take_count(in);
    struct st_region *regions = st_arena_new(arena, struct st_region, count);
    if (!regions) {
        return false;
    }
    for (struct st_region *region = regions; region < regions + count; region++) {
        region->elf_addr = st_read_uleb(in);
        region->size = (uint32_t)st_min(st_read_uleb(in), UINT64_MAX - region->elf_addr);
    }
    st_layout_make(layout, regions, count);
    return true;
}

/* Claims must lie in the code, and name the parts that follow those of the symbols. */
static void take_claims(const struct st_index *index, struct st_cursor *in,
                        struct st_packed *claims)
{
    st_store_take_packed(in, claims, ST_CLAIM_COLUMNS);
    uint64_t end = 0;
    for (uint32_t i = 0; i < claims->count && !in->failed; i++) {
        uint64_t part = st_store_value(claims, i, ST_CLAIM_UNIT);
        uint64_t size = st_store_value(claims, i, ST_CLAIM_SIZE);
        end += st_store_value(claims, i, ST_CLAIM_GAP) + size;
        if (part < ST_SPACES || part >= index->part_count || size == 0 ||
            end > index->layouts[ST_SPACE_CODE].size) {
            st_cursor_fail(in);
        }
    }
}

static bool take_segments(struct st_elf *elf, struct st_cursor *in)
{
    elf->segment_count = take_count(in);
    elf->segments = st_arena_new(elf->arena, struct st_elf_segment, elf->segment_count);
    for (size_t i = 0; elf->segments && i < elf->segment_count; i++) {
        struct st_elf_segment *segment = &elf->segments[i];
        segment->type = (uint32_t)st_read_uleb(in);
        segment->flags = (uint32_t)st_read_uleb(in);
        segment->elf_addr = st_read_uleb(in);
        segment->file_offset = st_read_uleb(in);
        segment->file_size = st_read_uleb(in);
        segment->memory_size = st_read_uleb(in);
        segment->alignment = st_read_uleb(in);
    }
    return elf->segments != NULL;
}

static bool take_sections(struct st_elf *elf, struct st_cursor *in)
{
    elf->section_count = take_count(in);
    elf->sections = st_arena_new(elf->arena, struct st_elf_section, elf->section_count);
    for (size_t i = 0; elf->sections && i < elf->section_count; i++) {
        struct st_elf_section *section = &elf->sections[i];
        section->name = st_read_string(in).text;
        section->type = (uint32_t)st_read_uleb(in);
        section->flags = st_read_uleb(in);
        section->elf_addr = st_read_uleb(in);
        section->file_offset = st_read_uleb(in);
        section->size = st_read_uleb(in);
    }
    return elf->sections != NULL;
}

/* The headers get an empty file, so that no one takes the index's bytes for the program's. */
static bool take_elf_headers(struct st_index *index, struct st_cursor *in)
{
    struct st_elf *elf = index->elf = st_arena_new(index->reader.arena, struct st_elf, 1);
    if (!elf) {
        return false;
    }
    index->no_content = (struct st_file){.path = index->file->path, .fd = -1};
    *elf = (struct st_elf){
        .file = &index->no_content,
        .arena = index->reader.arena,
        .is_64 = index->flags & ST_INDEX_IS_64,
        .big_endian = index->flags & ST_INDEX_IS_BIG_ENDIAN,
        .build_id = index->build_id,
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    elf->type = (uint16_t)st_read_uleb(in);
    elf->machine = (uint16_t)st_read_uleb(in);
    elf->arch = st_arch_find(elf->machine, st_elf_word_size(elf));
    elf->flags = (uint32_t)st_read_uleb(in);
    elf->entry = st_read_uleb(in);
    return take_segments(elf, in) && take_sections(elf, in);
}

static void take_origin(struct st_index *index, struct st_cursor *in)
{
    index->least_image_base = st_read_uleb(in);
    for (size_t part = 0; part < ST_CONTENT_PARTS; part++) {
        index->content.checksums[part] = st_read_uleb(in);
        index->content.stamps[part] = st_read_uleb(in);
    }
}

static bool take_root(struct st_index *index, struct st_cursor *in, uint64_t root)
{
    index->flags = st_read_uleb(in);
    index->grade = (enum st_grade)st_min(st_read_uleb(in), ST_GRADE_WHOLE);
    struct st_cursor id = st_read_block(in, st_read_uleb(in));
    st_build_id_set(&index->build_id, id.at, st_cursor_left(&id));

    bool ok = take_parts(index, in, root);
    for (enum st_space space = 0; ok && space < ST_SPACES; space++) {
        ok = take_layout(index->reader.arena, in, &index->layouts[space]);
    }
    for (enum st_tier tier = 0; ok && tier < ST_TIERS; tier++) {
        take_claims(index, in, &index->claims[tier]);
    }
    ok = ok && (!(index->flags & ST_INDEX_IS_ELF) || take_elf_headers(index, in));
    if (index->flags & ST_INDEX_HAS_ORIGIN) {
        take_origin(index, in);
    }
    return ok;
}

static bool read_root(struct st_index *index, struct st_error *err)
{
    const struct st_file *file = index->file;
    struct st_index_header header;
    struct st_cursor in;
    return read_header(file, &header, err) &&
           (file->size > ST_INDEX_CHECKED_WHOLE || st_index_check_whole(file, err)) &&
           st_index_read_part(index, le64toh(header.root), file->size, &in, err) &&
           (take_root(index, &in, le64toh(header.root)) || st_fail_memory(err)) &&
           (!in.failed || st_fail(err, "its root is malformed"));
}

struct st_index *st_index_open(const struct st_file *file, struct st_arena *arena,
                               struct st_error *err)
{
    struct st_index *index = st_arena_new(arena, struct st_index, 1);
    if (!index) {
        st_fail_memory(err);
        return NULL;
    }
    index->file = file;
    index->reader.arena = arena;
    if (!read_root(index, err)) {
        st_error_prefix(err, err->code == EINVAL ? "%s: damaged index" : "%s", file->path);
        return NULL;
    }
    return index;
}
