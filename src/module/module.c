#include "module/module.h"

#include <assert.h>

#include "formats/elf/notes.h"

struct st_module *st_module_new(const char *path, const struct st_file *file,
                                const struct st_settings *settings, struct st_error *err)
{
    struct st_module *module = calloc(1, sizeof *module);
    if (!module) {
        st_fail_memory(err);
        return NULL;
    }

    module->settings = settings;
    module->file = file;
    pthread_mutex_init(&module->lock, NULL);
    pthread_cond_init(&module->unit_done, NULL);
    pthread_mutex_init(&module->symbols_lock, NULL);
    st_arena_init(&module->arena);
    st_names_init(&module->names, settings->demangling, &module->arena);
    if (!st_module_set_path(module, st_slice_of(path))) {
        st_module_close(module);
        st_fail_memory(err);
        return NULL;
    }
    return module;
}

void st_module_close(struct st_module *module)
{
    if (!module) {
        return;
    }
    if (module->overlay_ops && module->overlay_ops->close) {
        module->overlay_ops->close(module);
    }
    if (module->reader && module->reader->ops->close) {
        module->reader->ops->close(module->reader);
    }
    if (module->ops && module->ops->close) {
        module->ops->close(module);
    }
    for (size_t space = 0; space < ST_SPACES; space++) {
        struct st_module_symbols *symbols = module->symbols[space];
        if (symbols && symbols->by_name) {
            st_map_free((struct st_map *)symbols->by_name);
        }
    }
    for (size_t i = 0; i < module->other_file_count; i++) {
        st_file_close(module->other_files[i]);
    }

    st_names_free(&module->names);
    st_arena_free(&module->arena);
    pthread_mutex_destroy(&module->symbols_lock);
    pthread_cond_destroy(&module->unit_done);
    pthread_mutex_destroy(&module->lock);
    free(module);
}

bool st_module_set_path(struct st_module *module, struct st_slice path)
{
    module->path = st_text_chars(st_text_new(&module->arena, path));
    return module->path != NULL;
}

bool st_module_set_layout(struct st_module *module, enum st_space space, st_regions *regions)
{
    struct st_layout *layout = space == ST_SPACE_CODE ? &module->code.layout : &module->data;
    struct st_region *kept =
        st_arena_copy(&module->arena, regions->items, regions->count * sizeof *regions->items);
    if (kept && !st_layout_make(layout, kept, regions->count) && space == ST_SPACE_CODE) {
        st_warn(&module->settings->warner, "%s: code past the limit of 4 GiB gets no names",
                module->path);
    }
    st_vec_free(regions);
    return kept != NULL;
}

bool st_module_set_build_id(struct st_module *module, const struct st_build_id *id)
{
    char text[ST_BUILD_ID_TEXT_SIZE];
    if (id->size == 0) {
        return true;
    }
    module->build_id = *id;
    st_build_id_format(id, text);
    module->build_id_text = st_text_chars(st_text_new(&module->arena, st_slice_of(text)));
    return module->build_id_text != NULL;
}

void st_module_own_file(struct st_module *module, struct st_file *file)
{
    unsigned count = module->other_file_count;
    assert(count < ST_MAX_MODULE_FILES);
    module->other_files[count] = file;
    module->other_file_count = count + 1;
}

static const struct st_units *list_units(struct st_module *module, enum st_tier tier)
{
    struct st_arena *arena = &module->arena;
    struct st_reader *reader = module->reader;
    struct st_listing listing = {0};
    unsigned failures = st_memory_failures();
    struct st_units *units = st_arena_new(arena, struct st_units, 1);
    bool ok = units && (!reader || reader->ops->list(reader, tier, &listing)) &&
              st_cu_map_build(&units->map, &listing, &module->code, arena);
    st_listing_free(&listing);
    if (!ok || st_memory_failures() != failures) {
        return NULL;
    }

    size_t count = (size_t)units->map.unit_count + 1;
    units->tables = st_arena_alloc(arena, count * sizeof *units->tables);
    units->is_claimed = st_arena_new(arena, atomic_bool, count);
    st_module_note_read(module);
    return units->tables && units->is_claimed ? units : NULL;
}

const struct st_units *st_module_units(struct st_module *module, enum st_tier tier)
{
    const struct st_units *units = module->tiers[tier];
    if (units) {
        return units;
    }

    pthread_mutex_lock(&module->lock);
    if (!module->tiers[tier]) {
        module->tiers[tier] = list_units(module, tier);
    }
    pthread_mutex_unlock(&module->lock);
    return module->tiers[tier];
}

/* `points` is NULL for all of them. */
static struct st_module_symbols *load_symbols(struct st_module *module, enum st_space space,
                                              const st_u32s *points)
{
    struct st_arena *arena = &module->arena;
    struct st_module_symbols *symbols = st_arena_new(arena, struct st_module_symbols, 1);
    const struct st_module_ops *ops = module->overlay_ops ? module->overlay_ops : module->ops;
    unsigned failures = st_memory_failures();
    bool ok = symbols && (points ? ops->load_symbols_at &&
                                       ops->load_symbols_at(module, points, &symbols->table)
                                 : ops->load_symbols(module, space, &symbols->table));
    if (!ok || st_memory_failures() != failures) {
        return NULL;
    }

    size_t size = symbols->table.count * sizeof *symbols->names;
    symbols->names = st_arena_alloc(arena, size);
    symbols->files = st_arena_reserve(arena, size);
    st_module_note_read(module);
    return symbols->names && symbols->files ? symbols : NULL;
}

struct st_module_symbols *st_module_symbols(struct st_module *module, enum st_space space)
{
    struct st_module_symbols *symbols = module->symbols[space];
    if (ST_LIKELY(symbols)) {
        return symbols;
    }

    pthread_mutex_lock(&module->symbols_lock);
    if (!module->symbols[space]) {
        module->symbols[space] = load_symbols(module, space, NULL);
    }
    pthread_mutex_unlock(&module->symbols_lock);
    return module->symbols[space];
}

struct st_module_symbols *st_module_symbols_at(struct st_module *module, const st_u32s *points)
{
    pthread_mutex_lock(&module->symbols_lock);
    struct st_module_symbols *symbols = load_symbols(module, ST_SPACE_CODE, points);
    pthread_mutex_unlock(&module->symbols_lock);
    return symbols;
}

static const struct st_file *find_changed_file(const struct st_module *module)
{
    for (size_t i = 0; i < module->other_file_count; i++) {
        if (st_file_changed(module->other_files[i])) {
            return module->other_files[i];
        }
    }
    return module->file && st_file_changed(module->file) ? module->file : NULL;
}

void st_module_give_up(struct st_module *module, const char *path)
{
    if (atomic_exchange(&module->freshness, ST_STALE) != ST_STALE) {
        st_warn(&module->settings->warner, "%s: changed while in use; it gives no more names",
                path);
    }
}

bool st_module_check_files(struct st_module *module)
{
    uint8_t seen = ST_UNCHECKED;
    bool is_ours = atomic_compare_exchange_strong(&module->freshness, &seen, ST_CHECKING);
    if (seen == ST_FRESH || seen == ST_STALE) {
        return seen == ST_FRESH;
    }

    const struct st_file *changed = find_changed_file(module);
    if (changed) {
        st_module_give_up(module, changed->path);
    }
    seen = ST_CHECKING;
    if (is_ours) {
        atomic_compare_exchange_strong(&module->freshness, &seen, ST_FRESH);
    }
    return !changed;
}
