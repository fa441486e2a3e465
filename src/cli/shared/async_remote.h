/* The flags that `async tree` and `async trace` share for a machine behind a GDB stub. */
#pragma once

#include "cli/cli.h"
#include "tools/async/remote.h"

#define ST_REMOTE_HELP                                                                             \
    "      --remote ADDRESS\n"                                                                     \
    "                      a RISC-V machine's GDB stub: HOST:PORT, or a Unix socket. Name its\n"   \
    "                      kernel and user programs, each as --exe ELF[,bias=HEX][,satp=HEX]\n"    \
    "      --stub-timeout SECONDS\n"                                                               \
    "                      give up on a stub that is silent for this long (default: 10)\n"

/*
 * Fills remote->programs from the values of --exe, which are among the command's arguments, and
 * cuts the settings off those. False after a usage message.
 */
bool st_remote_take_programs(const struct st_command_line *line, const char *const *exes,
                             size_t count, struct st_remote *remote);
