#include "cli/command.h"

#include "cli/cli.h"

static int print_help(const struct st_command_group *group)
{
    struct st_buffer text = {0};
    st_put_format(&text, "usage: symtrail %s%sCOMMAND [FLAGS] [ARGUMENTS]\n\n", group->name,
                  *group->name ? " " : "");
    for (const struct st_command *const *command = group->commands; *command; command++) {
        if ((*command)->summary) {
            st_put_format(&text, "  %-16s %s\n", (*command)->name, (*command)->summary);
        }
    }
    st_put_format(&text, "\nEach command has --help.\n\nExample:\n  %s\n", group->example);

    const char *string = st_buffer_string(&text);
    int exit_code = string ? st_cli_print(string) : ST_EXIT_FAILED;
    st_buffer_free(&text);
    return exit_code;
}

int st_run_group(const struct st_command_group *group, int argc, char **argv)
{
    if (argc < 2) {
        return st_cli_usage(group->name, "no command given");
    }
    for (const struct st_command *const *command = group->commands; *command; command++) {
        if (strcmp(argv[1], (*command)->name) == 0) {
            return (*command)->run(argc - 1, argv + 1);
        }
    }
    if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0 ||
        strcmp(argv[1], "help") == 0) {
        return print_help(group);
    }
    return st_cli_usage(group->name, "unknown command '%s'", argv[1]);
}
