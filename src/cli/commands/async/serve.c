/* symtrail async serve: answers the GDB script, whose link is standard input. */
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/must.h"
#include "cli/gdb_commands.h"
#include "cli/shared/common.h"

/* The words of the request "command". */
enum {
    COMMAND_FOLDER = 1,
    COMMAND_HAS_COLOUR,
    COMMAND_NAME
};

typedef ST_VEC(const char *) words;

/* Its reply says whether tracing is on, and lists the user programs. */
static bool run_command(struct st_gdb_engine *engine, const struct st_gdb_message *request,
                        words *reply)
{
    const char *folder = request->words.items[COMMAND_FOLDER].text;
    if (chdir(folder) != 0) {
        st_cli_say("%s: %s", folder, strerror(errno));
        return false;
    }

    ST_VEC(char *) argv = {0};
    for (size_t i = COMMAND_NAME; i < request->words.count; i++) {
        st_vec_add(&argv, (char *)request->words.items[i].text);
    }
    st_vec_add(&argv, NULL);
    bool is_done = st_gdb_run_command(engine, st_gdb_number(request, COMMAND_HAS_COLOUR),
                                      (int)argv.count - 1, argv.items);
    st_vec_free(&argv);
    if (!is_done) {
        return false;
    }

    st_vec_add(reply, engine->is_tracing ? "1" : "0");
    ST_VEC_EACH (path, &engine->user_programs) {
        st_vec_add(reply, *path);
    }
    return true;
}

/* False after a message. */
static bool serve(struct st_gdb_engine *engine, const struct st_gdb_message *request, words *reply)
{
    struct st_error err;
    struct st_slice name = request->words.count ? request->words.items[0] : st_slice_of("");
    const char *path = NULL;
    bool is_done = true;

    if (st_slice_is(name, "hit")) {
        is_done = st_gdb_hit(engine, st_gdb_number(request, 1), &err);
    } else if (st_slice_is(name, "program")) {
        is_done = st_gdb_program_of(engine, st_gdb_number(request, 1), &path, &err);
        if (is_done && path) {
            st_vec_add(reply, path);
        }
    } else if (st_slice_is(name, "target")) {
        is_done = st_gdb_set_target(engine, request, &err);
    } else if (st_slice_is(name, "ended")) {
        st_gdb_end_target(engine);
    } else if (st_slice_is(name, "command") && request->words.count > COMMAND_NAME) {
        return run_command(engine, request, reply);
    } else {
        is_done = st_fail(&err, "the link to GDB: a request makes no sense");
    }

    if (!is_done) {
        st_cli_say("%s", err.message);
    }
    return is_done;
}

static bool run(struct st_cli *cli)
{
    if (cli->argc != 2 || strcmp(cli->argv[1], ST_GDB_PROTOCOL) != 0) {
        st_cli_say("'async serve' is for the GDB script, symtrail.py, of this same release");
        cli->exit_code = ST_EXIT_USAGE;
        return true;
    }
    /* `--whitelist -` must not read the link. */
    int link = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    if (link < 0 || !freopen("/dev/null", "r", stdin)) {
        return st_fail_errno(&cli->err, "the link to GDB");
    }
    if (!st_cli_open_symbolizer(cli)) {
        return false;
    }

    struct st_gdb_engine engine = {.link.fd = link, .symbolizer = cli->symbolizer};
    struct st_gdb_message request = {0};
    words reply = {0};
    while (st_gdb_receive(&engine.link, &request)) {
        st_must(st_vec_resize(&reply, 1));
        bool is_done = serve(&engine, &request, &reply);
        reply.items[0] = is_done ? "done" : "failed";
        st_gdb_send(&engine.link, reply.items, reply.count);
    }
    bool ok = !engine.link.is_broken || engine.link.broken.code == EPIPE;
    cli->err = engine.link.broken;

    st_vec_free(&reply);
    st_gdb_message_free(&request);
    st_gdb_engine_free(&engine);
    return ok;
}

const struct st_command st_command_async_serve = {.name = "async serve", .run = run};
