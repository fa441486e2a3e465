/*
 * The line that x86 kernels log for a fatal fault. The brackets hold the one mapping with the
 * address in it, and in newer kernels first the address as an offset in the file.
 *
 *     app[70]: segfault at 0 ip 550000001347 sp 7ffc00000010 error 6 in app[550000001000+1000]
 *     traps: app[70] trap divide error ip:550000001347 sp:7ffc00000010 error:0 in app[1347,...]
 *
 * Since Linux 4.19 a segfault's next line has the code around that address:
 *
 *     Code: 55 48 89 e5 <c7> 00 07 00 00 00
 */
#include "tools/crash/formats/format.h"
#include "tools/crash/signals.h"

#define FETCH_FAULT 0x10         /* in a page fault's error code */
#define MOST_LINES_BEFORE_CODE 2 /* of other origins */
#define MOST_CODE_LINES 16

struct fault_line {
    struct st_slice task; /* all up to the end of "NAME[PID]" */
    struct st_slice cause;
    uint64_t ip;
    uint64_t error; /* of a page fault; else 0 */
    struct st_slice rest;
};

static bool parse_fault(struct st_slice line, struct fault_line *fault)
{
    const char *end = st_find(line, "]: segfault at ");
    if (!end && st_find(line, "traps: ")) {
        end = st_find(line, "] trap ");
        end = end ? end : st_find(line, "] general protection");
    }
    if (!end) {
        return false;
    }

    fault->error = 0;
    fault->task = st_slice_before(line, end + 1);
    fault->rest = st_slice_from(line, end + 1);
    return st_match(&fault->rest, ": %s ip %x sp %x error %x", &fault->cause, &fault->ip, NULL,
                    &fault->error) ||
           st_match(&fault->rest, " %s ip:%x sp:%x error:%x", &fault->cause, &fault->ip, NULL,
                    NULL);
}

static bool begins(struct st_slice line)
{
    struct fault_line fault;
    return parse_fault(line, &fault);
}

static unsigned signal_of(struct st_slice cause)
{
    static const char *const traps[][2] = {
        {"divide error", "FPE"},  {"invalid opcode", "ILL"},  {"int3", "TRAP"},
        {"stack segment", "BUS"}, {"alignment check", "BUS"},
    };
    for (size_t i = 0; i < ST_COUNT(traps); i++) {
        if (st_slice_ends(cause, traps[i][0])) {
            return st_signal_of(st_slice_of(traps[i][1]));
        }
    }
    return ST_SIGSEGV;
}

static struct st_raw_frame raw_frame_of(struct st_log_parser *parser,
                                        const struct fault_line *fault)
{
    struct st_slice place = fault->rest;
    const char *bracket = st_find_last(place, "[");
    if (!bracket || !st_match(&place, " in ")) {
        return (struct st_raw_frame){.kind = ST_RAW_RUNTIME};
    }

    struct st_raw_frame raw = {.kind = ST_RAW_CODE_MAPPING};
    struct st_slice numbers = st_slice_from(place, bracket);
    uint64_t start;
    raw.has_file_offset = st_match(&numbers, "[%x,%x+%x]", &raw.file_offset, &start, &raw.size);
    if (!raw.has_file_offset && !st_match(&numbers, "[%x+%x]", &start, &raw.size)) {
        return (struct st_raw_frame){.kind = ST_RAW_RUNTIME};
    }
    raw.offset = fault->ip - start;

    struct st_slice name = st_slice_before(place, bracket);
    st_match_last(&name, "(deleted)", "");
    raw.file = st_parsed_crash_file_at(&parser->parsed, name);
    if (fault->error & FETCH_FAULT) {
        raw.kind = ST_RAW_NONE; /* the mapping is not one of code */
    }
    return raw;
}

static bool parse_code(struct st_slice line, struct st_code_sample *code)
{
    const char *start = st_find(line, "Code: ");
    bool has_pc = false;
    line = start ? st_slice_from(line, start + strlen("Code: ")) : (struct st_slice){0};
    for (st_scan_blanks(&line); line.length > 0; st_scan_blanks(&line)) {
        uint64_t byte;
        struct st_slice word = st_scan_word(&line);
        bool is_pc = word.length == 4 && st_match(&word, "<%x>", &byte);
        if (!(is_pc || (word.length == 2 && st_match(&word, "%x", &byte))) || word.length > 0 ||
            code->size == sizeof code->bytes) {
            break;
        }
        code->pc_index = is_pc ? code->size : code->pc_index;
        code->bytes[code->size++] = (uint8_t)byte;
        has_pc |= is_pc;
    }
    return has_pc;
}

/* When two processes fault at one instant, both lines of code come after the second. */
static bool read_code(struct st_log_parser *parser, struct st_slice line)
{
    struct st_parsed_crash *parsed = &parser->parsed;
    struct st_code_sample code = {0};
    if (parsed->raw_frames.count != 1 || parser->lines_skipped > MOST_LINES_BEFORE_CODE ||
        parser->lines_taken > MOST_CODE_LINES || !parse_code(line, &code)) {
        return false;
    }

    struct st_raw_frame *raw = parsed->raw_frames.items;
    code.other = raw->code;
    raw->code = st_must(st_arena_copy(&parsed->crash.arena, &code, sizeof code));
    st_parsed_crash_forget_results(parsed);
    return true;
}

static bool read_line(struct st_log_parser *parser, struct st_slice line)
{
    struct st_crash *crash = &parser->parsed.crash;
    struct fault_line fault;
    if (parser->lines_taken > 0) {
        return read_code(parser, line);
    }
    if (!parse_fault(line, &fault)) {
        return false;
    }

    uint64_t tid = 0;
    st_match_last(&fault.task, "[", "%d]", &tid);
    crash->signal = signal_of(fault.cause);
    crash->cause = st_parser_string(parser, fault.cause);
    st_parser_add_thread(parser, tid, st_last_word(fault.task), true);

    struct st_raw_frame raw = raw_frame_of(parser, &fault);
    struct st_crash_frame *frame = st_parser_add_frame(parser, line, 0, fault.ip, &raw);
    parser->use.display = ST_SHOW_ANNOTATED;
    if (raw.kind == ST_RAW_NONE && raw.file) {
        frame->result.module = raw.file->path->chars;
        frame->result.reason = SYMTRAIL_NOT_CODE;
    }
    parser->is_over = !st_slice_starts(fault.cause, "segfault");
    return true;
}

static const char *const keywords[] = {"segfault at ", "traps: ", NULL};

const struct st_log_format st_format_segfault = {
    .name = "dmesg-segfault",
    .keywords = keywords,
    .begins = begins,
    .read = read_line,
    .interleaves = true,
};
