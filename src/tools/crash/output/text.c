#include "tools/crash/output/text.h"

#include "base/scan.h"
#include "io/escape.h"
#include "symbolize/result.h"
#include "tools/crash/signals.h"

#define FRAMES_WITH_SOURCE 12

void st_put_log_text(struct st_buffer *out, struct st_slice text)
{
    size_t plain = 0;
    while (plain < text.length && text.text[plain] >= ' ' && text.text[plain] < 0x7f) {
        plain++;
    }
    if (plain > 0) {
        st_put_bytes(out, text.text, plain);
        st_scan_drop(&text, plain);
    }

    while (text.length > 0) {
        size_t before = text.length;
        struct st_slice part = st_scan_until(&text, '\t');
        st_put_without_controls(out, part);
        st_put_bytes(out, "\t", part.length < before);
    }
}

void st_put_crash_cause(struct st_buffer *out, const struct st_crash *crash, const char *opening)
{
    const char *name = st_signal_name(crash->signal);
    if (name) {
        st_put_format(out, "%sSIG%s", opening, name);
    } else if (crash->signal) {
        st_put_format(out, "%ssignal %u", opening, crash->signal);
    }
    if (crash->cause) {
        st_put(out, crash->signal ? ", " : opening);
        st_put_printable(out, st_slice_of(crash->cause));
    }
}

void st_put_function(struct st_buffer *out, const struct symtrail_result *result,
                     const struct symtrail_frame *function)
{
    if (function->function) {
        st_put_text(out, st_frame_function(function));
    } else {
        st_put(out, "??");
    }

    if (!function->line && !function->caller && result->symbol) {
        st_put_char(out, '+');
        st_put_address(out, result->offset);
    }
    if (function->file) {
        st_put(out, " at ");
        st_put_text(out, st_frame_file(function));
    }
    if (function->file && function->line) {
        st_put_char(out, ':');
        st_put_decimal(out, function->line);
        if (function->column) {
            st_put_char(out, ':');
            st_put_decimal(out, function->column);
        }
    }
}

void st_put_module(struct st_buffer *out, const struct symtrail_result *result)
{
    struct st_slice path = st_text_slice(st_result_module(result));
    if (path.length == 0) {
        return;
    }

    st_put(out, " (");
    struct st_slice shown = result->frame.line ? st_base_name(path) : path;
    if (st_result_module(result)->is_plain) {
        st_put_text_as_is(out, shown);
    } else {
        st_put_printable(out, shown);
    }
    if (!result->frame.line && result->elf_address) {
        st_put_char(out, '+');
        st_put_address(out, result->elf_address);
    }
    st_put_char(out, ')');
}

struct st_source_lines *st_sources_for_frame(const struct st_crash *crash,
                                             const struct st_crash_thread *primary, size_t index,
                                             struct st_source_lines *sources)
{
    bool is_on_top =
        index - primary->first_frame < st_min(primary->frame_count, FRAMES_WITH_SOURCE);
    return is_on_top && !crash->frames.items[index].is_guess ? sources : NULL;
}

static void put_source(struct st_buffer *out, const struct st_frame_layout *layout,
                       const struct st_crash_frame *frame, const struct symtrail_frame *function)
{
    size_t start = out->bytes.count;
    st_put_log_text(out, layout->prefix);
    st_put_format(out, "%11u | ", function->line);
    if (st_put_source_line(out, layout->sources, frame, function)) {
        st_put_char(out, '\n');
    } else {
        out->bytes.count = start;
    }
}

/* The first of a file's frames in a row also says what stands against the file. */
void st_put_refusal(struct st_buffer *out, const struct st_crash *crash,
                    const struct st_crash_frame *frame)
{
    if (frame->result.reason == SYMTRAIL_NO_LOAD_ADDRESS && !frame->result.frame.function &&
        !frame->is_signal_return) {
        st_put(out, " [no load address]");
    }
    if (frame->result.reason != SYMTRAIL_MODULE_MISMATCHED) {
        return;
    }

    bool is_first = frame == crash->frames.items || frame[-1].result.module != frame->result.module;
    const char *problem = is_first ? st_crash_problem_of(crash, frame) : NULL;
    st_put(out, " [mismatched");
    if (problem) {
        st_put(out, ": ");
        st_put_printable(out, st_slice_of(problem));
    }
    st_put_char(out, ']');
}

void st_put_frame_chain(struct st_buffer *out, const struct st_frame_layout *layout,
                        const struct st_crash_frame *frame)
{
    const struct symtrail_result *result = &frame->result;
    for (const struct symtrail_frame *at = &result->frame; at; at = at->caller) {
        if (at != &result->frame) {
            st_put_log_text(out, layout->prefix);
            st_put(out, "    inlined in ");
        }
        st_put_function(out, result, at);
        if (at == &result->frame) {
            st_put_module(out, result);
            st_put_refusal(out, layout->crash, frame);
        }
        st_put_char(out, '\n');
        if (layout->sources && at->file && at->line) {
            put_source(out, layout, frame, at);
        }
    }
}

void st_put_frame_text(struct st_buffer *out, const struct st_frame_layout *layout, uint64_t number,
                       const struct st_crash_frame *frame)
{
    st_put_log_text(out, layout->prefix);
    st_put_char(out, '#');
    st_put_decimal(out, number);
    st_put_bytes(out, "  ", number < 10 ? 2 : 1);
    st_put_address(out, frame->address);
    st_put(out, " in ");
    if (frame->is_signal_return && !frame->result.frame.function) {
        st_put(out, "<signal return>");
        st_put_module(out, &frame->result);
        st_put_refusal(out, layout->crash, frame);
        st_put_char(out, '\n');
    } else {
        st_put_frame_chain(out, layout, frame);
    }
}

static void put_in_parentheses(struct st_buffer *out, const char *text)
{
    if (text) {
        st_put(out, " (");
        st_put_printable(out, st_slice_of(text));
        st_put_char(out, ')');
    }
}

static void put_thread(struct st_buffer *out, const struct st_crash *crash,
                       const struct st_crash_thread *thread, struct st_source_lines *sources)
{
    st_put(out, "\nThread");
    if (thread->has_tid) {
        st_put_char(out, ' ');
        st_put_decimal(out, thread->tid);
    }
    put_in_parentheses(out, thread->name);
    put_in_parentheses(out, thread->role);
    st_put(out, thread->crashed ? " crashed:\n" : ":\n");

    for (size_t i = 0; i < thread->frame_count; i++) {
        struct st_repeat repeat = st_crash_repeat_at(crash, thread, i);
        if (repeat.length) {
            st_put_format(out, "    ... #%zu to #%zu repeat #%zu to #%zu\n", i,
                          i + repeat.length - 1, i - repeat.period, i - 1);
            i += repeat.length - 1;
            continue;
        }

        size_t index = thread->first_frame + i;
        struct st_frame_layout layout = {
            .crash = crash,
            .sources = st_sources_for_frame(crash, thread, index, sources),
        };
        st_put_frame_text(out, &layout, i, &crash->frames.items[index]);
    }
    if (thread->note) {
        st_put(out, "    (");
        st_put_printable(out, st_slice_of(thread->note));
        st_put(out, ")\n");
    }
}

void st_put_crash_text(struct st_buffer *out, const struct st_crash *crash,
                       struct st_source_lines *sources)
{
    st_put(out, "Process");
    if (crash->pid) {
        st_put_char(out, ' ');
        st_put_decimal(out, crash->pid);
    }
    put_in_parentheses(out, crash->program);
    st_put_crash_cause(out, crash, ": ");
    st_put_char(out, '\n');

    const struct st_crash_thread *primary = st_crash_primary_thread(crash);
    for (size_t i = 0; i < crash->threads.count; i++) {
        put_thread(out, crash, st_crash_thread_at(crash, primary, i), i == 0 ? sources : NULL);
    }
}
