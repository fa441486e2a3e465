/* The flags of GDB's `async` commands, which `async serve` runs for the script. */
#pragma once

#include "tools/async/gdb/engine.h"

/* argv[0] is the command's name. It prints as any command does. False after a message. */
bool st_gdb_run_command(struct st_gdb_engine *engine, bool has_colour, int argc, char **argv);
