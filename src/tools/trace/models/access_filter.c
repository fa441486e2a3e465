#include "base/must.h"
#include "base/scan.h"
#include "tools/trace/models/accesses.h"

bool st_filter_add_range(struct st_access_filter *filter, const char *text, struct st_error *err)
{
    struct st_slice in = st_slice_trim(st_slice_of(text));
    struct st_address_span span = {0};
    bool ok = st_scan_hex(&in, &span.first);
    span.last = span.first;
    if (ok && st_scan_literal(&in, "+")) {
        uint64_t size = 0;
        bool is_hex = st_slice_starts(in, "0x") || st_slice_starts(in, "0X");
        ok = (is_hex ? st_scan_hex(&in, &size) : st_scan_decimal(&in, &size)) && size > 0;
        span.last += size - 1;
    } else if (ok && st_scan_literal(&in, "-")) {
        ok = st_scan_hex(&in, &span.last);
    }
    if (!ok || in.length > 0 || span.last < span.first) {
        return st_fail(err, "a range is FIRST-LAST or FIRST+SIZE, such as 0x1000-0x1fff");
    }
    st_vec_add(&filter->data, span);
    return true;
}

bool st_filter_add_symbol(struct st_access_filter *filter, const struct st_trace_program *program,
                          const char *name, struct st_error *err)
{
    const struct st_trace_symbol *symbol = st_trace_symbol_named(program, name);
    if (!symbol) {
        return st_fail(err, "no file of --elf or --symbols%s has a symbol '%s'",
                       st_trace_program_refusals(program) ? " that is the build that ran" : "",
                       name);
    }
    struct st_address_span span = {symbol->start, st_max(symbol->end, symbol->start + 1) - 1};
    st_vec_add(symbol->is_code ? &filter->code : &filter->data, span);
    return true;
}

void st_filter_free(struct st_access_filter *filter)
{
    st_vec_free(&filter->data);
    st_vec_free(&filter->code);
}
