/* symtrail async serve: runs GDB's `async` commands for the script, whose link is standard input.
 */
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/must.h"
#include "cli/shared/async.h"
#include "io/escape.h"
#include "tools/async/gdb/engine.h"
#include "tools/async/gdb/requests.h"
#include "tools/async/gdb/source.h"
#include "tools/async/gdb/status.h"
#include "tools/async/tracing/listing.h"

/* One use of a command. */
struct gdb_call {
    struct st_cli cli;
    const struct gdb_command *command;
    struct st_gdb_engine *engine;
    uint64_t thread; /* the selected one */
    struct st_async_view view;
    uint64_t last_count;
    bool wants_locals;
    bool generates;
    bool infers_root;
    const char *root;
    struct st_whitelist whitelist;
};

struct gdb_command {
    struct st_command base;
    bool (*run)(struct gdb_call *call); /* it prints to call->cli.out */
    size_t most_operands;
};

static bool run_tree(struct gdb_call *call)
{
    struct st_async_tree tree;
    st_async_tree_init(&tree);
    bool is_done = st_gdb_snapshot(call->engine, call->wants_locals, &tree, &call->cli.err);
    if (is_done) {
        call->view.style = (enum st_async_style)call->cli.format;
        call->view.has_colour &= !call->cli.common.output;
        st_async_view_put(&call->view, &tree, &call->cli.out);
        st_async_view_end(&call->view, &call->cli.out);
    }
    st_async_tree_free(&tree);
    return is_done;
}

static bool run_backtrace(struct gdb_call *call)
{
    ST_AUTO_FREE st_backtrace_frames frames = {0};
    struct st_async_tree tree;
    st_async_tree_init(&tree);
    bool is_done = st_gdb_backtrace(call->engine, call->thread, call->wants_locals, &tree, &frames,
                                    &call->cli.err);
    if (is_done) {
        st_backtrace_put(&frames, st_cli_is_json(&call->cli), &call->cli.out);
    }
    st_async_tree_free(&tree);
    return is_done;
}

static bool run_log(struct gdb_call *call)
{
    if (!call->engine->was_traced && !call->engine->is_tracing) {
        return st_fail(&call->cli.err, "nothing was traced; see 'async trace'");
    }
    struct st_slice lines = st_buffer_slice(&call->engine->log.lines);
    size_t start = call->last_count ? lines.length : 0;
    for (uint64_t count = 0; count < call->last_count && start > 0; count++) {
        const char *end = memrchr(lines.text, '\n', start - 1);
        start = end ? (size_t)(end + 1 - lines.text) : 0;
    }
    if (start < lines.length) {
        st_put_bytes(&call->cli.out, lines.text + start, lines.length - start);
    }
    return true;
}

static bool run_list(struct gdb_call *call)
{
    if (!st_gdb_read_functions(call->engine, &call->cli.err)) {
        return false;
    }
    ST_VEC_EACH (functions, &call->engine->tracer.functions) {
        st_listing_put(*functions, st_gdb_whitelist(call->engine), st_cli_is_json(&call->cli),
                       &call->cli.out);
    }
    return true;
}

static bool changes_whitelist(const struct gdb_call *call)
{
    return call->generates || call->whitelist.is_explicit || call->whitelist.rules.count > 0;
}

static bool apply_choices(struct gdb_call *call)
{
    if (call->root &&
        !(st_gdb_read_functions(call->engine, &call->cli.err) &&
          (call->root = st_gdb_function_at(call->engine, call->root, &call->cli.err)))) {
        return false;
    }
    return (!changes_whitelist(call) ||
            st_gdb_set_whitelist(call->engine, &call->whitelist, &call->cli.err)) &&
           (!(call->root || call->infers_root) ||
            st_gdb_set_root(call->engine, call->root, &call->cli.err));
}

static bool run_status(struct gdb_call *call)
{
    return st_gdb_put_status(call->engine, st_cli_is_json(&call->cli), &call->cli.out,
                             &call->cli.err);
}

static bool run_whitelist(struct gdb_call *call)
{
    struct st_gdb_engine *engine = call->engine;
    bool prints_it = !changes_whitelist(call) || call->cli.common.output;
    call->generates |= !engine->whitelist;
    if (!apply_choices(call) || !st_gdb_read_functions(engine, &call->cli.err)) {
        return false;
    }
    if (prints_it) {
        st_whitelist_put(engine->whitelist, engine->tracer.functions.items,
                         engine->tracer.functions.count, &call->cli.out);
    }
    return prints_it || run_status(call);
}

static bool run_root(struct gdb_call *call)
{
    call->root = call->cli.operands[0];
    if (call->root && call->infers_root) {
        return st_fail(&call->cli.err, "give a function or --infer, not both");
    }
    return apply_choices(call) && st_gdb_put_root(call->engine, &call->cli.out, &call->cli.err);
}

static bool run_trace(struct gdb_call *call)
{
    return apply_choices(call) && st_gdb_set_tracing(call->engine, true, &call->cli.err) &&
           run_status(call);
}

static bool run_untrace(struct gdb_call *call)
{
    return st_gdb_set_tracing(call->engine, false, &call->cli.err);
}

static bool run_exe(struct gdb_call *call)
{
    for (char **path = call->cli.operands; *path; path++) {
        if (!st_gdb_add_program(call->engine, *path, &call->cli.err)) {
            return false;
        }
    }
    if (!call->cli.operands[0]) {
        ST_VEC_EACH (program, &call->engine->user_programs) {
            st_put_printable(&call->cli.out, st_slice_of(program->path));
            st_put_char(&call->cli.out, '\n');
        }
    }
    return true;
}

static bool check(struct gdb_call *call)
{
    struct st_cli *cli = &call->cli;
    const struct st_gdb_engine *engine = call->engine;
    if (cli->operand_count > call->command->most_operands) {
        return st_cli_usage(cli, "unexpected argument '%s'",
                            cli->operands[call->command->most_operands]);
    }
    ST_VEC_EACH (program, &engine->user_programs) {
        if (!st_cli_spares(cli, program->path)) {
            return false;
        }
    }
    return st_cli_spares(cli, engine->program.text) && st_cli_spares(cli, engine->name.text);
}

static bool run_call(struct st_cli *cli)
{
    struct gdb_call *call = cli->context;
    return st_cli_parse(cli, call) && check(call) && call->command->run(call) && st_cli_finish(cli);
}

#define ST_OPTIONS_TYPE struct gdb_call

static const struct st_option tree_options[] = {
    {"locals", 0, NULL, "show the futures' live locals", ST_SWITCH(wants_locals)},
    {"unfold", 0, NULL, "show the futures of libraries too", ST_SWITCH(view.unfolds)},
    {"filter", 0, "TEXT", "show only the tasks that mention TEXT, in any case",
     ST_STRING(view.filter)},
    {"each", 0, NULL, "list equal tasks one by one", ST_SWITCH(view.lists_each)},
    {"panel", ST_SWITCH(view.groups_json)},
    {"format", 0, "NAME", "", ST_FORMAT(st_async_styles)},
    {ST_COMMON(st_output_options)},
    {0},
};

static const struct st_option report_options[] = {
    {"format", 0, "NAME", "", ST_FORMAT(st_text_or_json)},
    {ST_COMMON(st_output_options)},
    {0},
};

static const struct st_option backtrace_options[] = {
    {"locals", 0, NULL, "show the locals of futures, and of what they call",
     ST_SWITCH(wants_locals)},
    {ST_ROWS(report_options)},
    {0},
};

static const struct st_option log_options[] = {
    {"last", 0, "N", "only the last N lines", ST_NUMBER(last_count, 1, UINT32_MAX)},
    {"format", 0, "NAME", ST_FORMAT(st_text_only)},
    {ST_COMMON(st_output_options)},
    {0},
};

/* These commands write only text, and seldom to a file. */
static const struct st_option text_options[] = {
    {"format", 0, "NAME", ST_FORMAT(st_text_only)},
    {ST_COMMON(st_output_options), .is_hidden = true},
    {0},
};

static const struct st_option whitelist_options[] = {
    {"generate", 0, NULL, "trace the futures of your own crates, which is the default",
     ST_SWITCH(generates)},
    {"clear", 0, NULL, "trace nothing but what other flags add", ST_SWITCH(whitelist.is_explicit)},
    {ST_GROUP(whitelist, st_whitelist_options)},
    {"format", 0, "NAME", ST_FORMAT(st_text_only)},
    {"output", 'o', "FILE", "write the whitelist to FILE", ST_OUTPUT},
    {0},
};

static const struct st_option root_options[] = {
    {"infer", 0, NULL, "begin at each outermost async function, which is the default",
     ST_SWITCH(infers_root)},
    {ST_ROWS(text_options)},
    {0},
};

static const struct st_option trace_options[] = {
    {"root", 0, "FUNCTION", "begin at this async function, or at the one around FILE:LINE",
     ST_STRING(root)},
    {ST_GROUP(whitelist, st_whitelist_options)},
    {ST_ROWS(text_options)},
    {0},
};

static const struct gdb_command commands[] = {
    {{.name = "async tree",
      .usage = "[FLAGS]",
      .description = "Prints every future, with its CID and polls if it is traced. After a traced "
                     "program has ended, it prints what tracing saw.",
      .options = tree_options},
     run_tree},
    {{.name = "async backtrace",
      .usage = "[FLAGS]",
      .description = "Prints the selected thread's frames, with the CIDs of the futures that they "
                     "poll. It goes on from a kernel's frames into those of its user.",
      .options = backtrace_options},
     run_backtrace},
    {{.name = "async log",
      .usage = "[FLAGS]",
      .description = "Prints each poll, call and await that was traced in this run, in order.",
      .options = log_options},
     run_log},
    {{.name = "async list",
      .usage = "[FLAGS]",
      .description = "Lists the functions that can be traced, by crate.",
      .options = report_options},
     run_list},
    {{.name = "async whitelist",
      .usage = "[FLAGS]",
      .description = "Prints the whitelist as a file to edit. All flags but -o replace it, also "
                     "while tracing.",
      .options = whitelist_options},
     run_whitelist},
    {{.name = "async root",
      .usage = "[FUNCTION | FILE:LINE | --infer]",
      .description = "Shows or sets the async function where tracing begins.",
      .options = root_options},
     run_root,
     .most_operands = 1},
    {{.name = "async trace",
      .usage = "[FLAGS]",
      .description =
          "Counts polls from now on, also in later runs. It does not resume the program.",
      .options = trace_options},
     run_trace},
    {{.name = "async untrace",
      .usage = "[FLAGS]",
      .description = "Removes the breakpoints of tracing.",
      .options = text_options},
     run_untrace},
    {{.name = "async status",
      .usage = "[FLAGS]",
      .description = "Shows whether tracing is on, the whitelist's crates, and the root.",
      .options = report_options},
     run_status},
    {{.name = "async exe",
      .usage = "[ELF[,bias=HEX][,satp=HEX]...]",
      .description = "Adds programs that the kernel runs, or lists them. The tree, tracing, your "
                     "breakpoints and GDB's symbols then follow each switch between them.",
      .options = text_options},
     run_exe,
     .most_operands = ST_SESSION_MAX_PROGRAMS},
};

/* The words of the request "command". */
enum {
    COMMAND_FOLDER = 1,
    COMMAND_HAS_COLOUR,
    COMMAND_THREAD,
    COMMAND_NAME
};

/* argv[0] is the command's name. It prints as any command does. False after a message. */
static bool run_words(struct st_gdb_engine *engine, const struct st_gdb_message *request, int argc,
                      char **argv)
{
    for (const struct gdb_command *it = commands; it < commands + ST_COUNT(commands); it++) {
        if (strcmp(it->base.name + strlen("async "), argv[0]) != 0) {
            continue;
        }
        struct gdb_call call = {
            .cli = {.command = &it->base,
                    .argc = argc,
                    .argv = argv,
                    .is_in_gdb = true,
                    .context = &call},
            .command = it,
            .engine = engine,
            .thread = st_gdb_number(request, COMMAND_THREAD),
            .view.has_colour = st_gdb_number(request, COMMAND_HAS_COLOUR),
        };
        enum st_exit exit_code = st_cli_run(&call.cli, run_call);
        st_whitelist_free(&call.whitelist);
        return exit_code == ST_EXIT_DONE;
    }
    st_cli_say("unknown command '%s'; see 'help async'", argv[0]);
    return false;
}

/* Its reply says whether tracing is on, and lists the user programs. */
static bool run_command(struct st_gdb_engine *engine, const struct st_gdb_message *request,
                        struct st_gdb_reply *reply)
{
    const char *folder = request->words.items[COMMAND_FOLDER].text;
    if (chdir(folder) != 0) {
        st_cli_say("%s: %s", folder, strerror(errno));
        return false;
    }

    ST_AUTO_FREE ST_VEC(char *) argv = {0};
    for (size_t i = COMMAND_NAME; i < request->words.count; i++) {
        st_vec_add(&argv, (char *)request->words.items[i].text);
    }
    st_vec_add(&argv, NULL);
    if (!run_words(engine, request, (int)argv.count - 1, argv.items)) {
        return false;
    }

    st_gdb_reply_number(reply, engine->is_tracing);
    ST_VEC_EACH (program, &engine->user_programs) {
        st_vec_add(&reply->words, program->path);
    }
    return true;
}

/* False after a message. */
static bool serve(struct st_gdb_engine *engine, const struct st_gdb_message *request,
                  struct st_gdb_reply *reply)
{
    struct st_error err;
    if (request->words.count > COMMAND_NAME && st_slice_is(request->words.items[0], "command")) {
        return run_command(engine, request, reply);
    }
    bool is_done = st_gdb_serve(engine, request, reply, &err);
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

    ST_CLEANUP(st_gdb_engine_free)
    struct st_gdb_engine engine = {.link.fd = link, .symbolizer = cli->symbolizer};
    ST_CLEANUP(st_gdb_message_free) struct st_gdb_message request = {0};
    while (st_gdb_receive(&engine.link, &request)) {
        struct st_gdb_reply reply = {0};
        st_arena_init(&reply.arena);
        st_vec_add(&reply.words, "");
        const char *outcome = serve(&engine, &request, &reply) ? "done" : "failed";
        reply.words.items[0] = outcome;
        st_gdb_send(&engine.link, reply.words.items, reply.words.count);
        st_vec_free(&reply.words);
        st_arena_free(&reply.arena);
    }
    cli->err = engine.link.broken;
    return !engine.link.is_broken || engine.link.broken.code == EPIPE;
}

const struct st_command st_command_async_serve = {.name = "async serve", .run = run};
