/* symtrail man-pages FOLDER: writes a page for the program and for each command, for installing. */
#include <ctype.h>

#include "base/must.h"
#include "base/scan.h"
#include "cli/program.h"

static void put_escaped(struct st_buffer *out, struct st_slice text)
{
    static const char *const escapes[UINT8_MAX + 1] = {
        ['\\'] = "\\e", ['-'] = "\\-", ['\''] = "\\(aq", ['`'] = "\\(ga"};
    st_put(out, "\\&"); /* a dot at the start of a line would be a request */
    for (size_t i = 0; i < text.length; i++) {
        const char *escape = escapes[(uint8_t)text.text[i]];
        st_put_bytes(out, escape ? escape : &text.text[i], escape ? strlen(escape) : 1);
    }
}

/* `opening` and `closing` go around each line. An empty line begins a paragraph. */
static void put_lines(struct st_buffer *out, const char *opening, struct st_slice text,
                      const char *closing)
{
    while (text.length) {
        struct st_slice line = st_scan_until(&text, '\n');
        if (line.length == 0) {
            st_put(out, ".PP\n");
            continue;
        }
        st_put(out, opening);
        put_escaped(out, line);
        st_put(out, closing);
    }
}

/* As in symtrail-trace-show. */
static void put_page_name(struct st_buffer *out, const struct st_command *command, const char *dash,
                          bool is_upper)
{
    st_put(out, is_upper ? "SYMTRAIL" : "symtrail");
    for (struct st_slice words = st_slice_of(command->name); words.length;) {
        struct st_slice word = st_scan_until(&words, ' ');
        st_put(out, dash);
        for (size_t i = 0; i < word.length; i++) {
            st_put_char(out, (char)(is_upper ? toupper(word.text[i]) : word.text[i]));
        }
    }
}

static void put_option(struct st_buffer *out, const struct st_option *option)
{
    st_put(out, ".TP\n");
    if (option->letter) {
        st_put_format(out, "\\fB\\-%c\\fR%s", option->letter, option->name ? ", " : "");
    }
    put_lines(out, "\\fB\\-\\-", st_slice_of(option->name), "\\fR");
    if (option->value) {
        st_put_format(out, option->is_optional ? "[=\\fI%s\\fR]" : " \\fI%s\\fR", option->value);
    }
    st_put_char(out, '\n');

    ST_CLEANUP(st_buffer_free) struct st_buffer help = {0};
    st_put_option_help(&help, option);
    put_lines(out, "", st_buffer_slice(&help), "\n.br\n");
}

static void put_flags(struct st_buffer *out, const struct st_command *command)
{
    st_put(out, ".SH DESCRIPTION\n");
    put_lines(out, "", st_slice_of(command->description), "\n");

    struct st_option_table table;
    st_option_table_init(&table, command->options);
    st_put(out, ".SH OPTIONS\n");
    ST_EACH_OPTION (row, &table) {
        if (!row->is_hidden) {
            put_option(out, row->option);
        }
    }
}

static void put_subcommands(struct st_buffer *out, const struct st_command *group)
{
    st_put(out, ".SH COMMANDS\n");
    for (const struct st_command *const *command = st_commands; *command; command++) {
        if (st_word_in_group(group, *command) && (*command)->summary) {
            st_put(out, ".TP\n.BR ");
            put_page_name(out, *command, "\\-", false);
            put_lines(out, " (1)\n", st_slice_of((*command)->summary), "\n");
        }
    }
}

static void put_page(struct st_buffer *out, const struct st_command *command)
{
    st_put(out, ".TH ");
    put_page_name(out, command, "\\-", true);
    st_put(out, " 1 \"\" \"symtrail " ST_VERSION "\"\n.nh\n.ad l\n.SH NAME\n");
    put_page_name(out, command, "\\-", false);
    put_lines(out, " \\- ", st_slice_of(command->summary), "\n");

    st_put(out, ".SH SYNOPSIS\n");
    for (struct st_slice forms = st_slice_of(command->usage); forms.length;) {
        st_put(out, ".B ");
        put_page_name(out, command, " ", false);
        put_lines(out, "\n", st_scan_until(&forms, '\n'), "\n.br\n");
    }
    (command->run ? put_flags : put_subcommands)(out, command);

    st_put(out, ".SH EXAMPLES\n.nf\n");
    put_lines(out, "", st_slice_of(command->examples), "\n");
    st_put(out, ".fi\n.SH EXIT STATUS\n");
    st_put(out, command->has_no_usage_status
                    ? "0 when done, and 1 on failure or for wrong usage.\n"
                    : "0 when done, 1 on failure, 2 for wrong usage, and 3 when compared runs "
                      "differ.\n");
    st_put(out, ".SH SEE ALSO\nThe manual, in share/doc/symtrail/docs.\n");
}

static bool write_page(struct st_cli *cli, const struct st_command *command)
{
    ST_CLEANUP(st_buffer_free) struct st_buffer path = {0};
    st_put_format(&path, "%s/", cli->operands[0]);
    put_page_name(&path, command, "-", false);
    st_put(&path, ".1");
    put_page(&cli->out, command);

    return st_output_open(&cli->output, st_must(st_buffer_string(&path)), &cli->err) &&
           st_cli_finish(cli);
}

static bool run(struct st_cli *cli)
{
    if (!st_cli_parse(cli, NULL)) {
        return false;
    }
    if (cli->operand_count != 1) {
        return st_cli_usage(cli, "name one folder");
    }
    for (const struct st_command *const *command = st_commands; *command; command++) {
        if ((*command)->summary && !write_page(cli, *command)) {
            return false;
        }
    }
    return write_page(cli, &st_program);
}

const struct st_command st_command_man_pages = {
    .name = "man-pages",
    .usage = "FOLDER",
    .description = "Writes a man page for the program and for each of its commands.",
    .run = run,
};
