#include "target/core/core.h"

#include "base/must.h"
#include "base/sort.h"
#include "formats/elf/notes.h"
#include "target/core/contents.h"
#include "target/core/notes.h"

/* The kernel dumps this much of each mapped ELF file, for the sake of its build id. */
#define HEADER_PAGE 4096

bool st_may_be_core(const uint8_t *head, size_t size)
{
    return st_has_core_header(head, size) || st_codec_by_magic(head, size) != ST_CODEC_NONE;
}

static const struct st_elf_segment *segment_at(const struct st_core *core, uint64_t runtime_addr)
{
    const struct st_elf_segment *segments = core->segments.items;
    size_t past = ST_PARTITION_POINT(i, core->segments.count, segments[i].elf_addr <= runtime_addr);
    const struct st_elf_segment *last = past > 0 ? &segments[past - 1] : NULL;
    return last && runtime_addr - last->elf_addr < last->memory_size ? last : NULL;
}

static const struct st_mapping *mapping_among(const struct st_mapping *mappings, size_t count,
                                              uint64_t runtime_addr)
{
    size_t past = ST_PARTITION_POINT(i, count, mappings[i].start <= runtime_addr);
    return past > 0 && runtime_addr < mappings[past - 1].end ? &mappings[past - 1] : NULL;
}

const struct st_mapping *st_core_mapping_at(const struct st_core *core, uint64_t runtime_addr)
{
    return mapping_among(core->mappings.items, core->mappings.count, runtime_addr);
}

enum st_memory_status st_core_read(const struct st_core *core, uint64_t runtime_addr, void *to,
                                   size_t size)
{
    const struct st_file *file = core->file;
    for (size_t done = 0; done < size;) {
        uint64_t address = runtime_addr + done;
        const struct st_elf_segment *segment = segment_at(core, address);
        if (!segment) {
            return st_core_mapping_at(core, address) ? ST_MEMORY_NOT_SAVED : ST_MEMORY_UNMAPPED;
        }
        uint64_t skipped = address - segment->elf_addr;
        if (skipped >= segment->file_size) {
            return segment->flags & PF_R ? ST_MEMORY_NOT_SAVED : ST_MEMORY_UNMAPPED;
        }

        struct st_error ignored;
        size_t part = st_min(size - done, segment->file_size - skipped);
        uint64_t offset = segment->file_offset + skipped;
        if (file->bytes && st_fits(offset, part, file->size)) {
            memcpy((uint8_t *)to + done, file->bytes + offset, part);
        } else if (!st_file_read(file, offset, (uint8_t *)to + done, part, &ignored)) {
            return ST_MEMORY_CUT_OFF;
        }
        done += part;
    }
    return ST_MEMORY_READ;
}

bool st_core_mapped_segment(const struct st_core *core, uint64_t base, size_t index,
                            struct st_elf_segment *segment)
{
    uint8_t bytes[sizeof(Elf64_Ehdr) + ST_SLACK];
    struct st_elf elf;
    struct st_elf_tables tables;
    struct st_error ignored;
    if (st_core_read(core, base, bytes, sizeof(Elf64_Ehdr)) != ST_MEMORY_READ ||
        !st_elf_has_magic(bytes, SELFMAG) ||
        !st_elf_read_header(&elf, &tables, bytes, sizeof(Elf64_Ehdr), &ignored) ||
        st_elf_word_size(&elf) != core->arch->word_size || index >= tables.segments.count) {
        return false;
    }

    size_t size = st_elf_segment_header_size(&elf);
    uint64_t offset = tables.segments.offset + index * size;
    if (!st_fits(offset, size, HEADER_PAGE) ||
        st_core_read(core, base + offset, bytes, size) != ST_MEMORY_READ) {
        return false;
    }
    struct st_cursor in = st_cursor_over(bytes, size, elf.big_endian);
    st_elf_read_segment(&elf, &in, segment);
    return true;
}

void st_core_mapped_build_id(const struct st_core *core, uint64_t base, struct st_build_id *id)
{
    uint8_t bytes[HEADER_PAGE + ST_SLACK];
    struct st_elf_segment notes;
    for (size_t i = 0; st_core_mapped_segment(core, base, i, &notes); i++) {
        size_t size = st_min(notes.file_size, HEADER_PAGE - st_min(notes.file_offset, HEADER_PAGE));
        if (notes.type == PT_NOTE &&
            st_core_read(core, base + notes.file_offset, bytes, size) == ST_MEMORY_READ &&
            st_notes_find_build_id(st_cursor_over(bytes, size, false), notes.alignment, id)) {
            return;
        }
    }
}

static uint32_t permissions_of(const struct st_elf_segment *segment)
{
    return (segment->flags & PF_R ? ST_MAPPING_READ : 0U) |
           (segment->flags & PF_W ? ST_MAPPING_WRITE : 0U) |
           (segment->flags & PF_X ? ST_MAPPING_EXECUTE : 0U);
}

/* The notes name the files, and the segments have the permissions and the headers. */
static void describe_files(struct st_core *core)
{
    const struct st_mapping *before = NULL;
    ST_VEC_EACH (mapping, &core->mappings) {
        const struct st_elf_segment *segment = segment_at(core, mapping->start);
        mapping->flags |= segment ? permissions_of(segment) : 0;
        if (before && st_slice_equal(before->path, mapping->path) &&
            !((before->flags ^ mapping->flags) & ST_MAPPING_DELETED)) {
            mapping->build_id = before->build_id;
        }
        if (mapping->file_offset == 0) {
            st_core_mapped_build_id(core, mapping->start, &mapping->build_id);
        }
        before = mapping;
    }
}

static bool make_mappings(struct st_core *core)
{
    st_mappings *mappings = &core->mappings;
    size_t file_count = mappings->count;
    if (!st_vec_reserve(mappings, core->segments.count)) {
        return false;
    }
    st_vec_sort_by(mappings, start);
    describe_files(core);

    ST_VEC_EACH (segment, &core->segments) {
        if (!mapping_among(mappings->items, file_count, segment->elf_addr)) {
            bool is_vdso = core->auxv.vdso && segment->elf_addr == core->auxv.vdso;
            mappings->items[mappings->count++] = (struct st_mapping){
                .start = segment->elf_addr,
                .end = segment->elf_addr + segment->memory_size,
                .flags = permissions_of(segment),
                .path = st_slice_of(is_vdso ? "[vdso]" : ""),
            };
        }
    }
    st_vec_sort_by(mappings, start);
    return true;
}

static bool read_segments(struct st_core *core, const struct st_elf *elf, struct st_error *err)
{
    if (!st_vec_reserve(&core->segments, elf->segment_count)) {
        return st_fail_memory(err);
    }
    uint64_t whole_size = core->file->size;
    uint64_t notes_end = 0; /* notes that overlap could cost without bound */
    for (size_t i = 0; i < elf->segment_count; i++) {
        const struct st_elf_segment *segment = &elf->segments[i];
        uint64_t end = segment->file_offset + segment->file_size;
        if (segment->type == PT_LOAD && segment->memory_size > 0) {
            core->segments.items[core->segments.count++] = *segment;
            whole_size = st_max(whole_size, segment->file_size ? end : 0);
        } else if (segment->type == PT_NOTE && segment->file_offset >= notes_end) {
            notes_end = end;
            if (!st_core_read_notes(core, segment, err)) {
                return false;
            }
        }
    }
    core->missing_size = whole_size - core->file->size;
    st_vec_sort_by(&core->segments, elf_addr);
    return core->threads.count > 0 || st_fail(err, "its notes describe no thread");
}

static bool read_core(struct st_core *core, struct st_error *err)
{
    struct st_elf *elf = st_elf_open(core->file, &core->arena, err);
    if (!elf) {
        return false;
    }
    core->arch = elf->arch;
    bool ok = (elf->type == ET_CORE || st_fail(err, "an ELF file, but not a core")) &&
              st_core_check_machine(elf, err) && read_segments(core, elf, err) &&
              (make_mappings(core) || st_fail_memory(err));
    st_elf_close(elf);
    return ok || st_fail_in(err, "%s", core->file->path);
}

struct st_core *st_core_open(const char *path, bool map, const struct st_warner *warner,
                             struct st_error *err)
{
    struct st_core *core = st_xnew(struct st_core);
    st_arena_init(&core->arena);
    core->file = st_core_file_open(path, map, warner, err);
    if (!core->file || !read_core(core, err)) {
        st_core_close(core);
        return NULL;
    }

    /* A compressed core's own file is new. */
    struct stat status;
    core->written_at = stat(path, &status) == 0 ? status.st_mtim : core->file->opened_as.st_mtim;
    return core;
}

void st_core_close(struct st_core *core)
{
    if (core) {
        st_vec_free(&core->threads);
        st_vec_free(&core->mappings);
        st_vec_free(&core->segments);
        st_file_close(core->file);
        st_arena_free(&core->arena);
        free(core);
    }
}
