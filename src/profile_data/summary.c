/* A profile's hottest commands, functions and lines, for people. */
#include "io/escape.h"
#include "profile_data/labels.h"
#include "profile_data/waits.h"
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
    uint64_t total;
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
                        st_label_speller *spell, bool with_waits)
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
        if (stack->state != ST_STATE_RUNNING && !with_waits) {
            continue;
        }
        st_labels_of_stack(labels, profile, stack->call, &path);
        count_stack(table->rows.items, &path, i, stack->count);
        table->total += stack->count;

        uint32_t command = labels->commands.items[stack->thread];
        if (command != ST_PROFILE_NONE) {
            table->rows.items[command].counts[BY_COMMAND] += stack->count;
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

static double percent_of(const struct summary_table *table, uint64_t count)
{
    return 100.0 * (double)count / (double)table->total;
}

static void put_section(struct st_buffer *out, struct summary_table *table,
                        struct summary_section section)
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
            st_put_format(out, "%6.1f%%", percent_of(table, rows[i].counts[BY_SELF]));
        } else {
            st_put_repeated(out, ' ', 7);
        }
        uint64_t total = rows[i].counts[has_self ? BY_TOTAL : BY_COMMAND];
        st_put_format(out, " %6.1f%%  %s\n", percent_of(table, total), rows[i].label);
    }
    if (count > section.most_rows) {
        st_put_format(out, "%17sand %zu more\n", "", count - section.most_rows);
    }
}

static void put_wall_time(struct st_buffer *out, const struct st_profile *profile)
{
    ST_CLEANUP(table_free) struct summary_table functions;
    table_build(&functions, profile, spell_function, true);
    st_put_longest_waits(out, profile);
    put_section(out, &functions,
                (struct summary_section){"Running or waiting, with all that they call", BY_TOTAL, 1,
                                         FUNCTION_ROWS});
}

static void put_processor_time(struct st_buffer *out, const struct st_profile *profile)
{
    ST_CLEANUP(table_free) struct summary_table functions;
    ST_CLEANUP(table_free) struct summary_table lines;
    table_build(&functions, profile, spell_function, false);
    table_build(&lines, profile, spell_line, false);

    const char *hottest = "Hottest functions";
    if (profile->is_wall) {
        hottest = "Hottest functions, of the time running";
    } else {
        put_section(out, &functions,
                    (struct summary_section){"Commands", BY_COMMAND, 2, OTHER_ROWS});
    }
    put_section(out, &functions, (struct summary_section){hottest, BY_SELF, 1, FUNCTION_ROWS});
    if (!profile->is_wall) {
        put_section(
            out, &functions,
            (struct summary_section){"With all that they call", BY_TOTAL, 2, FUNCTION_ROWS});
    }
    put_section(out, &lines, (struct summary_section){"Hottest lines", BY_SELF, 1, OTHER_ROWS});
}

bool st_profile_write_summary(const struct st_profile *profile, int fd, struct st_error *err)
{
    ST_CLEANUP(st_buffer_free) struct st_buffer out = {0};
    st_put_profile_heading(&out, profile);
    if (profile->is_wall || profile->splits_threads) {
        st_put_thread_times(&out, profile);
    }
    if (profile->is_wall) {
        put_wall_time(&out, profile);
    }
    put_processor_time(&out, profile);
    return st_buffer_flush(&out, fd, err);
}
