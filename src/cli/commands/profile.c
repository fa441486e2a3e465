/* symtrail profile */
#include <unistd.h>

#include "cli/cli.h"
#include "cli/command.h"
#include "cli/shared/inferior_flags.h"
#include "io/output.h"
#include "tools/profile/session.h"

#define DEFAULT_FREQUENCY 999 /* not 1000, which could fall in step with the subject's timers */
#define HIGHEST_FREQUENCY 100000

static const char help[] =
    "usage: symtrail profile [FLAGS] (--pid PID | --all | -- COMMAND...)\n"
    "\n"
    "Samples user and kernel stacks until the command or the process ends, the time is up, or\n"
    "you press Ctrl-C. Threads and new children are sampled too.\n"
    "\n"
    "  -p, --pid PID       a running process\n"
    "  -a, --all           all processes of this PID namespace\n"
    "  -F, --frequency HZ  samples per second of processor time (default: 999)\n"
    "  -d, --duration SECONDS\n"
    "                      stop after this long, and end the command\n"
    "      --format NAME   text (a summary), json, folded, svg or pprof. By default, what the\n"
    "                      name after -o ends in: .json, .folded, .svg, .pprof or .pb.gz\n"
    "      --stream        print each sample as it comes, as text or json\n"
    "      --unwind HOW    auto: unwind 32 KiB of each stack, then follow frame pointers\n"
    "                      dwarf: the same with 64 KiB; fp: only follow frame pointers\n"
    "      --backend NAME  bpf or perf (default: bpf where it is permitted)\n"
    "      --no-symbolize  keep addresses and build ids, and look up no names\n" ST_COMMON_HELP "\n"
    "Example:\n"
    "  symtrail profile -o flame.svg -- ./app\n";

enum {
    FLAG_STREAM = ST_FLAG_FIRST_FREE,
    FLAG_UNWIND,
    FLAG_BACKEND,
    FLAG_NO_SYMBOLIZE,
};

static const struct option long_flags[] = {
    {"pid", required_argument, NULL, 'p'},
    {"all", no_argument, NULL, 'a'},
    {"frequency", required_argument, NULL, 'F'},
    {"duration", required_argument, NULL, 'd'},
    {"stream", no_argument, NULL, FLAG_STREAM},
    {"unwind", required_argument, NULL, FLAG_UNWIND},
    {"backend", required_argument, NULL, FLAG_BACKEND},
    {"no-symbolize", no_argument, NULL, FLAG_NO_SYMBOLIZE},
    ST_COMMON_LONG_FLAGS,
    {0},
};

enum format {
    FORMAT_TEXT,
    FORMAT_JSON,
    FORMAT_FOLDED,
    FORMAT_SVG,
    FORMAT_PPROF,
};
static const char *const formats[] = {"text", "json", "folded", "svg", "pprof", NULL};
static bool (*const writers[])(const struct st_profile *, int, struct st_error *) = {
    st_profile_write_summary, st_profile_write_json,  st_profile_write_folded,
    st_profile_write_svg,     st_profile_write_pprof,
};

struct request {
    struct st_profile_session_options options;
    bool wants_all;
    bool wants_stream;
    int format;
};

/* The index of optarg among three names; -1 after a message. */
static int choose(const char *flag, const char *first, const char *second, const char *third)
{
    const char *names[] = {first, second, third};
    for (int i = 0; i < (int)ST_COUNT(names); i++) {
        if (strcmp(optarg, names[i]) == 0) {
            return i;
        }
    }
    st_cli_usage("profile", "%s takes %s, %s or %s, not '%s'", flag, first, second, third, optarg);
    return -1;
}

static bool take_number(const char *flag, uint32_t highest, uint32_t *value)
{
    uint64_t number = 0;
    bool ok = st_cli_number("profile", flag, optarg, 1, highest, &number);
    *value = (uint32_t)number;
    return ok;
}

static bool take_flag(int flag, struct request *request)
{
    struct st_profile_session_options *options = &request->options;
    int choice = 0;
    switch (flag) {
    case 'p':
        return take_number("--pid", INT32_MAX, &options->pid);
    case 'F':
        return take_number("-F", HIGHEST_FREQUENCY, &options->frequency);
    case 'd':
        return st_cli_seconds("profile", "-d", optarg, &options->duration_ns);
    case FLAG_UNWIND:
        choice = choose("--unwind", "auto", "fp", "dwarf");
        options->unwinding = (enum st_unwinding)choice;
        break;
    case FLAG_BACKEND:
        choice = choose("--backend", "auto", "bpf", "perf");
        options->backend = (enum st_backend)choice;
        break;
    default:
        request->wants_all |= flag == 'a';
        request->wants_stream |= flag == FLAG_STREAM;
        options->symbolizes &= flag != FLAG_NO_SYMBOLIZE;
    }
    return choice >= 0;
}

/* False if the command is over, with line->exit_code set. */
static bool parse(struct st_command_line *line, struct request *request)
{
    for (int flag; (flag = st_cli_next_flag(line)) != ST_FLAGS_END;) {
        if (flag == ST_FLAGS_EXIT) {
            return false;
        }
        if (!take_flag(flag, request)) {
            line->exit_code = ST_EXIT_USAGE;
            return false;
        }
    }

    line->exit_code = ST_EXIT_USAGE;
    struct st_profile_session_options *options = &request->options;
    options->command = optind < line->argc ? line->argv + optind : NULL;
    if ((options->command != NULL) + (options->pid != 0) + request->wants_all != 1) {
        st_cli_usage(line->command, "give one of --pid PID, --all and -- COMMAND");
        return false;
    }
    request->format = st_cli_choose_format(line, formats);
    if (request->wants_stream && request->format > FORMAT_JSON) {
        st_cli_usage(line->command, "--stream writes text or json");
        return false;
    }
    return request->format >= 0 &&
           (!options->command || st_cli_output_spares(line, options->command[0]));
}

static const char *make_title(const struct request *request, struct st_buffer *title)
{
    const struct st_profile_session_options *options = &request->options;
    for (char *const *word = options->command; word && *word; word++) {
        st_put_format(title, word == options->command ? "%s" : " %s", *word);
    }
    if (!options->command) {
        st_put_format(title, options->pid ? "process %u" : "all processes", options->pid);
    }
    return st_buffer_string(title);
}

static int profile(struct symtrail *symbolizer, const struct request *request,
                   struct st_output *output)
{
    struct st_sample_stream stream = {output->fd, output->name, request->format == FORMAT_JSON};
    struct st_profile_session_options options = request->options;
    options.stream = request->wants_stream ? &stream : NULL;
    options.diverts_output = output->fd == STDOUT_FILENO;

    struct st_error err;
    struct st_profile_session session;
    struct st_buffer title = {0};
    bool ok = st_profile_session_run(&session, symbolizer, &options, &err);
    if (ok && (options.stream || request->format != FORMAT_TEXT || !isatty(output->fd))) {
        ST_VEC_EACH (note, &session.profile.notes) {
            st_cli_say_warning(NULL, *note); /* a summary on the terminal shows them itself */
        }
    }
    if (ok && !options.stream) {
        session.profile.title = make_title(request, &title);
        ok = writers[request->format](&session.profile, output->fd, &err) ||
             st_fail_in(&err, "%s", output->name);
    }
    ok = ok && st_output_finish(output, &err);

    int status = st_profile_session_close(&session);
    if (ok && options.command) {
        st_cli_say_status(options.command[0], status);
    }
    st_buffer_free(&title);
    st_sample_stream_free(&stream);
    return ok ? ST_EXIT_DONE : st_cli_fail(&err);
}

static int run_command(int argc, char **argv)
{
    struct st_command_line line = {
        .command = "profile",
        .help = help,
        .short_flags = "+:p:aF:d:" ST_COMMON_SHORT_FLAGS, /* the rest is the command's */
        .long_flags = long_flags,
        .argc = argc,
        .argv = argv,
    };
    struct request request = {.options = {.frequency = DEFAULT_FREQUENCY, .symbolizes = true}};
    if (!parse(&line, &request)) {
        return line.exit_code;
    }

    struct st_error err;
    struct st_output output;
    if (!st_output_open(&output, line.common.output, &err)) {
        return st_cli_fail(&err);
    }
    int exit_code = ST_EXIT_FAILED;
    if (request.format == FORMAT_PPROF && isatty(output.fd)) {
        exit_code = st_cli_usage(line.command, "pprof is binary; name a file with -o");
    } else {
        struct symtrail *symbolizer = st_cli_symbolizer(&line.common);
        exit_code = symbolizer ? profile(symbolizer, &request, &output) : exit_code;
        symtrail_free(symbolizer);
    }
    st_output_discard(&output);
    return exit_code;
}

const struct st_command st_command_profile = {
    .name = "profile",
    .summary = "sample a program, and show where its time goes",
    .run = run_command,
};
