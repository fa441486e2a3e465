#include "tools/crash/log/open_crashes.h"

#include <sys/stat.h>

#include "base/clock.h"
#include "tools/crash/formats/format.h"
#include "tools/crash/group/signature.h"
#include "tools/crash/log/origin.h"
#include "tools/crash/output/text.h"
#include "tools/crash/resolve/resolve.h"

#define MOST_HELD (8 * ST_MIB) /* of a log's text */
#define MOST_OPEN 1024
#define MOST_FRAMES 100000 /* of one crash; it ends there */
#define YEAR_1981 347155200
#define LONGEST_SILENCE 4096 /* lines of other origins, after which a crash is over */

/* How long a pause on a pipe may hold back an answer. Text can go on after one. */
#define LOOKUP_PATIENCE_MS 100
#define JSON_PATIENCE_MS 1000

struct st_open_crash {
    const struct st_log_format *format;
    struct st_log_parser parser; /* is_over also when another crash has taken its place */
    struct st_line_origin origin;
    uint64_t last_taken; /* by line_count */
    uint64_t last_offered;
    uint64_t quiet_since; /* as held_since */
    size_t block_count;
    size_t frames_reported;
};

struct pending_line {
    size_t start; /* in the pending text */
    size_t length;
    size_t thread_count; /* once it was read; so the number of its thread, from 1 */
    struct st_line_use use;
};

/* The lines of a log that wait for their frames to be resolved. */
struct pending_lines {
    struct st_buffer text;
    ST_VEC(struct pending_line) lines;
};

/* Held lines in a row, whose frames are all of one crash. */
struct st_pending_block {
    struct st_open_crash *crash;
    struct pending_lines pending;
};

struct pending_printer {
    struct st_buffer *out;
    const struct pending_lines *pending;
    const struct st_crash *crash;
    const struct st_crash_thread *primary;
    struct st_source_lines *sources;
};

/* Keeps a line that `parser` has just read or passed over. */
static void add_pending_line(struct pending_lines *pending, struct st_slice line,
                             const struct st_log_parser *parser)
{
    struct pending_line held = {
        .start = pending->text.bytes.count,
        .length = parser->use.display == ST_SHOW_FRAME ? parser->use.prefix_length : line.length,
        .thread_count = parser->parsed.crash.threads.count,
        .use = parser->use,
    };
    st_put_bytes(&pending->text, line.text, held.length);
    st_vec_add(&pending->lines, held);
}

static void put_line(const struct pending_printer *printer, const struct pending_line *held)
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

static struct thread_move find_move(const struct pending_lines *pending, size_t primary_number)
{
    const struct pending_line *lines = pending->lines.items;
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

/* Writes the lines with their frames, the primary thread's first, and frees them. */
static void put_pending_lines(struct st_buffer *out, struct pending_lines *pending,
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

static bool is_text(const struct st_open_crashes *open)
{
    return open->part->report->style == ST_CRASH_TEXT;
}

static size_t size_of(const struct pending_lines *pending)
{
    return pending->text.bytes.count + pending->lines.count * ST_CACHE_LINE;
}

/* Writes the held lines: all, or those before the first crash that may go on. */
static void write_pending(struct st_open_crashes *open, bool all)
{
    struct st_report_part *part = open->part;
    size_t shown = 0;
    ST_VEC_EACH (block, &open->blocks) {
        struct st_parsed_crash *parsed = &block->crash->parser.parsed;
        bool is_over = block->crash->parser.is_over;
        if (!all && !is_over) {
            break;
        }
        size_t first = parsed->resolved;
        st_resolve(parsed, open->libraries);
        if (!is_over) {
            st_hints_add(&part->report->hints, &parsed->crash, first);
        }
        open->held_size -= size_of(&block->pending);
        put_pending_lines(&part->out, &block->pending, &parsed->crash, &part->report->sources);
        block->crash->block_count--;
        shown++;
    }
    if (shown > 0) {
        st_vec_drop_front(&open->blocks, shown);
        open->held_since = 0;
    }
}

static bool has_news(const struct st_open_crash *crash)
{
    return crash->parser.parsed.crash.frames.count > crash->frames_reported &&
           !crash->parser.is_doubtful;
}

static void report(struct st_open_crashes *open, struct st_open_crash *crash)
{
    struct st_parsed_crash *parsed = &crash->parser.parsed;
    if (has_news(crash)) {
        st_resolve(parsed, open->libraries);
        parsed->crash.continues = crash->frames_reported > 0;
        st_report_crash(open->part, &parsed->crash);
        crash->frames_reported = parsed->crash.frames.count;
    }
}

static bool is_known(const struct st_line_origin *origin)
{
    return origin->name_length > 0 || origin->has_number;
}

static bool is_silent(const struct st_open_crashes *open, const struct st_open_crash *crash)
{
    return open->line_count - crash->last_offered > LONGEST_SILENCE;
}

/* Reports and drops the crashes that are over, up to the first that is not. */
static void retire(struct st_open_crashes *open)
{
    while (open->list.count > 0) {
        struct st_open_crash *first = open->list.items[0];
        first->parser.is_over |= open->list.count > MOST_OPEN || is_silent(open, first);
        if (!first->parser.is_over) {
            return;
        }
        write_pending(open, open->list.count > MOST_OPEN);
        if (first->block_count > 0) {
            return;
        }

        report(open, first);
        open->known_origins -= is_known(&first->origin);
        st_parsed_crash_free(&first->parser.parsed);
        free(first);
        st_vec_drop_front(&open->list, 1);
    }
}

/* How surely the line is the crash's; 0 if it cannot be. A line without a prefix is anyone's. */
static unsigned affinity(const struct st_line_origin *crash, const struct st_line_origin *line)
{
    bool is_same_name = st_origin_names_equal(crash, line);
    if (!is_same_name && crash->name_length && line->name_length) {
        return 0;
    }
    bool is_same_number = crash->has_number && line->has_number && crash->number == line->number;
    return (is_same_name && line->name_length ? 3U : 1U) + is_same_number;
}

/* The open crash that the origin's next line is for, or NULL. An origin of NULL is anyone. */
ST_INLINE struct st_open_crash *crash_of(const struct st_open_crashes *open,
                                         const struct st_line_origin *origin,
                                         bool with_interleaving)
{
    struct st_open_crash *best = NULL;
    unsigned most = 0;
    for (size_t i = open->list.count; i-- > 0;) {
        struct st_open_crash *crash = open->list.items[i];
        if (crash->parser.is_over || is_silent(open, crash) ||
            (!with_interleaving && crash->format->interleaves)) {
            continue;
        }
        unsigned fit = origin ? affinity(&crash->origin, origin) : 1;
        if (fit > most || (best && fit == most && crash->last_taken > best->last_taken)) {
            best = crash;
            most = fit;
        }
    }
    return best;
}

ST_INLINE bool offer(struct st_open_crashes *open, struct st_open_crash *crash,
                     struct st_slice line)
{
    struct st_log_parser *parser = &crash->parser;
    parser->use = (struct st_line_use){0};
    crash->last_offered = open->line_count;
    if (!crash->format->read(parser, line)) {
        parser->lines_skipped++;
        return false;
    }
    parser->lines_taken++;
    parser->lines_skipped = 0;
    parser->is_over |= parser->parsed.crash.frames.count >= MOST_FRAMES;
    crash->last_taken = open->line_count;
    crash->quiet_since = 0;
    return true;
}

/* Reproducible archives and package stores date their files 1970 or 1980, which says nothing. */
static struct timespec time_written(int fd)
{
    struct timespec written = {0};
    struct stat status;
    if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode)) {
        clock_gettime(CLOCK_REALTIME, &written);
    } else if (status.st_mtim.tv_sec >= YEAR_1981) {
        written = status.st_mtim;
    }
    return written;
}

static struct st_open_crash *begin_crash(struct st_open_crashes *open,
                                         const struct st_log_format *format,
                                         const struct st_log_line *line)
{
    struct st_open_crash *crash = st_xnew(struct st_open_crash);
    st_vec_add(&open->list, crash);
    crash->format = format;
    crash->last_offered = open->line_count;
    st_parsed_crash_init(&crash->parser.parsed, open->part->input, format->name);
    crash->parser.state =
        st_must(st_arena_alloc(&crash->parser.parsed.crash.arena, format->state_size));
    crash->parser.parsed.crash.line = line->number;
    crash->parser.parsed.ran_by = time_written(open->fd);

    /* What the format needs is no prefix, whatever it looks like. */
    struct st_slice rest = line->message.length ? line->message : line->plain;
    st_take_origin(&rest, &crash->origin);
    if (!line->message.length && !format->begins(rest)) {
        crash->origin = (struct st_line_origin){0};
    }
    open->known_origins += is_known(&crash->origin);
    return crash;
}

/* Under different numbers, two crashes may be those of two processes. */
static bool replaces(const struct st_open_crash *next, const struct st_open_crash *crash)
{
    const struct st_line_origin *a = &next->origin;
    const struct st_line_origin *b = &crash->origin;
    return !next->format->interleaves &&
           !(a->has_number && b->has_number && a->number != b->number);
}

/* Returns the crash that has taken the line, or NULL. */
static struct st_open_crash *route(struct st_open_crashes *open, const struct st_log_line *line)
{
    struct st_open_crash *crash = NULL;
    if (open->list.count > 0) {
        struct st_line_origin known;
        const struct st_line_origin *origin = NULL;
        if (open->known_origins > 0) {
            struct st_slice rest = line->message.length ? line->message : line->plain;
            st_take_origin(&rest, &known);
            origin = &known;
        }
        crash = crash_of(open, origin, true);
        if (crash && crash->format->interleaves) {
            if (offer(open, crash, line->plain)) {
                return crash;
            }
            crash->parser.is_over |= st_format_beginning_with(line->plain) != NULL;
            crash = crash_of(open, origin, false);
        }
        if (crash && offer(open, crash, line->plain)) {
            return crash;
        }
    }

    const struct st_log_format *format = st_format_beginning_with(line->plain);
    if (!format) {
        return NULL;
    }
    struct st_open_crash *next = begin_crash(open, format, line);
    if (crash) {
        crash->parser.is_over |= replaces(next, crash);
        next->parser.previous = crash->format == format ? &crash->parser.parsed.crash : NULL;
    }
    offer(open, next, line->plain);
    next->parser.previous = NULL;
    return next;
}

/* Text waits only behind a frame, for its place in the order. */
static void hold(struct st_open_crashes *open, struct st_open_crash *taker,
                 const struct st_log_line *line)
{
    enum st_line_display display = taker ? taker->parser.use.display : ST_SHOW_TEXT;
    struct st_pending_block *last = open->blocks.count ? st_vec_last(&open->blocks) : NULL;
    if (display == ST_SHOW_NOTHING) {
        return;
    }
    if (display == ST_SHOW_TEXT && !last) {
        st_put_log_text(&open->part->out, line->text);
        st_put_char(&open->part->out, '\n');
        return;
    }

    if (display == ST_SHOW_TEXT) {
        last->crash->parser.use = (struct st_line_use){0};
    } else if (!last || last->crash != taker) {
        st_vec_add(&open->blocks, (struct st_pending_block){.crash = taker});
        taker->block_count++;
        last = st_vec_last(&open->blocks);
    }
    open->held_size -= size_of(&last->pending);
    add_pending_line(&last->pending, display == ST_SHOW_FRAME ? line->plain : line->text,
                     &last->crash->parser);
    open->held_size += size_of(&last->pending);
}

void st_open_crashes_take(struct st_open_crashes *open, const struct st_log_line *line)
{
    struct st_open_crash *taker = NULL;
    if (line->plain.length > 0) {
        open->line_count++;
        taker = route(open, line);
    }
    if (is_text(open)) {
        hold(open, taker, line);
    }
    retire(open);
    if (open->held_size > MOST_HELD) {
        write_pending(open, true);
    }
}

/* The milliseconds that are left of a wait, which begins now if `since` is 0. */
static int time_left(uint64_t *since, unsigned patience)
{
    uint64_t now = 1 + st_clock_ns(CLOCK_MONOTONIC) / ST_NS_PER_MS;
    *since = *since ? *since : now;
    return (int)(patience - st_min(now - *since, patience));
}

/* A stack that its buffer has cut short reaches no root, but its process goes on to other things.
 */
static bool seems_whole(const struct st_open_crashes *open, const struct st_open_crash *crash)
{
    const struct st_log_parser *parser = &crash->parser;
    bool is_followed = open->line_count > crash->last_taken;
    switch (parser->ending) {
    case ST_ENDS_AT_ROOT:
        return st_reaches_thread_root(&parser->parsed) ||
               (is_followed && st_signature_of(&parser->parsed.crash).is_complete);
    case ST_ENDS_BEFORE_TEXT:
        return is_followed;
    default:
        return parser->ending == ST_ENDS_HERE;
    }
}

/* An object cannot be added to, so it waits until its crash is whole, however long that takes. */
static int report_if_whole(struct st_open_crashes *open, struct st_open_crash *crash)
{
    if (crash->parser.is_over) {
        report(open, crash);
    }
    if (!has_news(crash) || crash->parser.ending == ST_ENDS_LATER) {
        return 0;
    }

    /* The frames are looked up meanwhile, as their files may be about to be replaced. */
    int left = time_left(&crash->quiet_since, LOOKUP_PATIENCE_MS);
    if (left == 0) {
        st_resolve(&crash->parser.parsed, open->libraries);
        left = time_left(&crash->quiet_since, JSON_PATIENCE_MS);
        if (left == 0 && seems_whole(open, crash)) {
            report(open, crash);
        }
    }
    return left;
}

int st_open_crashes_pause(struct st_open_crashes *open)
{
    int soonest = 0;
    if (open->part->report->style == ST_CRASH_JSON) {
        ST_VEC_EACH (crash, &open->list) {
            int left = report_if_whole(open, *crash);
            soonest = left > 0 && (soonest == 0 || left < soonest) ? left : soonest;
        }
    } else if (open->blocks.count > 0) {
        soonest = time_left(&open->held_since, LOOKUP_PATIENCE_MS);
        if (soonest == 0) {
            write_pending(open, true);
            retire(open);
        }
    }
    return soonest > 0 ? soonest : -1;
}

void st_open_crashes_finish(struct st_open_crashes *open)
{
    ST_VEC_EACH (crash, &open->list) {
        (*crash)->parser.is_over = true;
    }
    retire(open);
    st_vec_free(&open->list);
    st_vec_free(&open->blocks);
}
