/* symtrail trace mem */
#include "cli/command.h"
#include "cli/shared/trace_analysis.h"
#include "tools/trace/models/accesses.h"

static const char help[] =
    "usage: symtrail trace mem [FLAGS] LOG\n"
    "\n"
    "Lists a trace's loads and stores with their variables and source lines, or sums up their\n"
    "locality.\n"
    "\n"
    "      --range RANGE   only accesses that touch FIRST-LAST or FIRST+SIZE; may be repeated\n"
    "      --symbol NAME   only those to this variable, or by this function; may be repeated\n"
    "      --only KIND     only loads, stores or devices; may be repeated, as for a device's "
    "stores\n"
    "      --summary       hot lines and variables, strides and reuse distances\n"
    "      --line-size N   bytes in a line of the summary (default: 64)\n"
    "      --table NAME    write only this table of it: totals, lines, variables, strides or "
    "reuse\n" ST_ANALYSIS_HELP "\n"
    "Example:\n"
    "  symtrail trace mem --elf app.elf --symbol counter --only stores app.trace\n";

enum {
    FLAG_RANGE = ST_FLAG_FIRST_ANALYSIS_FREE,
    FLAG_SYMBOL,
    FLAG_ONLY,
    FLAG_SUMMARY,
    FLAG_LINE_SIZE,
};

static const struct option long_flags[] = {
    {"range", required_argument, NULL, FLAG_RANGE},
    {"symbol", required_argument, NULL, FLAG_SYMBOL},
    {"only", required_argument, NULL, FLAG_ONLY},
    {"summary", no_argument, NULL, FLAG_SUMMARY},
    {"line-size", required_argument, NULL, FLAG_LINE_SIZE},
    ST_ANALYSIS_LONG_FLAGS,
    {0},
};

struct request {
    struct st_access_filter filter;
    ST_VEC(const char *) symbols;
    bool named_ops[2]; /* by --only */
    bool wants_summary;
    uint64_t line_size;
};

static bool run_study(void *context, struct st_analysis *study, int fd, struct st_buffer *out,
                      struct st_error *err)
{
    struct request *request = context;
    ST_VEC_EACH (name, &request->symbols) {
        if (!st_filter_add_symbol(&request->filter, study->program, *name, err)) {
            return false;
        }
    }
    if (request->wants_summary || study->table || study->format == ST_ANALYSIS_SVG) {
        return st_report_locality(study, &request->filter, (uint32_t)request->line_size, out, err);
    }
    return st_list_accesses(study, &request->filter, fd, err);
}

static int take_flag(struct request *request, const char *command, int flag)
{
    static const char *const kinds[] = {"loads", "stores", "devices", NULL};
    struct st_error err;
    if (flag == FLAG_RANGE && !st_filter_add_range(&request->filter, optarg, &err)) {
        return st_cli_usage(command, "--range %s: %s", optarg, err.message);
    }
    if (flag == FLAG_SYMBOL && !st_vec_push(&request->symbols, optarg)) {
        st_cli_say("out of memory");
        return ST_EXIT_FAILED;
    }
    if (flag == FLAG_ONLY) {
        int kind = st_cli_choose(command, "--only", optarg, kinds);
        request->named_ops[ST_LOAD] |= kind == 0;
        request->named_ops[ST_STORE] |= kind == 1;
        request->filter.omits[ST_LOAD] =
            request->named_ops[ST_STORE] && !request->named_ops[ST_LOAD];
        request->filter.omits[ST_STORE] =
            request->named_ops[ST_LOAD] && !request->named_ops[ST_STORE];
        request->filter.only_devices |= kind == 2;
        return kind < 0 ? ST_EXIT_USAGE : ST_EXIT_DONE;
    }
    if (flag == FLAG_LINE_SIZE) {
        if (!st_cli_number(command, "--line-size", optarg, 1, 2 * ST_MIB, &request->line_size)) {
            return ST_EXIT_USAGE;
        }
        if (request->line_size & (request->line_size - 1)) {
            return st_cli_usage(command, "--line-size takes a power of two, not %s", optarg);
        }
    }
    request->wants_summary |= flag == FLAG_SUMMARY || flag == FLAG_LINE_SIZE;
    return ST_EXIT_DONE;
}

static int serve(struct st_analysis_command *command, struct request *request)
{
    for (int flag; (flag = st_analysis_next_flag(command)) != ST_FLAGS_END;) {
        if (flag == ST_FLAGS_EXIT) {
            return command->line.exit_code;
        }
        int exit_code = take_flag(request, command->line.command, flag);
        if (exit_code != ST_EXIT_DONE) {
            return exit_code;
        }
    }
    command->input.options.wants_accesses = true;
    return st_analysis_serve(command, run_study, request);
}

static int run_command(int argc, char **argv)
{
    static const char *const tables[] = {"totals", "lines", "variables", "strides", "reuse", NULL};
    struct st_analysis_command command = {
        .line = {"trace mem", help, ":" ST_COMMON_SHORT_FLAGS, long_flags, argc, argv},
        .tables = tables,
    };
    struct request request = {.line_size = 64};
    int exit_code = serve(&command, &request);
    st_filter_free(&request.filter);
    st_vec_free(&request.symbols);
    return exit_code;
}

const struct st_command st_command_trace_mem = {
    .name = "mem",
    .summary = "loads and stores by variable, and their locality (mtrace)",
    .run = run_command,
};
