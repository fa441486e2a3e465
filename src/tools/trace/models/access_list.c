/* The list of `trace mem`. What depends only on the instruction is spelled once. */
#include "io/escape.h"
#include "tools/trace/lib/listing.h"
#include "tools/trace/models/accesses.h"
#include "tools/trace/models/counters.h"

struct lister {
    struct st_analysis *study;
    const struct st_access_filter *filter;
    int fd;
    struct st_buffer out;
    struct st_buffer endings;
    st_u64s endings_by_step;                /* its start in the upper half, and its length */
    uint32_t refusals;                      /* the program's, when those were spelled */
    const struct st_trace_symbol *variable; /* of the access at hand, or NULL */
};

static void put_name(struct st_buffer *out, enum st_analysis_format format, const char *text)
{
    if (format == ST_ANALYSIS_JSON) {
        st_put_json_untyped(out, text);
    } else if (text && format == ST_ANALYSIS_CSV) {
        st_put_csv_text(out, text);
    } else if (text) {
        st_put_untyped(out, text);
    }
}

static void put_reason(struct st_buffer *out, enum st_analysis_format format,
                       const struct symtrail_result *result)
{
    bool is_mismatched = result->reason == SYMTRAIL_MODULE_MISMATCHED;
    if (format == ST_ANALYSIS_CSV) {
        st_put(out, is_mismatched ? ",module_mismatched" : ",");
    } else if (format == ST_ANALYSIS_JSON) {
        st_put(out, is_mismatched ? ST_JSON_MISMATCH : ",\"reason\":null");
    } else if (is_mismatched) {
        st_put_char(out, ' ');
        st_put_mismatch(out, result->module);
    }
}

static void put_ending(struct st_buffer *out, const struct st_analysis *study, uint32_t step)
{
    static const char *const parts[][5] = {
        [ST_ANALYSIS_JSON] = {",\"pc\":\"", "\",\"function\":", ",\"file\":", ",\"line\":", "}\n"},
        [ST_ANALYSIS_CSV] = {",", ",", ",", ",", "\n"},
    };
    struct symtrail_result result = st_analysis_look_up(study, step);
    struct symtrail_frame frame = result.frame;
    const char *const text[] = {"  by ", frame.function ? " in " : "", frame.file ? " at " : "",
                                frame.line ? ":" : "", "\n"};
    const char *const *part = study->format == ST_ANALYSIS_TEXT ? text : parts[study->format];
    st_put(out, part[0]);
    st_put_address(out, st_trace_code(study->reader)->steps.items[step].pc);
    st_put(out, part[1]);
    put_name(out, study->format, frame.function);
    st_put(out, part[2]);
    put_name(out, study->format, frame.file);
    st_put(out, part[3]);
    if (frame.line) {
        st_put_decimal(out, frame.line);
    } else if (study->format == ST_ANALYSIS_JSON) {
        st_put(out, "null");
    }
    put_reason(out, study->format, &result);
    st_put(out, part[4]);
}

static void put_text(struct lister *lister, const struct st_batch *batch,
                     const struct st_access *access)
{
    struct st_buffer *out = &lister->out;
    st_put_decimal(out, batch->first_index + access->position);
    if (batch->hart) {
        st_put(out, "  hart ");
        st_put_decimal(out, batch->hart);
    }
    st_put(out, access->op == ST_STORE ? "  store " : "  load  ");
    st_put_access_size(out, access, "?");
    st_put(out, "  0x");
    st_put_hex(out, access->address, 8);
    if (lister->variable) {
        st_put_char(out, ' ');
        st_put_untyped(out, lister->variable->name);
        if (access->address != lister->variable->start) {
            st_put_char(out, '+');
            st_put_address(out, access->address - lister->variable->start);
        }
    }
    st_put(out, access->is_device ? " (device)" : "");
    if (access->has_value) {
        st_put(out, " = ");
        st_put_address(out, access->value);
    }
}

/* JSON and CSV have the same fields in the same order. */
ST_INLINE void put_record(struct lister *lister, const struct st_batch *batch,
                          const struct st_access *access, bool is_json)
{
    struct st_buffer *out = &lister->out;
    st_put(out, is_json ? "{\"index\":" : "");
    st_put_decimal(out, batch->first_index + access->position);
    st_put(out, is_json ? ",\"hart\":" : ",");
    st_put_decimal(out, batch->hart);
    st_put(out, is_json ? ",\"op\":\"" : ",");
    st_put(out, access->op == ST_STORE ? "store" : "load");
    st_put(out, is_json ? "\",\"address\":\"" : ",");
    st_put_address(out, access->address);
    st_put(out, is_json ? "\",\"size\":" : ",");
    st_put_access_size(out, access, is_json ? "null" : "");

    st_put(out, is_json ? (access->has_value ? ",\"value\":\"" : ",\"value\":null") : ",");
    if (access->has_value) {
        st_put_address(out, access->value);
        st_put(out, is_json ? "\"" : "");
    }
    st_put(out, is_json ? ",\"device\":" : ",");
    st_put(out, access->is_device ? "true" : "false");
    st_put(out, is_json ? ",\"symbol\":" : ",");
    put_name(out, lister->study->format, lister->variable ? lister->variable->name : NULL);
    st_put(out, is_json ? (lister->variable ? ",\"offset\":" : ",\"offset\":null") : ",");
    if (lister->variable) {
        st_put_decimal(out, access->address - lister->variable->start);
    }
}

static void put_access(struct lister *lister, const struct st_batch *batch,
                       const struct st_access *access)
{
    uint64_t *ending = &lister->endings_by_step.items[access->step];
    if (*ending == 0) {
        size_t start = lister->endings.bytes.count;
        put_ending(&lister->endings, lister->study, access->step);
        lister->out.failed |= lister->endings.failed || lister->endings.bytes.count > UINT32_MAX;
        *ending = (uint64_t)start << 32 | (lister->endings.bytes.count - start);
    }
    if (lister->out.failed) {
        return;
    }

    lister->variable = st_trace_data_at(lister->study->program, access->address);
    if (lister->study->format == ST_ANALYSIS_TEXT) {
        put_text(lister, batch, access);
    } else if (lister->study->format == ST_ANALYSIS_JSON) {
        put_record(lister, batch, access, true);
    } else {
        put_record(lister, batch, access, false);
    }
    st_put_bytes(&lister->out, lister->endings.bytes.items + (*ending >> 32), (uint32_t)*ending);
}

static bool take_batch(void *context, const struct st_batch *batch, struct st_error *err)
{
    struct lister *lister = context;
    if (lister->refusals != st_trace_program_refusals(lister->study->program)) {
        lister->refusals = st_trace_program_refusals(lister->study->program);
        st_vec_free(&lister->endings_by_step);
        st_buffer_clear(&lister->endings);
    }
    if (!st_counters_cover(&lister->endings_by_step, batch->code->steps.count)) {
        return st_fail_memory(err);
    }
    for (size_t i = 0; i < batch->access_count; i++) {
        if (st_filter_passes(lister->filter, batch, &batch->accesses[i])) {
            put_access(lister, batch, &batch->accesses[i]);
            if (!st_spill(&lister->out, lister->fd, err)) {
                return false;
            }
        }
    }
    return true;
}

bool st_list_accesses(struct st_analysis *study, const struct st_access_filter *filter, int fd,
                      struct st_error *err)
{
    struct lister lister = {.study = study, .filter = filter, .fd = fd};
    if (study->format == ST_ANALYSIS_CSV) {
        st_put(
            &lister.out,
            "index,hart,op,address,size,value,device,symbol,offset,pc,function,file,line,reason\n");
    }
    bool ok = st_analysis_require(study, false, true, err) &&
              st_analysis_read(study, take_batch, &lister, err) &&
              st_buffer_flush(&lister.out, fd, err);
    st_buffer_free(&lister.out);
    st_buffer_free(&lister.endings);
    st_vec_free(&lister.endings_by_step);
    return ok;
}
