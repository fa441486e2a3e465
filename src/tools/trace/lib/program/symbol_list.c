/* The symbols of a text file, as nm, readelf or objdump prints them. */
#include <ctype.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/text.h"
#include "io/lines.h"
#include "io/overwrite.h"
#include "tools/trace/lib/program/draft.h"

/* A list has no sections to end a label. Code further away than this is better left unnamed. */
#define LABEL_REACH (64 * ST_KIB)

struct row {
    struct st_listed_symbol symbol;
    struct st_slice name;
    size_t digits;   /* of the address */
    bool is_ignored; /* understood, but it is a file, a section or undefined */
    bool is_from_nm;
};

struct list {
    st_listed_symbols *symbols;
    struct st_arena *arena;
    uint64_t last_code; /* the highest address that is known to be code */
    bool has_code;
    bool has_nm_sizes;
    unsigned xlen;
    uint64_t strange_count;
    uint64_t first_strange;
};

static bool take_hex(struct st_slice *in, uint64_t *value)
{
    struct st_slice word = st_scan_word(in);
    return st_scan_hex(&word, value) && word.length == 0;
}

/* "T name" or "SIZE T name". */
static bool parse_nm(struct st_slice in, struct row *row)
{
    struct st_slice after_size = in;
    struct st_slice letter = st_scan_word(&in);
    if (letter.length > 1 && take_hex(&after_size, &row->symbol.size)) {
        letter = st_scan_word(&in);
    }
    if (letter.length != 1 || !(isalpha((uint8_t)*letter.text) || *letter.text == '?')) {
        return false;
    }

    int lower = tolower((uint8_t)*letter.text);
    row->symbol.kind = strchr("twi", lower)       ? ST_LISTED_CODE
                       : strchr("bdgrsvu", lower) ? ST_LISTED_DATA
                                                  : ST_LISTED_CONSTANT;
    row->symbol.is_label = *letter.text == 't' && row->symbol.size == 0;
    row->symbol.rank = st_listed_rank(false, lower == *letter.text, lower == 'w' || lower == 'v');
    row->is_from_nm = true;
    st_scan_blanks(&in);
    row->name = st_slice_trim(st_scan_until(&in, '\t')); /* nm -l and kallsyms add a column */
    return true;
}

/* "SIZE TYPE BINDING name", where readelf also has "VISIBILITY SECTION" before the name. */
static bool parse_typed(struct st_slice in, struct row *row)
{
    struct st_slice size = st_scan_word(&in);
    bool has_size = st_slice_starts(size, "0x") ? st_scan_hex(&size, &row->symbol.size)
                                                : st_scan_decimal(&size, &row->symbol.size);
    struct st_slice type = st_scan_word(&in);
    struct st_slice binding = st_scan_word(&in);
    bool is_local = st_is_word(binding, "LOCAL");
    bool is_weak = st_is_word(binding, "WEAK");
    if (!has_size || size.length ||
        !(is_local || is_weak || st_is_word(binding, "GLOBAL") || st_is_word(binding, "UNIQUE"))) {
        return false;
    }

    bool is_typed = !st_is_word(type, "NOTYPE");
    bool is_code = st_is_word(type, "FUNC") || st_is_word(type, "IFUNC");
    row->is_ignored = is_typed && !is_code && !st_is_word(type, "OBJECT");
    row->symbol.kind = !is_typed ? ST_LISTED_UNTOLD : is_code ? ST_LISTED_CODE : ST_LISTED_DATA;
    row->symbol.rank = st_listed_rank(is_typed, is_local, is_weak);
    row->symbol.is_label = !is_typed && is_local && row->symbol.size == 0;

    struct st_slice rest = in;
    struct st_slice visibility = st_scan_word(&rest);
    struct st_slice section = st_scan_word(&rest);
    if (section.length &&
        (st_is_word(visibility, "DEFAULT") || st_is_word(visibility, "HIDDEN") ||
         st_is_word(visibility, "PROTECTED") || st_is_word(visibility, "INTERNAL"))) {
        section = st_slice_starts(section, "[") ? st_scan_word(&rest) : section; /* [VARIANT_CC] */
        row->is_ignored |= st_is_word(section, "UND");
        row->symbol.kind = st_is_word(section, "ABS") ? ST_LISTED_CONSTANT : row->symbol.kind;
        in = rest;
    }
    row->name = st_slice_trim(in);
    return true;
}

/* objdump -t: seven columns of flags, the section, a tab, the size and the name. */
static bool parse_objdump(struct st_slice in, struct row *row)
{
    struct st_slice head = st_scan_until(&in, '\t');
    if (head.length < 10 || head.text[0] != ' ' || head.text[8] != ' ' ||
        !strchr("lgu! ", head.text[1]) || !strchr("FfO ", head.text[7]) ||
        !take_hex(&in, &row->symbol.size)) {
        return false;
    }

    struct st_slice section = {head.text + 9, head.length - 9};
    bool is_typed = head.text[7] != ' ';
    bool is_local = head.text[1] == 'l';
    row->is_ignored = head.text[6] == 'd' || st_is_word(section, "*UND*");
    row->symbol.kind = st_is_word(section, "*ABS*") ? ST_LISTED_CONSTANT
                       : !is_typed                  ? ST_LISTED_UNTOLD
                       : head.text[7] == 'F'        ? ST_LISTED_CODE
                                                    : ST_LISTED_DATA;
    row->symbol.rank = st_listed_rank(is_typed, is_local, head.text[2] == 'w');
    row->symbol.is_label = !is_typed && is_local && row->symbol.size == 0;
    st_scan_blanks(&in);
    st_scan_literal(&in, ".hidden ");
    row->name = st_slice_trim(in);
    return true;
}

/* Takes readelf's "12:", if it is there, and the address. */
static bool take_address(struct st_slice *in, struct row *row)
{
    struct st_slice word = st_scan_word(in);
    struct st_slice number = word;
    uint64_t ignored;
    if (st_scan_decimal(&number, &ignored) && st_is_word(number, ":")) {
        word = st_scan_word(in);
    }
    row->digits = word.length;
    return word.length > 1 && st_scan_hex(&word, &row->symbol.start) && word.length == 0;
}

static bool parse_row(struct st_slice in, struct row *row)
{
    static bool (*const parsers[])(struct st_slice, struct row *) = {
        parse_typed,
        parse_objdump,
        parse_nm,
    };
    for (size_t i = 0; i < ST_COUNT(parsers); i++) {
        struct row tried = *row;
        if (parsers[i](in, &tried)) {
            *row = tried;
            return true;
        }
    }
    return false;
}

/* False when memory is out. Titles and undefined symbols have no address, and pass in silence. */
static bool add_line(struct list *list, struct st_slice line, uint64_t number)
{
    struct row row = {0};
    if (!take_address(&line, &row)) {
        return true;
    }
    if (!parse_row(line, &row)) {
        list->first_strange = list->strange_count++ ? list->first_strange : number;
        return true;
    }

    list->xlen = row.digits == 8 ? 32 : row.digits == 16 ? 64 : list->xlen;
    list->has_nm_sizes |= !row.is_from_nm || row.symbol.size > 0;
    if (!row.is_ignored && (row.symbol.kind == ST_LISTED_CODE || st_slice_starts(row.name, "$x"))) {
        list->last_code = st_max(list->last_code, row.symbol.start);
        list->has_code = true;
    }
    if (row.is_ignored || st_listed_is_marker(row.name)) {
        return true;
    }
    if (row.symbol.size == 0 && st_listed_is_bound(row.name)) {
        row.symbol.kind = ST_LISTED_BOUND;
    }
    row.symbol.limit = row.symbol.start + st_min(LABEL_REACH, UINT64_MAX - row.symbol.start);
    row.symbol.name = st_untyped_new(list->arena, row.name);
    return row.symbol.name && st_vec_push(list->symbols, row.symbol);
}

static bool read_lines(int fd, struct list *list, struct st_error *err)
{
    struct st_lines lines;
    st_lines_init(&lines, fd);

    bool ok = true;
    struct st_slice line;
    for (enum st_line_status status;
         ok && (status = st_lines_next_plain(&lines, &line, err)) != ST_LINE_END;) {
        ok = status != ST_LINE_FAILED;
        if (status == ST_LINE_TOO_LONG) {
            ok = st_fail_in(err, "line %llu", (unsigned long long)lines.number);
        } else if (status == ST_LINE) {
            ok = add_line(list, line, lines.number) || st_fail_memory(err);
        }
    }
    st_lines_free(&lines);
    return ok;
}

/* A label of no type is code up to the first thing after the last function that is not. */
static void settle_labels(const struct list *list)
{
    uint64_t code_end = UINT64_MAX;
    ST_VEC_EACH (symbol, list->symbols) {
        bool ends_code = symbol->kind == ST_LISTED_DATA || symbol->kind == ST_LISTED_BOUND;
        if (ends_code && list->has_code && symbol->start > list->last_code) {
            code_end = st_min(code_end, symbol->start);
        }
    }
    ST_VEC_EACH (symbol, list->symbols) {
        if (symbol->kind == ST_LISTED_UNTOLD) {
            symbol->kind = symbol->start < code_end ? ST_LISTED_CODE : ST_LISTED_DATA;
        }
        symbol->is_label &= list->has_nm_sizes; /* plain nm shows a static function the same way */
    }
}

bool st_listed_from_list(const char *path, const struct st_warner *warner, struct st_arena *arena,
                         st_listed_symbols *out, unsigned *xlen, struct st_error *err)
{
    int fd = st_open_input(path);
    if (fd < 0) {
        return st_fail_errno(err, "%s", path);
    }
    char magic[4];
    if (pread(fd, magic, sizeof magic, 0) == sizeof magic && memcmp(magic, "\177ELF", 4) == 0) {
        close(fd);
        return st_fail(err, "%s: this is an ELF file, not a list of symbols; give it to --elf",
                       path);
    }
    struct list list = {.symbols = out, .arena = arena};
    bool ok = read_lines(fd, &list, err);
    close(fd);
    if (!ok) {
        return st_fail_in(err, "%s", path);
    }
    if (out->count == 0) {
        return st_fail(err,
                       "%s: no line is a symbol; each must begin with its address, as those of "
                       "nm, readelf -sW and objdump -t do",
                       path);
    }

    if (list.strange_count > 0) {
        st_warn(warner, "%s:%llu: this line has an address but no symbol (%llu such in all)", path,
                (unsigned long long)list.first_strange, (unsigned long long)list.strange_count);
    }
    settle_labels(&list);
    *xlen = list.xlen;
    return true;
}
