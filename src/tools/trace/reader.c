#include "tools/trace/reader.h"

#include <inttypes.h>

#include "tools/trace/batch_store.h"
#include "tools/trace/format.h"
#include "tools/trace/lib/program/validator.h"
#include "tools/trace/logs/pattern.h"

extern const struct st_trace_format st_trace_format_symtrail, st_trace_format_qemu,
    st_trace_format_cva6, st_trace_format_spike, st_trace_format_nemu, st_trace_format_neorv32,
    st_trace_format_ibex, st_trace_format_riscv_dv, st_trace_format_rocket, st_trace_format_sail,
    st_trace_format_whisper, st_trace_format_xiangshan, st_trace_format_gem5,
    st_trace_format_pattern;

/* The first that recognizes a trace reads it. CVA6's lines pass for Spike's, and NEORV32's for
 * Ibex's. */
static const struct st_trace_format *const formats[] = {
    &st_trace_format_symtrail, &st_trace_format_qemu,     &st_trace_format_cva6,
    &st_trace_format_spike,    &st_trace_format_nemu,     &st_trace_format_neorv32,
    &st_trace_format_ibex,     &st_trace_format_riscv_dv, &st_trace_format_rocket,
    &st_trace_format_sail,     &st_trace_format_whisper,  &st_trace_format_xiangshan,
    &st_trace_format_gem5,     &st_trace_format_pattern,
};

struct st_trace_reader {
    struct st_trace_source source;
    const struct st_trace_format *format;
    void *state;
    struct st_batch_store store;
    bool has_ended;
    bool has_warned;
    bool has_yielded;

    size_t checked_steps;
    bool meets_program; /* some step lies in a file or a symbol of it */
};

const char *st_trace_format_name(size_t number)
{
    return number < ST_COUNT(formats) ? formats[number]->name : NULL;
}

static bool choose_format(struct st_trace_reader *reader, struct st_error *err)
{
    const char *forced = reader->source.options.format;
    struct st_slice head = st_input_stream_head(reader->source.input);
    if (head.length == 0) {
        return st_fail(err, "it is empty");
    }

    /* Of two logs that are compared, the pattern may be meant for one. */
    const char *pattern = reader->source.options.pattern;
    if (pattern && !forced && !st_trace_format_symtrail.recognize(head) &&
        st_log_pattern_matches(pattern, head)) {
        forced = st_trace_format_pattern.name;
    }
    for (size_t i = 0; i < ST_COUNT(formats); i++) {
        if (forced ? strcmp(forced, formats[i]->name) == 0 : formats[i]->recognize(head)) {
            reader->format = formats[i];
            return true;
        }
    }

    if (st_slice_starts(head, "\177ELF")) {
        return st_fail(err, "it is an ELF file, not a trace; give it with --elf, or run it with "
                            "'symtrail trace record'");
    }
    for (size_t i = 0; i < ST_COUNT(formats); i++) {
        if (formats[i]->resembles && formats[i]->resembles(head)) {
            reader->format = formats[i];
            return true;
        }
    }
    if (pattern) {
        return st_fail(err, "no line at its start matches the pattern '%s'", pattern);
    }
    return st_fail(err,
                   "its start is not that of a symtrail trace, or of a log that symtrail knows; "
                   "--log-format names the format, and --log-pattern describes any other");
}

static void check_new_steps(struct st_trace_reader *reader)
{
    struct st_trace_source *source = &reader->source;
    struct st_trace_program *program = source->options.program;
    for (; reader->checked_steps < source->code.steps.count; reader->checked_steps++) {
        const struct st_step *step = &source->code.steps.items[reader->checked_steps];
        reader->meets_program = reader->meets_program || st_trace_function_at(program, step->pc) ||
                                st_owner_at(program, (struct st_code_owner){0}, step->pc).file;
        if (step->bits || !source->facts.has_unknown_bits) {
            st_must(st_validate_instruction(program, step->pc, step->bits,
                                            source->options.may_misfetch));
        }
    }
    st_validate_files(program, source->facts.name, source->options.warner);
}

static bool start(struct st_trace_reader *reader, struct st_error *err)
{
    struct st_trace_source *source = &reader->source;
    if (!choose_format(reader, err)) {
        return false;
    }
    source->facts.format = reader->format->name;
    reader->state = reader->format->open(source, err);
    if (!reader->state) {
        return false;
    }

    unsigned program_xlen = st_trace_program_xlen(source->options.program);
    if (source->options.xlen) {
        source->facts.xlen = source->options.xlen;
    } else if (!source->facts.xlen) {
        source->facts.xlen = program_xlen ? program_xlen : 64;
    } else if (program_xlen && program_xlen != source->facts.xlen) {
        st_warn(source->options.warner, "%s: the trace is of RV%u, but the program is for RV%u",
                source->facts.name, source->facts.xlen, program_xlen);
    }
    check_new_steps(reader);
    return true;
}

struct st_trace_reader *st_trace_open(const char *path, const struct st_trace_options *options,
                                      struct st_error *err)
{
    struct st_trace_reader *reader = st_xnew(struct st_trace_reader);
    reader->source.options = *options;
    reader->source.facts.name = st_input_stream_name(path);
    reader->source.input = st_input_stream_open(path, err);
    if (reader->source.input &&
        (start(reader, err) || st_fail_in(err, "%s", reader->source.facts.name))) {
        return reader;
    }
    st_trace_close(reader);
    return NULL;
}

static void warn_once(struct st_trace_reader *reader)
{
    const struct st_trace_source *source = &reader->source;
    if (reader->has_warned) {
        return;
    }
    reader->has_warned = true;
    if (reader->format->warn) {
        reader->format->warn(reader->state);
    }
    if (st_input_stream_was_cut(source->input)) {
        st_warn(source->options.warner, "%s: the compressed data is cut short", source->facts.name);
    }
}

void st_trace_close(struct st_trace_reader *reader)
{
    if (reader) {
        if (reader->state) {
            warn_once(reader);
            reader->format->close(reader->state);
        }
        st_input_stream_close(reader->source.input);
        st_code_free(&reader->source.code);
        st_batch_store_free(&reader->store);
        free(reader);
    }
}

static enum st_trace_status finish(struct st_trace_reader *reader)
{
    struct st_trace_source *source = &reader->source;
    const struct st_trace_options *options = &source->options;
    warn_once(reader);
    source->facts.is_cut |= st_input_stream_was_cut(source->input);

    uint64_t entry;
    if (reader->checked_steps > 0 && !reader->meets_program && !options->end_index &&
        st_trace_program_entry(options->program, &entry)) {
        st_warn(options->warner,
                "%s: no instruction lies in the program, which starts at %#" PRIx64
                "; if it was loaded elsewhere, use --elf FILE@ADDR",
                source->facts.name, entry);
    }
    if (!reader->has_yielded && source->facts.count > 0) {
        st_warn(options->warner,
                "%s: none of its %" PRIu64 " instructions is among those asked for",
                source->facts.name, source->facts.count);
    }
    return ST_TRACE_END;
}

static bool is_wanted(const struct st_trace_options *options, const struct st_batch *batch)
{
    uint64_t end = batch->first_index + batch->count;
    return (!options->has_hart || batch->hart == options->hart) &&
           (end > options->first_index || options->first_index == 0);
}

static void cut_to_range(struct st_trace_reader *reader, struct st_batch *batch)
{
    const struct st_trace_options *options = &reader->source.options;
    uint64_t first = st_max(options->first_index, batch->first_index) - batch->first_index;
    uint64_t end = options->end_index ? options->end_index - batch->first_index : UINT64_MAX;
    if (first > 0 || end < batch->count) {
        st_batch_slice(batch, (uint32_t)first, (uint32_t)st_min(end, batch->count),
                       &reader->source.code, &reader->store);
    }
}

static enum st_trace_status read_wanted(struct st_trace_reader *reader, struct st_batch *batch,
                                        struct st_error *err)
{
    struct st_trace_source *source = &reader->source;
    do {
        if (source->options.end_index && source->facts.count >= source->options.end_index) {
            return ST_TRACE_END;
        }
        *batch = (struct st_batch){0};
        enum st_trace_status status = reader->format->next(reader->state, batch, err);
        if (status != ST_TRACE_BATCH) {
            return status;
        }
        batch->code = &source->code;
        batch->first_index = source->facts.count;
        source->facts.count += batch->count;
        if (source->options.has_hart && batch->hart != source->options.hart) {
            source->facts.unread_fields |= ST_FIELD_OTHER_HARTS;
        }
    } while (!is_wanted(&source->options, batch));

    cut_to_range(reader, batch);
    return ST_TRACE_BATCH;
}

enum st_trace_status st_trace_next(struct st_trace_reader *reader, struct st_batch *batch,
                                   struct st_error *err)
{
    if (reader->has_ended) {
        return ST_TRACE_END;
    }
    enum st_trace_status status = read_wanted(reader, batch, err);
    reader->has_ended = status != ST_TRACE_BATCH;
    if (status == ST_TRACE_FAILED) {
        st_error_prefix(err, "%s", reader->source.facts.name);
        return status;
    }
    if (status == ST_TRACE_END) {
        return finish(reader);
    }
    reader->has_yielded = true;
    check_new_steps(reader);
    return status;
}

void st_trace_drop_accesses(struct st_trace_reader *reader)
{
    reader->source.options.wants_accesses = false;
}

const struct st_trace_facts *st_trace_facts(const struct st_trace_reader *reader)
{
    return &reader->source.facts;
}

const struct st_code *st_trace_code(const struct st_trace_reader *reader)
{
    return &reader->source.code;
}
