#include "formats/breakpad/breakpad.h"

#include <inttypes.h>

#include "base/scan.h"
#include "formats/elf/notes.h"
#include "io/lines.h"

#define MIN_MODULE_ID 32
#define HEAD_LINE_SIZE 256
#define NO_BREAK_SPACE 0xa0 /* its last byte in UTF-8 */

/* Turning one function's records into lines and scopes. */

/* The call that is open at one depth. */
struct breakpad_inline_level {
    const struct st_breakpad_call *call;
    uint32_t parent; /* the scope under which `scope` was made; 0 before that */
    uint32_t scope;
};

/*
 * An INLINE record gives a depth and no parent, and Mozilla's writer merges calls that have
 * different parents into one record. So the chain at each address is read off the ranges there.
 */
struct breakpad_sweep {
    const struct st_breakpad *self;
    struct st_sketch *sketch;
    struct breakpad_inline_level levels[ST_FUNCTION_LIST_MAX_DEPTH];
    size_t level_count;
};

static uint32_t file_numbered(const struct st_breakpad *self, struct st_sketch *sketch,
                              uint32_t number)
{
    return st_sketch_file(sketch, 0, (uint32_t)st_map_get(&self->files, number));
}

static void open_call(struct breakpad_sweep *sweep, const struct st_breakpad_call *call)
{
    while (sweep->level_count <= call->depth) {
        sweep->levels[sweep->level_count++] = (struct breakpad_inline_level){0};
    }
    sweep->levels[call->depth] = (struct breakpad_inline_level){.call = call};
}

/* The innermost scope at `at`. It lowers *end to where the chain next changes. */
static uint32_t scope_at(struct breakpad_sweep *sweep, uint32_t at, uint32_t *end)
{
    uint32_t scope = sweep->sketch->scope;
    for (struct breakpad_inline_level *level = sweep->levels;
         level < sweep->levels + sweep->level_count; level++) {
        const struct st_breakpad_call *call = level->call;
        if (!call || call->range.end <= at) {
            break;
        }
        if (level->parent != scope) {
            uint32_t name = (uint32_t)st_map_get(&sweep->self->origins, call->origin);
            uint32_t file = file_numbered(sweep->self, sweep->sketch, call->range.file);
            level->parent = scope;
            level->scope = st_sketch_call(sweep->sketch, scope, name, file, call->range.line);
        }
        scope = level->scope;
        *end = (uint32_t)st_min(*end, call->range.end);
    }
    return scope;
}

static void add_calls(const struct st_breakpad *self, const struct st_listed_function *function,
                      const struct st_breakpad_body *body, struct st_sketch *sketch)
{
    struct breakpad_sweep sweep;
    sweep.self = self;
    sweep.sketch = sketch;
    sweep.level_count = 0;

    const struct st_breakpad_call *calls = self->calls.items;
    size_t next = body[0].first_call;
    for (uint32_t at = 0, end; at < function->size; at = end) {
        while (next < body[1].first_call && calls[next].range.start <= at) {
            open_call(&sweep, &calls[next++]);
        }
        end = next < body[1].first_call ? calls[next].range.start : function->size;
        uint32_t scope = scope_at(&sweep, at, &end);
        st_sketch_range(sketch, scope, function->elf_addr + at, end - at);
    }
}

static bool describe(const struct st_function_list *function_list,
                     const struct st_listed_function *function, struct st_sketch *sketch,
                     struct st_error *err)
{
    (void)err; /* all records were checked when they were read */
    const struct st_breakpad *self = (const struct st_breakpad *)function_list;
    const struct st_breakpad_body *body = &self->bodies.items[function->place - 1];
    for (size_t i = body[0].first_line; i < body[1].first_line; i++) {
        const struct st_breakpad_range *line = &self->lines.items[i];
        st_sketch_line(sketch, function->elf_addr + line->start,
                       file_numbered(self, sketch, line->file), line->line);
        if (i + 1 == body[1].first_line || line[1].start > line->end) {
            st_sketch_line(sketch, function->elf_addr + line->end, 0, 0);
        }
    }
    add_calls(self, function, body, sketch);
    return true;
}

/* Reading the records of a symbol file. */

struct breakpad_parser {
    struct st_breakpad *self;
    bool has_module;
    bool has_function; /* the last FUNC, which line and INLINE records belong to */
    uint64_t function_addr;
    struct st_map unwound_sizes; /* of the code that each STACK CFI INIT record is for */
    bool is_too_deep;
    bool out_of_memory;
};

static bool is_module_record(struct st_slice line)
{
    if (!st_is_word(st_scan_word(&line), "MODULE")) {
        return false;
    }
    st_scan_word(&line);
    st_scan_word(&line);
    struct st_slice id = st_scan_word(&line);
    return id.length >= MIN_MODULE_ID && st_is_hex_digit(id.text[0]);
}

/* `MODULE SYSTEM MACHINE ID NAME`. The bases are the lowest that GNU ld, gold or lld choose. */
static uint64_t least_image_base(struct st_slice record)
{
    st_scan_word(&record);
    st_scan_word(&record);
    struct st_slice machine = st_scan_word(&record);
    st_scan_word(&record);

    const char *suffix = memmem(record.text, record.length, ".so", 3);
    if (suffix && (suffix + 3 == record.text + record.length || suffix[3] == '.')) {
        return 0;
    }
    bool starts_high =
        st_is_word(machine, "x86_64") || st_is_word(machine, "x86") || st_is_word(machine, "arm64");
    return starts_high ? 2 * ST_MIB : 32 * ST_KIB;
}

static void take_code_id(struct st_slice in, struct st_build_id *id)
{
    struct st_build_id found;
    bool ok =
        st_is_word(st_scan_word(&in), "CODE_ID") && st_build_id_parse(&found, st_scan_word(&in));
    *id = ok ? found : *id;
}

/* Looks through whole lines. Keeping only ASCII undoes a byte order mark and UTF-16 well enough. */
static bool read_head(const uint8_t *bytes, size_t size, struct st_build_id *id)
{
    char text[HEAD_LINE_SIZE + ST_SLACK] = {0};
    struct st_slice line = {text, 0};
    bool has_module = false;
    *id = (struct st_build_id){0};
    for (struct st_slice in = {(const char *)bytes, size}; in.length > 0;) {
        if (st_scan_colour(&in)) {
            continue;
        }
        uint8_t byte = (uint8_t)in.text[0] == NO_BREAK_SPACE ? ' ' : (uint8_t)in.text[0];
        st_scan_drop(&in, 1);
        if (byte == '\n' || byte == '\r') {
            has_module |= is_module_record(line);
            if (has_module && st_is_word(st_scan_word(&line), "INFO")) {
                take_code_id(line, id);
            }
            line = (struct st_slice){text, 0};
        } else if (byte > 0 && byte < 0x80 && line.length < HEAD_LINE_SIZE) {
            text[line.length++] = (char)byte;
        }
    }
    return has_module;
}

bool st_breakpad_has_magic(const uint8_t *bytes, size_t size)
{
    struct st_build_id unused;
    return read_head(bytes, size, &unused);
}

bool st_breakpad_build_id(const uint8_t *bytes, size_t size, struct st_build_id *id)
{
    return read_head(bytes, size, id) && id->size > 0;
}

static bool ends_field(const struct st_slice *in)
{
    return in->length == 0 || st_is_blank(in->text[0]);
}

static bool take_hex(struct st_slice *in, uint64_t *value)
{
    st_scan_blanks(in);
    return st_scan_hex(in, value) && ends_field(in);
}

/* Some writers print a line or a file that they do not know as -1. */
static bool take_number(struct st_slice *in, uint32_t *value)
{
    uint64_t number = 0;
    st_scan_blanks(in);
    bool is_negative = st_scan_literal(in, "-");
    bool ok = st_scan_decimal(in, &number) && number <= UINT32_MAX && ends_field(in);
    *value = is_negative ? UINT32_MAX : (uint32_t)number;
    return ok;
}

static bool take_position(struct st_slice *in, struct st_breakpad_range *range)
{
    bool ok = take_number(in, &range->line) && take_number(in, &range->file);
    range->line = range->line == UINT32_MAX ? 0 : range->line;
    return ok;
}

static bool take_range(const struct breakpad_parser *parser, struct st_slice *in,
                       struct st_breakpad_range *range)
{
    uint64_t elf_addr;
    uint64_t size;
    if (!take_hex(in, &elf_addr) || !take_hex(in, &size) || size > UINT64_MAX - elf_addr) {
        return false;
    }
    uint64_t base = parser->function_addr;
    range->start = (uint32_t)st_min(st_max(elf_addr, base) - base, UINT32_MAX);
    range->end = (uint32_t)st_min(st_max(elf_addr + size, base) - base, UINT32_MAX);
    return true;
}

/* A name is the rest of its line. */
static uint32_t add_name(struct breakpad_parser *parser, struct st_slice rest)
{
    struct st_buffer *strings = &parser->self->strings;
    struct st_slice name = st_slice_trim(rest);
    size_t offset = strings->bytes.count;
    st_put_bytes(strings, name.text, name.length);
    st_put_char(strings, '\0');
    parser->out_of_memory |= strings->failed || offset > UINT32_MAX;
    return (uint32_t)offset;
}

static bool define(struct breakpad_parser *parser, struct st_slice in, struct st_map *names)
{
    uint32_t number;
    if (!take_number(&in, &number)) {
        return false;
    }
    uint32_t name = add_name(parser, in);
    parser->out_of_memory = parser->out_of_memory || !st_map_put(names, number, name);
    return true;
}

static bool parse_file(struct breakpad_parser *parser, struct st_slice in)
{
    return define(parser, in, &parser->self->files);
}

static bool parse_origin(struct breakpad_parser *parser, struct st_slice in)
{
    return define(parser, in, &parser->self->origins);
}

static void start_body(struct breakpad_parser *parser)
{
    struct st_breakpad *self = parser->self;
    struct st_breakpad_body body = {self->lines.count, self->calls.count};
    parser->out_of_memory |= !st_vec_push(&self->bodies, body);
}

/* `[m] ADDRESS [SIZE] PARAMETER_SIZE NAME`. The m says that other functions share the code. */
static bool parse_symbol(struct breakpad_parser *parser, struct st_slice in, bool is_function)
{
    struct st_slice rest = in;
    in = st_is_word(st_scan_word(&rest), "m") ? rest : in;
    struct st_listed_function function = {0};
    uint64_t size = 0;
    uint64_t parameter_size;
    if (!take_hex(&in, &function.elf_addr) || (is_function && !take_hex(&in, &size)) ||
        size > UINT32_MAX || !take_hex(&in, &parameter_size)) {
        return false;
    }

    function.size = (uint32_t)size;
    function.name = add_name(parser, in);
    parser->has_function = is_function;
    parser->function_addr = function.elf_addr;
    if (is_function) {
        start_body(parser);
        parser->self->has_functions = true;
        function.place = parser->self->bodies.count;
    }
    parser->out_of_memory |= !st_vec_push(&parser->self->function_list.functions, function);
    return true;
}

static bool parse_function(struct breakpad_parser *parser, struct st_slice in)
{
    return parse_symbol(parser, in, true);
}

static bool parse_public(struct breakpad_parser *parser, struct st_slice in)
{
    return parse_symbol(parser, in, false);
}

/* `ADDRESS SIZE LINE FILE` */
static bool parse_line(struct breakpad_parser *parser, struct st_slice in)
{
    struct st_breakpad_range range;
    if (!parser->has_function || !take_range(parser, &in, &range) || !take_position(&in, &range)) {
        return false;
    }
    parser->out_of_memory |= range.start < range.end && !st_vec_push(&parser->self->lines, range);
    return in.length == 0;
}

/* `DEPTH CALL_LINE CALL_FILE ORIGIN (ADDRESS SIZE)...` */
static bool parse_inline(struct breakpad_parser *parser, struct st_slice in)
{
    struct st_breakpad_call call;
    if (!parser->has_function || !take_number(&in, &call.depth) ||
        !take_position(&in, &call.range) || !take_number(&in, &call.origin)) {
        return false;
    }
    if (call.depth >= ST_FUNCTION_LIST_MAX_DEPTH) {
        parser->is_too_deep = true;
        return false;
    }
    do {
        if (!take_range(parser, &in, &call.range)) {
            return false;
        }
        parser->out_of_memory |=
            call.range.start < call.range.end && !st_vec_push(&parser->self->calls, call);
    } while (in.length > 0);
    return true;
}

static bool parse_info(struct breakpad_parser *parser, struct st_slice in)
{
    take_code_id(in, &parser->self->build_id);
    return true;
}

/* `CFI INIT ADDRESS SIZE RULES`. The rules are left to cfi.c. */
static bool parse_stack(struct breakpad_parser *parser, struct st_slice in)
{
    uint64_t elf_addr;
    uint64_t size;
    if (st_is_word(st_scan_word(&in), "CFI") && st_is_word(st_scan_word(&in), "INIT") &&
        take_hex(&in, &elf_addr) && take_hex(&in, &size) && size > 0 && size <= UINT32_MAX) {
        parser->out_of_memory |= !st_map_put(&parser->unwound_sizes, elf_addr, size);
    }
    return true;
}

/* A PUBLIC record has no size, so it would also name the static functions that follow it. */
static void size_public_symbols(struct breakpad_parser *parser)
{
    ST_VEC_EACH (function, &parser->self->function_list.functions) {
        if (function->place == 0) {
            function->size = (uint32_t)st_map_get(&parser->unwound_sizes, function->elf_addr);
        }
    }
    st_map_free(&parser->unwound_sizes);
}

static const struct breakpad_record {
    const char *keyword;
    bool (*parse)(struct breakpad_parser *parser, struct st_slice rest);
} records[] = {
    {"INLINE", parse_inline},        {"FUNC", parse_function}, {"PUBLIC", parse_public},
    {"INLINE_ORIGIN", parse_origin}, {"FILE", parse_file},     {"INFO", parse_info},
    {"STACK", parse_stack},
};

/* Lines before MODULE and records of other kinds are skipped. */
static bool parse_record(struct breakpad_parser *parser, struct st_slice line, struct st_error *err)
{
    if (!parser->has_module) {
        parser->has_module = is_module_record(line);
        parser->self->least_image_base = parser->has_module ? least_image_base(line) : 0;
        return true;
    }

    uint64_t elf_addr;
    struct st_slice rest = line;
    if (take_hex(&rest, &elf_addr)) {
        return parse_line(parser, line) ||
               st_fail(err, parser->has_function ? "a malformed line record"
                                                 : "a line record that follows no FUNC");
    }

    rest = line;
    struct st_slice keyword = st_scan_word(&rest);
    for (size_t i = 0; i < ST_COUNT(records); i++) {
        if (st_is_word(keyword, records[i].keyword)) {
            return records[i].parse(parser, rest) ||
                   (parser->is_too_deep
                        ? st_fail(err, "inlined calls nest more than %d deep",
                                  ST_FUNCTION_LIST_MAX_DEPTH)
                        : st_fail(err, "a malformed %s record", records[i].keyword));
        }
    }
    return !is_module_record(line) || st_fail(err, "a second MODULE; a file holds one");
}

static bool take_record(void *context, struct st_slice line, struct st_error *err)
{
    struct breakpad_parser *parser = context;
    return parse_record(parser, line, err) && (!parser->out_of_memory || st_fail_memory(err));
}

static int compare_ranges(const void *left, const void *right)
{
    const struct st_breakpad_range *a = left;
    const struct st_breakpad_range *b = right;
    return st_compare(a->start, b->start);
}

/* Sorts records that begin with a range. */
static void sort_ranges(void *records_start, size_t first, size_t end, size_t size)
{
    for (size_t i = first + 1; i < end; i++) {
        char *record = (char *)records_start + i * size;
        if (compare_ranges(record - size, record) > 0) {
            qsort((char *)records_start + first * size, end - first, size, compare_ranges);
            return;
        }
    }
}

static void sort_bodies(struct st_breakpad *self)
{
    for (size_t i = 1; i < self->bodies.count; i++) {
        const struct st_breakpad_body *body = &self->bodies.items[i - 1];
        sort_ranges(self->lines.items, body[0].first_line, body[1].first_line,
                    sizeof *self->lines.items);
        sort_ranges(self->calls.items, body[0].first_call, body[1].first_call,
                    sizeof *self->calls.items);
    }
}

static void free_records(struct st_function_list *function_list)
{
    struct st_breakpad *self = (struct st_breakpad *)function_list;
    st_vec_free(&self->bodies);
    st_vec_free(&self->lines);
    st_vec_free(&self->calls);
    st_map_free(&self->files);
    st_map_free(&self->origins);
    st_buffer_free(&self->strings);
    st_lazy_section_free(&self->names);
}

struct breakpad_input {
    const struct st_file *file;
    uint64_t offset;
};

static bool read_on(void *context, void *to, size_t size, size_t *produced, struct st_error *err)
{
    struct breakpad_input *self = context;
    *produced = st_min(size, self->file->size - self->offset);
    self->offset += *produced;
    return st_file_read(self->file, self->offset - *produced, to, *produced, err);
}

bool st_breakpad_each_record(const struct st_file *file, st_breakpad_visitor *visit, void *context,
                             struct st_error *err)
{
    ST_CLEANUP(st_lines_free) struct st_lines lines;
    st_lines_init_from(&lines, (struct st_byte_source){read_on, &(struct breakpad_input){file, 0}});
    for (;;) {
        struct st_slice line;
        enum st_line_status status = st_lines_next_plain(&lines, &line, err);
        if (status == ST_LINE_END || status == ST_LINE_FAILED) {
            return status == ST_LINE_END;
        }
        if (status != ST_LINE || !visit(context, st_slice_trim(line), err)) {
            return err->code != ENOMEM && st_fail_in(err, "line %" PRIu64, lines.number);
        }
    }
}

bool st_breakpad_read(struct st_breakpad *breakpad, const struct st_file *file,
                      struct st_error *err)
{
    breakpad->function_list.names = &breakpad->names;
    breakpad->function_list.describe = describe;
    breakpad->function_list.close = free_records;

    struct breakpad_parser parser = {.self = breakpad};
    st_put_char(&breakpad->strings, '\0');
    bool ok = st_breakpad_each_record(file, take_record, &parser, err);
    size_public_symbols(&parser);
    start_body(&parser);
    if (!ok || parser.out_of_memory || breakpad->strings.failed) {
        return ok && st_fail_memory(err);
    }

    sort_bodies(breakpad);
    struct st_slice strings = st_buffer_slice(&breakpad->strings);
    st_lazy_section_wrap(&breakpad->names, "names", strings.text, strings.length);
    return parser.has_module || st_fail(err, "its MODULE record is malformed");
}
