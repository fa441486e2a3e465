/*
 * Option tables. A command lists its flags once, and the parser, --help, the man page and the shell
 * completion all read that list.
 *
 *     #define ST_OPTIONS_TYPE struct show_args
 *     static const struct st_option options[] = {
 *         {"last", 0, "N", "show only the last N instructions", ST_NUMBER(last, 1, 1000)},
 *         {"exe", 'e', "FILE", "the program that ran", ST_STRING(program), .is_input = true},
 *         {ST_COMMON(st_common_options)},
 *         {0},
 *     };
 *
 * Each macro names a member of ST_OPTIONS_TYPE, and does not compile if the member's type is wrong.
 * Every table gets -h and --help by itself.
 */
#pragma once

#include "base/buffer.h"

struct st_cli;
struct st_option_use;

/* The values of a flag that may be repeated, in order, and then NULL. The st_cli owns the array. */
struct st_option_list {
    const char **items;
    size_t count;
};

enum st_option_kind {
    ST_OPTION_END,
    ST_OPTION_GROUP,
    ST_OPTION_ALIAS,
    ST_OPTION_SWITCH,
    ST_OPTION_STRING,
    ST_OPTION_LIST,
    ST_OPTION_NUMBER,
    ST_OPTION_SECONDS,
    ST_OPTION_CHOICE,
    ST_OPTION_NAME,
    ST_OPTION_FORMAT,
    ST_OPTION_CALL,
};

struct st_option {
    const char *name; /* without the dashes; NULL if it has only a letter */
    char letter;

    /*
     * What help calls the value; NULL if there is none. It also decides what a shell completes:
     * files for FILE, ELF, LOG, PATH and PROGRAM; folders for DIR, DIRS and FOLDER; ids for PID.
     */
    const char *value;
    const char *help; /* NULL hides the flag. The choices and "may be repeated" are added to it */

    /* Optional. It runs after the value has been checked and stored. */
    bool (*take)(const struct st_option_use *use);

    union {
        const char *const *choices; /* then NULL; optional for a string and for a call */
        const char *(*name_at)(size_t index);
        const struct st_option *group;
        const char *alias_of;
    };
    union {
        uint64_t highest;  /* of a number; for a list, its greatest length or 0 */
        uint64_t constant; /* what a switch stores, or a choice without its value; or for `take` */
    };
    uint32_t offset;
    uint8_t size;
    uint8_t lowest;
    uint8_t kind; /* an enum st_option_kind */

    bool repeats : 1;            /* otherwise a second, different value is a usage error */
    bool is_optional : 1;        /* the value, which then comes only after "=" */
    bool is_input : 1;           /* the value is a file that -o must not replace */
    bool is_named_by_letter : 1; /* in messages about a wrong number */
    bool is_common : 1;          /* of a group: its members are those of struct st_common_flags */
    bool is_hidden : 1;          /* of a group: its flags are accepted, but not shown */
};

/* One flag on a command line. */
struct st_option_use {
    struct st_cli *cli;
    const struct st_option *option;
    void *args;        /* the ST_OPTIONS_TYPE of the row's table */
    void *member;      /* the member of it that the row names */
    const char *value; /* NULL if there is none */
};

#define ST_MEMBER(member) (((ST_OPTIONS_TYPE *)NULL)->member)
#define ST_TYPED_MEMBER(type, member)                                                              \
    .offset = _Generic(&ST_MEMBER(member), type * : offsetof(ST_OPTIONS_TYPE, member))
#define ST_INTEGER_MEMBER(member)                                                                  \
    .offset = offsetof(ST_OPTIONS_TYPE, member), .size = _Generic(ST_MEMBER(member) | 0, default   \
                                                                  : sizeof ST_MEMBER(member))

/* A flag without a value. It stores true, or a constant. */
#define ST_SWITCH(member) ST_SET(member, true)
#define ST_SET(member, to) .kind = ST_OPTION_SWITCH, ST_INTEGER_MEMBER(member), .constant = (to)

#define ST_STRING(member) .kind = ST_OPTION_STRING, ST_TYPED_MEMBER(const char *, member)

/* Up to `most` strings, or any number of them for 0. */
#define ST_LIST(member, most)                                                                      \
    .kind = ST_OPTION_LIST, ST_TYPED_MEMBER(struct st_option_list, member), .highest = (most),     \
    .repeats = true

/* A decimal number, in an integer of any size. */
#define ST_NUMBER(member, from, to)                                                                \
    .kind = ST_OPTION_NUMBER, ST_INTEGER_MEMBER(member), .lowest = (from), .highest = (to)

/* Such as 10 or 0.5, stored as nanoseconds. */
#define ST_SECONDS(member) .kind = ST_OPTION_SECONDS, ST_TYPED_MEMBER(uint64_t, member)

/* One of a list of words, stored as its index. */
#define ST_CHOICE(member, words)                                                                   \
    .kind = ST_OPTION_CHOICE, ST_INTEGER_MEMBER(member), .choices = (words)

/* One of the names that a function gives until NULL, in any case; stored as the function has it. */
#define ST_NAME(member, function)                                                                  \
    .kind = ST_OPTION_NAME, ST_TYPED_MEMBER(const char *, member), .name_at = (function)

/* --format, for st_cli.format. By default it is what the name after -o ends in, or the first. */
#define ST_FORMAT(words) .kind = ST_OPTION_FORMAT, .choices = (words)

/* The function does all of the work. */
#define ST_CALL(function) .kind = ST_OPTION_CALL, .take = (function)
#define ST_CALL_ON(member, function) ST_CALL(function), .offset = offsetof(ST_OPTIONS_TYPE, member)

/* It is accepted, and has no effect. */
#define ST_IGNORED .kind = ST_OPTION_CALL

/* Another spelling of the flag that has this long name. */
#define ST_ALIAS(other) .kind = ST_OPTION_ALIAS, .alias_of = (other)

/* All rows of another table, whose ST_OPTIONS_TYPE is this one's, the member's, or st_common_flags.
 */
#define ST_ROWS(table) .kind = ST_OPTION_GROUP, .group = (table)
#define ST_GROUP(member, table) ST_ROWS(table), .offset = offsetof(ST_OPTIONS_TYPE, member)
#define ST_COMMON(table) ST_ROWS(table), .is_common = true

#define ST_MOST_OPTIONS 64

/* A table with its groups expanded. */
struct st_option_table {
    struct st_option_row {
        const struct st_option *option;
        size_t base; /* where its ST_OPTIONS_TYPE is, in the arguments or the common flags */
        bool is_common;
        bool is_hidden;
    } rows[ST_MOST_OPTIONS];
    size_t count;
};

#define ST_EACH_OPTION(row, table)                                                                 \
    for (const struct st_option_row *row = (table)->rows; row < (table)->rows + (table)->count;    \
         row++)

/* `options` may be NULL. */
void st_option_table_init(struct st_option_table *table, const struct st_option *options);

/* These two find a row as it is spelled, which may be an alias; or return NULL. */
const struct st_option_row *st_option_named(const struct st_option_table *table,
                                            struct st_slice name);
const struct st_option_row *st_option_lettered(const struct st_option_table *table, int letter);

/* The row that an alias stands for. Any other row, and NULL, stand for themselves. */
const struct st_option_row *st_option_resolve(const struct st_option_table *table,
                                              const struct st_option_row *row);

ST_INLINE bool st_option_needs_value(const struct st_option *option)
{
    return option->value && !option->is_optional;
}

/* Each word that the flag takes in turn, then NULL. */
const char *st_option_choice(const struct st_option *option, size_t index);

/* "a, b or c". `after_first` goes after "a". */
void st_put_choices(struct st_buffer *out, const struct st_option *option, const char *after_first);

/* What help says of a flag, unwrapped. */
void st_put_option_help(struct st_buffer *out, const struct st_option *option);
