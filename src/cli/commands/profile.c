/* symtrail profile */
#include <inttypes.h>
#include <stdio.h>

#include "base/scan.h"
#include "cli/options/values.h"
#include "cli/shared/common.h"
#include "cli/shared/profile_output.h"
#include "tools/async/profile/profiler.h"
#include "tools/profile/session.h"

#define DEFAULT_FREQUENCY 999 /* not 1000, which could fall in step with the program's timers */
#define HIGHEST_FREQUENCY 100000

/* In the order of enum st_unwinding and enum st_backend. */
static const char *const unwindings[] = {"auto", "fp", "dwarf", NULL};
static const char *const backends[] = {"auto", "bpf", "perf", NULL};

struct profile_args {
    struct st_profile_session_options options;
    bool wants_all;
    bool wants_async;
    bool wants_costs;
    bool wants_stream;
    const char *input_path;
    struct st_profile_outputs outputs;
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
    {"input", 'i', "FILE", "a stored profile: our JSON, pprof or perf.data", ST_STRING(input_path)},
    {"wall", 0, NULL, "also sample the time that threads wait, and who wakes them",
     ST_SWITCH(options.is_wall)},
    {"async", 0, NULL,
     "show async Rust as await chains; with --wall, also where suspended tasks wait",
     ST_SWITCH(wants_async)},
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
    {ST_GROUP(outputs, st_profile_output_options)},
    {ST_GROUP(outputs.source_flags, st_source_options)},
    {ST_COMMON(st_symbolizer_options)},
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

static bool finish_stream(struct st_cli *cli, struct st_output *output,
                          const struct st_profile *profile)
{
    ST_VEC_EACH (note, &profile->notes) {
        st_cli_say_warning(NULL, *note);
    }
    return st_output_finish(output, &cli->err);
}

struct part_writer {
    struct st_profile_outputs *outputs;
    const char *title;
    struct st_async_profiler *async; /* or NULL */
    struct st_namer *namer;
};

static void watch_tasks(void *context, uint32_t pid)
{
    st_async_profiler_watch(context, pid);
}

static bool write_part(void *context, struct st_profile *profile, struct st_error *err)
{
    const struct part_writer *parts = context;
    profile->title = parts->title;
    if (!parts->async) {
        return st_profile_outputs_write(parts->outputs, profile, err);
    }

    ST_CLEANUP(st_profile_free) struct st_profile folded;
    st_profile_init(&folded);
    st_async_profiler_fold(parts->async, profile, st_namer_query, parts->namer, &folded);
    return st_profile_outputs_write(parts->outputs, &folded, err);
}

static bool record(struct st_cli *cli, struct profile_args *args)
{
    struct st_profile_outputs *outputs = &args->outputs;
    ST_CLEANUP(st_sample_stream_free)
    struct st_sample_stream stream = {outputs->files, outputs->formats[0] == ST_PROFILE_JSON};
    struct st_profile_session_options options = args->options;
    options.stream = args->wants_stream ? &stream : NULL;
    options.subjects.diverts_output = st_profile_outputs_use_stdout(outputs);

    ST_CLEANUP(st_buffer_free) struct st_buffer title = {0};
    struct part_writer parts = {outputs, make_title(&options.subjects, &title)};
    options.rotation_ns = outputs->rotation_ns;
    options.write_part = write_part;
    options.part_context = &parts;

    struct st_profile_session session;
    parts.namer = &session.namer;
    parts.async = args->wants_async ? st_async_profiler_new(cli->symbolizer) : NULL;
    options.on_start = parts.async && options.is_wall ? watch_tasks : NULL;
    options.context = parts.async;

    bool ok = st_profile_session_run(&session, cli->symbolizer, &options, &cli->err);
    if (ok && args->wants_costs) {
        say_costs(&session);
    }
    ok = ok && (options.stream ? finish_stream(cli, outputs->files, &session.profile)
                               : write_part(&parts, &session.profile, &cli->err));

    st_async_profiler_free(parts.async);
    int status = st_profile_session_close(&session);
    if (ok && options.subjects.command) {
        st_cli_say_status(options.subjects.command[0], status);
    }
    return ok;
}

static bool convert(struct st_cli *cli, struct profile_args *args)
{
    struct st_profile_input *input = st_profile_input_read(cli->symbolizer, args->input_path,
                                                           args->options.symbolizes, &cli->err);
    bool ok = input && st_profile_outputs_write(&args->outputs, &input->profile, &cli->err);
    st_profile_input_close(input);
    return ok;
}

static bool check_outputs(struct st_cli *cli, const struct profile_args *args)
{
    const struct st_profile_outputs *outputs = &args->outputs;
    if (args->input_path && (args->wants_stream || outputs->rotation_ns)) {
        return st_cli_usage(cli, "--stream and --rotate are for recording, and not for --input");
    }
    if (args->wants_async &&
        (args->input_path || args->wants_stream || !args->options.symbolizes)) {
        return st_cli_usage(cli, "--async goes with none of --input, --stream and --no-symbolize");
    }
    if (args->wants_stream && outputs->formats[0] > ST_PROFILE_JSON) {
        return st_cli_usage(cli, "--stream writes text or json");
    }
    if (args->wants_stream && (outputs->count > 1 || outputs->base || outputs->rotation_ns)) {
        return st_cli_usage(cli, "--stream takes one -o, and neither --diff nor --rotate");
    }
    return true;
}

static bool run_with(struct st_cli *cli, struct profile_args *args)
{
    struct st_subject_choice *subjects = &args->options.subjects;
    subjects->command = cli->operands[0] ? cli->operands : NULL;
    int kinds = (subjects->command != NULL) + (subjects->pids.count > 0) + (subjects->tid != 0) +
                (subjects->cgroup != NULL) + args->wants_all + (args->input_path != NULL);
    if (kinds != 1) {
        return st_cli_usage(cli,
                            "give one of --pid, --tid, --cgroup, --all, --input and -- COMMAND");
    }

    const char *input = args->input_path ? args->input_path : cli->operands[0];
    return st_cli_open_symbolizer(cli) &&
           st_profile_outputs_open(cli, &args->outputs, input, args->options.symbolizes) &&
           check_outputs(cli, args) && (args->input_path ? convert : record)(cli, args);
}

static bool run(struct st_cli *cli)
{
    struct profile_args args = {.options = {.frequency = DEFAULT_FREQUENCY, .symbolizes = true}};
    bool ok = st_cli_parse(cli, &args) && run_with(cli, &args);
    st_profile_outputs_close(&args.outputs);
    st_vec_free(&args.options.subjects.pids);
    return ok;
}

const struct st_command st_command_profile = {
    .name = "profile",
    .summary = "sample a program, and show where its time goes",
    .usage = "[FLAGS] (--pid PID... | --tid TID | --cgroup DIR | --all | -- COMMAND...)\n"
             "[FLAGS] --input FILE",
    .description = "Samples user and kernel stacks until the command or the process ends, the time "
                   "is up, or you press Ctrl-C. Threads and children are sampled too.",
    .examples = "symtrail profile -o flame.svg -- ./app\n"
                "symtrail profile --input perf.data -o profile.html\n"
                "symtrail profile --input after.json --diff before.json",
    .options = flags,
    .grammar = ST_GRAMMAR_WRAPPER,
    .run = run,
};
