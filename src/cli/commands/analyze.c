/* symtrail analyze: the flags of Ascend's `asys analyze`. */
#include "tools/crash/asys/analyze.h"

#include <getopt.h>

#include "cli/heap.h"
#include "cli/options/values.h"
#include "cli/shared/common.h"
#include "io/escape.h"

struct analyze_args {
    struct st_analyze_request request;

    /* These values as they were given. */
    const char *mode;
    const char *device;
    const char *symbol;
    const char *registers;
};

/* asys takes each flag once, and allows "=" after a letter. */
static bool take_once(const struct st_option_use *use)
{
    const char **place = use->member;
    const char *value = use->value + (!use->option->name && use->value[0] == '=');
    if (*place) {
        return st_cli_usage(use->cli, "a flag is given twice: '%s' and '%s'", *place, value);
    }
    *place = value;
    return *value || st_cli_usage(use->cli, "%s needs a value", use->cli->argv[optind - 1]);
}

#define ST_OPTIONS_TYPE struct analyze_args

static const struct st_option options[] = {
    {"file", 0, "FILE", "one file, whose name begins with the mode's",
     ST_CALL_ON(request.file, take_once)},
    {"path", 0, "FOLDER", "all such files in FOLDER, at any depth",
     ST_CALL_ON(request.folder, take_once)},
    {"symbol_path", 0, "DIRS", "folders of programs and libraries, with commas between them",
     ST_ALIAS("symbol-path")},
    {"output", 0, "FOLDER", "where asys_output_TIMESTAMP is made (default: .)",
     ST_CALL_ON(request.output, take_once)},
    {"exe_file", 0, "FILE", "the program that dumped the core", ST_CALL_ON(request.exe, take_once)},
    {"core_file", 0, "FILE", "the core", ST_CALL_ON(request.core, take_once)},
    {"symbol", 0, "0|1", "1 gives a core's frames their names (default: 0)",
     ST_CALL_ON(symbol, take_once)},
    {"reg", 0, "0|1|2", "print the registers of each thread (1) or each frame (2) of a core",
     ST_CALL_ON(registers, take_once)},
    {"basenames", 0, NULL, "leave out the folders of source files, as asys does",
     ST_SWITCH(request.base_names)},
    {ST_COMMON(st_system_options)},
    {ST_COMMON(st_jobs_options)},
    {ST_COMMON(st_symbol_path_options), .is_hidden = true},
    {NULL, 'r', "MODE", ST_CALL_ON(mode, take_once)},
    {NULL, 'd', "DEVICE", ST_CALL_ON(device, take_once)},
    {0},
};

static bool choose_mode(struct st_cli *cli, const char *name, enum st_analyze_mode *mode)
{
    static const char *const vendor_modes[] = {"trace", "ub", "aicore_error"};
    for (*mode = 0; name && *mode < ST_ANALYZE_MODES; ++*mode) {
        if (strcmp(name, st_analyze_mode_names[*mode]) == 0) {
            return true;
        }
    }
    for (size_t i = 0; name && i < ST_COUNT(vendor_modes); i++) {
        if (strcmp(name, vendor_modes[i]) == 0) {
            return st_fail(&cli->err,
                           "-r=%s is not supported: only the vendor's own asys reads those files",
                           name);
        }
    }
    return st_cli_usage(cli, "-r takes coretrace, stackcore or coredump");
}

static bool complete_request(struct st_cli *cli, struct analyze_args *args)
{
    struct st_analyze_request *request = &args->request;
    if (cli->operand_count > 0) {
        return st_cli_usage(cli, "unexpected '%s'", cli->operands[0]);
    }
    if (!choose_mode(cli, args->mode, &request->mode)) {
        return false;
    }

    bool is_core = request->mode == ST_ANALYZE_COREDUMP;
    if (args->device) {
        return st_cli_usage(cli, "-d is only for -r=aicore_error, which is not supported");
    }
    if (is_core && !(request->exe && request->core)) {
        return st_cli_usage(cli, "-r=coredump needs --exe_file and --core_file");
    }
    if (!is_core && !request->file == !request->folder) {
        return st_cli_usage(cli, "give one of --file and --path");
    }

    uint64_t symbol = 0;
    uint64_t registers = 0;
    if ((args->symbol && !st_cli_number(cli, "--symbol", args->symbol, 0, 1, &symbol)) ||
        (args->registers && !st_cli_number(cli, "--reg", args->registers, 0, 2, &registers))) {
        return false;
    }
    request->symbolizes = symbol;
    request->registers = (enum st_analyze_registers)registers;
    request->output = request->output ? request->output : ".";
    return true;
}

static void complain(void *context, const char *message)
{
    (void)context;
    st_cli_say("%s", message);
}

static bool run(struct st_cli *cli)
{
    /* Through the link, the word "analyze" comes first, as asys has other commands. */
    bool is_link = strcmp(cli->argv[0], "analyze") != 0;
    if (is_link && cli->argc > 1 && cli->argv[1][0] != '-') {
        if (strcmp(cli->argv[1], "analyze") != 0) {
            return st_fail(&cli->err, "'asys %s' is not supported; only 'asys analyze' is",
                           cli->argv[1]);
        }
        cli->argc--;
        cli->argv++;
    }

    struct analyze_args args = {.request = {.complaints = {complain}, .base_names = is_link}};
    struct st_analyze_outcome outcome;
    st_give_threads_own_heaps();
    if (!st_cli_parse(cli, &args) || !complete_request(cli, &args) ||
        !st_cli_open_symbolizer(cli) ||
        !st_analyze(cli->symbolizer, &args.request, &outcome, &cli->err)) {
        return false;
    }

    st_put_format(&cli->out, "%zu done, %zu failed; the results are in ", outcome.done,
                  outcome.failed);
    st_put_without_controls(&cli->out, st_slice_of(outcome.folder.text));
    st_put_char(&cli->out, '\n');
    cli->exit_code = outcome.failed ? ST_EXIT_FAILED : ST_EXIT_DONE;
    return st_cli_finish(cli);
}

const struct st_command st_command_analyze = {
    .name = "analyze",
    .summary = "crash files, as Ascend's asys analyze takes and writes them",
    .usage = "-r=coretrace|stackcore (--file FILE | --path FOLDER) [FLAGS]\n"
             "-r=coredump --exe_file FILE --core_file FILE [FLAGS]",
    .description = "Does what `asys analyze` does, with its flags and layouts. A link named asys "
                   "runs it too. New work is better served by `symtrail crash`.",
    .examples =
        "symtrail analyze -r=coretrace --path crashes --symbol_path lib,lib64 --output results",
    .options = options,
    .grammar = ST_GRAMMAR_GNU,
    .run = run,
    .link_name = "asys",
};
