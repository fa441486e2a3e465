#include "io/data_table.h"

#include "io/escape.h"

static void end_cell(struct st_data_table *sheet, bool is_number)
{
    struct st_cell cell = {sheet->content.bytes.count, is_number};
    sheet->content.failed |= !st_vec_push(&sheet->cells, cell);
}

/* A spreadsheet would run a cell that begins like a formula, unless an apostrophe leads it. */
void st_put_csv_text(struct st_buffer *out, const char *text)
{
    struct st_buffer safe = {0};
    st_put_printable(&safe, st_slice_of(text));
    bool is_quoted = strpbrk(text, "\",;") != NULL;
    st_put(out, is_quoted ? "\"" : "");
    st_put(out, *text && strchr("=+-@", *text) ? "'" : "");
    ST_VEC_EACH (character, &safe.bytes) {
        st_put_repeated(out, *character, *character == '"' ? 2 : 1);
    }
    st_put(out, is_quoted ? "\"" : "");
    out->failed |= safe.failed;
    st_buffer_free(&safe);
}

void st_data_table_text(struct st_data_table *sheet, const char *text)
{
    if (text && sheet->style == ST_DATA_TABLE_JSON) {
        st_put_json_string(&sheet->content, st_slice_of(text));
    } else if (text && sheet->style == ST_DATA_TABLE_CSV) {
        st_put_csv_text(&sheet->content, text);
    } else if (text) {
        st_put_printable(&sheet->content, st_slice_of(text));
    }
    end_cell(sheet, false);
}

void st_data_table_count(struct st_data_table *sheet, uint64_t count)
{
    (sheet->style == ST_DATA_TABLE_TEXT ? st_put_count : st_put_decimal)(&sheet->content, count);
    end_cell(sheet, true);
}

void st_data_table_take_text(struct st_data_table *sheet, struct st_buffer *text)
{
    st_data_table_text(sheet, text->bytes.count ? st_buffer_string(text) : NULL);
    sheet->content.failed |= text->failed;
    st_buffer_free(text);
}

void st_data_table_count_if(struct st_data_table *sheet, uint64_t count, bool applies)
{
    if (applies) {
        st_data_table_count(sheet, count);
    } else {
        end_cell(sheet, true);
    }
}

void st_data_table_signed(struct st_data_table *sheet, int64_t number)
{
    st_put(&sheet->content, number < 0 ? "-" : "");
    st_data_table_count(sheet, number < 0 ? -(uint64_t)number : (uint64_t)number);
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

void st_data_table_size(struct st_data_table *sheet, uint64_t bytes)
{
    (sheet->style == ST_DATA_TABLE_TEXT ? st_put_size : st_put_decimal)(&sheet->content, bytes);
    end_cell(sheet, true);
}

void st_data_table_address(struct st_data_table *sheet, uint64_t address)
{
    const char *quote = sheet->style == ST_DATA_TABLE_JSON ? "\"" : "";
    st_put_format(&sheet->content, "%s0x%jx%s", quote, (uintmax_t)address, quote);
    end_cell(sheet, false);
}

static void put_share(struct st_data_table *sheet, double part, uint64_t whole, const char *unit)
{
    if (whole && sheet->style == ST_DATA_TABLE_TEXT) {
        st_put_format(&sheet->content, "%.2f%s", part / (double)whole, unit);
    } else if (whole) {
        st_put_format(&sheet->content, "%.6g", part / (double)whole);
    }
    end_cell(sheet, true);
}

void st_data_table_percent(struct st_data_table *sheet, uint64_t part, uint64_t whole)
{
    put_share(sheet, 100 * (double)part, whole, "%");
}

void st_data_table_per_thousand(struct st_data_table *sheet, uint64_t part, uint64_t whole)
{
    put_share(sheet, 1000 * (double)part, whole, "");
}

static struct st_slice cell_at(const struct st_data_table *sheet, size_t index)
{
    size_t start = index ? sheet->cells.items[index - 1].end : 0;
    size_t length = sheet->cells.items[index].end - start;
    return (struct st_slice){length ? sheet->content.bytes.items + start : "", length};
}

static size_t characters(struct st_slice text)
{
    size_t count = 0;
    for (size_t i = 0; i < text.length; i++) {
        count += (text.text[i] & 0xc0) != 0x80;
    }
    return count;
}

struct layout {
    size_t width; /* 0 for a column that is left out, as an empty one is */
    bool is_flush_right;
};

static struct layout lay_out(const struct st_data_table *sheet, size_t column)
{
    struct layout layout = {0};
    const char *title = sheet->columns[column].title;
    for (size_t i = column; title && i < sheet->cells.count; i += sheet->column_count) {
        size_t width = characters(cell_at(sheet, i));
        layout.width = width ? st_max(layout.width, st_max(width, strlen(title))) : layout.width;
        layout.is_flush_right |= sheet->cells.items[i].is_number;
    }
    return layout;
}

static void put_text(const struct st_data_table *sheet, const struct layout *layouts,
                     struct st_buffer *out)
{
    for (size_t row = 0; row * sheet->column_count <= sheet->cells.count; row++) {
        size_t blanks = 0;
        for (size_t column = 0; column < sheet->column_count; column++) {
            if (layouts[column].width == 0) {
                continue;
            }
            struct st_slice text = row ? cell_at(sheet, (row - 1) * sheet->column_count + column)
                                       : st_slice_of(sheet->columns[column].title);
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

static void put_text_table(const struct st_data_table *sheet, const char *heading,
                           struct st_buffer *out)
{
    ST_VEC(struct layout) layouts = {0};
    for (size_t column = 0; column < sheet->column_count; column++) {
        out->failed |= !st_vec_push(&layouts, lay_out(sheet, column));
    }
    if (!out->failed && sheet->cells.count > 0) {
        st_put_char(out, '\n');
        if (heading) {
            st_put_printable(out, st_slice_of(heading));
            st_put_char(out, '\n');
        }
        put_text(sheet, layouts.items, out);
    }
    st_vec_free(&layouts);
}

static void put_json(const struct st_data_table *sheet, struct st_buffer *out)
{
    for (size_t i = 0; i < sheet->cells.count; i++) {
        size_t column = i % sheet->column_count;
        struct st_slice value = cell_at(sheet, i);
        if (column == 0) {
            st_put_format(out, "{\"table\":\"%s\"", sheet->name);
        }
        if (sheet->columns[column].key) {
            st_put_format(out, ",\"%s\":%s", sheet->columns[column].key,
                          value.length ? "" : "null");
            st_put_bytes(out, value.text, value.length);
        }
        st_put(out, column + 1 == sheet->column_count ? "}\n" : "");
    }
}

static void put_csv(const struct st_data_table *sheet, struct st_buffer *out)
{
    for (size_t row = 0; row * sheet->column_count <= sheet->cells.count; row++) {
        const char *comma = "";
        for (size_t column = 0; column < sheet->column_count; column++) {
            if (sheet->columns[column].key) {
                struct st_slice text =
                    row ? cell_at(sheet, (row - 1) * sheet->column_count + column)
                        : st_slice_of(sheet->columns[column].key);
                st_put(out, comma);
                st_put_bytes(out, text.text, text.length);
                comma = ",";
            }
        }
        st_put_char(out, '\n');
    }
}

void st_data_table_finish(struct st_data_table *sheet, const char *heading, struct st_buffer *out)
{
    if (sheet->content.failed) {
        out->failed = true;
    } else if (sheet->style == ST_DATA_TABLE_TEXT) {
        put_text_table(sheet, heading, out);
    } else if (sheet->style == ST_DATA_TABLE_JSON) {
        put_json(sheet, out);
    } else {
        put_csv(sheet, out);
    }
    st_buffer_free(&sheet->content);
    st_vec_free(&sheet->cells);
}
