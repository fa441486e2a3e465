#include "tools/async/tracing/log.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/clock.h"
#include "io/json.h"
#include "tools/async/output/labels.h"

/* NULL for a step that the next one tells of. */
static const char *event_of(const struct st_future_report *report)
{
    bool is_sync = report->function->kind == ST_FUNCTION_SYNC;
    if (report->step == ST_STEP_POLL_BEGINS) {
        return is_sync ? "call" : report->parent_cid ? "await" : "poll";
    }
    if (report->step == ST_STEP_POLL_ENDS) {
        return report->state == ST_STATE_RETURNED ? "return" : "suspend";
    }
    if (report->step != ST_STEP_FUTURE_ENDS || is_sync || report->state == ST_STATE_RETURNED) {
        return NULL;
    }
    return report->state == ST_STATE_PANICKED ? "panic" : "end";
}

static bool has_polls(const struct st_future_report *report)
{
    return report->cid && report->polls != ST_POLLS_UNKNOWN;
}

/* Where the ends of polls are not probed, the report's depth may count some that are over. */
static uint32_t depth_of(struct st_async_log *log, const struct st_future_report *report)
{
    uint32_t depth = 0;
    for (uint32_t i = 0; report->parent && i < st_min(report->depth, ST_DEEPEST_LOG); i++) {
        bool is_parent =
            log->path[i].function == report->parent && log->path[i].cid == report->parent_cid;
        depth = is_parent ? i + 1 : depth;
    }
    if (depth == 0 && (report->parent || report->function->kind == ST_FUNCTION_SYNC)) {
        depth = (uint32_t)st_min(report->depth, log->last_depth + 1);
    }
    log->last_depth = depth;
    if (report->step == ST_STEP_POLL_BEGINS && depth < ST_DEEPEST_LOG) {
        log->path[depth] = (struct st_logged_poll){report->function, report->cid};
    }
    return depth;
}

static void put_json(struct st_async_log *log, const char *event,
                     const struct st_future_report *report)
{
    struct st_json json = st_json_into(&log->lines);
    uint64_t time_ns = report->moment.time_ns;
    st_json_object(&json, NULL);
    st_json_word(&json, "event", event);
    st_json_string(&json, "name", report->function->name);
    st_json_number_or_null(&json, "cid", report->cid, report->cid != 0);
    st_json_number_or_null(&json, "parent_cid", report->parent_cid, report->parent_cid != 0);
    st_json_number_or_null(&json, "polls", report->polls, has_polls(report));
    st_json_number(&json, "depth", report->depth);
    st_json_number(&json, "thread", report->moment.thread);
    st_json_text(&json, "file", report->await.path);
    st_json_number_or_null(&json, "line", report->await.line, report->await.line != 0);
    st_json_number_or_null(&json, "elapsed_ns", time_ns - st_min(log->first_ns, time_ns), time_ns);
    st_json_end_object(&json);
    st_json_end_line(&json);
}

static void put_text(struct st_async_log *log, const char *event,
                     const struct st_future_report *report)
{
    struct st_buffer *out = &log->lines;
    uint64_t time_ns = report->moment.time_ns;
    st_put_format(out, "%6" PRIu64 "  ", log->count);
    if (log->first_ns) {
        double seconds = (double)(time_ns - st_min(log->first_ns, time_ns)) / ST_NS_PER_SECOND;
        st_put_format(out, "%10.6f  thread %" PRIu64 "  ", seconds, report->moment.thread);
    }

    st_put_repeated(out, ' ', (size_t)2 * st_min(report->depth, ST_DEEPEST_LOG));
    st_put_format(out, "%s ", event);
    st_put_printable(out, st_slice_of(report->function->name));
    if (report->cid) {
        st_put_format(out, "  CID %" PRIu64, report->cid);
    }
    if (report->step == ST_STEP_POLL_BEGINS && has_polls(report)) {
        st_put_format(out, ", poll %" PRIu64, report->polls);
    }

    if (report->await.path && report->await.line) {
        ST_CLEANUP(st_buffer_free) struct st_buffer place = {0};
        st_async_put_location(&place, st_text_chars(report->await.path), report->await.line,
                              st_slice_of(log->folder.text));
        st_put(out, report->step == ST_STEP_POLL_BEGINS ? "  from " : "  at ");
        st_put_printable(out, st_buffer_slice(&place));
    }
    st_put_char(out, '\n');
}

static void hear(void *context, const struct st_future_report *report)
{
    struct st_async_log *log = context;
    const char *event = event_of(report);
    if (event) {
        log->first_ns = log->count++ == 0 ? report->moment.time_ns : log->first_ns;
        struct st_future_report placed = *report;
        placed.depth = depth_of(log, report);
        (log->is_json ? put_json : put_text)(log, event, &placed);
    }
}

void st_async_log_follow(struct st_async_log *log, struct st_instances *instances)
{
    log->count = 0;
    if (!getcwd(log->folder.text, sizeof log->folder.text)) {
        log->folder.text[0] = '\0';
    }
    st_instances_observe(instances, hear, log);
}
