/* symtrail profile */
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/scan.h"
#include "cli/options/values.h"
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
    bool wants_costs;
    bool wants_stream;
    bool splits_threads;
};

#define ST_OPTIONS_TYPE struct profile_args

static bool take_pids(const struct st_option_use *use)
{
    st_u32s *pids = use->member;
    struct st_slice list = st_slice_of(use->value);
    do {
        uint64_t pid;
        st_scan_blanks(&list);
        if (!st_scan_decimal(&list, &pid) || pid == 0 || pid > INT32_MAX) {
            return st_option_refuse(use, "process ids, such as 4242 or 4242,4250");
        }
        st_vec_add(pids, (uint32_t)pid);
    } while (st_scan_literal(&list, ",") || st_scan_literal(&list, "\n") || list.length > 0);
    return true;
}

static const struct st_option flags[] = {
    {"pid", 'p', "PID", "a running process with its descendants, or several with commas",
     ST_CALL_ON(options.subjects.pids, take_pids), .repeats = true},
    {"tid", 0, "TID", "one running thread", ST_NUMBER(options.subjects.tid, 1, INT32_MAX)},
    {"cgroup", 0, "DIR", "all processes of a cgroup, such as a container's or a service's",
     ST_STRING(options.subjects.cgroup)},
    {"all", 'a', NULL, "all processes of this PID namespace", ST_SWITCH(wants_all)},
    {"wall", 0, NULL, "also sample the time that threads wait, and who wakes them",
     ST_SWITCH(options.is_wall)},
    {"frequency", 'F', "HZ", "samples per second of each thread's time (default: 999)",
     ST_NUMBER(options.frequency, 1, HIGHEST_FREQUENCY), .is_named_by_letter = true},
    {"duration", 'd', "SECONDS", "stop after this long, and end the command",
     ST_SECONDS(options.duration_ns), .is_named_by_letter = true},
    {"stream", 0, NULL, "print each sample as it comes, as text or json", ST_SWITCH(wants_stream)},
    {"unwind", 0, "HOW",
     "auto unwinds a copy of each stack, and follows frame pointers past its end; dwarf makes room "
     "for a larger copy; fp only follows frame pointers",
     ST_CHOICE(options.unwinding, unwindings)},
    {"backend", 0, "NAME", "what takes the samples (default: bpf where it is permitted)",
     ST_CHOICE(options.backend, backends)},
    {"no-symbolize", 0, NULL, "keep addresses and build ids, and look up no names",
     ST_SET(options.symbolizes, false)},
    {"costs", 0, NULL, "tell the bytes, time and memory that a sample has taken",
     ST_SWITCH(wants_costs)},
    {"threads", 0, NULL, "show each thread apart", ST_SWITCH(splits_threads)},
    {"format", 0, "NAME", "text is a summary, and svg a flame graph. -o NAME.pb.gz chooses pprof",
     ST_FORMAT(st_profile_formats)},
    {ST_COMMON(st_common_options)},
    {0},
};

static const char *make_title(const struct st_subject_choice *subjects, struct st_buffer *title)
{
    if (subjects->command) {
        for (char *const *word = subjects->command; *word; word++) {
            st_put_format(title, word == subjects->command ? "%s" : " %s", *word);
        }
    } else if (subjects->pids.count > 0) {
        st_put(title, subjects->pids.count > 1 ? "processes" : "process");
        ST_VEC_EACH (pid, &subjects->pids) {
            st_put_format(title, pid == subjects->pids.items ? " %u" : ", %u", *pid);
        }
    } else if (subjects->tid) {
        st_put_format(title, "thread %u", subjects->tid);
    } else if (subjects->cgroup) {
        st_put_format(title, "cgroup %s", subjects->cgroup);
    } else {
        st_put(title, "all processes");
    }
    return st_buffer_string(title);
}

static void say_costs(const struct st_profile_session *session)
{
    const struct st_profile_costs *costs = &session->costs;
    double count = (double)st_max(costs->samples, 1);
    (void)fprintf(stderr,
                  "symtrail: %" PRIu64 " samples; each took %.0f bytes from the kernel, %.2f us to "
                  "read, and %.0f bytes of memory\n",
                  costs->samples, (double)costs->bytes / count,
                  (double)costs->reading_ns / count / 1000, (double)costs->memory / count);
}

static bool profile(struct st_cli *cli, const struct profile_args *args)
{
    const struct st_output *output = &cli->output;
    ST_CLEANUP(st_sample_stream_free)
    struct st_sample_stream stream = {output, cli->format == ST_PROFILE_JSON};
    struct st_profile_session_options options = args->options;
    options.stream = args->wants_stream ? &stream : NULL;
    options.subjects.diverts_output = output->fd == STDOUT_FILENO;

    struct st_profile_session session;
    ST_CLEANUP(st_buffer_free) struct st_buffer title = {0};
    bool ok = st_profile_session_run(&session, cli->symbolizer, &options, &cli->err);
    if (ok && (options.stream || cli->format != ST_PROFILE_TEXT || !isatty(output->fd))) {
        ST_VEC_EACH (note, &session.profile.notes) {
            st_cli_say_warning(NULL, *note); /* a summary on the terminal shows them itself */
        }
    }
    if (ok && args->wants_costs) {
        say_costs(&session);
    }
    if (ok && !options.stream) {
        session.profile.splits_threads = args->splits_threads;
        session.profile.title = make_title(&options.subjects, &title);
        ok = st_profile_write(&session.profile, cli->format, output->fd, &cli->err) ||
             st_fail_in(&cli->err, "%s", output->name);
    }
    ok = ok && st_cli_finish(cli);

    int status = st_profile_session_close(&session);
    if (ok && options.subjects.command) {
        st_cli_say_status(options.subjects.command[0], status);
    }
    return ok;
}

static bool run_with(struct st_cli *cli, struct profile_args *args)
{
    struct st_subject_choice *subjects = &args->options.subjects;
    subjects->command = cli->operands[0] ? cli->operands : NULL;
    int kinds = (subjects->command != NULL) + (subjects->pids.count > 0) + (subjects->tid != 0) +
                (subjects->cgroup != NULL) + args->wants_all;
    if (kinds != 1) {
        return st_cli_usage(cli, "give one of --pid, --tid, --cgroup, --all and -- COMMAND");
    }
    if (args->wants_stream && cli->format > ST_PROFILE_JSON) {
        return st_cli_usage(cli, "--stream writes text or json");
    }
    if (!st_cli_spares(cli, cli->operands[0]) || !st_cli_open_output(cli)) {
        return false;
    }
    if (cli->format == ST_PROFILE_PPROF && isatty(cli->output.fd)) {
        return st_cli_usage(cli, "pprof is binary; name a file with -o");
    }
    return st_cli_open_symbolizer(cli) && profile(cli, args);
}

static bool run(struct st_cli *cli)
{
    struct profile_args args = {.options = {.frequency = DEFAULT_FREQUENCY, .symbolizes = true}};
    bool ok = st_cli_parse(cli, &args) && run_with(cli, &args);
    st_vec_free(&args.options.subjects.pids);
    return ok;
}

const struct st_command st_command_profile = {
    .name = "profile",
    .summary = "sample a program, and show where its time goes",
    .usage = "[FLAGS] (--pid PID... | --tid TID | --cgroup DIR | --all | -- COMMAND...)",
    .description = "Samples user and kernel stacks until the command or the process ends, the time "
                   "is up, or you press Ctrl-C. Threads and children are sampled too.",
    .examples = "symtrail profile -o flame.svg -- ./app",
    .options = flags,
    .grammar = ST_GRAMMAR_WRAPPER,
    .run = run,
};
