#include "rust/index.h"

#include "base/parallel.h"
#include "base/sort.h"
#include "formats/dwarf/directory.h"
#include "module/elf_module.h"
#include "rust/names.h"
#include "rust/origin.h"
#include "rust/split_units.h"

#define BYTES_PER_THREAD (512 * ST_KIB)

/* A DIE of a split unit has this bit, then its skeleton's number, and then its own offset. */
#define IN_SPLIT_UNIT (1ULL << 62)
#define UNIT_SHIFT 32

struct parallel_cu_scan {
    struct st_rust_index *index;
    enum st_index_depth depth;
    atomic_size_t next;
};

static const struct st_unit *unit_holding(const struct st_rust_index *index, st_die_ref ref)
{
    struct st_error err;
    const struct st_unit *unit = st_unit_holding(index->dwarf, ref, &err);
    st_must(unit || err.code != ENOMEM);
    return unit;
}

/* The index's entry for the unit that holds a DIE, or NULL. */
static struct st_rust_unit *entry_for(const struct st_rust_index *index, st_die_ref ref)
{
    size_t count = index->unit_starts.count;
    size_t number = ref & IN_SPLIT_UNIT
                        ? (size_t)((ref - IN_SPLIT_UNIT) >> UNIT_SHIFT)
                        : st_count_at_most(index->unit_starts.items, count, ref) - 1;
    return number < count && !(ref & ST_IN_SUPPLEMENT) ? &index->units[number] : NULL;
}

/* Finding a split unit is not for several threads. */
static const struct st_unit *open_unit(struct st_rust_index *index, struct st_rust_unit *entry)
{
    if (entry->is_opened) {
        return entry->content;
    }
    uint64_t number = (uint64_t)(entry - index->units);
    const struct st_unit *unit = unit_holding(index, index->unit_starts.items[number]);
    if (unit && unit->split_name.form) {
        unit = st_rust_keep_split_unit(index, unit, IN_SPLIT_UNIT | number << UNIT_SHIFT);
        index->missing_unit_count += !unit;
    }
    entry->is_opened = true;
    entry->content = unit;
    return unit;
}

static void scan_unit(struct st_rust_index *index, struct st_rust_unit *entry,
                      enum st_index_depth depth, struct st_rust_unit *scratch)
{
    const struct st_unit *content = entry->content;
    st_rust_scan_cu(index, content, depth, scratch);
    *entry = st_rust_unit_keep(scratch, &index->arena);
    entry->is_opened = true;
    entry->content = content;
}

/* It leaves the skeletons that are not open yet. */
static void scan_units(void *context)
{
    struct parallel_cu_scan *scan = context;
    struct st_rust_index *index = scan->index;
    ST_CLEANUP(st_rust_unit_free) struct st_rust_unit scratch = {0};
    for (size_t i; (i = scan->next++) < index->unit_starts.count;) {
        struct st_rust_unit *entry = &index->units[i];
        if (!entry->is_opened) {
            const struct st_unit *unit = unit_holding(index, index->unit_starts.items[i]);
            entry->is_opened = !unit || !unit->split_name.form;
            entry->content = entry->is_opened ? unit : NULL;
        }
        if (entry->content && !entry->dwarf) {
            scan_unit(index, entry, scan->depth, &scratch);
        }
    }
}

static void list_units(struct st_rust_index *index)
{
    struct st_dwarf *dwarf = index->dwarf;
    struct st_lazy_section *info = dwarf->sections[ST_DEBUG_INFO];
    uint64_t last;
    if (index->units) {
        return;
    }

    /* A compressed section has to stay in memory, and not be streamed. */
    st_lazy_section_block(info, 0, st_lazy_section_is_compressed(info) ? info->size : 1);
    st_must(info->size == 0 || st_directory_find(dwarf, info->size - 1, &last));

    pthread_mutex_lock(&dwarf->directory_lock);
    st_must(st_vec_append(&index->unit_starts, dwarf->starts.items, dwarf->starts.count));
    pthread_mutex_unlock(&dwarf->directory_lock);
    index->units = st_xnew_array(struct st_rust_unit, index->unit_starts.count);
}

static void merge_unit(struct st_rust_index *index, const struct st_rust_unit *unit)
{
    ST_VEC_EACH (function, &unit->functions) {
        uint32_t offset;
        if (st_layout_find(&index->module->code.layout, function->key, &offset)) {
            st_vec_add(&index->by_offset, st_sort_item(offset, (uint32_t)index->functions.count));
            st_vec_add(&index->functions, *function);
        }
    }
    st_must(st_vec_append(&index->statics, unit->statics.items, unit->statics.count));
    ST_VEC_EACH (vtable, &unit->vtables) {
        st_must(st_map_put(&index->vtables, vtable->key, vtable->die));
    }
    ST_VEC_EACH (impl, &unit->impls) {
        st_must(st_map_put(&index->impls, impl->key, impl->die));
    }
    ST_VEC_EACH (poll, &unit->polls) {
        struct st_die die;
        uint64_t key = st_rust_die(index, poll->die, &die) ? st_rust_polled_name(index, &die) : 0;
        st_must(!key || st_map_put(&index->polls, key, poll->die));
    }
}

static void scan_in_parallel(struct st_rust_index *index, enum st_index_depth depth, uint64_t size)
{
    struct parallel_cu_scan scan = {.index = index, .depth = depth};
    unsigned jobs = index->module->settings->jobs ?: st_processor_count();
    st_run_parallel((unsigned)st_min(jobs, size / BYTES_PER_THREAD + 1), scan_units, &scan);
}

static void read_units(struct st_rust_index *index, enum st_index_depth depth)
{
    list_units(index);
    scan_in_parallel(index, depth, index->dwarf->sections[ST_DEBUG_INFO]->size);

    uint64_t split_size = 0;
    for (size_t i = 0; i < index->unit_starts.count; i++) {
        struct st_rust_unit *entry = &index->units[i];
        split_size += !entry->is_opened && open_unit(index, entry) ? entry->content->size : 0;
    }
    if (split_size > 0) {
        scan_in_parallel(index, depth, split_size);
    }

    for (size_t i = 0; i < index->unit_starts.count; i++) {
        merge_unit(index, &index->units[i]);
    }
    ST_AUTO_FREE st_u64s spare = {0};
    st_must(st_sort_items(&index->by_offset, &spare));
    st_rust_find_origins(index);
}

static bool lacks_debug_data(const struct st_module *module, struct st_error *err)
{
    return st_fail_as(err, ENODATA,
                      "%s: no full debug data of Rust; set `debug = true` and `strip = false` "
                      "in Cargo.toml, under [profile.release] or the profile that you build",
                      module->path);
}

static bool check_debug_data(const struct st_rust_index *index, struct st_error *err)
{
    for (size_t i = 0; i < index->unit_starts.count; i++) {
        if (index->units[i].has_variables) {
            return true;
        }
    }
    return index->missing_unit_count > 0
               ? st_fail_as(err, ENOENT,
                            "%s: its debug data is split, and neither its .dwp file nor its .dwo "
                            "files were found; put them beside it, or give --symbol-path",
                            index->module->path)
               : lacks_debug_data(index->module, err);
}

static struct st_address_range extent_of(const struct st_elf *elf)
{
    struct st_address_range extent = {UINT64_MAX, 0};
    for (size_t i = 0; i < elf->segment_count; i++) {
        const struct st_elf_segment *segment = &elf->segments[i];
        if (segment->type == PT_LOAD && segment->memory_size > 0) {
            extent.start = st_min(extent.start, segment->elf_addr);
            extent.end = st_max(extent.end, segment->elf_addr + segment->memory_size);
        }
    }
    extent.start = st_min(extent.start, extent.end);
    return extent;
}

struct st_rust_index *st_rust_index_open_lazy(struct st_module *module)
{
    const struct st_elf_module *format = st_elf_module_of(module);
    if (!format || !format->dwarf_reader || module->elf->big_endian) {
        return NULL;
    }

    struct st_rust_index *index = st_xnew(struct st_rust_index);
    st_arena_init(&index->arena);
    index->module = module;
    index->dwarf = format->dwarf;
    index->word_size = module->elf->is_64 ? 8 : 4;
    index->extent = extent_of(module->elf);
    index->is_lazy = true;
    index->die_reader.reader = (const struct st_dwarf_reader *)format->dwarf_reader;
    index->die_reader.arena = &index->arena;
    return index;
}

void st_rust_index_scan_unit(struct st_rust_index *index, st_die_ref ref)
{
    if (!index->is_lazy) {
        return;
    }
    list_units(index);
    struct st_rust_unit *entry = entry_for(index, ref);
    if (entry && !entry->dwarf && open_unit(index, entry)) {
        ST_CLEANUP(st_rust_unit_free) struct st_rust_unit scratch = {0};
        scan_unit(index, entry, ST_INDEX_TYPES, &scratch);
    }
}

const struct st_unit *st_rust_index_unit(struct st_rust_index *index, uint64_t offset)
{
    list_units(index);
    struct st_rust_unit *entry = entry_for(index, offset);
    return entry ? open_unit(index, entry) : NULL;
}

void st_rust_index_complete(struct st_rust_index *index)
{
    if (index->is_lazy) {
        index->is_lazy = false;
        read_units(index, ST_INDEX_TYPES);
    }
}

struct st_rust_index *st_rust_index_open(struct st_module *module, enum st_index_depth depth,
                                         struct st_error *err)
{
    struct st_rust_index *index = st_rust_index_open_lazy(module);
    if (!index && module->elf && module->elf->big_endian) {
        st_fail_as(err, ENOTSUP, "%s: the futures of a big-endian program cannot be read",
                   module->path);
        return NULL;
    }
    if (!index) {
        lacks_debug_data(module, err);
        return NULL;
    }

    index->is_lazy = false;
    read_units(index, depth);
    if (check_debug_data(index, err)) {
        return index;
    }
    st_rust_index_close(index);
    return NULL;
}

void st_rust_index_close(struct st_rust_index *index)
{
    if (!index) {
        return;
    }
    for (size_t i = 0; i < index->unit_starts.count; i++) {
        st_vec_free(&index->units[i].code);
    }
    struct st_map *maps[] = {&index->vtables,       &index->impls,         &index->polls,
                             &index->listed,        &index->types,         &index->scopes,
                             &index->untyped_polls, &index->untyped_tasks, &index->unique_types};
    for (size_t i = 0; i < ST_COUNT(maps); i++) {
        st_map_free(maps[i]);
    }
    st_rust_close_split_files(index);
    st_dict_free(&index->named);
    free(index->units);
    st_vec_free(&index->unit_starts);
    st_vec_free(&index->library_folders);
    st_vec_free(&index->statics);
    st_vec_free(&index->functions);
    st_vec_free(&index->by_offset);
    st_vec_free(&index->ranges);
    st_die_reader_free(&index->die_reader);
    st_buffer_free(&index->text);
    st_buffer_free(&index->demangled);
    st_arena_free(&index->arena);
    free(index);
}

uint64_t st_rust_path_of(struct st_slice name)
{
    uint64_t path = 0;
    while (name.length > 0) {
        const char *end = memmem(name.text, name.length, "::", 2);
        size_t length = end ? (size_t)(end - name.text) : name.length;
        path = st_rust_path(path, (struct st_slice){name.text, length});
        length += end ? 2 : 0;
        name = (struct st_slice){name.text + length, name.length - length};
    }
    return path;
}

void st_rust_prefetch_die(const struct st_rust_index *index, st_die_ref ref)
{
    if (!(ref & (IN_SPLIT_UNIT | ST_IN_SUPPLEMENT))) {
        st_lazy_section_prefetch(index->dwarf->sections[ST_DEBUG_INFO], ref);
    }
}

bool st_rust_die(struct st_rust_index *index, st_die_ref ref, struct st_die *out)
{
    const struct st_rust_unit *entry = entry_for(index, ref);
    const struct st_unit *unit = entry ? entry->content : NULL;
    if (!(ref & IN_SPLIT_UNIT) && (!unit || unit->skeleton || !st_unit_holds(unit, ref))) {
        unit = unit_holding(index, ref);
    }
    return unit && st_rust_die_in(unit, ref, out);
}

const struct st_rust_namespace *st_rust_namespace_of(const struct st_rust_index *index,
                                                     st_die_ref ref)
{
    const struct st_rust_unit *unit = entry_for(index, ref);
    if (!unit || !unit->dwarf) {
        return NULL;
    }
    const struct st_rust_namespace *all = unit->namespaces.items;
    uint64_t at = ref - st_die_in_unit(unit->dwarf, 0);
    size_t before = ST_PARTITION_POINT(i, unit->namespaces.count, all[i].start < at);
    const struct st_rust_namespace *space = before ? &all[before - 1] : NULL;
    while (space && at >= space->end) {
        space = st_rust_parent(space);
    }
    return space;
}

struct st_declaration st_rust_declared_at(struct st_rust_index *index, const struct st_die *die)
{
    struct st_declaration place = st_die_reader_declaration(&index->die_reader, die);
    st_must(!index->die_reader.out_of_memory);
    return place;
}

const st_address_ranges *st_rust_ranges(struct st_rust_index *index, const struct st_die *die)
{
    struct st_value low_pc = st_die_value(die, DW_AT_low_pc);
    struct st_value high_pc = low_pc.form ? st_die_value(die, DW_AT_high_pc) : low_pc;
    struct st_value ranges = st_die_value(die, DW_AT_ranges);
    struct st_pc_attributes attributes = {&low_pc, &high_pc, &ranges};
    struct st_error err;
    if (!st_ranges_read(die->unit, attributes, &index->module->code.layout, &index->ranges, &err)) {
        st_must(err.code != ENOMEM);
        index->ranges.count = 0;
    }
    return &index->ranges;
}

bool st_rust_covers(struct st_rust_index *index, const struct st_die *die, uint64_t elf_addr)
{
    const st_address_ranges *ranges = st_rust_ranges(index, die);
    ST_VEC_EACH (range, ranges) {
        if (elf_addr >= range->start && elf_addr < range->end) {
            return true;
        }
    }
    return false;
}

const struct st_rust_keyed_die *st_rust_function_before(const struct st_rust_index *index,
                                                        uint64_t elf_addr)
{
    uint32_t offset;
    if (!st_layout_find(&index->module->code.layout, elf_addr, &offset)) {
        return NULL;
    }
    const st_u64s *sorted = &index->by_offset;
    size_t place = st_count_at_most(sorted->items, sorted->count, st_sort_item(offset, UINT32_MAX));
    return place ? &index->functions.items[st_sort_payload(sorted->items[place - 1])] : NULL;
}

bool st_rust_declaration(struct st_rust_index *index, const struct st_die *function,
                         struct st_die *out, uint64_t *path)
{
    if (!st_die_inherited(function, DW_AT_name, out).form) {
        return false;
    }
    const struct st_rust_namespace *space = st_rust_namespace_of(index, st_rust_ref(out));
    *path = space ? space->path : 0;
    return true;
}

const char *st_rust_string(struct st_rust_index *index, const struct st_buffer *content)
{
    st_must(!content->failed);
    return st_arena_string(&index->arena, st_buffer_slice(content));
}

void *st_rust_keep(struct st_rust_index *index, const void *bytes, size_t size)
{
    return size ? st_must(st_arena_copy(&index->arena, bytes, size)) : NULL;
}
