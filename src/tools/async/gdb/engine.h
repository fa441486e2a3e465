/*
 * What stands behind GDB's `async` commands. The choices (programs, whitelist, root, tracing) last
 * from run to run, while all that is read from files and memory lasts for one target.
 */
#pragma once

#include "base/path.h"
#include "symbolize/symbolizer.h"
#include "tools/async/gdb/backtrace.h"
#include "tools/async/gdb/link.h"
#include "tools/async/process.h"
#include "tools/async/session.h"
#include "tools/async/tracing/log.h"
#include "tools/async/tracing/whitelist.h"

enum st_gdb_target {
    ST_GDB_FILE, /* a program that is not running */
    ST_GDB_PROCESS,
    ST_GDB_CORE,
    ST_GDB_REMOTE,
};

/* Set `link.fd` and `symbolizer`, and zero the rest. */
struct st_gdb_engine {
    struct st_script_link link;
    struct symtrail *symbolizer;

    ST_VEC(struct st_session_program) user_programs; /* it owns their paths */
    struct st_whitelist *whitelist;                  /* NULL until one is made */
    char *root;                                      /* or NULL */
    bool is_tracing;
    struct st_async_log log; /* the latest few MiB of this run */

    /* The rest is private to this folder. */
    enum st_gdb_target kind;
    struct st_path program; /* empty if GDB has none */
    struct st_path name;    /* the core's path, or the stub's address */
    pid_t pid;
    uint64_t entry_addr;    /* a runtime address */
    size_t placements_told; /* how many the script knows of */
    bool is_machine;        /* a bare one, or the core of one */
    bool was_traced;        /* the session has counts */

    /* These are opened on first use. */
    struct st_tracer tracer; /* of GDB's program, and then the user programs */
    struct st_session *session;
    struct st_async_process *process;
    struct st_target *process_target; /* which that owns */
};

void st_gdb_engine_free(struct st_gdb_engine *engine);

/* The words of the request "target". Tracing goes on there, if it was on. */
bool st_gdb_set_target(struct st_gdb_engine *engine, const struct st_gdb_message *request,
                       struct st_error *err);

/* The target has ended. Its counts can still be shown, until there is another. */
void st_gdb_end_target(struct st_gdb_engine *engine);

/* `text` is as for st_session_parse_program. */
bool st_gdb_add_program(struct st_gdb_engine *engine, char *text, struct st_error *err);

/* The one that was made, or else the default. */
const struct st_whitelist *st_gdb_whitelist(const struct st_gdb_engine *engine);

/* Fills engine->tracer.functions, with one for each program in Rust. It fails if there is none. */
bool st_gdb_read_functions(struct st_gdb_engine *engine, struct st_error *err);

/* Those of the program with this path, once they are read; or NULL. */
const struct st_functions *st_gdb_functions_of(const struct st_gdb_engine *engine,
                                               const char *path);

/* These change nothing on failure. The first takes the rules over; a NULL root is inferred. */
bool st_gdb_set_whitelist(struct st_gdb_engine *engine, struct st_whitelist *given,
                          struct st_error *err);
bool st_gdb_set_root(struct st_gdb_engine *engine, const char *root, struct st_error *err);
bool st_gdb_set_tracing(struct st_gdb_engine *engine, bool is_on, struct st_error *err);

/* After these two, engine->session is open. */
bool st_gdb_open_session(struct st_gdb_engine *engine, struct st_error *err);
bool st_gdb_read_hart(struct st_gdb_engine *engine, uint64_t thread, struct st_hart *hart,
                      struct st_error *err);

/* The thread is at one of our breakpoints. */
bool st_gdb_hit(struct st_gdb_engine *engine, uint64_t thread, struct st_error *err);

/* Fills an empty tree, which lasts until the next call of any of these. */
bool st_gdb_snapshot(struct st_gdb_engine *engine, bool wants_locals, struct st_async_tree *tree,
                     struct st_error *err);

/* The same, and appends the thread's frames, which last as long as the tree. */
bool st_gdb_backtrace(struct st_gdb_engine *engine, uint64_t thread, bool wants_locals,
                      struct st_async_tree *tree, st_backtrace_frames *frames,
                      struct st_error *err);
