#include "rust/index.h"

#include "base/parallel.h"
#include "base/sort.h"
#include "base/text.h"
#include "formats/dwarf/directory.h"
#include "module/elf_module.h"
#include "rust/names.h"
#include "rust/origin.h"

#define BYTES_PER_THREAD (512 * ST_KIB)

struct parallel_cu_scan {
    struct st_rust_index *index;
    atomic_size_t next;
    atomic_bool failed;
};

static void scan_units(void *context)
{
    struct parallel_cu_scan *scan = context;
    const struct st_rust_index *index = scan->index;
    for (size_t i; (i = scan->next++) < index->unit_starts.count;) {
        if (!st_rust_scan_cu(index, index->unit_starts.items[i], &index->units[i])) {
            scan->failed = true;
        }
    }
}

static bool list_units(struct st_rust_index *index)
{
    struct st_dwarf *dwarf = index->dwarf;
    struct st_lazy_section *info = dwarf->sections[ST_DEBUG_INFO];
    uint64_t last;
    st_lazy_section_block(
        info, 0, st_lazy_section_is_compressed(info) ? info->size : 1); /* it has to stay */
    if (info->size == 0 || !st_directory_find(dwarf, info->size - 1, &last)) {
        return info->size == 0;
    }

    pthread_mutex_lock(&dwarf->directory_lock);
    bool ok = true;
    ST_VEC_EACH (start, &dwarf->starts) {
        ok = ok && st_vec_push(&index->unit_starts, *start);
    }
    pthread_mutex_unlock(&dwarf->directory_lock);
    index->units = calloc(index->unit_starts.count + 1, sizeof *index->units);
    return ok && index->units;
}

static bool gather(struct st_rust_index *index, const struct st_rust_unit *unit)
{
    bool ok = true;
    ST_VEC_EACH (function, &unit->functions) {
        uint32_t offset;
        uint32_t position = (uint32_t)index->functions.count;
        if (st_layout_find(&index->module->code.layout, function->key, &offset)) {
            ok = ok && st_vec_push(&index->functions, *function) &&
                 st_vec_push(&index->by_offset, st_sort_item(offset, position));
        }
    }
    ST_VEC_EACH (variable, &unit->statics) {
        ok = ok && st_vec_push(&index->statics, *variable);
    }
    ST_VEC_EACH (vtable, &unit->vtables) {
        ok = ok && st_map_put(&index->vtables, vtable->key, vtable->die);
    }
    ST_VEC_EACH (impl, &unit->impls) {
        ok = ok && st_map_put(&index->impls, impl->key, impl->die);
    }
    ST_VEC_EACH (poll, &unit->polls) {
        struct st_die die;
        uint64_t key = st_rust_die(index, poll->die, &die) ? st_rust_polled_name(index, &die) : 0;
        ok = ok && (!key || st_map_put(&index->polls, key, poll->die));
    }
    return ok;
}

static bool read_units(struct st_rust_index *index)
{
    if (!list_units(index)) {
        return false;
    }
    struct parallel_cu_scan scan = {index};
    unsigned jobs = index->module->settings->jobs;
    uint64_t size = index->dwarf->sections[ST_DEBUG_INFO]->size;
    st_run_parallel(
        (unsigned)st_min(jobs ? jobs : st_processor_count(), size / BYTES_PER_THREAD + 1),
        scan_units, &scan);

    bool ok = !scan.failed;
    for (size_t i = 0; ok && i < index->unit_starts.count; i++) {
        ok = gather(index, &index->units[i]);
    }
    st_u64s spare = {0};
    ok = ok && st_sort_items(&index->by_offset, &spare) && st_rust_find_origins(index);
    st_vec_free(&spare);
    return ok && !index->out_of_memory;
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
    bool is_split = false;
    for (size_t i = 0; i < index->unit_starts.count; i++) {
        if (index->units[i].has_variables) {
            return true;
        }
        is_split |= index->units[i].is_split;
    }
    return is_split ? st_fail_as(err, ENODATA,
                                 "%s: its debug data is split; set `split-debuginfo = \"off\"` in "
                                 "Cargo.toml, under the profile that you build",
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

struct st_rust_index *st_rust_index_open(struct st_module *module, struct st_error *err)
{
    const struct st_elf_module *format = st_elf_module_of(module);
    if (!format || !format->dwarf_reader) {
        lacks_debug_data(module, err);
        return NULL;
    }
    if (module->elf->big_endian) {
        st_fail_as(err, ENOTSUP, "%s: the futures of a big-endian program cannot be read",
                   module->path);
        return NULL;
    }
    struct st_rust_index *index = calloc(1, sizeof *index);
    if (!index) {
        st_fail_memory(err);
        return NULL;
    }

    st_arena_init(&index->arena);
    index->module = module;
    index->dwarf = format->dwarf;
    index->word_size = module->elf->is_64 ? 8 : 4;
    index->extent = extent_of(module->elf);
    index->die_reader.reader = (const struct st_dwarf_reader *)format->dwarf_reader;
    index->die_reader.arena = &index->arena;
    if ((read_units(index) || st_fail_memory(err)) && check_debug_data(index, err)) {
        return index;
    }
    st_rust_index_close(index);
    return NULL;
}

static void free_unit(struct st_rust_unit *unit)
{
    st_vec_free(&unit->namespaces);
    st_vec_free(&unit->types);
    st_vec_free(&unit->named_functions);
    st_vec_free(&unit->impls);
    st_vec_free(&unit->polls);
    st_vec_free(&unit->functions);
    st_vec_free(&unit->statics);
    st_vec_free(&unit->vtables);
}

void st_rust_index_close(struct st_rust_index *index)
{
    if (!index) {
        return;
    }
    for (size_t i = 0; index->units && i < index->unit_starts.count; i++) {
        free_unit(&index->units[i]);
    }
    struct st_map *maps[] = {&index->vtables, &index->impls, &index->polls,
                             &index->listed,  &index->types, &index->scopes};
    for (size_t i = 0; i < ST_COUNT(maps); i++) {
        st_map_free(maps[i]);
    }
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
    st_arena_free(&index->arena);
    free(index);
}

enum {
    EMPTY = 1,
    LISTED
};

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

bool st_rust_die(struct st_rust_index *index, st_die_ref ref, struct st_die *out)
{
    struct st_error err;
    const struct st_unit *unit = st_unit_holding(index->dwarf, ref, &err);
    index->out_of_memory |= !unit && err.code == ENOMEM;
    return unit && st_die_at(unit, ref - st_die_in_unit(unit, 0), out);
}

/* A DIE keeps where its attributes begin. Its code, a LEB128 number, ends there. */
st_die_ref st_rust_ref(const struct st_die *die)
{
    const struct st_abbrevs *table = &die->unit->abbrevs;
    size_t row = (size_t)(die->abbrev - table->entries);
    uint64_t code = row;
    for (size_t i = 0; row > table->dense_count && i < table->sparse_count; i++) {
        code = st_sort_payload(table->by_code[i]) == row ? st_sort_key(table->by_code[i]) : code;
    }
    return st_die_in_unit(die->unit, die->attributes_at - (st_bit_width(code) + 6) / 7);
}

const struct st_rust_namespace *st_rust_namespace_of(const struct st_rust_index *index,
                                                     st_die_ref ref,
                                                     const struct st_rust_namespace **all)
{
    size_t place = st_count_at_most(index->unit_starts.items, index->unit_starts.count, ref);
    if (place == 0 || (ref & ST_IN_SUPPLEMENT)) {
        return NULL;
    }
    const struct st_rust_unit *unit = &index->units[place - 1];
    *all = unit->namespaces.items;

    size_t low = 0;
    for (size_t high = unit->namespaces.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if ((*all)[middle].start < ref) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    for (uint32_t at = (uint32_t)low - 1; at != ST_NO_NAMESPACE; at = (*all)[at].parent) {
        if (ref < (*all)[at].end) {
            return &(*all)[at];
        }
    }
    return NULL;
}

bool st_rust_is_declaration(const struct st_die *type)
{
    return st_die_value(type, DW_AT_declaration).form != 0;
}

/* The names of types are long, so those of a namespace are read only once it is asked for. */
bool st_rust_has_namespace(struct st_rust_index *index, uint64_t path)
{
    uint64_t state = st_map_get(&index->listed, path);
    if (state) {
        return state == LISTED;
    }

    state = EMPTY;
    for (size_t i = 0; i < index->unit_starts.count; i++) {
        ST_VEC_EACH (type, &index->units[i].types) {
            struct st_die die;
            if (type->key == path && st_rust_die(index, type->die, &die) &&
                !st_rust_is_declaration(&die)) {
                index->out_of_memory |= !st_dict_put(
                    &index->named, ST_KEY(st_key_of(path), st_die_name(&die)), type->die);
                state = LISTED;
            }
        }
    }
    index->out_of_memory |= !st_map_put(&index->listed, path, state);
    return state == LISTED;
}

st_die_ref st_rust_named(struct st_rust_index *index, uint64_t path, struct st_slice name)
{
    return st_rust_has_namespace(index, path)
               ? st_dict_get(&index->named, ST_KEY(st_key_of(path), name))
               : ST_NO_DIE;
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
    const struct st_rust_namespace *all;
    if (!st_die_inherited(function, DW_AT_name, out).form) {
        return false;
    }
    const struct st_rust_namespace *space = st_rust_namespace_of(index, st_rust_ref(out), &all);
    *path = space ? space->path : 0;
    return true;
}

void *st_rust_keep(struct st_rust_index *index, const void *bytes, size_t size)
{
    void *kept = size ? st_arena_copy(&index->arena, bytes, size) : NULL;
    index->out_of_memory |= size && !kept;
    return kept;
}

const char *st_rust_text(struct st_rust_index *index, struct st_slice content)
{
    const char *text = st_untyped_new(&index->arena, content);
    index->out_of_memory |= !text;
    return text;
}

uint64_t st_rust_number(const struct st_die *die, uint64_t attribute)
{
    uint64_t number = 0;
    struct st_value value = st_die_value(die, attribute);
    return st_value_constant(&value, &number) ? number : 0;
}
