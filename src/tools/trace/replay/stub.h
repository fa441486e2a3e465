/* A trace as a target for GDB, which can run it forwards and backwards but not change it. */
#pragma once

#include "target/gdb/server.h"
#include "tools/trace/replay/history.h"

/* Answers GDB until it leaves. False if it, or the trace, has failed. */
bool st_serve_history(struct st_history *history, struct st_gdb_server *server,
                      struct st_error *err);

/* The documents that GDB asks for: the registers, the program's path, and its other files. */
void st_put_target_description(struct st_buffer *out, const struct st_history *history);
void st_put_executable_path(struct st_buffer *out, const struct st_history *history);
void st_put_library_list(struct st_buffer *out, const struct st_history *history);

/* How many registers the description has, and one of them in hexadecimal, or as x's if unknown. */
unsigned st_described_registers(void);
void st_put_described_register(struct st_buffer *out, const struct st_history *history,
                               unsigned number);
