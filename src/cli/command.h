/*
 * A command, and one run of it. The file commands/NAME.c defines st_command_NAME, and
 * commands/GROUP/NAME.c defines st_command_GROUP_NAME. The build lists them, so adding a command
 * is adding a file.
 */
#pragma once

#include "cli/options/option.h"
#include "cli/options/response_files.h"
#include "io/output.h"
#include "symbolize/symbolizer.h"

enum st_exit {
    ST_EXIT_DONE = 0,
    ST_EXIT_FAILED = 1,
    ST_EXIT_USAGE = 2,
    ST_EXIT_DIFFERENT = 3,
};

enum st_grammar {
    ST_GRAMMAR_OWN,     /* flags anywhere, spelled out; a second value for a flag is refused */
    ST_GRAMMAR_WRAPPER, /* the same, but the first operand begins another program's words */
    ST_GRAMMAR_GNU,     /* a prefix stands for a long flag, and the last value wins */
    ST_GRAMMAR_LLVM,    /* a long flag may have one dash, a switch may have =false; the last wins */
};

struct st_command {
    const char *name;    /* all of its words, as in "trace show"; empty for the program itself */
    const char *summary; /* NULL hides a command that only our own scripts use */

    /* For help. In the first and the last, each line is one form. The description is wrapped, and a
     * group has none. */
    const char *usage; /* what follows the name */
    const char *description;
    const char *examples;

    const struct st_option *options;
    enum st_grammar grammar;

    /*
     * It begins with st_cli_parse. False if it has filled cli->err, or has stopped by one of the
     * functions below. A group, such as "trace", has none.
     */
    bool (*run)(struct st_cli *cli);

    /* For a command that stands in for another tool. */
    const char *link_name;      /* a link of this name to the program runs it */
    const char *flags_variable; /* this environment variable's words go before the arguments */
    bool takes_response_files;  /* @FILE */
    bool has_no_usage_status;   /* wrong usage exits with ST_EXIT_FAILED */
};

/* The flags that mean the same in every command; see shared/common.h. */
struct st_common_flags {
    const char *output;
    unsigned jobs;
    bool no_demangle;
    struct st_option_list debug_dirs;
    struct st_option_list symbol_paths;
    const char *sysroot;
};

/* Set the first members, and zero the rest. All that it holds is released when the run ends. */
struct st_cli {
    const struct st_command *command;
    int argc;
    char **argv;    /* argv[0] is the command's last word, or the name of a link */
    bool is_in_gdb; /* the user has typed no "symtrail" before the command */
    void *context;  /* for the command */

    /* Set by st_cli_parse. */
    char **operands; /* argv's NULL follows the last, except in LLVM's grammar */
    size_t operand_count;
    unsigned format; /* an index into the words of ST_FORMAT */
    struct st_common_flags common;

    struct symtrail *symbolizer; /* set by st_cli_open_symbolizer */
    struct st_output output;     /* set by st_cli_open_output */
    struct st_buffer out;        /* what has not been written yet */
    struct st_error err;
    enum st_exit exit_code; /* a command that returns true may set it */

    /* The rest is private. */
    bool has_stopped;
    struct st_arguments expanded;
    ST_VEC(struct st_cli_resource) resources;
};

/* Calls `run`, says its error if it fails, and cleans up. */
enum st_exit st_cli_run(struct st_cli *cli, bool (*run)(struct st_cli *cli));

/* Stores the flags in `args`, which is the table's ST_OPTIONS_TYPE and holds the defaults. */
bool st_cli_parse(struct st_cli *cli, void *args);

/* Releases the object when the run ends: the latest first, and all before the symbolizer. */
void st_cli_own(struct st_cli *cli, void *object, void (*release)(void *object));

/* The same for memory from malloc, which it returns. NULL is fatal. */
void *st_cli_keep(struct st_cli *cli, void *memory);

/* One line on standard error: "symtrail: ...". Names in it cannot drive the terminal. */
void st_cli_say(const char *format, ...) ST_PRINTF(1);

/* For an st_warner; it needs no context. */
void st_cli_say_warning(void *context, const char *message);

/* Each of these stops the run and is false, so that a command can `return st_cli_usage(...)`. */

/* Says what is wrong, and where help is. */
bool st_cli_usage(struct st_cli *cli, const char *format, ...) ST_PRINTF(2);
/* Says cli->err now, for a command that has more to say after it. */
bool st_cli_fail(struct st_cli *cli);
/* Prints cli->out and then `text` to standard output, as all that the run has to do. */
bool st_cli_show(struct st_cli *cli, const char *text);

/* Whether -o leaves the file at `input` alone, which may be NULL. If not, it is a usage error. */
bool st_cli_spares(struct st_cli *cli, const char *input);
bool st_cli_spares_all(struct st_cli *cli, const char *const *inputs, size_t count);

/* Opens what -o names, or standard output, unless that is done. */
bool st_cli_open_output(struct st_cli *cli);

/* Writes cli->out, and puts the output file in its place. Without this, the file never appears. */
bool st_cli_finish(struct st_cli *cli);
