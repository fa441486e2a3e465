/*
 * symtrail complete WORD...: what may stand for the last of the words that follow "symtrail" on a
 * command line. The scripts in packaging/ call it, and an "=" after a flag is a word of its own.
 *
 * The first line is "files", "folders", "pids" or "words". After "words", each line is a word, and
 * then perhaps a tab and what it means. The shell picks those that fit what was typed.
 */
#include "base/scan.h"
#include "cli/program.h"

static const struct {
    char value[8];
    char completion[8];
} completions[] = {
    {"FILE", "files"},   {"ELF", "files"},      {"LOG", "files"},
    {"PATH", "files"},   {"PROGRAM", "files"},  {"DIR", "folders"},
    {"DIRS", "folders"}, {"FOLDER", "folders"}, {"PID", "pids"},
};

static void put_completion_of(struct st_buffer *out, const char *value, const char *otherwise)
{
    const char *completion = otherwise;
    for (size_t i = 0; i < ST_COUNT(completions); i++) {
        if (strcmp(completions[i].value, value) == 0) {
            completion = completions[i].completion;
        }
    }
    st_put_format(out, "%s\n", completion);
}

static void put_subcommands(struct st_buffer *out, const struct st_command *group)
{
    st_put(out, "words\n");
    for (const struct st_command *const *command = st_commands; *command; command++) {
        const char *word = st_word_in_group(group, *command);
        if (word && (*command)->summary) {
            st_put_format(out, "%s\t%s\n", word, (*command)->summary);
        }
    }
}

static void put_flags(struct st_buffer *out, const struct st_option_table *table)
{
    st_put(out, "words\n");
    ST_EACH_OPTION (row, table) {
        const struct st_option *option = row->option;
        if (row->is_hidden) {
            continue;
        }
        if (option->name) {
            st_put_format(out, "--%s\t", option->name);
        } else {
            st_put_format(out, "-%c\t", option->letter);
        }

        ST_CLEANUP(st_buffer_free) struct st_buffer help = {0};
        st_put_option_help(&help, option);
        struct st_slice lines = st_buffer_slice(&help);
        struct st_slice first = st_scan_until(&lines, '\n');
        st_put_format(out, "%.*s\n", (int)first.length, first.text);
    }
}

static void put_values(struct st_buffer *out, const struct st_option *option)
{
    put_completion_of(out, option->value, "words");
    for (size_t i = 0; st_option_choice(option, i); i++) {
        st_put_format(out, "%s\n", st_option_choice(option, i));
    }
}

/* The flag whose value may follow the word: --NAME, or the first of some letters that needs one. */
static const struct st_option *open_flag(const struct st_option_table *table, const char *word)
{
    const struct st_option_row *row = NULL;
    if (word[1] == '-') {
        row = st_option_resolve(table, st_option_named(table, st_slice_of(word + 2)));
        return row && row->option->value ? row->option : NULL;
    }
    while ((row = st_option_resolve(table, st_option_lettered(table, *++word)))) {
        if (st_option_needs_value(row->option)) {
            return word[1] ? NULL : row->option;
        }
    }
    return NULL;
}

static void put_arguments(struct st_buffer *out, const struct st_command *command,
                          char *const *words, char *const *last)
{
    struct st_option_table table;
    st_option_table_init(&table, command->options);

    const struct st_option *awaited = NULL; /* the flag whose value comes next */
    bool takes_flags = true;
    for (; takes_flags && words < last; words++) {
        if (awaited) {
            awaited = strcmp(*words, "=") == 0 ? awaited : NULL;
        } else if (strcmp(*words, "--") == 0) {
            takes_flags = false;
        } else if (**words == '-') {
            awaited = open_flag(&table, *words);
            if (awaited && awaited->is_optional && strcmp(words[1], "=") != 0) {
                awaited = NULL;
            }
        } else {
            takes_flags = command->grammar != ST_GRAMMAR_WRAPPER;
        }
    }

    if (awaited) {
        put_values(out, awaited);
    } else if (takes_flags && **last == '-') {
        put_flags(out, &table);
    } else {
        const char *operand = strrchr(command->usage, ' ');
        put_completion_of(out, operand ? operand + 1 : "", "files");
    }
}

static bool run(struct st_cli *cli)
{
    char **words = cli->argv + 1;
    char **last = cli->argv + cli->argc - 1;
    const struct st_command *command = &st_program;
    for (; command && !command->run && words < last; words++) {
        command = st_find_command(command, *words);
    }

    if (!command || !command->summary) {
        st_put(&cli->out, "words\n");
    } else if (command->run) {
        put_arguments(&cli->out, command, words, last);
    } else {
        put_subcommands(&cli->out, command);
    }
    return st_cli_finish(cli);
}

const struct st_command st_command_complete = {.name = "complete", .run = run};
