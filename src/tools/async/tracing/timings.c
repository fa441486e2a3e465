#include "tools/async/tracing/timings.h"

#include "base/sort.h"
#include "tools/async/tracing/histogram.h"

struct await_timing {
    struct st_declaration place;
    struct st_histogram waits;
    struct st_histogram open; /* only during a summary: the waits that go on */
    struct st_histogram queued;
    ST_VEC(struct st_waker_count) wakers;
};

/* The instantiations of a generic function share one. */
struct function_timing {
    const char *name;
    uint64_t calls;
    uint64_t poll_count;
    uint64_t dropped;
    bool is_thin;
    uint64_t slowest_cid;
    struct st_histogram polls;
    struct st_histogram latencies;
    ST_VEC(struct await_timing) awaits;
};

struct st_timings {
    struct st_instances *instances;
    ST_VEC(struct function_timing) functions;
    struct st_map numbers; /* by the address of a name: an index, plus one */
};

static struct function_timing *function_of(struct st_timings *timings,
                                           const struct st_future_report *report)
{
    const char *name = report->function->name;
    uint64_t number = st_map_get(&timings->numbers, (uintptr_t)name);
    if (!number) {
        st_vec_add(&timings->functions, (struct function_timing){.name = name});
        number = timings->functions.count;
        st_must(st_map_put(&timings->numbers, (uintptr_t)name, number));
    }
    return &timings->functions.items[number - 1];
}

static struct await_timing *await_of(struct function_timing *function, struct st_declaration place)
{
    ST_VEC_EACH (await, &function->awaits) {
        if (await->place.line == place.line &&
            (await->place.path == place.path ||
             st_slice_equal(st_text_slice(await->place.path), st_text_slice(place.path)))) {
            return await;
        }
    }
    st_vec_add(&function->awaits, (struct await_timing){.place = place});
    return st_vec_last(&function->awaits);
}

static uint64_t since(const struct st_future_report *report, uint64_t start_ns)
{
    return report->moment.time_ns - st_min(start_ns, report->moment.time_ns);
}

static void count_waker(struct await_timing *await, const char *waker)
{
    ST_VEC_EACH (known, &await->wakers) {
        if (known->waker == waker) {
            known->count++;
            return;
        }
    }
    st_vec_add(&await->wakers, (struct st_waker_count){waker, 1});
}

static void end_wait(struct function_timing *function, const struct st_future_report *report)
{
    if (!report->suspended_ns) {
        return;
    }
    struct await_timing *await = await_of(function, report->await);
    st_histogram_add(&await->waits, since(report, report->suspended_ns));
    if (report->wake.time_ns) {
        st_histogram_add(&await->queued, report->queued_ns);
        count_waker(await, report->wake.waker);
    }
}

static void end_poll(struct function_timing *function, const struct st_future_report *report)
{
    st_histogram_add(&function->polls, since(report, report->entered_ns));
    if (report->state == ST_STATE_RETURNED && report->started_ns) {
        uint64_t ns = since(report, report->started_ns);
        if (ns >= function->latencies.longest_ns) {
            function->slowest_cid = report->cid;
        }
        st_histogram_add(&function->latencies, ns);
    }
}

static void hear(void *context, const struct st_future_report *report)
{
    if (!report->entered_ns) {
        return; /* only a snapshot has seen it */
    }
    struct function_timing *function = function_of(context, report);
    function->is_thin |= report->is_thin;
    switch (report->step) {
    case ST_STEP_POLL_BEGINS:
        function->calls += report->is_new;
        function->poll_count++;
        end_wait(function, report);
        break;
    case ST_STEP_POLL_ENDS:
        end_poll(function, report);
        break;
    case ST_STEP_FUTURE_ENDS:
        function->dropped += report->state != ST_STATE_RETURNED;
        end_wait(function, report);
        break;
    default:
        st_histogram_add(&await_of(function, report->await)->open,
                         since(report, report->suspended_ns));
    }
}

struct st_timings *st_timings_new(struct st_instances *instances)
{
    struct st_timings *timings = st_xnew(struct st_timings);
    timings->instances = instances;
    st_instances_observe(instances, hear, timings);
    return timings;
}

void st_timings_free(struct st_timings *timings)
{
    if (!timings) {
        return;
    }
    ST_VEC_EACH (function, &timings->functions) {
        ST_VEC_EACH (await, &function->awaits) {
            st_histogram_free(&await->waits);
            st_histogram_free(&await->queued);
            st_vec_free(&await->wakers);
        }
        st_histogram_free(&function->polls);
        st_histogram_free(&function->latencies);
        st_vec_free(&function->awaits);
    }
    st_vec_free(&timings->functions);
    st_map_free(&timings->numbers);
    free(timings);
}

static int most_frequent_first(const void *left, const void *right)
{
    const struct st_waker_count *a = left;
    const struct st_waker_count *b = right;
    return st_compare(b->count, a->count) ?: strcmp(a->waker, b->waker);
}

static int longest_await_first(const void *left, const void *right)
{
    const struct st_await_summary *a = left;
    const struct st_await_summary *b = right;
    return st_compare(b->waits.total_ns, a->waits.total_ns) ?: st_compare(a->line, b->line);
}

static int longest_function_first(const void *left, const void *right)
{
    const struct st_function_summary *a = left;
    const struct st_function_summary *b = right;
    return st_compare(b->polls.total_ns + b->wait_ns, a->polls.total_ns + a->wait_ns)
               ?: strcmp(a->name, b->name);
}

/* Sorts a vector, and copies its items to the arena. */
#define keep_sorted(arena, vec, order)                                                             \
    ({                                                                                             \
        st_vec_sort(vec, order);                                                                   \
        (vec)->count                                                                               \
            ? st_must(st_arena_copy(arena, (vec)->items, (vec)->count * sizeof *(vec)->items))     \
            : NULL;                                                                                \
    })

static struct st_function_summary summarize(struct function_timing *function,
                                            struct st_arena *arena)
{
    struct st_function_summary summary = {
        .name = function->name,
        .calls = function->calls,
        .poll_count = function->poll_count,
        .is_hot = function->is_thin,
        .await_count = function->awaits.count,
    };

    /* Of a hot one, only the ends that came early and those after a long poll have been seen. */
    if (!function->is_thin) {
        summary.polls = st_histogram_read(&function->polls, NULL);
        summary.latencies = st_histogram_read(&function->latencies, NULL);
        summary.slowest_cid = function->slowest_cid;
        summary.dropped = function->dropped;
    }

    ST_AUTO_FREE ST_VEC(struct st_await_summary) awaits = {0};
    ST_VEC_EACH (await, &function->awaits) {
        struct st_await_summary added = {
            .file = st_text_chars(await->place.path),
            .line = await->place.line,
            .waits = st_histogram_read(&await->waits, &await->open),
            .still_waiting = await->open.count,
            .queued = st_histogram_read(&await->queued, NULL),
            .wakers = keep_sorted(arena, &await->wakers, most_frequent_first),
            .waker_count = await->wakers.count,
        };
        st_vec_add(&awaits, added);
        summary.wait_ns += added.waits.total_ns;
        st_histogram_free(&await->open);
    }
    summary.awaits = keep_sorted(arena, &awaits, longest_await_first);
    return summary;
}

struct st_async_summary *st_timings_summarize(struct st_timings *timings, uint64_t now_ns,
                                              struct st_async_tree *tree)
{
    st_instances_tell_waits(timings->instances, now_ns, hear, timings);
    ST_AUTO_FREE ST_VEC(struct st_function_summary) functions = {0};
    ST_VEC_EACH (function, &timings->functions) {
        st_vec_add(&functions, summarize(function, &tree->arena));
    }

    struct st_async_summary *summary =
        st_must(st_arena_new(&tree->arena, struct st_async_summary, 1));
    summary->functions = keep_sorted(&tree->arena, &functions, longest_function_first);
    summary->count = functions.count;
    return summary;
}
