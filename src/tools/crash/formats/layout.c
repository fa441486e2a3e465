#include "tools/crash/formats/layout.h"

#include <ctype.h>

#include "formats/elf/notes.h"
#include "tools/crash/formats/layout_frames.h"
#include "tools/crash/log/origin.h"
#include "tools/crash/signals.h"

#define LONGEST_GAP 64             /* lines of other threads, or of a report's own prose */
#define LONGEST_LINE (64 * ST_KIB) /* a longer one is no row's */
#define MOST_LAYOUTS 32

struct prepared_layout {
    struct st_log_format format;
    const struct st_log_layout *layout;
    bool has_headings; /* so that frames count only after one */
    bool marks_crashed;
    struct prepared_row {
        const struct st_layout_row *row; /* NULL after the last */
        struct st_template template;
        struct st_slice keyword;
    } rows[ST_MOST_ROWS + 1];
};

static const struct prepared_layout *prepared_of(const struct st_log_format *format)
{
    return (const struct prepared_layout *)format;
}

struct row_test {
    const struct st_layout_row *row;
    uint64_t next_number;
    bool is_first;
    uint64_t marks; /* of the line */
};

/* Whether it ends with "06:00:01.123", or with the step and seconds of Docker's builds. */
static bool ends_with_clock(struct st_slice prefix, struct st_slice word)
{
    return st_match(&word, "%d:%d:%d", NULL, NULL, NULL) ||
           (st_match(&word, "%d.%d%$", NULL, NULL) && st_find(prefix, "#"));
}

/* A compiler's "a.c:1:10:". */
static bool is_diagnostics_place(struct st_slice word)
{
    return st_match_last(&word, ":", "") && st_match_last(&word, ":", "%d", NULL) &&
           st_match_last(&word, ":", "%d", NULL) && st_is_source_place(word);
}

static bool is_loggers_prefix(struct st_slice prefix)
{
    struct st_slice word = st_last_word(prefix);
    struct st_line_origin ignored;
    if (word.length == 0 || strchr(":]|>)", word.text[word.length - 1]) ||
        ends_with_clock(prefix, word)) {
        return !is_diagnostics_place(word);
    }

    /* Kubernetes's "2027-01-02T06:00:01Z stderr F", or just a time. */
    st_take_origin(&prefix, &ignored);
    (void)(st_match(&prefix, "stderr F") || st_match(&prefix, "stdout F"));
    return st_slice_trim(prefix).length == 0;
}

static bool accepts(const void *context, const struct st_fields *fields)
{
    const struct row_test *test = context;
    uint64_t number = fields->numbers[ST_FIELD_NUMBER];
    bool is_in_order = test->is_first ? number <= 1 : number == test->next_number;
    return (!(test->row->flags & ST_ROW_IN_ORDER) || is_in_order) &&
           (!(test->row->flags & ST_ROW_ALONE) || is_loggers_prefix(fields->prefix)) &&
           st_layout_rest_fits(test->row, fields);
}

static bool matches(const struct prepared_row *prepared, struct st_slice line,
                    const struct row_test *test, struct st_fields *fields)
{
    if (!st_template_may_match(&prepared->template, test->marks)) {
        return false;
    }
    const struct st_slice *keyword = &prepared->keyword;
    bool lacks_keyword =
        keyword->length > 0 && !prepared->template.ignores_case && !st_find_slice(line, *keyword);
    return !lacks_keyword && line.length <= LONGEST_LINE &&
           st_template_match(&prepared->template, line, accepts, test, fields);
}

static bool may_open(const struct st_layout_row *row)
{
    return row->role == ST_ROW_TITLE || (row->flags & ST_ROW_OPENS);
}

bool st_layout_begins(const struct st_log_format *format, struct st_slice line, uint64_t marks)
{
    struct st_fields fields;
    for (const struct prepared_row *at = prepared_of(format)->rows; at->row; at++) {
        if (may_open(at->row) &&
            matches(at, line, &(struct row_test){at->row, .is_first = true, .marks = marks},
                    &fields)) {
            return true;
        }
    }
    return false;
}

/* As a number, a name, or the first word of what strsignal says. */
static unsigned signal_of(struct st_slice word)
{
    static const char *const descriptions[][2] = {
        {"Segmentation", "SEGV"}, {"Aborted", "ABRT"}, {"Aborting", "ABRT"}, {"Bus", "BUS"},
        {"Floating", "FPE"},      {"Illegal", "ILL"},  {"Trace", "TRAP"},
    };
    for (size_t i = 0; i < ST_COUNT(descriptions); i++) {
        if (st_slice_is(word, descriptions[i][0])) {
            return st_signal_of(st_slice_of(descriptions[i][1]));
        }
    }
    return st_signal_of(word);
}

static void take_facts(struct st_log_parser *parser, const struct st_layout_row *row,
                       const struct st_fields *fields)
{
    struct st_crash *crash = &parser->parsed.crash;
    struct st_layout_state *state = parser->state;
    struct st_slice quote = fields->texts[ST_FIELD_QUOTE];
    crash->format = row->format ? row->format : crash->format;
    crash->pid = crash->pid ? crash->pid : fields->numbers[ST_FIELD_PID];
    crash->signal = crash->signal ? crash->signal : signal_of(fields->texts[ST_FIELD_SIGNAL]);
    if (row->role == ST_ROW_THREAD || row->role == ST_ROW_HISTORY) {
        return;
    }

    if (st_slice_is(quote, "Segmentation fault") || st_slice_is(quote, "Aborting")) {
        crash->signal = signal_of(st_scan_word(&quote));
    } else if (!crash->cause) {
        crash->cause = st_parser_string(parser, st_slice_trim(quote));
    }
    if (row->role <= ST_ROW_DETAIL && st_has_field(fields, ST_FIELD_FILE) && !state->has_place) {
        st_layout_note_place(parser, fields);
    }
    state->tid = state->tid ? state->tid : fields->numbers[ST_FIELD_TID];
    if (st_has_field(fields, ST_FIELD_BUILD_ID)) {
        st_build_id_parse(&parser->parsed.program_id, fields->texts[ST_FIELD_BUILD_ID]);
    }
    if (st_has_field(fields, ST_FIELD_THREAD)) {
        state->thread_name = st_parser_string(parser, fields->texts[ST_FIELD_THREAD]);
    }
}

/* A crash may have several titles, but each only once, and none after its stack. */
static bool read_title(struct st_log_parser *parser, const struct prepared_layout *prepared,
                       const struct prepared_row *at)
{
    struct st_layout_state *state = parser->state;
    uint32_t bit = 1U << (at - prepared->rows);
    bool is_aftermath = (at->row->flags & ST_ROW_AFTERMATH) && state->stack_size > 0 &&
                        !parser->parsed.crash.signal && parser->lines_skipped == 0;
    bool has_stack = state->stack_size > 0 || (state->has_fault && state->layout->starts_at_fault);
    bool is_repeat = state->titles_seen & (state->layout->has_one_title ? UINT32_MAX : bit);
    bool is_restated = (at->row->flags & ST_ROW_RESTATES) && state->titles_seen && has_stack;
    if (is_repeat || (has_stack && !is_aftermath && !is_restated)) {
        return false;
    }
    state->is_restated = is_restated;
    if (is_aftermath) {
        parser->role = "at the abort";
        st_layout_begin_thread(parser, 0, (struct st_slice){0}, false);
        state->is_in_aftermath = true;
    }

    state->titles_seen |= bit;
    state->is_in_stack |= !prepared->has_headings;
    return true;
}

/* Only blank lines part the threads of one dump, and it has each of them once. */
static bool read_thread(struct st_log_parser *parser, const struct prepared_layout *prepared,
                        const struct st_layout_row *row, const struct st_fields *fields)
{
    struct st_layout_state *state = parser->state;
    struct st_slice quote = fields->texts[ST_FIELD_QUOTE];
    if (row->role == ST_ROW_HISTORY) {
        parser->role = st_parser_string(parser, quote);
        st_layout_begin_thread(parser, 0, (struct st_slice){0}, false);
        return true;
    }
    if (state->has_threads && may_open(row) &&
        (parser->lines_skipped > 0 ||
         st_slice_is(quote, parser->parsed.crash.threads.items[0].name ?: ""))) {
        return false;
    }

    bool crashed = prepared->marks_crashed ? row->flags & ST_ROW_CRASHED : !state->has_threads;
    state->has_threads = true;
    st_layout_begin_thread(parser, fields->numbers[ST_FIELD_TID], quote, crashed);
    return true;
}

static void read_map_row(struct st_log_parser *parser, struct st_slice path)
{
    struct st_crash_file *file = st_parsed_crash_known_file(&parser->parsed, st_base_name(path));
    if (file && !file->alias) {
        file->alias = st_parser_string(parser, path);
        st_parsed_crash_forget_results(&parser->parsed);
    }
}

static bool read_row(struct st_log_parser *parser, const struct prepared_layout *prepared,
                     const struct prepared_row *at, const struct st_fields *fields)
{
    struct st_layout_state *state = parser->state;
    switch (at->row->role) {
    case ST_ROW_TITLE:
        return read_title(parser, prepared, at);
    case ST_ROW_HEADING:
        state->is_in_stack = state->stack_size == 0;
        return state->is_in_stack;
    case ST_ROW_THREAD:
    case ST_ROW_HISTORY:
        return read_thread(parser, prepared, at->row, fields);
    case ST_ROW_FRAME:
        return st_layout_read_frame(parser, at->row, fields);
    case ST_ROW_LIST:
        return st_layout_read_list(parser, at->row, fields);
    case ST_ROW_REGISTER:
        return (at->row->flags & ST_ROW_ANNOUNCES) ? state->stack_size == 0 && !state->has_fault
                                                   : st_layout_read_registers(parser, fields);
    case ST_ROW_LOCATION:
        st_layout_read_location(parser, fields);
        return true;
    case ST_ROW_NAME:
        st_layout_read_name(parser, fields);
        return true;
    case ST_ROW_MAP:
        read_map_row(parser, fields->texts[ST_FIELD_PATH]);
        return true;
    case ST_ROW_BREAK:
        state->is_in_stack = false;
        return true;
    case ST_ROW_END:
        parser->is_over = true;
        return true;
    default:
        return true;
    }
}

/* Rows that could as well be prose are read only where they are expected. */
static bool is_expected(const struct st_log_parser *parser, const struct st_layout_row *row)
{
    const struct st_layout_state *state = parser->state;
    bool has_frames = parser->parsed.crash.frames.count > 0;
    switch (row->role) {
    case ST_ROW_FRAME:
        return row->flags & ST_ROW_INLINED ? state->is_next_inlined
                                           : state->is_in_stack || (row->flags & ST_ROW_OPENS);
    case ST_ROW_LOCATION:
        return state->is_in_stack && parser->lines_skipped == 0;
    case ST_ROW_THREAD:
        return may_open(row) || state->titles_seen > 1 || has_frames;
    case ST_ROW_END:
        return has_frames || state->has_place;
    default:
        return true;
    }
}

/* Times and line numbers differ in length, so a prefix is known by its first and last character. */
static struct st_slice without_prefix_like(struct st_slice line, struct st_slice prefix)
{
    struct st_slice left = st_slice_trim(line);
    if (prefix.length == 0 || left.length == 0 ||
        (left.text[0] != prefix.text[0] &&
         !(isdigit((unsigned char)left.text[0]) && isdigit((unsigned char)prefix.text[0])))) {
        return line;
    }

    char last = prefix.text[prefix.length - 1];
    while (prefix.length > 0) {
        st_scan_until(&prefix, last);
        st_scan_until(&left, last);
    }
    return left.length > 0 ? left : line;
}

/* A message may be empty, or come after another thread's title. */
static bool is_no_message(const struct st_log_parser *parser, struct st_slice line)
{
    struct st_fields fields;
    for (const struct prepared_row *at = prepared_of(parser->format)->rows; at->row; at++) {
        enum st_row_role role = at->row->role;
        if ((role == ST_ROW_HEADING || role == ST_ROW_END || (at->row->flags & ST_ROW_ANNOUNCES)) &&
            matches(at, line, &(struct row_test){at->row, .marks = st_marks_in(line)}, &fields)) {
            return true;
        }
    }
    return false;
}

/* The line after a row that announces it. */
static bool read_announced(struct st_log_parser *parser, const struct st_layout_row *row,
                           struct st_slice line)
{
    struct st_layout_state *state = parser->state;
    if (row->role == ST_ROW_REGISTER) {
        return st_layout_read_glibc_fault(parser, line);
    }
    if (is_no_message(parser, line)) {
        return false;
    }

    line = without_prefix_like(line, st_slice_of(state->announcer_prefix));
    parser->parsed.crash.cause = st_parser_string(parser, st_slice_trim(line));
    return true;
}

static bool read_line(struct st_log_parser *parser, struct st_slice line)
{
    const struct prepared_layout *prepared = prepared_of(parser->format);
    struct st_layout_state *state = parser->state;
    const struct st_layout_row *announcer = state->announcer;
    state->layout = prepared->layout;
    state->announcer = NULL;
    parser->ending = state->layout->ending;
    if (announcer && read_announced(parser, announcer, line)) {
        return true;
    }

    struct st_fields fields;
    uint64_t marks = st_marks_in(line);
    for (const struct prepared_row *at = prepared->rows; at->row; at++) {
        struct row_test test = {at->row, state->last_number + 1, state->stack_size == 0, marks};
        if (!is_expected(parser, at->row) || !matches(at, line, &test, &fields)) {
            continue;
        }
        if (!read_row(parser, prepared, at, &fields)) {
            break;
        }

        take_facts(parser, at->row, &fields);
        if (at->row->role < ST_ROW_FRAME && at->row->role != ST_ROW_DETAIL) {
            state->is_next_exact = at->row->flags & ST_ROW_EXACT;
        }
        if (at->row->flags & ST_ROW_ANNOUNCES) {
            state->announcer = at->row;
            state->announcer_prefix = st_parser_string(parser, st_slice_trim(fields.prefix));
        }
        parser->is_doubtful = parser->lines_taken == 0 &&
                              (at->row->role == ST_ROW_FRAME || (at->row->flags & ST_ROW_UNSURE));
        return true;
    }

    unsigned gap = state->layout->longest_gap ? state->layout->longest_gap : LONGEST_GAP;
    parser->is_over |= parser->lines_skipped >= gap || parser->is_doubtful;
    return false;
}

const struct st_log_format *st_layout_prepare(const struct st_log_layout *layout,
                                              struct st_keywords *keywords, uint64_t mask)
{
    static struct prepared_layout all[MOST_LAYOUTS];
    assert(layout - st_log_layouts < MOST_LAYOUTS);
    struct prepared_layout *prepared = &all[layout - st_log_layouts];
    prepared->layout = layout;
    prepared->format = (struct st_log_format){
        .name = layout->name,
        .read = read_line,
        .finish = st_layout_finish,
        .state_size = sizeof(struct st_layout_state),
    };

    for (size_t i = 0; i < ST_MOST_ROWS && layout->rows[i].template; i++) {
        const struct st_layout_row *row = &layout->rows[i];
        struct prepared_row *at = &prepared->rows[i];
        at->row = row;
        st_template_compile(&at->template, row->template, layout->ignores_case);
        at->keyword = st_template_keyword(&at->template);
        prepared->has_headings |= row->role == ST_ROW_HEADING || row->role == ST_ROW_THREAD;
        prepared->marks_crashed |= row->flags & ST_ROW_CRASHED;
        if (may_open(row)) {
            st_keywords_add(keywords, row->keyword ? st_slice_of(row->keyword) : at->keyword, mask);
        }
    }
    return &prepared->format;
}
