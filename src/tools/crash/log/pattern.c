#include "tools/crash/log/pattern.h"

#include <stdarg.h>

#define MOST_TRIES 8 /* per search, so that a line full of near misses stays linear */

/* Lines and literals are short, and memmem spends longer on its table than on the search. */
static const char *find(struct st_slice text, const char *literal, size_t length)
{
    if (length == 0 || text.length < length) {
        return length == 0 && text.length ? text.text : NULL;
    }
    size_t anchor = length > 1 && (literal[0] == ' ' || literal[0] == ':') ? length / 2 : 0;
    const char *end = text.text + (text.length - length) + anchor + 1;
    for (const char *at = text.text + anchor;
         (at = memchr(at, literal[anchor], (size_t)(end - at))); at++) {
        const char *start = at - anchor;
        if (start[length - 1] == literal[length - 1] && memcmp(start, literal, length) == 0) {
            return start;
        }
    }
    return NULL;
}

const char *st_find(struct st_slice text, const char *literal)
{
    return find(text, literal, strlen(literal));
}

const char *st_find_slice(struct st_slice text, struct st_slice literal)
{
    return find(text, literal.text, literal.length);
}

const char *st_find_any(struct st_slice text, const char *const *literals)
{
    const char *found = NULL;
    for (; !found && *literals; literals++) {
        found = st_find(text, *literals);
    }
    return found;
}

struct st_slice st_cut_at_any(struct st_slice text, const char *const *literals)
{
    for (; *literals; literals++) {
        const char *found = st_find(text, *literals);
        text = found ? st_slice_before(text, found) : text;
    }
    return text;
}

bool st_is_any_word(struct st_slice word, const char *const *words)
{
    while (*words && !st_is_word(word, *words)) {
        words++;
    }
    return *words;
}

static bool matches_entry(const char *name, const char *entry)
{
    for (; *entry != '*'; name++, entry++) {
        if (*entry != *name || !*entry) {
            return !*entry && strchr("(.@", *name);
        }
    }

    entry++;
    for (const char *at = name; *entry && (at = strchr(at, *entry)); at++) {
        if (matches_entry(at, entry)) {
            return true;
        }
    }
    return !*entry;
}

bool st_is_listed(const char *name, const char *const *list)
{
    for (; name && *list; list++) {
        if (((*list)[0] == name[0] || (*list)[0] == '*') && matches_entry(name, *list)) {
            return true;
        }
    }
    return false;
}

/* Whether a character is the one at `at` in a literal. "0x" also stands for "0X". */
static bool fits(char character, const char *literal, const char *at)
{
    return character == *at || (character == 'X' && *at == 'x' && at > literal && at[-1] == '0');
}

static bool starts_with(struct st_slice text, const char *literal)
{
    size_t i = 0;
    while (literal[i] && i < text.length && fits(text.text[i], literal, literal + i)) {
        i++;
    }
    return !literal[i];
}

const char *st_find_last(struct st_slice text, const char *literal)
{
    struct st_slice left = text;
    for (const char *at; left.length && (at = memrchr(left.text, literal[0], left.length));) {
        if (starts_with(st_slice_from(text, at), literal)) {
            return at;
        }
        left = st_slice_before(left, at);
    }
    return NULL;
}

/* `pattern` is what follows the %s. */
static bool take_text(struct st_slice *in, const char *pattern, struct st_slice *text)
{
    size_t length = strcspn(pattern, "%");
    const char *end = length ? find(*in, pattern, length) : in->text + in->length;
    if (!end) {
        return false;
    }
    *text = st_slice_trim(st_slice_before(*in, end));
    *in = st_slice_from(*in, end);
    return true;
}

static bool take_field(struct st_slice *in, const char *field, va_list *values)
{
    if (*field == '_' || *field == '$') {
        st_scan_blanks(in);
        return *field == '_' || in->length == 0;
    }

    if (*field == 'd' || *field == 'x') {
        uint64_t unused;
        uint64_t *number = va_arg(*values, uint64_t *);
        number = number ? number : &unused;
        return *field == 'd' ? st_scan_decimal(in, number) : st_scan_hex(in, number);
    }

    struct st_slice unused;
    struct st_slice *text = va_arg(*values, struct st_slice *);
    text = text ? text : &unused;
    if (*field == 's') {
        return take_text(in, field + 1, text);
    }
    *text = st_scan_word(in);
    return text->length > 0;
}

static bool match(struct st_slice *in, const char *pattern, va_list *values)
{
    struct st_slice left = *in;
    for (const char *start = pattern; *pattern; pattern++) {
        if (*pattern == '%') {
            if (!take_field(&left, ++pattern, values)) {
                return false;
            }
        } else if (left.length > 0 && *pattern == ' ' && st_is_blank(left.text[0])) {
            st_scan_blanks(&left);
        } else if (left.length > 0 && fits(left.text[0], start, pattern)) {
            st_scan_drop(&left, 1);
        } else {
            return false;
        }
    }
    *in = left;
    return true;
}

bool st_match(struct st_slice *in, const char *pattern, ...)
{
    va_list values;
    va_start(values, pattern);
    bool found = match(in, pattern, &values);
    va_end(values);
    return found;
}

bool st_search(struct st_slice *in, const char *pattern, ...)
{
    size_t length = strcspn(pattern, "% ");
    struct st_slice left = *in;
    const char *at;
    for (unsigned tries = 0; tries < MOST_TRIES && (at = find(left, pattern, length)); tries++) {
        left = st_slice_from(left, at);
        va_list values;
        va_start(values, pattern);
        bool found = match(&left, pattern, &values);
        va_end(values);
        if (found) {
            *in = left;
            return true;
        }
        st_scan_drop(&left, 1);
    }
    return false;
}

bool st_match_last(struct st_slice *in, const char *literal, const char *pattern, ...)
{
    const char *at = st_find_last(*in, literal);
    if (!at) {
        return false;
    }

    struct st_slice tail = st_slice_from(*in, at + strlen(literal));
    va_list values;
    va_start(values, pattern);
    bool found = match(&tail, pattern, &values) && st_slice_trim(tail).length == 0;
    va_end(values);
    if (found) {
        *in = st_slice_before(*in, at);
        while (in->length > 0 && st_is_blank(in->text[in->length - 1])) {
            in->length--;
        }
    }
    return found;
}

bool st_search_frame_number(struct st_slice *in, struct st_slice *before, uint64_t *number)
{
    struct st_slice left = *in;
    for (const char *at; left.length && (at = memchr(left.text, '#', left.length));) {
        left = st_slice_from(left, at + 1);
        bool starts_word = at == in->text || strchr(" \t]:>|", at[-1]);
        if (starts_word && st_scan_decimal(&left, number) && left.length &&
            st_is_blank(left.text[0])) {
            st_scan_blanks(&left);
            *before = st_slice_before(*in, at);
            *in = left;
            return true;
        }
    }
    return false;
}

const char *st_opening_of_last(struct st_slice text)
{
    size_t depth = 0;
    for (size_t i = st_slice_ends(text, ")") ? text.length : 0; i-- > 0;) {
        depth += text.text[i] == ')';
        if (text.text[i] == '(' && --depth == 0) {
            return text.text + i;
        }
    }
    return NULL;
}

struct st_slice st_last_word(struct st_slice text)
{
    text = st_slice_trim(text);
    size_t start = text.length;
    while (start > 0 && !st_is_blank(text.text[start - 1])) {
        start--;
    }
    return start ? st_slice_from(text, text.text + start) : text;
}

const char *st_without_name(const char *message, const char *name)
{
    struct st_slice rest = st_slice_of(message);
    return st_scan_literal(&rest, name) && st_scan_literal(&rest, ": ") ? rest.text : message;
}
