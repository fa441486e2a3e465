#include "tools/inspect/inspection.h"

#include <inttypes.h>

#include "base/must.h"
#include "base/scan.h"
#include "base/sort.h"
#include "formats/elf/links.h"
#include "locate/debuginfod.h"
#include "locate/search.h"
#include "module/elf_module.h"
#include "symbolize/batch.h"
#include "symbolize/file_source.h"

#define DPKG_LISTS "/var/lib/dpkg/info"
#define LARGEST_LIST (64 * ST_MIB)
#define NOTABLE_SHARE 10 /* under one function in this many is startup code and assembly */

#define advise(self, ...) st_vec_add(&(self)->advice, st_arena_format(&(self)->arena, __VA_ARGS__))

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
    st_vec_free(&self->advice);
    st_arena_free(&self->arena);
    pthread_mutex_destroy(&self->lock);
}

/* Stubs and labels are left out: no compiler describes those. */
static void tally_functions(struct st_inspection *self)
{
    struct st_module *module = self->module;
    const struct st_symbol_table *table = &st_must(st_module_symbols(module, ST_SPACE_CODE))->table;
    ST_AUTO_FREE ST_VEC(struct st_query) queries = {0};
    for (uint32_t i = 0; i < table->count; i++) {
        const struct st_symbol *symbol = &table->symbols[i];
        const char *name = st_symbol_name(table, symbol).text;
        if (!(symbol->flags & ST_SYMBOL_UNSIZED) && !(name && strstr(name, "@plt")) &&
            !st_symbol_next_alias(table, symbol)) {
            st_vec_add(&queries, (struct st_query){module, st_layout_address(&module->code.layout,
                                                                             symbol->start)});
        }
    }

    ST_AUTO_FREE struct symtrail_result *results =
        st_xnew_array(struct symtrail_result, queries.count);
    st_must(st_lookup_queries(self->symbolizer, queries.items, queries.count, results) == 0);
    for (size_t i = 0; i < queries.count; i++) {
        struct st_inspection_tally *tally =
            &self->tallies[results[i].reason % ST_INSPECTED_REASONS];
        tally->count++;
        tally->example = tally->example ? tally->example : results[i].symbol;
    }
    self->function_count = queries.count;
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
    return by_name ? by_name : st_compare(a->number, b->number);
}

/* A list may have the file with or without /usr. Its first line is never a file. */
static bool lists_file(const char *list, const char *path)
{
    ST_AUTO_FREE st_bytes text = {0};
    struct st_error ignored;
    struct st_path line;
    struct st_path usr_line;
    return st_path_format(&line, "\n%s\n", path) && st_path_format(&usr_line, "\n/usr%s\n", path) &&
           st_read_whole(list, LARGEST_LIST, &text, &ignored) &&
           (memmem(text.items, text.count, line.text, strlen(line.text)) ||
            memmem(text.items, text.count, usr_line.text, strlen(usr_line.text)));
}

/* The Debian package that installed a file. */
static bool find_package(const struct st_search_place *place, struct st_path *package)
{
    struct st_path folder;
    st_path_format(&folder, "%.*s" DPKG_LISTS, (int)place->root.length, place->root.text);
    const char *path = place->inner.text;
    path += strncmp(path, "/usr/", strlen("/usr/")) == 0 ? strlen("/usr") : 0;

    DIR *lists = opendir(folder.text);
    const struct dirent *entry = NULL;
    while (lists && (entry = readdir(lists))) {
        const char *name = entry->d_name;
        const char *suffix = strrchr(name, '.');
        if (suffix && strcmp(suffix, ".list") == 0 &&
            st_path_format(package, "%s/%s", folder.text, name) &&
            lists_file(package->text, path)) {
            int length = (int)st_min((size_t)(suffix - name), strcspn(name, ":"));
            st_path_format(package, "%.*s", length, name);
            break;
        }
    }
    if (lists) {
        closedir(lists);
    }
    return entry != NULL;
}

static bool is_installed(const struct st_search_place *place)
{
    static const char *const folders[] = {"/usr/", "/lib", "/bin/", "/sbin/", "/boot/"};
    struct st_slice path = st_slice_of(place->inner.text);
    for (size_t i = 0; i < ST_COUNT(folders); i++) {
        if (st_slice_starts(path, folders[i])) {
            return !st_slice_starts(path, "/usr/local/");
        }
    }
    return false;
}

static void advise_on_debug_file(struct st_inspection *self)
{
    const struct st_module *module = self->module;
    struct st_search_place place;
    struct st_path package;
    st_place_of(module->settings, module->path, true, &place);
    if (is_installed(&place) && find_package(&place, &package)) {
        advise(self, "Install %s-dbgsym or %s-dbg, in the same version as %s.", package.text,
               package.text, package.text);
    } else if (is_installed(&place)) {
        advise(self, "Install its debug package: NAME-dbgsym on Debian and Ubuntu, NAME-debuginfo "
                     "on Fedora and SUSE.");
    } else if (self->debug_link) {
        advise(self, "Put this build's %s beside it, or name its folder with --symbol-path.",
               self->debug_link);
    } else {
        advise(self, "Rebuild it with -g (Cargo: debug = true), and do not strip it.");
    }

    if (module->build_id.size == 0) {
        advise(self, "Link with -Wl,--build-id, so that a debug file can be found by its id.");
        return;
    }
    if (!is_installed(&place) && !self->debug_link) {
        advise(self, "If an unstripped copy exists, name its folder with --symbol-path.");
    }
    if (!st_debuginfod_urls()) {
        advise(self, "If a symbol server has this build, name it in DEBUGINFOD_URLS.");
    }
}

static void advise_on_gaps(struct st_inspection *self)
{
    const struct st_inspection_tally *tallies = self->tallies;
    if (self->supplement_link && !self->files[ST_KIND_SUPPLEMENT]) {
        advise(self,
               "Install the debug package that has %s, or name its folder with --symbol-path.",
               self->supplement_link);
    }
    if (tallies[SYMTRAIL_NO_SPLIT_FILE].count) {
        advise(self, "Put this build's .dwo files or its .dwp package beside it, name their folder "
                     "with --symbol-path, or rebuild without -gsplit-dwarf.");
    }

    uint64_t undescribed = tallies[SYMTRAIL_NOT_IN_DEBUG_DATA].count;
    if (undescribed > 2 && undescribed > self->function_count / NOTABLE_SHARE) {
        advise(self,
               "Compile every object and static library with -g: %" PRIu64
               " functions have no debug data.",
               undescribed);
    }
    if (self->module->has_bad_debug_data || tallies[SYMTRAIL_BAD_DEBUG_DATA].count) {
        advise(self, "Copy, install or build the debug data again: it is damaged.");
    }
}

/* What to install, or how to build, so that the file gives better answers. */
static void add_advice(struct st_inspection *self)
{
    const struct st_module *module = self->module;
    if (module->reader || module->has_bad_debug_data) {
        advise_on_gaps(self);
    } else if (st_elf_module_of(module)) {
        advise_on_debug_file(self);
    } else {
        advise(self, "Make this file again, from a program that was built with -g.");
    }
}

void st_inspection_scan(struct st_inspection *self)
{
    tally_functions(self);
    st_vec_sort(&self->attempts, compare_attempts);

    const struct st_reader *reader = self->module->reader;
    const struct st_elf_module *parts = st_elf_module_of(self->module);
    self->files[ST_KIND_DEBUG_FILE] = reader ? reader->path : NULL;
    self->symbols = self->module->has_all_symbols ? "full" : "exports";
    self->symbols_from = self->module->path;
    if (parts) {
        describe_elf(self, parts);
    }
    add_advice(self);
}
