/* What all commands share: exit codes, messages, and the common flags. */
#pragma once

#include <getopt.h>

#include "symbolize/symbolizer.h"

enum st_exit {
    ST_EXIT_DONE = 0,
    ST_EXIT_FAILED = 1,
    ST_EXIT_USAGE = 2,
    ST_EXIT_DIFFERENT = 3,
};

/* One line on standard error: "symtrail: ...". Names in it cannot drive the terminal. */
void st_cli_say(const char *format, ...) ST_PRINTF(1);

/* Says the error, and returns ST_EXIT_FAILED. */
int st_cli_fail(const struct st_error *err);

/* Says what is wrong and where help is, and returns ST_EXIT_USAGE. */
int st_cli_usage(const char *command, const char *format, ...) ST_PRINTF(2);

/* Prints text to standard output, and returns an exit code. */
int st_cli_print(const char *text);

#define ST_MOST_FOLDER_FLAGS 64

/* The values of a flag that may be repeated. Each is a folder, or a list with commas or colons. */
struct st_folder_flags {
    const char *values[ST_MOST_FOLDER_FLAGS];
    size_t count;
};

/* The flags that mean the same in every command. A zeroed struct holds the defaults. */
struct st_common_flags {
    const char *format;
    const char *output;
    unsigned jobs;
    bool no_demangle;
    struct st_folder_flags debug_dirs;
    struct st_folder_flags symbol_paths;
    const char *sysroot;
};

/* getopt values of the common flags; a command numbers its own from ST_FLAG_FIRST_FREE. */
enum {
    ST_FLAG_FORMAT = 256,
    ST_FLAG_JOBS,
    ST_FLAG_NO_DEMANGLE,
    ST_FLAG_DEBUG_DIR,
    ST_FLAG_SYMBOL_PATH,
    ST_FLAG_SYSROOT,
    ST_FLAG_FIRST_FREE,
};

/* For a command's option string and table. */
#define ST_COMMON_SHORT_FLAGS "ho:"
#define ST_PLACE_LONG_FLAGS                                                                        \
    {"debug-dir", required_argument, NULL, ST_FLAG_DEBUG_DIR},                                     \
        {"symbol-path", required_argument, NULL, ST_FLAG_SYMBOL_PATH},                             \
    {                                                                                              \
        "sysroot", required_argument, NULL, ST_FLAG_SYSROOT                                        \
    }
#define ST_COMMON_LONG_FLAGS                                                                       \
    {"help", no_argument, NULL, 'h'}, {"output", required_argument, NULL, 'o'},                    \
        {"format", required_argument, NULL, ST_FLAG_FORMAT},                                       \
        {"jobs", required_argument, NULL, ST_FLAG_JOBS}, ST_PLACE_LONG_FLAGS,                      \
    {                                                                                              \
        "no-demangle", no_argument, NULL, ST_FLAG_NO_DEMANGLE                                      \
    }

#define ST_PLACE_HELP                                                                              \
    "      --debug-dir DIR look for debug files in DIR, laid out like /usr/lib/debug\n"            \
    "      --symbol-path DIRS\n"                                                                   \
    "                      look for programs and debug files anywhere under DIRS (a,b or a:b)\n"   \
    "      --sysroot DIR   DIR is a copy of the root folder of the machine that ran the code\n"
#define ST_COMMON_HELP                                                                             \
    ST_PLACE_HELP                                                                                  \
    "  -o, --output FILE   write to FILE, which appears only when it is whole\n"                   \
    "      --jobs N        use at most N threads (default: one per processor)\n"                   \
    "      --no-demangle   leave names mangled\n"                                                  \
    "  -h, --help          show this text\n"

#define ST_MOST_FLAG_NUMBERS 320

struct st_command_line {
    const char *command;
    const char *help;
    const char *short_flags; /* it begins with ':' */
    const struct option *long_flags;
    int argc;
    char **argv;
    bool takes_prefixes; /* of long flags, as the tool that the command stands in for does */
    struct st_common_flags common;
    int exit_code;                            /* set when st_cli_next_flag returns ST_FLAGS_EXIT */
    const char *values[ST_MOST_FLAG_NUMBERS]; /* the last that each flag was given */
};

enum {
    ST_FLAGS_END = -1,
    ST_FLAGS_EXIT = -2
};

/*
 * getopt_long, but it handles the common flags, --help and wrong flags itself. It refuses a second
 * value for a flag that keeps only one, except in a drop-in.
 */
int st_cli_next_flag(struct st_command_line *line);

/* The index of `value` in a list that ends in NULL; 0 if `value` is NULL. -1 after a message. */
int st_cli_choose(const char *command, const char *flag, const char *value,
                  const char *const *choices);

/*
 * The same for --format. By default it is the format that the name after -o ends in, and a name
 * that promises a format which is not in the list is refused.
 */
int st_cli_choose_format(const struct st_command_line *line, const char *const *formats);

/* Whether -o leaves the file at `input` alone. False after a message. */
bool st_cli_output_spares(const struct st_command_line *line, const char *input);

/* Adds a value, which must outlive the flags. False after a message. */
bool st_cli_add_folders(const char *command, struct st_folder_flags *flags, const char *value);

/* Appends the folders of a flag's value. One that names a folder as it stands is not split. */
bool st_cli_split_folders(const char *flag, const char *value, st_paths *out);

/* Parses a decimal flag value. False after a message. */
bool st_cli_number(const char *command, const char *flag, const char *text, uint64_t lowest,
                   uint64_t highest, uint64_t *value);

/* For an st_warner; it needs no context. */
void st_cli_say_warning(void *context, const char *message);

/* A symbolizer as the flags ask, which says its warnings. NULL after a message. */
struct symtrail *st_cli_symbolizer(const struct st_common_flags *flags);
