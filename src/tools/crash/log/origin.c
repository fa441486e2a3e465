/*
 *     Jan  2 06:00:01 host app[70]:                   syslog and the journal
 *     01-02 06:00:01.123  70  71 F DEBUG   :          logcat
 *     F/DEBUG   (  70):
 *     E0102 06:00:01.123456 71 main.cc:12]            glog
 *     [   12.500000][  T70]                           printk, with its caller
 *     web_1  |    node3:    [pod/web/app]             Compose, pdsh, kubectl
 *     [node3:70]    [1,3]<stderr>:    [rank3]:    3:  MPI, torchrun, Slurm
 *     (Worker pid=70)    [pid 70]
 */
#include "tools/crash/log/origin.h"

#include <ctype.h>

#include "tools/crash/log/pattern.h"

#define MOST_FIELDS 10

struct prefix_parser {
    struct st_line_origin *origin;
    struct st_slice left;
    bool is_first; /* no field has been taken */
    bool has_time;
    bool is_labelled; /* what follows is the message, but for the kernel's own prefix */
};

static void add_to_name(struct st_line_origin *origin, struct st_slice text)
{
    size_t length = st_min(text.length, sizeof origin->name - origin->name_length);
    memcpy(origin->name + origin->name_length, text.text, length);
    origin->name_length += length;
}

static bool has_any_of(struct st_slice text, const char *characters)
{
    for (; *characters; characters++) {
        if (text.length && memchr(text.text, *characters, text.length)) {
            return true;
        }
    }
    return false;
}

static bool is_level(struct st_slice word)
{
    static const char *const levels[] = {"trace",   "debug", "info",  "notice", "warn",
                                         "warning", "err",   "error", "crit",   "critical",
                                         "fatal",   "alert", "emerg", NULL};
    return st_is_any_word(word, levels);
}

/* A word that lines of the crash formats begin with. */
static bool is_keyword(struct st_slice word)
{
    static const char *const keywords[] = {"pid", "backtrace", "stack", "rcu", "watchdog", NULL};
    return st_is_any_word(word, keywords) || st_slice_starts(word, "frame") ||
           st_match(&word, "bt%d", NULL);
}

static bool is_time(struct st_slice word)
{
    return st_match(&word, "%d", NULL) && word.length > 1 && strchr(":-./", word.text[0]) &&
           isdigit((unsigned char)word.text[1]);
}

bool st_is_source_place(struct st_slice word)
{
    static const char *const endings[] = {"c", "cc", "cpp", "cxx", "h", "hpp", "py", "rs", NULL};
    const char *dot = st_find_last(word, ".");
    struct st_slice ending = dot ? st_slice_from(word, dot + 1) : (struct st_slice){0};
    return dot && st_is_any_word(st_scan_until(&ending, ':'), endings);
}

static void take_number(struct st_line_origin *origin, uint64_t number)
{
    if (!origin->has_number) {
        origin->number = number;
        origin->has_number = true;
    }
}

static bool is_name_in_brackets(const struct prefix_parser *prefix, struct st_slice inside)
{
    struct st_slice left = inside;
    if (st_match(&left, "T%d%$", NULL) || st_match(&left, "C%d%$", NULL)) {
        return true;
    }
    if (prefix->is_labelled || inside.length == 0) {
        return false;
    }
    if (st_search(&left, "pid=%d", NULL) || st_match(&left, "pid %d%$", NULL) ||
        st_match(&left, "tid %d%$", NULL) || st_match(&left, "%d,%d%$", NULL, NULL)) {
        return true;
    }

    /* Without a digit, a later one may be the name of the function that logs. */
    bool is_address = st_match(&left, "%x%$", NULL) && inside.length >= 8;
    return isalpha((unsigned char)inside.text[0]) && !has_any_of(inside, " ") && !is_address &&
           !is_level(inside) && !is_keyword(inside) && !st_is_source_place(inside) &&
           (prefix->is_first || has_any_of(inside, "0123456789"));
}

static bool take_brackets(struct prefix_parser *prefix)
{
    struct st_slice left = prefix->left;
    struct st_slice inside;
    uint64_t number;
    if (!(st_match(&left, "[%s]", &inside) || st_match(&left, "(%s)", &inside)) || !left.length) {
        return false;
    }

    struct st_slice digits = inside;
    if (is_name_in_brackets(prefix, inside)) {
        add_to_name(prefix->origin, inside);
    } else if (st_match(&digits, "%d%$", &number)) {
        take_number(prefix->origin, number);
    }
    prefix->has_time |= is_time(inside);
    st_match(&left, "<std%s>", NULL);
    st_match(&left, ":");
    prefix->left = left;
    return true;
}

static bool take_time(struct prefix_parser *prefix)
{
    struct st_slice left = prefix->left;
    struct st_slice word = st_scan_word(&left);
    bool is_month = word.length == 3 && isupper((unsigned char)word.text[0]) &&
                    st_match(&left, " %d %d:%d%w", NULL, NULL, NULL, NULL);
    if (is_month || is_time(word)) {
        prefix->left = left;
        prefix->has_time = true;
    }
    return is_month || is_time(word);
}

/* The prefixes of logcat and glog. */
static bool take_ids(struct prefix_parser *prefix)
{
    struct st_slice left = prefix->left;
    struct st_slice level;
    struct st_slice ids;
    if (prefix->has_time && st_match(&left, "%d %d %w", NULL, NULL, &level) && level.length == 1) {
        ids = st_slice_before(prefix->left, level.text);
    } else {
        left = prefix->left;
        bool has_level = strchr("VDIWEF", left.text[0]);
        st_scan_drop(&left, 1);
        if (!has_level || !(st_match(&left, "/%s(%s):", NULL, &ids) ||
                            st_match(&left, "%d %d:%w %w", NULL, NULL, NULL, &ids))) {
            return false;
        }
    }
    add_to_name(prefix->origin, ids);
    prefix->left = left;
    return true;
}

static bool is_process_label(struct st_slice word)
{
    return st_match_last(&word, "[", "%d]:", NULL) && word.length > 0;
}

static bool is_label(struct st_slice word)
{
    struct st_slice name = {word.text, word.length - 1};
    return st_slice_ends(word, ":") && islower((unsigned char)word.text[0]) && !is_level(name) &&
           !is_keyword(name) && !st_is_source_place(word) && !has_any_of(name, ":(");
}

/* "app[70]:" or "kernel:", either after a host's name; "web_1 |"; or "3:". */
static bool take_label(struct prefix_parser *prefix)
{
    struct st_slice left = prefix->left;
    struct st_slice word = st_scan_word(&left);
    struct st_slice after_next = left;
    struct st_slice next = st_scan_word(&after_next);
    struct st_slice digits = word;
    uint64_t number;
    if (st_match(&digits, "%d:%$", &number)) {
        take_number(prefix->origin, number);
        prefix->left = left;
        return true;
    }

    bool is_unnamed = prefix->origin->name_length == 0;
    bool is_piped = is_unnamed && st_slice_is(next, "|");
    if (!is_process_label(word) && !(is_unnamed && is_label(word))) {
        bool is_syslog = is_unnamed && prefix->has_time && is_label(next);
        if (!is_piped && (st_slice_ends(word, ":") || !(is_process_label(next) || is_syslog))) {
            return false;
        }
        left = after_next;
    }
    add_to_name(prefix->origin, st_slice_before(prefix->left, left.text));
    prefix->left = left;
    prefix->is_labelled = !is_piped;
    return true;
}

/* Also after a facility, as in "kern.warn". */
static bool take_level(struct prefix_parser *prefix)
{
    struct st_slice left = prefix->left;
    struct st_slice word = st_scan_word(&left);
    const char *dot = st_find(word, ".");
    bool found = is_level(dot ? st_slice_from(word, dot + 1) : word);
    prefix->left = found ? left : prefix->left;
    return found;
}

void st_take_origin(struct st_slice *line, struct st_line_origin *origin)
{
    *origin = (struct st_line_origin){0};
    struct prefix_parser prefix = {.origin = origin, .left = *line, .is_first = true};
    st_match(&prefix.left, "<%d>", NULL); /* the priority */
    for (unsigned count = 0; count < MOST_FIELDS; count++, prefix.is_first = false) {
        st_scan_blanks(&prefix.left);
        if (prefix.left.length == 0 || take_brackets(&prefix)) {
            continue;
        }
        if (prefix.is_labelled || take_ids(&prefix) ||
            !(take_time(&prefix) || take_level(&prefix) || take_label(&prefix))) {
            break;
        }
    }
    *line = prefix.left;
}
