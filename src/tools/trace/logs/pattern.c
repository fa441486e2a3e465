#include "tools/trace/logs/pattern.h"

#include <ctype.h>

#include "arch/riscv/decode.h"
#include "arch/riscv/registers.h"
#include "io/plain.h"
#include "tools/trace/lib/program/program.h"
#include "tools/trace/logs/log.h"

#define USUAL_PATTERN "pc={pc} inst={bits}"
#define MOST_PARTS 64

enum pattern_field {
    PC,
    BITS,
    HART,
    CYCLE,
    TIME,
    RD,
    VALUE,
    ADDRESS,
    DATA,
    FIELDS,

    ANY_TEXT = FIELDS, /* up to the next literal */
    LITERAL,
};

static const char *const field_names[] = {"pc", "bits",  "hart",    "cycle", "time",
                                          "rd", "value", "address", "data",  ""};

/* Blanks may stand between any two parts. */
struct pattern_part {
    enum pattern_field field;
    struct st_slice literal;
};

struct line_pattern {
    struct pattern_part parts[MOST_PARTS];
    size_t count;
    size_t required; /* the parts up to the pc and the bits; a line may stop matching after them */
    unsigned fields;
    size_t shortest_line; /* so far; a last line that is shorter and has no end was cut */
};

struct pattern_match {
    unsigned fields;
    uint64_t values[FIELDS];
    struct st_slice time;
};

static bool take_field(struct st_slice *text, struct line_pattern *pattern,
                       struct pattern_part *part, struct st_error *err)
{
    if (!memchr(text->text, '}', text->length)) {
        return st_fail(err, "a { has no }");
    }
    struct st_slice name = st_scan_until(text, '}');
    for (part->field = 0; !st_slice_is(name, field_names[part->field]); part->field++) {
        if (part->field == ANY_TEXT) {
            return st_fail(err,
                           "{%.*s} is none of {pc}, {bits}, {hart}, {cycle}, {time}, {rd}, "
                           "{value}, {address}, {data} and {}",
                           (int)name.length, name.text);
        }
    }
    if (part->field != ANY_TEXT && pattern->fields >> part->field & 1) {
        return st_fail(err, "it has {%s} twice", field_names[part->field]);
    }
    pattern->fields |= 1U << part->field;
    pattern->required = part->field <= BITS ? pattern->count : pattern->required;
    return true;
}

static bool compile(const char *source, struct line_pattern *pattern, struct st_error *err)
{
    struct st_slice text = st_slice_of(source);
    *pattern = (struct line_pattern){0};
    for (st_scan_blanks(&text); text.length > 0; st_scan_blanks(&text)) {
        if (pattern->count == MOST_PARTS) {
            return st_fail(err, "it has over %d words and fields", MOST_PARTS);
        }
        struct pattern_part *part = &pattern->parts[pattern->count++];
        if (st_scan_literal(&text, "{{")) {
            *part = (struct pattern_part){LITERAL, st_slice_of("{")};
        } else if (!st_scan_literal(&text, "{")) {
            *part = (struct pattern_part){LITERAL, {text.text, strcspn(text.text, " \t{")}};
            st_scan_drop(&text, part->literal.length);
        } else if (!take_field(&text, pattern, part, err)) {
            return false;
        }
    }
    return pattern->fields & 1U << PC || st_fail(err, "it has no {pc}");
}

bool st_log_pattern_check(const char *pattern, struct st_error *err)
{
    struct line_pattern compiled;
    return compile(pattern, &compiled, err);
}

static struct st_slice take_while(struct st_slice *line, const char *characters)
{
    struct st_slice taken = {line->text, 0};
    while (line->length > 0 && line->text[0] && strchr(characters, line->text[0])) {
        st_scan_drop(line, 1);
        taken.length++;
    }
    return taken;
}

static bool take_register(struct st_slice *line, uint64_t *reg)
{
    if (st_scan_decimal(line, reg)) {
        return *reg < 32;
    }
    int found = st_rv_find_register(take_while(line, "aefgoprstxz0123456789"));
    *reg = (uint64_t)found;
    return found >= 0;
}

static bool match_field(struct st_slice *line, enum pattern_field field,
                        struct pattern_match *match)
{
    uint64_t *value = &match->values[field];
    switch (field) {
    case HART:
        return st_scan_decimal(line, value) && *value < ST_MAX_HARTS;
    case CYCLE:
        return st_scan_decimal(line, value);
    case TIME:
        match->time = take_while(line, "0123456789.");
        return match->time.length > 0;
    case RD:
        return take_register(line, value);
    default:
        return st_log_hex(line, value) && (field != BITS || *value <= UINT32_MAX);
    }
}

static bool match_literal(struct st_slice *line, struct st_slice literal, bool may_skip)
{
    size_t reach = may_skip ? line->length : st_min(line->length, literal.length);
    const char *found = memmem(line->text, reach, literal.text, literal.length);
    st_scan_drop(line, found ? (size_t)(found - line->text) + literal.length : 0);
    return found;
}

/* A pattern that begins with a literal may begin anywhere in the line. */
static bool match_line(const struct line_pattern *pattern, struct st_slice line,
                       struct pattern_match *match)
{
    bool may_skip = true;
    match->fields = 0;
    for (size_t i = 0; i < pattern->count; i++) {
        const struct pattern_part *part = &pattern->parts[i];
        bool is_before_literal = i + 1 < pattern->count && part[1].field == LITERAL;
        bool matches = true;
        st_scan_blanks(&line);
        if (part->field == LITERAL) {
            matches = match_literal(&line, part->literal, may_skip);
        } else if (part->field != ANY_TEXT) {
            matches = match_field(&line, part->field, match) &&
                      (is_before_literal || part->field == TIME || line.length == 0 ||
                       !isalpha((unsigned char)line.text[0]));
        } else if (!is_before_literal) {
            st_scan_word(&line);
        }
        if (!matches) {
            return i >= pattern->required;
        }
        match->fields |= 1U << part->field;
        may_skip = part->field == ANY_TEXT;
    }
    return true;
}

bool st_log_pattern_matches(const char *pattern, struct st_slice head)
{
    struct line_pattern compiled;
    struct pattern_match match;
    struct st_error ignored;
    struct st_slice line;
    ST_CLEANUP(st_lines_free) struct st_lines lines;
    ST_CLEANUP(st_buffer_free) struct st_buffer scratch = {0};
    st_lines_init_text(&lines, &head);
    bool is_compiled = compile(pattern, &compiled, &ignored);
    while (is_compiled && st_lines_next(&lines, true, &line, &ignored) == ST_LINE) {
        if (match_line(&compiled, st_plain_text(line, &scratch), &match)) {
            return true;
        }
    }
    return false;
}

static bool is_own(struct st_slice line)
{
    uint64_t number;
    return st_log_find(&line, "pc=") && st_log_hex(&line, &number) && st_log_word(&line, "inst=") &&
           st_log_hex(&line, &number);
}

/* Benches print these fields on every line, so the bits tell where they mean something. */
static void read_effects(struct st_log *log, const struct pattern_match *match, uint32_t bits)
{
    struct st_rv_instruction op = st_rv_decode(bits, log->facts->xlen ?: 64);
    if (match->fields >> VALUE & 1 && op.rd) {
        uint32_t rd = match->fields >> RD & 1 ? (uint32_t)match->values[RD] : op.rd;
        st_log_write(log, rd | (op.rd & ST_FIRST_FLOAT), match->values[VALUE]);
    }
    for (enum st_access_op kind = ST_LOAD; kind <= ST_STORE; kind++) {
        if (match->fields >> ADDRESS & 1 && (kind == ST_LOAD ? op.loads : op.stores)) {
            bool has_value = kind == ST_STORE && match->fields >> DATA & 1;
            st_log_access(log, &(struct st_access){.address = match->values[ADDRESS],
                                                   .value = match->values[DATA],
                                                   .op = (uint8_t)kind,
                                                   .has_value = has_value});
        }
    }
}

static bool read_line(struct st_log *log, struct st_slice line)
{
    struct line_pattern *pattern = log->state;
    struct pattern_match match = {0};
    struct st_error ignored;
    uint64_t entry;
    if (pattern->count == 0) {
        compile(log->options->pattern ?: USUAL_PATTERN, pattern, &ignored);
        log->has_prefixes = false; /* they would let console output match */
        log->facts->has_unknown_bits = !(pattern->fields & 1U << BITS);
        log->facts->lacks_bits =
            log->facts->has_unknown_bits && !st_trace_program_entry(log->options->program, &entry);
    }
    if (!match_line(pattern, line, &match) ||
        (log->lines.lacks_end && line.length < pattern->shortest_line)) {
        return false;
    }
    pattern->shortest_line = st_min(pattern->shortest_line ?: SIZE_MAX, line.length);

    uint64_t pc = match.values[PC];
    uint32_t bits =
        log->facts->has_unknown_bits ? st_log_program_bits(log, pc) : (uint32_t)match.values[BITS];
    st_log_ran(log, (uint32_t)match.values[HART], pc, bits, 0);
    if (match.fields >> CYCLE & 1) {
        st_log_cycle(log, match.values[CYCLE]);
    }
    if (match.fields >> TIME & 1) {
        st_log_time(log, match.time, st_slice_of(""));
    }
    if (match.fields & (1U << VALUE | 1U << ADDRESS)) {
        read_effects(log, &match, bits);
    }
    log->is_repeatable = !(pattern->fields & (1U << CYCLE | 1U << TIME | 1U << VALUE));
    return true;
}

static const struct st_log_dialect dialect = {
    .title = "pattern's",
    .hint = "no line matches the pattern",
    .state_size = sizeof(struct line_pattern),
    .is_own = is_own,
    .read = read_line,
};

ST_LOG_FORMAT(st_trace_format_pattern, "pattern", dialect);
