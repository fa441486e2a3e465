#include "base/scan.h"
#include "cli/cli.h"
#include "cli/command.h"

#define COMMAND(name) extern const struct st_command st_command_##name;
#include "commands.inc"
#undef COMMAND

static const struct st_command *const commands[] = {
#define COMMAND(name) &st_command_##name,
#include "commands.inc"
#undef COMMAND
    NULL,
};

int st_run_program(int argc, char **argv)
{
    const char *program = argc > 0 ? st_base_name(st_slice_of(argv[0])).text : "";
    for (size_t i = 0; commands[i]; i++) {
        if (commands[i]->link_name && strstr(program, commands[i]->link_name)) {
            return commands[i]->run(argc, argv);
        }
    }
    if (argc >= 2 && strcmp(argv[1], "--version") == 0) {
        return st_cli_print("symtrail " ST_VERSION "\n");
    }

    static const struct st_command_group all = {
        .name = "",
        .commands = commands,
        .example = "symtrail symbolize -e ./app 0x1262",
    };
    return st_run_group(&all, argc, argv);
}
