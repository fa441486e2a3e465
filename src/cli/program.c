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

int st_run_program(int argc, char **argv)
{
    const char *program = argc > 0 ? st_base_name(st_slice_of(argv[0])).text : "";
    for (size_t i = 0; commands[i]; i++) {
        if (commands[i]->link_name && is_link_name(program, commands[i]->link_name)) {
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
