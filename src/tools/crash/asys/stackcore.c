/* What asys makes of a stackcore file: each frame of a [stack] section gets its names. */
#include "base/path.h"
#include "io/escape.h"
#include "print/gnu.h"
#include "tools/crash/asys/layouts.h"
#include "tools/crash/log/pattern.h"

#define IGNORE_INDENT 20

struct frame_line {
    uint64_t number;
    uint64_t pc;
    uint64_t base;
    struct st_slice pc_word;
    struct st_slice path;
    struct st_slice after_number;
};

static bool parse_frame(struct st_slice line, struct frame_line *frame)
{
    if (!st_match(&line, "%_#%d ", &frame->number)) {
        return false;
    }
    struct st_slice words = frame->after_number = st_slice_trim(line);
    frame->pc_word = st_scan_word(&words);
    if (!st_match(&line, "%x %x %s", &frame->pc, &frame->base, &frame->path)) {
        return false;
    }

    /* A path may have spaces, so only a remark in brackets is known to be no part of it. */
    frame->path = st_slice_trim(frame->path);
    const char *remark = st_slice_ends(frame->path, ")") ? st_find_last(frame->path, " (") : NULL;
    frame->path = remark ? st_slice_trim(st_slice_before(frame->path, remark)) : frame->path;
    return frame->path.length > 0;
}

/* A frame that the writer left out. A map's row or a thread's name may end in that word too. */
static bool parse_ignored(struct st_slice line, uint64_t *number)
{
    return st_match(&line, "%_#%d ", number) && st_slice_is(st_last_word(line), "Ignore");
}

static void read_lines(struct st_asys_text *text, struct st_asys_line *lines, size_t count)
{
    struct st_parsed_crash *parsed = &text->parsed;
    struct st_slice section = {0};
    for (struct st_asys_line *line = lines; line < lines + count; line++) {
        struct frame_line frame;
        struct st_map_row row;
        if (st_slice_starts(line->text, "[")) {
            section = st_slice_trim(line->text);
        } else if (st_slice_starts(section, "[maps]") && st_parse_map_row(line->text, &row)) {
            st_parsed_crash_add_mapping(parsed, &row);
        } else if (st_slice_starts(section, "[stack]") && !parse_ignored(line->text, NULL) &&
                   parse_frame(line->text, &frame)) {
            struct st_raw_frame raw = {
                .kind = ST_RAW_FILE,
                .file = st_parsed_crash_file_at(parsed, frame.path),
                .offset = frame.pc - frame.base,
                .is_return = frame.number > 0,
            };
            line->frame =
                st_parsed_crash_add_frame(parsed, frame.pc, &raw) ? parsed->crash.frames.count : 0;
        }
    }
}

/* With a symbol path, the crash is another machine's, and our own libraries are not its. */
static bool is_resolved(const struct st_asys_text *text, size_t frame)
{
    if (!st_asys_has_file(text, frame)) {
        return false;
    }
    const char *found = text->parsed.crash.frames.items[frame].result.module;
    bool is_given = text->settings->symbol_paths.count == 0 || text->settings->sysroot;
    ST_VEC_EACH (folder, &text->settings->symbol_paths) {
        is_given |= st_path_is_under(found, *folder);
    }
    return is_given;
}

static void put_number(struct st_buffer *out, uint64_t number)
{
    st_put(out, number < 10 ? "#0" : "#");
    st_put_decimal(out, number);
}

static void put_unresolved(const struct frame_line *frame, struct st_buffer *out)
{
    put_number(out, frame->number);
    for (struct st_slice rest = frame->after_number; rest.length > 0;) {
        struct st_slice word = st_scan_word(&rest);
        st_put_char(out, ' ');
        st_put_bytes(out, word.text, word.length);
    }
    st_put_char(out, '\n');
}

/* `answer` is what addr2line -Cfi prints: a name and a place for each frame. */
static void put_resolved(const struct frame_line *frame, struct st_slice answer,
                         struct st_buffer *out)
{
    for (bool is_first = true; answer.length > 0; is_first = false) {
        struct st_slice function = st_scan_until(&answer, '\n');
        struct st_slice place = st_scan_until(&answer, '\n');
        put_number(out, frame->number);
        st_put_char(out, ' ');
        if (is_first) {
            st_put_bytes(out, frame->pc_word.text, frame->pc_word.length);
        } else {
            st_put_repeated(out, ' ', frame->pc_word.length);
        }

        st_put_char(out, ' ');
        st_put_bytes(out, function.text, function.length);
        st_put(out, " in ");
        st_put_bytes(out, place.text, place.length);
        st_put(out, " from ");
        st_put_without_controls(out, st_base_name(frame->path));
        st_put_char(out, '\n');
    }
}

static void write_lines(const struct st_asys_text *text, const struct st_asys_line *lines,
                        size_t count, struct st_buffer *out)
{
    struct st_gnu_style style = {
        .functions = true, .inlines = true, .base_names = text->request->base_names};
    struct st_buffer answer = {0};
    for (const struct st_asys_line *line = lines; line < lines + count; line++) {
        struct frame_line frame;
        uint64_t number;
        if (line->frame && parse_frame(line->text, &frame)) {
            if (!is_resolved(text, line->frame - 1)) {
                put_unresolved(&frame, out);
                continue;
            }
            st_buffer_clear(&answer);
            st_put_result_gnu(&answer, &style, 0,
                              &text->parsed.crash.frames.items[line->frame - 1].result);
            put_resolved(&frame, st_buffer_slice(&answer), out);
        } else if (parse_ignored(line->text, &number)) {
            put_number(out, number);
            st_put_repeated(out, ' ', IGNORE_INDENT);
            st_put(out, "Ignore\n");
        } else {
            st_put_bytes(out, line->text.text, line->text.length);
            st_put_char(out, '\n');
        }
    }
    out->failed |= answer.failed;
    st_buffer_free(&answer);
}

const struct st_asys_layout st_asys_stackcore = {read_lines, write_lines};
