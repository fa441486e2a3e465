/* `trace mem`: the accesses of a trace, as a list or as a summary of their locality. */
#pragma once

#include "tools/trace/models/analysis.h"

struct st_address_span {
    uint64_t first;
    uint64_t last;
};

typedef ST_VEC(struct st_address_span) st_address_spans;

/* An access must pass each part that is set. A zeroed filter passes all. */
struct st_access_filter {
    st_address_spans data; /* it touches one of these */
    st_address_spans code; /* its instruction is in one of these */
    bool omits[2];         /* by enum st_access_op */
    bool only_devices;
};

/* Adds "FIRST-LAST", "FIRST+SIZE" or one address, in hex; but a size is hex only after 0x. */
bool st_filter_add_range(struct st_access_filter *filter, const char *text, struct st_error *err);

/* Adds a variable, to `data`, or a function, to `code`. */
bool st_filter_add_symbol(struct st_access_filter *filter, const struct st_trace_program *program,
                          const char *name, struct st_error *err);
void st_filter_free(struct st_access_filter *filter);

ST_INLINE bool st_spans_admit(const st_address_spans *spans, uint64_t address, uint64_t size)
{
    ST_VEC_EACH (span, spans) {
        if (address <= span->last && (address >= span->first || span->first - address < size)) {
            return true;
        }
    }
    return spans->count == 0;
}

ST_INLINE bool st_filter_passes(const struct st_access_filter *filter, const struct st_batch *batch,
                                const struct st_access *access)
{
    return !filter->omits[access->op] && (access->is_device || !filter->only_devices) &&
           st_spans_admit(&filter->data, access->address, access->size) &&
           st_spans_admit(&filter->code, batch->code->steps.items[access->step].pc, 1);
}

/* A line for each access, written as the trace is read. */
bool st_list_accesses(struct st_analysis *analysis, const struct st_access_filter *filter, int fd,
                      struct st_error *err);

/* The tables "totals", "lines", "variables", "strides" and "reuse", or the plot. */
bool st_report_locality(struct st_analysis *analysis, const struct st_access_filter *filter,
                        uint32_t line_size, struct st_buffer *out, struct st_error *err);
