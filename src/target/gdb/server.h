/* The stub's end of a connection, for a command that GDB debugs through. One thread at a time. */
#pragma once

#include "base/buffer.h"

struct st_gdb_server;

/*
 * Listens at HOST:PORT, at :PORT of the loopback interface, or at the path of a Unix socket. Port 0
 * is any that is free. With "-", standard input is the connection, as after `target remote |`.
 */
struct st_gdb_server *st_gdb_server_open(const char *address, struct st_error *err);
void st_gdb_server_close(struct st_gdb_server *server);

/* What to write after `target remote`; NULL if the connection is there already. */
const char *st_gdb_server_address(const struct st_gdb_server *server);

/* Waits for GDB, and for its next request, which lasts until the next call. False at the end. */
bool st_gdb_server_receive(struct st_gdb_server *server, struct st_slice *request);
void st_gdb_server_reply(struct st_gdb_server *server, const char *body);

/* Whether the user has pressed Ctrl-C in GDB, or GDB has gone. It never waits. */
bool st_gdb_server_is_interrupted(struct st_gdb_server *server);

/* False if the connection has ended in any other way than by being closed. */
bool st_gdb_server_check(const struct st_gdb_server *server, struct st_error *err);

/* Appends bytes as the binary data of a packet. */
void st_gdb_put_escaped(struct st_buffer *out, struct st_slice bytes);
