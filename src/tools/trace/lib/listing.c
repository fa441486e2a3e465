#include "tools/trace/lib/listing.h"

#include "arch/riscv/decode.h"
#include "arch/riscv/disassemble.h"
#include "arch/riscv/registers.h"
#include "base/scan.h"
#include "symbolize/result.h"
#include "tools/trace/lib/calls/tracker.h"

#define INDEX_END 12  /* the column where an index ends */
#define TEXT_WIDTH 32 /* of the disassembly */
#define PLACE_WIDTH 32

/* How deep the JSON writer is between two instructions, unless the last object is closed. */
enum {
    IN_INSTRUCTION = 1,
    IN_TRAPS,
};

static const char mark[] = {'-', '-', '>', ' '};

struct st_listed_step {
    uint64_t at; /* in `texts` */
    uint32_t length;
    uint32_t padding; /* between it and effects; below ST_SLACK */
};

static void pad(struct st_buffer *out, size_t start, size_t width)
{
    size_t length = out->bytes.count - start;
    st_put_repeated(out, ' ', 2 + (length < width ? width - length : 0));
}

static bool has_bits(const struct st_lister *lister, const struct st_step *step)
{
    return step->bits || !lister->facts->has_unknown_bits;
}

static void put_disassembly(struct st_buffer *out, const struct st_lister *lister,
                            const struct st_step *step)
{
    unsigned xlen = lister->facts->xlen;
    if (!st_trace_program_has_zcm(lister->program) ||
        !st_rv_disassemble_zcm(out, step->bits, xlen)) {
        st_rv_disassemble(out, step->bits, step->pc, xlen, ST_RV_READABLE);
    }
}

/* `<name>` for a jump that leaves its function. */
static void put_target(struct st_lister *lister, const struct st_step *step,
                       struct st_code_owner owner)
{
    unsigned xlen = lister->facts->xlen;
    struct st_rv_instruction op = st_rv_decode(step->bits, xlen);
    uint64_t target = st_rv_target(&op, step->pc, xlen);
    const struct st_trace_symbol *function = st_trace_function_in(lister->program, owner, target);
    if (op.flow == ST_RV_JUMP && function && function->start == target) {
        st_put(&lister->texts, " <");
        st_put_text(&lister->texts, function->name);
        st_put_char(&lister->texts, '>');
    }
}

void st_put_place(struct st_buffer *out, const struct symtrail_result *result)
{
    const struct st_text *outer = st_result_symbol(result) ?: st_frame_function(&result->frame);
    if (outer) {
        st_put_text(out, outer);
    } else {
        st_put_mismatch(out, result->module);
    }
    if (result->frame.caller && result->frame.function) {
        st_put(out, " > ");
        st_put_text(out, st_frame_function(&result->frame));
    }
    if (result->frame.file && result->frame.line) {
        st_put_char(out, ' ');
        st_put_printable(out, st_base_name(st_slice_of(result->frame.file)));
        st_put_char(out, ':');
        st_put_decimal(out, result->frame.line);
    }
}

/* Returns the column that effects start in, counted like the buffer's bytes. */
static size_t describe_as_text(struct st_lister *lister, const struct st_step *step,
                               struct st_code_owner owner)
{
    struct st_buffer *out = &lister->texts;
    st_put(out, "  ");
    st_put_hex(out, step->pc, 8);
    st_put(out, "  ");

    size_t start = out->bytes.count;
    if (has_bits(lister, step)) {
        st_put_hex(out, step->bits, 2 * st_rv_size(step->bits));
        pad(out, start, 8);
        start = out->bytes.count;
        put_disassembly(out, lister, step);
    } else {
        st_put(out, "?");
        start += 10;
    }

    struct symtrail_result result = st_trace_lookup(lister->program, owner, step->pc);
    if (!st_has_place(&result)) {
        return start + TEXT_WIDTH + 2;
    }
    put_target(lister, step, owner);
    size_t length = out->bytes.count;
    st_put_repeated(out, ' ', 2 + st_max(start + TEXT_WIDTH, length) - length);
    st_put_place(out, &result);
    return start + TEXT_WIDTH + 2 + PLACE_WIDTH + 2;
}

/* The blanks that align the operands are for people only. */
static void squeeze_blanks(struct st_buffer *text)
{
    size_t kept = 0;
    ST_VEC_EACH (byte, &text->bytes) {
        if (*byte != ' ' || kept == 0 || text->bytes.items[kept - 1] != ' ') {
            text->bytes.items[kept++] = *byte;
        }
    }
    text->bytes.count = kept;
}

void st_json_source(struct st_json *json, const struct symtrail_result *result)
{
    const struct symtrail_frame *frame = &result->frame;
    st_json_function(json, st_result_symbol(result) ?: st_frame_function(frame),
                     result->reason == SYMTRAIL_MODULE_MISMATCHED);
    if (frame->caller) {
        st_json_text(json, "inlined", st_frame_function(frame));
    }
    if (frame->file && frame->line) {
        st_json_text(json, "file", st_frame_file(frame));
        st_json_number(json, "line", frame->line);
    }
}

static void describe_as_json(struct st_lister *lister, const struct st_step *step,
                             struct st_code_owner owner)
{
    struct st_json json = st_json_members_into(&lister->texts);
    struct st_buffer *scratch = &lister->scratch;
    st_buffer_clear(scratch);
    st_json_address(&json, "pc", step->pc);
    if (has_bits(lister, step)) {
        st_put(scratch, "0x");
        st_put_hex(scratch, step->bits, 2 * st_rv_size(step->bits));
        st_json_take(&json, "bits", scratch);
        put_disassembly(scratch, lister, step);
        squeeze_blanks(scratch);
        st_json_take(&json, "text", scratch);
    } else {
        st_json_null(&json, "bits");
        st_json_null(&json, "text");
    }

    struct symtrail_result result = st_trace_lookup(lister->program, owner, step->pc);
    st_json_source(&json, &result);
}

static ST_NOINLINE void describe(struct st_lister *lister, const struct st_code *code,
                                 const struct st_step *step, struct st_listed_step *listed)
{
    struct st_code_owner owner = st_owner_of_step(lister->program, code, step);
    size_t start = lister->texts.bytes.count;
    size_t column = 0;
    if (lister->style == ST_LISTING_JSON) {
        describe_as_json(lister, step, owner);
    } else {
        column = describe_as_text(lister, step, owner);
    }
    size_t end = lister->texts.bytes.count;
    *listed = (struct st_listed_step){start, (uint32_t)(end - start),
                                      (uint32_t)(st_max(column, end + 2) - end)};
    lister->out->failed |= lister->texts.failed;
}

ST_INLINE const struct st_listed_step *put_step(struct st_lister *lister,
                                                const struct st_code *code, uint32_t step)
{
    struct st_listed_step *listed = &lister->steps.items[step];
    if (ST_UNLIKELY(listed->length == 0)) {
        describe(lister, code, &code->steps.items[step], listed);
    }
    if (ST_LIKELY(listed->length > 0)) {
        st_put_bytes(lister->out, lister->texts.bytes.items + listed->at, listed->length);
    }
    return listed;
}

void st_put_register(struct st_buffer *out, uint32_t reg)
{
    if (reg < ST_FIRST_CSR) {
        st_put(out, st_rv_register_name(reg));
    } else {
        st_rv_put_csr(out, reg - ST_FIRST_CSR);
    }
}

/* The accesses and writes that are not yet listed. */
struct unlisted_effects {
    const struct st_batch *batch;
    size_t access;
    size_t write;
};

ST_INLINE const struct st_access *take_access(struct unlisted_effects *effects, uint32_t position)
{
    const struct st_batch *batch = effects->batch;
    bool has = effects->access < batch->access_count &&
               batch->accesses[effects->access].position <= position;
    return has ? &batch->accesses[effects->access++] : NULL;
}

ST_INLINE const struct st_write *take_write(struct unlisted_effects *effects, uint32_t position)
{
    const struct st_batch *batch = effects->batch;
    while (effects->write < batch->write_count &&
           batch->writes[effects->write].position <= position) {
        const struct st_write *write = &batch->writes[effects->write++];
        if (ST_LIKELY(write->reg < ST_FIRST_VECTOR)) { /* the others are only for comparing */
            return write;
        }
    }
    return NULL;
}

void st_put_variable(struct st_buffer *out, const struct st_trace_symbol *variable,
                     uint64_t address)
{
    st_put_text(out, variable->name);
    if (address != variable->start) {
        st_put_char(out, '+');
        st_put_address(out, address - variable->start);
    }
}

static void put_text_access(struct st_lister *lister, const struct st_access *access)
{
    struct st_buffer *out = lister->out;
    if (access->is_device) {
        st_put(out, "device ");
    }
    st_put(out, access->op == ST_STORE ? "store " : "load ");
    st_put_address(out, access->address);
    const struct st_trace_symbol *data = st_trace_data_at(lister->program, access->address);
    if (data) {
        st_put(out, " <");
        st_put_variable(out, data, access->address);
        st_put_char(out, '>');
    }
    if (access->has_value) {
        st_put(out, " = ");
        st_put_address(out, access->value);
    }
}

ST_INLINE void put_index(struct st_lister *lister, uint64_t index)
{
    struct st_buffer *out = lister->out;
    size_t start = out->bytes.count;
    st_put_decimal(out, index);
    char *end = st_buffer_room(out, INDEX_END);
    if (ST_UNLIKELY(!end)) {
        return;
    }

    char *line = out->bytes.items + start;
    size_t digits = (size_t)(end - line);
    size_t gap = st_max(INDEX_END, digits + sizeof mark) - digits;
    char text[32];
    memcpy(text, line, sizeof text);
    memset(line, ' ', INDEX_END);
    memcpy(line + gap, text, sizeof text);
    if (lister->has_mark && index == lister->marked_index) {
        memcpy(line, mark, sizeof mark);
    }
    st_buffer_keep(out, end + gap);
}

static void put_time(struct st_buffer *out, const struct st_trace_facts *facts, uint64_t time)
{
    uint64_t scale = 1;
    for (unsigned i = 0; i < facts->time_decimals; i++) {
        scale *= 10;
    }
    st_put_decimal(out, time / scale);
    if (scale > 1) {
        st_put_format(out, ".%0*ju", facts->time_decimals, (uintmax_t)(time % scale));
    }
    st_put(out, facts->time_unit[0] ? " " : "");
    st_put(out, facts->time_unit);
}

static void put_timing(struct st_buffer *out, const struct st_trace_facts *facts,
                       struct st_timing timing)
{
    if (facts->has_cycles) {
        st_put(out, "cycle ");
        st_put_decimal(out, timing.cycle);
    }
    if (facts->has_times) {
        st_put(out, facts->has_cycles ? ", time " : "time ");
        put_time(out, facts, timing.time);
    }
}

ST_INLINE void put_text_line(struct st_lister *lister, struct unlisted_effects *effects,
                             uint32_t step, uint32_t position)
{
    struct st_buffer *out = lister->out;
    put_index(lister, effects->batch->first_index + position);
    size_t padding = put_step(lister, effects->batch->code, step)->padding;
    if (ST_UNLIKELY(effects->batch->timings)) {
        st_put_spaces(out, padding);
        put_timing(out, lister->facts, effects->batch->timings[position]);
        padding = 2;
    }
    for (const struct st_write *write; (write = take_write(effects, position)); padding = 2) {
        st_put_spaces(out, padding);
        st_put_register(out, write->reg);
        st_put(out, " = ");
        st_put_address(out, write->value);
    }
    for (const struct st_access *access; (access = take_access(effects, position)); padding = 2) {
        st_put_spaces(out, padding);
        put_text_access(lister, access);
    }
    st_put_char(out, '\n');
}

struct st_json *st_lister_last_object(struct st_lister *lister)
{
    if (lister->json.depth == IN_TRAPS) {
        st_json_end_array(&lister->json);
    }
    return lister->json.depth == IN_INSTRUCTION ? &lister->json : NULL;
}

ST_INLINE void close_object(struct st_json *json)
{
    if (ST_UNLIKELY(json->depth == IN_TRAPS)) {
        st_json_end_array(json);
    }
    if (ST_LIKELY(json->depth == IN_INSTRUCTION)) {
        st_json_end_object(json);
        st_json_end_line(json);
    }
}

void st_lister_finish(struct st_lister *lister)
{
    close_object(&lister->json);
}

ST_INLINE void json_accesses(struct st_json *json, struct unlisted_effects *effects,
                             uint32_t position)
{
    st_json_array(json, "mem");
    for (const struct st_access *access; (access = take_access(effects, position));) {
        st_json_object(json, NULL);
        st_json_access(json, access);
        if (access->has_value) {
            st_json_address(json, "value", access->value);
        }
        if (access->is_device) {
            st_json_bool(json, "device", true);
        }
        st_json_end_object(json);
    }
    st_json_end_array(json);
}

ST_INLINE void json_writes(struct st_json *json, struct unlisted_effects *effects,
                           uint32_t position, struct st_buffer *scratch)
{
    const struct st_write *write = take_write(effects, position);
    if (!write) {
        return;
    }
    st_json_array(json, "writes");
    for (; write; write = take_write(effects, position)) {
        st_json_object(json, NULL);
        if (ST_LIKELY(write->reg < ST_FIRST_CSR)) {
            st_json_word(json, "register", st_rv_register_name(write->reg));
        } else {
            /* Not st_json_take: a call that is not inline would force `json` into memory. */
            st_buffer_clear(scratch);
            st_put_register(scratch, write->reg);
            st_json_word(json, "register", st_buffer_string(scratch) ?: "");
            json->out->failed |= scratch->failed;
        }
        st_json_address(json, "value", write->value);
        st_json_end_object(json);
    }
    st_json_end_array(json);
}

static ST_NOINLINE void json_timing(struct st_lister *lister, struct st_timing timing)
{
    if (lister->facts->has_cycles) {
        st_json_number(&lister->json, "cycle", timing.cycle);
    }
    if (lister->facts->has_times) {
        st_buffer_clear(&lister->scratch);
        put_time(&lister->scratch, lister->facts, timing.time);
        st_json_take(&lister->json, "time", &lister->scratch);
    }
}

ST_INLINE void put_json_line(struct st_lister *lister, struct unlisted_effects *effects,
                             uint32_t step, uint32_t position)
{
    struct st_json json = st_json_into(lister->out);
    json.depth = lister->json.depth;
    close_object(&json);
    st_json_object(&json, NULL);
    st_json_number(&json, "index", effects->batch->first_index + position);
    put_step(lister, effects->batch->code, step);
    st_put_small(st_json_value(&json, "hart"), effects->batch->hart);
    json_accesses(&json, effects, position);
    json_writes(&json, effects, position, &lister->scratch);
    lister->json = json;
    if (ST_UNLIKELY(effects->batch->timings)) {
        json_timing(lister, effects->batch->timings[position]);
    }
}

static void put_text_trap(struct st_buffer *out, const struct st_trap *trap)
{
    const char *name = trap->has_cause ? st_rv_cause_name(trap->cause, trap->is_interrupt) : NULL;
    st_put_repeated(out, ' ', INDEX_END + 2);
    st_put(out, "trap: ");
    const char *kind = trap->is_interrupt ? "interrupt" : "exception";
    st_put(out, name ? name : trap->may_be_exception ? "exception or interrupt" : kind);
    if (!name && trap->has_cause) {
        st_put_char(out, ' ');
        st_put_decimal(out, trap->cause);
    }
    st_put(out, ", epc ");
    st_put_address(out, trap->epc);
    if (trap->tval) {
        st_put(out, ", tval ");
        st_put_address(out, trap->tval);
    }
    st_put_char(out, '\n');
}

static void json_trap(struct st_json *json, const struct st_batch *batch)
{
    const struct st_trap *trap = batch->trap;
    if (json->depth != IN_TRAPS) {
        st_json_array(json, "traps");
    }
    st_json_object(json, NULL);
    st_json_number(json, "hart", batch->hart);
    if (trap->may_be_exception) {
        st_json_null(json, "interrupt");
    } else {
        st_json_bool(json, "interrupt", trap->is_interrupt);
    }
    st_json_number_or_null(json, "cause", trap->cause, trap->has_cause);
    st_json_address(json, "epc", trap->epc);
    st_json_address(json, "tval", trap->tval);
    st_json_end_object(json);
}

static bool prepare(struct st_lister *lister, const struct st_batch *batch)
{
    if (lister->refusals != st_trace_program_refusals(lister->program)) {
        lister->refusals = st_trace_program_refusals(lister->program);
        lister->steps.count = 0;
        st_buffer_clear(&lister->texts);
    }
    if (!st_vec_extend(&lister->steps, batch->code->steps.count)) {
        lister->out->failed = true;
        return false;
    }

    if (batch->hart != lister->hart && lister->style == ST_LISTING_TEXT) {
        lister->hart = batch->hart;
        st_put(lister->out, "hart ");
        st_put_decimal(lister->out, batch->hart);
        st_put(lister->out, ":\n");
    }
    return true;
}

void st_list_batch(struct st_lister *lister, const struct st_batch *batch, uint32_t first,
                   uint32_t end)
{
    if (!prepare(lister, batch)) {
        return;
    }
    struct unlisted_effects effects = {batch};
    while (first > 0 && (take_access(&effects, first - 1) || take_write(&effects, first - 1))) {
    }

    uint32_t start = 0;
    for (size_t i = 0; i < batch->block_count && start < end; i++) {
        struct st_block block = batch->code->blocks.items[batch->blocks[i]];
        uint32_t stop = (uint32_t)st_min(start + block.count, end);
        for (uint32_t position = (uint32_t)st_max(start, first); position < stop; position++) {
            if (lister->style == ST_LISTING_JSON) {
                put_json_line(lister, &effects, block.first_step + position - start, position);
            } else {
                put_text_line(lister, &effects, block.first_step + position - start, position);
            }
        }
        start += block.count;
    }

    if (batch->trap && end == batch->count) {
        if (lister->style == ST_LISTING_TEXT) {
            put_text_trap(lister->out, batch->trap);
        } else if (lister->json.depth >= IN_INSTRUCTION) {
            json_trap(&lister->json, batch);
        }
    }
}

void st_lister_free(struct st_lister *lister)
{
    st_buffer_free(&lister->texts);
    st_buffer_free(&lister->scratch);
    st_vec_free(&lister->steps);
}

static void put_text_frame(struct st_buffer *out, size_t number, const struct st_call_frame *frame,
                           const struct symtrail_result *result)
{
    for (const struct symtrail_frame *level = &result->frame; level; level = level->caller) {
        const struct st_text *name =
            !level->caller && result->symbol ? st_result_symbol(result) : st_frame_function(level);
        st_put_format(out, "  #%-2zu ", number);
        st_put_hex(out, frame->pc, 8);
        if (name) {
            st_put(out, "  ");
            st_put_text(out, name);
        } else if (result->reason == SYMTRAIL_MODULE_MISMATCHED) {
            st_put(out, "  ");
            st_put_mismatch(out, result->module);
        }
        if (level->file && level->line) {
            st_put(out, " at ");
            st_put_text(out, st_frame_file(level));
            st_put_format(out, ":%u", level->line);
        }
        st_put(out, level->caller ? " (inlined)" : "");
        st_put(out, !level->caller && frame->is_tail ? " (by a tail call)" : "");
        st_put(out, !level->caller && frame->is_trap ? " (by a trap)" : "");
        st_put_char(out, '\n');
    }
}

static bool is_same(const struct st_call_frame *a, const struct st_call_frame *b)
{
    return a->pc == b->pc && a->is_tail == b->is_tail && a->is_trap == b->is_trap;
}

void st_put_stack(struct st_buffer *out, const struct st_trace_program *program,
                  const struct st_calls *calls, uint32_t hart, uint64_t pc)
{
    ST_AUTO_FREE st_call_frames frames = {0};
    out->failed |= !st_calls_stack(calls, hart, pc, &frames);
    st_put(out, "call stack");
    st_put_format(out, hart ? " of hart %u:\n" : ":\n", hart);
    for (size_t i = 0; i < frames.count;) {
        const struct st_call_frame *frame = &frames.items[i];
        struct symtrail_result result = st_trace_lookup(program, frame->owner, frame->pc);
        put_text_frame(out, i++, frame, &result);

        size_t end = i;
        while (end < frames.count && is_same(frame, &frames.items[end])) {
            end++;
        }
        if (end - i > 2) {
            st_put_format(out, "      the same, %zu more times\n", end - i);
            i = end;
        }
    }
}

void st_json_stack(struct st_json *json, const struct st_trace_program *program,
                   const struct st_calls *calls, uint32_t hart, uint64_t pc)
{
    ST_AUTO_FREE st_call_frames frames = {0};
    json->out->failed |= !st_calls_stack(calls, hart, pc, &frames);
    st_json_array(json, "stack");
    ST_VEC_EACH (frame, &frames) {
        struct symtrail_result result = st_trace_lookup(program, frame->owner, frame->pc);
        st_json_object(json, NULL);
        st_json_address(json, "pc", frame->pc);
        st_json_source(json, &result);
        st_json_end_object(json);
    }
    st_json_end_array(json);
}
