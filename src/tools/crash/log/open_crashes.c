#include "tools/crash/log/open_crashes.h"

#include <sys/stat.h>

#include "base/clock.h"
#include "tools/crash/formats/format.h"
#include "tools/crash/group/signature.h"
#include "tools/crash/log/origin.h"
#include "tools/crash/log/pending_lines.h"
#include "tools/crash/output/text.h"
#include "tools/crash/resolve/bare_frames.h"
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
    struct st_log_parser parser; /* is_over also when another crash has taken its place */
    uint64_t last_taken;         /* by line_count */
    uint64_t last_offered;
    uint64_t quiet_since; /* as held_since */
    size_t block_count;
    size_t frames_reported;
    bool
        is_displaced; /* by a title that has no frames yet, and may be just a word of this report */
};

/* Held lines in a row, whose frames are all of one crash. */
struct st_pending_block {
    struct st_open_crash *crash;
    struct st_pending_lines pending;
};

static bool is_text(const struct st_open_crashes *open)
{
    return open->part->report->style == ST_CRASH_TEXT;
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
        if (!is_over && !block->crash->parser.is_doubtful) {
            st_hints_add(&part->report->hints, &parsed->crash, first);
        }
        open->held_size -= st_pending_lines_size(&block->pending);
        st_put_pending_lines(&part->out, &block->pending, &block->crash->parser,
                             &part->report->sources);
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
    if (crash->parser.is_over && crash->parser.format->finish) {
        crash->parser.format->finish(&crash->parser);
    }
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
        open->known_origins -= is_known(&first->parser.origin);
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

enum crash_choice {
    ANY_CRASH,
    NOT_INTERLEAVING,
    ONLY_DISPLACED,
};

/* The open crash that the origin's next line is for, or NULL. An origin of NULL is anyone. */
ST_INLINE struct st_open_crash *crash_of(const struct st_open_crashes *open,
                                         const struct st_line_origin *origin,
                                         enum crash_choice choice)
{
    struct st_open_crash *best = NULL;
    unsigned most = 0;
    for (size_t i = open->list.count; i-- > 0;) {
        struct st_open_crash *crash = open->list.items[i];
        if (crash->parser.is_over || is_silent(open, crash) ||
            (choice == NOT_INTERLEAVING && crash->parser.format->interleaves) ||
            crash->is_displaced != (choice == ONLY_DISPLACED)) {
            continue;
        }
        unsigned fit = origin ? affinity(&crash->parser.origin, origin) : 1;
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
    if (!crash->parser.format->read(parser, line)) {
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

static void take_origin(const struct st_log_line *line, struct st_slice *rest,
                        struct st_line_origin *origin)
{
    *rest = line->message.length ? line->message : line->plain;
    if (line->writer.length == 0) {
        st_take_origin(rest, origin);
        return;
    }
    *origin =
        (struct st_line_origin){.name_length = st_min(line->writer.length, sizeof origin->name)};
    memcpy(origin->name, line->writer.text, origin->name_length);
}

static struct st_open_crash *add_crash(struct st_open_crashes *open,
                                       const struct st_log_format *format, uint64_t line_number)
{
    struct st_open_crash *crash = st_xnew(struct st_open_crash);
    struct st_parsed_crash *parsed = &crash->parser.parsed;
    st_vec_add(&open->list, crash);
    crash->parser.format = format;
    crash->parser.markup = &open->markup;
    crash->last_offered = open->line_count;
    st_parsed_crash_init(parsed, open->part->input, format->name);
    parsed->crash.line = line_number;
    parsed->crash.group_rules = open->part->report->group_rules;
    parsed->ran_by = time_written(open->fd);
    return crash;
}

static struct st_open_crash *begin_crash(struct st_open_crashes *open,
                                         const struct st_log_format *format,
                                         const struct st_log_line *line)
{
    struct st_open_crash *crash = add_crash(open, format, line->number);
    struct st_log_parser *parser = &crash->parser;
    parser->state = st_must(st_arena_alloc(&parser->parsed.crash.arena, format->state_size));

    /* What the format needs is no prefix, whatever it looks like. */
    struct st_slice rest;
    take_origin(line, &rest, &parser->origin);
    if (!line->message.length && !st_format_begins(format, rest)) {
        parser->origin = (struct st_line_origin){0};
    }
    open->known_origins += is_known(&parser->origin);
    return crash;
}

/* Under different numbers, two crashes may be those of two processes. */
static bool replaces(const struct st_open_crash *next, const struct st_open_crash *crash)
{
    const struct st_line_origin *a = &next->parser.origin;
    const struct st_line_origin *b = &crash->parser.origin;
    return !next->parser.format->interleaves &&
           !(a->has_number && b->has_number && a->number != b->number);
}

/* Text waits only behind a frame, for its place in the order. */
static void hold(struct st_open_crashes *open, struct st_open_crash *taker, struct st_line_use use,
                 const struct st_log_line *line)
{
    struct st_pending_block *last = open->blocks.count ? st_vec_last(&open->blocks) : NULL;
    struct st_slice text = taker && line->inner.text ? line->inner : line->text;
    if (use.display == ST_SHOW_NOTHING || !is_text(open)) {
        return;
    }
    if (use.display == ST_SHOW_TEXT && !last) {
        st_open_crashes_pass(open, text);
        return;
    }

    if (use.display != ST_SHOW_TEXT && (!last || last->crash != taker)) {
        st_vec_add(&open->blocks, (struct st_pending_block){.crash = taker});
        taker->block_count++;
        last = st_vec_last(&open->blocks);
    }
    open->held_size -= st_pending_lines_size(&last->pending);
    st_pending_lines_add(&last->pending, use.display == ST_SHOW_FRAME ? line->plain : text, use,
                         &last->crash->parser.parsed);
    open->held_size += st_pending_lines_size(&last->pending);
}

/* The lines that have waited in the run become crashes or text. */
static void end_run(struct st_open_crashes *open)
{
    static const struct st_log_format untaught = {.name = "addresses"};
    struct st_address_run *run = &open->run;
    struct st_open_crash *crash = NULL;
    if (run->lines.count == 0) {
        return;
    }

    st_address_run_read(run, open->libraries);
    ST_VEC_EACH (line, &run->lines) {
        struct st_line_use use = {0};
        if (line->is_top) {
            crash = add_crash(open, &untaught, line->number);
            crash->parser.is_over = true;
            crash->parser.parsed.may_be_moved = true;
            crash->parser.parsed.crash.is_printed_by_program = true;
        }
        if (line->frame_count > 0 && crash) {
            use.display = line->frame_count > 1 ? ST_SHOW_LIST : ST_SHOW_ANNOTATED;
            use.frame = crash->parser.parsed.crash.frames.count;
            use.frame_count = line->frame_count;
            st_address_run_add_frames(run, line, &crash->parser.parsed);
        }
        struct st_slice text = {run->text.bytes.items + line->start, line->length};
        hold(open, crash, use, &(struct st_log_line){.text = text});
    }
    st_address_run_clear(run);
    open->run_since = 0;
}

/* Frames prove the new title, and a line that only the old crash knows refutes it. */
static struct st_open_crash *settle_displaced(struct st_open_crashes *open,
                                              struct st_open_crash *crash, bool has_taken,
                                              const struct st_line_origin *origin,
                                              struct st_slice line)
{
    struct st_open_crash *displaced = crash_of(open, origin, ONLY_DISPLACED);
    open->has_displaced = crash_of(open, NULL, ONLY_DISPLACED);
    if (displaced && crash && crash->parser.parsed.crash.frames.count > 0) {
        displaced->parser.is_over = true;
    } else if (displaced && !has_taken && offer(open, displaced, line)) {
        displaced->is_displaced = false;
        if (crash) {
            crash->parser.is_over = true;
        }
        return displaced;
    }
    return has_taken ? crash : NULL;
}

/* Returns the crash that has taken the line, or NULL. *last is the last one that was asked. */
static struct st_open_crash *offer_to_open(struct st_open_crashes *open,
                                           const struct st_log_line *line,
                                           struct st_open_crash **last)
{
    struct st_line_origin known;
    const struct st_line_origin *origin = NULL;
    if (open->known_origins > 0) {
        struct st_slice rest;
        take_origin(line, &rest, &known);
        origin = &known;
    }

    struct st_open_crash *crash = crash_of(open, origin, ANY_CRASH);
    if (crash && crash->parser.format->interleaves) {
        if (offer(open, crash, line->plain)) {
            return crash;
        }
        crash->parser.is_over |= st_format_beginning_with(line->plain) != NULL;
        crash = crash_of(open, origin, NOT_INTERLEAVING);
    }

    *last = crash;
    bool has_taken = crash && offer(open, crash, line->plain);
    if (ST_UNLIKELY(open->has_displaced)) {
        return settle_displaced(open, crash, has_taken, origin, line->plain);
    }
    return has_taken ? crash : NULL;
}

/* A layout's title may be an ordinary word, and its report may have another format's. */
static void give_way(struct st_open_crashes *open, struct st_open_crash *crash,
                     const struct st_open_crash *next)
{
    const struct st_log_format *formats[] = {crash->parser.format, next->parser.format};
    bool is_unsure = formats[0] != formats[1] && !(formats[0]->begins && formats[1]->begins) &&
                     crash->parser.parsed.crash.frames.count > 0 &&
                     next->parser.parsed.crash.frames.count == 0;
    crash->is_displaced = is_unsure;
    crash->parser.is_over |= !is_unsure;
    open->has_displaced |= is_unsure;
}

/* Returns the crash that has taken the line, or NULL. */
static struct st_open_crash *route(struct st_open_crashes *open, const struct st_log_line *line)
{
    struct st_open_crash *crash = NULL;
    struct st_open_crash *taker = open->list.count > 0 ? offer_to_open(open, line, &crash) : NULL;
    const struct st_log_format *format = taker ? NULL : st_format_beginning_with(line->plain);
    if (!format) {
        return taker;
    }

    end_run(open);
    struct st_open_crash *next = begin_crash(open, format, line);
    next->parser.previous =
        crash && crash->parser.format == format ? &crash->parser.parsed.crash : NULL;
    offer(open, next, line->plain);
    next->parser.previous = NULL;
    if (crash && replaces(next, crash)) {
        give_way(open, crash, next);
    }
    return next;
}

void st_open_crashes_pass(struct st_open_crashes *open, struct st_slice text)
{
    if (is_text(open)) {
        st_put_log_text(&open->part->out, text);
        st_put_char(&open->part->out, '\n');
    }
}

/* The dumps of registers and memory amid a report are full of addresses, and are no other crash. */
static bool seeks_addresses(const struct st_open_crashes *open)
{
    bool seeks = st_has_files_to_place(open->libraries);
    ST_VEC_EACH (crash, &open->list) {
        const struct st_log_parser *parser = &(*crash)->parser;
        seeks &= parser->is_over || parser->parsed.crash.frames.count == 0 ||
                 !(parser->ending == ST_ENDS_LATER || parser->parsed.starts_with_fault);
    }
    return seeks;
}

bool st_open_crashes_may_want(const struct st_open_crashes *open, struct st_slice line)
{
    return open->list.count > 0 || open->run.lines.count > 0 || st_may_begin_crash(line) ||
           (st_has_files_to_place(open->libraries) && st_has_address(line));
}

bool st_open_crashes_want_only_address(const struct st_open_crashes *open, struct st_slice line)
{
    return open->list.count == 0 && st_has_lone_address(line) && !st_may_begin_crash(line);
}

/* For a line that no crash has taken. Returns the one that takes it as the end of those before. */
static struct st_open_crash *offer_rejoined(struct st_open_crashes *open,
                                            const struct st_log_line *line,
                                            struct st_log_line *whole)
{
    bool is_as_shown = line->plain.text == line->text.text && !line->message.length;
    struct st_slice text =
        st_cut_line_add(&open->cut, is_as_shown ? line->text : (struct st_slice){0});
    if (text.length == 0) {
        return NULL;
    }

    struct st_line_origin origin;
    struct st_slice rest;
    *whole = (struct st_log_line){.text = line->text, .plain = text, .number = line->number};
    take_origin(whole, &rest, &origin);
    struct st_open_crash *crash = crash_of(open, &origin, ANY_CRASH);
    if (!crash) {
        return NULL;
    }

    size_t skipped = crash->parser.lines_skipped;
    crash->parser.lines_skipped -= st_min(skipped, open->cut.count);
    if (offer(open, crash, text)) {
        return crash;
    }
    crash->parser.lines_skipped = skipped;
    return NULL;
}

void st_open_crashes_take(struct st_open_crashes *open, const struct st_log_line *line)
{
    struct st_open_crash *taker = NULL;
    struct st_log_line whole;
    if (line->plain.length > 0) {
        open->line_count++;
        taker = route(open, line);
    }
    if (!taker && open->list.count > 0) {
        taker = offer_rejoined(open, line, &whole);
        line = taker ? &whole : line;
    }
    if (taker || open->list.count == 0) {
        open->cut.count = 0;
    }

    if (taker || !seeks_addresses(open) ||
        !st_address_run_add(&open->run, line->text, line->plain, line->number)) {
        end_run(open);
        hold(open, taker, taker ? taker->parser.use : (struct st_line_use){0}, line);
    } else if (open->run.lines.count == ST_LONGEST_RUN || open->run.text.bytes.count > MOST_HELD) {
        end_run(open);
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
    int soonest = open->run.lines.count ? time_left(&open->run_since, LOOKUP_PATIENCE_MS) : 0;
    if (soonest > 0) {
        return soonest;
    }
    end_run(open);
    retire(open);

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
    end_run(open);
    ST_VEC_EACH (crash, &open->list) {
        (*crash)->parser.is_over = true;
    }
    retire(open);
    st_vec_free(&open->list);
    st_vec_free(&open->blocks);
    st_markup_contexts_free(&open->markup);
    open->part->unproven_line = open->run.unproven_line;
    st_buffer_free(&open->cut.text);
    st_address_run_free(&open->run);
}
