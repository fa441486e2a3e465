#include "tools/crash/log/read.h"

#include <inttypes.h>

#include "io/lines.h"
#include "io/plain.h"
#include "tools/crash/formats/format.h"
#include "tools/crash/log/open_crashes.h"
#include "tools/crash/log/wrappers.h"
#include "tools/crash/resolve/bare_frames.h"

#define MOST_LINES_BEFORE_HEADER 4
#define FEWEST_ADDRESS_LINES 3

struct log_reader {
    struct st_lines lines;
    struct st_buffer cleaned;
    struct st_buffer cleaned_inner;
    struct st_buffer respaced;
    struct st_unwrapper unwrapper;
    struct st_open_crashes open;
};

/* In a field that is no message, what follows a frame would pass for a part of it. */
static bool is_quoted(struct st_slice line)
{
    if (st_slice_ends(line, "}")) {
        return st_slice_starts(line, "{\"");
    }
    return st_slice_ends(line, "\"") &&
           (st_slice_starts(line, "\"") || st_find(line, "=\"") || st_find(line, ",\""));
}

/* It fills in `plain` from `content`. */
static void take_line(struct log_reader *log, struct st_log_line line, struct st_slice content,
                      bool is_plain)
{
    line.plain = is_plain ? content : st_plain_text(content, &log->respaced);
    line.number = log->lines.number;
    while (line.plain.length > 0 && st_is_blank(line.plain.text[line.plain.length - 1])) {
        line.plain.length--;
    }
    line.plain.length = is_quoted(line.plain) ? 0 : line.plain.length;
    st_must(is_plain ||
            !(log->cleaned.failed || log->cleaned_inner.failed || log->respaced.failed));
    st_open_crashes_take(&log->open, &line);
}

static struct st_slice next_inner_line(struct log_reader *log, struct st_slice *text)
{
    struct st_slice line = st_scan_until(text, '\n');
    line.length -= st_slice_ends(line, "\r");
    return st_visible_text(line, &log->cleaned_inner);
}

static bool may_hold_crash(struct log_reader *log, struct st_slice text)
{
    size_t address_lines = 0;
    bool seeks_addresses = st_has_files_to_place(log->open.libraries);
    while (text.length > 0) {
        struct st_slice line = st_slice_trim(next_inner_line(log, &text));
        address_lines = seeks_addresses && st_has_address(line) ? address_lines + 1 : 0;
        if (st_format_beginning_with(line) || address_lines == FEWEST_ADDRESS_LINES) {
            return true;
        }
    }
    return false;
}

/* A wrapped line stays as it is, unless it has a part of a crash. */
static void take_wrapped(struct log_reader *log, struct st_slice text,
                         const struct st_unwrapped *unwrapped)
{
    struct st_slice left = unwrapped->text;
    struct st_log_line line = {.text = text, .writer = unwrapped->writer};
    if (!st_find(left, "\n")) {
        line.inner = next_inner_line(log, &left);
        take_line(log, line, line.inner, false);
        return;
    }

    bool is_crash = may_hold_crash(log, left);
    if (!is_crash || unwrapped->is_record) {
        take_line(log, line, (struct st_slice){0}, true);
    }
    line.message = unwrapped->text;
    while (is_crash && left.length > 0) {
        line.text = next_inner_line(log, &left);
        take_line(log, line, line.text, false);
    }
}

static void take_message(struct log_reader *log, struct st_slice line)
{
    struct st_unwrapped unwrapped;
    bool is_plain = st_is_surely_plain(line);
    struct st_slice text = is_plain ? line : st_visible_text(line, &log->cleaned);
    if (ST_UNLIKELY(log->lines.number <= MOST_LINES_BEFORE_HEADER)) {
        st_unwrapper_check_header(&log->unwrapper, text);
    }

    bool may_skip = is_plain && !st_unwrapper_needs(&log->unwrapper, text);
    if (may_skip && !st_open_crashes_may_want(&log->open, text)) {
        st_open_crashes_pass(&log->open, text);
    } else if (may_skip && st_slice_starts(text, "{\"") &&
               st_open_crashes_want_only_address(&log->open, text)) {
        struct st_log_line as_is = {.text = text, .plain = text, .number = log->lines.number};
        st_open_crashes_take(&log->open, &as_is);
    } else if (st_unwrap(&log->unwrapper, text, &unwrapped)) {
        take_wrapped(log, text, &unwrapped);
    } else {
        take_line(log, (struct st_log_line){.text = text}, text, is_plain);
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

static bool read_lines(struct log_reader *log, struct st_error *err)
{
    struct st_report_part *part = log->open.part;
    bool is_whole = true;
    for (bool goes_on = true; goes_on;) {
        struct st_slice line;
        switch (st_lines_next(&log->lines, false, &line, err)) {
        case ST_LINE:
            take_message(log, line);
            goes_on = st_report_part_spill(part);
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

bool st_read_log(int fd, const struct st_content *content, struct st_libraries *libraries,
                 struct st_report_part *part, struct st_error *err)
{
    struct log_reader log = {.open = {.libraries = libraries, .part = part, .fd = fd}};
    if (content->is_packed) {
        st_lines_init_from(&log.lines, content->source);
    } else {
        st_lines_init_after(&log.lines, fd, content->head);
    }

    bool ok = read_lines(&log, err);
    st_open_crashes_finish(&log.open);
    st_lines_free(&log.lines);
    st_buffer_free(&log.cleaned);
    st_buffer_free(&log.cleaned_inner);
    st_buffer_free(&log.respaced);
    st_unwrapper_free(&log.unwrapper);
    return ok;
}
