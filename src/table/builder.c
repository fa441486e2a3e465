#include "table/builder.h"

void st_builder_begin(struct st_builder *builder, uint32_t size)
{
    builder->rows.count = builder->sequences.count = builder->ranges.count = 0;
    builder->scopes.count = builder->functions.count = builder->files.count =
        builder->strings.count = 0;
    builder->points.count = 0;
    builder->has_twins = false;
    builder->lack = ST_LACKS_NOTHING;
    builder->size = size;

    /* Record 0 of each kind is "none". */
    builder->out_of_memory = !st_vec_push(&builder->scopes, (struct st_builder_scope){0}) ||
                             !st_vec_push(&builder->functions, (struct st_builder_function){0}) ||
                             !st_vec_push(&builder->files, (struct st_builder_file){0}) ||
                             !st_vec_push(&builder->strings, '\0');
}

void st_builder_free(struct st_builder *builder)
{
    st_vec_free(&builder->rows);
    st_vec_free(&builder->sequences);
    st_vec_free(&builder->scopes);
    st_vec_free(&builder->ranges);
    st_vec_free(&builder->functions);
    st_vec_free(&builder->files);
    st_vec_free(&builder->strings);
    st_vec_free(&builder->points);
    st_flat_free(&builder->scope_segments);
    st_flat_free(&builder->line_segments);
    st_vec_free(&builder->sequence_ranges);
    st_vec_free(&builder->starts);
    st_vec_free(&builder->records);
}

st_string_ref st_builder_string(struct st_builder *builder, struct st_slice string)
{
    size_t offset = builder->strings.count;
    if (string.length == 0) {
        return 0;
    }
    if (!st_fits(offset, string.length + 1, UINT32_MAX) ||
        !st_vec_reserve(&builder->strings, string.length + 1)) {
        builder->out_of_memory = true;
        return 0;
    }
    memcpy(builder->strings.items + offset, string.text, string.length);
    builder->strings.items[offset + string.length] = '\0';
    builder->strings.count += string.length + 1;
    return st_string_at(ST_STRINGS_OWN, offset);
}

uint32_t st_builder_add_file(struct st_builder *builder, st_string_ref root,
                             st_string_ref directory, st_string_ref name)
{
    if (!st_vec_push(&builder->files, (struct st_builder_file){{root, directory, name}})) {
        builder->out_of_memory = true;
        return 0;
    }
    return (uint32_t)builder->files.count - 1;
}

uint32_t st_builder_add_function(struct st_builder *builder,
                                 const struct st_builder_function *function)
{
    if (!st_vec_push(&builder->functions, *function)) {
        builder->out_of_memory = true;
        return 0;
    }
    return (uint32_t)builder->functions.count - 1;
}

void st_builder_end_sequence(struct st_builder *builder, size_t first_row, uint32_t opening_file,
                             uint32_t opening_line)
{
    if (builder->rows.count < first_row + 2) {
        builder->rows.count = first_row;
        return;
    }

    struct st_builder_sequence sequence = {first_row, builder->rows.count - 1, opening_file,
                                           opening_line};
    builder->out_of_memory |= !st_vec_push(&builder->sequences, sequence);
}

/* Sequences are numbered backwards in line_steps, since the greatest value wins. */
static const struct st_builder_sequence *sequence_numbered(const struct st_builder *builder,
                                                           uint32_t value)
{
    return &builder->sequences.items[builder->sequences.count - value];
}

/* How far a sequence opens from the declaration of the function at its start; less is closer. */
static uint64_t distance_from_function(const struct st_builder *builder, uint32_t value)
{
    const struct st_builder_sequence *sequence = sequence_numbered(builder, value);
    uint32_t start = builder->rows.items[sequence->first_row].start;
    uint64_t scope =
        builder->scope_segments.values.items[st_flat_find(&builder->scope_segments, start)];
    while (builder->scopes.items[scope].values[ST_SCOPE_PARENT]) {
        scope = builder->scopes.items[scope].values[ST_SCOPE_PARENT];
    }

    uint64_t number = builder->scopes.items[scope].values[ST_SCOPE_FUNCTION];
    const uint64_t *function = builder->functions.items[number].values;
    uint64_t other_file = function[ST_FUNCTION_FILE] != sequence->opening_file;
    return other_file << 32 | (uint32_t)(sequence->opening_line - function[ST_FUNCTION_LINE]);
}

/* Folded functions have a sequence each for the same bytes. Keep the one of the name we give. */
static void pair_folded_functions(struct st_builder *builder)
{
    struct st_flat *segments = &builder->line_segments;
    ST_VEC_EACH (range, &builder->sequence_ranges) {
        uint32_t *winner = &segments->values.items[st_flat_find(segments, range->start)];
        if (*winner == range->value || *winner == 0) {
            continue;
        }
        const struct st_range *twin =
            &builder->sequence_ranges.items[builder->sequences.count - *winner];
        bool is_twin = twin->start == range->start && twin->end == range->end;
        builder->has_twins |= is_twin;
        if (is_twin && distance_from_function(builder, range->value) <
                           distance_from_function(builder, *winner)) {
            *winner = range->value;
        }
    }
}

bool st_builder_flatten(struct st_builder *builder, struct st_error *err)
{
    size_t count = builder->sequences.count;
    if (builder->out_of_memory || !st_vec_resize(&builder->sequence_ranges, count)) {
        return st_fail_memory(err);
    }
    for (size_t i = 0; i < count; i++) {
        const struct st_builder_sequence *sequence = &builder->sequences.items[i];
        builder->sequence_ranges.items[i] = (struct st_range){
            .start = builder->rows.items[sequence->first_row].start,
            .end = builder->rows.items[sequence->last_row].start,
            .value = (uint32_t)(count - i),
        };
    }

    if (!st_flatten(&builder->scope_segments, &builder->ranges, builder->size) ||
        !st_flatten(&builder->line_segments, &builder->sequence_ranges, builder->size)) {
        return st_fail_memory(err);
    }
    pair_folded_functions(builder);
    return true;
}

/* The last of the sequence's rows that starts at or before `offset`. */
static const struct st_builder_row *row_at(const struct st_builder *builder,
                                           const struct st_builder_sequence *sequence,
                                           uint32_t offset)
{
    const struct st_builder_row *row = &builder->rows.items[sequence->first_row];
    size_t left = row->start >= offset ? 1 : sequence->last_row - sequence->first_row;
    for (; left > 1; left -= left / 2) {
        row += row[left / 2].start <= offset ? left / 2 : 0;
    }
    return row;
}

const struct st_builder_row *st_builder_row_at(const struct st_builder *builder, uint32_t offset)
{
    uint32_t value =
        builder->line_segments.values.items[st_flat_find(&builder->line_segments, offset)];
    return value ? row_at(builder, sequence_numbered(builder, value), offset) : NULL;
}

static bool gap_has_rows(const struct st_builder *builder, uint32_t start, uint32_t end)
{
    const struct st_flat *lines = &builder->line_segments;
    for (size_t step = st_flat_find(lines, start); lines->starts.items[step] < end; step++) {
        if (lines->values.items[step] == 0) {
            continue;
        }
        if (lines->starts.items[step] >= start) {
            return true;
        }

        /* A row just at a function's end only marks that end. */
        const struct st_builder_sequence *sequence =
            sequence_numbered(builder, lines->values.items[step]);
        const struct st_builder_row *next = row_at(builder, sequence, start) + 1;
        if (next->start < end && next != &builder->rows.items[sequence->last_row]) {
            return true;
        }
    }
    return false;
}

bool st_builder_has_orphan_rows(const struct st_builder *builder)
{
    const struct st_flat *scopes = &builder->scope_segments;
    for (size_t i = 0; i < scopes->values.count; i++) {
        if (scopes->values.items[i] == 0 &&
            gap_has_rows(builder, scopes->starts.items[i], scopes->starts.items[i + 1])) {
            return true;
        }
    }
    return false;
}

/* The state of merging line rows and scope segments into packed rows. */
struct row_merge {
    struct st_packed shape;
    const uint32_t *scope_start;
    const uint32_t *scope_value;
    uint32_t *starts;
    uint8_t *records;
    size_t count;
    uint64_t previous; /* the newest record, if it fits a word */
};

ST_INLINE void emit_row(struct row_merge *merge, uint32_t start, const struct st_builder_row *row,
                        bool fits_word)
{
    uint8_t *record = merge->records + merge->count * merge->shape.stride;
    merge->starts[merge->count] = start;
    if (!fits_word) {
        uint64_t values[] = {*merge->scope_value, row->file, row->line, row->column,
                             row->discriminator};
        st_packed_put(&merge->shape, record, values, ST_ROW_COLUMNS);
        merge->count++;
        return;
    }

    const uint16_t *bit = merge->shape.first_bit;
    uint64_t word = *merge->scope_value | (uint64_t)row->file << bit[ST_ROW_FILE] |
                    (uint64_t)row->line << bit[ST_ROW_LINE] |
                    (uint64_t)row->column << bit[ST_ROW_COLUMN] |
                    (uint64_t)row->discriminator << bit[ST_ROW_DISCRIMINATOR];
    st_store64_le(record, word);
    merge->count += word != merge->previous;
    merge->previous = word;
}

ST_INLINE size_t merge_rows(const struct st_builder *builder, struct row_merge merge,
                            bool fits_word)
{
    static const struct st_builder_row no_lines[] = {{0}, {.start = UINT32_MAX}};
    const struct st_flat *lines = &builder->line_segments;
    for (size_t step = 0; step < lines->values.count; step++) {
        uint32_t at = lines->starts.items[step];
        uint32_t end = (uint32_t)st_min(lines->starts.items[step + 1], builder->size);
        uint32_t value = lines->values.items[step];
        const struct st_builder_row *row =
            value ? row_at(builder, sequence_numbered(builder, value), at) : no_lines;

        do {
            emit_row(&merge, at, row, fits_word);
            uint32_t next_row = row[1].start;
            uint32_t next_scope = merge.scope_start[1];
            at = (uint32_t)st_min(st_min(next_row, next_scope), end);
            row += next_row == at;
            merge.scope_start += next_scope == at;
            merge.scope_value += next_scope == at;
        } while (at < end);
    }
    return merge.count;
}

static void shape_rows(const struct st_builder *builder, struct st_packed *shape)
{
    struct st_builder_row used = {0};
    ST_VEC_EACH (row, &builder->rows) {
        used.line |= row->line;
        used.column |= row->column;
        used.discriminator |= row->discriminator;
    }
    uint64_t bits_used[] = {builder->scopes.count - 1, builder->files.count - 1, used.line,
                            used.column, used.discriminator};
    st_packed_shape(shape, bits_used, ST_ROW_COLUMNS);
}

static bool finish_rows(struct st_builder *builder, struct st_arena *arena, struct st_table *table)
{
    shape_rows(builder, &table->rows);
    size_t most = builder->rows.count + builder->scope_segments.starts.count +
                  builder->line_segments.starts.count;
    if (!st_vec_resize(&builder->starts, most) ||
        !st_vec_resize(&builder->records, most * table->rows.stride)) {
        return false;
    }

    struct row_merge merge = {
        .shape = table->rows,
        .scope_start = builder->scope_segments.starts.items,
        .scope_value = builder->scope_segments.values.items,
        .starts = builder->starts.items,
        .records = builder->records.items,
        .previous = UINT64_MAX,
    };
    bool fits_word = table->rows.first_bit[ST_ROW_COLUMNS] < 64;
    size_t count = fits_word ? merge_rows(builder, merge, true) : merge_rows(builder, merge, false);

    size_t size = count * table->rows.stride;
    uint8_t *records = st_arena_alloc(arena, size + ST_PACKED_PADDING);
    if (!records) {
        return false;
    }
    table->rows.bytes = memcpy(records, builder->records.items, size);
    table->rows.count = (uint32_t)count;
    return st_address_index_build(&table->address_index, builder->starts.items, count,
                                  builder->size, arena);
}

bool st_builder_finish(struct st_builder *builder, struct st_arena *arena, struct st_table *table,
                       struct st_error *err)
{
    table->lack = builder->lack;
    table->strings_size = (uint32_t)builder->strings.count;
    table->strings = st_arena_copy(arena, builder->strings.items, builder->strings.count);
    bool ok = table->strings && finish_rows(builder, arena, table) &&
              st_packed_build(&table->scopes, (const uint64_t *)builder->scopes.items,
                              builder->scopes.count, ST_SCOPE_COLUMNS, arena) &&
              st_packed_build(&table->functions, (const uint64_t *)builder->functions.items,
                              builder->functions.count, ST_FUNCTION_COLUMNS, arena) &&
              st_packed_build(&table->files, (const uint64_t *)builder->files.items,
                              builder->files.count, ST_FILE_COLUMNS, arena);
    return ok || st_fail_memory(err);
}
