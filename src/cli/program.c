#include "cli/program.h"

#include "base/scan.h"
#include "cli/options/help.h"

#define COMMAND(name) extern const struct st_command st_command_##name;
#include "commands.inc"
#undef COMMAND

const struct st_command *const st_commands[] = {
#define COMMAND(name) &st_command_##name,
#include "commands.inc"
#undef COMMAND
    NULL,
};

const struct st_command st_program = {
    .name = "",
    .summary = "from machine addresses to the story of what a program did",
    .usage = ST_GROUP_USAGE,
    .examples = "symtrail symbolize -e ./app 0x1262",
};

const char *st_word_in_group(const struct st_command *group, const struct st_command *command)
{
    const char *blank = strrchr(command->name, ' ');
    struct st_slice parent = {command->name, blank ? (size_t)(blank - command->name) : 0};
    if (!st_slice_is(parent, group->name)) {
        return NULL;
    }
    return blank ? blank + 1 : command->name;
}

const struct st_command *st_find_command(const struct st_command *group, const char *word)
{
    for (const struct st_command *const *command = st_commands; *command; command++) {
        const char *own = st_word_in_group(group, *command);
        if (own && strcmp(own, word) == 0) {
            return *command;
        }
    }
    return NULL;
}

/*
 * Toolchains put their target before a tool's name, and LLVM its version after it:
 * aarch64-linux-gnu-addr2line, llvm-symbolizer-19. No other name may stand for a drop-in.
 */
static bool is_link_name(const char *program, const char *link_name)
{
    const char *found = strstr(program, link_name);
    if (!found) {
        return false;
    }
    const char *after = found + strlen(link_name);
    bool is_llvm = strncmp(link_name, "llvm-", strlen("llvm-")) == 0;
    bool has_version = after[0] == '-' && after[1] && !after[1 + strspn(after + 1, "0123456789.")];
    bool has_target = found > program && found[-1] == '-' && !strstr(program, "symtrail") &&
                      !strstr(program, "llvm-") && strcmp(link_name, "addr2line") == 0;
    return (found == program || has_target) && (!*after || (is_llvm && has_version));
}

static const struct st_command *command_of_link(const char *path)
{
    const char *program = st_base_name(st_slice_of(path)).text;
    for (const struct st_command *const *command = st_commands; *command; command++) {
        if ((*command)->link_name && is_link_name(program, (*command)->link_name)) {
            return *command;
        }
    }
    return &st_program;
}

/* The words have led to a group, and not on to one of its commands. */
static bool run_group(struct st_cli *cli)
{
    if (cli->argc < 2) {
        return st_cli_usage(cli, "no command given");
    }
    const char *word = cli->argv[1];
    if (cli->command == &st_program && strcmp(word, "--version") == 0) {
        return st_cli_show(cli, "symtrail " ST_VERSION "\n");
    }
    if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0) {
        return st_cli_show_help(cli);
    }
    return st_cli_usage(cli, "unknown command '%s'", word);
}

int st_run_program(int argc, char **argv)
{
    const struct st_command *command = argc > 0 ? command_of_link(argv[0]) : &st_program;
    const struct st_command *inner;
    while (!command->run && argc > 1 && (inner = st_find_command(command, argv[1]))) {
        command = inner;
        argc--;
        argv++;
    }

    struct st_cli cli = {.command = command, .argc = argc, .argv = argv};
    return (int)st_cli_run(&cli, command->run ? command->run : run_group);
}
