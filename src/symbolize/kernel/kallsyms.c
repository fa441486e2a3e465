#include "symbolize/kernel/kallsyms.h"

#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/scan.h"
#include "base/text.h"
#include "io/lines.h"

#define PAGE 4096
#define LARGEST_IN_CORE (256 * ST_MIB) /* a wider gap is not one symbol */
#define LARGEST_LOADED ST_MIB
#define LEAST_READ 4096 /* symbols, by which a vmlinux is placed and checked */
#define LINES_OF_A_REAL_LIST 1000
#define USUAL_CORE_COUNT 400000 /* room that is never touched costs nothing */

struct kallsyms_line {
    uint64_t address;
    char type;
    struct st_slice name;
    struct st_slice owner;
};

struct kallsyms_reader {
    const struct st_kallsyms_request *request;
    struct st_kallsyms *out;
    struct st_map owner_numbers;
    struct st_buffer demangled;
    uint64_t count;
    uint64_t first_skipped; /* a line's number */
    uint64_t code_start;    /* of the kernel's own first function, or 0 */
    bool is_past_code;
    bool has_address;
    bool has_variables; /* without CONFIG_KALLSYMS_ALL, data has only the linker's markers */
};

static bool parse_line(struct st_slice text, struct kallsyms_line *line)
{
    st_scan_blanks(&text);
    line->address = 0;
    if (!st_scan_hex(&text, &line->address) && !st_scan_literal(&text, "(null)")) {
        return false;
    }
    if (text.length < 4 || !st_is_blank(text.text[0])) {
        return false;
    }
    struct st_slice type = st_scan_word(&text);
    text = st_slice_trim(text);
    if (type.length != 1 || text.length == 0 ||
        !(isalpha((uint8_t)*type.text) || *type.text == '?')) {
        return false;
    }
    line->type = type.text[0];

    bool has_owner = text.text[text.length - 1] == ']';
    line->name = has_owner ? st_scan_word(&text) : text;
    line->owner = has_owner ? st_slice_trim(text) : (struct st_slice){0};
    return has_owner ? line->owner.length > 2 && line->owner.text[0] == '['
                     : !memchr(text.text, ' ', text.length);
}

static bool number_owner(struct kallsyms_reader *reader, struct st_slice owner, uint32_t *number)
{
    const struct st_kallsyms_request *request = reader->request;
    const struct st_text *text = st_text_intern(request->texts, request->arena, owner);
    uint64_t known = st_map_get(&reader->owner_numbers, (uintptr_t)text);
    *number = (uint32_t)(known ? known - 1 : reader->out->owners.count);
    return text && (known || (st_vec_push(&reader->out->owners, text) &&
                              st_map_put(&reader->owner_numbers, (uintptr_t)text, *number + 1)));
}

static bool add_symbol(struct kallsyms_reader *reader, const struct kallsyms_line *line,
                       struct st_slice name)
{
    const struct st_kallsyms_request *request = reader->request;
    char type = (char)(line->type | ' ');
    struct st_named_range range = {
        .start = line->address,
        .skipped = (uint32_t)reader->count++, /* its place in the file, until it is sorted */
        .note = type == 't' || type == 'w' ? 0 : ST_KALLSYMS_DATA,
    };
    if (line->owner.length == 0) {
        reader->has_variables |= line->type == 'b';
        reader->is_past_code |= range.note && reader->code_start;
        reader->code_start = reader->code_start || range.note ? reader->code_start : range.start;
        range.name = st_text_new(request->arena, name);
        return range.name && st_vec_push(&reader->out->core, range);
    }

    uint32_t owner;
    range.name = st_text_intern(request->texts, request->arena, name);
    if (!range.name || !number_owner(reader, line->owner, &owner)) {
        return false;
    }
    range.note |= owner << 1;
    return st_vec_push(&reader->out->loaded, range);
}

/* False when memory is out. */
static bool take_line(struct kallsyms_reader *reader, struct st_slice text, uint64_t number)
{
    struct kallsyms_line line;
    if (!parse_line(text, &line)) {
        if (!reader->first_skipped && st_slice_trim(text).length > 0) {
            reader->first_skipped = number;
        }
        return true;
    }
    reader->has_address |= line.address != 0;
    bool is_marker = line.name.text[0] == '$' || st_slice_starts(line.name, ".L");
    if ((line.type | ' ') == 'a' || is_marker ||
        (reader->request->skips_core && line.owner.length == 0)) {
        return true;
    }

    /* Rust's name goes first and so owns the bytes. The mangled one stays as its alias. */
    st_buffer_clear(&reader->demangled);
    if (st_has_mangled_prefix(line.name) &&
        st_demangle(&reader->request->settings->demangling, line.name, &reader->demangled) &&
        !add_symbol(reader, &line, st_buffer_slice(&reader->demangled))) {
        return false;
    }
    return !reader->demangled.failed && add_symbol(reader, &line, line.name);
}

/* Only the end of the list tells of modules, and whether it has variables. */
static bool has_read_enough(const struct kallsyms_reader *reader)
{
    const struct st_kallsyms_request *request = reader->request;
    const st_named_ranges *core = &reader->out->core;
    if (!request->highest || core->count < LEAST_READ) {
        return false;
    }
    const struct st_named_range *last = st_vec_last(core);
    return reader->code_start && reader->code_start <= request->lowest && !reader->is_past_code &&
           last->start > request->highest;
}

static bool read_lines(struct kallsyms_reader *reader, struct st_lines *lines, struct st_error *err)
{
    while (!has_read_enough(reader)) {
        struct st_slice text;
        enum st_line_status status = st_lines_next_plain(lines, &text, err);
        if (status == ST_LINE_END || status == ST_LINE_FAILED) {
            return status == ST_LINE_END;
        }
        if (status == ST_LINE_TOO_LONG) {
            return st_fail_in(err, "line %" PRIu64, lines->number);
        }
        if (lines->number > ST_KALLSYMS_MOST_LINES) {
            return st_fail_as(err, EFBIG, "more than %d lines", ST_KALLSYMS_MOST_LINES);
        }
        bool is_real = lines->number == LINES_OF_A_REAL_LIST && !reader->request->skips_core;
        if ((is_real && !st_vec_reserve(&reader->out->core, USUAL_CORE_COUNT)) ||
            !take_line(reader, text, lines->number)) {
            return st_fail_memory(err);
        }
    }
    return true;
}

static int compare_symbols(const void *left, const void *right)
{
    const struct st_named_range *a = left;
    const struct st_named_range *b = right;
    return st_compare(a->start, b->start) ?: st_compare(a->skipped, b->skipped);
}

static void sort_symbols(st_named_ranges *symbols)
{
    for (size_t i = 1; i < symbols->count; i++) {
        if (symbols->items[i - 1].start > symbols->items[i].start) {
            qsort(symbols->items, symbols->count, sizeof *symbols->items, compare_symbols);
            return;
        }
    }
}

/* How well a symbol names the bytes after it. 0 for the linker script's marks of an end. */
static int worth_of(const struct st_named_range *symbol)
{
    static const char *const ends[] = {"_etext",     "_einittext", "_edata",       "_end",
                                       "__bss_stop", "__init_end", "__per_cpu_end"};
    struct st_slice name = st_text_slice(symbol->name);
    assert(name.text);
    if (ST_LIKELY(name.text[0] != '_') || st_slice_starts(name, "__pfx_")) {
        return 2;
    }
    bool is_end = st_slice_ends(name, "text_end") || st_slice_starts(name, "__stop_") ||
                  ((symbol->note & ST_KALLSYMS_DATA) && st_slice_starts(name, "__end_"));
    for (size_t i = 0; i < ST_COUNT(ends); i++) {
        is_end |= st_slice_is(name, ends[i]);
    }
    bool is_start = st_slice_ends(name, "text_start") || st_slice_is(name, "_stext") ||
                    st_slice_is(name, "_text") || st_slice_is(name, "_sinittext");
    return is_end ? 0 : is_start ? 1 : 2;
}

/* With nothing of its owner after it, a symbol is only trusted to the end of its page. */
static uint64_t end_of(const struct st_named_range *symbol, const struct st_named_range *next,
                       uint64_t largest)
{
    if (next && st_kallsyms_owner(next) == st_kallsyms_owner(symbol) &&
        next->start - symbol->start <= largest) {
        return next->start;
    }
    uint64_t page_end = st_min(symbol->start | (PAGE - 1), UINT64_MAX - 1) + 1;
    return next ? st_min(page_end, next->start) : page_end;
}

/* Of the symbols at one address the first good one gets the bytes, as in the kernel's own traces.
 */
static void set_ends(st_named_ranges *symbols, uint64_t largest, bool names_data)
{
    sort_symbols(symbols);
    for (size_t first = 0, next = 0; first < symbols->count; first = next) {
        struct st_named_range *items = symbols->items;
        size_t best = first;
        int best_worth = 0;
        for (; next < symbols->count && items[next].start == items[first].start; next++) {
            items[next].end = items[next].start;
            items[next].skipped = 0;
            int worth =
                names_data || !(items[next].note & ST_KALLSYMS_DATA) ? worth_of(&items[next]) : 0;
            best = worth > best_worth ? next : best;
            best_worth = worth > best_worth ? worth : best_worth;
        }
        struct st_named_range chosen = items[best];
        if (best_worth > 0) {
            chosen.end = end_of(&chosen, next < symbols->count ? &items[next] : NULL, largest);
        }
        items[best] = items[next - 1];
        items[next - 1] = chosen;
    }
}

static bool check_content(const struct kallsyms_reader *reader, struct st_error *err)
{
    if (!reader->has_address && reader->count > 0) {
        return st_fail_as(err, EACCES,
                          "every address is zero, since the kernel hides them; read kallsyms as "
                          "root with kernel.kptr_restrict below 2, or as a user with "
                          "kernel.kptr_restrict=0 and kernel.perf_event_paranoid below 2");
    }
    if (!reader->has_address) {
        return st_fail(err, "no line has the form ADDRESS TYPE NAME of a list of kernel symbols");
    }
    if (reader->first_skipped) {
        st_warn(&reader->request->settings->warner,
                "%s: line %" PRIu64 " is not ADDRESS TYPE NAME; such lines are skipped",
                reader->request->path, reader->first_skipped);
    }
    return true;
}

bool st_kallsyms_read(const struct st_kallsyms_request *request, struct st_kallsyms *out,
                      struct st_error *err)
{
    int fd = open(request->path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0) {
        return st_fail_errno(err, "%s", request->path);
    }
    struct kallsyms_reader reader = {.request = request, .out = out};
    ST_CLEANUP(st_lines_free) struct st_lines lines;
    st_lines_init(&lines, fd);
    bool ok = read_lines(&reader, &lines, err) && check_content(&reader, err);
    close(fd);
    st_map_free(&reader.owner_numbers);
    st_buffer_free(&reader.demangled);
    if (!ok) {
        return st_fail_in(err, "%s", request->path);
    }
    set_ends(&out->core, LARGEST_IN_CORE, reader.has_variables);
    set_ends(&out->loaded, LARGEST_LOADED, true);
    return true;
}

void st_kallsyms_free(struct st_kallsyms *symbols)
{
    st_vec_free(&symbols->core);
    st_vec_free(&symbols->loaded);
    st_vec_free(&symbols->owners);
}
