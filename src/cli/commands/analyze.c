/* symtrail analyze: the flags of Ascend's `asys analyze`. */
#include <dirent.h>

#include "cli/cli.h"
#include "cli/command.h"
#include "io/escape.h"
#include "tools/crash/asys/analyze.h"

static const char help[] =
    "usage: symtrail analyze -r=coretrace|stackcore (--file FILE | --path FOLDER) [FLAGS]\n"
    "       symtrail analyze -r=coredump --exe_file FILE --core_file FILE [FLAGS]\n"
    "\n"
    "Does what `asys analyze` does, with its flags and layouts. A link named asys runs it too.\n"
    "New work is better served by `symtrail crash`.\n"
    "\n"
    "      --file FILE     one file, whose name begins with the mode's\n"
    "      --path FOLDER   all such files in FOLDER, at any depth\n"
    "      --symbol_path DIRS\n"
    "                      folders of programs and libraries, with commas between them\n"
    "      --output FOLDER where asys_output_TIMESTAMP is made (default: .)\n"
    "      --exe_file FILE, --core_file FILE\n"
    "                      the program and its core\n"
    "      --symbol 0|1    1 gives a core's frames their names (default: 0)\n"
    "      --reg 0|1|2     registers of each thread (1) or each frame (2) of a core\n"
    "      --basenames     leave out the folders of source files, as asys does\n"
    "      --debug-dir DIR, --sysroot DIR, --jobs N\n"
    "                      as for the other commands\n"
    "  -h, --help          show this text\n"
    "\n"
    "Example:\n"
    "  symtrail analyze -r=coretrace --path crashes --symbol_path lib,lib64 --output results\n";

enum {
    FLAG_FILE = ST_FLAG_FIRST_FREE,
    FLAG_PATH,
    FLAG_OUTPUT,
    FLAG_EXE,
    FLAG_CORE,
    FLAG_SYMBOL,
    FLAG_REG,
    FLAG_BASE_NAMES,
};

static const struct option long_flags[] = {
    {"file", required_argument, NULL, FLAG_FILE},
    {"path", required_argument, NULL, FLAG_PATH},
    {"output", required_argument, NULL, FLAG_OUTPUT},
    {"exe_file", required_argument, NULL, FLAG_EXE},
    {"core_file", required_argument, NULL, FLAG_CORE},
    {"symbol", required_argument, NULL, FLAG_SYMBOL},
    {"reg", required_argument, NULL, FLAG_REG},
    {"basenames", no_argument, NULL, FLAG_BASE_NAMES},
    {"symbol_path", required_argument, NULL, ST_FLAG_SYMBOL_PATH},
    {"jobs", required_argument, NULL, ST_FLAG_JOBS},
    {"help", no_argument, NULL, 'h'},
    ST_PLACE_LONG_FLAGS,
    {0},
};

/* The flags' values as they were given. */
struct given {
    const char *mode;
    const char *device;
    const char *symbol;
    const char *registers;
};

static const char **place_of(int flag, struct given *given, struct st_analyze_request *request)
{
    switch (flag) {
    case 'r':
        return &given->mode;
    case FLAG_SYMBOL:
        return &given->symbol;
    case FLAG_REG:
        return &given->registers;
    case FLAG_FILE:
        return &request->file;
    case FLAG_PATH:
        return &request->folder;
    case FLAG_OUTPUT:
        return &request->output;
    case FLAG_EXE:
        return &request->exe;
    case FLAG_CORE:
        return &request->core;
    default:
        return &given->device;
    }
}

/* Returns an exit code, or -1 to go on. So do the next two. */
static int read_flags(struct st_command_line *line, struct given *given,
                      struct st_analyze_request *request)
{
    for (int flag; (flag = st_cli_next_flag(line)) != ST_FLAGS_END;) {
        if (flag == ST_FLAGS_EXIT) {
            return line->exit_code;
        }
        if (flag == FLAG_BASE_NAMES) {
            request->base_names = true;
            continue;
        }

        const char **place = place_of(flag, given, request);
        const char *value = optarg + (flag < ST_FLAG_FIRST_FREE && optarg[0] == '=');
        if (*place) {
            return st_cli_usage(line->command, "a flag is given twice: '%s' and '%s'", *place,
                                value);
        }
        if (!*value) {
            return st_cli_usage(line->command, "%s needs a value", line->argv[optind - 1]);
        }
        *place = value;
    }
    return optind < line->argc ? st_cli_usage(line->command, "unexpected '%s'", line->argv[optind])
                               : -1;
}

static int choose_mode(const char *name, enum st_analyze_mode *mode)
{
    static const char *const vendor_modes[] = {"trace", "ub", "aicore_error"};
    for (*mode = 0; name && *mode < ST_ANALYZE_MODES; ++*mode) {
        if (strcmp(name, st_analyze_mode_names[*mode]) == 0) {
            return -1;
        }
    }
    for (size_t i = 0; name && i < ST_COUNT(vendor_modes); i++) {
        if (strcmp(name, vendor_modes[i]) == 0) {
            st_cli_say("-r=%s is not supported: only the vendor's own asys reads those files",
                       name);
            return ST_EXIT_FAILED;
        }
    }
    return st_cli_usage("analyze", "-r takes coretrace, stackcore or coredump");
}

static int check_request(const struct given *given, struct st_analyze_request *request)
{
    bool is_core = request->mode == ST_ANALYZE_COREDUMP;
    if (given->device) {
        return st_cli_usage("analyze", "-d is only for -r=aicore_error, which is not supported");
    }
    if (is_core && !(request->exe && request->core)) {
        return st_cli_usage("analyze", "-r=coredump needs --exe_file and --core_file");
    }
    if (!is_core && !request->file == !request->folder) {
        return st_cli_usage("analyze", "give one of --file and --path");
    }

    uint64_t symbol = 0;
    uint64_t registers = 0;
    if ((given->symbol && !st_cli_number("analyze", "--symbol", given->symbol, 0, 1, &symbol)) ||
        (given->registers &&
         !st_cli_number("analyze", "--reg", given->registers, 0, 2, &registers))) {
        return ST_EXIT_USAGE;
    }
    request->symbolizes = symbol;
    request->registers = (enum st_analyze_registers)registers;
    request->output = request->output ? request->output : ".";
    return -1;
}

/* With none, every frame would silently stay an offset. */
static bool has_usable_symbol_path(const struct st_settings *settings)
{
    bool found = settings->symbol_paths.count == 0;
    ST_VEC_EACH (path, &settings->symbol_paths) {
        DIR *folder = found ? NULL : opendir(*path);
        for (int entries = 0; folder && !found && readdir(folder);) {
            found = ++entries > 2; /* "." and ".." */
        }
        if (folder) {
            closedir(folder);
        }
    }
    return found;
}

static void complain(void *context, const char *message)
{
    (void)context;
    st_cli_say("%s", message);
}

static int analyze(struct symtrail *symbolizer, const struct st_analyze_request *request)
{
    struct st_analyze_outcome outcome;
    struct st_error err;
    if (!has_usable_symbol_path(&symbolizer->settings)) {
        st_cli_say("--symbol_path names no folder that has files in it");
        return ST_EXIT_FAILED;
    }
    if (!st_analyze(symbolizer, request, &outcome, &err)) {
        return st_cli_fail(&err);
    }

    struct st_buffer line = {0};
    st_put_format(&line, "%zu done, %zu failed; the results are in ", outcome.done, outcome.failed);
    st_put_without_controls(&line, st_slice_of(outcome.folder));
    st_put_char(&line, '\n');
    const char *text = st_buffer_string(&line);
    int exit_code = text ? st_cli_print(text) : ST_EXIT_FAILED;
    st_buffer_free(&line);
    free(outcome.folder);
    return outcome.failed ? ST_EXIT_FAILED : exit_code;
}

static int run_command(int argc, char **argv)
{
    /* Through the link, the word "analyze" comes first, as asys has other commands. */
    bool is_link = strcmp(argv[0], "analyze") != 0;
    if (is_link && argc > 1 && argv[1][0] != '-') {
        if (strcmp(argv[1], "analyze") != 0) {
            st_cli_say("'asys %s' is not supported; only 'asys analyze' is", argv[1]);
            return ST_EXIT_FAILED;
        }
        argc--, argv++;
    }

    struct st_command_line line = {
        .command = "analyze",
        .help = help,
        .short_flags = ":d:hr:",
        .long_flags = long_flags,
        .takes_prefixes = true,
        .argc = argc,
        .argv = argv,
    };
    struct given given = {0};
    struct st_analyze_request request = {.complaints = {complain, NULL}};
    int exit_code = read_flags(&line, &given, &request);
    exit_code = exit_code < 0 ? choose_mode(given.mode, &request.mode) : exit_code;
    exit_code = exit_code < 0 ? check_request(&given, &request) : exit_code;
    if (exit_code >= 0) {
        return exit_code;
    }

    struct symtrail *symbolizer = st_cli_symbolizer(&line.common);
    exit_code = symbolizer ? analyze(symbolizer, &request) : ST_EXIT_FAILED;
    symtrail_free(symbolizer);
    return exit_code;
}

const struct st_command st_command_analyze = {
    .name = "analyze",
    .summary = "crash files, as Ascend's asys analyze takes and writes them",
    .run = run_command,
    .link_name = "asys",
};
