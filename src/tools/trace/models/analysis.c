#include "tools/trace/models/analysis.h"

#include <stdatomic.h>

#include "base/parallel.h"
#include "base/sort.h"
#include "io/escape.h"

bool st_analysis_require(const struct st_analysis *analysis, bool bits, bool accesses,
                         struct st_error *err)
{
    const struct st_trace_facts *facts = st_trace_facts(analysis->reader);
    if (bits && facts->lacks_bits) {
        return st_fail(err, "%s: this %s log has no instruction bits; name the program with --elf",
                       facts->name, facts->format);
    }
    if (accesses && !facts->has_accesses) {
        return st_fail(err,
                       "%s: this %s log has no memory accesses; `trace record` makes one that has",
                       facts->name, facts->format);
    }
    return true;
}

bool st_analysis_read(struct st_analysis *analysis, st_batch_taker *take, void *context,
                      struct st_error *err)
{
    struct st_batch batch;
    enum st_trace_status status;
    while ((status = st_trace_next(analysis->reader, &batch, err)) == ST_TRACE_BATCH) {
        if (!take(context, &batch, err)) {
            return false;
        }
        analysis->instructions += batch.count;
    }

    const struct st_trace_facts *facts = st_trace_facts(analysis->reader);
    if (status == ST_TRACE_END && facts->has_gaps) {
        st_warn(analysis->warner,
                "%s: this log leaves instructions out, so the figures are partial", facts->name);
    }
    return status == ST_TRACE_END;
}

void st_analysis_check_hart(struct st_analysis *analysis, const struct st_batch *batch)
{
    if (analysis->instructions == 0) {
        analysis->first_hart = batch->hart;
    } else if (analysis->first_hart != batch->hart && !analysis->has_several_harts) {
        analysis->has_several_harts = true;
        st_warn(analysis->warner,
                "%s: several harts share one model here; --hart picks one of them",
                st_trace_facts(analysis->reader)->name);
    }
}

bool st_analysis_table(struct st_analysis *analysis, struct st_data_table *table, const char *name,
                       const struct st_column *columns, size_t column_count)
{
    *table = (struct st_data_table){
        .style = (enum st_data_table_style)analysis->format,
        .name = name,
        .columns = columns,
        .column_count = column_count,
    };
    bool is_first = analysis->table_count++ == 0;
    if (analysis->table) {
        return strcmp(analysis->table, name) == 0;
    }
    return is_first || analysis->format != ST_ANALYSIS_CSV;
}

void st_analysis_put_heading(const struct st_analysis *analysis, struct st_buffer *out)
{
    if (analysis->format == ST_ANALYSIS_TEXT) {
        st_put_printable(out, st_slice_of(st_trace_facts(analysis->reader)->name));
        st_put(out, ": ");
        st_put_counted(out, analysis->instructions, "instruction");
        st_put_char(out, '\n');
    }
}

struct symtrail_result st_analysis_look_up(const struct st_analysis *analysis, uint32_t step)
{
    const struct st_code *code = st_trace_code(analysis->reader);
    const struct st_step *at = &code->steps.items[step];
    return st_trace_lookup(analysis->program, st_owner_of_step(analysis->program, code, at),
                           at->pc);
}

void st_analysis_add_source(const struct st_analysis *analysis, struct st_data_table *table,
                            uint32_t step)
{
    struct symtrail_result result = st_analysis_look_up(analysis, step);
    struct symtrail_frame frame = result.frame;
    bool is_mismatched = result.reason == SYMTRAIL_MODULE_MISMATCHED;
    st_data_table_address(table, st_trace_code(analysis->reader)->steps.items[step].pc);
    st_data_table_text(table, frame.function);
    st_data_table_text(table, frame.file);
    st_data_table_count_if(table, frame.line, frame.line != 0);
    st_data_table_text(table, is_mismatched ? "module_mismatched" : NULL);

    struct st_buffer place = {0};
    if (frame.file && frame.line) {
        st_put_format(&place, "%s:%u", frame.file, frame.line);
    } else if (is_mismatched) {
        st_put_mismatch(&place, result.module);
    }
    st_data_table_take_text(table, &place);
}

static int compare_ranked(const void *left, const void *right)
{
    const struct st_ranked *a = left;
    const struct st_ranked *b = right;
    return st_compare(b->count, a->count) ?: st_compare(a->address, b->address);
}

void st_analysis_rank(const struct st_analysis *analysis, st_ranking *ranking)
{
    st_vec_sort(ranking, compare_ranked);
    ranking->count = st_min(ranking->count, analysis->top);
}

struct shares {
    atomic_size_t next;
    size_t count;
    void (*work)(void *, size_t);
    void *context;
};

static void take_shares(void *context)
{
    struct shares *shares = context;
    for (size_t i; (i = atomic_fetch_add(&shares->next, 1)) < shares->count;) {
        shares->work(shares->context, i);
    }
}

void st_analysis_share(const struct st_analysis *analysis, size_t count,
                       void (*work)(void *, size_t), void *context)
{
    struct shares shares = {.count = count, .work = work, .context = context};
    st_run_parallel((unsigned)st_max(st_min(analysis->jobs, count), 1), take_shares, &shares);
}
