#include "tools/crash/run.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/path.h"
#include "io/escape.h"
#include "target/core/core.h"
#include "tools/crash/log/pattern.h"
#include "tools/crash/log/read.h"
#include "tools/crash/stacks.h"

#define PARTS_AHEAD 8 /* per thread */

struct run_state {
    const struct st_crash_run *run;
    struct st_report report;
    atomic_size_t failure_count;
    struct st_arena names; /* of the members of archives */
};

/* One input, which may be an archive of many logs and cores. */
struct input_reading {
    struct run_state *state;
    struct st_report_part *part;
    const struct st_input *input;
    int fd;
    size_t shown_count; /* of its contents */
    bool is_explained;  /* why it gave no crash has been said */
};

static bool write_out(const struct st_crash_run *run, struct st_buffer *text, struct st_error *err)
{
    if (text->bytes.count == 0 && !text->failed) {
        return true;
    }
    if (run->before_output) {
        run->before_output(run->context);
    }
    return st_buffer_flush(text, run->fd, err) || st_fail_in(err, "%s", run->output_name);
}

static bool is_filter(const struct st_input *input)
{
    return strcmp(input->path, "-") == 0;
}

static void set_name(struct input_reading *reading, const char *member)
{
    const char *path = reading->input->path;
    reading->part->input =
        *member ? st_arena_format(&reading->state->names, "%s%s", path, member) : path;
}

static void put_heading(struct input_reading *reading)
{
    struct st_report_part *part = reading->part;
    const struct st_inputs *inputs = reading->state->run->inputs;
    bool is_only =
        inputs->list.count == 1 && reading->input->is_named && part->input == reading->input->path;
    if (part->report->style == ST_CRASH_TEXT && !is_only) {
        st_put(&part->out, part->input_index > 0 || reading->shown_count > 0 ? "\n==> " : "==> ");
        st_put_printable(&part->out, st_slice_of(part->input));
        st_put(&part->out, " <==\n");
    }
    reading->shown_count++;
}

/* A filter may well see no crash, and a folder or an archive may hold other files. */
static void report_failure(struct input_reading *reading, struct st_error why, bool is_failure)
{
    struct run_state *state = reading->state;
    const char *name = reading->part->input;
    bool is_whole_input = name == reading->input->path;
    bool is_stdin = is_whole_input && is_filter(reading->input);
    st_report_failure(reading->part, why.message);
    st_error_prefix(&why, "%s", is_stdin ? "standard input" : name);
    reading->is_explained |= is_whole_input;
    if (is_failure) {
        state->failure_count++;
        state->run->failure(state->run->context, why.message);
    } else if (!is_stdin || reading->part->unproven_line) {
        st_warn(&state->report.hints.warner, "%s", why.message);
    }
}

static void report_no_crash(struct input_reading *reading)
{
    struct st_error why;
    uint64_t line = reading->part->unproven_line;
    if (line) {
        st_fail(&why,
                "no stack in a known format, and the addresses from line %" PRIu64
                " on fit no file well enough to be named",
                line);
    } else {
        st_fail(&why, "no stack in a known format");
    }
    report_failure(reading, why,
                   reading->part->input == reading->input->path && reading->input->is_named &&
                       !is_filter(reading->input));
}

static bool read_core(struct input_reading *reading, const char *path, bool is_minidump,
                      struct st_error *err)
{
    const struct st_crash_run *run = reading->state->run;
    ST_CLEANUP(st_crash_free) struct st_crash crash;
    struct st_error why;
    st_crash_init(&crash, reading->part->input, is_minidump ? "minidump" : "core");
    crash.has_locals = run->wants_locals;
    crash.group_rules = reading->part->report->group_rules;
    if (!(is_minidump ? st_crash_read_minidump : st_crash_read_core)(
            run->libraries->symbolizer, path, run->program, &crash, &why)) {
        return st_fail_as(err, why.code, "%s", st_without_name(why.message, path));
    }
    put_heading(reading);
    st_report_crash(reading->part, &crash);
    return true;
}

/* A core is not read in order, so one from a pipe or an archive is stored first. */
static bool read_dump(struct input_reading *reading, const struct st_content *content,
                      struct st_error *err)
{
    bool is_minidump = content->kind == ST_CONTENT_MINIDUMP;
    if (content->is_whole_file) {
        return read_core(reading, is_filter(reading->input) ? "/dev/stdin" : reading->input->path,
                         is_minidump, err);
    }

    const struct st_warner *warner = &reading->state->report.hints.warner;
    int fd = st_core_spool(content->source, reading->part->input, warner, err);
    if (fd < 0) {
        return false;
    }
    struct st_path path;
    st_path_format(&path, "/proc/self/fd/%d", fd);
    bool ok = read_core(reading, path.text, is_minidump, err);
    close(fd);
    return ok;
}

static void visit_content(void *context, const struct st_content *content)
{
    struct input_reading *reading = context;
    struct st_report_part *part = reading->part;
    size_t count_before = part->crash_count;
    struct st_error err;
    bool ok;
    set_name(reading, content->member);
    if (content->kind == ST_CONTENT_TEXT) {
        put_heading(reading);
        ok = st_read_log(reading->fd, content, reading->state->run->libraries, part, &err);
    } else {
        ok = read_dump(reading, content, &err);
    }

    /* The archive's own error tells of a limit. */
    if (!ok && !(*content->member && *content->is_past_limit)) {
        report_failure(reading, err, err.code != ENODATA || !is_filter(reading->input));
    } else if (ok && part->crash_count == count_before) {
        report_no_crash(reading);
    }
    part->unproven_line = 0;
    st_report_part_spill(part);
}

static void skip_member(void *context, const char *member, const struct st_error *why)
{
    set_name(context, member);
    report_failure(context, *why, why->code != ENOEXEC && why->code != ENODATA);
}

static void report_input(struct run_state *state, struct st_report_part *part)
{
    const struct st_input *input = &state->run->inputs->list.items[part->input_index];
    struct st_error err;
    struct input_reading reading = {state, part, input, st_input_open(input, &err)};
    struct st_content_visitor visitor = {visit_content, skip_member, &reading};
    bool ok = reading.fd >= 0 && st_unpack(reading.fd, &visitor, &err);
    if (reading.fd >= 0) {
        close(reading.fd);
    }

    set_name(&reading, "");
    if (!ok) {
        report_failure(&reading, err, err.code != ENODATA || !is_filter(input));
    } else if (part->crash_count == 0 && !reading.is_explained) {
        report_no_crash(&reading);
    }
}

/* An input that fails is reported, and the run goes on. */
static bool make_part(void *context, struct st_output_part *output, struct st_error *err)
{
    (void)err;
    struct run_state *state = context;
    struct st_report_part part = {
        .report = &state->report,
        .input = state->run->inputs->list.items[output->index].path,
        .input_index = output->index,
        .out = output->text,
        .output = output,
    };
    report_input(state, &part);
    output->text = part.out;
    return true;
}

static bool write_part(void *context, struct st_buffer *text, size_t done, struct st_error *err)
{
    struct run_state *state = context;
    const struct st_crash_run *run = state->run;
    st_report_finish_text(&state->report, text);
    bool ok = write_out(run, text, err);
    if (ok && run->progress) {
        run->progress(run->context, done, run->inputs->list.count);
    }
    return ok;
}

static bool write_report(struct run_state *state, unsigned jobs, struct st_error *err)
{
    const struct st_inputs *inputs = state->run->inputs;
    struct st_parts parts = {
        .count = inputs->list.count,
        .jobs = jobs,
        .most_held = (size_t)jobs * PARTS_AHEAD,
        .make = make_part,
        .write = write_part,
        .context = state,
    };
    ST_CLEANUP(st_buffer_free) struct st_buffer text = {0};
    st_put_report_start(&text, &state->report);
    if (!write_out(state->run, &text, err) || !st_write_parts(&parts, err)) {
        return false;
    }

    /* A filter adds nothing to its log. */
    bool is_only_filter = inputs->list.count == 1 && is_filter(inputs->list.items);
    bool has_many = state->report.groups.crash_count > 1 || !inputs->list.items[0].is_named;
    st_put_report_end(&text, &state->report, has_many && !is_only_filter);
    return write_out(state->run, &text, err);
}

bool st_run_crashes(const struct st_crash_run *run, size_t *failure_count, struct st_error *err)
{
    const struct st_settings *settings = &run->libraries->symbolizer->settings;
    struct run_state state = {.run = run};
    st_arena_init(&state.names);
    st_report_init(&state.report, run->style, run->sources, &settings->warner);
    state.report.group_rules = run->group_rules;
    bool ok = write_report(&state, (unsigned)st_min(settings->jobs, run->inputs->list.count), err);
    st_report_free(&state.report);
    st_arena_free(&state.names);
    *failure_count = state.failure_count;
    return ok;
}
