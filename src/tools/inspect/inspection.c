#include "tools/inspect/inspection.h"

#include "base/scan.h"
#include "formats/elf/links.h"
#include "module/elf_module.h"
#include "symbolize/file_source.h"

static const char *keep(struct st_inspection *self, const char *string)
{
    const char *copy = string ? st_arena_copy(&self->arena, string, strlen(string) + 1) : NULL;
    self->is_out_of_memory |= string && !copy;
    return copy;
}

static void note_attempt(void *context, enum st_file_kind sought, const char *place,
                         enum st_verdict verdict, const char *why)
{
    struct st_inspection *self = context;
    pthread_mutex_lock(&self->lock);
    struct st_attempt attempt = {sought, verdict, keep(self, place), keep(self, why),
                                 self->attempts.count};
    self->is_out_of_memory |= !st_vec_push(&self->attempts, attempt);
    pthread_mutex_unlock(&self->lock);
}

bool st_inspection_open(struct st_inspection *self, struct symtrail *symbolizer, const char *path,
                        struct st_error *err)
{
    *self = (struct st_inspection){.symbolizer = symbolizer};
    pthread_mutex_init(&self->lock, NULL);
    st_arena_init(&self->arena);
    symbolizer->settings.observer = (struct st_search_observer){note_attempt, self};
    self->source = st_file_source_open(symbolizer, path, err);
    self->module = self->source ? st_file_source_module(self->source) : NULL;
    return self->module || (self->source && st_fail_memory(err));
}

void st_inspection_close(struct st_inspection *self)
{
    symtrail_close(self->source);
    self->symbolizer->settings.observer = (struct st_search_observer){0};
    st_vec_free(&self->attempts);
    st_arena_free(&self->arena);
    pthread_mutex_destroy(&self->lock);
}

struct plain_source {
    struct symtrail_source base;
    struct st_module *module;
};

static void translate(struct symtrail_source *source, const uint64_t *addresses, size_t count,
                      uint32_t flags, struct st_query *queries)
{
    (void)flags;
    for (size_t i = 0; i < count; i++) {
        queries[i] = (struct st_query){((struct plain_source *)source)->module, addresses[i]};
    }
}

bool st_inspection_look_up(const struct st_inspection *self, const uint64_t *elf_addrs,
                           size_t count, struct symtrail_result *results)
{
    static const struct st_source_ops ops = {.translate = translate};
    struct plain_source source = {{&ops, self->symbolizer}, self->module};
    return symtrail_lookup(&source.base, elf_addrs, count, 0, results) == 0;
}

/* Stubs and labels are left out: no compiler describes those. */
static bool list_functions(struct st_module *module, st_u64s *addresses)
{
    const struct st_module_symbols *symbols = st_module_symbols(module, ST_SPACE_CODE);
    bool ok = symbols != NULL;
    for (uint32_t i = 0; ok && i < symbols->table.count; i++) {
        const struct st_symbol *symbol = &symbols->table.symbols[i];
        const char *name = st_symbol_name(&symbols->table, symbol).text;
        if (!(symbol->flags & ST_SYMBOL_UNSIZED) && !(name && strstr(name, "@plt")) &&
            !st_symbol_next_alias(&symbols->table, symbol)) {
            ok = st_vec_push(addresses, st_layout_address(&module->code.layout, symbol->start));
        }
    }
    return ok;
}

static bool tally_functions(struct st_inspection *self)
{
    st_u64s addresses = {0};
    ST_VEC(struct symtrail_result) results = {0};
    bool ok = list_functions(self->module, &addresses) &&
              st_vec_resize(&results, addresses.count) &&
              st_inspection_look_up(self, addresses.items, addresses.count, results.items);
    for (size_t i = 0; ok && i < results.count; i++) {
        const struct symtrail_result *result = &results.items[i];
        struct st_inspection_tally *tally = &self->tallies[result->reason % ST_INSPECTED_REASONS];
        tally->count++;
        tally->example = tally->example ? tally->example : result->symbol;
    }
    self->function_count = addresses.count;
    st_vec_free(&results);
    st_vec_free(&addresses);
    return ok;
}

static const char *path_of(const struct st_elf *elf)
{
    return elf ? elf->file->path : NULL;
}

static void describe_elf(struct st_inspection *self, const struct st_elf_module *parts)
{
    struct st_elf *elf = self->module->elf;
    const struct st_elf *table = parts->separate;
    table = table && st_elf_section_of_type(table, SHT_SYMTAB) ? table : elf;
    const struct st_reader *index = self->module->overlay ? self->module->reader : NULL;
    self->symbols_from = index ? index->path : path_of(table);
    if (parts->mini && !index) {
        self->symbols = "mini";
    } else if (self->module->has_all_symbols) {
        self->symbols = "full";
    } else if (self->module->overlay_ops && !index) {
        self->symbols = "go";
    } else {
        self->symbols = self->function_count ? "exports" : "none";
    }

    struct st_debug_link link;
    struct st_supplement_link supplement;
    self->debug_link = st_elf_debug_link(elf, &link) ? link.name : NULL;
    if (parts->debug_elf && st_elf_supplement_link(parts->debug_elf, &supplement)) {
        self->supplement_link = supplement.is_own ? NULL : supplement.path;
    }
    self->files[ST_KIND_SUPPLEMENT] = path_of(parts->supplement);
    self->files[ST_KIND_PACKAGE] = path_of(parts->package_elf);
}

/* Threads look for .dwo files side by side, so those are put in the order of their names. */
static int compare_attempts(const void *left, const void *right)
{
    const struct st_attempt *a = left;
    const struct st_attempt *b = right;
    if (a->sought != b->sought) {
        return a->sought < b->sought ? -1 : 1;
    }
    int by_name = a->sought != ST_KIND_SPLIT_FILE
                      ? 0
                      : strcmp(st_base_name(st_slice_of(a->place)).text,
                               st_base_name(st_slice_of(b->place)).text);
    return by_name ? by_name : (a->number > b->number) - (a->number < b->number);
}

bool st_inspection_scan(struct st_inspection *self, struct st_error *err)
{
    if (!tally_functions(self) || self->is_out_of_memory) {
        return st_fail_memory(err);
    }
    if (self->attempts.count > 0) {
        qsort(self->attempts.items, self->attempts.count, sizeof *self->attempts.items,
              compare_attempts);
    }

    const struct st_reader *reader = self->module->reader;
    const struct st_elf_module *parts = st_elf_module_of(self->module);
    self->files[ST_KIND_DEBUG_FILE] = reader ? reader->path : NULL;
    self->symbols = self->module->has_all_symbols ? "full" : "exports";
    self->symbols_from = self->module->path;
    if (parts) {
        describe_elf(self, parts);
    }
    return true;
}
