#include "tools/crash/group/rules.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/scan.h"
#include "io/lines.h"
#include "io/overwrite.h"
#include "tools/crash/log/pattern.h"

#define LONGEST_PATTERN 4096

enum rule_subject {
    SUBJECT_FUNCTION,
    SUBJECT_FILE,
    SUBJECT_MODULE,
    SUBJECT_CAUSE,
};

struct st_group_rule {
    enum st_rule_action action;
    enum rule_subject subject;
    char *pattern;
};

static const char *const actions[] = {"", "skip", "report", "keep", "merge", NULL};
static const char *const subjects[] = {"function", "file", "module", "cause", NULL};

static int index_of(struct st_slice word, const char *const *words)
{
    for (int i = 0; words[i]; i++) {
        if (word.length > 0 && st_is_word(word, words[i])) {
            return i;
        }
    }
    return -1;
}

static bool parse_rule(struct st_group_rules *rules, struct st_slice line, struct st_error *err)
{
    struct st_slice word = st_scan_word(&line);
    uint64_t depth;
    if (st_is_word(word, "depth")) {
        bool ok = st_match(&line, " %d%$", &depth) && depth >= 1 && depth <= ST_DEEPEST_SIGNATURE;
        rules->depth = ok ? depth : rules->depth;
        return ok || st_fail(err, "the depth must be from 1 to %d", ST_DEEPEST_SIGNATURE);
    }

    int action = index_of(word, actions);
    int subject = index_of(st_scan_word(&line), subjects);
    struct st_slice pattern = st_slice_trim(line);
    if (action < 0) {
        return st_fail(err, "a rule begins with skip, report, keep, merge or depth");
    }
    if (subject < 0 || (subject == SUBJECT_CAUSE && action != ST_RULE_MERGE)) {
        return st_fail(err, "'%s' takes function, file%s, and then a pattern", actions[action],
                       action == ST_RULE_MERGE ? ", module or cause" : " or module");
    }
    if (pattern.length == 0 || pattern.length > LONGEST_PATTERN) {
        return st_fail(err, "the pattern must have 1 to %d bytes", LONGEST_PATTERN);
    }
    if (rules->list.count == ST_MOST_GROUP_RULES) {
        return st_fail_as(err, EFBIG, "more than %d rules", ST_MOST_GROUP_RULES);
    }

    st_vec_add(&rules->list,
               (struct st_group_rule){(enum st_rule_action)action, (enum rule_subject)subject,
                                      st_must(strndup(pattern.text, pattern.length))});
    return true;
}

static bool read_lines(struct st_group_rules *rules, struct st_lines *lines, struct st_error *err)
{
    struct st_slice line;
    enum st_line_status status;
    while ((status = st_lines_next_plain(lines, &line, err)) == ST_LINE) {
        line = st_slice_trim(line);
        if (line.length > 0 && line.text[0] != '#' && !parse_rule(rules, line, err)) {
            break;
        }
    }
    return status == ST_LINE_END ||
           (status != ST_LINE_FAILED && st_fail_in(err, "line %" PRIu64, lines->number));
}

bool st_group_rules_read(struct st_group_rules *rules, const char *path, struct st_error *err)
{
    int fd = st_open_input(path);
    if (fd < 0) {
        return st_fail_errno(err, "%s: cannot open", path);
    }

    ST_CLEANUP(st_lines_free) struct st_lines lines;
    st_lines_init(&lines, fd);
    rules->depth = ST_USUAL_SIGNATURE_DEPTH;
    bool ok = read_lines(rules, &lines, err) || st_fail_in(err, "%s", path);
    close(fd);
    return ok;
}

void st_group_rules_free(struct st_group_rules *rules)
{
    ST_VEC_EACH (rule, &rules->list) {
        free(rule->pattern);
    }
    st_vec_free(&rules->list);
}

/*
 * Only * is special, since names are full of brackets. The text may go on after the match with one
 * of `endings`.
 */
static bool fits(const char *pattern, const char *text, const char *endings)
{
    const char *star = NULL;
    const char *resume = NULL;
    while (text) {
        if (*pattern == '*') {
            star = ++pattern;
            resume = text;
        } else if (!*pattern && strchr(endings, *text)) {
            return true;
        } else if (*text && *pattern == *text) {
            pattern++;
            text++;
        } else {
            pattern = star;
            text = star && *resume ? ++resume : NULL;
        }
    }
    return false;
}

static bool fits_path(const char *pattern, const char *path)
{
    return path &&
           (fits(pattern, path, "") || fits(pattern, st_base_name(st_slice_of(path)).text, ""));
}

static bool fits_function(const struct st_group_rule *rule, const struct st_crash_frame *frame,
                          const struct symtrail_frame *function)
{
    switch (rule->subject) {
    case SUBJECT_FUNCTION:
        return fits(rule->pattern, function->function, "(");
    case SUBJECT_FILE:
        return fits_path(rule->pattern, function->file);
    default:
        return rule->subject == SUBJECT_MODULE && fits_path(rule->pattern, frame->result.module);
    }
}

enum st_rule_action st_rule_for_function(const struct st_group_rules *rules,
                                         const struct st_crash_frame *frame,
                                         const struct symtrail_frame *function)
{
    for (size_t i = 0; rules && i < rules->list.count; i++) {
        const struct st_group_rule *rule = &rules->list.items[i];
        if (rule->action != ST_RULE_MERGE && fits_function(rule, frame, function)) {
            return rule->action;
        }
    }
    return ST_RULE_NONE;
}

static bool fits_crash(const struct st_group_rule *rule, const struct st_crash *crash)
{
    const struct st_crash_thread *thread = st_crash_primary_thread(crash);
    if (rule->subject == SUBJECT_CAUSE) {
        return fits(rule->pattern, crash->cause, "");
    }
    for (size_t i = 0; thread && i < thread->frame_count; i++) {
        const struct st_crash_frame *frame = &st_crash_frames(crash, thread)[i];
        for (const struct symtrail_frame *at = &frame->result.frame; at; at = at->caller) {
            if (!frame->is_guess && fits_function(rule, frame, at)) {
                return true;
            }
        }
    }
    return false;
}

const char *st_merging_rule(const struct st_group_rules *rules, const struct st_crash *crash)
{
    for (size_t i = 0; rules && i < rules->list.count; i++) {
        const struct st_group_rule *rule = &rules->list.items[i];
        if (rule->action == ST_RULE_MERGE && fits_crash(rule, crash)) {
            return rule->pattern;
        }
    }
    return NULL;
}
