/* What asys makes of a coretrace file: the maps go, and each frame gets addr2line's text. */
#include "io/escape.h"
#include "print/gnu.h"
#include "tools/crash/asys/layouts.h"
#include "tools/crash/log/pattern.h"

#define GAP "    "
#define BLIND_SHIFT 4 /* from a return address into its call, where the machine is not known */

static struct st_slice trim_nuls(struct st_slice text)
{
    while (text.length > 0 && text.text[0] == '\0') {
        st_scan_drop(&text, 1);
    }
    while (text.length > 0 && text.text[text.length - 1] == '\0') {
        text.length--;
    }
    return text;
}

static bool parse_frame(struct st_slice line, uint64_t *pc, bool *is_return)
{
    struct st_slice label = st_scan_word(&line);
    struct st_slice word = trim_nuls(st_scan_word(&line));
    uint64_t number = 1;
    if (!st_scan_literal(&label, "#") || !st_scan_hex(&word, pc) || word.length > 0) {
        return false;
    }
    *is_return = !st_scan_decimal(&label, &number) || number > 0;
    return true;
}

static bool parse_map(struct st_slice line, struct st_map_row *row)
{
    line = st_slice_trim(trim_nuls(st_slice_trim(line)));
    struct st_slice start = line;
    return st_match(&start, "%x-%x ", NULL, NULL) && st_parse_map_row(line, row);
}

static bool is_thread(struct st_slice line)
{
    return st_match(&line, "%_PID %d TGID %d comm", NULL, NULL);
}

static void read_lines(struct st_asys_text *text, struct st_asys_line *lines, size_t count)
{
    struct st_parsed_crash *parsed = &text->parsed;
    for (struct st_asys_line *line = lines; line < lines + count; line++) {
        struct st_raw_frame raw = {.kind = ST_RAW_RUNTIME};
        struct st_map_row row;
        uint64_t pc;
        if (parse_frame(line->text, &pc, &raw.is_return)) {
            line->frame =
                st_parsed_crash_add_frame(parsed, pc, &raw) ? parsed->crash.frames.count : 0;
        } else if (parse_map(line->text, &row)) {
            st_parsed_crash_add_mapping(parsed, &row);
        }
    }
}

static void put_line(struct st_buffer *out, uint64_t pc, struct st_slice words, const char *path)
{
    st_put_address(out, pc);
    st_put(out, GAP);
    st_put_bytes(out, words.text, words.length);
    st_put(out, GAP);
    st_put_without_controls(out, path ? st_untyped_slice(path) : st_slice_of("??"));
    st_put_char(out, '\n');
}

/* What addr2line -Cifpa would print, or else the distance from the file's first mapping. */
static void describe(const struct st_asys_text *text, size_t index, struct st_buffer *words)
{
    const struct symtrail_result *result = &text->parsed.crash.frames.items[index].result;
    const struct st_raw_frame *raw = &text->parsed.raw_frames.items[index];
    if (!raw->file) {
        st_put(words, "??");
    } else if (!st_asys_has_file(text, index)) {
        st_put_address(words, result->elf_address -
                                  st_min(result->elf_address, raw->is_return ? BLIND_SHIFT : 0));
    } else {
        const struct st_elf *elf = text->parsed.files.items[raw->file - 1].module->elf;
        struct st_gnu_style style = {
            .addresses = true,
            .functions = true,
            .inlines = true,
            .pretty = true,
            .base_names = text->request->base_names,
            .address_digits = elf && !elf->is_64 ? 8 : 16,
        };
        uint64_t mask = elf && elf->machine == EM_AARCH64 ? ~(uint64_t)3 : UINT64_MAX;
        st_put_result_gnu(words, &style, result->elf_address & mask, result);
    }
}

static void put_frame(const struct st_asys_text *text, size_t index, struct st_buffer *words,
                      struct st_buffer *out)
{
    uint32_t file = text->parsed.raw_frames.items[index].file;
    st_buffer_clear(words);
    describe(text, index, words);
    for (struct st_slice rest = st_buffer_slice(words); rest.length > 0;) {
        put_line(out, text->parsed.crash.frames.items[index].address,
                 st_slice_trim(st_scan_until(&rest, '\n')),
                 file ? text->parsed.files.items[file - 1].path : NULL);
    }
}

static bool is_left_out(struct st_slice line)
{
    struct st_map_row row;
    if (st_slice_starts(line, "Signal") || is_thread(line) || st_slice_starts(line, "[<0>]") ||
        st_find(line, "(deleted)")) {
        return false;
    }
    return st_find(line, "uburma") || st_find(line, "davinci_manager") || parse_map(line, &row);
}

static void write_lines(const struct st_asys_text *text, const struct st_asys_line *lines,
                        size_t count, struct st_buffer *out)
{
    struct st_buffer words = {0};
    for (const struct st_asys_line *line = lines; line < lines + count; line++) {
        struct st_slice trimmed = st_slice_trim(line->text);
        if (line->frame) {
            put_frame(text, line->frame - 1, &words, out);
        } else if (!is_left_out(trimmed)) {
            st_put(out, is_thread(trimmed) ? "\n" : "");
            st_put_bytes(out, trimmed.text, trimmed.length);
            st_put_char(out, '\n');
        }
    }
    out->failed |= words.failed;
    st_buffer_free(&words);
}

const struct st_asys_layout st_asys_coretrace = {read_lines, write_lines};
