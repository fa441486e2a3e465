#include "module/index_module.h"

#include <inttypes.h>

#include "base/sort.h"
#include "locate/index_files.h"
#include "module/elf_module.h"
#include "table/store.h"

static bool list(struct st_reader *reader, enum st_tier tier, struct st_listing *out)
{
    const struct st_index *index = (struct st_index *)reader;
    const struct st_packed *claims = &index->claims[tier];
    out->end_key = index->parts[index->part_count];
    out->has_lost_units = index->flags & ST_INDEX_HAS_LOST_UNITS;
    ST_AUTO_FREE bool *is_listed = calloc(index->part_count, sizeof *is_listed);
    bool ok = is_listed && st_vec_resize(&out->claims, claims->count);

    uint32_t end = 0;
    for (uint32_t i = 0; ok && i < claims->count; i++) {
        uint64_t part = st_store_value(claims, i, ST_CLAIM_UNIT);
        uint32_t start = end + (uint32_t)st_store_value(claims, i, ST_CLAIM_GAP);
        end = start + (uint32_t)st_store_value(claims, i, ST_CLAIM_SIZE);
        out->claims.items[i] = (struct st_claim){index->parts[part], start, end};
        is_listed[part] = true;
    }
    for (uint32_t part = 0; ok && part < index->part_count; part++) {
        ok = !is_listed[part] || st_vec_push(&out->keys, index->parts[part]);
    }
    /* NOLINTNEXTLINE(*.Malloc): the analyzer ignores ST_AUTO_FREE */
    return ok;
}

static bool check_strings(struct st_index *index, const struct st_packed *records, unsigned column,
                          struct st_error *err)
{
    for (uint32_t i = 0; i < records->count; i++) {
        st_string_ref ref = st_store_value(records, i, column);
        if (ref % ST_STRING_SOURCES == ST_STRINGS_MAIN &&
            !st_pool_check(&index->pool, ref >> ST_STRING_SOURCE_BITS, err)) {
            return false;
        }
    }
    return true;
}

static bool scopes_are_sound(const struct st_table *table)
{
    struct st_packed scopes = table->scopes;
    bool is_sound = true;
    for (uint32_t i = 0; i < scopes.count; i++) {
        is_sound &= st_store_value(&scopes, i, ST_SCOPE_PARENT) < st_max(i, 1);
        is_sound &= st_store_value(&scopes, i, ST_SCOPE_FUNCTION) < table->functions.count;
        is_sound &= st_store_value(&scopes, i, ST_SCOPE_CALL_FILE) < table->files.count;
    }
    return is_sound;
}

static bool take_table(struct st_cursor *in, uint32_t size, struct st_table *table)
{
    st_store_take_address_index(in, &table->address_index, size);
    st_store_take_packed(in, &table->rows, ST_ROW_COLUMNS);
    st_store_take_packed(in, &table->scopes, ST_SCOPE_COLUMNS);
    st_store_take_packed(in, &table->functions, ST_FUNCTION_COLUMNS);
    st_store_take_packed(in, &table->files, ST_FILE_COLUMNS);
    return !in->failed && table->rows.count == table->address_index.count &&
           st_store_all_below(&table->rows, ST_ROW_SCOPE, table->scopes.count) &&
           st_store_all_below(&table->rows, ST_ROW_FILE, table->files.count) &&
           st_store_all_below(&table->functions, ST_FUNCTION_FILE, table->files.count) &&
           scopes_are_sound(table);
}

static bool load_table(struct st_index *index, const struct st_cu_job *job, struct st_table *table,
                       struct st_error *err)
{
    struct st_cursor in;
    size_t next = st_count_at_most(index->parts, index->part_count, job->key);
    if (!st_index_read_part(index, job->key, index->parts[next], &in, err)) {
        return false;
    }
    table->lack = (enum st_table_lack)st_min(st_read_uleb(&in), ST_LACKS_EVERYTHING);
    if (table->lack == ST_LACKS_EVERYTHING) {
        return true;
    }
    if (!take_table(&in, job->layout.size, table)) {
        return st_fail(err, "the table at %#" PRIx64 " is malformed", job->key);
    }

    bool ok = check_strings(index, &table->functions, ST_FUNCTION_NAME, err);
    for (unsigned column = 0; ok && column < ST_FILE_COLUMNS; column++) {
        ok = check_strings(index, &table->files, column, err);
    }
    return ok;
}

static bool build(struct st_reader *reader, const struct st_cu_job *job, struct st_table *table,
                  struct st_error *err)
{
    if (!load_table((struct st_index *)reader, job, table, err)) {
        return st_fail_in(err, "damaged index");
    }
    return table->lack != ST_LACKS_EVERYTHING ||
           st_fail(err, "the debug data was damaged when it was indexed");
}

static const struct st_reader_ops reader_ops = {.list = list, .build = build};

static bool unpack_symbols(struct st_index *index, const struct st_packed *records, uint32_t limit,
                           struct st_symbol *symbols, struct st_error *err)
{
    struct st_packed local = *records;
    uint64_t start = 0;
    for (uint32_t i = 0; i < local.count; i++) {
        start += st_store_value(&local, i, ST_SYMBOL_COLUMN_STEP);
        uint64_t end = start + st_store_value(&local, i, ST_SYMBOL_COLUMN_SIZE);
        symbols[i] = (struct st_symbol){
            .start = (uint32_t)start,
            .end = (uint32_t)end,
            .name = (uint32_t)st_store_value(&local, i, ST_SYMBOL_COLUMN_NAME),
            .file = (uint32_t)st_store_value(&local, i, ST_SYMBOL_COLUMN_FILE),
            .rank = (uint8_t)st_store_value(&local, i, ST_SYMBOL_COLUMN_RANK),
            .flags = (uint16_t)st_store_value(&local, i, ST_SYMBOL_COLUMN_FLAGS),
        };
        if (start >= limit || end > limit) {
            return st_fail(err, "symbol %u lies outside the file", i);
        }
        if (!st_pool_check(&index->pool, symbols[i].name, err) ||
            !st_pool_check(&index->pool, symbols[i].file, err)) {
            return false;
        }
    }
    return true;
}

static bool read_symbols(struct st_index *index, enum st_space space, struct st_symbol_table *table,
                         struct st_error *err)
{
    struct st_cursor in;
    if (!st_index_read_part(index, index->parts[space], index->parts[space + 1], &in, err)) {
        return false;
    }

    struct st_packed numbers;
    struct st_packed records;
    uint32_t limit = index->layouts[space].size;
    st_store_take_address_index(&in, &table->address_index, limit);
    st_store_take_packed(&in, &numbers, 1);
    st_store_take_packed(&in, &records, ST_SYMBOL_COLUMNS);
    if (in.failed || numbers.count != table->address_index.count ||
        !st_store_all_below(&numbers, 0, (uint64_t)records.count + 1)) {
        return st_fail(err, "its symbols are malformed");
    }

    uint32_t *unpacked = st_arena_new(index->reader.arena, uint32_t, numbers.count);
    struct st_symbol *symbols = st_arena_new(index->reader.arena, struct st_symbol, records.count);
    if (!unpacked || !symbols) {
        return st_fail_memory(err);
    }
    for (uint32_t i = 0; i < numbers.count; i++) {
        unpacked[i] = (uint32_t)st_store_value(&numbers, i, 0);
    }
    table->numbers = unpacked;
    table->symbols = symbols;
    table->count = records.count;
    table->names[0] = &index->pool.section;
    return unpack_symbols(index, &records, limit, symbols, err);
}

static bool load_symbols(struct st_module *module, enum st_space space,
                         struct st_symbol_table *table)
{
    struct st_index *index = module->overlay;
    struct st_error err;
    if (read_symbols(index, space, table, &err)) {
        return true;
    }
    if (err.code == ENOMEM) {
        return false;
    }

    module->has_bad_debug_data = true;
    st_module_note_read(module);
    if (st_module_check_files(module)) {
        st_warn(&module->settings->warner, "%s: damaged index: %s; its symbols are not used",
                index->file->path, err.message);
    }
    return st_symbol_table_build(table, &(st_symbols){0}, index->layouts[space].size,
                                 &module->arena);
}

static void close_index(struct st_module *module)
{
    struct st_index *index = module->overlay;
    module->reader = index->shadowed;
    st_elf_close(index->elf);
    st_lazy_section_free(&index->pool.section);
    st_lazy_section_free(&index->lost_strings);
}

static const struct st_module_ops ops = {.load_symbols = load_symbols, .close = close_index};

/* Makes a module that no lookup has used answer from an index that lives in its arena. */
static void overlay(struct st_module *module, struct st_index *index)
{
    st_lazy_section_wrap(&index->lost_strings, "a string that was damaged when it was indexed",
                         NULL, 0);
    index->reader = (struct st_reader){
        .ops = &reader_ops,
        .path = index->file->path,
        .code = &module->code,
        .arena = &module->arena,
        .warner = &module->settings->warner,
        .strings =
            {[ST_STRINGS_MAIN] = &index->pool.section, [ST_STRINGS_PATHS] = &index->lost_strings},
        .is_partial = index->grade != ST_GRADE_WHOLE,
    };
    index->shadowed = module->reader;

    module->overlay = index;
    module->overlay_ops = &ops;
    module->reader = index->grade == ST_GRADE_NONE ? NULL : &index->reader;
    module->code = (struct st_module_code){.layout = index->layouts[ST_SPACE_CODE]};
    module->data = index->layouts[ST_SPACE_DATA];
    module->has_all_symbols = st_index_has_all_symbols(index);
    module->has_bad_debug_data = index->flags & ST_INDEX_HAS_BAD_DEBUG_DATA;
    for (enum st_space space = 0; space < ST_SPACES; space++) {
        module->symbols[space] = NULL; /* opening a file may have loaded its own */
    }
}

bool st_index_module_load(struct st_module *module, struct st_error *err)
{
    struct st_index *index = st_index_open(module->file, &module->arena, err);
    if (!index) {
        return false;
    }
    overlay(module, index);

    /* To all who look, this is an ELF module with no debug file. */
    module->elf = index->elf;
    module->least_image_base = index->least_image_base;
    module->format = st_arena_new(&module->arena, struct st_elf_module, 1);
    return (module->format && st_module_set_build_id(module, &index->build_id)) ||
           st_fail_memory(err);
}

static bool has_same_layout(const struct st_index *index, const struct st_module *module)
{
    const struct st_layout *ours = &module->code.layout;
    const struct st_layout *its = &index->layouts[ST_SPACE_CODE];
    if (module->elf->section_count == 0) {
        return index->elf != NULL;
    }
    return ours->count == its->count &&
           memcmp(ours->regions, its->regions, ours->count * sizeof *ours->regions) == 0;
}

bool st_index_fits_module(const struct st_index *index, const struct st_module *module)
{
    return has_same_layout(index, module) &&
           st_index_is_of(index, st_module_checksummed_files(module));
}

/* An incomplete index loses to the file, whose missing parts may have turned up since. */
static bool is_worth_using(const struct st_index *index, const struct st_module *module)
{
    enum st_grade grade = st_module_grade(module);
    if (module->has_all_symbols && !st_index_has_all_symbols(index)) {
        return false;
    }
    return index->grade == ST_GRADE_WHOLE || index->grade > grade ||
           (index->grade == grade && st_index_has_all_symbols(index) && !module->has_all_symbols);
}

void st_index_use_cached(struct st_module *module)
{
    bool is_program = module->elf && module->elf->file == module->file;
    const struct st_llvm_settings *llvm = &module->settings->llvm;
    if (!is_program || llvm->short_names || (llvm->skips_line_zero && module->reader)) {
        return; /* an index has only linkage names, and no sequences of lines */
    }

    struct st_found_index found =
        st_locate_index(module->settings, &module->build_id, &module->arena);
    bool is_wanted = found.index && is_worth_using(found.index, module);
    if (is_wanted && st_index_fits_module(found.index, module)) {
        st_module_own_file(module, found.file);
        overlay(module, found.index);
        return;
    }
    if (is_wanted && !module->reader && found.index->elf) {
        st_warn(&module->settings->warner,
                "%s: an index of another build with the same build id; not used for %s",
                found.file->path, module->path);
    }
    st_file_close(found.file);
}
