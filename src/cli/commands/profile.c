/* symtrail profile */
#include <unistd.h>

#include "cli/shared/common.h"
#include "profile_data/formats.h"
#include "tools/profile/session.h"

#define DEFAULT_FREQUENCY 999 /* not 1000, which could fall in step with the program's timers */
#define HIGHEST_FREQUENCY 100000

/* In the order of enum st_unwinding and enum st_backend. */
static const char *const unwindings[] = {"auto", "fp", "dwarf", NULL};
static const char *const backends[] = {"auto", "bpf", "perf", NULL};

struct profile_args {
    struct st_profile_session_options options;
    bool wants_all;
    bool wants_stream;
    bool splits_threads;
};

#define ST_OPTIONS_TYPE struct profile_args

static const struct st_option flags[] = {
    {"pid", 'p', "PID", "a running process", ST_NUMBER(options.pid, 1, INT32_MAX)},
    {"all", 'a', NULL, "all processes of this PID namespace", ST_SWITCH(wants_all)},
    {"frequency", 'F', "HZ", "samples per second of processor time (default: 999)",
     ST_NUMBER(options.frequency, 1, HIGHEST_FREQUENCY), .is_named_by_letter = true},
    {"duration", 'd', "SECONDS", "stop after this long, and end the command",
     ST_SECONDS(options.duration_ns), .is_named_by_letter = true},
    {"stream", 0, NULL, "print each sample as it comes, as text or json", ST_SWITCH(wants_stream)},
    {"unwind", 0, "HOW",
     "auto unwinds 32 KiB of each stack and then follows frame pointers; dwarf does the same with "
     "64 KiB; fp only follows frame pointers",
     ST_CHOICE(options.unwinding, unwindings)},
    {"backend", 0, "NAME", "what takes the samples (default: bpf where it is permitted)",
     ST_CHOICE(options.backend, backends)},
    {"no-symbolize", 0, NULL, "keep addresses and build ids, and look up no names",
     ST_SET(options.symbolizes, false)},
    {"threads", 0, NULL, "show each thread apart", ST_SWITCH(splits_threads)},
    {"format", 0, "NAME", "text is a summary, and svg a flame graph. -o NAME.pb.gz chooses pprof",
     ST_FORMAT(st_profile_formats)},
    {ST_COMMON(st_common_options)},
    {0},
};

static const char *make_title(const struct st_profile_session_options *options,
                              struct st_buffer *title)
{
    for (char *const *word = options->command; word && *word; word++) {
        st_put_format(title, word == options->command ? "%s" : " %s", *word);
    }
    if (!options->command) {
        st_put_format(title, options->pid ? "process %u" : "all processes", options->pid);
    }
    return st_buffer_string(title);
}

static bool profile(struct st_cli *cli, const struct profile_args *args)
{
    const struct st_output *output = &cli->output;
    ST_CLEANUP(st_sample_stream_free)
    struct st_sample_stream stream = {output, cli->format == ST_PROFILE_JSON};
    struct st_profile_session_options options = args->options;
    options.stream = args->wants_stream ? &stream : NULL;
    options.diverts_output = output->fd == STDOUT_FILENO;

    struct st_profile_session session;
    ST_CLEANUP(st_buffer_free) struct st_buffer title = {0};
    bool ok = st_profile_session_run(&session, cli->symbolizer, &options, &cli->err);
    if (ok && (options.stream || cli->format != ST_PROFILE_TEXT || !isatty(output->fd))) {
        ST_VEC_EACH (note, &session.profile.notes) {
            st_cli_say_warning(NULL, *note); /* a summary on the terminal shows them itself */
        }
    }
    if (ok && !options.stream) {
        session.profile.splits_threads = args->splits_threads;
        session.profile.title = make_title(&options, &title);
        ok = st_profile_write(&session.profile, cli->format, output->fd, &cli->err) ||
             st_fail_in(&cli->err, "%s", output->name);
    }
    ok = ok && st_cli_finish(cli);

    int status = st_profile_session_close(&session);
    if (ok && options.command) {
        st_cli_say_status(options.command[0], status);
    }
    return ok;
}

static bool run(struct st_cli *cli)
{
    struct profile_args args = {.options = {.frequency = DEFAULT_FREQUENCY, .symbolizes = true}};
    if (!st_cli_parse(cli, &args)) {
        return false;
    }

    args.options.command = cli->operands[0] ? cli->operands : NULL;
    if ((args.options.command != NULL) + (args.options.pid != 0) + args.wants_all != 1) {
        return st_cli_usage(cli, "give one of --pid PID, --all and -- COMMAND");
    }
    if (args.wants_stream && cli->format > ST_PROFILE_JSON) {
        return st_cli_usage(cli, "--stream writes text or json");
    }
    if (!st_cli_spares(cli, cli->operands[0]) || !st_cli_open_output(cli)) {
        return false;
    }
    if (cli->format == ST_PROFILE_PPROF && isatty(cli->output.fd)) {
        return st_cli_usage(cli, "pprof is binary; name a file with -o");
    }
    return st_cli_open_symbolizer(cli) && profile(cli, &args);
}

const struct st_command st_command_profile = {
    .name = "profile",
    .summary = "sample a program, and show where its time goes",
    .usage = "[FLAGS] (--pid PID | --all | -- COMMAND...)",
    .description = "Samples user and kernel stacks until the command or the process ends, the time "
                   "is up, or you press Ctrl-C. Threads and new children are sampled too.",
    .examples = "symtrail profile -o flame.svg -- ./app",
    .options = flags,
    .grammar = ST_GRAMMAR_WRAPPER,
    .run = run,
};
