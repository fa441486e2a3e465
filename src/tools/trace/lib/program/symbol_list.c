/* The symbols of a text file, as nm, readelf or objdump prints them. */
#include <ctype.h>
#include <unistd.h>

#include "base/buffer.h"
#include "io/lines.h"
#include "io/overwrite.h"
#include "tools/trace/lib/program/symbols.h"

/* A list has no sections to end a label. Code further away than this is better left unnamed. */
#define LABEL_REACH (64 * ST_KIB)

enum listed_kind {
    LISTED_CODE,
    LISTED_DATA,
    LISTED_END_OF_CODE, /* such as _etext */
    LISTED_CONSTANT,    /* it can only be found by name */
    LISTED_UNTYPED,     /* code or data, which the other symbols will show */
};

struct listed_symbol {
    uint64_t start;
    uint64_t size;
    uint32_t name; /* an offset in the list's names */
    uint8_t kind;
    uint8_t rank;
};

struct list_row {
    struct listed_symbol symbol;
    struct st_slice name;
    size_t digits;   /* of the address */
    bool is_ignored; /* understood, but it is a file, a section or undefined */
    bool is_from_nm;
};

struct symbol_list {
    ST_VEC(struct listed_symbol) symbols;
    struct st_buffer names;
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
static bool parse_nm(struct st_slice in, struct list_row *row)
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
    row->symbol.kind = strchr("twi", lower)       ? LISTED_CODE
                       : strchr("bdgrsvu", lower) ? LISTED_DATA
                                                  : LISTED_CONSTANT;
    row->symbol.rank = st_symbol_rank(false, lower == *letter.text, lower == 'w' || lower == 'v');
    row->is_from_nm = true;
    st_scan_blanks(&in);
    row->name = st_slice_trim(st_scan_until(&in, '\t')); /* nm -l and kallsyms add a column */
    return true;
}

/* "SIZE TYPE BINDING name", where readelf also has "VISIBILITY SECTION" before the name. */
static bool parse_typed(struct st_slice in, struct list_row *row)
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
    row->symbol.kind = !is_typed ? LISTED_UNTYPED : is_code ? LISTED_CODE : LISTED_DATA;
    row->symbol.rank = st_symbol_rank(is_typed, is_local, is_weak);

    struct st_slice rest = in;
    struct st_slice visibility = st_scan_word(&rest);
    struct st_slice section = st_scan_word(&rest);
    if (section.length &&
        (st_is_word(visibility, "DEFAULT") || st_is_word(visibility, "HIDDEN") ||
         st_is_word(visibility, "PROTECTED") || st_is_word(visibility, "INTERNAL"))) {
        section = st_slice_starts(section, "[") ? st_scan_word(&rest) : section; /* [VARIANT_CC] */
        row->is_ignored |= st_is_word(section, "UND");
        row->symbol.kind = st_is_word(section, "ABS") ? LISTED_CONSTANT : row->symbol.kind;
        in = rest;
    }
    row->name = st_slice_trim(in);
    return true;
}

/* objdump -t: seven columns of flags, the section, a tab, the size and the name. */
static bool parse_objdump(struct st_slice in, struct list_row *row)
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
    row->symbol.kind = st_is_word(section, "*ABS*") ? LISTED_CONSTANT
                       : !is_typed                  ? LISTED_UNTYPED
                       : head.text[7] == 'F'        ? LISTED_CODE
                                                    : LISTED_DATA;
    row->symbol.rank = st_symbol_rank(is_typed, is_local, head.text[2] == 'w');
    st_scan_blanks(&in);
    st_scan_literal(&in, ".hidden ");
    row->name = st_slice_trim(in);
    return true;
}

/* Takes readelf's "12:", if it is there, and the address. */
static bool take_address(struct st_slice *in, struct list_row *row)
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

static bool parse_row(struct st_slice in, struct list_row *row)
{
    static bool (*const parsers[])(struct st_slice, struct list_row *) = {
        parse_typed,
        parse_objdump,
        parse_nm,
    };
    for (size_t i = 0; i < ST_COUNT(parsers); i++) {
        struct list_row tried = *row;
        if (parsers[i](in, &tried)) {
            *row = tried;
            return true;
        }
    }
    return false;
}

/* False when memory is out. Titles and undefined symbols have no address, and pass in silence. */
static bool add_line(struct symbol_list *list, struct st_slice line, uint64_t number)
{
    struct list_row row = {0};
    if (!take_address(&line, &row)) {
        return true;
    }
    if (!parse_row(line, &row)) {
        list->first_strange = list->strange_count++ ? list->first_strange : number;
        return true;
    }

    list->xlen = row.digits == 8 ? 32 : row.digits == 16 ? 64 : list->xlen;
    list->has_nm_sizes |= !row.is_from_nm || row.symbol.size > 0;
    if (!row.is_ignored && (row.symbol.kind == LISTED_CODE || st_slice_starts(row.name, "$x"))) {
        list->last_code = st_max(list->last_code, row.symbol.start);
        list->has_code = true;
    }
    if (row.is_ignored || st_symbol_name_is_marker(row.name)) {
        return true;
    }
    if (row.symbol.size == 0 && st_marks_end_of_code(row.name)) {
        row.symbol.kind = LISTED_END_OF_CODE;
    }
    row.symbol.name = (uint32_t)list->names.bytes.count;
    st_put_bytes(&list->names, row.name.text, row.name.length);
    st_put_char(&list->names, '\0');
    return !list->names.failed && list->names.bytes.count <= UINT32_MAX &&
           st_vec_push(&list->symbols, row.symbol);
}

static bool read_lines(int fd, struct symbol_list *list, struct st_error *err)
{
    ST_CLEANUP(st_lines_free) struct st_lines lines;
    st_lines_init(&lines, fd);

    struct st_slice line;
    enum st_line_status status;
    while ((status = st_lines_next_plain(&lines, &line, err)) == ST_LINE) {
        if (!add_line(list, line, lines.number)) {
            return st_fail_memory(err);
        }
    }
    return status == ST_LINE_TOO_LONG
               ? st_fail_in(err, "line %llu", (unsigned long long)lines.number)
               : status == ST_LINE_END;
}

/* A label of no type is code up to the first thing after the last function that is not. */
static void classify_labels(const struct symbol_list *list)
{
    uint64_t code_end = UINT64_MAX;
    ST_VEC_EACH (symbol, &list->symbols) {
        bool ends_code = symbol->kind == LISTED_DATA || symbol->kind == LISTED_END_OF_CODE;
        if (ends_code && list->has_code && symbol->start > list->last_code) {
            code_end = st_min(code_end, symbol->start);
        }
    }
    ST_VEC_EACH (symbol, &list->symbols) {
        if (symbol->kind == LISTED_UNTYPED) {
            symbol->kind = symbol->start < code_end ? LISTED_CODE : LISTED_DATA;
        }
        if (!list->has_nm_sizes) {
            symbol->rank += ST_RANK_TYPED; /* plain nm shows a static function as it does a label */
        }
    }
}

static bool read_list(const char *path, struct symbol_list *list, struct st_error *err)
{
    int fd = st_open_input(path);
    if (fd < 0) {
        return st_fail_errno(err, "%s", path);
    }
    uint8_t magic[SELFMAG];
    if (pread(fd, magic, sizeof magic, 0) == sizeof magic &&
        st_elf_has_magic(magic, sizeof magic)) {
        close(fd);
        return st_fail(err, "%s: this is an ELF file, not a list of symbols; give it to --elf",
                       path);
    }
    bool ok = read_lines(fd, list, err);
    close(fd);
    if (!ok) {
        return st_fail_in(err, "%s", path);
    }
    if (list->symbols.count == 0) {
        return st_fail(err,
                       "%s: no line is a symbol; each must begin with its address, as those of "
                       "nm, readelf -sW and objdump -t do",
                       path);
    }
    classify_labels(list);
    return true;
}

/* Code and data share one table, since each ends the other's labels. Constants end none. */
static enum st_space space_of(const struct listed_symbol *symbol)
{
    return symbol->kind == LISTED_CONSTANT ? ST_SPACE_DATA : ST_SPACE_CODE;
}

static uint64_t reach_of(const struct listed_symbol *symbol)
{
    uint64_t size = symbol->kind == LISTED_CONSTANT ? 0 : symbol->size ?: LABEL_REACH;
    return st_min(size, UINT64_MAX - symbol->start);
}

static bool build_table(const struct symbol_list *list, struct st_module *module,
                        enum st_space space, struct st_symbol_table *table)
{
    st_regions regions = {0};
    bool ok = true;
    ST_VEC_EACH (listed, &list->symbols) {
        ok = ok && (space_of(listed) != space ||
                    st_regions_add(&regions, listed->start, reach_of(listed) ?: 1));
    }
    ok = st_module_set_layout(module, space, &regions) && ok;

    const struct st_layout *layout = st_module_layout(module, space);
    struct st_span recent = st_layout_span(layout, 0);
    ST_AUTO_FREE st_symbols symbols = {0};
    ST_VEC_EACH (listed, &list->symbols) {
        struct st_symbol symbol = {.name = listed->name, .rank = listed->rank};
        if (ok && space_of(listed) == space &&
            st_layout_find(layout, listed->start, &symbol.start)) {
            symbol.end = st_layout_clamp(layout, &recent, listed->start + reach_of(listed));
            symbol.flags |= listed->size ? 0 : ST_SYMBOL_UNSIZED;
            symbol.flags |= listed->kind == LISTED_CODE ? 0 : ST_SYMBOL_DATA;
            ok = st_vec_push(&symbols, symbol);
        }
    }
    return ok && st_symbol_table_build(table, &symbols, layout->size, &module->arena);
}

/* The state behind st_module.format. */
struct list_module {
    struct st_symbol_table tables[ST_SPACES];
    struct st_lazy_section names;
};

static bool load_symbols(struct st_module *module, enum st_space space,
                         struct st_symbol_table *table)
{
    struct list_module *self = module->format;
    *table = self->tables[space];
    table->names[0] = &self->names;
    return true;
}

static bool fill_module(struct st_module *module, const struct symbol_list *list)
{
    static const struct st_module_ops ops = {.load_symbols = load_symbols};
    struct st_slice names = st_buffer_slice(&list->names);
    struct list_module *self = st_arena_new(&module->arena, struct list_module, 1);
    char *kept = st_arena_copy(&module->arena, names.text, names.length);
    if (!self || !kept) {
        return false;
    }
    st_lazy_section_wrap(&self->names, "the list of symbols", kept, names.length);
    module->format = self;
    module->ops = &ops;
    return build_table(list, module, ST_SPACE_CODE, &self->tables[ST_SPACE_CODE]) &&
           build_table(list, module, ST_SPACE_DATA, &self->tables[ST_SPACE_DATA]);
}

struct st_module *st_symbol_list_open(const char *path, const struct st_settings *settings,
                                      unsigned *xlen, struct st_error *err)
{
    struct symbol_list list = {0};
    struct st_module *module =
        read_list(path, &list, err) ? st_module_new(path, NULL, settings, err) : NULL;
    if (module && !fill_module(module, &list)) {
        st_fail_memory(err);
        st_module_close(module);
        module = NULL;
    }
    if (module && list.strange_count > 0) {
        st_warn(&settings->warner,
                "%s:%llu: this line has an address but no symbol (%llu such in all)", path,
                (unsigned long long)list.first_strange, (unsigned long long)list.strange_count);
    }
    *xlen = module ? list.xlen : 0;
    st_vec_free(&list.symbols);
    st_buffer_free(&list.names);
    return module;
}
