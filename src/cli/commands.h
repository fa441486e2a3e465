/* The commands. Each gets its own name as argv[0], and returns an enum st_exit. */
#pragma once

int st_command_addr2line(int argc, char **argv);
int st_command_symbolize(int argc, char **argv);
