#include "io/data_table.h"

#include "io/json.h"

static void end_cell(struct st_data_table *table, bool is_number)
{
    struct st_cell cell = {table->content.bytes.count, is_number};
    table->content.failed |= !st_vec_push(&table->cells, cell);
}

/* A spreadsheet would run a cell that begins like a formula, unless an apostrophe leads it. */
void st_put_csv_text(struct st_buffer *out, const char *text)
{
    ST_CLEANUP(st_buffer_free) struct st_buffer safe = {0};
    st_put_printable(&safe, st_slice_of(text));
    bool is_quoted = strpbrk(text, "\",;") != NULL;
    st_put(out, is_quoted ? "\"" : "");
    st_put(out, *text && strchr("=+-@", *text) ? "'" : "");
    ST_VEC_EACH (character, &safe.bytes) {
        st_put_repeated(out, *character, *character == '"' ? 2 : 1);
    }
    st_put(out, is_quoted ? "\"" : "");
    out->failed |= safe.failed;
}

void st_data_table_text(struct st_data_table *table, const char *text)
{
    if (text && table->style == ST_DATA_TABLE_JSON) {
        st_put_json_string(&table->content, st_slice_of(text));
    } else if (text && table->style == ST_DATA_TABLE_CSV) {
        st_put_csv_text(&table->content, text);
    } else if (text) {
        st_put_printable(&table->content, st_slice_of(text));
    }
    end_cell(table, false);
}

void st_data_table_count(struct st_data_table *table, uint64_t count)
{
    (table->style == ST_DATA_TABLE_TEXT ? st_put_count : st_put_decimal)(&table->content, count);
    end_cell(table, true);
}

void st_data_table_take_text(struct st_data_table *table, struct st_buffer *text)
{
    st_data_table_text(table, text->bytes.count ? st_buffer_string(text) : NULL);
    table->content.failed |= text->failed;
    st_buffer_free(text);
}

void st_data_table_count_if(struct st_data_table *table, uint64_t count, bool applies)
{
    if (applies) {
        st_data_table_count(table, count);
    } else {
        end_cell(table, true);
    }
}

void st_data_table_signed(struct st_data_table *table, int64_t number)
{
    st_put(&table->content, number < 0 ? "-" : "");
    st_data_table_count(table, number < 0 ? -(uint64_t)number : (uint64_t)number);
}

void st_put_size(struct st_buffer *out, uint64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB"};
    size_t unit = 0;
    for (; bytes && bytes % ST_KIB == 0 && unit + 1 < ST_COUNT(units); unit++) {
        bytes /= ST_KIB;
    }
    st_put_count(out, bytes);
    st_put_format(out, " %s", units[unit]);
}

void st_data_table_size(struct st_data_table *table, uint64_t bytes)
{
    (table->style == ST_DATA_TABLE_TEXT ? st_put_size : st_put_decimal)(&table->content, bytes);
    end_cell(table, true);
}

void st_data_table_address(struct st_data_table *table, uint64_t address)
{
    const char *quote = table->style == ST_DATA_TABLE_JSON ? "\"" : "";
    st_put_format(&table->content, "%s0x%jx%s", quote, (uintmax_t)address, quote);
    end_cell(table, false);
}

static void put_share(struct st_data_table *table, double part, uint64_t whole, const char *unit)
{
    if (whole && table->style == ST_DATA_TABLE_TEXT) {
        st_put_format(&table->content, "%.2f%s", part / (double)whole, unit);
    } else if (whole) {
        st_put_format(&table->content, "%.6g", part / (double)whole);
    }
    end_cell(table, true);
}

void st_data_table_percent(struct st_data_table *table, uint64_t part, uint64_t whole)
{
    put_share(table, 100 * (double)part, whole, "%");
}

void st_data_table_per_thousand(struct st_data_table *table, uint64_t part, uint64_t whole)
{
    put_share(table, 1000 * (double)part, whole, "");
}

static struct st_slice cell_at(const struct st_data_table *table, size_t index)
{
    size_t start = index ? table->cells.items[index - 1].end : 0;
    size_t length = table->cells.items[index].end - start;
    return (struct st_slice){length ? table->content.bytes.items + start : "", length};
}

static size_t characters(struct st_slice text)
{
    size_t count = 0;
    for (size_t i = 0; i < text.length; i++) {
        count += (text.text[i] & 0xc0) != 0x80;
    }
    return count;
}

struct column_layout {
    size_t width; /* 0 for a column that is left out, as an empty one is */
    bool is_flush_right;
};

static struct column_layout lay_out(const struct st_data_table *table, size_t column)
{
    struct column_layout layout = {0};
    const char *title = table->columns[column].title;
    for (size_t i = column; title && i < table->cells.count; i += table->column_count) {
        size_t width = characters(cell_at(table, i));
        layout.width = width ? st_max(layout.width, st_max(width, strlen(title))) : layout.width;
        layout.is_flush_right |= table->cells.items[i].is_number;
    }
    return layout;
}

static void put_text(const struct st_data_table *table, const struct column_layout *layouts,
                     struct st_buffer *out)
{
    for (size_t row = 0; row * table->column_count <= table->cells.count; row++) {
        size_t blanks = 0;
        for (size_t column = 0; column < table->column_count; column++) {
            if (layouts[column].width == 0) {
                continue;
            }
            struct st_slice text = row ? cell_at(table, (row - 1) * table->column_count + column)
                                       : st_slice_of(table->columns[column].title);
            size_t padding = layouts[column].width - characters(text);
            blanks += layouts[column].is_flush_right ? padding : 0;
            if (text.length) {
                st_put_repeated(out, ' ', blanks);
                st_put_bytes(out, text.text, text.length);
                blanks = 0;
            }
            blanks += 2 + (layouts[column].is_flush_right ? 0 : padding);
        }
        st_put_char(out, '\n');
    }
}

static void put_text_table(const struct st_data_table *table, const char *heading,
                           struct st_buffer *out)
{
    ST_AUTO_FREE ST_VEC(struct column_layout) layouts = {0};
    for (size_t column = 0; column < table->column_count; column++) {
        out->failed |= !st_vec_push(&layouts, lay_out(table, column));
    }
    if (!out->failed && table->cells.count > 0) {
        st_put_char(out, '\n');
        if (heading) {
            st_put_printable(out, st_slice_of(heading));
            st_put_char(out, '\n');
        }
        put_text(table, layouts.items, out);
    }
}

static void put_json(const struct st_data_table *table, struct st_buffer *out)
{
    struct st_json json = st_json_into(out);
    for (size_t first = 0; first < table->cells.count; first += table->column_count) {
        st_json_object(&json, NULL);
        st_json_string(&json, "table", table->name);
        for (size_t column = 0; column < table->column_count; column++) {
            const char *key = table->columns[column].key;
            struct st_slice value = cell_at(table, first + column);
            if (key && value.length) {
                st_put_bytes(st_json_value(&json, key), value.text, value.length);
            } else if (key) {
                st_json_null(&json, key);
            }
        }
        st_json_end_object(&json);
        st_json_end_line(&json);
    }
}

static void put_csv(const struct st_data_table *table, struct st_buffer *out)
{
    for (size_t row = 0; row * table->column_count <= table->cells.count; row++) {
        const char *comma = "";
        for (size_t column = 0; column < table->column_count; column++) {
            if (table->columns[column].key) {
                struct st_slice text =
                    row ? cell_at(table, (row - 1) * table->column_count + column)
                        : st_slice_of(table->columns[column].key);
                st_put(out, comma);
                st_put_bytes(out, text.text, text.length);
                comma = ",";
            }
        }
        st_put_char(out, '\n');
    }
}

void st_data_table_finish(struct st_data_table *table, const char *heading, struct st_buffer *out)
{
    if (table->content.failed) {
        out->failed = true;
    } else if (table->style == ST_DATA_TABLE_TEXT) {
        put_text_table(table, heading, out);
    } else if (table->style == ST_DATA_TABLE_JSON) {
        put_json(table, out);
    } else {
        put_csv(table, out);
    }
    st_buffer_free(&table->content);
    st_vec_free(&table->cells);
}
