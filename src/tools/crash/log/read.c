#include "tools/crash/log/read.h"

#include <inttypes.h>

#include "io/lines.h"
#include "io/plain.h"
#include "tools/crash/formats/format.h"
#include "tools/crash/log/open_crashes.h"

#define MOST_UNWRITTEN (1 * ST_MIB)
#define SYSLOG_LINE_FEED "#012"

struct log_reader {
    struct st_lines lines;
    struct st_buffer cleaned;
    struct st_buffer respaced;
    struct st_open_crashes open;
};

/* In JSON, logfmt or CSV, what follows a frame would pass for a part of it. */
static bool is_quoted(struct st_slice line)
{
    if (st_slice_ends(line, "}")) {
        return st_slice_starts(line, "{\"");
    }
    return st_slice_ends(line, "\"") &&
           (line.text[0] == '"' || st_find(line, "=\"") || st_find(line, ",\""));
}

static void take_line(struct log_reader *log, struct st_slice line, struct st_slice message,
                      bool is_plain)
{
    struct st_log_line taken = {
        .text = line,
        .plain = is_plain ? line : st_plain_text(line, &log->respaced),
        .message = message,
        .number = log->lines.number,
    };
    while (taken.plain.length > 0 && st_is_blank(taken.plain.text[taken.plain.length - 1])) {
        taken.plain.length--;
    }
    taken.plain.length = is_quoted(taken.plain) ? 0 : taken.plain.length;
    st_must(is_plain || !(log->cleaned.failed || log->respaced.failed));
    st_open_crashes_take(&log->open, &taken);
}

/* Takes a line off a message in which rsyslog has escaped the line feeds. */
static struct st_slice next_joined_line(struct st_slice *message)
{
    const char *end = st_find(*message, SYSLOG_LINE_FEED);
    struct st_slice line = end ? st_slice_before(*message, end) : *message;
    st_scan_drop(message, line.length + (end ? strlen(SYSLOG_LINE_FEED) : 0));
    line.length -= st_slice_ends(line, "#015") ? strlen("#015") : 0;
    return line;
}

/* Other text with "#012" in it stays as it is, and so does a frame with that number. */
static bool is_joined_crash(struct st_slice message)
{
    const char *first = st_find(message, SYSLOG_LINE_FEED);
    if (!first) {
        return false;
    }
    struct st_slice rest = st_slice_from(message, first + strlen(SYSLOG_LINE_FEED));
    bool is_number = (first == message.text || st_is_blank(first[-1])) && rest.length > 0 &&
                     st_is_blank(rest.text[0]) && !st_find(rest, SYSLOG_LINE_FEED);
    while (!is_number && message.length > 0) {
        if (st_format_beginning_with(st_slice_trim(next_joined_line(&message)))) {
            return true;
        }
    }
    return false;
}

static void take_message(struct log_reader *log, struct st_slice line)
{
    bool is_plain = st_is_surely_plain(line);
    struct st_slice message = is_plain ? line : st_visible_text(line, &log->cleaned);
    if (!is_joined_crash(message)) {
        take_line(log, message, (struct st_slice){0}, is_plain);
        return;
    }
    for (struct st_slice left = message; left.length > 0;) {
        take_line(log, next_joined_line(&left), message, is_plain);
    }
}

/* The input has nothing ready: writes what it can, and waits for more or until it is time to. */
static bool pause_for_input(struct log_reader *log)
{
    int timeout = st_open_crashes_pause(&log->open);
    if (!st_output_part_write_early(log->open.part->output, &log->open.part->out)) {
        return false;
    }
    st_wait_for_input(log->open.fd, timeout);
    return true;
}

/* A pipe cannot be looked into beforehand, as a file is. */
static bool is_binary_start(const struct log_reader *log, struct st_slice line)
{
    return log->lines.number == 1 &&
           (st_slice_starts(line, "\177ELF") || st_slice_starts(line, "\x1f\x8b") ||
            st_slice_starts(line, "\x28\xb5\x2f\xfd") ||
            st_slice_starts(line, "\xfd"
                                  "7zXZ"));
}

static bool read_lines(struct log_reader *log, struct st_error *err)
{
    struct st_report_part *part = log->open.part;
    bool is_whole = true;
    for (bool goes_on = true; goes_on;) {
        struct st_slice line;
        switch (st_lines_next(&log->lines, false, &line, err)) {
        case ST_LINE:
            if (is_binary_start(log, line)) {
                return st_fail(err, "binary data; a core must be given as a file");
            }
            take_message(log, line);
            goes_on = part->out.bytes.count < MOST_UNWRITTEN ||
                      st_output_part_write_early(part->output, &part->out);
            break;
        case ST_LINE_TOO_LONG:
            is_whole = st_fail(err, "line %" PRIu64 " is over %zu MiB long, and is left out",
                               log->lines.number, ST_MAX_LINE / ST_MIB);
            break;
        case ST_LINE_NOT_READY:
            goes_on = pause_for_input(log);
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
    struct log_reader log = {.open = {.libraries = libraries, .part = part, .fd = fd}};
    st_lines_init(&log.lines, fd);
    bool ok = read_lines(&log, err);
    st_open_crashes_finish(&log.open);
    st_lines_free(&log.lines);
    st_buffer_free(&log.cleaned);
    st_buffer_free(&log.respaced);
    return ok;
}
