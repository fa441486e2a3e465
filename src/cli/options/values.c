#include "cli/options/values.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/must.h"
#include "base/scan.h"

#define LONGEST_SECONDS 1e9
#define LONGEST_NAME 48

bool st_cli_number(struct st_cli *cli, const char *name, const char *text, uint64_t lowest,
                   uint64_t highest, uint64_t *value)
{
    struct st_slice in = st_slice_of(text);
    if (!st_scan_decimal(&in, value) || in.length > 0 || *value < lowest || *value > highest) {
        return st_cli_usage(cli, "%s takes a number from %" PRIu64 " to %" PRIu64 ", not '%s'",
                            name, lowest, highest, text);
    }
    return true;
}

bool st_parse_hex(const char *text, uint64_t *value)
{
    struct st_slice in = st_slice_of(text);
    return st_scan_hex(&in, value) && in.length == 0;
}

static const char *spell(const struct st_option *option, char room[static LONGEST_NAME])
{
    if (option->is_named_by_letter || !option->name) {
        (void)snprintf(room, LONGEST_NAME, "-%c", option->letter);
    } else {
        (void)snprintf(room, LONGEST_NAME, "--%s", option->name);
    }
    return room;
}

bool st_option_refuse(const struct st_option_use *use, const char *expected)
{
    char room[LONGEST_NAME];
    return st_cli_usage(use->cli, "%s takes %s, not '%s'", spell(use->option, room), expected,
                        use->value);
}

bool st_option_fail(const struct st_option_use *use)
{
    return st_cli_usage(use->cli, "--%s %s: %s", use->option->name, use->value,
                        use->cli->err.message);
}

static bool refuse_choice(const struct st_option_use *use)
{
    const struct st_option *option = use->option;
    ST_CLEANUP(st_buffer_free) struct st_buffer choices = {0};
    if (option->kind == ST_OPTION_NAME) {
        for (size_t i = 0; option->name_at(i); i++) {
            st_put_format(&choices, "%s%s", i == 0 ? "one of " : ", ", option->name_at(i));
        }
    } else {
        st_put_choices(&choices, option, "");
    }
    return st_option_refuse(use, st_must(st_buffer_string(&choices)));
}

static bool find_choice(const struct st_option *option, const char *word, bool ignores_case,
                        unsigned *index)
{
    for (unsigned i = 0; st_option_choice(option, i); i++) {
        if ((ignores_case ? strcasecmp : strcmp)(st_option_choice(option, i), word) == 0) {
            *index = i;
            return true;
        }
    }
    return false;
}

static bool choose(const struct st_option_use *use, unsigned *index)
{
    return find_choice(use->option, use->value, use->option->kind == ST_OPTION_NAME, index) ||
           refuse_choice(use);
}

static bool store_integer(const struct st_option_use *use, uint64_t value)
{
    if (use->option->size == sizeof(uint8_t)) {
        *(uint8_t *)use->member = (uint8_t)value;
    } else if (use->option->size == sizeof(uint32_t)) {
        *(uint32_t *)use->member = (uint32_t)value;
    } else {
        assert(use->option->size == sizeof(uint64_t));
        *(uint64_t *)use->member = value;
    }
    return true;
}

/* Only LLVM's grammar gives a switch a value. */
static bool store_switch(const struct st_option_use *use)
{
    const char *value = use->value ? use->value : "true";
    if (strcmp(value, "true") == 0 || strcmp(value, "1") == 0) {
        return store_integer(use, use->option->constant);
    }
    if (strcmp(value, "false") == 0 || strcmp(value, "0") == 0) {
        return store_integer(use, !use->option->constant);
    }
    return st_option_refuse(use, "true or false");
}

static bool store_seconds(const struct st_option_use *use)
{
    char *end;
    double seconds = strtod(use->value, &end);
    if (*end || !(seconds >= 0.001 && seconds <= LONGEST_SECONDS)) {
        return st_option_refuse(use, "seconds, such as 10 or 0.5");
    }
    *(uint64_t *)use->member = (uint64_t)(seconds * ST_NS_PER_SECOND);
    return true;
}

static bool add_to_list(const struct st_option_use *use)
{
    struct st_option_list *list = use->member;
    if (use->option->highest && list->count == use->option->highest) {
        char room[LONGEST_NAME];
        bool takes_commas = use->args == &use->cli->common;
        return st_cli_usage(use->cli, "%s is given over %zu times%s", spell(use->option, room),
                            list->count, takes_commas ? "; join its folders with commas" : "");
    }
    if (!list->items) {
        /* Each value takes a word, and argv[0] leaves room for the NULL. */
        list->items = st_cli_keep(use->cli, calloc((size_t)use->cli->argc, sizeof *list->items));
    }
    list->items[list->count++] = use->value;
    return true;
}

static bool store(const struct st_option_use *use)
{
    const struct st_option *option = use->option;
    const char **string = use->member;
    char room[LONGEST_NAME];
    uint64_t number = 0;
    unsigned index = 0;
    switch (option->kind) {
    case ST_OPTION_SWITCH:
        return store_switch(use);
    case ST_OPTION_STRING:
        *string = use->value;
        return !option->choices || choose(use, &index);
    case ST_OPTION_LIST:
        return add_to_list(use);
    case ST_OPTION_NUMBER:
        return st_cli_number(use->cli, spell(option, room), use->value, option->lowest,
                             option->highest, &number) &&
               store_integer(use, number);
    case ST_OPTION_SECONDS:
        return store_seconds(use);
    case ST_OPTION_CHOICE:
        return use->value ? choose(use, &index) && store_integer(use, index)
                          : store_integer(use, option->constant);
    case ST_OPTION_NAME:
        *string = choose(use, &index) ? option->name_at(index) : NULL;
        return *string != NULL;
    default:
        return true;
    }
}

bool st_option_apply(const struct st_option_use *use)
{
    return store(use) && (!use->option->take || use->option->take(use));
}

/* The endings that promise a format, also some that no command writes. */
static const struct {
    char ending[16];
    char format[16];
} promising_endings[] = {
    {"json", "json"}, {"jsonl", "json"},    {"ndjson", "json"}, {"html", "html"},
    {"htm", "html"},  {"svg", "svg"},       {"csv", "csv"},     {"pprof", "pprof"},
    {"gz", "pprof"},  {"folded", "folded"}, {"din", "dinero"},  {"champsimtrace", "champsim"},
    {"png", ""},      {"pdf", ""},          {"xml", ""},
};

bool st_format_by_ending(struct st_cli *cli, const char *const *formats, const char *path,
                         unsigned *format)
{
    struct st_option option = {.kind = ST_OPTION_FORMAT, .choices = formats};
    const char *dot = path ? strrchr(path, '.') : NULL;
    if (!dot || find_choice(&option, dot + 1, true, format)) {
        return true;
    }
    for (size_t i = 0; i < ST_COUNT(promising_endings); i++) {
        if (strcasecmp(dot + 1, promising_endings[i].ending) == 0) {
            return find_choice(&option, promising_endings[i].format, true, format) ||
                   st_cli_usage(cli, "%s writes no %s files; use another name, or give --format",
                                cli->command->name, dot);
        }
    }
    return true;
}

bool st_choose_format(const struct st_option_use *use)
{
    struct st_cli *cli = use->cli;
    return use->value
               ? choose(use, &cli->format)
               : st_format_by_ending(cli, use->option->choices, cli->common.output, &cli->format);
}
