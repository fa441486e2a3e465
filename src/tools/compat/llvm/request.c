#include "tools/compat/llvm/request.h"

#include <unistd.h>

#include "base/path.h"
#include "base/scan.h"
#include "formats/elf/notes.h"

#define LONGEST_QUOTE 200 /* of input, in a message */

static bool parse_digits(struct st_slice text, unsigned base, uint64_t *number)
{
    uint64_t value = 0;
    for (size_t i = 0; i < text.length; i++) {
        unsigned digit = st_hex_digits[(uint8_t)text.text[i]] - 1U;
        if (digit >= base || __builtin_mul_overflow(value, base, &value) ||
            __builtin_add_overflow(value, digit, &value)) {
            return false;
        }
    }
    *number = value;
    return text.length > 0;
}

static bool parse_hex(struct st_slice text, uint64_t *number)
{
    return st_scan_hex(&text, number) && text.length == 0;
}

bool st_llvm_parse_number(struct st_slice text, uint64_t *number)
{
    if (text.length < 2 || text.text[0] != '0') {
        return parse_digits(text, 10, number);
    }
    int mark = text.text[1] | 0x20;
    if (mark == 'x') {
        return parse_hex(text, number);
    }
    st_scan_drop(&text, mark == 'b' || mark == 'o' ? 2 : 1);
    return parse_digits(text, mark == 'b' ? 2 : 8, number);
}

static bool is_file(struct st_slice name)
{
    struct st_path path;
    return st_path_format(&path, "%.*s", (int)name.length, name.text) &&
           access(path.text, F_OK) == 0;
}

/* The result is empty if there is no name, or its quote does not end. */
static struct st_slice scan_module(struct st_slice *in)
{
    st_scan_blanks(in);
    if (in->length > 0 && (in->text[0] == '"' || in->text[0] == '\'')) {
        char quote = in->text[0];
        st_scan_drop(in, 1);
        return memchr(in->text, quote, in->length) ? st_scan_until(in, quote)
                                                   : (struct st_slice){0};
    }

    const char *first = memchr(in->text, ' ', in->length);
    if (!first) {
        return st_scan_word(in);
    }

    /* pprof does not quote a path that has spaces. */
    const char *last = memrchr(in->text, ' ', in->length);
    struct st_slice name = {in->text, (size_t)(last - in->text)};
    if (ST_UNLIKELY(first != last) && !is_file(name)) {
        name.length = (size_t)(first - in->text);
    }
    st_scan_drop(in, name.length);
    return st_slice_trim(name);
}

/* These two return what is wrong, or NULL. */

static const char *parse_module(struct st_slice *in, bool has_module, struct st_llvm_request *out)
{
    st_scan_blanks(in);
    bool is_file = st_scan_literal(in, "FILE:");
    bool is_build_id = !is_file && st_scan_literal(in, "BUILDID:");
    if (has_module) {
        return is_file || is_build_id ? "input file has already been specified" : NULL;
    }

    struct st_slice name = scan_module(in);
    struct st_build_id unused;
    if (name.length == 0) {
        return "no input filename has been specified";
    }
    if (is_build_id && !st_build_id_parse(&unused, name)) {
        return "wrong format of build-id";
    }
    out->module = name;
    out->is_build_id = is_build_id;
    return NULL;
}

static const char *parse_place(struct st_slice in, bool is_hex, struct st_llvm_request *out)
{
    struct st_slice word = st_scan_word(&in);
    if (word.length == 0) {
        return "no module offset has been specified";
    }
    if (is_hex ? parse_hex(word, &out->number) : st_llvm_parse_number(word, &out->number)) {
        return NULL;
    }
    if (word.text[0] >= '0' && word.text[0] <= '9') {
        return "expected a number as module offset";
    }

    out->symbol = word;
    out->number = 0;
    const char *plus = memrchr(word.text, '+', word.length);
    size_t length = plus ? (size_t)(plus - word.text) : 0;
    uint64_t offset;
    st_scan_drop(&word, length + 1);
    if (length > 0 && st_llvm_parse_number(word, &offset)) {
        out->symbol.length = length;
        out->number = offset;
    }
    return NULL;
}

bool st_llvm_parse_request(struct st_slice line, struct st_llvm_syntax syntax,
                           struct st_llvm_request *out, struct st_error *err)
{
    struct st_slice in = line;
    *out = (struct st_llvm_request){.command = ST_LLVM_CODE};
    while (ST_UNLIKELY(st_slice_starts(in, "\033")) && st_scan_colour(&in)) {
    }
    in = st_slice_trim(in);
    if (st_scan_literal(&in, "DATA ")) {
        out->command = ST_LLVM_DATA;
    } else if (st_scan_literal(&in, "FRAME ")) {
        out->command = ST_LLVM_FRAME;
    } else {
        st_scan_literal(&in, "CODE ");
    }

    const char *wrong = parse_module(&in, syntax.has_module, out);
    wrong = wrong ? wrong : parse_place(in, syntax.is_hex, out);
    return !wrong ||
           st_fail(err, "'%.*s': %s", (int)st_min(line.length, LONGEST_QUOTE), line.text, wrong);
}
