#include "tools/async/tracing/whitelist.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/scan.h"
#include "io/escape.h"
#include "io/lines.h"
#include "io/overwrite.h"
#include "tools/async/tracing/listing.h"

#define VERSION 1
#define MOST_RULES 500000
#define MOST_WARNINGS 10

struct st_whitelist_rule {
    char *name;
    uint8_t kind;
};

void st_whitelist_free(struct st_whitelist *whitelist)
{
    ST_VEC_EACH (rule, &whitelist->rules) {
        free(rule->name);
    }
    st_vec_free(&whitelist->rules);
    st_dict_free(&whitelist->numbers);
    whitelist->is_explicit = false;
}

static const struct st_whitelist_rule *find(const struct st_whitelist *whitelist,
                                            enum st_whitelist_kind kind, const char *name)
{
    uint64_t number = st_dict_get(&whitelist->numbers, ST_KEY(st_key_of(kind), st_slice_of(name)));
    return number ? &whitelist->rules.items[number - 1] : NULL;
}

static void add(struct st_whitelist *whitelist, enum st_whitelist_kind kind, struct st_slice name)
{
    char *copy = st_must(strndup(name.text, name.length));
    for (char *at = copy; kind != ST_RULE_FUNCTION && *at; at++) {
        *at = (char)(*at == '-' ? '_' : *at);
    }
    whitelist->is_explicit |= kind != ST_RULE_HELPERS;
    if (find(whitelist, kind, copy)) {
        free(copy);
        return;
    }
    st_vec_add(&whitelist->rules, (struct st_whitelist_rule){copy, (uint8_t)kind});
    struct st_key key = ST_KEY(st_key_of(kind), st_slice_of(copy));
    st_must(st_dict_put(&whitelist->numbers, key, whitelist->rules.count));
}

void st_whitelist_add(struct st_whitelist *whitelist, enum st_whitelist_kind kind, const char *name)
{
    add(whitelist, kind, st_slice_of(name));
}

static const struct st_whitelist_rule *crate_rule(const struct st_whitelist *whitelist,
                                                  const struct st_function *function)
{
    bool is_sync = function->kind == ST_FUNCTION_SYNC;
    return find(whitelist, is_sync ? ST_RULE_HELPERS : ST_RULE_CRATE, function->crate);
}

bool st_whitelist_has(const struct st_whitelist *whitelist, const struct st_function *function)
{
    return (!whitelist->is_explicit && !function->is_library &&
            function->kind != ST_FUNCTION_SYNC) ||
           crate_rule(whitelist, function) || find(whitelist, ST_RULE_FUNCTION, function->name);
}

/* A name may have a '#' in it, but never after a blank. */
static struct st_slice without_comment(struct st_slice line)
{
    for (size_t i = 0; i < line.length; i++) {
        if (line.text[i] == '#' && (i == 0 || st_is_blank(line.text[i - 1]))) {
            line.length = i;
        }
    }
    return st_slice_trim(line);
}

static bool take_line(struct st_whitelist *whitelist, struct st_slice line, struct st_error *err)
{
    line = without_comment(line);
    if (line.length == 0) {
        return true;
    }
    struct st_slice word = st_scan_word(&line);
    struct st_slice name = st_slice_trim(line);
    uint64_t version;
    if (st_is_word(word, "version")) {
        return (st_scan_decimal(&name, &version) && version == VERSION && name.length == 0) ||
               st_fail(err, "this release reads whitelists of version %d only", VERSION);
    }

    bool is_function = false;
    for (const char *const *kind = st_function_kinds; *kind; kind++) {
        is_function |= st_is_word(word, *kind);
    }
    if (!is_function && !st_is_word(word, "crate") && !st_is_word(word, "helpers")) {
        return st_fail(err, "a line begins with async, future, sync, crate or helpers, not '%.*s'",
                       (int)st_min(word.length, 40), word.text);
    }
    if (name.length == 0) {
        return st_fail(err, "'%.*s' needs a name after it", (int)word.length, word.text);
    }
    if (whitelist->rules.count >= MOST_RULES) {
        return st_fail(err, "more than %d rules", MOST_RULES);
    }
    enum st_whitelist_kind kind = is_function                 ? ST_RULE_FUNCTION
                                  : st_is_word(word, "crate") ? ST_RULE_CRATE
                                                              : ST_RULE_HELPERS;
    add(whitelist, kind, name);
    return true;
}

bool st_whitelist_load(struct st_whitelist *whitelist, const char *path, struct st_error *err)
{
    bool is_stdin = strcmp(path, "-") == 0;
    int fd = is_stdin ? STDIN_FILENO : st_open_input(path);
    if (fd < 0) {
        return st_fail_errno(err, "%s", path);
    }
    struct st_lines lines;
    st_lines_init(&lines, fd);
    whitelist->is_explicit = true;

    bool ok = true;
    struct st_slice line;
    for (enum st_line_status status;
         ok && (status = st_lines_next_plain(&lines, &line, err)) != ST_LINE_END;) {
        if (status == ST_LINE_FAILED) {
            ok = st_fail_in(err, "%s", path);
        } else if (status != ST_LINE || !take_line(whitelist, line, err)) {
            ok = st_fail_in(err, "%s:%" PRIu64, path, lines.number);
        }
    }
    st_lines_free(&lines);
    if (!is_stdin) {
        close(fd);
    }
    return ok;
}

static void put_crate(const struct st_listed_crate *crate, struct st_buffer *out)
{
    st_put(out, "\n# ");
    st_put_printable(out, st_slice_of(crate->name));
    st_put_char(out, '\n');
    ST_VEC_EACH (at, crate) {
        st_put_format(out, "%s%s ", at->is_listed ? "" : "# ",
                      st_function_kinds[at->function->kind]);
        st_put_printable(out, st_slice_of(at->function->name));
        st_put_char(out, '\n');
    }
}

void st_whitelist_put(const struct st_whitelist *whitelist, struct st_functions *const *programs,
                      size_t count, struct st_buffer *out)
{
    ST_AUTO_FREE st_listeds all = {0};
    st_list_functions(programs, count, whitelist, &all);
    st_put_format(out,
                  "# What `symtrail async trace --whitelist` traces. A '#' takes a line out.\n"
                  "version %d\n",
                  VERSION);
    for (struct st_listed_crate crate = {0}; st_next_crate(&all, &crate);) {
        if (crate.is_listed) {
            put_crate(&crate, out);
        }
    }
}

static void mark_used(const struct st_whitelist *whitelist, const struct st_function *function,
                      bool *is_used)
{
    const struct st_whitelist_rule *rules[] = {crate_rule(whitelist, function),
                                               find(whitelist, ST_RULE_FUNCTION, function->name)};
    for (size_t i = 0; i < ST_COUNT(rules); i++) {
        if (rules[i]) {
            is_used[rules[i] - whitelist->rules.items] = true;
        }
    }
}

bool st_whitelist_check(const struct st_whitelist *whitelist, struct st_functions *const *programs,
                        size_t count, const struct st_warner *warner, struct st_error *err)
{
    static const char *const missing[] = {
        [ST_RULE_CRATE] = "no future is in a crate named",
        [ST_RULE_HELPERS] = "no sync function is in a crate named",
        [ST_RULE_FUNCTION] = "no function is named",
    };
    ST_AUTO_FREE bool *is_used = st_xnew_array(bool, whitelist->rules.count);
    bool has_any = false;
    for (size_t i = 0; i < count; i++) {
        ST_VEC_EACH (function, &programs[i]->all) {
            mark_used(whitelist, function, is_used);
            has_any = has_any || st_whitelist_has(whitelist, function);
        }
    }

    size_t unused = 0;
    ST_VEC_EACH (rule, &whitelist->rules) {
        if (!is_used[rule - whitelist->rules.items] && ++unused <= MOST_WARNINGS) {
            st_warn(warner, "%s '%s'", missing[rule->kind], rule->name);
        }
    }
    if (unused > MOST_WARNINGS) {
        st_warn(warner, "%zu more rules fit nothing", unused - MOST_WARNINGS);
    }
    return has_any || st_fail(err, "nothing is on the whitelist; `symtrail async list` shows the "
                                   "crates that --crate can name");
}
