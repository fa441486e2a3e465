#include "tools/crash/output/text.h"

#include "base/scan.h"
#include "io/escape.h"
#include "symbolize/result.h"
#include "tools/crash/locks.h"
#include "tools/crash/signals.h"

#define FRAMES_WITH_SOURCE 12
#define VARIABLES_WIDTH 96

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
    st_put_with_tabs(out, text);
}

/* A message may have several lines. */
static void put_cause(struct st_buffer *out, const struct st_crash *crash, const char *opening,
                      const char *line_break)
{
    const char *name = st_signal_name(crash->signal);
    if (name) {
        st_put_format(out, "%sSIG%s", opening, name);
    } else if (crash->signal) {
        st_put_format(out, "%ssignal %u", opening, crash->signal);
    }
    if (crash->cause) {
        st_put(out, crash->signal ? ", " : opening);
    }
    for (struct st_slice rest = st_slice_of(crash->cause); rest.length > 0;) {
        st_put_printable(out, st_scan_until(&rest, '\n'));
        st_put(out, rest.length > 0 ? line_break : "");
    }
}

void st_put_crash_cause(struct st_buffer *out, const struct st_crash *crash, const char *opening)
{
    put_cause(out, crash, opening, " ");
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
    if (st_put_source_line(out, layout->sources, frame->module, frame->result.elf_address,
                           function)) {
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

/* Whether the threads that are folded into this frame's have other values in its place. */
static bool varies(const struct st_frame_layout *layout, const struct st_crash_frame *frame,
                   size_t index)
{
    const struct st_thread_fold *fold = layout->fold;
    for (size_t i = 1; fold && i < fold->count; i++) {
        size_t place = (size_t)(frame - st_crash_frames(layout->crash, fold->threads[0]));
        const struct st_crash_frame *other =
            &st_crash_frames(layout->crash, fold->threads[i])[place];
        if (strcmp(other->variables[index].value, frame->variables[index].value) != 0) {
            return true;
        }
    }
    return false;
}

/* Arguments share their lines, and each local has one of its own. */
static void put_variables(struct st_buffer *out, const struct st_frame_layout *layout,
                          const struct st_crash_frame *frame, uint32_t level)
{
    size_t line_start = 0;
    bool is_open = false;
    for (size_t i = 0; i < frame->variable_count; i++) {
        const struct st_crash_variable *variable = &frame->variables[i];
        if (variable->level != level) {
            continue;
        }
        const char *value = varies(layout, frame, i) ? "<varies>" : variable->value;
        size_t width = out->bytes.count - line_start + strlen(variable->name) + strlen(value);
        if (is_open && variable->is_argument && width < VARIABLES_WIDTH) {
            st_put(out, ", ");
        } else {
            st_put(out, is_open ? "\n" : "");
            line_start = out->bytes.count;
            st_put(out, variable->is_argument ? "        " : "        local ");
        }
        st_put_printable(out, st_slice_of(variable->name));
        st_put(out, " = ");
        st_put_printable(out, st_slice_of(value));
        is_open = variable->is_argument;
        st_put(out, is_open ? "" : "\n");
    }
    st_put(out, is_open ? "\n" : "");
}

void st_put_frame_chain(struct st_buffer *out, const struct st_frame_layout *layout,
                        const struct st_crash_frame *frame)
{
    const struct symtrail_result *result = &frame->result;
    uint32_t level = 0;
    for (const struct symtrail_frame *at = &result->frame; at; at = at->caller) {
        if (at != &result->frame) {
            st_put_log_text(out, layout->prefix);
            st_put(out, "    inlined in ");
        }
        st_put_function(out, result, at);
        if (at == &result->frame) {
            st_put_module(out, result);
            st_put_refusal(out, layout->crash, frame);
            st_put(out, frame->is_tail_call ? " [tail call]" : "");
        }
        st_put_char(out, '\n');
        if (layout->sources && at->file && at->line) {
            put_source(out, layout, frame, at);
        }
        if (frame->variable_count > 0) {
            put_variables(out, layout, frame, level++);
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

/* Threads of one name that follow each other are named together. */
static void put_title(struct st_buffer *out, const struct st_thread_fold *fold)
{
    const struct st_crash_thread *first = fold->threads[0];
    st_put(out, fold->count > 1 ? "\nThreads" : "\nThread");
    for (size_t i = 0; i < fold->count; i++) {
        const struct st_crash_thread *thread = fold->threads[i];
        const char *next_name = i + 1 < fold->count ? fold->threads[i + 1]->name : NULL;
        if (thread->has_tid) {
            st_put(out, i > 0 ? ", " : " ");
            st_put_decimal(out, thread->tid);
        }
        if (!st_slice_equal(st_slice_of(thread->name), st_slice_of(next_name))) {
            put_in_parentheses(out, thread->name);
        }
    }
    put_in_parentheses(out, first->role);
    if (fold->count > 1) {
        st_put_format(out, ", %zu with this stack", fold->count);
    }
    st_put(out, first->crashed ? " crashed:\n" : ":\n");

    if (first->waits_for.kind) {
        ST_CLEANUP(st_buffer_free) struct st_buffer text = {0};
        st_put_lock_wait(&text, &first->waits_for);
        st_put(out, "    (");
        st_put_printable(out, st_buffer_slice(&text));
        st_put(out, ")\n");
    }
}

static void put_thread(struct st_buffer *out, const struct st_crash *crash,
                       const struct st_thread_fold *fold, struct st_source_lines *sources)
{
    const struct st_crash_thread *thread = fold->threads[0];
    put_title(out, fold);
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
            .fold = fold,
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
    put_cause(out, crash, ": ", "\n    ");
    st_put_char(out, '\n');

    ST_VEC_EACH (finding, &crash->findings) {
        st_put_printable(out, st_slice_of(*finding));
        st_put_char(out, '\n');
    }

    ST_CLEANUP(st_thread_folds_free) struct st_thread_folds folds = st_fold_threads(crash);
    ST_VEC_EACH (fold, &folds.list) {
        put_thread(out, crash, fold, fold == folds.list.items ? sources : NULL);
    }
}
