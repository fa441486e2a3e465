#include "symbolize/address_space.h"

#include "base/text.h"
#include "module/symbols_by_name.h"
#include "table/named_ranges.h"

/* The mappings at one moment, in one block. */
struct vma_snapshot {
    struct st_version version;
    struct st_vmas vmas;
    struct st_vma items[];
};

const struct st_vmas *st_address_space_enter(struct st_address_space *space)
{
    return &((const struct vma_snapshot *)st_published_enter(&space->snapshot))->vmas;
}

void st_address_space_leave(struct st_address_space *space)
{
    st_published_leave(&space->snapshot);
}

static void translate(struct symtrail_source *source, const uint64_t *addresses, size_t count,
                      uint32_t flags, struct st_query *queries)
{
    (void)flags;
    struct st_address_space *space = (struct st_address_space *)source;
    const struct st_vmas *vmas = st_address_space_enter(space);
    size_t places[ST_BLOCK];
    st_search_together(vmas->ends, vmas->count, addresses, count, places);
    for (size_t i = 0; i < count; i++) {
        queries[i] = st_vma_query(st_vma_at(vmas, places[i], addresses[i]), addresses[i]);
    }
    st_address_space_leave(space);
}

static struct symtrail_normalized normalize_in(const struct st_vma *vma, uint64_t runtime_addr)
{
    uint64_t elf_addr = 0;
    enum symtrail_reason reason = st_vma_open(vma);
    if (!reason && !st_vma_elf_addr(vma, runtime_addr, &elf_addr)) {
        reason = SYMTRAIL_OUTSIDE_FILE;
    }
    if (reason) {
        struct st_query miss = st_vma_miss(vma, reason);
        return (struct symtrail_normalized){.module = miss.path, .reason = miss.reason};
    }
    return (struct symtrail_normalized){
        .build_id = vma->file->build_id_text,
        .module = vma->file->path,
        .file_offset =
            runtime_addr - vma->start + vma->file_offset - vma->file->cached->file->start,
        .elf_address = elf_addr,
        .code_checksum = st_mapped_file_code_checksum(vma->file),
    };
}

static void normalize(struct symtrail_source *source, const uint64_t *addresses, size_t count,
                      struct symtrail_normalized *out)
{
    struct st_address_space *space = (struct st_address_space *)source;
    const struct st_vmas *vmas = st_address_space_enter(space);
    for (size_t i = 0; i < count; i++) {
        out[i] = normalize_in(st_vmas_find(vmas, addresses[i]), addresses[i]);
    }
    st_address_space_leave(space);
}

struct st_vma st_address_space_vma(struct st_address_space *space, uint64_t runtime_addr)
{
    const struct st_vma *vma = st_vmas_find(st_address_space_enter(space), runtime_addr);
    struct st_vma copy = vma ? *vma : (struct st_vma){0};
    st_address_space_leave(space);
    return copy;
}

bool st_address_space_locate(struct st_address_space *space, uint64_t runtime_addr,
                             struct st_location *out)
{
    out->vma = st_address_space_vma(space, runtime_addr);
    out->query = st_vma_query(out->vma.end ? &out->vma : NULL, runtime_addr);
    return !out->query.reason;
}

/* Where in the VMA an ELF address of its mapped file is, if it is there. */
static bool runtime_addr_in(const struct st_vma *vma, uint64_t elf_addr, uint64_t *runtime_addr)
{
    const struct st_mapped_file *mapped = vma->file;
    *runtime_addr = elf_addr - mapped->lowest_elf_addr + vma->base;
    for (size_t i = 0; !vma->base && i < mapped->segment_count; i++) {
        const struct st_mapped_file_segment *segment = &mapped->segments[i];
        if (elf_addr - segment->elf_addr < segment->memory_size) {
            uint64_t file_offset = elf_addr - segment->elf_addr + segment->file_offset;
            *runtime_addr = file_offset - vma->file_offset + vma->start;
        }
    }
    uint64_t back;
    return *runtime_addr - vma->start < vma->end - vma->start &&
           st_vma_elf_addr(vma, *runtime_addr, &back) && back == elf_addr;
}

static int find_in_vmas(const struct st_vmas *vmas, const char *name, uint64_t *address,
                        uint64_t *size)
{
    const struct st_vma *end = vmas->items + vmas->count;
    for (const struct st_vma *vma = vmas->items; vma < end; vma++) {
        struct st_found_symbol found;
        struct st_module *module = NULL;
        const struct st_mapped_file *mapped = vma->file;
        if ((vma->flags & ST_MAPPING_EXECUTE) && !st_vma_open(vma)) {
            st_cached_use(mapped->cached, &module);
        }
        struct st_error err = {.code = ENOENT};
        bool is_found = module && st_module_first_named(module, st_slice_of(name), &found, &err);
        if (!is_found && err.code == ENOMEM) {
            return -ENOMEM;
        }
        for (const struct st_vma *in = vmas->items; is_found && in < end; in++) {
            if (in->file == mapped && in->base == vma->base &&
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
    int status = find_in_vmas(st_address_space_enter(space), name, address, size);
    st_address_space_leave(space);
    return status;
}

static bool make_vma(struct st_address_space *space, const struct st_mapping *mapping,
                     struct st_vma *vma)
{
    *vma = (struct st_vma){
        .start = mapping->start,
        .end = mapping->end,
        .file_offset = mapping->file_offset,
        .inode = mapping->inode,
        .flags = mapping->flags,
        .has_file = st_mapping_has_file(mapping),
    };
    if (vma->has_file) {
        vma->file = st_mapped_file_for(&space->files, mapping);
        vma->name = vma->file ? vma->file->mapping.path.text : NULL;
    } else if (mapping->path.length > 0) {
        vma->name =
            st_text_chars(st_text_intern(&space->names, &space->files.arena, mapping->path));
    }
    return vma->name || (!vma->has_file && mapping->path.length == 0);
}

/* Relates a VMA to the one below it: as a later segment of one module, or as its .bss. */
static void link_vma(struct st_vma *vma, const struct st_vma *below)
{
    if (!vma->has_file) {
        bool is_bss = below && below->has_file && below->end == vma->start && !vma->name &&
                      (below->flags & vma->flags & ST_MAPPING_WRITE) &&
                      !(vma->flags & ST_MAPPING_EXECUTE);
        vma->file = is_bss ? below->file : NULL;
        vma->file_offset = is_bss ? below->file_offset + (below->end - below->start) : 0;
        vma->base = is_bss ? below->base : 0;
        return;
    }

    /* In a small file several segments begin in the first page, so offset 0 may come again. */
    bool follows = below && below->has_file && below->file == vma->file &&
                   below->file_offset <= vma->file_offset &&
                   !(vma->flags & ST_MAPPING_WHOLE_MODULE);
    vma->base = follows ? below->base : vma->file_offset == 0 ? vma->start : 0;
}

static bool publish(struct st_address_space *space, const struct st_vmas *vmas)
{
    struct vma_snapshot *snapshot =
        malloc(sizeof *snapshot + vmas->count * (sizeof *vmas->items + sizeof *vmas->ends));
    if (!snapshot) {
        return false;
    }

    struct st_vma *items = snapshot->items;
    snapshot->vmas = (struct st_vmas){
        .items = items, .ends = (uint64_t *)&items[vmas->count], .capacity = vmas->count};
    st_vmas_copy(&snapshot->vmas, vmas);
    for (size_t i = 0; i < vmas->count; i++) {
        link_vma(&items[i], i > 0 ? &items[i - 1] : NULL);
    }
    st_publish(&space->snapshot, &snapshot->version);
    return true;
}

bool st_address_space_set(struct st_address_space *space, const struct st_mapping *mappings,
                          size_t count)
{
    ST_CLEANUP(st_vmas_free) struct st_vmas vmas = {0};
    bool ok = true;
    pthread_mutex_lock(&space->lock);
    for (size_t i = 0; ok && i < count; i++) {
        struct st_vma vma;
        ok = mappings[i].start >= mappings[i].end ||
             (make_vma(space, &mappings[i], &vma) && st_vmas_append(&vmas, &vma));
    }
    st_vmas_sort(&vmas);
    ok = ok && publish(space, &vmas);
    pthread_mutex_unlock(&space->lock);
    return ok;
}

bool st_address_space_add(struct st_address_space *space, const struct st_mapping *mapping)
{
    if (mapping->start >= mapping->end) {
        return true;
    }

    ST_CLEANUP(st_vmas_free) struct st_vmas vmas = {0};
    struct st_vma added;
    pthread_mutex_lock(&space->lock);
    bool ok = st_vmas_copy(&vmas, st_address_space_enter(space));
    st_address_space_leave(space);
    ok = ok && make_vma(space, mapping, &added) && st_vmas_map(&vmas, &added) &&
         publish(space, &vmas);
    pthread_mutex_unlock(&space->lock);
    return ok;
}

struct st_mapped_file *st_address_space_file(struct st_address_space *space,
                                             const struct st_mapping *mapping)
{
    pthread_mutex_lock(&space->lock);
    struct st_mapped_file *mapped = st_mapped_file_for(&space->files, mapping);
    pthread_mutex_unlock(&space->lock);
    return mapped;
}

/* Lets go of the files that are no longer mapped. */
static void trim(struct symtrail_source *source)
{
    struct st_address_space *space = (struct st_address_space *)source;
    const struct st_vmas *vmas = st_address_space_enter(space);
    for (size_t i = 0; i < vmas->count; i++) {
        if (vmas->items[i].file) {
            vmas->items[i].file->is_needed = true;
        }
    }
    st_address_space_leave(space);
    st_file_set_sweep(&space->files);
}

static void close_space(struct symtrail_source *source)
{
    struct st_address_space *space = (struct st_address_space *)source;
    st_map_free(&space->names);
    st_free_versions(space->snapshot.current);
    st_file_set_free(&space->files);
    pthread_mutex_destroy(&space->lock);
    free(space);
}

static struct st_address_space *as_address_space(struct symtrail_source *source)
{
    return (struct st_address_space *)source;
}

static const struct st_source_ops ops = {
    .translate = translate,
    .normalize = normalize,
    .address_space = as_address_space,
    .find_symbol = find_symbol,
    .trim = trim,
    .close = close_space,
};

struct st_address_space *st_address_space_new(struct symtrail *symbolizer,
                                              const struct st_file_opener *opener,
                                              struct st_error *err)
{
    struct st_address_space *space = st_source_new(symbolizer, &ops, sizeof *space, err);
    if (!space) {
        return NULL;
    }
    st_file_set_init(&space->files, &symbolizer->cache, opener);
    pthread_mutex_init(&space->lock, NULL);
    if (!st_address_space_set(space, NULL, 0) || !st_source_enlist(&space->source)) {
        close_space(&space->source);
        st_fail_memory(err);
        return NULL;
    }
    return space;
}
