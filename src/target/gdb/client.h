/* What the files of the client share. Private to target/gdb/. */
#pragma once

#include "target/gdb/description.h"
#include "target/gdb/rescue.h"

#define ST_GDB_REQUEST_SIZE 64
#define ST_GDB_MAX_OWED 32
#define ST_GDB_INTERRUPT '\3'

struct st_gdb_breakpoint {
    uint64_t address;
    unsigned size;
    bool is_hardware;
};

struct st_gdb {
    struct st_gdb_link link;
    struct st_gdb_description description;
    struct st_gdb_rescue rescue;
    struct st_arena arena;
    struct st_buffer request;
    size_t piece_size; /* of memory, in one packet */
    uint64_t selected; /* or 0 */
    uint64_t process;  /* from thread ids of the form pPID.TID, or 0 */
    bool has_threads;
    bool has_vcont;
    bool is_physical;
    bool is_running;
    bool is_process; /* as under gdbserver, and no machine */

    ST_VEC(struct st_gdb_breakpoint) breakpoints;
    struct st_gdb_breakpoint refused; /* the last one; or it has no size */
    bool prefers_hardware;            /* the last one was of that kind */

    /* QEMU's system stub needs no acknowledgement, and takes a request before it has answered. */
    bool is_qemu_system;
    size_t owed_count; /* requests whose OK has not been read */
    char owed[ST_GDB_MAX_OWED][ST_GDB_REQUEST_SIZE];

    char name[];
};

/* Sends a request whose answer must be OK. */
bool st_gdb_order(struct st_gdb *gdb, const char *request);

/* Reads the answers to such requests. */
bool st_gdb_collect_owed(struct st_gdb *gdb);
