#include "tools/trace/models/analysis.h"

#include <stdatomic.h>

#include "base/parallel.h"
#include "base/sort.h"
#include "io/escape.h"

bool st_analysis_require(const struct st_analysis *study, bool bits, bool accesses,
                         struct st_error *err)
{
    const struct st_trace_facts *facts = st_trace_facts(study->reader);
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

bool st_analysis_read(struct st_analysis *study, st_batch_taker *take, void *context,
                      struct st_error *err)
{
    struct st_batch batch;
    enum st_trace_status status;
    while ((status = st_trace_next(study->reader, &batch, err)) == ST_TRACE_BATCH) {
        if (!take(context, &batch, err)) {
            return false;
        }
        study->instructions += batch.count;
    }

    const struct st_trace_facts *facts = st_trace_facts(study->reader);
    if (status == ST_TRACE_END && facts->has_gaps) {
        st_warn(study->warner, "%s: this log leaves instructions out, so the figures are partial",
                facts->name);
    }
    return status == ST_TRACE_END;
}

void st_analysis_check_hart(struct st_analysis *study, const struct st_batch *batch)
{
    if (study->instructions == 0) {
        study->first_hart = batch->hart;
    } else if (study->first_hart != batch->hart && !study->has_several_harts) {
        study->has_several_harts = true;
        st_warn(study->warner, "%s: several harts share one model here; --hart picks one of them",
                st_trace_facts(study->reader)->name);
    }
}

bool st_analysis_table(struct st_analysis *study, struct st_data_table *sheet, const char *name,
                       const struct st_column *columns, size_t column_count)
{
    *sheet = (struct st_data_table){
        .style = (enum st_data_table_style)study->format,
        .name = name,
        .columns = columns,
        .column_count = column_count,
    };
    bool is_first = study->table_count++ == 0;
    if (study->table) {
        return strcmp(study->table, name) == 0;
    }
    return is_first || study->format != ST_ANALYSIS_CSV;
}

void st_analysis_put_heading(const struct st_analysis *study, struct st_buffer *out)
{
    if (study->format == ST_ANALYSIS_TEXT) {
        st_put_printable(out, st_slice_of(st_trace_facts(study->reader)->name));
        st_put(out, ": ");
        st_put_counted(out, study->instructions, "instruction");
        st_put_char(out, '\n');
    }
}

struct symtrail_result st_analysis_look_up(const struct st_analysis *study, uint32_t step)
{
    const struct st_code *code = st_trace_code(study->reader);
    const struct st_step *at = &code->steps.items[step];
    return st_trace_lookup(study->program, st_trace_origin_of_step(study->program, code, at),
                           at->pc);
}

void st_analysis_add_source(const struct st_analysis *study, struct st_data_table *sheet,
                            uint32_t step)
{
    struct symtrail_result result = st_analysis_look_up(study, step);
    struct symtrail_frame frame = result.frame;
    bool is_mismatched = result.reason == SYMTRAIL_MODULE_MISMATCHED;
    st_data_table_address(sheet, st_trace_code(study->reader)->steps.items[step].pc);
    st_data_table_text(sheet, frame.function);
    st_data_table_text(sheet, frame.file);
    st_data_table_count_if(sheet, frame.line, frame.line != 0);

    struct st_buffer reason = {0};
    st_put(&reason, is_mismatched ? "module_mismatched" : "");
    st_data_table_take_text(sheet, &reason);

    struct st_buffer place = {0};
    if (frame.file && frame.line) {
        st_put_format(&place, "%s:%u", frame.file, frame.line);
    } else if (is_mismatched) {
        st_put_mismatch(&place, result.module);
    }
    st_data_table_take_text(sheet, &place);
}

static int compare_ranked(const void *left, const void *right)
{
    const struct st_ranked *a = left;
    const struct st_ranked *b = right;
    return st_compare(b->count, a->count) ?: st_compare(a->address, b->address);
}

void st_analysis_rank(const struct st_analysis *study, st_ranking *ranking)
{
    st_vec_sort(ranking, compare_ranked);
    ranking->count = st_min(ranking->count, study->top);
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

void st_analysis_share(const struct st_analysis *study, size_t count, void (*work)(void *, size_t),
                       void *context)
{
    struct shares shares = {.count = count, .work = work, .context = context};
    st_run_parallel((unsigned)st_max(st_min(study->jobs, count), 1), take_shares, &shares);
}
