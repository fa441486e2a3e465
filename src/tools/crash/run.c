#include "tools/crash/run.h"

#include <unistd.h>

#include "io/escape.h"
#include "target/core/core.h"
#include "tools/crash/log/pattern.h"
#include "tools/crash/log/read.h"
#include "tools/crash/stacks.h"

#define PARTS_AHEAD 8 /* per thread */
#define HEAD_SIZE (1 * ST_KIB)

struct run_state {
    const struct st_crash_run *run;
    struct st_report report;
    atomic_size_t failure_count;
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

static void put_heading(const struct run_state *state, struct st_report_part *part)
{
    const struct st_inputs *inputs = state->run->inputs;
    if (state->report.style == ST_CRASH_TEXT &&
        (inputs->list.count > 1 || !inputs->list.items[0].is_named)) {
        st_put(&part->out, part->input_index > 0 ? "\n==> " : "==> ");
        st_put_printable(&part->out, st_slice_of(part->input));
        st_put(&part->out, " <==\n");
    }
}

static bool read_core(struct run_state *state, struct st_report_part *part, struct st_error *err)
{
    const struct st_crash_run *run = state->run;
    const char *path = strcmp(part->input, "-") == 0 ? "/dev/stdin" : part->input;
    ST_CLEANUP(st_crash_free) struct st_crash crash;
    struct st_error why;
    st_crash_init(&crash, part->input, "core");
    if (!st_crash_read_core(run->libraries->symbolizer, path, run->program, &crash, &why)) {
        return st_fail_as(err, why.code, "%s", st_without_name(why.message, path));
    }
    put_heading(state, part);
    st_report_crash(part, &crash);
    return true;
}

static bool read_input(struct run_state *state, struct st_report_part *part, int fd,
                       struct st_error *err)
{
    uint8_t head[HEAD_SIZE];
    ssize_t got = pread(fd, head, sizeof head, 0);
    size_t size = got > 0 ? (size_t)got : 0;
    if (got == 0) {
        return st_fail_as(err, ENODATA, "it is empty");
    }
    if (st_may_be_core(head, size)) {
        return read_core(state, part, err);
    }
    if (!st_input_is_text(head, size, err)) {
        return false;
    }
    put_heading(state, part);
    return st_read_log(fd, state->run->libraries, part, err);
}

/* A filter may well see no crash, and a folder may hold other text. A named file was meant to. */
static void report_input(struct run_state *state, struct st_report_part *part)
{
    const struct st_crash_run *run = state->run;
    const struct st_input *input = &run->inputs->list.items[part->input_index];
    bool is_filter = strcmp(input->path, "-") == 0;
    struct st_error err;
    int fd = st_input_open(input, &err);
    bool ok = fd >= 0 && read_input(state, part, fd, &err);
    if (fd >= 0) {
        close(fd);
    }
    if (ok && part->crash_count > 0) {
        return;
    }

    bool is_failure = ok ? input->is_named && !is_filter : !(is_filter && err.code == ENODATA);
    if (ok) {
        st_fail(&err, "no stack in a known format");
    }
    st_report_failure(part, err.message);
    st_error_prefix(&err, "%s", is_filter ? "standard input" : input->path);
    if (is_failure) {
        state->failure_count++;
        run->failure(run->context, err.message);
    } else if (!is_filter) {
        st_warn(&state->report.hints.warner, "%s", err.message);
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
    const struct st_crash_run *run = ((const struct run_state *)context)->run;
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
    bool is_filter = inputs->list.count == 1 && strcmp(inputs->list.items[0].path, "-") == 0;
    bool has_many = state->report.groups.crash_count > 1 || !inputs->list.items[0].is_named;
    st_put_report_end(&text, &state->report, has_many && !is_filter);
    return write_out(state->run, &text, err);
}

bool st_run_crashes(const struct st_crash_run *run, size_t *failure_count, struct st_error *err)
{
    const struct st_settings *settings = &run->libraries->symbolizer->settings;
    struct run_state state = {.run = run};
    st_report_init(&state.report, run->style, run->sources, &settings->warner);
    bool ok = write_report(&state, (unsigned)st_min(settings->jobs, run->inputs->list.count), err);
    st_report_free(&state.report);
    *failure_count = state.failure_count;
    return ok;
}
