/* symtrail async serve: answers the GDB script, whose link is standard input. */
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/gdb_commands.h"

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
    struct st_error err;
    ST_VEC(char *) argv = {0};
    bool is_done = chdir(request->words.items[COMMAND_FOLDER].text) == 0 ||
                   st_fail_errno(&err, "%s", request->words.items[COMMAND_FOLDER].text);
    for (size_t i = COMMAND_NAME; is_done && i <= request->words.count; i++) {
        char *word = i < request->words.count ? (char *)request->words.items[i].text : NULL;
        is_done = st_vec_push(&argv, word) || st_fail_memory(&err);
    }

    int exit_code = is_done ? st_gdb_run_command(engine, st_gdb_number(request, COMMAND_HAS_COLOUR),
                                                 (int)argv.count - 1, argv.items)
                            : st_cli_fail(&err);
    st_vec_free(&argv);

    is_done = exit_code == ST_EXIT_DONE && st_vec_push(reply, engine->is_tracing ? "1" : "0");
    ST_VEC_EACH (path, &engine->user_programs) {
        is_done = is_done && st_vec_push(reply, *path);
    }
    return is_done;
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
        is_done = st_gdb_program_of(engine, st_gdb_number(request, 1), &path, &err) &&
                  (!path || st_vec_push(reply, path) || st_fail_memory(&err));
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
        st_cli_fail(&err);
    }
    return is_done;
}

static int run(int argc, char **argv)
{
    if (argc != 2 || strcmp(argv[1], ST_GDB_PROTOCOL) != 0) {
        st_cli_say("'async serve' is for the GDB script, symtrail.py, of this same release");
        return ST_EXIT_USAGE;
    }
    /* `--whitelist -` must not read the link. */
    int link = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    if (link < 0 || !freopen("/dev/null", "r", stdin)) {
        st_cli_say("the link to GDB: %s", strerror(errno));
        return ST_EXIT_FAILED;
    }
    struct st_gdb_engine engine = {
        .link.fd = link,
        .symbolizer = st_cli_symbolizer(&(struct st_common_flags){0}),
    };
    if (!engine.symbolizer) {
        return ST_EXIT_FAILED;
    }

    struct st_gdb_message request = {0};
    words reply = {0};
    while (st_vec_resize(&reply, 1) && st_gdb_receive(&engine.link, &request)) {
        bool is_done = serve(&engine, &request, &reply);
        reply.items[0] = is_done ? "done" : "failed";
        st_gdb_send(&engine.link, reply.items, reply.count);
    }
    int exit_code = engine.link.is_broken && engine.link.broken.code != EPIPE
                        ? st_cli_fail(&engine.link.broken)
                        : ST_EXIT_DONE;

    st_vec_free(&reply);
    st_gdb_message_free(&request);
    st_gdb_engine_free(&engine);
    symtrail_free(engine.symbolizer);
    return exit_code;
}

const struct st_command st_command_async_serve = {.name = "serve", .run = run};
