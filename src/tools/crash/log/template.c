#include "tools/crash/log/template.h"

#include <ctype.h>
#include <strings.h>

#include "tools/crash/log/pattern.h"

#define STEPS_PER_BYTE 16

enum token_kind {
    TOKEN_END,
    TOKEN_LITERAL,
    TOKEN_BLANKS,
    TOKEN_ANY_BLANKS,
    TOKEN_ASSIGNMENT,
    TOKEN_QUOTE_START,
    TOKEN_QUOTE_END,
    TOKEN_DECIMAL,
    TOKEN_HEX,
    TOKEN_ALNUM,

    /* These take as little as they can. */
    TOKEN_TEXT,
    TOKEN_WORD,
    TOKEN_UNNESTED,
    TOKEN_ANYTHING,
};

static const struct st_template_token named_tokens[] = {
    {TOKEN_DECIMAL, ST_FIELD_NUMBER, .text = "<n>"},
    {TOKEN_DECIMAL, ST_FIELD_LINE, .text = "<line>"},
    {TOKEN_DECIMAL, ST_FIELD_COLUMN, .text = "<column>"},
    {TOKEN_DECIMAL, ST_FIELD_PID, .text = "<pid>"},
    {TOKEN_DECIMAL, ST_FIELD_TID, .text = "<tid>"},
    {TOKEN_DECIMAL, .text = "<d>"},
    {TOKEN_HEX, ST_FIELD_PC, .text = "<pc>"},
    {TOKEN_HEX, ST_FIELD_LINK, .text = "<lr>"},
    {TOKEN_HEX, ST_FIELD_ADDRESS, .text = "<address>"},
    {TOKEN_HEX, ST_FIELD_OFFSET, .text = "<offset>"},
    {TOKEN_HEX, ST_FIELD_DELTA, .text = "<delta>"},
    {TOKEN_HEX, ST_FIELD_BASE, .text = "<base>"},
    {TOKEN_HEX, .text = "<x>"},
    {TOKEN_ALNUM, ST_FIELD_SIGNAL, .text = "<signal>"},
    {TOKEN_ALNUM, ST_FIELD_BUILD_ID, .text = "<id>"},
    {TOKEN_TEXT, ST_FIELD_NAME, .text = "<name>"},
    {TOKEN_TEXT, ST_FIELD_PATH, .text = "<path>"},
    {TOKEN_TEXT, ST_FIELD_THREAD, .text = "<thread>"},
    {TOKEN_TEXT, ST_FIELD_REST, .text = "<rest>"},
    {TOKEN_TEXT, ST_FIELD_FILE, .text = "<anyfile>"},
    {TOKEN_WORD, ST_FIELD_NAME, .text = "<symbol>"},
    {TOKEN_WORD, ST_FIELD_PATH, .text = "<library>"},
    {TOKEN_WORD, ST_FIELD_FILE, .text = "<source>"},
    {TOKEN_UNNESTED, ST_FIELD_FILE, .text = "<file>"},
    {TOKEN_UNNESTED, .text = "<args>"},
    {TOKEN_ANYTHING, .text = "<...>"},
    {TOKEN_ANY_BLANKS, .text = "<_>"},
    {TOKEN_BLANKS, ST_FIELD_INDENT, .text = "<|>"},
    {TOKEN_ASSIGNMENT, .text = "<=>"},
};

static struct st_template_token take_token(struct st_slice *source, bool *is_quoting)
{
    if (st_scan_literal(source, " ")) {
        return (struct st_template_token){TOKEN_BLANKS};
    }
    if (st_scan_literal(source, "`")) {
        *is_quoting = !*is_quoting;
        return (struct st_template_token){*is_quoting ? TOKEN_QUOTE_START : TOKEN_QUOTE_END};
    }
    for (size_t i = 0; source->text[0] == '<' && i < ST_COUNT(named_tokens); i++) {
        if (st_scan_literal(source, named_tokens[i].text)) {
            return named_tokens[i];
        }
    }

    struct st_template_token literal = {TOKEN_LITERAL, .text = source->text};
    literal.length = (uint8_t)strcspn(source->text, " `<");
    assert(literal.length > 0);
    st_scan_drop(source, literal.length);
    return literal;
}

uint64_t st_marks_in(struct st_slice line)
{
    /* A bit for each of ASCII's punctuation marks; letters and digits share the lowest. */
    static const uint8_t bit_of[UINT8_MAX + 1] = {
        ['!'] = 1,  ['"'] = 2,  ['#'] = 3,  ['\''] = 4, ['('] = 5,  [')'] = 6,  ['*'] = 7,
        ['+'] = 8,  [','] = 9,  ['-'] = 10, ['.'] = 11, ['/'] = 12, [':'] = 13, ['='] = 14,
        ['?'] = 15, ['@'] = 16, ['['] = 17, [']'] = 18, ['|'] = 19, ['~'] = 20,
    };
    uint64_t marks = 1;
    for (size_t i = 0; i < line.length; i++) {
        marks |= 1ULL << bit_of[(uint8_t)line.text[i]];
    }
    return marks;
}

void st_template_compile(struct st_template *template, const char *source, bool ignores_case)
{
    struct st_slice left = st_slice_of(source);
    bool is_quoting = false;
    *template = (struct st_template){.ignores_case = ignores_case};
    for (size_t i = 0; left.length > 0; i++) {
        assert(i + 1 < ST_MOST_TOKENS);
        struct st_template_token *token = &template->tokens[i];
        *token = take_token(&left, &is_quoting);
        template->marks |= st_marks_in((struct st_slice){token->text, token->length});
    }
}

struct st_slice st_template_keyword(const struct st_template *template)
{
    struct st_slice longest = {0};
    for (const struct st_template_token *at = template->tokens; at->kind != TOKEN_END; at++) {
        if (at->kind == TOKEN_LITERAL && at->length > longest.length) {
            longest = (struct st_slice){at->text, at->length};
        }
    }
    return longest;
}

struct template_match {
    bool ignores_case;
    size_t steps_left;
    struct st_fields *fields;
};

ST_INLINE bool has_literal(const struct template_match *match,
                           const struct st_template_token *token, struct st_slice text)
{
    return text.length >= token->length && ((text.text[0] ^ token->text[0]) & ~' ') == 0 &&
           (match->ignores_case ? strncasecmp : strncmp)(text.text, token->text, token->length) ==
               0;
}

/* For the tokens that can match in only one way. */
static bool take_fixed(struct template_match *match, const struct st_template_token *token,
                       struct st_slice *in)
{
    struct st_slice *quote = &match->fields->texts[ST_FIELD_QUOTE];
    uint64_t *number = &match->fields->numbers[token->field];
    size_t length_before = in->length;
    switch (token->kind) {
    case TOKEN_LITERAL:
        st_scan_drop(in, has_literal(match, token, *in) ? token->length : 0);
        return in->length < length_before;
    case TOKEN_BLANKS:
    case TOKEN_ANY_BLANKS:
        st_scan_blanks(in);
        return in->length < length_before || token->kind == TOKEN_ANY_BLANKS;
    case TOKEN_ASSIGNMENT:
        st_scan_blanks(in);
        (void)(st_scan_literal(in, ":") || st_scan_literal(in, "="));
        st_scan_blanks(in);
        return in->length < length_before;
    case TOKEN_QUOTE_START:
        quote->text = in->text;
        return true;
    case TOKEN_QUOTE_END:
        quote->length = (size_t)(in->text - quote->text);
        return true;
    case TOKEN_DECIMAL:
        return st_scan_decimal(in, number);
    case TOKEN_HEX:
        return st_scan_hex(in, number);
    default:
        while (in->length > 0 && isalnum((unsigned char)in->text[0])) {
            st_scan_drop(in, 1);
        }
        return in->length < length_before;
    }
}

static bool match_from(struct template_match *match, const struct st_template_token *token,
                       struct st_slice in);

static bool match_shortest(struct template_match *match, const struct st_template_token *token,
                           struct st_slice in)
{
    const struct st_template_token *next = token + 1;
    size_t length = token->kind == TOKEN_TEXT || token->kind == TOKEN_WORD;
    if (next->kind == TOKEN_END && (token->kind == TOKEN_TEXT || token->kind == TOKEN_ANYTHING)) {
        length = st_max(length, in.length);
    }

    for (; length <= in.length && match->steps_left > 0; length++) {
        char last = (char)(length > 0 ? in.text[length - 1] : '\0');
        if ((token->kind == TOKEN_WORD && st_is_blank(last)) ||
            (token->kind == TOKEN_UNNESTED && last == '(')) {
            break;
        }
        match->steps_left--;
        struct st_slice rest = {in.text + length, in.length - length};
        if ((next->kind != TOKEN_LITERAL || has_literal(match, next, rest)) &&
            match_from(match, next, rest)) {
            match->fields->texts[token->field] = (struct st_slice){in.text, length};
            return true;
        }
    }
    return false;
}

static bool match_from(struct template_match *match, const struct st_template_token *token,
                       struct st_slice in)
{
    for (; token->kind != TOKEN_END; token++) {
        if (token->kind >= TOKEN_TEXT) {
            return match_shortest(match, token, in);
        }
        struct st_slice before = in;
        bool found = take_fixed(match, token, &in);
        match->steps_left -= st_min(match->steps_left, before.length - in.length);
        if (!found) {
            return false;
        }
        match->fields->texts[token->field] = st_slice_before(before, in.text);
    }
    return in.length == 0;
}

/* A literal begins a word, and a field also follows the end of a prefix. */
ST_INLINE bool may_begin_at(const struct template_match *match,
                            const struct st_template_token *first, struct st_slice line, size_t at)
{
    static const bool ends_prefix[UINT8_MAX + 1] = {
        [' '] = true, ['\t'] = true, [']'] = true, [':'] = true, ['>'] = true, ['|'] = true};
    uint8_t previous = at > 0 ? (uint8_t)line.text[at - 1] : ' ';
    uint8_t next = (uint8_t)line.text[at];
    if (first->kind == TOKEN_LITERAL) {
        return has_literal(match, first, st_slice_from(line, line.text + at)) &&
               !(isalnum(previous) && isalnum(next));
    }
    return (first->kind == TOKEN_DECIMAL ? next >= '0' && next <= '9' : !st_is_blank((char)next)) &&
           ends_prefix[previous];
}

bool st_template_match(const struct st_template *template, struct st_slice line,
                       bool (*accepts)(const void *context, const struct st_fields *fields),
                       const void *context, struct st_fields *fields)
{
    struct template_match match = {template->ignores_case, STEPS_PER_BYTE * line.length, fields};
    const struct st_template_token *first = template->tokens;
    first += first->kind == TOKEN_QUOTE_START;
    bool is_cleared = false;
    for (size_t at = 0; at < line.length && match.steps_left > 0; at++) {
        if (!may_begin_at(&match, first, line, at)) {
            continue;
        }

        if (!is_cleared) {
            memset(fields, 0, sizeof *fields);
            is_cleared = true;
        }
        fields->prefix = (struct st_slice){line.text, at};
        if (match_from(&match, template->tokens, st_slice_from(line, line.text + at)) &&
            (!accepts || accepts(context, fields))) {
            struct st_slice indent = fields->texts[ST_FIELD_INDENT];
            fields->prefix =
                indent.text ? st_slice_before(line, indent.text + indent.length) : fields->prefix;
            return true;
        }
    }
    return false;
}
