#include "tools/crash/log/pending_lines.h"

#include "tools/crash/output/text.h"

struct st_pending_line {
    size_t start; /* in the pending text */
    size_t length;
    size_t thread_count; /* once it was read; so the number of its thread, from 1 */
    struct st_line_use use;
};

struct pending_printer {
    struct st_buffer *out;
    const struct st_pending_lines *pending;
    const struct st_crash *crash;
    const struct st_crash_thread *primary;
    struct st_source_lines *sources;
};

void st_pending_lines_add(struct st_pending_lines *pending, struct st_slice line,
                          const struct st_log_parser *parser)
{
    struct st_pending_line held = {
        .start = pending->text.bytes.count,
        .length = parser->use.display == ST_SHOW_FRAME ? parser->use.prefix_length : line.length,
        .thread_count = parser->parsed.crash.threads.count,
        .use = parser->use,
    };
    st_put_bytes(&pending->text, line.text, held.length);
    st_vec_add(&pending->lines, held);
}

static void put_line(const struct pending_printer *printer, const struct st_pending_line *held)
{
    struct st_buffer *out = printer->out;
    struct st_slice text = {printer->pending->text.bytes.items + held->start, held->length};
    enum st_line_display display = held->use.display;
    if (display != ST_SHOW_FRAME) {
        st_put_log_text(out, text);
    }
    if (display != ST_SHOW_FRAME && display != ST_SHOW_ANNOTATED) {
        st_put_char(out, '\n');
        return;
    }

    const struct st_crash_frame *frame = &printer->crash->frames.items[held->use.frame];
    const struct st_frame_layout layout = {
        .crash = printer->crash,
        .prefix = display == ST_SHOW_FRAME ? text : st_slice_of("    "),
        .sources = st_sources_for_frame(printer->crash, printer->primary, held->use.frame,
                                        printer->sources),
    };
    const char *function = frame->result.frame.function;
    if (display == ST_SHOW_FRAME) {
        st_put_frame_text(out, &layout, held->use.number, frame);
    } else if (frame->result.frame.line || (function && !st_find(text, function))) {
        st_put(out, " -> ");
        st_put_frame_chain(out, &layout, frame);
    } else {
        st_put_refusal(out, printer->crash, frame);
        st_put_char(out, '\n');
    }
}

static void put_lines(const struct pending_printer *printer, size_t first, size_t end)
{
    for (size_t i = first; i < end; i++) {
        put_line(printer, &printer->pending->lines.items[i]);
    }
}

/* Lines `start` to `end` are the primary thread's, with the blank ones after; they go to `top`. */
struct thread_move {
    size_t top;
    size_t start;
    size_t end;
};

static struct thread_move find_move(const struct st_pending_lines *pending, size_t primary_number)
{
    const struct st_pending_line *lines = pending->lines.items;
    size_t count = pending->lines.count;
    struct thread_move move = {0};
    while (move.top < count && lines[move.top].use.display != ST_SHOW_THREAD) {
        move.top++;
    }
    move.start = move.top;
    while (move.start < count && lines[move.start].thread_count != primary_number) {
        move.start++;
    }

    move.end = move.start;
    for (size_t i = move.start; i < count && lines[i].thread_count == primary_number; i++) {
        if (lines[i].use.display != ST_SHOW_TEXT || (lines[i].length == 0 && i == move.end)) {
            move.end = i + 1;
        }
    }
    return move;
}

void st_put_pending_lines(struct st_buffer *out, struct st_pending_lines *pending,
                          const struct st_crash *crash, struct st_source_lines *sources)
{
    struct pending_printer printer = {out, pending, crash, st_crash_primary_thread(crash), sources};
    st_must(!pending->text.failed);
    if (printer.primary) {
        struct thread_move move =
            find_move(pending, (size_t)(printer.primary - crash->threads.items) + 1);
        put_lines(&printer, 0, move.top);
        put_lines(&printer, move.start, move.end);
        put_lines(&printer, move.top, move.start);
        put_lines(&printer, move.end, pending->lines.count);
    }
    st_buffer_free(&pending->text);
    st_vec_free(&pending->lines);
}
