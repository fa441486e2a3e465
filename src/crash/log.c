#include "crash/log.h"

#include <inttypes.h>
#include <poll.h>
#include <time.h>

#include "base/lines.h"
#include "base/plain.h"
#include "crash/excerpt.h"
#include "crash/resolve.h"
#include "crash/text.h"

#define MOST_HELD (8 * ST_MIB) /* of a log's text */
#define MOST_UNWRITTEN (1 * ST_MIB)

/* Few formats mark their end, so on a pipe a pause stands for it. Text can go on after one. */
#define TEXT_PATIENCE_MS 100
#define JSON_PATIENCE_MS 1000

struct log {
    struct st_libraries *libraries;
    struct st_report_part *part;
    struct st_lines lines;
    struct st_buffer cleaned;
    struct st_buffer respaced;

    const struct st_log_format *format; /* of the crash that is open, or NULL */
    struct st_reading reading;
    struct st_excerpt excerpt;
    uint64_t waiting_since; /* in ms; 0 if the clock has not been read since it was reset */
};

static bool is_text(const struct log *log)
{
    return log->part->report->style == ST_CRASH_TEXT;
}

static void show_held(struct log *log)
{
    struct st_evidence *evidence = &log->reading.evidence;
    struct st_report *report = log->part->report;
    st_resolve(evidence, log->libraries);
    st_put_excerpt(&log->part->out, &log->excerpt, &evidence->crash, &report->sources);
    log->waiting_since = 0;
}

static void report_stacks(struct log *log)
{
    struct st_evidence *evidence = &log->reading.evidence;
    show_held(log);
    if (evidence->crash.frames.count > 0 && !evidence->crash.failed) {
        st_report_crash(log->part, &evidence->crash);
        st_evidence_drop_stacks(evidence);
    }
}

static void close_crash(struct log *log)
{
    if (log->format) {
        report_stacks(log);
        st_evidence_free(&log->reading.evidence);
        log->format = NULL;
    }
}

static bool offer(struct log *log, struct st_slice line)
{
    struct st_reading *reading = &log->reading;
    reading->use = (struct st_line_use){0};
    if (!log->format->read(reading, line)) {
        return false;
    }
    reading->lines_taken++;
    reading->lines_skipped = 0;
    reading->is_over |= reading->evidence.crash.frames.count == ST_MOST_FRAMES;
    log->waiting_since = is_text(log) ? log->waiting_since : 0;
    return true;
}

static void parse_line(struct log *log, struct st_slice line)
{
    while (line.length > 0 && st_is_blank(line.text[line.length - 1])) {
        line.length--;
    }
    log->reading.use = (struct st_line_use){0};
    if (line.length == 0 || (log->format && offer(log, line))) {
        return;
    }

    const struct st_log_format *next = st_format_beginning_with(line);
    if (!next) {
        log->reading.lines_skipped++;
        return;
    }
    close_crash(log);
    log->format = next;
    log->reading = (struct st_reading){0};
    st_evidence_init(&log->reading.evidence, log->part->input, next->name);
    log->reading.evidence.crash.line = log->lines.number;
    offer(log, line);
}

static void take_line(struct log *log, struct st_slice line)
{
    struct st_slice parsed = st_plain_text(line, &log->respaced);
    log->part->out.failed |= log->cleaned.failed || log->respaced.failed;
    parse_line(log, parsed);

    enum st_line_look look = log->reading.use.look;
    line = look == ST_LOOK_FRAME ? parsed : line;
    if (is_text(log) && look != ST_LOOK_HIDDEN) {
        if (look == ST_LOOK_TEXT && log->excerpt.lines.count == 0) {
            st_put_log_text(&log->part->out, line);
            st_put_char(&log->part->out, '\n');
        } else {
            st_excerpt_add(&log->excerpt, line, &log->reading);
        }
    }

    if (log->format && log->reading.is_over) {
        close_crash(log);
    } else if (log->excerpt.text.bytes.count + log->excerpt.lines.count * ST_CACHE_LINE >
               MOST_HELD) {
        show_held(log);
    }
}

/* rsyslog writes a message of many lines as one, with "#012" for each line feed. */
static void take_message(struct log *log, struct st_slice message)
{
    static const char line_feed[] = "#012";
    bool is_joined = st_find(message, "dumped core.#012");
    for (const char *end; is_joined && (end = st_find(message, line_feed));) {
        take_line(log, st_slice_before(message, end));
        message = st_slice_from(message, end + strlen(line_feed));
    }
    take_line(log, message);
}

static uint64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return 1 + (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

/* The input has nothing ready: writes what it can, and waits for more or until it is time to. */
static bool pause_for_input(struct log *log, int fd)
{
    const struct st_evidence *evidence = &log->reading.evidence;
    bool is_holding = is_text(log) ? log->excerpt.lines.count > 0
                                   : log->format && evidence->crash.frames.count > 0 &&
                                         log->part->report->style == ST_CRASH_JSON;
    int timeout = -1;
    if (is_holding) {
        uint64_t now = now_ms();
        uint64_t patience = is_text(log) ? TEXT_PATIENCE_MS : JSON_PATIENCE_MS;
        log->waiting_since = log->waiting_since ? log->waiting_since : now;
        if (now - log->waiting_since < patience) {
            timeout = (int)(patience - (now - log->waiting_since));
        } else if (is_text(log)) {
            size_t first = evidence->resolved;
            show_held(log);
            log->part->out.failed |=
                !st_notes_add(&log->part->report->notes, &evidence->crash, first);
        } else {
            report_stacks(log);
        }
    }

    if (!log->part->drain(log->part)) {
        return false;
    }
    poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, timeout);
    return true;
}

/* A pipe cannot be looked into beforehand, as a file is. */
static bool is_binary_start(const struct log *log, struct st_slice line)
{
    return log->lines.number == 1 &&
           (st_slice_starts(line, "\177ELF") || st_slice_starts(line, "\x1f\x8b") ||
            st_slice_starts(line, "\x28\xb5\x2f\xfd") ||
            st_slice_starts(line, "\xfd"
                                  "7zXZ"));
}

static bool read_lines(struct log *log, int fd, struct st_error *err)
{
    struct st_report_part *part = log->part;
    bool is_whole = true;
    for (bool goes_on = true; goes_on && !part->out.failed;) {
        struct st_slice line;
        switch (st_lines_next(&log->lines, false, &line, err)) {
        case ST_LINE:
            if (is_binary_start(log, line)) {
                return st_fail(err, "binary data; a core must be given as a file");
            }
            take_message(log, st_visible_text(line, &log->cleaned));
            goes_on = part->out.bytes.count < MOST_UNWRITTEN || part->drain(part);
            break;
        case ST_LINE_TOO_LONG:
            is_whole = st_fail(err, "line %" PRIu64 " is over %zu MiB long, and is left out",
                               log->lines.number, ST_MAX_LINE / ST_MIB);
            break;
        case ST_LINE_NOT_READY:
            goes_on = pause_for_input(log, fd);
            break;
        case ST_LINE_END:
            return is_whole && (log->lines.number > 0 || st_fail_as(err, ENODATA, "it is empty"));
        case ST_LINE_FAILED:
            return false;
        }
    }
    return true; /* the output has failed, and that is the run's to report */
}

bool st_read_log(int fd, struct st_libraries *libraries, struct st_report_part *part,
                 struct st_error *err)
{
    struct log log = {.libraries = libraries, .part = part};
    st_lines_init(&log.lines, fd);
    bool ok = read_lines(&log, fd, err);
    close_crash(&log);
    st_lines_free(&log.lines);
    st_buffer_free(&log.cleaned);
    st_buffer_free(&log.respaced);
    st_excerpt_free(&log.excerpt);
    return ok;
}
