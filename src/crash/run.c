#include "crash/run.h"

#include <unistd.h>

#include "base/escape.h"
#include "base/parallel.h"
#include "crash/core.h"
#include "crash/log.h"
#include "crash/pattern.h"

#define PARTS_AHEAD 8 /* per thread */
#define HEAD_SIZE (1 * ST_KIB)

/* An input's finished part of the report, which waits for its turn. */
struct slot {
    struct st_buffer text;
    bool is_ready;
};

struct running {
    const struct st_crash_run *run;
    struct st_report report;
    atomic_size_t failure_count;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t turn_passed;
    struct slot *slots; /* input i uses slot i modulo slot_count */
    size_t slot_count;
    size_t taken;
    size_t written;
    bool failed;
    struct st_error *err;
};

/* The lock is held, or there is no other thread. */
static bool write_out(struct running *running, struct st_buffer *text)
{
    const struct st_crash_run *run = running->run;
    if (running->failed || (text->bytes.count == 0 && !text->failed)) {
        return !running->failed;
    }
    if (run->before_output) {
        run->before_output(run->context);
    }
    if (!st_buffer_flush(text, run->fd, running->err)) {
        running->failed = !st_fail_in(running->err, "%s", run->output_name);
        pthread_cond_broadcast(&running->turn_passed);
    }
    return !running->failed;
}

static bool drain(struct st_report_part *part)
{
    struct running *running = part->context;
    pthread_mutex_lock(&running->lock);
    while (running->written != part->place && !running->failed) {
        pthread_cond_wait(&running->turn_passed, &running->lock);
    }
    bool ok = write_out(running, &part->out);
    pthread_mutex_unlock(&running->lock);
    return ok;
}

static void put_heading(const struct running *running, struct st_report_part *part)
{
    const struct st_inputs *inputs = running->run->inputs;
    if (running->report.style == ST_CRASH_TEXT &&
        (inputs->list.count > 1 || !inputs->list.items[0].is_named)) {
        st_put(&part->out, part->place > 0 ? "\n==> " : "==> ");
        st_put_printable(&part->out, st_slice_of(part->input));
        st_put(&part->out, " <==\n");
    }
}

static bool read_core(struct running *running, struct st_report_part *part, struct st_error *err)
{
    const struct st_crash_run *run = running->run;
    const char *path = strcmp(part->input, "-") == 0 ? "/dev/stdin" : part->input;
    struct st_crash crash;
    struct st_error why;
    st_crash_init(&crash, part->input, "core");
    bool ok = st_crash_read_core(run->libraries->symbolizer, path, run->program, &crash, &why);
    if (ok) {
        put_heading(running, part);
        st_report_crash(part, &crash);
    }
    st_crash_free(&crash);
    return ok || st_fail_as(err, why.code, "%s", st_without_name(why.message, path));
}

static bool read_input(struct running *running, struct st_report_part *part, int fd,
                       struct st_error *err)
{
    uint8_t head[HEAD_SIZE];
    ssize_t got = pread(fd, head, sizeof head, 0);
    size_t size = got > 0 ? (size_t)got : 0;
    if (got == 0) {
        return st_fail_as(err, ENODATA, "it is empty");
    }
    if (st_crash_is_core(head, size)) {
        return read_core(running, part, err);
    }
    if (!st_input_is_text(head, size, err)) {
        return false;
    }
    put_heading(running, part);
    return st_read_log(fd, running->run->libraries, part, err);
}

/* A filter may well see no crash, and a folder may hold other text. A named file was meant to. */
static void report_input(struct running *running, struct st_report_part *part)
{
    const struct st_crash_run *run = running->run;
    const struct st_input *input = &run->inputs->list.items[part->place];
    bool is_filter = strcmp(input->path, "-") == 0;
    struct st_error err;
    int fd = st_input_open(input, &err);
    bool ok = fd >= 0 && read_input(running, part, fd, &err);
    if (fd >= 0) {
        close(fd);
    }
    if (ok && (part->crash_count > 0 || part->out.failed)) {
        return;
    }

    bool is_failure = ok ? input->is_named && !is_filter : !(is_filter && err.code == ENODATA);
    if (ok) {
        st_fail(&err, "no stack in a known format");
    }
    st_report_failure(part, err.message);
    st_error_prefix(&err, "%s", is_filter ? "standard input" : input->path);
    if (is_failure) {
        running->failure_count++;
        run->failure(run->context, err.message);
    } else if (!is_filter) {
        st_warn(&running->report.notes.warner, "%s", err.message);
    }
}

static void write_ready(struct running *running)
{
    const struct st_crash_run *run = running->run;
    for (struct slot *slot;
         (slot = &running->slots[running->written % running->slot_count])->is_ready;) {
        write_out(running, &slot->text);
        slot->is_ready = false;
        running->written++;
    }
    if (run->progress) {
        run->progress(run->context, running->written, run->inputs->list.count);
    }
    pthread_cond_broadcast(&running->turn_passed);
}

static void work(void *context)
{
    struct running *running = context;
    const struct st_inputs *inputs = running->run->inputs;
    pthread_mutex_lock(&running->lock);
    while (running->taken < inputs->list.count && !running->failed) {
        if (running->taken - running->written == running->slot_count) {
            pthread_cond_wait(&running->turn_passed, &running->lock);
            continue;
        }

        size_t place = running->taken++;
        struct slot *slot = &running->slots[place % running->slot_count];
        struct st_report_part part = {
            .report = &running->report,
            .input = inputs->list.items[place].path,
            .place = place,
            .out = slot->text,
            .drain = drain,
            .context = running,
        };
        pthread_mutex_unlock(&running->lock);
        report_input(running, &part);
        pthread_mutex_lock(&running->lock);

        *slot = (struct slot){part.out, true};
        write_ready(running);
    }
    pthread_mutex_unlock(&running->lock);
}

static void write_report(struct running *running, unsigned jobs)
{
    const struct st_inputs *inputs = running->run->inputs;
    struct st_buffer text = {0};
    st_put_report_start(&text, &running->report);
    if (write_out(running, &text)) {
        st_run_parallel(jobs, work, running);

        /* A filter adds nothing to its log. */
        bool is_filter = inputs->list.count == 1 && strcmp(inputs->list.items[0].path, "-") == 0;
        bool has_many = running->report.groups.crash_count > 1 || !inputs->list.items[0].is_named;
        st_put_report_end(&text, &running->report, has_many && !is_filter);
        write_out(running, &text);
    }
    st_buffer_free(&text);
}

bool st_run_crashes(const struct st_crash_run *run, size_t *failure_count, struct st_error *err)
{
    const struct st_settings *settings = &run->libraries->symbolizer->settings;
    unsigned jobs = (unsigned)st_min(settings->jobs, run->inputs->list.count);
    struct running running = {
        .run = run,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .turn_passed = PTHREAD_COND_INITIALIZER,
        .slot_count = (size_t)jobs * PARTS_AHEAD,
        .err = err,
    };
    running.slots = calloc(running.slot_count, sizeof *running.slots);
    if (!running.slots) {
        return st_fail_memory(err);
    }

    st_report_init(&running.report, run->style, &settings->warner);
    write_report(&running, jobs);
    st_report_free(&running.report);
    for (size_t i = 0; i < running.slot_count; i++) {
        st_buffer_free(&running.slots[i].text);
    }
    free(running.slots);
    *failure_count = running.failure_count;
    return !running.failed;
}
