/* A profile's hottest commands, functions and lines, for people. */
#include "io/escape.h"
#include "profile_data/totals.h"
#include "profile_data/waits.h"
#include "profile_data/writing.h"

#define FUNCTION_ROWS 15
#define OTHER_ROWS 10

enum measure {
    BY_SELF,
    BY_TOTAL,
    BY_COMMAND,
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

/* Each wait passes through the same functions of the kernel and of libc, which tell nothing. */
static void spell_own_function(struct st_buffer *out, const struct st_shown_frame *frame)
{
    if (!frame->is_library) {
        spell_function(out, frame);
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

static bool is_running(const struct st_profile_stack *stack)
{
    return stack->state == ST_RUN_RUNNING;
}

static uint64_t measure_of(const struct st_label_total *row, enum measure measure)
{
    uint64_t counts[] = {
        [BY_SELF] = row->self, [BY_TOTAL] = row->total, [BY_COMMAND] = row->as_command};
    return row->label[0] ? counts[measure] : 0;
}

static int compare_rows(const void *left, const void *right, void *measure)
{
    uint64_t a = measure_of(left, *(enum measure *)measure);
    uint64_t b = measure_of(right, *(enum measure *)measure);
    if (a != b) {
        return a > b ? -1 : 1;
    }
    return strcmp(((const struct st_label_total *)left)->label,
                  ((const struct st_label_total *)right)->label);
}

struct summary_section {
    const char *heading;
    enum measure measure;
    size_t least_rows; /* with fewer, it would say nothing */
    size_t most_rows;
};

static double percent_of(const struct st_label_totals *table, uint64_t count)
{
    return 100.0 * (double)count / (double)table->sum;
}

static void put_section(struct st_buffer *out, struct st_label_totals *table,
                        struct summary_section section)
{
    struct st_label_total *rows = table->rows.items;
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
            st_put_format(out, "%6.1f%%", percent_of(table, rows[i].self));
        } else {
            st_put_repeated(out, ' ', 7);
        }
        uint64_t total = has_self ? rows[i].total : rows[i].as_command;
        st_put_format(out, " %6.1f%%  %s\n", percent_of(table, total), rows[i].label);
    }
    if (count > section.most_rows) {
        st_put_format(out, "%17sand %zu more\n", "", count - section.most_rows);
    }
}

static void put_wall_time(struct st_buffer *out, const struct st_profile *profile)
{
    ST_CLEANUP(st_label_totals_free) struct st_label_totals functions;
    st_label_totals_build(&functions, profile, spell_own_function, NULL);
    st_put_longest_waits(out, profile);
    put_section(
        out, &functions,
        (struct summary_section){"Your functions, running or waiting", BY_TOTAL, 1, FUNCTION_ROWS});
}

static void put_processor_time(struct st_buffer *out, const struct st_profile *profile)
{
    ST_CLEANUP(st_label_totals_free) struct st_label_totals functions;
    ST_CLEANUP(st_label_totals_free) struct st_label_totals lines;
    st_label_totals_build(&functions, profile, spell_function, is_running);
    st_label_totals_build(&lines, profile, spell_line, is_running);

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
