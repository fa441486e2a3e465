#include "cli/options/help.h"

#include "base/scan.h"
#include "cli/program.h"

#define WIDTH 80
#define COMMAND_COLUMN 19
#define FLAG_COLUMN 22

static size_t current_column(const struct st_buffer *out)
{
    const char *newline = memrchr(out->bytes.items, '\n', out->bytes.count);
    return out->bytes.count - (newline ? (size_t)(newline + 1 - out->bytes.items) : 0);
}

/* Fills lines from the column `indent`, which must not be passed yet. A newline is kept. */
static void put_wrapped(struct st_buffer *out, struct st_slice text, size_t indent)
{
    while (text.length) {
        struct st_slice line = st_scan_until(&text, '\n');
        while (line.length) {
            struct st_slice word = st_scan_until(&line, ' ');
            size_t column = current_column(out);
            if (column > indent && column + 1 + word.length > WIDTH) {
                st_put_char(out, '\n');
                column = 0;
            }
            st_put_repeated(out, ' ', column > indent ? 1 : indent - column);
            st_put_bytes(out, word.text, word.length);
        }
        st_put_char(out, '\n');
    }
}

static void put_option(struct st_buffer *out, const struct st_option *option)
{
    if (option->letter) {
        st_put_format(out, "  -%c%s", option->letter, option->name ? ", " : "");
    } else {
        st_put(out, "      ");
    }
    if (option->name) {
        st_put_format(out, "--%s", option->name);
    }
    if (option->value) {
        st_put_format(out, option->is_optional ? "[=%s]" : " %s", option->value);
    }
    if (current_column(out) >= FLAG_COLUMN) {
        st_put_char(out, '\n');
    }

    ST_CLEANUP(st_buffer_free) struct st_buffer help = {0};
    st_put_option_help(&help, option);
    put_wrapped(out, st_buffer_slice(&help), FLAG_COLUMN);
}

static void put_flags(struct st_buffer *out, const struct st_command *command)
{
    put_wrapped(out, st_slice_of(command->description), 0);
    st_put_char(out, '\n');

    struct st_option_table table;
    st_option_table_init(&table, command->options);
    ST_EACH_OPTION (row, &table) {
        if (!row->is_hidden) {
            put_option(out, row->option);
        }
    }
}

static void put_subcommands(struct st_buffer *out, const struct st_command *group)
{
    for (const struct st_command *const *command = st_commands; *command; command++) {
        const char *word = st_word_in_group(group, *command);
        if (word && (*command)->summary) {
            st_put_format(out, "  %s", word);
            put_wrapped(out, st_slice_of((*command)->summary), COMMAND_COLUMN);
        }
    }
    st_put(out, "\nEach command has --help.\n");
}

bool st_cli_show_help(struct st_cli *cli)
{
    const struct st_command *command = cli->command;
    struct st_buffer *out = &cli->out;
    const char *opening = "usage:";
    for (struct st_slice forms = st_slice_of(command->usage); forms.length; opening = "") {
        struct st_slice form = st_scan_until(&forms, '\n');
        st_put_format(out, "%-6s %s%s%s%.*s\n", opening, cli->is_in_gdb ? "" : "symtrail ",
                      command->name, *command->name ? " " : "", (int)form.length, form.text);
    }
    st_put_char(out, '\n');
    (command->description ? put_flags : put_subcommands)(out, command);

    if (command->examples) {
        st_put(out, strchr(command->examples, '\n') ? "\nExamples:\n" : "\nExample:\n");
    }
    for (struct st_slice examples = st_slice_of(command->examples); examples.length;) {
        struct st_slice example = st_scan_until(&examples, '\n');
        st_put_format(out, "  %.*s\n", (int)example.length, example.text);
    }
    return st_cli_show(cli, "");
}

static bool take_help(const struct st_option_use *use)
{
    return st_cli_show_help(use->cli);
}

const struct st_option st_help_options[] = {
    {"help", 'h', NULL, "show this text", ST_CALL(take_help)},
    {0},
};
