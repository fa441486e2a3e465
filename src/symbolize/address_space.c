#include "symbolize/address_space.h"

#include "base/sort.h"
#include "base/text.h"
#include "module/find.h"
#include "table/named_ranges.h"

ST_NOINLINE static struct st_query explain_miss(const struct st_vma *area,
                                                enum symtrail_reason reason)
{
    if (!area) {
        return (struct st_query){.reason = SYMTRAIL_UNMAPPED};
    }
    return (struct st_query){.path = area->name,
                             .reason = area->has_file ? reason : SYMTRAIL_ANONYMOUS};
}

/* Why an area has no open file, or 0. */
ST_INLINE enum symtrail_reason open_area(const struct st_vma *area)
{
    return ST_LIKELY(area && area->image) ? st_mapped_file_open(area->image) : SYMTRAIL_UNMAPPED;
}

ST_INLINE struct st_query query_in(const struct st_vma *area, uint64_t runtime_addr)
{
    struct st_query query = {.reason = open_area(area)};
    if (ST_LIKELY(!query.reason)) {
        query.reason = st_vma_elf_addr(area, runtime_addr, &query.elf_addr)
                           ? st_cached_use(area->image->cached, &query.module)
                           : SYMTRAIL_OUTSIDE_FILE;
    }
    return ST_LIKELY(!query.reason) ? query : explain_miss(area, query.reason);
}

static void translate(struct symtrail_source *source, const uint64_t *addresses, size_t count,
                      uint32_t flags, struct st_query *queries)
{
    (void)flags;
    struct st_address_space *space = (struct st_address_space *)source;
    const struct st_vmas *areas = st_published_enter(&space->areas);
    size_t places[ST_BLOCK];
    st_search_together(areas->ends, areas->count, addresses, count, places);
    for (size_t i = 0; i < count; i++) {
        queries[i] = query_in(st_vma_at(areas, places[i], addresses[i]), addresses[i]);
    }
    st_published_leave(&space->areas);
}

static const struct st_vma *area_at(const struct st_vmas *areas, uint64_t runtime_addr)
{
    return st_vma_at(areas, st_count_at_most(areas->ends, areas->count, runtime_addr),
                     runtime_addr);
}

static struct symtrail_normalized normalize_in(const struct st_vma *area, uint64_t runtime_addr)
{
    uint64_t elf_addr = 0;
    enum symtrail_reason reason = open_area(area);
    if (!reason && !st_vma_elf_addr(area, runtime_addr, &elf_addr)) {
        reason = SYMTRAIL_OUTSIDE_FILE;
    }
    if (reason) {
        struct st_query miss = explain_miss(area, reason);
        return (struct symtrail_normalized){.module = miss.path, .reason = miss.reason};
    }
    return (struct symtrail_normalized){
        .build_id = area->image->build_id_text,
        .module = area->image->path,
        .file_offset =
            runtime_addr - area->start + area->file_offset - area->image->cached->file->start,
        .elf_address = elf_addr,
        .code_checksum = st_mapped_file_code_checksum(area->image),
    };
}

static void normalize(struct symtrail_source *source, const uint64_t *addresses, size_t count,
                      struct symtrail_normalized *out)
{
    struct st_address_space *space = (struct st_address_space *)source;
    const struct st_vmas *areas = st_published_enter(&space->areas);
    for (size_t i = 0; i < count; i++) {
        out[i] = normalize_in(area_at(areas, addresses[i]), addresses[i]);
    }
    st_published_leave(&space->areas);
}

struct st_vma st_address_space_vma(struct st_address_space *space, uint64_t runtime_addr)
{
    const struct st_vma *area = area_at(st_published_enter(&space->areas), runtime_addr);
    struct st_vma copy = area ? *area : (struct st_vma){0};
    st_published_leave(&space->areas);
    return copy;
}

bool st_address_space_locate(struct st_address_space *space, uint64_t runtime_addr,
                             struct st_location *out)
{
    out->area = st_address_space_vma(space, runtime_addr);
    out->query = query_in(out->area.end ? &out->area : NULL, runtime_addr);
    return !out->query.reason;
}

/* Where in the area an ELF address of its image is, if it is there. */
static bool runtime_addr_in(const struct st_vma *area, uint64_t elf_addr, uint64_t *runtime_addr)
{
    const struct st_mapped_file *image = area->image;
    *runtime_addr = elf_addr - image->lowest_elf_addr + area->base;
    for (size_t i = 0; !area->base && i < image->segment_count; i++) {
        const struct st_mapped_file_segment *segment = &image->segments[i];
        if (elf_addr - segment->elf_addr < segment->memory_size) {
            uint64_t file_offset = elf_addr - segment->elf_addr + segment->file_offset;
            *runtime_addr = file_offset - area->file_offset + area->start;
        }
    }
    uint64_t back;
    return *runtime_addr - area->start < area->end - area->start &&
           st_vma_elf_addr(area, *runtime_addr, &back) && back == elf_addr;
}

static int find_in_areas(const struct st_vmas *areas, const char *name, uint64_t *address,
                         uint64_t *size)
{
    const struct st_vma *end = areas->items + areas->count;
    for (const struct st_vma *area = areas->items; area < end; area++) {
        struct st_found_symbol found;
        struct st_module *module = NULL;
        const struct st_mapped_file *image = area->image;
        if ((area->flags & ST_MAPPING_EXECUTE) && !open_area(area)) {
            st_cached_use(image->cached, &module);
        }
        int status = module ? st_module_find_symbol(module, st_slice_of(name), &found) : -ENOENT;
        if (status == -ENOMEM) {
            return status;
        }
        for (const struct st_vma *in = areas->items; status == 0 && in < end; in++) {
            if (in->image == image && in->base == area->base &&
                runtime_addr_in(in, found.elf_addr, address)) {
                *size = found.size;
                return 0;
            }
        }
    }
    return -ENOENT;
}

static int find_symbol(struct symtrail_source *source, const char *name, uint64_t *address,
                       uint64_t *size)
{
    struct st_address_space *space = (struct st_address_space *)source;
    int status = find_in_areas(st_published_enter(&space->areas), name, address, size);
    st_published_leave(&space->areas);
    return status;
}

static bool make_area(struct st_address_space *space, const struct st_mapping *mapping,
                      struct st_vma *area)
{
    *area = (struct st_vma){
        .start = mapping->start,
        .end = mapping->end,
        .file_offset = mapping->file_offset,
        .inode = mapping->inode,
        .flags = mapping->flags,
        .has_file = st_mapping_has_file(mapping),
    };
    if (area->has_file) {
        area->image = st_mapped_file_for(&space->home, mapping);
        area->name = area->image ? area->image->mapping.path.text : NULL;
    } else if (mapping->path.length > 0) {
        area->name = st_untyped_intern(&space->names, &space->home.arena, mapping->path);
    }
    return area->name || (!area->has_file && mapping->path.length == 0);
}

static struct st_vmas *new_areas(size_t most)
{
    struct st_vmas *areas =
        malloc(sizeof *areas + most * (sizeof(struct st_vma) + sizeof(uint64_t)));
    if (areas) {
        areas->count = 0;
        areas->ends = (uint64_t *)&areas->items[most];
    }
    return areas;
}

/* Relates an area to the one below it: as a later segment of one module, or as its .bss. */
static void link_area(struct st_vma *area, const struct st_vma *below)
{
    if (!area->has_file) {
        bool is_bss = below && below->has_file && below->end == area->start && !area->name &&
                      (below->flags & area->flags & ST_MAPPING_WRITE) &&
                      !(area->flags & ST_MAPPING_EXECUTE);
        area->image = is_bss ? below->image : NULL;
        area->file_offset = is_bss ? below->file_offset + (below->end - below->start) : 0;
        area->base = is_bss ? below->base : 0;
        return;
    }

    /* In a small file several segments begin in the first page, so offset 0 may come again. */
    bool follows = below && below->has_file && below->image == area->image &&
                   below->file_offset <= area->file_offset &&
                   !(area->flags & ST_MAPPING_WHOLE_MODULE);
    area->base = follows ? below->base : area->file_offset == 0 ? area->start : 0;
}

static void publish(struct st_address_space *space, struct st_vmas *areas)
{
    for (size_t i = 0; i < areas->count; i++) {
        struct st_vma *area = &areas->items[i];
        if (i + 1 < areas->count) {
            area->end = st_min(area->end, area[1].start);
        }
        areas->ends[i] = area->end;
        link_area(area, i > 0 ? area - 1 : NULL);
    }
    st_publish(&space->areas, &areas->version);
}

static int compare_starts(const void *left, const void *right)
{
    const struct st_vma *a = left;
    const struct st_vma *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

bool st_address_space_set(struct st_address_space *space, const struct st_mapping *mappings,
                          size_t count)
{
    struct st_vmas *areas = new_areas(count);
    bool ok = areas != NULL;
    pthread_mutex_lock(&space->lock);
    for (size_t i = 0; ok && i < count; i++) {
        if (mappings[i].start < mappings[i].end) {
            ok = make_area(space, &mappings[i], &areas->items[areas->count++]);
        }
    }
    if (ok) {
        qsort(areas->items, areas->count, sizeof *areas->items, compare_starts);
        publish(space, areas);
    } else {
        free(areas);
    }
    pthread_mutex_unlock(&space->lock);
    return ok;
}

static void overlay(const struct st_vmas *old, const struct st_vma *added, struct st_vmas *areas)
{
    for (size_t i = 0; i < old->count && old->items[i].start < added->start; i++) {
        areas->items[areas->count++] = old->items[i]; /* publishing cuts the last one short */
    }
    areas->items[areas->count++] = *added;
    for (size_t i = st_count_at_most(old->ends, old->count, added->end); i < old->count; i++) {
        struct st_vma area = old->items[i];
        uint64_t covered = added->end - st_min(area.start, added->end);
        area.start += covered;
        area.file_offset += covered;
        areas->items[areas->count++] = area;
    }
}

bool st_address_space_add(struct st_address_space *space, const struct st_mapping *mapping)
{
    if (mapping->start >= mapping->end) {
        return true;
    }
    struct st_vma added;
    pthread_mutex_lock(&space->lock);
    const struct st_vmas *old = (const struct st_vmas *)space->areas.current;
    struct st_vmas *areas = make_area(space, mapping, &added) ? new_areas(old->count + 2) : NULL;
    if (areas) {
        overlay(old, &added, areas);
        publish(space, areas);
    }
    pthread_mutex_unlock(&space->lock);
    return areas != NULL;
}

/* Lets go of the files that are no longer mapped. */
static void trim(struct symtrail_source *source)
{
    struct st_address_space *space = (struct st_address_space *)source;
    const struct st_vmas *areas = (const struct st_vmas *)space->areas.current;
    for (size_t i = 0; i < areas->count; i++) {
        if (areas->items[i].image) {
            areas->items[i].image->is_needed = true;
        }
    }
    st_file_set_sweep(&space->home);
}

static void close_space(struct symtrail_source *source)
{
    struct st_address_space *space = (struct st_address_space *)source;
    st_map_free(&space->names);
    st_free_versions(space->areas.current);
    st_file_set_free(&space->home);
    pthread_mutex_destroy(&space->lock);
    free(space);
}

static const struct st_source_ops ops = {
    .translate = translate,
    .normalize = normalize,
    .find_symbol = find_symbol,
    .trim = trim,
    .close = close_space,
};

struct st_address_space *st_address_space_new(struct symtrail *symbolizer,
                                              const struct st_file_opener *host,
                                              struct st_error *err)
{
    struct st_address_space *space = calloc(1, sizeof *space);
    if (!space) {
        st_fail_memory(err);
        return NULL;
    }
    space->source = (struct symtrail_source){&ops, symbolizer};
    st_file_set_init(&space->home, &symbolizer->cache, host);
    pthread_mutex_init(&space->lock, NULL);
    if (!st_address_space_set(space, NULL, 0) || !st_source_enlist(&space->source)) {
        close_space(&space->source);
        st_fail_memory(err);
        return NULL;
    }
    return space;
}
