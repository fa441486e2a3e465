#include "tools/crash/excerpt.h"

#include "tools/crash/output/text.h"

struct st_held_line {
    size_t start; /* in the excerpt's text */
    size_t length;
    size_t thread_count; /* once it was read; so the number of its thread, from 1 */
    struct st_line_use use;
};

struct printing {
    struct st_buffer *out;
    const struct st_excerpt *excerpt;
    const struct st_crash *crash;
    const struct st_crash_thread *lead;
    struct st_source_lines *sources;
};

void st_excerpt_add(struct st_excerpt *excerpt, struct st_slice line,
                    const struct st_reading *reading)
{
    struct st_held_line held = {
        .start = excerpt->text.bytes.count,
        .length = reading->use.look == ST_LOOK_FRAME ? reading->use.prefix_length : line.length,
        .thread_count = reading->evidence.crash.threads.count,
        .use = reading->use,
    };
    st_put_bytes(&excerpt->text, line.text, held.length);
    excerpt->text.failed = excerpt->text.failed || !st_vec_push(&excerpt->lines, held);
}

static void put_line(const struct printing *printing, const struct st_held_line *held)
{
    struct st_buffer *out = printing->out;
    struct st_slice text = {printing->excerpt->text.bytes.items + held->start, held->length};
    enum st_line_look look = held->use.look;
    if (look != ST_LOOK_FRAME) {
        st_put_log_text(out, text);
    }
    if (look != ST_LOOK_FRAME && look != ST_LOOK_ANNOTATED) {
        st_put_char(out, '\n');
        return;
    }

    const struct st_crash_frame *frame = &printing->crash->frames.items[held->use.frame];
    const struct st_frame_layout layout = {
        .crash = printing->crash,
        .prefix = look == ST_LOOK_FRAME ? text : st_slice_of("    "),
        .sources = st_sources_for_frame(printing->crash, printing->lead, held->use.frame,
                                        printing->sources),
    };
    const char *function = frame->result.frame.function;
    if (look == ST_LOOK_FRAME) {
        st_put_frame_text(out, &layout, held->use.number, frame);
    } else if (frame->result.frame.line || (function && !st_find(text, function))) {
        st_put(out, " -> ");
        st_put_frame_chain(out, &layout, frame);
    } else {
        st_put_refusal(out, printing->crash, frame);
        st_put_char(out, '\n');
    }
}

static void put_lines(const struct printing *printing, size_t first, size_t end)
{
    for (size_t i = first; i < end; i++) {
        put_line(printing, &printing->excerpt->lines.items[i]);
    }
}

/* Lines `start` to `end` are the lead thread's, with the blank ones after; they go to `top`. */
struct move {
    size_t top;
    size_t start;
    size_t end;
};

static struct move find_move(const struct st_excerpt *excerpt, size_t lead_number)
{
    const struct st_held_line *lines = excerpt->lines.items;
    size_t count = excerpt->lines.count;
    struct move move = {0};
    while (move.top < count && lines[move.top].use.look != ST_LOOK_THREAD) {
        move.top++;
    }
    move.start = move.top;
    while (move.start < count && lines[move.start].thread_count != lead_number) {
        move.start++;
    }

    move.end = move.start;
    for (size_t i = move.start; i < count && lines[i].thread_count == lead_number; i++) {
        if (lines[i].use.look != ST_LOOK_TEXT || (lines[i].length == 0 && i == move.end)) {
            move.end = i + 1;
        }
    }
    return move;
}

void st_put_excerpt(struct st_buffer *out, struct st_excerpt *excerpt, const struct st_crash *crash,
                    struct st_source_lines *sources)
{
    struct printing printing = {out, excerpt, crash, st_crash_lead_thread(crash), sources};
    out->failed |= excerpt->text.failed || crash->failed;
    if (!out->failed && printing.lead) {
        struct move move = find_move(excerpt, (size_t)(printing.lead - crash->threads.items) + 1);
        put_lines(&printing, 0, move.top);
        put_lines(&printing, move.start, move.end);
        put_lines(&printing, move.top, move.start);
        put_lines(&printing, move.end, excerpt->lines.count);
    }
    excerpt->lines.count = 0;
    st_buffer_clear(&excerpt->text);
}

void st_excerpt_free(struct st_excerpt *excerpt)
{
    st_buffer_free(&excerpt->text);
    st_vec_free(&excerpt->lines);
}
