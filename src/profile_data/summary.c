/* A profile's hottest commands, functions and lines, for people. */
#include "io/escape.h"
#include "profile_data/labels.h"
#include "profile_data/writing.h"

#define FUNCTION_ROWS 15
#define OTHER_ROWS 10

enum measure {
    BY_SELF,
    BY_TOTAL,
    BY_COMMAND,
    MEASURES,
};

struct summary_row {
    uint64_t counts[MEASURES];
    size_t last_stack; /* its index plus one: a function counts once, however deep it recurses */
    const char *label;
};

struct summary_table {
    struct st_labels labels;
    ST_VEC(struct summary_row) rows;
};

/* A function is one row wherever it was inlined, but not across files. */
static void spell_function(struct st_buffer *out, const struct st_shown_frame *frame)
{
    st_put_printable(out, frame->name);
    if (frame->is_named && frame->module.length) {
        st_put(out, "  in ");
        st_put_printable(out, frame->module);
    }
    if (frame->has_namesake && frame->file) {
        st_put(out, ", from ");
        st_put_printable(out, st_slice_of(frame->file));
    }
}

/* Frames with no line all get the empty label. */
static void spell_line(struct st_buffer *out, const struct st_shown_frame *frame)
{
    if (frame->file && frame->line) {
        st_put_printable(out, st_slice_of(frame->file));
        st_put_char(out, ':');
        st_put_decimal(out, frame->line);
        st_put(out, "  in ");
        st_put_printable(out, frame->name);
    }
}

static void count_stack(struct summary_row *rows, const st_u32s *path, size_t index, uint64_t count)
{
    rows[path->items[0]].counts[BY_SELF] += count;
    ST_VEC_EACH (label, path) {
        if (rows[*label].last_stack != index + 1) {
            rows[*label].last_stack = index + 1;
            rows[*label].counts[BY_TOTAL] += count;
        }
    }
}

static void table_build(struct summary_table *table, const struct st_profile *profile,
                        st_label_speller *spell)
{
    *table = (struct summary_table){0};
    const struct st_labels *labels = &table->labels;
    st_labels_build(&table->labels, profile, spell);
    for (uint32_t label = 0; label < st_label_count(labels); label++) {
        st_vec_add(&table->rows, (struct summary_row){.label = st_label_text(labels, label).text});
    }

    ST_AUTO_FREE st_u32s path = {0};
    for (size_t i = 0; i < profile->stacks.count; i++) {
        const struct st_profile_stack *stack = &profile->stacks.items[i];
        st_labels_of_stack(labels, stack, &path);
        count_stack(table->rows.items, &path, i, stack->count);
        if (labels->commands.items[i] != ST_PROFILE_NONE) {
            table->rows.items[labels->commands.items[i]].counts[BY_COMMAND] += stack->count;
        }
    }
}

static void table_free(struct summary_table *table)
{
    st_labels_free(&table->labels);
    st_vec_free(&table->rows);
}

static uint64_t measure_of(const struct summary_row *row, enum measure measure)
{
    return row->label[0] ? row->counts[measure] : 0;
}

static int compare_rows(const void *left, const void *right, void *measure)
{
    uint64_t a = measure_of(left, *(enum measure *)measure);
    uint64_t b = measure_of(right, *(enum measure *)measure);
    if (a != b) {
        return a > b ? -1 : 1;
    }
    return strcmp(((const struct summary_row *)left)->label,
                  ((const struct summary_row *)right)->label);
}

struct summary_section {
    const char *heading;
    enum measure measure;
    size_t least_rows; /* with fewer, it would say nothing */
    size_t most_rows;
};

static void put_section(struct st_buffer *out, const struct st_profile *profile,
                        struct summary_table *table, struct summary_section section)
{
    struct summary_row *rows = table->rows.items;
    qsort_r(rows, table->rows.count, sizeof *rows, compare_rows, &section.measure);
    size_t count = 0;
    while (count < table->rows.count && measure_of(&rows[count], section.measure)) {
        count++;
    }
    if (count < section.least_rows) {
        return;
    }

    bool has_self = section.measure != BY_COMMAND;
    st_put_format(out, "\n%7s %7s  %s\n", has_self ? "Self" : "", "Total", section.heading);
    for (size_t i = 0; i < st_min(count, section.most_rows); i++) {
        if (has_self) {
            st_put_format(out, "%6.1f%%", st_percent(rows[i].counts[BY_SELF], profile));
        } else {
            st_put_repeated(out, ' ', 7);
        }
        uint64_t total = rows[i].counts[has_self ? BY_TOTAL : BY_COMMAND];
        st_put_format(out, " %6.1f%%  %s\n", st_percent(total, profile), rows[i].label);
    }
    if (count > section.most_rows) {
        st_put_format(out, "%17sand %zu more\n", "", count - section.most_rows);
    }
}

bool st_profile_write_summary(const struct st_profile *profile, int fd, struct st_error *err)
{
    ST_CLEANUP(st_buffer_free) struct st_buffer out = {0};
    if (profile->title) {
        st_put_printable(&out, st_slice_of(profile->title));
        st_put(&out, ": ");
    }
    st_put_profile_totals(&out, profile);
    st_put_char(&out, '\n');
    ST_VEC_EACH (note, &profile->notes) {
        st_put(&out, "note: ");
        st_put_printable(&out, st_slice_of(*note));
        st_put_char(&out, '\n');
    }

    ST_CLEANUP(table_free) struct summary_table functions;
    ST_CLEANUP(table_free) struct summary_table lines;
    table_build(&functions, profile, spell_function);
    table_build(&lines, profile, spell_line);
    put_section(&out, profile, &functions,
                (struct summary_section){"Commands", BY_COMMAND, 2, OTHER_ROWS});
    put_section(&out, profile, &functions,
                (struct summary_section){"Hottest functions", BY_SELF, 1, FUNCTION_ROWS});
    put_section(&out, profile, &functions,
                (struct summary_section){"With all that they call", BY_TOTAL, 2, FUNCTION_ROWS});
    put_section(&out, profile, &lines,
                (struct summary_section){"Hottest lines", BY_SELF, 1, OTHER_ROWS});
    return st_buffer_flush(&out, fd, err);
}
