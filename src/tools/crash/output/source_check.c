#include "tools/crash/output/source_check.h"

#include <ctype.h>

#include "base/dict.h"
#include "base/must.h"
#include "base/scan.h"
#include "base/sort.h"

#define MANY_NAMES 5
#define FOUND_PER_MISSING 4

/* libiberty has it, and installs no header for it. */
void *md5_buffer(const char *buffer, size_t length, void *digest);

enum name_finding {
    MISSING,
    FOUND,
    UNCERTAIN,
};

struct st_slice st_source_line(const struct st_source_text *text, uint32_t line)
{
    if (line == 0 || line > text->starts.count) {
        return (struct st_slice){0};
    }
    uint32_t start = text->starts.items[line - 1];
    uint32_t end =
        line < text->starts.count ? text->starts.items[line] - 1 : (uint32_t)text->bytes.count;
    struct st_slice content = {(const char *)text->bytes.items + start, end - start};
    content.length -= content.length && content.text[content.length - 1] == '\n';
    (void)(line == 1 && st_scan_literal(&content, "\xef\xbb\xbf")); /* compilers skip it too */
    return content;
}

static bool is_word_byte(char byte)
{
    return isalnum((unsigned char)byte) || byte == '_' || byte == '$' || byte < 0;
}

static struct st_slice scan_identifier(struct st_slice *in)
{
    while (in->length && !is_word_byte(in->text[0])) {
        st_scan_drop(in, 1);
    }
    struct st_slice word = {in->text, 0};
    while (word.length < in->length && is_word_byte(in->text[word.length])) {
        word.length++;
    }
    st_scan_drop(in, word.length);
    return word;
}

/*
 * How the source spells a name of the debug data: `push` for push<int>, `Close` for Go's
 * os.(*File).Close. It is empty for a name that the compiler made up, such as {closure#0}.
 */
static struct st_slice spelling_of(const char *name)
{
    struct st_slice spelled = {name, strcspn(name, "<[")};
    const char *dot = memrchr(spelled.text, '.', spelled.length);
    st_scan_drop(&spelled, dot ? (size_t)(dot + 1 - name) : 0);
    bool is_go_closure =
        dot && spelled.length && isdigit((unsigned char)spelled.text[spelled.length - 1]);

    struct st_slice rest = spelled;
    bool is_identifier = scan_identifier(&rest).length == spelled.length;
    return is_identifier && !is_go_closure ? spelled : (struct st_slice){0};
}

/* What a macro declares is put down to the line that uses the macro. */
static bool is_macro_call(struct st_slice word, struct st_slice after)
{
    bool has_capital = false;
    bool has_small = false;
    for (size_t i = 0; i < word.length; i++) {
        has_capital |= isupper((unsigned char)word.text[i]) != 0;
        has_small |= islower((unsigned char)word.text[i]) != 0;
    }
    st_scan_blanks(&after);
    return st_slice_starts(after, "!") ||
           (has_capital && !has_small && st_slice_starts(after, "("));
}

/* Comments and directives are left out, because many files have the same ones. */
static bool is_code(struct st_slice line)
{
    st_scan_blanks(&line);
    return line.length && line.text[0] != '#' && line.text[0] != '/' &&
           !st_slice_starts(line, "* ");
}

static enum name_finding find_name(const struct st_source_text *text,
                                   const struct st_declared_name *declared)
{
    struct st_slice name = spelling_of(declared->name);
    struct st_slice line = st_source_line(text, declared->line);
    if (name.length == 0 || st_slice_starts(st_slice_trim(line), "#[")) {
        return UNCERTAIN;
    }

    enum name_finding finding = MISSING;
    for (struct st_slice rest = line; is_code(line) && rest.length;) {
        struct st_slice word = scan_identifier(&rest);
        size_t column = (size_t)(word.text - line.text) + 1;
        bool is_there = !declared->column || declared->column == column;
        if (column >= declared->column && st_slice_equal(word, name)) {
            return FOUND;
        }
        if (word.length && (is_macro_call(word, rest) ||
                            (is_there && declared->column && st_slice_starts(rest, "(")))) {
            finding = UNCERTAIN;
        }
    }
    return finding;
}

struct name_tally {
    size_t counts[UNCERTAIN + 1];
    struct st_map lines;  /* those where a name was found */
    struct st_dict names; /* those that were found first on their lines */
};

static void count(struct name_tally *tally, const struct st_declared_name *declared,
                  enum name_finding finding)
{
    tally->counts[finding]++;
    if (finding == FOUND && !st_map_get(&tally->lines, declared->line)) {
        st_must(st_map_put(&tally->lines, declared->line, 1));
        st_must(st_dict_put(&tally->names, ST_KEY(spelling_of(declared->name)), 1));
    }
}

void st_check_source(const struct st_source_text *text, const struct st_source_facts *facts,
                     enum st_source_demand demand, struct st_source_verdict *verdict)
{
    *verdict = (struct st_source_verdict){0};
    if (facts->has_md5) {
        _Alignas(uint32_t) uint8_t md5[ST_MD5_SIZE];
        md5_buffer((const char *)text->bytes.items, text->bytes.count, md5);
        verdict->is_compiled = memcmp(md5, facts->md5, sizeof md5) == 0;
        return;
    }
    if (demand == ST_DEMAND_CHECKSUM) {
        return;
    }

    struct name_tally tally = {0};
    ST_VEC_EACH (declared, &facts->names) {
        enum name_finding finding = find_name(text, declared);
        count(&tally, declared, finding);
        if (finding != UNCERTAIN) {
            st_vec_add(&verdict->checked, st_sort_item(declared->line, finding));
        }
    }
    st_sort_unique(&verdict->checked);
    verdict->is_compiled = tally.names.count >= (demand == ST_DEMAND_MANY_NAMES ? MANY_NAMES : 1) &&
                           tally.counts[FOUND] >= FOUND_PER_MISSING * tally.counts[MISSING];
    st_map_free(&tally.lines);
    st_dict_free(&tally.names);
}

/* Whether the checked line at this index has any of its names. Its FOUND sorts last. */
static bool is_in_place(const st_u64s *checked, size_t index)
{
    uint64_t found = st_sort_item(st_sort_key(checked->items[index]), FOUND);
    return checked->items[index] == found ||
           (index + 1 < checked->count && checked->items[index + 1] == found);
}

static bool begins_token(struct st_slice line, uint32_t column)
{
    if (column > line.length) {
        return false;
    }
    const char *at = line.text + column - 1;
    return !st_is_blank(*at) && !(column > 1 && is_word_byte(at[-1]) && is_word_byte(*at));
}

bool st_verdict_covers(const struct st_source_verdict *verdict, const struct st_source_text *text,
                       uint32_t line, uint32_t column)
{
    const st_u64s *checked = &verdict->checked;
    if (!verdict->is_compiled || checked->count == 0) {
        return verdict->is_compiled;
    }
    size_t after = st_count_at_most(checked->items, checked->count, st_sort_item(line, UINT32_MAX));
    return (after == 0 || is_in_place(checked, after - 1)) &&
           (after == checked->count || is_in_place(checked, after)) &&
           (column == 0 || begins_token(st_source_line(text, line), column));
}
