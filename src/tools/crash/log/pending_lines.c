#include "tools/crash/log/pending_lines.h"

#include "tools/crash/output/text.h"

struct pending_printer {
    struct st_buffer *out;
    const struct st_pending_lines *pending;
    const struct st_log_parser *parser;
    const struct st_crash *crash;
    const struct st_crash_thread *primary;
    struct st_source_lines *sources;
};

void st_pending_lines_add(struct st_pending_lines *pending, struct st_slice line,
                          struct st_line_use use, const struct st_parsed_crash *parsed)
{
    use.frame -= parsed->top_count; /* more frames may yet be put before it */
    struct st_pending_line held = {
        .start = pending->text.bytes.count,
        .length = line.length,
        .thread_count = parsed->crash.threads.count,
        .use = use,
    };
    st_put_bytes(&pending->text, line.text, line.length);
    st_vec_add(&pending->lines, held);
}

static struct st_frame_layout layout_of(const struct pending_printer *printer, size_t index,
                                        struct st_slice prefix)
{
    return (struct st_frame_layout){
        .crash = printer->crash,
        .prefix = prefix,
        .sources = st_sources_for_frame(printer->crash, printer->primary, index, printer->sources),
    };
}

static void put_annotation(const struct pending_printer *printer, struct st_slice text,
                           size_t index)
{
    const struct st_crash_frame *frame = &printer->crash->frames.items[index];
    const char *function = frame->result.frame.function;
    bool is_placed = printer->parser->parsed.raw_frames.items[index].is_placed;
    if (frame->result.frame.line || is_placed || (function && !st_find(text, function))) {
        const struct st_frame_layout layout = layout_of(printer, index, st_slice_of("    "));
        st_put(printer->out, " -> ");
        st_put_frame_chain(printer->out, &layout, frame);
    } else {
        st_put_refusal(printer->out, printer->crash, frame);
        st_put_char(printer->out, '\n');
    }
}

static void put_line(const struct pending_printer *printer, const struct st_pending_line *held)
{
    const struct st_parsed_crash *parsed = &printer->parser->parsed;
    const struct st_crash_frame *frames = printer->crash->frames.items;
    struct st_slice text = {printer->pending->text.bytes.items + held->start, held->length};
    enum st_line_display display = printer->parser->is_doubtful ? ST_SHOW_TEXT : held->use.display;
    size_t index = held->use.frame + parsed->top_count;

    /* A later line may have shown that the log itself has all about the frame. */
    if (display == ST_SHOW_FRAME && parsed->raw_frames.items[index].kind != ST_RAW_NONE) {
        text.length = held->use.prefix_length;
        const struct st_frame_layout layout = layout_of(printer, index, text);
        st_put_frame_text(printer->out, &layout, held->use.number, &frames[index]);
        return;
    }

    st_put_log_text(printer->out, text);
    if (display == ST_SHOW_ANNOTATED) {
        put_annotation(printer, text, index);
        return;
    }
    st_put_char(printer->out, '\n');
    for (size_t i = 0; display == ST_SHOW_LIST && i < held->use.frame_count; i++) {
        const struct st_frame_layout layout = layout_of(printer, index + i, st_slice_of("  "));
        st_put_frame_text(printer->out, &layout, i, &frames[index + i]);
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
                          const struct st_log_parser *parser, struct st_source_lines *sources)
{
    const struct st_crash *crash = &parser->parsed.crash;
    const struct st_crash_thread *primary = st_crash_primary_thread(crash);
    struct pending_printer printer = {out, pending, parser, crash, primary, sources};
    struct thread_move move = {0};
    st_must(!pending->text.failed);
    if (primary) {
        move = find_move(pending, (size_t)(primary - crash->threads.items) + 1);
    }

    put_lines(&printer, 0, move.top);
    put_lines(&printer, move.start, move.end);
    put_lines(&printer, move.top, move.start);
    put_lines(&printer, move.end, pending->lines.count);
    st_buffer_free(&pending->text);
    st_vec_free(&pending->lines);
}
