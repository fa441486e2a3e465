/* The list of `trace mem`. What depends only on the instruction is written once. */
#include "base/must.h"
#include "symbolize/result.h"
#include "tools/trace/lib/listing.h"
#include "tools/trace/models/accesses.h"

struct access_lister {
    struct st_analysis *analysis;
    const struct st_access_filter *filter;
    int fd;
    struct st_buffer out;
    struct st_buffer sources; /* the part of a line that tells of the instruction */
    st_u64s sources_by_step;  /* its start in the upper half, and its length */
    uint32_t refusals;        /* the program's, when those were written */
};

static void put_text_source(struct st_buffer *out, uint64_t pc,
                            const struct symtrail_result *result)
{
    const struct symtrail_frame *frame = &result->frame;
    st_put(out, "  by ");
    st_put_address(out, pc);
    if (frame->function) {
        st_put(out, " in ");
        st_put_text(out, st_frame_function(frame));
    }
    if (frame->file) {
        st_put(out, " at ");
        st_put_text(out, st_frame_file(frame));
    }
    if (frame->line) {
        st_put_format(out, ":%u", frame->line);
    }
    if (result->reason == SYMTRAIL_MODULE_MISMATCHED) {
        st_put_char(out, ' ');
        st_put_mismatch(out, result->module);
    }
    st_put_char(out, '\n');
}

static void put_csv_source(struct st_buffer *out, uint64_t pc, const struct symtrail_result *result)
{
    const char *names[] = {result->frame.function, result->frame.file};
    st_put_char(out, ',');
    st_put_address(out, pc);
    for (size_t i = 0; i < ST_COUNT(names); i++) {
        st_put_char(out, ',');
        if (names[i]) {
            st_put_csv_text(out, names[i]);
        }
    }
    st_put_format(out, result->frame.line ? ",%u" : ",", result->frame.line);
    st_put(out, result->reason == SYMTRAIL_MODULE_MISMATCHED ? ",module_mismatched\n" : ",\n");
}

static void put_json_source(struct st_buffer *out, uint64_t pc,
                            const struct symtrail_result *result)
{
    struct st_json json = st_json_members_into(out);
    st_json_address(&json, "pc", pc);
    st_json_text(&json, "function", st_frame_function(&result->frame));
    st_json_text(&json, "file", st_frame_file(&result->frame));
    st_json_number_or_null(&json, "line", result->frame.line, result->frame.line != 0);
    st_json_string(&json, "reason",
                   result->reason == SYMTRAIL_MODULE_MISMATCHED ? "module_mismatched" : NULL);
}

static struct st_slice source_of(struct access_lister *lister, const struct st_code *code,
                                 uint32_t step)
{
    static void (*const writers[])(struct st_buffer *, uint64_t, const struct symtrail_result *) = {
        [ST_ANALYSIS_TEXT] = put_text_source,
        [ST_ANALYSIS_JSON] = put_json_source,
        [ST_ANALYSIS_CSV] = put_csv_source,
    };
    struct st_buffer *sources = &lister->sources;
    uint64_t *known = &lister->sources_by_step.items[step];
    if (ST_UNLIKELY(*known == 0)) {
        size_t start = sources->bytes.count;
        struct symtrail_result result = st_analysis_look_up(lister->analysis, step);
        writers[lister->analysis->format](sources, code->steps.items[step].pc, &result);
        st_must(!sources->failed && sources->bytes.count <= UINT32_MAX);
        *known = (uint64_t)start << 32 | (sources->bytes.count - start);
    }
    return (struct st_slice){sources->bytes.items + (*known >> 32), (uint32_t)*known};
}

static void put_text(struct st_buffer *out, const struct st_batch *batch,
                     const struct st_access *access, const struct st_trace_symbol *variable)
{
    st_put_decimal(out, batch->first_index + access->position);
    if (batch->hart) {
        st_put(out, "  hart ");
        st_put_decimal(out, batch->hart);
    }
    st_put(out, access->op == ST_STORE ? "  store " : "  load  ");
    if (access->size) {
        st_put_small(out, access->size);
    } else {
        st_put_char(out, '?');
    }
    st_put(out, "  0x");
    st_put_hex(out, access->address, 8);
    if (variable) {
        st_put_char(out, ' ');
        st_put_variable(out, variable, access->address);
    }
    st_put(out, access->is_device ? " (device)" : "");
    if (access->has_value) {
        st_put(out, " = ");
        st_put_address(out, access->value);
    }
}

static void put_csv(struct st_buffer *out, const struct st_batch *batch,
                    const struct st_access *access, const struct st_trace_symbol *variable)
{
    st_put_decimal(out, batch->first_index + access->position);
    st_put_char(out, ',');
    st_put_decimal(out, batch->hart);
    st_put(out, access->op == ST_STORE ? ",store," : ",load,");
    st_put_address(out, access->address);
    st_put_char(out, ',');
    if (access->size) {
        st_put_small(out, access->size);
    }
    st_put_char(out, ',');
    if (access->has_value) {
        st_put_address(out, access->value);
    }
    st_put(out, access->is_device ? ",true," : ",false,");
    if (variable) {
        st_put_csv_text(out, variable->name->chars);
    }
    st_put_char(out, ',');
    if (variable) {
        st_put_decimal(out, access->address - variable->start);
    }
}

static void put_json(struct st_buffer *out, const struct st_batch *batch,
                     const struct st_access *access, const struct st_trace_symbol *variable,
                     struct st_slice source)
{
    struct st_json json = st_json_into(out);
    st_json_object(&json, NULL);
    st_json_number(&json, "index", batch->first_index + access->position);
    st_put_small(st_json_value(&json, "hart"), batch->hart);
    st_json_access(&json, access);
    if (access->has_value) {
        st_json_address(&json, "value", access->value);
    } else {
        st_json_null(&json, "value");
    }
    st_json_bool(&json, "device", access->is_device);
    if (variable) {
        st_json_text(&json, "symbol", variable->name);
        st_json_number(&json, "offset", access->address - variable->start);
    } else {
        st_json_null(&json, "symbol");
        st_json_null(&json, "offset");
    }
    st_json_splice(&json, source);
    st_json_end_object(&json);
    st_json_end_line(&json);
}

static void put_access(struct access_lister *lister, const struct st_batch *batch,
                       const struct st_access *access)
{
    struct st_slice source = source_of(lister, batch->code, access->step);
    const struct st_trace_symbol *variable =
        st_trace_data_at(lister->analysis->program, access->address);
    if (lister->analysis->format == ST_ANALYSIS_JSON) {
        put_json(&lister->out, batch, access, variable, source);
        return;
    }
    if (lister->analysis->format == ST_ANALYSIS_TEXT) {
        put_text(&lister->out, batch, access, variable);
    } else {
        put_csv(&lister->out, batch, access, variable);
    }
    st_put_bytes(&lister->out, source.text, source.length);
}

static bool take_batch(void *context, const struct st_batch *batch, struct st_error *err)
{
    struct access_lister *lister = context;
    if (lister->refusals != st_trace_program_refusals(lister->analysis->program)) {
        lister->refusals = st_trace_program_refusals(lister->analysis->program);
        st_vec_free(&lister->sources_by_step);
        st_buffer_clear(&lister->sources);
    }
    st_must(st_vec_extend(&lister->sources_by_step, batch->code->steps.count));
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

bool st_list_accesses(struct st_analysis *analysis, const struct st_access_filter *filter, int fd,
                      struct st_error *err)
{
    struct access_lister lister = {.analysis = analysis, .filter = filter, .fd = fd};
    if (analysis->format == ST_ANALYSIS_CSV) {
        st_put(
            &lister.out,
            "index,hart,op,address,size,value,device,symbol,offset,pc,function,file,line,reason\n");
    }
    bool ok = st_analysis_require(analysis, false, true, err) &&
              st_analysis_read(analysis, take_batch, &lister, err) &&
              st_buffer_flush(&lister.out, fd, err);
    st_buffer_free(&lister.out);
    st_buffer_free(&lister.sources);
    st_vec_free(&lister.sources_by_step);
    return ok;
}
