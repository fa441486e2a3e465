#include "tools/inspect/inspection.h"

#include "base/must.h"
#include "base/scan.h"
#include "formats/elf/links.h"
#include "module/elf_module.h"
#include "symbolize/batch.h"
#include "symbolize/file_source.h"

static const char *keep(struct st_inspection *self, const char *string)
{
    return string ? st_arena_string(&self->arena, st_slice_of(string)) : NULL;
}

static void note_attempt(void *context, enum st_file_kind kind, const char *place,
                         enum st_verdict verdict, const char *why)
{
    struct st_inspection *self = context;
    pthread_mutex_lock(&self->lock);
    struct st_attempt attempt = {kind, verdict, keep(self, place), keep(self, why),
                                 self->attempts.count};
    st_vec_add(&self->attempts, attempt);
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
    self->module = self->source ? st_must(st_file_source_module(self->source)) : NULL;
    return self->module != NULL;
}

void st_inspection_close(struct st_inspection *self)
{
    symtrail_close(self->source);
    self->symbolizer->settings.observer = (struct st_search_observer){0};
    st_vec_free(&self->attempts);
    st_arena_free(&self->arena);
    pthread_mutex_destroy(&self->lock);
}

/* Stubs and labels are left out: no compiler describes those. */
static void tally_functions(struct st_inspection *self)
{
    struct st_module *module = self->module;
    const struct st_symbol_table *table = &st_must(st_module_symbols(module, ST_SPACE_CODE))->table;
    ST_VEC(struct st_query) queries = {0};
    for (uint32_t i = 0; i < table->count; i++) {
        const struct st_symbol *symbol = &table->symbols[i];
        const char *name = st_symbol_name(table, symbol).text;
        if (!(symbol->flags & ST_SYMBOL_UNSIZED) && !(name && strstr(name, "@plt")) &&
            !st_symbol_next_alias(table, symbol)) {
            st_vec_add(&queries, (struct st_query){module, st_layout_address(&module->code.layout,
                                                                             symbol->start)});
        }
    }

    struct symtrail_result *results = st_xnew_array(struct symtrail_result, queries.count);
    st_must(st_lookup_queries(self->symbolizer, queries.items, queries.count, results) == 0);
    for (size_t i = 0; i < queries.count; i++) {
        struct st_inspection_tally *tally =
            &self->tallies[results[i].reason % ST_INSPECTED_REASONS];
        tally->count++;
        tally->example = tally->example ? tally->example : results[i].symbol;
    }
    self->function_count = queries.count;
    free(results);
    st_vec_free(&queries);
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
    if (a->kind != b->kind) {
        return a->kind < b->kind ? -1 : 1;
    }
    int by_name = a->kind != ST_KIND_SPLIT_FILE ? 0
                                                : strcmp(st_base_name(st_slice_of(a->place)).text,
                                                         st_base_name(st_slice_of(b->place)).text);
    return by_name ? by_name : (a->number > b->number) - (a->number < b->number);
}

void st_inspection_scan(struct st_inspection *self)
{
    tally_functions(self);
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
}
