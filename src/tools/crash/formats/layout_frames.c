#include "tools/crash/formats/layout_frames.h"

#include "tools/crash/formats/backtrace.h"

#define LARGEST_PROGRAM (1ULL << 40)
#define MOST_REVERSED 1024 /* frames, each of which moves all the others */
#define LONGEST_CALL 4     /* of the machines whose handlers move the fault's own pc back */
#define RUST_HASH_DIGITS 16
#define FIRST_EXCEPTION_RETURN 0xffffff00 /* Cortex-M's values of lr for leaving a handler */
#define LOWEST_CODE 0x10000
#define MOST_NAMED 256 /* frames of a list, which each name is sought among */
#define MOST_LINES_AMID_NAMES 2

/* One entry of a list: "0xPC", ESP-IDF's "0xPC:0xSP", or Seastar's "PATH+0xOFFSET". */
static bool take_entry(struct st_slice *list, struct st_slice *path, uint64_t *number)
{
    struct st_slice left = *list;
    st_scan_blanks(&left);
    *path = (struct st_slice){0};
    if (!st_match(&left, "0x%x", number)) {
        struct st_slice word = st_scan_word(&left);
        if (!st_match_last(&word, "+0x", "%x", number) || word.length == 0) {
            return false;
        }
        *path = word;
    } else if (st_match(&left, ":0x")) {
        /* Some versions put no blank after the first entry. */
        st_scan_drop(&left, st_min(left.length, strlen("3ffb0000")));
    }
    *list = left;
    return true;
}

bool st_layout_rest_fits(const struct st_layout_row *row, const struct st_fields *fields)
{
    struct st_slice rest = fields->texts[ST_FIELD_REST];
    struct st_backtrace_line frame;
    struct st_slice path;
    uint64_t number;
    if (row->role == ST_ROW_LIST) {
        /* A heading as common as "Backtrace:" needs ESP-IDF's pairs. */
        bool needs_pairs = st_slice_starts(st_slice_of(row->template), "Backtrace:");
        return needs_pairs ? st_match(&rest, "0x%x:0x%x", NULL, NULL)
                           : take_entry(&rest, &path, &number);
    }
    return !rest.text || (st_parse_backtrace_line(rest, &frame) && frame.pc);
}

void st_layout_begin_thread(struct st_log_parser *parser, uint64_t tid, struct st_slice name,
                            bool crashed)
{
    struct st_layout_state *state = parser->state;
    struct st_crash *crash = &parser->parsed.crash;

    /* The fault's own line is a frame only as long as no thread follows, which has it too. */
    if (state->has_fault && state->stack_size == 0 && !parser->role) {
        crash->threads.count = 0;
        parser->parsed.starts_with_fault = false;
    }
    st_parser_add_thread(parser, tid, name, crashed);
    state->has_fault = false;
    state->is_in_stack = true;
    state->stack_size = 0;
}

static bool is_unknown(struct st_slice name)
{
    static const char *const marks[] = {
        "<unknown>", "(unknown)", "(not found)", "???", "<unknown function>", "?", NULL,
    };
    return name.length == 0 || st_is_any_word(name, marks);
}

/* Rust's hashes differ from build to build: "std[e28293b1aa0f68bd]::f", "f::h0123456789abcdef". */
static const struct st_text *name_of(struct st_log_parser *parser, struct st_slice name)
{
    if (is_unknown(name)) {
        return NULL;
    }
    const char *hash = st_find_last(name, "::h");
    if (hash && st_slice_from(name, hash).length == strlen("::h") + RUST_HASH_DIGITS) {
        st_match_last(&name, "::h", "%x", NULL);
    }

    ST_CLEANUP(st_buffer_free) struct st_buffer plain = {0};
    for (const char *bracket; (bracket = st_find(name, "["));) {
        st_put_bytes(&plain, name.text, (size_t)(bracket - name.text));
        name = st_slice_from(name, bracket);
        struct st_slice after = name;
        bool is_hash =
            st_match(&after, "[%x]::", NULL) && name.length - after.length > RUST_HASH_DIGITS / 2;
        st_put(&plain, is_hash ? "::" : "[");
        name = is_hash ? after : st_slice_from(name, bracket + 1);
    }
    st_put_bytes(&plain, name.text, name.length);
    st_must(!plain.failed);
    return st_parser_text(parser, st_buffer_slice(&plain));
}

static void set_program_address(struct st_log_parser *parser, struct st_raw_frame *raw,
                                uint64_t elf_addr)
{
    /* Older versions of Seastar give a library's frames by their runtime addresses. */
    raw->kind = elf_addr < LARGEST_PROGRAM ? ST_RAW_ELF : ST_RAW_BARE;
    if (raw->kind == ST_RAW_ELF) {
        raw->file = st_parsed_crash_file_at(&parser->parsed, st_slice_of(""));
        raw->offset = elf_addr;
        parser->parsed.gives_program_addresses = true;
    }
}

/* Fills in where the frame is, by the best that the fields give, and returns its address. */
static uint64_t locate(struct st_log_parser *parser, const struct st_fields *fields,
                       struct st_raw_frame *raw)
{
    const uint64_t *numbers = fields->numbers;
    struct st_slice path = fields->texts[ST_FIELD_PATH];
    uint64_t pc = numbers[ST_FIELD_PC];
    raw->symbol = name_of(parser, fields->texts[ST_FIELD_NAME]);
    raw->is_symbol_loose = true;
    if (st_has_field(fields, ST_FIELD_FILE)) {
        return pc;
    }

    raw->file = path.length ? st_parsed_crash_file_at(&parser->parsed, path) : NULL;
    if (st_has_field(fields, ST_FIELD_ADDRESS)) {
        set_program_address(parser, raw, numbers[ST_FIELD_ADDRESS]);
        return numbers[ST_FIELD_ADDRESS];
    }
    if (st_has_field(fields, ST_FIELD_OFFSET) || st_has_field(fields, ST_FIELD_BASE)) {
        raw->kind = ST_RAW_FILE;
        raw->offset = st_has_field(fields, ST_FIELD_BASE) ? pc - numbers[ST_FIELD_BASE]
                                                          : numbers[ST_FIELD_OFFSET];
        return pc ? pc : raw->offset;
    }
    if (st_has_field(fields, ST_FIELD_DELTA)) {
        raw->kind = raw->symbol ? ST_RAW_SYMBOL : ST_RAW_FILE;
        raw->offset = raw->symbol_offset = numbers[ST_FIELD_DELTA];
        raw->has_symbol_offset = raw->symbol;
    } else if (st_has_field(fields, ST_FIELD_PC)) {
        raw->kind = ST_RAW_BARE;
    }
    return pc;
}

static void set_place(struct st_log_parser *parser, const struct st_fields *fields,
                      struct symtrail_frame *place)
{
    place->file = st_text_chars(st_parser_text(parser, fields->texts[ST_FIELD_FILE]));
    place->line = (uint32_t)fields->numbers[ST_FIELD_LINE];
    place->column = (uint32_t)fields->numbers[ST_FIELD_COLUMN];
}

static void ensure_thread(struct st_log_parser *parser)
{
    const struct st_layout_state *state = parser->state;
    if (parser->parsed.crash.threads.count == 0) {
        st_parser_add_thread(parser, state->tid, st_slice_of(state->thread_name), true);
    }
}

/* Where the stack repeats the fault's pc, the frames before are the handler's. */
static bool repeats_fault(struct st_log_parser *parser, uint64_t address, bool may_be_moved)
{
    struct st_layout_state *state = parser->state;
    struct st_parsed_crash *parsed = &parser->parsed;
    bool is_same =
        address == state->fault_pc || (may_be_moved && state->fault_pc - address < LONGEST_CALL);
    if (!state->fault_pc || !is_same) {
        return false;
    }

    if (state->has_fault) {
        struct st_crash_thread *thread = st_vec_last(&parsed->crash.threads);
        thread->first_frame++;
        thread->frame_count--;
        state->has_fault = parsed->starts_with_fault = false;
        st_parsed_crash_forget_results(parsed);
    }
    return true;
}

static void note_frame(struct st_log_parser *parser, uint64_t number)
{
    struct st_layout_state *state = parser->state;
    struct st_parsed_crash *parsed = &parser->parsed;
    state->stack_size++;
    state->last_number = number;
    state->last_frame_row = parser->lines_taken;
    state->is_in_stack = true;
    state->is_next_exact = false;
    parsed->may_be_moved = state->layout->may_be_moved;
    parsed->crash.is_printed_by_program =
        !state->layout->starts_at_fault && !parsed->starts_with_fault;
}

/* Numbers start anew, or where there are none, a first frame comes without a heading. */
static bool is_of_next_stack(const struct st_layout_state *state, const struct st_layout_row *row,
                             const struct st_fields *fields)
{
    uint64_t number = fields->numbers[ST_FIELD_NUMBER];
    if (state->stack_size == 0 || !st_has_field(fields, ST_FIELD_NUMBER)) {
        return state->stack_size > 0 &&
               ((row->flags & ST_ROW_EXACT) || (state->is_at_root && (row->flags & ST_ROW_OPENS)));
    }
    return state->layout->is_outermost_first
               ? number >= state->last_number || state->stack_size == MOST_REVERSED
               : number <= 1 && number <= state->last_number;
}

static void add_glibc_frame(struct st_log_parser *parser, struct st_slice prefix,
                            struct st_slice text, bool is_exact)
{
    struct st_backtrace_line frame;
    st_parse_backtrace_line(text, &frame);
    frame.prefix.length += prefix.length;
    frame.prefix.text = prefix.text;
    st_add_backtrace_frame(parser, &frame, !repeats_fault(parser, frame.pc, false) && !is_exact);
}

/* A frame that is only a name could be prose, so it must be close to the one before it. */
static bool is_detached(const struct st_log_parser *parser, const struct st_fields *fields)
{
    const struct st_layout_state *state = parser->state;
    bool is_only_name =
        !st_has_field(fields, ST_FIELD_NUMBER) && !st_has_field(fields, ST_FIELD_PC) &&
        !st_has_field(fields, ST_FIELD_PATH) && !st_has_field(fields, ST_FIELD_REST);
    bool is_qualified = st_find(fields->texts[ST_FIELD_NAME], ".");
    return is_only_name && state->stack_size > 0 &&
           parser->lines_skipped > (is_qualified ? MOST_LINES_AMID_NAMES : 0);
}

bool st_layout_read_frame(struct st_log_parser *parser, const struct st_layout_row *row,
                          const struct st_fields *fields)
{
    struct st_layout_state *state = parser->state;
    bool is_numbered = st_has_field(fields, ST_FIELD_NUMBER);
    bool is_inlined = row->flags & ST_ROW_INLINED;
    if (!is_inlined && (is_of_next_stack(state, row, fields) || is_detached(parser, fields))) {
        return false;
    }

    state->is_next_inlined = row->flags & ST_ROW_INLINES;
    uint64_t number = is_numbered  ? fields->numbers[ST_FIELD_NUMBER]
                      : is_inlined ? state->last_number
                                   : state->stack_size;
    bool is_reversed = state->layout->is_outermost_first;
    bool is_exact = state->is_next_exact || (row->flags & ST_ROW_EXACT) || (is_reversed && !number);
    uint64_t pc = fields->numbers[ST_FIELD_PC];
    if (st_has_field(fields, ST_FIELD_PC) && (pc == UINT64_MAX || (pc == 0 && number > 0)) &&
        is_unknown(fields->texts[ST_FIELD_NAME])) {
        return true; /* an unwinder's mark for the end of the stack */
    }

    ensure_thread(parser);
    if (st_has_field(fields, ST_FIELD_REST)) {
        parser->last_number = st_vec_last(&parser->parsed.crash.threads)->frame_count - 1;
        add_glibc_frame(parser, fields->prefix, fields->texts[ST_FIELD_REST], is_exact);
        parser->use.number = parser->last_number = number;
        note_frame(parser, number);
        return true;
    }

    struct st_raw_frame raw = {0};
    uint64_t address = locate(parser, fields, &raw);
    is_exact |= repeats_fault(parser, address, false);
    raw.is_moved = !is_exact && (row->flags & ST_ROW_MOVED);
    raw.is_return = !is_exact && !raw.is_moved;
    if (is_reversed || !is_numbered) {
        parser->last_number = number - 1;
    }

    struct st_crash_frame *frame =
        st_parser_add_frame(parser, fields->prefix, number, address, &raw);
    if (raw.kind == ST_RAW_NONE) {
        frame->result.module = raw.file ? raw.file->path->chars : NULL;
        set_place(parser, fields, &frame->result.frame);
        frame->result.reason = frame->result.frame.file ? SYMTRAIL_COMPLETE : SYMTRAIL_NO_LINE;
    }
    if (is_reversed) {
        st_parser_move_frame_to_top(parser);
    }
    note_frame(parser, number);
    state->is_at_root = !is_numbered && st_reaches_thread_root(&parser->parsed);
    return true;
}

bool st_layout_read_list(struct st_log_parser *parser, const struct st_layout_row *row,
                         const struct st_fields *fields)
{
    struct st_layout_state *state = parser->state;
    struct st_slice list = fields->texts[ST_FIELD_REST];
    struct st_slice path;
    uint64_t address;
    if (state->stack_size > 0) {
        bool is_known = state->is_restated;
        state->is_restated = false;
        return is_known;
    }

    ensure_thread(parser);
    size_t first = parser->parsed.crash.frames.count;
    for (uint64_t number = 0; take_entry(&list, &path, &address); number++) {
        struct st_raw_frame raw = {.kind = ST_RAW_BARE};
        bool is_exact = number == 0 && (row->flags & ST_ROW_EXACT);
        if (is_exact && repeats_fault(parser, address, row->flags & ST_ROW_MOVED)) {
            address = state->fault_pc;
        }
        if (path.length) {
            raw = (struct st_raw_frame){st_parsed_crash_file_at(&parser->parsed, path), address,
                                        .kind = ST_RAW_FILE};
        } else if (row->flags & ST_ROW_IN_PROGRAM) {
            set_program_address(parser, &raw, address);
        }
        raw.is_moved = !is_exact && (row->flags & ST_ROW_MOVED);
        raw.is_return = !is_exact && !raw.is_moved;
        st_parsed_crash_add_frame(&parser->parsed, address, &raw);
        note_frame(parser, number);
    }

    parser->parsed.crash.is_printed_by_program &= !(row->flags & ST_ROW_EXACT);
    parser->use = (struct st_line_use){
        .display = ST_SHOW_LIST, .frame = first, .frame_count = state->stack_size};
    parser->ending = ST_ENDS_HERE;
    return true;
}

static void note_fault(struct st_log_parser *parser, uint64_t pc)
{
    struct st_layout_state *state = parser->state;
    state->fault_pc = pc;
    state->has_fault = true;
    parser->parsed.starts_with_fault |= !state->is_in_aftermath;
    parser->use.display = ST_SHOW_ANNOTATED;
}

static void add_fault(struct st_log_parser *parser, const struct st_fields *fields)
{
    struct st_layout_state *state = parser->state;
    struct st_raw_frame raw = {0};
    uint64_t pc = locate(parser, fields, &raw);

    /* glog prints 0 where it cannot tell. */
    if (pc > 0 || raw.kind != ST_RAW_BARE) {
        ensure_thread(parser);
        st_parser_add_frame(parser, fields->prefix, 0, pc, &raw);
        note_fault(parser, pc);
        if (state->has_link) {
            st_parser_move_frame_to_top(parser);
        }
    }
}

static void add_link(struct st_log_parser *parser, uint64_t link)
{
    struct st_layout_state *state = parser->state;
    struct st_raw_frame raw = {.is_return = true, .is_link = true};
    state->has_link = true;
    if (link > 0 && link < FIRST_EXCEPTION_RETURN) {
        ensure_thread(parser);
        set_program_address(parser, &raw, link);
        st_parser_add_frame(parser, (struct st_slice){0}, 0, link, &raw);
        parser->use.display = ST_SHOW_ANNOTATED;
    }
}

bool st_layout_read_registers(struct st_log_parser *parser, const struct st_fields *fields)
{
    struct st_layout_state *state = parser->state;
    bool has_link = st_has_field(fields, ST_FIELD_LINK);
    bool has_pc = st_has_field(fields, ST_FIELD_PC) || st_has_field(fields, ST_FIELD_ADDRESS) ||
                  st_has_field(fields, ST_FIELD_OFFSET);
    if (state->stack_size > 0 || (has_pc && state->has_fault) || (has_link && state->has_link)) {
        return false;
    }

    size_t first = parser->parsed.crash.frames.count;
    if (has_pc) {
        add_fault(parser, fields);
    }
    if (has_link) {
        add_link(parser, fields->numbers[ST_FIELD_LINK]);
    }
    if (parser->parsed.crash.frames.count - first > 1) {
        parser->use =
            (struct st_line_use){.display = ST_SHOW_LIST, .frame = first, .frame_count = 2};
    }
    state->is_in_stack |= !state->layout->starts_at_fault;
    return true;
}

bool st_layout_read_glibc_fault(struct st_log_parser *parser, struct st_slice line)
{
    struct st_backtrace_line frame;
    if (!st_parse_backtrace_line(line, &frame) || frame.pc < LOWEST_CODE) {
        return false;
    }
    st_add_backtrace_frame(parser, &frame, false);
    note_fault(parser, frame.pc);
    parser->use.display = ST_SHOW_FRAME;
    return true;
}

/* The writer has looked the frame up itself, and gives each inlined function as a frame. */
void st_layout_read_location(struct st_log_parser *parser, const struct st_fields *fields)
{
    const struct st_layout_state *state = parser->state;
    struct st_parsed_crash *parsed = &parser->parsed;
    if (state->stack_size == 0 || state->last_frame_row + 1 != parser->lines_taken) {
        return;
    }

    struct st_raw_frame *raw = st_vec_last(&parsed->raw_frames);
    struct st_crash_frame *frame = st_vec_last(&parsed->crash.frames);
    if (raw->symbol) {
        *raw = (struct st_raw_frame){.symbol = raw->symbol};
        *frame =
            (struct st_crash_frame){frame->address, .result.frame.function = raw->symbol->chars};
        set_place(parser, fields, &frame->result.frame);
        st_parsed_crash_forget_results(parsed);
    }
}

void st_layout_read_name(struct st_log_parser *parser, const struct st_fields *fields)
{
    struct st_parsed_crash *parsed = &parser->parsed;
    for (size_t i = 0; i < st_min(parsed->raw_frames.count, MOST_NAMED); i++) {
        struct st_raw_frame *raw = &parsed->raw_frames.items[i];
        if (parsed->crash.frames.items[i].address == fields->numbers[ST_FIELD_PC] && !raw->symbol) {
            raw->symbol = name_of(parser, fields->texts[ST_FIELD_NAME]);
            raw->is_symbol_loose = true;
            st_parsed_crash_forget_results(parsed);
        }
    }
}

void st_layout_note_place(struct st_log_parser *parser, const struct st_fields *fields)
{
    struct st_layout_state *state = parser->state;
    state->has_place = true;
    set_place(parser, fields, &state->place);
}

void st_layout_finish(struct st_log_parser *parser)
{
    const struct st_layout_state *state = parser->state;
    if (state->has_place && parser->parsed.crash.frames.count == 0) {
        ensure_thread(parser);
        struct st_crash_frame *frame =
            st_parsed_crash_add_frame(&parser->parsed, 0, &(struct st_raw_frame){0});
        frame->result = (struct symtrail_result){.frame = state->place};
    }
}
