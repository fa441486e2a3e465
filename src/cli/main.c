#include "base/scan.h"
#include "cli/cli.h"
#include "cli/command.h"
#include "cli/heap.h"

#define COMMAND(name) extern const struct st_command st_command_##name;
#include "commands.inc"
#undef COMMAND

static const struct st_command *const commands[] = {
#define COMMAND(name) &st_command_##name,
#include "commands.inc"
#undef COMMAND
};

static int print_help(void)
{
    struct st_buffer text = {0};
    st_put(&text, "usage: symtrail COMMAND [FLAGS] [ARGUMENTS]\n\n");
    for (size_t i = 0; i < ST_COUNT(commands); i++) {
        st_put_format(&text, "  %-16s %s\n", commands[i]->name, commands[i]->summary);
    }
    st_put(&text, "\nEach command has --help. For example:\n\n"
                  "  symtrail symbolize -e ./app 0x1262\n");

    const char *string = st_buffer_string(&text);
    int exit_code = string ? st_cli_print(string) : ST_EXIT_FAILED;
    st_buffer_free(&text);
    return exit_code;
}

int main(int argc, char **argv)
{
    st_heap_prepare();
    const char *program = argc > 0 ? st_base_name(st_slice_of(argv[0])).text : "";
    for (size_t i = 0; i < ST_COUNT(commands); i++) {
        if (commands[i]->link_name && strstr(program, commands[i]->link_name)) {
            return commands[i]->run(argc, argv);
        }
    }

    if (argc < 2) {
        return st_cli_usage("", "no command given");
    }
    for (size_t i = 0; i < ST_COUNT(commands); i++) {
        if (strcmp(argv[1], commands[i]->name) == 0) {
            return commands[i]->run(argc - 1, argv + 1);
        }
    }
    if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0 ||
        strcmp(argv[1], "help") == 0) {
        return print_help();
    }
    if (strcmp(argv[1], "--version") == 0) {
        return st_cli_print("symtrail " ST_VERSION "\n");
    }
    return st_cli_usage("", "unknown command '%s'", argv[1]);
}
