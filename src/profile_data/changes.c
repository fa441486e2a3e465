/* A difference of two profiles as tables of the functions that changed most, for people. */
#include "base/sort.h"
#include "profile_data/difference.h"
#include "profile_data/totals.h"
#include "profile_data/writing.h"

#define ROWS 15
#define COLUMN_WIDTH 14

struct change_row {
    const char *label;
    uint64_t base;
    uint64_t newer;
};

/* The two builds may have different paths, so a label has no module and no folder. */
static void spell(struct st_buffer *out, const struct st_shown_frame *frame)
{
    st_put_printable(out, frame->name);
    st_put(out, frame->is_kernel && frame->is_named ? "  in [kernel]" : "");
}

static bool is_base(const struct st_profile_stack *stack)
{
    return stack->is_base;
}

static uint64_t size_of(const struct change_row *row)
{
    return st_max(row->base, row->newer) - st_min(row->base, row->newer);
}

static int compare_changes(const void *left, const void *right)
{
    uint64_t a = size_of(left);
    uint64_t b = size_of(right);
    return a != b ? (a < b) - (a > b)
                  : strcmp(((const struct change_row *)left)->label,
                           ((const struct change_row *)right)->label);
}

static void put_column(struct st_buffer *out, const struct st_profile *profile, const char *sign,
                       uint64_t count)
{
    ST_CLEANUP(st_buffer_free) struct st_buffer text = {0};
    st_put(&text, sign);
    if (profile->period_ns) {
        st_put_format(&text, "%.3f s", st_seconds_of(profile, count));
    } else {
        st_put_count(&text, count);
    }
    st_put_format(out, " %*s", COLUMN_WIDTH - 1, st_must(st_buffer_string(&text)));
}

static void put_table(struct st_buffer *out, const struct st_profile *profile,
                      const struct st_label_totals *both, const struct st_label_totals *base,
                      bool by_self)
{
    ST_AUTO_FREE ST_VEC(struct change_row) rows = {0};
    for (size_t i = 0; i < both->rows.count; i++) {
        const struct st_label_total *sum = &both->rows.items[i];
        struct change_row row = {.label = sum->label};
        row.base = by_self ? base->rows.items[i].self : base->rows.items[i].total;
        row.newer = (by_self ? sum->self : sum->total) - row.base;
        if (st_is_real_change(profile, row.base, row.newer)) {
            st_vec_add(&rows, row);
        }
    }
    st_vec_sort(&rows, compare_changes);

    st_put_format(out, "\n%*s%*s%*s  %s\n", COLUMN_WIDTH, "Base", COLUMN_WIDTH, "New", COLUMN_WIDTH,
                  "Change", by_self ? "Functions by themselves" : "With all that they call");
    for (size_t i = 0; i < st_min(rows.count, (size_t)ROWS); i++) {
        const struct change_row *row = &rows.items[i];
        put_column(out, profile, "", row->base);
        put_column(out, profile, "", row->newer);
        put_column(out, profile, row->newer > row->base ? "+" : "-", size_of(row));
        st_put_format(out, "  %s\n", row->label);
    }
    if (rows.count > ROWS) {
        st_put_format(out, "%*s  and %zu more\n", 3 * COLUMN_WIDTH, "", rows.count - ROWS);
    } else if (rows.count == 0) {
        st_put_format(out, "%*s  none changed%s\n", 3 * COLUMN_WIDTH, "",
                      profile->sample_size > 0 ? " by more than sampling explains" : "");
    }
}

bool st_profile_write_changes(const struct st_profile *profile, int fd, struct st_error *err)
{
    ST_CLEANUP(st_buffer_free) struct st_buffer out = {0};
    ST_CLEANUP(st_label_totals_free) struct st_label_totals both;
    ST_CLEANUP(st_label_totals_free) struct st_label_totals base;
    st_label_totals_build(&both, profile, spell, NULL);
    st_label_totals_build(&base, profile, spell, is_base);

    st_put_profile_heading(&out, profile);
    put_table(&out, profile, &both, &base, true);
    put_table(&out, profile, &both, &base, false);
    return st_buffer_flush(&out, fd, err);
}
