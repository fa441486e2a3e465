#include "tools/async/tracing/timeline.h"

#include <inttypes.h>

#include "base/path.h"
#include "base/scan.h"
#include "io/json.h"

#define FLUSH_SIZE (256 * ST_KIB)
#define NS_PER_US 1000

struct st_timeline {
    struct st_instances *instances;
    uint32_t pid;
    int fd;
    const char *name;
    struct st_buffer out;
    struct st_json json;
    struct st_buffer label;
    struct st_map named_threads;
    uint64_t event_count;
    bool has_failed;
    struct st_error err;
};

/* The format has microseconds. */
static void put_time(struct st_json *json, const char *key, uint64_t ns)
{
    st_put_format(st_json_value(json, key), "%" PRIu64 ".%03" PRIu64, ns / NS_PER_US,
                  ns % NS_PER_US);
}

static void begin_event(struct st_timeline *timeline, const char *phase, struct st_slice name,
                        uint64_t thread, uint64_t time_ns)
{
    struct st_json *json = &timeline->json;
    timeline->event_count++;
    st_json_object(json, NULL);
    st_json_word(json, "ph", phase);
    st_json_slice(json, "name", name);
    st_json_number(json, "pid", timeline->pid);
    st_json_number(json, "tid", thread);
    put_time(json, "ts", time_ns);
}

static void end_event(struct st_timeline *timeline)
{
    st_json_end_object(&timeline->json);
    st_put_char(&timeline->out, '\n');
}

static void name_thread(struct st_timeline *timeline, uint64_t thread)
{
    if (st_map_get(&timeline->named_threads, thread)) {
        return;
    }
    st_must(st_map_put(&timeline->named_threads, thread, 1));

    struct st_path path;
    struct st_error ignored;
    ST_AUTO_FREE st_bytes name = {0};
    st_path_format(&path, "/proc/%u/task/%" PRIu64 "/comm", timeline->pid, thread);
    if (st_read_whole(path.text, ST_KIB, &name, &ignored)) {
        begin_event(timeline, "M", st_slice_of("thread_name"), thread, 0);
        st_json_object(&timeline->json, "args");
        struct st_slice line = {(const char *)name.items, name.count};
        st_json_slice(&timeline->json, "name", st_scan_until(&line, '\n'));
        st_json_end_object(&timeline->json);
        end_event(timeline);
    }
}

/* One end of a slice on the future's own track, or of an arrow. */
static void put_end(struct st_timeline *timeline, const char *phase, struct st_slice name,
                    uint64_t id, struct st_moment moment)
{
    bool is_arrow = *phase == 's' || *phase == 'f';
    begin_event(timeline, phase, name, moment.thread, moment.time_ns);
    st_json_word(&timeline->json, "cat", is_arrow ? "wake" : "future");
    st_json_number(&timeline->json, "id", id);
    if (*phase == 'f') {
        st_json_word(&timeline->json, "bp", "e"); /* it ends at the slice that is there */
    }
    end_event(timeline);
}

static struct st_moment moment_at(const struct st_timeline *timeline, uint64_t time_ns)
{
    return (struct st_moment){.thread = timeline->pid, .time_ns = time_ns};
}

static void put_wait(struct st_timeline *timeline, const struct st_future_report *report)
{
    struct st_buffer *label = &timeline->label;
    st_buffer_clear(label);
    st_put(label, "await");
    if (report->await.path) {
        struct st_slice file = st_base_name(st_text_slice(report->await.path));
        st_put_format(label, " %.*s:%u", (int)file.length, file.text, report->await.line);
    }

    struct st_slice name = st_buffer_slice(label);
    put_end(timeline, "b", name, report->cid, moment_at(timeline, report->suspended_ns));
    put_end(timeline, "e", name, report->cid, moment_at(timeline, report->moment.time_ns));
}

/* An arrow must begin in a slice. */
static void put_wake(struct st_timeline *timeline, const struct st_future_report *report)
{
    struct st_slice name = st_slice_of("wake");
    struct st_moment moment = {.thread = report->wake.thread, .time_ns = report->wake.time_ns};
    uint64_t id = timeline->event_count;
    name_thread(timeline, moment.thread);
    begin_event(timeline, "X", name, moment.thread, moment.time_ns);
    put_time(&timeline->json, "dur", 1);
    st_json_object(&timeline->json, "args");
    st_json_string(&timeline->json, "waker", report->wake.waker);
    st_json_string(&timeline->json, "woken", report->function->name);
    st_json_number(&timeline->json, "queued_ns", report->queued_ns);
    st_json_end_object(&timeline->json);
    end_event(timeline);

    put_end(timeline, "s", name, id, moment);
    put_end(timeline, "f", name, id, report->moment);
}

static void put_poll(struct st_timeline *timeline, const struct st_future_report *report)
{
    name_thread(timeline, report->moment.thread);
    begin_event(timeline, "X", st_slice_of(report->function->name), report->moment.thread,
                report->entered_ns);
    put_time(&timeline->json, "dur", report->moment.time_ns - report->entered_ns);
    if (report->cid) {
        st_json_object(&timeline->json, "args");
        st_json_number(&timeline->json, "cid", report->cid);
        st_json_end_object(&timeline->json);
    }
    end_event(timeline);
}

static void flush(struct st_timeline *timeline)
{
    if (!timeline->has_failed && !st_buffer_flush(&timeline->out, timeline->fd, &timeline->err)) {
        timeline->has_failed = true;
        st_error_prefix(&timeline->err, "%s", timeline->name);
    }
}

static void hear(void *context, const struct st_future_report *report)
{
    struct st_timeline *timeline = context;
    if (timeline->has_failed || timeline->event_count >= ST_MOST_TIMELINE_EVENTS ||
        !report->entered_ns) {
        return;
    }

    struct st_slice name = st_slice_of(report->function->name);
    struct st_moment now = moment_at(timeline, report->moment.time_ns);
    if (report->cid && report->is_new) {
        put_end(timeline, "b", name, report->cid, now);
    }
    if (report->suspended_ns) {
        put_wait(timeline, report);
    }
    if (report->wake.time_ns && report->depth == 0) {
        put_wake(timeline, report);
    }
    if (report->step == ST_STEP_POLL_ENDS) {
        put_poll(timeline, report);
    } else if (report->cid && report->step != ST_STEP_POLL_BEGINS) {
        put_end(timeline, "e", name, report->cid, now);
    }

    if (timeline->out.bytes.count >= FLUSH_SIZE) {
        flush(timeline);
    }
}

struct st_timeline *st_timeline_new(struct st_instances *instances, uint32_t pid, int fd,
                                    const char *name)
{
    struct st_timeline *timeline = st_xnew(struct st_timeline);
    *timeline = (struct st_timeline){.instances = instances, .pid = pid, .fd = fd, .name = name};
    timeline->json = st_json_into(&timeline->out);
    st_json_object(&timeline->json, NULL);
    st_json_array(&timeline->json, "traceEvents");
    st_instances_observe(instances, hear, timeline);
    return timeline;
}

void st_timeline_add_waits(struct st_timeline *timeline, uint64_t now_ns)
{
    st_instances_tell_waits(timeline->instances, now_ns, hear, timeline);
}

bool st_timeline_close(struct st_timeline *timeline, const struct st_warner *warner,
                       struct st_error *err)
{
    if (!timeline) {
        return true;
    }
    st_json_end_array(&timeline->json);
    st_json_end_object(&timeline->json);
    st_json_end_line(&timeline->json);
    flush(timeline);
    if (timeline->event_count >= ST_MOST_TIMELINE_EVENTS) {
        st_warn(warner, "%s ends early, after %d events; trace less, or for a shorter time",
                timeline->name, ST_MOST_TIMELINE_EVENTS);
    }

    bool ok = !timeline->has_failed;
    if (!ok) {
        *err = timeline->err;
    }
    st_buffer_free(&timeline->out);
    st_buffer_free(&timeline->label);
    st_map_free(&timeline->named_threads);
    free(timeline);
    return ok;
}
