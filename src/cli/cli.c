#include "cli/cli.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/parallel.h"
#include "base/scan.h"
#include "io/escape.h"
#include "io/output.h"
#include "io/overwrite.h"

#define LONGEST_MESSAGE (4 * ST_KIB)

static void say(const char *format, va_list args, const char *command)
{
    char message[LONGEST_MESSAGE];
    (void)vsnprintf(message, sizeof message, format, args);

    struct st_buffer line = {0};
    struct st_error ignored;
    st_put(&line, "symtrail: ");
    st_put_printable(&line, st_slice_of(message));
    if (command) {
        st_put_format(&line, "; see 'symtrail %s%s--help'", command, *command ? " " : "");
    }
    st_put_char(&line, '\n');
    if (!st_buffer_flush(&line, STDERR_FILENO, &ignored) && line.failed) {
        (void)fputs("symtrail: out of memory\n", stderr);
    }
    st_buffer_free(&line);
}

void st_cli_say(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    say(format, args, NULL);
    va_end(args);
}

int st_cli_fail(const struct st_error *err)
{
    st_cli_say("%s", err->message);
    return ST_EXIT_FAILED;
}

int st_cli_usage(const char *command, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    say(format, args, command);
    va_end(args);
    return ST_EXIT_USAGE;
}

int st_cli_print(const char *text)
{
    struct st_error err;
    if (!st_write_all(STDOUT_FILENO, text, strlen(text), &err)) {
        st_error_prefix(&err, "standard output");
        return st_cli_fail(&err);
    }
    return ST_EXIT_DONE;
}

bool st_cli_number(const char *command, const char *flag, const char *text, uint64_t lowest,
                   uint64_t highest, uint64_t *value)
{
    struct st_slice in = st_slice_of(text);
    if (!st_scan_decimal(&in, value) || in.length > 0 || *value < lowest || *value > highest) {
        st_cli_usage(command, "%s takes a number from %" PRIu64 " to %" PRIu64 ", not '%s'", flag,
                     lowest, highest, text);
        return false;
    }
    return true;
}

bool st_cli_add_folders(const char *command, struct st_folder_flags *flags, const char *value)
{
    if (flags->count == ST_MOST_FOLDER_FLAGS) {
        st_cli_usage(command, "a flag is given over %d times; join its folders with commas",
                     ST_MOST_FOLDER_FLAGS);
        return false;
    }
    flags->values[flags->count++] = value;
    return true;
}

static int reject_flag(const struct st_command_line *line, bool lacks_value)
{
    const char *word = line->argv[optind - 1];
    char letter[] = {'-', (char)optopt, '\0'};
    bool is_letter = optopt > 0 && optopt < ST_FLAG_FORMAT && strncmp(word, "--", 2) != 0;
    return st_cli_usage(line->command, lacks_value ? "%s needs a value" : "unknown flag %s",
                        is_letter ? letter : word);
}

/* getopt takes a prefix of a long flag, but a later release could not add a flag that shares it. */
static bool is_spelled_out(const struct st_command_line *line, const struct option *flag)
{
    bool has_own_word = flag->has_arg == required_argument && optarg == line->argv[optind - 1];
    const char *word = line->argv[optind - 1 - has_own_word];
    int length = (int)strcspn(word, "=");
    if (line->takes_prefixes || (size_t)length == strlen("--") + strlen(flag->name)) {
        return true;
    }
    st_cli_usage(line->command, "unknown flag %.*s (is it --%s?)", length, word, flag->name);
    return false;
}

static int index_of(const char *const *names, const char *name)
{
    for (int i = 0; names[i]; i++) {
        if (strcasecmp(names[i], name) == 0) {
            return i;
        }
    }
    return -1;
}

static bool loses_no_value(struct st_command_line *line, int flag)
{
    static const char *const lists[] = {
        "at",          "crate",    "dcache",    "debug-dir", "device",      "elf",
        "function",    "helpers",  "icache",    "l2",        "library",     "only",
        "predictor",   "qemu-arg", "range",     "skip-csr",  "source-path", "symbol",
        "symbol-path", "symbols",  "whitelist", NULL,
    };
    const struct option *row = line->long_flags;
    while (row->name && row->val != flag) {
        row++;
    }
    if (!row->name || row->has_arg != required_argument || line->takes_prefixes ||
        index_of(lists, row->name) >= 0 ||
        (strcmp(row->name, "exe") == 0 && st_slice_starts(st_slice_of(line->command), "async"))) {
        return true;
    }

    const char *before = line->values[flag];
    line->values[flag] = optarg;
    if (before && strcmp(before, optarg) != 0) {
        st_cli_usage(line->command, "--%s takes one value, but is given '%s' and '%s'", row->name,
                     before, optarg);
        return false;
    }
    return true;
}

/* Root may write to any file, but means a read-only one to stay as much as others do. */
static bool take_output(struct st_command_line *line)
{
    struct stat existing;
    line->common.output = optarg;
    if (strcmp(optarg, "-") == 0 || stat(optarg, &existing) != 0 || !S_ISREG(existing.st_mode)) {
        return true;
    }

    bool is_writable = (existing.st_mode & (S_IWUSR | S_IWGRP | S_IWOTH)) && !access(optarg, W_OK);
    if (!is_writable && st_output_descriptor(optarg) < 0) {
        st_cli_usage(line->command, "-o would replace %s, which is read-only", optarg);
        return false;
    }
    struct stat input;
    if (fstat(STDIN_FILENO, &input) == 0 && st_is_same_file(&input, &existing)) {
        st_cli_usage(line->command, "-o would replace %s, which is standard input", optarg);
        return false;
    }
    st_watch_for_overwrite(&existing);
    return true;
}

int st_cli_next_flag(struct st_command_line *line)
{
    struct st_common_flags *common = &line->common;
    uint64_t number;
    for (;;) {
        int row = -1;
        int flag = getopt_long(line->argc, line->argv, line->short_flags, line->long_flags, &row);
        if ((row >= 0 && !is_spelled_out(line, &line->long_flags[row])) ||
            !loses_no_value(line, flag)) {
            line->exit_code = ST_EXIT_USAGE;
            return ST_FLAGS_EXIT;
        }
        switch (flag) {
        case 'h':
            line->exit_code = st_cli_print(line->help);
            return ST_FLAGS_EXIT;
        case '?':
        case ':':
            line->exit_code = reject_flag(line, flag == ':');
            return ST_FLAGS_EXIT;
        case 'o':
            if (!take_output(line)) {
                line->exit_code = ST_EXIT_USAGE;
                return ST_FLAGS_EXIT;
            }
            break;
        case ST_FLAG_FORMAT:
            common->format = optarg;
            break;
        case ST_FLAG_NO_DEMANGLE:
            common->no_demangle = true;
            break;
        case ST_FLAG_SYSROOT:
            common->sysroot = optarg;
            break;
        case ST_FLAG_DEBUG_DIR:
        case ST_FLAG_SYMBOL_PATH:
            if (!st_cli_add_folders(line->command,
                                    flag == ST_FLAG_DEBUG_DIR ? &common->debug_dirs
                                                              : &common->symbol_paths,
                                    optarg)) {
                line->exit_code = ST_EXIT_USAGE;
                return ST_FLAGS_EXIT;
            }
            break;
        case ST_FLAG_JOBS:
            if (!st_cli_number(line->command, "--jobs", optarg, 1, UINT32_MAX, &number)) {
                line->exit_code = ST_EXIT_USAGE;
                return ST_FLAGS_EXIT;
            }
            common->jobs = (unsigned)st_min(number, ST_MAX_JOBS);
            break;
        default:
            return flag;
        }
    }
}

int st_cli_choose(const char *command, const char *flag, const char *value,
                  const char *const *choices)
{
    struct st_buffer known = {0};
    for (int i = 0; choices[i]; i++) {
        if (!value || strcmp(value, choices[i]) == 0) {
            st_buffer_free(&known);
            return i;
        }
        const char *last_joint = i > 0 ? " or " : "";
        st_put_format(&known, "%s%s", i > 0 && choices[i + 1] ? ", " : last_joint, choices[i]);
    }

    const char *list = st_buffer_string(&known);
    st_cli_usage(command, "%s takes %s, not '%s'", flag, list ? list : "other values", value);
    st_buffer_free(&known);
    return -1;
}

/* The endings that promise a format, also some that no command writes. */
static const struct {
    const char *ending;
    const char *format;
} promising_endings[] = {
    {"json", "json"},

    {"jsonl", "json"},
    {"ndjson", "json"},
    {"html", "html"},
    {"htm", "html"},
    {"svg", "svg"},
    {"csv", "csv"},
    {"pprof", "pprof"},
    {"gz", "pprof"},
    {"folded", "folded"},
    {"din", "dinero"},
    {"champsimtrace", "champsim"},
    {"png", ""},
    {"pdf", ""},
    {"xml", ""},
};

int st_cli_choose_format(const struct st_command_line *line, const char *const *formats)
{
    const char *dot = line->common.output ? strrchr(line->common.output, '.') : NULL;
    if (line->common.format || !dot) {
        return st_cli_choose(line->command, "--format", line->common.format, formats);
    }

    int format = index_of(formats, dot + 1);
    bool is_promised = false;
    for (size_t i = 0; format < 0 && i < ST_COUNT(promising_endings); i++) {
        if (strcasecmp(dot + 1, promising_endings[i].ending) == 0) {
            format = index_of(formats, promising_endings[i].format);
            is_promised = true;
        }
    }
    if (format < 0 && is_promised) {
        st_cli_usage(line->command, "%s writes no %s files; use another name, or give --format",
                     line->command, dot);
        return -1;
    }
    return format < 0 ? 0 : format;
}

bool st_cli_output_spares(const struct st_command_line *line, const char *input)
{
    struct stat written;
    struct stat kept;
    if (line->common.output && stat(line->common.output, &written) == 0 &&
        stat(input, &kept) == 0 && S_ISREG(kept.st_mode) && st_is_same_file(&written, &kept)) {
        st_cli_usage(line->command, "-o would replace the input %s", input);
        return false;
    }
    return true;
}

void st_cli_say_warning(void *context, const char *message)
{
    (void)context;
    st_cli_say("warning: %s", message);
}

static void warn_if_missing(const char *flag, const char *folder)
{
    struct st_error err;
    if (folder && *folder && access(folder, F_OK) != 0) {
        st_fail_errno(&err, "%s %s", flag, folder);
        st_cli_say_warning(NULL, err.message);
    }
}

bool st_cli_split_folders(const char *flag, const char *value, st_paths *out)
{
    const char *separators = access(value, F_OK) == 0 ? "" : ",:";
    for (const char *rest = value; *(rest += strspn(rest, separators));) {
        char *folder = strndup(rest, strcspn(rest, separators));
        if (!folder || !st_vec_push(out, folder)) {
            free(folder);
            return false;
        }
        warn_if_missing(flag, folder);
        rest += strlen(folder);
    }
    return true;
}

/* Makes a list that ends in NULL. */
static bool split_folders(const char *flag, const struct st_folder_flags *flags, st_paths *out)
{
    for (size_t i = 0; i < flags->count; i++) {
        if (!st_cli_split_folders(flag, flags->values[i], out)) {
            return false;
        }
    }
    return st_vec_push(out, NULL);
}

struct symtrail *st_cli_symbolizer(const struct st_common_flags *flags)
{
    struct symtrail *symbolizer = NULL;
    struct symtrail_error error = {ENOMEM, "out of memory"};
    st_paths debug_dirs = {0};
    st_paths symbol_paths = {0};
    warn_if_missing("--sysroot", flags->sysroot);
    if (split_folders("--debug-dir", &flags->debug_dirs, &debug_dirs) &&
        split_folders("--symbol-path", &flags->symbol_paths, &symbol_paths)) {
        struct symtrail_options options = {
            .size = sizeof options,
            .flags = SYMTRAIL_MAP_FILES | (flags->no_demangle ? SYMTRAIL_NO_DEMANGLE : 0),
            .jobs = flags->jobs,
            .warn = st_cli_say_warning,
            .debug_dirs = (const char *const *)debug_dirs.items,
            .symbol_paths = (const char *const *)symbol_paths.items,
            .sysroot = flags->sysroot,
        };
        symbolizer = symtrail_new(&options, &error);
    }

    st_paths_free(&debug_dirs);
    st_paths_free(&symbol_paths);
    if (!symbolizer) {
        st_cli_say("%s", error.message);
    }
    return symbolizer;
}
