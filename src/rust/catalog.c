#include "rust/catalog.h"

#include "base/parallel.h"
#include "base/sort.h"
#include "formats/dwarf/directory.h"
#include "module/elf_module.h"
#include "rust/names.h"
#include "rust/origin.h"

#define BYTES_PER_THREAD (512 * ST_KIB)

struct pass {
    struct st_rust_index *catalog;
    atomic_size_t next;
    atomic_bool failed;
};

static void survey_units(void *context)
{
    struct pass *pass = context;
    const struct st_rust_index *catalog = pass->catalog;
    for (size_t i; (i = pass->next++) < catalog->unit_starts.count;) {
        if (!st_rust_scan_cu(catalog, catalog->unit_starts.items[i], &catalog->units[i])) {
            pass->failed = true;
        }
    }
}

static bool list_units(struct st_rust_index *catalog)
{
    struct st_dwarf *dwarf = catalog->dwarf;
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
        ok = ok && st_vec_push(&catalog->unit_starts, *start);
    }
    pthread_mutex_unlock(&dwarf->directory_lock);
    catalog->units = calloc(catalog->unit_starts.count + 1, sizeof *catalog->units);
    return ok && catalog->units;
}

static bool gather(struct st_rust_index *catalog, const struct st_rust_unit *unit)
{
    bool ok = true;
    ST_VEC_EACH (function, &unit->functions) {
        uint32_t offset;
        uint32_t index = (uint32_t)catalog->functions.count;
        if (st_layout_find(&catalog->module->code.layout, function->key, &offset)) {
            ok = ok && st_vec_push(&catalog->functions, *function) &&
                 st_vec_push(&catalog->by_offset, st_sort_item(offset, index));
        }
    }
    ST_VEC_EACH (variable, &unit->statics) {
        ok = ok && st_vec_push(&catalog->statics, *variable);
    }
    ST_VEC_EACH (vtable, &unit->vtables) {
        ok = ok && st_map_put(&catalog->vtables, vtable->key, vtable->entry);
    }
    ST_VEC_EACH (impl, &unit->impls) {
        ok = ok && st_map_put(&catalog->impls, impl->key, impl->entry);
    }
    ST_VEC_EACH (poll, &unit->polls) {
        struct st_die entry;
        uint64_t key =
            st_rust_die(catalog, poll->entry, &entry) ? st_rust_polled_name(catalog, &entry) : 0;
        ok = ok && (!key || st_map_put(&catalog->polls, key, poll->entry));
    }
    return ok;
}

static bool read_units(struct st_rust_index *catalog)
{
    if (!list_units(catalog)) {
        return false;
    }
    struct pass pass = {catalog};
    unsigned jobs = catalog->module->settings->jobs;
    uint64_t size = catalog->dwarf->sections[ST_DEBUG_INFO]->size;
    st_run_parallel(
        (unsigned)st_min(jobs ? jobs : st_processor_count(), size / BYTES_PER_THREAD + 1),
        survey_units, &pass);

    bool ok = !pass.failed;
    for (size_t i = 0; ok && i < catalog->unit_starts.count; i++) {
        ok = gather(catalog, &catalog->units[i]);
    }
    st_u64s spare = {0};
    ok = ok && st_sort_items(&catalog->by_offset, &spare) && st_rust_find_origins(catalog);
    st_vec_free(&spare);
    return ok && !catalog->out_of_memory;
}

static bool lacks_debug_data(const struct st_module *module, struct st_error *err)
{
    return st_fail_as(err, ENODATA,
                      "%s: no full debug data of Rust; set `debug = true` and `strip = false` "
                      "in Cargo.toml, under [profile.release] or the profile that you build",
                      module->path);
}

static bool check_debug_data(const struct st_rust_index *catalog, struct st_error *err)
{
    bool is_split = false;
    for (size_t i = 0; i < catalog->unit_starts.count; i++) {
        if (catalog->units[i].has_variables) {
            return true;
        }
        is_split |= catalog->units[i].is_split;
    }
    return is_split ? st_fail_as(err, ENODATA,
                                 "%s: its debug data is split; set `split-debuginfo = \"off\"` in "
                                 "Cargo.toml, under the profile that you build",
                                 catalog->module->path)
                    : lacks_debug_data(catalog->module, err);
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
    struct st_rust_index *catalog = calloc(1, sizeof *catalog);
    if (!catalog) {
        st_fail_memory(err);
        return NULL;
    }

    st_arena_init(&catalog->arena);
    catalog->module = module;
    catalog->dwarf = format->dwarf;
    catalog->word_size = module->elf->is_64 ? 8 : 4;
    catalog->extent = extent_of(module->elf);
    catalog->browser.reader = (const struct st_dwarf_reader *)format->dwarf_reader;
    catalog->browser.arena = &catalog->arena;
    if ((read_units(catalog) || st_fail_memory(err)) && check_debug_data(catalog, err)) {
        return catalog;
    }
    st_rust_index_close(catalog);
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

void st_rust_index_close(struct st_rust_index *catalog)
{
    if (!catalog) {
        return;
    }
    for (size_t i = 0; catalog->units && i < catalog->unit_starts.count; i++) {
        free_unit(&catalog->units[i]);
    }
    struct st_map *maps[] = {&catalog->vtables, &catalog->impls, &catalog->polls,
                             &catalog->listed,  &catalog->types, &catalog->sites};
    for (size_t i = 0; i < ST_COUNT(maps); i++) {
        st_map_free(maps[i]);
    }
    st_dict_free(&catalog->named);
    free(catalog->units);
    st_vec_free(&catalog->unit_starts);
    st_vec_free(&catalog->library_folders);
    st_vec_free(&catalog->statics);
    st_vec_free(&catalog->functions);
    st_vec_free(&catalog->by_offset);
    st_vec_free(&catalog->ranges);
    st_die_reader_free(&catalog->browser);
    st_buffer_free(&catalog->text);
    st_arena_free(&catalog->arena);
    free(catalog);
}
