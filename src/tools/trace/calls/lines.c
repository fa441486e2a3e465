#include "tools/trace/calls/lines.h"

#include "base/must.h"
#include "base/sort.h"
#include "symbolize/result.h"
#include "tools/trace/calls/columns.h"
#include "tools/trace/lib/listing.h"

struct line_row {
    struct symtrail_result place;
    uint64_t pc; /* the lowest */
    uint64_t instructions;
    uint64_t cycles;
    uint64_t weight;
};

struct line_tally {
    st_u64s runs;   /* by block */
    st_u64s cycles; /* by step */
    uint64_t clocks[ST_MAX_HARTS];
    ST_VEC(struct line_row) rows;
    struct line_row sum;
    bool has_cycles;
};

static void free_tally(struct line_tally *tally)
{
    st_vec_free(&tally->runs);
    st_vec_free(&tally->cycles);
    st_vec_free(&tally->rows);
}

static void count_batch(struct line_tally *tally, const struct st_batch *batch)
{
    st_must(st_vec_extend(&tally->runs, batch->code->blocks.count));
    st_must(st_vec_extend(&tally->cycles, batch->code->steps.count));
    assert(batch->block_count == 0 || (tally->runs.items && tally->cycles.items));

    const struct st_timing *timing = batch->timings;
    for (size_t i = 0; i < batch->block_count; i++) {
        const struct st_block *block = &batch->code->blocks.items[batch->blocks[i]];
        tally->runs.items[batch->blocks[i]]++;
        for (uint32_t at = 0; timing && at < block->count; at++, timing++) {
            tally->cycles.items[block->first_step + at] +=
                st_cycles_until(&tally->clocks[batch->hart], timing->cycle);
        }
    }
}

static int compare_names(const char *a, const char *b)
{
    return a == b ? 0 : strcmp(a ?: "", b ?: "");
}

/* Code that has no line is told apart by its address. */
static int compare_lines(const struct line_row *a, const struct line_row *b)
{
    int order = st_compare(a->place.frame.line, b->place.frame.line)
                    ?: compare_names(a->place.frame.file, b->place.frame.file);
    order = order ?: compare_names(a->place.frame.function, b->place.frame.function);
    order = order ?: compare_names(a->place.symbol, b->place.symbol);
    return order || a->place.frame.line ? order : st_compare(a->pc, b->pc);
}

static int compare_places(const void *left, const void *right)
{
    const struct line_row *a = left;
    const struct line_row *b = right;
    return compare_lines(a, b) ?: st_compare(a->pc, b->pc);
}

static int compare_weights(const void *left, const void *right)
{
    const struct line_row *a = left;
    const struct line_row *b = right;
    return st_compare(b->weight, a->weight) ?: st_compare(a->pc, b->pc) ?: compare_lines(a, b);
}

static void add_row(struct line_row *sum, const struct line_row *row)
{
    sum->instructions += row->instructions;
    sum->cycles += row->cycles;
    sum->weight += row->weight;
}

static void make_rows(struct line_tally *tally, const struct st_call_walk *walk, bool by_cycles)
{
    const struct st_code *code = st_trace_code(walk->reader);
    for (size_t i = 0; i < tally->cycles.count; i++) {
        const struct st_step *step = &code->steps.items[i];
        struct line_row row = {.pc = step->pc,
                               .instructions = tally->runs.items[step->block],
                               .cycles = tally->cycles.items[i]};
        if (row.instructions > 0) {
            struct st_code_owner owner = st_owner_of_step(walk->program, code, step);
            row.place = st_trace_lookup(walk->program, owner, step->pc);
            row.weight = by_cycles ? row.cycles : row.instructions;
            st_vec_add(&tally->rows, row);
            add_row(&tally->sum, &row);
        }
    }

    st_vec_sort(&tally->rows, compare_places);
    size_t kept = 0;
    ST_VEC_EACH (row, &tally->rows) {
        if (kept > 0 && compare_lines(&tally->rows.items[kept - 1], row) == 0) {
            add_row(&tally->rows.items[kept - 1], row);
        } else {
            tally->rows.items[kept++] = *row;
        }
    }
    tally->rows.count = kept;
    st_vec_sort(&tally->rows, compare_weights);
}

static void put_text(struct st_buffer *out, const struct line_tally *tally, size_t rows)
{
    const struct line_row *sum = &tally->sum;
    int width = st_count_width(sum->instructions, "Instructions");
    int cycles_width = st_count_width(sum->cycles, "Cycles");
    st_put_profile_sum(out, sum->instructions, sum->cycles, tally->has_cycles);
    st_put_format(out, " on %zu line%s\n\n", tally->rows.count, st_plural(tally->rows.count));
    if (tally->has_cycles) {
        st_put_format(out, "%*s%7s  %6s  ", cycles_width, "Cycles", "", "CPI");
    }
    st_put_format(out, "%*s%7s  Line\n", width, "Instructions", "");

    for (size_t i = 0; i < rows; i++) {
        const struct line_row *row = &tally->rows.items[i];
        if (tally->has_cycles) {
            st_put_share_column(out, row->cycles, sum->cycles, cycles_width);
            st_put_format(out, "%6.2f  ", st_cpi(row->cycles, row->instructions));
        }
        st_put_share_column(out, row->instructions, sum->instructions, width);
        if (st_has_place(&row->place)) {
            st_put_place(out, &row->place);
            st_put(out, row->place.frame.line ? "" : " ");
        }
        if (!row->place.frame.line) {
            st_put_address(out, row->pc);
        }
        st_put_char(out, '\n');
    }
    if (rows < tally->rows.count) {
        st_put_format(out, "and %zu more; --top 0 shows all\n", tally->rows.count - rows);
    }
}

static void put_json(struct st_buffer *out, const struct line_row *row, bool has_cycles)
{
    struct st_json json = st_json_into(out);
    st_json_object(&json, NULL);
    st_json_source(&json, &row->place);
    st_json_address(&json, "address", row->pc);
    st_json_number(&json, "self", row->instructions);
    if (has_cycles) {
        st_json_cycles(&json, row->cycles, row->instructions);
    }
    st_json_end_object(&json);
    st_json_end_line(&json);
}

bool st_write_line_profile(const struct st_call_walk *walk,
                           const struct st_call_profile_options *options,
                           const struct st_output *output, struct st_error *err)
{
    ST_CLEANUP(free_tally) struct line_tally tally = {0};
    struct st_batch batch;
    enum st_trace_status status;
    while ((status = st_trace_next(walk->reader, &batch, err)) == ST_TRACE_BATCH) {
        count_batch(&tally, &batch);
    }
    if (status == ST_TRACE_FAILED || !st_check_profile_weight(walk, options, err)) {
        return false;
    }
    tally.has_cycles = st_trace_facts(walk->reader)->has_cycles;
    make_rows(&tally, walk, options->weighs_cycles);

    ST_CLEANUP(st_buffer_free) struct st_buffer out = {0};
    size_t rows = st_min(tally.rows.count, options->most_rows ? options->most_rows : SIZE_MAX);
    if (options->format == ST_CALL_PROFILE_TEXT) {
        put_text(&out, &tally, rows);
    }
    for (size_t i = 0; options->format == ST_CALL_PROFILE_JSON && i < rows; i++) {
        put_json(&out, &tally.rows.items[i], tally.has_cycles);
    }
    return st_buffer_flush(&out, output->fd, err) || st_fail_in(err, "%s", output->name);
}
