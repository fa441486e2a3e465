/* symtrail trace replay */
#include <inttypes.h>

#include "cli/shared/trace.h"
#include "tools/trace/replay/stub.h"

struct trace_replay_args {
    struct st_trace_input input;
    const char *address;
};

#define ST_OPTIONS_TYPE struct trace_replay_args

static const struct st_option options[] = {
    {"gdb", 0, "ADDRESS",
     "wait for GDB at :PORT on this machine, HOST:PORT or a Unix socket; - is GDB's own pipe",
     ST_STRING(address)},
    {ST_GROUP(input, st_trace_input_options)},
    {0},
};

static bool go_to_start(struct st_cli *cli, struct st_history *history, uint64_t index)
{
    while (st_history_index(history) < index) {
        if (!st_history_peek(history, false)) {
            return st_history_check(history, &cli->err) &&
                   st_fail(&cli->err, "%s: --from is past the last instruction, which is %" PRIu64,
                           history->replay->facts->name, st_history_index(history));
        }
        st_history_move(history, false);
    }
    return true;
}

static bool serve(struct st_cli *cli, struct st_history *history, const char *address)
{
    struct st_gdb_server *server = st_gdb_server_open(address, &cli->err);
    if (!server) {
        return false;
    }
    if (st_gdb_server_address(server)) {
        st_cli_say("waiting for gdb-multiarch -ex 'set osabi none' -ex 'target remote %s'",
                   st_gdb_server_address(server));
    }

    bool ok = st_serve_history(history, server, &cli->err);
    st_gdb_server_close(server);
    return ok;
}

static bool run(struct st_cli *cli)
{
    struct trace_replay_args args = {0};
    if (!st_cli_parse(cli, &args) || !st_trace_input_check(cli, &args.input)) {
        return false;
    }
    if (!args.address) {
        return st_cli_usage(cli, "say where GDB connects, such as --gdb :1234");
    }
    if (strcmp(args.address, "-") == 0 && strcmp(cli->operands[0], "-") == 0) {
        return st_cli_usage(cli, "standard input cannot be both GDB and the log");
    }
    if (!st_trace_input_open_program(cli, &args.input)) {
        return false;
    }

    struct st_replay_source source = {cli->operands[0], args.input.options};
    struct st_replayer *replay = st_replay_open(&source, &cli->err);
    if (!replay) {
        return false;
    }
    struct st_history *history = st_history_new(replay);
    bool ok =
        go_to_start(cli, history, source.options.first_index) && serve(cli, history, args.address);
    st_history_free(history);
    st_replay_close(replay);
    return ok;
}

const struct st_command st_command_trace_replay = {
    .name = "trace replay",
    .summary = "debug a trace in GDB, forwards and backwards",
    .usage = "--gdb ADDRESS [FLAGS] LOG",
    .description =
        "Serves one hart of a trace to GDB, with breakpoints, watchpoints, variables and reverse "
        "execution. Values that the log lacks are recomputed by the RISC-V model; what cannot be "
        "known is unavailable. With --from, GDB starts at that instruction, and can still go back.",
    .examples = "symtrail trace replay --gdb :1234 --elf app.elf nemu-log.txt",
    .options = options,
    .run = run,
};
