#include "symbolize/index.h"

#include <unistd.h>

#include "formats/elf/notes.h"
#include "io/output.h"
#include "locate/binary.h"
#include "locate/index_files.h"
#include "module/elf_module.h"
#include "module/index_module.h"
#include "symbolize/prepare.h"
#include "table/pool.h"
#include "table/store.h"

#define CACHE_MODE 0700

struct index_writer {
    struct st_module *module;
    const struct st_content_checksums *content;
    struct st_buffer *file;
    struct st_buffer part; /* the one being filled */
    struct st_pool_writer pool;
    struct st_map shared_refs; /* from the reader's references to ours */
    st_u64s values;            /* the records being collected */
    st_u64s part_sizes;
    enum st_grade grade;
};

static void add_values(struct index_writer *self, const uint64_t *values, size_t count)
{
    self->file->failed |= !st_vec_append(&self->values, values, count);
}

static void put_values(struct index_writer *self, size_t columns)
{
    st_store_put_values(&self->part, self->values.items, self->values.count / columns, columns);
    self->values.count = 0;
}

static void put_number(struct index_writer *self, uint64_t value)
{
    st_store_put_number(&self->part, value);
}

static void put_numbers(struct index_writer *self, const uint64_t *values, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        put_number(self, values[i]);
    }
}

static void end_part(struct index_writer *self)
{
    struct st_slice part = st_buffer_slice(&self->part);
    uint32_t seed = st_index_part_seed(self->file->bytes.count);
    uint32_t checksum = htole32(st_checksum(seed, part.text, part.length));
    st_put_bytes(self->file, part.text, part.length);
    st_put_bytes(self->file, &checksum, sizeof checksum);
    self->file->failed |=
        self->part.failed || !st_vec_push(&self->part_sizes, part.length + sizeof checksum);
    st_buffer_clear(&self->part);
}

static uint64_t add_symbol_string(struct index_writer *self, const struct st_symbol_table *table,
                                  const struct st_symbol *symbol, uint32_t offset)
{
    struct st_slice string = st_lazy_section_string(table->names[symbol->source], offset);
    return st_pool_add(&self->pool, string);
}

static void write_symbols(struct index_writer *self, enum st_space space)
{
    const struct st_module_symbols *symbols = st_module_symbols(self->module, space);
    if (!symbols) {
        self->file->failed = true;
        return;
    }

    const struct st_symbol_table *table = &symbols->table;
    st_store_put_address_index(&self->part, &table->address_index,
                               st_module_layout(self->module, space)->size);
    for (uint32_t i = 0; i < table->address_index.count; i++) {
        add_values(self, &(uint64_t){table->numbers[i]}, 1);
    }
    put_values(self, 1);

    for (uint32_t i = 0; i < table->count; i++) {
        const struct st_symbol *symbol = &table->symbols[i];
        uint64_t name = add_symbol_string(self, table, symbol, symbol->name);
        uint64_t file = symbol->file ? add_symbol_string(self, table, symbol, symbol->file) : 0;
        uint64_t values[ST_SYMBOL_COLUMNS] = {
            [ST_SYMBOL_COLUMN_STEP] = symbol->start - (i > 0 ? symbol[-1].start : 0),
            [ST_SYMBOL_COLUMN_SIZE] = symbol->end - symbol->start,
            [ST_SYMBOL_COLUMN_NAME] = name,
            [ST_SYMBOL_COLUMN_FILE] = file,
            [ST_SYMBOL_COLUMN_RANK] = symbol->rank,
            [ST_SYMBOL_COLUMN_FLAGS] = symbol->flags & (ST_SYMBOL_UNSIZED | ST_SYMBOL_WHOLE),
        };
        add_values(self, values, ST_SYMBOL_COLUMNS);
    }
    put_values(self, ST_SYMBOL_COLUMNS);
    end_part(self);
}

/* Moves a table's string into the pool. */
static st_string_ref move_string(struct index_writer *self, const struct st_table *table,
                                 st_string_ref ref)
{
    const struct st_reader *reader = self->module->reader;
    struct st_lazy_section *source = reader->strings[ref % ST_STRING_SOURCES];
    st_string_ref moved = source ? st_map_get(&self->shared_refs, ref) : 0;
    if (moved) {
        return moved;
    }

    struct st_slice string = st_reader_string(reader, table, ref);
    if (source && !string.text) {
        struct st_error err;
        st_lazy_section_explain(source, "string", ref >> ST_STRING_SOURCE_BITS, &err);
        self->file->failed |= err.code == ENOMEM;
        self->grade = ST_GRADE_PARTIAL;
        return ST_INDEX_LOST_STRING;
    }
    if (string.length > 0) {
        moved = st_string_at(ST_STRINGS_MAIN, st_pool_add(&self->pool, string));
        self->file->failed |= source && !st_map_put(&self->shared_refs, ref, moved);
    }
    return moved;
}

/* Writes records whose first `string_columns` columns refer to strings. */
static void put_with_strings(struct index_writer *self, const struct st_table *table,
                             const struct st_packed *records, unsigned columns,
                             unsigned string_columns)
{
    for (uint32_t i = 0; i < records->count; i++) {
        for (unsigned column = 0; column < columns; column++) {
            uint64_t value = st_store_value(records, i, column);
            value = column < string_columns ? move_string(self, table, value) : value;
            add_values(self, &value, 1);
        }
    }
    put_values(self, columns);
}

static uint32_t unit_size(const struct st_cu_map *cu_map, uint32_t unit)
{
    uint32_t size = 0;
    for (uint32_t i = cu_map->first_extent[unit]; i < cu_map->first_extent[unit + 1]; i++) {
        size += cu_map->extents[i].end - cu_map->extents[i].start;
    }
    return size;
}

static void write_unit(struct index_writer *self, const struct st_cu_table *cu_table, uint32_t size)
{
    const struct st_table *table = &cu_table->table;
    bool is_broken = cu_table->reason == SYMTRAIL_BAD_DEBUG_DATA;
    self->grade = cu_table->reason == SYMTRAIL_COMPLETE ? self->grade : ST_GRADE_PARTIAL;
    put_number(self, is_broken ? ST_LACKS_EVERYTHING : table->lack);
    if (!is_broken) {
        st_store_put_address_index(&self->part, &table->address_index, size);
        st_store_put_packed(&self->part, &table->rows, ST_ROW_COLUMNS);
        st_store_put_packed(&self->part, &table->scopes, ST_SCOPE_COLUMNS);
        put_with_strings(self, table, &table->functions, ST_FUNCTION_COLUMNS, 1);
        put_with_strings(self, table, &table->files, ST_FILE_COLUMNS, ST_FILE_COLUMNS);
    }
    end_part(self);
}

/* Writes a part for each unit that was built, and fills `parts` with their numbers. */
static void write_units(struct index_writer *self, const struct st_units *units, st_u32s *parts)
{
    const struct st_cu_map *cu_map = &units->map;
    self->file->failed |= !st_vec_resize(parts, (size_t)cu_map->unit_count + 1);
    for (uint32_t unit = 0; !self->file->failed && unit <= cu_map->unit_count; unit++) {
        const struct st_cu_table *cu_table = unit < cu_map->unit_count ? units->tables[unit] : NULL;
        parts->items[unit] = cu_table ? (uint32_t)self->part_sizes.count : 0;
        if (cu_table) {
            write_unit(self, cu_table, unit_size(cu_map, unit));
        }
    }
}

/* A unit's extents are in order, so the pieces tell whose comes next. */
static void put_claims(struct index_writer *self, const struct st_cu_map *cu_map,
                       const st_u32s *parts)
{
    ST_AUTO_FREE uint32_t *taken = calloc((size_t)cu_map->unit_count + 1, sizeof *taken);
    self->file->failed |= !taken;
    uint32_t end = 0;
    for (uint32_t i = 0; !self->file->failed && i < cu_map->address_index.count; i++) {
        uint32_t unit = cu_map->pieces[i].unit;
        struct st_extent extent = cu_map->extents[cu_map->first_extent[unit] + taken[unit]++];
        if (parts->items[unit]) {
            uint64_t values[] = {parts->items[unit], extent.start - end, extent.end - extent.start};
            add_values(self, values, ST_CLAIM_COLUMNS);
            end = extent.end;
        }
    }
    /* NOLINTNEXTLINE(*.Malloc): the analyzer ignores ST_AUTO_FREE */
    put_values(self, ST_CLAIM_COLUMNS);
}

static void put_layout(struct index_writer *self, const struct st_layout *layout)
{
    put_number(self, layout->count);
    for (uint32_t i = 0; i < layout->count; i++) {
        put_number(self, layout->regions[i].elf_addr);
        put_number(self, layout->regions[i].size);
    }
}

static void put_elf_headers(struct index_writer *self, const struct st_elf *elf)
{
    uint64_t file[] = {elf->type, elf->machine, elf->flags, elf->entry, elf->segment_count};
    put_numbers(self, file, ST_COUNT(file));
    for (size_t i = 0; i < elf->segment_count; i++) {
        const struct st_elf_segment *segment = &elf->segments[i];
        uint64_t values[] = {segment->type,        segment->flags,     segment->elf_addr,
                             segment->file_offset, segment->file_size, segment->memory_size,
                             segment->alignment};
        put_numbers(self, values, ST_COUNT(values));
    }

    put_number(self, elf->section_count);
    for (size_t i = 0; i < elf->section_count; i++) {
        const struct st_elf_section *section = &elf->sections[i];
        uint64_t values[] = {section->type, section->flags, section->elf_addr, section->file_offset,
                             section->size};
        st_put_bytes(&self->part, section->name, strlen(section->name) + 1);
        put_numbers(self, values, ST_COUNT(values));
    }
}

static uint64_t flags_of(const struct st_module *module)
{
    const struct st_elf *elf = module->elf;
    uint64_t flags = ST_INDEX_HAS_ORIGIN;
    flags |= module->has_all_symbols ? ST_INDEX_HAS_ALL_SYMBOLS : 0;
    flags |= module->has_bad_debug_data ? ST_INDEX_HAS_BAD_DEBUG_DATA : 0;
    flags |= module->tiers[ST_TIER_SEARCHED]->map.has_lost_units ? ST_INDEX_HAS_LOST_UNITS : 0;
    flags |= elf ? ST_INDEX_IS_ELF : 0;
    flags |= elf && elf->is_64 ? ST_INDEX_IS_64 : 0;
    return flags | (elf && elf->big_endian ? ST_INDEX_IS_BIG_ENDIAN : 0);
}

static void write_root(struct index_writer *self, const st_u32s *parts)
{
    const struct st_module *module = self->module;
    uint64_t flags = flags_of(module);
    put_number(self, flags);
    put_number(self, flags & ST_INDEX_HAS_LOST_UNITS ? ST_GRADE_PARTIAL : self->grade);
    put_number(self, module->build_id.size);
    st_put_bytes(&self->part, module->build_id.bytes, module->build_id.size);

    st_store_put_values(&self->part, self->part_sizes.items, self->part_sizes.count, 1);
    st_pool_put_checksums(&self->pool, &self->part);
    for (enum st_space space = 0; space < ST_SPACES; space++) {
        put_layout(self, st_module_layout(module, space));
    }
    for (enum st_tier tier = 0; tier < ST_TIERS; tier++) {
        put_claims(self, &module->tiers[tier]->map, &parts[tier]);
    }
    if (module->elf) {
        put_elf_headers(self, module->elf);
    }
    put_number(self, module->least_image_base);
    for (size_t part = 0; part < ST_CONTENT_PARTS; part++) {
        put_number(self, self->content->checksums[part]);
        put_number(self, self->content->stamps[part]);
    }
    end_part(self);
}

static void write_header(struct st_buffer *file, uint64_t root)
{
    struct st_index_header header = {.version = htole32(ST_INDEX_VERSION)};
    size_t size = file->bytes.count;
    memcpy(header.magic, ST_INDEX_MAGIC, sizeof header.magic);
    header.checksum =
        htole32(st_checksum(UINT32_MAX, file->bytes.items + sizeof header, size - sizeof header));
    header.root = htole64(root);
    header.size = htole64(size);
    memcpy(file->bytes.items, &header, sizeof header);
}

static void write_file(struct index_writer *self)
{
    st_u32s parts[ST_TIERS] = {0};
    st_put_repeated(self->file, '\0', sizeof(struct st_index_header));
    st_pool_add(&self->pool, (struct st_slice){0});
    for (enum st_space space = 0; space < ST_SPACES; space++) {
        write_symbols(self, space);
    }
    for (enum st_tier tier = 0; tier < ST_TIERS; tier++) {
        write_units(self, self->module->tiers[tier], &parts[tier]);
    }

    struct st_slice strings = st_buffer_slice(&self->pool.strings);
    st_put_bytes(self->file, strings.text, strings.length);
    uint64_t root = self->file->bytes.count;
    write_root(self, parts);
    self->file->failed |= self->pool.strings.failed;
    if (!self->file->failed) {
        write_header(self->file, root);
    }
    for (enum st_tier tier = 0; tier < ST_TIERS; tier++) {
        st_vec_free(&parts[tier]);
    }
}

/* Plans the units of a tier that own any of these extents' first bytes, once each. */
static void plan_owners(struct st_module *module, enum st_tier tier, const struct st_cu_map *cu_map,
                        bool *is_planned, struct st_plans *plans)
{
    for (uint32_t i = 0; i < cu_map->address_index.count; i++) {
        uint32_t offset = cu_map->extents[i].start;
        struct st_owner owner = st_module_owner(module, offset);
        if (owner.units && owner.tier == tier && !is_planned[owner.unit]) {
            is_planned[owner.unit] = true;
            uint64_t elf_addr = st_layout_address(&module->code.layout, offset);
            st_plans_add(plans, &(struct st_query){.module = module, .elf_addr = elf_addr}, 1);
        }
    }
}

/* Builds each unit that a lookup can reach. The owner changes only where a tier's piece starts. */
static bool build_tier(struct st_module *module, enum st_tier tier)
{
    const struct st_units *units = st_module_units(module, tier);
    ST_AUTO_FREE bool *is_planned =
        units ? calloc(units->map.unit_count + 1, sizeof *is_planned) : NULL;
    if (!is_planned) {
        return false;
    }

    struct st_plans plans = {.may_search = true, .wants_whole = true};
    for (enum st_tier each = 0; each <= tier && module->code.layout.size > 0; each++) {
        plan_owners(module, tier, &module->tiers[each]->map, is_planned, &plans);
    }
    /* NOLINTNEXTLINE(*.Malloc): the analyzer ignores ST_AUTO_FREE */
    return st_plans_run(&plans, module->settings->jobs);
}

bool st_index_make(struct st_module *module, bool is_for_cache, struct st_buffer *out,
                   struct st_error *err)
{
    if (!build_tier(module, ST_TIER_INDEXED) || !build_tier(module, ST_TIER_SEARCHED)) {
        return st_fail_memory(err);
    }

    const struct st_index *given = module->overlay;
    struct st_content_checksums content =
        given ? given->content : st_content_checksums_take(st_module_checksummed_files(module));
    if (!is_for_cache) {
        memset(content.stamps, 0, sizeof content.stamps);
    }

    struct index_writer self = {
        .module = module, .content = &content, .file = out, .grade = st_module_grade(module)};
    write_file(&self);
    st_buffer_free(&self.part);
    st_pool_writer_free(&self.pool);
    st_map_free(&self.shared_refs);
    st_vec_free(&self.values);
    st_vec_free(&self.part_sizes);

    st_module_note_read(module);
    if (!st_module_check_files(module)) {
        return st_fail_as(err, ESTALE, "%s: changed while it was indexed", module->path);
    }
    return !out->failed || st_fail_memory(err);
}

static bool make_folders(char *path, struct st_error *err)
{
    for (char *end = path; *end;) {
        end = strchrnul(end + 1, '/');
        char kept = *end;
        *end = '\0';
        bool ok = access(path, F_OK) == 0 || mkdir(path, CACHE_MODE) == 0 || errno == EEXIST ||
                  st_fail_errno(err, "%s", path);
        *end = kept;
        if (!ok) {
            return false;
        }
    }
    return true;
}

static bool choose_path(const struct st_module *module, const char *output, struct st_buffer *path,
                        struct st_error *err)
{
    struct stat status;
    if (output) {
        st_put(path, output);
        if (strcmp(output, "-") == 0 || stat(output, &status) != 0 || !S_ISDIR(status.st_mode)) {
            return true;
        }
    }
    if (!module->build_id_text) {
        return st_fail(err,
                       "%s: it has no build id to name its index by; name a file with -o, or "
                       "link with -Wl,--build-id",
                       module->path);
    }
    if (!output) {
        struct st_path cache;
        if (!st_index_cache_folder(&cache)) {
            return st_fail(err, "neither XDG_CACHE_HOME nor HOME is set; name a file with -o");
        }
        if (!make_folders(cache.text, err)) {
            return false;
        }
        st_put(path, cache.text);
    }
    st_put_format(path, "%s%s" ST_INDEX_SUFFIX,
                  st_slice_ends(st_buffer_slice(path), "/") ? "" : "/", module->build_id_text);
    return true;
}

/* Whether the file at `path` is a sound index of the same program that says more than `made`. */
static bool holds_better(const char *path, struct st_module *module, const struct st_buffer *made)
{
    struct st_error err;
    struct st_file ours = {
        .path = "", .fd = -1, .bytes = (uint8_t *)made->bytes.items, .size = made->bytes.count};
    ST_AUTO_CLOSE_FILE struct st_file *file = st_file_open(path, false, &err);
    const struct st_index *old = file ? st_index_open(file, &module->arena, &err) : NULL;
    const struct st_index *new = old ? st_index_open(&ours, &module->arena, &err) : NULL;
    return new && old->build_id.size > 0 && st_build_id_equal(&old->build_id, &new->build_id) &&
           st_index_says_more(old, new) &&
           (!st_elf_module_of(module) || st_index_fits_module(old, module)) &&
           st_index_check_whole(file, &err);
}

static bool write_index(struct st_module *module, const char *path, const char *asked_for,
                        struct st_error *err)
{
    ST_CLEANUP(st_output_discard) struct st_output output;
    ST_CLEANUP(st_buffer_free) struct st_buffer made = {0};
    if (!st_output_open(&output, path, err) || !st_index_make(module, !asked_for, &made, err)) {
        return false;
    }

    bool is_named_by_user = asked_for && strcmp(path, asked_for) == 0;
    if (!is_named_by_user && holds_better(path, module, &made)) {
        st_warn(&module->settings->warner, "%s: kept, as it says more than %s does", path,
                module->path);
        return true;
    }
    return (st_buffer_flush(&made, output.fd, err) || st_fail_in(err, "%s", output.name)) &&
           st_output_finish(&output, err);
}

bool st_index_save(const char *path, const char *output, const struct st_settings *settings,
                   struct st_buffer *written, struct st_error *err)
{
    ST_AUTO_CLOSE_FILE struct st_file *file = st_open_binary(path, settings->map_files, err);
    struct st_module *module = file ? st_module_open_unindexed(file, settings, err) : NULL;
    bool ok = module && choose_path(module, output, written, err) &&
              (st_buffer_string(written) || st_fail_memory(err));
    if (ok && !module->reader) {
        st_warn(&settings->warner, "%s: no debug data was found, so its index has only symbols",
                path);
    }

    ok = ok && write_index(module, st_buffer_string(written), output, err);
    st_module_close(module);
    return ok;
}
