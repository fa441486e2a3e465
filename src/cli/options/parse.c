/* Reading a command line by its option table, in each enum st_grammar. */
#include <getopt.h>
#include <limits.h>

#include "cli/options/values.h"

#define FIRST_ROW (UCHAR_MAX + 1) /* getopt_long's value for rows[0]; it is above all letters */

struct flag_parser {
    struct st_cli *cli;
    void *args;
    struct st_option_table table;
    const char *values[ST_MOST_OPTIONS]; /* the last that each row was given */
};

static struct st_option_use use_of(const struct flag_parser *parser,
                                   const struct st_option_row *row)
{
    char *args = (char *)(row->is_common ? &parser->cli->common : parser->args);
    args = args ? args + row->base : NULL;
    return (struct st_option_use){
        .cli = parser->cli,
        .option = row->option,
        .args = args,
        .member = args ? args + row->option->offset : NULL,
        .value = parser->values[row - parser->table.rows],
    };
}

static bool is_drop_in(const struct st_cli *cli)
{
    return cli->command->grammar == ST_GRAMMAR_GNU || cli->command->grammar == ST_GRAMMAR_LLVM;
}

static bool take_flag(struct flag_parser *parser, const struct st_option_row *row,
                      const char *value)
{
    const struct st_option *option = row->option;
    const char **last = &parser->values[row - parser->table.rows];
    if (value && *last && !option->repeats && !is_drop_in(parser->cli) &&
        strcmp(*last, value) != 0) {
        return st_cli_usage(parser->cli, "--%s takes one value, but is given '%s' and '%s'",
                            option->name, *last, value);
    }

    *last = value;
    struct st_option_use use = use_of(parser, row);
    return st_option_apply(&use);
}

/* The table, as getopt_long takes it. */
struct getopt_spec {
    char letters[2 * ST_MOST_OPTIONS + sizeof "+:"];
    struct option names[ST_MOST_OPTIONS + 1];
};

static void make_getopt_spec(const struct flag_parser *parser, struct getopt_spec *spec)
{
    bool is_wrapper = parser->cli->command->grammar == ST_GRAMMAR_WRAPPER;
    char *letter = stpcpy(spec->letters, is_wrapper ? "+:" : ":");
    struct option *name = spec->names;
    ST_EACH_OPTION (row, &parser->table) {
        const struct st_option_row *meant = st_option_resolve(&parser->table, row);
        bool needs_value = st_option_needs_value(meant->option);
        if (row->option->letter) {
            *letter++ = row->option->letter;
            letter = stpcpy(letter, needs_value ? ":" : "");
        }
        if (row->option->name) {
            int otherwise = meant->option->is_optional ? optional_argument : no_argument;
            *name++ = (struct option){
                .name = row->option->name,
                .has_arg = needs_value ? required_argument : otherwise,
                .val = FIRST_ROW + (int)(meant - parser->table.rows),
            };
        }
    }
    *name = (struct option){0};
}

static bool reject_flag(struct st_cli *cli, bool lacks_value)
{
    const char *word = cli->argv[optind - 1];
    char letter[] = {'-', (char)optopt, '\0'};
    bool is_letter = optopt > 0 && optopt < FIRST_ROW && strncmp(word, "--", 2) != 0;
    return st_cli_usage(cli, lacks_value ? "%s needs a value" : "unknown flag %s",
                        is_letter ? letter : word);
}

/* getopt takes a prefix of a long flag, but a later release could not add a flag that shares it. */
static bool is_spelled_out(struct st_cli *cli, const struct option *flag)
{
    bool has_own_word = flag->has_arg == required_argument && optarg == cli->argv[optind - 1];
    const char *word = cli->argv[optind - 1 - has_own_word];
    int length = (int)strcspn(word, "=");
    return (size_t)length == strlen("--") + strlen(flag->name) ||
           st_cli_usage(cli, "unknown flag %.*s (is it --%s?)", length, word, flag->name);
}

static bool parse_by_getopt(struct flag_parser *parser)
{
    struct st_cli *cli = parser->cli;
    const struct st_option_table *table = &parser->table;
    struct getopt_spec spec;
    make_getopt_spec(parser, &spec);

    optind = 0; /* getopt forgets any earlier command line */
    int flag;
    int name;
    while ((flag = getopt_long(cli->argc, cli->argv, spec.letters, spec.names, &name)) != -1) {
        if (flag == '?' || flag == ':') {
            return reject_flag(cli, flag == ':');
        }
        bool is_long = flag >= FIRST_ROW;
        if (is_long && !is_drop_in(cli) && !is_spelled_out(cli, &spec.names[name])) {
            return false;
        }
        const struct st_option_row *row =
            is_long ? &table->rows[flag - FIRST_ROW]
                    : st_option_resolve(table, st_option_lettered(table, flag));
        if (!take_flag(parser, row, optarg)) {
            return false;
        }
    }
    cli->operands = cli->argv + optind;
    cli->operand_count = (size_t)(cli->argc - optind);
    return true;
}

/* Without `value`, a flag that needs one takes the word after *word. */
static bool take_llvm_flag(struct flag_parser *parser, const struct st_option_row *row,
                           const char *value, char ***word)
{
    row = st_option_resolve(&parser->table, row);
    if (value || !st_option_needs_value(row->option)) {
        return take_flag(parser, row, value);
    }
    if (!(*word)[1]) {
        return st_cli_usage(parser->cli, "%s needs a value", **word);
    }
    return take_flag(parser, row, *++*word);
}

/* A long flag after one dash or two, or else a group of letters. */
static bool take_llvm_word(struct flag_parser *parser, char ***word)
{
    const char *at = **word + 1;
    const char *name = at + (*at == '-');
    size_t length = strcspn(name, "=");
    const struct st_option_row *row =
        st_option_named(&parser->table, (struct st_slice){name, length});
    if (row) {
        return take_llvm_flag(parser, row, name[length] ? name + length + 1 : NULL, word);
    }

    for (; (row = st_option_lettered(&parser->table, *at)); at++) {
        if (at[1] == '=' || at[1] == '\0' || st_option_needs_value(row->option)) {
            return take_llvm_flag(parser, row, at[1] ? at + 1 + (at[1] == '=') : NULL, word);
        }
        if (!take_llvm_flag(parser, row, NULL, word)) {
            return false;
        }
    }
    return st_cli_usage(parser->cli, "unknown flag %s", **word);
}

static bool parse_as_llvm(struct flag_parser *parser)
{
    struct st_cli *cli = parser->cli;
    bool takes_flags = true;
    cli->operands = cli->argv + 1;
    for (char **word = cli->argv + 1; word < cli->argv + cli->argc; word++) {
        if (takes_flags && strcmp(*word, "--") == 0) {
            takes_flags = false;
        } else if (takes_flags && (*word)[0] == '-' && (*word)[1]) {
            if (!take_llvm_word(parser, &word)) {
                return false;
            }
        } else if (**word) {
            char *operand = *word; /* a swap, since the words are freed later */
            *word = cli->operands[cli->operand_count];
            cli->operands[cli->operand_count++] = operand;
        }
    }
    return true;
}

static bool expand_response_files(struct st_cli *cli)
{
    const char *variable = cli->command->flags_variable;
    if (!st_arguments_expand(&cli->expanded, variable ? getenv(variable) : NULL, cli->argc,
                             cli->argv, &cli->err)) {
        return false;
    }
    cli->argc = (int)cli->expanded.words.count;
    cli->argv = cli->expanded.words.items;
    return true;
}

/* What depends on -o, which may come after the flag. */
static bool check_against_output(const struct st_option_use *use)
{
    if (use->option->kind == ST_OPTION_FORMAT) {
        return st_choose_format(use);
    }
    if (use->option->is_input && use->option->kind == ST_OPTION_LIST) {
        const struct st_option_list *list = use->member;
        assert(list);
        return st_cli_spares_all(use->cli, list->items, list->count);
    }
    return !use->option->is_input || st_cli_spares(use->cli, use->value);
}

bool st_cli_parse(struct st_cli *cli, void *args)
{
    const struct st_command *command = cli->command;
    struct flag_parser parser = {.cli = cli, .args = args};
    st_option_table_init(&parser.table, command->options);
    if ((command->takes_response_files && !expand_response_files(cli)) ||
        !(command->grammar == ST_GRAMMAR_LLVM ? parse_as_llvm : parse_by_getopt)(&parser)) {
        return false;
    }

    ST_EACH_OPTION (row, &parser.table) {
        struct st_option_use use = use_of(&parser, row);
        if (!check_against_output(&use)) {
            return false;
        }
    }
    return true;
}
